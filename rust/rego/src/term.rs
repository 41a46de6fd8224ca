//! Values in Rego's own notation, which is JSON with sets and with keys of any type.

use std::collections::{BTreeMap, BTreeSet};

use regorus::Value;

const MAX_DEPTH: usize = 512;

pub fn write(value: &Value, output: &mut String) {
    fn list<T>(
        brackets: [char; 2],
        items: impl Iterator<Item = T>,
        output: &mut String,
        item: fn(T, &mut String),
    ) {
        output.push(brackets[0]);
        for (position, each) in items.enumerate() {
            output.push_str(if position > 0 { ", " } else { "" });
            item(each, output);
        }
        output.push(brackets[1]);
    }
    match value {
        Value::Array(array) => list(['[', ']'], array.iter(), output, write),
        Value::Set(set) if set.is_empty() => output.push_str("set()"),
        Value::Set(set) => list(['{', '}'], set.iter_sorted(), output, write),
        Value::Object(object) => list(['{', '}'], object.iter_sorted(), output, |(key, value), output| {
            write(key, output);
            output.push_str(": ");
            write(value, output);
        }),
        // Regorus would print 10.0 as an integer, and a long integer with an exponent.
        Value::Number(number) if is_double(value) && number.is_integer() => {
            *output += &format!("{:?}", number.as_f64().unwrap_or_default())
        }
        Value::Number(number) if number.as_i64().is_none() && number.as_big().is_some() => {
            *output += &number.format_decimal()
        }
        scalar => output.push_str(&scalar.to_json_str_compact().unwrap_or_default()),
    }
}

/// Regorus does not export the type of its numbers.
fn is_double(value: &Value) -> bool {
    let kind = |value: &Value| value.as_number().ok().map(std::mem::discriminant);
    kind(value) == kind(&0.5.into())
}

pub fn parse(text: &str) -> Option<Value> {
    let mut reader = Reader(text);
    reader.value(0).filter(|_| reader.0.trim_ascii().is_empty())
}

struct Reader<'t>(&'t str);

impl Reader<'_> {
    fn eat(&mut self, token: &str) -> bool {
        self.0.trim_ascii_start().strip_prefix(token).map(|rest| self.0 = rest).is_some()
    }

    fn value(&mut self, depth: usize) -> Option<Value> {
        if depth > MAX_DEPTH {
            None
        } else if self.eat("set()") {
            Some(Value::new_set())
        } else if self.eat("[") {
            let mut elements = Vec::new();
            self.items("]", |reader| reader.value(depth + 1).map(|element| elements.push(element)))?;
            Some(elements.into())
        } else if self.eat("{") {
            self.braces(depth + 1)
        } else {
            self.scalar()
        }
    }

    fn items(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        if self.eat(close) {
            return Some(());
        }
        loop {
            item(self)?;
            if !self.eat(",") {
                return self.eat(close).then_some(());
            }
        }
    }

    fn braces(&mut self, depth: usize) -> Option<Value> {
        let (mut set, mut object) = (BTreeSet::new(), BTreeMap::new());
        self.items("}", |reader| {
            let first = reader.value(depth)?;
            if reader.eat(":") {
                object.insert(first, reader.value(depth)?);
            } else {
                set.insert(first);
            }
            Some(())
        })?;
        if set.is_empty() { Some(object.into()) } else { object.is_empty().then(|| set.into()) }
    }

    fn scalar(&mut self) -> Option<Value> {
        let text = self.0.trim_ascii_start();
        if text.starts_with('"') {
            let mut strings = serde_json::Deserializer::from_str(text).into_iter::<String>();
            let string = strings.next()?.ok()?;
            self.0 = text.get(strings.byte_offset()..)?;
            return Some(string.into());
        }
        let (word, rest) = text.split_at(text.find([',', ':', ']', '}', ' ']).unwrap_or(text.len()));
        self.0 = rest;
        match word {
            "null" => Some(Value::Null),
            "true" | "false" => Some((word == "true").into()),
            _ if !word.contains(['.', 'e', 'E']) => Value::from_numeric_string(word).ok(),
            // OPA too hands a built-in the text of a number that no double can hold.
            _ => word
                .parse::<f64>()
                .ok()
                .map(|number| if number.is_finite() { number.into() } else { word.into() }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random(random: &mut fastrand::Rng, depth: usize) -> Value {
        let several = |rng: &mut fastrand::Rng| -> Vec<_> {
            (0..rng.usize(..4)).map(|_| self::random(rng, depth + 1)).collect()
        };
        match random.usize(..if depth < 4 { 8 } else { 5 }) {
            0 => Value::Null,
            1 => random.bool().into(),
            2 => random.i64(..).into(),
            3 => (random.f64() * 1e3 - 500.0).into(),
            4 => (0..random.usize(..6))
                .filter_map(|_| random.choice(['"', '\\', ',', ':', '}', '\n', 'é', ' ']))
                .collect::<String>()
                .into(),
            5 => several(random).into(),
            6 => BTreeSet::from_iter(several(random)).into(),
            _ => BTreeMap::from_iter(several(random).into_iter().zip(several(random))).into(),
        }
    }

    #[test]
    fn what_is_written_is_read_back_and_no_prefix_panics() {
        let mut rng = fastrand::Rng::with_seed(5);
        for _ in 0..2000 {
            let (value, mut text) = (random(&mut rng, 0), String::new());
            write(&value, &mut text);
            assert_eq!(parse(&text), Some(value), "{text}");
            if text.starts_with(['[', '{', '"']) {
                assert_eq!(
                    parse(text.get(..text.floor_char_boundary(rng.usize(..text.len()))).unwrap()),
                    None
                );
            }
        }
    }
}
