//! Takes each batch to every collector, and keeps in the spool what one of them can't take yet.
//!
//! Invariants:
//! - When `accept` returns, each entry is in every collector, or on disk for those that lack it. The one
//!   exception, a spool that can't be written during an outage, fails the run and sets `dropped`.
//! - A collector gets entries in order: nothing new goes to one that is owed something older.
//! - Each of this run's entries is counted once, as collected or as failed.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use super::lane::{Lane, Verdict};
use super::settings::Settings;
use super::spool::{DAMAGED, Damage, Parcel, Progress, Spool};
use super::tally::Tally;
use super::{Purpose, Run};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::plugin::Entries;
use crate::state;

/// A segment that some collector is still owed.
struct Waiting {
    path: PathBuf,
    bytes: u64,
    owed: u32,
    entries: usize,
}

pub(super) struct Courier {
    pub lanes: Vec<Lane>,
    pub settings: Settings,
    tally: Arc<Tally>,
    job_id: String,
    purpose: Purpose,
    repeat: bool,
    /// How many entries the job has made, over all its runs.
    made: u64,
    spool: Spool,
    parked: Spool,
    waiting: Vec<Waiting>,
    /// Entries that this run has parked, of any job.
    refusals: u64,
    /// Damage found in the spool. It fails the run, but only at its end.
    damage: Option<Error>,
}

impl Courier {
    /// Takes stock of what earlier runs left in `state_dir`.
    pub fn new(
        lanes: Vec<Lane>,
        settings: &Settings,
        run: &Run,
        state_dir: Option<&Path>,
        tally: Arc<Tally>,
    ) -> Result<Self> {
        let names: Vec<String> = lanes.iter().map(|lane| lane.name.clone()).collect();
        // An empty path names no folder, so a dry run finds nothing.
        let folder = |name| state_dir.map(|state| state.join(name)).unwrap_or_default();
        let (spool, spooled) = Spool::open(folder("spool"), names.clone())?;
        let (parked, refused) = Spool::open(folder("parked"), names)?;
        if run.before.dirty > 0 {
            // Damage that `drain` found is in no checkpoint yet.
            let lost =
                spool.lost(&run.job_id, run.before.dirty)? + parked.lost(&run.job_id, run.before.dirty)?;
            tally.damaged.set(run.carryover.damaged.max(lost));
            tally
                .incomplete
                .set(run.carryover.incomplete.unwrap_or(run.before.unrecoverable.saturating_sub(lost)));
        }
        let mut courier = Self {
            lanes,
            settings: settings.clone(),
            tally,
            job_id: run.job_id.clone(),
            purpose: run.purpose,
            repeat: run.may_repeat,
            made: run.before.dirty,
            spool,
            parked,
            waiting: Vec::new(),
            refusals: 0,
            damage: None,
        };
        let (mut pending, mut failed) = (0, 0);
        for (path, is_parked) in
            spooled.into_iter().map(|path| (path, false)).chain(refused.into_iter().map(|path| (path, true)))
        {
            let draining = run.purpose == Purpose::Drain;
            if is_parked && !draining && !run.may_repeat {
                continue;
            }
            let parcel = courier.read(&path)?;
            let own = parcel.job_id == run.job_id;
            if parcel.owed() == 0 || own && parcel.first >= run.before.dirty {
                // These came after the checkpoint, so this run makes them again.
                fs::remove_file(&path).or_failed(path.display())?;
            } else if is_parked && !draining {
                failed += if own { parcel.progress.iter().filter(|p| !p.failed).count() as u64 } else { 0 };
            } else {
                pending += if own || draining {
                    parcel.progress.iter().filter(|p| !p.failed).count() as u64
                } else {
                    0
                };
                let bytes = fs::metadata(&path).or_failed(path.display())?.len();
                courier.waiting.push(Waiting {
                    path,
                    bytes,
                    owed: parcel.owed(),
                    entries: parcel.progress.len(),
                });
            }
        }
        let dirty = run.before.dirty.max(pending + failed);
        courier.tally.dirty.set(dirty);
        courier.tally.collected.set(dirty - pending - failed);
        courier.count_failed(failed, "they were refused before this run resumed");
        courier.publish();
        Ok(courier)
    }

    /// Reads a segment. A damaged one is kept aside, and replaced by what is intact of it.
    fn read(&mut self, path: &Path) -> Result<Parcel> {
        let (parcel, damage) = self.spool.read(path)?;
        if let Some(Damage { what: damage, lost }) = damage {
            // Later checkpoints carry this count, so the job never ends as if it had kept these.
            if parcel.job_id == self.job_id && parcel.first < self.made {
                self.tally.damaged.add(lost);
            }
            let aside = path.with_extension(DAMAGED);
            fs::copy(path, &aside).or_failed(aside.display())?;
            state::replace(path, &self.spool.encode(&parcel)).or_failed(path.display())?;
            let message = format!(
                "spool segment {} is corrupt: {damage}; it is kept as {}",
                path.display(),
                aside.display()
            );
            tracing::warn!("{message}");
            self.damage = Some(Error::failed(message));
        }
        Ok(parcel)
    }

