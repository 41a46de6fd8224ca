//! The usual record, in one pass: each field once, in the order of the numbers, and none unknown.
//!
//! It gives the nodes that `decode` would, and leaves all other records to it, malformed ones too. A node's `detail` is
//! its slot, and its span starts at its tag. A field that is not on the wire has the empty span where it would be.

use bumpalo::Bump;

use super::schema::{Count, Schema, Slot, Type};
use super::well_known::WellKnown;
use super::{FIXED_32, FIXED_64, GROUP, SIZED};
use crate::document::wire::{Reader, ascii, node_limit, put_varint, text};
use crate::document::{Data, Edit, Field, Node, Unfit, shadow_repeats};
use crate::limits::MAX_NESTING;

struct Decoder<'a, 'n> {
    schema: &'a Schema,
    source: &'a [u8],
    arena: &'a Bump,
    nodes: &'n mut Vec<Node<'a>>,
    limit: usize,
}

impl Schema {
    /// Whether no field needs more than this module does: a group, or a tree of values.
    pub(super) fn suits_one_pass(&self) -> bool {
        use WellKnown::{Decimal, List, Struct, Value};
        self.slots.iter().all(|slot| {
            let is_tree = matches!(self.well_known(slot.kind), Some(Decimal | Struct | List | Value));
            !is_tree && slot.wire != GROUP
        })
    }

    /// False, with no nodes left behind, for a record of another shape.
    pub fn decode_ordered<'a>(
        &'a self,
        message: usize,
        source: &'a [u8],
        arena: &'a Bump,
        nodes: &mut Vec<Node<'a>>,
    ) -> bool {
        nodes.push(Node { end: source.len() as u32, detail: u32::MAX, ..Node::new("", Data::Null) });
        let mut decoder = Decoder { schema: self, source, arena, nodes, limit: node_limit(source.len()) };
        let decoded = self.one_pass && decoder.message(message, 0, source.len(), 0).is_some();
        if !decoded {
            nodes.clear();
        }
        decoded
    }

    pub fn rewrite_ordered(
        &self,
        message: usize,
        source: &[u8],
        root: Field<'_>,
        edits: &[Edit<'_>],
        output: &mut Vec<u8>,
    ) -> Result<(), Unfit> {
        if let Some(edit) = edits.first().filter(|edit| edit.field.order() == root.order()) {
            return self.put_edit(edit, None, message, false, output);
        }
        let start = output.len();
        match self.rewrite_below(source, root, 0, &mut &*edits, output) {
            Ok(()) => return Ok(()),
            Err(Some(unfit)) => return Err(unfit),
            Err(None) => output.truncate(start),
        }
        let (arena, mut nodes) = (Bump::new(), Vec::new());
        let layout =
            self.decode(message, source, &arena, &mut nodes).map_err(|it| Unfit::Rejected(it.to_string()))?;
        let moved = |edit: &Edit<'_>| edit.field.order().abs_diff(root.order());
        let edits: Vec<_> =
            edits.iter().map(|edit| Edit { field: Field::root(&nodes).skip(moved(edit)), ..*edit }).collect();
        self.rewrite(source, &layout, &edits, output)
    }

    /// Writes a message's body, or a list, from `copied` on. `Err(None)` for an edit inside a map or a packed list.
    fn rewrite_below(
        &self,
        source: &[u8],
        parent: Field<'_>,
        mut copied: usize,
        edits: &mut &[Edit<'_>],
        output: &mut Vec<u8>,
    ) -> Result<(), Option<Unfit>> {
        let (nodes, mut at) = (parent.nodes(), 1);
        while let Some(edit) = edits.first()
            && let target = edit.field.order().abs_diff(parent.order())
            && target < nodes.len()
        {
            let mut child = nodes.get(at).ok_or(None)?;
            while at + child.size as usize <= target {
                at += child.size as usize;
                child = nodes.get(at).ok_or(None)?;
            }
            let (span, slot) = (child.span(), self.slots.get(child.detail as usize));
            if at == target {
                output.extend_from_slice(source.get(copied..span.start).unwrap_or_default());
                self.put_edit(edit, slot, 0, matches!(parent.node().data, Data::Array { .. }), output)?;
                edits.split_off_first();
            } else if slot.is_none_or(|it| it.count == Count::Map || it.wire != SIZED) {
                return Err(None);
            } else if matches!(child.data, Data::Array { .. }) {
                self.rewrite_below(source, parent.skip(at), copied, edits, output)?;
            } else {
                let mut header = Reader { source, at: span.start };
                header.varint();
                // One byte is kept for the length, which is what most messages need.
                output.extend_from_slice(source.get(copied..header.at + 1).unwrap_or_default());
                header.varint();
                let body = output.len();
                self.rewrite_below(source, parent.skip(at), header.at, edits, output)?;
                put_length(output, body);
            }
            copied = span.end;
        }
        output.extend_from_slice(source.get(copied..parent.node().end as usize).unwrap_or_default());
        Ok(())
    }
}

/// Puts the length of what was written from `body` on in place of the byte before it.
fn put_length(output: &mut Vec<u8>, body: usize) {
    let (length, end) = (output.len() - body, output.len());
    match output.get_mut(body - 1) {
        Some(byte) if length < 0x80 => *byte = length as u8,
        _ => {
            put_varint(output, length as u64);
            let varint = output.split_off(end);
            output.splice(body - 1..body, varint);
        }
    }
}

/// Moves past the slot's tag, if that comes next.
#[inline(always)]
fn take_tag(reader: &mut Reader<'_>, slot: &Slot, wire: u8) -> bool {
    let (mut ahead, tag) = (*reader, u64::from(slot.number) << 3 | u64::from(wire));
    let found = ahead.varint() == Some(tag);
    if found {
        *reader = ahead;
    }
    found
}

/// Moves past a length and its bytes, and gives a reader of those.
#[inline(always)]
fn body<'a>(reader: &mut Reader<'a>) -> Option<Reader<'a>> {
    let length: u32 = reader.varint()?.try_into().ok()?;
    let body = Reader { source: reader.source.get(..reader.at + length as usize)?, at: reader.at };
    reader.at = body.source.len();
    Some(body)
}

