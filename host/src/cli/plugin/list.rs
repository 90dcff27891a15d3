//! `plugin list` and `plugin info`.

use dirtygate_collect::canonical_type;
use dirtygate_collect::plugin::{Declared, Description, Hosting, Plugin, builtin};
use dirtygate_plugin_api::abi::{DG_BOOLEAN, DG_INTEGER, DG_MAP, DG_PATH};
use dirtygate_record::error::Result;
use serde_json::json;

use crate::cli::print;
use crate::report::table::table;

fn path_of(plugin: &Plugin) -> Option<String> {
    let library = plugin.library().map(|library| library.path.as_path());
    Some(library.or(plugin.program())?.display().to_string())
}

fn place(plugin: &Plugin) -> String {
    path_of(plugin).unwrap_or_else(|| "built in".into())
}

/// The files of the type `name` that no job gets, since another comes first. They are not loaded.
fn shadowed(hosting: &Hosting, name: &str) -> Vec<String> {
    let used = usize::from(name != builtin::NAME);
    hosting.search.places(name).iter().skip(used).flatten().map(|path| path.display().to_string()).collect()
}

/// Each collector's type, and the collector or why it can't be loaded.
fn find_all(hosting: &Hosting) -> impl Iterator<Item = (String, Result<Plugin>)> {
    let mut names = hosting.search.types();
    names.insert(builtin::NAME.into());
    names.into_iter().map(|name| {
        let plugin = Plugin::find(&name, hosting);
        (name, plugin)
    })
}

/// What each collector that can be loaded says of itself.
pub(super) fn descriptions(hosting: &Hosting) -> Vec<Description> {
    find_all(hosting).filter_map(|(_, plugin)| Some(plugin.ok()?.description)).collect()
}

pub(super) fn list(hosting: &Hosting) -> Result {
    let mut rows = Vec::new();
    for (name, plugin) in find_all(hosting) {
        rows.push(match plugin {
            Ok(plugin) => {
                let about = &plugin.description;
                vec![name.clone(), about.version.clone(), about.description.clone(), place(&plugin)]
            }
            Err(error) => vec![name.clone(), "broken".into(), error.to_string()],
        });
        for path in shadowed(hosting, &name) {
            rows.push(vec![name.clone(), "shadowed".into(), "by the one above".into(), path]);
        }
    }
    print(&table(&rows, &[]))
}

pub(super) fn list_as_json(hosting: &Hosting) -> Result {
    let mut objects = Vec::new();
    for (name, plugin) in find_all(hosting) {
        let shadows = shadowed(hosting, &name);
        objects.push(match plugin {
            Ok(plugin) => {
                let about = &plugin.description;
                json!({
                    "type": name,
                    "version": about.version,
                    "path": path_of(&plugin),
                    "description": about.description,
                    "section": about.section,
                    "reads_back": about.can_read,
                    "deletes": about.can_delete,
                    "shadows": shadows,
                })
            }
            Err(error) => json!({"type": name, "error": error.to_string(), "shadows": shadows}),
        });
    }
    let text = format!("{:#}\n", serde_json::Value::from(objects));
    print(&dirtygate_record::escape_for_terminal(&text))
}

fn setting_row(section: &str, setting: &Declared) -> Vec<String> {
    let kind = match setting.kind {
        DG_INTEGER => "integer",
        DG_BOOLEAN => "boolean",
        DG_PATH => "path",
        DG_MAP => "keys",
        _ => "text",
    };
    let mut notes = vec![kind.to_owned()];
    if setting.required {
        notes.push("required".into());
    }
    if setting.secret {
        notes.push("secret".into());
    } else if !setting.default.is_empty() {
        notes.push(format!("default {}", setting.default));
    }
    let key = format!("  {section}.{}{}", setting.name, if setting.kind == DG_MAP { ".*" } else { "" });
    vec![key, notes.join(", "), setting.help.clone()]
}

pub(super) fn info(hosting: &Hosting, name: &str) -> Result {
    let plugin = Plugin::find(canonical_type(name), hosting)?;
    let about = &plugin.description;
    let head = [
        format!("{} {}: {}", plugin.name, about.version, about.description),
        format!("{}: {}", if plugin.program().is_some() { "program" } else { "library" }, place(&plugin)),
    ];
    let settings: Vec<_> =
        about.settings.iter().map(|setting| setting_row(&about.section, setting)).collect();
    let title = if about.takes_any_key {
        "It declares no settings, and gets any key of its section.\n"
    } else if settings.is_empty() {
        "It has no settings.\n"
    } else {
        "Settings, under [dirty-data]:\n"
    };
    print(&(table(&head.map(|line| vec![line]), &[]) + title + &table(&settings, &[])))
}
