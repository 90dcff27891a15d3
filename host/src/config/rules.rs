//! `[rules]`, and the `unique` and `references` of a column.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use dirtygate_check::Validator;
use dirtygate_check::rules::{Definition, Demand, Severity};
use dirtygate_connector::{ReaderContext, ReaderSettings};
use dirtygate_record::error::{Error, Result};
use dirtygate_record::section::{Section, Value};

use super::{Needs, ReaderSection};
use crate::job::{JobRules, Reference};
use crate::registry::find_reader;

const SEVERITIES: [(&str, Severity); 2] = [("dirty", Severity::Dirty), ("warn", Severity::Warn)];
const DEFAULT_MEMORY: u64 = 256 << 20;
const DEFAULT_REFRESH: Duration = Duration::from_secs(60);

/// A rule whose keys are read, and that is yet to be compiled.
pub(super) struct Written {
    pub definition: Definition,
    /// Its index is not known yet.
    pub reference: Option<Reference>,
}

pub(super) struct RuleReader<'a> {
    pub context: &'a ReaderContext<'a>,
    pub needs: &'a Needs,
}

/// What a reference is read from, with the columns that it has there.
pub(super) fn reference_to(reader: Result<Arc<dyn ReaderSettings>>, columns: Vec<String>) -> Reference {
    Reference {
        rule: 0,
        columns,
        reader,
        reader_keys: Vec::new(),
        min_records: 0,
        refresh: DEFAULT_REFRESH,
        is_own_input: false,
        is_optional: false,
    }
}

fn take_references(section: &mut Section) -> Result<Section> {
    if section.peek("references").is_some() {
        return Err(section
            .invalid("references", "takes a table, such as { path = \"customers.csv\", column = \"id\" }"));
    }
    Ok(section.section("references"))
}

/// In a file with no header, `2` and `Column 2` are `column_2`.
fn by_number(name: &str) -> Option<String> {
    let name = name.trim().to_lowercase();
    let number: usize = name.trim_start_matches("column").trim_start_matches(['_', ' ', '-']).parse().ok()?;
    Some(format!("column_{number}"))
}

