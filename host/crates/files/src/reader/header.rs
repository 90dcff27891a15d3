//! Finds a CSV file's header and its delimiter, below whatever a spreadsheet put above them.

use std::collections::HashSet;

use dirtygate_connector::TextSettings;
use dirtygate_record::error::{Error, Result};
use dirtygate_record::section::nearest;
use dirtygate_record::split::{self, Splitter};
use dirtygate_record::{Dialect, Header, fold, unquote};

use super::text::{TextInput, is_empty_row};

const DELIMITERS: [u8; 4] = *b",;\t|";
const ROWS_SEARCHED: usize = 50;
const MAX_COLUMNS: usize = 65_535;

/// A row as one delimiter splits it.
struct Candidate {
    dialect: Dialect,
    cells: Vec<String>,
    is_text: bool,
    next: usize,
    lines: u64,
}

impl Candidate {
    /// How many of the folded names `wanted` it has.
    fn count_of(&self, wanted: &[String]) -> usize {
        let names: HashSet<String> = self.cells.iter().map(|name| fold(name)).collect();
        wanted.iter().filter(|name| names.contains(*name)).count()
    }

    fn is_binary(&self) -> bool {
        !self.is_text || self.cells.iter().any(|name| name.contains('\0'))
    }
}

/// `None` if the file has no rows.
pub(super) fn find(
    input: &mut TextInput,
    settings: &TextSettings,
    declared: &[String],
) -> Result<Option<Header>> {
    let mut delimiters = settings.delimiter.map_or(DELIMITERS.to_vec(), |delimiter| vec![delimiter]);
    let wanted: Vec<String> = declared.iter().map(|name| fold(name)).collect();
    let found = |row: &Candidate| row.count_of(&wanted);
    let mut best: Option<Candidate> = None;
    let mut rows = 0;
    while rows < ROWS_SEARCHED
        && let Some(line) = input.peek_line(0)?
    {
        let text = &input.window.bytes()[..line.end];
        let dialect = |delimiter| Dialect { delimiter, quote: settings.quote };
        if rows == 0
            && let Some(delimiter) = excel_separator(text)
        {
            delimiters = vec![settings.delimiter.unwrap_or(delimiter)];
        } else if !delimiters.iter().any(|&delimiter| is_empty_row(text, dialect(delimiter))) {
            let mut splits = Vec::new();
            // Of equal splits the last wins, and that should be the first delimiter's.
            for &delimiter in delimiters.iter().rev() {
                if let Some(row) = candidate(input, 0, dialect(delimiter))? {
                    splits.push(row);
                }
            }
            if !settings.has_header {
                let widest = splits.iter().max_by_key(|row| row.cells.len());
                let dialect = widest.map_or(dialect(delimiters[0]), |row| row.dialect);
                return by_position(input, dialect, declared).map(Some);
            }
            match splits.into_iter().max_by_key(|row| (found(row), row.cells.len())) {
                Some(row) if found(&row) == wanted.len() => return take(input, row, rows).map(Some),
                None if wanted.is_empty() => return Err(input.misread("its header has a broken quote")),
                Some(row) if best.as_ref().is_none_or(|best| found(&row) > found(best)) => best = Some(row),
                _ => {}
            }
            rows += 1;
        }
        input.consume(line.next, 1);
    }
    if rows == 0 {
        return Ok(None);
    }
    if best.as_ref().is_some_and(Candidate::is_binary) {
        return Err(not_text(input));
    }
    let closest = best.filter(|row| found(row) > 0);
    Err(input.misread(missing(closest.as_ref(), declared)))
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
        let bytes = &input.window.bytes()[start..];
        let mut ends = Vec::new();
        match Splitter::new(bytes, input.window.is_last, dialect).record(0, MAX_COLUMNS, &mut ends) {
            Some(cut) if cut.flaw.is_some() || cut.end > input.max_record_bytes => return Ok(None),
            Some(cut) if cut.cells > MAX_COLUMNS => {
                return Err(input.misread("it has more than 65,535 columns"));
            }
            Some(cut) => {
                let cells = cells(bytes, &ends, dialect);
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

/// The text of the cells that end at `ends` of `bytes`.
fn cells(bytes: &[u8], ends: &[u32], dialect: Dialect) -> Vec<String> {
    let mut cells = Vec::new();
    let mut start = 0;
    for &end in ends {
        let cell = String::from_utf8_lossy(&bytes[start..end as usize]);
        cells.push(unquote(&cell, dialect.quote).into_owned());
        start = end as usize + 1;
    }
    cells
}

fn not_text(input: &TextInput) -> Error {
    let encoding = input.window.encoding.name();
    input.misread(format!("its header is not {encoding} text; set reader.encoding, such as \"windows-1252\", \"gbk\" or \"utf-16le\""))
}

fn take(input: &mut TextInput, row: Candidate, rows_above: usize) -> Result<Header> {
    if row.is_binary() {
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

/// What a row of a file with no header says of the file's width.
struct Sample {
    width: usize,
    ends_empty: bool,
}

/// Looks at the first rows that aren't empty or broken, and consumes none.
fn sample_rows(input: &mut TextInput, dialect: Dialect) -> Result<Vec<Sample>> {
    let mut samples = Vec::new();
    let mut start = 0;
    while samples.len() < ROWS_SEARCHED
        && start < input.max_record_bytes
        && let Ok(Some(split::Cut { next, end, .. })) = input.peek_line(start)
    {
        let is_empty = is_empty_row(&input.window.bytes()[start..end], dialect);
        match candidate(input, start, dialect)? {
            Some(row) if !is_empty => {
                let ends_empty = row.cells.last().is_some_and(String::is_empty);
                samples.push(Sample { width: row.cells.len(), ends_empty });
                start = row.next;
            }
            _ => start = next,
        }
    }
    Ok(samples)
}

/// With no header the declared columns come first, and the commonest width among the first rows is the file's.
fn by_position(input: &mut TextInput, dialect: Dialect, declared: &[String]) -> Result<Header> {
    let samples = sample_rows(input, dialect)?;
    let of_width = |width| samples.iter().filter(move |sample| sample.width == width);
    let widths = samples.iter().map(|sample| sample.width);
    let commonest = widths.max_by_key(|&width| (of_width(width).count(), std::cmp::Reverse(width)));
    let width = commonest.unwrap_or(1).max(declared.len());
    let ends_empty = of_width(width).all(|sample| sample.ends_empty);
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
    let mut listed = Vec::new();
    for name in lacking.iter().take(LISTED) {
        let others = names.iter().filter(|other| !wanted.contains(*other));
        listed.push(match nearest(name, others.map(String::as_str)) {
            Some(near) => format!("\"{name}\" (it has \"{near}\")"),
            None => format!("\"{name}\""),
        });
    }
    if lacking.len() > LISTED {
        listed.push(format!("and {} more", lacking.len() - LISTED));
    }
    let lacking = listed.join(", ");
    match closest {
        Some(_) => format!("its header lacks the declared column {lacking}"),
        None => format!(
            "none of its first {ROWS_SEARCHED} rows is a header with the declared column {lacking}; check the names \
             and reader.delimiter, or set reader.header = false"
        ),
    }
}
