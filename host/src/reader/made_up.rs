//! The reader of made-up rows, for trying a job out. ChunJun calls it `streamreader`.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Reader;
use crate::error::Result;
use crate::record::json::push_string;
use crate::record::{BATCH_RECORDS, Batch, Position, Record, Source, Watch, integer_bits};
use crate::section::Section;

#[derive(Clone, Debug)]
pub(crate) struct MadeUp {
    /// 0 is endless.
    pub rows: u64,
    /// Each column's name, and the constant that it holds, if any.
    columns: Vec<(String, Option<String>)>,
    types: Vec<String>,
}

impl MadeUp {
    pub fn read(section: &mut Section) -> Result<Self> {
        let (rows, types) = (section.count("rows")?.unwrap_or(0), section.list("types")?.unwrap_or_default());
        let columns = super::selected_columns(section)?;
        if columns.is_empty() { Err(section.missing("columns")) } else { Ok(Self { rows, columns, types }) }
    }

    pub fn describe(&self) -> String {
        serde_json::json!([self.rows, self.columns, self.types]).to_string()
    }

    pub fn open(&self, watch: &Arc<Watch>) -> impl Reader + use<> {
        let source = Arc::new(Source { name: "stream".into(), ..Source::default() });
        let names = self.columns.iter().map(|(name, _)| name.clone()).collect();
        Rows { settings: self.clone(), names, source, made: 0, watch: Arc::clone(watch) }
    }
}

struct Rows {
    settings: MadeUp,
    names: Vec<String>,
    source: Arc<Source>,
    made: u64,
    watch: Arc<Watch>,
}

/// The same for the same row and column, so that a resumed run makes the same rows.
fn push_value(kind: &str, row: u64, column: usize, out: &mut Vec<u8>) {
    let random = xxh3_64_with_seed(&row.to_le_bytes(), column as u64);
    let (date, time) = (
        format!("2024-{:02}-{:02}", 1 + random % 12, 1 + random % 28),
        format!("{:02}:{:02}:00", random % 24, random % 60),
    );
    let _ = match kind.split([' ', '(']).next().unwrap_or(kind) {
        "id" => write!(out, "{row}"),
        name if integer_bits(name).is_some() => write!(out, "{}", random % 100),
        "decimal" | "float" | "double" => write!(out, "{}.{:02}", random % 97, random % 100),
        "boolean" => write!(out, "{}", random.is_multiple_of(2)),
        "date" => write!(out, "\"{date}\""),
        "time" => write!(out, "\"{time}\""),
        "timestamp" => write!(out, "\"{date} {time}\""),
        _ => write!(out, "\"{:08x}\"", random as u32),
    };
}

impl Reader for Rows {
    fn header(&self) -> Option<&[String]> {
        Some(&self.names)
    }

    fn resume_after(&mut self, position: &Position) -> Result {
        self.made = position.record;
        Ok(())
    }

    fn next_batch(&mut self) -> Result<Option<Batch>> {
        if self.watch.halt.load(Relaxed) {
            return Err(super::interrupted());
        }
        let mut batch = Batch::new(&self.source);
        while batch.records.len() < BATCH_RECORDS / 4
            && (self.settings.rows == 0 || self.made < self.settings.rows)
        {
            let (start, out) = (batch.bytes.len() as u32, &mut batch.bytes);
            self.made += 1;
            for (at, (name, constant)) in self.settings.columns.iter().enumerate() {
                out.push(if at == 0 { b'{' } else { b',' });
                push_string(name, out);
                out.push(b':');
                match constant {
                    Some(constant) => push_string(constant, out),
                    None => push_value(
                        self.settings.types.get(at).map_or("text", String::as_str),
                        self.made,
                        at,
                        out,
                    ),
                }
            }
            out.push(b'}');
            batch.records.push(Record {
                span: start..batch.bytes.len() as u32,
                number: self.made,
                ..Record::default()
            });
        }
        Ok(Some(batch).filter(|batch| !batch.records.is_empty()))
    }
}
