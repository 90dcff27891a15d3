//! Half a million orders that are all dirty: beside DuckDB and qsv, into the `mysql` collector, and into a program.

use std::process::Command;

use dirtygate_tests::orders::Orders;
use dirtygate_tests::{MysqlServer, succeed};
use serde_json::json;

use crate::measure::{Bench, Contender, remove};
use crate::orders::{DuckJob, dirtygate, duckdb, duckdb_version};
use crate::table::Row;

/// The nearest that JSON Schema comes to the columns. It can't see 30 February.
fn schema() -> serde_json::Value {
    json!({"$schema": "https://json-schema.org/draft/2020-12/schema", "type": "object", "properties": {
        "order_id": {"type": "integer"},
        "customer": {"type": "string"},
        "email": {"type": "string"},
        "quantity": {"type": "integer", "minimum": i32::MIN, "maximum": i32::MAX},
        "amount": {"type": "number"},
        "ordered_at": {"type": "string", "pattern": r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d$"},
        "paid": {"type": "string", "enum": ["true", "false"]},
        "note": {"type": ["string", "null"]},
    }})
}

pub fn run(bench: &Bench) -> Vec<Row> {
    let (sandbox, orders) = (&bench.sandbox(), Orders::csv(bench.scaled(500_000), 1.0));
    let (spoiled, clean) = (orders.set_up(sandbox), orders.clean());
    sandbox.write("schema.json", schema().to_string());
    let visible: Vec<_> =
        sandbox.rows("orders.csv").into_iter().filter(|row| !row[5].starts_with("2024-02-30")).collect();
    // It exits 1 when it has found invalid rows.
    let qsv = Contender::new("qsv", &["sh", "-c", "qsv validate orders.csv schema.json; test $? = 1"])
        .before(|| {
            remove(sandbox, &["orders.csv.valid", "orders.csv.invalid", "orders.csv.validation-errors.tsv"])
        })
        .check(|| {
            assert!(
                sandbox.rows("orders.csv.invalid") == visible,
                "qsv's records are not the spoiled ones that it can see"
            )
        });
    let [ours, duck, qsv] = bench.race(
        sandbox,
        [dirtygate(sandbox, &[], &spoiled, &clean), duckdb(sandbox, DuckJob::PLAIN, &spoiled), qsv],
    );
    let workload = format!("Storm, {} rows, all dirty", orders.rows);
    vec![
        Row::speed(&workload, ours, (&duckdb_version(), duck), 8.0),
        Row::speed(&workload, ours, (&qsv_version(), qsv), 2.5),
        Row::memory(&workload, ours, 64.0),
    ]
}

pub fn qsv_version() -> String {
    succeed(Command::new("qsv").arg("--version")).split('-').next().unwrap_or_default().into()
}

/// The program is what `plugin new --lang python` makes.
pub fn into_program(bench: &Bench) -> Vec<Row> {
    let (sandbox, orders) = (&bench.sandbox(), Orders::csv(bench.scaled(500_000), 1.0));
    let (spoiled, clean) = (orders.set_up(sandbox), orders.clean());
    sandbox.dirtygate(&["plugin", "new", "lines", "--lang", "python"]).run().ok();
    let args = ["run", "job.toml", "-D", "dirty-data.dir=.", "-D", "dirty-data.output-type=lines"];
    let program = Contender::dirtygate("program", &args)
        .before(|| remove(sandbox, &["clean.csv", "lines.jsonl", ".dirtygate"]))
        .check(|| {
            let record_no =
                |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["record_no"].as_u64();
            let lines = sandbox.read("lines.jsonl");
            assert!(lines.lines().filter_map(record_no).eq(spoiled.iter().copied()), "the entries are wrong");
        });
    let [ours, csv] = bench.race(sandbox, [program, dirtygate(sandbox, &[], &spoiled, &clean)]);
    let workload = format!("Storm, {} entries into a Python program", orders.rows);
    vec![Row::slowdown(&workload, ours, ("the csv collector", csv), 5.0), Row::memory(&workload, ours, 64.0)]
}

pub fn into_mysql(bench: &Bench) -> Vec<Row> {
    let server = &MysqlServer::start_with(&["--local-infile=1", "--innodb-buffer-pool-size=512M"]);
    let (sandbox, orders) = (&bench.sandbox(), Orders::csv(bench.scaled(500_000), 1.0));
    orders.set_up(sandbox);
    let settings = server.settings("dirty-data.jdbc");
    let defines = settings
        .iter()
        .map(String::as_str)
        .chain(["dirty-data.output-type=mysql"])
        .flat_map(|setting| ["-D", setting]);
    let args = Vec::from_iter(["run", "job.toml"].into_iter().chain(defines));
    // A first run makes the table, and the entries that `LOAD DATA` is given.
    sandbox.dirtygate(&args).run().ok();
    let (port, password) = (format!("-P{}", server.port), format!("-p{}", MysqlServer::PASSWORD));
    let client = [
        "mariadb",
        "--no-defaults",
        "--local-infile",
        "--default-character-set=utf8mb4",
        "-h127.0.0.1",
        &port,
        &password,
        "-u",
        MysqlServer::USERNAME,
        MysqlServer::DATABASE,
    ];
    let dump = succeed(Command::new(client[0]).args(&client[1..]).args([
        "-N",
        "-B",
        "-e",
        "SELECT * FROM chunjun_dirty_data",
    ]));
    sandbox.write("entries.tsv", dump.replace("\tNULL\t", "\t\\N\t"));
    let load = [
        &client[..],
        &["-e", "LOAD DATA LOCAL INFILE 'entries.tsv' INTO TABLE chunjun_dirty_data CHARACTER SET utf8mb4"],
    ]
    .concat();
    let empty = || server.execute("TRUNCATE chunjun_dirty_data");
    let check = || {
        assert_eq!(
            server.query::<u64>("SELECT COUNT(DISTINCT record_no) FROM chunjun_dirty_data"),
            [orders.rows]
        )
    };
    let [ours, peer] = bench.race(
        sandbox,
        [Contender::dirtygate("dirtygate", &args), Contender::new("LOAD DATA", &load)]
            .map(|one| one.before(empty).check(check)),
    );
    vec![Row::speed(
        &format!("Storm, {} entries into the mysql collector", orders.rows),
        ours,
        ("LOAD DATA", peer),
        0.8,
    )]
}
