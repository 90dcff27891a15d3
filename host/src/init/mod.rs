//! `dirtygate init`: infers a job file from a sample of its input.

mod infer;
mod sample;

use std::fmt::Write;
use std::path::Path;

pub(crate) use self::infer::{NULL_SPELLINGS, date_formats};
use crate::error::{Error, Result};
use crate::reader::{self, Input};
use crate::record::DecimalMark;
use crate::section::{Section, Value};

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

/// The text of a job file that reads `path`. `given` holds the reader's settings that the user knows already.
pub(crate) fn job_file(path: &str, mut given: Section) -> Result<String> {
    let mut reader_lines: Vec<(String, String)> =
        given.clone().pairs()?.into_iter().map(|(key, text)| (key, value(&text))).collect();
    given.set("path", Value::Text(path.into()), Path::new(""));
    let reader = reader::Settings::read(given, "", std::time::Duration::ZERO)?;
    let files = reader.files().ok_or_else(|| Error::config("init reads a CSV or JSON Lines file"))?;
    let input = Input::expand(&files.pattern, &files.base)?.remove(0);
    if !input.is_file() {
        return Err(Error::config("init reads its sample twice, so it needs a file and not a pipe"));
    }
    let (is_csv, sample) = (files.settings.is_csv, sample::read(&input, files.settings.clone())?);
    let mark = files
        .settings
        .decimal_mark
        .or_else(|| infer::decimal_mark(&sample.columns, sample.source.decimal_mark));
    let used_mark = mark.unwrap_or(sample.source.decimal_mark);
    let nulls = if is_csv && files.settings.null_values == [""] {
        infer::null_spellings(&sample.columns, used_mark)
    } else {
        Vec::new()
    };

    let list = |items: &mut dyn Iterator<Item = &str>| {
        format!("[{}]", items.map(value).collect::<Vec<_>>().join(", "))
    };
    let null_values = files.settings.null_values.iter().map(String::as_str).chain(nulls.iter().copied());
    reader_lines.retain(|(key, _)| key != "null-values");
    let found = [
        (
            "delimiter",
            sample
                .source
                .header
                .as_ref()
                .map(|header| value(&char::from(header.dialect.delimiter).to_string())),
        ),
        ("header", (!sample.has_header).then(|| "false".into())),
        ("decimal-mark", mark.map(|mark| value(if mark == DecimalMark::Comma { "," } else { "." }))),
        ("null-values", Some(list(&mut null_values.into_iter())).filter(|list| list != "[\"\"]")),
    ];
    for (key, value) in found {
        let is_new = reader_lines.iter().all(|(known, _)| known != key);
        reader_lines.extend(value.filter(|_| is_new).map(|value| (key.into(), value)));
    }

    let file_name = Path::new(&input.name).file_name().unwrap_or_default().to_string_lossy();
    let name = file_name.split('.').find(|part| !part.is_empty()).unwrap_or("job");
    let mut job = format!(
        "# Inferred from {} records. Read it over, then: dirtygate run THIS-FILE\nname = {}\n",
        sample.records,
        value(name)
    );
    let _ = writeln!(job, "\n[reader]\npath = {}", value(path));
    reader_lines.iter().for_each(|(key, value)| job.extend([key.as_str(), " = ", value, "\n"]));
    job.push_str(
        "\n[columns]\n# Add \"not null\" to a type, or use a table: { type = \"int\", min = 0, max = 99 }.\n",
    );
    job.push_str("# A table also takes pattern, one-of, format and mask.\n");
    let mut dirty = sample.broken;
    for column in sample.columns.iter().filter(|column| !column.name.trim().is_empty()) {
        let guess = infer::guess(column, used_mark, &nulls);
        dirty += guess.outliers;
        // A JSON key that was always null may yet hold anything.
        let line = match (guess.kind.filter(|_| is_csv || !column.values.is_empty()), guess.format) {
            (Some(kind), Some(format)) => {
                format!("{} = {{ type = \"{kind}\", format = {} }}", key(&column.name), value(&format))
            }
            (Some(kind), None) => format!("{} = \"{kind}\"", key(&column.name)),
            (None, _) => format!("# {} = \"json\"", key(&column.name)),
        };
        job.extend([line.as_str(), if guess.comment.is_empty() { "" } else { "  # " }, &guess.comment, "\n"]);
    }

    // An output must be neither the input nor a match of its glob.
    let folder = if path.contains(['*', '?']) || ["clean", "dirty"].contains(&name) { "out/" } else { "" };
    let share = dirty as f64 * 100.0 / sample.records.max(1) as f64;
    let _ = write!(
        job,
        "\n[writer]\npath = \"{folder}clean.{}\"\n\n[dirty-data]\noutput-type = \"csv\"\ncsv.path = \"{folder}dirty.csv\"\n\
         # The job stops if more than this share is dirty. In the sample, about {share:.1}% is.\nmax-percentage = {}\n",
        if is_csv { "csv" } else { "jsonl" },
        (2.0 * share).ceil().clamp(5.0, 100.0),
    );
    Ok(job)
}
