//! Half a million orders, 1% of them dirty, from a workbook to CSV, beside `qsv excel`.

use dirtygate_tests::orders::Orders;

use crate::measure::{Bench, Contender, remove};
use crate::orders::dirtygate;
use crate::storm::qsv_version;
use crate::table::Row;

pub fn run(bench: &Bench) -> Vec<Row> {
    let (sandbox, orders) = (&bench.sandbox(), Orders::csv(bench.scaled(500_000), 0.01));
    let (spoiled, clean) = (orders.set_up(sandbox), orders.clean_of_workbook());
    sandbox.write("orders.xlsx", orders.workbook());
    let qsv = Contender::new("qsv", &["qsv", "excel", "--quiet", "--output", "qsv.csv", "orders.xlsx"])
        .before(|| remove(sandbox, &["qsv.csv"]))
        .check(|| assert_eq!(sandbox.rows("qsv.csv").len() as u64, orders.rows + 1));
    let ours = dirtygate(sandbox, &["-D", "reader.path=orders.xlsx"], &spoiled, &clean);
    let [ours, qsv] = bench.race(sandbox, [ours, qsv]);
    let workload = format!("Workbook, {} rows, {} dirty", orders.rows, spoiled.len());
    vec![Row::speed(&workload, ours, (&qsv_version(), qsv), 1.0), Row::memory(&workload, ours, 256.0)]
}
