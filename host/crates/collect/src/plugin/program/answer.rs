//! What a program prints in answer to `write`.

use serde::Deserialize;

use super::shorten;
use crate::plugin::Outcome;

/// Beyond two for each entry, this many lines are read before the output counts as a flood.
const SPARE_LINES: usize = 1000;

/// A misspelled key must not pass for silence, which means that an entry is stored.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    refuse: Option<usize>,
    why: Option<String>,
    partial: Option<usize>,
    done: Option<usize>,
}

pub(super) struct Answer {
    batch_len: usize,
    lines: usize,
    outcome: Outcome,
    done: Option<usize>,
    /// The first line that is no answer. The program runs on, since a kill could leave its store torn.
    nonsense: Option<String>,
}

impl Answer {
    pub fn new(batch_len: usize) -> Self {
        Self { batch_len, lines: 0, outcome: Outcome::default(), done: None, nonsense: None }
    }

    /// Fails once the output is a flood.
    pub fn take(&mut self, line: &[u8]) -> Result<(), String> {
        self.lines += 1;
        let most = 2 * self.batch_len + SPARE_LINES;
        if self.lines > most {
            return Err(format!("it flooded its standard output with more than {most} lines"));
        }
        if !line.trim_ascii().is_empty() && !self.understand(line) && self.nonsense.is_none() {
            self.nonsense = Some(String::from_utf8_lossy(line).into());
        }
        Ok(())
    }

    fn understand(&mut self, line: &[u8]) -> bool {
        match serde_json::from_slice(line) {
            Ok(Line { refuse: Some(index), why, partial: None, done: None }) => {
                let why = why.unwrap_or_else(|| "it gave no reason".into());
                self.outcome.refused.push((index, shorten(&dirtygate_record::secret::hide(&why))));
            }
            Ok(Line { refuse: None, partial: Some(index), done: None, .. }) => {
                self.outcome.partial.push(index)
            }
            Ok(Line { refuse: None, why: None, partial: None, done: Some(count) }) if self.done.is_none() => {
                self.done = Some(count);
            }
            _ => return false,
        }
        true
    }

    /// The outcome of a call that has exited with 0. `quote` makes a line of output fit to end a message.
    pub fn finish(self, quote: impl Fn(&str) -> String) -> Result<Outcome, String> {
        let len = self.batch_len;
        if let Some(line) = self.nonsense {
            return Err(format!(
                "its standard output is for answers, and it printed something else{}",
                quote(&line)
            ));
        }
        match self.done {
            Some(count) if count == len => Ok(self.outcome),
            Some(count) => Err(format!("it printed {{\"done\": {count}}}, but was given {len} entries")),
            None => Err(format!("it exited with 0, but did not print {{\"done\": {len}}}")),
        }
    }
}
