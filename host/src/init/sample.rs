//! Reads the start of a file into its columns' values, as the job will read it.

use std::collections::HashMap;
use std::sync::Arc;

use dirtygate_connector::{Input, Reader};
use dirtygate_files::FileReader;
use dirtygate_record::error::{Error, Result};
use dirtygate_record::{Batch, Code, Declared, Field, Kind, Mask, Parser, Row, Shape, Source, fold};

use super::proposal::Proposal;

const MAX_RECORDS: usize = 100_000;
const MAX_BYTES: usize = 16 << 20;
/// JSON that uses data as keys has no end of columns.
const MAX_KEYS: usize = 2000;

pub(super) struct Opener {
    pub input: Input,
    /// The columns that aren't read unless they are declared.
    pub declared: Vec<Declared>,
}

impl Opener {
    pub fn open(&self, proposal: &Proposal) -> Result<FileReader> {
        FileReader::open_quietly(self.input.clone(), &proposal.settings()?, &self.declared)
    }
}

pub(super) struct Value {
    /// Its record's place in the sample.
    pub record: usize,
    pub kind: Kind,
    pub text: String,
}

pub(super) struct Values {
    pub name: String,
    /// Those that aren't null.
    pub values: Vec<Value>,
}

#[derive(Default)]
pub(super) struct Sample {
    pub source: Arc<Source>,
    pub columns: Vec<Values>,
    /// For each record, whether it could not be split into fields.
    pub broken: Vec<bool>,
    /// Where the first of those is, and what is wrong with it.
    first_fault: String,
    /// The records that aren't text in the file's encoding.
    misencoded: usize,
    /// Each JSON key's place in `columns`, by its folded name.
    keys: HashMap<String, usize>,
}

impl Sample {
    /// Fails if there is nothing to infer a job from.
    pub fn read(opener: &Opener, proposal: &Proposal) -> Result<Self> {
        let mut reader = opener.open(proposal)?;
        let names = reader.header().unwrap_or_default();
        let columns = names.iter().map(|name| Values { name: name.clone(), values: Vec::new() }).collect();
        let mut sample = Self { columns, source: reader.source().unwrap_or_default(), ..Self::default() };
        let mut bytes = 0;
        while sample.broken.len() < MAX_RECORDS
            && bytes < MAX_BYTES
            && let Some(batch) = reader.next_batch()?
        {
            bytes += batch.bytes.len();
            sample.add_batch(&batch);
        }
        sample.check(&opener.input.name)?;
        Ok(sample)
    }

    fn add_batch(&mut self, batch: &Batch) {
        let shape = Shape::default();
        let parser = Parser::new(batch, &shape);
        let mut row = Row::default();
        for (index, record) in batch.records.iter().enumerate() {
            let parsed = parser.parse(index, &mut row);
            match &parsed {
                Ok(()) => row.fields.iter().enumerate().for_each(|(place, field)| self.add(place, field)),
                Err(fault) if self.first_fault.is_empty() => {
                    self.first_fault = format!("on line {}, ", record.line);
                    fault.describe(Mask::None, &mut self.first_fault);
                }
                Err(_) => {}
            }
            self.broken.push(parsed.is_err());
            self.misencoded += usize::from(parsed.is_err_and(|fault| fault.code == Code::Encoding));
        }
    }

    /// Adds the `field` that is at `place` in its record. A JSON key may be a new column.
    fn add(&mut self, place: usize, field: &Field) {
        let at = match self.source.header {
            Some(_) => place,
            None => *self.keys.entry(fold(&field.name)).or_insert(self.columns.len()),
        };
        if at == self.columns.len() && at < MAX_KEYS {
            self.columns.push(Values { name: field.name.to_string(), values: Vec::new() });
        }
        let is_blank = field.kind == Kind::Null || field.kind == Kind::Cell && field.value.trim().is_empty();
        if !is_blank && let Some(column) = self.columns.get_mut(at) {
            let kind = if field.kind == Kind::Escaped { Kind::Text } else { field.kind };
            column.values.push(Value { record: self.broken.len(), kind, text: field.text().into() });
        }
    }

    fn check(&self, name: &str) -> Result {
        let records = self.broken.len();
        let broken = self.broken.iter().filter(|&&is_broken| is_broken).count();
        let first_fault = &self.first_fault;
        let why = match &self.source.header {
            _ if self.misencoded * 100 > records => format!(
                "is not {} text; name its encoding, as in -D reader.encoding=gbk",
                self.source.encoding.unwrap_or("UTF-8")
            ),
            Some(header) if 2 * broken > records => format!(
                "is mostly dirty, so its dialect is likely not what was found: with the delimiter {:?}, {broken} of \
                 {records} records are broken ({first_fault}); set the right one with -D reader.delimiter, \
                 reader.quote, reader.escape or reader.skip-rows",
                header.dialect.delimiter.to_string()
            ),
            None if 2 * broken > records => format!(
                "is not JSON Lines, with an object on each line: {broken} of {records} records are broken \
                 ({first_fault}); an array must hold objects, and needs the ending .json or -D reader.type=json"
            ),
            _ if self.columns.is_empty() => "has no records to infer columns from".into(),
            _ => return Ok(()),
        };
        Err(Error::config(format!("{name} {why}")))
    }
}
