//! `nullify`: the field becomes null.

use super::{Built, Leaf, Masked, Method};
use crate::document::Replacement;
use crate::spec::MaskSpec;

struct Nullify;

pub fn build(_spec: &MaskSpec, _from_row: bool) -> Built {
    Ok(Box::new(Nullify))
}

impl Method for Nullify {
    fn apply<'a>(&'a self, _leaf: &Leaf<'a>) -> Masked<'a> {
        Ok(self.typical())
    }

    fn typical(&self) -> Option<Replacement<'_>> {
        Some(Replacement::Null)
    }
}
