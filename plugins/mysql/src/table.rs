//! The table of entries: its definition, and an entry made to fit the columns that it really has.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD};
use dirtygate_mysql_client::{rows, sql};
use dirtygate_plugin_api::Entry;
use jiff::tz::Offset;
use mysql::{Conn, prelude::Queryable};

/// The first seven are ChunJun's.
pub const COLUMNS: [&str; 16] = [
    "job_id",
    "job_name",
    "operator_name",
    "dirty_data",
    "error_message",
    "field_name",
    "create_time",
    "entry_id",
    "source",
    "record_no",
    "line_no",
    "byte_offset",
    "error_code",
    "errors",
    "raw_base64",
    "attributes",
];
/// The condition for one job's rows, whatever the collation. It takes the job's name twice.
pub const OF_JOB: &str =
    "job_name = ? AND CAST(CONVERT(job_name USING utf8mb4) AS BINARY) = CAST(? AS BINARY)";
const DIRTY_DATA: usize = 3;
const ENTRY_ID: usize = 7;
const RAW: usize = 14;
/// What `dirty_data` is cut to when `raw_base64` has the record anyway, and both would not fit a packet.
const PREVIEW_BYTES: usize = 65_535;

const DEFINITION: &str = "(
    job_id VARCHAR(32) NOT NULL,
    job_name VARCHAR(255) NOT NULL,
    operator_name VARCHAR(255) NOT NULL,
    dirty_data LONGTEXT NOT NULL,
    error_message LONGTEXT,
    field_name VARCHAR(255),
    create_time TIMESTAMP(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6),
    entry_id CHAR(32) CHARACTER SET ascii NOT NULL PRIMARY KEY,
    source TEXT,
    record_no BIGINT,
    line_no BIGINT,
    byte_offset BIGINT,
    error_code VARCHAR(32),
    errors LONGTEXT,
    raw_base64 LONGTEXT,
    attributes LONGTEXT
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4";

/// What a column can hold.
#[derive(Clone, Copy)]
struct Capacity {
    chars: usize,
    bytes: usize,
    /// The last character that its character set is sure to have.
    last: char,
}

pub struct Table {
    /// By index into `COLUMNS`; `None` where the table lacks the column.
    columns: [Option<Capacity>; 16],
    /// Quoted.
    pub name: String,
    /// Its columns among ours, quoted.
    pub names: String,
    pub takes_local_files: bool,
    pub is_atomic: bool,
    pub max_packet: usize,
    /// The session's offset from UTC.
    offset: Offset,
    /// The last `create_time` and its text.
    time: (i64, String),
}

impl Table {
    /// Reads the table's definition, creating it if it is missing. The inner error is a table of another kind.
    pub fn open(conn: &mut Conn, table: &str) -> mysql::Result<Result<Self, String>> {
        const OF_TABLE: &str = "WHERE table_schema = COALESCE(?, DATABASE()) AND table_name = ?";
        type Column = (String, Option<u64>, Option<u64>, Option<String>);
        let (name, parts) = (sql::table(table), sql::split_table(table));
        let query = format!(
            "SELECT column_name, character_maximum_length, character_octet_length, character_set_name \
             FROM information_schema.columns {OF_TABLE}"
        );
        let mut found: Vec<Column> = conn.exec(&query, &parts)?;
        if found.is_empty() {
            conn.query_drop(format!("CREATE TABLE IF NOT EXISTS {name} {DEFINITION}"))?;
            found = conn.exec(&query, &parts)?;
        }
        let columns = COLUMNS.map(|column| {
            let (_, chars, bytes, charset) =
                found.iter().find(|found| found.0.eq_ignore_ascii_case(column))?;
            let last = match charset.as_deref() {
                None | Some("utf8mb4" | "utf16" | "utf32" | "gb18030") => char::MAX,
                Some("utf8" | "utf8mb3" | "ucs2") => '\u{ffff}',
                Some(_) => '\x7f',
            };
            let limit = |limit: &Option<u64>| limit.map_or(usize::MAX, |limit| limit as usize);
            Some(Capacity { chars: limit(chars), bytes: limit(bytes), last })
        });
        if let Some(missing) = columns[..7].iter().position(Option::is_none) {
            let missing = COLUMNS[missing];
            return Ok(Err(format!("table {table} has no column {missing}; set jdbc.table to another")));
        }
        let engine: Option<Option<String>> =
            conn.exec_first(format!("SELECT engine FROM information_schema.tables {OF_TABLE}"), &parts)?;
        let present = COLUMNS.iter().zip(&columns).filter(|(_, capacity)| capacity.is_some());
        let names = present.map(|(column, _)| sql::name(column)).collect::<Vec<_>>().join(",");
        Ok(Ok(Self {
            names,
            takes_local_files: conn.query_first("SELECT @@local_infile")?.unwrap_or(false),
            name,
            columns,
            is_atomic: engine.flatten().is_some_and(|engine| engine.eq_ignore_ascii_case("InnoDB")),
            max_packet: conn.query_first("SELECT @@max_allowed_packet")?.unwrap_or(1 << 20),
            offset: Offset::UTC,
            time: (i64::MIN, String::new()),
        }))
    }

