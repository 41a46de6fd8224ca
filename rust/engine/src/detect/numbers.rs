//! Numbers as people write them: in groups, with spaces, dashes, dots or brackets between.

use std::cell::LazyCell;
use std::ops::Range;

use super::cues::{self, Cue};
use super::{Finding, Kind, Text, is_iban, is_luhn};

const MAX_DIGITS: usize = 19;
const MAX_GROUPS: usize = 9;
const BRACKET: u8 = b')';

/// Each country of the IBAN registry, and the length of its numbers.
const IBAN_LENGTHS: &str = "AD24AE23AL28AT20AZ28BA20BE16BG22BH22BI27BR29BY28CH21CR22CY28CZ24DE22DJ27DK18DO28EE20EG29\
    ES24FI18FK18FO18FR27GB22GE22GI23GL18GR27GT28HN28HR21HU28IE22IL23IQ23IS26IT27JO30KW30KZ20LB28LC32LI21LT20LU20LV21\
    LY25MC27MD24ME22MK19MN20MR27MT31MU30NI28NL18NO15OM23PK24PL28PS29PT25QA29RO24RS22RU33SA24SC31SD18SE24SI19SK24SM27\
    SO23ST25SV28TL23TN24TR26UA29VA22VG24XK20YE30";

/// `at` is the first check digit.
pub fn iban(text: Text<'_>, at: usize) -> Option<Finding> {
    let start =
        at.checked_sub(2).filter(|start| !text.is_inside_word(*start) && text.at(at + 1).is_ascii_digit())?;
    let country = [text.at(start), text.at(start + 1)].map(|letter| letter.to_ascii_uppercase());
    let [.., tens, ones] =
        IBAN_LENGTHS.as_bytes().as_chunks::<4>().0.iter().find(|it| it.starts_with(&country))?;
    let (mut compact, mut end) = ([0; 34], start);
    let compact = compact.get_mut(..usize::from((tens - b'0') * 10 + (ones - b'0')))?;
    for byte in &mut *compact {
        end += gap(text, end).filter(|(kind, _)| matches!(kind, b' ' | b'-')).map_or(0, |(_, length)| length);
        *byte = Some(text.at(end)).filter(u8::is_ascii_alphanumeric)?;
        end += 1;
    }
    let is_whole = !text.at(end).is_ascii_alphanumeric() && is_iban(str::from_utf8(compact).ok()?);
    is_whole.then_some(Finding { kind: Kind::Iban, span: start..end, sure: true })
}

/// What may stand between two groups, as its plainest form and its length.
#[inline]
fn gap(text: Text<'_>, at: usize) -> Option<(u8, usize)> {
    Some(match text.from(at) {
        [b' ', b'(', ..] | [b')', b' ' | b'-' | b'.', ..] | [b'-', b'(', ..] => (BRACKET, 2),
        [b'(' | b')', ..] => (BRACKET, 1),
        [b' ', kind @ (b'-' | b'/'), b' ', ..] => (*kind, 3),
        [kind @ (b' ' | b'-' | b'.' | b'/'), ..] => (*kind, 1),
        // Spaces that do not break, and typographic dashes.
        [0xc2, 0xa0, ..] => (b' ', 2),
        [0xe2, 0x80, 0x89 | 0xaf, ..] | [b'%', b'2', b'0', ..] => (b' ', 3),
        [0xe2, 0x80, 0x90..=0x93, ..] => (b'-', 3),
        _ => return None,
    })
}

#[derive(Clone, Copy, Default)]
struct Group {
    /// What stands before it.
    gap: u8,
    length: usize,
    /// The digits up to here, and where the group ends in the text.
    total: usize,
    end: usize,
    /// A number can stop after it.
    may_end: bool,
}

/// The first groups of a run.
#[derive(Clone, Copy)]
struct Number<'n> {
    digits: &'n [u8],
    groups: &'n [Group],
    has_plus: bool,
    has_bracket: bool,
}

