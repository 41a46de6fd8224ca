//! New values in Protobuf's wire format.

use serde_json::Value;

use super::schema::{Count, Schema, Slot, Type};
use super::well_known::WellKnown;
use super::{GROUP, GROUP_END};
use crate::document::wire::{put_signed, put_varint};
use crate::document::{Constant, Edit, Replacement, Unfit, decimal};

fn put_tag(output: &mut Vec<u8>, slot: &Slot, wire: u8) {
    put_varint(output, u64::from(slot.number) << 3 | u64::from(wire));
}

#[inline]
fn put_body(output: &mut Vec<u8>, slot: &Slot, body: &[u8]) {
    put_tag(output, slot, slot.wire);
    if slot.wire != GROUP {
        put_varint(output, body.len() as u64);
    }
    output.extend_from_slice(body);
    if slot.wire == GROUP {
        put_tag(output, slot, GROUP_END);
    }
}

impl Schema {
    /// Writes what an edit makes of a field or an element. With no slot, it is the whole of the message `root`.
    pub(super) fn put_edit(
        &self,
        edit: &Edit<'_>,
        slot: Option<&Slot>,
        root: usize,
        element: bool,
        output: &mut Vec<u8>,
    ) -> Result<(), Unfit> {
        let written = match (slot, edit.replacement) {
            (
                Some(slot @ Slot { kind: Type::String, .. }),
                Replacement::Text(text) | Replacement::Digest(text),
            ) => {
                put_body(output, slot, text.as_bytes());
                Some(())
            }
            (None, whole) => whole.as_json().and_then(|value| self.put_message(root, &value, output).ok()),
            (Some(slot), Replacement::Blank) => {
                let enum_default = slot.symbols.first().map(|(number, _)| (*number).into());
                match enum_default.or_else(|| edit.field.data().blank()) {
                    Some(blank) => {
                        self.replace(slot, true, Replacement::Constant(&Constant::from(blank)), output)
                    }
                    None => self.replace(slot, true, Replacement::Text(Replacement::BLANK_TEXT), output),
                }
            }
            (Some(slot), replacement) => self.replace(slot, element, replacement, output),
        };
        written.ok_or_else(|| {
            Unfit::field(edit.mask, slot.map_or("$ (message)".into(), |slot| self.describe(slot)))
        })
    }

    /// Writes a field, or one element of it, tag and all. `None` where its type cannot hold the replacement.
    pub fn replace(
        &self,
        slot: &Slot,
        element: bool,
        replacement: Replacement<'_>,
        output: &mut Vec<u8>,
    ) -> Option<()> {
        use Replacement::{Bytes, Digest, Long, Null, Remove, Text};
        let well_known = self.well_known(slot.kind);
        match (slot.kind, replacement) {
            (_, Null)
                if well_known == Some(WellKnown::Value) && (element || slot.count != Count::Repeated) =>
            {
                self.put_one(slot, &Value::Null, output).ok()?;
            }
            (_, Null) if element => return None,
            (_, Null | Remove) => (slot.count != Count::Required).then_some(())?,
            (Type::String | Type::Bytes, Text(text) | Digest(text)) => {
                put_body(output, slot, text.as_bytes())
            }
            (Type::String, Long(number)) => put_body(output, slot, number.to_string().as_bytes()),
            (Type::Bytes, Bytes(bytes)) => put_body(output, slot, bytes),
            // A hash would be rounded.
            (Type::Float | Type::Double, Long(_)) => return None,
            (Type::Message(wrapper), _)
                if well_known == Some(WellKnown::Wrapper)
                    && !matches!(replacement, Replacement::Constant(_)) =>
            {
                let mut body = Vec::new();
                self.replace(self.slots_of(wrapper).first()?, false, replacement, &mut body)?;
                put_body(output, slot, &body);
            }
            _ if element => self.put_one(slot, &*replacement.as_json()?, output).ok()?,
            _ => self.put_field(slot, &*replacement.as_json()?, output).ok()?,
        }
        Some(())
    }

    /// The message indexes of the default message, and that message.
    pub fn encode_framed(&self, value: &Value, output: &mut Vec<u8>) -> Result<(), String> {
        let indexes = self.indexes_of(self.default_message, None).ok_or("an imported message")?;
        let indexes = if indexes == [0] { &[] } else { indexes.as_slice() };
        [indexes.len()].iter().chain(indexes).for_each(|number| put_signed(output, *number as i64));
        self.put_message(self.default_message, value, output)
    }

