//! A field with what its schema says beyond its encoding, so that a mask's result is one that its reader can take.

use base64::prelude::{BASE64_STANDARD, Engine};
use bumpalo::Bump;

use super::connect::{self, Kind, Type};
use super::outline::Outline;
use super::{Codec, Data, Document, Field, Meaning, Replacement, decimal};

#[derive(Clone, Copy)]
pub struct Typed<'a> {
    pub document: &'a Document<'a>,
    pub field: Field<'a>,
    parent: Option<Field<'a>>,
    /// By the schema in a Connect record.
    declared: Option<&'a Type<'a>>,
    /// It is one entry of a Connect map that is written as pairs.
    is_pair: bool,
}

impl<'a> Typed<'a> {
    #[inline]
    pub fn root(document: &'a Document<'a>) -> Self {
        Self { document, field: document.root(), parent: None, declared: None, is_pair: false }
    }

    /// Where paths start in an inner document. A packed `Struct` is the object that it stands for.
    pub fn unpacked(document: &'a Document<'a>) -> Self {
        let root = Self::root(document);
        let fields = root
            .field
            .member("fields")
            .filter(|_| document.message_name(root.field) == Some("google.protobuf.Struct"));
        fields.map_or(root, |fields| root.child(fields))
    }

    /// Whether its schema says that its members' names are data.
    pub fn is_map(&self) -> bool {
        self.declared.is_some_and(|own| matches!(own.kind, Kind::Map(_))) || self.document.is_map(self.field)
    }

    /// Whether its members may have any name.
    pub fn has_free_names(&self) -> bool {
        self.is_map() || (matches!(self.document.codec, Codec::Json(_)) && self.declared.is_none())
    }

    pub fn is_plain_json(&self) -> bool {
        matches!((self.document.codec, self.declared), (Codec::Json(None), None))
    }

    /// If this is the root of Connect's JSON, what it wraps.
    #[inline]
    pub fn payload(self, arena: &'a Bump) -> Option<Self> {
        let Codec::Json(None) = self.document.codec else { return None };
        let (field, declared) = connect::open(self.field, arena)?;
        Some(Self { field, declared, ..self })
    }

    #[inline]
    pub fn child(&self, field: Field<'a>) -> Self {
        let declared = self.declared.and_then(|own| own.of_child(self.field, field, self.is_pair));
        let is_pair = declared.zip(self.declared).is_some_and(|(one, other)| std::ptr::eq(one, other));
        Self { document: self.document, field, parent: Some(self.field), declared, is_pair }
    }

    /// From the root of a record that is not Connect's, a field whose parent is not at hand.
    #[inline]
    pub fn at(self, field: Field<'a>) -> Self {
        // Only the two halves of a decimal are told by their parent.
        let needs_parent = field.is_named("value") || field.is_named("scale");
        let before = (0..field.order().abs_diff(self.field.order())).rev().map(|at| self.field.skip(at));
        Self {
            field,
            parent: before.take_while(|_| needs_parent).find(|holder| holder.contains(field)),
            ..self
        }
    }

