//! A `[writer]` with a path, and the writer that suits what is there.

mod file;
mod form;
mod part;
mod pipe;
mod rolling;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use dirtygate_connector::paths::{Claim, Extent, STEM, part_path, start_of};
use dirtygate_connector::{
    Delivery, Purpose, ResumeToken, TextSettings, Watch, Writer, WriterContext, WriterSettings,
    cannot_take_back,
};
use dirtygate_record::error::{Context, Error, Result};
use dirtygate_record::section::Section;
use dirtygate_record::{Declared, Dialect, Syntax, fold, stdout};

use self::file::FileWriter;
use self::form::Form;
use self::pipe::PipeWriter;
use self::rolling::{Roll, RollingWriter};
use crate::reader::header_of;

/// Linux's `NAME_MAX`.
const MAX_NAME_BYTES: usize = 255;

/// Where a file writer's bytes go.
#[derive(Clone, Debug, PartialEq)]
pub enum Output {
    /// Standard output.
    Stdout,
    /// A pipe, a device or a descriptor, which is written directly.
    Device(PathBuf),
    /// A regular file, which a rename replaces.
    File(PathBuf),
}

impl Output {
    /// By what is at `path` now.
    pub fn of(path: PathBuf) -> Self {
        let path = stdout::follow(path);
        let is_special = |special: &&str| path.starts_with(special);
        let is_descriptor = path.starts_with(stdout::descriptors())
            || ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"].iter().any(is_special);
        match path.metadata() {
            Ok(found) if is_descriptor || !found.is_file() => Self::Device(path),
            // Renaming over a link would replace the link, and leave its file as it was.
            _ if path.is_symlink() => Self::File(path.canonicalize().unwrap_or(path)),
            _ => Self::File(path),
        }
    }
}

struct Settings {
    output: Output,
    form: Form,
    /// A stream's file rolls over.
    roll: Option<Roll>,
    /// Under `each-file`, the path as it was written, and the folder that it is relative to.
    template: Option<(String, PathBuf)>,
}

pub(crate) fn read(
    section: &mut Section,
    syntax: Option<Syntax>,
    context: &WriterContext,
) -> Result<Arc<dyn WriterSettings>> {
    let (name, base) = section.relative_path("path")?.ok_or_else(|| section.missing("path"))?;
    let form = Form::of(section, &name, syntax, context.suggested_syntax)?;
    let output = if name == "-" { Output::Stdout } else { Output::of(base.join(&name)) };
    if matches!(&output, Output::Device(path) if path.is_dir()) || name.ends_with('/') {
        return Err(section.invalid("path", format!("names a folder, {name}; name a file")));
    }
    match &output {
        Output::File(_) if context.is_each_file && !name.contains(STEM) => {
            let why = format!(
                "needs {STEM} under reader.each-file, as in \"clean/{STEM}.csv\", so that each file has its own output"
            );
            return Err(section.invalid("path", why));
        }
        Output::File(_) if !context.is_each_file && name.contains(STEM) => {
            tracing::warn!(
                "writer.path has {STEM}, which stays as it is written unless reader.each-file is true"
            );
        }
        _ => {}
    }
    let roll = Roll {
        interval: section.duration("roll-interval")?.unwrap_or(Duration::from_secs(60)),
        bytes: section.bytes("roll-bytes")?.unwrap_or(128 << 20),
    };
    let template = context.is_each_file.then_some((name, base));
    Ok(Arc::new(Settings { output, form, roll: context.is_stream.then_some(roll), template }))
}

/// What `template` gives for a file of a feed. Its `stem` is the supplier's choice.
fn output_of_file(template: &str, base: &Path, stem: &str) -> Result<Output> {
    if matches!(stem, "" | "." | "..") {
        return Err(Error::config(format!("its name gives \"{stem}\" for {STEM}; rename it")));
    }
    let path = base.join(template.replace(STEM, stem));
    if part_path(&path).iter().any(|name| name.len() > MAX_NAME_BYTES) {
        return Err(Error::config("its name is too long for that of its output; rename it"));
    }
    match Output::of(path) {
        Output::Device(path) => Err(Error::config(format!("its output, {}, is not a file", path.display()))),
        file => Ok(file),
    }
}

impl WriterSettings for Settings {
    fn delivery(&self) -> Delivery {
        match self.output {
            Output::Stdout | Output::Device(_) => Delivery::Piped,
            Output::File(_) if self.roll.is_some() => Delivery::AsTheyCome,
            Output::File(_) => Delivery::Renamed,
        }
    }

    /// A job's folder may be moved whole. The part itself shows whether it is the same file.
    fn fingerprint(&self) -> String {
        let packing = self.form.packing.map(|packing| format!(" in {}", packing.name())).unwrap_or_default();
        let syntax = format!("{}{packing}", self.form.syntax.name());
        match self.file() {
            Some(path) => format!("{syntax} {}", path.file_name().unwrap_or_default().display()),
            None => syntax,
        }
    }

