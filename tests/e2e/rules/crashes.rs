//! `unique`, held to a plain model across kills, threads and full disks, with hardly any memory.

use std::collections::HashMap;
use std::fs;

use dirtygate_seeded::seed;
use dirtygate_tests::{Run, Sandbox};
use fastrand::Rng;

use super::job;
use crate::durability::kills::kill_often;
use crate::durability::on_disk;
use crate::fixing::edit;
use crate::tables::{end, server};

const COLUMNS: &str =
    "n = 'int'\nid = { type = 'bigint', unique = true }\nshop = 'text'\nsku = 'decimal'\nnote = 'text'";
const RULES: &str =
    "pair = { unique = ['shop', 'sku'] }\nshop = { unique = 'shop', severity = 'warn' }\nsmall = 'sku < 39'";
/// About a thousand keys.
const LITTLE_MEMORY: &str = "rules-memory=32KiB";

/// A job, and what a model that takes one record at a time makes of its input.
struct Model {
    sandbox: Sandbox,
    clean: Vec<u64>,
    /// Each dirty record's number, and the lines of those that it repeats.
    dirty: Vec<(u64, Vec<u64>)>,
    warned: u64,
}

impl Model {
    fn new(rows: u64) -> Self {
        let mut rng = Rng::with_seed(seed());
        let mut input = String::from("n,id,shop,sku,note\n");
        let (mut ids, mut pairs, mut shops) = (HashMap::new(), HashMap::new(), HashMap::new());
        let (mut clean, mut dirty, mut warned) = (Vec::new(), Vec::new(), 0);
        for number in 1..=rows {
            let id = (rng.u8(..20) > 0).then(|| rng.u64(..5 * rows));
            let (shop, sku) = (rng.u64(..rows / 5), rng.u8(..40));
            let is_spoiled = rng.u8(..30) == 0;
            let id_text = id.map_or(String::new(), |id| format!("{}{id}", ["", "", "0"][rng.usize(..3)]));
            let n = if is_spoiled { "x".into() } else { number.to_string() };
            input += &format!(
                "{n},{id_text},s{shop},{sku}{},{}\n",
                ["", ".0"][rng.usize(..2)],
                "a note ".repeat(8)
            );

            let repeated: Vec<u64> = [id.and_then(|id| ids.get(&id)), pairs.get(&(shop, sku))]
                .into_iter()
                .flatten()
                .copied()
                .collect();
            if is_spoiled || sku >= 39 || !repeated.is_empty() {
                dirty.push((number, repeated));
                continue;
            }
            clean.push(number);
            ids.extend(id.map(|id| (id, number + 1)));
            pairs.insert((shop, sku), number + 1);
            warned += u64::from(shops.insert(shop, ()).is_some());
        }
        let sandbox = job(COLUMNS, RULES, input);
        sandbox.write("job.toml", format!("name = 'orders'\n{}", sandbox.read("job.toml")));
        Self { sandbox, clean, dirty, warned }
    }

    #[track_caller]
    fn assert_agrees(&self, run: Run, written: Vec<u64>) {
        let run = run.ok().counts(self.clean.len() as u64, self.dirty.len() as u64);
        assert_eq!((run.summary().warned, run.summary().warnings["shop"]), (self.warned, self.warned));
        assert!(written == self.clean, "the clean rows differ");
        let found = self.sandbox.entries().into_iter().map(|entry| {
            let places =
                entry.error_message.split("; ").filter_map(|fault| fault.split_once("of in.csv line "));
            (entry.record_no.unwrap(), places.map(|(_, line)| line.parse().unwrap()).collect::<Vec<u64>>())
        });
        assert!(found.eq(self.dirty.iter().cloned()), "the entries differ");
        fs::remove_file(self.sandbox.path("dirty.csv")).unwrap();
    }

    #[track_caller]
    fn assert_file_agrees(&self, run: Run) {
        let run = run.ok();
        self.assert_agrees(
            run,
            self.sandbox.rows("clean.csv")[1..].iter().map(|row| row[0].parse().unwrap()).collect(),
        );
    }
}