    pub fn set_offset(&mut self, seconds: i32) {
        self.offset = Offset::from_seconds(seconds).unwrap_or(Offset::UTC);
        self.time.0 = i64::MIN;
    }

    pub fn has(&self, column: &str) -> bool {
        COLUMNS.iter().zip(&self.columns).any(|(name, capacity)| *name == column && capacity.is_some())
    }

    /// The statement for rows from `push_row`. An `entry_id` that is there already is left alone.
    pub fn insert(&self, rows: &[u8]) -> String {
        let keyed = self.columns[ENTRY_ID].is_some();
        let tail = if keyed { " ON DUPLICATE KEY UPDATE entry_id = entry_id" } else { "" };
        rows::statement(&format!("INSERT INTO {} ({}) VALUES ", self.name, self.names), rows, tail)
    }

    /// Appends the entry as a row. Returns whether the row holds the whole record.
    pub fn push_row(&mut self, entry: &Entry, out: &mut Vec<u8>) -> bool {
        if self.time.0 != entry.create_time {
            let time = jiff::Timestamp::from_microsecond(entry.create_time).unwrap_or_default();
            let time = self.offset.to_datetime(time);
            self.time = (entry.create_time, time.strftime("%Y-%m-%d %H:%M:%S%.6f").to_string());
        }
        let start = out.len();
        // The server drops a connection that sends too long a packet, so try ever smaller forms.
        let mut whole = false;
        let eighth = self.max_packet / 8;
        for (data_bytes, raw_bytes) in [(usize::MAX, usize::MAX), (PREVIEW_BYTES, usize::MAX), (eighth, 0)] {
            out.truncate(start);
            whole = self.push_fitted(entry, data_bytes, raw_bytes, out);
            // In a statement each quote is doubled.
            let len = out.len() - start + 1024;
            if 2 * len < self.max_packet
                || len + memchr::memchr_iter(b'\'', &out[start..]).count() < self.max_packet
            {
                break;
            }
        }
        whole
    }

    fn push_fitted(&self, entry: &Entry, data_bytes: usize, raw_bytes: usize, out: &mut Vec<u8>) -> bool {
        let fit_to = |index: usize, text, bytes: usize| match self.columns[index] {
            Some(capacity) => fit(text, Capacity { bytes: capacity.bytes.min(bytes), ..capacity }),
            None => Cow::Borrowed(""),
        };
        let data = fit_to(DIRTY_DATA, entry.dirty_data, data_bytes);
        let data_is_record = data.as_bytes() == entry.bytes();
        let raw = self.columns[RAW].filter(|_| !data_is_record).and_then(|capacity| {
            Some(BASE64_STANDARD.encode(entry.bytes()))
                .filter(|raw| raw.len() <= capacity.chars.min(raw_bytes))
        });
        let is_whole =
            data_is_record || raw.is_some() || (data == entry.dirty_data && !data.contains('\u{fffd}'));
        // What is left of a record may well pass a check, so it must never be replayed.
        let cut = (!is_whole).then(|| {
            format!("{{\"cut\":\"true\",{}", entry.attributes.trim_start_matches('{')).replacen(
                ",}",
                "}",
                usize::from(entry.attributes == "{}"),
            )
        });
        let mut digits = [itoa::Buffer::new(); 3];
        let [record, line, offset] = &mut digits;
        let values = [
            Some(entry.job_id),
            Some(entry.job_name),
            Some(entry.operator_name),
            Some(&data),
            Some(entry.error_message),
            Some(entry.field_name).filter(|name| !name.is_empty()),
            Some(&self.time.1),
            Some(entry.entry_id),
            Some(entry.source),
            entry.record_no.map(|number| record.format(number)),
            entry.line_no.map(|number| line.format(number)),
            entry.byte_offset.map(|number| offset.format(number)),
            Some(entry.error_code),
            Some(entry.errors),
            raw.as_deref(),
            Some(cut.as_deref().unwrap_or(entry.attributes)),
        ];
        for (index, value) in values.into_iter().enumerate().filter(|(at, _)| self.columns[*at].is_some()) {
            let bytes = if matches!(index, DIRTY_DATA | RAW) { usize::MAX } else { self.max_packet / 32 };
            rows::push_cell(out, value.map(|text| fit_to(index, text, bytes)).as_deref().map(str::as_bytes));
        }
        rows::end_row(out);
        is_whole
    }
}

/// `text` cut to a column's size, with `\u{…}` for each character that the column cannot hold.
fn fit(text: &str, capacity: Capacity) -> Cow<'_, str> {
    if capacity.last < char::MAX && !text.is_ascii() && text.chars().any(|c| c > capacity.last) {
        let spell = |c: char| if c > capacity.last { c.escape_unicode().to_string() } else { c.into() };
        return fit(&text.chars().map(spell).collect::<String>(), capacity).into_owned().into();
    }
    if text.len() <= capacity.chars.min(capacity.bytes) {
        return text.into();
    }
    let ends = text.char_indices().take(capacity.chars).map(|(at, c)| at + c.len_utf8());
    text[..ends.take_while(|&end| end <= capacity.bytes).last().unwrap_or(0)].into()
}
