//! `token`: other text of the same form, one to one, by FF1 (NIST SP 800-38G).
//!
//! Tokens are stored and joined on, so nothing here may ever give another result. docs/masks.md states the steps.

use std::ops::RangeInclusive;

use aes_gcm::aes::Aes256;
use fpe::ff1::{FF1, FlexibleNumeralString};
use hmac::Mac;
use num_bigint::BigUint;
use serde::de::IgnoredAny;

use super::normalize::{Normalize, normalized};
use super::{Built, Leaf, Masked, Method, hash};
use crate::detect::is_luhn;
use crate::document::{Data, Meaning, Replacement};
use crate::spec::MaskSpec;

const MIN_RESULTS: u32 = 1_000_000;
const MAX_CHARACTERS: usize = 256;
/// The rarest class of a number takes one result in about a hundred.
const MAX_ROUNDS: usize = 10_000;
/// An integer stays between the same two of these, so that it still fits its type.
const SIZES: [u128; 5] = [1 << 31, 1 << 32, 1 << 53, 1 << 63, 1 << 64];

/// A character becomes one of its own range. Unicode's own classes change with its versions, so they are not used.
const ALPHABETS: [RangeInclusive<char>; 23] = [
    '0'..='9',
    'a'..='z',
    'A'..='Z',
    'À'..='Ö',
    'Ø'..='Þ',
    'ß'..='ö',
    'ø'..='ÿ',
    'Ā'..='ɏ',
    'Α'..='Ρ',
    'Σ'..='Ω',
    'ά'..='ώ',
    'Ѐ'..='Я',
    'а'..='џ',
    'א'..='ת',
    'ء'..='ي',
    '٠'..='٩',
    'अ'..='ह',
    'Ḁ'..='ỿ',
    'ぁ'..='ゖ',
    'ァ'..='ヺ',
    '一'..='龥',
    '가'..='힣',
    '０'..='９',
];

struct Token {
    key: [u8; 32],
    keep_first: usize,
    keep_last: usize,
    luhn: bool,
    normalize: Vec<Normalize>,
}

pub fn build(spec: &MaskSpec, _from_row: bool) -> Built {
    let (keep_first, keep_last) = spec.kept()?;
    Ok(Box::new(Token {
        key: hash::keyed(spec)?.chain_update(b"tidegate token v1").finalize().into_bytes().into(),
        keep_first,
        keep_last,
        luhn: spec.option("luhn")?.unwrap_or(false),
        normalize: spec.option("normalize")?.unwrap_or_default(),
    }))
}

impl Method for Token {
    fn apply<'a>(&'a self, leaf: &Leaf<'a, '_>) -> Masked<'a> {
        const OTHER_TYPE: &str = "only text and integers have tokens";
        let token = match (leaf.data, leaf.typed.meaning()) {
            (_, Meaning::Time(_)) => return Err(OTHER_TYPE),
            (Data::String(digits), Meaning::Integer) => {
                leaf.rewritten(&self.of_integer(digits.parse().or(Err(OTHER_TYPE))?)?.to_string())
            }
            (Data::String(text), _)
                if text.starts_with('{') && serde_json::from_str::<IgnoredAny>(text).is_ok() =>
            {
                return Err("the text is JSON, whose names a token would change; end the path with .*");
            }
            (Data::String(_), meaning) | (Data::Bytes(_), meaning @ Meaning::Plain) => {
                let text = normalized(leaf.written().ok_or(OTHER_TYPE)?, &self.normalize);
                leaf.rewritten(&self.of_text(&text, matches!(meaning, Meaning::ObjectId) || is_uuid(&text))?)
            }
            _ => {
                let integer = leaf.typed.number(leaf.arena()).and_then(|number| number.parse().ok());
                Replacement::Number(
                    leaf.arena().alloc_str(&self.of_integer(integer.ok_or(OTHER_TYPE)?)?.to_string()),
                )
            }
        };
        Ok(Some(token))
    }

    fn typical(&self) -> Option<Replacement<'_>> {
        None
    }

    fn keeps_some(&self) -> bool {
        self.keep_first > 0 || self.keep_last > 0
    }
}

/// The first character of an alphabet, and its size.
fn alphabet(character: char, is_hex: bool) -> Option<(u32, u32)> {
    let range = ALPHABETS.iter().find(|range| range.contains(&character))?;
    let size = if is_hex && character.is_ascii_alphabetic() { 6 } else { range.clone().count() as u32 };
    Some((u32::from(*range.start()), size))
}

fn is_uuid(text: &str) -> bool {
    text.len() == 36 && uuid::Uuid::try_parse(text).is_ok()
}

