//! A report over a million entries, beside the run that made them.

use dirtygate_tests::orders::Orders;

use crate::measure::{Bench, Contender};
use crate::orders::dirtygate;
use crate::table::Row;

pub fn run(bench: &Bench) -> Vec<Row> {
    let (sandbox, orders) = (bench.sandbox(), Orders::csv(bench.scaled(1_000_000), 1.0));
    let (spoiled, clean) = (orders.set_up(&sandbox), orders.clean());
    let report = Contender::dirtygate(
        "report",
        &["report", "job.toml", "--html", "report.html", "--summary", "summary.json"],
    )
    .check(|| assert_eq!(sandbox.json_lines("summary.json")[0]["dirty"], orders.rows));
    let [run, report] = bench.race(&sandbox, [dirtygate(&sandbox, &[], &spoiled, &clean), report]);
    let (workload, page) =
        (format!("Report over {} entries", orders.rows), sandbox.bytes("report.html").len());
    let ours = format!("a page of {} kB", page / 1000);
    vec![
        Row::overhead(&workload, report, ("the run", run), 200.0),
        Row::memory(&workload, report, 128.0),
        Row {
            workload,
            ours,
            peer: String::new(),
            ratio: None,
            target: "under 2 MB".into(),
            met: page < 2_000_000,
        },
    ]
}
