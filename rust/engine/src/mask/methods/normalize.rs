//! The `normalize` option, which lets two spellings of one value give one pseudonym.

use std::borrow::Cow;

use serde::Deserialize;

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Normalize {
    Trim,
    Lower,
    Digits,
}

pub fn normalized<'t>(text: &'t str, steps: &[Normalize]) -> Cow<'t, str> {
    steps.iter().fold(text.into(), |text: Cow<'t, str>, step| match step {
        Normalize::Trim => text.trim().to_owned().into(),
        Normalize::Lower => text.to_lowercase().into(),
        Normalize::Digits => text.chars().filter(char::is_ascii_digit).collect(),
    })
}
