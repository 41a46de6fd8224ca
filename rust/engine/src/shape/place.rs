//! One path of a shape, and how a new one is added.

use std::sync::Arc;

use super::{MAX_PLACES, Shape};
use crate::document::{Kinds, same_name};
use crate::plan::Plan;
use crate::schema::{Simple, Test};

/// 0 is no place.
pub type PlaceId = u16;
pub const ROOT: PlaceId = 1;
/// How much of a member's text is compared at once.
pub const LEAD_BYTES: usize = 32;
const MAX_DEPTH: u8 = 32;
const MAX_NAME_BYTES: usize = 256;

#[derive(Default)]
pub struct Place {
    /// `"name":` as JSON writes it. `lead_bits` has a bit for each of its bytes, or none if it cannot be compared so.
    pub lead: [u8; LEAD_BYTES],
    pub lead_bits: u32,
    /// The child that came first, and the sibling that came next, when it was last seen.
    pub first: PlaceId,
    pub next: PlaceId,
    pub parent: PlaceId,
    /// The object that last had it, and the node that it last was.
    pub seen: u64,
    pub at: u32,
    /// What the plan's simple schemas allow, and how many members they require.
    pub kinds: Kinds,
    pub is_required: bool,
    pub requires: u32,
    pub tests: Vec<Test>,
    /// For each kind of data, a position in the shape's `effects`.
    pub effects: [u16; Kinds::COUNT],
    /// `None` for an array's elements.
    pub name: Option<Box<str>>,
    slot: u32,
    depth: u8,
    /// Sorted by their `sample`.
    children: Vec<(u32, PlaceId)>,
    schemas: Vec<Arc<Simple>>,
}

#[inline(always)]
fn sample(name: Option<&str>) -> u32 {
    let name = name.unwrap_or_default().as_bytes();
    let byte = |at: usize| name.get(at).copied().unwrap_or(0);
    u32::from_le_bytes([name.len() as u8, byte(0), byte(name.len() / 2), byte(name.len().wrapping_sub(1))])
}

impl Place {
    pub fn root(plan: &Plan) -> Self {
        Self::under(plan.rules().filter_map(|rule| rule.simple_schema()))
    }

    fn under<'s>(given: impl Iterator<Item = &'s Arc<Simple>>) -> Self {
        let schemas: Vec<_> =
            given.flat_map(|schema| [schema].into_iter().chain(&schema.also)).cloned().collect();
        let mut required: Vec<_> = schemas.iter().flat_map(|schema| &schema.required).collect();
        required.sort_unstable();
        required.dedup();
        Self {
            kinds: schemas.iter().fold(Kinds::ALL, |kinds, schema| kinds.and(schema.kinds)),
            requires: required.len() as u32,
            tests: schemas.iter().flat_map(|schema| &schema.tests).cloned().collect(),
            schemas,
            ..Self::default()
        }
    }

    fn child(&self, parent: PlaceId, name: Option<&str>, slot: u32) -> Self {
        let mut child = Self {
            is_required: self
                .schemas
                .iter()
                .flat_map(|it| &it.required)
                .any(|required| Some(&**required) == name),
            name: name.map(Box::from),
            parent,
            slot,
            depth: self.depth + 1,
            ..Self::under(self.schemas.iter().filter_map(|schema| schema.below(name)))
        };
        let plain = name.filter(|name| !name.contains(|it| matches!(it, '"' | '\\' | ..' ')));
        if let Some(lead) = plain.map(|name| format!("\"{name}\":"))
            && let Some(room) = child.lead.get_mut(..lead.len())
        {
            room.copy_from_slice(lead.as_bytes());
            child.lead_bits = u32::MAX >> (LEAD_BYTES - lead.len());
        }
        child
    }

    #[inline(always)]
    pub fn is(&self, name: Option<&str>, slot: u32) -> bool {
        self.slot == slot
            && match (&self.name, name) {
                (Some(own), Some(name)) => same_name(own, name),
                (own, name) => own.is_none() && name.is_none() && self.parent != 0,
            }
    }
}

impl Shape {
    #[inline(always)]
    fn alike(&self, parent: PlaceId, name: Option<&str>) -> impl Iterator<Item = (PlaceId, &Place)> {
        let children = self.places.get(usize::from(parent)).map_or(&[][..], |parent| &parent.children);
        let wanted = sample(name);
        let alike = children.iter().skip(children.partition_point(|(own, _)| *own < wanted));
        let ids = alike.take_while(move |(own, _)| *own == wanted);
        ids.filter_map(|(_, id)| Some((*id, self.places.get(usize::from(*id))?)))
    }

    pub(super) fn members_named(&self, parent: PlaceId, name: &str) -> impl Iterator<Item = PlaceId> {
        self.alike(parent, Some(name))
            .filter(move |(_, it)| it.name.as_deref() == Some(name))
            .map(|(id, _)| id)
    }

    /// The child that a wrong guess should have been. It becomes the guess after the sibling `before`.
    #[inline]
    pub(super) fn find_or_add(
        &mut self,
        parent: PlaceId,
        before: Option<PlaceId>,
        name: Option<&str>,
        slot: u32,
    ) -> Option<PlaceId> {
        let known = self.alike(parent, name).find(|(_, place)| place.is(name, slot)).map(|(id, _)| id);
        let id = known.or_else(|| self.add(parent, name, slot))?;
        match before {
            Some(before) => self.places.get_mut(usize::from(before))?.next = id,
            None => self.places.get_mut(usize::from(parent))?.first = id,
        }
        Some(id)
    }

    #[cold]
    fn add(&mut self, parent: PlaceId, name: Option<&str>, slot: u32) -> Option<PlaceId> {
        let id = self.places.len();
        let holder = self.places.get_mut(usize::from(parent))?;
        if id >= MAX_PLACES
            || holder.depth == MAX_DEPTH
            || name.is_some_and(|name| name.len() > MAX_NAME_BYTES)
        {
            return None;
        }
        let (child, own) = (holder.child(parent, name, slot), sample(name));
        holder
            .children
            .insert(holder.children.partition_point(|(other, _)| *other < own), (own, id as PlaceId));
        self.places.push(child);
        Some(id as PlaceId)
    }
}
