//! A boolean or undefined result, read from the module's memory. Printing it would be a quarter of a small filter's cost.
//!
//! The layout of values is no part of OPA's ABI, so each module must first pass the `PROBES`.

use tidegate_engine::rego::Answer;

const BOOLEAN: u8 = 2;
const INTERNED_BOOLEAN: u8 = 9;
pub const OBJECT: u8 = 6;
const SET: u8 = 7;

/// Result sets in Rego's notation, each with what `answer` must make of it.
pub const PROBES: [(&str, Option<Answer>); 5] = [
    ("set()", Some(Answer::Undefined)),
    (r#"{{"result": true}}"#, Some(Answer::Bool(true))),
    (r#"{{"result": false}}"#, Some(Answer::Bool(false))),
    (r#"{{"result": 1}}"#, None),
    (r#"{{"result": true}, {"result": false}}"#, None),
];

pub fn word(memory: &[u8], at: usize) -> Option<usize> {
    memory.get(at..)?.first_chunk().map(|word| u32::from_le_bytes(*word) as usize)
}

/// `None` for any other result.
pub fn answer(memory: &[u8], results: usize) -> Option<Answer> {
    let word = |at: usize| word(memory, at);
    // A set or an object is its type, its buckets, their number and its length.
    let length = |table: usize, kind: u8| (memory.get(table) == Some(&kind)).then(|| word(table + 12))?;
    let only_entry = |table: usize, kind: u8| {
        let buckets = word(table + 4).filter(|_| length(table, kind) == Some(1))?;
        (0..word(table + 8)?).map_while(|bucket| word(buckets + 4 * bucket)).find(|entry| *entry != 0)
    };
    if length(results, SET)? == 0 {
        return Some(Answer::Undefined);
    }
    let member = only_entry(word(only_entry(results, SET)?)?, OBJECT)?;
    match memory.get(word(member + 4)?..)? {
        [BOOLEAN | INTERNED_BOOLEAN, flag @ (0 | 1), ..] => Some(Answer::Bool(*flag == 1)),
        _ => None,
    }
}
