//! One spelling for each number, so that equal numbers hash alike.

/// Beyond this the exponent stays, so that `1e999999` does not become a megabyte of zeros.
const MAX_PADDING: i64 = 400;

/// Rewrites a decimal literal with no exponent, no leading or trailing zeros and no negative zero.
pub fn canonical(literal: &str) -> String {
    let (sign, unsigned) = literal.strip_prefix('-').map_or(("", literal), |rest| ("-", rest));
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all_digits = format!("{whole}{fraction}");
    let significant = all_digits.trim_start_matches('0');
    let digits = significant.trim_end_matches('0');
    if digits.is_empty() {
        return "0".into();
    }
    let Ok(exponent) = exponent.parse::<i32>() else { return literal.into() };
    let scale = i64::from(exponent) - fraction.len() as i64 + (significant.len() - digits.len()) as i64;
    let before_point = digits.len() as i64 + scale;
    if scale > MAX_PADDING || before_point < -MAX_PADDING {
        format!("{sign}{digits}e{scale}")
    } else if scale >= 0 {
        format!("{sign}{digits}{}", "0".repeat(scale as usize))
    } else if before_point <= 0 {
        format!("{sign}0.{}{digits}", "0".repeat(before_point.unsigned_abs() as usize))
    } else {
        let (whole, fraction) = digits.split_at(before_point as usize);
        format!("{sign}{whole}.{fraction}")
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn equal_numbers_have_one_spelling() {
        for (literal, expected) in [
            ("42.0", "42"),
            ("4.2e1", "42"),
            ("4200E-2", "42"),
            ("1.10", "1.1"),
            ("-0.0", "0"),
            ("-0.00120", "-0.0012"),
            ("1e+3", "1000"),
            ("123456789012345678901234567890.0", "123456789012345678901234567890"),
            ("10e999999", "1e1000000"),
        ] {
            assert_eq!(super::canonical(literal), expected, "{literal}");
        }
    }
}
