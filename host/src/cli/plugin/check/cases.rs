//! What `plugin check` tries, in order.

use std::time::Instant;

use dirtygate_collect::BatchSize;
use dirtygate_collect::plugin::Failure;
use dirtygate_collect::stamp::{self, Id};
use dirtygate_plugin_api::OwnedEntry;
use dirtygate_plugin_api::abi::DG_MAP;
use serde_json::json;

use super::Verdict;
use super::trial::{Claims, Delivery, Step, Trial, closed, offer};
use crate::cli::plugin::new;

pub(super) struct Case {
    pub name: &'static str,
    kind: Kind,
}

enum Kind {
    /// Stores entries that every collector must take.
    Usual(fn(&mut Trial) -> Step),
    /// Stores entries that a collector may refuse, if it says so.
    Odd(fn(&mut Trial) -> Step),
    /// Comes to a verdict of its own.
    Other(fn(&mut Trial) -> Step<Verdict>),
}

impl Case {
    pub fn run(&self, trial: &mut Trial) -> Verdict {
        trial.claims = Claims::default();
        let verdict = match self.kind {
            Kind::Usual(store) => store(trial).and_then(|()| match &trial.claims.excuse {
                Some(refusal) if trial.claims.has_refused => Err(refusal.clone()),
                _ => trial.prove(),
            }),
            Kind::Odd(store) => store(trial).and_then(|()| trial.prove()),
            Kind::Other(check) => check(trial),
        };
        verdict.unwrap_or_else(Verdict::Failed)
    }
}

/// The cases that apply to the trial's collector.
pub(super) fn for_trial(trial: &Trial) -> Vec<Case> {
    use Kind::{Odd, Other, Usual};
    let mut cases = vec![("declares its name and settings", Other(declarations))];
    if trial.plugin.library().is_some() {
        cases.extend([
            ("knows no made-up extension", Other(made_up_extension)),
            ("takes an empty batch", Other(|trial| trial.store(Vec::new()).map(|()| Verdict::Ok))),
        ]);
    }
    cases.extend([
        ("stores one entry", Usual(|trial| plain(trial, 1))),
        ("takes many batches", Usual(many_batches)),
        ("takes equal records", Usual(equal_records)),
        ("takes equal positions in two sources", Usual(equal_positions)),
        ("keeps what a mask hides from logs", Usual(masked)),
        ("stores or refuses a huge entry", Odd(huge_entry)),
        ("takes long messages and names", Odd(long_parts)),
        ("takes bytes that aren't UTF-8", Odd(raw_bytes)),
        ("takes NULs", Odd(|trial| in_every_text(trial, &["\0a\0b\0"]))),
        ("takes quotes, line breaks and emoji", Odd(awkward_characters)),
        ("takes text that looks like something else", Odd(lookalikes)),
        ("takes empty fields and no position", Usual(empty_parts)),
        ("takes the first and very late positions", Usual(extreme_positions)),
        ("takes an unknown attribute", Usual(unknown_attribute)),
        ("takes a repeated batch", Usual(repeats)),
        ("has stored a batch once it answers", Usual(killed_after_answering)),
        ("can be reopened", Usual(|trial| (0..3).try_for_each(|_| plain(trial, 2)))),
        ("runs two instances at once", Usual(two_at_once)),
        ("keeps jobs apart", Usual(two_jobs)),
        // Late, since each later check reads it again.
        ("takes a huge batch", Usual(huge_batch)),
    ]);
    if trial.unwritable.is_some() {
        cases.push(("says so when it can't write", Other(unwritable)));
    }
    if trial.plugin.description.can_delete {
        cases.push(("deletes what it is told to, and no more", Other(deletes)));
    }
    cases.push(("still has every entry at the end", Other(all_again)));
    cases.into_iter().map(|(name, kind)| Case { name, kind }).collect()
}

