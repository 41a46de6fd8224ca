//! Made-up rules and masks, which mostly suit a type.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::records::{NAMES, NUMBERS, TEXTS, Type, one_of};

pub fn rule(root: &Type, random: &mut Rng) -> Value {
    let mut rule = match random.u8(..5) {
        0 => json!({"type": "EnforceSchemaRules"}),
        1 | 2 => json!({"type": "Cel", "expression": test(root, "value", random)}),
        _ => {
            let schema = whole_schema(root, random).to_string();
            json!({"type": "JsonSchema", "schema": schema, "base_uri": "file:///a", "assert_formats": random.bool()})
        }
    };
    if random.u8(..5) == 0 {
        rule["message"] = "blocked".into();
    }
    rule
}

pub fn rule_set(root: &Type, random: &mut Rng) -> Value {
    let conditions = [
        ("CEL", test(root, "message", random)),
        (
            "CEL_FIELD",
            format!("name == '{}' ; {}", one_of(&NAMES, random), test(&Type::Text, "value", random)),
        ),
    ];
    let rules =
        conditions.map(|(kind, expr)| json!({"name": kind, "kind": "CONDITION", "type": kind, "expr": expr}));
    json!({"domainRules": rules})
}

pub fn whole_schema(root: &Type, random: &mut Rng) -> Value {
    let mut schema = schema(root, random);
    if schema.is_object() {
        schema["$defs"] = json!({"short": {"maxLength": 20, "maxItems": 1}});
    }
    schema
}

fn test(kind: &Type, at: &str, random: &mut Rng) -> String {
    let comparison = one_of(&["==", "!=", "!=", "<", "<=", ">", ">="], random);
    let (text, number) = (json!(one_of(&TEXTS, random)), one_of(&NUMBERS, random));
    match (kind, random.u8(..12)) {
        (_, 0) => format!("!({})", test(kind, at, random)),
        (_, 1 | 2) => {
            format!(
                "({} {} {})",
                test(kind, at, random),
                one_of(&["&&", "||"], random),
                test(kind, at, random)
            )
        }
        (Type::Record(_) | Type::Map(_), 3) => format!("has({at}.{})", one_of(&NAMES, random)),
        (_, 3) => format!("{at} {} null", one_of(&["==", "!="], random)),
        (_, 4) => format!("size({at}) {comparison} {}", random.u8(..4)),
        (Type::Record(fields), _) => {
            let (name, kind) = random.choice(fields).unwrap();
            test(kind, &format!("{at}.{name}"), random)
        }
        (Type::Optional(kind), _) => test(kind, at, random),
        (Type::Map(kind), _) => test(kind, &format!("{at}.{}", one_of(&NAMES[..3], random)), random),
        (Type::Array(kind), _) => {
            format!("{at}.{}(e, {})", one_of(&["all", "exists"], random), test(kind, "e", random))
        }
        (Type::Flag, ..9) => at.into(),
        (Type::Flag, _) => format!("{at} {comparison} true"),
        (Type::Integer | Type::Double, ..9) => format!("{at} {comparison} {number}"),
        (Type::Integer | Type::Double, _) => format!("{at} {comparison} {:?}", number as f64),
        (_, ..8) => {
            let patterns = ["^[A-Z]{3}$", "@", "", "^$", r"\bnow$", "(?i)eur", "^.{2}$", "(?m)c$", r"\d+-"];
            format!("{at}.matches({})", json!(one_of(&patterns, random)))
        }
        (_, 8) => format!("{at} in [{text}, 'EUR', 'u']"),
        _ => format!("{at} {comparison} {text}"),
    }
}

fn schema(kind: &Type, random: &mut Rng) -> Value {
    let mut schema = match kind {
        _ if random.u8(..40) == 0 => return random.bool().into(),
        Type::Text | Type::Operation => json!({"type": "string"}),
        Type::Integer => json!({"type": "integer"}),
        Type::Double => json!({"type": "number"}),
        Type::Flag => json!({"type": "boolean"}),
        Type::Optional(kind) => {
            let mut inner = schema(kind, random);
            inner.get_mut("type").into_iter().for_each(|name| *name = json!([name, "null"]));
            return inner;
        }
        Type::Array(kind) => json!({"type": "array", "items": schema(kind, random)}),
        Type::Map(kind) => json!({"type": "object", "additionalProperties": schema(kind, random)}),
        Type::Record(fields) => {
            let required: Vec<_> = fields.iter().map(|(name, _)| name).filter(|_| random.bool()).collect();
            let properties: Value = fields.iter().map(|(name, kind)| (*name, schema(kind, random))).collect();
            json!({"type": "object", "required": required, "properties": properties, "additionalProperties": random.bool()})
        }
    };
    let bounds = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"];
    let sizes = ["minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"];
    let (keyword, value) = match random.u8(..24) {
        0 => (one_of(&bounds, random), json!(one_of(&NUMBERS[..5], random))),
        1 => (one_of(&sizes, random), json!(random.u8(..4))),
        2 => ("enum", json!(["EUR", "", "a", 0, 1, 2.0, true, null])),
        3 => ("pattern", json!("[a-z]")),
        4 => ("format", json!(one_of(&["email", "date"], random))),
        5 => ("allOf", json!([self::schema(kind, random)])),
        6 => ("$ref", json!("#/$defs/short")),
        7 => ("uniqueItems", json!(true)),
        _ => return schema,
    };
    schema[keyword] = value;
    schema
}

fn path(kind: &Type, random: &mut Rng) -> String {
    match (kind, random.u8(..16)) {
        (_, 0) => format!("..{}", one_of(&NAMES, random)),
        (Type::Record(fields), _) => {
            let (name, kind) = random.choice(fields).unwrap();
            format!(".{name}{}", if random.u8(..5) == 0 { String::new() } else { path(kind, random) })
        }
        (Type::Optional(kind), _) => path(kind, random),
        (Type::Array(kind), 1) => format!("[0]{}", path(kind, random)),
        (Type::Array(kind), _) => format!("[*]{}", path(kind, random)),
        (Type::Map(kind), _) => format!(".{}{}", one_of(&["*", "a", "b"], random), path(kind, random)),
        (Type::Text, 1) => ".email".into(),
        _ => String::new(),
    }
}

pub fn masking(row: &Type, is_event: bool, random: &mut Rng) -> Value {
    let path = |random: &mut Rng| format!("${}", path(row, random));
    let mask = |random: &mut Rng| {
        let methods = ["redact", "redact", "hash", "nullify", "remove", "partial", "email", "scrub"];
        let mut mask = json!({"with": one_of(&methods, random), "required": random.u8(..8) == 0});
        match random.u8(..10) {
            0 => mask["tag"] = "PII".into(),
            _ => mask["path"] = path(random).into(),
        }
        if mask["with"] == "hash" {
            mask["key"] = vec![7; 32].into();
        }
        if random.u8(..8) == 0 {
            mask["when"] = test(row, if is_event { "row" } else { "value" }, random).into();
        }
        mask
    };
    let mut policy = json!({"masks": (0..random.u8(1..4)).map(|_| mask(random)).collect::<Vec<_>>()});
    if random.u8(..3) == 0 {
        policy["keep"] = (0..random.u8(1..5)).map(|_| path(random)).collect();
        policy["otherwise"] = one_of(&["redact", "nullify", "remove", "block"], random).into();
    }
    if is_event {
        policy["envelope"] = "debezium".into();
    }
    policy
}
