//! JSON into the index by guessing each name from the one before. It gives the reference's nodes, or gives up.

use std::ops::Range;

use bumpalo::Bump;
use wide::u8x16;

use super::Shape;
use super::place::{PlaceId, ROOT};
use crate::document::json::{Scanner, plain_text_end};
use crate::document::{Data, Node};
use crate::limits::MAX_FIELDS;

/// How many members in a row may be missing before the next is looked up by its name.
const MAX_LEFT_OUT: usize = 2;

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
    let (text, start) = (scanner.text, scanner.skip_space(0));
    let mut decoder = Decoder { scanner, shape, nodes };
    let end = decoder.value(text, "", ROOT, start, start)?;
    (decoder.scanner.skip_space(end) == source.len() && decoder.nodes.len() <= MAX_FIELDS).then_some(())
}

/// The text from the end of one value to the start of a member's, such as `, "name": `. A first member's starts at `{`.
#[derive(Default)]
pub struct Lead {
    bytes: [[u8; 16]; 2],
    /// A bit for each of them, or none before it is known.
    bits: u32,
    length: u8,
    name_start: u8,
    name_end: u8,
}

impl Lead {
    #[inline(always)]
    fn begins(&self, text: &[u8]) -> bool {
        let same =
            |one: &[u8; 16], other: &[u8; 16]| u8x16::from(*one).simd_eq(u8x16::from(*other)).to_bitmask();
        let [own_first, own_second] = &self.bytes;
        match text.split_first_chunk() {
            Some((first, _)) if (1..=16).contains(&self.length) => !same(first, own_first) & self.bits == 0,
            Some((first, rest)) if let (Some(second), 17..) = (rest.first_chunk(), self.length) => {
                !(same(first, own_first) | same(second, own_second) << 16) & self.bits == 0
            }
            _ => self
                .bytes
                .as_flattened()
                .get(..self.length.into())
                .is_some_and(|it| !it.is_empty() && text.starts_with(it)),
        }
    }

    /// Where the name lies and the value starts, if the text has this lead at `at`.
    #[inline(always)]
    fn read(&self, text: &str, at: usize) -> Option<(Range<usize>, usize)> {
        let (rest, length) = (text.as_bytes().get(at..)?, usize::from(self.length));
        (self.begins(rest) && *rest.get(length)? > b' ')
            .then(|| (at + usize::from(self.name_start)..at + usize::from(self.name_end), at + length))
    }

    /// `name` is where the name lies in the text, which has no escape.
    fn of(text: &[u8], name: Range<usize>) -> Option<Self> {
        let mut bytes = [[0; 16]; 2];
        bytes.as_flattened_mut().get_mut(..text.len())?.copy_from_slice(text);
        let (length, name_start, name_end) = (text.len() as u8, name.start as u8, name.end as u8);
        Some(Self { bytes, bits: u32::MAX >> (32 - text.len()), length, name_start, name_end })
    }
}

/// What lies between two quotes that the caller has seen there.
#[inline(always)]
fn quoted(text: &str, inside: Range<usize>) -> Option<&str> {
    let bytes = text.as_bytes().get(inside)?;
    #[expect(unsafe_code, reason = "checking both ends again takes a sixth of the decoder's time")]
    // SAFETY: a quote is a character of its own, so the text between two is whole characters.
    Some(unsafe { str::from_utf8_unchecked(bytes) })
}

