//! Reads the start of a file into its columns' values.

use std::collections::HashMap;
use std::sync::Arc;

use dirtygate_check::{Column, Type};
use dirtygate_connector::{Input, Reader, TextSettings};
use dirtygate_files::FileReader;
use dirtygate_record::error::{Error, Result};
use dirtygate_record::{Code, DecimalMark, Field, Kind, Parser, Row, Shape, Source, fold};

const MAX_RECORDS: usize = 100_000;
const MAX_BYTES: usize = 16 << 20;
/// JSON that uses data as keys has no end of columns.
const MAX_KEYS: usize = 2000;

pub(super) struct Values {
    pub name: String,
    /// Those that aren't null.
    pub values: Vec<(Kind, String)>,
}

pub(super) struct Sample {
    pub source: Arc<Source>,
    pub has_header: bool,
    pub columns: Vec<Values>,
    pub records: usize,
    /// Records that could not be split into fields.
    pub broken: usize,
    /// Those of them that aren't text in the file's encoding.
    misencoded: usize,
    /// Each JSON key's place in `columns`, by its folded name.
    keys: HashMap<String, usize>,
}

impl Sample {
    fn place_of_key(&mut self, name: &str) -> usize {
        *self.keys.entry(fold(name)).or_insert(self.columns.len())
    }

    /// Adds `field` to the column at `at`, which may be the next new one.
    fn add(&mut self, at: usize, field: &Field) {
        if at == self.columns.len() && at < MAX_KEYS {
            self.columns.push(Values { name: field.name.to_string(), values: Vec::new() });
        }
        let is_blank = field.kind == Kind::Null || field.kind == Kind::Cell && field.value.trim().is_empty();
        if !is_blank && let Some(column) = self.columns.get_mut(at) {
            let kind = if field.kind == Kind::Escaped { Kind::Text } else { field.kind };
            column.values.push((kind, field.text().into()));
        }
    }

    /// Fails if there is nothing to infer a job from.
    fn check(&self, name: &str, settings: &TextSettings) -> Result {
        if self.misencoded * 100 > self.records {
            return Err(Error::config(format!(
                "{name} is not {} text; name its encoding, as in -D reader.encoding=gbk",
                settings.encoding.name()
            )));
        }
        if self.columns.is_empty() && self.broken > 0 {
            return Err(Error::config(format!(
                "{name} is not JSON Lines, with an object on each line; jq -c '.[]' converts an array"
            )));
        }
        if self.columns.is_empty() {
            return Err(Error::config(format!("{name} has no records to infer columns from")));
        }
        Ok(())
    }
}

fn open(input: &Input, settings: &TextSettings, declared: &[String]) -> Result<FileReader> {
    FileReader::open(vec![input.clone()], settings, declared, &Arc::default())
}

/// A number or a date, which a column is seldom named by. It may well be named by a year.
fn is_value(cell: &str) -> bool {
    let is_year = cell.parse().is_ok_and(|year: u16| (1900..2100).contains(&year));
    let fits = |kind| Column::new("", kind, None).check(cell, DecimalMark::Either).is_ok();
    !is_year && (fits(Type::Double) || fits(Type::Timestamp))
}

/// The first rows that `delimiter` splits into the commonest number of cells.
fn regular_rows(input: &Input, settings: &TextSettings, delimiter: u8) -> Result<Vec<Vec<String>>> {
    let settings = TextSettings {
        delimiter: Some(delimiter),
        has_header: false,
        null_values: Vec::new(),
        ..settings.clone()
    };
    let mut reader = open(input, &settings, &[])?;
    let shape = Shape::default();
    let mut seen = 0;
    let mut rows: Vec<Vec<String>> = Vec::new();
    let mut lines = Vec::new();
    while seen < 50
        && let Some(batch) = reader.next_batch()?
    {
        let parser = Parser::new(&batch, &shape);
        let mut row = Row::default();
        for index in 0..batch.records.len().min(50 - seen) {
            seen += 1;
            if parser.parse(index, &mut row).is_ok() {
                lines.push(batch.records[index].line);
                rows.push(row.fields.iter().map(|field| field.value.trim().to_owned()).collect());
            }
        }
    }
    // A title as wide as the table shows by the gap below it, and then a row of names above a row of values.
    if let [title, names, first, ..] = &lines[..]
        && let [_, name_cells, cells, ..] = &rows[..]
        && names - title > first - names
        && name_cells.iter().all(|cell| !cell.is_empty() && !is_value(cell))
        && cells.iter().any(|cell| is_value(cell))
    {
        rows.remove(0);
    }
    Ok(rows)
}

