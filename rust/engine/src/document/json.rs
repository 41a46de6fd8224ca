//! JSON (RFC 8259) into the index, in one validating pass.

use bumpalo::Bump;
use wide::u8x16;

use super::{Data, Node, Undecodable, shadow_repeats};
use crate::limits::{MAX_FIELDS, MAX_NESTING};

pub const BOM: &[u8] = "\u{feff}".as_bytes();

/// Appends the nodes of `source`. A node's `detail` is where its member starts, name included.
pub fn decode<'a>(source: &'a [u8], arena: &'a Bump, nodes: &mut Vec<Node<'a>>) -> Result<(), Undecodable> {
    let malformed = |cause, at| Undecodable::Malformed { format: "JSON", cause, at };
    if source.is_empty() {
        return Err("it is empty".into());
    }
    let text = simdutf8::compat::from_utf8(source)
        .map_err(|error| malformed("invalid UTF-8", error.valid_up_to()))?;
    let mut decoder = Decoder { scanner: Scanner::new(text, arena), nodes };
    let start = decoder.scanner.skip_space(0);
    let end = decoder.value("", start, start, 0).map(|end| decoder.scanner.skip_space(end));
    match (end, decoder.scanner.failure) {
        _ if decoder.nodes.len() > MAX_FIELDS => Err(Undecodable::TooWide),
        (Some(end), _) if end == source.len() => Ok(()),
        (Some(end), _) => Err(malformed("text after the value", end)),
        (None, Some((_, at))) if at >= source.len() => Err(malformed("it ends early", source.len())),
        (None, Some((cause, at))) => Err(malformed(cause, at)),
        (None, None) => Err(Undecodable::TooDeep),
    }
}

/// Each method takes a position and returns the next, which keeps it in a register.
struct Decoder<'a, 'n> {
    scanner: Scanner<'a>,
    nodes: &'n mut Vec<Node<'a>>,
}

/// Reads strings, numbers and words.
pub struct Scanner<'a> {
    pub text: &'a str,
    arena: &'a Bump,
    /// Unset after a failure means that a limit ended it.
    failure: Option<(&'static str, usize)>,
}

