//! Protobuf's wire format.

mod decode;
mod editions;
mod encode;
mod files;
mod ordered;
mod rewrite;
mod schema;
mod validate;
mod well_known;

pub use decode::Layout;
pub use schema::{ANY, Count, Schema, Slot, Type};
pub use well_known::WellKnown;

const VARINT: u8 = 0;
const FIXED_64: u8 = 1;
const SIZED: u8 = 2;
const GROUP: u8 = 3;
const GROUP_END: u8 = 4;
const FIXED_32: u8 = 5;
