//! CEL text into tokens.

use std::ops::Range;

use crate::diagnostic::Diagnostic;

#[derive(Debug, Clone, PartialEq)]
pub enum Token<'s> {
    /// Without its sign, which the parser adds.
    Int(u64),
    Uint(u64),
    Double(f64),
    String(String),
    Bytes(Vec<u8>),
    Name(&'s str),
    /// A field name in backticks.
    QuotedName(&'s str),
    Symbol(&'static str),
    End,
}

const SYMBOLS: [&str; 24] = [
    "==", "!=", "<=", ">=", "&&", "||", "<", ">", "(", ")", "[", "]", "{", "}", ".", ",", ":", "?", "!", "+",
    "-", "*", "/", "%",
];

type Scanned<'s> = Result<(Token<'s>, usize), (Range<usize>, &'static str)>;

pub fn tokenize(source: &str) -> Result<Vec<(Token<'_>, Range<usize>)>, Diagnostic> {
    let mut tokens = Vec::new();
    let mut rest = source;
    loop {
        rest = rest.trim_ascii_start();
        if rest.starts_with("//") {
            rest = rest.split_once('\n').map_or("", |(_, after)| after);
            continue;
        }
        let start = source.len() - rest.len();
        if rest.is_empty() {
            tokens.push((Token::End, start..start));
            return Ok(tokens);
        }
        let (token, length) = token(rest)
            .map_err(|(span, message)| Diagnostic::at(start + span.start..start + span.end, message))?;
        tokens.push((token, start..start + length));
        rest = rest.get(length..).unwrap_or_default();
    }
}

fn token(text: &str) -> Scanned<'_> {
    let word_length = text
        .find(|character: char| !character.is_ascii_alphanumeric() && character != '_')
        .unwrap_or(text.len());
    let (word, after_word) = text.split_at(word_length);
    if after_word.starts_with(['"', '\''])
        && matches!(word.to_ascii_lowercase().as_str(), "" | "r" | "b" | "br" | "rb")
    {
        return quoted(text, word);
    }
    match text.as_bytes() {
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => number(text),
        _ if !word.is_empty() => Ok((Token::Name(word), word_length)),
        [b'`', ..] => match text.split('`').nth(1).filter(|name| name.len() + 2 <= text.len()) {
            Some(name) => Ok((Token::QuotedName(name), name.len() + 2)),
            None => Err((0..1, "this backtick is never closed")),
        },
        _ => SYMBOLS
            .iter()
            .find(|symbol| text.starts_with(**symbol))
            .map(|symbol| (Token::Symbol(symbol), symbol.len()))
            .ok_or_else(|| {
                let first = text.chars().next().unwrap_or(' ');
                let message = match first {
                    '=' => "unexpected \"=\"; compare with \"==\"",
                    '&' | '|' => "unexpected character; the logical operators are \"&&\" and \"||\"",
                    _ => "unexpected character",
                };
                (0..first.len_utf8(), message)
            }),
    }
}

fn number(text: &str) -> Scanned<'_> {
    let byte = |at: usize| text.as_bytes().get(at).copied().unwrap_or(0);
    let digits_end = |start: usize, radix: u32| {
        (start..text.len()).find(|at| !char::from(byte(*at)).is_digit(radix)).unwrap_or(text.len())
    };
    let (start, radix) = if text.starts_with("0x") || text.starts_with("0X") { (2, 16) } else { (0, 10) };
    let whole_end = digits_end(start, radix);
    let mut end = whole_end;
    if radix == 10 {
        if byte(end) == b'.' && byte(end + 1).is_ascii_digit() {
            end = digits_end(end + 1, 10);
        }
        let exponent = end + 1 + usize::from(matches!(byte(end + 1), b'+' | b'-'));
        if byte(end) | 0x20 == b'e' && byte(exponent).is_ascii_digit() {
            end = digits_end(exponent, 10);
        }
    }
    let literal = text.get(start..end).unwrap_or_default();
    let out_of_range = (0..end, "this number is out of range");
    if end > whole_end {
        let double = literal.parse::<f64>().ok().filter(|double| double.is_finite());
        return Ok((Token::Double(double.ok_or(out_of_range)?), end));
    }
    let integer = u64::from_str_radix(literal, radix).or(Err(out_of_range))?;
    Ok(if byte(end) | 0x20 == b'u' { (Token::Uint(integer), end + 1) } else { (Token::Int(integer), end) })
}

fn quoted<'s>(text: &str, prefix: &str) -> Scanned<'s> {
    let (raw, is_bytes) = (prefix.contains(['r', 'R']), prefix.contains(['b', 'B']));
    let opening = text.get(prefix.len()..).unwrap_or_default();
    let quote = ["\"\"\"", "'''", "\""].into_iter().find(|quote| opening.starts_with(quote)).unwrap_or("'");
    let mut rest = opening.get(quote.len()..).unwrap_or_default();
    let mut content = Vec::new();
    while !rest.starts_with(quote) {
        let at = text.len() - rest.len();
        let character =
            rest.chars().next().filter(|character| quote.len() == 3 || !matches!(character, '\n' | '\r'));
        let character = character.ok_or((0..prefix.len() + 1, "this string is never closed"))?;
        let length = if character == '\\' && !raw {
            let message = "unknown escape; write a regular expression as a raw string, r\"\\d+\", or double the backslash";
            unescape(rest, is_bytes, &mut content).ok_or((at..at + 1, message))?
        } else {
            content.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
            character.len_utf8()
        };
        rest = rest.get(length..).unwrap_or_default();
    }
    let token = if is_bytes {
        Token::Bytes(content)
    } else {
        Token::String(String::from_utf8_lossy(&content).into())
    };
    Ok((token, text.len() - rest.len() + quote.len()))
}

fn unescape(text: &str, is_bytes: bool, content: &mut Vec<u8>) -> Option<usize> {
    let (digits, radix) = match *text.as_bytes().get(1)? {
        b'x' | b'X' => (2..4, 16),
        b'0'..=b'3' => (1..4, 8),
        b'u' if !is_bytes => (2..6, 16),
        b'U' if !is_bytes => (2..10, 16),
        letter => {
            let position = b"abfnrtv\\?\"'`".iter().position(|known| *known == letter)?;
            content.push(*b"\x07\x08\x0c\n\r\t\x0b\\?\"'`".get(position)?);
            return Some(2);
        }
    };
    let code = text
        .get(digits.clone())?
        .chars()
        .try_fold(0_u32, |code, digit| Some(code * radix + digit.to_digit(radix)?))?;
    if is_bytes {
        content.push(code as u8);
    } else {
        content.extend_from_slice(char::from_u32(code)?.encode_utf8(&mut [0; 4]).as_bytes());
    }
    Some(digits.end)
}
