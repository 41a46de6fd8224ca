//! RE2's syntax, translated for the `regex` crate where the two differ.

use std::fmt::Write;

use regex::{Regex, RegexBuilder};

const MAX_REPEAT: u32 = 1000;

pub fn compile(pattern: &str) -> Result<Regex, String> {
    compile_within(pattern, 32 * 1024 * 1024)
}

pub fn compile_within(pattern: &str, size_limit: usize) -> Result<Regex, String> {
    RegexBuilder::new(&translate(pattern)?).size_limit(size_limit).build().map_err(|error| {
        // The lines before the last quote the translation, which the user never wrote.
        error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ").into()
    })
}

enum Atom {
    Character(char),
    /// Text that means the same inside a class and outside one.
    Class(String),
}

impl Atom {
    fn write(&self, output: &mut String) {
        let _ = match self {
            Self::Character(character) => write!(output, "\\x{{{:x}}}", u32::from(*character)),
            Self::Class(text) => output.write_str(text),
        };
    }
}

struct Reader<'p>(&'p str);

impl<'p> Reader<'p> {
    fn next(&mut self) -> Option<char> {
        let mut characters = self.0.chars();
        let next = characters.next();
        self.0 = characters.as_str();
        next
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.0.strip_prefix(prefix).map(|rest| self.0 = rest).is_some()
    }

    fn until(&mut self, end: &str) -> Option<&'p str> {
        let (taken, rest) = self.0.split_once(end)?;
        self.0 = rest;
        Some(taken)
    }
}

fn translate(pattern: &str) -> Result<String, &'static str> {
    let mut reader = Reader(pattern);
    let mut output = String::new();
    while let Some(character) = reader.next() {
        match character {
            '\\' if reader.eat("Q") => {
                let quoted = reader.until("\\E").unwrap_or_else(|| std::mem::take(&mut reader.0));
                output.push_str(&regex::escape(quoted));
            }
            '\\' if reader.eat("b") => output.push_str(r"(?-u:\b)"),
            '\\' if reader.eat("B") => output.push_str(r"(?-u:\B)"),
            '\\' if reader.eat("A") => output.push_str(r"\A"),
            '\\' if reader.eat("z") => output.push_str(r"\z"),
            '\\' => escape(&mut reader)?.write(&mut output),
            '[' => class(&mut reader, &mut output)?,
            '{' => match repetition(reader.0) {
                Some(most) if most > MAX_REPEAT => return Err("a repetition count is above 1000"),
                Some(_) => output.extend(["{", reader.until("}").unwrap_or_default(), "}"]),
                None => output.push_str(r"\{"),
            },
            '}' => output.push_str(r"\}"),
            // The crate would read `a*+` as a repeated repetition, not as Java's possessive one.
            '*' | '+' | '?' if reader.0.starts_with(['*', '+']) => {
                return Err("one repetition operator follows another");
            }
            _ => output.push(character),
        }
    }
    Ok(output)
}

/// The largest count of `n}`, `n,}` or `n,m}`. After anything else the brace is a literal.
fn repetition(text: &str) -> Option<u32> {
    let (counts, _) = text.split_once('}')?;
    let count = |digits: &str| {
        (!digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()))
            .then(|| digits.parse().unwrap_or(u32::MAX))
    };
    match counts.split_once(',') {
        None => count(counts),
        Some((least, "")) => count(least),
        Some((least, most)) => Some(count(least)?.max(count(most)?)),
    }
}

