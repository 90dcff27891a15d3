//! `prune`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use dirtygate_tests::{Invocation, MysqlServer, Sandbox, read_entries};

use super::{ANY_AMOUNT, account, command, edit, history, reported, use_collector};
use crate::durability::{on_disk, run_until_step};
use crate::{COLUMNS, ISOLATED, records};

const FATES: [&str; 5] = ["dirty", "resolved", "dismissed", "superseded", "missing"];

fn prune<'a>(sandbox: &'a Sandbox, flags: &[&str]) -> Invocation<'a> {
    command(sandbox, "prune", &["--older-than", "0s"]).args(flags)
}

fn new_job() -> Sandbox {
    Sandbox::with_job(COLUMNS, "id,amount\n1,bad\n,1\nx,1\n")
}

/// Leaves one entry unresolved, one resolved, one dismissed, and three superseded.
fn give_each_fate(sandbox: &Sandbox) {
    sandbox.run(&[]).ok();
    sandbox.run(&[]).ok();
    command(sandbox, "replay", &[]).set(&[ANY_AMOUNT]).run().exits(5);
    command(sandbox, "dismiss", &["--code", "null"]).run().ok();
    assert_eq!(reported(sandbox, FATES), [1, 1, 1, 3, 0]);
}

/// How many lines of the ledger say that an entry is resolved or dismissed.
fn closed_in_ledger(sandbox: &Sandbox) -> usize {
    let files = fs::read_dir(sandbox.path(".dirtygate/job/ledger")).unwrap().map(|file| file.unwrap().path());
    let text: String =
        files.filter(|path| path.extension().unwrap() == "log").map(|path| sandbox.read(path)).collect();
    text.lines().filter(|line| line.starts_with("resolved ") || line.starts_with("dismissed ")).count()
}

#[test]
fn closed_entries_go_by_their_age_and_are_not_missed() {
    for settings in [&[][..], &[ISOLATED]] {
        let sandbox = new_job();
        give_each_fate(&sandbox);
        let runs = history(&sandbox);
        command(&sandbox, "prune", &["--older-than", "30d", "--unresolved"])
            .run()
            .ok()
            .says(&["pruned 0 entries"]);
        prune(&sandbox, &["--dry-run"]).run().ok().says(&["would prune 5 entries"]);
        assert_eq!(sandbox.entries().len(), 6);

        prune(&sandbox, &[]).set(settings).run().ok().says(&["pruned 5 entries; 1 as old"]);
        assert_eq!((reported(&sandbox, FATES), closed_in_ledger(&sandbox)), ([1, 0, 0, 0, 0], 0));
        assert_eq!((sandbox.entries().len(), history(&sandbox)), (1, runs));
        command(&sandbox, "replay", &[]).set(&[ANY_AMOUNT]).run().exits(5).counts(0, 1);

        // What is lost in another way is still missed.
        let kept = sandbox.read("dirty.csv");
        fs::remove_file(sandbox.path("dirty.csv")).unwrap();
        assert_eq!(reported(&sandbox, ["missing"]), [1]);
        sandbox.write("dirty.csv", kept);
        prune(&sandbox, &["--unresolved"]).run().ok();
        assert_eq!((reported(&sandbox, FATES), sandbox.entries().len()), ([0; 5], 0));
    }
}

#[test]
fn a_restored_backup_brings_no_pruned_entry_back() {
    let sandbox = new_job();
    give_each_fate(&sandbox);
    let backup = sandbox.read("dirty.csv");
    for (flags, left) in [(&[][..], 1), (&["--unresolved"], 0)] {
        prune(&sandbox, flags).run().ok();
        sandbox.write("dirty.csv", &backup);
        assert_eq!(reported(&sandbox, FATES), [left, 0, 0, 0, 0]);
        command(&sandbox, "replay", &[]).set(&[ANY_AMOUNT]).run().counts(0, left);
        command(&sandbox, "prune", &["--older-than", "30d"]).run().ok();
        assert_eq!(sandbox.entries().len() as u64, left);
    }
}

