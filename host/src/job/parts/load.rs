//! One attempt at loading one part. It reads, checks and writes on one thread, since a task has one core.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use dirtygate_collect::limits::{Limits, Meter, Share};
use dirtygate_collect::stamp::Id;
use dirtygate_collect::state::StateDir;
use dirtygate_collect::{Manager, Run};
use dirtygate_connector::{
    Beginning, Delivery, Edition, Layout, Occasion, Outputs, Progress, ProgressStore, Purpose, Reader,
    ReaderOptions, Settled, Watch, Writer,
};
use dirtygate_record::error::{Error, ErrorKind, Result};
use dirtygate_record::{Batch, Position};

use super::messages::{Answer, Brief, LoadTask};
use super::part_id;
use super::totals::PartProgress;
use crate::job::settle::Settler;
use crate::job::throttle::Throttle;
use crate::job::{Job, LayoutBuilder, Plan, Snapshot};

/// How long another attempt at the same part is left to it, before this one tries again.
const GIVING_WAY: Duration = Duration::from_secs(1);

/// The most that a part's row keeps of refused entries, since each commit writes it anew.
const MAX_PARKED_BYTES: usize = 4 << 20;

pub(super) struct PartLoad<'a> {
    pub job: &'a Job,
    pub brief: &'a Brief,
    pub task: &'a LoadTask,
    pub may_repeat: bool,
    pub watch: &'a Arc<Watch>,
}

/// Only notes the peak. A part commits once its entries are stored, which the [`Settler`] doesn't wait for.
struct PeakNotes {
    limits: Limits,
    /// As the peak counts.
    share: Share,
    peak: Rc<Cell<Option<Share>>>,
}

impl ProgressStore for PeakNotes {
    fn is_due(&self, _: &Progress, _: Duration) -> bool {
        false
    }

    fn save(&mut self, _: Occasion, _: &Progress, _: Outputs) -> Result {
        Ok(())
    }

    fn commit(&mut self, _: Settled, _: &mut Progress, _: Outputs) -> Result {
        Ok(())
    }

    fn advance(&mut self, Settled { len, dirty, .. }: Settled) {
        self.peak.set(self.limits.peak_share(self.peak.get(), self.share, len, dirty));
        self.share = (self.share.0 + dirty.len() as u64, self.share.1 + len as u64);
    }
}

/// Fails unless each entry so far is in its collectors or parked: the spool is lost with the executor.
fn deliver(manager: &Manager) -> Result {
    let flushed = manager.flush();
    manager.make_durable()?;
    if manager.counts().pending > 0 {
        flushed?;
        return Err(Error::failed("entries are still on their way to a collector"));
    }
    Ok(())
}

