//! The JSON lines in which other programs report their dirty and clean rows.

use std::io::{BufRead, Read};

use dirtygate_record::Code;
use dirtygate_record::error::{Context, Result};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{External, MAX_EXTERNAL_BYTES, Manager};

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
pub fn take(mut input: impl BufRead, manager: &Manager) -> Result {
    const PLACE: &str = "can't read the dirty rows";
    let mut line = Vec::new();
    loop {
        line.clear();
        let mut limited = input.by_ref().take(MAX_EXTERNAL_BYTES as u64 + 1);
        if limited.read_until(b'\n', &mut line).or_failed(PLACE)? == 0 {
            return Ok(());
        }
        if line.len() > MAX_EXTERNAL_BYTES && !line.ends_with(b"\n") {
            collect_bad_line(&line, Code::TooLarge, "the line is longer than 16 MiB", manager)?;
            input.skip_until(b'\n').or_failed(PLACE)?;
        } else {
            take_line(&line, manager)?;
        }
    }
}

fn take_line(line: &[u8], manager: &Manager) -> Result {
    let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
    if text.is_empty() {
        return Ok(());
    }
    // serde would also read an array as a `Line`.
    let parsed = if text.starts_with(b"{") { serde_json::from_slice(text).ok() } else { None };
    match parsed {
        Some(Line { clean: Some(count @ ..MAX_CLEAN), data: None, error: None, .. }) => {
            manager.count_clean(count)
        }
        Some(Line { data: Some(data), error: Some(message), field, operator, clean: None }) => {
            let string = serde_json::from_str::<String>(data.get());
            manager.collect_external(&External {
                data: string.as_deref().unwrap_or(data.get()).as_bytes(),
                message: &message,
                field: field.as_deref(),
                operator: operator.as_deref(),
                code: Code::External,
            })
        }
        _ => {
            let message = r#"the line is neither {"data": …, "error": "…"} nor {"clean": N}"#;
            collect_bad_line(line, Code::Syntax, message, manager)
        }
    }
}

fn collect_bad_line(line: &[u8], code: Code, message: &str, manager: &Manager) -> Result {
    let data = line.trim_ascii_end();
    manager.collect_external(&External { data, message, field: None, operator: None, code })
}