fn declarations(trial: &mut Trial) -> Step<Verdict> {
    let about = &trial.plugin.description;
    new::check_name(&about.name).map_err(|error| error.to_string())?;
    for (index, setting) in about.settings.iter().enumerate() {
        let is_taken = about.settings[..index].iter().any(|other| other.name == setting.name);
        if setting.name.is_empty() || setting.kind > DG_MAP || is_taken {
            return Err(format!(
                "setting {index} ({:?}) has no name, an unknown kind, or another's name",
                setting.name
            ));
        }
    }
    Ok(Verdict::Ok)
}

fn made_up_extension(trial: &mut Trial) -> Step<Verdict> {
    match trial.plugin.child().and_then(|mut child| child.has_extension("dirtygate.no-such-extension")) {
        Ok(false) => Ok(Verdict::Ok),
        Ok(true) => Err("extension() must return NULL for a name that it doesn't know".into()),
        Err(failure) => Err(failure.to_string()),
    }
}

fn plain(trial: &mut Trial, count: usize) -> Step {
    let entries = trial.entries(count);
    trial.store(entries)
}

/// Stores an entry that `adjust` has changed, between two usual ones.
fn amid_others(trial: &mut Trial, adjust: impl FnOnce(&mut OwnedEntry)) -> Step {
    let mut entries = trial.entries(3);
    adjust(&mut entries[1]);
    trial.store(entries)
}

fn many_batches(trial: &mut Trial) -> Step {
    let mut instance = trial.open()?;
    for _ in 0..30 {
        let entries = trial.entries(3);
        trial.write(&mut *instance, entries, Delivery::First)?;
    }
    closed(instance.close())
}

/// Two records of a file may be equal, and so may all of two runs. Only `entry_id` tells entries apart.
fn equal_records(trial: &mut Trial) -> Step {
    let mut entries = trial.entries(2);
    entries[1].dirty_data = entries[0].dirty_data.clone();
    entries[1].error_message = entries[0].error_message.clone();
    trial.store(entries.clone())?;
    let next_run = Id::random();
    for (number, entry) in (0..).zip(&mut entries) {
        entry.job_id = next_run.as_str().into();
        entry.entry_id = next_run.with_record(number).as_str().into();
    }
    trial.store(entries)
}

/// A job may read many files, or the partitions of a topic.
fn equal_positions(trial: &mut Trial) -> Step {
    let first = trial.entry();
    let mut second = first.clone();
    second.source = "Other.csv".into();
    second.entry_id = Id::random().with_record(first.record_no.unwrap_or(0)).as_str().into();
    trial.store(vec![first, second])
}

/// Replay would write what is stored.
fn masked(trial: &mut Trial) -> Step {
    amid_others(trial, |entry| {
        entry.display_data = "***,Bo".into();
        entry.display_message = "id: *** is not an integer".into();
    })
}

/// A program gets as large a batch as a job would come to give it.
fn huge_batch(trial: &mut Trial) -> Step {
    if trial.plugin.library().is_some() {
        return plain(trial, 20_000);
    }
    let mut size = BatchSize::growing(trial.plugin.timeout());
    let mut is_first = true;
    loop {
        let (count, started) = (size.entries, Instant::now());
        match plain(trial, count) {
            Ok(()) if is_first => size.note_stored(count, started.elapsed()),
            Err(_) if count > BatchSize::USUAL => size.note_failed(count, started.elapsed()),
            stored => return stored,
        }
        is_first = false;
    }
}

fn huge_entry(trial: &mut Trial) -> Step {
    amid_others(trial, |entry| entry.dirty_data = "é".repeat(2 << 20))
}

