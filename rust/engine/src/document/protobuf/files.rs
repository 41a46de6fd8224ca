//! A schema's files, compiled by protox.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use prost_reflect::FileDescriptor;
use protox::file::{ChainFileResolver, File, FileResolver, GoogleFileResolver};

use crate::document::wire::put_varint;
use crate::document::writer_schema::SchemaSource;

const ROOT_FILE: &str = "(schema)";

/// Imports that a registry takes for granted, and so never lists as references.
const BUILT_IN: [(&str, &str); 6] = [
    (
        "confluent/meta.proto",
        r#"package confluent; import "google/protobuf/descriptor.proto";
        message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
        extend google.protobuf.FileOptions { Meta file_meta = 1088; }
        extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
        extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
        extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
        extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }"#,
    ),
    (
        "confluent/type/decimal.proto",
        "package confluent.type; message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }",
    ),
    (
        "google/type/date.proto",
        "package google.type; message Date { int32 year = 1; int32 month = 2; int32 day = 3; }",
    ),
    (
        "google/type/timeofday.proto",
        "package google.type; message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }",
    ),
    (
        "google/type/money.proto",
        "package google.type; message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }",
    ),
    (
        "google/type/latlng.proto",
        "package google.type; message LatLng { double latitude = 1; double longitude = 2; }",
    ),
];

struct Texts(HashMap<String, String>);

impl FileResolver for Texts {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        let text = self.0.get(name).ok_or_else(|| protox::Error::file_not_found(name))?;
        // A registry gives source text, or the descriptor in base64 as a client registered it.
        let Ok(mut descriptor) = BASE64_STANDARD.decode(text) else { return File::from_source(name, text) };
        // The last name wins, and it must be the one that the file is imported by.
        descriptor.push(1 << 3 | super::SIZED);
        put_varint(&mut descriptor, name.len() as u64);
        descriptor.extend_from_slice(name.as_bytes());
        File::decode_file_descriptor_proto(descriptor.as_slice()).map_err(protox::Error::new)
    }
}

pub fn compile(source: &SchemaSource) -> Result<FileDescriptor, String> {
    let built_in =
        BUILT_IN.iter().map(|(name, text)| ((*name).into(), format!("syntax = \"proto3\"; {text}")));
    let given = source.references.iter().cloned().chain([(ROOT_FILE.into(), source.text.clone())]);
    let mut resolver = ChainFileResolver::new();
    resolver.add(GoogleFileResolver::new());
    resolver.add(Texts(built_in.chain(given).collect()));
    let mut compiler = protox::Compiler::with_file_resolver(resolver);
    // Its Debug form is the one with the file and line.
    compiler.open_file(ROOT_FILE).map_err(|error| format!("{error:?}"))?;
    compiler.descriptor_pool().get_file_by_name(ROOT_FILE).ok_or_else(|| "the file is empty".into())
}
