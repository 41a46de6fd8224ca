//! Made-up types, and their records in each format.

use fastrand::Rng;
use serde_json::{Value, json};

/// Some look alike to a shape, and one is too long for it to compare at once.
pub const NAMES: [&str; 8] =
    ["a", "b", "id", "email", "axxbyc", "azzbwc", "payload", "a_name_of_more_than_thirty_two_bytes"];
pub const TEXTS: [&str; 12] = [
    "",
    "a",
    "EUR",
    "é😀",
    "ann@example.com",
    "call +44 20 7946 0958 now",
    "a\"b\\c\n",
    "4111111111111111",
    "2024-02-29",
    r#"{"email": "bo@example.com", "a": [1]}"#,
    "[1,",
    "__debezium_unavailable_value",
];
pub const NUMBERS: [i64; 8] = [0, 1, -1, 2, 100, 1 << 53, i64::MAX, i64::MIN];
const ODD_JSON: [&str; 14] = [
    "null",
    "true",
    "-0",
    "1.0",
    "1e2",
    "0.5",
    "18446744073709551615",
    "1e400",
    "[]",
    "{}",
    "[[1]]",
    r#"{"a":1}"#,
    r#""\u0061""#,
    r#""\ud800""#,
];

#[derive(Clone)]
pub enum Type {
    Text,
    Integer,
    Double,
    Flag,
    Operation,
    Optional(Box<Self>),
    Array(Box<Self>),
    Map(Box<Self>),
    Record(Vec<(&'static str, Self)>),
}

pub fn one_of<T: Copy>(options: &[T], random: &mut Rng) -> T {
    *random.choice(options).unwrap()
}

fn varint(mut number: u64, output: &mut Vec<u8>) {
    while number > 127 {
        output.push(number as u8 | 128);
        number >>= 7;
    }
    output.push(number as u8);
}

fn zigzag(number: i64, output: &mut Vec<u8>) {
    varint(((number << 1) ^ (number >> 63)) as u64, output);
}

fn sized(number: u64, bytes: &[u8], output: &mut Vec<u8>) {
    varint(number << 3 | 2, output);
    varint(bytes.len() as u64, output);
    output.extend(bytes);
}

pub fn damage(record: &mut Vec<u8>, random: &mut Rng) {
    let at = random.usize(..=record.len());
    let byte = if random.bool() { one_of(b"\"\\{}[],: \0\xff\xc3e-1", random) } else { random.u8(..) };
    match random.u8(..6) {
        0 => record.truncate(at),
        1 => record.push(byte),
        2 => record.extend_from_within(at..),
        3 if at < record.len() => record[at] = byte,
        4 if at < record.len() => drop(record.remove(at)),
        _ => record.insert(at, byte),
    }
}

impl Type {
    pub fn record(random: &mut Rng, depth: u8) -> Self {
        let mut names = NAMES;
        random.shuffle(&mut names);
        let count = random.usize(1..6);
        let field = |name| {
            let kind = match random.u8(..if depth < 2 { 7 } else { 4 }) {
                0 | 1 => Self::Text,
                2 => Self::Integer,
                3 if random.bool() => Self::Double,
                3 => Self::Flag,
                _ => Self::record(random, depth + 1),
            };
            match random.u8(..8) {
                0 | 1 => (name, Self::Optional(kind.into())),
                2 | 3 => (name, Self::Array(kind.into())),
                4 => (name, Self::Map(kind.into())),
                _ => (name, kind),
            }
        };
        Self::Record(names.into_iter().take(count).map(field).collect())
    }

    pub fn change_event(row: &Self) -> Self {
        let (row, source) = (Self::Optional(row.clone().into()), Self::Record(vec![("db", Self::Text)]));
        Self::Record(vec![
            ("before", row.clone()),
            ("after", row),
            ("source", source),
            ("op", Self::Operation),
        ])
    }

    fn text(&self, random: &mut Rng) -> &'static str {
        one_of(if matches!(self, Self::Operation) { &["c", "u", "d", "m"] } else { &TEXTS }, random)
    }

    pub fn json(&self, random: &mut Rng, output: &mut Vec<u8>) {
        let style = one_of(&[[":", ","], [":", ","], [":", ","], [": ", ", "], [" :  ", "\n,\t"]], random);
        output.extend(self.json_text(style, random).bytes());
    }

    fn json_text(&self, style @ [colon, comma]: [&str; 2], random: &mut Rng) -> String {
        let object = |mut members: Vec<(&str, &Self)>, random: &mut Rng| {
            match (random.u8(..60), random.usize(..members.len().max(1))) {
                (0, _) => random.shuffle(&mut members),
                (1, at) if at < members.len() => members.push(members[at]),
                (2, at) if at < members.len() => drop(members.remove(at)),
                (3, at) => members.insert(at, (one_of(&NAMES, random), &Self::Text)),
                (4, at) => members.insert(at, (r"\u0061", &Self::Integer)),
                _ => {}
            }
            let member =
                |(name, kind): (_, &Self)| format!("\"{name}\"{colon}{}", kind.json_text(style, random));
            format!("{{{}}}", members.into_iter().map(member).collect::<Vec<_>>().join(comma))
        };
        match self {
            _ if random.u8(..80) == 0 => one_of(&ODD_JSON, random).into(),
            Self::Text | Self::Operation => json!(self.text(random)).to_string(),
            Self::Integer => one_of(&NUMBERS, random).to_string(),
            Self::Double => json!(one_of(&NUMBERS, random) as f64 / 2.0).to_string(),
            Self::Flag => random.bool().to_string(),
            Self::Optional(_) if random.u8(..3) == 0 => "null".into(),
            Self::Optional(kind) => kind.json_text(style, random),
            Self::Array(kind) => {
                let elements: Vec<_> = (0..random.u8(..3)).map(|_| kind.json_text(style, random)).collect();
                format!("[{}]", elements.join(comma))
            }
            Self::Map(kind) => {
                object(NAMES[..random.usize(..3)].iter().map(|it| (*it, &**kind)).collect(), random)
            }
            Self::Record(fields) => object(fields.iter().map(|(name, kind)| (*name, kind)).collect(), random),
        }
    }

    pub fn avro_schema(&self, records: &mut u32) -> Value {
        match self {
            Self::Text | Self::Operation => json!("string"),
            Self::Integer => json!("long"),
            Self::Double => json!("double"),
            Self::Flag => json!("boolean"),
            Self::Optional(kind) => json!(["null", kind.avro_schema(records)]),
            Self::Array(kind) => json!({"type": "array", "items": kind.avro_schema(records)}),
            Self::Map(kind) => json!({"type": "map", "values": kind.avro_schema(records)}),
            Self::Record(fields) => {
                let field = |(name, kind): &(&str, Self)| {
                    let tags = if name.len() > 4 { ["PII"] } else { ["OTHER"] };
                    json!({"name": name, "type": kind.avro_schema(records), "confluent:tags": tags})
                };
                let fields: Vec<_> = fields.iter().map(field).collect();
                *records += 1;
                json!({"type": "record", "name": format!("R{records}"), "fields": fields})
            }
        }
    }

    pub fn avro(&self, random: &mut Rng, output: &mut Vec<u8>) {
        let put_text = |text: &str, output: &mut Vec<u8>| {
            zigzag(text.len() as i64, output);
            output.extend(text.bytes());
        };
        match self {
            Self::Text | Self::Operation => put_text(self.text(random), output),
            Self::Integer => zigzag(one_of(&NUMBERS, random), output),
            Self::Double => output.extend(one_of(&[0.0, -1.5, 2.0, f64::NAN], random).to_le_bytes()),
            Self::Flag => output.push(random.u8(..2)),
            Self::Optional(_) if random.u8(..3) == 0 => output.push(0),
            Self::Optional(kind) => {
                output.push(2);
                kind.avro(random, output);
            }
            Self::Array(kind) | Self::Map(kind) => {
                for _ in 0..random.u8(..3) {
                    let (count, mut block) = (random.i64(1..3), Vec::new());
                    for _ in 0..count {
                        if matches!(self, Self::Map(_)) {
                            put_text(one_of(&NAMES, random), &mut block);
                        }
                        kind.avro(random, &mut block);
                    }
                    let head =
                        if random.u8(..4) == 0 { vec![-count, block.len() as i64] } else { vec![count] };
                    head.into_iter().for_each(|number| zigzag(number, output));
                    output.extend(block);
                }
                output.push(0);
            }
            Self::Record(fields) => fields.iter().for_each(|(_, kind)| kind.avro(random, output)),
        }
    }

    pub fn protobuf_schema(&self, extra: &str) -> String {
        let import = r#"import "google/protobuf/struct.proto";"#;
        format!(
            r#"syntax = "proto3"; {import} message Root {{ {} }} message Other {{ {extra} }}"#,
            self.message()
        )
    }

    fn message(&self) -> String {
        let Self::Record(fields) = self else { return String::new() };
        let field = |((name, kind), number): (&(&str, Self), u32)| {
            let (before, kind, after) = match kind {
                Self::Optional(kind) => ("optional ", &**kind, ""),
                Self::Array(kind) => ("repeated ", &**kind, ""),
                Self::Map(kind) => ("map<string, ", &**kind, ">"),
                _ => ("", kind, ""),
            };
            let own = format!("M{number}");
            let kind_name = match kind {
                Self::Text | Self::Operation => "string",
                Self::Integer => "int64",
                Self::Double => "double",
                Self::Flag => "bool",
                _ => &own,
            };
            format!("message {own} {{ {} }} {before}{kind_name}{after} {name} = {number};", kind.message())
        };
        fields.iter().zip(1..).map(field).collect()
    }

    pub fn protobuf(&self, random: &mut Rng, output: &mut Vec<u8>) {
        match self {
            Self::Integer => varint(one_of(&NUMBERS, random) as u64, output),
            Self::Double | Self::Flag => self.avro(random, output),
            Self::Record(fields) => {
                for ((_, kind), number) in fields.iter().zip(1..) {
                    if random.u8(..8) > 0 {
                        kind.protobuf_field(number, random, output);
                    }
                }
            }
            _ => output.extend(self.text(random).bytes()),
        }
    }

    fn protobuf_field(&self, number: u64, random: &mut Rng, output: &mut Vec<u8>) {
        let mut inner = Vec::new();
        match self {
            Self::Optional(kind) => kind.protobuf_field(number, random, output),
            Self::Array(kind)
                if matches!(**kind, Self::Integer | Self::Double | Self::Flag) && random.bool() =>
            {
                (0..random.u8(..4)).for_each(|_| kind.protobuf(random, &mut inner));
                sized(number, &inner, output);
            }
            Self::Array(kind) => {
                (0..random.u8(..3)).for_each(|_| kind.protobuf_field(number, random, output))
            }
            Self::Map(kind) => {
                for _ in 0..random.u8(..3) {
                    inner.clear();
                    if random.u8(..20) > 0 {
                        sized(1, one_of(&NAMES, random).as_bytes(), &mut inner);
                    }
                    if random.u8(..20) > 0 {
                        kind.protobuf_field(2, random, &mut inner);
                    }
                    sized(number, &inner, output);
                }
            }
            Self::Integer | Self::Double | Self::Flag => {
                varint(number << 3 | u64::from(matches!(self, Self::Double)), output);
                self.protobuf(random, output);
            }
            _ => {
                self.protobuf(random, &mut inner);
                sized(number, &inner, output);
            }
        }
    }
}
