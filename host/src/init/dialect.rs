//! Finds how a file separates, quotes and escapes its cells, by which way gives the most regular table.

use dirtygate_files::{Head, excel_separator};
use dirtygate_record::{Delimiter, Dialect};
use regex::bytes::Regex;

use super::proposal::Proposal;
use super::rows::{self, Look, Row, usual_width};

const COMMON_DELIMITERS: [u8; 5] = *b",;\t|\x01";
/// What a longer or a rarer delimiter is made of.
const DELIMITER_SIGNS: &str = "|~^:;,*#@$!\t\x01\x02\x1e\x1f¦§þ，；";
const RARE_DELIMITERS: &str = "~^\x02\x1e\x1f¦§þ，；";
/// The delimiter shows in a few rows, and a stray quote anywhere.
const FEW_ROWS: usize = 200;
const MANY_ROWS: usize = 20_000;

/// A file in one dialect.
struct Trial<'a> {
    dialect: Dialect,
    /// Without those that may be comments.
    rows: Vec<Row<'a>>,
    width: usize,
}

impl<'a> Trial<'a> {
    fn new(head: &'a Head, dialect: Dialect, max_rows: usize) -> Self {
        let mut rows = rows::split(head, &dialect, max_rows);
        if !rows.iter().all(Row::is_marked_as_comment) {
            rows.retain(|row| !row.is_marked_as_comment());
        }
        Self { width: usual_width(&rows), rows, dialect }
    }

    fn regular(&self) -> impl Iterator<Item = &Row<'a>> {
        self.rows.iter().filter(|row| row.width() == self.width)
    }

    /// The lines of the rows that aren't regular.
    fn broken(&self) -> u64 {
        self.rows.iter().filter(|row| row.width() != self.width).map(|row| row.lines).sum()
    }

    fn quoting(&self) -> usize {
        self.regular().filter(|row| row.has_quoted_cell).count()
    }

    /// Whether `cell` still has what looks like a delimiter in it.
    fn is_unsplit(&self, cell: &str) -> bool {
        let is_delimiter = |byte: u8| COMMON_DELIMITERS.contains(&byte) && !self.dialect.delimiter.has(byte);
        cell.replace(", ", " ").bytes().any(is_delimiter) && !Look::of(cell).is_value()
    }

    /// Greater for a likelier delimiter.
    fn rank(&self) -> impl Ord + use<> {
        let is_split =
            |row: &&Row| row.has_quoted_cell || !row.cells.iter().any(|cell| self.is_unsplit(cell));
        let lines = self.regular().chain(self.regular().filter(is_split)).map(|row| row.lines).sum::<u64>();
        let cells = || self.regular().take(20).flat_map(|row| &row.cells);
        let percent_values =
            100 * cells().filter(|cell| Look::of(cell).is_value()).count() / cells().count().max(1);
        (lines, self.dialect.delimiter.bytes().len(), percent_values, self.width)
    }

    /// Whether it is a header above single values, which a decimal comma would seem to split.
    fn is_one_column(&self) -> bool {
        let is_value = |row: &Row| row.width() == 1 && Look::of(&row.cells[0]) != Look::Text;
        let [first, others @ ..] = &self.rows[..] else { return false };
        let is_name = first.width() == 1 && !first.text.iter().any(|byte| COMMON_DELIMITERS.contains(byte));
        is_name && others.iter().all(is_value)
    }

    /// Whether it is a table with numbers in it, and not lines of words.
    fn is_aligned_table(&self) -> bool {
        let has_numbers =
            |at: usize| self.regular().skip(1).all(|row| Look::of(&row.cells[at]) != Look::Text);
        let [first, others @ ..] = &self.rows[..] else { return false };
        // R quotes its names, and has none for the first column.
        let is_header =
            first.width() == self.width || first.has_quoted_cell && first.width() + 1 == self.width;
        self.width > 1
            && !others.is_empty()
            && is_header
            && others.iter().filter(|row| row.width() != self.width).count() * 10 <= self.rows.len()
            && (0..self.width).any(has_numbers)
    }

    /// Whether its rows could as well be single values with a space in them, such as `PO 123`.
    fn may_be_phrases(&self) -> bool {
        let is_phrase = |row: &Row| !row.has_quoted_cell && row.text == row.cells.join(" ").as_bytes();
        let has_word = |row: &Row| row.cells.iter().any(|cell| Look::of(cell) == Look::Text);
        self.width == 2 && self.regular().all(is_phrase) && self.regular().skip(1).any(has_word)
    }
}

/// The runs of signs in the first lines that could be a delimiter.
fn unusual_delimiters(head: &Head) -> Vec<Delimiter> {
    let start = String::from_utf8_lossy(&head.text[..head.text.len().min(16 << 10)]);
    let mut found = Vec::new();
    for (number, line) in start.lines().take(10).enumerate() {
        for run in line.split(|sign| !DELIMITER_SIGNS.contains(sign)) {
            let is_candidate = match run.chars().count() {
                1 => number == 0 && RARE_DELIMITERS.contains(run),
                // With a common delimiter at one end, it is rather that and an empty cell or a sign.
                2..=5 => !run.starts_with([',', ';', '\t']) && !run.ends_with([',', ';', '\t']),
                _ => false,
            };
            if is_candidate && found.len() < 8 {
                found.extend(Delimiter::parse(run).filter(|delimiter| !found.contains(delimiter)));
            }
        }
    }
    found
}

