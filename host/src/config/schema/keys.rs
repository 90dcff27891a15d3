//! Makes rules of a Table Schema's keys. One that can't be enforced is named, and never stops the job.

use std::path::Path;
use std::sync::Arc;

use dirtygate_check::Validator;
use dirtygate_check::rules::{Definition, Demand, Severity};
use dirtygate_connector::{Input, ReaderSettings};
use serde_json::value::RawValue;

use super::package::find_resource;
use super::{Object, list, parse, text};
use crate::config::rules::{RuleList, RuleReader, Written, reference_to};
use crate::job::Reference;

struct ForeignKey {
    fields: Vec<String>,
    /// Empty for the table itself.
    resource: String,
    their_fields: Vec<String>,
}

impl ForeignKey {
    fn read(raw: &RawValue) -> Option<Self> {
        let key: Object = parse(raw)?;
        let reference: Object = parse(key.get("reference")?)?;
        Some(Self {
            fields: list(key.get("fields")?),
            resource: reference
                .get("resource")
                .map(|raw| text(raw))
                .filter(|name| name != "self")
                .unwrap_or_default(),
            their_fields: list(reference.get("fields")?),
        })
    }
}

#[derive(Default)]
pub(super) struct SchemaKeys {
    /// Each one's name as a rule, its fields, and what the schema calls it.
    unique: Vec<(String, Vec<String>, String)>,
    foreign: Vec<Option<ForeignKey>>,
}

/// What a schema's rules are added with.
pub(in crate::config) struct KeySettings<'a> {
    /// `schema-rules`; `None` is "off".
    pub severity: Option<Severity>,
    pub reader: &'a RuleReader<'a>,
    /// The job's reader, if one run reads all its input.
    pub own_input: Option<&'a Arc<dyn ReaderSettings>>,
}

fn items(raw: Option<Box<RawValue>>) -> Vec<Box<RawValue>> {
    raw.map(|raw| parse(&raw).unwrap_or_else(|| vec![raw.clone()])).unwrap_or_default()
}

impl SchemaKeys {
    /// Takes the keys out of the `schema`.
    pub fn take(schema: &mut Object) -> Self {
        let mut keys = Self::default();
        if let Some(raw) = schema.remove("primaryKey") {
            keys.add_unique("primaryKey".into(), list(&raw), "the uniqueness of primaryKey".into());
        }
        for fields in items(schema.remove("uniqueKeys")).iter().map(|raw| list(raw)) {
            keys.add_unique(format!("{}.unique", fields.join("+")), fields, "uniqueKeys".into());
        }
        keys.foreign = items(schema.remove("foreignKeys")).iter().map(|raw| ForeignKey::read(raw)).collect();
        keys
    }

    pub fn add_unique_field(&mut self, field: &str) {
        self.add_unique(format!("{field}.unique"), vec![field.into()], format!("unique of \"{field}\""));
    }

    fn add_unique(&mut self, name: String, fields: Vec<String>, what: String) {
        if !fields.is_empty() {
            self.unique.push((name, fields, what));
        }
    }

    /// Returns what is not enforced. `folder` is the schema's.
    pub fn add_to(self, rules: &mut RuleList, settings: &KeySettings, folder: &Path) -> Vec<String> {
        let mut unenforced = Vec::new();
        let Some(severity) = settings.severity else { return unenforced };
        for (name, fields, what) in self.unique {
            let definition = Definition { name, severity, demand: Demand::Unique(fields) };
            if !is_covered(&definition, rules) && rules.add(Written { definition, reference: None }).is_err()
            {
                unenforced.push(what);
            }
        }
        for key in self.foreign {
            let Some(key) = key.filter(|key| key.fields.len() == key.their_fields.len()) else {
                unenforced.push("one of foreignKeys, which lacks its fields or its reference".into());
                continue;
            };
            let name = format!("{}.references", key.fields.join("+"));
            let added = key.find(rules.validator, settings, folder).and_then(|(demand, reference)| {
                let reference = Some(Reference { is_optional: severity == Severity::Warn, ..reference });
                let definition = Definition { name, severity, demand };
                if is_covered(&definition, rules) {
                    return Ok(());
                }
                rules.add(Written { definition, reference }).map_err(|error| error.to_string())
            });
            if let Err(why) = added {
                unenforced.push(format!("foreignKeys of \"{}\" ({why})", key.fields.join("\", \"")));
            }
        }
        unenforced
    }
}

/// Whether the job has a rule of this name, which goes on top, or the same key as strictly.
fn is_covered(definition: &Definition, rules: &RuleList) -> bool {
    rules.rules.compiled.list().iter().any(|rule| {
        rule.name == definition.name
            || rule.is_unique()
                && rule.demand == definition.demand
                && (rule.severity == Severity::Dirty || definition.severity == Severity::Warn)
    })
}

fn can_be_read_twice(reader: &dyn ReaderSettings) -> bool {
    !reader.is_stream() && reader.inputs().unwrap_or_default().iter().all(Input::is_file)
}

impl ForeignKey {
    fn find(
        &self,
        validator: &Validator,
        settings: &KeySettings,
        folder: &Path,
    ) -> Result<(Demand, Reference), String> {
        if self.resource.is_empty() {
            let reader = settings
                .own_input
                .filter(|reader| can_be_read_twice(&***reader))
                .ok_or("it refers to the input, which can't be read ahead")?;
            let reference = reference_to(Ok(Arc::clone(reader)), self.their_fields.clone());
            let source = format!("the input's {}", self.their_fields.join(", "));
            let demand = Demand::References { columns: self.fields.clone(), source };
            return Ok((demand, Reference { is_own_input: true, ..reference }));
        }
        let has_format = |at: usize, format: &str| {
            let slot = validator.open_shape().find(&self.fields[at], 0);
            slot.is_some_and(|slot| validator.columns()[slot].spelling.formats == [format])
        };
        let section = find_resource(&self.resource, &self.their_fields, folder, has_format)?;
        settings.reader.references(section, self.fields.clone()).map_err(|error| error.to_string())
    }
}
