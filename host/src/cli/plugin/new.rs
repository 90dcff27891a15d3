//! `plugin new`: a working collector to start from, with the interface copied in beside it.

use std::fs;
use std::path::Path;

use dirtygate_collect::canonical_type;
use dirtygate_collect::plugin::{builtin, discover};
use dirtygate_record::error::{Context, Error, Result};

use crate::cli::args::Language;

macro_rules! template {
    ($path:literal) => {
        include_str!(concat!("../../../templates/", $path))
    };
}

macro_rules! plugin_api {
    ($($path:literal),*) => {
        &[$((concat!("plugin-api/", $path), include_str!(concat!("../../../../plugin-api/", $path)))),*]
    };
}

const PLUGIN_API: &[(&str, &str)] = plugin_api![
    "Cargo.toml",
    "src/abi.rs",
    "src/abi_read.rs",
    "src/convert.rs",
    "src/entry.rs",
    "src/error.rs",
    "src/export.rs",
    "src/layout.rs",
    "src/lib.rs",
    "src/log.rs",
    "src/setting.rs",
    "src/testing.rs"
];
const RUST: &[(&str, &str)] = &[
    ("Cargo.toml", template!("rust/Cargo.toml.in")),
    ("src/lib.rs", template!("rust/lib.rs.in")),
    (".gitignore", "target/\n"),
];
const C: &[(&str, &str)] = &[
    ("collector.c", template!("c/collector.c.in")),
    ("test.c", template!("c/test.c.in")),
    ("Makefile", template!("c/Makefile.in")),
    (".gitignore", "*.so\nrun-test\n"),
];
const HEADER: &[(&str, &str)] =
    &[("dirtygate.h", include_str!("../../../../plugin-api/include/dirtygate.h"))];

/// What a new collector's folder has in one language. A file is its path and its text.
struct Template {
    own_files: &'static [(&'static str, &'static str)],
    api_files: &'static [(&'static str, &'static str)],
    /// These three are named in the README.
    source_path: &'static str,
    api_path: &'static str,
    test_command: &'static str,
}

impl Template {
    fn of(language: Language) -> Self {
        match language {
            Language::Rust => Self {
                own_files: RUST,
                api_files: PLUGIN_API,
                source_path: "src/lib.rs",
                api_path: "plugin-api/",
                test_command: "cargo test",
            },
            Language::C => Self {
                own_files: C,
                api_files: HEADER,
                source_path: "collector.c",
                api_path: "dirtygate.h",
                test_command: "make test",
            },
        }
    }

    fn readme(&self) -> String {
        template!("README.md.in")
            .replace("@SOURCE@", self.source_path)
            .replace("@API@", self.api_path)
            .replace("@TEST@", self.test_command)
    }
}

/// Whether anything but an empty folder is at `path`.
fn is_taken(path: &Path) -> bool {
    match fs::read_dir(path) {
        Ok(mut children) => children.next().is_some(),
        Err(_) => path.exists(),
    }
}

/// Writes a file into the folder of the collector `name`.
fn write_file(name: &str, path: &str, text: &str) -> Result {
    let path = Path::new(name).join(path);
    let place = format!("can't write {}", path.display());
    fs::create_dir_all(path.parent().unwrap_or(&path)).or_failed(&place)?;
    fs::write(&path, text.replace("@NAME@", name)).or_failed(&place)
}

/// Refuses a name that `output-type` would take for another collector's.
pub(super) fn check_name(name: &str) -> Result {
    discover::check_type_name(name)?;
    if name == builtin::NAME || canonical_type(name) != name {
        return Err(Error::config(format!(
            "in output-type, \"{name}\" means another collector; choose another name"
        )));
    }
    Ok(())
}

pub(super) fn create(name: &str, language: Language) -> Result {
    check_name(name)?;
    if is_taken(Path::new(name)) {
        return Err(Error::config(format!("{name} exists already; choose another name, or remove it")));
    }
    let template = Template::of(language);
    for (path, text) in template.own_files.iter().chain(template.api_files) {
        write_file(name, path, text)?;
    }
    write_file(name, "README.md", &template.readme())?;
    let source = template.source_path;
    tracing::info!(
        "created {name}/{source}; next: dirtygate plugin check {name} && dirtygate plugin install {name}"
    );
    Ok(())
}
