//! Email and IPv6 addresses.

use std::net::Ipv6Addr;
use std::ops::Range;

use super::{Finding, Kind, Text};

const MAX_LOCAL_BYTES: usize = 128;
const MAX_DOMAIN_BYTES: usize = 254;
const MAX_IPV6_BYTES: usize = 45;
/// As in `logo@2x.png`.
const FILE_ENDINGS: [&str; 7] = ["png", "jpg", "jpeg", "gif", "svg", "webp", "js"];

/// Of the alphabets that put spaces between words, which are those that UTF-8 writes in two bytes.
fn is_letter(character: char) -> bool {
    character < '\u{800}' && character.is_alphanumeric()
}

fn valid(bytes: &[u8]) -> impl DoubleEndedIterator<Item = char> {
    // Only the ends can be cut.
    bytes.utf8_chunks().map(|chunk| chunk.valid()).find(|text| !text.is_empty()).unwrap_or_default().chars()
}

pub fn next_email(text: Text<'_>, floor: usize) -> Option<Range<usize>> {
    memchr::memchr2_iter(b'@', b'%', text.from(floor)).find_map(|distance| {
        let at = floor + distance;
        let sign =
            ["@", "%40", "%2540"].into_iter().find(|sign| text.from(at).starts_with(sign.as_bytes()))?;
        let end = domain_end(text, at + sign.len())?;
        let is_local = |character: &char| is_letter(*character) || "._%+-'".contains(*character);
        let before = valid(text.slice(at.saturating_sub(MAX_LOCAL_BYTES).max(floor)..at));
        let start = at - before.rev().take_while(is_local).map(char::len_utf8).sum::<usize>();
        let start = text.end_of(start, at - start, |byte| matches!(byte, b'.' | b'\'' | b'-'));
        (start < at).then_some(start..end)
    })
}

/// As in `git@host` or `amqp://user:password@host`.
pub fn is_login(text: Text<'_>, start: usize) -> bool {
    let user = text.start_of(start, start.saturating_sub(MAX_LOCAL_BYTES), |byte| !b" /?\"".contains(&byte));
    text.slice(0..user).ends_with(b"://") || text.from(start).starts_with(b"git@")
}

/// Where the longest run of labels ends whose last is a top-level domain.
fn domain_end(text: Text<'_>, start: usize) -> Option<usize> {
    let bound = text.end_of(start, MAX_DOMAIN_BYTES, |byte| byte > b',' && byte != b'@');
    let is_part = |character: &char| is_letter(*character) || matches!(character, '.' | '-' | '_');
    let length: usize = valid(text.slice(start..bound)).take_while(is_part).map(char::len_utf8).sum();
    let domain = str::from_utf8(text.slice(start..start + length)).ok()?.split("..").next()?;
    domain.rmatch_indices('.').filter(|(dot, _)| *dot > 0).find_map(|(dot, _)| {
        let label = domain.get(dot + 1..)?.split('.').next()?;
        let top = if label.starts_with("xn--") {
            label
        } else {
            label.split(|it: char| !it.is_alphabetic()).next()?
        };
        (top.len() >= 2 && !FILE_ENDINGS.contains(&top)).then_some(start + dot + 1 + top.len())
    })
}

/// `at` is a digit or colon in the address's first group, or just after it.
pub fn ipv6(text: Text<'_>, at: usize, floor: usize) -> Option<Finding> {
    let colon = text.end_of(at, 4, |byte| byte.is_ascii_hexdigit());
    if text.at(colon) != b':' {
        return None;
    }
    let start = text.start_of(at, floor.max(at.saturating_sub(4)), |byte| byte.is_ascii_hexdigit());
    let end = text
        .end_of(start, MAX_IPV6_BYTES + 1, |byte| byte.is_ascii_hexdigit() || matches!(byte, b':' | b'.'));
    let run = str::from_utf8(text.slice(start..end)).ok()?.trim_end_matches('.');
    let written = run.strip_suffix(':').filter(|rest| !rest.ends_with(':')).unwrap_or(run);
    let span = start..start + written.len();
    // A longer run of groups, such as a key's fingerprint, holds no address.
    let continues = text.before(start) == b':' && {
        let earlier = text.start_of(start - 1, start.saturating_sub(6), |byte| byte.is_ascii_hexdigit());
        earlier < start - 1 && !text.before(earlier).is_ascii_alphanumeric()
    };
    if text.is_inside_word(start) || continues || text.at(span.end).is_ascii_alphanumeric() {
        return None;
    }
    let address: Ipv6Addr =
        written.parse().ok().filter(|_| written.contains(|it: char| it.is_ascii_digit()))?;
    let sure = address.segments().iter().filter(|segment| **segment != 0).count() > 2;
    Some(Finding { kind: Kind::Ip, span, sure })
}
