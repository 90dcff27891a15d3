//! A record as named cells that a person can edit, and the record that edited cells come to.

use std::collections::{HashMap, HashSet};

use dirtygate_record::json::{push_string, validate};
use dirtygate_record::{
    Batch, Dialect, Field, Header, Kind, Parser, Row, Shape, Source, Syntax, fold, split,
};

use super::spreadsheet::Spreadsheet;

pub(super) const ENTRY_ID: &str = "entry_id";
pub(super) const ERROR_MESSAGE: &str = "error_message";
/// Holds a record whole, if it doesn't split into its columns.
pub(super) const DIRTY_DATA: &str = "dirty_data";

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Cell {
    pub name: String,
    /// `None` is null.
    pub text: Option<String>,
    /// The text is JSON, and not a string's.
    pub is_literal: bool,
}

impl Cell {
    pub fn of(field: &Field) -> Self {
        Self {
            name: field.name.to_string(),
            text: (field.kind != Kind::Null).then(|| field.text().into()),
            is_literal: matches!(field.kind, Kind::Number | Kind::Boolean | Kind::Json | Kind::NotFinite),
        }
    }

    pub fn text(name: &str, text: &str) -> Self {
        Self { name: name.into(), text: Some(text.into()), is_literal: false }
    }

    /// A spreadsheet can't tell null from empty text, and may change the line breaks inside a cell.
    fn looks_like(&self, other: &Self) -> bool {
        let normalized = |cell: &Self| cell.text.as_deref().unwrap_or_default().replace("\r\n", "\n");
        normalized(self) == normalized(other)
    }
}

/// Whether `name` is that of a column that an export adds.
fn is_reserved(name: &str) -> bool {
    [ENTRY_ID, ERROR_MESSAGE, DIRTY_DATA].contains(&fold(name).as_str())
}

/// The name that an input's column has in an export, beside the export's own.
fn exported(name: &str) -> String {
    if is_reserved(name) { format!("input.{name}") } else { name.into() }
}

fn original(name: &str) -> &str {
    name.strip_prefix("input.").filter(|bare| exported(bare) == name).unwrap_or(name)
}

/// The cells of the record `text`. One that doesn't split has what cells can be told, and all of it in `dirty_data`.
pub(super) fn split(text: &[u8], source: &Source) -> Vec<Cell> {
    if let Some(cells) = split_exactly(text, source) {
        return cells;
    }
    let text = String::from_utf8_lossy(text);
    let mut cells = match &source.header {
        Some(header) => split_leniently(&text, header),
        None => Vec::new(),
    };
    cells.push(Cell::text(DIRTY_DATA, &text));
    cells
}

/// `None` if the record doesn't split, or has a name twice.
fn split_exactly(text: &[u8], source: &Source) -> Option<Vec<Cell>> {
    let batch = Batch::of(Source { is_zhuge: false, null_values: Vec::new(), ..source.clone() }, [text]);
    let shape = Shape::default();
    let parser = Parser::new(&batch, &shape);
    let mut row = Row::default();
    parser.parse(0, &mut row).ok()?;

    let mut names = HashSet::new();
    let mut cells = Vec::with_capacity(row.fields.len());
    for field in &row.fields {
        let name = exported(&field.name);
        if !names.insert(fold(&name)) {
            return None;
        }
        cells.push(Cell { name, ..Cell::of(field) });
    }
    Some(cells)
}

/// A cell for each of the header's names, which is empty if `text` has none there.
fn split_leniently(text: &str, Header { dialect, names, .. }: &Header) -> Vec<Cell> {
    let in_dialect = |dialect: &Dialect| {
        let mut ends = Vec::new();
        let is_last = true;
        split::record(text.as_bytes(), 0, is_last, dialect, names.len(), &mut ends)
            .filter(|cut| cut.flaw.is_none())?;
        let cells = split::cells(text.as_bytes(), 0, &ends, dialect);
        Some(cells.map(|cell| split::cell_text(cell, dialect)).collect())
    };
    let row: Vec<String> = in_dialect(dialect)
        .or_else(|| dialect.simple_delimiter().map(|delimiter| mend_quotes(text, delimiter, dialect.quote)))
        .or_else(|| in_dialect(&Dialect { quote: None, ..dialect.clone() }))
        .unwrap_or_default();
    let cell =
        |(at, name): (usize, &String)| Cell::text(&exported(name), row.get(at).map_or("", String::as_str));
    names.iter().enumerate().map(cell).collect()
}

/// The cells of a row whose quotes are broken, as most CSV readers see them.
fn mend_quotes(text: &str, delimiter: u8, quote: Option<u8>) -> Vec<String> {
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .delimiter(delimiter)
        .quote(quote.unwrap_or(b'"'))
        .from_reader(text.as_bytes());
    reader.records().next().and_then(Result::ok).iter().flatten().map(String::from).collect()
}

pub(super) fn push_object(cells: impl Iterator<Item = Cell>, out: &mut Vec<u8>) {
    out.push(b'{');
    for (at, Cell { name, text, is_literal }) in cells.enumerate() {
        if at > 0 {
            out.push(b',');
        }
        push_string(&name, out);
        out.push(b':');
        match text {
            None => out.extend(b"null"),
            Some(json) if is_literal => out.extend(json.replace(['\n', '\r'], " ").bytes()),
            Some(text) => push_string(&text, out),
        }
    }
    out.push(b'}');
}

fn push_delimited(cells: impl Iterator<Item = Cell>, dialect: &Dialect, is_sheet: bool, out: &mut Vec<u8>) {
    for (at, Cell { text, is_literal, .. }) in cells.enumerate() {
        if at > 0 {
            out.extend(dialect.delimiter.bytes());
        }
        match (text, dialect.escape) {
            (None, Some(escape)) => out.extend([escape, b'N']),
            (Some(text), _) if is_sheet && !is_literal => dialect.push_sheet_text(&text, out),
            (text, _) => dialect.push_cell(&text.unwrap_or_default(), out),
        }
    }
}