    #[inline]
    pub fn meaning(&self) -> Meaning<'a> {
        match (self.document.codec, self.declared) {
            (Codec::Json(_), None) if self.document.is_inner => Meaning::extended(self.field.name()),
            (Codec::Json(_), None) | (Codec::Scalar(_), _) => Meaning::Plain,
            (Codec::OrderedProtobuf(..), None) if self.parent.is_none() => Meaning::Plain,
            _ => self.declared_meaning(),
        }
    }

    fn declared_meaning(&self) -> Meaning<'a> {
        match (self.variable_scale(), self.document.codec, self.declared) {
            (Some(scale), ..) if self.field.is_named("value") => Meaning::Decimal(scale),
            (Some(_), ..) => Meaning::Scale,
            (None, Codec::Avro(schema), _) => schema.meaning(self.field, self.document.source),
            (None, _, declared) => declared.map_or(Meaning::Plain, |declared| declared.meaning),
        }
    }

    /// The scale of Debezium's `VariableScaleDecimal`, if this is one of its two fields.
    fn variable_scale(&self) -> Option<i64> {
        let parent = self.parent.filter(|parent| parent.node().size == 3)?;
        let Data::Int(scale) = parent.member("scale")?.data() else { return None };
        let is_bytes = match (parent.member("value")?.data(), self.declared) {
            (Data::String(digits), Some(own)) => {
                !matches!(own.kind, Kind::String) && BASE64_STANDARD.decode(digits).is_ok()
            }
            (digits, _) => matches!(digits, Data::Bytes(_)),
        };
        is_bytes.then_some(scale)
    }

    /// Its data, with the bytes that Connect writes as base64.
    #[inline]
    pub fn data(&self, arena: &'a Bump) -> Data<'a> {
        match (self.field.data(), self.declared.map(|declared| declared.kind)) {
            (data @ Data::String(text), Some(Kind::Bytes)) => {
                BASE64_STANDARD.decode(text).map_or(data, |bytes| Data::Bytes(arena.alloc_slice_copy(&bytes)))
            }
            (data, _) => data,
        }
    }

    /// The exact digits of a number, with no exponent unless it is huge.
    pub fn number(&self, arena: &'a Bump) -> Option<&'a str> {
        match (self.data(arena), self.meaning()) {
            (Data::Bytes(digits), Meaning::Decimal(scale)) => {
                Some(arena.alloc_str(&decimal::text(digits, scale)?))
            }
            (Data::Int(_) | Data::Uint(_) | Data::Double(_), _) => {
                str::from_utf8(self.document.text_of(self.field, arena)).ok()
            }
            _ => None,
        }
    }

    /// Whether the field can be null, or be left out. A JSON Schema is asked later, of the whole record.
    pub fn can_lose(&self, replacement: Replacement<'a>, arena: &'a Bump) -> bool {
        let detail = self.field.node().detail as usize;
        match self.document.codec {
            Codec::Avro(schema) => schema.refuses(detail, replacement).is_none(),
            Codec::Protobuf(schema, _) | Codec::OrderedProtobuf(schema, _) => {
                let is_element =
                    self.parent.is_some_and(|parent| matches!(parent.data(), Data::Array { .. }));
                let place = self.document.slot_of(self.field).map(|slot| slot * 2 + usize::from(is_element));
                place.is_some_and(|place| schema.refuses(place, replacement).is_none())
            }
            Codec::Json(_) | Codec::AvroBytes(_) | Codec::Scalar(_) => self.fit(replacement, arena).is_ok(),
        }
    }

    /// Whether it takes any replacement as it is.
    #[inline(always)]
    pub fn is_plain(&self) -> bool {
        self.declared.is_none() && matches!(self.meaning(), Meaning::Plain)
    }

    /// The replacement in the field's own spelling, or `None` if the field stays. The error names the field and its type.
    pub fn fit(
        &self,
        replacement: Replacement<'a>,
        arena: &'a Bump,
    ) -> Result<Option<Replacement<'a>>, String> {
        use Replacement::{Blank, Constant, Null, Remove};
        if self.is_plain() {
            return Ok(Some(replacement));
        }
        let meaning = self.meaning();
        if matches!(meaning, Meaning::Scale) && !matches!(replacement, Blank | Constant(_) | Null | Remove) {
            return Ok(None);
        }
        let spelt = self.spell(meaning, replacement, arena);
        let fitted = match self.declared {
            Some(declared) => spelt.and_then(|spelt| self.as_connect(declared, spelt, arena)),
            // Avro's and Protobuf's own types say what fits. Beyond those, only what no reader could decode is changed.
            None if matches!(self.document.codec, Codec::Json(_)) => spelt,
            None if matches!((replacement, meaning), (Blank, _) | (_, Meaning::Decimal(_))) => spelt,
            None => Some(replacement),
        };
        fitted.map(Some).ok_or_else(|| match self.declared {
            Some(declared) => format!("{} ({})", declared.field, declared.written),
            None => self.field.name().into(),
        })
    }

    fn spell(
        &self,
        meaning: Meaning<'a>,
        replacement: Replacement<'a>,
        arena: &'a Bump,
    ) -> Option<Replacement<'a>> {
        use Replacement::{Blank, Bytes, Constant, Digest, Long, Null, Number, Remove, Text};
        let text = || match replacement {
            Text(text) | Number(text) => Some(text),
            Long(number) => Some(&*arena.alloc_str(&number.to_string())),
            Constant(constant) => constant.value.as_str(),
            _ => None,
        };
        let checked = |fits: &dyn Fn(&str) -> bool| text().filter(|text| fits(text)).map(Text);
        match (meaning, replacement) {
            (Meaning::Plain | Meaning::Scale, _) | (_, Null | Remove) => Some(replacement),
            (Meaning::Time(_), Blank) if matches!(self.field.data(), Data::String(_)) => {
                Some(Text("1970-01-01T00:00:00Z"))
            }
            (Meaning::Time(_), Long(_) | Digest(_)) => None,
            (Meaning::Time(_), _) => Some(replacement),
            (Meaning::Decimal(scale), _) => {
                let digits = match replacement {
                    Blank => "0",
                    Constant(constant) => constant.text(),
                    Number(_) | Long(_) => text()?,
                    _ => return None,
                };
                let unscaled = decimal::unscaled(&digits.into(), scale)?;
                Some(match self.field.data() {
                    Data::Bytes(_) | Data::String(_) => {
                        Bytes(arena.alloc_slice_copy(&unscaled.to_signed_bytes_be()))
                    }
                    _ => Number(digits),
                })
            }
            (Meaning::Integer, Blank) => Some(Text("0")),
            (Meaning::Integer, _) => checked(&|text| text.parse::<i64>().is_ok()),
            (Meaning::Uuid, _) => Some(Text(arena.alloc_str(&replacement.uuid()?.to_string()))),
            (Meaning::ObjectId, Blank) => Some(Text("000000000000000000000000")),
            (Meaning::ObjectId, Digest(hex)) => hex.get(..24).map(Text),
            (Meaning::ObjectId, _) => checked(&|text| text.len() == 24 && const_hex::check_raw(text)),
            (Meaning::Json, Blank) => Some(Text("\"****\"")),
            (Meaning::Json, Digest(hex)) => Some(Text(arena.alloc_str(&format!("\"{hex}\"")))),
            (Meaning::Json, Constant(constant)) if !constant.value.is_string() => Some(Text(&constant.json)),
            (Meaning::Json, _) => {
                checked(&|text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok())
            }
            (Meaning::OneOf(allowed), Blank) => allowed.split(',').next().map(Text),
            (Meaning::OneOf(allowed), _) => checked(&|text| allowed.split(',').any(|each| each == text)),
            (Meaning::Form(blank, _), Blank) => Some(Text(blank)),
            (Meaning::Form(_, fits), _) => checked(&fits),
        }
    }

    fn as_connect(
        &self,
        declared: &Type<'_>,
        replacement: Replacement<'a>,
        arena: &'a Bump,
    ) -> Option<Replacement<'a>> {
        use Replacement::{Blank, Bytes, Digest, Long, Remove, Text};
        let base64 = |bytes: &[u8]| Text(arena.alloc_str(&BASE64_STANDARD.encode(bytes)));
        match (declared.kind, replacement) {
            (Kind::Bytes, Blank) => Some(Text("")),
            (Kind::Bytes, Bytes(bytes)) => Some(base64(bytes)),
            (Kind::Bytes, Text(text)) => Some(base64(text.as_bytes())),
            (Kind::String, Long(number)) => Some(Text(arena.alloc_str(&number.to_string()))),
            // A hash would be rounded.
            (Kind::Float, Long(_)) => None,
            (_, Blank) | (Kind::String, Text(_) | Digest(_)) => Some(replacement),
            // Only a struct's field has a name, and only that must be there.
            (_, Remove) => (declared.takes_null || declared.field == "$").then_some(replacement),
            _ => declared.holds(&*replacement.as_json()?).then_some(replacement),
        }
    }
}
