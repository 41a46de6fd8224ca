//! Avro bytes into the index. A node's `detail` is its slot, and its span includes a union's branch number.

use bumpalo::Bump;

use super::schema::{ROOT, Schema, Type};
use crate::document::wire::{Reader, node_limit, text, too_many_fields, widen};
use crate::document::{Data, Field, Meaning, Node, Undecodable, decimal, shadow_repeats};
use crate::instant::Instant;
use crate::limits::MAX_NESTING;

struct Decoder<'a, 'n> {
    schema: &'a Schema,
    reader: Reader<'a>,
    arena: &'a Bump,
    nodes: &'n mut Vec<Node<'a>>,
    limit: usize,
    /// How many containers enclose the reader.
    open: usize,
    /// Set where the bytes are well formed but past a limit.
    refusal: Option<Undecodable>,
}

impl Schema {
    pub fn decode<'a>(
        &'a self,
        source: &'a [u8],
        arena: &'a Bump,
        nodes: &mut Vec<Node<'a>>,
    ) -> Result<(), Undecodable> {
        let mut decoder = Decoder {
            schema: self,
            reader: Reader { source, at: 0 },
            arena,
            nodes,
            limit: node_limit(source.len()),
            open: 0,
            refusal: None,
        };
        match decoder.value(Node { detail: ROOT as u32, ..Node::new("", Data::Null) }) {
            // Bytes that the schema does not describe could hold anything, unmasked.
            Some(()) if decoder.reader.at < source.len() => {
                Err(decoder.reader.malformed("Avro of its schema", "bytes after the value"))
            }
            Some(()) => Ok(()),
            None => Err(decoder
                .refusal
                .unwrap_or(decoder.reader.malformed("Avro of its schema", "a bad length, number or string"))),
        }
    }

    /// The slot that the field's value really has, and a reader at that value.
    pub fn branch<'a>(&self, field: Field<'_>, source: &'a [u8]) -> Option<(usize, Reader<'a>)> {
        let (slot, mut reader) =
            (field.node().detail as usize, Reader { source, at: field.node().start as usize });
        match self.type_of(slot) {
            Type::Union(branches) => Some((*branches.get(usize::try_from(reader.signed()?).ok()?)?, reader)),
            _ => Some((slot, reader)),
        }
    }

    pub fn meaning(&self, field: Field<'_>, source: &[u8]) -> Meaning<'static> {
        let slot = self.branch(field, source).and_then(|(slot, _)| self.slots.get(slot));
        slot.map_or(Meaning::Plain, |slot| slot.meaning)
    }

    pub fn is_map(&self, field: Field<'_>, source: &[u8]) -> bool {
        self.branch(field, source).is_some_and(|(slot, _)| matches!(self.type_of(slot), Type::Map(_)))
    }

    pub fn decimal_text(&self, field: Field<'_>, source: &[u8]) -> Option<String> {
        let (slot, mut reader) = self.branch(field, source)?;
        let Type::Decimal { scale, fixed, .. } = *self.type_of(slot) else { return None };
        decimal::text(sized(&mut reader, fixed)?, scale.into())
    }
}

#[inline(always)]
fn sized<'a>(reader: &mut Reader<'a>, fixed: Option<usize>) -> Option<&'a [u8]> {
    let length = fixed.or_else(|| reader.signed()?.try_into().ok())?;
    reader.take(length)
}

#[inline(always)]
fn string<'a>(reader: &mut Reader<'a>) -> Option<&'a str> {
    let length = sized(reader, None)?.len();
    text(reader.source.get(..reader.at)?, reader.at - length)
}

