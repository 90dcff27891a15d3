//! The same three million orders in the shapes that users bring, each beside the same work in DuckDB.

use std::cell::RefCell;
use std::fs::File;
use std::process::Command;

use csv::{QuoteStyle, Terminator, WriterBuilder};
use dirtygate_tests::orders::Orders;
use dirtygate_tests::{Sandbox, succeed};
use flate2::Compression;
use flate2::write::GzEncoder;

use crate::measure::{Bench, Contender, Figures, median, remove};
use crate::orders::{DuckJob, check_entries, duckdb, duckdb_version};
use crate::python::Workload;
use crate::table::Row;

/// The plain orders, from which a shape is made.
struct Shape {
    sandbox: Sandbox,
    orders: Orders,
    spoiled: Vec<u64>,
}

impl Shape {
    fn new(bench: &Bench) -> Self {
        let (sandbox, orders) = (bench.sandbox(), Orders::csv(bench.scaled(3_000_000), 0.01));
        Self { spoiled: orders.set_up(&sandbox), sandbox, orders }
    }

    /// Writes the orders again, with `change` made to each, and with `\r\n` as spreadsheets do.
    fn rewrite(self, dialect: &mut WriterBuilder, change: impl Fn(&mut [String])) -> Self {
        std::fs::rename(self.sandbox.path("orders.csv"), self.sandbox.path("plain.csv")).unwrap();
        let mut plain = csv::Reader::from_path(self.sandbox.path("plain.csv")).unwrap();
        let mut out =
            dialect.terminator(Terminator::CRLF).from_path(self.sandbox.path("orders.csv")).unwrap();
        out.write_record(plain.headers().unwrap()).unwrap();
        for record in plain.records() {
            let mut cells: Vec<String> = record.unwrap().iter().map(String::from).collect();
            change(&mut cells);
            out.write_record(cells).unwrap();
        }
        out.flush().unwrap();
        remove(&self.sandbox, &["plain.csv"]);
        self
    }

    /// Gives the job's `column` these `keys` in place of its bare type.
    fn declare(self, column: &str, keys: &str) -> Self {
        let job = self.sandbox.read("job.toml");
        let old = job.lines().find(|line| line.starts_with(&format!("{column} = "))).unwrap();
        self.sandbox.write("job.toml", job.replace(old, &format!("{column} = {{ {keys} }}")));
        self
    }

    /// The output must be `clean`, byte for byte.
    fn race(&self, bench: &Bench, name: &str, job: DuckJob, clean: &[u8], times: f64) -> Vec<Row> {
        let Self { sandbox, spoiled, .. } = self;
        let ours = dirtygate(sandbox, job).check(|| {
            check_entries(sandbox, spoiled);
            assert!(
                sandbox.bytes(format!("clean.{}", job.extension)) == clean,
                "dirtygate's clean output is wrong"
            );
        });
        let [ours, peer] = bench.race(sandbox, [ours, duckdb(sandbox, job, spoiled)]);
        let workload = format!("Orders, {name}, {} rows, {} dirty", self.orders.rows, spoiled.len());
        vec![
            Row::speed(&workload, ours, (&duckdb_version(), peer), times),
            Row::memory(&workload, ours, 64.0),
        ]
    }

    fn race_to_csv(&self, bench: &Bench, name: &str, job: DuckJob, times: f64) -> Vec<Row> {
        self.race(bench, name, job, &self.orders.clean(), times)
    }
}

fn dirtygate(sandbox: &Sandbox, job: DuckJob) -> Contender<'_> {
    let output = format!("clean.{}", job.extension);
    let [input_key, output_key] = [format!("reader.path={}", job.input), format!("writer.path={output}")];
    Contender::dirtygate("dirtygate", &["run", "job.toml", "-D", &input_key, "-D", &output_key])
        .before(move || remove(sandbox, &[&output, "dirty.csv", ".dirtygate"]))
}

pub fn plain(bench: &Bench) -> Vec<Row> {
    Shape::new(bench).race_to_csv(bench, "plain", DuckJob::PLAIN, 6.0)
}

pub fn quoted(bench: &Bench) -> Vec<Row> {
    let shape = Shape::new(bench).rewrite(WriterBuilder::new().quote_style(QuoteStyle::Always), |_| {});
    shape.race_to_csv(bench, "all quoted", DuckJob::PLAIN, 4.0)
}

pub fn tabs(bench: &Bench) -> Vec<Row> {
    let shape = Shape::new(bench).rewrite(WriterBuilder::new().delimiter(b'\t'), |_| {});
    shape.race_to_csv(bench, "with tabs", DuckJob { options: r"delim = '\t'", ..DuckJob::PLAIN }, 4.0)
}

