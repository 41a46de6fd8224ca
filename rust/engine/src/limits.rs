//! The limits that docs/policies.md states.

/// The largest key or value that is decoded.
pub const MAX_PART_BYTES: usize = 16 * 1024 * 1024;
/// How many objects and arrays may enclose a field.
pub const MAX_NESTING: usize = 256;
/// How many fields a key or value may have, counting every object, array and element.
pub const MAX_FIELDS: usize = 2 * 1024 * 1024;
/// How many encodings a mask enters, one inside the other.
pub const MAX_LAYERS: usize = 8;
/// What the masks of one part may write, in bytes. A method also pays its `cost` for each field.
pub const MAX_MASK_WORK: usize = 64 * 1024 * 1024;
/// Steps that a JSON Schema may take for each field of a record, beside `BASE_STEPS`.
pub const SCHEMA_STEPS_PER_FIELD: u64 = 256;
/// Steps in which to say why a schema with `oneOf` or `anyOf` failed, since each keeps an error in memory.
pub const EXPLAINING_STEPS: u64 = 100_000;
/// How deeply a CEL expression may nest, counting each link of a chain such as `a + b + c`.
pub const MAX_EXPRESSION_DEPTH: usize = 250;
pub const MAX_EXPRESSION_BYTES: usize = 256 * 1024;
/// How many rules a schema's `ruleSet` may have.
pub const MAX_SCHEMA_RULES: usize = 1000;
/// How many names of schemas' rules one route counts apart.
pub const MAX_COUNTED_SCHEMA_RULES: usize = 200;
/// Steps that one rule may take on an empty record.
pub const BASE_STEPS: u64 = 2_000_000;
/// The budget grows with the record, so that one pass over a large record always fits.
pub const STEPS_PER_RECORD_BYTE: u64 = 8;
/// Memory that one CEL rule may allocate.
pub const MAX_RULE_MEMORY: usize = 256 * 1024 * 1024;