/// With `trim`, if nearly every row has a space after each separator.
fn trial(head: &Head, delimiter: Delimiter) -> Trial<'_> {
    let dialect = head.settings.dialect(delimiter);
    if head.settings.trims.is_none() && !dialect.delimiter.has(b' ') {
        let trimmed = Trial::new(head, Dialect { trims: true, ..dialect.clone() }, FEW_ROWS);
        if trimmed.regular().filter(|row| row.is_spaced).count() * 10 > trimmed.regular().count() * 9 {
            return trimmed;
        }
    }
    Trial::new(head, dialect, FEW_ROWS)
}

fn find_delimiter(head: &Head, proposal: &mut Proposal) -> Dialect {
    let first_line = head.text.trim_ascii_start().split(|byte| b"\r\n".contains(byte)).next();
    let named = first_line.and_then(excel_separator).map(Delimiter::Byte);
    if let Some(known) = head.settings.delimiter.clone().or(named) {
        return trial(head, known).dialect;
    }
    let common: Vec<Trial> = COMMON_DELIMITERS.map(|byte| trial(head, Delimiter::Byte(byte))).into();
    if let Some(single) = common.iter().find(|trial| trial.is_one_column() && trial.broken() == 0) {
        return single.dialect.clone();
    }
    let unusual: Vec<Trial> = unusual_delimiters(head).into_iter().map(|each| trial(head, each)).collect();
    let tables = common.iter().chain(&unusual).filter(|trial| trial.width > 1);
    // Of equals the last wins, and that should be the commoner delimiter.
    if let Some(best) = tables.rev().max_by_key(|trial| trial.rank()) {
        return best.dialect.clone();
    }
    let blanks = trial(head, Delimiter::Whitespace);
    if blanks.is_aligned_table() {
        if !blanks.may_be_phrases() {
            proposal.remark(
                "Blanks are taken to separate columns. If each line is one value, the delimiter is \",\".",
            );
            return blanks.dialect;
        }
        proposal.remark(
            "Each line is taken as one value. If blanks separate columns, the delimiter is \"whitespace\".",
        );
    }
    // Most rows are one cell, and so may be short ones.
    let widest = common.iter().rev().max_by_key(|trial| trial.rows.first().map(|row| row.width().max(1)));
    widest.unwrap_or(&common[0]).dialect.clone()
}

/// Whether each backslash is followed by something that programs escape, as those in a Windows path are not.
fn has_only_escapes(text: &[u8], delimiter: &Delimiter) -> bool {
    let mut bytes = text.iter();
    while bytes.any(|&byte| byte == b'\\') {
        if bytes.next().is_some_and(|next| !b"\\\"'nrt0N\r\n".contains(next) && !delimiter.has(*next)) {
            return false;
        }
    }
    !Regex::new(r"(?-u)\b[A-Z]:\\[a-z]").expect("valid").is_match(text)
}

/// Another way to quote or to escape, if it reads the file better than `plain` does.
fn find_quoting(head: &Head, plain: Dialect, proposal: &Proposal) -> Dialect {
    let mut best = Trial::new(head, plain, MANY_ROWS);
    let vary = |from: &Trial, quote, escape| {
        Trial::new(head, Dialect { quote, escape, ..from.dialect.clone() }, MANY_ROWS)
    };
    // A dialect that finds no table has no broken rows either.
    let is_better =
        |other: &Trial, best: &Trial| other.broken() < best.broken() && other.width >= best.width.min(2);

    if !proposal.is_given("escape")
        && head.text.contains(&b'\\')
        && has_only_escapes(&head.text, &best.dialect.delimiter)
    {
        let escaped = vary(&best, best.dialect.quote, Some(b'\\'));
        if is_better(&escaped, &best) {
            best = escaped;
        }
    }
    if proposal.is_given("quote") {
        return best.dialect;
    }
    if best.quoting() == 0 && head.text.contains(&b'\'') {
        let single = vary(&best, Some(b'\''), best.dialect.escape);
        if single.broken() <= best.broken() && single.quoting() * 2 >= single.rows.len().max(1) {
            return single.dialect;
        }
    }
    let joins_lines = best.rows.iter().any(|row| row.lines > 1 && row.has_quoted_cell);
    let quotes_as_a_rule = best.quoting() * 2 > best.rows.len() && !joins_lines
        || best.rows.first().is_some_and(|header| header.has_quoted_cell && header.lines == 1);
    if (best.broken() > 0 || joins_lines) && !quotes_as_a_rule {
        let unquoted = vary(&best, None, best.dialect.escape);
        // Two stray quotes make one record of lines that are each a row.
        let parts_rows =
            joins_lines && unquoted.broken() == 0 && unquoted.width == best.width && best.width > 1;
        if is_better(&unquoted, &best) || parts_rows {
            return unquoted.dialect;
        }
    }
    best.dialect
}

/// Finds the dialect, and proposes what of it isn't the default.
pub(super) fn propose(head: &Head, proposal: &mut Proposal) -> Dialect {
    if head.sheet.is_some() {
        return Dialect::SHEET;
    }
    let dialect = find_quoting(head, find_delimiter(head, proposal), proposal);
    proposal.text("delimiter", dialect.delimiter.to_string(), "");
    match dialect.quote {
        Some(b'"') => {}
        Some(other) => proposal.text("quote", char::from(other), ""),
        None => proposal.text("quote", "", "Quotes are text here: as quoting, they break records."),
    }
    if let Some(escape) = dialect.escape {
        proposal.text(
            "escape",
            char::from(escape),
            r"Fewer records are broken if a backslash escapes. \n and \t are then a line break and a tab.",
        );
    }
    if dialect.trims {
        proposal.literal("trim", true, "");
    }
    dialect
}
