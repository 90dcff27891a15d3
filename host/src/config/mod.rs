//! Layers the job file, `--properties`, `--conf-prop` and `-D` into one checked [`Job`].

mod chunjun;
mod overrides;
mod schema;
mod toml_file;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::check::{Column, Masks};
use crate::error::{Context, Error, Result};
use crate::job::Job;
use crate::record::fold;
use crate::section::{Section, Value};
use crate::state::StateDir;
use crate::writer::Format;
use crate::{dirty, plugin, reader, writer};

/// A job file is settings, so one that is larger is some other file.
const MAX_FILE_BYTES: u64 = 8 << 20;

/// Where a job's settings come from. The later wins.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sources {
    pub job: PathBuf,
    pub properties: Vec<PathBuf>,
    pub conf_props: Vec<String>,
    pub defines: Vec<String>,
    /// Values for `${NAME}`, ahead of the environment.
    pub parameters: Vec<(String, String)>,
}

/// The settings of all the layers, as text.
#[derive(Default)]
struct Tree {
    root: Section,
    /// A column's name may hold dots, so the columns are kept apart.
    columns: Vec<(String, Section)>,
    /// Each name's place in `columns`.
    places: HashMap<String, usize>,
}

impl Tree {
    fn set(&mut self, path: &[&str], value: Value, base: &Path) {
        let dotted = path.join(".");
        let (name, key) = match path {
            ["columns", name @ .., key] if !name.is_empty() && Column::KEYS.contains(key) => {
                (name.join("."), *key)
            }
            ["columns", name @ ..] if !name.is_empty() => (name.join("."), "type"),
            _ => {
                let key = dirty::strip_prefix(&dotted).map(|key| format!("dirty-data.{key}"));
                return self.root.set(&key.unwrap_or(dotted), value, base);
            }
        };
        self.column(&name).set(key, value, base);
    }

    fn column(&mut self, name: &str) -> &mut Section {
        let at = *self.places.entry(name.into()).or_insert_with(|| {
            self.columns.push((name.into(), Section::named(&format!("columns.{name}"))));
            self.columns.len() - 1
        });
        &mut self.columns[at].1
    }
}

/// The text of a settings file. A byte order mark decides the encoding, which is otherwise UTF-8.
fn read_text(path: &Path) -> Result<String> {
    use std::io::Read;
    let (mut bytes, place) = (Vec::new(), format!("can't read {}", path.display()));
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .or_config(&place)?;
    match encoding_rs::UTF_8.decode(&bytes) {
        _ if bytes.len() as u64 > MAX_FILE_BYTES => {
            Err(Error::config(format!("{place}: a settings file can be at most 8 MiB")))
        }
        (_, _, true) => {
            Err(Error::config(format!("{place}: it is not UTF-8 text; save it with that encoding")))
        }
        (text, ..) => Ok(text.replace("\r\n", "\n").replace('\r', "\n")),
    }
}

impl Sources {
    /// The job's name if nothing else is known.
    pub fn stem(&self) -> String {
        self.job.file_stem().unwrap_or_default().to_string_lossy().into()
    }

    /// `text` with each `${NAME}` replaced. `$${` stands for `${` itself.
    fn expand(&self, text: &str) -> Value {
        self.expand_with(text, str::to_owned)
    }

