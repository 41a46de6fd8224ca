//! JSON into the index by guessing each name from the one before. It gives the reference's nodes, or gives up.

use bumpalo::Bump;
use wide::u8x16;

use super::Shape;
use super::place::{LEAD_BYTES, Place, PlaceId, ROOT};
use crate::document::json::Scanner;
use crate::document::{Data, Node};
use crate::limits::MAX_FIELDS;

struct Decoder<'a, 's> {
    scanner: Scanner<'a>,
    shape: &'s mut Shape,
    nodes: &'s mut Vec<Node<'a>>,
}

#[inline]
pub fn decode<'a>(
    shape: &mut Shape,
    source: &'a [u8],
    arena: &'a Bump,
    nodes: &mut Vec<Node<'a>>,
) -> Option<()> {
    let scanner = Scanner::new(simdutf8::basic::from_utf8(source).ok()?, arena);
    let (start, mut decoder) = (scanner.skip_space(0), Decoder { scanner, shape, nodes });
    let end = decoder.value("", ROOT, start, start)?;
    (decoder.scanner.skip_space(end) == source.len() && decoder.nodes.len() <= MAX_FIELDS).then_some(())
}

/// The length of `"name":`, if that is what the text starts with.
#[inline(always)]
fn lead(place: &Place, text: &[u8]) -> Option<usize> {
    let length = place.lead_bits.trailing_ones() as usize;
    let is_same =
        match (text.first_chunk::<LEAD_BYTES>().map(|it| it.as_chunks::<16>().0), place.lead.as_chunks().0) {
            (Some([first, second]), [own_first, own_second]) => {
                let same = |one: &[u8; 16], other: &[u8; 16]| {
                    u8x16::from(*one).simd_eq(u8x16::from(*other)).to_bitmask()
                };
                !(same(first, own_first) | same(second, own_second) << 16) & place.lead_bits == 0
            }
            _ => text.starts_with(place.lead.get(..length)?),
        };
    (is_same && length > 0).then_some(length)
}

impl<'a> Decoder<'a, '_> {
    #[inline(always)]
    fn value(&mut self, name: &'a str, place: PlaceId, lead: usize, start: usize) -> Option<usize> {
        let (data, end) = match self.scanner.byte(start) {
            b'"' => self.scanner.string(start + 1).map(|(text, end)| (Data::String(text), end))?,
            b'{' => return self.object(name, place, lead, start),
            b'[' => return self.array(name, place, lead, start),
            b'-' | b'0'..=b'9' => self.scanner.number(start)?,
            _ => self.scanner.word(start)?,
        };
        let (start, detail) = (start as u32, lead as u32);
        self.nodes.push(Node { start, end: end as u32, detail, place, ..Node::new(name, data) });
        Some(end)
    }

    #[inline(always)]
    fn open(&mut self, name: &'a str, place: PlaceId, lead: usize, start: usize) -> usize {
        self.nodes.push(Node {
            start: start as u32,
            detail: lead as u32,
            place,
            ..Node::new(name, Data::Null)
        });
        self.nodes.len() - 1
    }

    #[inline(always)]
    fn close(&mut self, position: usize, data: Data<'a>, end: usize) -> Option<usize> {
        let size = (self.nodes.len() - position) as u32;
        let node = self.nodes.get_mut(position)?;
        (node.data, node.size, node.end) = (data, size, end as u32);
        Some(end)
    }

    fn object(&mut self, name: &'a str, id: PlaceId, lead_at: usize, start: usize) -> Option<usize> {
        let (position, mut at) = (self.open(name, id, lead_at, start), self.scanner.skip_space(start + 1));
        if self.scanner.byte(at) == b'}' {
            return self.close(position, Data::Object { len: 0 }, at + 1);
        }
        self.shape.serial += 1;
        let (serial, text) = (self.shape.serial, self.scanner.text);
        let (mut guess, mut before, mut len) = (self.shape.places.get(usize::from(id))?.first, 0, 0);
        loop {
            let mut place = self.shape.places.get_mut(usize::from(guess))?;
            let (name, after_colon) = match lead(place, text.as_bytes().get(at..)?) {
                Some(length) => (text.get(at + 1..at + length - 2)?, at + length),
                None => {
                    let (own, name, after_colon) = self.other_name(id, before, at)?;
                    (guess, place) = (own, self.shape.places.get_mut(usize::from(own))?);
                    (name, after_colon)
                }
            };
            if std::mem::replace(&mut place.seen, serial) == serial {
                return None;
            }
            (before, guess, len) = (guess, place.next, len + 1);
            at = self.value(name, before, at, self.scanner.skip_space(after_colon))?;
            if self.scanner.byte(at) != b',' {
                at = self.scanner.skip_space(at);
                match self.scanner.byte(at) {
                    b'}' => return self.close(position, Data::Object { len }, at + 1),
                    b',' => {}
                    _ => return None,
                }
            }
            at = self.scanner.skip_space(at + 1);
        }
    }

    /// Gives its place, the name, and where its colon ends.
    #[inline(never)]
    fn other_name(
        &mut self,
        parent: PlaceId,
        before: PlaceId,
        at: usize,
    ) -> Option<(PlaceId, &'a str, usize)> {
        (self.scanner.byte(at) == b'"').then_some(())?;
        let (name, end) = self.scanner.string(at + 1)?;
        let colon = Some(self.scanner.skip_space(end)).filter(|colon| self.scanner.byte(*colon) == b':')?;
        let id = self.shape.find_or_add(parent, (before != 0).then_some(before), Some(name), 0)?;
        Some((id, name, colon + 1))
    }

    fn array(&mut self, name: &'a str, id: PlaceId, lead_at: usize, start: usize) -> Option<usize> {
        let (position, mut at) = (self.open(name, id, lead_at, start), self.scanner.skip_space(start + 1));
        let mut len = 0;
        if self.scanner.byte(at) == b']' {
            return self.close(position, Data::Array { len }, at + 1);
        }
        let mut element = self.shape.places.get(usize::from(id))?.first;
        if !self.shape.places.get(usize::from(element))?.is(None, 0) {
            element = self.shape.find_or_add(id, None, None, 0)?;
        }
        loop {
            let end = self.value("", element, at, at)?;
            (len, at) = (len + 1, self.scanner.skip_space(end));
            match self.scanner.byte(at) {
                b',' if self.nodes.len() <= MAX_FIELDS => at = self.scanner.skip_space(at + 1),
                b']' => return self.close(position, Data::Array { len }, at + 1),
                _ => return None,
            }
        }
    }
}