fn long_parts(trial: &mut Trial) -> Step {
    amid_others(trial, |entry| {
        entry.error_message = "too long; ".repeat(10_000);
        stamp::errors(&mut entry.errors, [(Some("id"), "length", entry.error_message.as_str())]);
        entry.attributes = json!({"header": "column,".repeat(10_000)}).to_string();
    })?;
    amid_others(trial, |entry| {
        stamp::errors(&mut entry.errors, [(Some("id"), "null", "is missing"); 1000]);
    })?;
    amid_others(trial, |entry| {
        entry.job_name += &"-Long".repeat(20);
        entry.error_code = "too-large".into();
        entry.source = "folder/".repeat(100);
        entry.operator_name = "Reader".repeat(40);
        entry.field_name = "Column".repeat(40);
    })
}

fn raw_bytes(trial: &mut Trial) -> Step {
    for bytes in [b"=Jos\xe9".to_vec(), (0..=u8::MAX).cycle().take(100_000).collect()] {
        amid_others(trial, |entry| {
            entry.dirty_data = String::from_utf8_lossy(&bytes).into();
            entry.raw = Some(bytes);
        })?;
    }
    // A record in another encoding is sound text too, and its bytes are others.
    amid_others(trial, |entry| {
        entry.dirty_data = "José".into();
        entry.raw = Some(b"Jos\xe9".into());
    })
}

/// Stores an entry for each of `texts`, with that text wherever a user's may be.
fn in_every_text(trial: &mut Trial, texts: &[&str]) -> Step {
    let mut entries = trial.entries(texts.len());
    for (entry, &text) in entries.iter_mut().zip(texts) {
        entry.dirty_data = text.into();
        entry.error_message = text.into();
        entry.field_name = text.into();
        entry.source = text.into();
        stamp::errors(&mut entry.errors, [(Some(text), "type", text)]);
        entry.attributes = json!({"header": text}).to_string();
    }
    trial.store(entries)
}

fn awkward_characters(trial: &mut Trial) -> Step {
    let texts =
        ["'\"\\\r\n%s%n🙂", "a\rb\nc\n", "\t,;|\\n\u{1b}\u{7f}", "a\u{85}\u{2028}b", "\u{feff}É中e\u{301}"];
    in_every_text(trial, &texts)
}

fn lookalikes(trial: &mut Trial) -> Step {
    in_every_text(
        trial,
        &["=1+1", "'=1+1", "  padded  ", "007", "1.50", "NULL", "null", "\\N", "{\"done\": 1}"],
    )
}

fn empty_parts(trial: &mut Trial) -> Step {
    amid_others(trial, |entry| {
        entry.dirty_data.clear();
        entry.field_name.clear();
        entry.attributes = "{}".into();
        entry.record_no = None;
        entry.line_no = None;
        entry.byte_offset = None;
    })
}

/// A Kafka offset starts at 0, and a position may be past 32 bits.
fn extreme_positions(trial: &mut Trial) -> Step {
    for position in [0, (1 << 40) + 1] {
        amid_others(trial, |entry| {
            entry.record_no = Some(position);
            entry.line_no = Some(position + 1);
            entry.byte_offset = Some(position);
        })?;
    }
    Ok(())
}

