//! Tells a table's header from the titles above it and the data below. Unlike a job, this has no declared
//! columns to go by, so it holds each row against what the columns hold further down.

use super::rows::{Look, Row, usual_width};

const ROWS_SEARCHED: usize = 50;
const ROWS_PROFILED: usize = 200;

/// Where a table's header is among its rows.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Heading {
    At(usize),
    /// The row there could as well be data: every column is text, or its names are years.
    AssumedAt(usize),
    Absent,
}

/// How a row compares with the columns that hold values.
#[derive(Default)]
struct Comparison {
    /// Cells that are such values.
    values: usize,
    nulls: usize,
    words: usize,
    /// Dates above numbers, or numbers above dates.
    others: usize,
}

struct Table<'a> {
    rows: &'a [Row<'a>],
    width: usize,
    /// For each column, the kind of value that most of it is.
    kinds: Vec<Option<Look>>,
    /// How many cells the median row fills.
    usually_filled: usize,
}

fn year(cell: &str) -> Option<i64> {
    cell.parse().ok().filter(|year| (1900..2100).contains(year))
}

/// A data frame's index is a first column with no name.
fn is_indexed(row: &Row) -> bool {
    row.width() > 1 && row.cells[0].is_empty() && row.filled() + 1 == row.width()
}

impl<'a> Table<'a> {
    fn new(rows: &'a [Row<'a>]) -> Self {
        let body = &rows[usize::from(rows.len() > 1)..rows.len().min(ROWS_PROFILED)];
        let width = usual_width(body);
        let kind = |at: usize| {
            let looks = body.iter().filter_map(|row| row.cells.get(at)).map(|cell| Look::of(cell));
            let looks: Vec<Look> = looks.filter(|look| !matches!(look, Look::Empty | Look::Null)).collect();
            let is_most =
                |kind: &Look| 2 * looks.iter().filter(|look| *look == kind).count() >= looks.len().max(1);
            [Look::Number, Look::Moment].into_iter().find(is_most)
        };
        let mut filled: Vec<usize> = body.iter().map(Row::filled).collect();
        filled.sort_unstable();
        let usually_filled = filled.get(filled.len() / 2).copied().unwrap_or(0);
        let widest = body.iter().map(Row::width).max().unwrap_or(0);
        Self { rows, width, kinds: (0..widest).map(kind).collect(), usually_filled }
    }

    fn compare(&self, row: &Row) -> Comparison {
        let mut comparison = Comparison::default();
        for (cell, kind) in row.cells.iter().zip(&self.kinds).filter(|(_, kind)| kind.is_some()) {
            match Look::of(cell) {
                Look::Empty => {}
                Look::Null => comparison.nulls += 1,
                Look::Text => comparison.words += 1,
                look if Some(look) == *kind => comparison.values += 1,
                _ => comparison.others += 1,
            }
        }
        comparison
    }

    fn has_gap_below(&self, at: usize) -> bool {
        self.rows.get(at + 1).is_some_and(|next| next.line > self.rows[at].end_line())
    }

    /// Whether the numbers in the row at `at` name columns, as years or a count from 1 do.
    fn names_a_series(&self, at: usize) -> bool {
        let row = &self.rows[at];
        let is_value = |(_, cell): &(usize, &String)| Look::of(cell).is_value();
        let numbers = row
            .cells
            .iter()
            .enumerate()
            .filter(is_value)
            .map(|(place, cell)| Some((place, cell.parse().ok()?)));
        let Some(numbers) = numbers.collect::<Option<Vec<(usize, i64)>>>() else { return false };
        let mut steps = numbers.windows(2).map(|pair| pair[1].1.saturating_sub(pair[0].1));
        let step = steps.next();
        let is_even = step.is_none_or(|step| (1..=10).contains(&step.saturating_abs()))
            && steps.all(|next| Some(next) == step);
        let has_words = self.compare(row).words > 0 || is_indexed(row);
        let below = &self.rows[at + 1..self.rows.len().min(ROWS_PROFILED)];
        let heads_other_numbers = |&(place, _): &(usize, i64)| {
            let years =
                below.iter().filter(|row| row.cells.get(place).is_some_and(|cell| year(cell).is_some()));
            year(&row.cells[place]).is_some() && 2 * years.count() < below.len()
        };
        let are_years =
            numbers.iter().all(heads_other_numbers) && numbers.len() + usize::from(has_words) >= 2;
        let is_count = has_words && numbers.len() >= 3 && step == Some(1) && numbers[0].1 <= 1;
        is_even && !numbers.is_empty() && (are_years || is_count)
    }

    /// Whether the row at `at` has one word in the columns of values, such as `absent`, that other rows have too.
    fn has_a_common_word(&self, at: usize) -> bool {
        let row = &self.rows[at];
        let below = || {
            self.rows
                .iter()
                .take(ROWS_PROFILED)
                .skip(at + 1)
                .filter(|other| other.cells.first() != row.cells.first())
        };
        let is_word =
            |&place: &usize| self.kinds[place].is_some() && Look::of(&row.cells[place]) == Look::Text;
        let recurs = |place: usize| below().any(|other| other.cells.get(place) == row.cells.get(place));
        self.compare(row).words == 1 && (0..row.width().min(self.kinds.len())).filter(is_word).all(recurs)
    }

    /// Whether the row at `at` is in a few narrow ones that a gap sets off from the header, as a bank's balances are.
    fn is_in_summary(&self, at: usize) -> bool {
        const MAX_ROWS: usize = 5;
        let header = self.rows.iter().take(MAX_ROWS + 1).position(|row| row.width() >= self.width);
        header.is_some_and(|header| {
            let Comparison { values, words, .. } = self.compare(&self.rows[header]);
            at < header && self.has_gap_below(header - 1) && words > 0 && values == 0
        })
    }

    fn is_data(&self, at: usize) -> bool {
        let row = &self.rows[at];
        let Comparison { values, nulls, words, others } = self.compare(row);
        let fits = if words + others == 0 { values + nulls > 0 } else { values >= words + others };
        let fits = fits || self.has_a_common_word(at);
        let is_title = 2 * row.filled() <= self.usually_filled
            || self.is_in_summary(at)
            || at == 0 && self.has_gap_below(0) && self.compare(&self.rows[1]).words > 0 && !self.is_data(1);
        fits && !is_title && !self.names_a_series(at)
    }

    fn could_be_header(&self, at: usize) -> bool {
        let row = &self.rows[at];
        let Comparison { values, words, others, .. } = self.compare(row);
        let is_all_words = row.cells.iter().all(|cell| !Look::of(cell).is_value());
        // R writes no name over its first column, so the last has none above it.
        let lacks_a_name = row.width() + 1 == self.width && row.filled() == row.width();
        words + others > values
            || is_all_words && (is_indexed(row) || lacks_a_name)
            || self.names_a_series(at)
    }

    /// Whether the row at `later` is the header, and the one at `earlier` a title with as many cells as one.
    fn outranks(&self, later: usize, earlier: usize) -> bool {
        let (title, header) = (&self.rows[earlier], &self.rows[later]);
        let words = self.compare(header).words;
        let fits_better = header.width() == self.width && title.width() != self.width;
        let is_set_off =
            (earlier..later).any(|at| self.has_gap_below(at)) && header.filled() >= title.filled();
        let is_dated = title.cells.iter().any(|cell| Look::of(cell) == Look::Moment);
        let is_comment = title.text.starts_with(b"# ") && !header.is_marked_as_comment();
        let names_more =
            words > self.compare(title).words && title.filled() < header.filled() && !is_indexed(title);
        words > 0
            && (is_set_off
                || is_dated
                || is_comment
                || names_more
                || fits_better && (words > 1 || title.width() < self.width))
    }

    /// Whether the rows above the one at `at` are too many and too full for titles.
    fn has_table_above(&self, at: usize) -> bool {
        let is_full = |row: &&Row| row.width() >= self.width && row.filled() >= self.usually_filled.max(3);
        self.rows[..at].iter().filter(is_full).count() > 2
    }

    fn heading_above_values(&self) -> Heading {
        let above_data = (0..self.rows.len().min(ROWS_SEARCHED)).take_while(|&at| !self.is_data(at));
        let candidates: Vec<usize> = above_data.filter(|&at| self.could_be_header(at)).collect();
        let most = candidates.iter().map(|&at| self.rows[at].filled()).max().unwrap_or(0);
        let is_full = |row: &Row| row.filled() >= (most * 3 / 4).max(most.min(2)) || is_indexed(row);
        let full = candidates.into_iter().filter(|&at| is_full(&self.rows[at]));
        match full.reduce(|earlier, later| if self.outranks(later, earlier) { later } else { earlier }) {
            // One word above a wide table names none of its columns.
            Some(at) if self.rows[at].filled() == 1 && self.usually_filled > 2 => Heading::Absent,
            Some(at) if self.has_table_above(at) => self.heading_above_words(),
            Some(at) if self.compare(&self.rows[at]).words == 0 && self.names_a_series(at) => {
                Heading::AssumedAt(at)
            }
            Some(at) => Heading::At(at),
            None => Heading::Absent,
        }
    }

    fn heading_above_words(&self) -> Heading {
        let most_filled = self.rows.iter().take(ROWS_SEARCHED).map(Row::filled).max().unwrap_or(0);
        let is_title = |&at: &usize| {
            let row = &self.rows[at];
            let is_narrow = row.width() + 1 < self.width || row.filled() == 1 && most_filled > 1;
            !is_indexed(row) && (is_narrow || row.filled() < self.usually_filled && self.has_gap_below(at))
        };
        let at = (0..self.rows.len().min(ROWS_SEARCHED)).find(|at| !is_title(at)).unwrap_or(0);
        let header = &self.rows[at];
        let others = || self.rows[at + 1..].iter().filter(|row| row.cells != header.cells);
        let is_data = |(place, cell): (usize, &String)| {
            let comes_again = others().filter(|row| row.cells.get(place) == Some(cell)).count() > 1;
            !cell.is_empty() && comes_again
                || cell.contains("://")
                || cell.contains('@') && cell.contains('.')
        };
        if at == 0 && header.cells.iter().enumerate().any(is_data) {
            Heading::Absent
        } else {
            Heading::AssumedAt(at)
        }
    }
}

