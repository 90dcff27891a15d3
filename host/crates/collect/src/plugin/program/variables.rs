//! The environment variables that a program gets.

use std::collections::HashMap;
use std::process::Command;

use dirtygate_record::error::{Error, Result};

use crate::plugin::Config;

pub(super) const JOB_NAME: &str = "DIRTYGATE_JOB_NAME";
pub(super) const REPEAT: &str = "DIRTYGATE_REPEAT";
const SETTING: &str = "DIRTYGATE_SETTING_";
/// Linux starts no program that has a longer variable.
const LONGEST_VARIABLE: usize = 128 << 10;

fn name_of(key: &str) -> String {
    format!("{SETTING}{}", key.replace(['-', '.'], "_").to_uppercase())
}

/// Fails unless each setting can be a variable of its own. `section` is the collector's.
pub fn check_settings(config: &Config, section: &str) -> Result {
    let mut keys = HashMap::new();
    for (key, value) in &config.pairs {
        let name = name_of(key);
        let refuse = |why: &str| Err(Error::config(format!("dirty-data.{section}.{key} {why}")));
        if key.contains(['=', '\0']) || value.contains('\0') {
            return refuse("can't be passed to a program: it holds a NUL, or its name a \"=\"");
        }
        if name.len() + value.len() + 2 > LONGEST_VARIABLE {
            return refuse("can't be passed to a program: it is longer than 128 KiB");
        }
        if let Some(other) = keys.insert(name.clone(), key) {
            return refuse(&format!("and dirty-data.{section}.{other} would both be the variable {name}"));
        }
    }
    Ok(())
}

/// Sets this job's variables, and removes those that the host itself was started with.
pub(super) fn set(command: &mut Command, job_name: &str, config: &Config) {
    for (name, _) in std::env::vars_os() {
        if name == REPEAT || name.as_encoded_bytes().starts_with(SETTING.as_bytes()) {
            command.env_remove(name);
        }
    }
    command.env(JOB_NAME, job_name);
    for (key, value) in &config.pairs {
        command.env(name_of(key), value);
    }
}
