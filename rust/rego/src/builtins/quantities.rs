//! Amounts with units, durations and dates.

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use regorus::Value;
use rust_decimal::Decimal;

use super::{Outcome, Own, defined, library, regex, string, strings, values};

pub const ALL: &[Own] = &[
    ("units.parse", 1, |arguments| {
        let [text] = strings(arguments)?;
        let text = text.replace('"', "");
        let (amount, unit) = defined(amount(&text))?;
        let factor = if unit == "m" { Some(Decimal::new(1, 3)) } else { multiplier(&unit.to_lowercase()) };
        number(defined(factor.and_then(|factor| amount.checked_mul(factor)))?.round_dp(10))
    }),
    ("units.parse_bytes", 1, |arguments| {
        let [text] = strings(arguments)?;
        let text = text.replace('"', "").to_lowercase();
        let (amount, unit) = defined(amount(&text))?;
        let factor = multiplier(unit.strip_suffix('b').filter(|prefix| !prefix.is_empty()).unwrap_or(unit));
        number(defined(factor.and_then(|factor| amount.checked_mul(factor)))?.trunc())
    }),
    ("time.parse_duration_ns", 1, |arguments| {
        strings(arguments).and_then(|[text]| defined(duration(text))).map(Value::from)
    }),
    ("time.add_date", 4, |arguments| defined(add_date(values(arguments)?)).map(Value::from)),
    ("time.format", 1, format_time),
    ("to_number", 1, |arguments| match strings(arguments) {
        // Rust reads decimal text as Go does, but for `1_000`. Regorus would refuse "09" and take " 9".
        Ok([text]) => {
            defined((!regex::compile(r"(^|\D)_|_(\D|$)")?.is_match(text)).then_some(()))?;
            let text = &text.replace('_', "");
            let double = defined(text.parse::<f64>().ok().filter(|double| double.is_finite()))?;
            Ok(Value::from_numeric_string(text).unwrap_or_else(|_| double.into()))
        }
        Err(_) => library("to_number", arguments),
    }),
    ("uuid.parse", 1, |arguments| {
        // Go takes any two bytes for the braces.
        let [text] = strings(arguments)?;
        library("uuid.parse", &[defined(if text.len() == 38 { text.get(1..37) } else { Some(text) })?.into()])
    }),
    ("time.parse_ns", 2, |arguments| {
        let [layout, text] = strings(arguments)?;
        let is_named = layout.starts_with(char::is_alphabetic) && layout.chars().all(char::is_alphanumeric);
        // Regorus ignores text after the time, unless the layout ends in something that must match.
        let end = if is_named { "" } else { "\u{1}" };
        library("time.parse_ns", &[layout, text].map(|each| format!("{each}{end}").into()))
    }),
    ("semver.is_valid", 1, |arguments| match strings(arguments) {
        Ok([version]) => library("semver.is_valid", &[version.strip_prefix('v').unwrap_or(version).into()]),
        Err(_) => Ok(false.into()),
    }),
    ("semver.compare", 2, |arguments| {
        let versions =
            strings::<2>(arguments)?.map(|version| version.strip_prefix('v').unwrap_or(version).into());
        library("semver.compare", &versions)
    }),
];

fn number(decimal: Decimal) -> Outcome {
    Ok(Value::from_numeric_string(&decimal.normalize().to_string())?)
}

/// An `e` is an exponent only before a digit or a sign, because it also stands for exa.
fn amount(text: &str) -> Option<(Decimal, &str)> {
    let is_digit = |each: char| each.is_ascii_digit() || ".+-".contains(each);
    let (mantissa, rest) = text.split_at(text.find(|each| !is_digit(each)).unwrap_or(text.len()));
    let mantissa = Decimal::from_str_exact(mantissa).ok().filter(|_| mantissa.contains(char::is_numeric))?;
    let Some(rest) = rest.strip_prefix(['e', 'E']).filter(|rest| rest.starts_with(is_digit)) else {
        return Some((mantissa, rest));
    };
    let (exponent, unit) = rest.split_at(rest.find(|each| !is_digit(each)).unwrap_or(rest.len()));
    Some((mantissa.checked_mul(Decimal::from_scientific(&format!("1e{exponent}")).ok()?)?, unit))
}

fn multiplier(unit: &str) -> Option<Decimal> {
    let (base, prefix) =
        unit.strip_suffix('i').filter(|_| unit != "i").map_or((1000_u64, unit), |prefix| (1024, prefix));
    let power = ["", "k", "m", "g", "t", "p", "e"].iter().position(|known| *known == prefix)?;
    Some(base.pow(power as u32).into())
}

fn duration(text: &str) -> Option<i64> {
    const SECOND: i64 = 1_000_000_000;
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (mut total, is_digit) = (Decimal::ZERO, |each: char| each.is_ascii_digit() || each == '.');
    if rest == "0" {
        return Some(0);
    }
    loop {
        let (amount, after) = rest.split_at(rest.find(|each| !is_digit(each))?);
        let (unit, later) = after.split_at(after.find(is_digit).unwrap_or(after.len()));
        let nanos = match unit {
            "ns" => 1,
            "us" | "µs" | "μs" => 1_000,
            "ms" => 1_000_000,
            "s" => SECOND,
            "m" => 60 * SECOND,
            "h" => 3600 * SECOND,
            "d" => 24 * 3600 * SECOND,
            "w" => 7 * 24 * 3600 * SECOND,
            "y" => 365 * 24 * 3600 * SECOND,
            _ => return None,
        };
        total =
            total.checked_add(Decimal::from_str_exact(amount).ok()?.checked_mul(nanos.into())?.trunc())?;
        rest = later;
        if rest.is_empty() {
            return if text.starts_with('-') { -total } else { total }.try_into().ok();
        }
    }
}

/// A day that the month lacks runs on into the next: a month after 31 January is in March.
fn add_date([time, years, months, days]: &[Value; 4]) -> Option<i64> {
    let (nanos, zone) = match time.as_array().map(|array| array.as_slice()) {
        Ok([nanos, zone, ..]) => (nanos, string(zone).ok().filter(|zone| !zone.is_empty()).unwrap_or("UTC")),
        Ok([nanos]) => (nanos, "UTC"),
        _ => (time, "UTC"),
    };
    let [nanos, years, months, days] = [nanos, years, months, days].map(|each| each.as_i64().ok());
    let zone = TimeZone::get(zone).ok()?;
    let start = zone.to_datetime(Timestamp::from_nanosecond(nanos?.into()).ok()?);
    let months = Span::new().try_months(years?.checked_mul(12)?.checked_add(months?)?).ok()?;
    let days = Span::new().try_days(days?.checked_add(i64::from(start.day()) - 1)?).ok()?;
    let date: Date = start.date().first_of_month().checked_add(months).ok()?.checked_add(days).ok()?;
    zone.to_timestamp(date.to_datetime(start.time())).ok()?.as_nanosecond().try_into().ok()
}

/// Regorus keeps zeros at the end of a fraction where the layout asks for none.
fn format_time(arguments: &[Value]) -> Outcome {
    let ([time], formatted) = (values(arguments)?, library("time.format", arguments)?);
    let layout = time.as_array().ok().and_then(|given| string(given.get(2)?).ok()).unwrap_or_default();
    if !layout.is_empty() && layout != "RFC3339Nano" && !layout.contains("05.9") {
        return Ok(formatted);
    }
    Ok((*regex::compile(r"(:\d\d\.\d*[1-9])0+(\D|$)")?.replace(string(&formatted)?, "${1}${2}")).into())
}
