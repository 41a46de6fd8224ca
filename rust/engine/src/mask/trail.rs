//! A path, part of the way down a record.

use super::place::Place;
use super::{Mask, Selector, Step};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The mask applies where the trail arrives.
    Masks,
    /// The mask's `when` is false, so what it names passes its own policy's `keep`.
    Passes,
    /// As `Passes`, but because an earlier route has applied the mask.
    Passed,
    /// One of the paths of `keep`.
    Keeps,
    /// Follows every field that its `keep` has not listed yet.
    Otherwise,
    /// Follows every field, to find an `Any` in which the mask's tag may be.
    Seeks,
    /// It has nothing more to do.
    Spent,
}

#[derive(Clone, Copy)]
pub struct Trail<'a> {
    /// The steps that are left. Once there are none, it covers all below.
    pub steps: &'a [Step],
    pub mask: &'a Mask,
    /// Of the mask among those of the part.
    pub position: u32,
    pub role: Role,
    /// The path spells out the field that it is at, rather than passing by.
    pub named: bool,
    /// Some step has named a field. Only such a mask makes up for a field's absence from `keep`.
    pub specific: bool,
}

/// How a child is reached from its parent.
#[derive(Clone, Copy)]
pub enum Key<'k> {
    Member { name: &'k str, aliases: &'k [String] },
    Element(usize),
}

impl Key<'_> {
    #[inline(always)]
    fn is_selected_by(self, step: &Step) -> bool {
        match (step, self) {
            (Step::Name(wanted), Self::Member { name, aliases }) => {
                wanted == name || aliases.contains(wanted)
            }
            (Step::Index(wanted), Self::Element(position)) => *wanted == position,
            _ => *step == Step::Every,
        }
    }
}

impl<'a> Trail<'a> {
    /// Whether the path spells out a way further down.
    #[inline]
    pub fn is_anchored(&self) -> bool {
        self.role != Role::Spent && self.steps.first().is_some_and(|step| *step != Step::Anywhere)
    }

    /// Whether the policy says that the field at hand has fields of its own.
    #[inline]
    pub fn names_way_in(&self) -> bool {
        self.named && self.is_anchored()
    }

    /// A tag says by itself where it is, with or without an envelope.
    #[inline]
    pub fn starts_at_row(&self) -> bool {
        self.mask.from_row && !matches!(self.mask.selector, Selector::Tag(_))
    }

    #[inline(always)]
    pub fn has_arrived(&self, place: &Place<'_>) -> bool {
        self.steps.is_empty()
            && (place.zone.is_of_row() || !self.starts_at_row() || !place.typed.field.is_container())
    }

    /// Gives what it becomes at a child: nothing, or one trail, or two.
    #[inline(always)]
    pub fn follow(self, key: Key<'_>, mut add: impl FnMut(Self)) {
        let is_element = matches!(key, Key::Element(_));
        let past = |step: &Step, steps| {
            let named = is_element || *step != Step::Every;
            Self { steps, named, specific: self.specific || matches!(step, Step::Name(_)), ..self }
        };
        match (self.steps, key) {
            _ if self.role == Role::Spent => {}
            ([], _) => add(Self { named: self.named && is_element, ..self }),
            ([Step::Anywhere, step, rest @ ..], _) => {
                if key.is_selected_by(step) {
                    add(past(step, rest));
                }
                add(self);
            }
            ([step @ Step::Name(_), rest @ ..], Key::Element(position)) => {
                if step.position() == Some(position) {
                    add(past(step, rest));
                }
                add(self);
            }
            ([step, rest @ ..], _) if key.is_selected_by(step) => add(past(step, rest)),
            _ => {}
        }
    }

    /// `..a..b` meets one field by several ways, and their number would double with each step.
    #[inline]
    pub fn repeats(&self, earlier: &[Self]) -> bool {
        let mut alike = earlier.iter().rev().take_while(|other| other.position == self.position);
        !self.steps.is_empty() && alike.any(|other| std::ptr::eq(other.steps, self.steps))
    }
}
