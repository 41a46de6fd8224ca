//! A schema's files, compiled by protox.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, Engine};
use prost_reflect::FileDescriptor;
use protox::file::{ChainFileResolver, File, FileResolver, GoogleFileResolver};

use super::editions::{self, FieldFeatures};
use super::validate;
use crate::document::wire::put_varint;
use crate::document::writer_schema::SchemaSource;

const ROOT_FILE: &str = "(schema)";

/// Imports that a registry takes for granted, and so never lists as references. A line `//> <name>` starts each.
const BUILT_IN: &str = include_str!("built_in.protos");

/// What was taken out of the texts before protox saw them.
#[derive(Default)]
pub struct Aside {
    pub features: FieldFeatures,
    pub buf_validated: Vec<String>,
}

struct Texts(HashMap<String, String>, Rc<RefCell<Aside>>);

impl FileResolver for Texts {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        let text = self.0.get(name).ok_or_else(|| protox::Error::file_not_found(name))?;
        // A registry gives source text, or the descriptor in base64 as a client registered it.
        let Ok(mut descriptor) = BASE64_STANDARD.decode(text) else {
            let Aside { features, buf_validated } = &mut *self.1.borrow_mut();
            return editions::parse(name, text, features).map(|file| validate::strip(file, buf_validated));
        };
        // The last name wins, and it must be the one that the file is imported by.
        descriptor.push(1 << 3 | super::SIZED);
        put_varint(&mut descriptor, name.len() as u64);
        descriptor.extend_from_slice(name.as_bytes());
        File::decode_file_descriptor_proto(descriptor.as_slice()).map_err(protox::Error::new)
    }
}

pub fn compile(source: &SchemaSource) -> Result<(FileDescriptor, Aside), String> {
    let built_in = BUILT_IN.split("//> ").filter_map(|file| file.split_once('\n'));
    let built_in = built_in.map(|(name, text)| (name.into(), format!("syntax = \"proto3\"; {text}")));
    let aside = Rc::<RefCell<Aside>>::default();
    let given = source.references.iter().cloned().chain([(ROOT_FILE.into(), source.text.clone())]);
    let mut resolver = ChainFileResolver::new();
    resolver.add(GoogleFileResolver::new());
    resolver.add(Texts(built_in.chain(given).collect(), aside.clone()));
    let mut compiler = protox::Compiler::with_file_resolver(resolver);
    // Its Debug form is the one with the file and line.
    compiler.open_file(ROOT_FILE).map_err(|error| format!("{error:?}"))?;
    Ok((compiler.descriptor_pool().get_file_by_name(ROOT_FILE).ok_or("the file is empty")?, aside.take()))
}
