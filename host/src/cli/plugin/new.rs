//! `plugin new`: a working collector to start from. A library has the interface copied in beside it.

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
    "src/abi_delete.rs",
    "src/abi_read.rs",
    "src/abi_retry.rs",
    "src/convert.rs",
    "src/entry.rs",
    "src/error.rs",
    "src/export.rs",
    "src/json.rs",
    "src/layout.rs",
    "src/lib.rs",
    "src/log.rs",
    "src/owned.rs",
    "src/setting.rs",
    "src/testing.rs"
];
const RUST: &[(&str, &str)] = &[
    ("Cargo.toml", template!("rust/Cargo.toml.in")),
    ("src/lib.rs", template!("rust/lib.rs.in")),
    ("src/tests.rs", template!("rust/tests.rs.in")),
    (".gitignore", "target/\n"),
];
const C: &[(&str, &str)] = &[
    ("collector.c", template!("c/collector.c.in")),
    ("test.c", template!("c/test.c.in")),
    ("Makefile", template!("c/Makefile.in")),
    (".gitignore", "*.so\nrun-test\n"),
];
const PYTHON: &[(&str, &str)] = &[
    ("collector", template!("python/collector.in")),
    ("test_collector.py", template!("python/test_collector.py.in")),
    (".gitignore", "__pycache__/\n"),
];
const GO: &[(&str, &str)] = &[
    ("go.mod", template!("go/go.mod.in")),
    ("main.go", template!("go/main.go.in")),
    ("main_test.go", template!("go/main_test.go.in")),
];
const HEADER: &[(&str, &str)] =
    &[("dirtygate.h", include_str!("../../../../plugin-api/include/dirtygate.h"))];

/// What a new collector's folder has in one language. A file is its path and its text.
struct Template {
    own_files: &'static [(&'static str, &'static str)],
    api_files: &'static [(&'static str, &'static str)],
    /// The rest is for the README.
    what_it_does: &'static str,
    source_path: &'static str,
    test_command: &'static str,
}

impl Template {
    fn of(language: Language) -> Self {
        const KEEPS_ENTRIES: &str = "appends each entry to a file as a line of JSON, and reads them back";
        match language {
            Language::Python => Self {
                own_files: PYTHON,
                api_files: &[],
                what_it_does: KEEPS_ENTRIES,
                source_path: discover::PROGRAM,
                test_command: "python3 -m unittest -v",
            },
            Language::Go => Self {
                own_files: GO,
                api_files: &[],
                what_it_does: KEEPS_ENTRIES,
                source_path: "main.go",
                test_command: "go test -v",
            },
            Language::Rust => Self {
                own_files: RUST,
                api_files: PLUGIN_API,
                what_it_does: KEEPS_ENTRIES,
                source_path: "src/lib.rs",
                test_command: "cargo test",
            },
            Language::C => Self {
                own_files: C,
                api_files: HEADER,
                what_it_does: "appends each dirty record to a file, as a line",
                source_path: "collector.c",
                test_command: "make test",
            },
        }
    }

    fn readme(&self) -> String {
        let api_note = match self.api_files.first().and_then(|(path, _)| path.split('/').next()) {
            Some(api) => format!(" `{api}` is the interface as dirtygate ships it; leave it as it is."),
            None => String::new(),
        };
        template!("README.md.in")
            .replace("@WHAT@", self.what_it_does)
            .replace("@SOURCE@", self.source_path)
            .replace("@API@", &api_note)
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
    fs::write(&path, text.replace("@NAME@", name)).or_failed(&place)?;
    if path.ends_with(discover::PROGRAM) {
        super::place::make_runnable(&path).or_failed(&place)?;
    }
    Ok(())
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
