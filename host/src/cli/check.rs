//! Prints what `dirtygate check` finds, in a form that editors and CI link to the line.

use std::io::{BufWriter, Write};
use std::path::PathBuf;

use dirtygate_record::error::Result;
use dirtygate_record::{escape_for_terminal, push_escaped, stdout};

use super::output_error;
use crate::job::{self, Finding, Handle, Job, Summary};

/// A fault of a whole file is at its first line, and a table's row goes by its number.
pub(super) fn as_text(finding: &Finding) -> String {
    let number = finding.line_no.or(finding.record_no).unwrap_or(1);
    let mut line = String::new();
    let level = if finding.is_warning { "warning: " } else { "" };
    push_escaped(&format!("{}:{number}: {level}{}", finding.source, finding.message), &mut line);
    line
}

pub(super) fn as_json(finding: &Finding) -> String {
    escape_for_terminal(&serde_json::to_string(finding).expect("plain data"))
}

pub(super) fn check(
    job: &Job,
    files: &[PathBuf],
    format: fn(&Finding) -> String,
    handle: &Handle,
) -> Result<Summary> {
    let mut out = BufWriter::new(stdout::open().map_err(output_error)?);
    let mut print = |finding: &Finding| writeln!(out, "{}", format(finding)).map_err(output_error);
    let summary = job::check(job, files, handle, &mut print)?;
    out.flush().map_err(output_error)?;
    Ok(summary)
}
