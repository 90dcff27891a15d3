//! `plugin check`: stores made-up entries through a collector, reads them back in a new process, and compares.

mod cases;
mod compare;
mod trial;

use std::path::Path;

use dirtygate_collect::plugin::{Config, Failure, Hosting, Plugin};
use dirtygate_plugin_api::abi::DG_PATH;
use dirtygate_record::error::{Context, Error, Result};
use dirtygate_record::push_escaped;
use dirtygate_record::section::Value;

use self::trial::{JOB_NAME, Trial};
use super::build;
use crate::cli::print;

enum Verdict {
    Ok,
    NotChecked(String),
    Failed(String),
}

/// How many checks have had each verdict.
#[derive(Default)]
struct Score {
    ok: usize,
    not_checked: usize,
    failed: usize,
}

impl Score {
    fn report(&mut self, check: &str, verdict: &Verdict) -> Result {
        let (count, line) = match verdict {
            Verdict::Ok => (&mut self.ok, format!("ok    {check}")),
            Verdict::NotChecked(why) => (&mut self.not_checked, format!("not checked  {check}: {why}")),
            Verdict::Failed(why) => (&mut self.failed, format!("FAIL  {check}: {why}")),
        };
        *count += 1;
        print_line(&line)
    }

    fn sum_up(&self, plugin: &Plugin) -> Result {
        let mut line = format!("{}: {} ok", plugin.name, self.ok);
        if self.failed > 0 {
            line += &format!(", {} failed", self.failed);
        }
        if self.not_checked > 0 {
            line += &format!(", {} not checked", self.not_checked);
        }
        if !plugin.description.can_read {
            line += "; it can't read entries back, so nothing shows that it stores them";
        } else if self.failed + self.not_checked == 0 {
            line += "; every entry came back as it was given";
        }
        print_line(&line)
    }
}

fn print_line(text: &str) -> Result {
    let mut line = String::new();
    push_escaped(&dirtygate_record::secret::hide(text), &mut line);
    print(&(line + "\n"))
}

/// The settings of `defines`. A file that they don't name is put in `folder`, out of the user's way.
fn configure(plugin: &Plugin, defines: &[String], folder: &Path) -> Result<Config> {
    let mut section = crate::config::collector_section(defines, &plugin.description.section)?;
    for setting in plugin.description.settings.iter().filter(|setting| setting.kind == DG_PATH) {
        let is_used = setting.required || !setting.default.is_empty();
        if is_used && section.keys().all(|key| key != setting.name) {
            let file = Path::new(&setting.default).extension().unwrap_or_default();
            let file = Path::new(&setting.name.replace('/', "-")).with_added_extension(file);
            section.set(&setting.name, Value::Text(file.display().to_string()), folder);
        }
    }
    plugin.configure(section, folder)
}

/// Settings whose files can't be made, since their folder is a file. `None` if the user has named them all.
fn configure_unwritable(plugin: &Plugin, defines: &[String], folder: &Path) -> Result<Option<Config>> {
    let file = folder.join("not-a-folder");
    std::fs::write(&file, "").or_failed(file.display())?;
    let config = configure(plugin, defines, &file)?;
    Ok(config.paths.iter().any(|(_, path)| path.starts_with(&file)).then_some(config))
}

fn run_checks(plugin: &Plugin, defines: &[String], folder: &Path) -> Result<Score> {
    let config = configure(plugin, defines, folder)?;
    let unwritable = configure_unwritable(plugin, defines, folder)?;
    let mut score = Score::default();
    score.report(&format!("loads as collector \"{}\"", plugin.name), &Verdict::Ok)?;

    let mut trial = Trial::new(plugin, config, unwritable);
    let hung = Failure::Hung(plugin.timeout()).to_string();
    let mut has_hung = false;
    for case in cases::for_trial(&trial) {
        let verdict = if has_hung { Verdict::NotChecked("it has hung".into()) } else { case.run(&mut trial) };
        score.report(case.name, &verdict)?;
        has_hung |= matches!(verdict, Verdict::Failed(why) if why.ends_with(&hung));
    }
    score.sum_up(plugin)?;
    Ok(score)
}

pub(super) fn check(mut hosting: Hosting, path: &Path, defines: &[String]) -> Result {
    let scratch = super::scratch_folder()?;
    let (timeouts, defines): (Vec<_>, Vec<_>) =
        defines.iter().cloned().partition(|define| define.starts_with("dirty-data.timeout="));
    let timeout = crate::config::collector_section(&timeouts, "dirty-data")?.duration("timeout")?;
    hosting.timeout = timeout.filter(|timeout| !timeout.is_zero()).unwrap_or(Hosting::DEFAULT_TIMEOUT);
    hosting.is_muted = true;
    hosting.job.name = JOB_NAME.into();
    let mut failed = 0;
    for built in build::collectors(path, scratch.path())? {
        let folder = super::scratch_folder()?;
        hosting.job.folder = folder.path().into();
        let plugin = super::load(&built.path, &hosting)?;
        failed += run_checks(&plugin, &defines, folder.path())?.failed;
    }
    match failed {
        0 => Ok(()),
        1 => Err(Error::failed("1 check failed")),
        _ => Err(Error::failed(format!("{failed} checks failed"))),
    }
}
