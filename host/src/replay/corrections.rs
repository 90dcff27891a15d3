//! A corrected export. Its rows are asked for in the collector's order, so they wait in a temporary file, and
//! only their places are in memory.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use dirtygate_connector::{Input, Reader, TextSettings};
use dirtygate_files::{FileReader, find_inputs, is_workbook, syntax_of};
use dirtygate_record::error::{Context, Error, Result};
use dirtygate_record::{
    Batch, Code, Declared, Fault, Mask, Parser, Row, Shape, Source, Syntax, fold, push_record,
};

use super::cells::{self, Cell, ENTRY_ID};
use crate::job::Handle;
use crate::stored::ledger::key;

const PLACE: &str = "can't keep the corrected rows in a temporary file";

struct Place {
    line: u64,
    start: u64,
    len: u32,
    /// Which of the files it is in, where a glob names several.
    source: u32,
}

/// An entry's row in the corrected export.
pub(super) struct Correction {
    pub line: u64,
    pub cells: Vec<Cell>,
    pub format: Syntax,
}

pub(super) struct Corrections {
    format: Syntax,
    sources: Vec<Arc<Source>>,
    rows: File,
    /// By the key of the entry's id.
    places: HashMap<[u64; 2], Place>,
}

fn in_words(fault: &Fault) -> String {
    if fault.code == Code::Encoding {
        return "it is not UTF-8; save the file as \"CSV UTF-8\"".into();
    }
    let mut words = String::new();
    fault.describe(Mask::None, &mut words);
    words
}

fn open(path: &Path, format: Syntax, handle: &Handle) -> Result<FileReader> {
    let settings = TextSettings { null_values: Vec::new(), trims: Some(false), ..TextSettings::new(format) };
    let name = dirtygate_connector::path_text(path);
    let inputs = if path.exists() && !path.is_dir() {
        vec![Input::at(name, path.into())]
    } else {
        find_inputs(&name, Path::new(""))?
    };
    // What a spreadsheet does to cells that nobody edited is known only for the CSV that it saves.
    if let Some(workbook) = inputs.iter().find(|input| is_workbook(&input.name)) {
        return Err(Error::config(format!("{}: it is an Excel workbook; save it as CSV", workbook.name)));
    }
    FileReader::open(inputs, &settings.into(), &[Declared::named(ENTRY_ID)], &handle.watch)
}

fn entry_id(row: &Row) -> Option<String> {
    let field = row.fields.iter().find(|field| field.name.trim().eq_ignore_ascii_case(ENTRY_ID))?;
    let id = fold(&Cell::of(field).text?);
    if id.is_empty() { None } else { Some(id) }
}

impl Corrections {
    /// A row that can't be read refuses the file.
    pub fn read(path: &Path, handle: &Handle) -> Result<Self> {
        let format = syntax_of(&path.to_string_lossy());
        let mut reader = open(path, format, handle)?;

        let mut rows = BufWriter::new(tempfile::tempfile().or_failed(PLACE)?);
        let mut sources: Vec<Arc<Source>> = Vec::new();
        let mut places = HashMap::new();
        let mut start = 0;
        let shape = Shape::default();
        while let Some(batch) = reader.next_batch()? {
            if sources.last().is_none_or(|last| !Arc::ptr_eq(last, &batch.source)) {
                sources.push(Arc::clone(&batch.source));
            }
            let parser = Parser::new(&batch, &shape);
            let mut row = Row::default();
            for (index, record) in batch.records.iter().enumerate() {
                let name = &batch.source.name;
                let line = record.line;
                let wrong =
                    |why: &str| Error::config(format!("{name} line {line}: {why}; nothing was replayed"));
                parser.parse(index, &mut row).map_err(|fault| wrong(&in_words(&fault)))?;
                let id = entry_id(&row).ok_or_else(|| wrong("it has no entry_id"))?;

                let text = batch.text(index);
                rows.write_all(text).or_failed(PLACE)?;
                let place = Place { line, start, len: text.len() as u32, source: sources.len() as u32 - 1 };
                if let Some(first) = places.insert(key(&id), place) {
                    return Err(wrong(&format!("it has the entry_id of line {}", first.line)));
                }
                start += text.len() as u64;
            }
        }
        Ok(Self { format, sources, rows: rows.into_inner().or_failed(PLACE)?, places })
    }

    pub fn has(&self, entry_id: &str) -> bool {
        self.places.contains_key(&key(entry_id))
    }

    /// Takes out the row of an entry.
    pub fn take(&mut self, entry_id: &str) -> Result<Option<Correction>> {
        let Some(place) = self.places.remove(&key(entry_id)) else { return Ok(None) };
        let len = place.len as usize;
        let mut batch = Batch { bytes: vec![0; len], ..Batch::new(&self.sources[place.source as usize]) };
        self.rows.read_exact_at(&mut batch.bytes, place.start).or_failed(PLACE)?;
        push_record(&mut batch, 0..len, 0);

        let shape = Shape::default();
        let mut row = Row::default();
        Parser::new(&batch, &shape).parse(0, &mut row).map_err(|fault| in_words(&fault)).or_failed(PLACE)?;
        let unguarded = |cell: Cell| Cell {
            name: cells::unguard(&cell.name).into(),
            text: cell.text.as_deref().map(|text| cells::unguard(text).into()),
            ..cell
        };
        let cells = row.fields.iter().map(Cell::of);
        let cells = match self.format {
            Syntax::Csv => cells.map(unguarded).collect(),
            Syntax::JsonLines => cells.collect(),
        };
        Ok(Some(Correction { line: place.line, cells, format: self.format }))
    }

    /// The rows that have not been taken: the key of each one's id, and its line.
    pub fn left(&self) -> impl Iterator<Item = ([u64; 2], u64)> {
        self.places.iter().map(|(key, place)| (*key, place.line))
    }
}
