//! Messages that stand for plain data.

use serde_json::{Value, json};

use crate::document::{Data, Field, decimal};
use crate::instant::Instant;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WellKnown {
    Wrapper,
    Timestamp,
    Duration,
    Date,
    Decimal,
    Struct,
    List,
    Value,
}

const SECOND: i128 = 1_000_000_000;

impl WellKnown {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name.strip_prefix("google.protobuf.").unwrap_or(name) {
            "google.type.Date" => Self::Date,
            "confluent.type.Decimal" => Self::Decimal,
            _ if !name.starts_with("google.protobuf.") => return None,
            "Timestamp" => Self::Timestamp,
            "Duration" => Self::Duration,
            "Struct" => Self::Struct,
            "ListValue" => Self::List,
            "Value" => Self::Value,
            "DoubleValue" | "FloatValue" | "Int64Value" | "UInt64Value" | "Int32Value" | "UInt32Value"
            | "BoolValue" | "StringValue" | "BytesValue" => Self::Wrapper,
            _ => return None,
        })
    }

    /// The one value that a decoded message stands for. `None` leaves it a message, as for a date with no year.
    pub fn leaf(self, message: Field<'_>) -> Option<Data<'static>> {
        if let (Self::Timestamp, [_, seconds, nanos]) = (self, message.nodes())
            && let (Data::Int(whole), Data::Int(part), "seconds", "nanos") =
                (seconds.data, nanos.data, seconds.name, nanos.name)
        {
            return Instant::new(whole, part).map(Data::Timestamp);
        }
        let int =
            |name| if let Data::Int(number) = message.member(name)?.data() { Some(number) } else { None };
        let nanos = || Some(i128::from(int("seconds")?) * SECOND + i128::from(int("nanos")?));
        match self {
            Self::Timestamp => Instant::from_nanos(nanos()?).map(Data::Timestamp),
            Self::Duration => nanos()?.try_into().ok().map(Data::Duration),
            Self::Date => {
                Instant::parse_date(&format!("{:04}-{:02}-{:02}", int("year")?, int("month")?, int("day")?))
                    .map(Data::Date)
            }
            Self::Decimal => {
                decimal_parts(message).and_then(|(unscaled, scale)| decimal::data(unscaled, scale))
            }
            _ => None,
        }
    }

    /// Plain data as the fields of the message. A decimal's digits are bytes, which JSON cannot hold.
    pub fn fields(self, value: &Value) -> Option<Value> {
        let split = |nanos: i128, seconds: i128| json!({"seconds": seconds as i64, "nanos": (nanos - seconds * SECOND) as i64});
        Some(match (self, value) {
            (Self::Wrapper, _) => json!({"value": value}),
            (Self::Struct, _) => json!({"fields": value}),
            (Self::List, _) => json!({"values": value}),
            (Self::Timestamp, _) => Instant::parse(value.as_str()?)
                .map(|instant| split(instant.as_nanos(), instant.seconds().into()))?,
            (Self::Duration, _) => crate::duration::parse(value.as_str()?)
                .map(|nanos| split(nanos.into(), i128::from(nanos) / SECOND))?,
            (Self::Date, _) => {
                let date = Instant::parse_date(value.as_str()?)?.civil(0);
                json!({"year": date.year(), "month": date.month(), "day": date.day()})
            }
            (Self::Decimal, _) => return None,
            (Self::Value, Value::Null) => json!({"null_value": 0}),
            (Self::Value, Value::Bool(_)) => json!({"bool_value": value}),
            (Self::Value, Value::Number(_)) => json!({"number_value": value}),
            (Self::Value, Value::String(_)) => json!({"string_value": value}),
            (Self::Value, Value::Array(_)) => json!({"list_value": value}),
            (Self::Value, Value::Object(_)) => json!({"struct_value": value}),
        })
    }
}

pub fn decimal_parts(message: Field<'_>) -> Option<(&[u8], i64)> {
    match (message.member("value")?.data(), message.member("scale")?.data()) {
        (Data::Bytes(unscaled), Data::Int(scale)) => Some((unscaled, scale)),
        _ => None,
    }
}
