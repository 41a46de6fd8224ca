//! Fields as plain JSON data.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::{Data, Field};

impl<'a> Data<'a> {
    /// Any leaf but a null or a double. Bytes are base64, and times RFC 3339.
    pub fn to_text(self) -> Option<Cow<'a, str>> {
        Some(match self {
            Self::String(text) => text.into(),
            Self::Bool(flag) => if flag { "true" } else { "false" }.into(),
            Self::Int(number) => number.to_string().into(),
            Self::Uint(number) => number.to_string().into(),
            Self::Bytes(bytes) => BASE64_STANDARD.encode(bytes).into(),
            Self::Timestamp(instant) => instant.to_string().into(),
            Self::Date(instant) => instant.civil(0).date().to_string().into(),
            Self::Duration(nanos) => crate::duration::text(nanos).into(),
            Self::Null | Self::Double(_) | Self::Array { .. } | Self::Object { .. } => return None,
        })
    }

    /// What `redact` makes of a leaf that is not a string.
    pub fn blank(self) -> Option<Value> {
        Some(match self {
            Self::Bool(_) => false.into(),
            Self::Int(_) | Self::Uint(_) | Self::Double(_) => 0.into(),
            Self::Bytes(_) => "".into(),
            Self::Timestamp(_) => "1970-01-01T00:00:00Z".into(),
            Self::Date(_) => "1970-01-01".into(),
            Self::Duration(_) => "0s".into(),
            Self::Null | Self::String(_) | Self::Array { .. } | Self::Object { .. } => return None,
        })
    }
}

impl Serialize for Field<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.data() {
            Data::Bool(flag) => flag.serialize(serializer),
            Data::Int(number) => number.serialize(serializer),
            Data::Uint(number) => number.serialize(serializer),
            Data::Double(number) => number.serialize(serializer),
            Data::Array { .. } => serializer.collect_seq(self.children()),
            Data::Object { .. } => {
                serializer.collect_map(self.members().map(|member| (member.name(), member)))
            }
            other => other.to_text().serialize(serializer),
        }
    }
}