    fn owed(&self) -> u32 {
        self.waiting.iter().fold(0, |owed, waiting| owed | waiting.owed)
    }

    fn lanes_where(&self, holds: impl Fn(&Lane) -> bool) -> u32 {
        self.lanes
            .iter()
            .enumerate()
            .filter(|(_, lane)| holds(lane))
            .fold(0, |bits, (bit, _)| bits | 1 << bit)
    }

    fn publish(&self) {
        self.tally.spooled.set(self.waiting.iter().map(|waiting| waiting.entries as u64).sum());
        self.tally.spool_bytes.set(self.waiting.iter().map(|waiting| waiting.bytes).sum());
    }

    pub fn accept(&mut self, entries: Entries) {
        let owed = self.lanes_where(|_| true);
        let progress = vec![Progress { owed, ..Progress::default() }; entries.len()];
        let mut parcel =
            Parcel { job_id: self.job_id.clone(), first: self.made, entries: Arc::new(entries), progress };
        self.made += parcel.progress.len() as u64;
        let mut repeat = self.repeat;
        loop {
            self.catch_up();
            self.deliver(&mut parcel, self.lanes_where(Lane::is_ready) & !self.owed(), repeat);
            repeat = true;
            if parcel.owed() == 0 {
                return;
            }
            let segment = self.spool.encode(&parcel);
            let fits = self.tally.spool_bytes.get() + segment.len() as u64 <= self.settings.spool_max_bytes;
            let next_try = self.next_try(parcel.owed());
            // Once the run has given up, what is in flight goes to disk even past the cap.
            if fits || next_try.is_none() {
                match self.spool.add(&segment) {
                    Ok(path) => {
                        let entries = parcel.progress.iter().filter(|progress| progress.owed != 0).count();
                        self.waiting.push(Waiting {
                            path,
                            bytes: segment.len() as u64,
                            owed: parcel.owed(),
                            entries,
                        });
                        return self.publish();
                    }
                    Err(error) if next_try.is_none() => return self.drop_parcel(&parcel, error),
                    Err(_) => {}
                }
            }
            self.sleep_until(next_try);
        }
    }

    fn drop_parcel(&mut self, parcel: &Parcel, error: Error) {
        let lost = parcel.progress.iter().filter(|progress| progress.owed != 0 && !progress.failed).count();
        tracing::error!("{lost} entries are neither stored nor spooled: {error}");
        self.tally.dropped.store(true, SeqCst);
        self.tally.fail(error);
        self.tally.collect_failed.add(lost as u64);
    }

    /// When one of the `lanes` is next worth trying; `None` if all have given up.
    fn next_try(&self, lanes: u32) -> Option<Instant> {
        let lanes = self.lanes.iter().enumerate().filter(|(bit, _)| lanes & 1 << bit != 0);
        lanes.filter_map(|(_, lane)| lane.next_try()).min()
    }

    fn sleep_until(&mut self, time: Option<Instant>) {
        if self.tally.hurried.load(SeqCst) {
            self.lanes.iter_mut().for_each(Lane::stop_retrying);
        }
        let wait = time.map_or(Duration::ZERO, |time| time.saturating_duration_since(Instant::now()));
        std::thread::sleep(wait);
    }

    /// Delivers from the spool all that can be delivered now.
    pub fn catch_up(&mut self) {
        let mut ready = self.lanes_where(Lane::is_ready);
        if ready & self.owed() == 0 {
            return;
        }
        let mut waiting = std::mem::take(&mut self.waiting);
        for segment in &mut waiting {
            if segment.owed & ready != 0
                && let Err(error) = self.deliver_segment(segment, ready)
            {
                // What is on disk no longer says what has been counted, so nothing more is taken from it.
                self.lanes.iter_mut().for_each(|lane| lane.given_up = Some(error.clone()));
                self.tally.fail(error);
                break;
            }
            ready &= !segment.owed;
        }
        waiting.retain(|segment| segment.owed != 0);
        self.waiting = waiting;
        self.publish();
    }

    fn deliver_segment(&mut self, segment: &mut Waiting, lanes: u32) -> Result {
        let mut parcel = self.read(&segment.path)?;
        let before = parcel.progress.clone();
        self.deliver(&mut parcel, lanes, true);
        if self.tally.dropped.load(SeqCst) {
            return Err(Error::failed(format!("{} is left as it was", segment.path.display())));
        }
        segment.owed = parcel.owed();
        segment.entries = parcel.progress.iter().filter(|progress| progress.owed != 0).count();
        if segment.owed == 0 {
            fs::remove_file(&segment.path).or_failed(segment.path.display())?;
        } else if parcel.progress != before {
            state::replace(&segment.path, &self.spool.encode(&parcel)).or_failed(segment.path.display())?;
        }
        Ok(())
    }

