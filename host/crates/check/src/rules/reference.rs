//! Takes the keys out of a reference's records.

use std::borrow::Cow;

use dirtygate_record::{Batch, Code, Declared, Fault, Field, Flaw, Kind, Parser, Row, Shape, Source};

use super::key::push_value;
use super::{Rule, Rules};
use crate::{Column, Masks, Spelling, Type};

/// A record that has no key to be sure of. Passing over it would make good records dirty.
pub struct BadKey {
    /// Its index in the batch.
    pub record: usize,
    /// As a log may show it.
    pub why: String,
}

/// One column of a reference. It has the type of the rule's own column, with none of its bounds.
struct ReferenceColumn {
    usual: Column,
    /// With the formats and the unit of the rule's column, which a reference may have too.
    spelt_as_input: Column,
}

pub struct KeyReader<'a> {
    columns: Vec<ReferenceColumn>,
    declared: Vec<Declared>,
    shape: Shape,
    masks: &'a Masks,
}

impl ReferenceColumn {
    fn new(name: &str, own: &Column, masks: &Masks) -> Self {
        let kind = match own.kind {
            Type::Decimal(Some((_, 0))) | Type::Integer { .. } => Type::Decimal(Some((1000, 0))),
            kind if kind.is_number() => Type::Decimal(None),
            kind if kind.is_text() => Type::Text,
            kind => kind,
        };
        let spelt = |spelling| {
            let mut column = Column::spelt(name, kind, spelling);
            column.mask = masks.of_value(&own.name, "");
            column
        };
        Self { usual: spelt(Spelling::default()), spelt_as_input: spelt(own.spelling.clone()) }
    }

    fn read<'t>(&self, text: &'t str, field: &Field, source: &Source) -> Result<Cow<'t, str>, Fault<'_>> {
        let [first, second] = match source.is_table() {
            true => [&self.usual, &self.spelt_as_input],
            false => [&self.spelt_as_input, &self.usual],
        };
        if first.fast_path(source.decimal_mark).passes(text.as_bytes()) {
            return Ok(text.into());
        }
        let read = match field.kind {
            Kind::Json | Kind::Open => Err(first.mistyped()),
            kind => first.check_field(text, kind, source).or_else(|misfit| match misfit {
                (Code::Type, _) => second.check_field(text, kind, source).map_err(|_| misfit),
                _ => Err(misfit),
            }),
        };
        read.map_err(|(code, why)| {
            let why = why.replace("a decimal(1000,0)", "a whole number");
            Fault { value: Some((text.to_owned().into(), first.mask)), ..Fault::new(code, why) }
                .in_field(&first.name)
        })
    }
}

impl<'a> KeyReader<'a> {
    /// `names` are the reference's columns, one for each of `rule`'s.
    pub fn new(rules: &Rules, rule: &Rule, names: &[String], masks: &'a Masks) -> Self {
        let columns: Vec<_> = names
            .iter()
            .zip(rules.columns_of(rule))
            .map(|(name, own)| ReferenceColumn::new(name, own, masks))
            .collect();
        let declared: Vec<_> = columns.iter().map(|column| column.usual.declared()).collect();
        Self { shape: Shape::projected(&declared), columns, declared, masks }
    }

    /// What its reader has to know of the columns.
    pub fn declared(&self) -> &[Declared] {
        &self.declared
    }

    /// Shows `visit` the key of each record that has one with no null, or why it has none.
    pub fn each_key<E>(
        &self,
        batch: &Batch,
        mut visit: impl FnMut(Result<&[u8], BadKey>) -> Result<(), E>,
    ) -> Result<(), E> {
        let parser = Parser::new(batch, &self.shape);
        let mut row = Row::default();
        let mut key = Vec::new();
        for record in (0..batch.records.len()).filter(|&at| batch.records[at].flaw != Some(Flaw::Unwanted)) {
            key.clear();
            match parser.parse(record, &mut row).and_then(|()| self.push_key(&row, &batch.source, &mut key)) {
                Ok(true) => visit(Ok(&key))?,
                Ok(false) => {}
                Err(mut fault) => {
                    self.masks.apply(&mut fault);
                    visit(Err(BadKey { record, why: fault.to_string() }))?;
                }
            }
        }
        Ok(())
    }

    /// False if one of its values is null.
    fn push_key(&self, row: &Row, source: &Source, key: &mut Vec<u8>) -> Result<bool, Fault<'_>> {
        for (slot, column) in self.columns.iter().enumerate() {
            let kind = column.usual.kind;
            let Some(field) = row.fields.iter().find(|field| field.slot == Some(slot)) else {
                return Ok(false);
            };
            let text = field.text();
            if field.kind == Kind::Null
                || field.kind == Kind::Cell && !kind.is_text() && text.trim().is_empty()
            {
                return Ok(false);
            }
            push_value(slot, column.read(&text, field, source)?.as_bytes(), kind, key);
        }
        Ok(true)
    }
}
