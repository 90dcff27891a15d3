//! `plugin check`: the conformance suite. Each check has a child process of its own.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use dirtygate_collect::plugin::child::Child;
use dirtygate_collect::plugin::{Config, Entries, Failure, Hosting, Instance, Outcome, Plugin};
use dirtygate_collect::stamp::{self, Id};
use dirtygate_plugin_api::abi::{DG_MAP, DG_PATH};
use dirtygate_plugin_api::{Entry, testing};
use dirtygate_record::error::{Context, Error, Result};
use dirtygate_record::push_escaped;
use dirtygate_record::section::Value;

use super::{build, new};
use crate::cli::print;

type Verdict = std::result::Result<(), String>;
type Check = fn(&mut Trial) -> Verdict;

const CHECKS: &[(&str, Check)] = &[
    ("declares its name and settings", |trial| trial.declarations()),
    ("knows no made-up extension", |trial| match trial.child.has_extension("dirtygate.no-such-extension") {
        Ok(false) => Ok(()),
        Ok(true) => Err("extension() must return NULL for a name that it doesn't know".into()),
        Err(failure) => Err(failure.to_string()),
    }),
    ("stores one entry", |trial| trial.once(1, |_| {})),
    ("takes an empty batch", |trial| trial.once(0, |_| {})),
    ("takes a huge batch", |trial| trial.once(20_000, |_| {})),
    ("takes many batches", |trial| {
        trial.open()?;
        for _ in 0..30 {
            trial.store(3, |_| {})?;
        }
        trial.close()
    }),
    ("stores or refuses a huge entry", |trial| {
        let data = "é".repeat(2 << 20);
        let entries = trial.entries(1, |entry| {
            entry.dirty_data = &data;
            entry.display_data = &data;
        });
        trial.open()?;
        trial.write(&entries, Delivery::First)?;
        trial.close()
    }),
    ("takes bytes that aren't UTF-8", |trial| {
        trial.once(2, |entry| {
            entry.dirty_data = "Jos\u{fffd}";
            entry.raw = Some(b"Jos\xe9");
        })
    }),
    ("takes NULs", |trial| {
        trial.once(2, |entry| {
            entry.dirty_data = "\0a\0b";
            entry.error_message = "\0";
        })
    }),
    ("takes quotes, line breaks and emoji", |trial| {
        trial.once(2, |entry| entry.dirty_data = "'\"\\\r\n%s%n🙂")
    }),
    ("takes empty fields and no position", |trial| {
        trial.once(2, |entry| {
            entry.dirty_data = "";
            entry.field_name = "";
            entry.record_no = None;
            entry.line_no = None;
            entry.byte_offset = None;
        })
    }),
    ("takes an unknown attribute", |trial| {
        trial.once(2, |entry| entry.attributes = r#"{"from-a-later-host":"1"}"#)
    }),
    ("takes a repeated batch", |trial| {
        let entries = trial.entries(3, |_| {});
        trial.open()?;
        none_refused(trial.write(&entries, Delivery::First)?)?;
        none_refused(trial.write(&entries, Delivery::Repeat)?)?;
        trial.close()
    }),
    ("gives back what it stored, if it offers to", |trial| trial.reads_back()),
    ("can be reopened", |trial| {
        for _ in 0..3 {
            trial.once(2, |_| {})?;
        }
        Ok(())
    }),
    ("runs two instances at once", |trial| {
        trial.open()?;
        trial.open()?;
        for _ in 0..4 {
            trial.store(2, |_| {})?;
            said(trial.child.switch())?;
        }
        trial.close()?;
        trial.store(2, |_| {})?;
        trial.close()
    }),
];

/// Whether the collector is told that it may have seen a batch before.
#[derive(Clone, Copy, PartialEq)]
enum Delivery {
    First,
    Repeat,
}

struct Trial<'a> {
    plugin: &'a Plugin,
    config: &'a Config,
    child: Child,
}

fn said(answer: std::result::Result<Outcome, Failure>) -> Verdict {
    answer.map(drop).map_err(|failure| failure.to_string())
}

fn none_refused(outcome: Outcome) -> Verdict {
    match outcome.refused.first() {
        Some((index, why)) => {
            Err(format!("it refused entry {index}: {}", dirtygate_record::secret::hide(why)))
        }
        None => Ok(()),
    }
}

