//! An Avro schema as two tables. It is as lenient as the registry: names and defaults are not validated.

use std::collections::HashMap;

use serde_json::Value;

use crate::contract::{Annotations, Contract, Declared};
use crate::document::outline::{Edge, Outline};
use crate::document::writer_schema::{PathTags, SchemaSource, Tag, Tags, confluent_tags, inline_tags};
use crate::document::{Meaning, Replacement};

pub const ROOT: usize = 0;

/// One use of a type: the root, a field, an array's items, a map's values or a union's branch.
#[derive(Default)]
pub struct Slot {
    pub kind: usize,
    /// The record and field that it belongs to.
    pub label: String,
    pub tags: Tags,
    pub aliases: Vec<String>,
    pub meaning: Meaning<'static>,
    pub default: Option<Value>,
    /// It is an element or a map's value, so it can be left out.
    pub removable: bool,
    /// Of a record's field.
    pub(crate) declared: Option<Box<Declared>>,
}

#[derive(Default)]
pub enum Type {
    #[default]
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Bytes,
    String,
    Fixed(usize),
    Date,
    /// The nanoseconds in one unit.
    Timestamp(i64),
    TextUuid,
    FixedUuid,
    Decimal {
        scale: u32,
        precision: u64,
        fixed: Option<usize>,
    },
    Enum {
        symbols: Vec<Box<str>>,
        default: usize,
    },
    Array(usize),
    Map(usize),
    Union(Vec<usize>),
    Record(Vec<(Box<str>, usize)>),
}

#[derive(Default)]
pub struct Schema {
    pub slots: Vec<Slot>,
    types: Vec<Type>,
    pub has_aliases: bool,
    /// The whole schema is `"bytes"`.
    pub is_bare_bytes: bool,
    pub(crate) contract: Box<Contract>,
}

impl Schema {
    pub fn parse(source: &SchemaSource, path_tags: &PathTags) -> Result<Self, String> {
        let mut parser = Parser {
            schema: Self { slots: vec![Slot::default()], ..Self::default() },
            named: HashMap::new(),
            type_tags: HashMap::new(),
            path_tags,
        };
        let mut root = Slot::default();
        for text in source.references.iter().map(|(_, text)| text).chain([&source.text]) {
            let definition = serde_json::from_str(text).map_err(|error| error.to_string())?;
            parser.slot(&definition, "", Slot { label: "$".into(), ..Slot::default() })?;
            root = parser.schema.slots.pop().unwrap_or_default();
        }
        let mut schema = parser.schema;
        // A key is often one tagged string. A tag on the outermost record describes the topic, not its fields.
        let is_record = |kind: usize| matches!(schema.types.get(kind), Some(Type::Record(_)));
        match schema.types.get(root.kind) {
            Some(Type::Record(_)) => root.tags.clear(),
            Some(Type::Union(branches)) => {
                let others =
                    branches.iter().filter_map(|id| schema.slots.get(*id)).filter(|it| !is_record(it.kind));
                root.tags = others.flat_map(|branch| branch.tags.clone()).collect();
            }
            kind => schema.is_bare_bytes = matches!(kind, Some(Type::Bytes)),
        }
        schema.slots.splice(..1, [root]);
        schema.has_aliases = schema.slots.iter().any(|slot| !slot.aliases.is_empty());
        *schema.contract = Contract::compile(source, &Annotations::of_json(source));
        Ok(schema)
    }

    #[inline(always)]
    pub fn type_of(&self, slot: usize) -> &Type {
        static NULL: Type = Type::Null;
        self.slots.get(slot).and_then(|slot| self.types.get(slot.kind)).unwrap_or(&NULL)
    }

    pub fn describe(&self, slot: usize) -> String {
        format!("{} ({})", self.slots.get(slot).map_or("", |slot| &slot.label), self.type_name(slot))
    }

    fn type_name(&self, slot: usize) -> String {
        match self.type_of(slot) {
            Type::Null => "null",
            Type::Boolean => "boolean",
            Type::Int => "int",
            Type::Long => "long",
            Type::Float => "float",
            Type::Double => "double",
            Type::Bytes => "bytes",
            Type::String => "string",
            Type::Fixed(_) => "fixed",
            Type::Date => "date",
            Type::Timestamp(_) => "timestamp",
            Type::TextUuid | Type::FixedUuid => "uuid",
            Type::Decimal { .. } => "decimal",
            Type::Enum { .. } => "enum",
            Type::Array(_) => "array",
            Type::Map(_) => "map",
            Type::Record(_) => "record",
            Type::Union(branches) => {
                return branches
                    .iter()
                    .map(|branch| self.type_name(*branch))
                    .collect::<Vec<_>>()
                    .join(" or ");
            }
        }
        .into()
    }
}

