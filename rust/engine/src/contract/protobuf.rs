//! The view of a Protobuf message: enums are numbers, and a field that is not set has its default.

use bumpalo::Bump;
use bumpalo::collections::Vec as ArenaVec;
use prost_reflect::Value as Reflected;

use super::view::{Site, View, float};
use crate::cel::{Defaults, Message, Value};
use crate::document::protobuf::{Count, Schema, Slot, Type, WellKnown};
use crate::document::{Data, Document, Field, Node};
use crate::duration::SECOND;
use crate::instant::Instant;

pub struct Reader<'a, 'v> {
    pub schema: &'a Schema,
    pub document: &'a Document<'a>,
    pub view: &'v mut View<'a>,
}

impl<'a> Reader<'a, '_> {
    pub fn message(&mut self, message: Field<'a>, id: usize) -> Value<'a> {
        // The index has the fields in the order of their slots.
        let mut members = message.members().peekable();
        self.fields(id, |slot| members.next_if(|member| member.is_named(&slot.name)), None)
    }

    /// `stands_for` is the plain value of a well-known message.
    fn fields(
        &mut self,
        id: usize,
        mut find: impl FnMut(&Slot) -> Option<Field<'a>>,
        stands_for: Option<Value<'a>>,
    ) -> Value<'a> {
        let (holder, arena, slots) = (self.view.open(), self.view.arena, self.schema.slots_of(id));
        let mut set = ArenaVec::with_capacity_in(slots.len(), arena);
        for slot in slots {
            let (Some(field), Some(own)) = (find(slot), &slot.own) else { continue };
            let site = self.view.site(holder, &own.declared.full_name, &slot.name, &own.declared.tags);
            let value = self.field(field, slot, site);
            set.extend((!field.node().unset).then_some((Value::String(&slot.name), value)));
        }
        let value = stands_for.unwrap_or_else(|| self.schema.message_of(id, set.into_bump_slice(), arena));
        self.view.close(holder, value);
        value
    }

    fn field(&mut self, field: Field<'a>, slot: &'a Slot, site: Option<Site<'a>>) -> Value<'a> {
        match (slot.count, slot.kind) {
            (Count::Repeated, _) => {
                let mut list = ArenaVec::with_capacity_in(field.count(), self.view.arena);
                list.extend(
                    field.members().map(|element| self.single(element, slot, site.map(Site::element))),
                );
                Value::List(list.into_bump_slice())
            }
            (Count::Map, Type::Message(entry)) => match self.schema.slots_of(entry) {
                // CEL searches the index faster.
                [Slot { kind: Type::String, .. }, Slot { kind: Type::String, .. }] | [] | [_] => field.into(),
                [key, value, ..] => {
                    let mut map = ArenaVec::with_capacity_in(field.count(), self.view.arena);
                    map.extend(
                        field.members().map(|it| (key_of(it.name(), key), self.single(it, value, None))),
                    );
                    Value::Map(map.into_bump_slice())
                }
            },
            _ => self.single(field, slot, site),
        }
    }

    fn single(&mut self, field: Field<'a>, slot: &'a Slot, site: Option<Site<'a>>) -> Value<'a> {
        let type_name = match slot.kind {
            Type::Message(id) => return self.nested(field, id, site),
            Type::Enum => return scalar(field.data(), slot),
            Type::Int32 | Type::Sint32 | Type::Uint32 | Type::Fixed32 | Type::Sfixed32 => "INT",
            Type::Int64 | Type::Sint64 | Type::Uint64 | Type::Fixed64 | Type::Sfixed64 => "LONG",
            Type::Double => "DOUBLE",
            Type::Float => "FLOAT",
            Type::Bool => "BOOLEAN",
            Type::String => "STRING",
            Type::Bytes => "BYTES",
        };
        let value = scalar(field.data(), slot);
        self.view.add(site, type_name, value);
        value
    }

    fn nested(&mut self, field: Field<'a>, id: usize, site: Option<Site<'a>>) -> Value<'a> {
        let (arena, well_known) = (self.view.arena, self.schema.well_known(Type::Message(id)));
        let (type_name, value) = match (well_known, field.data()) {
            (Some(WellKnown::Struct | WellKnown::List | WellKnown::Value), _) => return field.into(),
            (_, Data::Object { .. }) => return self.message(field, id),
            // A map's entry that has only a key.
            (_, Data::Null) => return self.schema.empty(id, arena),
            (Some(WellKnown::Timestamp), _) => ("LONG", field.into()),
            (Some(WellKnown::Decimal), _) => {
                let text = self.document.exact_number(field);
                ("BYTES", text.map_or(field.into(), |text| Value::Decimal(arena.alloc_str(&text))))
            }
            (_, data) => return self.unfolded(data, id, well_known),
        };
        self.view.add(site, type_name, value);
        value
    }

    /// The index has one value in place of such a message, and a CEL_FIELD condition meets its fields.
    fn unfolded(&mut self, data: Data<'a>, id: usize, well_known: Option<WellKnown>) -> Value<'a> {
        let (parts, stands_for) = match (well_known, data) {
            (Some(WellKnown::Date), Data::Date(instant)) => {
                let date = instant.civil(0);
                (
                    [date.year(), date.month().into(), date.day().into()].map(|part| Data::Int(part.into())),
                    None,
                )
            }
            (Some(WellKnown::Duration), Data::Duration(nanos)) => {
                ([nanos / SECOND, nanos % SECOND, 0].map(Data::Int), Some(Value::Duration(nanos)))
            }
            _ => ([data; 3], self.schema.slots_of(id).first().map(|slot| scalar(data, slot))),
        };
        let nodes: &'a [Node<'a>] = self.view.arena.alloc(parts.map(|part| Node::new("", part)));
        let mut fields = nodes.chunks(1).map(Field::root);
        self.fields(id, |_| fields.next(), stands_for)
    }
}

