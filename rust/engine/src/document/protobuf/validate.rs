//! protovalidate's options, which a schema may use without its registry having the file that defines them.

use prost_reflect::DynamicMessage;
use prost_reflect::prost_types::{DescriptorProto, UninterpretedOption};
use protox::file::File;

const FILE: &str = "buf/validate/validate.proto";

/// Whether compiled options hold one, as those of a schema that was registered as a descriptor may.
pub fn is_in(options: &DynamicMessage) -> bool {
    const NUMBER: u32 = 1159;
    options.extensions().any(|(extension, _)| extension.number() == NUMBER)
        || options.unknown_fields().any(|field| field.number() == NUMBER)
}

/// The file without those options. `found` gets the name of each message, oneof and field that had any.
pub fn strip(file: File, found: &mut Vec<String>) -> File {
    if !file.file_descriptor_proto().dependency.iter().any(|name| name == FILE) {
        return file;
    }
    let mut descriptor = file.file_descriptor_proto().clone();
    descriptor.source_code_info = None;
    let scope = descriptor.package.as_ref().map_or_else(String::new, |package| format!("{package}."));
    descriptor.message_type.iter_mut().for_each(|message| strip_message(message, &scope, found));
    for extension in &mut descriptor.extension {
        take(extension.options.as_mut().map(|it| &mut it.uninterpreted_option));
    }
    File::from_file_descriptor_proto(descriptor)
}

fn strip_message(message: &mut DescriptorProto, scope: &str, found: &mut Vec<String>) {
    let name = format!("{scope}{}", message.name());
    if take(message.options.as_mut().map(|it| &mut it.uninterpreted_option)) {
        found.push(name.clone());
    }
    for field in message.field.iter_mut().chain(&mut message.extension) {
        if take(field.options.as_mut().map(|it| &mut it.uninterpreted_option)) {
            found.push(format!("{name}.{}", field.name()));
        }
    }
    for oneof in &mut message.oneof_decl {
        if take(oneof.options.as_mut().map(|it| &mut it.uninterpreted_option)) {
            found.push(format!("{name}.{}", oneof.name()));
        }
    }
    message.nested_type.iter_mut().for_each(|nested| strip_message(nested, &format!("{name}."), found));
}

fn take(options: Option<&mut Vec<UninterpretedOption>>) -> bool {
    let is_buf = |option: &mut UninterpretedOption| {
        option
            .name
            .first()
            .is_some_and(|it| it.name_part.trim_start_matches('.').starts_with("buf.validate."))
    };
    options.is_some_and(|options| options.extract_if(.., is_buf).count() > 0)
}
