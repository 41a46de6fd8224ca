//! A point in time over the range that CEL and Protobuf share: the years 1 to 9999.

use std::fmt;

use jiff::{SignedDuration, civil::DateTime};

const NANOS_PER_SECOND: i128 = 1_000_000_000;
const SECONDS: std::ops::RangeInclusive<i64> = -62_135_596_800..=253_402_300_799;
const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

// jiff's own Timestamp stops a day short of CEL's range.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instant {
    seconds: i64,
    nanos: u32,
}

impl Instant {
    pub fn new(seconds: i64, nanos: i64) -> Option<Self> {
        const SECOND: i64 = NANOS_PER_SECOND as i64;
        let seconds = seconds.checked_add(nanos.div_euclid(SECOND))?;
        SECONDS.contains(&seconds).then_some(Self { seconds, nanos: nanos.rem_euclid(SECOND) as u32 })
    }

    pub fn from_nanos(nanos: i128) -> Option<Self> {
        // Dividing 128 bits is slow, and only times beyond the year 2262 or before 1678 need it.
        match i64::try_from(nanos) {
            Ok(nanos) => Self::new(0, nanos),
            Err(_) => {
                Self::new((nanos / NANOS_PER_SECOND).try_into().ok()?, (nanos % NANOS_PER_SECOND) as i64)
            }
        }
    }

    pub fn from_millis(millis: i64) -> Option<Self> {
        Self::new(millis / 1000, millis % 1000 * 1_000_000)
    }

    pub fn from_days(days: i64) -> Option<Self> {
        Self::from_millis(days.checked_mul(86_400_000)?)
    }

    pub fn days(self) -> i64 {
        self.seconds.div_euclid(86_400)
    }

    /// Reads `2026-01-31` as midnight in UTC.
    pub fn parse_date(text: &str) -> Option<Self> {
        Self::parse(&format!("{text}T00:00:00Z"))
    }

    /// Reads RFC 3339, and none of the other forms of ISO 8601.
    pub fn parse(text: &str) -> Option<Self> {
        let (local, offset) = match text.strip_suffix(['Z', 'z']) {
            Some(local) => (local, 0),
            None => {
                let (local, offset) = text.split_at_checked(text.len().checked_sub(6)?)?;
                (local, parse_offset(offset).filter(|_| offset.starts_with(['+', '-']))?)
            }
        };
        let [_, _, _, _, b'-', _, _, b'-', _, _, b'T' | b't', _, _, b':', _, _, b':', _, _, fraction @ ..] =
            local.as_bytes()
        else {
            return None;
        };
        if !fraction.iter().all(|byte| byte.is_ascii_digit() || *byte == b'.') {
            return None;
        }
        let since_epoch = local.parse::<DateTime>().ok()?.duration_since(EPOCH);
        Self::from_nanos(since_epoch.as_nanos() - i128::from(offset) * NANOS_PER_SECOND)
    }

    pub fn seconds(self) -> i64 {
        self.seconds
    }

    pub fn as_nanos(self) -> i128 {
        i128::from(self.seconds) * NANOS_PER_SECOND + i128::from(self.nanos)
    }

    /// The wall-clock time at an offset from UTC, in seconds.
    pub fn civil(self, offset: i32) -> DateTime {
        EPOCH.saturating_add(SignedDuration::new(self.seconds + i64::from(offset), self.nanos as i32))
    }
}

/// Reads `[+-]HH:MM` as seconds.
pub fn parse_offset(text: &str) -> Option<i32> {
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let (hours, minutes) = text.strip_prefix(['+', '-']).unwrap_or(text).split_once(':')?;
    let (hours, minutes) = (hours.parse::<u8>().ok()?, minutes.parse::<u8>().ok()?);
    (hours < 24 && minutes < 60).then(|| sign * (i32::from(hours) * 3600 + i32::from(minutes) * 60))
}

impl fmt::Display for Instant {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}Z", self.civil(0))
    }
}
