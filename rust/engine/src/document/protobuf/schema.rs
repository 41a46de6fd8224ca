//! Protobuf descriptors as two tables, made for the decoder.

use std::collections::HashMap;

use prost_reflect::{Cardinality, DynamicMessage, FieldDescriptor, Kind, MapKey, MessageDescriptor};

use super::editions::FieldFeatures;
use super::ordered::Plain;
use super::well_known::WellKnown;
use super::{FIXED_32, FIXED_64, GROUP, SIZED, VARINT, files, validate};
use crate::contract::{Annotations, Contract, Declared};
use crate::document::outline::{Edge, Outline};
use crate::document::wire::{Reader, unzigzag, widen};
use crate::document::writer_schema::{PathTags, SchemaSource, Tag, Tags};
use crate::document::{Data, Replacement};

pub const ANY: &str = "google.protobuf.Any";

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Type {
    Double,
    Float,
    Int32,
    Int64,
    Uint32,
    Uint64,
    Sint32,
    Sint64,
    Fixed32,
    Fixed64,
    Sfixed32,
    Sfixed64,
    Bool,
    String,
    Bytes,
    Enum,
    Message(usize),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Count {
    /// A proto3 field that is left off the wire when it has its default.
    Defaulted,
    Optional,
    Required,
    Repeated,
    Map,
}

pub struct Slot {
    pub name: Box<str>,
    pub number: u32,
    pub kind: Type,
    pub wire: u8,
    pub count: Count,
    pub oneof: Option<usize>,
    /// Among the schema's slots.
    pub position: u32,
    pub plain: Option<Plain>,
    /// An enum's values, the default first.
    pub symbols: Vec<(i32, Box<str>)>,
    /// `None` for an extension.
    pub(crate) own: Option<Box<Own>>,
    label: String,
    tags: Tags,
}

/// What a schema's conditions know of a field.
pub(crate) struct Own {
    pub declared: Declared,
    pub default: prost_reflect::Value,
}

impl Slot {
    /// Of a scalar that is not on the wire.
    pub fn default(&self) -> Option<Data<'_>> {
        match self.kind {
            Type::String => Some(Data::String("")),
            Type::Bytes => Some(Data::Bytes(&[])),
            Type::Message(_) => None,
            _ => Some(self.number_from(0)),
        }
    }

    #[inline(always)]
    pub fn is_unset(&self, data: Data<'_>) -> bool {
        match (self.count, data) {
            (Count::Optional | Count::Required, _) => false,
            (_, Data::Array { len } | Data::Object { len }) => len == 0,
            (_, Data::String(text)) if self.kind == Type::String => text.is_empty(),
            (_, Data::Int(number)) => number == 0,
            (_, Data::Double(number)) => number.to_bits() == 0,
            _ => Some(data) == self.default(),
        }
    }

    #[inline(always)]
    pub fn number_from(&self, bits: u64) -> Data<'_> {
        match self.kind {
            Type::Double => Data::Double(f64::from_bits(bits)),
            Type::Float => Data::Double(widen(f32::from_bits(bits as u32))),
            Type::Int32 | Type::Sfixed32 => Data::Int((bits as i32).into()),
            Type::Uint32 | Type::Fixed32 => Data::Int((bits as u32).into()),
            Type::Uint64 | Type::Fixed64 => i64::try_from(bits).map_or(Data::Uint(bits), Data::Int),
            Type::Sint32 => Data::Int(unzigzag((bits as u32).into())),
            Type::Sint64 => Data::Int(unzigzag(bits)),
            Type::Bool => Data::Bool(bits != 0),
            Type::Enum => {
                let known = self.symbols.iter().find(|(number, _)| *number == bits as i32);
                known.map_or(Data::Int((bits as i32).into()), |(_, name)| Data::String(name))
            }
            _ => Data::Int(bits as i64),
        }
    }
}

#[derive(Default)]
pub struct Message {
    /// Its slots, in the order of their numbers.
    pub slots: std::ops::Range<usize>,
    pub well_known: Option<WellKnown>,
    /// `None` for the entry type of a map.
    nested: Vec<Option<usize>>,
    pub name: String,
    is_map_entry: bool,
    tags: Tags,
}

