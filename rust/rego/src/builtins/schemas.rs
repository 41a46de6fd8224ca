//! JSON Schema. A policy can branch on the errors, so they have OPA's types and, where it is known, its wording.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use bumpalo::Bump;
use jsonschema::ValidationError;
use jsonschema::error::{TypeKind, ValidationErrorKind as Kind};
use regorus::Value;
use serde_json::{Value as Json, json};
use tidegate_engine::document::{Data, Document, Field, Format};
use tidegate_engine::record::Part;
use tidegate_engine::schema::Schema;

use super::{Failure, Outcome, Own, defined, values};

const KEPT_SCHEMAS: usize = 64;
const TYPES: [&str; 7] = ["array", "boolean", "integer", "number", "null", "object", "string"];

pub const ALL: &[Own] = &[
    ("json.match_schema", 2, match_schema),
    ("json.verify_schema", 1, |arguments| {
        let [schema] = values(arguments)?;
        Ok(match json_text(schema).and_then(compile) {
            Ok(_) => vec![true.into(), Value::Null].into(),
            Err(cause) => vec![Value::from(false), format!("jsonschema: {cause}").into()].into(),
        })
    }),
];

fn json_text(value: &Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text.to_string()),
        Value::Object(_) | Value::Array(_) => value.to_json_str_compact().map_err(|error| error.to_string()),
        _ => Err("wrong type, expected string or object".into()),
    }
}

fn compile(text: String) -> Result<Arc<Schema>, String> {
    static KEPT: LazyLock<Mutex<HashMap<String, Arc<Schema>>>> = LazyLock::new(Mutex::default);
    let mut kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = kept.get(&text) {
        return Ok(known.clone());
    }
    let mut written: Json = serde_json::from_str(&text).map_err(|_| "invalid JSON string")?;
    if let Some(given) = written.get("type").and_then(Json::as_str).filter(|given| !TYPES.contains(given)) {
        let known = TYPES.join(" ");
        return Err(format!(
            "has a primitive type that is NOT VALID -- given: /{given}/ Expected valid values are:[{known}]"
        ));
    }
    if !written.is_object() && !written.is_boolean() {
        return Err("schema is invalid".into());
    }
    // OPA knows no later draft.
    if let Some(members) = written.as_object_mut() {
        members.entry("$schema").or_insert_with(|| "http://json-schema.org/draft-07/schema#".into());
    }
    let offline = Arc::new(|_: &str| Err("a policy cannot fetch a schema".into()));
    let schema =
        Arc::new(Schema::compile(&written, "json-schema:///", true, offline).map_err(|why| why.message)?);
    if kept.len() == KEPT_SCHEMAS {
        kept.clear();
    }
    kept.insert(text, schema.clone());
    Ok(schema)
}

fn match_schema(arguments: &[Value]) -> Outcome {
    let [value, schema] = values(arguments)?;
    let (text, schema) = defined(json_text(value).ok().zip(json_text(schema).and_then(compile).ok()))?;
    let arena = Bump::new();
    let document = Document::without_schema(Part::Value, text.as_bytes(), Format::Json, &arena, Vec::new());
    let document = defined(document.ok())?;
    let errors = schema
        .failures(document.root(), |error| describe(error, document.root()))
        .map_err(|why| Failure::Fatal(anyhow::anyhow!(why)))?;
    Ok(Value::from_json_str(&json!([errors.is_empty(), errors.concat()]).to_string())?)
}

fn describe(error: &ValidationError<'_>, root: Field<'_>) -> Vec<Json> {
    let steps = error.instance_path().as_str().split('/').skip(1);
    let steps: Vec<_> = steps.map(|step| step.replace("~1", "/").replace("~0", "~")).collect();
    let failed = steps
        .iter()
        .try_fold(root, |field, step| field.member(step).or_else(|| field.element(step.parse().ok()?)));
    let field = steps.join(".");
    let field = if error.instance_path().is_empty() { "(Root)" } else { &field };
    let entry = |(kind, said): (&str, String)| json!({"type": kind, "field": field, "error": format!("{field}: {said}"), "desc": said});
    let worded = match error.kind() {
        Kind::AdditionalProperties { unexpected } => {
            let said = |name| {
                ("additional_property_not_allowed", format!("Additional property {name} is not allowed"))
            };
            return unexpected.iter().map(said).map(entry).collect();
        }
        Kind::Required { property } => {
            ("required", format!("{} is required", property.as_str().unwrap_or_default()))
        }
        Kind::Type { kind } => {
            let expected = match kind {
                TypeKind::Single(one) => one.to_string(),
                TypeKind::Multiple(all) => {
                    format!("[{}]", all.iter().map(|each| each.to_string()).collect::<Vec<_>>().join(","))
                }
            };
            (
                "invalid_type",
                format!(
                    "Invalid type. Expected: {expected}, given: {}",
                    type_of(failed.map_or(Data::Null, Field::data))
                ),
            )
        }
        Kind::Minimum { limit } => ("number_gte", format!("Must be greater than or equal to {limit}")),
        Kind::Maximum { limit } => ("number_lte", format!("Must be less than or equal to {limit}")),
        Kind::ExclusiveMinimum { limit } => ("number_gt", format!("Must be greater than {limit}")),
        Kind::ExclusiveMaximum { limit } => ("number_lt", format!("Must be less than {limit}")),
        Kind::MinLength { limit } => {
            ("string_gte", format!("String length must be greater than or equal to {limit}"))
        }
        Kind::MaxLength { limit } => {
            ("string_lte", format!("String length must be less than or equal to {limit}"))
        }
        Kind::MinItems { limit } => ("array_min_items", format!("Array must have at least {limit} items")),
        Kind::MaxItems { limit } => ("array_max_items", format!("Array must have at most {limit} items")),
        Kind::Pattern { pattern } => ("pattern", format!("Does not match pattern '{pattern}'")),
        Kind::Format { format } => ("format", format!("Does not match format '{format}'")),
        other => (error_type(other.keyword()), format!("Fails \"{}\"", other.keyword())),
    };
    vec![entry(worded)]
}

fn error_type(keyword: &str) -> &str {
    match keyword {
        "additionalItems" => "array_no_additional_items",
        "anyOf" => "number_any_of",
        "falseSchema" => "false",
        "maxProperties" => "array_max_properties",
        "minProperties" => "array_min_properties",
        "multipleOf" => "multiple_of",
        "not" => "number_not",
        "oneOf" => "number_one_of",
        "propertyNames" => "invalid_property_name",
        "uniqueItems" => "unique",
        same => same,
    }
}

fn type_of(data: Data<'_>) -> &'static str {
    match data {
        Data::Bool(_) => "boolean",
        Data::Double(number) if number.fract() != 0.0 => "number",
        Data::Int(_) | Data::Uint(_) | Data::Double(_) => "integer",
        Data::String(_) => "string",
        Data::Array { .. } => "array",
        Data::Object { .. } => "object",
        _ => "null",
    }
}