struct Parser<'t> {
    schema: Schema,
    named: HashMap<String, usize>,
    /// What is written beside a named type holds for each use of it.
    type_tags: HashMap<usize, Tags>,
    path_tags: &'t PathTags,
}

impl Parser<'_> {
    fn push(&mut self, kind: Type) -> usize {
        self.schema.types.push(kind);
        self.schema.types.len() - 1
    }

    fn slot(&mut self, definition: &Value, namespace: &str, mut slot: Slot) -> Result<usize, String> {
        slot.kind = self.kind(definition, namespace, &slot.label)?;
        // Tags are also written beside the type, as in {"type": "string", "gdpr": "email"}.
        for beside in std::iter::successors(Some(definition), |outer| outer.get("type")) {
            slot.tags.extend(inline_tags(beside));
            if let Some(name) = beside.get("connect.name").and_then(Value::as_str) {
                slot.meaning = Meaning::named(name);
            }
        }
        slot.tags.extend(self.type_tags.get(&slot.kind).into_iter().flatten().cloned());
        if let Some(Type::Union(branches)) = self.schema.types.get(slot.kind) {
            slot.tags.extend(branches.iter().flat_map(|branch| self.schema.tags(*branch)).cloned());
        }
        self.schema.slots.push(slot);
        Ok(self.schema.slots.len() - 1)
    }

    fn kind(&mut self, definition: &Value, namespace: &str, label: &str) -> Result<usize, String> {
        let inner = |removable| Slot { label: label.into(), removable, ..Slot::default() };
        let part =
            |name: &str| definition.get(name).ok_or_else(|| format!("{label}: a type lacks \"{name}\""));
        let name = match definition {
            Value::String(name) => name,
            Value::Array(branches) => {
                let branches = branches
                    .iter()
                    .map(|branch| self.slot(branch, namespace, inner(false)))
                    .collect::<Result<Vec<_>, _>>()?;
                if branches.iter().any(|branch| matches!(self.schema.type_of(*branch), Type::Union(_))) {
                    return Err(format!("{label}: a union holds a union"));
                }
                return Ok(self.push(Type::Union(branches)));
            }
            _ => match part("type")? {
                Value::String(name) => name,
                nested => return self.kind(nested, namespace, label),
            },
        };
        let number = |name: &str| {
            definition.get(name).and_then(|number| number.as_u64().or_else(|| number.as_str()?.parse().ok()))
        };
        let size =
            number("size").map(|size| size as usize).filter(|size| *size <= crate::limits::MAX_PART_BYTES);
        let logical = definition.get("logicalType").and_then(Value::as_str).unwrap_or("");
        let is_complex = definition.is_object();
        let kind = match (name.as_str(), logical.trim_start_matches("local-")) {
            ("int", "date") => Type::Date,
            ("long", "timestamp-millis") => Type::Timestamp(1_000_000),
            ("long", "timestamp-micros") => Type::Timestamp(1_000),
            ("long", "timestamp-nanos") => Type::Timestamp(1),
            ("string", "uuid") => Type::TextUuid,
            ("fixed", "uuid") if size == Some(16) => Type::FixedUuid,
            ("bytes" | "fixed", "decimal") if number("scale").unwrap_or(0) <= 300 => Type::Decimal {
                scale: number("scale").unwrap_or(0) as u32,
                precision: number("precision").unwrap_or(u64::MAX),
                fixed: size.filter(|_| name == "fixed"),
            },
            ("null", _) => Type::Null,
            ("boolean", _) => Type::Boolean,
            ("int", _) => Type::Int,
            ("long", _) => Type::Long,
            ("float", _) => Type::Float,
            ("double", _) => Type::Double,
            ("bytes", _) => Type::Bytes,
            ("string", _) => Type::String,
            ("fixed", _) if is_complex => {
                Type::Fixed(size.ok_or_else(|| format!("{label}: a fixed needs a size"))?)
            }
            ("array", _) if is_complex => Type::Array(self.slot(part("items")?, namespace, inner(true))?),
            ("map", _) if is_complex => Type::Map(self.slot(part("values")?, namespace, inner(true))?),
            ("enum", _) if is_complex => {
                let symbols = part("symbols")?.as_array().map_or(&[][..], Vec::as_slice);
                let default =
                    symbols.iter().position(|symbol| Some(symbol) == definition.get("default")).unwrap_or(0);
                Type::Enum {
                    symbols: symbols.iter().map(|symbol| symbol.as_str().unwrap_or("").into()).collect(),
                    default,
                }
            }
            ("record" | "error", _) if is_complex => return self.record(definition, namespace),
            _ => {
                let known = self.named.get(&format!("{namespace}.{name}")).or_else(|| self.named.get(name));
                return known.copied().ok_or_else(|| format!("{label}: unknown type \"{name}\""));
            }
        };
        let id = self.push(kind);
        if matches!(name.as_str(), "fixed" | "enum") {
            self.define(full_name(definition, namespace), definition, id);
        }
        Ok(id)
    }

    fn define(&mut self, name: String, definition: &Value, id: usize) {
        let mut tags = inline_tags(definition);
        tags.extend(self.path_tags.of_type(&name).cloned());
        self.type_tags.insert(id, tags);
        self.named.insert(name, id);
    }

    fn record(&mut self, definition: &Value, namespace: &str) -> Result<usize, String> {
        let (name, id) = (full_name(definition, namespace), self.push(Type::Null));
        self.define(name.clone(), definition, id);
        let (namespace, short_name) = name.rsplit_once('.').unwrap_or(("", &name));
        let mut fields = Vec::new();
        for field in definition
            .get("fields")
            .and_then(Value::as_array)
            .ok_or_else(|| format!("{name} has no fields"))?
        {
            let (field_name, kind) = field
                .get("name")
                .and_then(Value::as_str)
                .zip(field.get("type"))
                .ok_or_else(|| format!("a field of {name} lacks a name or type"))?;
            let full_name = format!("{name}.{field_name}");
            let by_path: Tags = self.path_tags.of(&full_name).cloned().collect();
            let aliases = field.get("aliases").and_then(Value::as_array).into_iter().flatten();
            let slot = Slot {
                label: format!("{short_name}.{field_name}"),
                aliases: aliases.filter_map(Value::as_str).map(String::from).collect(),
                declared: Some(
                    Declared::new(&full_name, confluent_tags(field).chain(by_path.clone())).into(),
                ),
                tags: [inline_tags(field), by_path].concat(),
                default: field.get("default").cloned(),
                ..Slot::default()
            };
            fields.push((field_name.into(), self.slot(kind, namespace, slot)?));
        }
        if let Some(placeholder) = self.schema.types.get_mut(id) {
            *placeholder = Type::Record(fields);
        }
        Ok(id)
    }
}

