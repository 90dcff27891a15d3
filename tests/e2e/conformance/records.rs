//! The records that the cases send: orders, each with what must become of it.

use dirtygate_seeded::seed;
use dirtygate_tests::Sandbox;
use dirtygate_tests::orders::{COLUMNS, Orders};

/// An order's cells, in the order of `COLUMNS`. An empty one is null.
pub type Row = Vec<String>;

/// Where a row has its free text.
pub const NOTE: usize = 7;

/// Why a record is dirty.
#[derive(Clone, Copy)]
pub struct Fault {
    pub value: &'static str,
    pub field: &'static str,
    pub code: &'static str,
}

/// The ways in which `Orders` spoils a record.
const FAULTS: [Fault; 6] = [
    Fault { value: "B-42", field: "order_id", code: "type" },
    Fault { value: "seven", field: "quantity", code: "type" },
    Fault { value: "88888888888", field: "quantity", code: "range" },
    Fault { value: "34.y5", field: "amount", code: "type" },
    Fault { value: "2024-02-30 08:15:00", field: "ordered_at", code: "type" },
    Fault { value: "later", field: "paid", code: "type" },
];

#[derive(Clone, Copy)]
pub enum Kind {
    Clean,
    Spoiled(Fault),
    /// It passes the columns, and the job hands it to the writer's `make_odd`.
    Odd,
}

pub struct Record {
    pub row: Row,
    pub kind: Kind,
}

/// Seeded orders, of which about `dirty_share` are spoiled.
pub fn orders(count: u64, dirty_share: f64) -> Vec<Record> {
    let sandbox = Sandbox::new();
    Orders { seed: seed(), ..Orders::csv(count, dirty_share) }.write(&sandbox.path("orders.csv"));
    let mut records = Vec::new();
    for row in sandbox.rows("orders.csv").split_off(1) {
        let fault = FAULTS.into_iter().find(|fault| row.iter().any(|cell| cell == fault.value));
        records.push(Record { row, kind: fault.map_or(Kind::Clean, Kind::Spoiled) });
    }
    records
}

/// 30 MB of orders. That is more than a reader and its sockets hold, so a job that is held early on still
/// needs both of its ends.
pub fn long_orders() -> Vec<Record> {
    let mut records = orders(30_000, 0.1);
    for record in &mut records {
        record.row[NOTE] += &"n".repeat(900);
    }
    records
}

/// An order for each character of `pattern`: `.` is clean, `x` is spoiled and `o` is odd.
pub fn orders_like(pattern: &str) -> Vec<Record> {
    let count = pattern.len() as u64;
    let clean_and_spoiled = orders(count, 0.0).into_iter().zip(orders(count, 1.0));
    let mut records = Vec::new();
    for (mark, (clean, spoiled)) in pattern.chars().zip(clean_and_spoiled) {
        records.push(match mark {
            '.' => clean,
            'x' => spoiled,
            'o' => Record { kind: Kind::Odd, ..clean },
            _ => panic!("{pattern:?} has an unknown mark"),
        });
    }
    records
}

/// The number of a clean row's record.
pub fn order_id(row: &Row) -> u64 {
    row[0].parse().unwrap()
}

/// A row as CSV, with quotes only where they are needed, and no line end.
pub fn to_csv(row: &Row) -> String {
    let mut cells = Vec::new();
    for cell in row {
        if cell.contains([',', '"', '\n']) {
            cells.push(format!("\"{}\"", cell.replace('"', "\"\"")));
        } else {
            cells.push(cell.clone());
        }
    }
    cells.join(",")
}

/// The rows of a text, which must be byte for byte what `to_csv` gives, with a line end after each.
pub fn from_csv(text: &str) -> Vec<Row> {
    let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(text.as_bytes());
    let rows: Vec<Row> = reader.deserialize().map(Result::unwrap).collect();
    let expected: String = rows.iter().map(|row| to_csv(row) + "\n").collect();
    assert!(text == expected, "the CSV is torn, or not in its plainest form");
    rows
}

/// A row as a JSON object of strings and nulls.
pub fn to_json(row: &Row) -> String {
    let mut members = Vec::new();
    for ((name, _), cell) in COLUMNS.iter().zip(row) {
        let value = if cell.is_empty() { "null".into() } else { serde_json::to_string(cell).unwrap() };
        members.push(format!("\"{name}\":{value}"));
    }
    format!("{{{}}}", members.join(","))
}
