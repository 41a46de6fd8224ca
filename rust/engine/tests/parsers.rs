//! Seeded property tests of our own parsers.
#![cfg(test)]

use bumpalo::Bump;
use fastrand::Rng;
use serde_json::Value;
use tidegate_engine::cel::{self, Environment, Program};
use tidegate_engine::document::{Data, Field, Undecodable, json};
use tidegate_engine::mask::{Path, Step};

fn pick<'p>(rng: &mut Rng, choices: &[&'p str]) -> &'p str {
    choices[rng.usize(..choices.len())]
}

fn random_json(rng: &mut Rng, depth: usize) -> String {
    let space = |rng: &mut Rng| pick(rng, &["", "", "", " ", "\r\n\t"]);
    let text = |rng: &mut Rng, most| {
        let pieces = [
            "a",
            "b",
            "é",
            "😀",
            r"\n",
            r"\u0061",
            r"\ud83d\ude00",
            r#"\""#,
            r"\\",
            r"\/",
            "0123456789abcdef",
        ];
        format!("\"{}\"", (0..rng.usize(..most)).map(|_| pick(rng, &pieces)).collect::<String>())
    };
    let width = if depth == 0 && rng.u8(..10) == 0 { 60 } else { 5 };
    let value = match rng.u8(..if depth < 4 { 8 } else { 5 }) {
        0 => pick(
            rng,
            &["true", "false", "null", "0", "1e5", "1E-3", "18446744073709551615", "18446744073709551616"],
        )
        .into(),
        1 => (rng.i64(..) >> rng.u32(..64)).to_string(),
        2 => format!("{}.{}", rng.i64(..) >> rng.u32(..64), rng.u64(..) >> rng.u32(..64)),
        3 | 4 => text(rng, 6),
        5 => format!(
            "[{}]",
            (0..rng.usize(..width)).map(|_| random_json(rng, depth + 1)).collect::<Vec<_>>().join(",")
        ),
        _ => {
            let members = (0..rng.usize(..width))
                .map(|_| format!("{}{}:{}", space(rng), text(rng, 3), random_json(rng, depth + 1)));
            format!("{{{}}}", members.collect::<Vec<_>>().join(","))
        }
    };
    format!("{}{value}{}", space(rng), space(rng))
}

fn same(field: Field<'_>, expected: &Value) -> bool {
    match (field.data(), expected) {
        (Data::Null, Value::Null) => true,
        (Data::Bool(flag), _) => *expected == flag,
        // serde_json reads -0 as a double.
        (Data::Int(0), _) => *expected == 0.0,
        (Data::Int(number), _) => expected.as_i64() == Some(number),
        (Data::Uint(number), _) => expected.as_u64() == Some(number),
        (Data::Double(number), _) => expected.is_f64() && *expected == number,
        (Data::String(text), _) => expected == text,
        (Data::Array { .. }, Value::Array(items)) => {
            field.count() == items.len()
                && items
                    .iter()
                    .enumerate()
                    .all(|(position, item)| same(field.element(position).unwrap(), item))
        }
        (Data::Object { .. }, Value::Object(members)) => {
            [field.count(), field.members().count()] == [members.len(); 2]
                && members
                    .iter()
                    .all(|(name, member)| field.member(name).is_some_and(|found| same(found, member)))
        }
        _ => false,
    }
}

#[test]
fn json_agrees_with_serde_json_on_valid_and_damaged_text() {
    let mut rng = Rng::with_seed(1);
    let (mut accepted, mut rejected) = (0, 0);
    for _ in 0..60_000 {
        let mut bytes = random_json(&mut rng, 0).into_bytes();
        for _ in 0..rng.usize(..3) {
            let (at, byte) =
                (rng.usize(..bytes.len()), rng.choice(b"\"\\{}[]:,.-+eE0u d\0\x1f\xff").copied().unwrap());
            match rng.u8(..3) {
                0 => bytes[at] = byte,
                1 => bytes.insert(at, byte),
                _ => bytes.truncate(at + 1),
            }
        }
        let (arena, mut nodes) = (Bump::new(), Vec::new());
        let ours = json::decode(&bytes, &arena, &mut nodes);
        let shown = String::from_utf8_lossy(&bytes);
        match serde_json::from_slice::<Value>(&bytes) {
            Ok(expected) => {
                assert!(ours.is_ok() && same(Field::root(&nodes), &expected), "{shown}");
                accepted += 1;
            }
            // RFC 8259 allows a number beyond a double's range, and so do we.
            Err(error) if error.to_string().contains("out of range") => {}
            Err(_) => {
                assert!(ours.is_err(), "{shown}");
                rejected += 1;
            }
        }
    }
    assert!(accepted > 15_000 && rejected > 15_000, "{accepted} accepted, {rejected} rejected");
}

#[test]
fn json_nesting_stops_at_the_limit() {
    let decode = |depth: usize| {
        json::decode(("[".repeat(depth) + &"]".repeat(depth)).as_bytes(), &Bump::new(), &mut Vec::new())
    };
    assert_eq!(decode(256), Ok(()));
    assert_eq!(decode(257), Err(Undecodable::TooDeep));
    assert_eq!(decode(1_000_000), Err(Undecodable::TooDeep));
}

