//! Finds and reads the journals of the ledger. `stored` writes them, and a resumed run needs the keys that they have.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use dirtygate_record::error::{Context, Error, Result};

pub(crate) const HEADER: &str = "dirtygate-ledger 1";

fn journals(state_dir: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let folder = &state_dir.join("ledger");
    let found = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        found => found.and_then(Iterator::collect).or_failed(folder.display())?,
    };
    let mut paths: Vec<_> = found
        .iter()
        .map(fs::DirEntry::path)
        .filter(|path| path.extension().is_some_and(|own| own == extension))
        .collect();
    paths.sort();
    Ok(paths)
}

/// The journals that count, oldest first.
pub(crate) fn logs(state_dir: &Path) -> Result<Vec<PathBuf>> {
    journals(state_dir, "log")
}

/// Those of a replay that is under way, or was cut short.
pub(crate) fn pending(state_dir: &Path) -> Result<Vec<PathBuf>> {
    journals(state_dir, "pending")
}

pub(crate) fn is_unsettled(state_dir: &Path) -> Result<bool> {
    pending(state_dir).map(|pending| !pending.is_empty())
}

/// Each whole line of the journals, with its number among all.
pub(crate) fn each_line(paths: &[PathBuf], mut visit: impl FnMut(u32, &str) -> Result) -> Result {
    let mut line = String::new();
    let mut number = 0;
    for path in paths {
        let mut reader = BufReader::new(File::open(path).or_failed(path.display())?);
        while reader.read_line(&mut line).or_failed(path.display())? > 0 {
            if line.starts_with("dirtygate-ledger ") && !line.starts_with(&format!("{HEADER} ")) {
                return Err(Error::failed(format!(
                    "{} was written by a newer dirtygate; upgrade",
                    path.display()
                )));
            }
            // Only a journal that is pending can be torn. An editor may have saved one that counts.
            if line.ends_with('\n') || path.extension().is_some_and(|end| end == "log") {
                visit(number, line.trim_end_matches(['\n', '\r']))?;
            }
            number += 1;
            line.clear();
        }
    }
    Ok(())
}