#[derive(Default)]
pub struct Schema {
    pub slots: Vec<Slot>,
    pub messages: Vec<Message>,
    /// Of the messages, by their full names.
    ids: HashMap<String, usize>,
    pub uses_any: bool,
    top_level: Vec<Option<usize>>,
    /// The message of records that have no indexes.
    pub default_message: usize,
    /// The source named it, so no record is another message.
    message_is_named: bool,
    pub(super) one_pass: bool,
    pub(crate) contract: Box<Contract>,
}

struct Builder<'t> {
    schema: Schema,
    features: FieldFeatures,
    annotations: Annotations,
    path_tags: &'t PathTags,
}

impl Schema {
    pub fn parse(source: &SchemaSource, path_tags: &PathTags) -> Result<Self, String> {
        let (file, files::Aside { features, buf_validated }) = files::compile(source)?;
        let annotations = Annotations { buf_validated, ..Annotations::default() };
        let mut builder = Builder { schema: Self::default(), features, annotations, path_tags };
        builder.schema.top_level = file.messages().map(|message| Some(builder.message(&message))).collect();
        builder.schema.uses_any = builder.schema.ids.contains_key(ANY);
        if builder.schema.uses_any {
            // It may hold any message of any file. Those of descriptor.proto only describe options.
            let is_data = |message: &MessageDescriptor| {
                message.parent_file().name() != "google/protobuf/descriptor.proto"
            };
            for message in file.parent_pool().all_messages().filter(is_data) {
                builder.message(&message);
            }
        }
        let in_package = |name: &str| {
            let named = |name: &str| builder.schema.message_named(name);
            named(name).or_else(|| named(&format!("{}.{name}", file.package_name())))
        };
        builder.schema.default_message = match &source.message {
            Some(name) => in_package(name).ok_or_else(|| format!("there is no message \"{name}\""))?,
            None => builder.schema.top_level.first().copied().flatten().ok_or("there is no message")?,
        };
        builder.schema.message_is_named = source.message.is_some();
        for (slot, position) in builder.schema.slots.iter_mut().zip(0..) {
            (slot.position, slot.plain) = (position, Plain::of(slot));
        }
        builder.schema.one_pass = builder.schema.suits_one_pass();
        for kind in file.parent_pool().all_enums().filter(|_| !source.rule_set.is_null()) {
            let constants =
                kind.values().map(|it| (format!("{}.{}", kind.full_name(), it.name()), it.number()));
            builder.annotations.constants.extend(constants);
        }
        *builder.schema.contract = Contract::compile(source, &builder.annotations);
        Ok(builder.schema)
    }

    /// Reads the framing's message indexes: a path through the file's messages and those nested in them.
    pub fn read_indexes(&self, reader: &mut Reader<'_>) -> Option<usize> {
        let (mut level, mut message) = (&self.top_level, (*self.top_level.first()?)?);
        for _ in 0..u64::try_from(reader.signed()?).ok()? {
            let index = usize::try_from(reader.signed()?).ok()?;
            // A client that works from descriptors counts maps' entry types, and one that works from source does not.
            message = match (level.get(index).copied().flatten(), level.iter().flatten().nth(index).copied())
            {
                (Some(one), Some(other)) if one != other => return None,
                (one, other) => one.or(other)?,
            };
            level = &self.messages.get(message)?.nested;
        }
        Some(message)
    }

    pub fn indexes_of(&self, wanted: usize, level: Option<&[Option<usize>]>) -> Option<Vec<usize>> {
        level.unwrap_or(&self.top_level).iter().enumerate().find_map(|(index, id)| {
            let below = if (*id)? == wanted {
                Vec::new()
            } else {
                self.indexes_of(wanted, Some(&self.messages.get((*id)?)?.nested))?
            };
            Some([vec![index], below].concat())
        })
    }