impl<'a> Decoder<'a, '_> {
    #[inline(always)]
    fn value(&mut self, name: &'a str, lead: usize, start: usize, depth: usize) -> Option<usize> {
        let (data, end) = match self.scanner.byte(start) {
            b'"' => self.scanner.string(start + 1).map(|(text, end)| (Data::String(text), end))?,
            b'{' | b'[' => return self.container(name, lead, start, depth),
            b'-' | b'0'..=b'9' => self.scanner.number(start)?,
            _ => self.scanner.word(start)?,
        };
        self.nodes.push(Node {
            start: start as u32,
            end: end as u32,
            detail: lead as u32,
            ..Node::new(name, data)
        });
        Some(end)
    }

    fn container(&mut self, name: &'a str, lead: usize, start: usize, depth: usize) -> Option<usize> {
        if depth == MAX_NESTING {
            return None;
        }
        let position = self.nodes.len();
        self.nodes.push(Node { start: start as u32, detail: lead as u32, ..Node::new(name, Data::Null) });
        let first = self.scanner.skip_space(start + 1);
        let (data, close) = if self.scanner.byte(start) == b'{' {
            self.members(first, depth + 1)?
        } else {
            self.elements(first, depth + 1)?
        };
        let size = (self.nodes.len() - position) as u32;
        let node = self.nodes.get_mut(position)?;
        (node.data, node.size, node.end) = (data, size, close as u32 + 1);
        Some(close + 1)
    }

    #[inline(always)]
    fn members(&mut self, mut at: usize, depth: usize) -> Option<(Data<'a>, usize)> {
        if self.scanner.byte(at) == b'}' {
            return Some((Data::Object { len: 0 }, at));
        }
        let first = self.nodes.len();
        // A Bloom filter of the names: only a collision costs the exact search for repeats.
        let (mut len, mut seen, mut may_repeat) = (0, [0_u64; 2], false);
        loop {
            if self.scanner.byte(at) != b'"' {
                return self.scanner.fail("expected a quoted name", at);
            }
            let (name, after_name) = self.scanner.string(at + 1)?;
            let bits = name_bits(name.as_bytes());
            may_repeat |= seen[0] & bits[0] == bits[0] && seen[1] & bits[1] == bits[1];
            seen = [seen[0] | bits[0], seen[1] | bits[1]];
            len += 1;
            let colon = self.scanner.skip_space(after_name);
            if self.scanner.byte(colon) != b':' {
                return self.scanner.fail("expected ':'", colon);
            }
            let end = self.value(name, at, self.scanner.skip_space(colon + 1), depth)?;
            at = self.scanner.skip_space(end);
            match self.scanner.byte(at) {
                b',' if self.nodes.len() > MAX_FIELDS => return None,
                b',' => at = self.scanner.skip_space(at + 1),
                b'}' => break,
                _ => return self.scanner.fail("expected ',' or '}'", at),
            }
        }
        if may_repeat {
            len = shadow_repeats(self.nodes.get_mut(first..)?);
        }
        Some((Data::Object { len }, at))
    }

    #[inline(always)]
    fn elements(&mut self, mut at: usize, depth: usize) -> Option<(Data<'a>, usize)> {
        let mut len = 0;
        if self.scanner.byte(at) == b']' {
            return Some((Data::Array { len }, at));
        }
        loop {
            let end = self.value("", at, at, depth)?;
            len += 1;
            at = self.scanner.skip_space(end);
            match self.scanner.byte(at) {
                b',' if self.nodes.len() > MAX_FIELDS => return None,
                b',' => at = self.scanner.skip_space(at + 1),
                b']' => return Some((Data::Array { len }, at)),
                _ => return self.scanner.fail("expected ',' or ']'", at),
            }
        }
    }
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str, arena: &'a Bump) -> Self {
        Self { text, arena, failure: None }
    }

    #[cold]
    fn fail<T>(&mut self, cause: &'static str, at: usize) -> Option<T> {
        self.failure = Some((cause, at));
        None
    }

    /// Zero past the end, which no rule of the grammar accepts.
    #[inline(always)]
    pub fn byte(&self, at: usize) -> u8 {
        self.text.as_bytes().get(at).copied().unwrap_or(0)
    }

    #[inline(always)]
    pub fn skip_space(&self, mut at: usize) -> usize {
        while self.byte(at) <= b' ' && matches!(self.byte(at), b' ' | b'\n' | b'\r' | b'\t') {
            at += 1;
        }
        at
    }

    #[inline(always)]
    pub fn word(&mut self, at: usize) -> Option<(Data<'a>, usize)> {
        match self.text.as_bytes().get(at..) {
            Some([b't', b'r', b'u', b'e', ..]) => Some((Data::Bool(true), at + 4)),
            Some([b'f', b'a', b'l', b's', b'e', ..]) => Some((Data::Bool(false), at + 5)),
            Some([b'n', b'u', b'l', b'l', ..]) => Some((Data::Null, at + 4)),
            _ => self.fail("expected a value", at),
        }
    }

    #[inline(always)]
    pub fn string(&mut self, start: usize) -> Option<(&'a str, usize)> {
        let stop = plain_text_end(self.text.as_bytes(), start);
        if self.byte(stop) == b'"' {
            return Some((self.text.get(start..stop)?, stop + 1));
        }
        self.escaped_string(start)
    }

    #[inline(never)]
    fn escaped_string(&mut self, mut at: usize) -> Option<(&'a str, usize)> {
        let mut unescaped = bumpalo::collections::String::with_capacity_in(128, self.arena);
        loop {
            let stop = plain_text_end(self.text.as_bytes(), at);
            unescaped.push_str(self.text.get(at..stop)?);
            match self.byte(stop) {
                b'"' => return Some((unescaped.into_bump_str(), stop + 1)),
                b'\\' => {}
                _ => return self.fail("a control character in a string", stop),
            }
            let Some((character, length)) = self.escape(stop) else {
                return self.fail("an invalid escape", stop);
            };
            unescaped.push(character);
            at = stop + length;
        }
    }

    fn escape(&self, at: usize) -> Option<(char, usize)> {
        let character = match self.byte(at + 1) {
            byte @ (b'"' | b'\\' | b'/') => byte.into(),
            b'b' => '\u{8}',
            b'f' => '\u{c}',
            b'n' => '\n',
            b'r' => '\r',
            b't' => '\t',
            _ => {
                let first = self.code_unit(at)?;
                return match char::from_u32(first.into()) {
                    Some(character) => Some((character, 6)),
                    None => Some((char::decode_utf16([first, self.code_unit(at + 6)?]).next()?.ok()?, 12)),
                };
            }
        };
        Some((character, 2))
    }

    fn code_unit(&self, at: usize) -> Option<u16> {
        let digits = self.text.get(at..at + 6)?.strip_prefix("\\u")?;
        digits.chars().try_fold(0, |unit, digit| Some(unit << 4 | digit.to_digit(16)? as u16))
    }

    /// Adds a run of digits to `mantissa`, which is exact up to 19 digits.
    #[inline(always)]
    fn digits(&mut self, start: usize, mantissa: &mut u64) -> Option<usize> {
        let mut at = start;
        while let Some(eight) = self.text.as_bytes().get(at..).and_then(eight_digits) {
            (*mantissa, at) = (mantissa.wrapping_mul(100_000_000).wrapping_add(eight), at + 8);
        }
        while let digit @ b'0'..=b'9' = self.byte(at) {
            *mantissa = mantissa.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
            at += 1;
        }
        if at == start { self.fail("expected a digit", at) } else { Some(at) }
    }

    #[inline(always)]
    pub fn number(&mut self, start: usize) -> Option<(Data<'a>, usize)> {
        const POWERS_OF_TEN: [f64; 15] =
            [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14];
        let negative = self.byte(start) == b'-';
        let first = start + usize::from(negative);
        let mut mantissa = 0;
        let whole_end = if self.byte(first) == b'0' { first + 1 } else { self.digits(first, &mut mantissa)? };
        let fraction_end =
            if self.byte(whole_end) == b'.' { self.digits(whole_end + 1, &mut mantissa)? } else { whole_end };
        let mut end = fraction_end;
        if self.byte(end) | 0x20 == b'e' {
            end = self.digits(end + 1 + usize::from(matches!(self.byte(end + 1), b'+' | b'-')), &mut 0)?;
        }
        let data = if end == whole_end && end - first <= 18 {
            Data::Int(if negative { -(mantissa as i64) } else { mantissa as i64 })
        } else if end == fraction_end && end - first <= 16 {
            // Both operands are exact doubles, so the quotient is rounded correctly.
            let magnitude = mantissa as f64 / POWERS_OF_TEN.get(end - whole_end - 1)?;
            Data::Double(if negative { -magnitude } else { magnitude })
        } else {
            let literal = self.text.get(start..end)?;
            let integer = literal.parse().map(Data::Int).or_else(|_| literal.parse().map(Data::Uint));
            integer.or_else(|_| literal.parse().map(Data::Double)).ok()?
        };
        Some((data, end))
    }
}