    /// The error names the field that does not fit.
    pub fn put_message(&self, message: usize, value: &Value, output: &mut Vec<u8>) -> Result<(), String> {
        let slots = self.slots_of(message);
        let members = value
            .as_object()
            .filter(|members| members.keys().all(|name| slots.iter().any(|slot| *slot.name == **name)));
        let members = members.ok_or("the message's fields")?;
        for slot in slots {
            match members
                .get(&*slot.name)
                .filter(|member| !member.is_null() || self.well_known(slot.kind) == Some(WellKnown::Value))
            {
                Some(member) => self.put_field(slot, member, output)?,
                None if slot.count == Count::Required => return Err(self.describe(slot)),
                None => {}
            }
        }
        Ok(())
    }

    fn put_field(&self, slot: &Slot, value: &Value, output: &mut Vec<u8>) -> Result<(), String> {
        match (slot.count, slot.kind, value) {
            (Count::Repeated, _, Value::Array(elements)) => {
                elements.iter().try_for_each(|element| self.put_one(slot, element, output))
            }
            (Count::Map, Type::Message(entry), Value::Object(members)) => {
                members.iter().try_for_each(|(name, member)| {
                    let is_text = self.slots_of(entry).first().is_some_and(|key| key.kind == Type::String);
                    let key =
                        if is_text { name.as_str().into() } else { name.parse().unwrap_or(Value::Null) };
                    self.put_one(slot, &serde_json::json!({"key": key, "value": member}), output)
                })
            }
            (Count::Repeated | Count::Map, ..) => Err(self.describe(slot)),
            _ => self.put_one(slot, value, output),
        }
    }

    fn put_one(&self, slot: &Slot, value: &Value, output: &mut Vec<u8>) -> Result<(), String> {
        let unfit = || self.describe(slot);
        let Type::Message(message) = slot.kind else {
            return put_scalar(slot, value, output).ok_or_else(unfit);
        };
        let mut body = Vec::new();
        match (self.well_known(slot.kind), self.slots_of(message)) {
            (Some(WellKnown::Decimal), [digits_slot, _, scale_slot]) => {
                let (digits, scale) = decimal::parse(value).ok_or_else(unfit)?;
                put_body(&mut body, digits_slot, &digits.to_signed_bytes_be());
                put_scalar(scale_slot, &scale.into(), &mut body).ok_or_else(unfit)?;
            }
            (Some(well_known), _) => {
                self.put_message(message, &well_known.fields(value).ok_or_else(unfit)?, &mut body)?
            }
            (None, _) => self.put_message(message, value, &mut body)?,
        }
        put_body(output, slot, &body);
        Ok(())
    }
}

fn put_scalar(slot: &Slot, value: &Value, output: &mut Vec<u8>) -> Option<()> {
    if matches!(slot.kind, Type::String | Type::Bytes) {
        return value.as_str().map(|text| put_body(output, slot, text.as_bytes()));
    }
    put_tag(output, slot, slot.wire);
    let (int, uint) = (|| i32::try_from(value.as_i64()?).ok(), || u32::try_from(value.as_u64()?).ok());
    match slot.kind {
        Type::Double => output.extend(value.as_f64()?.to_le_bytes()),
        Type::Float => output.extend((value.as_f64()? as f32).to_le_bytes()),
        Type::Int32 => put_varint(output, i64::from(int()?) as u64),
        Type::Int64 => put_varint(output, value.as_i64()? as u64),
        Type::Uint32 => put_varint(output, uint()?.into()),
        Type::Uint64 => put_varint(output, value.as_u64()?),
        Type::Sint32 => put_signed(output, int()?.into()),
        Type::Sint64 => put_signed(output, value.as_i64()?),
        Type::Fixed32 => output.extend(uint()?.to_le_bytes()),
        Type::Fixed64 => output.extend(value.as_u64()?.to_le_bytes()),
        Type::Sfixed32 => output.extend(int()?.to_le_bytes()),
        Type::Sfixed64 => output.extend(value.as_i64()?.to_le_bytes()),
        Type::Bool => output.push(value.as_bool()?.into()),
        Type::Enum => {
            let (number, _) =
                slot.symbols.iter().find(|(number, name)| value == &**name || Some(*number) == int())?;
            put_varint(output, i64::from(*number) as u64);
        }
        Type::String | Type::Bytes | Type::Message(_) => return None,
    }
    Some(())
}
