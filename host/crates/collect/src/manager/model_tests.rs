//! The dispatcher and its spool, held to a model: whatever fails and whenever the process dies, each
//! collector ends up with every entry that it doesn't refuse, in order, and sees one twice only in a flagged
//! batch.

use std::path::Path;
use std::sync::Arc;

use dirtygate_plugin_api::Entry;
use dirtygate_record::section::{Section, Value};
use parking_lot::Mutex;
use proptest::prelude::*;

use super::dispatcher::Dispatcher;
use super::lane::Lane;
use super::{Counts, Run, Settings, Tally};
use crate::plugin::{Entries, Failure, Instance, Outcome};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Health {
    #[default]
    Up,
    Down,
    /// Stores a batch, and then fails to say so.
    Mute,
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Accept(u64),
    Turn(usize, Health),
    Checkpoint,
    Kill,
}

#[derive(Default)]
struct Store {
    health: Health,
    refuses_sevens: bool,
    stored: Vec<u64>,
    unflagged_repeats: u64,
}

impl Instance for Arc<Mutex<Store>> {
    fn write(&mut self, entries: &Arc<Entries>, picked: &[u32], repeat: bool) -> Result<Outcome, Failure> {
        let mut store = self.lock();
        let mut outcome = Outcome::default();
        for (at, &index) in picked.iter().enumerate() {
            let number = entries.get(index as usize).record_no.unwrap();
            if store.health == Health::Down {
                continue;
            }
            if store.refuses_sevens && number % 7 == 6 {
                outcome.refused.push((at, "no".into()));
            } else if !store.stored.contains(&number) {
                store.stored.push(number);
            } else if !repeat {
                store.unflagged_repeats += 1;
            }
        }
        if store.health == Health::Up { Ok(outcome) } else { Err(Failure::Retry("down".into())) }
    }
}

fn start(stores: &[Arc<Mutex<Store>>], run: &Run, state_dir: &Path) -> (Dispatcher, Arc<Tally>) {
    let mut section = Section::default();
    for (key, value) in [("batch-size", "3"), ("max-collect-failed-rows", "-1")] {
        section.set(key, Value::Text(value.into()), state_dir);
    }
    let settings = Settings::read(section, Default::default(), None).unwrap();
    let tally = Arc::new(Tally::default());
    let lanes = stores.iter().cloned().enumerate();
    let lanes = lanes.map(|(index, store)| {
        Lane::new(index.to_string(), Box::new(move || Ok(Box::new(store.clone()))), &settings)
    });
    let dispatcher = Dispatcher::new(lanes.collect(), &settings, run, Some(state_dir), Arc::clone(&tally));
    (dispatcher.unwrap(), tally)
}

fn accept(dispatcher: &mut Dispatcher, tally: &Tally, count: u64) {
    let mut entries = Entries::default();
    for number in tally.dirty.get()..tally.dirty.get() + count {
        let mut entry = Entry::default();
        entry.record_no = Some(number);
        entries.push(&entry);
    }
    tally.dirty.add(count);
    dispatcher.accept(entries);
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let health = prop::sample::select(vec![Health::Up, Health::Down, Health::Mute]);
    let turn = (0..2usize, health).prop_map(|(store, health)| Step::Turn(store, health));
    prop::collection::vec(
        prop_oneof![3 => (1..9u64).prop_map(Step::Accept), 2 => turn, 1 => Just(Step::Checkpoint), 1 => Just(Step::Kill)],
        0..24,
    )
}

proptest! {
    #![proptest_config(dirtygate_seeded::cases(100))]

    #[test]
    fn every_entry_arrives_once_and_in_order(steps in steps(), refuses_sevens in any::<bool>()) {
        let state_dir = tempfile::tempdir().unwrap();
        let stores = [Store::default(), Store { refuses_sevens, ..Store::default() }].map(|store| Arc::new(Mutex::new(store)));
        let mut run = Run::new("model");
        let mut most = 0;
        let (mut dispatcher, mut tally) = start(&stores, &run, state_dir.path());
        for step in steps {
            match step {
                Step::Accept(count) => accept(&mut dispatcher, &tally, count),
                Step::Turn(store, health) => stores[store].lock().health = health,
                // `accept` returning is the ack, so a checkpoint may cover all that was accepted.
                Step::Checkpoint => run.before = tally.counts(),
                Step::Kill => {
                    run.may_repeat = true;
                    (dispatcher, tally) = start(&stores, &run, state_dir.path());
                }
            }
            most = most.max(tally.dirty.get());
        }
        for store in &stores {
            store.lock().health = Health::Up;
        }
        accept(&mut dispatcher, &tally, most + 1 - tally.dirty.get());
        dispatcher.close();

        let all: Vec<u64> = (0..=most).collect();
        let taken: Vec<u64> = (0..=most).filter(|number| !refuses_sevens || number % 7 != 6).collect();
        let dirty = all.len() as u64;
        let collected = taken.len() as u64;
        prop_assert_eq!(tally.counts(), Counts { read: dirty, dirty, collected, collect_failed: dirty - collected, ..Counts::default() });
        for (store, expected) in stores.iter().zip([all, taken]) {
            let store = store.lock();
            prop_assert_eq!((&store.stored, store.unflagged_repeats), (&expected, 0));
        }
        prop_assert_eq!(std::fs::read_dir(state_dir.path().join("spool")).map_or(0, Iterator::count), 0);
    }
}