    fn open(&self, purpose: Purpose, _: &Arc<Watch>) -> Result<Box<dyn Writer>> {
        let form = self.form;
        Ok(match (&self.output, self.roll) {
            (Output::File(path), Some(roll)) => Box::new(RollingWriter::new(path, form, roll)),
            (Output::File(path), None) => Box::new(FileWriter::new(path.clone(), form, purpose)),
            (Output::Device(path), _) => Box::new(PipeWriter::new(Some(path.clone()), form)),
            (Output::Stdout, _) => Box::new(PipeWriter::new(None, form)),
        })
    }

    fn for_file(&self, stem: &str) -> Result<Arc<dyn WriterSettings>> {
        let output = match (&self.output, &self.template) {
            (Output::File(_), Some((name, base))) => {
                output_of_file(name, base, stem).map_err(Error::of_input)?
            }
            (nowhere, _) if self.discards() => nowhere.clone(),
            _ => return Err(cannot_take_back()),
        };
        Ok(Arc::new(Self { output, form: self.form, roll: None, template: None }))
    }

    fn for_output(&self, path: &Path) -> Result<Arc<dyn WriterSettings>> {
        let form = match &self.output {
            Output::File(own) if own.extension() == path.extension() && self.form.packing.is_none() => {
                self.form
            }
            _ => Form::of(&Section::named("writer"), &path.to_string_lossy(), None, self.form.syntax)?,
        };
        Ok(Arc::new(Self { output: Output::File(path.into()), form, roll: None, template: None }))
    }

    fn discards(&self) -> bool {
        let Output::Device(path) = &self.output else { return false };
        path.canonicalize().is_ok_and(|path| path == Path::new("/dev/null"))
    }

    fn file(&self) -> Option<&Path> {
        if let Output::File(path) = &self.output { Some(path) } else { None }
    }

    fn claims(&self) -> Vec<Claim> {
        match &self.output {
            Output::File(path) => {
                let extent = match (&self.template, self.roll) {
                    (Some(_), _) => Extent::Template,
                    (None, Some(_)) => Extent::Series,
                    (None, None) => Extent::File,
                };
                vec![
                    Claim { what: "writer.path", path: path.clone(), extent },
                    Claim { what: "the .part file of writer.path", path: part_path(path), extent },
                ]
            }
            Output::Device(path) => {
                vec![Claim { what: "writer.path", path: path.clone(), extent: Extent::File }]
            }
            Output::Stdout => {
                let path = stdout::follow("/dev/stdout".into());
                vec![Claim { what: "standard output", path, extent: Extent::File }]
            }
        }
    }

    fn finish_killed(&self, token: ResumeToken) -> Result<bool> {
        match self.file() {
            Some(path) => file::finish_killed(path, token.checksum()),
            None => Ok(true),
        }
    }

    fn existing_columns(&self, fixed: Option<&[String]>, declared: &[String]) -> Result<Option<Vec<String>>> {
        let Some(path) = self.file().filter(|path| self.roll.is_none() && path.exists()) else {
            return Ok(None);
        };
        if self.form.syntax == Syntax::JsonLines {
            check_json_lines(path, self.form)?;
            return Ok(None);
        }
        let Some(fixed) = fixed else {
            // The output has every declared column, under that column's own name.
            let declared: Vec<Declared> = declared.iter().map(|name| Declared::named(name)).collect();
            return read_header(path, self.form, &declared);
        };
        if let Some(header) = read_header(path, self.form, &[])? {
            check_same_columns(path, &header, fixed)?;
        }
        Ok(None)
    }
}

fn read_header(output: &Path, form: Form, declared: &[Declared]) -> Result<Option<Vec<String>>> {
    let text = form.read(output).or_failed(format!("can't read {}", output.display()))?;
    let delimiter = Some(Dialect::PLAIN.delimiter);
    let plain = TextSettings { delimiter, trims: Some(false), ..TextSettings::new(Syntax::Csv) };
    header_of(&output.display().to_string(), text, &plain.into(), declared)
}

fn check_same_columns(output: &Path, header: &[String], written: &[String]) -> Result {
    if header.iter().map(|name| fold(name)).eq(written.iter().map(|name| fold(name))) {
        return Ok(());
    }
    Err(Error::config(format!(
        "{} has the columns ({}), and the job now writes ({}); change the job back, or run it again",
        output.display(),
        header.join(", "),
        written.join(", ")
    )))
}

fn check_json_lines(output: &Path, form: Form) -> Result {
    let start = form.read(output).and_then(start_of).or_failed(format!("can't read {}", output.display()))?;
    match start.trim_start().chars().next() {
        None | Some('{') => Ok(()),
        Some(_) => Err(Error::config(format!(
            "{} is not JSON Lines, which the job now writes; change the job back, or run it again",
            output.display()
        ))),
    }
}
