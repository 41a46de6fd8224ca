//! Protobuf bytes of any shape into the index. A node's `detail` is the position of its `Origin`.

use bumpalo::Bump;
use bumpalo::collections::Vec as ArenaVec;

use super::schema::{Count, Schema, Slot, Type};
use super::well_known::{WellKnown, decimal_parts};
use super::{FIXED_32, FIXED_64, GROUP, GROUP_END, SIZED, VARINT};
use crate::document::wire::{Reader, node_limit, text, too_many_fields};
use crate::document::{Data, Field, Node, Undecodable, decimal, shadow_repeats};
use crate::limits::MAX_NESTING;

/// One occurrence of a field on the wire.
#[derive(Clone, Copy, Default)]
pub struct Entry {
    pub slot: u32,
    /// The frame that holds it.
    pub frame: u32,
    /// Where its tag starts, its tag ends, its value starts, its value ends, and it ends.
    pub lead: u32,
    pub after_tag: u32,
    pub start: u32,
    pub stop: u32,
    pub end: u32,
    pub wire: u8,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Field,
    Element,
    PackedElement,
    MapValue,
}

/// Where a node came from. A repeated field or a merged message has several entries, and a default has none.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub entries: &'a [Entry],
    pub slot: u32,
    /// The frame to add the field to, if it has no entry.
    pub frame: u32,
    pub role: Role,
}

/// A frame is an entry that holds others. Its length must change with them. The first is the whole record.
#[derive(Clone, Copy)]
pub struct Layout<'a> {
    pub message: usize,
    pub origins: &'a [Origin<'a>],
    pub frames: &'a [Entry],
    /// The exact text of each decimal, by its origin.
    pub decimals: &'a [(u32, &'a str)],
    /// The fields that the schema lacks.
    pub unknown: &'a [Entry],
}

struct Decoder<'a, 'n> {
    schema: &'a Schema,
    source: &'a [u8],
    arena: &'a Bump,
    nodes: &'n mut Vec<Node<'a>>,
    origins: ArenaVec<'a, Origin<'a>>,
    frames: ArenaVec<'a, Entry>,
    decimals: ArenaVec<'a, (u32, &'a str)>,
    unknown: ArenaVec<'a, Entry>,
    limit: usize,
    failure: Option<Undecodable>,
}

impl Schema {
    pub fn decode<'a>(
        &'a self,
        message: usize,
        source: &'a [u8],
        arena: &'a Bump,
        nodes: &mut Vec<Node<'a>>,
    ) -> Result<Layout<'a>, Undecodable> {
        let (origins, frames) =
            (ArenaVec::with_capacity_in(64, arena), ArenaVec::with_capacity_in(16, arena));
        let decimals = ArenaVec::new_in(arena);
        let mut decoder = Decoder {
            schema: self,
            source,
            arena,
            nodes,
            origins,
            frames,
            decimals,
            unknown: ArenaVec::new_in(arena),
            limit: node_limit(source.len()),
            failure: None,
        };
        let whole = arena.alloc([Entry {
            stop: source.len() as u32,
            end: source.len() as u32,
            wire: GROUP,
            ..Entry::default()
        }]);
        match decoder.message(
            "",
            message,
            Origin { entries: whole, slot: u32::MAX, frame: 0, role: Role::Field },
            0,
        ) {
            None => Err(decoder.failure.unwrap_or("it is not Protobuf of its schema".into())),
            Some(()) => Ok(Layout {
                message,
                origins: decoder.origins.into_bump_slice(),
                frames: decoder.frames.into_bump_slice(),
                decimals: decoder.decimals.into_bump_slice(),
                unknown: decoder.unknown.into_bump_slice(),
            }),
        }
    }
}

/// Moves past a value, and gives its bounds.
#[inline(always)]
fn skip(reader: &mut Reader<'_>, wire: u8, number: u64, depth: usize) -> Option<(usize, usize)> {
    let length = match wire {
        SIZED => reader.varint()?.try_into().ok()?,
        FIXED_64 => 8,
        FIXED_32 => 4,
        VARINT => {
            let start = reader.at;
            return reader.varint().map(|_| (start, reader.at));
        }
        GROUP => return skip_group(reader, number, depth),
        _ => return None,
    };
    reader.take(length).map(|_| (reader.at - length, reader.at))
}

