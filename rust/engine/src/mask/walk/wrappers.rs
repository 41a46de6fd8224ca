//! The way from the root of a record to its own fields: through Connect's payload, and through a change event.

use std::ops::Range;

use super::{Layer, Walker, Way};
use crate::detect;
use crate::document::{Data, Edit, Field, Replacement};
use crate::mask::Step;
use crate::mask::envelope::{Member, Zone};
use crate::mask::place::Place;
use crate::mask::trail::{Key, Role, Trail};

impl<'a> Walker<'a, '_> {
    /// In Connect's JSON, `payload.id` and `id` are the same field. Gives where the payload's trails begin.
    pub(super) fn start_at_payload(&mut self, payload: Field<'_>) -> usize {
        let (end, has_namesake) = (self.trails.len(), payload.member("payload").is_some());
        for at in 0..end {
            let Some(&trail) = self.trails.get(at) else { break };
            let rest = match trail.steps {
                _ if trail.mask.from_row => None,
                [Step::Name(name), rest @ ..] | [Step::Anywhere, Step::Name(name), rest @ ..]
                    if name == "payload" =>
                {
                    Some(rest)
                }
                [Step::Every, rest @ ..] if !rest.is_empty() && trail.role == Role::Masks => Some(rest),
                _ => None,
            };
            // A mask takes both readings. `keep` takes one, and of the two meanings of `payload`, the narrower.
            let rest = rest.filter(|rest| trail.role != Role::Keeps || !(rest.is_empty() && has_namesake));
            self.trails.extend(rest.map(|steps| Trail { steps, ..trail }));
            if trail.role != Role::Keeps || rest.is_none() {
                self.trails.push(trail);
            }
        }
        end
    }

    pub(super) fn follow_in_event<'d>(
        &mut self,
        layer: &mut Layer<'a, 'd>,
        place: &Place<'_>,
        child: Field<'d>,
        own: Range<usize>,
        key: Key<'_>,
    ) -> Way<'d> {
        let (start, waits) = (self.trails.len(), |trail: &Trail<'_>| trail.starts_at_row());
        let mut way = Way::default();
        let first = self.masks.iter().position(|mask| mask.from_row).filter(|_| !place.muted);
        let member = place.zone.member(child);
        if matches!(member, Member::Unreadable | Member::Statement | Member::Names) {
            self.unusual(child);
        }
        match member {
            Member::Column if place.zone == Zone::Changes => {
                self.carry(own.clone(), waits);
                for name in child.name().split('.') {
                    let above = start..self.trails.len();
                    let key = name.parse().map_or(Key::Member { name, aliases: &[] }, Key::Element);
                    self.follow(above.clone(), key, |_| true);
                    self.trails.drain(above);
                }
            }
            Member::Column => self.follow(own.clone(), key, waits),
            Member::Holds(zone) => {
                self.carry(own.clone(), waits);
                way.zone = zone;
            }
            Member::Unreadable => {
                first.into_iter().for_each(|it| _ = self.fail(it as u32, "a patch's diff cannot be read"))
            }
            Member::Statement => {
                layer.edits.extend(first.map(|mask| Edit {
                    field: child,
                    replacement: Replacement::Blank,
                    mask,
                }));
                way.is_replaced = first.is_some();
            }
            Member::Names if let Some(mask) = first.filter(|_| self.has_keep) => {
                for field in child.subtree().filter(|field| !field.is_container()) {
                    let replacement = match field.data() {
                        _ if detect::is_personal(field.name()) => Replacement::Remove,
                        Data::String(name) if detect::is_personal(name) => Replacement::Blank,
                        _ => continue,
                    };
                    layer.edits.push(Edit { field, replacement, mask });
                    way.is_replaced = true;
                }
            }
            Member::Own | Member::Names => {}
        }
        self.follow(own, key, |trail| !waits(trail));
        way
    }
}