fn by_name(cells: &[Cell]) -> HashMap<String, &Cell> {
    cells.iter().rev().map(|cell| (fold(&cell.name), cell)).collect()
}

/// Gives each `edited` cell its stored value back, if a spreadsheet alone has changed it and its column is not
/// among those `at_fault`. Returns the names of those cells.
pub(super) fn undo_reformatting(
    before: &[Cell],
    edited: &mut [Cell],
    at_fault: &[String],
    spreadsheet: &Spreadsheet,
) -> Vec<String> {
    let before = by_name(before);
    let mut undone = Vec::new();
    for new in edited {
        let name = fold(&new.name);
        if let Some(old) = before.get(&name).filter(|old| !old.looks_like(new))
            && let (Some(stored), Some(saved)) = (&old.text, &new.text)
            && name != DIRTY_DATA
            && spreadsheet.reformats(stored, saved)
            && !at_fault.iter().any(|column| fold(&exported(column)) == name)
        {
            new.text = old.text.clone();
            undone.push(new.name.clone());
        }
    }
    undone
}

/// A record's cells as they were exported, and as they have come back.
struct Edit<'a> {
    old_cells: HashMap<String, &'a Cell>,
    new_cells: HashMap<String, &'a Cell>,
    /// That of the edited file.
    format: Syntax,
    /// The record itself is a JSON object, and so can gain and lose keys.
    is_object: bool,
}

impl Edit<'_> {
    fn is_same(&self, old: &Cell, new: &Cell) -> bool {
        if self.format == Syntax::JsonLines && self.is_object {
            old.text == new.text && old.is_literal == new.is_literal
        } else {
            old.looks_like(new)
        }
    }

    /// What `old` has been changed to, if it has.
    fn changed(&self, old: &Cell) -> Option<Cell> {
        match self.new_cells.get(&fold(&old.name)) {
            Some(new) if self.is_same(old, new) => None,
            Some(&new) => Some(new.clone()),
            // A key that is taken out of JSON is gone. A column that is taken out of a sheet was just not needed there.
            None if self.format == Syntax::JsonLines => Some(Cell { text: None, ..old.clone() }),
            None => None,
        }
    }

    /// The new text of `dirty_data`, if the record was fixed there.
    fn whole_record(&self) -> Option<String> {
        let old = self.old_cells.get(&fold(DIRTY_DATA))?;
        self.changed(old)?.text.filter(|text| !text.is_empty())
    }

    fn is_added(&self, new: &Cell) -> bool {
        self.is_object
            && !self.old_cells.contains_key(&fold(&new.name))
            && new.text.as_ref().is_some_and(|text| self.format == Syntax::JsonLines || !text.is_empty())
    }

    /// The cell that takes the place of `old`; `None` if its key was taken out.
    fn apply(&self, old: &Cell) -> Option<Cell> {
        let Some(new) = self.changed(old) else { return Some(old.clone()) };
        if self.is_object && !self.new_cells.contains_key(&fold(&old.name)) {
            return None;
        }
        let name = old.name.clone();
        if self.format == Syntax::JsonLines {
            return Some(Cell { name, ..new });
        }
        let text = new.text.filter(|text| !text.is_empty());
        let is_literal = old.is_literal && text.as_deref().is_some_and(|text| validate(text).is_ok());
        Some(Cell { name, text, is_literal })
    }
}

/// The record that `edited`, from a file in `format`, makes of one that was exported as `before`; `None` if
/// nothing was changed. A cell that was left alone keeps its exact value.
pub(super) fn join(before: &[Cell], edited: &[Cell], format: Syntax, source: &Source) -> Option<Vec<u8>> {
    let edit = Edit {
        old_cells: by_name(before),
        new_cells: by_name(edited),
        format,
        is_object: source.header.is_none(),
    };
    if let Some(whole) = edit.whole_record() {
        return Some(whole.into());
    }
    let is_data = |cell: &&Cell| !is_reserved(&cell.name);
    let added: Vec<Cell> = edited.iter().filter(is_data).filter(|new| edit.is_added(new)).cloned().collect();
    if added.is_empty() && before.iter().filter(is_data).all(|old| edit.changed(old).is_none()) {
        return None;
    }

    let kept = before.iter().filter(is_data).filter_map(|old| edit.apply(old));
    let cells = kept.chain(added).map(|cell| Cell { name: original(&cell.name).into(), ..cell });
    let mut out = Vec::new();
    match &source.header {
        Some(header) => push_delimited(cells, &header.dialect, source.sheet.is_some(), &mut out),
        None => push_object(cells, &mut out),
    }
    Some(out)
}

/// Whether a spreadsheet would run `text`, or it would be taken for such text that has been guarded.
fn needs_guard(text: &str) -> bool {
    let bare = text.trim_start_matches('\'');
    let is_number = bare == text
        && text.strip_prefix('-').is_some_and(|digits| {
            digits.parse::<f64>().is_ok() && digits.starts_with(|c: char| c.is_ascii_digit())
        });
    !is_number && (bare.starts_with(['\t', '\r']) || bare.trim_start().starts_with(['=', '+', '-', '@']))
}

pub(super) fn guard(text: &str) -> String {
    if needs_guard(text) { format!("'{text}") } else { text.into() }
}

pub(super) fn unguard(text: &str) -> &str {
    text.strip_prefix('\'').filter(|rest| needs_guard(rest)).unwrap_or(text)
}
