//! The usual record, in one pass: each field once, in the order of the numbers, and none unknown.
//!
//! It gives the nodes that `decode` would, and leaves all other records to it, malformed ones too. A node's `detail` is
//! its slot, and its span starts at its tag. A field that is not on the wire has the empty span where it would be.

use bumpalo::Bump;

use super::schema::{Count, Schema, Slot, Type};
use super::well_known::WellKnown;
use super::{FIXED_32, FIXED_64, GROUP, SIZED};
use crate::document::wire::{Reader, node_limit, put_varint, text};
use crate::document::{Data, Edit, Field, Node, Unfit, shadow_repeats};
use crate::limits::MAX_NESTING;

struct Decoder<'a, 'n> {
    schema: &'a Schema,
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
        let mut decoder = Decoder { schema: self, arena, nodes, limit: node_limit(source.len()) };
        let decoded = self.one_pass && decoder.message(message, Reader { source, at: 0 }, 0).is_some();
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
        let mut children = parent.children();
        while let Some(edit) = edits.first().filter(|edit| parent.contains(edit.field))
            && let Some(child) = children.find(|child| child.contains(edit.field))
        {
            let span = child.node().span();
            output.extend_from_slice(source.get(copied..span.start).unwrap_or_default());
            copied = span.end;
            if edit.field.order() == child.order() {
                let is_element = matches!(parent.data(), Data::Array { .. });
                self.put_edit(edit, self.slots.get(child.node().detail as usize), 0, is_element, output)?;
                edits.split_off_first();
            } else if self
                .slots
                .get(child.node().detail as usize)
                .is_none_or(|it| it.count == Count::Map || it.wire != SIZED)
            {
                return Err(None);
            } else if matches!(child.data(), Data::Array { .. }) {
                self.rewrite_below(source, child, span.start, edits, output)?;
            } else {
                let mut header = Reader { source, at: span.start };
                put_varint(output, header.varint().unwrap_or(0));
                header.varint();
                // One byte is kept for the length, which is what most messages need.
                output.push(0);
                let body = output.len();
                self.rewrite_below(source, child, header.at, edits, output)?;
                put_length(output, body);
            }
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
    let length = reader.varint()?.try_into().ok()?;
    let at = reader.at;
    reader.take(length)?;
    Some(Reader { source: reader.source.get(..reader.at)?, at })
}

/// `message`, `list` and `map` each complete the last node. Handing a node over would copy it through memory.
impl<'a> Decoder<'a, '_> {
    #[inline(never)]
    fn message(&mut self, message: usize, mut reader: Reader<'a>, depth: usize) -> Option<()> {
        let definition = self.schema.messages.get(message)?;
        let slots = self.schema.slots.get(definition.slots.clone())?;
        let (position, mut len, mut oneofs) = (self.nodes.len() - 1, 0, 0_u64);
        if depth + 1 >= MAX_NESTING || position + slots.len() >= self.limit {
            return None;
        }
        let below = self.nodes.last()?.depth.wrapping_add(1);
        for (detail, slot) in (definition.slots.start as u32..).zip(slots) {
            let start = reader.at as u32;
            let node = Node { start, end: start, detail, depth: below, ..Node::new(&slot.name, Data::Null) };
            if slot.count == Count::Repeated {
                self.nodes.push(node);
                reader.at = self.list(slot, reader, depth + 1)?;
            } else if slot.count == Count::Map {
                self.nodes.push(node);
                reader.at = self.map(slot, reader, depth + 1)?;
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
        self.close(position, Data::Object { len }).filter(|()| reader.at == reader.source.len())?;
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
    fn list(&mut self, slot: &'a Slot, mut reader: Reader<'a>, depth: usize) -> Option<usize> {
        let ((position, node), mut len, reader) = (self.open()?, 0, &mut reader);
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
    fn map(&mut self, slot: &'a Slot, mut reader: Reader<'a>, depth: usize) -> Option<usize> {
        let Type::Message(message) = slot.kind else { return None };
        let [key_slot, value_slot] = self.schema.slots_of(message) else { return None };
        let ((position, node), reader) = (self.open()?, &mut reader);
        let detail = self.schema.messages.get(message)?.slots.start as u32 + 1;
        while take_tag(reader, slot, SIZED) {
            let (mut entry, at) = (body(reader)?, self.nodes.len());
            let key = match take_tag(&mut entry, key_slot, key_slot.wire) {
                true if matches!(key_slot.kind, Type::String) => {
                    let key = body(&mut entry)?;
                    Data::String(text(key.source.get(key.at..)?)?)
                }
                true => self.value(node, key_slot, &mut entry, depth).and_then(|()| self.nodes.pop())?.data,
                false => key_slot.default()?,
            };
            let name =
                if let Data::String(text) = key { text } else { self.arena.alloc_str(&key.to_text()?) };
            let value = Node { name, detail, is_entry: true, ..node };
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
                    let data = Data::String(text(bytes)?);
                    self.nodes.push(Node { data, end: reader.at as u32, unset, ..node });
                    return Some(());
                }
                Type::Message(message) => {
                    self.nodes.push(Node { end: reader.at as u32, ..node });
                    return self.message(message, body, depth);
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
