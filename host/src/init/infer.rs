//! Chooses a column's type: one that nine in ten of its values fit, and that changes the meaning of none.

use dirtygate_check::{Column, Type, amount, moment};
use dirtygate_record::{Code, DecimalMark, Kind, Source};

use super::sample::{Value, Values};

/// These are null in a column that isn't text.
pub(super) const NULLS: [&str; 8] = ["NULL", "null", "NA", "N/A", "n/a", "#N/A", "\\N", "NaN"];
/// These may be too, if a person says so.
pub(super) const DOUBTFUL_NULLS: [&str; 2] = ["None", "-"];
const INT: Type = Type::Integer { bits: 32, is_unsigned: false };
const BIGINT: Type = Type::Integer { bits: 64, is_unsigned: false };
/// The share of a column's values, in percent, that may be dirty, and the share that is still worth a comment.
const TOLERATED: usize = 10;
const NOTABLE: usize = 35;

#[derive(Default)]
pub(super) struct Guess {
    /// `None` if no type would take the values as they are.
    pub kind: Option<Type>,
    pub format: Option<String>,
    /// Those of [`NULLS`] that it has.
    pub nulls: Vec<&'static str>,
    /// The records whose values don't fit.
    pub dirty: Vec<usize>,
    pub comment: String,
}

/// A type that the values may have.
#[expect(clippy::large_enum_variant, reason = "a column has one at a time")]
enum Candidate {
    Sure(Column),
    /// They may mean something else. The words say what to set if they don't.
    Unsure(String),
}

use Candidate::{Sure, Unsure};

/// Some values of one column.
struct Evidence<'a> {
    values: Vec<&'a Value>,
    source: &'a Source,
}

fn plain(kind: Type) -> Column {
    Column::new("", kind, None)
}

/// The normalized form of `value`.
fn read(column: &Column, Value { kind, text, .. }: &Value, source: &Source) -> Result<String, Code> {
    let is_meant = match kind {
        Kind::Number => column.kind.is_number() || source.sheet.is_some() && column.kind.is_text(),
        Kind::Boolean => column.kind == Type::Boolean || source.sheet.is_some() && column.kind.is_text(),
        Kind::Json => column.kind == Type::Json,
        Kind::NotFinite => false,
        // A JSON string stays a string.
        Kind::Text => column.kind.is_moment() || column.kind.is_text() || column.kind == Type::Uuid,
        _ => column.kind != Type::Json,
    };
    if !is_meant {
        return Err(Code::Type);
    }
    column.check_field(text, *kind, source).map(String::from).map_err(|(code, _)| code)
}

/// A leading zero or plus makes a number a code, such as 007, 01.10 or a telephone number.
fn is_code(text: &str) -> bool {
    let is_all =
        |rest: &[u8], others: &[u8]| rest.iter().all(|byte| byte.is_ascii_digit() || others.contains(byte));
    match text.as_bytes() {
        [b'+', b'0'..=b'9', rest @ ..] => is_all(rest, b" "),
        [b'0', b'0'..=b'9', rest @ ..] | [b'-', b'0', b'0'..=b'9', rest @ ..] => is_all(rest, b" .,"),
        _ => false,
    }
}

/// The formats worth trying for dates that can't be read without one.
pub(crate) fn date_formats(kind: Type) -> impl Iterator<Item = String> {
    let orders = ["%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%y/%m/%d", "%d/%b/%y", "%y/%b/%d"];
    let dates = orders
        .into_iter()
        .flat_map(|order| ["/", ".", "-", " "].map(|separator| order.replace('/', separator)));
    let clocks: &'static [&str] =
        if kind == Type::Date { &[""] } else { &[" %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p"] };
    dates.flat_map(move |date| clocks.iter().map(move |clock| format!("{date}{clock}")))
}

fn examples(values: &[&Value]) -> String {
    let mut shown: Vec<String> = Vec::new();
    for example in
        values.iter().map(|Value { text, .. }| format!("{:?}", &text[..text.floor_char_boundary(30)]))
    {
        if shown.len() < 3 && !shown.contains(&example) {
            shown.push(example);
        }
    }
    shown.join(", ")
}

