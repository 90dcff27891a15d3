//! An input or an output that someone changes under a job, or between a stop and `--resume`.

use std::fs;

use dirtygate_tests::{Background, Sandbox};

use super::{Load, on_disk};
use crate::{COLUMNS, records};

const NOT_COVERED: [&str; 2] = ["clean.csv.part is not the output that the checkpoint covers", "--restart"];

fn stopped() -> Sandbox {
    let sandbox = Sandbox::with_job(COLUMNS, records("....x...."));
    sandbox.run(&["dirty-data.max-rows=1"]).stopped_by("max-rows");
    sandbox
}

#[test]
fn a_part_that_another_job_has_written_is_not_resumed() {
    let sandbox = stopped();
    sandbox.write("other.csv", records("........x.").replace("1.00", "2.00"));
    sandbox.run(&["name=other", "reader.path=other.csv", "dirty-data.max-rows=1"]).stopped_by("max-rows");
    sandbox.job().args(&["--resume"]).run().exits(2).says(&NOT_COVERED);
    assert!(!sandbox.exists("clean.csv"));
    sandbox.job().args(&["--restart"]).run().ok().counts(8, 1);
}

#[test]
fn an_edited_part_is_not_resumed_and_a_copied_one_is() {
    let sandbox = stopped();
    let part = sandbox.read("clean.csv.part");
    sandbox.write("clean.csv.part", part.replace("2,1.00", "2,9.00"));
    sandbox.job().args(&["--resume"]).run().exits(2).says(&NOT_COVERED);

    fs::remove_file(sandbox.path("clean.csv.part")).unwrap();
    sandbox.write("clean.csv.part", part);
    sandbox.job().args(&["--resume"]).run().ok().counts(8, 1);
}

/// A job that waits at its first write, with most of its input still to read.
fn held(load: &Load) -> Background {
    let mut job = on_disk(&load.sandbox, load.sandbox.job(), &[("DISK_WAIT", "clean.csv.part")]).spawn();
    job.until("it writes", |_| load.sandbox.exists("waiting"));
    job
}

#[test]
fn an_input_that_changes_while_it_is_read_fails_the_job() {
    let load = Load::new(400_000, 0.001);
    load.sandbox.shell("cp orders.csv whole").run().ok();
    for change in ["truncate -s 20000001 orders.csv", "cat whole > orders.csv", "echo 1,half >> orders.csv"] {
        load.sandbox.shell("rm -rf freed waiting; cp whole orders.csv").run().ok();
        let job = held(&load);
        load.sandbox.shell(&format!("{change} && touch freed")).run().ok();
        job.finish().exits(1).says(&["orders.csv", "changed while the job was reading it"]);
        assert!(!load.sandbox.exists("clean.csv"), "published after {change}");
    }
}

#[test]
fn an_input_that_is_renamed_over_is_read_to_its_end() {
    let load = Load::new(400_000, 0.001);
    let job = held(&load);
    load.sandbox.shell("echo new > new && mv new orders.csv && touch freed").run().ok();
    load.assert_whole(job.finish());
}

#[test]
fn a_part_that_changes_while_it_is_written_is_not_published() {
    for change in ["sed -i s/1.00/9.00/ clean.csv.part", "printf ID 1<> clean.csv.part", ": > clean.csv.part"]
    {
        let sandbox = Sandbox::with_job(COLUMNS, "");
        let mut job = sandbox.job().set(&["reader.path=-", "reader.type=csv"]).stdin(records("..")).spawn();
        job.until("two rows are written", |_| {
            sandbox.exists("clean.csv.part") && sandbox.read("clean.csv.part") == records("..")
        });
        // A file's time moves on only once in a tick of the kernel's clock.
        sandbox.shell(&format!("sleep 0.05; {change}")).run().ok();
        job.send("3,1.00\n");
        job.finish().exits(1).says(&["clean.csv.part", "another program has changed"]);
        assert!(!sandbox.exists("clean.csv"), "published after {change}");
    }
}
