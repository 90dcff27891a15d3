//! Finds a CSV file's header and its dialect, below whatever a spreadsheet put above them.

use std::cmp::Reverse;

use dirtygate_connector::Edition;
use dirtygate_record::error::{Error, Result};
use dirtygate_record::split::{self, Cut};
use dirtygate_record::{Declared, Delimiter, Dialect, Header, ShortRows};

use super::FileSettings;
use super::names::{Accepted, Names, listed, numbered};
use super::text::TextInput;

const DELIMITERS: [u8; 4] = *b",;\t|";
const ROWS_SEARCHED: usize = 50;
const MAX_COLUMNS: usize = 65_535;

pub(super) struct Found {
    pub header: Header,
    /// The names that were made for a name's later uses.
    pub twins: Vec<String>,
    pub title_rows: u64,
}

/// A row as one dialect splits it.
struct Candidate {
    dialect: Dialect,
    cut: Cut,
    ends: Vec<u32>,
    cells: Vec<String>,
    is_text: bool,
}

impl Candidate {
    fn is_binary(&self) -> bool {
        !self.is_text || self.cells.iter().any(|name| name.contains('\0'))
    }

    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.trim().is_empty()).count()
    }
}

/// `None` if the file has no rows.
pub(super) fn find(
    input: &mut TextInput,
    settings: &FileSettings,
    declared: &[Declared],
) -> Result<Option<Found>> {
    let given = &settings.text.delimiter;
    let delimiters = given.clone().map_or(DELIMITERS.map(Delimiter::Byte).into(), |given| vec![given]);
    let mut dialects: Vec<Dialect> = delimiters.into_iter().map(|each| settings.text.dialect(each)).collect();
    let mut best: Option<(Candidate, Names)> = None;
    let mut rows = 0;
    while rows < ROWS_SEARCHED
        && let Some(line) = input.peek_line(0)?
    {
        let text = &input.window.bytes()[..line.end];
        if rows == 0
            && let Some(named) = excel_separator(text)
        {
            dialects = vec![settings.text.dialect(given.clone().unwrap_or(Delimiter::Byte(named)))];
        } else if dialects.iter().any(|dialect| dialect.is_empty_row(text)) || input.sieve.is_end_mark(text) {
        } else if input.sieve.ignores(text) {
            input.tally.ignore(1);
        } else if !settings.text.has_header {
            return by_position(input, settings, &dialects, declared).map(Some);
        } else {
            match as_header(input, settings, &dialects, declared)? {
                Some((row, names)) if names.lacking(declared).next().is_none() => {
                    let title_rows = rows as u64;
                    return Ok(Some(Found { title_rows, ..take(input, settings, row, names, declared)? }));
                }
                None if declared.iter().all(|column| column.is_optional) => {
                    return Err(input.misread("its header has a broken quote"));
                }
                split => {
                    // Of equals the last wins, and that should be the earlier row.
                    best = split
                        .into_iter()
                        .chain(best)
                        .max_by_key(|(row, names)| (names.found(), row.filled()));
                }
            }
            input.tally.ignore(1);
            rows += 1;
        }
        input.consume(line.next, 1);
    }
    if rows == 0 { Ok(None) } else { Err(missing(input, best, settings, declared)) }
}

/// The delimiter that a `sep=;` line names.
pub fn excel_separator(line: &[u8]) -> Option<u8> {
    let line = line.strip_prefix(b"\"").and_then(|line| line.strip_suffix(b"\"")).unwrap_or(line);
    let (word, rest) = line.split_at_checked(4)?;
    let &delimiter = rest.first().filter(|first| first.is_ascii() && !first.is_ascii_alphanumeric())?;
    (word.eq_ignore_ascii_case(b"sep=") && rest.iter().all(|&byte| byte == delimiter)).then_some(delimiter)
}

/// The next row, in the first of the dialects that yield the most declared columns, and then the most cells.
fn as_header(
    input: &mut TextInput,
    settings: &FileSettings,
    dialects: &[Dialect],
    declared: &[Declared],
) -> Result<Option<(Candidate, Names)>> {
    let may_trim = settings.text.trims.is_none() && settings.edition != Edition::First;
    let mut splits = Vec::new();
    for dialect in dialects {
        let mut row = None;
        if may_trim && !dialect.delimiter.has(b' ') {
            let trimmed = candidate(input, 0, &Dialect { trims: true, ..dialect.clone() })?;
            row = trimmed.filter(|row| split::has_spaced_cells(input.window.bytes(), &row.ends, dialect));
        }
        if row.is_none() {
            row = candidate(input, 0, dialect)?;
        }
        splits.extend(row.map(|row| (Names::of(&row.cells, settings, declared), row)));
    }
    let best = splits.into_iter().min_by_key(|(names, row)| Reverse((names.found(), row.cells.len())));
    Ok(best.map(|(names, row)| (row, names)))
}

