//! A record as Rego's `input`: only the fields that the policy can read, straight from the index.

use std::ops::Range;

use regorus::Value;
use regorus::value::Object;
use tidegate_engine::document::json::plain_text_end;
use tidegate_engine::document::{Data, Document, Field};
use tidegate_engine::rego::Input;

/// Which members of a value a policy can tell from their absence.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct Reads {
    whole: bool,
    members: Vec<(String, Reads)>,
}

static WHOLE: Reads = Reads { whole: true, members: Vec::new() };

impl Reads {
    pub fn everything() -> Self {
        WHOLE.clone()
    }

    /// Notes that the field is looked up, and with `whole` that anything may then be done to it.
    pub fn add(&mut self, path: &[impl AsRef<str>], whole: bool) {
        let Some((name, rest)) = path.split_first() else { return self.whole |= whole };
        if !self.members.iter().any(|(known, _)| known == name.as_ref()) {
            self.members.push((name.as_ref().into(), Self::default()));
        }
        let mut members = self.members.iter_mut();
        if let Some((_, member)) = members.find(|(known, _)| known == name.as_ref()) {
            member.add(rest, whole);
        }
    }

    pub fn member(&self, name: &str) -> Option<&Self> {
        match self.whole {
            true => Some(&WHOLE),
            false => self.members.iter().find(|(known, _)| known == name).map(|(_, reads)| reads),
        }
    }

    fn each_member<'a>(&self, object: Field<'a>, mut visit: impl FnMut(&str, Field<'a>, &Self)) {
        if self.whole {
            return object.members().for_each(|member| visit(member.name(), member, &WHOLE));
        }
        for (name, reads) in &self.members {
            object.member(name).into_iter().for_each(|member| visit(name, member, reads));
        }
    }

    pub fn write_json(&self, input: Input<'_>, output: &mut Json) {
        match input {
            Input::Document(document) => self.write_field(document, document.root(), output),
            Input::Text(text) => output.string(text),
            Input::Object(members) => {
                output.text.push(b'{');
                for (name, member) in members {
                    if let Some(reads) = self.member(name) {
                        output.name(name);
                        reads.write_json(*member, output);
                        output.text.push(b',');
                    }
                }
                output.close(b'}');
            }
        }
    }

    fn write_field(&self, document: &Document<'_>, field: Field<'_>, output: &mut Json) {
        let start = output.text.len();
        match field.data() {
            Data::Object { .. } => {
                output.text.push(b'{');
                self.each_member(field, |name, member, reads| {
                    output.name(name);
                    reads.write_field(document, member, output);
                    output.text.push(b',');
                });
                output.close(b'}');
            }
            Data::Array { .. } => {
                output.text.push(b'[');
                for element in field.children() {
                    WHOLE.write_field(document, element, output);
                    output.text.push(b',');
                }
                output.close(b']');
            }
            Data::Double(double) if let Some(exact) = exact_text(document, field, double) => {
                output.text.extend_from_slice(exact.as_bytes());
                output.leaves.push(start..output.text.len());
            }
            Data::Double(double) if !double.is_finite() => output.text.extend_from_slice(b"null"),
            Data::Null | Data::Bool(_) => drop(serde_json::to_writer(&mut output.text, &field)),
            Data::Int(_) | Data::Uint(_) | Data::Double(_) => {
                drop(serde_json::to_writer(&mut output.text, &field));
                output.leaves.push(start..output.text.len());
            }
            Data::String(text) => output.string(text),
            other => output.string(&other.to_text().unwrap_or_default()),
        }
    }

    pub fn to_value(&self, input: Input<'_>) -> Value {
        match input {
            Input::Document(document) => self.field_value(document, document.root()),
            Input::Text(text) => text.into(),
            Input::Object(members) => {
                let mut object = Object::new();
                for (name, member) in members {
                    self.member(name).map(|reads| object.insert((*name).into(), reads.to_value(*member)));
                }
                object.into_value()
            }
        }
    }

    fn field_value(&self, document: &Document<'_>, field: Field<'_>) -> Value {
        match field.data() {
            Data::Object { .. } => {
                let mut object = Object::new();
                self.each_member(field, |name, member, reads| {
                    object.insert(name.into(), reads.field_value(document, member));
                });
                object.into_value()
            }
            Data::Array { .. } => field
                .children()
                .map(|element| WHOLE.field_value(document, element))
                .collect::<Vec<_>>()
                .into(),
            Data::Bool(flag) => flag.into(),
            Data::Int(number) => number.into(),
            Data::Uint(number) => number.into(),
            Data::Double(double) if double.is_finite() => exact_text(document, field, double)
                .and_then(|exact| Value::from_numeric_string(&exact).ok())
                .unwrap_or_else(|| double.into()),
            // Too large for a double, but still a number that compares as one.
            Data::Double(double) if document.exact_number(field).is_some() => {
                f64::MAX.copysign(double).into()
            }
            other => other.to_text().map_or(Value::Null, |text| (*text).into()),
        }
    }
}

/// Every integer below this is a double of its own.
const EXACT_BELOW: f64 = (1_u64 << 53) as f64;

fn exact_text(document: &Document<'_>, field: Field<'_>, double: f64) -> Option<String> {
    (double.abs() >= EXACT_BELOW).then(|| document.exact_number(field)).flatten()
}

#[derive(Default)]
pub struct Json {
    pub text: Vec<u8>,
    /// Where the numbers are, and the insides of the strings that are values and have no escape.
    pub leaves: Vec<Range<usize>>,
}

impl Json {
    /// Returns where it stands as it is, if it does.
    fn quote(&mut self, text: &str) -> Option<Range<usize>> {
        if plain_text_end(text.as_bytes(), 0) < text.len() {
            drop(serde_json::to_writer(&mut self.text, text));
            return None;
        }
        self.text.push(b'"');
        let start = self.text.len();
        self.text.extend_from_slice(text.as_bytes());
        self.text.push(b'"');
        Some(start..start + text.len())
    }

    fn string(&mut self, text: &str) {
        if let Some(leaf) = self.quote(text) {
            self.leaves.push(leaf);
        }
    }

    fn name(&mut self, name: &str) {
        self.quote(name);
        self.text.push(b':');
    }

    fn close(&mut self, bracket: u8) {
        self.text.pop_if(|last| *last == b',');
        self.text.push(bracket);
    }
}