    #[inline]
    pub fn slots_of(&self, message: usize) -> &[Slot] {
        self.messages
            .get(message)
            .and_then(|message| self.slots.get(message.slots.clone()))
            .unwrap_or_default()
    }

    pub fn message_named(&self, full_name: &str) -> Option<usize> {
        self.ids.get(full_name).copied()
    }

    pub fn name_of_type(&self, slot: usize) -> Option<&str> {
        let Type::Message(id) = self.slots.get(slot)?.kind else { return None };
        Some(&self.messages.get(id)?.name)
    }

    pub fn is_map(&self, slot: usize) -> bool {
        self.slots.get(slot).is_some_and(|slot| slot.count == Count::Map)
    }

    pub fn well_known(&self, kind: Type) -> Option<WellKnown> {
        if let Type::Message(id) = kind { self.messages.get(id)?.well_known } else { None }
    }

    pub fn describe(&self, slot: &Slot) -> String {
        let kind = match slot.kind {
            Type::Message(id) => self.messages.get(id).map_or("", |message| &message.name).to_owned(),
            scalar => format!("{scalar:?}").to_lowercase(),
        };
        format!("{} ({}{kind})", slot.label, if slot.count == Count::Required { "required " } else { "" })
    }
}

impl Builder<'_> {
    fn message(&mut self, descriptor: &MessageDescriptor) -> usize {
        let (id, name) = (self.schema.messages.len(), descriptor.full_name());
        if let Some(known) = self.schema.message_named(name) {
            return known;
        }
        self.schema.ids.insert(name.into(), id);
        self.schema.messages.push(Message {
            well_known: WellKnown::named(name),
            name: name.into(),
            is_map_entry: descriptor.is_map_entry(),
            tags: self.type_tags(name, &descriptor.options()),
            ..Message::default()
        });
        self.note_rules(name, &descriptor.options());
        descriptor.oneofs().for_each(|oneof| self.note_rules(oneof.full_name(), &oneof.options()));
        let mut slots: Vec<Slot> = descriptor.fields().map(|field| self.slot(&field, descriptor)).collect();
        for extension in descriptor.extensions() {
            let count = if extension.is_list() { Count::Repeated } else { Count::Optional };
            let mut slot =
                self.named_slot(extension.full_name(), extension.kind(), &extension.options(), descriptor);
            (slot.number, slot.count) = (extension.number(), count);
            slot.wire = if extension.is_group() { GROUP } else { slot.wire };
            slots.push(slot);
        }
        slots.sort_by_key(|slot| slot.number);
        let nested = descriptor
            .child_messages()
            .map(|child| (!child.is_map_entry()).then(|| self.message(&child)))
            .collect();
        let start = self.schema.slots.len();
        self.schema.slots.extend(slots);
        let slots = start..self.schema.slots.len();
        if let Some(message) = self.schema.messages.get_mut(id) {
            (message.slots, message.nested) = (slots, nested);
        }
        id
    }

    fn note_rules(&mut self, full_name: &str, options: &DynamicMessage) {
        self.annotations.inline_rules.extend(inline_rules(options).unwrap_or_default());
        self.annotations.buf_validated.extend(validate::is_in(options).then(|| full_name.into()));
    }

    /// They hold for each use of the message or enum.
    fn type_tags(&self, full_name: &str, options: &DynamicMessage) -> Tags {
        let mut tags = option_tags(options).unwrap_or_default();
        tags.extend(self.path_tags.of_type(full_name).cloned());
        tags
    }

    fn slot(&mut self, field: &FieldDescriptor, parent: &MessageDescriptor) -> Slot {
        let slot = self.named_slot(field.full_name(), field.kind(), &field.options(), parent);
        let features = self.features.get(field.full_name()).copied().unwrap_or_default();
        let is_message = matches!(slot.kind, Type::Message(_));
        let is_implicit = features.implicit && !is_message && field.containing_oneof().is_none();
        let count = match field.cardinality() {
            Cardinality::Repeated if field.is_map() => Count::Map,
            Cardinality::Repeated => Count::Repeated,
            Cardinality::Required => Count::Required,
            Cardinality::Optional if field.supports_presence() && !parent.is_map_entry() && !is_implicit => {
                Count::Optional
            }
            Cardinality::Optional => Count::Defaulted,
        };
        let is_delimited = features.delimited && is_message && !field.is_map() && !parent.is_map_entry();
        let wire = if field.is_group() || is_delimited { GROUP } else { slot.wire };
        let oneof = field
            .containing_oneof()
            .filter(|oneof| oneof.fields().len() > 1)
            .and_then(|own| parent.oneofs().position(|oneof| oneof == own));
        self.note_rules(field.full_name(), &field.options());
        let tags = confluent_tags(&field.options()).into_iter().flatten();
        let own = Own {
            declared: Declared::new(
                field.full_name(),
                tags.chain(self.path_tags.of(field.full_name()).cloned()),
            ),
            default: prost_reflect::Value::default_value_for_field(field),
        };
        Slot { number: field.number(), wire, count, oneof, own: Some(own.into()), ..slot }
    }

    /// What a field and an extension have in common.
    fn named_slot(
        &mut self,
        full_name: &str,
        kind: Kind,
        options: &DynamicMessage,
        parent: &MessageDescriptor,
    ) -> Slot {
        let mut tags = option_tags(options).unwrap_or_default();
        tags.extend(self.path_tags.of(full_name).cloned());
        let mut symbols = Vec::new();
        let (kind, wire) = match kind {
            Kind::Double => (Type::Double, FIXED_64),
            Kind::Float => (Type::Float, FIXED_32),
            Kind::Int32 => (Type::Int32, VARINT),
            Kind::Int64 => (Type::Int64, VARINT),
            Kind::Uint32 => (Type::Uint32, VARINT),
            Kind::Uint64 => (Type::Uint64, VARINT),
            Kind::Sint32 => (Type::Sint32, VARINT),
            Kind::Sint64 => (Type::Sint64, VARINT),
            Kind::Fixed32 => (Type::Fixed32, FIXED_32),
            Kind::Fixed64 => (Type::Fixed64, FIXED_64),
            Kind::Sfixed32 => (Type::Sfixed32, FIXED_32),
            Kind::Sfixed64 => (Type::Sfixed64, FIXED_64),
            Kind::Bool => (Type::Bool, VARINT),
            Kind::String => (Type::String, SIZED),
            Kind::Bytes => (Type::Bytes, SIZED),
            Kind::Message(message) => {
                tags.extend(self.type_tags(message.full_name(), &message.options()));
                (Type::Message(self.message(&message)), SIZED)
            }
            Kind::Enum(values) => {
                tags.extend(self.type_tags(values.full_name(), &values.options()));
                symbols = values
                    .enum_descriptor_proto()
                    .value
                    .iter()
                    .map(|value| (value.number(), value.name().into()))
                    .collect();
                (Type::Enum, VARINT)
            }
        };
        let name = full_name.rsplit('.').next().unwrap_or_default();
        let label = format!("{}.{name}", parent.name());
        Slot {
            name: name.into(),
            number: 0,
            kind,
            wire,
            count: Count::Optional,
            oneof: None,
            position: 0,
            plain: None,
            symbols,
            own: None,
            label,
            tags,
        }
    }
}