/// The row at `start` of the window. `None` if it is broken.
fn candidate(input: &mut TextInput, start: usize, dialect: &Dialect) -> Result<Option<Candidate>> {
    loop {
        let bytes = &input.window.bytes()[start..];
        let mut ends = Vec::new();
        match split::record(bytes, 0, input.window.is_last, dialect, MAX_COLUMNS, &mut ends) {
            Some(cut) if cut.flaw.is_some() || cut.end > input.max_record_bytes => return Ok(None),
            Some(cut) if cut.cells > MAX_COLUMNS => {
                return Err(input.misread("it has more than 65,535 columns"));
            }
            Some(cut) => {
                let cells = split::cells(bytes, 0, &ends, dialect)
                    .map(|cell| split::cell_text(cell, dialect))
                    .collect();
                let is_text = str::from_utf8(&bytes[..cut.end]).is_ok();
                return Ok(Some(Candidate { dialect: dialect.clone(), cut, ends, cells, is_text }));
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

fn take(
    input: &mut TextInput,
    settings: &FileSettings,
    row: Candidate,
    names: Names,
    declared: &[Declared],
) -> Result<Found> {
    if row.is_binary() {
        return Err(not_text(input));
    }
    let Accepted { names, spare, twins } = names.accept(declared).map_err(|why| input.misread(why))?;
    let Candidate { dialect, cut, ends, .. } = row;
    if settings.edition != Edition::First {
        let line = &input.window.bytes()[..cut.end];
        input.sieve.ignore_repeats(line, split::cells(line, 0, &ends, &dialect), &dialect);
    }
    input.consume(cut.next, cut.lines);
    let header = Header { dialect, names, spare, short_rows: settings.text.short_rows };
    Ok(Found { header, twins, title_rows: 0 })
}

/// What a row of a file with no header says of the file's width.
struct Sample {
    width: usize,
    ends_empty: bool,
}

/// Looks at the first rows that are records and aren't broken, and consumes none.
fn sample_rows(input: &mut TextInput, dialect: &Dialect) -> Result<Vec<Sample>> {
    let mut samples = Vec::new();
    let mut start = 0;
    while samples.len() < ROWS_SEARCHED
        && start < input.max_record_bytes
        && let Ok(Some(Cut { next, end, .. })) = input.peek_line(start)
    {
        let line = &input.window.bytes()[start..end];
        let is_record =
            !input.sieve.ignores(line) && !dialect.is_empty_row(line) && !input.sieve.is_end_mark(line);
        if is_record && let Some(row) = candidate(input, start, dialect)? {
            let ends_empty = row.cells.last().is_some_and(String::is_empty);
            samples.push(Sample { width: row.cells.len(), ends_empty });
            start += row.cut.next;
        } else {
            start = next;
        }
    }
    Ok(samples)
}

/// With no header the declared columns come first. The file's width is the commonest among the first rows, or
/// the greatest if rows may be short.
fn by_position(
    input: &mut TextInput,
    settings: &FileSettings,
    dialects: &[Dialect],
    declared: &[Declared],
) -> Result<Found> {
    let mut first_widths = Vec::new();
    for dialect in dialects {
        first_widths.push((candidate(input, 0, dialect)?.map(|row| row.cells.len()), dialect));
    }
    let widest = first_widths.into_iter().min_by_key(|(width, _)| Reverse(*width));
    let dialect = widest.map_or(&dialects[0], |(_, dialect)| dialect).clone();

    let short_rows = settings.text.short_rows;
    let samples = sample_rows(input, &dialect)?;
    let of_width = |width| samples.iter().filter(move |sample| sample.width == width);
    let widths = samples.iter().map(|sample| sample.width);
    let usual = match short_rows {
        ShortRows::Null => widths.max(),
        ShortRows::Dirty => widths.max_by_key(|&width| (of_width(width).count(), Reverse(width))),
    };
    let width = usual.unwrap_or(1).max(declared.len());
    let ends_empty = of_width(width).all(|sample| sample.ends_empty);
    let spare = usize::from(ends_empty && width > declared.len().max(1));
    let name =
        |index| declared.get(index).map_or_else(|| numbered(index), |column: &Declared| column.name.clone());
    let header = Header { dialect, names: (0..width - spare).map(name).collect(), spare, short_rows };
    Ok(Found { header, twins: Vec::new(), title_rows: 0 })
}

/// `best` is the row that comes closest.
fn missing(
    input: &TextInput,
    best: Option<(Candidate, Names)>,
    settings: &FileSettings,
    declared: &[Declared],
) -> Error {
    let (row, names) = match best {
        Some((row, _)) if row.is_binary() => return not_text(input),
        Some((row, names)) => (row.cells, names),
        None => (Vec::new(), Names::of(&[], settings, declared)),
    };
    let lacking = names.lacking_in_words(declared);
    if names.found() > 0 {
        return input.misread(format!(
            "its header lacks the declared column {lacking}; its header is {}",
            listed(&row)
        ));
    }
    // A row with no declared name may be data.
    let is_shown = !row.is_empty() && !declared.iter().any(|column| column.is_masked);
    let closest = if is_shown { format!("; the closest is {}", listed(&row)) } else { String::new() };
    input.misread(format!(
        "none of its first {ROWS_SEARCHED} rows is a header with the declared column {lacking}{closest}; check the \
         names and reader.delimiter, or set reader.header = false"
    ))
}
