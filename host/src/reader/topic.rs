//! The Kafka reader. A batch holds messages of one partition.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{FileSettings, Reader, push_record};
use crate::control::perf;
use crate::error::{Error, Result};
use crate::kafka::zhuge::Objects;
use crate::kafka::{Fetched, Member, Message, Start, Subscription};
use crate::record::{
    BATCH_BYTES, BATCH_RECORDS, Batch, Dialect, Envelope, Flaw, Header, KEPT_BYTES, Ledger, Position, Record,
    Source, Watch, framing,
};
use crate::section::Section;

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Json,
    Csv,
    /// The whole value is the column `message`.
    Text,
    Zhuge,
}

#[derive(Clone)]
pub(crate) struct TopicSettings {
    pub subscription: Subscription,
    format: Format,
    pub spelling: FileSettings,
    /// The `dt`s of the Zhuge objects that are records.
    objects: Vec<String>,
}

fn start(text: &str) -> Option<Start> {
    let offset = |pair: &str| {
        pair.split_once(':').and_then(|(partition, offset)| {
            Some((partition.trim().parse().ok()?, offset.trim().parse().ok()?))
        })
    };
    match text.to_lowercase().as_str() {
        "earliest" => Some(Start::Earliest),
        "latest" => Some(Start::Latest),
        _ if let Ok(time) = text.parse::<jiff::Timestamp>() => Some(Start::Time(time.as_millisecond())),
        _ => text.split(',').map(offset).collect::<Option<HashMap<_, _>>>().map(Start::Offsets),
    }
}

impl TopicSettings {
    pub fn read(section: &mut Section, job_name: &str, patience: Duration) -> Result<Self> {
        let formats =
            [("json", Format::Json), ("csv", Format::Csv), ("text", Format::Text), ("zhuge", Format::Zhuge)];
        let format = section.choice("format", &formats)?.unwrap_or(Format::Json);
        let partitions = section
            .words("partitions")?
            .map(|words| words.iter().map(|word| word.parse().ok()).collect::<Option<Vec<i32>>>());
        let mut subscription = Subscription {
            partitions: partitions
                .map(|numbers| {
                    numbers.ok_or_else(|| section.invalid("partitions", "must be a list of numbers"))
                })
                .transpose()?,
            brokers: section.words("brokers")?.ok_or_else(|| section.missing("brokers"))?.join(","),
            topics: section
                .words("topic")?
                .filter(|topics| !topics.is_empty())
                .ok_or_else(|| section.missing("topic"))?,
            group: section.text("group")?.unwrap_or_default(),
            start: section.parsed(
                "start",
                "earliest, latest, a time such as 2024-03-05T10:00:00Z, or offsets such as \"0:42,1:300\"",
                start,
            )?,
            unset_start: Start::Earliest,
            properties: section.section("properties").pairs()?,
            stops_at_end: section.boolean("stop-at-end")?.unwrap_or(false),
            only_looks: false,
            patience: section.duration("retry-for")?.unwrap_or(patience),
        };
        if subscription.group.is_empty() {
            subscription.group = subscription.property("group.id").unwrap_or(job_name).into();
        }
        subscription.check_properties()?;
        let objects =
            section.words("objects")?.unwrap_or_else(|| ["evt", "usr", "pl"].map(String::from).into());
        let spelling = FileSettings::read(section, format == Format::Csv)?;
        if spelling.encoding != encoding_rs::UTF_8 {
            return Err(section.invalid("encoding", "is for files; a message is read as UTF-8"));
        }
        Ok(Self { subscription, format, spelling, objects })
    }
}

pub(crate) struct TopicReader {
    settings: TopicSettings,
    member: Arc<Member>,
    header: Option<Header>,
    watch: Arc<Watch>,
    fetched: VecDeque<Fetched>,
}

impl TopicReader {
    pub fn open(settings: &TopicSettings, declared: &[String], watch: &Arc<Watch>) -> Result<Self> {
        let dialect = Dialect {
            delimiter: settings.spelling.delimiter.unwrap_or(b','),
            quote: settings.spelling.quote,
        };
        let header = match settings.format {
            Format::Csv if declared.is_empty() => {
                return Err(Error::config(
                    "a CSV message has no header, so [columns] must name its cells, in order",
                ));
            }
            Format::Csv => Some(Header { dialect, names: declared.into(), spare: 0 }),
            Format::Text => {
                Some(Header { dialect: Dialect::UNSPLIT, names: vec!["message".into()], spare: 0 })
            }
            _ => None,
        };
        let member = Member::join(&settings.subscription, watch)?;
        Ok(Self {
            settings: settings.clone(),
            member,
            header,
            watch: Arc::clone(watch),
            fetched: VecDeque::new(),
        })
    }

