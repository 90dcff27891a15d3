//! `dirtygate init`: infers a job file from a sample of its input.

mod infer;
mod sample;

use std::any::Any;
use std::fmt::Write;
use std::path::Path;
use std::time::Duration;

use dirtygate_connector::{Input, ReaderContext, TextSettings};
use dirtygate_files::Files;
use dirtygate_record::DecimalMark;
use dirtygate_record::error::{Error, Result};
use dirtygate_record::section::{Section, Value};

pub(crate) use self::infer::{NULL_MARKERS, date_formats};
use self::sample::{Sample, Values};
use crate::config::ReaderSection;

fn quoted(text: &str) -> String {
    // A JSON string is a TOML string too, and always one line.
    serde_json::Value::from(text).to_string()
}

fn value(text: &str) -> String {
    quoted(&text.replace("${", "$${"))
}

pub(crate) fn key(name: &str) -> String {
    let is_bare = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if is_bare { name.into() } else { quoted(name) }
}

/// A sample, and the reader's settings that it shows.
struct Inference<'a> {
    /// As the user gave them.
    settings: &'a TextSettings,
    sample: Sample,
    /// `None` if the job needs no `decimal-mark`.
    mark: Option<DecimalMark>,
    /// Those to add to `null-values`.
    null_markers: Vec<&'static str>,
}

impl<'a> Inference<'a> {
    fn new(input: &Input, settings: &'a TextSettings) -> Result<Self> {
        let sample = sample::read(input, settings.clone())?;
        let mark = settings
            .decimal_mark
            .or_else(|| infer::decimal_mark(&sample.columns, sample.source.decimal_mark));
        let mut inference = Self { settings, sample, mark, null_markers: Vec::new() };
        if settings.is_csv() && settings.null_values == [""] {
            inference.null_markers = infer::null_markers(&inference.sample.columns, inference.used_mark());
        }
        Ok(inference)
    }

    /// The mark that the job will read numbers with.
    fn used_mark(&self) -> DecimalMark {
        self.mark.unwrap_or(self.sample.source.decimal_mark)
    }

    /// The keys of `[reader]` that the sample calls for, with their values as TOML.
    fn reader_settings(&self) -> Vec<(&'static str, String)> {
        let mut found = Vec::new();
        if let Some(header) = &self.sample.source.header {
            found.push(("delimiter", value(&char::from(header.dialect.delimiter).to_string())));
        }
        if !self.sample.has_header {
            found.push(("header", "false".into()));
        }
        if let Some(mark) = self.mark {
            found.push(("decimal-mark", value(if mark == DecimalMark::Comma { "," } else { "." })));
        }
        let mut null_values: Vec<&str> = self.settings.null_values.iter().map(String::as_str).collect();
        null_values.extend(&self.null_markers);
        if null_values != [""] {
            let items: Vec<String> = null_values.into_iter().map(value).collect();
            found.push(("null-values", format!("[{}]", items.join(", "))));
        }
        found
    }

    /// What is `given` outranks what is inferred, but for `null-values`, which is listed anew.
    fn push_reader(&self, path: &str, mut given: Vec<(String, String)>, job: &mut String) {
        let _ = writeln!(job, "\n[reader]\npath = {}", value(path));
        given.retain(|(key, _)| key != "null-values");
        for (key, text) in &given {
            let _ = writeln!(job, "{key} = {}", value(text));
        }
        for (key, toml) in self.reader_settings() {
            if given.iter().all(|(known, _)| known != key) {
                let _ = writeln!(job, "{key} = {toml}");
            }
        }
    }

    /// Returns how many of the sample's values don't fit their columns.
    fn push_columns(&self, job: &mut String) -> usize {
        job.push_str(
            "\n[columns]\n# Add \"not null\" to a type, or use a table: { type = \"int\", min = 0, max = 99 }.\n",
        );
        job.push_str("# A table also takes pattern, one-of, format and mask.\n");
        let mut outliers = 0;
        for column in self.sample.columns.iter().filter(|column| !column.name.trim().is_empty()) {
            let guess = infer::guess(column, self.used_mark(), &self.null_markers);
            outliers += guess.outliers;
            job.push_str(&self.declaration(column, &guess));
            if !guess.comment.is_empty() {
                let _ = write!(job, "  # {}", guess.comment);
            }
            job.push('\n');
        }
        outliers
    }

    fn declaration(&self, column: &Values, guess: &infer::Guess) -> String {
        let key = key(&column.name);
        // A JSON key that was always null may yet hold anything.
        let is_unknown = !self.settings.is_csv() && column.values.is_empty();
        let kind = if is_unknown { None } else { guess.kind };
        match (kind, &guess.format) {
            (Some(kind), Some(format)) => {
                format!("{key} = {{ type = \"{kind}\", format = {} }}", value(format))
            }
            (Some(kind), None) => format!("{key} = \"{kind}\""),
            (None, _) => format!("# {key} = \"json\""),
        }
    }

    /// `[writer]` and `[dirty-data]`, with their files in `folder`.
    fn push_outputs(&self, folder: &str, outliers: usize, job: &mut String) {
        let extension = if self.settings.is_csv() { "csv" } else { "jsonl" };
        let dirty = self.sample.broken + outliers;
        let share = dirty as f64 * 100.0 / self.sample.records.max(1) as f64;
        let limit = (2.0 * share).ceil().clamp(5.0, 100.0);
        let _ = write!(
            job,
            "\n[writer]\npath = \"{folder}clean.{extension}\"\n\n[dirty-data]\noutput-type = \"csv\"\ncsv.path = \"{folder}dirty.csv\"\n\
             # The job stops if more than this share is dirty. In the sample, about {share:.1}% is.\nmax-percentage = {limit}\n",
        );
    }
}

fn job_name(input: &Input) -> String {
    let file_name = Path::new(&input.name).file_name().unwrap_or_default().to_string_lossy();
    file_name.split('.').find(|part| !part.is_empty()).unwrap_or("job").into()
}

/// The text of a job file that reads `path`. `given` holds the reader's settings that the user knows already.
pub(crate) fn job_file(path: &str, mut given: Section) -> Result<String> {
    let given_pairs = given.clone().pairs()?;
    given.set("path", Value::Text(path.into()), Path::new(""));
    let reader =
        ReaderSection::read(given, &ReaderContext { job_name: "", retry_for: Duration::ZERO })?.settings?;
    let Some(files) = (&*reader as &dyn Any).downcast_ref::<Files>() else {
        return Err(Error::config("init reads a CSV or JSON Lines file"));
    };
    let input = reader.inputs()?.remove(0);
    if !input.is_file() {
        return Err(Error::config("init reads its sample twice, so it needs a file and not a pipe"));
    }
    let inference = Inference::new(&input, &files.text)?;

    let name = job_name(&input);
    let mut job = format!(
        "# Inferred from {} records. Read it over, then: dirtygate run THIS-FILE\nname = {}\n",
        inference.sample.records,
        value(&name)
    );
    inference.push_reader(path, given_pairs, &mut job);
    let outliers = inference.push_columns(&mut job);
    // An output must be neither the input nor a match of its glob.
    let may_conflict = path.contains(['*', '?']) || name == "clean" || name == "dirty";
    let folder = if may_conflict { "out/" } else { "" };
    inference.push_outputs(folder, outliers, &mut job);
    Ok(job)
}
