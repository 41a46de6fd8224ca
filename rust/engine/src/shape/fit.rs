//! One pass over a record that fits its shape, which answers what the schemas, rules and masks would ask.

use super::{LOSS, MAX_PLACES, Shape};
use crate::document::json::may_hold_fields;
use crate::document::{Field, Kinds, Node};
use crate::mask::{Effect, Hit, is_unavailable};
use crate::schema::Test;

pub struct Fit<'s> {
    shape: &'s mut Shape,
    /// Every simple schema of the plan surely accepts the record.
    pub is_valid: bool,
    pub masking: Masking,
}

#[derive(Clone, Copy)]
pub enum Masking {
    /// What the walk would come to, with `hits`. The numbers have a bit for each mask.
    Known { reached: u64, masked: u64 },
    /// The walk has not yet met some kind of data in some place.
    Unknown,
    /// It depends on more than places and kinds.
    Unusual,
}

/// What one kind of data in one place calls for. Mostly that is nothing.
#[derive(Clone, Copy, Default)]
pub struct Duty {
    /// An object owes each required member, which pays 1. A kind that is not allowed owes 1 that nothing pays.
    /// No name repeats, so the record is valid exactly if nothing is owed in all.
    owes: i16,
    /// A position in the shape's `effects`, and `BUSY`.
    work: u16,
}

/// For each kind, set and unset.
pub type Duties = [Duty; 2 * (Kinds::OBJECT + 1)];

impl Duty {
    /// There are tests, or it is an array, which may be Debezium's placeholder.
    const BUSY: u16 = 1 << 15;

    pub fn all(allowed: Kinds, requires: usize, is_required: bool, has_tests: bool) -> Duties {
        std::array::from_fn(|position| {
            let kind = position / 2;
            let members = if kind == Kinds::OBJECT { requires.min(MAX_PLACES) as i16 } else { 0 };
            Self {
                owes: members + i16::from(!allowed.has(kind)) - i16::from(is_required),
                work: if has_tests || kind == Kinds::ARRAY { Self::BUSY } else { 0 },
            }
        })
    }

    #[inline(always)]
    fn position(node: &Node<'_>) -> usize {
        node.data.kind() * 2 + usize::from(node.unset)
    }
}

/// Apart from the pass, whose variables it would push out of the registers.
#[inline(never)]
fn passes(tests: &[Test], field: Field<'_>) -> bool {
    tests.iter().all(|test| test.surely_holds(field))
}

impl Shape {
    #[inline(never)]
    pub(super) fn fit(&mut self, root: Field<'_>) -> Fit<'_> {
        let (mut owed, mut flags, mut reached, mut masked) = (0_i64, 0, 0, 0);
        let Self { places, effects, hits, .. } = self;
        let (places, mut rest) = (places.as_mut_slice(), root.nodes().iter().enumerate());
        hits.clear();
        while let Some((at, node, work)) = rest.find_map(|(at, node)| {
            let place = places.get_mut(usize::from(node.place))?;
            let &Duty { owes, work } = place.duties.get(Duty::position(node))?;
            (place.at, owed) = (at as u32, owed + i64::from(owes));
            (work != Effect::NONE_NUMBER).then_some((at, node, work))
        }) {
            if work & Duty::BUSY != 0
                && let Some(place) = places.get(usize::from(node.place))
            {
                owed += i64::from(!passes(&place.tests, root.skip(at)));
                if node.data.kind() == Kinds::ARRAY && is_unavailable(root.skip(at)) {
                    flags |= Effect::UNUSUAL;
                }
            }
            if work & !Duty::BUSY != Effect::NONE_NUMBER
                && let Some(effect) = effects.get(usize::from(work & !Duty::BUSY))
            {
                (reached, masked, flags) =
                    (reached | effect.reached, masked | effect.masked, flags | effect.flags);
                if effect.flags & Effect::ENTERS != 0 && node.data.as_bytes().is_some_and(may_hold_fields) {
                    flags |= Effect::UNUSUAL;
                }
                if let Some(mask) = effect.applies {
                    hits.push(Hit { node: at as u32, mask });
                }
            }
        }
        let masking = match flags {
            _ if flags & Effect::UNUSUAL != 0 => Masking::Unusual,
            _ if flags & Effect::UNKNOWN != 0 => Masking::Unknown,
            _ => Masking::Known { reached, masked },
        };
        Fit { shape: self, is_valid: owed == 0, masking }
    }
}

impl Fit<'_> {
    pub fn hits(&self) -> &[Hit] {
        &self.shape.hits
    }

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
            let Some(duty) = place.and_then(|place| place.duties.get_mut(Duty::position(node))) else {
                continue;
            };
            let old = effects.get(usize::from(duty.work & !Duty::BUSY));
            if old.is_some_and(|old| old.flags & Effect::UNKNOWN != 0)
                && effects.len() < usize::from(Duty::BUSY)
            {
                let position = effects.iter().position(|other| other == effect).unwrap_or_else(|| {
                    effects.push(*effect);
                    effects.len() - 1
                });
                duty.work = duty.work & Duty::BUSY | position as u16;
            }
        }
    }
}
