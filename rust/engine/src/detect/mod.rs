//! Personal data in free text. `scrub`, the leak watch and `gdpr scan` all ask here.
//!
//! Each detector looks a bounded way from where it starts, so the cost grows only with the text's length.

mod addresses;
mod check_digits;
mod cues;
mod numbers;

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub use check_digits::{is_iban, is_luhn};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Email,
    Phone,
    Card,
    Iban,
    Ip,
    Ssn,
}

impl Kind {
    pub const ALL: [Self; 6] = [Self::Email, Self::Phone, Self::Card, Self::Iban, Self::Ip, Self::Ssn];

    pub fn name(self) -> &'static str {
        match self {
            Self::Email => "email",
            Self::Phone => "phone",
            Self::Card => "card",
            Self::Iban => "iban",
            Self::Ip => "ip",
            Self::Ssn => "ssn",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Finding {
    pub kind: Kind,
    /// In bytes, at the bounds of characters.
    pub span: Range<usize>,
    /// False for what may as well be another number. That is worth scrubbing, but not worth a warning.
    pub sure: bool,
}

/// Text, and the name of the field that holds it.
#[derive(Clone, Copy)]
struct Text<'t> {
    bytes: &'t [u8],
    name: &'t str,
}

impl<'t> Text<'t> {
    /// Zero outside the text.
    #[inline(always)]
    fn at(self, position: usize) -> u8 {
        self.bytes.get(position).copied().unwrap_or(0)
    }

    #[inline(always)]
    fn before(self, position: usize) -> u8 {
        self.at(position.wrapping_sub(1))
    }

    fn from(self, position: usize) -> &'t [u8] {
        self.bytes.get(position..).unwrap_or_default()
    }

    fn slice(self, span: Range<usize>) -> &'t [u8] {
        self.bytes.get(span).unwrap_or_default()
    }

    /// Where the run of such bytes that starts here ends, or `most` bytes on.
    #[inline]
    fn end_of(self, start: usize, most: usize, is_part: impl Fn(u8) -> bool) -> usize {
        start + self.from(start).iter().take(most).take_while(|byte| is_part(**byte)).count()
    }

    /// Where the run that ends here starts, but not before `floor`.
    #[inline]
    fn start_of(self, end: usize, floor: usize, is_part: impl Fn(u8) -> bool) -> usize {
        end - self.slice(floor..end).iter().rev().take_while(|byte| is_part(**byte)).count()
    }

    /// Whether a word goes on before this position. An escape such as `%20` or `\n` ends one.
    #[inline]
    fn is_inside_word(self, position: usize) -> bool {
        let before = |distance: usize| self.at(position.wrapping_sub(distance));
        let is_escape = (before(3) == b'%' && before(2).is_ascii_hexdigit())
            || (before(2) == b'\\' && matches!(before(1), b'n' | b'r' | b't'));
        before(1).is_ascii_alphanumeric() && !is_escape
    }
}

/// Reports each finding in order. They do not overlap.
pub fn find(text: &str, name: &str, mut report: impl FnMut(Finding)) {
    let (whole, mut done) = (Text { bytes: text.as_bytes(), name }, 0);
    // Emails come first, since one may begin with what looks like a number.
    while let Some(email) = addresses::next_email(whole, done) {
        find_numbers(Text { bytes: whole.slice(0..email.start), name }, done, &mut report);
        done = email.end;
        report(Finding { kind: Kind::Email, sure: !addresses::is_login(whole, email.start), span: email });
    }
    find_numbers(whole, done, &mut report);
}

fn find_numbers(text: Text<'_>, mut done: usize, report: &mut impl FnMut(Finding)) {
    let mut at = done;
    while let Some(distance) = text.from(at).iter().position(|byte| matches!(byte, b'0'..=b':')) {
        at += distance;
        let found = match text.at(at) {
            b':' => addresses::ipv6(text, at, done),
            _ if text.is_inside_word(at) => numbers::iban(text, at).filter(|iban| iban.span.start >= done),
            _ => addresses::ipv6(text, at, done).or_else(|| numbers::starting_at(text, at, done)),
        };
        match found {
            Some(finding) => {
                (at, done) = (finding.span.end, finding.span.end);
                report(finding);
            }
            None if text.at(at) == b':' => at += 1,
            // What follows a percent sign's two digits starts anew.
            None if text.before(at) == b'%' => at += 2,
            None => at = text.end_of(at, usize::MAX, |byte| byte.is_ascii_digit()),
        }
    }
}

/// Whether text has a sure finding.
pub fn is_personal(text: &str) -> bool {
    let mut found = false;
    find(text, "", |finding| found |= finding.sure);
    found
}
