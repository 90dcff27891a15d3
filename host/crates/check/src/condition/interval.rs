//! The text of an `interval`, such as `1 year 2 months`.

pub(super) const DAY: i64 = 24 * 60 * 60;

/// No value has a zone with summer time, so every day has the same seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Interval {
    pub months: i64,
    pub seconds: i64,
}

impl Interval {
    pub const DAY: Self = Self { months: 0, seconds: DAY };

    /// Whole numbers, each with its unit.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.to_ascii_lowercase();
        let mut rest = text.trim();
        let mut sum = None;
        while !rest.is_empty() {
            let (count, after) = rest.split_at(rest.find(char::is_alphabetic)?);
            let (unit, after) =
                after.split_at(after.find(|c: char| !c.is_alphabetic()).unwrap_or(after.len()));
            let count = i64::from(count.trim().parse::<i32>().ok()?);
            let (months, seconds) = match unit.strip_suffix('s').unwrap_or(unit) {
                "year" => (12, 0),
                "month" | "mon" => (1, 0),
                "week" => (0, 7 * DAY),
                "day" => (0, DAY),
                "hour" => (0, 3600),
                "minute" | "min" => (0, 60),
                "second" | "sec" => (0, 1),
                _ => return None,
            };
            let sum: &mut Self = sum.get_or_insert_default();
            sum.months = sum.months.checked_add(count * months)?;
            sum.seconds = sum.seconds.checked_add(count * seconds)?;
            rest = after;
        }
        sum
    }
}