impl Token {
    fn of_integer(&self, integer: i128) -> Result<i128, &'static str> {
        // With its bits flipped, a negative number is a positive one that fits the same types.
        let flip = |number: i128| if integer < 0 { !number } else { number };
        self.of_text(&format!("{:06}", flip(integer)), false)?
            .parse()
            .map(flip)
            .or(Err("the integer is too long for a token"))
    }

    /// What a result must share with its input.
    fn class(&self, text: &str) -> impl PartialEq + use<> {
        let plain: String = text.chars().filter(|character| alphabet(*character, false).is_some()).collect();
        let size = plain.parse::<u128>().ok().map(|number| SIZES.partition_point(|bound| *bound <= number));
        let is_padded = size.is_some() && plain.len() > 6 && plain.starts_with('0');
        (size.filter(|_| !is_padded), self.luhn && is_luhn(&plain), is_uuid(text))
    }

    fn of_text(&self, text: &str, is_hex: bool) -> Result<String, &'static str> {
        let mut characters: Vec<char> = text.chars().take(MAX_CHARACTERS + 1).collect();
        if characters.len() > MAX_CHARACTERS {
            return Err("the text is longer than a token's limit of 256 characters");
        }
        let mut places = Vec::new();
        for (position, &character) in characters.iter().enumerate() {
            match alphabet(character, is_hex) {
                Some((first, size)) => places.push((position, character, first, size)),
                None if character.is_alphanumeric() => {
                    return Err("the text has a letter of a script that has no tokens");
                }
                None => {}
            }
        }
        let (start, rest) = places.split_at(self.keep_first.min(places.len()));
        let (middle, end) = rest.split_at(rest.len().saturating_sub(self.keep_last));
        let kept =
            |places: &[(usize, char, u32, u32)]| places.iter().map(|place| place.1).collect::<String>();
        let tweak = format!("{} {}", kept(start), kept(end));
        let sizes: Vec<u32> = middle.iter().map(|(.., size)| *size).collect();
        if sizes.iter().fold(1, |results: u32, size| results.saturating_mul(*size)) < MIN_RESULTS {
            return Err("the text has fewer than a million possible tokens");
        }
        let permutation = Permutation::new(&self.key, tweak.as_bytes(), &sizes);
        let mut numerals: Vec<u16> =
            middle.iter().map(|(_, own, first, _)| (u32::from(*own) - first) as u16).collect();
        let class = self.class(text);
        // Going round until the result is in the input's class keeps the mapping one to one.
        for _ in 0..MAX_ROUNDS {
            numerals = permutation.as_ref().and_then(|it| it.next(numerals)).ok_or("FF1 refused the text")?;
            for ((position, _, first, _), numeral) in middle.iter().zip(&numerals) {
                if let Some((slot, new)) =
                    characters.get_mut(*position).zip(char::from_u32(first + u32::from(*numeral)))
                {
                    *slot = new;
                }
            }
            let token: String = characters.iter().collect();
            if self.class(&token) == class {
                return Ok(token);
            }
        }
        Err("no token of the same form was found")
    }
}

/// A shuffle of all the rows of numerals that have these sizes.
struct Permutation<'p> {
    cipher: FF1<Aes256>,
    tweak: &'p [u8],
    sizes: &'p [u32],
    /// Where the sizes differ, how many rows there are. A row is then encrypted as one binary number.
    rows: Option<BigUint>,
}

impl<'p> Permutation<'p> {
    fn new(key: &[u8], tweak: &'p [u8], sizes: &'p [u32]) -> Option<Self> {
        let radix = sizes.first().copied().filter(|first| sizes.iter().all(|size| size == first));
        let rows = radix.is_none().then(|| sizes.iter().copied().product());
        Some(Self { cipher: FF1::new(key, radix.unwrap_or(2)).ok()?, tweak, sizes, rows })
    }

    fn encrypt(&self, numerals: Vec<u16>) -> Option<Vec<u16>> {
        self.cipher.encrypt(self.tweak, &FlexibleNumeralString::from(numerals)).ok().map(Vec::from)
    }

    fn next(&self, numerals: Vec<u16>) -> Option<Vec<u16>> {
        let Some(rows) = &self.rows else { return self.encrypt(numerals) };
        let mut number =
            numerals.iter().zip(self.sizes).fold(BigUint::ZERO, |sum, (one, size)| sum * size + one);
        loop {
            let bits = self.encrypt((0..rows.bits()).rev().map(|bit| number.bit(bit).into()).collect())?;
            number = BigUint::from_radix_be(&bits.into_iter().map(|bit| bit as u8).collect::<Vec<_>>(), 2)?;
            if number < *rows {
                break;
            }
        }
        let take = |size: &u32| {
            let numeral = u16::try_from(&number % size).ok();
            number /= *size;
            numeral
        };
        let backwards: Vec<u16> = self.sizes.iter().rev().map(take).collect::<Option<_>>()?;
        Some(backwards.into_iter().rev().collect())
    }
}

#[cfg(test)]
mod tests {
    /// Samples 7 to 9 of NIST's "FF1 Method for Format-Preserving Encryption", which are those for AES-256.
    #[test]
    fn the_permutation_gives_the_samples_of_nist() {
        let key =
            const_hex::decode("2B7E151628AED2A6ABF7158809CF4F3CEF4359D8D580AA4F7F036D6F04FC6A94").unwrap();
        for (radix, tweak, plain, expected) in [
            (10, "", "0123456789", "6657667009"),
            (10, "39383736353433323130", "0123456789", "1001623463"),
            (36, "3737373770717273373737", "0123456789abcdefghi", "xs8a0azh2avyalyzuwd"),
        ] {
            let numerals =
                |text: &str| text.chars().map(|it| it.to_digit(radix).unwrap() as u16).collect::<Vec<_>>();
            let (tweak, sizes) = (const_hex::decode(tweak).unwrap(), vec![radix; plain.len()]);
            let permutation = super::Permutation::new(&key, &tweak, &sizes).unwrap();
            assert_eq!(permutation.next(numerals(plain)).unwrap(), numerals(expected));
        }
    }
}