/// Text that is ASCII, after its length.
#[inline(always)]
fn plain_text<'a>(reader: &mut Reader<'a>) -> Option<&'a str> {
    body(reader).and_then(|body| ascii(body.source, body.at))
}

/// The key and the value of a map's entry, if both are plain text.
#[inline(always)]
fn plain_entry<'a>([key, value]: [&Slot; 2], mut entry: Reader<'a>) -> Option<[&'a str; 2]> {
    (key.plain == Some(Plain::Text) && value.plain == key.plain && take_tag(&mut entry, key, SIZED))
        .then_some(())?;
    let key = plain_text(&mut entry)?;
    take_tag(&mut entry, value, SIZED).then_some(())?;
    let value = plain_text(&mut entry)?;
    (entry.at == entry.source.len()).then_some([key, value])
}

/// A type that `plain_fields` reads, of a field that is single and in no oneof.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Plain {
    Text,
    Int32,
    Int64,
    Double,
}

impl Plain {
    pub(super) fn of(slot: &Slot) -> Option<Self> {
        (slot.oneof.is_none() && !matches!(slot.count, Count::Repeated | Count::Map)).then_some(())?;
        Some(match slot.kind {
            Type::String => Self::Text,
            Type::Int32 => Self::Int32,
            Type::Int64 => Self::Int64,
            Type::Double => Self::Double,
            _ => return None,
        })
    }
}

/// Takes slots for as long as their fields are plain, and gives where it stopped. `slots` keeps the others.
/// It calls nothing, which keeps its variables in registers.
#[inline(never)]
fn plain_fields<'a>(
    source: &'a [u8],
    mut at: usize,
    slots: &mut &'a [Slot],
    depth: u8,
    nodes: &mut Vec<Node<'a>>,
) -> usize {
    let mut rest = *slots;
    while let [slot @ Slot { plain: Some(plain), .. }, later @ ..] = rest
        && nodes.len() < nodes.capacity()
    {
        let mut reader = Reader { source, at };
        let mut push = |data, end: usize, is_default: bool| {
            let (start, end, unset) = (at as u32, end as u32, is_default && slot.count == Count::Defaulted);
            nodes.push(Node {
                start,
                end,
                unset,
                depth,
                detail: slot.position,
                ..Node::new(&slot.name, data)
            });
        };
        if !take_tag(&mut reader, slot, slot.wire) {
            match plain {
                _ if slot.count != Count::Defaulted => {}
                Plain::Text => push(Data::String(""), at, true),
                Plain::Double => push(Data::Double(0.0), at, true),
                Plain::Int32 | Plain::Int64 => push(Data::Int(0), at, true),
            }
        } else if *plain == Plain::Text {
            let Some(text) = plain_text(&mut reader) else { break };
            push(Data::String(text), reader.at, text.is_empty());
        } else if *plain == Plain::Double {
            let Some(bits) = reader.array().map(u64::from_le_bytes) else { break };
            push(Data::Double(f64::from_bits(bits)), reader.at, bits == 0);
        } else {
            let Some(bits) = reader.varint() else { break };
            let number = if *plain == Plain::Int32 { (bits as i32).into() } else { bits as i64 };
            push(Data::Int(number), reader.at, number == 0);
        }
        (at, rest) = (reader.at, later);
    }
    *slots = rest;
    at
}

