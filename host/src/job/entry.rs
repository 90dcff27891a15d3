//! Makes the entry of a dirty record, with its masks applied.

use std::borrow::Cow;
use std::ops::Range;

use dirtygate_plugin_api::Entry;

use crate::dirty::Run;
use crate::dirty::stamp::{self, Id};
use crate::plugin::Entries;
use crate::record::{Batch, Code, Fault, HIDDEN, Mask, Source, widen};

/// An entry names this many faults at most, so that a record of a million stray keys stays small.
const MAX_FAULTS: usize = 1000;

/// Where a record's masked values are. `None` if it could not be split into the right fields.
pub(super) type Masked<'a> = Option<&'a [(Range<usize>, Mask)]>;

/// What the entries of one batch have in common.
pub(super) struct EntryMaker<'a> {
    run: &'a Run,
    batch: &'a Batch,
    /// The whole batch, if all of it is UTF-8.
    text: Option<&'a str>,
    /// The reader's name, and the writer's.
    operators: (String, &'a str),
    attributes: String,
    id: Id,
    now: i64,
    message: String,
    display_message: String,
    errors: String,
    /// Where each fault is in `message`.
    spans: Vec<Range<usize>>,
}

/// What reading the record again will need, as a JSON object of strings.
fn attributes(source: &Source) -> serde_json::Map<String, serde_json::Value> {
    let mut attributes = serde_json::Map::new();
    let mut set = |key: &str, value: String| attributes.insert(key.into(), value.into());
    set(
        "format",
        if source.header.is_some() {
            "csv"
        } else if source.is_zhuge {
            "zhuge"
        } else {
            "jsonl"
        }
        .into(),
    );
    if let Some(header) = &source.header {
        let mut names = Vec::new();
        let spare = std::iter::repeat_n(None, header.spare);
        crate::writer::push_csv_row(header.names.iter().map(Some).chain(spare), &mut names);
        set("header", String::from_utf8_lossy(&names[..names.len() - 1]).into());
        if header.dialect.delimiter != b',' {
            set("delimiter", char::from(header.dialect.delimiter).into());
        }
        if header.dialect.quote != Some(b'"') {
            set("quote", header.dialect.quote.map(char::from).into_iter().collect());
        }
    }
    if let Some(binary) = &source.binary_columns {
        set("binary-columns", serde_json::json!(binary).to_string());
    }
    if let Some(encoding) = source.encoding {
        set("encoding", encoding.into());
    }
    attributes
}

impl<'a> EntryMaker<'a> {
    pub fn new(run: &'a Run, batch: &'a Batch, text: Option<&'a str>, writer: &'a str) -> Self {
        Self {
            run,
            batch,
            text,
            operators: (
                format!(
                    "reader:{}",
                    batch.lease.as_ref().map_or(batch.source.name.as_str(), |lease| &lease.topic)
                ),
                writer,
            ),
            attributes: serde_json::Value::from(attributes(&batch.source)).to_string(),
            id: Id::of(&[&run.job_id, &batch.source.name]),
            now: stamp::now(),
            message: String::new(),
            display_message: String::new(),
            errors: String::new(),
            spans: Vec::new(),
        }
    }

    /// `text` without what is masked at `level` or more.
    fn hide<'t>(&self, text: &'t str, masked: Masked, level: Mask) -> Cow<'t, str> {
        if self.run.mask < level {
            return text.into();
        }
        let Some(masked) = masked else { return HIDDEN.into() };
        let (mut shown, mut at) = (String::new(), 0);
        for (span, _) in masked.iter().filter(|(_, mask)| *mask >= level) {
            // A value inside a masked object has gone with it.
            if span.start >= at {
                let quote = if self.batch.source.header.is_some() { "" } else { "\"" };
                shown.extend([&text[at..span.start], quote, HIDDEN, quote]);
                at = span.end;
            }
        }
        if shown.is_empty() { text.into() } else { (shown + &text[at..]).into() }
    }

    pub fn push(
        &mut self,
        index: usize,
        is_for_writer: bool,
        faults: &[Fault],
        masked: Masked,
        entries: &mut Entries,
    ) {
        let (record, bytes, raw) =
            (&self.batch.records[index], self.batch.text(index), self.batch.raw(index));
        let text = self
            .text
            .and_then(|text| text.get(widen(&record.span)))
            .map_or_else(|| String::from_utf8_lossy(bytes), Cow::Borrowed);
        let (data, display_data) =
            (self.hide(&text, masked, Mask::All), self.hide(&text, masked, Mask::Logs));
        let (faults, is_hidden) = (
            &faults[..faults.len().min(MAX_FAULTS)],
            matches!(data, Cow::Owned(_)) || data.as_ptr() != text.as_ptr(),
        );
        let mut describe = |level, out: &mut String| {
            out.clear();
            self.spans.clear();
            for fault in faults {
                out.push_str(if out.is_empty() { "" } else { "; " });
                let start = out.len();
                fault.describe(level, out);
                self.spans.push(start..out.len());
            }
        };
        if self.run.mask != Mask::None {
            describe(Mask::Logs, &mut self.display_message);
        }
        describe(Mask::All, &mut self.message);
        let mut id = self.id.with_record(record.number);
        if let (Some(lease), Some(envelope)) = (&self.batch.lease, self.batch.envelopes.get(index)) {
            let mut own = attributes(&self.batch.source);
            envelope.describe(self.run.mask == Mask::All, &mut own);
            (id, self.attributes) =
                (Id::of(&[&envelope.identity(lease)]), serde_json::Value::from(own).to_string());
        }
        let errors = faults
            .iter()
            .zip(self.spans.iter().cloned())
            .map(|(fault, span)| (fault.field.as_deref(), fault.code.name(), &self.message[span]));

        let masked_attributes = is_hidden.then(|| format!("{{\"masked\":\"true\",{}", &self.attributes[1..]));
        let mut entry = Entry::default();
        (entry.job_id, entry.job_name, entry.entry_id) = (&self.run.job_id, &self.run.job_name, id.as_str());
        entry.operator_name = if is_for_writer { self.operators.1 } else { &self.operators.0 };
        (entry.source, entry.attributes) =
            (&self.batch.source.name, masked_attributes.as_ref().unwrap_or(&self.attributes));
        (entry.dirty_data, entry.display_data) = (&data, &display_data);
        entry.raw =
            (!is_hidden && !std::ptr::eq(raw, data.as_bytes()) && raw != data.as_bytes()).then_some(raw);
        entry.incomplete = is_hidden || faults[0].code == Code::TooLarge;
        entry.error_message = &self.message;
        entry.display_message =
            if self.run.mask == Mask::None { &self.message } else { &self.display_message };
        entry.errors = stamp::errors(&mut self.errors, errors);
        entry.error_code = faults[0].code.name();
        entry.field_name = faults.iter().find_map(|fault| fault.field.as_deref()).unwrap_or_default();
        (entry.create_time, entry.record_no) = (self.now, Some(record.number));
        (entry.line_no, entry.byte_offset) =
            (record.line > 0).then_some((record.line, record.offset)).unzip();
        entries.push(&entry);
    }
}