/// Each method is given the scanner's `text` again, which keeps that in registers.
impl<'a> Decoder<'a, '_> {
    #[inline(always)]
    fn value(
        &mut self,
        text: &'a str,
        name: &'a str,
        place: PlaceId,
        lead: usize,
        start: usize,
    ) -> Option<usize> {
        let node = Node { start: start as u32, detail: lead as u32, place, ..Node::new(name, Data::Null) };
        let first = *text.as_bytes().get(start)?;
        if first == b'"' {
            let stop = plain_text_end(text.as_bytes(), start + 1);
            if text.as_bytes().get(stop) == Some(&b'"') {
                let data = Data::String(quoted(text, start + 1..stop)?);
                self.nodes.push(Node { data, end: stop as u32 + 1, ..node });
                return Some(stop + 1);
            }
        }
        let position = self.nodes.len();
        self.nodes.push(node);
        let (data, end) = match first {
            b'-' | b'0'..=b'9' => self.scanner.number(start)?,
            b'{' => self.object(text, place, start).map(|(len, end)| (Data::Object { len }, end))?,
            b'[' => self.array(text, place, start).map(|(len, end)| (Data::Array { len }, end))?,
            b'"' => self.scanner.string(start + 1).map(|(text, end)| (Data::String(text), end))?,
            _ => self.scanner.word(start)?,
        };
        let size = (self.nodes.len() - position) as u32;
        let node = self.nodes.get_mut(position)?;
        (node.data, node.size, node.end) = (data, size, end as u32);
        Some(end)
    }

    /// Gives the number of members, and the end.
    fn object(&mut self, text: &'a str, id: PlaceId, start: usize) -> Option<(u32, usize)> {
        self.shape.serial += 1;
        let (serial, mut at) = (self.shape.serial, start);
        let (mut guess, mut before, mut len) = (self.shape.places.get(usize::from(id))?.first, 0, 0);
        loop {
            match text.as_bytes().get(at)? {
                b'}' => return Some((len, at + 1)),
                b'{' if len > 0 => return None,
                _ => {}
            }
            let mut place = self.shape.places.get_mut(usize::from(guess))?;
            let (name, quote, value) = if let Some((name, value)) = place.lead.read(text, at) {
                (quoted(text, name.clone())?, name.start - 1, value)
            } else {
                let separator = self.scanner.skip_space(at);
                let quote = self.scanner.skip_space(separator + 1);
                match (self.scanner.byte(separator), self.scanner.byte(quote), len) {
                    (b'}', ..) => return Some((len, separator + 1)),
                    (b'{', b'}', 0) => return Some((len, quote + 1)),
                    (b'{', b'"', 0) | (b',', b'"', _) => {}
                    _ => return None,
                }
                let (own, name, value) = match self.later_member(guess, at) {
                    Some(found) => found,
                    None => self.other_member(id, before, at, quote)?,
                };
                (guess, place) = (own, self.shape.places.get_mut(usize::from(own))?);
                (name, quote, value)
            };
            if std::mem::replace(&mut place.seen, serial) == serial {
                return None;
            }
            (before, guess, len) = (guess, place.next, len + 1);
            at = self.value(text, name, before, quote, value)?;
        }
    }

    /// One that comes soon after the `guess`, which stays the guess, since members may be optional.
    #[inline(never)]
    fn later_member(&self, mut guess: PlaceId, at: usize) -> Option<(PlaceId, &'a str, usize)> {
        let (text, places) = (self.scanner.text, &self.shape.places);
        for _ in 0..MAX_LEFT_OUT {
            guess = places.get(usize::from(guess))?.next;
            if let Some((name, value)) = places.get(usize::from(guess))?.lead.read(text, at) {
                return Some((guess, quoted(text, name)?, value));
            }
        }
        None
    }

    /// Gives its place, its name, and where its value starts. It becomes the guess after the sibling `before`.
    #[inline(never)]
    fn other_member(
        &mut self,
        parent: PlaceId,
        before: PlaceId,
        at: usize,
        quote: usize,
    ) -> Option<(PlaceId, &'a str, usize)> {
        let (name, end) = self.scanner.string(quote + 1)?;
        let colon = Some(self.scanner.skip_space(end)).filter(|colon| self.scanner.byte(*colon) == b':')?;
        let (id, value) =
            (self.shape.find_or_add(parent, Some(name), 0)?, self.scanner.skip_space(colon + 1));
        let (places, text) = (&mut self.shape.places, self.scanner.text.as_bytes());
        match before {
            0 => places.get_mut(usize::from(parent))?.first = id,
            _ => places.get_mut(usize::from(before))?.next = id,
        }
        let lead = &mut places.get_mut(usize::from(id))?.lead;
        // An escape is longer than what it stands for.
        if end - quote == name.len() + 2
            && (usize::from(lead.length) != value - at || !lead.begins(text.get(at..)?))
        {
            *lead = Lead::of(text.get(at..value)?, quote + 1 - at..end - 1 - at).unwrap_or_default();
        }
        Some((id, name, value))
    }

    fn array(&mut self, text: &'a str, id: PlaceId, start: usize) -> Option<(u32, usize)> {
        let (mut len, mut at) = (0, self.scanner.skip_space(start + 1));
        if self.scanner.byte(at) == b']' {
            return Some((len, at + 1));
        }
        let mut element = self.shape.places.get(usize::from(id))?.first;
        if !self.shape.places.get(usize::from(element))?.is(None, 0) {
            element = self.shape.find_or_add(id, None, 0)?;
            self.shape.places.get_mut(usize::from(id))?.first = element;
        }
        loop {
            let end = self.value(text, "", element, at, at)?;
            (len, at) = (len + 1, self.scanner.skip_space(end));
            match self.scanner.byte(at) {
                b',' if self.nodes.len() <= MAX_FIELDS => at = self.scanner.skip_space(at + 1),
                b']' => return Some((len, at + 1)),
                _ => return None,
            }
        }
    }
}
