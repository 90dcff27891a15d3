//! The report as one page that needs nothing else.

use std::collections::{BTreeMap, HashSet};
use std::fmt::{self, Write};

use indicatif::HumanCount as Count;

use super::html_text::{COLUMNS_CHARTED, NEW, Text};
use super::html_trend::trend;
use super::shown::{Sample, SampleCell};
use super::survey::{Group, Report, Spread};
use super::trend::{date_and_time, percentage};

const STYLE: &str = include_str!("../../templates/report/style.css");
const SCRIPT: &str = include_str!("../../templates/report/search.js");
/// With this much for the groups, as much for the samples, and the charts, the page stays under 2 MB.
const SECTION_BYTES: usize = 700_000;

fn field(group: &Group) -> Text<'_> {
    Text(group.name().unwrap_or("whole record"))
}

fn grouping(report: &Report) -> &'static str {
    if report.groups.iter().any(|group| group.rule.is_some()) { "Column or rule" } else { "Column" }
}

fn by_column(report: &Report, out: &mut String) -> fmt::Result {
    let mut counts: BTreeMap<_, u64> = BTreeMap::new();
    for group in &report.groups {
        *counts.entry(field(group).0).or_default() += group.count;
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    write!(out, "<section><h2>Faults by {}</h2><div class=\"bars\">", grouping(report).to_lowercase())?;
    for (name, count) in counts.iter().take(COLUMNS_CHARTED) {
        write!(
            out,
            "<span>{}</span><div><i style=\"width:{:.1}%\"></i></div><b>{}</b>",
            Text(name),
            *count as f64 * 100.0 / counts[0].1 as f64,
            Count(*count)
        )?;
    }
    out.write_str("</div></section>")
}

fn spread(Spread { is_time, width, end, bars }: &Spread, out: &mut String) -> fmt::Result {
    let Some((&first, _)) = bars.first_key_value() else { return Ok(()) };
    let last = bars.keys().next_back().copied().unwrap_or(first);
    let most = bars.values().max().copied().unwrap_or(0);
    let label = |at: i64| match jiff::Timestamp::from_second(at) {
        Ok(time) if *is_time => time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string(),
        _ => format!("line {}", Count(at.max(1) as u64)),
    };
    write!(out, "<section><h2>{}</h2>", if *is_time { "When they came" } else { "Where in the input" })?;
    write!(out, "<p class=\"axis\">The tallest bar is {} records.</p><div class=\"spread\">", Count(most))?;
    for bar in first..=last {
        let count = bars.get(&bar).copied().unwrap_or(0);
        let height = if count == 0 { 0.0 } else { (count as f64 * 100.0 / most as f64).max(1.5) };
        write!(
            out,
            "<i style=\"height:{height:.1}%\" title=\"{} from {}\"></i>",
            Count(count),
            label(bar * width)
        )?;
    }
    write!(
        out,
        "</div><p class=\"axis\"><span>{}</span><span>{}</span></p></section>",
        label(first * width),
        label(*end)
    )
}

fn group_row(group: &Group, out: &mut String) -> fmt::Result {
    let mark = if group.is_new { NEW } else { "" };
    write!(
        out,
        "<tr><td><b>{}</b> <span class=\"tag\">{}</span>{mark}</td>",
        field(group),
        Text(&group.code)
    )?;
    write!(
        out,
        "<td class=\"count\">{} <small>{:.1}%</small></td><td>",
        Count(group.count),
        group.share * 100.0
    )?;
    for counted in group.values.iter().take(5) {
        write!(
            out,
            "<span class=\"value\"><code>{}</code> <small>×{}</small></span>",
            Text(&counted.value),
            Count(counted.count)
        )?;
    }
    for suggestion in &group.suggestions {
        write!(
            out,
            "<p class=\"fix\"><code>{}</code> clears {}</p>",
            Text(&suggestion.change),
            Count(suggestion.clears)
        )?;
    }
    out.write_str("</td></tr>")
}

fn sample_row(sample: &Sample, out: &mut String) -> fmt::Result {
    write!(
        out,
        "<tr><td class=\"place\">{}</td><td><p>{}</p><div class=\"cells\">",
        Text(&sample.place()),
        Text(&sample.error_message)
    )?;
    for SampleCell { name, value, is_bad } in &sample.cells {
        let tag = if *is_bad { "mark" } else { "span" };
        write!(out, "<{tag}><small>{}</small> <code>{}</code></{tag}> ", Text(name), Text(value))?;
    }
    if sample.cells.is_empty() {
        write!(out, "<mark><code>{}</code></mark>", Text(&sample.dirty_data))?;
    }
    out.write_str("</div></td></tr>")
}

fn heading(report: &Report, out: &mut String) -> fmt::Result {
    write!(out, "<h1>Dirty records of {}</h1>", Text(&report.job_name))?;
    let now = date_and_time(dirtygate_collect::stamp::now());
    write!(out, "<p class=\"date\">As of <time>{now}</time> UTC</p><div class=\"counts\">")?;
    if !report.trend.runs.is_empty() {
        let rate = percentage(report.trend.dirty, report.trend.read);
        write!(
            out,
            "<p><b>{}</b> records read</p><p><b>{}</b> dirty rate</p>",
            Count(report.trend.read),
            Text(&rate)
        )?;
    }
    let columns: HashSet<_> = report.groups.iter().filter_map(|group| group.field.as_ref()).collect();
    for (count, what) in [
        (report.dirty, "unresolved"),
        (columns.len() as u64, "columns at fault"),
        (report.resolved, "resolved"),
    ] {
        write!(out, "<p><b>{}</b> {what}</p>", Count(count))?;
    }
    for (count, what) in [
        (report.dismissed, "dismissed"),
        (report.unreplayable, "can't be replayed"),
        (report.rolled_back, "rolled back"),
        (report.missing, "can't be found"),
    ] {
        if count > 0 {
            write!(out, "<p><b>{}</b> {what}</p>", Count(count))?;
        }
    }
    out.write_str("</div>")
}

fn groups(report: &Report, out: &mut String) -> fmt::Result {
    write!(out, "<section><h2>What is wrong</h2><table><thead><tr><th>{}</th>", grouping(report))?;
    out.push_str("<th class=\"count\">Records</th><th>Commonest values, and fixes</th></tr></thead><tbody>");
    let end = out.len() + SECTION_BYTES;
    for group in &report.groups {
        if out.len() < end {
            group_row(group, out)?;
        }
    }
    out.write_str("</tbody></table></section>")
}

fn warnings(report: &Report, out: &mut String) -> fmt::Result {
    if report.warnings.is_empty() {
        return Ok(());
    }
    out.push_str("<section><h2>Written with a warning</h2><table><thead><tr><th>Rule</th><th class=\"count\">Records</th></tr></thead><tbody>");
    for (rule, count) in &report.warnings {
        write!(out, "<tr><td><b>{}</b></td><td class=\"count\">{}</td></tr>", Text(rule), Count(*count))?;
    }
    out.write_str("</tbody></table></section>")
}

fn samples(report: &Report, out: &mut String) -> fmt::Result {
    out.push_str("<section><h2>Samples</h2><input id=\"search\" type=\"search\" placeholder=\"Search the samples\" aria-label=\"Search the samples\">");
    out.push_str("<table><thead><tr><th>Where</th><th>Record</th></tr></thead><tbody id=\"samples\">");
    let end = out.len() + SECTION_BYTES;
    let mut shown = HashSet::new();
    // Every group gets its first sample before any gets its second.
    let rounds = report.groups.iter().map(|group| group.samples.len()).max().unwrap_or(0);
    for round in 0..rounds {
        for sample in report.groups.iter().filter_map(|group| group.samples.get(round)) {
            if out.len() < end && shown.insert((sample.place(), &sample.dirty_data)) {
                sample_row(sample, out)?;
            }
        }
    }
    out.write_str("</tbody></table><p id=\"none\" hidden>No sample matches.</p></section>")
}

fn body(report: &Report, out: &mut String) -> fmt::Result {
    heading(report, out)?;
    trend(&report.trend, out)?;
    if report.groups.is_empty() {
        let verdict = if report.missing > 0 { "Nothing that can be found" } else { "Nothing" };
        write!(out, "<section><p>{verdict} is left to fix.</p></section>")?;
        return warnings(report, out);
    }
    out.push_str("<div class=\"charts\">");
    by_column(report, out)?;
    spread(&report.spread, out)?;
    out.push_str("</div>");
    groups(report, out)?;
    warnings(report, out)?;
    samples(report, out)
}

pub(super) fn page(report: &Report) -> String {
    // Should any text ever get through as markup, it could still neither run nor load anything.
    let nonce = dirtygate_collect::stamp::Id::random();
    let nonce = nonce.as_str();
    let name = Text(&report.job_name);
    let mut out = format!(
        "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\"><meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'; script-src 'nonce-{nonce}'\">\
         <title>Dirty records of {name}</title><style>{STYLE}</style></head><body><main>"
    );
    body(report, &mut out).expect("text into memory");
    out + &format!("</main><script nonce=\"{nonce}\">{SCRIPT}</script></body></html>\n")
}
