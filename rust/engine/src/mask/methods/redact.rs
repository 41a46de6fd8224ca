//! `redact`: the blank of the field's own type.

use super::{Built, Leaf, Masked, Method};
use crate::document::Replacement;
use crate::spec::MaskSpec;

struct Redact;

pub fn build(_spec: &MaskSpec, _from_row: bool) -> Built {
    Ok(Box::new(Redact))
}

impl Method for Redact {
    fn apply<'a>(&'a self, _leaf: &Leaf<'a>) -> Masked<'a> {
        Ok(self.typical())
    }

    fn typical(&self) -> Option<Replacement<'_>> {
        Some(Replacement::Blank)
    }
}
