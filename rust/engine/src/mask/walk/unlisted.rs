//! What `keep` lets pass, and what becomes of the rest.

use super::{Effect, Layer, Walker};
use crate::detect;
use crate::document::{Data, Edit, Field, Replacement, Typed};
use crate::mask::envelope::Zone;
use crate::mask::place::Place;
use crate::mask::trail::{Role, Trail};
use crate::mask::{MaskResult, Selector};

impl<'a> Walker<'a, '_> {
    /// Ends the `Otherwise` of each `keep` that lets this field pass.
    pub(super) fn settle_keep(&mut self, place: &Place<'_>, from: usize) {
        for at in from..self.trails.len() {
            let Some(&trail) = self.trails.get(at).filter(|trail| trail.has_arrived(place)) else { continue };
            if trail.role == Role::Keeps
                || (matches!(trail.role, Role::Passes | Role::Passed) && trail.specific)
            {
                let is_own = |other: &&mut Trail<'_>| {
                    other.role == Role::Otherwise && other.mask.policy == trail.mask.policy
                };
                self.own_trails(from).filter(is_own).for_each(|other| other.role = Role::Spent);
                self.listed += 1;
            }
        }
    }

    /// Removes a member whose very name is personal, where names are not known to be safe. Gives whether it did.
    pub(super) fn hide_name<'d>(
        &mut self,
        layer: &mut Layer<'a, 'd>,
        place: &Place<'_>,
        field: Field<'d>,
        from: usize,
    ) -> bool {
        let name = field.name();
        if !name.bytes().any(|byte| byte == b'@' || byte.is_ascii_digit())
            || !place.up.is_some_and(|holder| holder.typed.has_free_names())
        {
            return false;
        }
        let own = || self.trails.iter().skip(from);
        let removes = |trail: &Trail<'_>| {
            trail.role == Role::Masks && trail.steps.is_empty() && trail.mask.method_name == "remove"
        };
        let hider = own()
            .find(|trail| trail.role == Role::Otherwise || (layer.is_scrubbed && trail.mask.row.for_text));
        match hider
            .filter(|_| !own().any(|trail| trail.role == Role::Keeps && trail.steps.is_empty()))
            .copied()
        {
            Some(trail) if detect::is_personal(name) => {
                layer.edits.push(Edit {
                    field,
                    replacement: Replacement::Remove,
                    mask: trail.position as usize,
                });
                return true;
            }
            None if self.looks && !own().any(removes) => self.report(place, name, ""),
            _ => {}
        }
        false
    }

    pub(super) fn hide_unlisted<'d>(
        &mut self,
        layer: &mut Layer<'a, 'd>,
        place: &Place<'_>,
        typed: Typed<'d>,
        from: usize,
    ) where
        'a: 'd,
    {
        let (field, arena) = (typed.field, self.surroundings.arena);
        let is_empty = field.data() == Data::Null || field.node().unset;
        // A row that is absent is no column, and nor is what Protobuf leaves off the wire.
        if self.looks || field.node().unset || (is_empty && (place.zone != Zone::Plain || place.up.is_none()))
        {
            return;
        }
        let first = place.first_unlisted();
        self.watch.note_unlisted(first.fingerprint, || first.label());
        let mut winner = None;
        for at in from..self.trails.len() {
            let Some(&trail) = self.trails.get(at).filter(|trail| trail.role == Role::Otherwise) else {
                continue;
            };
            let removes = matches!(trail.mask.typical(), Some(Replacement::Remove));
            if is_empty && !(removes && typed.is_plain_json()) {
                continue;
            }
            let blocks = matches!(trail.mask.selector, Selector::Unlisted { blocks: true, .. });
            self.state(trail.position, |state| {
                state.result = state.result.max(if blocks { MaskResult::Failed } else { MaskResult::Masked })
            });
            self.note(field, |effect| {
                effect.masked |= 1_u64.unbounded_shl(trail.position);
                effect.flags |= if blocks { Effect::UNUSUAL } else { 0 };
            });
            if blocks && self.blocked.is_none() {
                self.blocked = Some(trail.mask.reason(format_args!("{} is not listed", first.label())));
            }
            winner = winner.filter(|best: &Trail<'_>| best.position < trail.position).or(Some(trail));
        }
        let Some(winner) = winner else { return };
        match winner.mask.typical().filter(|it| winner.mask.row.replaces_whole && !typed.can_lose(*it, arena))
        {
            // It blocks the record unless its holder goes. Avro and Protobuf refuse the edit by themselves.
            Some(replacement) => {
                self.misfits += 1;
                self.unusual(field);
                let refused =
                    || Some((layer.edits.len(), winner.position, typed.fit(replacement, arena).err()?));
                layer.misfit = layer.misfit.take().or_else(refused);
                layer.edits.push(Edit { field, replacement, mask: winner.position as usize });
            }
            None => self.apply(layer, typed, typed.data(arena), winner.position),
        }
    }
}
