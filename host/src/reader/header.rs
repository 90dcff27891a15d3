//! Finds a CSV file's header and its delimiter, below whatever a spreadsheet put above them.

use std::collections::HashSet;

use super::FileSettings;
use super::fields::unquote;
use super::split::{self, Splitter};
use super::text::TextInput;
use crate::error::{Error, Result};
use crate::record::{Dialect, Header, fold};
use crate::section::nearest;

const DELIMITERS: [u8; 4] = *b",;\t|";
const ROWS_SEARCHED: usize = 50;
const MAX_COLUMNS: usize = 65_535;

/// A row of nothing but separators, space and empty cells.
#[inline]
pub(super) fn is_empty_row(row: &[u8], Dialect { delimiter, quote }: Dialect) -> bool {
    let may_be_empty = |&byte: &u8| byte == delimiter || Some(byte) == quote || byte.is_ascii_whitespace();
    row.iter().all(may_be_empty)
        && row.split(|&byte| byte == delimiter).all(|cell| match cell.trim_ascii() {
            [] => true,
            &[open, close] => Some(open) == quote && open == close,
            _ => false,
        })
}

/// Whether `row` is the record of one null, which is spelt `""` since an empty line would be no record.
#[inline]
pub(super) fn is_lone_null(row: &[u8], header: &Header) -> bool {
    header.names.len() + header.spare == 1 && header.dialect.quote.is_some_and(|quote| row == [quote; 2])
}

/// A row as one delimiter splits it.
struct Candidate {
    dialect: Dialect,
    cells: Vec<String>,
    is_text: bool,
    next: usize,
    lines: u64,
}

/// `None` if the file has no rows.
pub(super) fn find(
    input: &mut TextInput,
    settings: &FileSettings,
    declared: &[String],
) -> Result<Option<Header>> {
    let mut delimiters = settings.delimiter.map_or(DELIMITERS.to_vec(), |delimiter| vec![delimiter]);
    let wanted: Vec<String> = declared.iter().map(|name| fold(name)).collect();
    let found = |row: &Candidate| {
        let names: HashSet<String> = row.cells.iter().map(|name| fold(name)).collect();
        wanted.iter().filter(|name| names.contains(*name)).count()
    };
    let (mut best, mut rows): (Option<Candidate>, usize) = (None, 0);
    while rows < ROWS_SEARCHED
        && let Some(line) = input.peek_line(0)?
    {
        let text = &input.window.bytes()[..line.end];
        let dialect = |delimiter| Dialect { delimiter, quote: settings.quote };
        if let Some(delimiter) = excel_separator(text).filter(|_| rows == 0) {
            delimiters = vec![settings.delimiter.unwrap_or(delimiter)];
        } else if !delimiters.iter().any(|&delimiter| is_empty_row(text, dialect(delimiter))) {
            let splits = delimiters.iter().rev().map(|&delimiter| candidate(input, 0, dialect(delimiter)));
            let row = splits.collect::<Result<Vec<_>>>()?.into_iter().flatten();
            let row =
                row.max_by_key(|row| (if settings.has_header { found(row) } else { 0 }, row.cells.len()));
            match row {
                _ if !settings.has_header => {
                    return by_position(
                        input,
                        row.map_or(dialect(delimiters[0]), |row| row.dialect),
                        declared,
                    )
                    .map(Some);
                }
                Some(row) if found(&row) == wanted.len() => return take(input, row, rows).map(Some),
                None if wanted.is_empty() => return Err(input.misread("its header has a broken quote")),
                Some(row) if best.as_ref().is_none_or(|best| found(&row) > found(best)) => best = Some(row),
                _ => {}
            }
            rows += 1;
        }
        input.consume(line.next, 1);
    }
    match best {
        _ if rows == 0 => Ok(None),
        Some(row) if !row.is_text || row.cells.iter().any(|name| name.contains('\0')) => Err(not_text(input)),
        best => Err(input.misread(missing(best.filter(|row| found(row) > 0).as_ref(), declared))),
    }
}

/// The delimiter that a `sep=;` line names.
fn excel_separator(line: &[u8]) -> Option<u8> {
    let line = line.strip_prefix(b"\"").and_then(|line| line.strip_suffix(b"\"")).unwrap_or(line);
    let (word, rest) = line.split_at_checked(4)?;
    let &delimiter = rest.first().filter(|first| first.is_ascii() && !first.is_ascii_alphanumeric())?;
    (word.eq_ignore_ascii_case(b"sep=") && rest.iter().all(|&byte| byte == delimiter)).then_some(delimiter)
}

