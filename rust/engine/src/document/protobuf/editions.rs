//! Protobuf's editions, which protox cannot parse, as proto2 with the two features that it lacks kept aside.

use std::collections::HashMap;
use std::sync::LazyLock;

use prost_reflect::prost_types::field_descriptor_proto::Label;
use prost_reflect::prost_types::{
    DescriptorProto, EnumDescriptorProto, FieldDescriptorProto, UninterpretedOption,
};
use protox::file::File;
use regex::Regex;

#[derive(Clone, Copy, Default)]
pub struct Features {
    /// It is left off the wire when it has its default, as in proto3.
    pub implicit: bool,
    /// A message is written as a group.
    pub delimited: bool,
    required: bool,
}

/// By a field's full name.
pub type FieldFeatures = HashMap<String, Features>;

/// What makes an edition's text one that the proto3 parser takes. The first also tells that it is an edition's.
static REWRITES: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    let rewrites = [
        (r#"\A((?:\s|//[^\n]*|/\*(?s:.*?)\*/)*)edition\s*=\s*["']202[34]["']"#, r#"${1}syntax = "proto3""#),
        (r"([\[,]\s*)default(\s*=)", "${1}features.default${2}"),
        (r"\breserved\s+[A-Za-z_]\w*(\s*,\s*\w+)*\s*;", ""),
        (r"\b(?:export|local)\s+((?:message|enum)\s+\w+\s*\{)", "${1}"),
        (r"\bimport\s+option\b", "import"),
    ];
    rewrites.into_iter().filter_map(|(pattern, with)| Some((Regex::new(pattern).ok()?, with))).collect()
});

pub fn parse(name: &str, text: &str, found: &mut FieldFeatures) -> Result<File, protox::Error> {
    if !REWRITES.first().is_some_and(|(edition, _)| edition.is_match(text)) {
        return File::from_source(name, text);
    }
    let text = REWRITES
        .iter()
        .fold(text.to_owned(), |text, (pattern, with)| pattern.replace_all(&text, *with).into());
    let mut file = File::from_source(name, &text)?.file_descriptor_proto().clone();
    (file.syntax, file.source_code_info) = (None, None);
    let features = Features::default().with(file.options.as_mut().map(|it| &mut it.uninterpreted_option));
    let package = file.package().to_owned();
    file.enum_type.iter_mut().for_each(strip_enum);
    file.extension.iter_mut().for_each(|each| features.apply_to_field(each, &package, found));
    file.message_type.iter_mut().for_each(|each| features.apply_to_message(each, &package, found));
    Ok(File::from_file_descriptor_proto(file))
}

fn strip_enum(definition: &mut EnumDescriptorProto) {
    Features::default().with(definition.options.as_mut().map(|it| &mut it.uninterpreted_option));
}

fn full_name(scope: &str, name: &str) -> String {
    if scope.is_empty() { name.into() } else { format!("{scope}.{name}") }
}

impl Features {
    /// Takes the features out of the options, and gives what holds inside.
    fn with(mut self, options: Option<&mut Vec<UninterpretedOption>>) -> Self {
        let is_feature = |option: &mut UninterpretedOption| {
            option.name.first().is_some_and(|first| first.name_part == "features" && !first.is_extension)
        };
        for option in options.into_iter().flat_map(|options| options.extract_if(.., is_feature)) {
            // Each of these values belongs to one feature, whether that is set by its name or within braces.
            let set = format!("{} {}", option.identifier_value(), option.aggregate_value());
            for value in set.split(|character: char| !character.is_ascii_uppercase() && character != '_') {
                match value {
                    "IMPLICIT" | "EXPLICIT" => self.implicit = value == "IMPLICIT",
                    "LEGACY_REQUIRED" => self.required = true,
                    "DELIMITED" | "LENGTH_PREFIXED" => self.delimited = value == "DELIMITED",
                    _ => {}
                }
            }
        }
        self
    }

    fn apply_to_message(self, message: &mut DescriptorProto, scope: &str, found: &mut FieldFeatures) {
        let name = full_name(scope, message.name());
        let features = self.with(message.options.as_mut().map(|it| &mut it.uninterpreted_option));
        message.enum_type.iter_mut().for_each(strip_enum);
        let fields = message.field.iter_mut().chain(&mut message.extension);
        fields.for_each(|each| features.apply_to_field(each, &name, found));
        message.nested_type.iter_mut().for_each(|each| features.apply_to_message(each, &name, found));
    }

    fn apply_to_field(self, field: &mut FieldDescriptorProto, scope: &str, found: &mut FieldFeatures) {
        let features = self.with(field.options.as_mut().map(|it| &mut it.uninterpreted_option));
        if features.required {
            field.set_label(Label::Required);
        }
        found.insert(full_name(scope, field.name()), features);
    }
}