    fn batch(&self, Fetched { lease, bytes, messages }: Fetched) -> Batch {
        let format = self.settings.format;
        let source = Source {
            is_zhuge: format == Format::Zhuge,
            ..self.settings.spelling.source(&lease.source(), self.header.clone())
        };
        let start = lease.start.clone();
        let mut batch = Batch { lease: Some(lease), ..Batch::new(&Arc::new(source)) };
        batch.records.reserve(messages.len());
        batch.envelopes.reserve(messages.len());
        let is_framed = |value: &Range<usize>| framing::unframe(&bytes[value.clone()]).len() < value.len();
        match format {
            Format::Zhuge => {
                let settled = Ledger::parse(&start.metadata).parts as usize;
                for (envelope, value) in messages {
                    let first = if envelope.offset == start.offset { settled } else { 0 };
                    let value = value.map(|value| framing::unframe(&bytes[value]));
                    self.push_objects(envelope, value, first, &mut batch);
                }
            }
            Format::Json if messages.iter().filter_map(|(_, value)| value.as_ref()).any(is_framed) => {
                self.push_unframed(bytes, messages, &mut batch);
            }
            _ => {
                batch.bytes = bytes;
                for (envelope, value) in messages {
                    self.push(envelope, value, &mut batch);
                }
            }
        }
        batch
    }

    /// The records are the JSON alone. Their entries keep the framing.
    fn push_unframed(&self, bytes: Vec<u8>, messages: Vec<Message>, batch: &mut Batch) {
        let mut framed_spans = Vec::with_capacity(messages.len());
        for (envelope, value) in messages {
            let framed = value.clone().unwrap_or_default();
            let json = framing::unframe(&bytes[framed.clone()]);
            self.push_copy(envelope, value.map(|_| [json]).as_ref(), batch);
            // A record that is too large has been cut.
            let cut_off = json.len() - batch.text(framed_spans.len()).len();
            framed_spans.push(framed.start as u32..(framed.end - cut_off) as u32);
        }
        batch.undecoded = Some((bytes, framed_spans));
    }

    /// Adds the objects of a Zhuge message, from the `first` on.
    fn push_objects(&self, envelope: Envelope, value: Option<&[u8]>, first: usize, batch: &mut Batch) {
        let objects = match value.and_then(Objects::of) {
            None => return self.push_copy(envelope, value.map(|value| [value]).as_ref(), batch),
            Some(objects) if objects.len() == 0 => return self.push(envelope, None, batch),
            Some(objects) => objects,
        };
        for index in first.min(objects.len() - 1)..objects.len() {
            let is_wanted = objects
                .kind(index)
                .is_none_or(|kind| self.settings.objects.iter().any(|wanted| *wanted == kind));
            let envelope =
                Envelope { part: index as u32, has_more: index + 1 < objects.len(), ..envelope.clone() };
            self.push_copy(envelope, is_wanted.then_some(&objects.alone(index).map(str::as_bytes)), batch);
        }
    }

    /// Adds a record whose value is these pieces, joined.
    fn push_copy<const N: usize>(&self, envelope: Envelope, pieces: Option<&[&[u8]; N]>, batch: &mut Batch) {
        let start = batch.bytes.len();
        for piece in pieces.into_iter().flatten() {
            batch.bytes.extend_from_slice(piece);
        }
        self.push(envelope, pieces.map(|_| start..batch.bytes.len()), batch);
    }

    /// With no value, the record is one to skip.
    fn push(&self, envelope: Envelope, value: Option<Range<usize>>, batch: &mut Batch) {
        let number = envelope.offset as u64;
        let flawed = |flaw, span: Range<usize>| Record {
            span: span.start as u32..span.end as u32,
            flaw: Some(flaw),
            number,
            ..Record::default()
        };
        match value {
            None => batch.records.push(flawed(Flaw::Unwanted, 0..0)),
            Some(value) if value.len() > self.settings.spelling.max_record_bytes => {
                batch
                    .records
                    .push(flawed(Flaw::TooLarge, value.start..value.end.min(value.start + KEPT_BYTES)));
            }
            Some(value) => push_record(batch, value, number),
        }
        batch.envelopes.push(envelope);
    }
}

impl Reader for TopicReader {
    fn header(&self) -> Option<&[String]> {
        self.header.as_ref().map(|header| header.names.as_slice())
    }

    fn member(&self) -> Option<&Arc<Member>> {
        Some(&self.member)
    }

    /// The group's committed offsets are its checkpoint.
    fn resume_after(&mut self, _: &Position) -> Result {
        Ok(())
    }

    fn next_batch(&mut self) -> Result<Option<Batch>> {
        let max_messages = self.settings.subscription.max_poll_records().unwrap_or(BATCH_RECORDS / 2);
        let mut was_idle = false;
        loop {
            if let Some(fetched) = self.fetched.pop_front() {
                return Ok(Some(self.batch(fetched)));
            }
            if self.watch.halt.load(Relaxed) {
                return Err(super::interrupted());
            }
            if was_idle && self.member.has_finished() {
                return Ok(None);
            }
            let _span = (!was_idle).then(|| perf::span("consumer_loop.poll_from_kafka"));
            self.fetched = self
                .member
                .poll(Duration::from_millis(if was_idle { 50 } else { 5 }), max_messages, 4 * BATCH_BYTES)?
                .into();
            was_idle = true;
        }
    }
}
