//! Tidegate's checks of common formats.

use std::net::{Ipv4Addr, Ipv6Addr};

use super::{Function, overloads};
use crate::cel::value::Value::{Bool, Int, String};
use crate::detect::{is_iban, is_luhn};

macro_rules! check {
    ($name:literal, $holds:expr) => {
        Function::either($name, 1..=1, overloads!(_ => [String(text)] => Ok(Bool($holds(text)))))
    };
}

pub static FUNCTIONS: &[Function] = &[
    check!("isEmail", is_email),
    check!("isUuid", |text: &str| text.len() == 36 && uuid::Uuid::try_parse(text).is_ok()),
    check!("isUri", |text: &str| fluent_uri::Uri::parse(text).is_ok()),
    check!("isUriRef", |text: &str| fluent_uri::UriRef::parse(text).is_ok()),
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