fn full_name(definition: &Value, enclosing: &str) -> String {
    let text = |name| definition.get(name).and_then(Value::as_str);
    let (name, namespace) = (text("name").unwrap_or(""), text("namespace").unwrap_or(enclosing));
    if name.contains('.') || namespace.is_empty() { name.into() } else { format!("{namespace}.{name}") }
}

impl Outline for Schema {
    fn root(&self) -> usize {
        ROOT
    }

    fn edges(&self, slot: usize) -> Vec<(Edge<'_>, usize)> {
        match self.type_of(slot) {
            Type::Array(items) => vec![(Edge::Element, *items)],
            Type::Map(values) => vec![(Edge::AnyMember, *values)],
            Type::Union(branches) => branches.iter().map(|branch| (Edge::Same, *branch)).collect(),
            Type::Record(fields) => fields.iter().map(|(name, field)| (Edge::Member(name), *field)).collect(),
            _ => Vec::new(),
        }
    }

    fn tags(&self, slot: usize) -> &[Tag] {
        self.slots.get(slot).map_or(&[], |slot| &slot.tags)
    }

    fn is_text(&self, slot: usize) -> bool {
        matches!(self.type_of(slot), Type::String | Type::Bytes)
    }

    fn evades_conditions(&self, slot: usize) -> bool {
        matches!(
            self.type_of(slot),
            Type::Enum { .. } | Type::Fixed(_) | Type::FixedUuid | Type::Decimal { fixed: Some(_), .. }
        )
    }

    fn aliases(&self, slot: usize) -> &[String] {
        self.slots.get(slot).map_or(&[], |slot| &slot.aliases)
    }

    fn refuses(&self, slot: usize, replacement: Replacement<'_>) -> Option<String> {
        let fits = match (replacement, self.type_of(slot)) {
            (Replacement::Remove, _) if self.slots.get(slot)?.removable => true,
            // A null is never masked, and `partial` keeps a length.
            (Replacement::Blank, _) | (_, Type::Null) | (Replacement::Text(_), Type::Fixed(_)) => true,
            _ => self.replace(slot, replacement, &mut Vec::new()).is_some(),
        };
        (!fits).then(|| self.describe(slot))
    }
}