/// The longest number of the likeliest kind that starts with the digit `at`.
pub fn starting_at(text: Text<'_>, at: usize, floor: usize) -> Option<Finding> {
    let (start, has_plus, has_bracket) = lead(text, at, floor)?;
    let (mut digits, mut groups) = ([0; MAX_DIGITS], [Group::default(); MAX_GROUPS]);
    let (mut next, mut count, mut total) = (Some((0, at)), 0, 0);
    while let Some((gap_before, from)) = next
        && let end = text.end_of(from, MAX_DIGITS + 1, |byte| byte.is_ascii_digit())
        && let Some((room, group)) = digits.get_mut(total..total + end - from).zip(groups.get_mut(count))
    {
        room.copy_from_slice(text.slice(from..end));
        next = gap(text, end)
            .map(|(kind, length)| (kind, end + length))
            .filter(|it| text.at(it.1).is_ascii_digit());
        let is_joined = match next {
            Some((kind, after)) => kind != b' ' && kind != b'/' && after == end + 1,
            None => text.at(end).is_ascii_alphabetic() && extension_end(text, end) == end,
        };
        (count, total) = (count + 1, total + end - from);
        *group = Group { gap: gap_before, length: end - from, total, end, may_end: !is_joined };
    }
    let groups = groups.get(..count)?;
    let cue = LazyCell::new(|| cues::before(text, start));
    let numbers = || {
        let ends = groups.iter().enumerate().rev().filter(|(_, last)| last.may_end && last.total >= 4);
        ends.filter_map(|(position, last)| {
            let (digits, groups) = (digits.get(..last.total)?, groups.get(..=position)?);
            Some((Number { digits, groups, has_plus, has_bracket }, last.end))
        })
    };
    let first = |kind, from: usize, test: &dyn Fn(Number<'_>) -> Option<bool>| {
        numbers().find_map(|(number, end)| Some(Finding { kind, span: from..end, sure: test(number)? }))
    };
    let plain = || {
        // The address of a host may be followed by its port.
        let host = groups.get(..4).filter(|_| groups.get(4).is_none_or(|fifth| fifth.gap != b'.'));
        let host = host.and_then(|four| ipv4(text, at..four.last()?.end, &cue));
        host.or_else(|| first(Kind::Card, at, &|number| number.card(&cue)))
            .or_else(|| first(Kind::Ssn, at, &|number| number.ssn(&cue)))
    };
    (!has_plus).then(plain).flatten().or_else(|| {
        let mut phone = first(Kind::Phone, start, &|number| number.phone(&cue))?;
        let inside = text.slice(phone.span.clone());
        // A bracket that is never closed inside the number is the sentence's.
        phone.span.start += usize::from(inside.starts_with(b"(") && !inside.contains(&b')'));
        phone.span.end = extension_end(text, phone.span.end);
        Some(phone)
    })
}

/// Where the number starts, and whether a plus and a bracket come before its digits. `None` inside a longer code.
fn lead(text: Text<'_>, at: usize, floor: usize) -> Option<(usize, bool, bool)> {
    let before = text.slice(floor.max(at.saturating_sub(4))..at);
    let (length, has_plus, has_bracket) = match before {
        [.., b'(', b'+'] | [.., b'+', b'('] => (2, true, true),
        [.., b'+'] if !text.before(at - 1).is_ascii_digit() => (1, true, false),
        [.., b'%', b'2', b'B' | b'b'] => (3, true, false),
        [.., b'('] => (1, false, true),
        [.., b'0'..=b'9', b'.'] => return None,
        [.., b'-'] => {
            let word =
                text.start_of(at - 1, floor.max(at.saturating_sub(16)), |byte| byte.is_ascii_alphanumeric());
            (!text.slice(word..at).iter().any(u8::is_ascii_digit)).then_some((0, false, false))?
        }
        _ => (0, false, false),
    };
    Some((at - length, has_plus, has_bracket))
}

fn extension_end(text: Text<'_>, end: usize) -> usize {
    let signs = ["x", " x", " ext. ", " ext ", " ext."].into_iter();
    let mut starts =
        signs.filter(|sign| text.from(end).starts_with(sign.as_bytes())).map(|sign| end + sign.len());
    let start = starts.find(|start| text.at(*start).is_ascii_digit());
    start.map_or(end, |start| text.end_of(start, 6, |byte| byte.is_ascii_digit()))
}

type Hint<F> = LazyCell<Cue, F>;

fn ipv4(text: Text<'_>, span: Range<usize>, cue: &Hint<impl FnOnce() -> Cue>) -> Option<Finding> {
    let address: std::net::Ipv4Addr = str::from_utf8(text.slice(span.clone())).ok()?.parse().ok()?;
    // A version has the same form, and mostly small numbers.
    let is_small = address.octets().iter().all(|octet| *octet < 30);
    let name = text
        .start_of(span.start.saturating_sub(1), span.start.saturating_sub(32), |it| it.is_ascii_alphabetic());
    let is_products = text.before(span.start) == b'/' && text.at(name).is_ascii_uppercase();
    let is_version =
        is_products || text.at(span.end).is_ascii_alphabetic() || (is_small && **cue == Cue::Against);
    let is_private = matches!(address.octets(), [10, 0, ..]);
    let sure = (is_private || !is_small) && !address.is_loopback() && !address.is_broadcast();
    (!is_version).then_some(Finding { kind: Kind::Ip, span, sure })
}

