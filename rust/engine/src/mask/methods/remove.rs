//! `remove`: the field is left out.

use super::{Built, Leaf, Masked, Method};
use crate::document::Replacement;
use crate::spec::MaskSpec;

struct Remove;

pub fn build(_spec: &MaskSpec, _from_row: bool) -> Built {
    Ok(Box::new(Remove))
}

impl Method for Remove {
    fn apply<'a>(&'a self, _leaf: &Leaf<'a>) -> Masked<'a> {
        Ok(self.typical())
    }

    fn typical(&self) -> Option<Replacement<'_>> {
        Some(Replacement::Remove)
    }
}
