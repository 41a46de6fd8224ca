//! What the words before a number, or its field's name, say that it is.

use super::{Kind, Text};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cue {
    None,
    For(Kind),
    /// It numbers a thing, as an order's does.
    Against,
}

const LOOKED_AT_BYTES: usize = 48;
const LOOKED_AT_WORDS: usize = 4;

fn of_word(word: &[u8]) -> Cue {
    match word {
        b"phone" | b"phones" | b"telephone" | b"tel" | b"telefon" | b"telefono" | b"mobile" | b"mobil"
        | b"cell" | b"cellphone" | b"fax" | b"call" | b"called" | b"dial" | b"ring" | b"sms"
        | b"whatsapp" | b"msisdn" | b"landline" => Cue::For(Kind::Phone),
        b"card" | b"cards" | b"creditcard" | b"cc" | b"pan" | b"visa" | b"mastercard" | b"amex"
        | b"maestro" => Cue::For(Kind::Card),
        b"ssn" | b"social" | b"itin" => Cue::For(Kind::Ssn),
        b"order" | b"invoice" | b"id" | b"ref" | b"reference" | b"tracking" | b"ticket" | b"serial"
        | b"sku" | b"isbn" | b"ean" | b"imei" | b"version" | b"build" | b"transaction" | b"parcel"
        | b"receipt" | b"item" | b"part" | b"account" | b"timestamp" | b"amount" | b"total" => Cue::Against,
        _ if word.ends_with(b"phone") => Cue::For(Kind::Phone),
        _ => Cue::None,
    }
}

/// The cue of each word from the last on, up to the number before.
fn backwards(text: &[u8]) -> impl Iterator<Item = Cue> {
    let text = text.rsplit(u8::is_ascii_digit).next().unwrap_or_default();
    let same_word = |one: &u8, next: &u8| {
        one.is_ascii_alphabetic()
            && next.is_ascii_alphabetic()
            && !(one.is_ascii_lowercase() && next.is_ascii_uppercase())
    };
    let words =
        text.chunk_by(same_word).rev().filter(|word| word.first().is_some_and(u8::is_ascii_alphabetic));
    let words = words.map(|word| {
        let mut lower = [0; 16];
        let lower = lower.get_mut(..word.len())?;
        lower.copy_from_slice(word);
        lower.make_ascii_lowercase();
        // "Order number" says what "order" does.
        (!matches!(&*lower, b"number" | b"no" | b"nr" | b"is")).then(|| of_word(lower))
    });
    words.flatten().take(LOOKED_AT_WORDS)
}

/// Only the nearest word can speak against a number.
pub fn before(text: Text<'_>, start: usize) -> Cue {
    let nearest = |words: &[u8]| {
        let mut cues = backwards(words);
        cues.next().filter(|cue| *cue != Cue::None).or_else(|| cues.find(|cue| matches!(cue, Cue::For(_))))
    };
    let name = text.name.trim_end_matches(|it: char| it.is_ascii_digit()).as_bytes();
    nearest(text.slice(start.saturating_sub(LOOKED_AT_BYTES)..start))
        .or_else(|| nearest(name.get(name.len().saturating_sub(LOOKED_AT_BYTES)..)?))
        .unwrap_or(Cue::None)
}
