//! Timestamps and durations.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::{Called, Function, overloads};
use crate::cel::fault::Cause::{self, BadArgument, OutOfRange, Unconvertible};
use crate::cel::value::Value::{self, Duration, Int, String, Timestamp};
use crate::duration::{self, SECOND};
use crate::instant::{Instant, parse_offset};

macro_rules! getter {
    ($name:literal, $of_time:expr $(, $of_duration:expr)?) => {
        Function::method($name, 1..=2, |arguments, _| {
            $(if let [Duration(nanos)] = *arguments {
                return Ok(Int($of_duration(nanos)));
            })?
            part(arguments, $of_time)
        })
    };
}

pub static FUNCTIONS: &[Function] = &[
    Function::global(
        "timestamp",
        1..=2,
        overloads!(_ =>
            [same @ Timestamp(_)] => Ok(same),
            [String(text)] => Instant::parse(text).map(Timestamp).ok_or(Unconvertible),
            [Int(seconds)] => Instant::from_nanos(i128::from(seconds) * i128::from(SECOND)).map(Timestamp).ok_or(OutOfRange),
            [Int(count), Int(digits @ (0 | 3 | 6 | 9))] => {
                Instant::from_nanos(i128::from(count) * 10_i128.pow(9 - digits as u32)).map(Timestamp).ok_or(OutOfRange)
            },
            [Int(_), Int(_)] => Err(BadArgument),
        ),
    ),
    Function::global(
        "duration",
        1..=1,
        overloads!(_ =>
            [same @ Duration(_)] => Ok(same),
            [String(text)] => duration::parse(text).map(Duration).ok_or(Unconvertible),
        ),
    ),
    getter!("getFullYear", |time| time.year()),
    getter!("getMonth", |time| i16::from(time.month()) - 1),
    getter!("getDate", |time| time.day().into()),
    getter!("getDayOfMonth", |time| i16::from(time.day()) - 1),
    getter!("getDayOfYear", |time| time.day_of_year() - 1),
    getter!("getDayOfWeek", |time| time.weekday().to_sunday_zero_offset().into()),
    getter!("getHours", |time| time.hour().into(), |nanos| nanos / (3600 * SECOND)),
    getter!("getMinutes", |time| time.minute().into(), |nanos| nanos / (60 * SECOND)),
    getter!("getSeconds", |time| time.second().into(), |nanos| nanos / SECOND),
    getter!("getMilliseconds", |time| time.millisecond(), |nanos| nanos % SECOND / 1_000_000),
];

fn part<'a>(arguments: &[Value<'a>], read: fn(DateTime) -> i16) -> Called<'a> {
    let (instant, offset) = match *arguments {
        [Timestamp(instant)] => (instant, 0),
        [Timestamp(instant), String(zone)] => {
            (instant, parse_offset(zone).or_else(|| zone_offset(zone, instant)).ok_or(BadArgument)?)
        }
        _ => return Err(Cause::wrong_types(arguments)),
    };
    Ok(Int(read(instant.civil(offset)).into()))
}

fn zone_offset(zone: &str, instant: Instant) -> Option<i32> {
    let timestamp = jiff::Timestamp::from_second(instant.seconds()).unwrap_or(jiff::Timestamp::MAX);
    Some(TimeZone::get(zone).ok()?.to_offset(timestamp).seconds())
}
