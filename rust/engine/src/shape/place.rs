//! One path of a shape, and how a new one is added.

use std::sync::Arc;

use super::fit::{Duties, Duty};
use super::json::Lead;
use super::{MAX_PLACES, Shape};
use crate::document::{Kinds, same_name};
use crate::plan::Plan;
use crate::schema::{Simple, Test};

/// 0 is no place.
pub type PlaceId = u16;
pub const ROOT: PlaceId = 1;
const MAX_DEPTH: u8 = 32;
const MAX_NAME_BYTES: usize = 256;

// Each node's place is found from the one before, and a shift is quicker than a multiplication.
const _: () = assert!(size_of::<Place>() <= 256);

#[derive(Default)]
#[repr(align(256))]
pub struct Place {
    pub lead: Lead,
    /// Guesses, from when it was last seen. In JSON they are its first child and its next sibling.
    pub first: PlaceId,
    pub next: PlaceId,
    pub slot: u32,
    pub depth: u8,
    /// The object that last had it, and the node that it last was.
    pub seen: u64,
    pub at: u32,
    pub duties: Duties,
    pub tests: Box<[Test]>,
    /// `None` for an array's elements.
    pub name: Option<Box<str>>,
    /// Sorted by their `sample`.
    children: Vec<(u32, PlaceId)>,
    schemas: Box<[Arc<Simple>]>,
}

#[inline(always)]
fn sample(name: Option<&str>) -> u32 {
    let name = name.unwrap_or_default().as_bytes();
    let byte = |at: usize| name.get(at).copied().unwrap_or(0);
    u32::from_le_bytes([name.len() as u8, byte(0), byte(name.len() / 2), byte(name.len().wrapping_sub(1))])
}

impl Place {
    pub fn root(plan: &Plan) -> Self {
        Self::under(plan.rules().filter_map(|rule| rule.simple_schema()), false)
    }

    fn under<'s>(given: impl Iterator<Item = &'s Arc<Simple>>, is_required: bool) -> Self {
        let schemas: Box<[_]> =
            given.flat_map(|schema| [schema].into_iter().chain(&schema.also)).cloned().collect();
        let mut required: Vec<_> = schemas.iter().flat_map(|schema| &schema.required).collect();
        required.sort_unstable();
        required.dedup();
        let kinds = schemas.iter().fold(Kinds::ALL, |kinds, schema| kinds.and(schema.kinds));
        let tests: Box<[_]> = schemas.iter().flat_map(|schema| &schema.tests).cloned().collect();
        let duties = Duty::all(kinds, required.len(), is_required, !tests.is_empty());
        Self { duties, tests, schemas, ..Self::default() }
    }

    fn child(&self, name: Option<&str>, slot: u32) -> Self {
        let is_required =
            self.schemas.iter().flat_map(|it| &it.required).any(|required| Some(&**required) == name);
        Self {
            name: name.map(Box::from),
            slot,
            depth: self.depth + 1,
            ..Self::under(self.schemas.iter().filter_map(|schema| schema.below(name)), is_required)
        }
    }

    #[inline(always)]
    pub fn is(&self, name: Option<&str>, slot: u32) -> bool {
        self.slot == slot
            && match (&self.name, name) {
                (Some(own), Some(name)) => same_name(own, name),
                (own, name) => own.is_none() && name.is_none() && self.depth != 0,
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

    #[inline]
    pub(super) fn find_or_add(&mut self, parent: PlaceId, name: Option<&str>, slot: u32) -> Option<PlaceId> {
        let known = self.alike(parent, name).find(|(_, place)| place.is(name, slot)).map(|(id, _)| id);
        known.or_else(|| self.add(parent, name, slot))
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
        let (child, own) = (holder.child(name, slot), sample(name));
        holder
            .children
            .insert(holder.children.partition_point(|(other, _)| *other < own), (own, id as PlaceId));
        self.places.push(child);
        Some(id as PlaceId)
    }
}
