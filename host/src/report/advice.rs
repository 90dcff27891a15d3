//! Finds the changes to a job that would make a bad value good.

use std::collections::HashMap;

use dirtygate_check::{Column, Type};
use dirtygate_record::{DecimalMark, Field, Kind};

/// How often a shape of dates is searched for its format before it is given up on.
const TRIES: u32 = 20;
const MAX_SHAPES: usize = 1000;
const BIGINT: Type = Type::Integer { bits: 64, is_unsigned: false };

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Change {
    /// Each of these three names a column by its place.
    Format(usize, String),
    /// A longer `varchar`, or more digits. How many is known only at the end.
    Wider(usize),
    Bigint(usize),
    DecimalMark(char),
    Null(&'static str),
    /// For a column that has its own `null-values`.
    OwnNull(usize, &'static str),
}

/// The date formats that fit some value of one shape.
#[derive(Default)]
struct KnownFormats {
    columns: Vec<Column>,
    /// How many values have been searched.
    tries: u32,
}

/// The most that any value of a column has needed.
#[derive(Clone, Copy, Default)]
struct Width {
    /// Characters, or digits before the point.
    len: usize,
    /// Digits after the point.
    places: usize,
}

pub(super) struct Adviser<'a> {
    columns: &'a [Column],
    /// By column and the shape of a value.
    formats: HashMap<(usize, String), KnownFormats>,
    /// By column.
    widest: Vec<Width>,
}

/// `value` with every digit as `9` and every letter as `a`.
fn shape_of(value: &str) -> String {
    let class = |c: char| match c {
        '0'..='9' => '9',
        _ if c.is_alphabetic() => 'a',
        _ => c,
    };
    value.chars().take(40).map(class).collect()
}

/// The decimal marks with which `value` fits `column`.
fn marks_for(column: &Column, value: &str) -> Vec<Change> {
    [('.', DecimalMark::Point), (',', DecimalMark::Comma)]
        .into_iter()
        .filter(|(_, mark)| column.check(value, *mark).is_ok())
        .map(|(mark, _)| Change::DecimalMark(mark))
        .collect()
}

impl<'a> Adviser<'a> {
    pub fn new(columns: &'a [Column]) -> Self {
        Self { columns, formats: HashMap::new(), widest: vec![Width::default(); columns.len()] }
    }

    /// The changes that would each mend `value`, which has the fault `code` in the column at `at`.
    pub fn changes(&mut self, at: usize, code: &str, value: &str, mark: DecimalMark) -> Vec<Change> {
        let column = &self.columns[at];
        // The job may have been changed since, or it may be the target table that the value doesn't fit.
        if column.check(value, mark).is_ok() {
            return Vec::new();
        }
        let as_type = |kind| column.with(kind, None).check(value, mark).map(|plain| plain.into_owned()).ok();
        if let Some(marker) = crate::init::null_markers().find(|marker| *marker == value) {
            return match column.null_values {
                _ if column.is_required => Vec::new(),
                Some(_) => vec![Change::OwnNull(at, marker)],
                None => vec![Change::Null(marker)],
            };
        }
        match (column.kind, code) {
            (kind, "ambiguous" | "type") if kind.is_moment() => self.formats_for(at, value),
            (kind, "ambiguous" | "type") if kind.is_number() && value.contains([',', '.']) => {
                marks_for(column, value)
            }
            (Type::Varchar(_), "length") if as_type(Type::Text).is_some() => {
                vec![self.widen(at, Width { len: value.chars().count(), places: 0 })]
            }
            (Type::Decimal(Some(_)), "range") if let Some(plain) = as_type(Type::Decimal(None)) => {
                let (whole, fraction) = plain.split_once('.').unwrap_or((&plain, ""));
                let len = whole.trim_start_matches(['-', '0']).len();
                let places = fraction.trim_end_matches('0').len();
                vec![self.widen(at, Width { len, places })]
            }
            (Type::Integer { bits: ..64, .. }, "range") if as_type(BIGINT).is_some() => {
                vec![Change::Bigint(at)]
            }
            _ => Vec::new(),
        }
    }

    fn widen(&mut self, at: usize, needed: Width) -> Change {
        let widest = &mut self.widest[at];
        widest.len = widest.len.max(needed.len);
        widest.places = widest.places.max(needed.places);
        Change::Wider(at)
    }

    /// Whether `change` would be a fault for `field`, as a setting of the reader holds for every column.
    pub fn spoils(&self, change: &Change, field: &Field) -> bool {
        let Some(column) = field.slot.map(|slot| &self.columns[slot]) else { return false };
        match *change {
            // Null has no text, and a JSON number has a point whatever the setting.
            _ if matches!(field.kind, Kind::Null | Kind::Number) => false,
            Change::Null(marker) => {
                column.is_required && column.null_values.is_none() && field.text() == marker
            }
            Change::DecimalMark(mark) => {
                let mark = if mark == ',' { DecimalMark::Comma } else { DecimalMark::Point };
                column.kind.is_number() && column.check(&field.text(), mark).is_err()
            }
            _ => false,
        }
    }

    fn formats_for(&mut self, at: usize, value: &str) -> Vec<Change> {
        let key = (at, shape_of(value));
        if self.formats.len() >= MAX_SHAPES && !self.formats.contains_key(&key) {
            return Vec::new();
        }
        let column = &self.columns[at];
        let known = self.formats.entry(key).or_default();
        let fits = |candidate: &Column| candidate.check(value, DecimalMark::Point).is_ok();
        if known.tries < TRIES {
            known.tries += 1;
            let is_new =
                |candidate: &Column| known.columns.iter().all(|other| other.spelling != candidate.spelling);
            let found: Vec<Column> = crate::init::date_formats(column.kind)
                .map(|format| column.with(column.kind, Some(format)))
                .filter(|candidate| fits(candidate) && is_new(candidate))
                .collect();
            known.columns.extend(found);
        }
        known
            .columns
            .iter()
            .filter(|candidate| fits(candidate))
            .filter_map(|candidate| Some(Change::Format(at, candidate.spelling.formats.first()?.clone())))
            .collect()
    }

    /// The type of the column at `at` that takes all the values that were too wide for it.
    fn wider_type(&self, at: usize) -> Type {
        let widest = self.widest[at];
        match self.columns[at].kind {
            Type::Decimal(Some((precision, scale))) => {
                let whole = widest.len.max(precision - scale);
                let places = widest.places.max(scale);
                Type::Decimal(Some((whole + places, places)))
            }
            _ => Type::Varchar(widest.len),
        }
    }

    /// The change as a line of a job file.
    pub fn format(&self, change: &Change, null_values: &[String]) -> String {
        let key = |at: usize| format!("columns.{}", crate::init::key(&self.columns[at].name));
        let retype = |at: usize, kind: Type| {
            let not_null = if self.columns[at].is_required { " not null" } else { "" };
            format!("{}.type = \"{kind}{not_null}\"", key(at))
        };
        let extended = |list: &[String], item| {
            serde_json::Value::from_iter(list.iter().map(String::as_str).chain([item]))
        };
        match *change {
            Change::Format(at, ref format)
                if let formats @ [_, _, ..] = &self.columns[at].spelling.formats[..] =>
            {
                format!("{}.format = {}", key(at), extended(formats, format.as_str()))
            }
            Change::Format(at, ref format) => format!("{}.format = \"{format}\"", key(at)),
            Change::Bigint(at) => retype(at, BIGINT),
            Change::Wider(at) => retype(at, self.wider_type(at)),
            Change::DecimalMark(mark) => format!("reader.decimal-mark = \"{mark}\""),
            Change::Null(marker) => format!("reader.null-values = {}", extended(null_values, marker)),
            Change::OwnNull(at, marker) => {
                let own = self.columns[at].null_values.as_deref().unwrap_or_default();
                format!("{}.null-values = {}", key(at), extended(own, marker))
            }
        }
    }
}
