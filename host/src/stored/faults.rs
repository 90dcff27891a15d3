//! The faults that a stored entry names.

use std::borrow::Cow;

use dirtygate_plugin_api::Entry;
use serde::Deserialize;

#[derive(Deserialize)]
pub(crate) struct Fault<'a> {
    #[serde(borrow)]
    pub field: Option<Cow<'a, str>>,
    #[serde(borrow)]
    pub code: Cow<'a, str>,
    #[serde(borrow)]
    pub message: Cow<'a, str>,
}

pub(crate) fn faults<'a>(entry: &Entry<'a>) -> Vec<Fault<'a>> {
    if entry.errors.contains("},{")
        && let Ok(several) = serde_json::from_str::<Vec<Fault>>(entry.errors)
        && !several.is_empty()
    {
        return several;
    }
    let field = if entry.field_name.is_empty() { None } else { Some(entry.field_name.into()) };
    let code = if entry.error_code.is_empty() { "external" } else { entry.error_code };
    vec![Fault { field, code: code.into(), message: entry.error_message.into() }]
}
