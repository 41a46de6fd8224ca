//! Check digits.

pub fn is_luhn(text: &str) -> bool {
    let mut digits = text.chars().rev().filter(|character| !matches!(character, ' ' | '-'));
    let totals = digits.try_fold((0_u32, 0_u32), |(count, sum), character| {
        let weighted = character.to_digit(10)? * (1 + count % 2);
        Some((count + 1, (sum + weighted / 10 + weighted % 10) % 10))
    });
    matches!(totals, Some((2.., 0)))
}

/// ISO 13616's shape and check digits, with or without the spaces of the printed form.
pub fn is_iban(text: &str) -> bool {
    let compact: Vec<u8> =
        text.bytes().filter(|byte| *byte != b' ').take(35).map(|byte| byte.to_ascii_uppercase()).collect();
    let Some((head @ [b'A'..=b'Z', b'A'..=b'Z', b'0'..=b'9', b'0'..=b'9'], account)) =
        compact.split_first_chunk()
    else {
        return false;
    };
    let remainder = account.iter().chain(head).try_fold(0, |remainder, byte| {
        let digit = char::from(*byte).to_digit(36)?;
        Some((remainder * if digit < 10 { 10 } else { 100 } + digit) % 97)
    });
    (15..=34).contains(&compact.len()) && remainder == Some(1)
}
