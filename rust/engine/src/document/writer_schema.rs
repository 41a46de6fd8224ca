//! The schemas that records were written with. The caller fetches them; the engine only compiles and reads.

use std::collections::BTreeMap;
use std::sync::Arc;

use bumpalo::Bump;
use regex::Regex;
use serde::Deserialize;

use super::framing::SchemaId;
use super::json_outline::JsonOutline;
use super::{Document, avro, protobuf};
use crate::contract::Contract;
use crate::record::Part;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum SchemaKind {
    Avro,
    Protobuf,
    Json,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SchemaSource {
    pub kind: SchemaKind,
    pub text: String,
    /// Names and texts of all that it refers to, each after what that one refers to.
    pub references: Vec<(String, String)>,
    /// The registry's `metadata.tags`: a pattern over a field's full name, and its tags.
    pub tags: BTreeMap<String, Vec<String>>,
    /// For Protobuf records with no message indexes; by default the file's first message.
    pub message: Option<String>,
    /// The registry's `ruleSet`.
    #[serde(default)]
    pub rule_set: serde_json::Value,
}

pub enum WriterSchema {
    Avro(avro::Schema),
    Protobuf(protobuf::Schema),
    Json(Box<JsonOutline>),
    /// Why its records are undecodable.
    Unusable(String),
}

/// The schemas of one topic's records in a batch. `None` where there is no registry to ask.
///
/// An id is unique only within a context, and each subject can be in another.
pub type Schemas = Option<BTreeMap<(Part, SchemaId), Arc<WriterSchema>>>;

impl WriterSchema {
    pub fn compile(source: &SchemaSource) -> Result<Self, String> {
        const STACK: usize = 256 * 1024 * 1024;
        let tags = PathTags::compile(&source.tags)?;
        stacker::grow(STACK, || match source.kind {
            SchemaKind::Avro => avro::Schema::parse(source, &tags).map(Self::Avro),
            SchemaKind::Protobuf => protobuf::Schema::parse(source, &tags).map(Self::Protobuf),
            SchemaKind::Json => JsonOutline::parse(source, tags).map(|outline| Self::Json(Box::new(outline))),
        })
    }

    pub(crate) fn contract(&self) -> Option<&Contract> {
        match self {
            Self::Avro(schema) => Some(&schema.contract),
            Self::Protobuf(schema) => Some(&schema.contract),
            Self::Json(outline) => Some(&outline.contract),
            Self::Unusable(_) => None,
        }
    }

    /// JSON data in this schema's encoding, after the given schema id.
    pub fn encode(&self, id: u32, json: &[u8]) -> Result<Vec<u8>, String> {
        let value: serde_json::Value = serde_json::from_slice(json)
            .map_err(|error| format!("it is not JSON, at column {}", error.column()))?;
        let mut output = [&[0], id.to_be_bytes().as_slice()].concat();
        match self {
            Self::Avro(schema) if schema.is_bare_bytes => value
                .as_str()
                .map(|text| output.extend(text.bytes()))
                .ok_or_else(|| schema.describe(avro::ROOT)),
            Self::Avro(schema) => schema.encode(avro::ROOT, &value, &mut output),
            Self::Protobuf(schema) => schema.encode_framed(&value, &mut output),
            Self::Json(_) => {
                output.extend_from_slice(json);
                Ok(())
            }
            Self::Unusable(cause) => return Err(cause.clone()),
        }
        .map_err(|field| format!("it does not fit {field}"))?;
        Ok(output)
    }

    /// What `encode` gave, as JSON again.
    pub fn to_json(&self, framed: &[u8]) -> Result<Vec<u8>, String> {
        let arena = Bump::new();
        let rest = super::wire::Reader { source: framed, at: 5 };
        let framing = super::framing::Framing { id: SchemaId::Number(0), rest, in_header: false };
        let document = Document::with_schema(self, framed, Some(framing), &arena, Vec::new())
            .map_err(|cause| cause.to_string())?;
        serde_json::to_vec(&document.root()).map_err(|error| error.to_string())
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tag {
    /// What a mask's tag is compared with.
    pub normal: String,
    /// The tag as the schema spells it, or the name of the identifier.
    pub written: String,
    pub identifies: bool,
}

impl Tag {
    pub fn new(written: &str) -> Self {
        Self { normal: normal_tag(written), written: written.trim().into(), identifies: false }
    }

    /// A `gdpr` annotation. Without a name it only says that the field is personal.
    pub fn gdpr(name: Option<&str>) -> Self {
        match name.map(str::trim).filter(|name| !name.is_empty()) {
            Some(name) => Self { written: name.into(), identifies: true, ..Self::new("gdpr") },
            None => Self::new("gdpr"),
        }
    }
}

pub type Tags = Vec<Tag>;

/// The form in which tags are compared, so that a schema's `pii` cannot slip past a policy's `PII`.
pub fn normal_tag(tag: &str) -> String {
    tag.trim().to_lowercase()
}

/// The tags of an Avro field or a JSON Schema property. A `gdpr` annotation is the tag `gdpr`.
pub fn inline_tags(definition: &serde_json::Value) -> Tags {
    confluent_tags(definition).chain(definition.get("gdpr").map(|name| Tag::gdpr(name.as_str()))).collect()
}

pub fn confluent_tags(definition: &serde_json::Value) -> impl Iterator<Item = Tag> {
    let listed = definition
        .get("confluent:tags")
        .map_or(&[][..], |tags| tags.as_array().map_or(std::slice::from_ref(tags), Vec::as_slice));
    listed.iter().filter_map(|tag| tag.as_str()).map(Tag::new)
}

pub struct PathTags(Vec<(Regex, Tags, String)>);

impl PathTags {
    /// In a pattern `**` is anything, and `*` and `?` stop at a dot. As in the registry, `**.*` is `**`.
    fn compile(patterns: &BTreeMap<String, Vec<String>>) -> Result<Self, String> {
        let compiled = patterns.iter().map(|(pattern, tags)| {
            let escaped = regex::escape(&pattern.replace("**.*", "**"))
                .replace(r"\*\*", ".*")
                .replace(r"\*", "[^.]*")
                .replace(r"\?", "[^.]");
            Ok((
                Regex::new(&format!("(?s)^{escaped}$")).map_err(|error| error.to_string())?,
                tags.iter().map(|tag| Tag::new(tag)).collect(),
                pattern.clone(),
            ))
        });
        compiled.collect::<Result<_, _>>().map(Self)
    }

    pub fn of<'t>(&'t self, full_name: &'t str) -> impl Iterator<Item = &'t Tag> {
        self.0.iter().filter(|(pattern, ..)| pattern.is_match(full_name)).flat_map(|(_, tags, _)| tags)
    }

    /// Of a record or message itself. A wildcard is meant for fields.
    pub fn of_type<'t>(&'t self, full_name: &'t str) -> impl Iterator<Item = &'t Tag> {
        self.0.iter().filter(move |(.., text)| text == full_name).flat_map(|(_, tags, _)| tags)
    }

    /// The patterns that name one field.
    pub fn literals(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(.., text)| text.as_str()).filter(|text| !text.contains(['*', '?']))
    }

    pub fn mentions(&self, tag: &str) -> bool {
        self.0.iter().any(|(_, tags, _)| tags.iter().any(|known| known.normal == tag))
    }
}