    /// Offers each of the `lanes` what it is owed of `parcel`, parks what it refuses, and counts.
    fn deliver(&mut self, parcel: &mut Parcel, lanes: u32, repeat: bool) {
        let counted = parcel.job_id == self.job_id || self.purpose == Purpose::Drain;
        for bit in (0..self.lanes.len()).filter(|bit| lanes & 1 << bit != 0) {
            let owed = (0..).zip(&parcel.progress).filter(|(_, progress)| progress.owed & 1 << bit != 0);
            let picked: Vec<u32> = owed.map(|(index, _)| index).collect();
            if picked.is_empty() {
                continue;
            }
            let (mut refused, mut reason) = (Vec::new(), None);
            let (mut collected, mut unrecoverable) = (0, 0);
            self.lanes[bit].write(&parcel.entries, &picked, repeat, &mut |index, verdict| {
                let progress = &mut parcel.progress[index as usize];
                progress.owed &= !(1 << bit);
                match verdict {
                    Verdict::Whole => progress.whole |= !parcel.entries.is_incomplete(index as usize),
                    Verdict::Partial => {}
                    Verdict::Refused(why) => {
                        refused.push((index as usize, Progress { owed: 1 << bit, ..*progress }));
                        reason.get_or_insert_with(|| shown_reason(why, &parcel.entries, index as usize));
                        progress.failed = true;
                    }
                }
                if progress.owed == 0 && !progress.failed {
                    collected += 1;
                    unrecoverable += u64::from(!progress.whole);
                }
            });
            if counted {
                self.tally.collected.add(collected);
                self.tally.incomplete.add(unrecoverable);
            }
            if let Some(reason) = reason {
                let reason = format!("collector \"{}\" refused: {reason}", self.lanes[bit].name);
                self.park(parcel, &refused, &reason, counted);
            }
            if let Some(error) = &self.lanes[bit].given_up {
                self.tally.fail(error.clone());
            }
        }
    }

    fn park(&mut self, parcel: &Parcel, refused: &[(usize, Progress)], reason: &str, counted: bool) {
        let mut progress = vec![Progress::default(); parcel.progress.len()];
        refused.iter().for_each(|&(index, refused)| progress[index] = refused);
        let entries = Arc::clone(&parcel.entries);
        let parcel = Parcel { job_id: parcel.job_id.clone(), first: parcel.first, entries, progress };
        let segment = self.parked.encode(&parcel);
        if let Err(error) = self.parked.add(&segment) {
            self.tally.dropped.store(true, SeqCst);
            self.tally.fail(error);
        }
        if self.refusals == 0 {
            tracing::warn!("{reason}");
        }
        self.refusals += refused.len() as u64;
        if counted {
            self.count_failed(refused.iter().filter(|(_, before)| !before.failed).count() as u64, reason);
        }
    }

    fn count_failed(&self, count: u64, reason: &str) {
        self.tally.collect_failed.add(count);
        let failed = self.tally.collect_failed.get();
        if self.purpose != Purpose::Drain && self.settings.max_failed.is_some_and(|max| failed >= max) {
            let why = format!(
                "{failed} entries could not be stored, reaching dirty-data.max-collect-failed-rows; {reason}"
            );
            self.tally.fail(Error::stopped(ErrorKind::CollectFailed, "max-collect-failed-rows", why));
        }
    }

    /// Waits until the spool is empty, or every collector that is owed something has been given up on.
    pub fn drain(&mut self) {
        loop {
            self.catch_up();
            match self.next_try(self.owed()) {
                None => return,
                next_try => self.sleep_until(next_try),
            }
        }
    }

    pub fn close(mut self) {
        self.drain();
        const HINT: &str = "`dirtygate drain JOB` delivers them";
        let waiting: usize = self.waiting.iter().map(|waiting| waiting.entries).sum();
        if waiting > 0 {
            tracing::warn!(
                "{waiting} entries are pending in {}; the next run or {HINT}",
                self.spool.folder.display()
            );
        }
        if self.refusals > 0 {
            tracing::warn!(
                "{} refused entries are parked in {}; {HINT}",
                self.refusals,
                self.parked.folder.display()
            );
        }
        let closed: Vec<_> = self.lanes.iter_mut().filter_map(|lane| lane.close().err()).collect();
        closed.into_iter().chain(self.damage).for_each(|error| self.tally.fail(error));
    }
}

/// A collector's reason may quote the entry, so it is not shown for one with masked values.
fn shown_reason(why: &str, entries: &Entries, index: usize) -> String {
    let entry = entries.get(index);
    let masked = entry.display_data != entry.dirty_data;
    if masked { "(the reason is hidden by a mask)".into() } else { crate::secret::hide(why).into_owned() }
}