/// Each test gives whether it is sure, or `None` for a number of another kind.
impl Number<'_> {
    fn lengths_are(self, lengths: &[usize]) -> bool {
        self.groups.iter().map(|group| group.length).eq(lengths.iter().copied())
    }

    /// What stands between all its groups, or zero if it has only one.
    fn only_gap(self) -> Option<u8> {
        let gap = self.groups.last()?.gap;
        self.groups.iter().skip(1).all(|group| group.gap == gap).then_some(gap)
    }

    fn card(self, cue: &Hint<impl FnOnce() -> Cue>) -> Option<bool> {
        let (length, gap) = (self.digits.len(), self.only_gap()?);
        let is_grouped = match self.groups {
            [_] => false,
            [first, middle @ .., last]
                if first.length == 4 && last.length <= 7 && gap != BRACKET && gap != b'/' =>
            {
                middle.iter().all(|group| (4..=6).contains(&group.length)).then_some(true)?
            }
            _ => return None,
        };
        (length >= 12 && is_luhn(str::from_utf8(self.digits).ok()?)).then_some(())?;
        let is_usual = match self.digits {
            [b'4', ..]
            | [b'5', b'1'..=b'5', ..]
            | [b'2', b'2'..=b'7', ..]
            | [b'6', ..]
            | [b'3', b'5', ..] => length == 16,
            [b'3', b'4' | b'7', ..] => length == 15,
            [b'3', b'0' | b'6' | b'8' | b'9', ..] => length == 14,
            _ => false,
        };
        let is_possible = is_usual
            || matches!(
                self.digits,
                [b'3'..=b'6', ..] | [b'0', b'6', b'0', b'4', ..] | [b'8', b'1' | b'2', ..]
            )
            || (length == 15
                && matches!(self.digits, [b'1', b'8', b'0', b'0', ..] | [b'2', b'1', b'3', b'1', ..]));
        match **cue {
            Cue::For(Kind::Card) => Some(true),
            Cue::Against => is_usual.then_some(is_grouped),
            _ if is_grouped => (is_possible || length > 12).then_some(is_possible),
            _ => is_possible.then_some(is_usual),
        }
    }

    fn ssn(self, cue: &Hint<impl FnOnce() -> Cue>) -> Option<bool> {
        let (is_grouped, gap) = (self.lengths_are(&[3, 2, 4]), self.only_gap()?);
        (is_grouped || self.lengths_are(&[9])).then_some(())?;
        let is_never_issued = matches!(
            self.digits,
            [b'0', b'0', b'0', ..]
                | [b'6', b'6', b'6', ..]
                | [b'9', ..]
                | [_, _, _, b'0', b'0', ..]
                | [.., b'0', b'0', b'0', b'0']
        );
        match **cue {
            Cue::For(Kind::Ssn) => Some(true),
            _ if !is_grouped => None,
            Cue::Against | Cue::For(_) => (gap == b'-' && !is_never_issued).then_some(false),
            Cue::None => (gap == b'-' || !is_never_issued).then_some(gap == b'-' && !is_never_issued),
        }
    }

    fn phone(self, cue: &Hint<impl FnOnce() -> Cue>) -> Option<bool> {
        let length = self.digits.len();
        ((7..=17).contains(&length) && !self.starts_with_date()).then_some(())?;
        let is_decimal = matches!(self.groups, [_, Group { gap: b'.', .. }]);
        if self.has_plus {
            // Registrars write +1.4155552671.
            let is_number = is_decimal && self.groups.last()?.length < 9;
            return ((8..=16).contains(&length) && !is_number && !self.digits.starts_with(b"0"))
                .then(|| !is_decimal || **cue == Cue::For(Kind::Phone));
        }
        if is_decimal {
            return None;
        }
        let gap = self.only_gap();
        let has_area = self.has_bracket && self.groups.get(1).is_some_and(|second| second.gap == BRACKET);
        let is_american = self.lengths_are(&[3, 3, 4])
            || (self.digits.starts_with(b"1") && self.lengths_are(&[1, 3, 3, 4]));
        let has_trunk = self.groups.first()?.length > 1
            && match self.digits {
                [b'0', b'0', b'1'..=b'9', ..] => length >= 11,
                [b'0', b'1'..=b'9', ..] => (9..=13).contains(&length) && !self.lengths_are(&[5, 4]),
                _ => false,
            };
        match **cue {
            Cue::For(Kind::Phone) => (length <= 15).then_some(true),
            _ if has_area => (8..=13).contains(&length).then_some(true),
            Cue::Against => (is_american && gap != Some(b' ')).then_some(false),
            _ if is_american => Some(gap != Some(b' ')),
            _ if gap == Some(0) => {
                let is_american = matches!(self.digits, [b'2'..=b'9', _, _, b'2'..=b'9', _, _, _, _, _, _]);
                (is_american || (has_trunk && (10..=11).contains(&length))).then_some(false)
            }
            _ if has_trunk => Some(length >= 10),
            _ => {
                let is_thousands = self.groups.iter().skip(1).all(|group| group.length == 3);
                let is_list =
                    self.groups.iter().any(|group| group.length == 1) || self.groups.first()?.length == 2;
                let is_plain = matches!(gap, Some(b' ' | b'-')) && !self.lengths_are(&[5, 4]);
                ((9..=11).contains(&length) && is_plain && !is_thousands && !is_list).then_some(false)
            }
        }
    }

    fn starts_with_date(self) -> bool {
        let [first, second, third, ..] = self.groups else { return false };
        let is_year = |group: &Group| {
            let digits = self.digits.get(group.total - group.length..group.total);
            matches!(digits, Some([b'1', b'9', _, _] | [b'2', b'0', _, _]))
        };
        let ends_there = self.groups.get(3).is_none_or(|fourth| fourth.gap != third.gap);
        let has_year = (is_year(first) && third.length <= 2)
            || (first.length <= 2 && (is_year(third) || third.length == 2));
        second.gap == third.gap && second.gap != b' ' && second.length <= 2 && ends_there && has_year
    }
}
