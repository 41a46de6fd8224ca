//! Patterns such as `[\w-.]`, where Java and JavaScript read the dash as itself and the validator would refuse it.

use serde_json::Value;

pub fn escape_dashes(schema: &mut Value) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(escape_dashes),
        Value::Object(members) => {
            for (name, member) in members {
                match (name.as_str(), &mut *member) {
                    ("pattern", Value::String(pattern)) => *pattern = escaped(pattern),
                    ("patternProperties", Value::Object(patterns)) => {
                        *patterns = std::mem::take(patterns)
                            .into_iter()
                            .map(|(it, inner)| (escaped(&it), inner))
                            .collect()
                    }
                    _ => {}
                }
                escape_dashes(member);
            }
        }
        _ => {}
    }
}

fn escaped(pattern: &str) -> String {
    let is_class =
        |text: &str| ["\\w", "\\W", "\\d", "\\D", "\\s", "\\S"].iter().any(|it| text.starts_with(it));
    let (mut output, mut characters) = (String::new(), pattern.chars());
    let (mut in_brackets, mut after_class) = (false, false);
    while let rest = characters.as_str()
        && let Some(character) = characters.next()
    {
        match character {
            '[' | ']' => in_brackets = character == '[',
            '-' if in_brackets && (after_class || is_class(characters.as_str())) => output.push('\\'),
            _ => {}
        }
        output.push(character);
        if character == '\\' {
            output.extend(characters.next());
        }
        after_class = is_class(rest);
    }
    output
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_dash_beside_a_class_is_escaped() {
        for (pattern, expected) in [
            (r"^[\w-.]+@[.-\d]$", r"^[\w\-.]+@[.\-\d]$"),
            (r"\w-[a-z]\[\d-", r"\w-[a-z]\[\d-"),
            (r"[\\w-z\w\-]", r"[\\w-z\w\-]"),
        ] {
            assert_eq!(super::escaped(pattern), expected);
        }
    }
}
