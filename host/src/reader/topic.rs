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
use crate::kafka::{Fetched, Member, Start, Subscription};
use crate::record::{
    BATCH_BYTES, BATCH_RECORDS, Batch, Dialect, Envelope, Flaw, Header, KEPT_BYTES, Ledger, Position, Record,
    Source, Watch,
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
        let (start, parts) = (lease.start.0, Ledger::parse(&lease.start.1).parts);
        let is_zhuge = self.settings.format == Format::Zhuge;
        let source =
            Source { is_zhuge, ..self.settings.spelling.source(&lease.source(), self.header.clone()) };
        let mut batch = Batch { lease: Some(lease), ..Batch::new(&Arc::new(source)) };
        batch.records.reserve(messages.len());
        batch.envelopes.reserve(messages.len());
        if !is_zhuge {
            batch.bytes = bytes;
            messages.into_iter().for_each(|(envelope, value)| self.push(envelope, value, &mut batch));
            return batch;
        }
        for (envelope, value) in messages {
            let value = value.map(|value| &bytes[value]);
            let mut push = |pieces: Option<&[&[u8]]>, envelope: Envelope| {
                let at = batch.bytes.len();
                pieces.into_iter().flatten().for_each(|piece| batch.bytes.extend_from_slice(piece));
                self.push(envelope, pieces.map(|_| at..batch.bytes.len()), &mut batch);
            };
            match value.and_then(Objects::of) {
                None => push(value.as_ref().map(std::slice::from_ref), envelope),
                Some(objects) if objects.len() == 0 => push(None, envelope),
                Some(objects) => {
                    let first =
                        if envelope.offset == start { (parts as usize).min(objects.len() - 1) } else { 0 };
                    for index in first..objects.len() {
                        let is_wanted = objects
                            .kind(index)
                            .is_none_or(|kind| self.settings.objects.iter().any(|wanted| *wanted == kind));
                        let envelope = Envelope {
                            part: index as u32,
                            has_more: index + 1 < objects.len(),
                            ..envelope.clone()
                        };
                        push(is_wanted.then_some(&objects.alone(index).map(str::as_bytes)), envelope);
                    }
                }
            }
        }
        batch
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
            if was_idle && self.member.is_at_end() {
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
