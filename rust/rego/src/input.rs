//! A record as Rego's `input`: only the fields that the policy can read, straight from the index.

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

    pub fn write_json(&self, input: Input<'_>, output: &mut Vec<u8>) {
        match input {
            Input::Document(document) => self.write_field(document, document.root(), output),
            Input::Text(text) => write_text(text, output),
            Input::Object(members) => {
                output.push(b'{');
                for (name, member) in members {
                    if let Some(reads) = self.member(name) {
                        write_name(name, output);
                        reads.write_json(*member, output);
                        output.push(b',');
                    }
                }
                close(b'}', output);
            }
        }
    }

    fn write_field(&self, document: &Document<'_>, field: Field<'_>, output: &mut Vec<u8>) {
        match field.data() {
            Data::Object { .. } => {
                output.push(b'{');
                self.each_member(field, |name, member, reads| {
                    write_name(name, output);
                    reads.write_field(document, member, output);
                    output.push(b',');
                });
                close(b'}', output);
            }
            Data::Array { .. } => {
                output.push(b'[');
                for element in field.children() {
                    WHOLE.write_field(document, element, output);
                    output.push(b',');
                }
                close(b']', output);
            }
            Data::Double(double) if let Some(exact) = exact_text(document, field, double) => {
                output.extend_from_slice(exact.as_bytes())
            }
            Data::String(text) => write_text(text, output),
            _ => drop(serde_json::to_writer(output, &field)),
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

fn write_text(text: &str, output: &mut Vec<u8>) {
    if plain_text_end(text.as_bytes(), 0) < text.len() {
        return drop(serde_json::to_writer(output, text));
    }
    output.push(b'"');
    output.extend_from_slice(text.as_bytes());
    output.push(b'"');
}

fn write_name(name: &str, output: &mut Vec<u8>) {
    write_text(name, output);
    output.push(b':');
}

fn close(bracket: u8, output: &mut Vec<u8>) {
    output.pop_if(|last| *last == b',');
    output.push(bracket);
}
