//! A column's values in the sample, and how many of them a type would take.

use dirtygate_check::{Column, Type};
use dirtygate_record::{Code, Kind, Source};

use super::sample::{Value, Values};

/// These are null in a column that isn't text.
pub(super) const NULLS: [&str; 9] = ["NULL", "null", "NA", "N/A", "n/a", "#N/A", "\\N", "NaN", "nan"];
/// These may be too, if a person says so.
pub(super) const DOUBTFUL_NULLS: [&str; 2] = ["None", "-"];
/// The share of a column's values, in percent, that may be dirty, and the share that is still worth a comment.
pub(super) const TOLERATED: usize = 10;
pub(super) const NOTABLE: usize = 35;

/// A type that the values may have.
#[expect(clippy::large_enum_variant, reason = "a column has one at a time")]
pub(super) enum Candidate {
    Sure(Column),
    /// They may mean something else. The words say what to set if they don't.
    Unsure(String),
}

/// Some values of one column.
pub(super) struct Evidence<'a> {
    pub values: Vec<&'a Value>,
    pub source: &'a Source,
}

pub(super) fn plain(kind: Type) -> Column {
    Column::new("", kind, None)
}

/// The normalized form of `value`.
pub(super) fn read(
    column: &Column,
    Value { kind, text, .. }: &Value,
    source: &Source,
) -> Result<String, Code> {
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

pub(super) fn examples(values: &[&Value]) -> String {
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
    pub fn without_nulls(column: &'a Values, source: &'a Source) -> Self {
        Self {
            values: column.values.iter().filter(|value| !NULLS.contains(&value.text.as_str())).collect(),
            source,
        }
    }

    /// The values that aren't `fitting`, unless they are more than `percent` of all.
    pub fn all_but(&self, percent: usize, fitting: impl Fn(&Value) -> bool) -> Option<Vec<&'a Value>> {
        let allowed = self.values.len() * percent / 100;
        let misfits: Vec<&Value> =
            self.values.iter().copied().filter(|value| !fitting(value)).take(allowed + 1).collect();
        (misfits.len() <= allowed).then_some(misfits)
    }

    pub fn misfits(&self, column: &Column, percent: usize) -> Option<Vec<&'a Value>> {
        self.all_but(percent, |value| read(column, value, self.source).is_ok())
    }

    /// Whether most values are of this `kind`, in one reading or another.
    pub fn resembles(&self, kind: Type) -> bool {
        let column = plain(kind);
        let fits = |value: &Value| matches!(read(&column, value, self.source), Ok(_) | Err(Code::Ambiguous));
        self.all_but(NOTABLE, fits).is_some()
    }

    pub fn has_ambiguous(&self, kind: Type) -> bool {
        let column = plain(kind);
        self.values.iter().any(|value| read(&column, value, self.source) == Err(Code::Ambiguous))
    }

    /// The first cell that `is_so`. A JSON number is what it says.
    pub fn cell(&self, is_so: impl Fn(&str) -> bool) -> Option<String> {
        let is_spelt = |value: &Value| value.kind == Kind::Cell || self.source.sheet.is_some();
        self.values
            .iter()
            .find(|value| is_spelt(value) && is_so(value.text.trim()))
            .map(|value| examples(&[value]))
    }
}
