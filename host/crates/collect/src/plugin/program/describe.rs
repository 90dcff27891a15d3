//! What a program says about itself in answer to `describe`.

use dirtygate_plugin_api::abi;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::process::{self, Limits, Patience};
use super::{LONGEST_ANSWER, Program};
use crate::plugin::{Config, Declared, Description};

/// `EX_USAGE` of `sysexits.h`.
const NOT_OFFERED: i32 = 64;
/// What a shell and `env` exit with when they can't run a command.
const NOT_RUN: [i32; 2] = [126, 127];
const MOST_BYTES: usize = 1 << 20;

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
struct About {
    version: Value,
    help: Option<String>,
    reads: Option<bool>,
    settings: Option<Vec<Setting>>,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(expecting = "a setting as an object")]
struct Setting {
    name: String,
    kind: Option<Kind>,
    help: Option<String>,
    #[serde(default)]
    default: Value,
    required: Option<bool>,
    secret: Option<bool>,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Text,
    Integer,
    Boolean,
    Path,
    Map,
}

/// A version or a default may be written as a number or a boolean too.
fn text_of(value: Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text,
        other => other.to_string(),
    }
}

impl From<Setting> for Declared {
    fn from(setting: Setting) -> Self {
        Self {
            name: setting.name.to_lowercase(),
            help: setting.help.unwrap_or_default(),
            default: text_of(setting.default),
            kind: match setting.kind.unwrap_or(Kind::Text) {
                Kind::Text => abi::DG_TEXT,
                Kind::Integer => abi::DG_INTEGER,
                Kind::Boolean => abi::DG_BOOLEAN,
                Kind::Path => abi::DG_PATH,
                Kind::Map => abi::DG_MAP,
            },
            required: setting.required.unwrap_or(false),
            secret: setting.secret.unwrap_or(false),
        }
    }
}

/// The error finishes the sentence "PATH …".
pub(super) fn describe(program: &Program) -> Result<Description, String> {
    let about = ask(program)?;
    // A key may be for a later host, and is likelier a slip.
    let in_settings = about.settings.iter().flatten().flat_map(|setting| setting.unknown.keys());
    for key in about.unknown.keys().filter(|key| *key != "done").chain(in_settings) {
        tracing::warn!(
            "collector \"{}\" describes itself with {key:?}, which is unknown and ignored",
            program.name
        );
    }
    Ok(Description {
        name: program.name.clone(),
        version: text_of(about.version),
        section: program.name.to_lowercase(),
        description: about.help.unwrap_or_default(),
        takes_any_key: about.settings.is_none(),
        settings: about.settings.into_iter().flatten().map(Declared::from).collect(),
        can_read: about.reads.unwrap_or(false),
        can_delete: false,
    })
}

fn ask(program: &Program) -> Result<About, String> {
    let command = program.command("describe", &Config::default())?;
    let mut output = Vec::new();
    let mut take_line = |line: &[u8]| {
        output.extend_from_slice(line);
        output.push(b'\n');
        if output.len() > MOST_BYTES { Err("it flooded its standard output".into()) } else { Ok(()) }
    };
    let limits = Limits { patience: Patience::Whole(program.hosting.timeout), line: LONGEST_ANSWER };
    let ended = process::run(command, limits, &mut |_| {}, &mut take_line);
    let code = ended.status.as_ref().ok().and_then(|status| status.code());
    if code == Some(NOT_OFFERED) {
        return Ok(About::default());
    }
    program.log(&ended.stderr);
    match code {
        Some(code) if !NOT_RUN.contains(&code) && output.trim_ascii().is_empty() => Ok(About::default()),
        // A program that ignores its argument answers `{"done": 0}`, which describes nothing.
        Some(0) => serde_json::from_slice(&output).map_err(|why| {
            format!("answers `describe` with something that is no description ({why}); if it has none, exit with 64")
        }),
        _ => Err(format!("fails on `describe`: {}", program.explain(&ended))),
    }
}
