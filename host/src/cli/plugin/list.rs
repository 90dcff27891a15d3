//! `plugin list` and `plugin info`.

use dirtygate_plugin_api::abi::{DG_BOOLEAN, DG_INTEGER, DG_MAP, DG_PATH};
use serde_json::json;

use crate::cli::print;
use crate::dirty::canonical_type;
use crate::error::Result;
use crate::plugin::{Declared, Hosting, Plugin, builtin};
use crate::record::push_escaped;

fn place(plugin: &Plugin) -> String {
    plugin.library().map_or("built in".into(), |library| library.path.display().to_string())
}

/// Lines of aligned cells. The text is a library's, so it is escaped.
fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        rows.iter().filter_map(|row| row[..row.len() - 1].get(column)).map(|cell| cell.chars().count()).max()
    };
    let mut text = String::new();
    for row in rows {
        let cells =
            row.iter().enumerate().map(|(column, cell)| format!("{cell:0$}  ", width(column).unwrap_or(0)));
        push_escaped(cells.collect::<String>().trim_end(), &mut text);
        text.push('\n');
    }
    text
}

pub(super) fn list(hosting: &Hosting, as_json: bool) -> Result {
    let mut names = hosting.search.types();
    names.insert(builtin::NAME.into());
    let found = names.iter().map(|name| (name, Plugin::find(name, hosting)));
    if as_json {
        let objects = found.map(|(name, plugin)| match plugin {
            Ok(plugin) => {
                let (about, path) = (&plugin.description, plugin.library().map(|_| place(&plugin)));
                json!({"type": name, "version": about.version, "path": path, "description": about.description, "section": about.section, "reads_back": about.can_read})
            }
            Err(error) => json!({"type": name, "error": error.to_string()}),
        });
        return print(&crate::record::escape_for_terminal(&format!(
            "{:#}\n",
            objects.collect::<serde_json::Value>()
        )));
    }
    let rows = found.map(|(name, plugin)| match plugin {
        Ok(plugin) => vec![
            name.clone(),
            plugin.description.version.clone(),
            plugin.description.description.clone(),
            place(&plugin),
        ],
        Err(error) => vec![name.clone(), "broken".into(), error.to_string()],
    });
    print(&table(&rows.collect::<Vec<_>>()))
}

fn setting_row(section: &str, setting: &Declared) -> Vec<String> {
    let kinds = [(DG_INTEGER, "integer"), (DG_BOOLEAN, "boolean"), (DG_PATH, "path"), (DG_MAP, "keys")];
    let kind = kinds.iter().find(|(kind, _)| *kind == setting.kind).map_or("text", |(_, name)| name);
    let default =
        (!setting.default.is_empty() && !setting.secret).then(|| format!("default {}", setting.default));
    let notes = [
        Some(kind.into()),
        setting.required.then(|| "required".into()),
        setting.secret.then(|| "secret".into()),
        default,
    ];
    let key = format!("  {section}.{}{}", setting.name, if setting.kind == DG_MAP { ".*" } else { "" });
    vec![key, notes.into_iter().flatten().collect::<Vec<String>>().join(", "), setting.help.clone()]
}

pub(super) fn info(hosting: &Hosting, name: &str) -> Result {
    let plugin = Plugin::find(canonical_type(name), hosting)?;
    let about = &plugin.description;
    let head = [
        format!("{} {}: {}", plugin.name, about.version, about.description),
        format!("library: {}", place(&plugin)),
    ];
    let settings: Vec<_> =
        about.settings.iter().map(|setting| setting_row(&about.section, setting)).collect();
    let title = if settings.is_empty() { "It has no settings.\n" } else { "Settings, under [dirty-data]:\n" };
    print(&(table(&head.map(|line| vec![line])) + title + &table(&settings)))
}