pub(super) fn find(rows: &[Row]) -> Heading {
    if rows.is_empty() {
        return Heading::At(0);
    }
    let table = Table::new(rows);
    if table.kinds.iter().any(Option::is_some) {
        table.heading_above_values()
    } else {
        table.heading_above_words()
    }
}

/// The row below the header at `at`, if it underlines it, has units, or names the parts of the header's merged cells.
pub(super) fn second_row<'a>(rows: &'a [Row<'a>], at: usize) -> Option<&'a Row<'a>> {
    let [header, second, body @ ..] = rows.get(at..)? else { return None };
    let is_rule = |cell: &String| cell.len() != 1 && cell.bytes().all(|byte| b"-=:+".contains(&byte));
    if second.filled() > 0 && second.cells.iter().all(is_rule) {
        return Some(second);
    }
    if !second.cells.first()?.is_empty() || second.cells.iter().any(|cell| Look::of(cell).is_value()) {
        return None;
    }
    let words = Table::new(rows).compare(second).words;
    let fills_a_gap = (1..second.width())
        .any(|at| !second.cells[at].is_empty() && header.cells.get(at).is_none_or(String::is_empty));
    let labels = body.iter().filter_map(|row| row.cells.first());
    let are_labelled = labels.take(ROWS_PROFILED).all(|label| Look::of(label) == Look::Text);
    let is_unit = |cell: &String| cell.chars().count() <= 4 || !cell.chars().all(char::is_alphabetic);
    let are_notes = 4 * second.filled() <= header.width();
    let has_units = are_labelled
        && header.width() > 2
        && words == second.filled()
        && (are_notes || second.cells.iter().all(is_unit));
    (words > 1 && fills_a_gap || has_units).then_some(second)
}

/// The row below the header at `at`, if it has a word in every column of values.
pub(super) fn wordy_first_record<'a>(rows: &'a [Row<'a>], at: usize) -> Option<&'a Row<'a>> {
    let table = Table::new(rows);
    let typed = table.kinds.iter().flatten().count();
    rows.get(at + 1).filter(|row| typed > 0 && table.compare(row).words == typed)
}
