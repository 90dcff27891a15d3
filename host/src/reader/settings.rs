//! The `[reader]` section, and the reader that it names.

use std::sync::Arc;
use std::time::Duration;

use super::made_up::MadeUp;
#[cfg(feature = "mysql")]
use super::table::{TableReader, TableSettings};
use super::throttle::Rate;
#[cfg(feature = "kafka")]
use super::topic::{TopicReader, TopicSettings};
use super::{FileReader, FileSettings, Files, Input, Reader, content_extension};
use crate::error::Result;
use crate::record::Watch;
use crate::section::Section;

#[derive(Clone)]
pub(crate) enum Origin {
    Files(Files),
    #[cfg(feature = "mysql")]
    Table(Box<TableSettings>),
    #[cfg(feature = "kafka")]
    Topic(Box<TopicSettings>),
    MadeUp(MadeUp),
}

#[derive(Clone)]
pub(crate) struct Settings {
    pub origin: Origin,
    pub min_records: u64,
    pub rate: Rate,
}

#[derive(Clone, Copy)]
enum Type {
    /// Whether they are CSV, if that is said.
    Files(Option<bool>),
    #[cfg(feature = "mysql")]
    Table,
    #[cfg(feature = "kafka")]
    Topic,
    MadeUp,
}

const TYPES: &[(&str, Type)] = &[
    ("csv", Type::Files(Some(true))),
    ("jsonl", Type::Files(Some(false))),
    #[cfg(feature = "mysql")]
    ("mysql", Type::Table),
    #[cfg(feature = "kafka")]
    ("kafka", Type::Topic),
    ("made-up", Type::MadeUp),
];

/// `columns`, each with its constant from `values.NAME`. `*` alone selects none in particular.
pub(super) fn selected_columns(section: &mut Section) -> Result<Vec<(String, Option<String>)>> {
    let (names, mut values) =
        (section.list("columns")?.filter(|names| names != &["*"]), section.section("values"));
    let columns = names
        .into_iter()
        .flatten()
        .map(|name| Ok((name.clone(), values.text(&name)?)))
        .collect::<Result<_>>()?;
    values.finish().map(|()| columns)
}

impl Settings {
    pub fn read(mut section: Section, job_name: &str, retry_for: Duration) -> Result<Self> {
        let kind =
            section.kind(TYPES, &[("url", "mysql"), ("brokers", "kafka")])?.unwrap_or(Type::Files(None));
        let min_records = section.count("min-records")?.unwrap_or(0);
        let rate = Rate {
            bytes: section.bytes("max-bytes-per-second")?,
            records: section.positive("max-records-per-second")?,
        };
        let origin = match kind {
            Type::Files(is_csv) => {
                let (pattern, base) =
                    section.relative_path("path")?.ok_or_else(|| section.missing("path"))?;
                let is_csv = is_csv
                    .unwrap_or(!["jsonl", "ndjson", "json"].contains(&content_extension(&pattern).as_str()));
                Origin::Files(Files { pattern, base, settings: FileSettings::read(&mut section, is_csv)? })
            }
            #[cfg(feature = "mysql")]
            Type::Table => Origin::Table(TableSettings::read(&mut section, retry_for)?.into()),
            #[cfg(feature = "kafka")]
            Type::Topic => Origin::Topic(TopicSettings::read(&mut section, job_name, retry_for)?.into()),
            Type::MadeUp => Origin::MadeUp(MadeUp::read(&mut section)?),
        };
        section.finish_but(&["path"])?;
        Ok(Self { origin, min_records, rate })
    }

    pub fn files(&self) -> Option<&Files> {
        if let Origin::Files(files) = &self.origin { Some(files) } else { None }
    }

    #[cfg(feature = "kafka")]
    pub fn subscription(&self) -> Option<&crate::kafka::Subscription> {
        if let Origin::Topic(topic) = &self.origin { Some(&topic.subscription) } else { None }
    }

    /// Whether a consumer group keeps its position, so that it needs no checkpoint.
    pub fn has_group(&self) -> bool {
        #[cfg(feature = "kafka")]
        return self.subscription().is_some();
        #[cfg(not(feature = "kafka"))]
        false
    }

    /// Makes it leave no trace of its reading, for a dry run.
    pub fn only_look(&mut self) {
        #[cfg(feature = "kafka")]
        if let Origin::Topic(topic) = &mut self.origin {
            topic.subscription.only_looks = true;
        }
    }

    /// Whether it has been told to stop somewhere, although it is a stream.
    pub fn stops_at_end(&self) -> bool {
        #[cfg(feature = "kafka")]
        return self.subscription().is_some_and(|subscription| subscription.stops_at_end);
        #[cfg(not(feature = "kafka"))]
        false
    }

    /// How its records are spelt, unless it spells them itself.
    pub fn spelling(&self) -> Option<&FileSettings> {
        match &self.origin {
            Origin::Files(files) => Some(&files.settings),
            #[cfg(feature = "kafka")]
            Origin::Topic(topic) => Some(&topic.spelling),
            _ => None,
        }
    }

    /// The `source` of a table's entries.
    pub fn table_name(&self) -> Option<String> {
        match &self.origin {
            #[cfg(feature = "mysql")]
            Origin::Table(table) => Some(table.name()),
            _ => None,
        }
    }

    pub fn inputs(&self) -> Result<Vec<Input>> {
        self.files().map_or(Ok(Vec::new()), |files| Input::expand(&files.pattern, &files.base))
    }

    /// Whether the input has no end, so that each run goes on from the last.
    pub fn is_stream(&self) -> bool {
        match &self.origin {
            Origin::Files(_) => false,
            #[cfg(feature = "mysql")]
            Origin::Table(table) => table.poll_interval.is_some(),
            #[cfg(feature = "kafka")]
            Origin::Topic(_) => true,
            Origin::MadeUp(made_up) => made_up.rows == 0,
        }
    }

    /// What decides which records there are, for telling whether a job has changed: each part's name and state.
    pub fn describe(&self) -> Vec<(String, String)> {
        match &self.origin {
            Origin::Files(files) => files
                .settings
                .describe()
                .map(|(key, value)| (format!("reader.{key}"), value.to_string()))
                .into(),
            #[cfg(feature = "mysql")]
            Origin::Table(table) => vec![("the reader's table or query".into(), table.describe())],
            #[cfg(feature = "kafka")]
            Origin::Topic(_) => Vec::new(),
            Origin::MadeUp(made_up) => vec![("the reader's made-up rows".into(), made_up.describe())],
        }
    }

    /// `inputs` is what [`Self::inputs`] gave.
    pub fn open(&self, inputs: &[Input], declared: &[String], watch: &Arc<Watch>) -> Result<Box<dyn Reader>> {
        Ok(match &self.origin {
            Origin::Files(files) => {
                Box::new(FileReader::open(inputs.to_vec(), &files.settings, declared, watch)?)
            }
            #[cfg(feature = "mysql")]
            Origin::Table(table) => Box::new(TableReader::open(table, declared, watch)?),
            #[cfg(feature = "kafka")]
            Origin::Topic(topic) => Box::new(TopicReader::open(topic, declared, watch)?),
            Origin::MadeUp(made_up) => Box::new(made_up.open(watch)),
        })
    }
}
