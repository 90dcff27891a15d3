//! A `[reader]` with a path, and the files that it names.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use dirtygate_connector::paths::resolve;
use dirtygate_connector::{Input, Reader, ReaderOptions, ReaderSettings, Setting, TextSettings, path_text};
use dirtygate_record::Syntax;
use dirtygate_record::error::{Context, Error, Result};
use dirtygate_record::section::Section;

use super::compression::content_extension;
use super::{FileReader, glob};

/// The settings of the file reader.
#[derive(Clone, Debug)]
pub struct Files {
    pattern: String,
    /// The folder that `pattern` starts from.
    base: PathBuf,
    /// How the records are written.
    pub text: TextSettings,
}

/// The syntax that a file's name suggests.
pub fn syntax_of(name: &str) -> Syntax {
    match content_extension(name).as_str() {
        "jsonl" | "ndjson" | "json" => Syntax::JsonLines,
        _ => Syntax::Csv,
    }
}

pub(crate) fn read(section: &mut Section, syntax: Option<Syntax>) -> Result<Arc<dyn ReaderSettings>> {
    let (pattern, base) = section.relative_path("path")?.ok_or_else(|| section.missing("path"))?;
    let text = TextSettings::read(section, syntax.unwrap_or_else(|| syntax_of(&pattern)))?;
    Ok(Arc::new(Files { pattern, base, text }))
}

/// The files that `pattern` names, from `base` on: sorted, and never none.
pub fn find_inputs(pattern: &str, base: &Path) -> Result<Vec<Input>> {
    if pattern == "-" {
        return Ok(vec![Input::stdin()]);
    }
    let literal = base.join(pattern);
    if literal.is_dir() {
        return Err(Error::failed(format!(
            "{pattern} is a folder; name a file, or a glob such as {}",
            Path::new(pattern).join("*.csv").display()
        )));
    }
    if literal.exists() || !glob::has_wildcards(pattern) {
        literal.metadata().or_failed(format!("can't read {}", literal.display()))?;
        return Ok(vec![Input::at(pattern.into(), literal)]);
    }
    let matches = glob::files(pattern, base)?;
    if matches.is_empty() {
        return Err(Error::failed(format!("no file matches {}", literal.display())));
    }
    let mut inputs: Vec<Input> =
        matches.iter().map(|path| Input::at(path_text(path), base.join(path))).collect();
    inputs.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(inputs)
}

impl Files {
    /// The pattern from the root, with the links followed that come before its first wildcard.
    fn absolute_pattern(&self) -> Option<::glob::Pattern> {
        let wildcard = self.pattern.find(['*', '?', '[']).unwrap_or(self.pattern.len());
        let (folder, rest) =
            self.pattern.split_at(self.pattern[..wildcard].rfind('/').map_or(0, |at| at + 1));
        let folder = resolve(&self.base.join(folder).join("."));
        let folder = ::glob::Pattern::escape(&folder.to_string_lossy());
        ::glob::Pattern::new(&Path::new(&folder).join(rest).to_string_lossy()).ok()
    }
}

impl ReaderSettings for Files {
    fn fingerprint(&self) -> Vec<Setting> {
        self.text.fingerprint()
    }

    fn open(&self, options: &ReaderOptions) -> Result<Box<dyn Reader>> {
        Ok(Box::new(FileReader::open(options.inputs.to_vec(), &self.text, options.declared, options.watch)?))
    }

    fn inputs(&self) -> Result<Vec<Input>> {
        find_inputs(&self.pattern, &self.base)
    }

    fn pattern_matching(&self, path: &Path) -> Option<&str> {
        let is_match = self.absolute_pattern()?.matches_with(&path.to_string_lossy(), glob::MATCHING);
        is_match.then_some(&self.pattern)
    }

    fn text_settings(&self) -> Option<&TextSettings> {
        Some(&self.text)
    }

    fn suggested_syntax(&self) -> Syntax {
        self.text.syntax
    }
}
