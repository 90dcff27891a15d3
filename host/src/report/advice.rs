//! Finds the changes to a job that would make a bad value good.

use std::collections::HashMap;

use crate::check::{Column, Type};
use crate::record::{DecimalMark, Field, Kind};

/// How often a spelling of dates is searched for its format before it is given up on.
const TRIES: u32 = 20;
const MAX_SPELLINGS: usize = 1000;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Change {
    /// Each of these three names a column by its place.
    Format(usize, String),
    /// A longer `varchar`, or more digits. How many is known only at the end.
    Wider(usize),
    Bigint(usize),
    DecimalMark(char),
    Null(&'static str),
}

pub(super) struct Adviser<'a> {
    columns: &'a [Column],
    /// By column and the shape of a value: the formats that fit one, and how many have been searched.
    formats: HashMap<(usize, String), (Vec<Column>, u32)>,
    /// For each column, the most characters, or the most digits before and after the point.
    widest: Vec<(usize, usize)>,
}

impl<'a> Adviser<'a> {
    pub fn new(columns: &'a [Column]) -> Self {
        Self { columns, formats: HashMap::new(), widest: vec![(0, 0); columns.len()] }
    }

    /// The changes that would each mend `value`, which has the fault `code` in the column at `at`.
    pub fn changes(&mut self, at: usize, code: &str, value: &str, mark: DecimalMark) -> Vec<Change> {
        let column = &self.columns[at];
        // The job may have been changed since, or it may be the target table that the value doesn't fit.
        if column.check(value, mark).is_ok() {
            return Vec::new();
        }
        let as_type = |kind| column.with(kind, None).check(value, mark).map(|plain| plain.into_owned()).ok();
        if let Some(spelling) = crate::init::NULL_SPELLINGS.iter().find(|spelling| **spelling == value) {
            return Vec::from_iter((!column.is_required).then_some(Change::Null(spelling)));
        }
        let (change, size) = match (column.kind, code) {
            (kind, "ambiguous" | "type") if kind.is_moment() => return self.formats_for(at, value),
            (kind, "ambiguous" | "type") if kind.is_number() && value.contains([',', '.']) => {
                let marks = [('.', DecimalMark::Point), (',', DecimalMark::Comma)];
                return marks
                    .into_iter()
                    .filter(|(_, mark)| column.check(value, *mark).is_ok())
                    .map(|(mark, _)| Change::DecimalMark(mark))
                    .collect();
            }
            (Type::Varchar(_), "length") if as_type(Type::Text).is_some() => {
                (Change::Wider(at), (value.chars().count(), 0))
            }
            (Type::Decimal(Some(_)), "range") if let Some(plain) = as_type(Type::Decimal(None)) => {
                let (whole, fraction) = plain.split_once('.').unwrap_or((&plain, ""));
                (
                    Change::Wider(at),
                    (whole.trim_start_matches(['-', '0']).len(), fraction.trim_end_matches('0').len()),
                )
            }
            (Type::Integer { bits: ..64, .. }, "range")
                if as_type(Type::Integer { bits: 64, is_unsigned: false }).is_some() =>
            {
                (Change::Bigint(at), (0, 0))
            }
            _ => return Vec::new(),
        };
        self.widest[at] = (self.widest[at].0.max(size.0), self.widest[at].1.max(size.1));
        vec![change]
    }

    /// Whether `change` would be a fault for `field`, as a setting of the reader holds for every column.
    pub fn spoils(&self, change: &Change, field: &Field) -> bool {
        let Some(column) = field.slot.map(|slot| &self.columns[slot]) else { return false };
        match *change {
            // Null has no spelling, and a JSON number has a point whatever the setting.
            _ if matches!(field.kind, Kind::Null | Kind::Number) => false,
            Change::Null(spelling) => column.is_required && field.text() == spelling,
            Change::DecimalMark(mark) => {
                let mark = if mark == ',' { DecimalMark::Comma } else { DecimalMark::Point };
                column.kind.is_number() && column.check(&field.text(), mark).is_err()
            }
            _ => false,
        }
    }

    fn formats_for(&mut self, at: usize, value: &str) -> Vec<Change> {
        let shape = value.chars().take(40).map(|c| {
            if c.is_ascii_digit() {
                '9'
            } else if c.is_alphabetic() {
                'a'
            } else {
                c
            }
        });
        let key = (at, shape.collect());
        if self.formats.len() >= MAX_SPELLINGS && !self.formats.contains_key(&key) {
            return Vec::new();
        }
        let (column, (known, tries)) = (&self.columns[at], self.formats.entry(key).or_default());
        let fits = |candidate: &Column| candidate.check(value, DecimalMark::Point).is_ok();
        if *tries < TRIES {
            *tries += 1;
            let candidates =
                crate::init::date_formats(column.kind).map(|format| column.with(column.kind, Some(format)));
            known.extend(
                candidates
                    .filter(|candidate| {
                        fits(candidate) && known.iter().all(|other| other.format != candidate.format)
                    })
                    .collect::<Vec<_>>(),
            );
        }
        known
            .iter()
            .filter(|candidate| fits(candidate))
            .filter_map(|candidate| Some(Change::Format(at, candidate.format.clone()?)))
            .collect()
    }

    /// The change as a line of a job file.
    pub fn spell(&self, change: &Change, null_values: &[String]) -> String {
        let key = |at: usize| format!("columns.{}", crate::init::key(&self.columns[at].name));
        let retype = |at: usize, kind: Type| {
            format!(
                "{}.type = \"{kind}{}\"",
                key(at),
                if self.columns[at].is_required { " not null" } else { "" }
            )
        };
        match *change {
            Change::Format(at, ref format) => format!("{}.format = \"{format}\"", key(at)),
            Change::Bigint(at) => retype(at, Type::Integer { bits: 64, is_unsigned: false }),
            Change::Wider(at) => match (self.columns[at].kind, self.widest[at]) {
                (Type::Decimal(Some((precision, scale))), (whole, places)) => retype(
                    at,
                    Type::Decimal(Some((
                        whole.max(precision - scale) + places.max(scale),
                        places.max(scale),
                    ))),
                ),
                (_, (characters, _)) => retype(at, Type::Varchar(characters)),
            },
            Change::DecimalMark(mark) => format!("reader.decimal-mark = \"{mark}\""),
            Change::Null(spelling) => format!(
                "reader.null-values = {}",
                null_values.iter().map(String::as_str).chain([spelling]).collect::<serde_json::Value>()
            ),
        }
    }
}
