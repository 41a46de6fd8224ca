//! Decimals stored as a two's complement integer and a scale.

use num_bigint::BigInt;
use serde_json::Value;

use super::{Data, number};

/// Over 300 digits. Printing a longer one would take time that grows with the square of its length.
const MAX_BYTES: usize = 128;

pub fn text(unscaled: &[u8], scale: i64) -> Option<String> {
    (unscaled.len() <= MAX_BYTES)
        .then(|| number::canonical(&format!("{}e{}", BigInt::from_signed_bytes_be(unscaled), -scale)))
}

pub fn data(unscaled: &[u8], scale: i64) -> Option<Data<'static>> {
    let text = text(unscaled, scale)?;
    text.parse().map(Data::Int).or_else(|_| text.parse().map(Data::Double)).ok()
}

/// The digits and scale of a number, or of text that holds one.
pub fn parse(value: &Value) -> Option<(BigInt, u32)> {
    let literal = match value {
        Value::Number(number) => number::canonical(&number.to_string()),
        Value::String(text) if text.len() <= MAX_BYTES => text.clone(),
        _ => return None,
    };
    let (whole, fraction) = literal.split_once('.').unwrap_or((&literal, ""));
    Some((format!("{whole}{fraction}").parse().ok()?, fraction.len() as u32))
}