/// Settles the delimiter and whether there is a header, and returns the header's names. Unlike a job, this
/// has no declared columns to tell a title from a header by, so it goes by the rows' shape.
fn find_header(input: &Input, settings: &mut TextSettings) -> Result<Vec<String>> {
    let delimiters = settings.delimiter.map_or(b"|\t;,".to_vec(), |delimiter| vec![delimiter]);
    let mut splits = Vec::new();
    for delimiter in delimiters {
        splits.push((delimiter, regular_rows(input, settings, delimiter)?));
    }
    let width = |rows: &[Vec<String>]| rows.first().map_or(0, Vec::len);
    let best = splits.into_iter().max_by_key(|(_, rows)| (width(rows) > 1, rows.len(), width(rows)));
    let Some((delimiter, rows)) = best else { return Ok(Vec::new()) };
    settings.delimiter = Some(delimiter);
    let filled = |row: &Vec<String>| row.iter().filter(|cell| !cell.is_empty()).count();
    let most = rows.iter().map(filled).max().unwrap_or(0);
    // A data frame's index is a first column with no name.
    let is_indexed = |row: &Vec<String>| row[0].is_empty() && filled(row) + 1 == row.len();
    let is_full = |row: &&Vec<String>| filled(row) >= (most * 3 / 4).max(most.min(2)) || is_indexed(row);
    let header = rows.iter().find(is_full).cloned().unwrap_or_default();
    let values = header.iter().filter(|cell| is_value(cell)).count();
    if 2 * values >= filled(&header).max(1) {
        settings.has_header = false;
    }
    if !settings.has_header {
        return Ok(Vec::new());
    }
    Ok(header.into_iter().filter(|name| !name.is_empty()).collect())
}

pub(super) fn read(input: &Input, mut settings: TextSettings) -> Result<Sample> {
    let mut declared = Vec::new();
    if settings.is_csv() {
        // Whatever is wrong with the file as text is said here, and not taken for an odd shape.
        open(input, &TextSettings { has_header: false, ..settings.clone() }, &[])?;
        declared = find_header(input, &mut settings)?;
    }
    let mut reader = open(input, &settings, &declared)?;
    let names = reader.header().unwrap_or_default();
    let mut sample = Sample {
        source: Arc::new(settings.source(&input.name, None)),
        has_header: settings.has_header,
        columns: names.iter().map(|name| Values { name: name.clone(), values: Vec::new() }).collect(),
        records: 0,
        broken: 0,
        misencoded: 0,
        keys: HashMap::new(),
    };
    read_values(&mut reader, &settings, &mut sample)?;
    sample.check(&input.name, &settings)?;
    Ok(sample)
}

fn read_values(reader: &mut FileReader, settings: &TextSettings, sample: &mut Sample) -> Result {
    let shape = Shape::default();
    let mut bytes = 0;
    while sample.records < MAX_RECORDS
        && bytes < MAX_BYTES
        && let Some(batch) = reader.next_batch()?
    {
        sample.source = Arc::clone(&batch.source);
        sample.records += batch.records.len();
        bytes += batch.bytes.len();
        let parser = Parser::new(&batch, &shape);
        let mut row = Row::default();
        for index in 0..batch.records.len() {
            if let Err(fault) = parser.parse(index, &mut row) {
                sample.broken += 1;
                sample.misencoded += usize::from(fault.code == Code::Encoding);
                continue;
            }
            for (place, field) in row.fields.iter().enumerate() {
                let at = if settings.is_csv() { place } else { sample.place_of_key(&field.name) };
                sample.add(at, field);
            }
        }
    }
    Ok(())
}
