//! Finds the collectors in a folder of source code, and builds them with their own tools.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use dirtygate_collect::plugin::discover::{PROGRAM, children, collectors_in, is_program, without_plain};
use dirtygate_record::error::{Context, Error, Result};

/// What is in these folders is not meant to be installed.
const SKIPPED: [&str; 7] = ["target", "test", "tests", "example", "examples", "vendor", "node_modules"];
const MAX_DEPTH: usize = 4;
/// What an error says could not be done.
const BUILD: &str = "build the collector";

#[derive(Clone, Copy, PartialEq)]
enum Tool {
    Cargo,
    Make,
    GoLibrary,
    GoProgram,
    /// The folder has its program ready.
    None,
}

/// A library or a program.
pub(super) struct Built {
    pub path: PathBuf,
    /// The folder of a program that may need what lies beside it.
    pub home: Option<PathBuf>,
}

struct Project {
    folder: PathBuf,
    tool: Tool,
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

/// `depth` is 0 for the folder that the user has named.
fn tool_for(folder: &Path, depth: usize) -> Option<Tool> {
    let mentions = |path: &Path, word: &str| fs::read_to_string(path).is_ok_and(|text| text.contains(word));
    let is_source = |path: &PathBuf| {
        path.extension().is_some_and(|end| ["c", "cc", "cpp", "h", "go"].iter().any(|known| end == *known))
    };
    let source_mentions = |word: &str| {
        [folder.to_owned(), folder.join("src")]
            .iter()
            .flat_map(|folder| children(folder))
            .filter(is_source)
            .any(|path| mentions(&path, word))
    };
    // Any other Go program would be built and run for nothing.
    let speaks_as_program = || {
        let says_done = || source_mentions(r#"done\""#) || source_mentions(r#""done""#);
        collectors_in(folder).iter().all(|file| is_program(file))
            && (source_mentions("DIRTYGATE_") || depth == 0 && says_done())
    };
    let manifest = folder.join("Cargo.toml");
    let is_go = folder.join("go.mod").is_file();
    if mentions(&manifest, "cdylib") && mentions(&manifest, "plugin-api") {
        Some(Tool::Cargo)
    } else if folder.join("Makefile").is_file() && source_mentions("dirtygate") {
        Some(Tool::Make)
    } else if is_go && source_mentions("dirtygate") && source_mentions("import \"C\"") {
        Some(Tool::GoLibrary)
    } else if is_go && source_mentions("package main") && speaks_as_program() {
        Some(Tool::GoProgram)
    } else if folder.join(PROGRAM).is_file() {
        Some(Tool::None)
    } else {
        None
    }
}

fn find(folder: &Path, depth: usize, found: &mut Vec<Project>) {
    if let Some(tool) = tool_for(folder, depth) {
        found.push(Project { folder: folder.to_owned(), tool });
    }
    // All that is in a program's folder is that program's.
    if depth >= MAX_DEPTH || folder.join(PROGRAM).is_file() {
        return;
    }
    for child in children(folder).iter().filter(|child| child.is_dir() && !child.is_symlink()) {
        let name = child.file_name().unwrap_or_default().to_string_lossy();
        if !name.starts_with('.') && !SKIPPED.contains(&&*name) {
            find(child, depth + 1, found);
        }
    }
}

fn run_in(folder: &Path, program: &str, args: &[&str]) -> Result<String> {
    run(Command::new(program).args(args).current_dir(folder), BUILD)
}

/// The manifest of the workspace that the package in `folder` belongs to.
fn workspace_root(folder: &Path) -> Result<PathBuf> {
    let path = run_in(folder, "cargo", &["locate-project", "--workspace", "--message-format", "plain"])?;
    Ok(path.trim_end().into())
}

fn package_name(folder: &Path) -> Result<Option<String>> {
    let text = fs::read_to_string(folder.join("Cargo.toml")).unwrap_or_default();
    let manifest = text.parse::<toml::Table>().or_config(folder.display())?;
    let name = manifest.get("package").and_then(|package| package.get("name")?.as_str());
    Ok(name.map(String::from))
}

/// Builds `packages`, and returns the libraries that are of one of the `projects`.
fn build_workspace(root: &Path, packages: &[String], projects: &[Project]) -> Result<Vec<PathBuf>> {
    let mut cargo = Command::new("cargo");
    cargo.args(["build", "--release", "--lib", "--message-format=json-render-diagnostics"]);
    cargo.args(packages.iter().map(|name| format!("--package={name}")));
    let messages = run(cargo.current_dir(root.parent().unwrap_or(root)), BUILD)?;

    let mut libraries = Vec::new();
    for line in messages.lines() {
        let Ok(artifact) = serde_json::from_str::<serde_json::Value>(line) else { continue };
        let manifest = artifact["manifest_path"].as_str();
        if projects.iter().any(|project| manifest == project.folder.join("Cargo.toml").to_str()) {
            let files =
                artifact["filenames"].as_array().into_iter().flatten().filter_map(|file| file.as_str());
            libraries.extend(files.filter(|file| file.ends_with(".so")).map(PathBuf::from));
        }
    }
    Ok(libraries)
}

fn build_all(projects: &[Project], scratch: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    // The members of one workspace are built together, so that what they share is built once.
    let mut workspaces: BTreeMap<PathBuf, Vec<String>> = BTreeMap::new();
    for Project { folder, tool } in projects {
        match tool {
            Tool::Cargo => {
                let packages = workspaces.entry(workspace_root(folder)?).or_default();
                if let Some(name) = package_name(folder)? {
                    packages.push(name);
                }
            }
            Tool::Make => {
                run_in(folder, "make", &[])?;
                files.extend(collectors_in(folder));
            }
            Tool::None => files.extend(collectors_in(folder)),
            Tool::GoProgram => {
                // A program takes its type from its folder's name.
                let home = scratch.join(files.len().to_string()).join(folder.file_name().unwrap_or_default());
                let program = home.join(PROGRAM);
                fs::create_dir_all(&home).or_failed(home.display())?;
                run_in(folder, "go", &["build", "-buildvcs=false", "-o", &program.to_string_lossy()])?;
                super::place::make_runnable(&program).or_failed(program.display())?;
                files.push(program);
            }
            Tool::GoLibrary => {
                let library = scratch.join(format!("lib{}.so", files.len()));
                let output = library.to_string_lossy();
                run_in(folder, "go", &["build", "-buildmode=c-shared", "-buildvcs=false", "-o", &output])?;
                files.push(library);
            }
        }
    }
    for (root, packages) in workspaces {
        files.extend(build_workspace(&root, &packages, projects)?);
    }
    Ok(files)
}

/// The collectors that `path` is, or that building it gives. `scratch` takes those with no place of their own.
pub(super) fn collectors(path: &Path, scratch: &Path) -> Result<Vec<Built>> {
    if !path.metadata().or_config(path.display())?.is_dir() {
        return Ok(vec![Built { path: path.into(), home: None }]);
    }
    let mut projects = Vec::new();
    find(&path.canonicalize().or_config(path.display())?, 0, &mut projects);
    let files = if projects.is_empty() { collectors_in(path) } else { build_all(&projects, scratch)? };
    if files.is_empty() {
        return Err(Error::config(format!(
            "found no collector in {}; one has a program named {PROGRAM}, a go.mod, a Cargo.toml with a cdylib, or a Makefile that leaves a .so beside it",
            path.display()
        )));
    }
    let (programs, libraries): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| is_program(file));
    let libraries = without_plain(libraries).into_iter().map(|path| Built { path, home: None });
    let programs = programs.into_iter().map(|path| Built { home: path.parent().map(PathBuf::from), path });
    Ok(libraries.chain(programs).collect())
}
