//! What Kafka Connect and Debezium mean by a number, text or bytes.

use crate::instant::Instant;

#[derive(Clone, Copy, Default)]
pub enum Meaning<'a> {
    #[default]
    Plain,
    /// A time, as a count since the epoch of units of this many nanoseconds.
    Time(i64),
    /// Bytes that are the digits of a decimal with this scale.
    Decimal(i64),
    /// The scale beside such digits.
    Scale,
    /// Text that is the digits of a 64-bit integer.
    Integer,
    Uuid,
    /// MongoDB's 24 hex digits.
    ObjectId,
    Json,
    /// Text that is one of these, which have commas between.
    OneOf(&'a str),
    /// Text of a fixed form, with the blank of that form.
    Form(&'static str, fn(&str) -> bool),
}

pub const DAY: i64 = 86_400_000_000_000;

fn is_timestamp(text: &str) -> bool {
    Instant::parse(text).is_some()
}

impl Meaning<'_> {
    /// By the name of a Connect schema.
    pub fn named(name: &str) -> Self {
        let own = name.strip_prefix("org.apache.kafka.connect.data.");
        let short = own.or_else(|| name.strip_prefix("io.debezium.")?.rsplit('.').next());
        match short.unwrap_or_default() {
            "Date" => Self::Time(DAY),
            "Timestamp" => Self::Time(1_000_000),
            "MicroTimestamp" => Self::Time(1_000),
            "NanoTimestamp" => Self::Time(1),
            "Uuid" => Self::Uuid,
            "Json" => Self::Json,
            "EnumSet" => Self::Form("", |_| true),
            "ZonedTimestamp" | "IsoTimestamp" => Self::Form("1970-01-01T00:00:00Z", is_timestamp),
            "ZonedTime" | "IsoTime" => {
                Self::Form("00:00:00Z", |text| is_timestamp(&format!("1970-01-01T{text}")))
            }
            "IsoDate" => {
                Self::Form("1970-01-01Z", |text| Instant::parse_date(text.trim_end_matches('Z')).is_some())
            }
            "Interval" => Self::Form("P0Y0M0DT0H0M0S", |text| text.starts_with('P') && !text.contains('*')),
            _ => Self::Plain,
        }
    }

    /// By a member's name in MongoDB's extended JSON.
    pub fn extended(name: &str) -> Self {
        match name {
            "$oid" => Self::ObjectId,
            "$date" => Self::Time(1_000_000),
            "$numberLong" | "$numberInt" => Self::Integer,
            "$binary" => Self::Form("", str::is_empty),
            "$type" => Self::Form("00", |text| text.len() == 2 && const_hex::check_raw(text)),
            "$numberDouble" | "$numberDecimal" => Self::Form("0", |text| text.parse::<f64>().is_ok()),
            _ => Self::Plain,
        }
    }
}
