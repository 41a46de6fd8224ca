//! A registered JSON Schema: which fields it tags, and whether it still accepts a masked record.

use std::collections::HashMap;
use std::sync::Arc;

use bumpalo::Bump;
use referencing::{Draft, Registry};
use regex::Regex;
use serde_json::Value;

use super::outline::{Edge, Outline};
use super::writer_schema::{PathTags, SchemaSource, Tag, Tags, confluent_tags, inline_tags};
use super::{Data, Field, Replacement, json};
use crate::contract::{Annotations, Contract, Keywords};
use crate::schema::{Files, Resolver, Schema};

pub(crate) const ROOT: usize = 0;
/// What a schema with no `$id` is relative to.
const ORIGIN: &str = "registry:///";

type Scope<'s, 'd> = (&'s referencing::Resolver<'d>, Draft);

#[derive(Default)]
pub(crate) struct Place {
    name: String,
    tags: Tags,
    pub types: Vec<String>,
    pub properties: HashMap<String, usize>,
    /// A pattern that cannot be compiled is taken to match, so that its tags are not lost.
    patterns: Vec<(Option<Regex>, usize)>,
    other_members: Vec<usize>,
    elements: Vec<usize>,
    /// Every branch counts: a tag in one that the record does not take costs a needless mask, not a leak.
    same: Vec<usize>,
    pub keywords: Keywords,
}

pub struct JsonOutline {
    pub(crate) places: Vec<Place>,
    pub(crate) path_tags: PathTags,
    pub(crate) contract: Contract,
    validator: Schema,
}

#[derive(Default)]
struct Builder {
    places: Vec<Place>,
    seen: HashMap<*const Value, usize>,
    /// Gives the schema and all that it refers to. It is set only where a condition is for fields.
    documents: Option<Resolver>,
}

/// The referenced document at a URI: the one with that `$id` or name, or else the only one whose name ends alike.
fn document<'d>(documents: &'d [(String, Value)], uri: &str) -> Result<&'d Value, String> {
    let path = uri.strip_prefix(ORIGIN).unwrap_or(uri);
    let likeness = |(name, document): &(String, Value)| {
        let name = name.trim_start_matches("./").trim_start_matches("../").trim_end_matches('#');
        let id = document.get("$id").and_then(Value::as_str).map(|id| id.trim_end_matches('#'));
        let is_longer =
            |long: &str, short: &str| long.strip_suffix(short).is_some_and(|rest| rest.ends_with('/'));
        match () {
            () if name == path || id == Some(path) => Some(usize::MAX),
            () if is_longer(path, name) => Some(name.len()),
            () => is_longer(name, path).then_some(0),
        }
    };
    let best = documents.iter().filter_map(likeness).max();
    let mut found = documents.iter().filter(|each| best.is_some() && likeness(each) == best);
    let (_, first) = found.next().ok_or("the registry lists no such reference")?;
    if found.all(|(_, other)| other == first) {
        Ok(first)
    } else {
        Err("several references have that name".into())
    }
}