fn unknown_attribute(trial: &mut Trial) -> Step {
    amid_others(trial, |entry| entry.attributes = r#"{"From-A-Later-Host":"1"}"#.into())
}

/// A batch that may be a repeat can be one wholly, partly, or not at all.
fn repeats(trial: &mut Trial) -> Step {
    let entries = trial.entries(9);
    let mut instance = trial.open()?;
    trial.write(&mut *instance, entries[..3].into(), Delivery::First)?;
    trial.write(&mut *instance, entries[..3].into(), Delivery::Repeat)?;
    trial.write(&mut *instance, entries[..5].into(), Delivery::Repeat)?;
    closed(instance.close())?;
    let mut instance = trial.open()?;
    trial.write(&mut *instance, entries[3..7].into(), Delivery::Repeat)?;
    trial.write(&mut *instance, entries[7..].into(), Delivery::Repeat)?;
    closed(instance.close())
}

fn killed_after_answering(trial: &mut Trial) -> Step {
    let entries = trial.entries(3);
    trial.write(&mut *trial.open()?, entries, Delivery::First)
}

fn two_at_once(trial: &mut Trial) -> Step {
    if trial.plugin.library().is_some() { two_in_one_process(trial) } else { two_processes(trial) }
}

fn two_in_one_process(trial: &mut Trial) -> Step {
    let mut child = trial.plugin.child().map_err(|failure| failure.to_string())?;
    for _ in 0..2 {
        child
            .open(&trial.config.pairs, &trial.config.secrets)
            .map_err(|failure| format!("open: {failure}"))?;
    }
    for _ in 0..4 {
        let entries = trial.entries(2);
        trial.write(&mut child, entries, Delivery::First)?;
        child.switch().map_err(|failure| failure.to_string())?;
    }
    closed(child.close_instance())?;
    let entries = trial.entries(2);
    trial.write(&mut child, entries, Delivery::First)?;
    closed(child.close_instance())
}

fn two_processes(trial: &mut Trial) -> Step {
    let (mut one, mut other) = (trial.open()?, trial.open()?);
    for _ in 0..4 {
        let (first, second) = (trial.entries(2), trial.entries(2));
        let (first_answer, second_answer) = std::thread::scope(|scope| {
            let beside = scope.spawn(|| offer(&mut *other, &second, Delivery::First));
            (offer(&mut *one, &first, Delivery::First), beside.join().expect("a write does not panic"))
        });
        trial.note(first, first_answer)?;
        trial.note(second, second_answer)?;
    }
    Ok(())
}

fn two_jobs(trial: &mut Trial) -> Step {
    plain(trial, 2)?;
    let mut entries = trial.entries(2);
    let job_id = Id::random();
    for entry in &mut entries {
        entry.job_id = job_id.as_str().into();
        entry.job_name += "-2";
    }
    trial.store(entries)
}

/// An instance that was open before the deletion writes on after it, as a job beside `prune` does.
fn deletes(trial: &mut Trial) -> Step<Verdict> {
    let mut entries = trial.entries(5);
    entries[4].job_name += "-2";
    let unwanted = [0, 2].map(|at| entries[at].entry_id.clone());
    let of_another_job = entries[4].entry_id.clone();
    let mut instance = trial.open()?;
    trial.write(&mut *instance, entries, Delivery::First)?;

    let never_stored = trial.entry().entry_id;
    trial.delete(&[&unwanted[..], &[of_another_job, never_stored]].concat())?;
    let later = trial.entries(2);
    trial.write(&mut *instance, later, Delivery::First)?;
    closed(instance.close())?;
    trial.prove_gone(&unwanted)?;
    trial.prove()
}

fn unwritable(trial: &mut Trial) -> Step<Verdict> {
    let config = trial.unwritable.clone().unwrap_or_default();
    let mut blocked = Trial::new(trial.plugin, config, None);
    let entries = blocked.entries(2);
    let answer = trial
        .plugin
        .open(&blocked.config)
        .and_then(|mut instance| offer(&mut *instance, &entries, Delivery::First));
    match answer {
        Err(crash @ (Failure::Crashed(_) | Failure::Hung(_))) => {
            return Ok(Verdict::NotChecked(crash.to_string()));
        }
        Err(_) => return Ok(Verdict::Ok),
        Ok(_) => blocked.note(entries, answer)?,
    }
    if blocked.claims.whole.is_empty() {
        return Ok(Verdict::Ok);
    }
    blocked
        .prove()
        .map_err(|why| format!("it answered that a batch was stored where no file can be made; {why}"))
}

/// A store may overwrite or drop what is old.
fn all_again(trial: &mut Trial) -> Step<Verdict> {
    trial.claims.whole = std::mem::take(&mut trial.proven);
    if trial.claims.whole.is_empty() {
        return Ok(Verdict::NotChecked("no entry has come back so far".into()));
    }
    trial.prove()
}