/// `message`, `list` and `map` each complete the last node. Handing over a node or a reader would copy it through memory.
impl<'a> Decoder<'a, '_> {
    #[inline(never)]
    fn message(&mut self, message: usize, at: usize, end: usize, depth: usize) -> Option<()> {
        let definition = self.schema.messages.get(message)?;
        let mut slots = self.schema.slots.get(definition.slots.clone())?;
        let (position, mut len, mut oneofs) = (self.nodes.len() - 1, 0, 0_u64);
        if depth + 1 >= MAX_NESTING || position + slots.len() >= self.limit {
            return None;
        }
        let (below, mut reader) = (self.nodes.last()?.depth.wrapping_add(1), self.reader(at, end)?);
        loop {
            if let [Slot { plain: Some(_), .. }, ..] = slots {
                let earlier = self.nodes.len();
                reader.at = plain_fields(reader.source, reader.at, &mut slots, below, self.nodes);
                len += (self.nodes.len() - earlier) as u32;
            }
            let Some(slot) = slots.split_off_first() else { break };
            let (start, detail) = (reader.at as u32, slot.position);
            let node = Node { start, end: start, detail, depth: below, ..Node::new(&slot.name, Data::Null) };
            if slot.count == Count::Repeated {
                self.nodes.push(node);
                reader.at = self.list(slot, reader.at, end, depth + 1)?;
            } else if slot.count == Count::Map {
                self.nodes.push(node);
                reader.at = self.map(slot, reader.at, end, depth + 1)?;
            } else if take_tag(&mut reader, slot, slot.wire) {
                if let Some(oneof) = slot.oneof {
                    let bit = 1_u64.checked_shl(oneof as u32).filter(|bit| oneofs & bit == 0)?;
                    oneofs |= bit;
                }
                self.value(node, slot, &mut reader, depth + 1)?;
            } else if slot.count == Count::Defaulted {
                self.nodes.push(Node { data: slot.default()?, unset: true, ..node });
            } else {
                continue;
            }
            len += 1;
        }
        self.close(position, Data::Object { len }).filter(|()| reader.at == end)?;
        let data = match definition.well_known.filter(|_| depth > 0) {
            None => None,
            Some(WellKnown::Wrapper) => Some(self.nodes.last()?.data),
            Some(well_known) => well_known.leaf(Field::root(self.nodes.get(position..)?)),
        };
        let Some(data) = data else { return Some(()) };
        self.nodes.truncate(position + 1);
        self.close(position, data)
    }

    #[inline(always)]
    fn reader(&self, at: usize, end: usize) -> Option<Reader<'a>> {
        Some(Reader { source: self.source.get(..end)?, at })
    }

    #[inline(always)]
    fn close(&mut self, position: usize, data: Data<'a>) -> Option<()> {
        let size = (self.nodes.len() - position) as u32;
        self.nodes.get_mut(position).map(|node| (node.data, node.size) = (data, size))
    }

    /// The position of the last node, and what its children start from.
    #[inline(always)]
    fn open(&self) -> Option<(usize, Node<'a>)> {
        let &Node { start, detail, depth, .. } = self.nodes.last()?;
        let child =
            Node { start, end: start, detail, depth: depth.wrapping_add(1), ..Node::new("", Data::Null) };
        Some((self.nodes.len() - 1, child))
    }

    /// Gives where it ends, as `map` does.
    #[inline(never)]
    fn list(&mut self, slot: &'a Slot, at: usize, end: usize, depth: usize) -> Option<usize> {
        let ((position, node), mut len, reader) = (self.open()?, 0, &mut self.reader(at, end)?);
        if slot.wire != SIZED && take_tag(reader, slot, SIZED) {
            let mut packed = body(reader)?;
            while packed.at < packed.source.len() && self.nodes.len() <= self.limit {
                self.value(node, slot, &mut packed, depth + 1)?;
                len += 1;
            }
            (self.nodes.len() <= self.limit).then_some(())?;
        }
        while let start = reader.at as u32
            && take_tag(reader, slot, slot.wire)
        {
            self.value(Node { start, ..node }, slot, reader, depth + 1)?;
            len += 1;
            (self.nodes.len() <= self.limit).then_some(())?;
        }
        self.nodes.get_mut(position).map(|node| (node.end, node.unset) = (reader.at as u32, len == 0))?;
        self.close(position, Data::Array { len }).and(Some(reader.at))
    }

    #[inline(never)]
    fn map(&mut self, slot: &'a Slot, at: usize, end: usize, depth: usize) -> Option<usize> {
        let Type::Message(message) = slot.kind else { return None };
        let [key_slot, value_slot] = self.schema.slots_of(message) else { return None };
        let ((position, node), reader) = (self.open()?, &mut self.reader(at, end)?);
        while take_tag(reader, slot, SIZED) {
            let (mut entry, at) = (body(reader)?, self.nodes.len());
            if let Some([name, text]) = plain_entry([key_slot, value_slot], entry) {
                let (data, end, detail) = (Data::String(text), reader.at as u32, value_slot.position);
                self.nodes.push(Node { name, data, end, detail, is_entry: true, ..node });
                (at < self.limit).then_some(())?;
                continue;
            }
            let key = match take_tag(&mut entry, key_slot, key_slot.wire) {
                true if matches!(key_slot.kind, Type::String) => {
                    let key = body(&mut entry)?;
                    Data::String(text(key.source, key.at)?)
                }
                true => self.value(node, key_slot, &mut entry, depth).and_then(|()| self.nodes.pop())?.data,
                false => key_slot.default()?,
            };
            let name =
                if let Data::String(text) = key { text } else { self.arena.alloc_str(&key.to_text()?) };
            let value = Node { name, detail: value_slot.position, is_entry: true, ..node };
            match take_tag(&mut entry, value_slot, value_slot.wire) {
                true => self.value(value, value_slot, &mut entry, depth + 1)?,
                false => self.nodes.push(Node { data: value_slot.default().unwrap_or(Data::Null), ..value }),
            }
            self.nodes.get_mut(at)?.unset = false;
            (entry.at == entry.source.len() && self.nodes.len() <= self.limit).then_some(())?;
        }
        let len = shadow_repeats(self.nodes.get_mut(position + 1..)?);
        self.nodes.get_mut(position).map(|node| (node.end, node.unset) = (reader.at as u32, len == 0))?;
        self.close(position, Data::Object { len }).and(Some(reader.at))
    }

    #[inline(always)]
    fn value(&mut self, node: Node<'a>, slot: &'a Slot, reader: &mut Reader<'a>, depth: usize) -> Option<()> {
        let (data, is_default) = if slot.wire == SIZED {
            let body = body(reader)?;
            let bytes = body.source.get(body.at..)?;
            match slot.kind {
                Type::String => {
                    let unset = bytes.is_empty() && slot.count == Count::Defaulted;
                    let data = Data::String(text(body.source, body.at)?);
                    self.nodes.push(Node { data, end: reader.at as u32, unset, ..node });
                    return Some(());
                }
                Type::Message(message) => {
                    self.nodes.push(Node { end: reader.at as u32, ..node });
                    return self.message(message, body.at, reader.at, depth);
                }
                _ => (Data::Bytes(bytes), bytes.is_empty()),
            }
        } else {
            let data = slot.number_from(match slot.wire {
                FIXED_64 => u64::from_le_bytes(reader.array()?),
                FIXED_32 => u32::from_le_bytes(reader.array()?).into(),
                _ => reader.varint()?,
            });
            (data, slot.is_unset(data))
        };
        let unset = is_default && slot.count == Count::Defaulted;
        self.nodes.push(Node { data, end: reader.at as u32, unset, ..node });
        Some(())
    }
}