impl Trial<'_> {
    fn declarations(&self) -> Verdict {
        let about = &self.plugin.description;
        new::check_name(&about.name).map_err(|error| error.to_string())?;
        for (index, setting) in about.settings.iter().enumerate() {
            if setting.name.is_empty()
                || setting.kind > DG_MAP
                || about.settings[..index].iter().any(|other| other.name == setting.name)
            {
                return Err(format!(
                    "setting {index} ({:?}) has no name, an unknown kind, or another's name",
                    setting.name
                ));
            }
        }
        Ok(())
    }

    fn reads_back(&mut self) -> Verdict {
        if !self.plugin.description.can_read {
            return Ok(());
        }
        let stored = self.entries(1, |entry| {
            entry.dirty_data = "=Jos\u{fffd}";
            entry.raw = Some(b"=Jos\xe9");
        });
        self.open()?;
        self.write(&stored, Delivery::First)?;

        let own = stored.get(0);
        let is_own = |entry: Entry| {
            entry.job_id == own.job_id && (entry.entry_id.is_empty() || entry.bytes() == own.bytes())
        };
        let mut found = false;
        said(self.child.read(own.job_name, &mut |entries| {
            found |= entries.iter().any(is_own);
            true
        }))?;
        if !found {
            return Err("an entry did not come back with its bytes".into());
        }
        self.close()
    }

    fn entries<'e>(&self, count: u64, adjust: impl Fn(&mut Entry<'e>)) -> Arc<Entries> {
        let mut entries = Entries::default();
        let run = Id::random();
        let mut model = testing::entry("x,Bo");
        adjust(&mut model);
        for number in 0..count {
            let id = run.with_record(number);
            let mut entry = model;
            entry.job_id = run.as_str();
            entry.entry_id = id.as_str();
            entry.job_name = "plugin-check";
            entry.create_time = stamp::now();
            entries.push(&entry);
        }
        Arc::new(entries)
    }

    fn open(&mut self) -> Verdict {
        said(self.child.open(&self.config.pairs, &self.config.secrets)).map_err(|why| format!("open: {why}"))
    }

    fn close(&mut self) -> Verdict {
        said(self.child.close_instance()).map_err(|why| format!("close: {why}"))
    }

    fn write(&mut self, entries: &Arc<Entries>, delivery: Delivery) -> std::result::Result<Outcome, String> {
        let all: Vec<u32> = (0..entries.len() as u32).collect();
        let repeat = delivery == Delivery::Repeat;
        let outcome =
            self.child.write(entries, &all, repeat).map_err(|failure| format!("write: {failure}"))?;
        let mut answered = outcome.refused.iter().map(|(index, _)| index).chain(&outcome.partial);
        match answered.find(|&&index| index >= all.len()) {
            Some(index) => Err(format!("it answered for entry {index} of a batch of {}", all.len())),
            None => Ok(outcome),
        }
    }

    fn store(&mut self, count: u64, adjust: fn(&mut Entry<'static>)) -> Verdict {
        let entries = self.entries(count, adjust);
        none_refused(self.write(&entries, Delivery::First)?)
    }

    fn once(&mut self, count: u64, adjust: fn(&mut Entry<'static>)) -> Verdict {
        self.open()?;
        self.store(count, adjust)?;
        self.close()
    }
}

fn report(check: &str, verdict: &Verdict) -> Result {
    let text = match verdict {
        Ok(()) => format!("ok    {check}"),
        Err(why) => format!("FAIL  {check}: {why}"),
    };
    let mut line = String::new();
    push_escaped(&text, &mut line);
    print(&(line + "\n"))
}

fn configure(plugin: &Plugin, defines: &[String], scratch: &Path) -> Result<Config> {
    let mut section = crate::config::collector_section(defines, &plugin.description.section)?;
    for setting in plugin.description.settings.iter().filter(|setting| setting.kind == DG_PATH) {
        // A file that the user hasn't named is kept out of their way.
        let is_used = setting.required || !setting.default.is_empty();
        if is_used && section.keys().all(|key| key != setting.name) {
            section.set(&setting.name, Value::Text(setting.name.replace('/', "-")), scratch);
        }
    }
    plugin.description.configure(section, scratch)
}

/// Returns how many checks failed.
fn run_checks(plugin: &Plugin, config: &Config, timeout: Duration) -> Result<usize> {
    let mut failed = 0;
    for (name, check) in CHECKS {
        let verdict = match plugin.quiet_child() {
            Ok(child) => check(&mut Trial { plugin, config, child }),
            Err(failure) => Err(failure.to_string()),
        };
        report(name, &verdict)?;
        let Err(why) = verdict else { continue };
        failed += 1;
        if why.ends_with(&Failure::Hung(timeout).to_string()) {
            tracing::warn!("the checks after a hang are not run");
            break;
        }
    }
    Ok(failed)
}

pub(super) fn check(mut hosting: Hosting, path: &Path, defines: &[String]) -> Result {
    let scratch = tempfile::tempdir().or_failed("can't make a temporary folder")?;
    let (timeouts, defines): (Vec<_>, Vec<_>) =
        defines.iter().cloned().partition(|define| define.starts_with("dirty-data.timeout="));
    let timeout = crate::config::collector_section(&timeouts, "dirty-data")?.duration("timeout")?;
    hosting.timeout = timeout.filter(|timeout| !timeout.is_zero()).unwrap_or(Duration::from_secs(30));
    let mut failed = 0;
    for library in build::libraries(path, scratch.path())? {
        let plugin = super::load(&library, &hosting)?;
        let config = configure(&plugin, &defines, scratch.path())?;
        report(&format!("loads as collector \"{}\"", plugin.name), &Ok(()))?;
        failed += run_checks(&plugin, &config, hosting.timeout)?;
    }
    if failed == 0 { Ok(()) } else { Err(Error::failed(format!("{failed} checks failed"))) }
}
