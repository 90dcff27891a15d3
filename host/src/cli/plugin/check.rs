//! `plugin check`: the conformance suite. Each check has a child process of its own.

use std::path::Path;
use std::sync::Arc;

use dirtygate_plugin_api::abi::{DG_MAP, DG_PATH};
use dirtygate_plugin_api::{Entry, testing};

use super::{build, new};
use crate::cli::print;
use crate::dirty::stamp::{self, Id};
use crate::error::{Context, Error, Result};
use crate::plugin::child::Child;
use crate::plugin::{Config, Entries, Failure, Hosting, Instance, Outcome, Plugin};
use crate::record::push_escaped;
use crate::section::Value;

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
        trial
            .open()
            .and_then(|()| (0..30).try_for_each(|_| trial.store(3, |_| {})))
            .and_then(|()| trial.close())
    }),
    ("stores or refuses a huge entry", |trial| {
        let data = "é".repeat(2 << 20);
        let entries = trial.entries(1, |entry| (entry.dirty_data, entry.display_data) = (&data, &data));
        trial.open().and_then(|()| trial.write(&entries, false)).and_then(|_| trial.close())
    }),
    ("takes bytes that aren't UTF-8", |trial| {
        trial.once(2, |entry| (entry.dirty_data, entry.raw) = ("Jos\u{fffd}", Some(&b"Jos\xe9"[..])))
    }),
    ("takes NULs", |trial| trial.once(2, |entry| (entry.dirty_data, entry.error_message) = ("\0a\0b", "\0"))),
    ("takes quotes, line breaks and emoji", |trial| {
        trial.once(2, |entry| entry.dirty_data = "'\"\\\r\n%s%n🙂")
    }),
    ("takes empty fields and no position", |trial| {
        trial.once(2, |entry| {
            (entry.dirty_data, entry.field_name, entry.record_no, entry.line_no, entry.byte_offset) =
                ("", "", None, None, None)
        })
    }),
    ("takes an unknown attribute", |trial| {
        trial.once(2, |entry| entry.attributes = r#"{"from-a-later-host":"1"}"#)
    }),
    ("takes a repeated batch", |trial| {
        let entries = trial.entries(3, |_| {});
        trial.open()?;
        [false, true]
            .into_iter()
            .try_for_each(|repeat| trial.write(&entries, repeat).and_then(none_refused))?;
        trial.close()
    }),
    ("gives back what it stored, if it offers to", |trial| {
        if !trial.plugin.description.can_read {
            return Ok(());
        }
        let (stored, mut found) = (
            trial
                .entries(1, |entry| (entry.dirty_data, entry.raw) = ("=Jos\u{fffd}", Some(&b"=Jos\xe9"[..]))),
            false,
        );
        trial.open().and_then(|()| trial.write(&stored, false))?;
        let is_it = |entry: Entry, own: Entry| {
            entry.job_id == own.job_id && (entry.entry_id.is_empty() || entry.bytes() == own.bytes())
        };
        said(trial.child.read(stored.get(0).job_name, &mut |entries| {
            found |= entries.iter().any(|entry| is_it(entry, stored.get(0)));
            true
        }))?;
        if found { trial.close() } else { Err("an entry did not come back with its bytes".into()) }
    }),
    ("can be reopened", |trial| (0..3).try_for_each(|_| trial.once(2, |_| {}))),
    ("runs two instances at once", |trial| {
        trial.open().and_then(|()| trial.open())?;
        (0..4).try_for_each(|_| trial.store(2, |_| {}).and_then(|()| said(trial.child.switch())))?;
        trial.close().and_then(|()| trial.store(2, |_| {})).and_then(|()| trial.close())
    }),
];

struct Trial<'a> {
    plugin: &'a Plugin,
    config: &'a Config,
    child: Child,
}

fn said(answer: std::result::Result<Outcome, Failure>) -> Verdict {
    answer.map(drop).map_err(|failure| failure.to_string())
}