#[test]
fn a_printed_path_parses_back() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..5_000 {
        let (mut text, mut steps) = (String::from("$"), Vec::new());
        for _ in 0..rng.usize(..5) {
            let name: String = (0..rng.usize(..4))
                .map(|_| pick(&mut rng, &["a", ".", "'", "\\", "]", "é", " ", "*"]))
                .collect();
            let (written, meant) = match rng.u8(..5) {
                0 => (".x-y".into(), vec![Step::Name("x-y".into())]),
                1 => (pick(&mut rng, &["[*]", ".*"]).into(), vec![Step::Every]),
                2 => ("[12]".into(), vec![Step::Index(12)]),
                3 => ("..z".into(), vec![Step::Anywhere, Step::Name("z".into())]),
                _ => (
                    format!("['{}']", name.replace('\\', r"\\").replace('\'', r"\'")),
                    vec![Step::Name(name)],
                ),
            };
            text += &written;
            steps.extend(meant);
        }
        assert_eq!(Path::parse(&text).unwrap().steps(), steps, "{text}");
    }
}

#[test]
fn a_path_error_points_inside_the_path() {
    let mut rng = Rng::with_seed(3);
    for _ in 0..20_000 {
        let text: String = (0..rng.usize(..8))
            .map(|_| pick(&mut rng, &["a", ".", "[", "]", "'", "*", "$", "0", "é", "\\"]))
            .collect();
        match Path::parse(&text) {
            Ok(path) => assert_ne!(path.steps().last(), Some(&Step::Anywhere), "{text}"),
            Err(error) => assert!(error.span.is_none_or(|span| text.get(span).is_some()), "{text}"),
        }
    }
}

const ENVIRONMENT: Environment<'static> = Environment { variables: &["x"], container: "", checked: true };

fn evaluate(source: &str) -> Result<String, String> {
    let program = Program::compile(source, &ENVIRONMENT).map_err(|error| {
        assert!(error.span.clone().is_none_or(|span| source.get(span).is_some()), "{source}");
        error.message
    })?;
    let (arena, mut slots) = (Bump::new(), vec![Ok(cel::Value::String("é1")); program.slots()]);
    program
        .evaluate(&mut slots, &arena, 0)
        .map(|value| format!("{value:?}"))
        .map_err(|fault| fault.describe(source))
}

#[test]
fn cel_arithmetic_keeps_its_precedence() {
    let mut rng = Rng::with_seed(4);
    for _ in 0..3_000 {
        let (mut source, mut sum, mut product) = (String::from("1"), 0_i64, 1_i64);
        for _ in 0..rng.usize(..8) {
            let (operator, operand) = (
                pick(&mut rng, &["+", "-", "*", "/", "%"]),
                rng.i64(1..50) * if rng.bool() { 1 } else { -1 },
            );
            source += &format!(" {operator} {operand}");
            (sum, product) = match operator {
                "+" => (sum + product, operand),
                "-" => (sum + product, -operand),
                "*" => (sum, product * operand),
                "/" => (sum, product / operand),
                _ => (sum, product % operand),
            };
        }
        assert_eq!(evaluate(&source), Ok(format!("Int({})", sum + product)), "{source}");
    }
}

#[test]
fn cel_survives_any_run_of_tokens() {
    let tokens = [
        "x",
        "1",
        "-1",
        "2u",
        "1.5",
        "9223372036854775807",
        "'é'",
        "''",
        "b'\\xff'",
        "r'",
        "'\\",
        "'[\\\\w-'",
        "'%.3e%s'",
        "(",
        ")",
        "[",
        "]",
        "{",
        "}",
        ",",
        ":",
        "?",
        ".",
        ".?",
        "+",
        "-",
        "*",
        "%",
        "==",
        "<",
        "&&",
        "!",
        " in ",
        "`",
        "é",
        "0x",
        "size(",
        "has(",
        ".map(y,",
        "y",
        ".matches(",
        ".split(",
        ".substring(",
        ".lastIndexOf(",
        ".format([",
        ".charAt(",
        "duration(",
        "timestamp(",
        "math.abs(",
        "x)",
        "1)",
        "x,",
        "'')",
    ];
    let mut rng = Rng::with_seed(5);
    let evaluated = (0..150_000)
        .filter(|_| {
            evaluate(&(0..rng.usize(1..6)).map(|_| pick(&mut rng, &tokens)).collect::<String>()).is_ok()
        })
        .count();
    assert!(evaluated > 3_000, "{evaluated}");
}

#[test]
fn cel_depth_is_refused_before_the_stack_ends() {
    for (open, close) in [
        ("(", ")"),
        ("[", "]"),
        ("!", ""),
        ("-", ""),
        ("size(", ")"),
        ("true?1:", ""),
        ("", "+1"),
        ("", ".a"),
        ("{1:", "}"),
    ] {
        let source = format!("{}x{}", open.repeat(20_000), close.repeat(20_000));
        assert_eq!(
            evaluate(&source),
            Err("the expression nests deeper than the limit of 250".into()),
            "{open}x{close}"
        );
    }
    assert_eq!(evaluate(&format!("{}true", "false || ".repeat(20_000))), Ok("Bool(true)".into()));
}