impl RuleReader<'_> {
    /// Those of the `columns`, and then the `named` ones.
    pub fn all(
        &self,
        columns: &mut [(String, Section)],
        named: Vec<(String, Section)>,
    ) -> Result<Vec<Written>> {
        let mut rules = Vec::new();
        for (name, section) in columns {
            rules.extend(self.of_column(name, section)?);
        }
        for (name, section) in named {
            rules.push(self.named(&name, section)?);
        }
        Ok(rules)
    }

    /// Takes `unique` and `references` out of the section of the column `name`.
    pub fn of_column(&self, name: &str, section: &mut Section) -> Result<Vec<Written>> {
        let name = name.trim();
        let columns = || vec![name.to_owned()];
        let given_severity = section.choice("severity", &SEVERITIES)?;
        let severity = given_severity.unwrap_or_default();
        let mut rules = Vec::new();
        if section.boolean("unique")? == Some(true) {
            let demand = Demand::Unique(columns());
            let definition = Definition { name: format!("{name}.unique"), severity, demand };
            rules.push(Written { definition, reference: None });
        }
        let references = take_references(section)?;
        if references.keys().next().is_some() {
            let (demand, reference) = self.references(references, columns())?;
            let definition = Definition { name: format!("{name}.references"), severity, demand };
            rules.push(Written { definition, reference: Some(reference) });
        }
        if given_severity.is_some() && rules.is_empty() {
            return Err(
                section.invalid("severity", "is for the column's unique and references, and it has neither")
            );
        }
        Ok(rules)
    }

    /// One rule of `[rules]`.
    pub fn named(&self, name: &str, mut section: Section) -> Result<Written> {
        let check = section.text("check")?;
        let unique = section.list("unique")?;
        let columns = section.list("columns")?;
        let references = Some(take_references(&mut section)?).filter(|keys| keys.keys().next().is_some());
        let severity = section.choice("severity", &SEVERITIES)?.unwrap_or_default();
        section.finish()?;

        let wrong = |why: &str| Err(Error::config(format!("rules.{name} {why}")));
        let (demand, reference) = match (check, unique, references, columns) {
            (Some(sql), None, None, None) => (Demand::Check(sql), None),
            (None, Some(columns), None, None) if columns == ["true"] => {
                return wrong("needs its columns, as in unique = [\"id\"]; unique = true goes in [columns]");
            }
            (None, Some(columns), None, None) => (Demand::Unique(columns), None),
            (None, None, Some(references), Some(columns)) => {
                let (demand, reference) = self.references(references, columns)?;
                (demand, Some(reference))
            }
            (None, None, Some(_), None) => {
                return wrong("needs columns: those whose values must be in the reference");
            }
            (_, _, None, Some(_)) => {
                return wrong("has columns, which are for references; unique takes its own list");
            }
            _ => return wrong("must have one of check, unique and references"),
        };
        Ok(Written { definition: Definition { name: name.into(), severity, demand }, reference })
    }

    /// `section` has a reader's keys. `own` are the job's columns that must be in what it reads.
    pub fn references(&self, mut section: Section, own: Vec<String>) -> Result<(Demand, Reference)> {
        let is_partial = section.overlook_unset(|_| *self.needs == Needs::Stored);
        let column = section.list("column")?;
        let mut columns = section.list("columns")?.or(column).unwrap_or_else(|| own.clone());
        if columns.len() != own.len() {
            let why = format!("must name a column for each of the rule's, {}", own.join(", "));
            return Err(section.invalid("columns", why));
        }
        let refresh = section.duration("refresh")?.unwrap_or(DEFAULT_REFRESH);
        let min_records = section.count("min-records")?.unwrap_or(0);
        let path = section.peek("path").map(str::to_owned);
        let reader = self.read_reader(&mut section, &columns);
        let reader_keys = section.known().to_vec();
        let reader = match reader.and_then(|reader| section.finish().map(|()| reader)) {
            Err(error) if is_partial => Err(error),
            reader => Ok(reader?),
        };
        if reader.as_ref().is_ok_and(|reader| reader.text_settings().is_some_and(|text| !text.has_header))
            && let Some(numbered) = columns.iter().map(|name| by_number(name)).collect()
        {
            columns = numbered;
        }
        let source =
            reader.as_ref().ok().and_then(|reader| reader.source_name()).or(path).unwrap_or_default();
        let source = if source == "query" { "the query's result".into() } else { source };
        let reference = Reference { reader_keys, refresh, min_records, ..reference_to(reader, columns) };
        Ok((Demand::References { columns: own, source }, reference))
    }

    fn read_reader(&self, section: &mut Section, columns: &[String]) -> Result<Arc<dyn ReaderSettings>> {
        if section.peek("path") == Some("-") {
            return Err(section.invalid("path", "can't be standard input"));
        }
        if section.peek("table").is_some() && section.peek("query").is_none() {
            section.set("columns", Value::List(columns.into()), Path::new(""));
        }
        let read_settings = find_reader(section)?;
        let settings = read_settings(section, self.context)?;
        if settings.is_stream() {
            return Err(
                section.invalid("type", "reads a stream, which has no end; name a file, a table or a query")
            );
        }
        Ok(settings)
    }
}

/// `rules-memory` and `schema-rules`, in which `None` is "off".
pub(super) fn read_top_keys(root: &mut Section) -> Result<(usize, Option<Severity>)> {
    let memory = root.bytes("rules-memory")?.unwrap_or(DEFAULT_MEMORY) as usize;
    let choices = [("warn", Some(Severity::Warn)), ("dirty", Some(Severity::Dirty)), ("off", None)];
    Ok((memory, root.choice("schema-rules", &choices)?.unwrap_or(Some(Severity::Warn))))
}

/// Compiles the rules one by one.
pub(super) struct RuleList<'a> {
    pub rules: JobRules,
    pub validator: &'a Validator,
    is_stream: bool,
}

impl<'a> RuleList<'a> {
    pub fn new(validator: &'a Validator, reader: &ReaderSection, memory: usize) -> Self {
        let is_stream = reader.settings.as_ref().is_ok_and(|reader| reader.is_stream());
        Self { rules: JobRules { memory, ..JobRules::default() }, validator, is_stream }
    }

    pub fn add(&mut self, Written { definition, reference }: Written) -> Result {
        let name = &definition.name;
        if self.rules.compiled.named(name).is_some() {
            return Err(Error::config(format!("two rules have the name \"{name}\"")));
        }
        if self.is_stream && matches!(definition.demand, Demand::Unique(_)) {
            return Err(Error::config(format!(
                "rule \"{name}\": unique holds within a run, and a stream's has no end; put a unique key on the table"
            )));
        }
        let rule = self.rules.compiled.add(definition, self.validator)?;
        self.rules.references.extend(reference.map(|reference| Reference { rule, ..reference }));
        Ok(())
    }
}