impl<'a> Evidence<'a> {
    fn without_nulls(column: &'a Values, source: &'a Source) -> Self {
        Self {
            values: column.values.iter().filter(|value| !NULLS.contains(&value.text.as_str())).collect(),
            source,
        }
    }

    /// The values that aren't `fitting`, unless they are more than `percent` of all.
    fn all_but(&self, percent: usize, fitting: impl Fn(&Value) -> bool) -> Option<Vec<&'a Value>> {
        let allowed = self.values.len() * percent / 100;
        let misfits: Vec<&Value> =
            self.values.iter().copied().filter(|value| !fitting(value)).take(allowed + 1).collect();
        (misfits.len() <= allowed).then_some(misfits)
    }

    fn misfits(&self, column: &Column, percent: usize) -> Option<Vec<&'a Value>> {
        self.all_but(percent, |value| read(column, value, self.source).is_ok())
    }

    /// Whether most values are of this `kind`, in one reading or another.
    fn resembles(&self, kind: Type) -> bool {
        let column = plain(kind);
        let fits = |value: &Value| matches!(read(&column, value, self.source), Ok(_) | Err(Code::Ambiguous));
        self.all_but(NOTABLE, fits).is_some()
    }

    fn has_ambiguous(&self, kind: Type) -> bool {
        let column = plain(kind);
        self.values.iter().any(|value| read(&column, value, self.source) == Err(Code::Ambiguous))
    }

    /// The first cell that `is_so`. A JSON number is what it says.
    fn cell(&self, is_so: impl Fn(&str) -> bool) -> Option<String> {
        let is_spelt = |value: &Value| value.kind == Kind::Cell || self.source.sheet.is_some();
        self.values
            .iter()
            .find(|value| is_spelt(value) && is_so(value.text.trim()))
            .map(|value| examples(&[value]))
    }

    fn number(&self) -> Option<Candidate> {
        if !self.resembles(Type::Double) {
            return self.amount();
        }
        let double = plain(Type::Double);
        let numbers: Vec<(&str, String)> = (self.values.iter())
            .filter_map(|value| Some((value.text.trim(), read(&double, value, self.source).ok()?)))
            .collect();
        let is_lot = |text: &str| {
            text.split_once(['E', 'e']).is_some_and(|parts| {
                [parts.0, parts.1]
                    .iter()
                    .all(|part| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit()))
            })
        };
        let is_measure = |(text, plain): &(&str, String)| {
            plain.contains(['.', 'e']) && !is_lot(text) && !amount::is_rounded(text)
        };
        let are_whole = !numbers.iter().any(is_measure);
        let is_spaced =
            |text: &str| text.contains(' ') && text.bytes().all(|byte| byte == b' ' || byte.is_ascii_digit());
        if let Some(code) = self.cell(|text| is_code(text) || are_whole && (is_lot(text) || is_spaced(text)))
        {
            return Some(Unsure(format!(
                "{code} looks like a code; if these are numbers, set a type such as \"decimal\""
            )));
        }
        if self.has_ambiguous(Type::Double) {
            return Some(Unsure("a number, if you set reader.decimal-mark".into()));
        }
        if are_whole && let Some(rounded) = self.cell(amount::is_rounded) {
            let why = format!(
                "{rounded} has lost digits in a spreadsheet; if these are measurements, set \"double\""
            );
            return Some(
                self.misfits(&plain(BIGINT), TOLERATED).map_or(Unsure(why), |_| Sure(plain(BIGINT))),
            );
        }
        Some(holding_all(&numbers.into_iter().map(|(_, plain)| plain).collect::<Vec<_>>()))
    }

    /// Numbers with a currency or a percent sign, which a type would leave out.
    fn amount(&self) -> Option<Candidate> {
        let unit = self.values.iter().find_map(|value| amount::unit_in(&value.text));
        let is_number = |bare: String| {
            [DecimalMark::Point, DecimalMark::Comma]
                .iter()
                .any(|&mark| plain(Type::Double).check(&bare, mark).is_ok())
        };
        self.all_but(TOLERATED, |value| {
            value.kind == Kind::Cell && amount::bare(value.text.trim(), unit).is_some_and(is_number)
        })?;
        Some(Unsure(match unit {
            Some(unit) => format!("a number, if you set {{ type = \"decimal\", unit = {unit:?} }}"),
            None if self.cell(|text| text.ends_with([')', '-'])).is_some() => {
                "a number, if you set { type = \"decimal\", negatives = \"accounting\" }".into()
            }
            None => "a number, if you set reader.decimal-mark".into(),
        }))
    }

    /// `ON` is a province, `NO` a country and `F` a grade, and a third answer may stand beside yes and no.
    fn boolean(&self) -> Option<Candidate> {
        let column = plain(Type::Boolean);
        self.misfits(&column, NOTABLE)?;
        let is_among =
            |text: &str, words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(text.trim()));
        let has = |word| self.values.iter().any(|value| is_among(&value.text, &[word]));
        let is_sure =
            has("true") || has("false") || has("yes") && has("no") && self.misfits(&column, 0).is_some();
        Some(if is_sure { Sure(column) } else { Unsure("if these are truth values, set \"boolean\"".into()) })
    }

    fn date(&self) -> Option<Candidate> {
        if !self.resembles(Type::Timestamp)
            || self.cell(|text| text.contains(['-', '/', '.', ' ', '年', '년'])).is_none()
                && self.values[0].kind == Kind::Cell
        {
            return None;
        }
        let timestamp = plain(Type::Timestamp);
        let has_clock = |value: &&Value| {
            value.text.contains(':')
                && matches!(read(&timestamp, value, self.source), Ok(_) | Err(Code::Ambiguous))
        };
        let kind = if self.values.iter().any(has_clock) { Type::Timestamp } else { Type::Date };
        if !self.has_ambiguous(kind) {
            return Some(Sure(plain(kind)));
        }
        Some(match &self.formats(kind)[..] {
            [] if self.misfits(&plain(kind), TOLERATED).is_some() => Sure(plain(kind)),
            [] => Unsure(format!("a {kind}, if you set its format, or a list of them")),
            [only] if !moment::has_short_year(only) => Sure(Column::new("", kind, Some(only.clone()))),
            several => {
                let century = if moment::has_short_year(&several[0]) { " and first-year" } else { "" };
                Unsure(format!(
                    "a {kind}, if you set its format{century}: the sample fits {}",
                    several.join(" and ")
                ))
            }
        })
    }

    /// The formats that fit the most values.
    fn formats(&self, kind: Type) -> Vec<String> {
        let with_misfits = |format: String| {
            Some((self.misfits(&Column::new("", kind, Some(format.clone())), TOLERATED)?.len(), format))
        };
        let fits: Vec<(usize, String)> = date_formats(kind).filter_map(with_misfits).collect();
        let fewest = fits.iter().map(|(misfits, _)| *misfits).min();
        fits.into_iter().filter(|(misfits, _)| Some(*misfits) == fewest).map(|(_, format)| format).collect()
    }

    /// `1:30` may be minutes and seconds, or a score.
    fn time(&self) -> Option<Candidate> {
        let column = plain(Type::Time);
        self.misfits(&column, NOTABLE)?;
        let is_clock = |text: &str| text.matches(':').count() > 1 || text.ends_with(['m', 'M']);
        let is_sure = self.values.iter().any(|value| is_clock(value.text.trim()));
        Some(if is_sure { Sure(column) } else { Unsure("if these are times of day, set \"time\"".into()) })
    }

    /// Without its dashes it is as likely a hash.
    fn uuid(&self) -> Option<Candidate> {
        self.all_but(NOTABLE, |value| value.text.contains('-')).map(|_| Sure(plain(Type::Uuid)))
    }
}

