//! `plugin new`: a working collector to start from, with the interface copied in beside it.

use std::fs;
use std::path::Path;

use crate::cli::args::Language;
use crate::dirty::canonical_type;
use crate::error::{Context, Error, Result};
use crate::plugin::{builtin, discover};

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
    let (own, copied, source, api, test) = match language {
        Language::Rust => (RUST, PLUGIN_API, "src/lib.rs", "plugin-api/", "cargo test"),
        Language::C => (C, HEADER, "collector.c", "dirtygate.h", "make test"),
    };
    if fs::read_dir(name).map_or(Path::new(name).exists(), |mut children| children.next().is_some()) {
        return Err(Error::config(format!("{name} exists already; choose another name, or remove it")));
    }
    let readme =
        template!("README.md.in").replace("@SOURCE@", source).replace("@API@", api).replace("@TEST@", test);
    for (path, text) in own.iter().chain(copied).chain(&[("README.md", readme.as_str())]) {
        let path = Path::new(name).join(path);
        let written = fs::create_dir_all(path.parent().unwrap_or(&path))
            .and_then(|()| fs::write(&path, text.replace("@NAME@", name)));
        written.or_failed(format!("can't write {}", path.display()))?;
    }
    tracing::info!(
        "created {name}/{source}; next: dirtygate plugin check {name} && dirtygate plugin install {name}"
    );
    Ok(())
}
