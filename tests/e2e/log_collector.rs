//! The `log` collector, and the built-in `default`, which behaves the same.

use dirtygate_tests::{Sandbox, assert_has};

use crate::{COLUMNS, records, small_job};

const TYPES: [&str; 2] = ["dirty-data.output-type=log", "dirty-data.output-type=default"];

#[test]
fn a_logged_entry_has_its_position_its_reason_and_its_record() {
    for output_type in TYPES {
        let run = small_job().run(&[output_type]).ok();
        assert_has(run.logged()[0], &["in.csv line 3 record 2 [type]", "\"amount\"", "| 2,12.x0"]);
        assert_eq!((run.stdout.as_str(), run.summary().unrecoverable), ("", 0));
    }
}

#[test]
fn with_no_output_type_entries_are_logged() {
    let sandbox = small_job();
    sandbox.write("job.toml", sandbox.read("job.toml").replace("output-type = 'csv'", ""));
    assert_eq!(sandbox.run(&[]).ok().logged().len(), 2);
    assert!(!sandbox.exists("dirty.csv"));
}

#[test]
fn print_interval_samples_across_batches_and_the_rest_count_as_unrecoverable() {
    let sandbox = Sandbox::with_job(COLUMNS, records(&"x".repeat(10)));
    let cases: [(i32, &[u64]); 4] = [(3, &[3, 6, 9]), (11, &[]), (0, &[]), (-1, &[])];
    for output_type in TYPES {
        for (interval, printed) in cases {
            let interval = format!("dirty-data.log.print-interval={interval}");
            let run = sandbox
                .run(&[output_type, &interval, "dirty-data.batch-size=2"])
                .ok()
                .says(&["unrecoverable"]);
            let data: Vec<_> = run.logged().iter().map(|line| line.rsplit_once("| ").unwrap().1).collect();
            assert_eq!(data, printed.iter().map(|id| format!("{id},bad")).collect::<Vec<_>>());
            assert_eq!(
                (run.summary().collected, run.summary().unrecoverable),
                (10, 10 - printed.len() as u64)
            );
        }
    }
}

#[test]
fn an_entry_that_another_collector_kept_is_recoverable() {
    let run = small_job().run(&["dirty-data.output-type=log,csv", "dirty-data.log.print-interval=0"]).ok();
    assert_eq!((run.summary().collected, run.summary().unrecoverable), (2, 0));
}

#[test]
fn a_record_of_several_lines_is_logged_as_one() {
    for output_type in TYPES {
        let run = Sandbox::with_job(COLUMNS, "id,amount\n1,\"upper\nlower\"\n").run(&[output_type]).ok();
        assert_has(run.logged()[0].rsplit_once("| ").unwrap().1, &["upper", "lower"]);
    }
}

#[test]
fn an_entry_that_never_reached_the_log_is_unrecoverable() {
    for collector in ["default", "log"] {
        for isolation in ["none", "process"] {
            let keys = format!("-D dirty-data.output-type={collector} -D dirty-data.isolation={isolation}");
            for (level, errors) in [("error", "/dev/stderr"), ("info", "/dev/full")] {
                let sandbox = small_job();
                let script = format!("dirtygate run job.toml {keys} --summary \"$SUMMARY\" 2>>{errors}");
                let run = sandbox.shell(&script).env("DIRTYGATE_LOG", level).run().ok().counts(3, 2);
                assert_eq!(run.summary().unrecoverable, 2, "{run}");
                assert!(level != "error" || run.stderr.contains("2 entries are unrecoverable"), "{run}");
            }
        }
    }
}