impl<'a> Decoder<'a, '_> {
    #[cold]
    fn refuse(&mut self, refusal: Undecodable) -> Option<()> {
        self.refusal = Some(refusal);
        None
    }

    /// `node` has all but what the bytes say.
    #[inline(always)]
    fn value(&mut self, node: Node<'a>) -> Option<()> {
        let (node, mut reader) = (Node { start: self.reader.at as u32, ..node }, self.reader);
        let mut kind = self.schema.type_of(node.detail as usize);
        if let Type::Union(branches) = kind {
            kind = self.schema.type_of(*branches.get(usize::try_from(self.reader.signed()?).ok()?)?);
            reader = self.reader;
        }
        // The commonest is read on a copy, which stays in registers. A failure is then found again in place.
        if let Type::String | Type::TextUuid = kind
            && let Some(text) = string(&mut reader)
        {
            self.reader.at = reader.at;
            self.nodes.push(Node { data: Data::String(text), end: reader.at as u32, ..node });
            return Some(());
        }
        let mut leaf = |data, end: usize| self.nodes.push(Node { data, end: end as u32, ..node });
        match kind {
            Type::Int | Type::Long => leaf(Data::Int(self.reader.signed()?), self.reader.at),
            Type::Double => leaf(Data::Double(f64::from_le_bytes(self.reader.array()?)), self.reader.at),
            Type::Null => leaf(Data::Null, self.reader.at),
            Type::Array(_) | Type::Map(_) | Type::Record(_) => {
                self.nodes.push(node);
                return self.container(kind, node.depth, node.in_block);
            }
            _ => {
                let data = self.rarer(kind)?;
                self.nodes.push(Node { data, end: self.reader.at as u32, ..node });
            }
        }
        Some(())
    }

    fn rarer(&mut self, kind: &'a Type) -> Option<Data<'a>> {
        let reader = &mut self.reader;
        Some(match *kind {
            Type::String | Type::TextUuid => Data::String(string(reader)?),
            Type::Boolean => Data::Bool(reader.array().filter(|[byte]| *byte < 2)? == [1]),
            Type::Float => Data::Double(widen(f32::from_le_bytes(reader.array()?))),
            Type::Bytes => Data::Bytes(sized(reader, None)?),
            Type::Fixed(size) => Data::Bytes(reader.take(size)?),
            Type::FixedUuid => {
                Data::String(self.arena.alloc_str(&uuid::Uuid::from_bytes(reader.array()?).to_string()))
            }
            Type::Enum { ref symbols, .. } => {
                Data::String(symbols.get(usize::try_from(reader.signed()?).ok()?)?)
            }
            Type::Decimal { scale, fixed, .. } => decimal::data(sized(reader, fixed)?, scale.into())?,
            // A sentinel such as Long.MAX_VALUE is no time, and stays a number.
            Type::Date => {
                reader.signed().map(|days| Instant::from_days(days).map_or(Data::Int(days), Data::Date))?
            }
            Type::Timestamp(unit) => reader.signed().map(|count| {
                Instant::from_nanos(i128::from(count) * i128::from(unit))
                    .map_or(Data::Int(count), Data::Timestamp)
            })?,
            _ => return None,
        })
    }

    /// Its node is the last. Depths wrap, but only at the limit of nesting.
    fn container(&mut self, kind: &'a Type, depth: u8, in_block: bool) -> Option<()> {
        if self.open == MAX_NESTING {
            return self.refuse(Undecodable::TooDeep);
        }
        self.open += 1;
        let position = self.nodes.len() - 1;
        let child = Node { depth: depth.wrapping_add(1), in_block, ..Node::new("", Data::Null) };
        let data = match *kind {
            Type::Record(ref fields) => {
                self.room_for(fields.len() as u64)?;
                for (name, slot) in fields {
                    self.value(Node { name, detail: *slot as u32, ..child })?;
                }
                Data::Object { len: fields.len() as u32 }
            }
            Type::Array(items) => Data::Array { len: self.blocks(items, false, child.depth)? },
            Type::Map(values) => {
                self.blocks(values, true, child.depth)?;
                Data::Object { len: shadow_repeats(self.nodes.get_mut(position + 1..)?) }
            }
            _ => return None,
        };
        self.open -= 1;
        let size = (self.nodes.len() - position) as u32;
        let node = self.nodes.get_mut(position)?;
        (node.data, node.size, node.end) = (data, size, self.reader.at as u32);
        Some(())
    }

    #[inline(always)]
    fn room_for(&mut self, count: u64) -> Option<()> {
        if count > self.limit.saturating_sub(self.nodes.len()) as u64 {
            self.refuse(too_many_fields(self.limit))
        } else {
            Some(())
        }
    }

    fn blocks(&mut self, slot: usize, keyed: bool, depth: u8) -> Option<u32> {
        let mut total = 0;
        loop {
            let count = self.reader.signed()?;
            if count == 0 {
                return Some(total);
            }
            // A negative count is followed by the block's size, which a reader may use to skip it.
            let size = if count < 0 { Some(self.reader.signed()?) } else { None };
            self.room_for(count.unsigned_abs())?;
            let start = self.reader.at;
            for _ in 0..count.unsigned_abs() {
                let name = if keyed { string(&mut self.reader)? } else { "" };
                self.value(Node {
                    detail: slot as u32,
                    depth,
                    is_entry: keyed,
                    in_block: true,
                    ..Node::new(name, Data::Null)
                })?;
            }
            if size.is_some_and(|size| size != (self.reader.at - start) as i64) {
                return None;
            }
            total += count.unsigned_abs() as u32;
        }
    }
}
