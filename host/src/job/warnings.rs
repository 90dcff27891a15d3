//! Counts the written records that break a rule which only warns.

use dirtygate_collect::Warnings;

use super::checked::Checked;
use super::work::Plan;

#[derive(Clone, Default)]
pub(crate) struct WarningCounts {
    /// The records that have any warning.
    pub records: u64,
    pub by_rule: Warnings,
}

impl WarningCounts {
    /// Adds those of the first `len` records of `checked`, which are written unless they are dirty. It logs each rule's first.
    pub fn add(&mut self, plan: &Plan, checked: &Checked, len: usize) {
        let mut warnings = checked.findings.warnings.clone();
        warnings.retain(|warning| {
            (warning.record as usize) < len && checked.dirty.binary_search(&warning.record).is_err()
        });
        warnings.sort_unstable();
        self.records += warnings.chunk_by(|one, other| one.record == other.record).count() as u64;
        for warning in warnings {
            let name = &plan.rules.compiled.list()[warning.rule].name;
            if let Some(count) = self.by_rule.get_mut(name) {
                *count += 1;
            } else {
                tracing::warn!(
                    "{}; it is written, and the rule's later warnings are only counted",
                    plan.explain(checked, warning)
                );
                self.by_rule.insert(name.clone(), 1);
            }
        }
    }

    pub fn plus(&mut self, other: &Self) {
        self.records += other.records;
        add_warnings(&mut self.by_rule, &other.by_rule);
    }
}

pub(crate) fn add_warnings(warnings: &mut Warnings, more: &Warnings) {
    for (name, count) in more {
        *warnings.entry(name.clone()).or_default() += count;
    }
}
