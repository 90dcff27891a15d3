//! The counts in Prometheus's text format.

use std::fmt::{Display, Write};
use std::sync::atomic::Ordering::SeqCst;

use super::Controlled;

fn label(name: &str, value: &str) -> String {
    format!("{name}=\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

fn family<T: Display>(
    out: &mut String,
    name: &str,
    help: &str,
    samples: impl IntoIterator<Item = (String, T)>,
) {
    let kind = if name.ends_with("_total") {
        "counter"
    } else if name.starts_with("flinkx") {
        "untyped"
    } else {
        "gauge"
    };
    let _ = writeln!(out, "# HELP {name} {help}\n# TYPE {name} {kind}");
    for (labels, value) in samples {
        let _ = if labels.is_empty() {
            writeln!(out, "{name} {value}")
        } else {
            writeln!(out, "{name}{{{labels}}} {value}")
        };
    }
}

pub(super) fn render(controlled: &dyn Controlled) -> String {
    let mut out = String::new();
    write_counts(&mut out, controlled);
    write_faults(&mut out, controlled);
    write_warnings(&mut out, controlled);
    write_lag(&mut out, controlled);
    out
}

/// The metrics that have no labels.
fn write_counts(out: &mut String, controlled: &dyn Controlled) {
    let manager = controlled.manager();
    let manager = manager.as_deref();
    let counts = manager.map(|manager| manager.counts()).unwrap_or_default();
    let spooled = manager.map_or(0, |manager| manager.tally.spooled.get());
    let spool_bytes = manager.map_or(0, |manager| manager.tally.spool_bytes.get());
    let plain = [
        ("dirtygate_read_total", "Records read and settled.", counts.read),
        ("dirtygate_written_total", "Clean records.", counts.written),
        ("dirtygate_warned_total", "Clean records that break a rule which only warns.", counts.warned),
        ("dirtygate_skipped_total", "Records left out on purpose.", counts.skipped),
        ("dirtygate_dirty_total", "Dirty records.", counts.dirty),
        ("dirtygate_collected_total", "Entries that every collector has.", counts.collected),
        (
            "dirtygate_collect_failed_total",
            "Entries that a collector refused for good.",
            counts.collect_failed,
        ),
        ("dirtygate_unrecoverable_total", "Entries that no collector kept whole.", counts.unrecoverable),
        ("dirtygate_queue_entries", "Entries waiting in memory.", counts.pending.saturating_sub(spooled)),
        ("dirtygate_spool_entries", "Entries waiting in the spool.", spooled),
        ("dirtygate_spool_bytes", "The size of the spool.", spool_bytes),
        ("dirtygate_paused", "1 while paused.", controlled.watch().is_paused.load(SeqCst).into()),
        (
            "dirtygate_last_alive_timestamp_seconds",
            "When the loop last turned.",
            controlled.pulse().last_alive.load(SeqCst) as u64 / 1000,
        ),
        ("flinkx_DirtyData_count", "Dirty records, by FlinkX's name.", counts.dirty),
        (
            "flinkx_DirtyData_collectFailedCount",
            "Entries that could not be stored, by FlinkX's name.",
            counts.collect_failed,
        ),
    ];
    for (name, help, value) in plain {
        family(out, name, help, [(String::new(), value)]);
    }
}

fn write_faults(out: &mut String, controlled: &dyn Controlled) {
    let groups = controlled.manager().into_iter().flat_map(|manager| manager.tally.groups());
    let groups = groups.map(|group| {
        let mut labels = vec![label("column", &group.field), label("code", &group.code)];
        labels.extend(group.rule.map(|rule| label("rule", &rule)));
        (labels.join(","), group.count)
    });
    family(
        out,
        "dirtygate_faults_total",
        "Dirty records, by the column, code and rule of their first fault.",
        groups,
    );
}

fn write_warnings(out: &mut String, controlled: &dyn Controlled) {
    let warnings = controlled.manager().into_iter().flat_map(|manager| manager.tally.warnings.lock().clone());
    let warnings = warnings.map(|(rule, count)| (label("rule", &rule), count));
    family(
        out,
        "dirtygate_warnings_total",
        "Clean records, by each rule that they break and that only warns.",
        warnings,
    );
}

fn write_lag(out: &mut String, controlled: &dyn Controlled) {
    let lag = controlled.lag().into_iter().map(|(topic, partition, lag)| {
        (format!("{},partition=\"{partition}\"", label("topic", &topic)), lag)
    });
    family(out, "dirtygate_lag_messages", "Messages of a held partition that are not settled yet.", lag);
}
