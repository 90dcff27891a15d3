//! Numbers as accountants and spreadsheets write them: with a unit, in brackets, or rounded to a few digits.

/// `text` as a number with no unit and with its sign in front. `None` if it has two signs, or no digits.
pub fn bare(text: &str, mut unit: Option<&str>) -> Option<String> {
    let mut rest = text;
    let mut sign = None;
    loop {
        rest = rest.trim();
        if let Some(without) = unit.and_then(|unit| without_unit(rest, unit)) {
            rest = without;
            unit = None;
        } else if let Some((found, without)) = without_sign(rest) {
            if sign.replace(found).is_some() {
                return None;
            }
            rest = without;
        } else {
            return (!rest.is_empty()).then(|| format!("{}{rest}", sign.unwrap_or_default()));
        }
    }
}

fn without_unit<'a>(text: &'a str, unit: &str) -> Option<&'a str> {
    // The point of `Rs.50` belongs to the unit, and half a rupee would be wrong.
    let is_abbreviated = |rest: &&str| unit.ends_with(char::is_alphabetic) && rest.starts_with(['.', ',']);
    text.strip_prefix(unit).filter(|rest| !is_abbreviated(rest)).or_else(|| text.strip_suffix(unit))
}

fn without_sign(text: &str) -> Option<(&'static str, &str)> {
    let in_brackets = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    // In a price such as `12,-` the dash stands for no cents.
    let before_minus = text.strip_suffix('-').filter(|rest| !rest.ends_with([',', '.']));
    match in_brackets.or(text.strip_prefix('-')).or(before_minus) {
        Some(rest) => Some(("-", rest)),
        None => Some(("", text.strip_prefix('+')?)),
    }
}

/// The sign of a currency or the percent sign, if `text` has one.
pub fn unit_in(text: &str) -> Option<&str> {
    text.matches(['$', '%', '€', '£', '¥', '￥', '₹', '₩', '₽', '₺', '₪', '元']).next()
}

/// Whether `text` is a long integer as Excel shows it, such as `4.00639E+12`, with its last digits gone.
pub fn is_rounded(text: &str) -> bool {
    let Some((mantissa, exponent)) = text.trim().split_once("E+") else { return false };
    let unsigned = mantissa.strip_prefix('-').unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once(['.', ',']).unwrap_or((unsigned, ""));
    whole.len() == 1
        && whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit())
        && exponent.parse().is_ok_and(|exponent: usize| exponent >= 11 && fraction.len() < exponent)
}
