//! Chooses a column's type: one that nine in ten of its values fit, and that changes the meaning of none.

use dirtygate_check::{Column, Type, moment};
use dirtygate_record::{Code, Kind, Source};

use super::evidence::Candidate::{self, Sure, Unsure};
use super::evidence::{Evidence, NOTABLE, NULLS, TOLERATED, examples, plain, read};
use super::sample::{Value, Values};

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

impl Evidence<'_> {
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
                let mut guess = Guess { format, nulls, ..with_misfits(fitting.kind, &misfits, count) };
                if fitting.kind.is_number()
                    && let Some(reading) = typed.open_reading()
                {
                    guess.comment = [guess.comment, reading].join("; ").trim_start_matches("; ").into();
                }
                return guess;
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
            comment: "its values are of several kinds, so any that is JSON passes".into(),
            dirty: (all.values.iter().filter(|value| value.kind == Kind::NotFinite))
                .map(|value| value.record)
                .collect(),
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
