//! CIDR ranges.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;
use regorus::Value;

use super::{Outcome, Own, defined, elements, entries, library, string, strings, values};

pub const ALL: &[Own] = &[
    ("net.cidr_contains", 2, contains_address),
    ("net.cidr_overlap", 2, contains_address),
    ("net.cidr_intersects", 2, |arguments| {
        let [one, other] = strings(arguments)?;
        let (one, other) = (network(one)?, network(other)?);
        Ok((one.contains(&other) || other.contains(&one)).into())
    }),
    ("net.cidr_contains_matches", 2, contains_matches),
    // Regorus gives an array.
    ("net.cidr_expand", 1, |arguments| {
        Ok(elements(&library("net.cidr_expand", arguments)?)?
            .into_iter()
            .cloned()
            .collect::<BTreeSet<_>>()
            .into())
    }),
    ("net.cidr_merge", 1, merge),
];

fn network(text: &str) -> Outcome<IpNet> {
    defined(text.parse::<IpNet>().ok()).map(|network| network.trunc())
}

fn contains(range: &str, inner: &str) -> Outcome<bool> {
    let range = network(range)?;
    match inner.parse::<IpAddr>() {
        Ok(address) => Ok(range.contains(&address.to_canonical())),
        Err(_) => Ok(range.contains(&network(inner)?)),
    }
}

fn contains_address(arguments: &[Value]) -> Outcome {
    let [range, inner] = strings(arguments)?;
    contains(range, inner).map(Value::from)
}

/// Each range of an operand, with the key that names it in the result. An array stands for its first element.
fn keyed_ranges(operand: &Value) -> Outcome<Vec<(Value, &str)>> {
    let all =
        if matches!(operand, Value::String(_)) { vec![(operand.clone(), operand)] } else { entries(operand) };
    all.into_iter()
        .map(|(key, each)| {
            Ok((key, string(each.as_array().ok().and_then(|array| array.first()).unwrap_or(each))?))
        })
        .collect()
}

fn contains_matches(arguments: &[Value]) -> Outcome {
    let [ranges, inner] = values(arguments)?;
    let (ranges, inner, mut matches) = (keyed_ranges(ranges)?, keyed_ranges(inner)?, BTreeSet::new());
    for (range_key, range) in &ranges {
        for (inner_key, inner) in &inner {
            if contains(range, inner)? {
                matches.insert(Value::from(vec![range_key.clone(), inner_key.clone()]));
            }
        }
        crate::limits::afford(0)?;
    }
    Ok(matches.into())
}

fn merge(arguments: &[Value]) -> Outcome {
    let [ranges] = values(arguments)?;
    let range = |each: &Value| {
        let text = string(each)?;
        // A bare IPv4 address stands for the network of its class.
        match text.parse::<Ipv4Addr>().map(|address| address.octets()) {
            Ok([..0x80, ..]) => network(&format!("{text}/8")),
            Ok([..0xc0, ..]) => network(&format!("{text}/16")),
            Ok(_) => network(&format!("{text}/24")),
            Err(_) => network(text),
        }
    };
    let ranges = elements(ranges)?.into_iter().map(range).collect::<Outcome<Vec<_>>>()?;
    Ok(IpNet::aggregate(&ranges)
        .iter()
        .map(|range| range.to_string().into())
        .collect::<BTreeSet<Value>>()
        .into())
}
