//! Avro's binary encoding.

mod decode;
mod encode;
mod rewrite;
mod schema;

pub use schema::{ROOT, Schema, Type};
