//! Settling, held to a model that takes one record at a time: however the input is cut into batches, the
//! run stops at the same record, and its progress covers exactly what is settled.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use dirtygate_collect::{Manager, Run, Settings};
use dirtygate_connector::{Layout, Progress, Refusal, Rows, Target, TextEncoder, Writer};
use dirtygate_record::error::{Error, ErrorKind, Result};
use dirtygate_record::section::{Section, Value};
use dirtygate_record::{Batch, Record, Shape, Syntax};
use parking_lot::Mutex;
use proptest::prelude::*;

use super::checkpoint::Checkpoint;
use super::fingerprint::Fingerprint;
use super::progress::{CheckpointFile, WriterTransaction};
use super::settle::Settler;
use super::work::Plan;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Clean,
    Dirty,
    Refused,
}

/// What follows a batch.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Then {
    GoOn,
    Resume,
    /// Its write or its commit fails, and the run is resumed.
    FailWrite,
    FailCommit,
}

#[derive(Clone, Copy, Debug)]
struct Limits {
    rows: usize,
    consecutive: usize,
    percent: usize,
    sample: usize,
}

impl Limits {
    /// The number of the record that stops the job.
    fn stop(self, fates: &[Fate]) -> Option<usize> {
        (1..=fates.len()).find(|&read| {
            let dirty = fates[..read].iter().filter(|&&fate| fate != Fate::Clean).count();
            dirty >= self.rows
                || consecutive(&fates[..read]) >= self.consecutive
                || read >= self.sample && dirty * 100 > self.percent * read
        })
    }

    fn settings(self) -> Settings {
        let mut section = Section::default();
        let keys = ["max-rows", "max-consecutive-rows", "max-percentage", "min-sample"];
        for (key, value) in keys.into_iter().zip([self.rows, self.consecutive, self.percent, self.sample]) {
            section.set(key, Value::Text(value.to_string()), Path::new(""));
        }
        Settings::read(section, Default::default(), None).unwrap()
    }
}

fn consecutive(fates: &[Fate]) -> usize {
    fates.iter().rev().take_while(|&&fate| fate != Fate::Clean).count()
}

#[derive(Default)]
struct Table {
    fault: Option<Then>,
    sent: Vec<usize>,
    rows: Vec<usize>,
    progress: Progress,
    /// With more than 0 it is like a topic, which foresees its refusals.
    max_rows_ahead: usize,
    ahead: VecDeque<Vec<u8>>,
}

struct TableWriter(Arc<Mutex<Table>>);

impl Writer for TableWriter {
    fn target(&self) -> Arc<dyn Target> {
        Arc::new(TextEncoder(Syntax::JsonLines))
    }

    fn may_refuse(&self) -> bool {
        true
    }

    fn max_rows_ahead(&self) -> usize {
        self.0.lock().max_rows_ahead
    }

    fn send_ahead(&mut self, rows: Rows) -> bool {
        let takes_all = !String::from_utf8_lossy(rows.bytes()).contains("refuse");
        self.0.lock().ahead.extend(takes_all.then(|| rows.bytes().to_vec()));
        takes_all
    }

    fn write(&mut self, rows: Rows) -> Result<Vec<Refusal>> {
        let mut table = self.0.lock();
        assert!(
            table.ahead.pop_front().is_none_or(|oldest| oldest == rows.bytes()),
            "rows have overtaken others"
        );
        let mut refusals = Vec::new();
        table.sent.clear();
        for row in 0..rows.ends.len() {
            let json: serde_json::Value = serde_json::from_slice(rows.slice(row..row + 1)).unwrap();
            match json["take"].as_u64() {
                Some(number) => table.sent.push(number as usize),
                None => refusals.push(Refusal {
                    row,
                    slot: None,
                    message: "no".into(),
                    without_values: "no".into(),
                }),
            }
        }
        if table.fault == Some(Then::FailWrite) { Err(Error::failed("down")) } else { Ok(refusals) }
    }

    fn commit(&mut self, progress: &str) -> Result {
        let table = &mut *self.0.lock();
        if table.fault == Some(Then::FailCommit) {
            return Err(Error::failed("down"));
        }
        table.rows.append(&mut table.sent);
        table.progress = Progress::from_json(progress)?;
        Ok(())
    }
}

fn batch(fates: &[Fate], after: usize) -> Batch {
    let mut batch = Batch::default();
    for (number, fate) in (after as u64 + 1..).zip(fates) {
        let start = batch.bytes.len() as u32;
        batch.bytes.extend(
            match fate {
                Fate::Clean => format!("{{\"take\":{number}}}"),
                Fate::Refused => "{\"refuse\":1}".into(),
                Fate::Dirty => "{".into(),
            }
            .bytes(),
        );
        batch.records.push(Record { span: start..batch.bytes.len() as u32, number, ..Record::default() });
        batch.bytes.push(b'\n');
    }
    batch
}

fn layout() -> Arc<Layout> {
    Arc::new(Layout::bind(Shape::open(&[]), Default::default(), &TextEncoder(Syntax::JsonLines)).unwrap())
}

/// For a run that goes on from the table's progress.
fn manager(table: &Arc<Mutex<Table>>, limits: Limits) -> Manager {
    let Progress { counts, consecutive, .. } = table.lock().progress;
    let run = Run { before: counts, consecutive, ..Run::new("model") };
    Manager::start(&limits.settings(), Vec::new(), run, None).unwrap()
}

