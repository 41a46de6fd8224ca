//! `remove`, `nullify` and `redact`, whose result stands in their row.

use super::{Built, Fault, Leaf, METHODS, Masked, Method};
use crate::document::Replacement;
use crate::spec::MaskSpec;

pub fn build(spec: &MaskSpec, _from_row: bool) -> Built {
    let always = METHODS.iter().find(|row| row.name == spec.with).and_then(|row| row.always);
    Ok(Box::new(always.ok_or_else(|| Fault::of("with", &spec.with))?))
}

impl Method for Replacement<'static> {
    fn apply<'a>(&'a self, _leaf: &Leaf<'a, '_>) -> Masked<'a> {
        Ok(self.typical())
    }

    fn typical(&self) -> Option<Replacement<'_>> {
        Some(*self)
    }
}
