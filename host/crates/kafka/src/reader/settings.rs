//! The keys of a `[reader]` that reads topics.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use dirtygate_collect::Selected;
use dirtygate_connector::{
    Boundedness, Gaps, Reader, ReaderContext, ReaderOptions, ReaderSettings, Setting, TextSettings, Watch,
    WriterSettings,
};
use dirtygate_record::Syntax;
use dirtygate_record::error::{Error, Result};
use dirtygate_record::section::Section;

use super::TopicReader;
use crate::{Start, Subscription, writer};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Json,
    Csv,
    /// The whole value is the column `message`.
    Text,
    Zhuge,
}

#[derive(Clone)]
pub(super) struct Settings {
    pub subscription: Subscription,
    pub format: Format,
    pub text: TextSettings,
    /// The `dt`s of the Zhuge objects that are records.
    pub objects: Vec<String>,
}

pub(crate) fn read(section: &mut Section, context: &ReaderContext) -> Result<Arc<dyn ReaderSettings>> {
    let formats =
        [("json", Format::Json), ("csv", Format::Csv), ("text", Format::Text), ("zhuge", Format::Zhuge)];
    let format = section.choice("format", &formats)?.unwrap_or(Format::Json);
    let subscription = read_subscription(section, context)?;
    let objects = section.words("objects")?.unwrap_or_else(|| ["evt", "usr", "pl"].map(String::from).into());
    let syntax = if format == Format::Csv { Syntax::Csv } else { Syntax::JsonLines };
    let text = TextSettings::read(section, syntax)?;
    if text.encoding != encoding_rs::UTF_8 {
        return Err(section.invalid("encoding", "is for files; a message is read as UTF-8"));
    }
    Ok(Arc::new(Settings { subscription, format, text, objects }))
}

fn read_subscription(section: &mut Section, context: &ReaderContext) -> Result<Subscription> {
    let starts = "earliest, latest, a time such as 2024-03-05T10:00:00Z, or offsets such as \"0:42,1:300\"";
    let mut subscription = Subscription {
        partitions: read_partitions(section)?,
        brokers: section.words("brokers")?.ok_or_else(|| section.missing("brokers"))?.join(","),
        topics: section
            .words("topic")?
            .filter(|topics| !topics.is_empty())
            .ok_or_else(|| section.missing("topic"))?,
        group: section.text("group")?.unwrap_or_default(),
        start: section.parsed("start", starts, parse_start)?,
        unset_start: Start::Earliest,
        properties: section.section("properties").pairs()?,
        stops_at_end: section.boolean("stop-at-end")?.unwrap_or(false),
        only_looks: false,
        patience: section.duration("retry-for")?.unwrap_or(context.retry_for),
    };
    if subscription.group.is_empty() {
        subscription.group = subscription.property("group.id").unwrap_or(context.job_name).into();
    }
    subscription.check_properties()?;
    Ok(subscription)
}

fn read_partitions(section: &mut Section) -> Result<Option<Vec<i32>>> {
    let Some(words) = section.words("partitions")? else { return Ok(None) };
    match words.iter().map(|word| word.parse()).collect() {
        Ok(numbers) => Ok(Some(numbers)),
        Err(_) => Err(section.invalid("partitions", "must be a list of numbers")),
    }
}

fn parse_start(text: &str) -> Option<Start> {
    let offset = |pair: &str| {
        let (partition, offset) = pair.split_once(':')?;
        Some((partition.trim().parse().ok()?, offset.trim().parse().ok()?))
    };
    match text.to_lowercase().as_str() {
        "earliest" => Some(Start::Earliest),
        "latest" => Some(Start::Latest),
        _ if let Ok(time) = text.parse::<jiff::Timestamp>() => Some(Start::Time(time.as_millisecond())),
        _ => text.split(',').map(offset).collect::<Option<HashMap<_, _>>>().map(Start::Offsets),
    }
}

impl Settings {
    /// Fails if `topic`, which the setting `key` names, is one that is read.
    fn refuse_own_topic(&self, key: &str, brokers: &str, topic: &str) -> Result {
        let read = &self.subscription;
        let is_shared = |broker: &str| read.brokers.split(',').any(|own| own == broker.trim());
        if read.topics.iter().any(|own| own == topic) && brokers.split(',').any(is_shared) {
            return Err(Error::config(format!("{key} is the input, {topic}; give it a topic of its own")));
        }
        Ok(())
    }
}

impl ReaderSettings for Settings {
    /// The group's offsets are its checkpoint, whatever the settings.
    fn fingerprint(&self) -> Vec<Setting> {
        Vec::new()
    }

    fn open(&self, options: &ReaderOptions) -> Result<Box<dyn Reader>> {
        let mut settings = self.clone();
        settings.subscription.only_looks = options.is_dry;
        Ok(Box::new(TopicReader::open(settings, options.declared, options.watch)?))
    }

    fn boundedness(&self) -> Boundedness {
        if self.subscription.stops_at_end { Boundedness::StopsAtEnd } else { Boundedness::Unbounded }
    }

    fn keeps_progress(&self) -> bool {
        true
    }

    fn reset_counts(&self, gaps: Gaps, watch: &Arc<Watch>) -> Result {
        crate::gaps::reset(&self.subscription, gaps, watch)?;
        tracing::info!("the limit counts of the group {} are cleared", self.subscription.group);
        Ok(())
    }

    fn refuse_feedback(&self, writer: &dyn WriterSettings, collectors: &[Selected]) -> Result {
        for collector in collectors {
            let value = |name: &str| collector.config.pairs.iter().find(|(key, _)| key == name);
            if let (Some((_, brokers)), Some((_, topic))) = (value("brokers"), value("topic")) {
                let key = format!("dirty-data.{}.topic", collector.plugin.description.section);
                self.refuse_own_topic(&key, brokers, topic)?;
            }
        }
        if let Some(writer) = (writer as &dyn Any).downcast_ref::<writer::Settings>() {
            self.refuse_own_topic("writer.topic", &writer.brokers, &writer.topic)?;
        }
        Ok(())
    }

    fn text_settings(&self) -> Option<&TextSettings> {
        Some(&self.text)
    }
}