fn escape(reader: &mut Reader<'_>) -> Result<Atom, &'static str> {
    const INVALID: &str = "invalid escape";
    let letter = reader.next().ok_or("the pattern ends in a backslash")?;
    let code = |code: Option<u32>| code.and_then(char::from_u32).map(Atom::Character).ok_or(INVALID);
    match letter {
        'd' | 'D' | 'w' | 'W' | 's' | 'S' => {
            let members = match letter.to_ascii_lowercase() {
                'd' => "0-9",
                'w' => "0-9A-Za-z_",
                _ => r"\t\n\f\r\x20",
            };
            Ok(Atom::Class(format!("[{}{members}]", if letter.is_uppercase() { "^" } else { "" })))
        }
        'p' | 'P' => {
            let name = if reader.eat("{") {
                reader.until("}").map(String::from)
            } else {
                reader.next().map(String::from)
            }
            .ok_or(INVALID)?;
            let negated = (letter == 'P') != name.starts_with('^');
            Ok(Atom::Class(format!(
                "\\{}{{{}}}",
                if negated { 'P' } else { 'p' },
                name.trim_start_matches('^')
            )))
        }
        'x' if reader.eat("{") => {
            code(reader.until("}").and_then(|digits| u32::from_str_radix(digits, 16).ok()))
        }
        'x' => code((0..2).try_fold(0, |code, _| Some(code * 16 + reader.next()?.to_digit(16)?))),
        '1'..='9' if !reader.0.starts_with(|next: char| next.is_digit(8)) => {
            Err("backreferences are not supported")
        }
        '0'..='7' => {
            let mut octal = letter.to_digit(8);
            for _ in 0..2 {
                let Some(digit) = reader.0.chars().next().and_then(|next| next.to_digit(8)) else { break };
                reader.next();
                octal = octal.map(|high| high * 8 + digit);
            }
            code(octal)
        }
        'a' | 'f' | 'n' | 'r' | 't' | 'v' => {
            code("atnvfr".find(letter).and_then(|position| [7, 9, 10, 11, 12, 13].get(position).copied()))
        }
        _ if letter.is_ascii() && !letter.is_ascii_alphanumeric() => Ok(Atom::Character(letter)),
        _ => Err(INVALID),
    }
}

/// Every member is written as an escape, because `[`, `&&`, `--` and `~~` are operators in the crate's classes.
fn class(reader: &mut Reader<'_>, output: &mut String) -> Result<(), &'static str> {
    fn member(reader: &mut Reader<'_>) -> Result<Atom, &'static str> {
        match reader.next().ok_or("a character class is never closed")? {
            '\\' => escape(reader),
            '[' if reader.0.starts_with(':') && reader.0.contains(":]") => {
                Ok(Atom::Class(format!("[{}:]", reader.until(":]").unwrap_or_default())))
            }
            character => Ok(Atom::Character(character)),
        }
    }
    output.push_str(if reader.eat("^") { "[^" } else { "[" });
    loop {
        let low = member(reader)?;
        low.write(output);
        if matches!(low, Atom::Character(_)) && !reader.0.starts_with("-]") && reader.eat("-") {
            output.push('-');
            member(reader)?.write(output);
        }
        if reader.eat("]") {
            output.push(']');
            return Ok(());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::compile;

    #[test]
    fn patterns_mean_what_they_mean_in_re2() {
        for (pattern, text, expected) in [
            (r"^\d+$", "123", true),
            (r"^\d+$", "١٢٣", false),
            (r"^\w$", "é", false),
            (r"^\W$", "é", true),
            (r"\s", "\u{a0}\u{b}", false),
            (r"\bx", "éx", true),
            (r"^[\w-.]+$", "a-b.c", true),
            (r"^[\w-.]+$", "a,b", false),
            (r"^[^\D]$", "5", true),
            (r"^\Qa.b*\E+$", "a.b**", true),
            (r"\Qa.b", "axb", false),
            (r"^a{$", "a{", true),
            (r"^a{,2}$", "a{,2}", true),
            (r"^{x}$", "{x}", true),
            (r"^a{2,3}$", "aaa", true),
            (r"^[a&&b]+$", "a&b", true),
            (r"^[[a]+$", "[a", true),
            (r"^[]a-]+$", "]-a", true),
            (r"^[[:alpha:]_]+$", "a_b", true),
            (r"^\<\@\>$", "<@>", true),
            (r"^\p{^L}\pL\101\x41\x{41}\t$", "1éAAA\t", true),
            (r"(?i)^(?P<word>ab)$", "AB", true),
            (r"^a$", "a\n", false),
        ] {
            assert_eq!(
                compile(pattern).map(|regex| regex.is_match(text)),
                Ok(expected),
                "{pattern} on {text:?}"
            );
        }
    }

    #[test]
    fn what_re2_lacks_is_refused() {
        for pattern in [r"(a)\1", "(?=a)", "(?<!a)b", "a*+", "a{1001}", "[a", "(a", r"\", r"\e", "[z-a]"] {
            assert!(compile(pattern).is_err(), "{pattern}");
        }
    }
}
