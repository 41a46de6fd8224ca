//! `constant`: one value for every record.

use super::{Built, Leaf, Masked, Method};
use crate::document::{Constant, Replacement};
use crate::spec::MaskSpec;

pub fn build(spec: &MaskSpec, _from_row: bool) -> Built {
    Ok(Box::new(Constant::from(spec.options.get("value").cloned().unwrap_or_default())))
}

impl Method for Constant {
    fn apply<'a>(&'a self, _leaf: &Leaf<'a, '_>) -> Masked<'a> {
        Ok(self.typical())
    }

    fn typical(&self) -> Option<Replacement<'_>> {
        Some(if self.value.is_null() { Replacement::Null } else { Replacement::Constant(self) })
    }
}