fn none_refused(outcome: Outcome) -> Verdict {
    outcome
        .refused
        .first()
        .map_or(Ok(()), |(index, why)| Err(format!("it refused entry {index}: {}", crate::secret::hide(why))))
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

    fn entries<'e>(&self, count: u64, adjust: impl Fn(&mut Entry<'e>)) -> Arc<Entries> {
        let (mut entries, run, mut model) = (Entries::default(), Id::random(), testing::entry("x,Bo"));
        adjust(&mut model);
        for number in 0..count {
            let (id, mut entry) = (run.with_record(number), model);
            (entry.job_id, entry.entry_id, entry.job_name, entry.create_time) =
                (run.as_str(), id.as_str(), "plugin-check", stamp::now());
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

    fn write(&mut self, entries: &Arc<Entries>, repeat: bool) -> std::result::Result<Outcome, String> {
        let all: Vec<u32> = (0..entries.len() as u32).collect();
        let outcome =
            self.child.write(entries, &all, repeat).map_err(|failure| format!("write: {failure}"))?;
        match outcome
            .refused
            .iter()
            .map(|(index, _)| index)
            .chain(&outcome.partial)
            .find(|&&index| index >= all.len())
        {
            Some(index) => Err(format!("it answered for entry {index} of a batch of {}", all.len())),
            None => Ok(outcome),
        }
    }

    fn store(&mut self, count: u64, adjust: fn(&mut Entry<'static>)) -> Verdict {
        self.write(&self.entries(count, adjust), false).and_then(none_refused)
    }

    fn once(&mut self, count: u64, adjust: fn(&mut Entry<'static>)) -> Verdict {
        self.open().and_then(|()| self.store(count, adjust)).and_then(|()| self.close())
    }
}

fn report(check: &str, verdict: &Verdict) -> Result {
    let mut line = String::new();
    push_escaped(
        &verdict.as_ref().map_or_else(|why| format!("FAIL  {check}: {why}"), |()| format!("ok    {check}")),
        &mut line,
    );
    print(&(line + "\n"))
}

pub(super) fn check(mut hosting: Hosting, path: &Path, defines: &[String]) -> Result {
    let scratch = tempfile::tempdir().or_failed("can't make a temporary folder")?;
    let (timeouts, defines): (Vec<_>, Vec<_>) =
        defines.iter().cloned().partition(|define| define.starts_with("dirty-data.timeout="));
    let timeout = crate::config::collector_section(&timeouts, "dirty-data")?.duration("timeout")?;
    hosting.timeout =
        timeout.filter(|timeout| !timeout.is_zero()).unwrap_or(std::time::Duration::from_secs(30));
    let mut failed = 0;
    for library in build::libraries(path, scratch.path())? {
        let plugin = super::load(&library, &hosting)?;
        let mut section = crate::config::collector_section(&defines, &plugin.description.section)?;
        for setting in plugin.description.settings.iter().filter(|setting| setting.kind == DG_PATH) {
            // A file that the user hasn't named is kept out of their way.
            if (setting.required || !setting.default.is_empty())
                && section.keys().all(|key| key != setting.name)
            {
                section.set(&setting.name, Value::Text(setting.name.replace('/', "-")), scratch.path());
            }
        }
        let config = plugin.description.configure(section, scratch.path())?;
        report(&format!("loads as collector \"{}\"", plugin.name), &Ok(()))?;
        for (name, check) in CHECKS {
            let child = plugin.quiet_child().map_err(|failure| failure.to_string());
            let verdict =
                child.and_then(|child| check(&mut Trial { plugin: &plugin, config: &config, child }));
            report(name, &verdict)?;
            failed += usize::from(verdict.is_err());
            if verdict.is_err_and(|why| why.ends_with(&Failure::Hung(hosting.timeout).to_string())) {
                tracing::warn!("the checks after a hang are not run");
                break;
            }
        }
    }
    if failed == 0 { Ok(()) } else { Err(Error::failed(format!("{failed} checks failed"))) }
}