/// The narrowest type that keeps every digit of these plain numbers.
fn holding_all(numbers: &[String]) -> Candidate {
    let parts = || numbers.iter().map(|number| number.split_once('.').unwrap_or((number, "")));
    let whole = parts().map(|(before, _)| before.len()).max().unwrap_or(0);
    let scale = parts().map(|(_, after)| after.len()).max().unwrap_or(0);
    let holds_all = |kind: &Type| {
        let column = plain(*kind);
        scale == 0 && numbers.iter().all(|number| column.check(number, DecimalMark::Point).is_ok())
    };
    Sure(plain(if numbers.iter().any(|number| number.contains('e')) || scale > 8 {
        Type::Double
    } else if let Some(integer) = [INT, BIGINT].into_iter().find(holds_all) {
        integer
    } else if scale == 0 && numbers.iter().all(|number| number.len() == whole) {
        return Unsure(format!(
            "{whole} digits each look like a code; if these are numbers, set \"decimal\""
        ));
    } else {
        Type::Decimal(Some(((whole + scale + 4).max(18), scale)).filter(|(precision, _)| *precision <= 38))
    }))
}

/// The mark that the numbers show, if setting it changes anything.
pub(super) fn decimal_mark(columns: &[Values], source: &Source) -> Option<DecimalMark> {
    let number = plain(Type::Double);
    let fits = |value: &Value, mark| value.kind == Kind::Cell && number.check(&value.text, mark).is_ok();
    let is_number = |value: &Value| {
        value.kind == Kind::Number || fits(value, DecimalMark::Point) || fits(value, DecimalMark::Comma)
    };
    let columns = columns.iter().map(|column| Evidence::without_nulls(column, source));
    let numeric: Vec<Evidence> = columns
        .filter(|column| column.all_but(TOLERATED, is_number).is_some() && column.cell(is_code).is_none())
        .collect();
    let needing = |mark, other| {
        let values = numeric.iter().flat_map(|column| &column.values);
        values
            .filter(|value| value.text.contains(['.', ',']) && fits(value, mark) && !fits(value, other))
            .count()
    };
    let points = needing(DecimalMark::Point, DecimalMark::Comma);
    let commas = needing(DecimalMark::Comma, DecimalMark::Point);
    let is_unclear = source.decimal_mark == DecimalMark::Either
        || numeric.iter().any(|column| column.has_ambiguous(Type::Double));
    if commas > 9 * points {
        Some(DecimalMark::Comma)
    } else {
        (points > 9 * commas && is_unclear).then_some(DecimalMark::Point)
    }
}

