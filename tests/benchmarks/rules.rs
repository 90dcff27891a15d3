//! Orders under two checks, a unique key and a reference, beside DuckDB; and ten times as many in bounded memory.

use std::fs::File;
use std::io::{BufRead, BufReader};

use dirtygate_tests::Sandbox;
use dirtygate_tests::orders::{COLUMNS, Orders};

use crate::measure::{Bench, Contender, Figures, remove};
use crate::orders::duckdb_version;
use crate::table::Row;

const SMALL_ORDER: &str = "quantity * amount < 190000";
const PAID_IF_OLD: &str = "paid or ordered_at >= '2024-01-03'";
/// The orders' customers are numbered from 0 to 99,999.
const CUSTOMERS: std::ops::Range<u32> = 300..100_300;
/// Every so many orders, one has the id of an order that is half as far into the file.
const REPEAT_EVERY: u64 = 300;
/// Two ways to keep the first of each key. Marking the few others is quicker than a window over whole rows.
const BY_WINDOW: &str = "UPDATE orders SET fault = 'one_id' WHERE rowid IN (SELECT rowid FROM orders \
    WHERE fault IS NULL QUALIFY row_number() OVER (PARTITION BY order_id ORDER BY rowid) > 1)";
const BY_GROUP: &str = "UPDATE orders SET fault = 'one_id' FROM (SELECT order_id AS id, min(rowid) AS first \
    FROM orders WHERE fault IS NULL GROUP BY order_id HAVING count(*) > 1) WHERE order_id = id AND orders.rowid > first";

/// Writes the job and its files, and returns the numbers of the records that are dirty, worked out one by one.
fn set_up(sandbox: &Sandbox, rows: u64) -> Vec<u64> {
    Orders::csv(0, 0.0).set_up(sandbox);
    let rules = format!(
        "\n[rules]\nsmall_order = \"{SMALL_ORDER}\"\npaid_if_old = \"{PAID_IF_OLD}\"\none_id = {{ unique = 'order_id' }}\n\
         known = {{ columns = 'email', references = {{ path = 'customers.csv' }} }}\n"
    );
    sandbox.write("job.toml", sandbox.read("job.toml") + &rules);
    let customers: String = CUSTOMERS.map(|number| format!("user{number}@example.com\n")).collect();
    sandbox.write("customers.csv", format!("email\n{customers}"));

    let mut is_taken = vec![false; rows as usize + 1];
    let mut dirty = Vec::new();
    Orders::csv(rows, 0.01).write_altered(&sandbox.path("orders.csv"), |number, cells, is_spoiled| {
        let id = if number.is_multiple_of(REPEAT_EVERY) && !is_spoiled { number / 2 } else { number };
        if id != number {
            cells[0] = id.to_string();
        }
        if is_spoiled || breaks_a_rule(cells) || std::mem::replace(&mut is_taken[id as usize], true) {
            dirty.push(number);
        }
    });
    dirty
}

fn breaks_a_rule([_, _, email, quantity, amount, ordered_at, paid, _]: &[String; 8]) -> bool {
    let cents = quantity.parse::<u64>().unwrap() * amount.replace('.', "").parse::<u64>().unwrap();
    let customer = email.trim_matches(|character: char| !character.is_ascii_digit()).parse().unwrap();
    cents >= 190_000 * 100
        || paid == "false" && ordered_at.as_str() < "2024-01-03"
        || !CUSTOMERS.contains(&customer)
}

/// A note's second line doesn't start with a digit.
fn rows_in(sandbox: &Sandbox, name: &str) -> u64 {
    let lines = BufReader::new(File::open(sandbox.path(name)).unwrap()).split(b'\n');
    lines.filter(|line| line.as_ref().unwrap().first().is_some_and(u8::is_ascii_digit)).count() as u64
}

