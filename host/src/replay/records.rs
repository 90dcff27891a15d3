//! Makes each entry's record again, as it was stored or as a corrected export has it.

use std::collections::BTreeMap;
use std::sync::Arc;

use dirtygate_plugin_api::Entry;
use dirtygate_record::Syntax;
use dirtygate_record::error::Result;

use super::cells;
use super::corrections::{Correction, Corrections};
use super::outputs::Outputs;
use super::spreadsheet::Spreadsheet;
use crate::job::{Job, JobRules};
use crate::stored::faults::faults;
use crate::stored::restore::{Lost, Restorer};
use crate::stored::unresolved::Census;

/// Gives each entry's record to a pass, as it was stored or as a corrected export has it.
pub(super) struct Records {
    restorer: Restorer,
    rules: Arc<JobRules>,
    pub corrections: Option<Corrections>,
    spreadsheet: Spreadsheet,
    pub lost: BTreeMap<Lost, u64>,
    /// Entries that the corrected export has no row for.
    unmentioned: u64,
    /// Cells that a spreadsheet had reformatted, and that kept their stored values.
    reformatted: usize,
    first_reformatted: Option<CellPlace>,
}

struct CellPlace {
    line: u64,
    column: String,
}

impl Records {
    pub fn new(job: &Job, corrections: Option<Corrections>) -> Result<Self> {
        Ok(Self {
            restorer: Restorer::new(job)?,
            rules: Arc::clone(&job.rules),
            corrections,
            spreadsheet: Spreadsheet::new(),
            lost: BTreeMap::new(),
            unmentioned: 0,
            reformatted: 0,
            first_reformatted: None,
        })
    }

    pub fn would_offer(&mut self, entry: &Entry) -> bool {
        self.corrections.as_ref().is_none_or(|corrections| corrections.has(entry.entry_id))
            && self.restorer.look_at(entry).is_none()
    }

    pub fn offer(&mut self, entry: &Entry, outputs: &mut Outputs) -> Result {
        let mut correction = None;
        if let Some(corrections) = &mut self.corrections {
            correction = corrections.take(entry.entry_id)?;
            if correction.is_none() {
                self.unmentioned += 1;
                return Ok(());
            }
        }
        if let Some(why) = self.restorer.look_at(entry) {
            *self.lost.entry(why).or_default() += 1;
            return Ok(());
        }
        let text = self.restorer.text(entry);
        let corrected = match correction {
            Some(correction) => self.correct(entry, &text, correction),
            None => None,
        };
        outputs.pass_for(entry)?.add(entry, &self.restorer, &text, corrected.as_deref())
    }

    /// The record that `correction` makes of the stored `text`; `None` if it changes nothing.
    fn correct(&mut self, entry: &Entry, text: &[u8], correction: Correction) -> Option<Vec<u8>> {
        let Correction { line, mut cells, format } = correction;
        let stored = cells::split(text, &self.restorer.source);
        if format == Syntax::Csv {
            let at_fault: Vec<String> =
                faults(entry).iter().flat_map(|fault| fault.columns(&self.rules)).map(String::from).collect();
            let undone = cells::undo_reformatting(&stored, &mut cells, &at_fault, &self.spreadsheet);
            self.reformatted += undone.len();
            if self.first_reformatted.is_none() {
                self.first_reformatted = undone.into_iter().next().map(|column| CellPlace { line, column });
            }
        }
        cells::join(&stored, &cells, format, &self.restorer.source)
    }

    pub fn warn(&self, census: &Census) {
        let left = self.corrections.iter().flat_map(Corrections::left);
        let outdated = left.filter(|(key, _)| census.outdated.contains(key)).count();
        if outdated > 0 {
            tracing::warn!(
                "{outdated} rows were replayed before a later run read their input again, and aren't replayed \
                 twice; if that run's output lacks them, export its entries and fix those"
            );
        }
        for (why, count) in &self.lost {
            tracing::warn!("{count} records can't be replayed: {}", why.explain());
        }
        if let Some(CellPlace { line, column }) = &self.first_reformatted {
            let count = self.reformatted;
            tracing::warn!(
                "{count} cells that weren't at fault differ only as a spreadsheet respells them, and keep their stored \
                 values, such as \"{column}\" on line {line}; to make such a change, fix a .jsonl export"
            );
        }
        if self.unmentioned > 0 {
            tracing::info!(
                "{} unresolved entries are not in the file, and are left as they are",
                self.unmentioned
            );
        }
    }
}
