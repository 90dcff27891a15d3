//! The report for a terminal.

use dirtygate_record::push_escaped;

use super::survey::{Group, Report};

const VALUES_SHOWN: usize = 5;
const SAMPLES_SHOWN: usize = 3;

pub(super) fn lines(report: &Report) -> String {
    let mut text = String::new();
    push_line(&heading(report), &mut text);
    for group in &report.groups {
        text.push('\n');
        push_group(group, &mut text);
    }
    if !report.warnings.is_empty() {
        text.push('\n');
    }
    for (rule, count) in &report.warnings {
        push_line(&format!("{rule}  warning  {count} written all the same"), &mut text);
    }
    text
}

fn push_line(line: &str, text: &mut String) {
    push_escaped(line, text);
    text.push('\n');
}

fn heading(report: &Report) -> String {
    let notes = [
        (report.unreplayable, "can't be replayed"),
        (report.rolled_back, "are of a run that was rolled back"),
        (report.missing, "more were counted and can't be found"),
        (report.resolved, "more are resolved"),
        (report.dismissed, "more are dismissed"),
        (report.superseded, "more are superseded by a later run"),
    ];
    let notes: String = notes
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!("; {count} {what}"))
        .collect();
    format!("{}: {} unresolved dirty records{notes}", report.job_name, report.dirty)
}

fn push_group(group: &Group, text: &mut String) {
    let field = group.name().unwrap_or("(whole record)");
    let mark = if group.is_new { "  new in the last run" } else { "" };
    push_line(&format!("{field}  {}  {} ({:.1}%){mark}", group.code, group.count, group.share * 100.0), text);
    let values: Vec<String> = group
        .values
        .iter()
        .take(VALUES_SHOWN)
        .map(|counted| format!("\"{}\" ×{}", counted.value, counted.count))
        .collect();
    if !values.is_empty() {
        push_line(&format!("  values: {}", values.join(", ")), text);
    }
    if let Some(sample) = group.samples.first() {
        push_line(&format!("  e.g.    {}", sample.error_message), text);
    }
    for sample in group.samples.iter().take(SAMPLES_SHOWN) {
        let line = format!("  {}: {}", sample.place(), sample.dirty_data);
        push_line(&line.replace("  : ", "  "), text);
    }
    for suggestion in &group.suggestions {
        push_line(&format!("  fix:    {} clears {}", suggestion.change, suggestion.clears), text);
    }
}