impl Builder {
    /// `scope` has the base URI of what holds the schema.
    fn add_inner<'d>(
        &mut self,
        schema: &'d Value,
        scope: Scope<'_, 'd>,
        name: &str,
    ) -> Result<usize, String> {
        let draft = scope.1.detect(schema);
        let resolver =
            scope.0.in_subresource(draft.create_resource_ref(schema)).map_err(|error| error.to_string())?;
        self.add(schema, (&resolver, draft), name)
    }

    fn add<'d>(&mut self, schema: &'d Value, within: Scope<'_, 'd>, name: &str) -> Result<usize, String> {
        let id = self.places.len();
        if let Some(known) = self.seen.get(&std::ptr::from_ref(schema)) {
            return Ok(*known);
        }
        self.seen.insert(schema, id);
        self.places.push(Place::default());
        let one_or_many =
            |value: &'d Value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let members = |value: &'d Value| value.as_object().into_iter().flatten();
        let mut place = Place { name: name.into(), tags: inline_tags(schema), ..Place::default() };
        place.keywords.is_enum = schema.get("enum").or_else(|| schema.get("const")).is_some();
        for (keyword, value) in members(schema) {
            let (list, schemas): (_, Vec<&Value>) = match keyword.as_str() {
                "allOf" | "anyOf" | "oneOf" | "then" | "else" => {
                    (&mut place.same, one_or_many(value).iter().collect())
                }
                "dependencies" | "dependentSchemas" => {
                    (&mut place.same, members(value).map(|(_, schema)| schema).collect())
                }
                "items" | "prefixItems" | "additionalItems" | "unevaluatedItems" | "contains" => {
                    (&mut place.elements, one_or_many(value).iter().collect())
                }
                "additionalProperties" | "unevaluatedProperties" => (&mut place.other_members, vec![value]),
                _ => continue,
            };
            for inner in schemas.into_iter().filter(|inner| inner.is_object()) {
                list.push(self.add_inner(inner, within, name)?);
            }
        }
        place.types = schema
            .get("type")
            .map_or(&[][..], one_or_many)
            .iter()
            .filter_map(Value::as_str)
            .map(String::from)
            .collect();
        for (property, inner) in schema.get("properties").into_iter().flat_map(members) {
            place.properties.insert(property.clone(), self.add_inner(inner, within, property)?);
        }
        for (pattern, inner) in schema.get("patternProperties").into_iter().flat_map(members) {
            place.patterns.push((Regex::new(pattern).ok(), self.add_inner(inner, within, name)?));
        }
        for reference in ["$ref", "$dynamicRef", "$recursiveRef"]
            .iter()
            .filter_map(|keyword| schema.get(keyword)?.as_str())
        {
            if !reference.contains("json-schema.org/") {
                let found =
                    within.0.lookup(reference).map_err(|_| format!("\"{reference}\" refers to nothing"))?;
                let (target, resolver, draft) = found.into_inner();
                // A lookup has applied the target's own id, unless that is a document which was found by its name.
                let is_absolute =
                    target.get("$id").and_then(Value::as_str).is_some_and(|id| id.contains("://"));
                let add = if is_absolute { Self::add_inner } else { Self::add };
                let target = add(self, target, (&resolver, draft), name)?;
                place.same.push(target);
                place.keywords.reference.get_or_insert(target);
            }
        }
        if let Some(documents) = &self.documents {
            let place_of = |inner: &Value| self.seen.get(&std::ptr::from_ref(inner)).copied();
            place.keywords.tags = confluent_tags(schema).map(|tag| tag.written).collect();
            place.keywords.items = schema.get("items").and_then(place_of);
            place.keywords.read_branches(schema, within.0, documents, place_of);
        }
        if let Some(slot) = self.places.get_mut(id) {
            *slot = place;
        }
        Ok(id)
    }
}

impl JsonOutline {
    pub fn parse(source: &SchemaSource, path_tags: PathTags) -> Result<Self, String> {
        let parse = |text: &str| {
            let mut schema: Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
            // The registry's default.
            schema.as_object_mut().map(|schema| {
                schema.entry("$schema").or_insert("http://json-schema.org/draft-07/schema#".into())
            });
            Ok::<_, String>(schema)
        };
        let documents: Vec<_> = source
            .references
            .iter()
            .map(|(name, text)| Ok((name.clone(), parse(text)?)))
            .collect::<Result<_, String>>()?;
        let root = parse(&source.text)?;
        let resolver: Resolver = Arc::new(move |uri: &str| document(&documents, uri).cloned());
        let base = format!("{ORIGIN}schema");
        let validator =
            Schema::compile(&root, &base, false, resolver.clone()).map_err(|error| error.message)?;
        let registry = Registry::new().retriever(Files::new(resolver.clone())).add(&base, &root);
        let registry = registry.and_then(|registry| registry.prepare()).map_err(|error| error.to_string())?;
        let scope = registry.resolver(referencing::uri::from_str(&base).map_err(|error| error.to_string())?);
        let contract = Contract::compile(source, &Annotations::of_json(source));
        let documents = contract.tests_fields().then(|| -> Resolver {
            let own = [("schema".to_owned(), root.clone())];
            Arc::new(move |uri| resolver(uri).or_else(|_| document(&own, uri).cloned()))
        });
        let mut builder = Builder { documents, ..Builder::default() };
        builder.add_inner(&root, (&scope, Draft::Draft7), "$")?;
        Ok(Self { places: builder.places, path_tags, contract, validator })
    }

