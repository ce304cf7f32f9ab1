//! Whole numbers, as programs and spreadsheets spell them.

const NOT_A_NUMBER: &str = "is not a number; write it in plain digits, with no unit";
const TOO_LARGE: &str = "is too large; the most is 18446744073709551615";

/// The value of `text`, or what is wrong with it. `comma_groups` says that a comma cannot be a
/// decimal mark, as in a file whose fields are separated by commas.
pub(super) fn parse(text: &str, comma_groups: bool) -> Result<u64, &'static str> {
    if let Ok(plain) = text.parse() {
        return Ok(plain);
    }
    if text.is_empty() {
        return Err("is empty; give every buffer a number there");
    }
    if text.starts_with(['-', '\u{2212}']) {
        return Err("is negative; give a number from 0 up");
    }
    let text = text.strip_prefix('+').unwrap_or(text);
    let (mantissa, exponent) = match text.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => {
            (mantissa, Some(exponent.parse::<i8>().map_err(|_| NOT_A_NUMBER)?))
        }
        None => (text, None),
    };
    let (whole, fraction) = split(mantissa, comma_groups, exponent.is_some())?;

    let shift = isize::from(exponent.unwrap_or(0)) - fraction.len() as isize;
    let mut digits = whole + fraction;
    if shift > 0 && !fraction.is_empty() {
        return Err("may have lost digits to scientific notation; write it in full");
    }
    digits += &"0".repeat(shift.max(0).unsigned_abs());
    let (kept, cut) = digits.split_at(digits.len().saturating_sub(shift.min(0).unsigned_abs()));
    if cut.bytes().any(|digit| digit != b'0') {
        return Err("is not a whole number; sizes are in bytes, and steps are counted");
    }
    format!("0{kept}").parse().map_err(|_| TOO_LARGE)
}

/// The digits before the decimal mark, and those after it.
fn split(text: &str, comma_groups: bool, scientific: bool) -> Result<(String, &str), &'static str> {
    let decimal = text.rfind(['.', ',']).and_then(|at| {
        let (whole, fraction) = (&text[..at], &text[at + 1..]);
        let whole = ungroup(whole).filter(|_| !whole.contains(&text[at..=at]))?;
        is_digits(fraction).then_some((whole, fraction))
    });
    match (ungroup(text), decimal) {
        (Some(_), Some(decimal)) if scientific => Ok(decimal),
        (Some(whole), Some(_)) if comma_groups && text.contains(',') => Ok((whole, "")),
        (Some(_), Some(_)) => {
            Err("could have a decimal mark or a thousands separator; write it in plain digits")
        }
        (Some(whole), None) => Ok((whole, "")),
        (None, decimal) => decimal.ok_or(NOT_A_NUMBER),
    }
}

/// The digits of a number that is plain, or grouped in thousands by one kind of separator.
fn ungroup(text: &str) -> Option<String> {
    let Some(separator) = text.chars().find(|letter| !letter.is_ascii_digit()) else {
        return (!text.is_empty()).then(|| text.to_owned());
    };
    let (first, rest) = text.split_once(separator)?;
    let grouped = (separator.is_whitespace() || ",.'\u{2019}_".contains(separator))
        && (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && rest.split(separator).all(|group| group.len() == 3 && is_digits(group));
    grouped.then(|| text.replace(separator, ""))
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}
