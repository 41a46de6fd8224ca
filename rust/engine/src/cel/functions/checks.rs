//! Tidegate's checks of common formats.

use std::net::{Ipv4Addr, Ipv6Addr};

use super::{Function, overloads};
use crate::cel::value::Value::{Bool, Int, String};

macro_rules! check {
    ($name:literal, $holds:expr) => {
        Function::either($name, 1..=1, overloads!(_ => [String(text)] => Ok(Bool($holds(text)))))
    };
}

pub static FUNCTIONS: &[Function] = &[
    check!("isEmail", is_email),
    check!("isUuid", |text: &str| text.len() == 36 && uuid::Uuid::try_parse(text).is_ok()),
    check!("isUri", |text: &str| fluent_uri::Uri::parse(text).is_ok()),
    check!("isHostname", |text: &str| is_hostname(text.strip_suffix('.').unwrap_or(text))),
    check!("isIpv4", |text: &str| text.parse::<Ipv4Addr>().is_ok()),
    check!("isIpv6", |text: &str| text.parse::<Ipv6Addr>().is_ok()),
    check!("isIban", is_iban),
    Function::either(
        "isLuhn",
        1..=1,
        overloads!(_ =>
            [String(text)] => Ok(Bool(is_luhn(text))),
            [Int(number)] => Ok(Bool(number >= 0 && is_luhn(itoa::Buffer::new().format(number)))),
        ),
    ),
];

/// RFC 1123. A last label of digits alone would be an address.
fn is_hostname(text: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && !label.starts_with('-')
            && !label.ends_with('-')
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    text.len() <= 253
        && text.split('.').all(is_label)
        && text.rsplit('.').next().is_some_and(|last| !last.bytes().all(|byte| byte.is_ascii_digit()))
}

/// RFC 5322's dot-atom at a host name; no quoted names and no display names.
fn is_email(text: &str) -> bool {
    let is_atom = |atom: &str| {
        !atom.is_empty()
            && atom.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"!#$%&'*+-/=?^_`{|}~".contains(&byte))
    };
    text.len() <= 254
        && text.split_once('@').is_some_and(|(local, host)| {
            local.len() <= 64 && local.split('.').all(is_atom) && is_hostname(host)
        })
}

fn is_luhn(text: &str) -> bool {
    let mut digits = text.chars().rev().filter(|character| !matches!(character, ' ' | '-'));
    let totals = digits.try_fold((0_u32, 0_u32), |(count, sum), character| {
        let weighted = character.to_digit(10)? * (1 + count % 2);
        Some((count + 1, (sum + weighted / 10 + weighted % 10) % 10))
    });
    matches!(totals, Some((2.., 0)))
}

/// ISO 13616's shape and check digits, with or without the spaces of the printed form.
fn is_iban(text: &str) -> bool {
    let compact: Vec<u8> =
        text.bytes().filter(|byte| *byte != b' ').take(35).map(|byte| byte.to_ascii_uppercase()).collect();
    let Some((head @ [b'A'..=b'Z', b'A'..=b'Z', b'0'..=b'9', b'0'..=b'9'], account)) =
        compact.split_first_chunk()
    else {
        return false;
    };
    let remainder = account.iter().chain(head).try_fold(0, |remainder, byte| {
        let digit = char::from(*byte).to_digit(36)?;
        Some((remainder * if digit < 10 { 10 } else { 100 } + digit) % 97)
    });
    (15..=34).contains(&compact.len()) && remainder == Some(1)
}
