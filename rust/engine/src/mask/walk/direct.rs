//! The usual case, at a third of the cost: each mask goes straight to its fields in a record with nothing inside it.

use bumpalo::collections::Vec as ArenaVec;

use super::{Layer, Walker};
use crate::document::json::may_hold_fields;
use crate::document::{Data, Document, Edit, Field, Typed};
use crate::mask::{Mask, MaskResult, Selector, Step, envelope};

/// Past this many, the whole walk takes over, since its cost has a bound.
const MAX_STEPS: usize = 16 * 1024;

/// Finds the fields of one mask after the other. `None` from a method means that the whole walk is needed.
struct Search<'a> {
    found: ArenaVec<'a, (Typed<'a>, u32)>,
    position: u32,
    replaces_whole: bool,
    reached: bool,
    steps_left: usize,
}

impl Mask {
    /// With a second `..`, the ways to one field multiply.
    pub(in crate::mask) fn can_go_direct(&self) -> bool {
        let is_simple = match &self.selector {
            Selector::Path(path) => path.steps().iter().filter(|step| **step == Step::Anywhere).count() < 2,
            Selector::Tag(_) => true,
            Selector::Unlisted { .. } => false,
        };
        is_simple && self.when.is_none() && !self.from_row && !self.row.for_text
    }
}

impl<'a> Walker<'a, '_> {
    /// The same edits as `walk` gives, or `None` where only that knows what to do.
    #[inline]
    pub(super) fn go_direct(&mut self, document: &'a Document<'a>) -> Option<&'a [Edit<'a>]> {
        let (root, arena) = (Typed::root(document), self.surroundings.arena);
        let is_special = document.has_aliases() || document.has_unknown_fields() || document.may_hold_any();
        if is_special || !self.masks.iter().all(|mask| mask.is_direct) || root.payload(arena).is_some() {
            return None;
        }
        let found = ArenaVec::with_capacity_in(self.masks.len() + 4, arena);
        let mut search =
            Search { found, position: 0, replaces_whole: false, reached: false, steps_left: MAX_STEPS };
        for (mask, state) in self.masks.iter().zip(&mut *self.states) {
            let earlier = search.found.len();
            (search.replaces_whole, search.reached) = (mask.row.replaces_whole, false);
            match &mask.selector {
                Selector::Path(path) => search.follow(root, path.steps())?,
                Selector::Tag(tag) => search.tagged(root, tag)?,
                Selector::Unlisted { .. } => return None,
            }
            state.reached = search.reached;
            state.result =
                if search.found.len() > earlier { MaskResult::Masked } else { MaskResult::Unmatched };
            search.position += 1;
        }
        search.found.sort_unstable_by_key(|(typed, position)| (typed.field.order(), *position));
        let edits = ArenaVec::with_capacity_in(search.found.len(), arena);
        let (mut layer, mut done) = (Layer { edits, tagged: &[], is_scrubbed: false, misfit: None }, None);
        for &(typed, position) in &search.found {
            if !done.is_some_and(|done: Field<'_>| done.contains(typed.field)) {
                self.apply(&mut layer, typed, typed.field.data(), position);
                done = Some(typed.field);
            }
        }
        Some(layer.edits.into_bump_slice())
    }
}

impl<'a> Search<'a> {
    fn tagged(&mut self, root: Typed<'a>, tag: &str) -> Option<()> {
        let mut fields = ArenaVec::new_in(self.found.bump());
        root.document.find_tagged(tag, &mut fields).then_some(())?;
        fields.into_iter().try_for_each(|field| self.arrive(root.at(field)))
    }

    /// Names that each occur once need no recursion.
    #[inline(always)]
    fn follow(&mut self, mut typed: Typed<'a>, mut steps: &[Step]) -> Option<()> {
        while let ([Step::Name(name), rest @ ..], Data::Object { .. }) = (steps, typed.field.data()) {
            let Some(child) = typed.field.children().find(|child| child.is_named(name)) else {
                return Some(());
            };
            (!child.node().shadowed).then_some(())?;
            (typed, steps) = (typed.child(child), rest);
        }
        if steps.is_empty() { self.arrive(typed) } else { self.branch(typed, steps) }
    }

    #[inline(never)]
    fn branch(&mut self, typed: Typed<'a>, steps: &[Step]) -> Option<()> {
        self.steps_left = self.steps_left.checked_sub(1)?;
        let mut children = typed.field.children();
        match (steps, typed.field.data()) {
            ([step @ Step::Name(_), ..], Data::Array { .. }) if step.position().is_none() => {
                children.try_for_each(|child| self.follow(typed.child(child), steps))
            }
            ([Step::Every, rest @ ..], Data::Object { .. } | Data::Array { .. }) => {
                children.try_for_each(|child| self.follow(typed.child(child), rest))
            }
            ([Step::Anywhere, Step::Name(name), rest @ ..], Data::Object { .. } | Data::Array { .. }) => {
                for field in typed.field.subtree() {
                    is_only_text(field.data())?;
                    if matches!(field.data(), Data::Object { .. }) {
                        for child in field.children().filter(|child| child.is_named(name)) {
                            self.follow(typed.child(field).child(child), rest)?;
                        }
                    }
                }
                steps.iter().all(|step| step.position().is_none()).then_some(())
            }
            (_, Data::Object { .. } | Data::Array { .. }) => None,
            (_, data) => is_only_text(data),
        }
    }

    #[inline(always)]
    fn arrive(&mut self, typed: Typed<'a>) -> Option<()> {
        (self.reached, self.steps_left) = (true, self.steps_left.checked_sub(1)?);
        if typed.field.is_container() && !self.replaces_whole {
            return self.cover(typed);
        }
        if !matches!(typed.field.data(), Data::Null) {
            self.found.push((typed, self.position));
        }
        Some(())
    }

    #[inline(never)]
    fn cover(&mut self, typed: Typed<'a>) -> Option<()> {
        (!envelope::is_unavailable(typed.field)).then_some(())?;
        typed.field.children().try_for_each(|child| self.arrive(typed.child(child)))
    }
}

#[inline]
fn is_only_text(data: Data<'_>) -> Option<()> {
    (!data.as_bytes().is_some_and(may_hold_fields)).then_some(())
}
