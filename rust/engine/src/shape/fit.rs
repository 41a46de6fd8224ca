//! One pass over a record that fits its shape, which answers what the schemas, rules and masks would ask.

use bumpalo::Bump;
use bumpalo::collections::Vec as ArenaVec;

use super::{LOSS, Shape};
use crate::document::json::may_hold_fields;
use crate::document::{Field, Kinds};
use crate::mask::{Effect, Hit};

pub struct Fit<'a, 's> {
    shape: &'s mut Shape,
    /// Every simple schema of the plan surely accepts the record.
    pub is_valid: bool,
    pub masking: Masking<'a>,
}

#[derive(Clone, Copy)]
pub enum Masking<'a> {
    /// What the walk would come to. The numbers have a bit for each mask.
    Known { hits: &'a [Hit], reached: u64, masked: u64 },
    /// The walk has not yet met some kind of data in some place.
    Unknown,
    /// It depends on more than places and kinds.
    Unusual,
}

impl Shape {
    #[inline]
    pub(crate) fn fit<'a>(&mut self, root: Field<'_>, arena: &'a Bump) -> Fit<'a, '_> {
        let (mut is_valid, mut missing, mut flags) = (true, 0_i64, 0);
        let (mut hits, mut reached, mut masked) = (ArenaVec::with_capacity_in(32, arena), 0, 0);
        for (at, node) in root.nodes().iter().enumerate() {
            let Some(place) = self.places.get_mut(usize::from(node.place)) else { continue };
            let kind = node.data.kind();
            place.at = at as u32;
            is_valid &= place.kinds.has(kind);
            // No name repeats, so the members that are required are all there exactly if the sums agree.
            missing += i64::from(if kind == Kinds::OBJECT { place.requires } else { 0 })
                - i64::from(place.is_required);
            if !place.tests.is_empty() {
                is_valid = is_valid && place.tests.iter().all(|test| test.surely_holds(root.skip(at)));
            }
            let number = place.effects.get(Effect::kind_of(node)).copied().unwrap_or(Effect::UNUSUAL_NUMBER);
            if number != Effect::NONE_NUMBER {
                let (parent, Some(effect)) = (place.parent, self.effects.get(usize::from(number))) else {
                    continue;
                };
                (reached, masked, flags) =
                    (reached | effect.reached, masked | effect.masked, flags | effect.flags);
                if effect.flags & Effect::ENTERS != 0 && node.data.as_bytes().is_some_and(may_hold_fields) {
                    flags |= Effect::UNUSUAL;
                }
                if let Some(mask) = effect.applies {
                    let parent = self.places.get(usize::from(parent)).map_or(0, |parent| parent.at);
                    hits.push(Hit { node: at as u32, parent, mask });
                }
            }
        }
        let masking = match flags {
            _ if flags & Effect::UNUSUAL != 0 => Masking::Unusual,
            _ if flags & Effect::UNKNOWN != 0 => Masking::Unknown,
            _ => Masking::Known { hits: hits.into_bump_slice(), reached, masked },
        };
        Fit { shape: self, is_valid: is_valid && missing == 0, masking }
    }
}

impl Fit<'_, '_> {
    /// The field at one of the paths that the plan's quick rules read, where the shape can tell.
    #[inline(always)]
    pub fn field<'d>(&self, root: Field<'d>, path: usize) -> Option<Field<'d>> {
        let id = *self.shape.paths.get(path).filter(|id| **id != 0)?;
        let field = root.skip(self.shape.places.get(usize::from(id))?.at as usize);
        // Otherwise it is left over from an earlier record.
        (field.node().place == id).then_some(field)
    }

    /// Takes in what the walk did at each node, or that it showed nothing to learn from.
    #[cold]
    pub fn learn(&mut self, root: Field<'_>, trace: &[Effect]) {
        let Shape { places, effects, credit, .. } = &mut *self.shape;
        *credit -= LOSS;
        for (node, effect) in root.nodes().iter().zip(trace) {
            let place = places.get_mut(usize::from(node.place));
            let Some(number) = place.and_then(|place| place.effects.get_mut(Effect::kind_of(node))) else {
                continue;
            };
            let is_known =
                effects.get(usize::from(*number)).is_some_and(|old| old.flags & Effect::UNKNOWN == 0);
            if !is_known {
                let position = effects.iter().position(|other| other == effect).unwrap_or_else(|| {
                    effects.push(*effect);
                    effects.len() - 1
                });
                *number = position as u16;
            }
        }
    }
}
