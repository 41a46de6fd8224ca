//! `partial`: a star for each character but the first and last few.

use bumpalo::collections::String as ArenaString;

use super::{Built, Leaf, Masked, Method};
use crate::document::{Data, Replacement};
use crate::spec::MaskSpec;

const STARS: &str = "********************************";

struct Partial {
    keep_first: usize,
    keep_last: usize,
}

pub fn build(spec: &MaskSpec, _from_row: bool) -> Built {
    let (keep_first, keep_last) = spec.kept()?;
    Ok(Box::new(Partial { keep_first, keep_last }))
}

impl Partial {
    /// Nothing stays where that would be everything.
    fn kept_of(&self, length: usize) -> (usize, usize) {
        let hides_some = self.keep_first.saturating_add(self.keep_last) < length;
        if hides_some { (self.keep_first, self.keep_last) } else { (0, 0) }
    }
}

impl Method for Partial {
    fn apply<'a>(&'a self, leaf: &Leaf<'a, '_>) -> Masked<'a> {
        let text = match leaf.data {
            Data::String(text) => text,
            Data::Bytes(bytes) => {
                let (first, last) = self.kept_of(bytes.len());
                let hidden = first..bytes.len() - last;
                let masked = bytes
                    .iter()
                    .enumerate()
                    .map(|(at, byte)| if hidden.contains(&at) { b'*' } else { *byte });
                return Ok(Some(Replacement::Bytes(leaf.arena().alloc_slice_fill_iter(masked))));
            }
            _ => str::from_utf8(leaf.text()).unwrap_or_default(),
        };
        let length = if text.is_ascii() { text.len() } else { text.chars().count() };
        let (first, last) = self.kept_of(length);
        let mut characters = text.chars();
        let mut masked = ArenaString::with_capacity_in(text.len(), leaf.arena());
        masked.extend(characters.by_ref().take(first));
        let (middle, mut hidden) = (characters.as_str(), length - first - last);
        while let stars @ 1.. = hidden.min(STARS.len()) {
            masked.push_str(STARS.split_at(stars).0);
            hidden -= stars;
        }
        characters.by_ref().rev().take(last).for_each(drop);
        masked.push_str(middle.split_at(characters.as_str().len()).1);
        Ok(Some(Replacement::Text(masked.into_bump_str())))
    }
}
