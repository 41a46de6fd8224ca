//! A schema failure in words that come from the schema alone.

use std::fmt::Write;

use jsonschema::ValidationError;
use jsonschema::error::{TypeKind, ValidationErrorKind as Kind};

use crate::document::{Data, Field};

pub fn describe(error: &ValidationError<'_>, root: Field<'_>) -> String {
    let place = place(error, root);
    let keyword = error.kind().keyword();
    match error.kind() {
        Kind::Required { property } => format!("{place} lacks the required field {property}"),
        Kind::Type { kind: TypeKind::Single(expected) } => format!("{place} is not of type {expected}"),
        Kind::AdditionalProperties { .. } | Kind::UnevaluatedProperties { .. } => {
            format!("{place} has a field that \"{keyword}\" forbids")
        }
        Kind::FalseSchema => format!("{place} is not allowed"),
        Kind::Format { format } => format!("{place} is not in the format \"{format}\""),
        Kind::Minimum { limit }
        | Kind::Maximum { limit }
        | Kind::ExclusiveMinimum { limit }
        | Kind::ExclusiveMaximum { limit } => {
            format!("{place} fails \"{keyword}\": {limit}")
        }
        Kind::MinLength { limit }
        | Kind::MaxLength { limit }
        | Kind::MinItems { limit }
        | Kind::MaxItems { limit } => {
            format!("{place} fails \"{keyword}\": {limit}")
        }
        _ => format!("{place} fails \"{keyword}\""),
    }
}

/// The failing field's path. A name that the schema does not declare is data, and appears as `*`.
fn place(error: &ValidationError<'_>, root: Field<'_>) -> String {
    let keywords: Vec<&str> = error.evaluation_path().as_str().split('/').collect();
    let mut place = String::from("value");
    let mut field = Some(root);
    for segment in error.instance_path().as_str().split('/').skip(1) {
        let name = segment.replace("~1", "/").replace("~0", "~");
        if let Some(array) = field.filter(|field| matches!(field.data(), Data::Array { .. })) {
            let _ = write!(place, "[{segment}]");
            field = segment.parse().ok().and_then(|position| array.element(position));
        } else {
            let declared = keywords.windows(2).any(|pair| pair == ["properties", segment]);
            let _ = write!(place, ".{}", if declared { &name } else { "*" });
            field = field.and_then(|object| object.member(&name));
        }
    }
    place
}
