//! What the walk did at each node, so that a shape can have it done again with no walk.
//!
//! The masks that stand at a field depend only on its path, and what they do there only on the kind of its data.
//! Wherever the walk looks at more than that, it must say so with `unusual`.

use std::sync::Arc;

use bumpalo::collections::Vec as ArenaVec;

use super::{Layer, Walker};
use crate::document::{Document, Edit, Field, Typed};
use crate::mask::{Mask, MaskResult, Selector, Step, envelope};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Effect {
    /// A bit for each mask whose path ends here, and for each that counts the record as masked for it.
    pub reached: u64,
    pub masked: u64,
    /// The mask that replaces the field.
    pub applies: Option<u8>,
    pub flags: u8,
}

/// A field to replace, by its position among the nodes.
#[derive(Clone, Copy)]
pub struct Hit {
    pub node: u32,
    pub mask: u8,
}

impl Effect {
    pub const UNKNOWN: u8 = 1;
    pub const UNUSUAL: u8 = 2;
    /// The walk goes on into text here, if that holds fields.
    pub const ENTERS: u8 = 4;
    pub(super) const NONE: Self = Self { reached: 0, masked: 0, applies: None, flags: 0 };
    /// How a shape's list of effects starts. A new place has the first for every kind.
    pub const FIRST: [Self; 2] = [Self { flags: Self::UNKNOWN, ..Self::NONE }, Self::NONE];
    pub const NONE_NUMBER: u16 = 1;
}

/// Whether the masks of a value can be replayed at all. An index tells the elements of one place apart.
pub fn can_replay(masks: &[Arc<Mask>], passed: &[Arc<Mask>]) -> bool {
    let paths = masks.iter().chain(passed).flat_map(|mask| match &mask.selector {
        Selector::Path(path) => std::slice::from_ref(path),
        Selector::Unlisted { keep, .. } => keep,
        Selector::Tag(_) => &[],
    });
    let is_index = |step: &Step| matches!(step, Step::Index(_)) || step.position().is_some();
    masks.len() <= u64::BITS as usize && !paths.flat_map(|path| path.steps()).any(is_index)
}

impl<'a> Walker<'a, '_> {
    #[inline(always)]
    pub(super) fn note(&mut self, field: Field<'_>, change: impl FnOnce(&mut Effect)) {
        if !self.trace.is_empty()
            && self.layers == 0
            && let Some(effect) =
                self.trace.len().checked_add_signed(field.order()).and_then(|at| self.trace.get_mut(at))
        {
            change(effect);
        }
    }

    pub(super) fn unusual(&mut self, field: Field<'_>) {
        self.note(field, |effect| effect.flags |= Effect::UNUSUAL);
    }

    /// Whether the walk would start as it did for every other record of the shape.
    #[inline]
    pub(super) fn starts_as_usual(&self, document: &'a Document<'a>) -> bool {
        let (mut is_event, mut has_keep) = (false, false);
        for mask in self.masks {
            if !mask.is_direct {
                has_keep |= matches!(mask.selector, Selector::Unlisted { .. });
                is_event |= mask.from_row;
                if mask.is_off(self.surroundings) {
                    return false;
                }
            }
            // A JSON Schema can tag an array's elements one by one.
            if matches!(mask.selector, Selector::Tag(_)) && document.is_json() {
                return false;
            }
        }
        is_event |= has_keep && self.surroundings.passed.iter().any(|mask| mask.from_row);
        let is_unusual = (is_event && !envelope::is_event(document.root()))
            || (has_keep && self.watch.counts_unlisted())
            || document.may_hold_any()
            || Typed::root(document).payload(self.surroundings.arena).is_some();
        !is_unusual
    }

    #[inline]
    pub(super) fn replay(
        &mut self,
        document: &'a Document<'a>,
        hits: &[Hit],
        reached: u64,
        masked: u64,
    ) -> &'a [Edit<'a>] {
        for (position, state) in self.states.iter_mut().enumerate() {
            state.reached = reached >> position & 1 == 1;
            state.result =
                if masked >> position & 1 == 1 { MaskResult::Masked } else { MaskResult::Unmatched };
        }
        let edits = ArenaVec::with_capacity_in(hits.len(), self.surroundings.arena);
        let (mut layer, root) =
            (Layer { edits, tagged: &[], is_scrubbed: false, misfit: None }, Typed::root(document));
        for hit in hits {
            let typed = root.at(root.field.skip(hit.node as usize));
            self.apply(&mut layer, typed, typed.field.data(), hit.mask.into());
        }
        layer.edits.into_bump_slice()
    }
}