fn scalar<'a>(data: Data<'a>, slot: &Slot) -> Value<'a> {
    match (slot.kind, data) {
        (Type::Enum, Data::String(name)) => {
            let symbol = slot.symbols.iter().find(|(_, known)| **known == *name);
            symbol.map_or(Value::Null, |(number, _)| Value::Int((*number).into()))
        }
        (Type::Uint32 | Type::Uint64 | Type::Fixed32 | Type::Fixed64, Data::Int(number)) => {
            Value::Uint(number as u64)
        }
        (Type::Float, Data::Double(number)) => float(number),
        (_, Data::Bool(flag)) => Value::Bool(flag),
        (_, Data::Int(number)) => Value::Int(number),
        (_, Data::Uint(number)) => Value::Uint(number),
        (_, Data::Double(number)) => Value::Double(number),
        (_, Data::String(text)) => Value::String(text),
        (_, Data::Bytes(bytes)) => Value::Bytes(bytes),
        _ => Value::Null,
    }
}

/// The index has every key of a map as text.
fn key_of<'a>(name: &'a str, slot: &Slot) -> Value<'a> {
    let data = match slot.kind {
        Type::String => Data::String(name),
        Type::Bool => Data::Bool(name == "true"),
        _ => name.parse().map(Data::Int).or_else(|_| name.parse().map(Data::Uint)).unwrap_or(Data::Null),
    };
    scalar(data, slot)
}

impl Schema {
    fn message_of<'a>(&'a self, id: usize, set: &'a [(Value<'a>, Value<'a>)], arena: &'a Bump) -> Value<'a> {
        Value::Message(arena.alloc(Message { set, id, defaults: self }))
    }

    fn empty<'a>(&'a self, id: usize, arena: &'a Bump) -> Value<'a> {
        match self.well_known(Type::Message(id)) {
            Some(WellKnown::Wrapper | WellKnown::Value) => Value::Null,
            Some(WellKnown::Timestamp) => Instant::new(0, 0).map_or(Value::Null, Value::Timestamp),
            Some(WellKnown::Duration) => Value::Duration(0),
            Some(WellKnown::Decimal) => Value::Decimal("0"),
            Some(WellKnown::Struct) => Value::Map(&[]),
            Some(WellKnown::List) => Value::List(&[]),
            Some(WellKnown::Date) | None => self.message_of(id, &[], arena),
        }
    }
}

impl Defaults for Schema {
    fn of<'a>(&'a self, id: usize, name: &str, arena: &'a Bump) -> Option<Value<'a>> {
        let (slot, own) = self
            .slots_of(id)
            .iter()
            .find_map(|slot| Some(slot).filter(|it| *it.name == *name).zip(slot.own.as_ref()))?;
        Some(match (&own.default, slot.kind) {
            (Reflected::List(_), _) => Value::List(&[]),
            (Reflected::Map(_), _) => Value::Map(&[]),
            (_, Type::Message(id)) => self.empty(id, arena),
            (Reflected::Bool(flag), _) => Value::Bool(*flag),
            (Reflected::I32(number) | Reflected::EnumNumber(number), _) => Value::Int((*number).into()),
            (Reflected::I64(number), _) => Value::Int(*number),
            (Reflected::U32(number), _) => Value::Uint((*number).into()),
            (Reflected::U64(number), _) => Value::Uint(*number),
            (Reflected::F32(number), _) => Value::Double((*number).into()),
            (Reflected::F64(number), _) => Value::Double(*number),
            (Reflected::String(text), _) => Value::String(text),
            (Reflected::Bytes(bytes), _) => Value::Bytes(bytes),
            (Reflected::Message(_), _) => Value::Null,
        })
    }
}
