//! The orders workload: eight typed columns with quotes, line breaks and Chinese text, and a share of the
//! records spoiled in one field.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use fastrand::Rng;

use crate::Sandbox;

/// The columns' names and types.
pub const COLUMNS: [(&str, &str); 8] = [
    ("order_id", "bigint"),
    ("customer", "text"),
    ("email", "text"),
    ("quantity", "int"),
    ("amount", "decimal(10,2)"),
    ("ordered_at", "timestamp"),
    ("paid", "boolean"),
    ("note", "text"),
];

const CUSTOMERS: [&str; 8] =
    ["Ivy Holt", "王芳", "Inês Varão", "Nils Berg", "刘洋", "Noor Rahman", "Hana Sato", "Sam Boyd"];
const NOTES: [&str; 8] = [
    "",
    "rush",
    "back entrance, after five",
    "请轻放",
    "marked \"heavy\"",
    "collect from shop",
    "gate\nfour",
    "second order",
];
/// A column's index, and a value that doesn't fit it.
const SPOILERS: [(usize, &str); 6] =
    [(0, "B-42"), (3, "seven"), (3, "88888888888"), (4, "34.y5"), (5, "2024-02-30 08:15:00"), (6, "later")];

/// How the records are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// With a header, and quotes only where they are needed.
    Csv,
    /// With numbers, booleans and null as JSON has them.
    JsonLines,
}

/// A file of orders. The same values always give the same records, in either format. A clean record's
/// `order_id` is its record number.
#[derive(Clone, Copy, Debug)]
pub struct Orders {
    /// How many records.
    pub rows: u64,
    /// The chance that a record is spoiled, from 0 to 1.
    pub dirty_share: f64,
    /// Picks the values, and the records to spoil.
    pub seed: u64,
    /// How they are written.
    pub format: Format,
}

impl Orders {
    /// Orders as CSV.
    pub fn csv(rows: u64, dirty_share: f64) -> Self {
        Self { rows, dirty_share, seed: 1, format: Format::Csv }
    }

    /// Orders as JSON Lines.
    pub fn json_lines(rows: u64, dirty_share: f64) -> Self {
        Self { format: Format::JsonLines, ..Self::csv(rows, dirty_share) }
    }

    /// Writes `orders.EXT` and a `job.toml` that takes it to `clean.EXT` and `dirty.csv` with no limit,
    /// where `EXT` is `csv` or `jsonl`. Returns the numbers of the spoiled records.
    pub fn set_up(&self, sandbox: &Sandbox) -> Vec<u64> {
        let extension = if self.format == Format::Csv { "csv" } else { "jsonl" };
        let columns = COLUMNS.map(|(name, kind)| format!("{name} = '{kind}'\n")).concat();
        let job = format!(
            "name = 'orders'\n\n[reader]\npath = 'orders.{extension}'\n\n[columns]\n{columns}\n\
             [writer]\npath = 'clean.{extension}'\n\n[dirty-data]\noutput-type = 'csv'\nmax-rows = -1\n"
        );
        sandbox.write("job.toml", job);
        self.write(&sandbox.path(format!("orders.{extension}")))
    }

    /// Writes the records to `path`, and returns the numbers of the spoiled ones, from 1.
    pub fn write(&self, path: &Path) -> Vec<u64> {
        self.write_altered(path, |_, _, _| {})
    }

    /// As [`Self::write`]. `alter` is given each record's number, its cells, and whether it is spoiled.
    pub fn write_altered(&self, path: &Path, alter: impl FnMut(u64, &mut [String; 8], bool)) -> Vec<u64> {
        self.generate(&mut BufWriter::with_capacity(1 << 20, File::create(path).unwrap()), true, alter)
            .unwrap()
    }

    /// What [`Self::write`] writes.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.generate(&mut bytes, true, |_, _, _| {}).unwrap();
        bytes
    }

    /// The same file without its spoiled records. As CSV, it is the clean output byte for byte.
    pub fn clean(&self) -> Vec<u8> {
        let mut clean = Vec::new();
        self.generate(&mut clean, false, |_, _, _| {}).unwrap();
        clean
    }

    fn generate(
        &self,
        out: &mut impl Write,
        with_spoiled: bool,
        mut alter: impl FnMut(u64, &mut [String; 8], bool),
    ) -> io::Result<Vec<u64>> {
        let mut rng = Rng::with_seed(self.seed);
        let mut spoiled = Vec::new();
        if self.format == Format::Csv {
            writeln!(out, "{}", COLUMNS.map(|(name, _)| name).join(","))?;
        }
        for number in 1..=self.rows {
            let mut cells = order(number, &mut rng);
            let spoiler = (rng.f64() < self.dirty_share).then(|| SPOILERS[rng.usize(..SPOILERS.len())]);
            if let Some((column, value)) = spoiler {
                cells[column] = value.into();
                spoiled.push(number);
            }
            alter(number, &mut cells, spoiler.is_some());
            match self.format {
                _ if spoiler.is_some() && !with_spoiled => {}
                Format::Csv => write_csv(&cells, out)?,
                Format::JsonLines => write_json(&cells, spoiler.map(|(column, _)| column), out)?,
            }
        }
        out.flush()?;
        Ok(spoiled)
    }
}

fn order(number: u64, rng: &mut Rng) -> [String; 8] {
    let (month, day) = (rng.u8(1..=12), rng.u8(1..=28));
    let (hour, minute, second) = (rng.u8(..24), rng.u8(..60), rng.u8(..60));
    [
        number.to_string(),
        CUSTOMERS[rng.usize(..CUSTOMERS.len())].into(),
        format!("user{}@example.com", rng.u32(..100_000)),
        rng.u8(1..=40).to_string(),
        format!("{}.{:02}", rng.u16(..5000), rng.u8(..100)),
        format!("2024-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}"),
        rng.bool().to_string(),
        NOTES[rng.usize(..NOTES.len())].into(),
    ]
}

fn write_csv(cells: &[String; 8], out: &mut impl Write) -> io::Result<()> {
    for (index, cell) in cells.iter().enumerate() {
        if cell.contains([',', '"', '\n']) {
            write!(out, "\"{}\"", cell.replace('"', "\"\""))?;
        } else {
            out.write_all(cell.as_bytes())?;
        }
        out.write_all(if index + 1 < cells.len() { b"," } else { b"\n" })?;
    }
    Ok(())
}

fn write_json(cells: &[String; 8], spoiled: Option<usize>, out: &mut impl Write) -> io::Result<()> {
    for (index, (cell, (name, kind))) in cells.iter().zip(COLUMNS).enumerate() {
        write!(out, "{}\"{name}\":", if index == 0 { '{' } else { ',' })?;
        let is_word = spoiled == Some(index) && cell.parse::<u64>().is_err();
        if cell.is_empty() {
            out.write_all(b"null")?;
        } else if is_word || matches!(kind, "text" | "timestamp") {
            serde_json::to_writer(&mut *out, cell)?;
        } else {
            out.write_all(cell.as_bytes())?;
        }
    }
    out.write_all(b"}\n")
}