impl PartLoad<'_> {
    pub fn run(&self, answer: &mut Answer) -> Result {
        let snapshot = self.brief.snapshot.unpack(self.job)?;
        match self.job.writer.clone()?.delivery() {
            Delivery::AsTheyCome => self.load_table(&snapshot, &mut answer.progress),
            _ => self.load_draft(&snapshot, answer),
        }
    }

    fn load_draft(&self, snapshot: &Snapshot, answer: &mut Answer) -> Result {
        let mut settings = self.job.writer.clone()?;
        let draft =
            format!("{}{}-{}", Brief::drafts(&self.brief.mark), self.task.piece, Id::random().as_str());
        if !settings.discards() {
            settings = settings.for_draft(&draft)?;
        }
        let writer = settings.open(Purpose::Run, self.watch)?;
        let mut writer = self.load(writer, snapshot, self.may_repeat, &mut answer.progress)?;
        writer.sync()?;
        writer.finish()?;
        answer.draft = Some(draft);
        Ok(())
    }

    /// Opens the writer, with the part's row as that is now.
    fn hold_row(&self) -> Result<(Box<dyn Writer>, PartProgress)> {
        let mut writer = self.job.writer.clone()?.open(Purpose::Run, self.watch)?;
        let rows = writer.part_rows().expect("the driver has asked");
        let stored = rows.hold(&part_id(&self.brief.job_id, self.task.piece))?;
        Ok((writer, PartProgress::from_json(&stored)?))
    }

    /// Goes on from the part's row, and again if that has moved without this attempt.
    fn load_table(&self, snapshot: &Snapshot, progress: &mut PartProgress) -> Result {
        let mut may_repeat = self.may_repeat;
        loop {
            let writer;
            (writer, *progress) = self.hold_row()?;
            let error = match self.load(writer, snapshot, may_repeat, progress) {
                Err(error) if error.kind() == ErrorKind::Failed => error,
                loaded => return loaded.map(drop),
            };
            if !self.hold_row().is_ok_and(|(_, now)| now.counts.read > progress.counts.read) {
                return Err(error);
            }
            std::thread::sleep(GIVING_WAY);
            may_repeat = true;
        }
    }

    fn open_reader(&self, records_done: u64) -> Result<Box<dyn Reader>> {
        let Self { job, brief, task, watch, .. } = *self;
        let inputs = &[task.input.find(job)?];
        let declared = &job.validator.declared();
        let options = ReaderOptions { inputs, declared, edition: Edition::LATEST, watch, is_dry: false };
        let settings = job.reader.clone()?;
        let reading = settings.part_reading().expect("the driver has asked");
        let mut reader = reading.open_part(&options, &brief.first_input.find(job)?, task.part)?;
        reader.resume_after(&Position {
            record: task.part.records_before + records_done,
            ..Position::default()
        })?;
        Ok(reader)
    }

    /// Loads the records that `progress` doesn't cover. For a table that says what is committed, however this ends.
    fn load(
        &self,
        mut writer: Box<dyn Writer>,
        snapshot: &Snapshot,
        may_repeat: bool,
        progress: &mut PartProgress,
    ) -> Result<Box<dyn Writer>> {
        let Self { job, brief, task, .. } = *self;
        let mut reader = self.open_reader(progress.counts.read)?;
        let run = Run { job_id: brief.job_id.clone(), may_repeat, ..job.new_run() };
        let state = StateDir::lock(&job.state_dir)?;
        let manager = &Manager::start(&job.dirty, job.dirty.select()?, run.clone(), Some(state))?;
        let limits = job.dirty.limits.clone();
        let read = task.read_before + progress.counts.read;
        let dirty = task.dirty_before + progress.counts.dirty;
        manager.with_meter(|meter| *meter = Meter::new(limits.clone(), read, dirty, 0));

        writer.prepare(Beginning::Continued)?;
        let layout =
            LayoutBuilder::new(job, writer.target()).for_reader(task.columns.as_deref(), &mut *reader)?;
        let is_table = writer.part_rows().is_some();
        let peak = Rc::new(Cell::new(progress.peak));
        let notes = PeakNotes { limits, share: (progress.counts.dirty, read), peak: Rc::clone(&peak) };
        let plan = Plan::new(job, run, &brief.writer_name);
        let settler = Settler::new(manager, writer, Box::new(notes), plan, Progress::default());
        let mut loading =
            Loading { job, settler, layout, snapshot, is_table, peak, before: progress.clone(), progress };

        let settled = loading.settle_all(&mut *reader, Throttle::new(job.rate, self.watch));
        let delivered = deliver(manager);
        let closed = manager.shut_down();
        if !is_table {
            *loading.progress = loading.so_far()?;
        }
        delivered.and(settled).and(closed)?;
        Ok(loading.settler.writer)
    }
}

/// An attempt whose two ends are open.
struct Loading<'a> {
    job: &'a Job,
    settler: Settler<'a>,
    layout: Option<Arc<Layout>>,
    snapshot: &'a Snapshot,
    is_table: bool,
    peak: Rc<Cell<Option<Share>>>,
    /// What earlier attempts have committed.
    before: PartProgress,
    progress: &'a mut PartProgress,
}

impl Loading<'_> {
    fn settle_all(&mut self, reader: &mut dyn Reader, mut throttle: Throttle) -> Result {
        if let Some(layout) = &self.layout {
            self.settler.begin(layout)?;
        }
        self.settler.check_earlier_counts()?;
        while let Some(batch) = reader.next_batch()? {
            for (piece, cost) in throttle.split(batch) {
                throttle.wait(&piece, cost, || Ok(()))?;
                let mut rest = Some(piece);
                while let Some(batch) = rest {
                    rest = self.settle(batch)?;
                }
            }
        }
        self.settler.begin_if_empty()
    }

    /// Returns the records that the check has left for another call.
    fn settle(&mut self, batch: Batch) -> Result<Option<Batch>> {
        let mut checked = self.settler.plan.check(batch, self.layout.clone(), self.snapshot);
        let rest = checked.rest.take();
        let settled = self.settler.settle(checked).and_then(|()| self.settler.catch_up());
        if self.is_table && settled.as_ref().err().is_none_or(|stop| stop.kind() == ErrorKind::Limit) {
            self.commit()?;
        }
        settled?;
        self.settler.writer.tick()?;
        self.settler.manager.health()?;
        Ok(rest)
    }

    /// A batch whose refused entries stop the job is not committed, so that a resume offers them again.
    fn commit(&mut self) -> Result {
        deliver(self.settler.manager)?;
        self.settler.manager.health()?;
        let now = self.so_far()?;
        if now.parked.iter().map(String::len).sum::<usize>() > MAX_PARKED_BYTES {
            let why = "a collector has refused over 3 MiB of one part's entries, which is all that its progress can keep";
            return Err(Error::new(ErrorKind::CollectFailed, why));
        }
        self.settler.writer.commit(&now.to_json())?;
        *self.progress = now;
        Ok(())
    }

    fn so_far(&self) -> Result<PartProgress> {
        let tally = &self.settler.manager.tally;
        let mut now = PartProgress { peak: self.peak.get(), ..self.before.clone() };
        now.add(tally.counts(), &tally.groups(), &tally.warnings.lock());
        now.add_parked(&self.job.state_dir)?;
        Ok(now)
    }
}
