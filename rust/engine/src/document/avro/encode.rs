//! New values in Avro's encoding.

use num_bigint::Sign;
use serde_json::Value;

use super::schema::{Schema, Type};
use crate::document::wire::put_signed;
use crate::document::{Replacement, decimal};
use crate::instant::Instant;
use crate::limits::MAX_NESTING;

fn put_sized(output: &mut Vec<u8>, bytes: &[u8]) {
    put_signed(output, bytes.len() as i64);
    output.extend_from_slice(bytes);
}

impl Schema {
    /// `None` where the slot's type cannot hold the replacement.
    pub fn replace(&self, slot: usize, replacement: Replacement<'_>, output: &mut Vec<u8>) -> Option<()> {
        use Replacement::{Blank, Bytes, Digest, Long, Remove, Text};
        match (self.type_of(slot), replacement) {
            (Type::String | Type::Bytes, Text(text) | Digest(text)) => put_sized(output, text.as_bytes()),
            (Type::String, Blank) => put_sized(output, Replacement::BLANK_TEXT.as_bytes()),
            (Type::String, Long(number)) => put_sized(output, number.to_string().as_bytes()),
            (Type::Bytes, Bytes(bytes)) => put_sized(output, bytes),
            (Type::Fixed(size), Bytes(bytes)) if bytes.len() == *size => output.extend_from_slice(bytes),
            (Type::Fixed(size), Blank) => output.resize(output.len() + size, 0),
            (Type::Enum { default, .. }, Blank) => put_signed(output, *default as i64),
            (Type::Boolean | Type::Bytes, Blank) => output.push(0),
            (Type::TextUuid | Type::FixedUuid, _) => {
                self.encode(slot, &replacement.uuid()?.to_string().into(), output).ok()?
            }
            (_, Blank) => self.encode(slot, &0.into(), output).ok()?,
            // A hash would be rounded, or be no time that a reader can represent.
            (Type::Float | Type::Double | Type::Date | Type::Timestamp(_), Long(_)) => return None,
            (_, Remove) => self.encode(slot, &Value::Null, output).ok()?,
            _ => self.encode(slot, &*replacement.as_json()?, output).ok()?,
        }
        Some(())
    }

    /// Takes plain data, with unions unwrapped. The error names the field that does not fit.
    pub fn encode(&self, slot: usize, value: &Value, output: &mut Vec<u8>) -> Result<(), String> {
        self.encode_within(slot, value, output, MAX_NESTING)
    }

    /// A field's default can be of its own record's type, so the depth needs a bound.
    fn encode_within(
        &self,
        slot: usize,
        value: &Value,
        output: &mut Vec<u8>,
        room: usize,
    ) -> Result<(), String> {
        let unfit = || self.describe(slot);
        let room = room.checked_sub(1).ok_or_else(unfit)?;
        match (self.type_of(slot), value) {
            (Type::Union(branches), _) => {
                let start = output.len();
                for (number, branch) in branches.iter().enumerate() {
                    output.truncate(start);
                    put_signed(output, number as i64);
                    if self.encode_within(*branch, value, output, room).is_ok() {
                        return Ok(());
                    }
                }
                return Err(unfit());
            }
            (Type::Record(fields), Value::Object(members)) => {
                if !members.keys().all(|name| fields.iter().any(|(known, _)| **known == **name)) {
                    return Err(unfit());
                }
                for (name, field) in fields {
                    let default = self.slots.get(*field).and_then(|field| field.default.as_ref());
                    self.encode_within(
                        *field,
                        members.get(&**name).or(default).unwrap_or(&Value::Null),
                        output,
                        room,
                    )?;
                }
            }
            (Type::Array(items), Value::Array(elements)) => {
                put_signed(output, elements.len() as i64);
                elements.iter().try_for_each(|element| self.encode_within(*items, element, output, room))?;
                output.extend(elements.first().map(|_| 0));
            }
            (Type::Map(values), Value::Object(members)) => {
                put_signed(output, members.len() as i64);
                for (name, member) in members {
                    put_sized(output, name.as_bytes());
                    self.encode_within(*values, member, output, room)?;
                }
                output.extend(members.iter().next().map(|_| 0));
            }
            (kind, _) => scalar(kind, value, output).ok_or_else(unfit)?,
        }
        Ok(())
    }
}

fn scalar(kind: &Type, value: &Value, output: &mut Vec<u8>) -> Option<()> {
    let uuid = || uuid::Uuid::try_parse(value.as_str()?).ok();
    match *kind {
        Type::Null => value.as_null()?,
        Type::Boolean => output.push(value.as_bool()?.into()),
        Type::Int => put_signed(output, i32::try_from(value.as_i64()?).ok()?.into()),
        Type::Long => put_signed(output, value.as_i64()?),
        Type::Float => output.extend((value.as_f64()? as f32).to_le_bytes()),
        Type::Double => output.extend(value.as_f64()?.to_le_bytes()),
        Type::Bytes | Type::String => put_sized(output, value.as_str()?.as_bytes()),
        Type::Fixed(size) => {
            output.extend_from_slice(value.as_str().filter(|text| text.len() == size)?.as_bytes())
        }
        Type::TextUuid => put_sized(output, uuid()?.to_string().as_bytes()),
        Type::FixedUuid => output.extend(uuid()?.into_bytes()),
        Type::Enum { ref symbols, .. } => {
            put_signed(output, symbols.iter().position(|symbol| value == &**symbol)? as i64)
        }
        Type::Date => put_signed(
            output,
            i32::try_from(value.as_i64().or_else(|| Some(Instant::parse_date(value.as_str()?)?.days()))?)
                .ok()?
                .into(),
        ),
        Type::Timestamp(unit) => {
            let from_text =
                || Instant::parse(value.as_str()?)?.as_nanos().div_euclid(unit.into()).try_into().ok();
            put_signed(output, value.as_i64().or_else(from_text)?);
        }
        Type::Decimal { scale, precision, fixed } => {
            let unscaled = decimal::unscaled(value, scale.into())?;
            let bytes = Some(unscaled.to_signed_bytes_be())
                .filter(|_| unscaled.magnitude().to_string().len() as u64 <= precision)?;
            match fixed {
                Some(size) => output.resize(
                    output.len() + size.checked_sub(bytes.len())?,
                    if unscaled.sign() == Sign::Minus { 0xff } else { 0 },
                ),
                None => put_signed(output, bytes.len() as i64),
            }
            output.extend(bytes);
        }
        _ => return None,
    }
    Some(())
}
