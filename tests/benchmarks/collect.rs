//! `DirtyManager::collect`, through a library that does nothing.

use std::time::Instant;

use dirtygate::DirtyManager;
use dirtygate_tests::root;

use crate::measure::Bench;
use crate::table::Row;

pub fn run(bench: &Bench) -> Vec<Row> {
    let (sandbox, count) = (bench.sandbox(), bench.scaled(5_000_000));
    let include = format!("-I{}", root().join("plugin-api/include").display());
    sandbox.compile(root().join("tests/benchmarks/nothing.c"), "collectors/nothing.so", &[&include]);
    let rate = |_| {
        let builder = DirtyManager::builder("bench").set("output-type", "nothing").set("max-rows", -1);
        let manager = builder
            .set("dir", sandbox.path("collectors").display())
            .state_dir(sandbox.path("state"))
            .open()
            .unwrap();
        let (record, start) =
            ("17,Ivy Holt,user71@example.com,seven,34.50,2024-03-05 08:15:00,true,rush", Instant::now());
        (0..count)
            .try_for_each(|_| manager.collect(record, "invalid digit found in string", Some("quantity")))
            .unwrap();
        assert_eq!(manager.close().unwrap().collected, count);
        count as f64 / start.elapsed().as_secs_f64() / 1e6
    };
    let mut rates: Vec<f64> = (0..bench.runs).map(rate).collect();
    rates.sort_by(f64::total_cmp);
    let (rate, workload) = (
        rates[(rates.len() - 1) / 2],
        "`DirtyManager::collect` from one thread, to a library that does nothing".into(),
    );
    vec![Row {
        workload,
        ours: format!("{rate:.2} million/s"),
        peer: String::new(),
        ratio: None,
        target: "at least 3 million/s".into(),
        met: rate >= 3.0,
    }]
}
