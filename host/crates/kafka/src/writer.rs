//! The writer. A row is one message, with the key and the headers of the message that it was read from, if any.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use dirtygate_connector::{
    Beginning, Delivery, Purpose, Refusal, Rows, Target, TextEncoder, Watch, Writer, WriterContext,
    WriterSettings,
};
use dirtygate_kafka_client::{Outgoing, Sender};
use dirtygate_record::Syntax;
use dirtygate_record::error::{Context, Result};
use dirtygate_record::section::Section;

/// The client sends a request for each partition, so each needs about this many messages at hand.
const ROWS_AHEAD_EACH: usize = 256;
const FEWEST_ROWS_AHEAD: usize = 3000;
const MOST_ROWS_AHEAD: usize = 65_536;

#[derive(Clone)]
pub(crate) struct Settings {
    syntax: Syntax,
    pub brokers: String,
    pub topic: String,
    properties: Vec<(String, String)>,
    patience: Duration,
    keeps_timestamps: bool,
    takes_tombstones: bool,
}

pub(crate) fn read(section: &mut Section, context: &WriterContext) -> Result<Arc<dyn WriterSettings>> {
    let formats = [("json", Syntax::JsonLines), ("csv", Syntax::Csv)];
    Ok(Arc::new(Settings {
        syntax: section.choice("format", &formats)?.unwrap_or(Syntax::JsonLines),
        brokers: section.words("brokers")?.ok_or_else(|| section.missing("brokers"))?.join(","),
        topic: section.text("topic")?.ok_or_else(|| section.missing("topic"))?,
        properties: section.section("properties").pairs()?,
        patience: section.duration("retry-for")?.unwrap_or(context.retry_for),
        keeps_timestamps: section.boolean("timestamps")?.unwrap_or(false),
        takes_tombstones: section.boolean("tombstones")?.unwrap_or(false),
    }))
}

impl WriterSettings for Settings {
    fn delivery(&self) -> Delivery {
        Delivery::AsTheyCome
    }

    fn fingerprint(&self) -> String {
        format!("kafka {} {}/{}", self.syntax.name(), self.brokers, self.topic)
    }

    fn open(&self, _: Purpose, watch: &Arc<Watch>) -> Result<Box<dyn Writer>> {
        let sender = Sender::new(&self.brokers, &self.topic, &self.properties, self.patience)
            .or_config("writer.properties")?;
        Ok(Box::new(TopicWriter { settings: self.clone(), sender, watch: Arc::clone(watch) }))
    }

    fn name(&self) -> String {
        self.topic.clone()
    }
}

struct TopicWriter {
    settings: Settings,
    sender: Sender,
    watch: Arc<Watch>,
}

impl TopicWriter {
    fn messages<'a>(&self, rows: &Rows<'a>) -> Vec<Outgoing<'a>> {
        (0..rows.ends.len()).map(|row| self.message(rows, row)).collect()
    }

    fn message<'a>(&self, rows: &Rows<'a>, row: usize) -> Outgoing<'a> {
        // A tombstone's row is empty, and so it has no value.
        let value = rows.slice(row..row + 1).strip_suffix(b"\n");
        let Some(envelope) = rows.envelopes.get(row) else {
            return Outgoing { value, ..Outgoing::default() };
        };
        let keeps_timestamp = self.settings.keeps_timestamps && envelope.timestamp > 0;
        Outgoing {
            key: envelope.key.as_deref(),
            value,
            headers: &envelope.headers,
            timestamp: keeps_timestamp.then_some(envelope.timestamp),
        }
    }
}

impl Writer for TopicWriter {
    fn target(&self) -> Arc<dyn Target> {
        Arc::new(TextEncoder(self.settings.syntax))
    }

    fn may_refuse(&self) -> bool {
        true
    }

    fn takes_tombstones(&self) -> bool {
        self.settings.takes_tombstones
    }

    fn prepare(&mut self, _: Beginning) -> Result {
        let is_interrupted = || self.watch.is_interrupted.load(Relaxed);
        match self.sender.connect(is_interrupted) {
            // The run is about to end as any that is interrupted does.
            Err(_) if is_interrupted() => Ok(()),
            connected => connected.or_failed("can't write"),
        }
    }

    fn max_rows_ahead(&self) -> usize {
        (self.sender.partitions() * ROWS_AHEAD_EACH).clamp(FEWEST_ROWS_AHEAD, MOST_ROWS_AHEAD)
    }

    fn send_ahead(&mut self, rows: Rows) -> bool {
        self.sender.send_ahead(&self.messages(&rows))
    }

    fn has_answer(&self) -> bool {
        self.sender.is_answered()
    }

    fn write(&mut self, rows: Rows) -> Result<Vec<Refusal>> {
        let messages = self.messages(&rows);
        let is_interrupted = || self.watch.is_interrupted.load(Relaxed);
        let refusals = if self.sender.is_ahead() {
            self.sender.finish(&messages, is_interrupted)
        } else {
            self.sender.send(&messages, is_interrupted)
        };
        let refusals = refusals.or_failed("can't write")?;
        let refusals = refusals.into_iter().map(|refusal| Refusal {
            row: refusal.index,
            slot: None,
            message: refusal.why.clone(),
            without_values: refusal.why,
        });
        Ok(refusals.collect())
    }
}
