//! Varints and bounds, which Avro, Protobuf and the registry's framing share.

use wide::u8x16;

use super::Undecodable;
use crate::limits::MAX_FIELDS;

/// Lengths and counts in a record are untrusted, so the index may grow only in step with the record's size.
pub fn node_limit(bytes: usize) -> usize {
    (65_536 + 32 * bytes).min(MAX_FIELDS)
}

/// Why a record that passed `node_limit` is refused.
pub fn too_many_fields(limit: usize) -> Undecodable {
    if limit == MAX_FIELDS {
        Undecodable::TooWide
    } else {
        "it expands to far more fields than it has bytes".into()
    }
}

#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub source: &'a [u8],
    pub at: usize,
}

impl<'a> Reader<'a> {
    pub fn malformed(&self, format: &'static str, cause: &'static str) -> Undecodable {
        Undecodable::Malformed { format, cause, at: self.at }
    }

    #[inline(always)]
    pub fn varint(&mut self) -> Option<u64> {
        let first = *self.source.get(self.at)?;
        self.at += 1;
        if first < 0x80 {
            return Some(first.into());
        }
        let mut number = u64::from(first & 0x7f);
        for shift in (7..64).step_by(7) {
            let byte = *self.source.get(self.at)?;
            self.at += 1;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }

    #[inline(always)]
    pub fn signed(&mut self) -> Option<i64> {
        self.varint().map(unzigzag)
    }

    #[inline(always)]
    pub fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        let taken = self.source.get(self.at..)?.get(..length)?;
        self.at += length;
        Some(taken)
    }

    #[inline(always)]
    pub fn array<const LENGTH: usize>(&mut self) -> Option<[u8; LENGTH]> {
        self.take(LENGTH)?.try_into().ok()
    }
}

/// The bytes from `start` on, if they are ASCII. Most strings are, and are short, so that a call of the full check would
/// cost more than the rest of the field.
#[inline(always)]
pub fn ascii(source: &[u8], start: usize) -> Option<&str> {
    let bytes = source.get(start..)?;
    let high_bits = |chunk: &[u8; 16]| u8x16::from(*chunk).to_bitmask();
    let is_ascii = match (source.last_chunk::<32>(), bytes.last_chunk()) {
        // Looking at the bytes before it too spares a branch on its length.
        (Some(window), _) if bytes.len() <= 32 => {
            let bits = high_bits(window.first_chunk()?) | high_bits(window.last_chunk()?) << 16;
            u64::from(bits) >> (32 - bytes.len()) == 0
        }
        (_, Some(last)) => {
            bytes.as_chunks().0.iter().fold(high_bits(last), |bits, it| bits | high_bits(it)) == 0
        }
        _ => bytes.iter().all(u8::is_ascii),
    };
    #[expect(unsafe_code, reason = "the standard library has no safe way from ASCII to text")]
    // SAFETY: no byte has its high bit set, so each is a character of its own.
    is_ascii.then(|| unsafe { str::from_utf8_unchecked(bytes) })
}

/// The bytes from `start` on, if they are UTF-8.
#[inline(always)]
pub fn text(source: &[u8], start: usize) -> Option<&str> {
    ascii(source, start).or_else(|| simdutf8::basic::from_utf8(source.get(start..)?).ok())
}

pub fn unzigzag(number: u64) -> i64 {
    (number >> 1) as i64 ^ -((number & 1) as i64)
}

pub fn put_varint(output: &mut Vec<u8>, mut number: u64) {
    while number > 0x7f {
        output.push(number as u8 | 0x80);
        number >>= 7;
    }
    output.push(number as u8);
}

pub fn put_signed(output: &mut Vec<u8>, number: i64) {
    put_varint(output, ((number << 1) ^ (number >> 63)) as u64);
}

/// The double that prints as the float does, so that 1.1 is 1.1 in every format.
pub fn widen(float: f32) -> f64 {
    float.to_string().parse().unwrap_or(float.into())
}