fn settler<'a>(table: &Arc<Mutex<Table>>, manager: &'a Manager) -> Settler<'a> {
    let checkpoint =
        Checkpoint::new(manager.job_id(), Fingerprint { input: Vec::new(), writer: String::new() });
    let store = WriterTransaction(CheckpointFile { checkpoint, state_dir: None, interval: Duration::ZERO });
    let plan = Plan {
        run: Run::new("model"),
        validator: Arc::default(),
        rules: Arc::default(),
        id_seed: String::new(),
        writer_name: String::new(),
        omits_typed_rows: false,
    };
    let progress = table.lock().progress.clone();
    Settler::new(manager, Box::new(TableWriter(Arc::clone(table))), Box::new(store), plan, progress)
}

/// Runs the job in batches of `len` records. Returns the rows, how many records were read, and whether a limit stopped it.
fn run_ahead(fates: &[Fate], limits: Limits, len: usize, max_rows_ahead: usize) -> (Vec<usize>, u64, bool) {
    let table = Arc::new(Mutex::new(Table { max_rows_ahead, ..Table::default() }));
    let manager = &manager(&table, limits);
    let mut settler = settler(&table, manager);
    let settled = fates.chunks(len).enumerate().try_for_each(|(index, fates)| {
        settler.settle(settler.plan.check(batch(fates, index * len), Some(layout()), &Default::default()))
    });
    let has_stopped = settled.and(settler.catch_up()).is_err();
    let table = table.lock();
    assert!(table.ahead.is_empty(), "rows were sent, and are not counted");
    (table.rows.clone(), manager.counts().read, has_stopped)
}

/// Runs the job to its end, checking the progress after each batch. Returns the record that it stopped at.
fn run(fates: &[Fate], limits: Limits, steps: &[(usize, Then)]) -> Option<usize> {
    let table = Arc::<Mutex<Table>>::default();
    let layout = layout();
    let mut steps = steps.iter().copied();
    loop {
        let manager = &manager(&table, limits);
        let mut settler = settler(&table, manager);
        let position = |progress: &Progress| progress.position.as_ref().map_or(0, |at| at.record as usize);
        loop {
            let at = position(&settler.progress);
            let (len, then) = steps.next().unwrap_or((7, Then::GoOn));
            if at == fates.len() {
                return None;
            }
            table.lock().fault = Some(then);
            let batch = batch(&fates[at..fates.len().min(at + len)], at);
            let settled =
                settler.settle(settler.plan.check(batch, Some(Arc::clone(&layout)), &Default::default()));

            let table = table.lock();
            let progress = &settler.progress;
            let at = position(progress);
            let counts = progress.counts;
            let clean: Vec<_> = (1..=at).filter(|number| fates[number - 1] == Fate::Clean).collect();
            assert_eq!((&table.rows, table.progress.to_json()), (&clean, progress.to_json()));
            let counted = [counts.read, counts.written, counts.dirty, progress.consecutive];
            assert_eq!(
                counted.map(|count| count as usize),
                [at, clean.len(), at - clean.len(), consecutive(&fates[..at])]
            );
            assert!(manager.counts().collected >= counts.dirty, "a commit came before its entries");
            match settled {
                Err(error) if error.kind() == ErrorKind::Limit => return Some(at),
                _ if then == Then::GoOn => settled.unwrap(),
                _ => break,
            }
        }
    }
}

fn limits() -> impl Strategy<Value = Limits> {
    (1..30usize, 1..8usize, 10..100usize, 0..60usize)
        .prop_map(|(rows, consecutive, percent, sample)| Limits { rows, consecutive, percent, sample })
}

fn steps() -> impl Strategy<Value = Vec<(usize, Then)>> {
    let then = vec![Then::GoOn, Then::GoOn, Then::GoOn, Then::Resume, Then::FailWrite, Then::FailCommit];
    prop::collection::vec((1..=7usize, prop::sample::select(then)), 0..20)
}

fn fates(others: &[Fate]) -> impl Strategy<Value = Vec<Fate>> + use<> {
    prop::collection::vec(prop::sample::select([&[Fate::Clean; 3], others].concat()), 0..60)
}

proptest! {
    #![proptest_config(dirtygate_seeded::cases(256))]

    #[test]
    fn any_batching_stops_at_the_same_record(fates in fates(&[Fate::Dirty]), limits in limits(), steps in steps()) {
        prop_assert_eq!(run(&fates, limits, &steps), limits.stop(&fates));
    }

    #[test]
    fn sending_ahead_stops_at_the_same_record_with_the_same_rows(
        fates in fates(&[Fate::Dirty, Fate::Dirty, Fate::Clean, Fate::Refused]),
        limits in limits(),
        (len, max_rows_ahead) in (1..6usize, 1..40usize),
    ) {
        prop_assert_eq!(run_ahead(&fates, limits, len, max_rows_ahead), run_ahead(&fates, limits, len, 0));
    }

    #[test]
    fn refusals_stop_the_run_at_most_a_batch_late(
        fates in fates(&[Fate::Dirty, Fate::Refused]), limits in limits(), steps in steps(),
    ) {
        match (run(&fates, limits, &steps), limits.stop(&fates)) {
            (Some(stopped), Some(due)) => prop_assert!((due..due + 7).contains(&stopped)),
            (stopped, due) => prop_assert_eq!(stopped, due),
        }
    }
}