    pub fn tagged<'a>(&self, root: Field<'a>, tag: &str, found: &mut impl Extend<Field<'a>>) {
        self.visit(root, vec![ROOT], self.path_tags.mentions(tag).then_some("$"), tag, found);
    }

    fn visit<'a>(
        &self,
        field: Field<'a>,
        mut ids: Vec<usize>,
        path: Option<&str>,
        tag: &str,
        found: &mut impl Extend<Field<'a>>,
    ) {
        let mut places = Vec::new();
        while let Some(place) = ids.get(places.len()).and_then(|id| self.places.get(*id)) {
            for same in &place.same {
                if !ids.contains(same) {
                    ids.push(*same);
                }
            }
            places.push(place);
        }
        let by_path = path.into_iter().flat_map(|path| self.path_tags.of(path));
        if places.iter().flat_map(|place| &place.tags).chain(by_path).any(|known| known.normal == tag) {
            return found.extend([field]);
        }
        let is_array = matches!(field.data(), Data::Array { .. });
        for child in field.children() {
            let mut below = Vec::new();
            for place in &places {
                let patterns = place.patterns.iter().filter(|(pattern, _)| {
                    pattern.as_ref().is_none_or(|pattern| pattern.is_match(child.name()))
                });
                let named: Vec<_> = place
                    .properties
                    .get(child.name())
                    .into_iter()
                    .chain(patterns.map(|(_, id)| id))
                    .copied()
                    .collect();
                below.extend(if is_array {
                    &place.elements
                } else if named.is_empty() {
                    &place.other_members
                } else {
                    &named
                });
            }
            below.sort_unstable();
            below.dedup();
            let path =
                path.map(|path| if is_array { path.to_owned() } else { format!("{path}.{}", child.name()) });
            if !below.is_empty() || path.is_some() {
                self.visit(child, below, path.as_deref(), tag, found);
            }
        }
    }

    /// Why the schema rejects `masked`, unless it rejected the original too.
    pub fn broken_by(&self, original: Field<'_>, masked: &[u8]) -> Option<String> {
        let (arena, mut nodes) = (Bump::new(), Vec::new());
        if let Err(cause) = json::decode(masked, &arena, &mut nodes) {
            return Some(cause.to_string());
        }
        let masked = Field::root(&nodes);
        match self.validator.accepts(masked) {
            Err(over_budget) => Some(over_budget.into()),
            Ok(true) => None,
            Ok(false) => {
                (self.validator.accepts(original) != Ok(false)).then(|| self.validator.explain(masked))
            }
        }
    }
}

impl Outline for JsonOutline {
    fn root(&self) -> usize {
        ROOT
    }

    fn edges(&self, id: usize) -> Vec<(Edge<'_>, usize)> {
        let Some(place) = self.places.get(id) else { return Vec::new() };
        let any = place.other_members.iter().chain(place.patterns.iter().map(|(_, id)| id));
        let mut edges: Vec<_> = place.properties.iter().map(|(name, id)| (Edge::Member(name), *id)).collect();
        edges.sort_unstable_by_key(|(_, id)| *id);
        edges.extend(any.map(|id| (Edge::AnyMember, *id)));
        edges.extend(place.elements.iter().map(|id| (Edge::Element, *id)));
        edges.extend(place.same.iter().map(|id| (Edge::Same, *id)));
        // An object that declares nothing may hold anything.
        if edges.is_empty() && place.types.iter().any(|kind| kind == "object") {
            edges.push((Edge::AnyMember, id));
        }
        edges
    }

    fn tags(&self, id: usize) -> &[Tag] {
        self.places.get(id).map_or(&[], |place| &place.tags)
    }

    fn is_text(&self, id: usize) -> bool {
        self.places.get(id).is_some_and(|place| place.types.iter().any(|kind| kind == "string"))
    }

    fn evades_conditions(&self, id: usize) -> bool {
        self.places.get(id).is_some_and(|place| place.keywords.is_enum)
    }

    fn path_tags(&self) -> Option<&PathTags> {
        Some(&self.path_tags)
    }

    fn refuses(&self, id: usize, replacement: Replacement<'_>) -> Option<String> {
        let place = self.places.get(id).filter(|place| !place.types.is_empty() && place.types != ["null"])?;
        let fitting: &[&str] = match &*replacement.as_json()? {
            Value::Null => &["null"],
            Value::Bool(_) => &["boolean"],
            Value::Number(number) if number.is_f64() => &["number"],
            Value::Number(_) => &["number", "integer"],
            Value::String(_) => &["string"],
            Value::Array(_) => &["array"],
            Value::Object(_) => &["object"],
        };
        (!place.types.iter().any(|kind| fitting.contains(&kind.as_str())))
            .then(|| format!("{} ({})", place.name, place.types.join(" or ")))
    }
}