/// Their value, if the text starts with so many.
#[inline(always)]
fn eight_digits(text: &[u8]) -> Option<u64> {
    const EACH: u64 = u64::MAX / 255;
    let digits = u64::from_le_bytes(*text.first_chunk()?) ^ (EACH * u64::from(b'0'));
    ((digits.wrapping_add(EACH * (0x80 - 10)) | digits) & (EACH * 0x80) == 0).then(|| {
        // Neighbours are joined into pairs, then fours, then all eight.
        let pairs = digits.wrapping_mul(10 << 8 | 1) >> 8 & 0x00ff_00ff_00ff_00ff;
        let fours = pairs.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_ffff_0000_ffff;
        fours.wrapping_mul(10_000 << 32 | 1) >> 32
    })
}

#[inline(always)]
fn name_bits(name: &[u8]) -> [u64; 2] {
    let byte = |at: usize| name.get(at).copied().map_or(0, u32::from);
    let sample = byte(0)
        | byte(name.len() / 2) << 8
        | byte(name.len().wrapping_sub(1)) << 16
        | (name.len() as u32) << 24;
    let hash = u64::from(sample).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    [1 << (hash >> 58) | 1 << (hash >> 52 & 63), 1 << (hash >> 46 & 63) | 1 << (hash >> 40 & 63)]
}

/// Whether text begins as an object or array does, perhaps inside the quotes of one more encoding.
#[inline]
pub fn begins_like_json(text: &[u8]) -> bool {
    matches!(
        text.strip_prefix(BOM)
            .unwrap_or(text)
            .iter()
            .find(|byte| !matches!(byte, b' ' | b'\n' | b'\r' | b'\t' | b'"' | b'\\')),
        Some(b'{' | b'[')
    )
}

/// Whether a path could mean something inside it: JSON, or Connect's `Struct` as text.
#[inline]
pub fn may_hold_fields(text: &[u8]) -> bool {
    begins_like_json(text) || text.starts_with(b"Struct{")
}

/// The first quote, backslash or control character from `at` on, or the end.
#[inline(always)]
pub fn plain_text_end(bytes: &[u8], mut at: usize) -> usize {
    while let Some(chunk) = bytes.get(at..).and_then(<[u8]>::first_chunk::<16>) {
        let chunk = u8x16::from(*chunk);
        let control = chunk.min(u8x16::splat(0x1f)).simd_eq(chunk);
        let found =
            (chunk.simd_eq(u8x16::splat(b'"')) | chunk.simd_eq(u8x16::splat(b'\\')) | control).to_bitmask();
        if found != 0 {
            return at + found.trailing_zeros() as usize;
        }
        at += 16;
    }
    while bytes.get(at).is_some_and(|byte| !matches!(byte, b'"' | b'\\' | ..0x20)) {
        at += 1;
    }
    at
}
