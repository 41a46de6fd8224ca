//! `truncate`: a value made coarser, in its own type.

use std::net::IpAddr;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::{Built, Fault, Leaf, Masked, Method};
use crate::document::{DAY, Data, Meaning, Replacement, decimal};
use crate::instant::Instant;
use crate::spec::MaskSpec;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Period {
    Year,
    Month,
    Day,
}

/// What an integer counts since the epoch, where no schema says.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
#[repr(i64)]
enum Unit {
    Days = DAY,
    Seconds = 1_000_000_000,
    Millis = 1_000_000,
    Micros = 1_000,
    Nanos = 1,
}

enum Truncate {
    Length(usize),
    To(Period, Option<Unit>),
    Step(Value),
    Prefix(u32),
}

pub fn build(spec: &MaskSpec, _from_row: bool) -> Built {
    let unit = spec.option("unit")?;
    let given = [
        spec.option("length")?.map(Truncate::Length),
        spec.option("to")?.map(|period| Truncate::To(period, unit)),
        spec.option("step")?.map(Truncate::Step),
        spec.option("prefix")?.map(Truncate::Prefix),
    ];
    let mut given = given.into_iter().flatten();
    match (given.next(), given.next()) {
        (None, _) | (_, Some(_)) => {
            Err(Fault::of("with", "truncate needs one of \"length\", \"to\", \"step\" and \"prefix\""))
        }
        (Some(Truncate::Step(step)), _) if decimal::round_down("0", &step).is_none() => {
            Err(Fault::of("step", "a step is a number above 0"))
        }
        (Some(Truncate::Prefix(129..)), _) => Err(Fault::of("prefix", "a prefix has at most 128 bits")),
        (Some(truncate), _) if unit.is_none() || matches!(truncate, Truncate::To(..)) => {
            Ok(Box::new(truncate))
        }
        _ => Err(Fault::of("unit", "\"unit\" goes only with \"to\"")),
    }
}

impl Method for Truncate {
    fn apply<'a>(&'a self, leaf: &Leaf<'a, '_>) -> Masked<'a> {
        if matches!(leaf.typed.meaning(), Meaning::Scale) {
            return Ok(None);
        }
        let number = |text: &str| Replacement::Number(leaf.arena().alloc_str(text));
        Ok(Some(match (self, leaf.data) {
            (&Self::Length(length), Data::String(text)) => {
                leaf.rewritten(&text.chars().take(length).collect::<String>())
            }
            (&Self::Length(length), Data::Bytes(bytes)) => {
                Replacement::Bytes(bytes.get(..length).unwrap_or(bytes))
            }
            (&Self::Length(length), Data::Int(whole @ 0..)) => number(
                whole
                    .to_string()
                    .split_at_checked(length)
                    .map_or(&*whole.to_string(), |(first, _)| first)
                    .max("0"),
            ),
            (Self::Length(_), _) => return Err("only text, bytes and whole numbers have first characters"),
            (&Self::To(period, _), Data::String(text)) => {
                leaf.rewritten(&period.start_of_text(text).ok_or("the text is no date in a known spelling")?)
            }
            (&Self::To(period, unit), Data::Int(count)) => {
                let own = if let Meaning::Time(nanos) = leaf.typed.meaning() { Some(nanos) } else { None };
                let unit = own
                    .or(unit.map(|unit| unit as i64))
                    .ok_or("the integer has no type of time; set \"unit\"")?;
                let start = Instant::from_nanos(i128::from(count) * i128::from(unit))
                    .and_then(|it| period.start_of(it));
                number(
                    &(start.ok_or("the time is outside the years 1 to 9999")?.as_nanos() / i128::from(unit))
                        .to_string(),
                )
            }
            (&Self::To(period, _), Data::Date(_) | Data::Timestamp(_)) => {
                let text = leaf.data.to_text().and_then(|text| period.start_of_text(&text));
                leaf.rewritten(&text.ok_or("the time is outside the years 1 to 9999")?)
            }
            (Self::To(..), _) => return Err("it is no date or time"),
            (Self::Step(step), data) => {
                let digits =
                    if let Data::String(text) = data { Some(text) } else { leaf.typed.number(leaf.arena()) };
                let rounded =
                    digits.and_then(|digits| decimal::round_down(digits, step)).ok_or("it is no number")?;
                if matches!(data, Data::String(_)) { leaf.rewritten(&rounded) } else { number(&rounded) }
            }
            (&Self::Prefix(bits), _) => {
                leaf.rewritten(&network(leaf.written().unwrap_or_default(), bits)?.to_string())
            }
        }))
    }

    fn leaves_free_text(&self) -> bool {
        matches!(self, Self::Length(_))
    }

    fn typical(&self) -> Option<Replacement<'_>> {
        None
    }
}

fn network(text: &str, bits: u32) -> Result<IpAddr, &'static str> {
    let address: IpAddr = text.parse().or(Err("it is no IP address"))?;
    Ok(match address.to_canonical() {
        IpAddr::V4(_) if bits > 32 => return Err("an IPv4 address has only 32 bits"),
        IpAddr::V4(own) => IpAddr::V4((own.to_bits() & !u32::MAX.checked_shr(bits).unwrap_or(0)).into()),
        IpAddr::V6(own) => IpAddr::V6((own.to_bits() & !u128::MAX.checked_shr(bits).unwrap_or(0)).into()),
    })
}

/// Each must match the whole text, since what it does not capture is kept. `either` is a day or a month.
static SPELLINGS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let (month, day) = ("(?<month>0[1-9]|1[0-2])", "(?<day>0[1-9]|[12][0-9]|3[01])");
    let time = r"(?:[T ](?<time>[0-9]{2}:?[0-9]{2}(?::?[0-9]{2}(?:[.,][0-9]+)?)?))?(?: ?(?:Z|UTC|[+-][0-9]{2}(?::?[0-9]{2})?))?";
    let dates = [
        format!("[0-9]{{4}}[-/.]{month}(?:[-/.]{day})?"),
        format!("[0-9]{{4}}{month}{day}"),
        r"(?<day>[0-3]?[0-9])\.(?<month>[01]?[0-9])\.[0-9]{4}".into(),
        "(?<either>[0-3]?[0-9][-/][0-3]?[0-9])[-/][0-9]{4}".into(),
    ];
    dates.iter().filter_map(|date| Regex::new(&format!("^{date}{time}$")).ok()).collect()
});

impl Period {
    fn start_of(self, instant: Instant) -> Option<Instant> {
        Instant::parse(&self.start_of_text(&instant.to_string())?)
    }

    /// In the text's own zone.
    fn start_of_text(self, text: &str) -> Option<String> {
        let found = SPELLINGS.iter().find_map(|spelling| spelling.captures(text))?;
        if self == Self::Month && found.name("either").is_some() {
            return None;
        }
        let mut start = text.to_owned();
        let parts = [("month", Self::Month), ("day", Self::Day), ("either", Self::Day)];
        for part in
            parts.into_iter().filter(|(_, part)| *part > self).filter_map(|(name, _)| found.name(name))
        {
            let first = |digits: &str| format!("{:0width$}", 1, width = digits.len());
            let gap = part.as_str().trim_matches(|it: char| it.is_ascii_digit());
            let ones: Vec<String> = part.as_str().split(['-', '/']).map(first).collect();
            start.replace_range(part.range(), &ones.join(gap));
        }
        if let Some(time) = found.name("time") {
            start.replace_range(time.range(), &time.as_str().replace(|it: char| it.is_ascii_digit(), "0"));
        }
        Some(start)
    }
}
