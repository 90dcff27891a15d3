//! Proposes the settings that find a file's table: what is above it, and how wide its rows are.

use std::collections::HashSet;

use dirtygate_files::{Head, numbered};
use dirtygate_record::{Declared, Dialect};

use super::heading::{self, Heading};
use super::proposal::{Proposal, pattern_of, shown};
use super::rows::{self, Row, usual_width};

const MAX_ROWS: usize = 20_000;

/// Takes the lines that start with `#` out of `rows`, if none of them could be a row of the table.
fn propose_comment(head: &Head, rows: &mut Vec<Row>, proposal: &mut Proposal) {
    let (marked, others): (Vec<&Row>, Vec<&Row>) = rows.iter().partition(|row| row.is_marked_as_comment());
    let width = usual_width(others.iter().copied());
    let Some(first) = marked.first().filter(|_| width > 0 && !proposal.is_given("comment")) else { return };
    let is_prose = marked.iter().all(|row| row.text.starts_with(b"# ") || row.text == b"#");
    let are_on_top = marked.iter().all(|row| row.line < others[0].line);
    let fits = |row: &&Row| row.width() == width && (row.filled() > 1 || !is_prose);
    if (is_prose || are_on_top) && !marked.iter().any(fits) {
        // Further down, where nothing has looked, a row may start with a code such as `#12`.
        let is_spaced = !head.is_whole && marked.iter().all(|row| row.text.starts_with(b"# "));
        proposal.text(
            "comment",
            if is_spaced { "# " } else { "#" },
            format!("Left out: lines such as {}.", shown(first.text)),
        );
        rows.retain(|row| !row.is_marked_as_comment());
    }
}

fn propose_titles(titles: &[Row], proposal: &mut Proposal) {
    const LISTED: usize = 5;
    let Some(last) = titles.last() else { return };
    let mut listed: Vec<String> = titles.iter().take(LISTED).map(|row| shown(row.text)).collect();
    if titles.len() > LISTED {
        listed.push(format!("and {} more", titles.len() - LISTED));
    }
    let why = format!("Left out above the header: {}.", listed.join(", "));
    if proposal.is_glob {
        // Each file has its own titles, and the job finds its header by the declared columns.
        proposal.remark(&why);
        proposal.assume("skip-rows", last.end_line());
    } else {
        proposal.literal("skip-rows", last.end_line(), why);
    }
}

/// The rows above each repeat of the header that start as the `titles` above the first one do.
fn later_titles<'a>(titles: &[Row], header: &Row, body: &'a [Row<'a>]) -> Vec<&'a Row<'a>> {
    let first_word =
        |row: &Row| row.cells.iter().flat_map(|cell| cell.split_whitespace()).next().map(String::from);
    let is_alike =
        |(row, title): &(&Row, &Row)| row.filled() == title.filled() && first_word(row) == first_word(title);
    let repeats = (0..body.len()).filter(|&at| body[at].cells == header.cells);
    let above = |at: usize| body[..at].iter().rev().zip(titles.iter().rev()).take_while(is_alike);
    repeats.flat_map(above).map(|(row, _)| row).collect()
}

/// Leaves out `rows` by their patterns, as far as those match no other row of the `body`.
fn set_aside(rows: &[&Row], body: &[Row], what: &str, proposal: &mut Proposal) {
    const MAX_PATTERNS: usize = 5;
    let lines: HashSet<u64> = rows.iter().map(|row| row.line).collect();
    let mut seen = HashSet::new();
    let patterns = rows.iter().filter_map(|row| Some((row, pattern_of(row.text)?)));
    for (row, pattern) in patterns.filter(|(_, pattern)| seen.insert(pattern.to_string())).take(MAX_PATTERNS)
    {
        if !body.iter().any(|other| !lines.contains(&other.line) && pattern.is_match(other.text)) {
            proposal.ignore_lines(&pattern, &format!("Left out: {what}, {}.", shown(row.text)));
        }
    }
}

/// Returns the nameless columns at the header's end that the job must declare to have them read.
fn propose_widths(header: &Row, body: &[Row], is_sheet: bool, proposal: &mut Proposal) -> Vec<Declared> {
    let body: Vec<&Row> = body.iter().filter(|row| row.width() > 0 && row.cells != header.cells).collect();
    let count = |is_so: &dyn Fn(&Row) -> bool| body.iter().filter(|row| is_so(row)).count();
    let is_most = |rows: usize| 2 * rows > body.len();
    let width = header.width();
    let names = header.cells.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);

    let one_more = count(&|row| row.width() == width + 1);
    let ending_empty = count(&|row| row.width() == width + 1 && row.cells[width].is_empty());
    if is_sheet {
        // Its rows end with their last value, so their widths say nothing.
    } else if is_most(one_more)
        && ending_empty * 10 >= one_more * 9
        && (ending_empty == one_more || one_more < body.len())
    {
        proposal.text("extra-cell", "last", "Rows end in a separator, and the header doesn't.");
    } else if is_most(one_more) && count(&|row| row.width() == width) == 0 {
        proposal.text(
            "extra-cell",
            "first",
            "Rows have one cell more than the header: the first is column_1.",
        );
        return Vec::new();
    } else if is_most(count(&|row| row.width() < names)) && count(&|row| row.width() > width) == 0 {
        proposal.text("short-rows", "null", "Most rows are shorter than the header.");
    }
    let is_used = |&at: &usize| is_most(count(&|row| row.cells.get(at).is_some_and(|cell| !cell.is_empty())));
    if is_sheet && is_used(&width) {
        proposal.text("extra-cell", "last", "Rows have a value to the right of the header.");
        return vec![Declared::named(&numbered(width))];
    }
    (names..width).filter(is_used).map(|at| Declared::named(&numbered(at))).collect()
}

/// Returns the columns that must be declared to be read at all.
pub(super) fn propose(head: &Head, dialect: &Dialect, proposal: &mut Proposal) -> Vec<Declared> {
    let mut rows = rows::split(head, dialect, MAX_ROWS);
    propose_comment(head, &mut rows, proposal);
    if !head.settings.has_header {
        return Vec::new();
    }
    let at = match heading::find(&rows) {
        Heading::Absent if !proposal.is_given("header") => {
            proposal.literal(
                "header",
                false,
                "The first row looks like data. If it names the columns, this is true.",
            );
            return Vec::new();
        }
        Heading::Absent => 0,
        _ if proposal.is_given("skip-rows") => 0,
        Heading::At(at) => at,
        Heading::AssumedAt(at) => {
            proposal.literal(
                "header",
                true,
                "Nothing tells the header from a record. If it is one, this is false.",
            );
            at
        }
    };
    let (titles, [header, body @ ..]) = rows.split_at(at) else { return Vec::new() };
    propose_titles(titles, proposal);
    if let Some(second) = heading::second_row(&rows, at) {
        set_aside(&[second], body, "the header's second row", proposal);
    } else if let Some(second) = heading::wordy_first_record(&rows, at) {
        proposal.remark(&format!(
            "{} is a record, with words where others have values. If it is the header, set skip-rows = {}; ignore-lines leaves it out.",
            shown(second.text),
            second.line
        ));
    }
    set_aside(&later_titles(titles, header, body), body, "a title above a repeated header", proposal);
    propose_widths(header, body, head.sheet.is_some(), proposal)
}
