//! The page's charts of the dirty rate over runs.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use indicatif::HumanCount as Count;

use super::html_text::{COLUMNS_CHARTED, NEW, Text};
use super::shown::clip;
use super::trend::{ChartedRun, Trend, date_and_time, percentage};
use crate::job::Status;

const SOURCES_CHARTED: usize = 12;

fn rate(dirty: u64, read: u64) -> f64 {
    if read == 0 { 0.0 } else { dirty as f64 / read as f64 }
}

fn when(run: &ChartedRun) -> String {
    run.time.map(date_and_time).unwrap_or_default()
}

/// The end of a long name, which is where files differ.
fn short(source: &str) -> &str {
    &source[source.ceil_char_boundary(source.len().saturating_sub(120))..]
}

/// The run in which the records that `count` gives are the largest share.
fn worst(runs: &[ChartedRun], count: impl Fn(&ChartedRun) -> u64) -> (u64, u64) {
    let shares = runs.iter().map(|run| (count(run), run.read));
    shares.max_by(|one, other| rate(one.0, one.1).total_cmp(&rate(other.0, other.1))).unwrap_or_default()
}

/// Of a bar, in percent. One that isn't zero is never too low to be seen.
fn height(rate: f64, highest: f64) -> f64 {
    if rate == 0.0 { 0.0 } else { (rate * 100.0 / highest).max(3.0) }
}

fn over_runs(runs: &[ChartedRun], out: &mut String) -> fmt::Result {
    let (dirty, read) = worst(runs, |run| run.dirty);
    write!(out, "<section id=\"runs\"><h2>Dirty rate over runs</h2><p class=\"axis\">")?;
    write!(out, "<span>The tallest bar is {}.</span>", Text(&percentage(dirty, read)))?;
    if runs.iter().any(|run| run.status != Status::Finished) {
        out.push_str("<span>A red run was rejected, or did not finish.</span>");
    }
    out.push_str("</p><div class=\"spread runs\">");
    for run in runs {
        let class = if run.status == Status::Finished { "" } else { "bad" };
        let (share, read_here) = (percentage(run.dirty, run.read), Count(run.read));
        let title =
            format!("{} {}: {share} of {read_here} records, {}", when(run), short(&run.source), run.status);
        let height = height(rate(run.dirty, run.read), rate(dirty, read));
        write!(
            out,
            "<span class=\"{class}\" title=\"{}\"><i style=\"height:{height:.1}%\"></i></span>",
            Text(&title)
        )?;
    }
    let (first, last) = (when(&runs[0]), when(&runs[runs.len() - 1]));
    write!(out, "</div><p class=\"axis\"><span>{first}</span><span>{last}</span></p></section>")
}

fn by_source(runs: &[ChartedRun], out: &mut String) -> fmt::Result {
    let mut sources: BTreeMap<&str, (u64, u64)> = BTreeMap::new();
    for run in runs.iter().filter(|run| run.read > 0) {
        let (dirty, read) = sources.entry(&run.source).or_default();
        *dirty += run.dirty;
        *read += run.read;
    }
    let mut sources = Vec::from_iter(sources);
    sources.sort_by(|(_, one), (_, other)| rate(other.0, other.1).total_cmp(&rate(one.0, one.1)));
    let highest = sources.first().map_or(0.0, |&(_, (dirty, read))| rate(dirty, read));
    out.push_str("<section id=\"sources\"><h2>Dirty rate by source, highest first</h2><div class=\"bars\">");
    for (source, (dirty, read)) in sources.into_iter().take(SOURCES_CHARTED) {
        let width = height(rate(dirty, read), highest);
        write!(out, "<span>{}</span><div><i style=\"width:{width:.1}%\"></i></div>", Text(short(source)))?;
        write!(out, "<b>{} <small>of {}</small></b>", Text(&percentage(dirty, read)), Count(read))?;
    }
    out.write_str("</div></section>")
}

fn by_column(trend: &Trend, out: &mut String) -> fmt::Result {
    let mut totals: BTreeMap<&Option<String>, u64> = BTreeMap::new();
    for (column, count) in trend.runs.iter().flat_map(|run| &run.columns) {
        *totals.entry(column).or_default() += count;
    }
    let Some(last) = trend.runs.iter().rfind(|run| run.read > 0).filter(|_| !totals.is_empty()) else {
        return Ok(());
    };
    let is_new = |column: &Option<String>| trend.new.iter().any(|(new, _)| new == column);
    let mut totals = Vec::from_iter(totals);
    totals.sort_by_cached_key(|&(column, count)| std::cmp::Reverse((is_new(column), count)));

    out.push_str("<section id=\"columns\"><h2>Dirty rate by column, over runs and in the last</h2><div class=\"bars\">");
    for (column, _) in totals.into_iter().take(COLUMNS_CHARTED) {
        let count = |run: &ChartedRun| run.columns.get(column).copied().unwrap_or(0);
        let name = clip(column.as_deref().unwrap_or("whole record"), 120);
        let mark = if is_new(column) { NEW } else { "" };
        write!(out, "<span>{}{mark}</span><div class=\"spread runs\">", Text(&name))?;
        let (dirty, read) = worst(&trend.runs, count);
        for run in &trend.runs {
            let title = format!("{}: {}", when(run), percentage(count(run), run.read));
            let height = height(rate(count(run), run.read), rate(dirty, read));
            write!(out, "<span title=\"{}\"><i style=\"height:{height:.1}%\"></i></span>", Text(&title))?;
        }
        write!(out, "</div><b>{}</b>", Text(&percentage(count(last), last.read)))?;
    }
    out.write_str("</div></section>")
}

/// One run makes no chart.
pub(super) fn trend(trend: &Trend, out: &mut String) -> fmt::Result {
    if trend.runs.len() < 2 {
        return Ok(());
    }
    over_runs(&trend.runs, out)?;
    out.push_str("<div class=\"charts\">");
    by_source(&trend.runs, out)?;
    by_column(trend, out)?;
    out.write_str("</div>")
}