fn dirtygate<'a>(sandbox: &'a Sandbox, rows: u64, dirty: &'a [u64]) -> Contender<'a> {
    Contender::dirtygate("dirtygate", &["run", "job.toml"])
        .before(move || remove(sandbox, &["clean.csv", "dirty.csv", ".dirtygate"]))
        .check(move || {
            let found: Vec<u64> = sandbox.entries().iter().filter_map(|entry| entry.record_no).collect();
            assert!(found == dirty, "dirtygate's {} records are not the {} dirty", found.len(), dirty.len());
            assert_eq!(rows_in(sandbox, "clean.csv"), rows - dirty.len() as u64);
        })
}

/// Each order that parses, with the first check or reference that it breaks.
fn checked_orders() -> String {
    let columns = COLUMNS.map(|(name, kind)| format!("{name}: '{kind}'")).join(", ");
    format!(
        "CREATE TABLE orders AS SELECT *, CASE WHEN NOT ({SMALL_ORDER}) THEN 'small_order' \
           WHEN NOT ({PAID_IF_OLD}) THEN 'paid_if_old' \
           WHEN email NOT IN (SELECT email FROM read_csv('customers.csv', header = true)) THEN 'known' END AS fault \
         FROM read_csv('orders.csv', header = true, auto_detect = false, delim = ',', quote = '\"', escape = '\"', \
           store_rejects = true, columns = {{{columns}}})"
    )
}

/// `find_repeats` marks the orders whose id an earlier clean one has.
fn duckdb<'a>(sandbox: &'a Sandbox, find_repeats: &str, rows: u64, dirty: &'a [u64]) -> Contender<'a> {
    let sql = format!(
        "{}; {find_repeats}; \
         COPY (SELECT * EXCLUDE fault FROM orders WHERE fault IS NULL) TO 'duck-clean.csv'; \
         COPY (FROM orders WHERE fault IS NOT NULL) TO 'duck-dirty.csv'; \
         COPY reject_errors TO 'duck-rejects.csv';",
        checked_orders()
    );
    Contender::new("duckdb", &["duckdb", "-c", &sql])
        .before(move || remove(sandbox, &["duck-clean.csv", "duck-dirty.csv", "duck-rejects.csv"]))
        .check(move || {
            let found = sandbox.rows("duck-dirty.csv").len() + sandbox.rows("duck-rejects.csv").len() - 2;
            assert_eq!((found, rows_in(sandbox, "duck-clean.csv")), (dirty.len(), rows - dirty.len() as u64));
        })
}

pub fn run(bench: &Bench) -> Vec<Row> {
    let (sandbox, rows) = (bench.sandbox(), bench.scaled(3_000_000));
    let dirty = set_up(&sandbox, rows);
    let [by_window, by_group] = [BY_WINDOW, BY_GROUP].map(|sql| duckdb(&sandbox, sql, rows, &dirty));
    let [ours, by_window, by_group] =
        bench.race(&sandbox, [dirtygate(&sandbox, rows, &dirty), by_window, by_group]);
    let workload = format!("Orders under four rules, {rows} rows, {} dirty", dirty.len());
    vec![
        Row::speed(&workload, ours, (&format!("{}, by a window", duckdb_version()), by_window), 4.0),
        Row::speed(&workload, ours, (&format!("{}, by a group", duckdb_version()), by_group), 4.0),
        Row::memory(&workload, ours, 256.0 + 64.0),
    ]
}

/// The keys of the larger job outgrow the default `rules-memory`.
pub fn tenfold(bench: &Bench) -> Vec<Row> {
    let [small, large] = [3_000_000, 30_000_000].map(|rows| {
        let (sandbox, rows) = (bench.sandbox(), bench.scaled(rows));
        let dirty = set_up(&sandbox, rows);
        let [figures] = bench.race(&sandbox, [dirtygate(&sandbox, rows, &dirty)]);
        figures
    });
    let workload = format!("Orders under four rules, {} rows", bench.scaled(30_000_000));
    let scaled = Figures { seconds: 10.0 * small.seconds, ..small };
    vec![
        Row::slowdown(&workload, large, ("ten runs of a tenth", scaled), 5.0),
        Row::memory(&workload, large, 256.0 + 64.0),
    ]
}