pub(super) fn guess(column: &Values, source: &Source) -> Guess {
    let typed = Evidence::without_nulls(column, source);
    let count = typed.values.len();
    let finders = [Evidence::number, Evidence::boolean, Evidence::date, Evidence::time, Evidence::uuid];
    let candidates = finders.into_iter().filter(|_| count > 0).filter_map(|find| find(&typed));
    // Says why a type was passed over, for a column that ends up as text.
    let mut comment = None;
    for candidate in candidates.chain((count > 0).then(|| Sure(plain(Type::Json)))) {
        let fitting = match candidate {
            Sure(fitting) => fitting,
            Unsure(why) => {
                comment.get_or_insert(why);
                break;
            }
        };
        match typed.misfits(&fitting, NOTABLE) {
            Some(misfits) if misfits.len() * 100 <= count * TOLERATED => {
                let is_used = |null: &&str| column.values.iter().any(|value| value.text == *null);
                let format = fitting.spelling.formats.first().cloned();
                let nulls = NULLS.into_iter().filter(is_used).collect();
                return Guess { format, nulls, ..with_misfits(fitting.kind, &misfits, count) };
            }
            Some(misfits) => {
                let (kind, dirty, examples) = (fitting.kind, misfits.len(), examples(&misfits));
                comment.get_or_insert(format!(
                    "as {kind}, {dirty} of {count} values would be dirty: {examples}"
                ));
            }
            None => {}
        }
    }
    let all = Evidence { values: column.values.iter().collect(), source };
    match all.misfits(&plain(Type::Text), TOLERATED) {
        Some(misfits) if !misfits.is_empty() => with_misfits(Type::Text, &misfits, all.values.len()),
        Some(_) => Guess { kind: Some(Type::Text), comment: comment.unwrap_or_default(), ..Guess::default() },
        None => Guess {
            comment: "its values are of several kinds, so it passes unchecked".into(),
            ..Guess::default()
        },
    }
}

fn with_misfits(kind: Type, misfits: &[&Value], count: usize) -> Guess {
    let comment = match misfits.len() {
        0 => String::new(),
        dirty => format!("{dirty} of {count} values don't fit: {}", examples(misfits)),
    };
    Guess {
        kind: Some(kind),
        dirty: misfits.iter().map(|value| value.record).collect(),
        comment,
        ..Guess::default()
    }
}
