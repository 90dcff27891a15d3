//! The report for a terminal.

use super::survey::Report;
use crate::record::push_escaped;

const VALUES_SHOWN: usize = 5;
const SAMPLES_SHOWN: usize = 3;

pub(super) fn lines(report: &Report) -> String {
    let notes = [
        (report.unreplayable, "can't be replayed"),
        (report.rolled_back, "are of a run that was rolled back"),
        (report.missing, "more were counted and can't be found"),
        (report.resolved, "more are resolved"),
        (report.superseded, "more are superseded by a later run"),
    ];
    let notes: String = notes
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!("; {count} {what}"))
        .collect();
    let mut lines = vec![format!("{}: {} unresolved dirty records{notes}", report.job_name, report.dirty)];
    for group in &report.groups {
        let field = group.field.as_deref().unwrap_or("(whole record)");
        lines.extend([
            String::new(),
            format!("{field}  {}  {} ({:.1}%)", group.code, group.count, group.share * 100.0),
        ]);
        let values: Vec<String> = group
            .values
            .iter()
            .take(VALUES_SHOWN)
            .map(|counted| format!("\"{}\" ×{}", counted.value, counted.count))
            .collect();
        lines.extend((!values.is_empty()).then(|| format!("  values: {}", values.join(", "))));
        lines.extend(group.samples.first().map(|sample| format!("  e.g.    {}", sample.error_message)));
        lines.extend(
            group
                .samples
                .iter()
                .take(SAMPLES_SHOWN)
                .map(|sample| format!("  {}: {}", sample.place(), sample.dirty_data).replace("  : ", "  ")),
        );
        lines.extend(
            group
                .suggestions
                .iter()
                .map(|suggestion| format!("  fix:    {} clears {}", suggestion.change, suggestion.clears)),
        );
    }
    lines.iter().fold(String::new(), |mut text, line| {
        push_escaped(line, &mut text);
        text + "\n"
    })
}