#[test]
fn a_span_that_could_mean_months_is_refused() {
    let sandbox = new_job();
    for span in ["6m", "6M", "soon", "-3d", "30"] {
        command(&sandbox, "prune", &[&format!("--older-than={span}")]).run().exits(2).says(&["--older-than"]);
    }
}

#[test]
fn all_else_in_the_file_stays_byte_for_byte() {
    let sandbox = Sandbox::with_job(COLUMNS, "id,amount\n1,\"two\r\nlines\"\nx,1\n3,bad\n");
    sandbox.run(&["name=other", "writer.path=other.csv"]).ok();
    sandbox.run(&[]).ok();
    command(&sandbox, "dismiss", &["--field", "amount"]).run().ok();
    let rows = sandbox.rows("dirty.csv");
    let save = |kept: &[usize]| {
        let mut builder = csv::WriterBuilder::new();
        let mut writer =
            builder.delimiter(b';').terminator(csv::Terminator::CRLF).flexible(true).from_writer(Vec::new());
        for &at in kept {
            writer.write_record(rows[at].iter().chain([&format!("note {at}")])).unwrap();
            if at == 5 {
                writer.write_record(["typed by hand"]).unwrap();
            }
        }
        [b"\xef\xbb\xbf".to_vec(), writer.into_inner().unwrap()].concat()
    };
    sandbox.write("shared/entries.csv", save(&[0, 1, 2, 3, 4, 5, 6]));
    fs::set_permissions(sandbox.path("shared/entries.csv"), fs::Permissions::from_mode(0o640)).unwrap();
    fs::remove_file(sandbox.path("dirty.csv")).unwrap();
    symlink("shared/entries.csv", sandbox.path("dirty.csv")).unwrap();

    prune(&sandbox, &[]).run().ok();
    assert_eq!(sandbox.read("shared/entries.csv").as_bytes(), save(&[0, 1, 2, 3, 5]));
    assert!(sandbox.path("dirty.csv").is_symlink());
    assert_eq!(sandbox.path("dirty.csv").metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_kill_at_any_step_loses_nothing_and_brings_nothing_back() {
    let before = new_job();
    edit(&before, "job.toml", "max-rows = -1", "max-rows = -1\ncsv.max-bytes = 1100");
    give_each_fate(&before);
    assert!(before.exists("dirty.1.csv"));
    for step in 1.. {
        let sandbox = Sandbox::new();
        sandbox.copy(before.dir(), ".");
        if !run_until_step(&sandbox, prune(&sandbox, &[]), step).killed {
            return assert!(step > 15, "only {step} steps");
        }
        assert_eq!(reported(&sandbox, ["dirty", "missing"]), [1, 0], "step {step}");
        prune(&sandbox, &[]).run().ok();
        assert_eq!(
            (reported(&sandbox, FATES), closed_in_ledger(&sandbox)),
            ([1, 0, 0, 0, 0], 0),
            "step {step}"
        );
        assert!(!sandbox.exists("dirty.1.csv") || read_entries(&sandbox.path("dirty.1.csv")).is_empty());
    }
}

#[test]
fn a_killed_prune_of_unresolved_entries_does_not_decide_for_the_next() {
    let sandbox = new_job();
    give_each_fate(&sandbox);
    let mut first =
        on_disk(&sandbox, prune(&sandbox, &["--unresolved"]), &[("DISK_STALL", "dirty.csv.part")]).spawn();
    first.until("it deletes", |_| sandbox.exists("stalled"));
    first.kill();
    prune(&sandbox, &[]).run().ok();
    assert_eq!(reported(&sandbox, FATES), [1, 0, 0, 0, 0]);
}

#[test]
fn a_job_that_runs_beside_it_loses_no_entry() {
    let sandbox = Sandbox::with_limits(COLUMNS, "max-rows = -1\nbatch-size = 1\ncsv.max-bytes = 20000", "");
    let mut job = sandbox.job().set(&["reader.path=-"]).stdin("id,amount\n").spawn();
    let mut pruned = 0;
    for round in 1..=8 {
        job.send("x,1\n".repeat(40));
        job.until("the entries are stored", |_| reported(&sandbox, ["dirty"]) == [40 * (round - 1) + 40]);
        command(&sandbox, "dismiss", &["--field", "id"]).run().ok();
        job.send("1,bad\n".repeat(40));
        pruned += prune(&sandbox, &[]).run().ok().summary().dirty;
        job.until("the entries are stored", |_| reported(&sandbox, ["dirty"]) == [40 * round]);
    }
    job.finish().ok().counts(0, 640);
    assert_eq!((pruned, reported(&sandbox, FATES)), (320, [320, 0, 0, 0, 0]));
}

#[test]
fn an_entry_that_a_resumed_run_makes_again_stays_closed() {
    let sandbox = Sandbox::with_job(COLUMNS, records(&format!("x{}", ".".repeat(60_000))));
    let settings = ["checkpoint-interval=1h", "dirty-data.batch-size=1"];
    let faults = [("DISK_WAIT", "clean.csv"), ("DISK_WAIT_FROM", "100")];
    let mut job = on_disk(&sandbox, sandbox.job().set(&settings), &faults).spawn();
    job.until("the entry is stored", |_| sandbox.exists("waiting") && reported(&sandbox, ["dirty"]) == [1]);
    job.kill();
    command(&sandbox, "dismiss", &["--all"]).run().ok();
    prune(&sandbox, &[]).run().ok();
    assert!(sandbox.entries().is_empty());
    sandbox.job().args(&["--resume"]).run().ok();
    assert_eq!(reported(&sandbox, FATES), [0, 0, 1, 0, 0]);
    prune(&sandbox, &[]).run().ok();
    assert_eq!((reported(&sandbox, FATES), closed_in_ledger(&sandbox)), ([0; 5], 0));
}

#[test]
fn it_says_what_a_collector_that_cannot_delete_has_kept() {
    for other in ["log", "lossy"] {
        let sandbox = new_job();
        sandbox.compile_lossy("none", "../home/.local/share/dirtygate/dirty-data-collector/lossy.so", &[]);
        use_collector(&sandbox, &format!("csv,{other}"), "");
        give_each_fate(&sandbox);
        let left = format!("collector \"{other}\" can't delete, so 5 entries are left in it");
        prune(&sandbox, &[]).run().ok().says(&[&left]);
        assert_eq!((reported(&sandbox, FATES), closed_in_ledger(&sandbox)), ([1, 0, 0, 0, 0], 2));
        if other == "lossy" {
            edit(&sandbox, "job.toml", "csv,lossy", "lossy");
            assert_eq!(reported(&sandbox, FATES), [1, 1, 1, 3, 0]);
        }
    }
}

#[test]
fn a_collector_that_only_says_it_has_deleted_is_found_out() {
    let sandbox = new_job();
    sandbox.compile_lossy("deletes-none", "plugins/lossy.so", &[]);
    use_collector(&sandbox, "lossy", "dir = 'plugins'");
    give_each_fate(&sandbox);
    prune(&sandbox, &[]).run().exits(1).says(&["still has 5"]);
    assert_eq!(reported(&sandbox, FATES), [1, 1, 1, 3, 0]);
}

#[test]
fn a_table_is_pruned_and_an_outage_keeps_the_ledger() {
    let mut server = MysqlServer::start();
    let sandbox = new_job();
    use_collector(&sandbox, "csv,mysql", &account(&server, "jdbc."));
    sandbox.run(&["name=JOB", "writer.path=other.csv", "dirty-data.output-type=mysql"]).ok();
    give_each_fate(&sandbox);
    server.kill();
    prune(&sandbox, &[]).run().exits(1).says(&["mysql"]);
    assert_eq!(closed_in_ledger(&sandbox), 2);
    server.restart();
    prune(&sandbox, &[]).run().ok();
    let mut names: Vec<_> =
        server.entries("chunjun_dirty_data").into_iter().map(|entry| entry.job_name).collect();
    names.sort();
    assert_eq!(names, ["JOB", "JOB", "JOB", "job"]);
    assert_eq!((sandbox.entries().len(), closed_in_ledger(&sandbox)), (1, 0));
}
