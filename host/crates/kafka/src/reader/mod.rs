//! The reader. A batch holds messages of one partition.

mod settings;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use dirtygate_connector::{LagProbe, ProgressOptions, ProgressStore, Reader, Watch, perf};
use dirtygate_record::error::{Error, Result};
use dirtygate_record::{
    BATCH_BYTES, BATCH_RECORDS, Batch, Declared, Dialect, Envelope, Flaw, Header, KEPT_BYTES, Position,
    Record, Source, framing, push_record,
};

pub(crate) use self::settings::read;
use self::settings::{Format, Settings};
use crate::group::Group;
use crate::metadata::OffsetMetadata;
use crate::zhuge::Objects;
use crate::{Fetched, Member, Message};

struct TopicReader {
    settings: Settings,
    member: Arc<Member>,
    header: Option<Header>,
    watch: Arc<Watch>,
    fetched: VecDeque<Fetched>,
    /// In one poll, unless the job says.
    max_messages: usize,
}

impl TopicReader {
    fn open(settings: Settings, declared: &[Declared], watch: &Arc<Watch>) -> Result<Self> {
        let text = &settings.text;
        let dialect = text.dialect(text.delimiter.clone().unwrap_or(Dialect::PLAIN.delimiter));
        let header = match settings.format {
            Format::Csv if declared.is_empty() => {
                return Err(Error::config(
                    "a CSV message has no header, so [columns] must name its cells, in order",
                ));
            }
            Format::Csv => Some(Header {
                short_rows: text.short_rows,
                ..Header::new(dialect, Declared::names(declared))
            }),
            Format::Text => Some(Header::new(Dialect::UNSPLIT, vec!["message".into()])),
            Format::Json | Format::Zhuge => None,
        };
        let member = Member::join(&settings.subscription, watch)?;
        Ok(Self {
            settings,
            member,
            header,
            watch: Arc::clone(watch),
            fetched: VecDeque::new(),
            max_messages: BATCH_RECORDS / 2,
        })
    }

    fn batch(&self, Fetched { lease, bytes, messages }: Fetched) -> Batch {
        let format = self.settings.format;
        let source = Source {
            is_zhuge: format == Format::Zhuge,
            ..self.settings.text.source(&lease.source(), self.header.clone())
        };
        let start = lease.start.clone();
        let mut batch = Batch { lease: Some(lease), ..Batch::new(&Arc::new(source)) };
        batch.records.reserve(messages.len());
        batch.envelopes.reserve(messages.len());
        let is_framed = |value: &Range<usize>| framing::unframe(&bytes[value.clone()]).len() < value.len();
        match format {
            Format::Zhuge => {
                let settled = OffsetMetadata::parse(&start.metadata).parts as usize;
                for (envelope, value) in messages {
                    let first = if envelope.offset == start.offset { settled } else { 0 };
                    match value {
                        Some(value) => {
                            self.push_objects(envelope, framing::unframe(&bytes[value]), first, &mut batch);
                        }
                        None => self.push(envelope, None, &mut batch),
                    }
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
            let Some(framed) = value else {
                self.push(envelope, None, batch);
                framed_spans.push(0..0);
                continue;
            };
            let json = framing::unframe(&bytes[framed.clone()]);
            self.push_copy(envelope, &[json], batch);
            // A record that is too large has been cut.
            let cut_off = json.len() - batch.text(framed_spans.len()).len();
            framed_spans.push(framed.start as u32..(framed.end - cut_off) as u32);
        }
        batch.undecoded = Some((bytes, framed_spans));
    }

    /// Adds the objects of a Zhuge message, from the `first` on.
    fn push_objects(&self, envelope: Envelope, value: &[u8], first: usize, batch: &mut Batch) {
        let objects = match Objects::of(value) {
            None => return self.push_copy(envelope, &[value], batch),
            Some(objects) if objects.is_empty() => return self.push(envelope, None, batch),
            Some(objects) => objects,
        };
        for index in first.min(objects.len() - 1)..objects.len() {
            let is_wanted = objects
                .kind(index)
                .is_none_or(|kind| self.settings.objects.iter().any(|wanted| *wanted == kind));
            let envelope =
                Envelope { part: index as u32, has_more: index + 1 < objects.len(), ..envelope.clone() };
            if is_wanted {
                self.push_copy(envelope, &objects.alone(index).map(str::as_bytes), batch);
            } else {
                self.push(envelope, None, batch);
            }
        }
    }

    /// Adds a record whose value is these pieces, joined.
    fn push_copy(&self, envelope: Envelope, pieces: &[&[u8]], batch: &mut Batch) {
        let start = batch.bytes.len();
        for piece in pieces {
            batch.bytes.extend_from_slice(piece);
        }
        self.push(envelope, Some(start..batch.bytes.len()), batch);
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
            Some(value) if value.len() > self.settings.text.max_record_bytes => {
                let kept = value.start..value.end.min(value.start + KEPT_BYTES);
                batch.records.push(flawed(Flaw::TooLarge, kept));
            }
            Some(value) => push_record(batch, value, number),
        }
        batch.envelopes.push(envelope);
    }

    fn poll(&mut self, wait: Duration) -> Result {
        let max_messages = self.settings.subscription.max_poll_records().unwrap_or(self.max_messages);
        self.fetched = self.member.poll(wait, max_messages, 4 * BATCH_BYTES)?.into();
        Ok(())
    }
}

impl Reader for TopicReader {
    fn header(&self) -> Option<&[String]> {
        self.header.as_ref().map(|header| header.names.as_slice())
    }

    /// The group's committed offsets are its checkpoint.
    fn resume_after(&mut self, _: &Position) -> Result {
        Ok(())
    }

    fn shorten_batches(&mut self) {
        self.max_messages /= 2;
    }

    fn next_batch(&mut self) -> Result<Option<Batch>> {
        let mut has_polled = false;
        loop {
            if let Some(fetched) = self.fetched.pop_front() {
                return Ok(Some(self.batch(fetched)));
            }
            if self.watch.halt.load(Relaxed) {
                return Err(Error::interrupted());
            }
            if !has_polled {
                let _span = perf::span("consumer_loop.poll_from_kafka");
                self.poll(Duration::from_millis(5))?;
                has_polled = true;
            } else if self.member.has_finished() {
                return Ok(None);
            } else {
                self.poll(Duration::from_millis(50))?;
            }
        }
    }

    fn progress_store(&self, options: &ProgressOptions) -> Option<Box<dyn ProgressStore>> {
        Some(Box::new(Group::new(&self.member, options)))
    }

    fn lag_probe(&self) -> Option<LagProbe> {
        let member = Arc::clone(&self.member);
        Some(Box::new(move || member.lag()))
    }

    /// A consumer group drops a member that doesn't poll, however good its reason.
    fn keep_alive(&self) -> Result {
        self.member.keep_alive()
    }

    fn holds(&self, batch: &Batch) -> bool {
        self.member.holds_batch(batch)
    }

    fn dispatched(&self, batch: &Batch) {
        if let Some(lease) = &batch.lease {
            self.member.dispatch(lease, batch.records.len());
        }
    }
}
