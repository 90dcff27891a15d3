//! Finds the collectors in a folder of source code, and builds them with their own tools.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::error::{Context, Error, Result};
use crate::plugin::discover::{libraries_in, without_plain};

/// What is in these folders is not meant to be installed.
const SKIPPED: [&str; 7] = ["target", "test", "tests", "example", "examples", "vendor", "node_modules"];
const MAX_DEPTH: usize = 4;

#[derive(Clone, Copy, PartialEq)]
enum Tool {
    Cargo,
    Make,
    Go,
}

/// Runs a tool with its messages on standard error, and returns its output.
pub(super) fn run(command: &mut Command, what: &str) -> Result<String> {
    let tool = command.get_program().to_string_lossy().into_owned();
    let output = command
        .stdin(Stdio::null())
        .stderr(Stdio::inherit())
        .output()
        .or_failed(format!("can't {what}: can't run {tool}"))?;
    if !output.status.success() {
        return Err(Error::failed(format!("can't {what}: {tool} ended with {}", output.status)));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

fn children(folder: &Path) -> Vec<PathBuf> {
    let mut children: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|child| child.path()).collect();
    children.sort();
    children
}

fn tool_for(folder: &Path) -> Option<Tool> {
    let mentions = |path: &Path, word: &str| fs::read_to_string(path).is_ok_and(|text| text.contains(word));
    let is_source = |path: &PathBuf| {
        path.extension().is_some_and(|end| ["c", "cc", "cpp", "h", "go"].iter().any(|known| end == *known))
    };
    let uses_abi = || {
        [folder.to_owned(), folder.join("src")]
            .iter()
            .flat_map(|folder| children(folder))
            .filter(is_source)
            .any(|path| mentions(&path, "dirtygate"))
    };
    let manifest = folder.join("Cargo.toml");
    if mentions(&manifest, "cdylib") && mentions(&manifest, "plugin-api") {
        return Some(Tool::Cargo);
    }
    [("Makefile", Tool::Make), ("go.mod", Tool::Go)]
        .into_iter()
        .find(|(file, _)| folder.join(file).is_file() && uses_abi())
        .map(|(_, tool)| tool)
}

fn find(folder: &Path, depth: usize, found: &mut Vec<(PathBuf, Tool)>) {
    found.extend(tool_for(folder).map(|tool| (folder.to_owned(), tool)));
    for child in
        children(folder).iter().filter(|child| depth < MAX_DEPTH && child.is_dir() && !child.is_symlink())
    {
        let name = child.file_name().unwrap_or_default().to_string_lossy();
        if !name.starts_with('.') && !SKIPPED.contains(&&*name) {
            find(child, depth + 1, found);
        }
    }
}

/// The libraries that `path` is, or that building it gives. `scratch` takes those with no place of their own.
pub(super) fn libraries(path: &Path, scratch: &Path) -> Result<Vec<PathBuf>> {
    if !path.metadata().or_config(path.display())?.is_dir() {
        return Ok(vec![path.into()]);
    }
    let (mut projects, mut libraries, what) = (Vec::new(), Vec::new(), "build the collector");
    find(&path.canonicalize().or_config(path.display())?, 0, &mut projects);
    // The members of one workspace are built together, so that what they share is built once.
    let mut workspaces: BTreeMap<PathBuf, Vec<String>> = BTreeMap::new();
    for (folder, tool) in &projects {
        let in_folder =
            |program: &str, args: &[&str]| run(Command::new(program).args(args).current_dir(folder), what);
        match tool {
            Tool::Cargo => {
                let root = PathBuf::from(
                    in_folder("cargo", &["locate-project", "--workspace", "--message-format", "plain"])?
                        .trim_end(),
                );
                let manifest = fs::read_to_string(folder.join("Cargo.toml"))
                    .unwrap_or_default()
                    .parse::<toml::Table>()
                    .or_config(folder.display())?;
                let package = manifest.get("package").and_then(|package| package.get("name")?.as_str());
                workspaces.entry(root).or_default().extend(package.map(|name| format!("--package={name}")));
            }
            Tool::Make => {
                in_folder("make", &[])?;
                libraries.extend(libraries_in(folder));
            }
            Tool::Go => {
                let library = scratch.join(format!("lib{}.so", libraries.len()));
                in_folder(
                    "go",
                    &["build", "-buildmode=c-shared", "-buildvcs=false", "-o", &library.to_string_lossy()],
                )?;
                libraries.push(library);
            }
        }
    }
    for (root, packages) in workspaces {
        let mut cargo = Command::new("cargo");
        cargo
            .args(["build", "--release", "--lib", "--message-format=json-render-diagnostics"])
            .args(packages);
        let messages = run(cargo.current_dir(root.parent().unwrap_or(&root)), what)?;
        let artifacts =
            messages.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
        let is_own = |artifact: &serde_json::Value| {
            projects
                .iter()
                .any(|(folder, _)| artifact["manifest_path"].as_str() == folder.join("Cargo.toml").to_str())
        };
        for artifact in artifacts.filter(is_own) {
            let files =
                artifact["filenames"].as_array().into_iter().flatten().filter_map(|file| file.as_str());
            libraries.extend(files.filter(|file| file.ends_with(".so")).map(PathBuf::from));
        }
    }
    if projects.is_empty() {
        libraries.extend(libraries_in(path));
    }
    if libraries.is_empty() {
        return Err(Error::config(format!(
            "found no collector in {}; one has a Cargo.toml with a cdylib, a Makefile that leaves a .so beside it, or a go.mod",
            path.display()
        )));
    }
    Ok(without_plain(libraries))
}