/// The option `confluent.field_meta`, or its like.
fn meta(options: &DynamicMessage) -> Option<&DynamicMessage> {
    options.extensions().find(|(extension, _)| extension.number() == 1088)?.1.as_message()
}

fn confluent_tags(options: &DynamicMessage) -> Option<Tags> {
    Some(
        meta(options)?
            .get_field_by_number(3)?
            .as_list()?
            .iter()
            .filter_map(|tag| tag.as_str())
            .map(Tag::new)
            .collect(),
    )
}

fn inline_rules(options: &DynamicMessage) -> Option<Vec<String>> {
    let name =
        |rule: &prost_reflect::Value| Some(rule.as_message()?.get_field_by_number(1)?.as_str()?.to_owned());
    Some(meta(options)?.get_field_by_number(4)?.as_list()?.iter().filter_map(name).collect())
}

/// A `gdpr` entry in the option's `params` is the tag `gdpr`.
fn option_tags(options: &DynamicMessage) -> Option<Tags> {
    let mut tags = confluent_tags(options)?;
    if let Some(name) = meta(options)?.get_field_by_number(2)?.as_map()?.get(&MapKey::String("gdpr".into())) {
        tags.push(Tag::gdpr(name.as_str()));
    }
    Some(tags)
}

/// A place is twice a slot's position, plus one for an element of it. The messages come after them all.
impl Outline for Schema {
    fn root(&self) -> usize {
        (self.slots.len() + self.default_message) * 2
    }