#[test]
fn threads_and_memory_change_nothing() {
    let model = Model::new(40_000);
    for settings in [
        &["threads=1"][..],
        &["threads=8"],
        &["threads=1", LITTLE_MEMORY],
        &["threads=5", "rules-memory=1MiB"],
    ] {
        model.assert_file_agrees(model.sandbox.run(settings));
    }
    let counts = (model.clean.len() as u64, model.dirty.len() as u64);
    model
        .sandbox
        .dirtygate(&["check", "job.toml"])
        .set(&[LITTLE_MEMORY])
        .run()
        .exits(3)
        .counts(counts.0, counts.1);
    model.sandbox.job().args(&["--dry-run"]).set(&[LITTLE_MEMORY]).run().ok().counts(counts.0, counts.1);
}

#[test]
fn a_killed_job_into_a_file_agrees_with_the_model() {
    let model = Model::new(15_000);
    kill_often(&model.sandbox, &[LITTLE_MEMORY], |run| model.assert_file_agrees(run));
}

#[test]
fn a_killed_job_into_a_table_agrees_with_the_model() {
    let server =
        server(&[], &["CREATE TABLE dst (n INT, id BIGINT, shop TEXT, sku DECIMAL(5,1), note TEXT)"]);
    let model = Model::new(12_000);
    edit(&model.sandbox, "job.toml", "path = 'clean.csv'", &end(&server, "dst"));
    kill_often(&model.sandbox, &[LITTLE_MEMORY], |run| {
        model.assert_agrees(run, server.query("SELECT n FROM dst ORDER BY n"));
        server.execute("DELETE FROM dst");
    });
}

#[test]
fn a_full_disk_under_the_keys_fails_the_job_and_is_resumed() {
    let model = Model::new(15_000);
    // A file with no name shows as `#INODE`.
    for (files, room) in [("unique-keys", "0"), ("unique-keys", "150000"), ("orders/#", "600000")] {
        let resume =
            || model.sandbox.job().args(&["--resume"]).set(&[LITTLE_MEMORY, "checkpoint-interval=1ms"]);
        on_disk(&model.sandbox, resume(), &[("DISK_FULL", files), ("DISK_ROOM", room)])
            .run()
            .exits(1)
            .says(&["No space left"]);
        model.assert_file_agrees(resume().run());
        fs::remove_dir_all(model.sandbox.path(".dirtygate")).unwrap();
    }
}

#[test]
fn keys_are_synced_before_the_checkpoint_that_covers_them() {
    let model = Model::new(15_000);
    let log = model.sandbox.home().join("log");
    let job = model.sandbox.job().set(&["checkpoint-interval=1ms"]);
    model.assert_file_agrees(on_disk(&model.sandbox, job, &[("DISK_LOG", log.to_str().unwrap())]).run());
    let (mut is_synced, mut writes) = (true, 0);
    for (call, path) in fs::read_to_string(log).unwrap().lines().map(|line| line.split_once(' ').unwrap()) {
        if path.ends_with(".keys") {
            is_synced = call == "sync";
            writes += u32::from(call == "write");
        }
        assert!(is_synced || !path.ends_with("checkpoint.json"), "a checkpoint came before its keys");
    }
    assert!(writes > 2);
}

#[test]
fn memory_stays_within_its_bound_as_the_keys_grow() {
    let [few, many] = [100_000, 1_200_000].map(|rows| {
        let ids: String = (0..rows)
            .map(|id| format!("a key of some forty bytes, number {id}\n").replace(',', ""))
            .collect();
        let sandbox =
            job("id = { unique = true, references = { path = 'in.csv' } }", "", format!("id\n{ids}"));
        let script = "command time -f %M -o peak dirtygate run job.toml -D rules-memory=8MiB -D threads=2";
        sandbox.shell(script).run().ok().says(&[&format!("{rows} written")]);
        sandbox.read("peak").trim().parse::<u64>().unwrap()
    });
    assert!(many < few + (16 << 10), "{few} KiB grew to {many} KiB");
}
