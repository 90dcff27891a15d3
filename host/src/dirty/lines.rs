//! The JSON lines in which other programs report their dirty and clean rows.

use std::io::{BufRead, Read};

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{DirtyManager, External, MAX_EXTERNAL_BYTES};
use crate::error::{Context, Result};
use crate::record::Code;

/// A larger count is a slip, and a few of them would overflow the totals.
const MAX_CLEAN: u64 = 1 << 48;

#[derive(Deserialize)]
struct Line<'a> {
    #[serde(borrow)]
    data: Option<&'a RawValue>,
    error: Option<String>,
    field: Option<String>,
    operator: Option<String>,
    clean: Option<u64>,
}

/// Hands every line of `input` to `manager`, until it ends or the job should stop. A line that can't be
/// understood is itself kept as dirty.
pub(crate) fn take(mut input: impl BufRead, manager: &DirtyManager) -> Result {
    const PLACE: &str = "can't read the dirty rows";
    let mut line = Vec::new();
    loop {
        line.clear();
        if input.by_ref().take(MAX_EXTERNAL_BYTES as u64 + 1).read_until(b'\n', &mut line).or_failed(PLACE)?
            == 0
        {
            return Ok(());
        }
        let keep = |code, message: &str| {
            manager.collect_external(&External {
                data: line.trim_ascii_end(),
                message,
                field: None,
                operator: None,
                code,
            })
        };
        if line.len() > MAX_EXTERNAL_BYTES && !line.ends_with(b"\n") {
            keep(Code::TooLarge, "the line is longer than 16 MiB")?;
            input.skip_until(b'\n').or_failed(PLACE)?;
            continue;
        }
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        match serde_json::from_slice(text).ok().filter(|_| text.starts_with(b"{")) {
            _ if text.is_empty() => {}
            Some(Line { clean: Some(count @ ..MAX_CLEAN), data: None, error: None, .. }) => {
                manager.count_clean(count)?
            }
            Some(Line { data: Some(data), error: Some(message), field, operator, clean: None }) => {
                let string = serde_json::from_str::<String>(data.get());
                let data = string.as_deref().unwrap_or(data.get()).as_bytes();
                let (field, operator) = (field.as_deref(), operator.as_deref());
                manager.collect_external(&External {
                    data,
                    message: &message,
                    field,
                    operator,
                    code: Code::External,
                })?;
            }
            _ => keep(Code::Syntax, r#"the line is neither {"data": …, "error": "…"} nor {"clean": N}"#)?,
        }
    }
}
