//! The settings that a collector declares, and the values that it gets for them.

use crate::{Error, Result, abi};

/// A declared setting. From it the host validates the job file, writes `plugin info` and hides secrets.
#[derive(Clone, Copy, Debug)]
pub struct Setting {
    pub(crate) name: &'static str,
    help: &'static str,
    pub(crate) default: &'static str,
    kind: u32,
    flags: u32,
}

impl Setting {
    const fn new(kind: u32, name: &'static str, help: &'static str) -> Self {
        Self { name, help, default: "", kind, flags: 0 }
    }

    /// Any text.
    pub const fn text(name: &'static str, help: &'static str) -> Self {
        Self::new(abi::DG_TEXT, name, help)
    }

    /// A whole number.
    pub const fn integer(name: &'static str, help: &'static str) -> Self {
        Self::new(abi::DG_INTEGER, name, help)
    }

    /// `true` or `false`.
    pub const fn boolean(name: &'static str, help: &'static str) -> Self {
        Self::new(abi::DG_BOOLEAN, name, help)
    }

    /// A file that the collector writes. The host makes the path absolute, and refuses the job's input.
    pub const fn path(name: &'static str, help: &'static str) -> Self {
        Self::new(abi::DG_PATH, name, help)
    }

    /// Any number of keys, each spelled `NAME.key`.
    pub const fn map(name: &'static str, help: &'static str) -> Self {
        Self::new(abi::DG_MAP, name, help)
    }

    /// The value when the job gives none.
    pub const fn default(self, default: &'static str) -> Self {
        Self { default, ..self }
    }

    /// The job must give a value.
    pub const fn required(self) -> Self {
        Self { flags: self.flags | abi::DG_REQUIRED, ..self }
    }

    /// The host keeps the value out of all its output.
    pub const fn secret(self) -> Self {
        Self { flags: self.flags | abi::DG_SECRET, ..self }
    }

    pub(crate) fn to_abi(self) -> abi::Setting {
        abi::Setting {
            name: self.name.into(),
            help: self.help.into(),
            default_value: self.default.into(),
            kind: self.kind,
            flags: self.flags,
        }
    }
}

/// The values of one collector's section, with defaults filled in.
pub struct Config {
    pub(crate) pairs: Vec<(String, String)>,
}

impl Config {
    /// The value of `name`, if there is one.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.pairs.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// The value of a setting that is required or has a default.
    pub fn text(&self, name: &str) -> Result<&str> {
        self.get(name).ok_or_else(|| Error::refused(format!("the setting {name} is missing")))
    }

    /// The value of an integer setting, if there is one.
    pub fn integer(&self, name: &str) -> Option<i64> {
        self.get(name)?.parse().ok()
    }

    /// Whether a boolean setting is `true`.
    pub fn boolean(&self, name: &str) -> bool {
        self.get(name) == Some("true")
    }

    /// The keys under a map setting, without its name, and their values.
    pub fn map<'a>(&'a self, name: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.pairs.iter().filter_map(move |(key, value)| {
            Some((key.strip_prefix(name)?.strip_prefix('.')?, value.as_str()))
        })
    }
}
