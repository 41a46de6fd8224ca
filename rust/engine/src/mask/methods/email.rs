//! `email`: an address's first character and its domain.

use bumpalo::Bump;

use super::{Built, Leaf, Masked, Method};
use crate::document::{Data, Replacement};
use crate::spec::MaskSpec;

struct Email;

pub fn build(_spec: &MaskSpec, _from_row: bool) -> Built {
    Ok(Box::new(Email))
}

impl Method for Email {
    fn apply<'a>(&'a self, leaf: &Leaf<'a, '_>) -> Masked<'a> {
        let masked = if let Data::String(text) = leaf.data { masked(text, leaf.arena()) } else { None };
        Ok(Some(Replacement::Text(masked.unwrap_or(Replacement::BLANK_TEXT))))
    }
}

/// Strict about what follows the `@`, because that part is kept.
fn masked<'a>(text: &str, arena: &'a Bump) -> Option<&'a str> {
    let (local, domain) = text.split_once('@')?;
    let first = local.chars().next()?;
    let is_label = |label: &str| {
        !label.is_empty() && label.chars().all(|character| character.is_alphanumeric() || character == '-')
    };
    (!local.contains(char::is_whitespace) && domain.split('.').all(is_label)).then(|| {
        bumpalo::format!(in arena, "{}{}@{}", first, Replacement::BLANK_TEXT, domain).into_bump_str()
    })
}
