//! What the walk did at each node, so that a shape can have it done again with no walk.
//!
//! The masks that stand at a field depend only on its path, and what they do there only on the kind of its data.
//! Wherever the walk looks at more than that, it must say so with `unusual`.

use std::sync::Arc;

use bumpalo::collections::Vec as ArenaVec;

use super::Walker;
use crate::document::{Document, Edit, Field, Typed};
use crate::limits::MAX_MASK_WORK;
use crate::mask::methods::{Leaf, Prepared};
use crate::mask::{Mask, MaskResult, Selector, Step, Surroundings, envelope};
use crate::watch::Watch;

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

impl Walker<'_, '_> {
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
}

/// Whether the walk would start as it did for every other record of the shape.
#[inline]
pub fn starts_as_usual<'a>(
    masks: &[Arc<Mask>],
    document: &'a Document<'a>,
    surroundings: &Surroundings<'a>,
    watch: &mut Watch,
) -> bool {
    let (mut is_event, mut has_keep) = (false, false);
    for mask in masks {
        if !mask.is_direct {
            has_keep |= matches!(mask.selector, Selector::Unlisted { .. });
            is_event |= mask.from_row;
            if mask.is_off(*surroundings) {
                return false;
            }
        }
        // A JSON Schema can tag an array's elements one by one.
        if matches!(mask.selector, Selector::Tag(_)) && document.is_json() {
            return false;
        }
    }
    is_event |= has_keep && surroundings.passed.iter().any(|mask| mask.from_row);
    let is_unusual = (is_event && !envelope::is_event(document.root()))
        || (has_keep && watch.counts_unlisted())
        || document.may_hold_any()
        || Typed::root(document).payload(surroundings.arena).is_some();
    !is_unusual
}

/// Each mask is asked once, and `earlier` keeps the answers.
#[inline(never)]
fn prepared<'a>(
    mask: &'a Mask,
    surroundings: &Surroundings<'a>,
    earlier: &mut ArenaVec<'a, (&'a Mask, Prepared<'a>)>,
) -> Prepared<'a> {
    if let Some((_, answer)) = earlier.iter().find(|(asked, _)| std::ptr::eq(*asked, mask)) {
        return *answer;
    }
    let answer = mask.method.prepare(*surroundings);
    earlier.push((mask, answer));
    answer
}

/// The edits that the walk would make. It is left to the walk wherever a mask fails, since that gives the reason.
#[inline]
pub fn replay<'a>(
    masks: &'a [Arc<Mask>],
    document: &'a Document<'a>,
    surroundings: &Surroundings<'a>,
    results: &mut [MaskResult],
    hits: &[Hit],
    reached: u64,
    masked: u64,
) -> Option<&'a [Edit<'a>]> {
    for (position, (mask, result)) in masks.iter().zip(results).enumerate() {
        (!mask.required || reached >> position & 1 == 1).then_some(())?;
        *result = if masked >> position & 1 == 1 { MaskResult::Masked } else { MaskResult::Unmatched };
    }
    let (mut edits, root) =
        (ArenaVec::with_capacity_in(hits.len(), surroundings.arena), Typed::root(document));
    let (mut work, mut earlier) = (0, ArenaVec::new_in(surroundings.arena));
    for hit in hits {
        let (field, position) = (root.field.skip(hit.node as usize), usize::from(hit.mask));
        let (mask, typed) = (masks.get(position)?, &root.at(field));
        if !mask.row.replaces_whole && envelope::is_unavailable(field) {
            continue;
        }
        // It is read where it lies, since a copy would wait for the stores that made it.
        let applied;
        let replacement = match &mask.row.always {
            Some(replacement) => replacement,
            None => {
                let prepared =
                    if mask.row.prepares { prepared(mask, surroundings, &mut earlier) } else { Ok(&[][..]) };
                applied = mask.method.apply(&Leaf { typed, data: field.data(), prepared, surroundings });
                let Some(replacement) = applied.as_ref().ok()? else { continue };
                replacement
            }
        };
        work += mask.row.cost + replacement.size();
        (work <= MAX_MASK_WORK).then_some(())?;
        if typed.is_plain() {
            edits.push(Edit { field, replacement: *replacement, mask: position });
        } else if let Some(replacement) = typed.fit(*replacement, surroundings.arena).ok()? {
            edits.push(Edit { field, replacement, mask: position });
        }
    }
    Some(edits.into_bump_slice())
}