pub fn european(bench: &Bench) -> Vec<Row> {
    let shape = Shape::new(bench).rewrite(WriterBuilder::new().delimiter(b';'), |cells| {
        cells[4] = cells[4].replace('.', ",");
        let time = &cells[5];
        cells[5] = format!("{}.{}.{}{}", &time[8..10], &time[5..7], &time[..4], &time[10..]);
    });
    let options = "delim = ';', decimal_separator = ',', timestampformat = '%d.%m.%Y %H:%M:%S'";
    shape.declare("ordered_at", "type = 'timestamp', format = '%d.%m.%Y %H:%M:%S'").race_to_csv(
        bench,
        "with decimal commas and day-first dates",
        DuckJob { options, ..DuckJob::PLAIN },
        4.0,
    )
}

pub fn constrained(bench: &Bench) -> Vec<Row> {
    let shape = Shape::new(bench)
        .declare("email", "type = 'varchar(120) not null', pattern = '[^@ ]+@[^@ ]+'")
        .declare("quantity", "type = 'int', min = 1")
        .declare("amount", "type = 'decimal(10,2)', min = 0, max = 100000")
        .declare("ordered_at", "type = 'timestamp', min = 2020-01-01T00:00:00");
    let condition = "length(email) <= 120 AND regexp_full_match(email, '[^@ ]+@[^@ ]+') AND quantity >= 1 \
                     AND amount BETWEEN 0 AND 100000 AND ordered_at >= '2020-01-01'";
    shape.race_to_csv(bench, "with a pattern and bounds", DuckJob { condition, ..DuckJob::PLAIN }, 4.0)
}

pub fn gzip(bench: &Bench) -> Vec<Row> {
    let shape = Shape::new(bench);
    // This library's level 2 is what `gzip -1` does.
    let mut packed =
        GzEncoder::new(File::create(shape.sandbox.path("orders.csv.gz")).unwrap(), Compression::new(2));
    std::io::copy(&mut shape.sandbox.bytes("orders.csv").as_slice(), &mut packed).unwrap();
    packed.finish().unwrap();
    shape.race_to_csv(bench, "in gzip", DuckJob { input: "orders.csv.gz", ..DuckJob::PLAIN }, 3.5)
}

pub fn to_json(bench: &Bench) -> Vec<Row> {
    let shape = Shape::new(bench);
    let clean = Orders::json_lines(shape.orders.rows, shape.orders.dirty_share).clean();
    shape.race(bench, "to JSON Lines", DuckJob { extension: "jsonl", ..DuckJob::PLAIN }, &clean, 4.0)
}

pub fn to_parquet(bench: &Bench) -> Vec<Row> {
    let Shape { sandbox, orders, spoiled } = Shape::new(bench);
    let python = Workload::of(sandbox, orders.rows, &spoiled);
    let sandbox = &python.sandbox;
    let job = DuckJob { extension: "parquet", ..DuckJob::PLAIN };
    let polars_times = RefCell::new(Vec::new());
    let ours = dirtygate(sandbox, job).check(|| {
        check_entries(sandbox, &spoiled);
        // It times itself, so it can't be a contender. It takes its turns here.
        polars_times.borrow_mut().extend(python.times("frames.py", &["dataframely", "to-parquet"]));
    });
    let [ours, peer] = bench.race(sandbox, [ours, duckdb(sandbox, job, &spoiled)]);
    let polars = Figures { seconds: median(polars_times.take().split_off(1)), mebibytes: 0.0 };

    let [own_rows, peer_rows] = ["clean.parquet", "duck-clean.parquet"].map(|file| {
        let query = format!("SELECT count(*), sum(hash(orders)) FROM '{file}' orders");
        succeed(Command::new("duckdb").args(["-csv", "-c", &query]).current_dir(sandbox.dir()))
    });
    assert_eq!(own_rows, peer_rows, "the two files have other rows");
    let [own_size, peer_size] = ["clean.parquet", "duck-clean.parquet"]
        .map(|file| sandbox.path(file).metadata().unwrap().len() as f64 / 1e6);
    let workload = format!("Orders, to Parquet, {} rows, {} dirty", orders.rows, spoiled.len());
    vec![
        Row::speed(&workload, ours, (&duckdb_version(), peer), 2.0),
        Row::speed(&workload, ours, ("Polars with dataframely", polars), 3.0),
        Row::memory(&workload, ours, 128.0),
        Row {
            workload,
            ours: format!("{own_size:.1} MB ({:.2} times the size)", own_size / peer_size),
            peer: format!("DuckDB: {peer_size:.1} MB"),
            ratio: None,
            target: "at most 1.1 times the size".into(),
            met: own_size <= 1.1 * peer_size,
        },
    ]
}
