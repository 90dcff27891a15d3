//! What a collector declares about itself, and a job's keys checked against it.

use std::path::{Path, PathBuf};

use dirtygate_plugin_api::abi;
use dirtygate_record::error::{Context, Result};
use dirtygate_record::section::{Section, Value};
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct Description {
    pub name: String,
    pub version: String,
    pub section: String,
    pub description: String,
    pub settings: Vec<Declared>,
    /// It offers the extension that gives entries back.
    pub can_read: bool,
    /// It offers the extension that deletes entries.
    #[serde(default)]
    pub can_delete: bool,
    /// It is a program that declares no settings.
    #[serde(default)]
    pub takes_any_key: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Declared {
    pub name: String,
    pub help: String,
    pub default: String,
    pub kind: u32,
    pub required: bool,
    pub secret: bool,
}

/// One collector's settings, as it gets them.
#[derive(Clone, Default)]
pub struct Config {
    pub pairs: Vec<(String, String)>,
    pub secrets: Vec<String>,
    /// The files that it will write, each with its full key.
    pub paths: Vec<(String, PathBuf)>,
}

impl Config {
    pub fn positive(&self, name: &str) -> Option<u64> {
        let (_, value) = self.pairs.iter().find(|(key, _)| key == name)?;
        value.parse().ok().filter(|&number| number > 0)
    }

    /// Reads the path `name`, notes it in `paths`, and gives it as the collector gets it: absolute.
    fn read_path(&mut self, section: &mut Section, name: &str) -> Result<Option<String>> {
        let Some(path) = section.path(name)? else { return Ok(None) };
        let path = std::path::absolute(path).or_config(section.full_key(name))?;
        let path = dirtygate_record::stdout::follow(path);
        self.paths.push((section.full_key(name), path.clone()));
        match path.to_str() {
            Some(text) => Ok(Some(text.to_owned())),
            None => {
                let why = format!("is in a folder whose name is not UTF-8: {}", path.display());
                Err(section.invalid(name, why))
            }
        }
    }

    /// Adds each key of the map `declared` as a pair of its own.
    fn read_map(&mut self, section: &mut Section, declared: &Declared) -> Result {
        let name = &declared.name;
        for (key, value) in section.section(name).pairs()? {
            if declared.secret || dirtygate_record::secret::is_secret_key(&key) {
                self.secrets.push(value.clone());
            }
            self.pairs.push((format!("{name}.{key}"), value));
        }
        Ok(())
    }
}

impl Description {
    /// Checks `section` against the declared settings. A default path is relative to `base`.
    pub(super) fn configure(&self, mut section: Section, base: &Path) -> Result<Config> {
        if self.takes_any_key {
            return Ok(Config { pairs: section.pairs()?, ..Config::default() });
        }
        let mut config = Config::default();
        let mut missing = None;
        for declared in &self.settings {
            let name = declared.name.as_str();
            if !declared.default.is_empty() && !section.keys().any(|key| key == name) {
                section.set(name, Value::Text(declared.default.clone()), base);
            }
            let value = match declared.kind {
                abi::DG_INTEGER => section.integer(name)?.map(|number| number.to_string()),
                abi::DG_BOOLEAN => section.boolean(name)?.map(|flag| flag.to_string()),
                abi::DG_PATH => config.read_path(&mut section, name)?,
                abi::DG_MAP => {
                    config.read_map(&mut section, declared)?;
                    continue;
                }
                _ => section.list(name)?.map(|list| list.join(",")),
            };
            match value {
                Some(value) => {
                    if declared.secret {
                        config.secrets.push(value.clone());
                    }
                    config.pairs.push((name.into(), value));
                }
                None if declared.required && missing.is_none() => missing = Some(section.missing(name)),
                None => {}
            }
        }
        for secret in &config.secrets {
            dirtygate_record::secret::register(secret);
        }
        section.finish()?;
        match missing {
            Some(error) => Err(error),
            None => Ok(config),
        }
    }
}
