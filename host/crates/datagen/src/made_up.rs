//! The reader of made-up rows.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use dirtygate_check::integer_bits;
use dirtygate_connector::{
    Boundedness, Reader, ReaderContext, ReaderOptions, ReaderSettings, SelectedColumn, Setting, Watch,
    selected_columns,
};
use dirtygate_record::error::{Error, Result};
use dirtygate_record::json::push_string;
use dirtygate_record::section::Section;
use dirtygate_record::{BATCH_RECORDS, Batch, Position, Record, Source};
use xxhash_rust::xxh3::xxh3_64_with_seed;

#[derive(Clone)]
struct Settings {
    /// 0 is endless.
    rows: u64,
    columns: Vec<SelectedColumn>,
    types: Vec<String>,
}

pub(crate) fn read(section: &mut Section, _: &ReaderContext) -> Result<Arc<dyn ReaderSettings>> {
    let rows = section.count("rows")?.unwrap_or(0);
    let types = section.list("types")?.unwrap_or_default();
    let columns = selected_columns(section)?;
    if columns.is_empty() {
        return Err(section.missing("columns"));
    }
    Ok(Arc::new(Settings { rows, columns, types }))
}

impl ReaderSettings for Settings {
    fn fingerprint(&self) -> Vec<Setting> {
        let state = serde_json::json!([self.rows, self.columns, self.types]);
        vec![("the reader's made-up rows".into(), state.to_string())]
    }

    fn open(&self, options: &ReaderOptions) -> Result<Box<dyn Reader>> {
        Ok(Box::new(MadeUp {
            settings: self.clone(),
            names: self.columns.iter().map(|(name, _)| name.clone()).collect(),
            source: Arc::new(Source { name: "stream".into(), ..Source::default() }),
            made: 0,
            watch: Arc::clone(options.watch),
        }))
    }

    fn boundedness(&self) -> Boundedness {
        if self.rows == 0 { Boundedness::Unbounded } else { Boundedness::Bounded }
    }
}

impl Settings {
    fn push_row(&self, row: u64, out: &mut Vec<u8>) {
        for (at, (name, constant)) in self.columns.iter().enumerate() {
            out.push(if at == 0 { b'{' } else { b',' });
            push_string(name, out);
            out.push(b':');
            match constant {
                Some(constant) => push_string(constant, out),
                None => push_value(self.types.get(at).map_or("text", String::as_str), row, at, out),
            }
        }
        out.push(b'}');
    }
}

/// The same for the same row and column, so that a resumed run makes the same rows.
fn push_value(kind: &str, row: u64, column: usize, out: &mut Vec<u8>) {
    let random = xxh3_64_with_seed(&row.to_le_bytes(), column as u64);
    let date = format!("2024-{:02}-{:02}", 1 + random % 12, 1 + random % 28);
    let time = format!("{:02}:{:02}:00", random % 24, random % 60);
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

struct MadeUp {
    settings: Settings,
    names: Vec<String>,
    source: Arc<Source>,
    made: u64,
    watch: Arc<Watch>,
}

impl Reader for MadeUp {
    fn header(&self) -> Option<&[String]> {
        Some(&self.names)
    }

    fn resume_after(&mut self, position: &Position) -> Result {
        self.made = position.record;
        Ok(())
    }

    fn next_batch(&mut self) -> Result<Option<Batch>> {
        if self.watch.halt.load(Relaxed) {
            return Err(Error::interrupted());
        }
        let is_endless = self.settings.is_stream();
        let mut batch = Batch::new(&self.source);
        while batch.records.len() < BATCH_RECORDS / 4 && (is_endless || self.made < self.settings.rows) {
            self.made += 1;
            let start = batch.bytes.len() as u32;
            self.settings.push_row(self.made, &mut batch.bytes);
            let span = start..batch.bytes.len() as u32;
            batch.records.push(Record { span, number: self.made, ..Record::default() });
        }
        Ok((!batch.records.is_empty()).then_some(batch))
    }
}
