//! A record as named cells that a person can edit, and the record that edited cells come to.

use std::collections::HashMap;
use std::sync::Arc;

use super::spreadsheet::Spreadsheet;
use crate::reader::{Parser, push_record};
use crate::record::json::{push_string, validate};
use crate::record::{Batch, Field, Header, Kind, Row, Shape, Source, fold};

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
            is_literal: matches!(field.kind, Kind::Number | Kind::Boolean | Kind::Json),
        }
    }

    pub fn text(name: &str, text: &str) -> Self {
        Self { name: name.into(), text: Some(text.into()), is_literal: false }
    }

    /// A spreadsheet can't tell null from empty text, and may change the line breaks inside a cell.
    fn looks_like(&self, other: &Self) -> bool {
        let [own, theirs] =
            [self, other].map(|cell| cell.text.as_deref().unwrap_or_default().replace("\r\n", "\n"));
        own == theirs
    }
}

/// The name that an input's column has in an export, beside the export's own.
fn exported(name: &str) -> String {
    if [ENTRY_ID, ERROR_MESSAGE, DIRTY_DATA].contains(&fold(name).as_str()) {
        format!("input.{name}")
    } else {
        name.into()
    }
}

fn original(name: &str) -> &str {
    name.strip_prefix("input.").filter(|bare| exported(bare) == name).unwrap_or(name)
}

/// The cells of the record `text`. One that doesn't split has what cells can be told, and all of it in `dirty_data`.
pub(super) fn split(text: &[u8], source: &Source) -> Vec<Cell> {
    let (source, shape) =
        (Arc::new(Source { is_zhuge: false, null_values: Vec::new(), ..source.clone() }), Shape::default());
    let mut batch = Batch { bytes: text.into(), ..Batch::new(&source) };
    push_record(&mut batch, 0..text.len(), 0);
    let (parser, mut row) = (Parser::new(&batch, &shape), Row::default());
    let is_split = parser.parse(0, &mut row).is_ok();
    let mut cells: Vec<Cell> =
        row.fields.iter().map(|field| Cell { name: exported(&field.name), ..Cell::of(field) }).collect();
    let mut names = std::collections::HashSet::new();
    if !is_split || !cells.iter().all(|cell| names.insert(fold(&cell.name))) {
        let text = String::from_utf8_lossy(text);
        cells = source
            .header
            .iter()
            .flat_map(|Header { dialect, names, .. }| {
                let mut reader = csv::ReaderBuilder::new();
                reader
                    .has_headers(false)
                    .delimiter(dialect.delimiter)
                    .quoting(dialect.quote.is_some())
                    .quote(dialect.quote.unwrap_or(b'"'));
                let row = reader
                    .from_reader(text.as_bytes())
                    .records()
                    .next()
                    .and_then(Result::ok)
                    .unwrap_or_default();
                names
                    .iter()
                    .enumerate()
                    .map(move |(at, name)| Cell::text(&exported(name), row.get(at).unwrap_or_default()))
            })
            .collect();
        cells.push(Cell::text(DIRTY_DATA, &text));
    }
    cells
}

pub(super) fn push_object(cells: impl Iterator<Item = Cell>, out: &mut Vec<u8>) {
    out.push(b'{');
    for (at, Cell { name, text, is_literal }) in cells.enumerate() {
        out.extend((at > 0).then_some(b','));
        push_string(&name, out);
        out.push(b':');
        match text {
            Some(text) if !is_literal => push_string(&text, out),
            text => out.extend(text.as_deref().unwrap_or("null").replace(['\n', '\r'], " ").bytes()),
        }
    }
    out.push(b'}');
}

fn by_name(cells: &[Cell]) -> HashMap<String, &Cell> {
    cells.iter().rev().map(|cell| (fold(&cell.name), cell)).collect()
}

/// Gives each `edited` cell its stored value back, if a spreadsheet alone has changed it and its column is not
/// among those `at_fault`. Returns the names of those cells.
pub(super) fn undo_respelling(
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
            && spreadsheet.respells(stored, saved)
            && !at_fault.iter().any(|column| fold(&exported(column)) == name)
        {
            new.text = old.text.clone();
            undone.push(new.name.clone());
        }
    }
    undone
}

/// The record that `edited` makes of one that was exported as `before`; `None` if nothing was changed. A cell
/// that was left alone keeps its exact value. `is_typed` says that the edited file was JSON Lines.
pub(super) fn join(before: &[Cell], edited: &[Cell], is_typed: bool, source: &Source) -> Option<Vec<u8>> {
    let (old_cells, new_cells) = (by_name(before), by_name(edited));
    let find = |cells: &HashMap<String, &Cell>, name: &str| cells.get(&fold(name)).map(|&cell| cell.clone());
    let is_same = |old: &Cell, new: &Cell| {
        if is_typed && source.header.is_none() {
            (&old.text, old.is_literal) == (&new.text, new.is_literal)
        } else {
            old.looks_like(new)
        }
    };
    let changed = |old: &Cell| match find(&new_cells, &old.name) {
        Some(new) => Some(new).filter(|new| !is_same(old, new)),
        // A key that is taken out of JSON is gone. A column that is taken out of a sheet was just not needed there.
        None => is_typed.then(|| Cell { text: None, ..old.clone() }),
    };
    if let Some(whole) =
        find(&old_cells, DIRTY_DATA).and_then(|old| changed(&old)?.text).filter(|text| !text.is_empty())
    {
        return Some(whole.into());
    }
    let is_own = |cell: &&Cell| ![ENTRY_ID, ERROR_MESSAGE, DIRTY_DATA].contains(&fold(&cell.name).as_str());
    let added = edited.iter().filter(is_own).filter(|cell| {
        source.header.is_none()
            && find(&old_cells, &cell.name).is_none()
            && cell.text.as_ref().is_some_and(|text| is_typed || !text.is_empty())
    });
    let added: Vec<Cell> = added.cloned().collect();
    if added.is_empty() && before.iter().filter(is_own).all(|old| changed(old).is_none()) {
        return None;
    }
    let kept = before.iter().filter(is_own).filter_map(|old| match changed(old) {
        None => Some(old.clone()),
        Some(_) if source.header.is_none() && find(&new_cells, &old.name).is_none() => None,
        Some(new) if is_typed => Some(Cell { name: old.name.clone(), ..new }),
        Some(new) => {
            let text = new.text.filter(|text| !text.is_empty());
            Some(Cell {
                name: old.name.clone(),
                is_literal: old.is_literal && text.as_deref().is_some_and(|text| validate(text).is_ok()),
                text,
            })
        }
    });
    let (cells, mut out) =
        (kept.chain(added).map(|cell| Cell { name: original(&cell.name).into(), ..cell }), Vec::new());
    let Some(Header { dialect, .. }) = &source.header else {
        push_object(cells, &mut out);
        return Some(out);
    };
    for (at, text) in cells.map(|cell| cell.text.unwrap_or_default()).enumerate() {
        out.extend((at > 0).then_some(dialect.delimiter));
        match dialect
            .quote
            .map(char::from)
            .filter(|&quote| text.contains([quote, dialect.delimiter.into(), '\n', '\r']))
        {
            Some(quote) => out
                .extend(format!("{quote}{}{quote}", text.replace(quote, &format!("{quote}{quote}"))).bytes()),
            None => out.extend(text.bytes()),
        }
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