fn candidate(input: &mut TextInput, start: usize, dialect: Dialect) -> Result<Option<Candidate>> {
    loop {
        let (bytes, mut ends) = (&input.window.bytes()[start..], Vec::new());
        match Splitter::new(bytes, input.window.is_last, dialect).record(0, MAX_COLUMNS, &mut ends) {
            Some(cut) if cut.flaw.is_some() || cut.end > input.max_record_bytes => return Ok(None),
            Some(cut) if cut.cells > MAX_COLUMNS => {
                return Err(input.misread("it has more than 65,535 columns"));
            }
            Some(cut) => {
                let starts = std::iter::once(0).chain(ends.iter().map(|&end| end as usize + 1));
                let cells = starts
                    .zip(&ends)
                    .map(|(start, &end)| String::from_utf8_lossy(&bytes[start..end as usize]));
                let cells = cells.map(|cell| unquote(&cell, dialect.quote).into_owned()).collect();
                let is_text = str::from_utf8(&bytes[..cut.end]).is_ok();
                return Ok(Some(Candidate {
                    dialect,
                    cells,
                    is_text,
                    next: start + cut.next,
                    lines: cut.lines,
                }));
            }
            None if bytes.len() > input.max_record_bytes + 1 => return Ok(None),
            None => input.fill()?,
        }
    }
}

fn not_text(input: &TextInput) -> Error {
    let encoding = input.window.encoding.name();
    input.misread(format!("its header is not {encoding} text; set reader.encoding, such as \"windows-1252\", \"gbk\" or \"utf-16le\""))
}

fn take(input: &mut TextInput, row: Candidate, rows_above: usize) -> Result<Header> {
    if !row.is_text || row.cells.iter().any(|name| name.contains('\0')) {
        return Err(not_text(input));
    }
    let mut names: Vec<String> = row.cells.iter().map(|name| name.trim().into()).collect();
    let spare = names.iter().rev().take_while(|name| name.is_empty()).count();
    names.truncate(names.len() - spare);
    let mut seen = HashSet::new();
    for (index, name) in names.iter_mut().enumerate() {
        if name.is_empty() && seen.contains("") {
            *name = numbered(index);
        }
        if !seen.insert(fold(name)) {
            return Err(
                input.misread(format!("its header names the column \"{name}\" twice; rename one of them"))
            );
        }
    }
    input.rows_above_header = rows_above;
    input.consume(row.next, row.lines);
    Ok(Header { dialect: row.dialect, names, spare })
}

fn numbered(index: usize) -> String {
    format!("column_{}", index + 1)
}

/// With no header the declared columns come first, and the commonest width among the first rows is the file's.
fn by_position(input: &mut TextInput, dialect: Dialect, declared: &[String]) -> Result<Header> {
    let (mut widths, mut start) = (Vec::new(), 0);
    while widths.len() < ROWS_SEARCHED
        && start < input.max_record_bytes
        && let Ok(Some(split::Cut { next, end, .. })) = input.peek_line(start)
    {
        let is_empty = is_empty_row(&input.window.bytes()[start..end], dialect);
        let row = candidate(input, start, dialect)?.filter(|_| !is_empty);
        widths.extend(
            row.as_ref().map(|row| (row.cells.len(), row.cells.last().is_some_and(String::is_empty))),
        );
        start = row.map_or(next, |row| row.next);
    }
    let count = |width| widths.iter().filter(|(other, _)| *other == width).count();
    let commonest =
        widths.iter().map(|&(width, _)| width).max_by_key(|&width| (count(width), std::cmp::Reverse(width)));
    let width = commonest.unwrap_or(1).max(declared.len());
    let ends_empty = widths.iter().all(|&(other, ends_empty)| other != width || ends_empty);
    let spare = usize::from(ends_empty && width > declared.len().max(1));
    let names =
        (0..width - spare).map(|index| declared.get(index).cloned().unwrap_or_else(|| numbered(index)));
    Ok(Header { dialect, names: names.collect(), spare })
}

/// Quotes nothing but near misses from the file, since the row may be data that is masked.
fn missing(closest: Option<&Candidate>, declared: &[String]) -> String {
    const LISTED: usize = 20;
    let names: Vec<String> = closest.iter().flat_map(|row| &row.cells).map(|name| fold(name)).collect();
    let found: HashSet<&String> = names.iter().collect();
    let wanted: HashSet<String> = declared.iter().map(|name| fold(name)).collect();
    let lacking: Vec<&String> = declared.iter().filter(|name| !found.contains(&fold(name))).collect();
    let listed = lacking.iter().take(LISTED).map(|name| {
        let others = names.iter().filter(|other| !wanted.contains(*other));
        match nearest(name, others.map(String::as_str)) {
            Some(near) => format!("\"{name}\" (it has \"{near}\")"),
            None => format!("\"{name}\""),
        }
    });
    let more = (lacking.len() > LISTED).then(|| format!("and {} more", lacking.len() - LISTED));
    let lacking = listed.chain(more).collect::<Vec<_>>().join(", ");
    match closest {
        Some(_) => format!("its header lacks the declared column {lacking}"),
        None => format!(
            "none of its first {ROWS_SEARCHED} rows is a header with the declared column {lacking}; check the names \
             and reader.delimiter, or set reader.header = false"
        ),
    }
}
