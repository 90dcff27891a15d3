//! What a checking thread does with one batch: sorts its records into encoded rows and entries.

use std::sync::Arc;

use super::entry::EntryMaker;
use crate::check::{Checker, Column};
use crate::dirty::Run;
use crate::plugin::Entries;
use crate::reader::Parser;
use crate::record::{Batch, Code, Kind, Mask, Row, Shape};
use crate::writer::Format;

/// What every batch of a run is checked against.
#[derive(Clone)]
pub(super) struct Plan {
    pub run: Run,
    pub columns: Vec<Column>,
    pub format: Format,
}

pub(super) struct Checked {
    pub batch: Batch,
    /// `None` until a record has fixed the columns.
    pub shape: Option<Arc<Shape>>,
    /// The clean records, spelt for the writer, and where each ends.
    pub clean: Vec<u8>,
    pub ends: Vec<u32>,
    /// The indexes of the dirty records, and an entry for each.
    pub dirty: Vec<u32>,
    pub entries: Entries,
}

impl Plan {
    pub fn check(&self, batch: Batch, shape: Option<Arc<Shape>>) -> Checked {
        let (mut clean, mut ends) = (Vec::new(), Vec::with_capacity(batch.records.len()));
        let (mut dirty, mut entries) = (Vec::new(), Entries::default());
        clean.reserve(if self.format == Format::Nothing { 0 } else { batch.bytes.len() + 1 });
        let unknown = Shape::default();
        let used = shape.as_deref().unwrap_or(&unknown);
        let (parser, checker) = (Parser::new(&batch, used), Checker::new(&self.columns, used, &batch.source));
        let may_copy = parser.text.is_some() && matches!(self.format, Format::Csv | Format::Nothing);
        let (mut row, mut faults, mut masked, mut maker) = (Row::default(), Vec::new(), Vec::new(), None);
        for index in 0..batch.records.len() {
            if may_copy && checker.is_clean_csv(&batch, index) {
                if self.format == Format::Csv {
                    clean.extend_from_slice(batch.text(index));
                    clean.push(b'\n');
                }
                ends.push(clean.len() as u32);
                continue;
            }
            faults.clear();
            let parsed = parser.parse(index, &mut row).map_err(|fault| faults.push(fault));
            if parsed.is_ok() {
                checker.check(&mut row, &mut faults);
            }
            if faults.is_empty() {
                self.format.push(&row, used, &mut clean);
                ends.push(clean.len() as u32);
                continue;
            }
            masked.clear();
            if self.run.mask != Mask::None {
                let fields =
                    row.fields.iter().filter(|field| field.kind != Kind::Null && !field.span.is_empty());
                masked.extend(fields.map(|field| (field.span.clone(), checker.mask(field))));
            }
            let is_split = parsed.is_ok() && faults.iter().all(|fault| fault.code != Code::Columns);
            let maker = maker.get_or_insert_with(|| {
                EntryMaker::new(&self.run, &batch, format!("reader:{}", batch.source.name))
            });
            maker.push(index, &faults, is_split.then_some(&masked), &mut entries);
            dirty.push(index as u32);
        }
        drop((row, faults, maker));
        Checked { batch, shape, clean, ends, dirty, entries }
    }
}
