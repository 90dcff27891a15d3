//! The faults that a stored entry names.

use std::borrow::Cow;

use dirtygate_plugin_api::Entry;
use dirtygate_record::Code;
use serde::Deserialize;

use crate::job::JobRules;

#[derive(Deserialize)]
pub(crate) struct Fault<'a> {
    #[serde(borrow)]
    pub field: Option<Cow<'a, str>>,
    #[serde(borrow)]
    pub code: Cow<'a, str>,
    #[serde(borrow)]
    pub rule: Option<Cow<'a, str>>,
    #[serde(borrow)]
    pub message: Cow<'a, str>,
}

impl Fault<'_> {
    /// The columns that it is about: its own, or all those of its rule as the job has that now.
    pub fn columns<'s>(&'s self, rules: &'s JobRules) -> Vec<&'s str> {
        match self.rule.as_ref().and_then(|name| rules.compiled.named(name)) {
            Some(rule) => rules.compiled.columns_of(rule).map(|column| column.name.as_str()).collect(),
            None => Vec::from_iter(self.field.as_deref()),
        }
    }
}

pub(crate) fn faults<'a>(entry: &Entry<'a>) -> Vec<Fault<'a>> {
    if (entry.errors.contains("},{") || Code::is_of_rule(entry.error_code))
        && let Ok(several) = serde_json::from_str::<Vec<Fault>>(entry.errors)
        && !several.is_empty()
    {
        return several;
    }
    let field = if entry.field_name.is_empty() { None } else { Some(entry.field_name.into()) };
    let code = if entry.error_code.is_empty() { "external" } else { entry.error_code };
    vec![Fault { field, code: code.into(), rule: None, message: entry.error_message.into() }]
}