fn skip_group(reader: &mut Reader<'_>, number: u64, depth: usize) -> Option<(usize, usize)> {
    let start = (depth < MAX_NESTING).then_some(reader.at)?;
    loop {
        let (stop, tag) = (reader.at, reader.varint()?);
        if tag & 7 == u64::from(GROUP_END) {
            return (tag >> 3 == number).then_some((start, stop));
        }
        skip(reader, tag as u8 & 7, tag >> 3, depth + 1)?;
    }
}

impl<'a> Decoder<'a, '_> {
    #[cold]
    fn fail<T>(&mut self, failure: Undecodable) -> Option<T> {
        self.failure = Some(failure);
        None
    }

    #[cold]
    fn malformed<T>(&mut self, cause: &'static str, at: usize) -> Option<T> {
        self.fail(Undecodable::Malformed { format: "Protobuf of its schema", cause, at })
    }

    #[inline(always)]
    fn reader(&self, entry: &Entry) -> Option<Reader<'a>> {
        Some(Reader { source: self.source.get(..entry.stop as usize)?, at: entry.start as usize })
    }

    #[inline(always)]
    fn push(&mut self, name: &'a str, data: Data<'a>, origin: Origin<'a>) -> usize {
        self.nodes.push(Node { detail: self.origins.len() as u32, ..Node::new(name, data) });
        self.origins.push(origin);
        self.nodes.len() - 1
    }

    fn close(&mut self, position: usize, data: Data<'a>) -> Option<()> {
        let size = (self.nodes.len() - position) as u32;
        self.nodes.get_mut(position).map(|node| (node.data, node.size) = (data, size))
    }

    /// The known fields of one or more bodies, grouped by field, each group in wire order.
    #[inline(always)]
    fn scan(&mut self, message: usize, bodies: &[Entry]) -> Option<&'a [Entry]> {
        let (slots, first_slot) =
            (self.schema.slots_of(message), self.schema.messages.get(message)?.slots.start);
        if self.origins.len() + slots.len() > self.limit {
            return self.fail(too_many_fields(self.limit));
        }
        let mut entries = ArenaVec::with_capacity_in(slots.len().min(16) + 4, self.arena);
        for body in bodies {
            let (frame, mut reader) = (self.frames.len() as u32, self.reader(body)?);
            self.frames.push(*body);
            while reader.at < reader.source.len() {
                let lead = reader.at;
                if entries.len() + self.unknown.len() > self.limit {
                    return self.fail(too_many_fields(self.limit));
                }
                let Some(tag) = reader.varint().filter(|tag| (8..1 << 32).contains(tag)) else {
                    return self.malformed("a bad tag", lead);
                };
                let (number, wire, after_tag) = ((tag >> 3) as u32, tag as u8 & 7, reader.at as u32);
                let Some((start, stop)) = skip(&mut reader, wire, tag >> 3, 0) else {
                    return self.malformed("a bad length or number", lead);
                };
                // Fields are mostly numbered from 1 with no gap.
                let dense = Some(number as usize - 1)
                    .filter(|guess| slots.get(*guess).is_some_and(|slot| slot.number == number));
                let Some(position) =
                    dense.or_else(|| slots.binary_search_by_key(&number, |slot| slot.number).ok())
                else {
                    self.unknown.push(Entry {
                        frame,
                        lead: lead as u32,
                        end: reader.at as u32,
                        ..Entry::default()
                    });
                    continue;
                };
                let slot = slots.get(position)?;
                // Readers would take it for an unknown field, which no mask could then reach.
                if wire != slot.wire
                    && !(wire == SIZED && slot.count == Count::Repeated && slot.wire != GROUP)
                {
                    return self.malformed("a field of another type", lead);
                }
                let slot = (first_slot + position) as u32;
                entries.push(Entry {
                    slot,
                    frame,
                    lead: lead as u32,
                    after_tag,
                    start: start as u32,
                    stop: stop as u32,
                    end: reader.at as u32,
                    wire,
                });
            }
        }
        if !entries.is_sorted_by_key(|entry| entry.slot) {
            entries.sort_by_key(|entry| entry.slot);
        }
        Some(entries.into_bump_slice())
    }

    fn message(&mut self, name: &'a str, message: usize, origin: Origin<'a>, depth: usize) -> Option<()> {
        if depth == MAX_NESTING {
            return self.fail(Undecodable::TooDeep);
        }
        let position = self.push(name, Data::Null, origin);
        let all = self.scan(message, origin.entries)?;
        let (frame, definition) = (self.frames.len() as u32 - 1, self.schema.messages.get(message)?);
        let (mut rest, mut len) = (all, 0);
        for (id, slot) in (definition.slots.start as u32..).zip(self.schema.slots_of(message)) {
            let entries = rest.split_off(..rest.iter().take_while(|entry| entry.slot == id).count())?;
            let (origin, first) = (Origin { entries, slot: id, frame, role: Role::Field }, self.nodes.len());
            match slot.count {
                Count::Optional | Count::Required if entries.is_empty() => continue,
                Count::Repeated => self.list(slot, origin, depth + 1)?,
                Count::Map => self.map(slot, origin, depth + 1)?,
                _ => self.single(&slot.name, slot, origin, depth + 1)?,
            }
            if let Some(node) = self.nodes.get_mut(first) {
                node.unset = slot.is_unset(node.data);
            }
            let is_rival = |other: &Entry| {
                self.schema.slots.get(other.slot as usize).is_some_and(|other| other.oneof == slot.oneof)
            };
            // Of the members of a oneof, the last on the wire is the one that is set.
            if slot.oneof.is_some()
                && entries
                    .last()
                    .is_some_and(|own| all.iter().any(|other| other.lead > own.lead && is_rival(other)))
            {
                let size = self.nodes.len() - first;
                let roots = if matches!(slot.kind, Type::Message(_)) { 1 } else { size };
                self.nodes.iter_mut().skip(first).take(roots).for_each(|node| node.shadowed = true);
            } else {
                len += 1;
            }
        }
        self.close(position, Data::Object { len })?;
        definition
            .well_known
            .filter(|_| depth > 0)
            .map_or(Some(()), |well_known| self.unwrap(well_known, position))
    }

    /// Puts the data that a well-known message stands for in its place.
    fn unwrap(&mut self, well_known: WellKnown, position: usize) -> Option<()> {
        let message = Field::root(self.nodes.get(position..)?);
        let (detail, only) = (message.node().detail, self.nodes.get(position + 1).copied());
        let data = match well_known {
            WellKnown::Wrapper => self.nodes.last()?.data,
            WellKnown::Value if message.children().count() > 1 => {
                return self.fail("a google.protobuf.Value is set twice".into());
            }
            WellKnown::Value if only.is_none_or(|member| member.name == "null_value") => Data::Null,
            WellKnown::Struct | WellKnown::List | WellKnown::Value => {
                let only = self.nodes.remove(position + 1);
                return self.close(position, only.data);
            }
            _ => {
                let Some(data) = well_known.leaf(message) else { return Some(()) };
                let parts = (well_known == WellKnown::Decimal).then(|| decimal_parts(message)).flatten();
                let text = parts.and_then(|(unscaled, scale)| decimal::text(unscaled, scale));
                if let Some(text) = text {
                    self.decimals.push((detail, self.arena.alloc_str(&text)));
                }
                data
            }
        };
        self.nodes.truncate(position + 1);
        self.close(position, data)
    }

    /// Occurrences of a message merge. Of a scalar the last wins, and each gets a node, so that masks reach them all.
    #[inline(always)]
    fn single(&mut self, name: &'a str, slot: &'a Slot, origin: Origin<'a>, depth: usize) -> Option<()> {
        match (slot.kind, origin.entries) {
            (Type::Message(_), []) => drop(self.push(name, Data::Null, origin)),
            (Type::Message(message), _) => return self.message(name, message, origin, depth),
            (_, []) => drop(self.push(name, self.scalar(slot, None)?, origin)),
            (_, [only]) => {
                let Some(data) = self.scalar(slot, Some(only)) else {
                    return self.malformed("invalid UTF-8", only.lead as usize);
                };
                self.push(name, data, origin);
            }
            _ => return self.repeats(name, slot, origin),
        }
        Some(())
    }

    #[cold]
    fn repeats(&mut self, name: &'a str, slot: &'a Slot, origin: Origin<'a>) -> Option<()> {
        let first = self.nodes.len();
        for entries in origin.entries.chunks(1) {
            self.single(name, slot, Origin { entries, ..origin }, 0)?;
        }
        self.nodes.iter_mut().skip(first).rev().skip(1).for_each(|node| node.shadowed = true);
        Some(())
    }

    fn list(&mut self, slot: &'a Slot, origin: Origin<'a>, depth: usize) -> Option<()> {
        if depth == MAX_NESTING {
            return self.fail(Undecodable::TooDeep);
        }
        let (position, mut len) = (self.push(&slot.name, Data::Null, origin), 0);
        for entry in origin.entries {
            if entry.wire == slot.wire {
                self.single(
                    "",
                    slot,
                    Origin { entries: std::slice::from_ref(entry), role: Role::Element, ..origin },
                    depth + 1,
                )?;
                len += 1;
                continue;
            }
            let (frame, mut reader) = (self.frames.len() as u32, self.reader(entry)?);
            self.frames.push(*entry);
            while reader.at < reader.source.len() {
                if self.origins.len() > self.limit {
                    return self.fail(too_many_fields(self.limit));
                }
                let (start, end) =
                    skip(&mut reader, slot.wire, 0, 0).map(|(start, end)| (start as u32, end as u32))?;
                let entries = self.arena.alloc([Entry {
                    frame,
                    lead: start,
                    after_tag: start,
                    start,
                    stop: end,
                    end,
                    wire: slot.wire,
                    ..*entry
                }]);
                self.single("", slot, Origin { entries, role: Role::PackedElement, ..origin }, depth)?;
                len += 1;
            }
        }
        self.close(position, Data::Array { len })
    }

    fn map(&mut self, slot: &'a Slot, origin: Origin<'a>, depth: usize) -> Option<()> {
        let (Type::Message(message), true) = (slot.kind, depth < MAX_NESTING) else {
            return self.fail(Undecodable::TooDeep);
        };
        let [key_slot, value_slot] = self.schema.slots_of(message) else { return None };
        let value_id = self.schema.messages.get(message)?.slots.start as u32 + 1;
        let position = self.push(&slot.name, Data::Null, origin);
        for entry in origin.entries {
            let frame = self.frames.len() as u32;
            let fields = self.scan(message, std::slice::from_ref(entry))?;
            let (keys, entries) = fields.split_at(fields.partition_point(|field| field.slot < value_id));
            let name = match self.scalar(key_slot, keys.last())? {
                Data::String(text) => text,
                other => self.arena.alloc_str(&other.to_text()?),
            };
            self.single(
                name,
                value_slot,
                Origin { entries, slot: value_id, frame, role: Role::MapValue },
                depth + 1,
            )?;
        }
        let len = shadow_repeats(self.nodes.get_mut(position + 1..)?);
        self.close(position, Data::Object { len })
    }

    /// With no entry, the type's default.
    #[inline(always)]
    fn scalar(&self, slot: &'a Slot, entry: Option<&Entry>) -> Option<Data<'a>> {
        let Some(entry) = entry else { return slot.default() };
        let bytes = self.source.get(entry.start as usize..entry.stop as usize)?;
        Some(slot.number_from(match slot.wire {
            SIZED if slot.kind == Type::String => return text(bytes, 0).map(Data::String),
            SIZED => return Some(Data::Bytes(bytes)),
            VARINT => Reader { source: bytes, at: 0 }.varint()?,
            FIXED_32 => u32::from_le_bytes(bytes.try_into().ok()?).into(),
            _ => u64::from_le_bytes(bytes.try_into().ok()?),
        }))
    }
}
