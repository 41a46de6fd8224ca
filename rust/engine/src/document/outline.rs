//! A schema as a graph of places, the same for every format, so that paths can be checked before any record comes.

use std::collections::{BTreeMap, BTreeSet};

use super::writer_schema::{PathTags, Tag};
use super::{Replacement, WriterSchema};

/// How often a recursive type is unrolled on one path.
const MAX_TURNS: usize = 3;
const MAX_DEPTH: usize = 24;
const MAX_FIELDS: usize = 20_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Edge<'s> {
    Member(&'s str),
    /// A map's value, under any name.
    AnyMember,
    Element,
    /// Another description of the same field: a union's branch, a `$ref`.
    Same,
}

pub trait Outline {
    fn root(&self) -> usize;
    /// All that a record may be.
    fn roots(&self) -> Vec<usize> {
        vec![self.root()]
    }
    fn edges(&self, place: usize) -> Vec<(Edge<'_>, usize)>;
    fn tags(&self, place: usize) -> &[Tag];
    fn has_tag(&self, place: usize, tag: &str) -> bool {
        self.tags(place).iter().any(|known| known.normal == tag)
    }
    /// Whether it is a string or bytes, which may hold JSON.
    fn is_text(&self, place: usize) -> bool;
    /// Whether it is no primitive to a CEL_FIELD condition, although it may be one value.
    fn evades_conditions(&self, place: usize) -> bool;
    fn aliases(&self, _place: usize) -> &[String] {
        &[]
    }
    /// The field and its type, if it cannot hold the replacement.
    fn refuses(&self, place: usize, replacement: Replacement<'_>) -> Option<String>;
    /// Tags that go by a field's path, such as `$.a.b`, which the graph does not show.
    fn path_tags(&self) -> Option<&PathTags> {
        None
    }
    fn may_tag(&self, tag: &str) -> bool {
        self.path_tags().is_some_and(|tags| tags.mentions(tag))
    }
}

/// A field of a schema. An array adds no step to a path, and `*` is any key of a map.
#[derive(Default)]
pub struct Listed {
    pub path: Vec<String>,
    pub tags: BTreeSet<Tag>,
    pub is_array: bool,
    /// It holds one value of a type that CEL_FIELD conditions test.
    pub is_primitive: bool,
    /// The list stops here, although there are tags further down.
    pub is_cut: bool,
    places: BTreeSet<usize>,
    parent: Option<usize>,
}

fn closure(outline: &dyn Outline, mut places: BTreeSet<usize>, deep: bool) -> BTreeSet<usize> {
    let mut pending: Vec<usize> = places.iter().copied().collect();
    while let Some(place) = pending.pop() {
        let follows = |edge| deep || matches!(edge, Edge::Same | Edge::Element);
        let next =
            outline.edges(place).into_iter().filter(|(edge, next)| follows(*edge) && places.insert(*next));
        pending.extend(next.map(|(_, next)| next));
    }
    places
}

/// Breadth first, so that the limits cut off what is deepest, and in the schema's order. The first is the whole record.
pub fn fields(outline: &dyn Outline) -> Vec<Listed> {
    let places = closure(outline, outline.roots().into_iter().collect(), false);
    let (mut listed, mut at) = (vec![Listed { places, ..Listed::default() }], 0);
    let mut leads_to_tags = BTreeMap::new();
    while let Some(field) = listed.get(at) {
        let (mut members, mut is_array) = (BTreeMap::<&str, BTreeSet<usize>>::new(), false);
        let mut names = Vec::new();
        for (edge, next) in field.places.iter().flat_map(|place| outline.edges(*place)) {
            is_array |= edge == Edge::Element;
            let name = match edge {
                Edge::Member(name) => name,
                Edge::AnyMember => "*",
                Edge::Element | Edge::Same => continue,
            };
            members.entry(name).or_default().insert(next);
            names.push(name);
        }
        let is_primitive = !is_array
            && names.is_empty()
            && !field.places.iter().any(|place| outline.evades_conditions(*place));
        let ancestors = std::iter::successors(Some(field), |each| listed.get(each.parent?));
        let turns = ancestors.filter(|each| each.places == field.places).count();
        let is_past = turns >= MAX_TURNS || field.path.len() >= MAX_DEPTH || listed.len() > MAX_FIELDS;
        let tagged_below = (is_past || turns > 1)
            && *leads_to_tags.entry(field.places.clone()).or_insert_with(|| {
                let below = members.values().flatten().filter(|place| !field.places.contains(place));
                let below = closure(outline, below.copied().collect(), true);
                below.into_iter().any(|place| !outline.tags(place).is_empty())
            });
        let stops = is_past || (turns > 1 && !tagged_below);
        let child = |(name, places): (&str, _)| Listed {
            path: [field.path.clone(), vec![name.into()]].concat(),
            places: closure(outline, places, false),
            parent: Some(at),
            ..Listed::default()
        };
        let children: Vec<_> = names
            .into_iter()
            .filter_map(|name| members.remove_entry(name))
            .filter(|_| !stops)
            .map(child)
            .collect();
        if let Some(field) = listed.get_mut(at) {
            (field.is_array, field.is_primitive, field.is_cut) =
                (is_array, is_primitive, stops && tagged_below);
        }
        listed.extend(children);
        at += 1;
    }
    // A path tag also holds for a property that the schema does not declare.
    for literal in outline.path_tags().into_iter().flat_map(PathTags::literals) {
        let path: Vec<String> = literal.split('.').skip(1).map(String::from).collect();
        if literal.starts_with("$.") && listed.iter().all(|field| field.path != path) {
            listed.push(Listed { path, ..Listed::default() });
        }
    }
    for field in &mut listed {
        let name = field.path.iter().fold("$".to_owned(), |name, step| format!("{name}.{step}"));
        let by_path = outline.path_tags().into_iter().flat_map(|tags| tags.of(&name));
        field.tags =
            field.places.iter().flat_map(|place| outline.tags(*place)).chain(by_path).cloned().collect();
    }
    listed
}

impl WriterSchema {
    pub fn outline(&self) -> Option<&dyn Outline> {
        match self {
            Self::Avro(schema) => Some(schema),
            Self::Protobuf(schema) => Some(schema),
            Self::Json(outline) => Some(&**outline),
            Self::Unusable(_) => None,
        }
    }
}
