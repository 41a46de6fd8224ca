//! The view of an Avro record.

use bigdecimal::BigDecimal;
use bumpalo::collections::{CollectIn, Vec as ArenaVec};

use super::view::{Site, Times, View, float};
use crate::cel::Value;
use crate::document::avro::{Schema, Type};
use crate::document::{Data, Field};

pub struct Reader<'a, 'v> {
    pub schema: &'a Schema,
    pub source: &'a [u8],
    pub times: Times,
    pub view: &'v mut View<'a>,
}

impl<'a> Reader<'a, '_> {
    /// `None` where it is as the index has it, which CEL searches faster.
    pub fn value(&mut self, field: Field<'a>, site: Option<Site<'a>>) -> Option<Value<'a>> {
        let (slot, mut bytes) = self.schema.branch(field, self.source)?;
        let (type_name, shown) = match *self.schema.type_of(slot) {
            Type::Record(_) => return self.record(field),
            Type::Array(_) | Type::Map(_) => {
                return self.members(field, |reader, member| reader.value(member, site.map(Site::element)));
            }
            Type::Enum { .. } | Type::Fixed(_) | Type::FixedUuid | Type::Union(_) => return None,
            Type::Decimal { scale, fixed: Some(_), .. } => return self.decimal(field, scale),
            Type::Decimal { scale, .. } => ("BYTES", self.decimal(field, scale)),
            Type::Date => ("INT", bytes.signed().map(Value::Int)),
            Type::Timestamp(_) => {
                ("LONG", bytes.signed().filter(|_| self.times == Times::Counts).map(Value::Int))
            }
            Type::Float => ("FLOAT", Value::from(field).as_double().map(float)),
            Type::Null => ("NULL", None),
            Type::Boolean => ("BOOLEAN", None),
            Type::Int => ("INT", None),
            Type::Long => ("LONG", None),
            Type::Double => ("DOUBLE", None),
            Type::Bytes => ("BYTES", None),
            Type::String | Type::TextUuid => ("STRING", None),
        };
        self.view.add(site, type_name, shown.unwrap_or(field.into()));
        shown
    }

    fn decimal(&self, field: Field<'a>, scale: u32) -> Option<Value<'a>> {
        let number: BigDecimal = self.schema.decimal_text(field, self.source)?.parse().ok()?;
        Some(Value::Decimal(self.view.arena.alloc_str(&number.with_scale(scale.into()).to_plain_string())))
    }

    fn record(&mut self, record: Field<'a>) -> Option<Value<'a>> {
        let holder = self.view.open();
        let shown = self.members(record, |reader, member| {
            let declared = reader.schema.slots.get(member.node().detail as usize)?.declared.as_ref()?;
            reader.value(member, reader.view.site(holder, &declared.full_name, member.name(), &declared.tags))
        });
        self.view.close(holder, shown.unwrap_or(record.into()));
        shown
    }

    fn members(
        &mut self,
        container: Field<'a>,
        mut read: impl FnMut(&mut Self, Field<'a>) -> Option<Value<'a>>,
    ) -> Option<Value<'a>> {
        let arena = self.view.arena;
        let mut shown = ArenaVec::with_capacity_in(container.count(), arena);
        shown.extend(container.members().map(|member| read(self, member)));
        shown.iter().any(Option::is_some).then_some(())?;
        let entries = container
            .members()
            .zip(shown)
            .map(|(it, shown)| (Value::String(it.name()), shown.unwrap_or(it.into())));
        Some(match container.data() {
            Data::Array { .. } => Value::List(
                entries.map(|(_, value)| value).collect_in::<ArenaVec<_>>(arena).into_bump_slice(),
            ),
            _ => Value::Map(entries.collect_in::<ArenaVec<_>>(arena).into_bump_slice()),
        })
    }
}
