//! Holds each record to the declared columns, and brings its values to their plain spelling.

mod column;
mod glance;
mod masks;
mod moment;
mod number;
mod quick;
mod table;
mod types;

use std::borrow::Cow;

pub(crate) use self::column::Column;
pub(crate) use self::glance::{CsvGlance, JsonGlance};
pub(crate) use self::masks::Masks;
use self::quick::Quick;
pub(crate) use self::table::{TargetColumn, check_for_table};
pub(crate) use self::types::Type;
use crate::record::{Code, DecimalMark, Fault, Field, Kind, Mask, Row, Shape, Source};

/// A column, compiled for one source.
#[derive(Clone, Copy)]
struct Rule<'a> {
    column: &'a Column,
    quick: Quick,
    is_constrained: bool,
}

pub(crate) struct Checker<'a> {
    shape: &'a Shape,
    mark: DecimalMark,
    /// A table gives a JSON document as text.
    is_table: bool,
    /// By slot.
    rules: Vec<Option<Rule<'a>>>,
}

impl<'a> Checker<'a> {
    pub fn new(columns: &'a [Column], shape: &'a Shape, source: &Source) -> Self {
        let (mark, mut rules) = (source.decimal_mark, vec![None; shape.names.len()]);
        for column in columns {
            if let Some(slot) = shape.find(&column.name, 0) {
                rules[slot] =
                    Some(Rule { column, quick: column.quick(mark), is_constrained: column.is_constrained() });
            }
        }
        Self { shape, mark, is_table: source.binary_columns.is_some(), rules }
    }

    pub fn mask(&self, field: &Field) -> Mask {
        field.slot.and_then(|slot| self.rules[slot]).map_or(Mask::None, |rule| rule.column.mask)
    }

    /// Adds the row's faults to `faults`, places its fields, and respells those that fit.
    pub fn check(&self, row: &mut Row<'a>, faults: &mut Vec<Fault<'a>>) {
        row.placed.clear();
        row.placed.resize(self.rules.len(), None);
        let mut filled = 0;
        for (at, field) in row.fields.iter_mut().enumerate() {
            let Some(slot) = field.slot else {
                faults.extend(self.stray(field).map(|fault| fault.in_field(field.name.clone())));
                continue;
            };
            if row.placed[slot].replace(at as u32).is_some() {
                faults.push(
                    Fault::new(Code::Columns, "the record has it twice").in_field(&self.shape.names[slot]),
                );
                continue;
            }
            filled += 1;
            if let Some(rule) = &self.rules[slot]
                && let Err(fault) = self.fit(rule, field)
            {
                faults.push(fault.in_field(&rule.column.name));
            }
        }
        if filled < self.rules.len() {
            let absent = self
                .rules
                .iter()
                .zip(&row.placed)
                .filter_map(|(rule, place)| rule.filter(|_| place.is_none()));
            let required = absent.filter(|rule| rule.column.is_required);
            faults.extend(required.map(|rule| {
                Fault::new(Code::Null, "it is missing, and must not be null").in_field(&rule.column.name)
            }));
        }
    }

    /// What is wrong with a field that is no column of the shape, if anything.
    fn stray(&self, field: &Field) -> Option<Fault<'a>> {
        match field.kind {
            Kind::Open | Kind::Close => None,
            _ if self.shape.drops_others => None,
            Kind::Null if self.shape.is_parent(&field.name) => None,
            _ if self.shape.is_parent(&field.name) => {
                Some(Fault::new(Code::Columns, "it is not an object, and columns are declared inside it"))
            }
            _ => self
                .shape
                .is_fixed
                .then(|| Fault::new(Code::Columns, "the output has no such column; declare it in [columns]")),
        }
    }

    #[inline]
    fn fit(&self, rule: &Rule<'a>, field: &mut Field<'a>) -> Result<(), Fault<'a>> {
        let (column, kind) = (rule.column, rule.column.kind);
        let is_simple = matches!(field.kind, Kind::Cell | Kind::Text | Kind::Number | Kind::Boolean);
        if is_simple
            && rule.quick.passes(field.value.as_bytes())
            && (!rule.is_constrained || column.constrain(&field.value).is_ok())
        {
            field.kind = kind.kind();
            return Ok(());
        }
        if field.kind == Kind::Cell && !kind.is_text() && field.value.trim().is_empty() {
            field.kind = Kind::Null;
        }
        match field.kind {
            Kind::Null if column.is_required => Err(Fault::new(Code::Null, "it must not be null")),
            Kind::Null => Ok(()),
            Kind::Escaped if rule.quick == Quick::Any && !rule.is_constrained => Ok(()),
            _ => self.fit_slowly(column, field),
        }
    }

    fn fit_slowly(&self, column: &'a Column, field: &mut Field<'a>) -> Result<(), Fault<'a>> {
        let text = field.text_as(column.kind == Type::Json && !self.is_table);
        // A JSON number has a point, whatever the cells and strings around it have.
        let mark = if field.kind == Kind::Number { DecimalMark::Point } else { self.mark };
        let is_nested = matches!(field.kind, Kind::Json | Kind::Open);
        let checked = if is_nested && column.kind != Type::Json {
            Err(column.mistyped())
        } else {
            column.check(&text, mark)
        };
        match checked {
            Ok(_) if is_nested => Ok(()),
            Ok(plain) => {
                let respelt = (plain != text).then(|| Cow::Owned(plain.into_owned()));
                (field.kind, field.value) = (column.kind.kind(), respelt.unwrap_or(text));
                Ok(())
            }
            // An object may hold a masked column.
            Err((code, why)) if field.kind == Kind::Open => {
                Err(Fault::new(code, format!("the object {why}")))
            }
            Err((code, why)) => Err(Fault { value: Some((text, column.mask)), ..Fault::new(code, why) }),
        }
    }
}
