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

/// The digits of such a number at a given scale, unless that would round it.
pub fn unscaled(value: &Value, scale: i64) -> Option<BigInt> {
    let (digits, own_scale) = parse(value)?;
    let shift = scale.checked_sub(own_scale.into())?;
    let power =
        BigInt::from(10).pow(u32::try_from(shift.unsigned_abs()).ok().filter(|power| *power <= 1000)?);
    if shift >= 0 { Some(digits * power) } else { (&digits % &power == BigInt::ZERO).then(|| digits / power) }
}

/// The greatest multiple of `step` that is at most `number`.
pub fn round_down(number: &str, step: &Value) -> Option<String> {
    let number = Value::from(number);
    let scale = i64::from(parse(&number)?.1.max(parse(step)?.1));
    let (number, step) =
        (unscaled(&number, scale)?, unscaled(step, scale).filter(|step| *step > BigInt::ZERO)?);
    let above = (&number % &step + &step) % &step;
    Some(number::canonical(&format!("{}e-{scale}", number - above)))
}