    fn expand_with(&self, text: &str, escape: impl Fn(&str) -> String) -> Value {
        let (mut expanded, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once("${") {
            let is_name = |name: &str| {
                !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_.-".contains(c))
            };
            let Some((name, after)) =
                after.split_once('}').filter(|(name, _)| is_name(name) && !before.ends_with('$'))
            else {
                expanded.extend([before.strip_suffix('$').unwrap_or(before), "${"]);
                rest = after;
                continue;
            };
            let given = self.parameters.iter().rfind(|(key, _)| key == name).map(|(_, value)| value.clone());
            let Some(value) = given.or_else(|| std::env::var(name).ok()) else {
                return Value::Unset(name.into());
            };
            expanded.extend([before, &escape(&value)]);
            rest = after;
        }
        Value::Text(expanded + rest)
    }

    pub fn load(&self) -> Result<Job> {
        let (mut tree, base) = (Tree::default(), self.job.parent().unwrap_or(Path::new("")));
        let text = read_text(&self.job)?;
        let read = if text.trim_start().starts_with('{') { chunjun::read } else { toml_file::read };
        read(self, &text, base, &mut tree)?;
        overrides::apply(self, &mut tree)?;
        let mut included = self.properties.clone();
        if let Some(path) = tree.root.path("schema")? {
            schema::read(&path, &mut tree)?;
            included.push(path);
        }
        let Tree { mut root, columns, .. } = tree;
        let name = root.text("name")?.unwrap_or_else(|| self.stem());
        let threads = root
            .positive("threads")?
            .unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
        let state_dir = root.path("state-dir")?.unwrap_or_else(|| StateDir::default_path(&name, base));
        let checkpoint_interval = root.duration("checkpoint-interval")?.unwrap_or(Duration::from_secs(1));
        let is_projected = root.boolean("drop-undeclared")?.unwrap_or(false);
        let [reader, _, writer, dirty] =
            ["reader", "columns", "writer", "dirty-data"].map(|name| root.section(name));
        let control = crate::control::Settings::read(root.section("control"))?;
        root.finish()?;

        let dirty = dirty::Settings::read(dirty, base.into(), plugin::Hosting::own_program())?;
        let reader =
            stage("reader", reader, |section| reader::Settings::read(section, &name, dirty.retry_for))?;
        let reads_json =
            reader.as_ref().is_ok_and(|reader| reader.files().is_some_and(|files| !files.settings.is_csv));
        let unnamed = if reads_json { Format::Jsonl } else { Format::Csv };
        let writer =
            stage("writer", writer, |section| writer::Settings::read(section, unnamed, dirty.retry_for))?;
        if reader.as_ref().is_ok_and(reader::Settings::is_stream)
            && writer.as_ref().is_ok_and(writer::Settings::is_atomic)
        {
            return Err(Error::config("writer.atomic commits when the input ends, and a stream has no end"));
        }
        let columns = columns
            .into_iter()
            .map(|(name, section)| Column::read(&name, section))
            .collect::<Result<Vec<_>>>()?;
        let mut seen = std::collections::HashSet::new();
        if let Some(twice) = columns.iter().find(|column| !seen.insert(fold(&column.name))) {
            return Err(Error::config(format!(
                "the column \"{}\" is declared twice; names match ignoring case",
                twice.name
            )));
        }
        Ok(Job {
            name,
            path: self.job.clone(),
            included,
            threads,
            state_dir,
            checkpoint_interval,
            reader,
            writer,
            masks: Masks::new(&columns).into(),
            columns: columns.into(),
            is_projected,
            dirty,
            control,
        })
    }
}

/// A wrong section fails at once, and a missing one only where it is needed.
fn stage<T>(name: &str, section: Section, read: impl FnOnce(Section) -> Result<T>) -> Result<Result<T>> {
    if section.keys().next().is_none() {
        return Ok(Err(Error::config(format!(
            "the job has no [{name}] section; it needs at least {name}.path"
        ))));
    }
    read(section).map(Ok)
}

/// The `-D` values for one section on its own, such as a collector's.
pub(crate) fn collector_section(defines: &[String], name: &str) -> Result<Section> {
    let mut section = Section::named(name);
    for define in defines {
        for (key, value) in overrides::split_define(define)? {
            let key = dirty::strip_prefix(&key).unwrap_or_else(|| key.to_lowercase());
            section.set(key.strip_prefix(&format!("{name}.")).unwrap_or(&key), value, Path::new(""));
        }
    }
    Ok(section)
}
