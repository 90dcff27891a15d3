//! Sets aside a last row that is labelled as a total, and whose numbers are the sums.

use dirtygate_check::amount;
use dirtygate_check::number::Number;
use dirtygate_connector::Reader;
use dirtygate_record::error::Result;
use dirtygate_record::{Batch, DecimalMark, Parser, Row, Shape};
use regex::bytes::Regex;

use super::proposal::{Proposal, pattern_of, shown};
use super::rows::Look;
use super::sample::Opener;

/// A longer file's end is not looked at.
const MAX_BYTES: usize = 1 << 30;
const LABEL: &str = r"(?i)\b(totals?|totale|totaal|totalt|sum|summe|gesamt\w*|insgesamt|suma|somme|razem|итого|всего)\b|合计|总计|合計|總計|総計|합계";
const MARKS: [DecimalMark; 2] = [DecimalMark::Point, DecimalMark::Comma];

struct LastRow {
    text: String,
    cells: Vec<String>,
    number: u64,
}

/// A number, and half a unit of its last place.
fn amount_in(cell: &str, mark: DecimalMark) -> Option<(f64, f64)> {
    let cell = cell.trim();
    let plain = Number::read(&amount::bare(cell, amount::unit_in(cell))?, mark).ok()?.plain();
    let places = plain.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    Some((plain.parse().ok()?, 0.5 / 10f64.powi(places as i32)))
}

fn cells(parser: &Parser, index: usize) -> Vec<String> {
    let mut row = Row::default();
    let fields = parser.parse(index, &mut row).map_or(&[][..], |()| &row.fields);
    fields.iter().map(|field| field.text().trim().into()).collect()
}

fn last_row(reader: &mut impl Reader) -> Result<Option<LastRow>> {
    let mut last: Option<Batch> = None;
    let mut bytes = 0;
    while let Some(batch) = reader.next_batch()? {
        bytes += last.insert(batch).bytes.len();
        if bytes > MAX_BYTES {
            return Ok(None);
        }
    }
    Ok(last.map(|batch| {
        let index = batch.records.len() - 1;
        LastRow {
            text: String::from_utf8_lossy(batch.text(index)).into(),
            cells: cells(&Parser::new(&batch, &Shape::default()), index),
            number: batch.records[index].number,
        }
    }))
}

/// What the records before the last one come to.
struct Others {
    /// For each of the last row's numbers, the sum with each mark.
    sums: Vec<[f64; 2]>,
    has_match: bool,
}

fn others(
    reader: &mut impl Reader,
    last: &LastRow,
    places: &[usize],
    pattern: Option<&Regex>,
) -> Result<Others> {
    let mut others = Others { sums: vec![[0.0; 2]; places.len()], has_match: false };
    let shape = Shape::default();
    while let Some(batch) = reader.next_batch()? {
        let parser = Parser::new(&batch, &shape);
        for index in (0..batch.records.len()).filter(|&index| batch.records[index].number < last.number) {
            others.has_match |= pattern.is_some_and(|pattern| pattern.is_match(batch.text(index)));
            let cells = cells(&parser, index);
            for (sums, cell) in
                others.sums.iter_mut().zip(places.iter().filter_map(|&place| cells.get(place)))
            {
                for (sum, mark) in sums.iter_mut().zip(MARKS) {
                    *sum += amount_in(cell, mark).map_or(0.0, |(amount, _)| amount);
                }
            }
        }
    }
    Ok(others)
}

pub(super) fn propose(opener: &Opener, proposal: &mut Proposal) -> Result {
    if proposal.is_given("skip-last-rows") {
        return Ok(());
    }
    let Some(last) = last_row(&mut opener.open(proposal)?)? else { return Ok(()) };
    let label = Regex::new(LABEL).expect("valid");
    let is_labelled = last.cells.iter().any(|cell| cell.len() <= 40 && label.is_match(cell.as_bytes()));
    let places: Vec<usize> =
        (0..last.cells.len()).filter(|&at| Look::of(&last.cells[at]) == Look::Number).collect();
    if !is_labelled || places.is_empty() || last.number < 3 {
        return Ok(());
    }
    let pattern = pattern_of(last.text.as_bytes());
    let others = others(&mut opener.open(proposal)?, &last, &places, pattern.as_ref())?;
    let adds_up = |with: usize| {
        places.iter().zip(&others.sums).all(|(&place, sums)| {
            let total = amount_in(&last.cells[place], MARKS[with]);
            total.is_some_and(|(total, rounding)| (total - sums[with]).abs() < rounding + total.abs() * 1e-12)
        })
    };
    let row = shown(last.text.as_bytes());
    let why = format!("Left out: the last row, {row}, whose numbers are the sums.");
    if !(0..MARKS.len()).any(adds_up) {
        proposal.remark(&format!(
            "The last row, {row}, is a record, since its numbers are not the sums. skip-last-rows = 1 leaves it out."
        ));
    } else if let Some(pattern) = pattern.filter(|_| !others.has_match && !proposal.is_given("ignore-lines"))
    {
        proposal.ignore_lines(&pattern, &why);
    } else if proposal.is_glob {
        proposal.remark(&format!(
            "The last row, {row}, has the sums, and is still a record. If each file ends so, set skip-last-rows = 1."
        ));
    } else {
        proposal.literal("skip-last-rows", 1, why);
    }
    Ok(())
}