    /// A framed record may be any message of the file. One that a field holds is taken to be only that field's type.
    fn roots(&self) -> Vec<usize> {
        let is_held = |id: usize| {
            let own = self.messages.get(id).map_or(0..0, |message| message.slots.clone());
            self.slots
                .iter()
                .enumerate()
                .any(|(at, slot)| slot.kind == Type::Message(id) && !own.contains(&at))
        };
        let others = self.top_level.iter().flatten().filter(|id| !self.message_is_named && !is_held(**id));
        others.map(|id| (self.slots.len() + id) * 2).chain([self.root()]).collect()
    }

    fn edges(&self, place: usize) -> Vec<(Edge<'_>, usize)> {
        let members = |id: usize| {
            self.messages.get(id).map_or(0..0, |message| message.slots.clone()).zip(self.slots_of(id))
        };
        let message = match self.slots.get(place / 2) {
            None => place / 2 - self.slots.len(),
            Some(slot) if slot.count == Count::Repeated && place.is_multiple_of(2) => {
                return vec![(Edge::Element, place + 1)];
            }
            Some(&Slot { count: Count::Map, kind: Type::Message(entry), .. }) => {
                return members(entry).skip(1).map(|(value, _)| (Edge::AnyMember, value * 2)).collect();
            }
            Some(&Slot { kind: kind @ Type::Message(id), .. }) => match self.well_known(kind) {
                Some(WellKnown::Struct | WellKnown::List | WellKnown::Value) => {
                    return vec![(Edge::AnyMember, place), (Edge::Element, place)];
                }
                Some(_) => return Vec::new(),
                None => id,
            },
            Some(_) => return Vec::new(),
        };
        let is_any = self.message_named(ANY) == Some(message);
        let packable = self
            .messages
            .iter()
            .enumerate()
            .filter(|(_, it)| is_any && !it.is_map_entry && it.well_known.is_none());
        let own = members(message).map(|(position, slot)| (Edge::Member(&slot.name), position * 2));
        own.chain(packable.map(|(id, _)| (Edge::Same, (self.slots.len() + id) * 2))).collect()
    }

    fn tags(&self, place: usize) -> &[Tag] {
        match self.slots.get(place / 2) {
            Some(slot) => &slot.tags,
            None => self.messages.get(place / 2 - self.slots.len()).map_or(&[], |message| &message.tags),
        }
    }

    fn is_text(&self, place: usize) -> bool {
        let wrapped = self.name_of_type(place / 2) == Some("google.protobuf.StringValue");
        wrapped
            || self.slots.get(place / 2).is_some_and(|slot| matches!(slot.kind, Type::String | Type::Bytes))
    }

    fn evades_conditions(&self, place: usize) -> bool {
        self.slots.get(place / 2).is_some_and(|slot| match slot.kind {
            Type::Message(_) => {
                !matches!(self.well_known(slot.kind), Some(WellKnown::Timestamp | WellKnown::Decimal))
            }
            kind => kind == Type::Enum,
        })
    }

    fn refuses(&self, place: usize, replacement: Replacement<'_>) -> Option<String> {
        let slot = self.slots.get(place / 2).filter(|_| !matches!(replacement, Replacement::Blank))?;
        self.replace(slot, place % 2 == 1, replacement, &mut Vec::new())
            .is_none()
            .then(|| self.describe(slot))
    }
}
