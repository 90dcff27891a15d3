//! `dirtygate export`: the unresolved records as a file to fix.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use super::cells::{self, Cell, DIRTY_DATA, ENTRY_ID, ERROR_MESSAGE};
use super::restore::Restorer;
use super::unresolved::{Filter, Purpose, Unresolved};
use crate::error::{Context, Error, Result};
use crate::job::{Ending, Handle, Job, Summary};
use crate::proof::Checksum;
use crate::record::fold;
use crate::writer::{Output, push_csv_row};

/// As many as a spreadsheet has.
const MAX_COLUMNS: usize = 16_000;

pub(super) fn is_json_lines(path: &Path) -> bool {
    ["jsonl", "ndjson", "json"].contains(&crate::reader::content_extension(&path.to_string_lossy()).as_str())
}

/// Puts `staged` in the place of `path`. What was there may hold someone's fixes, so it is kept as `PATH.bak`, and
/// an earlier one of those as `PATH.bak.N`.
fn replace(path: &Path, staged: NamedTempFile) -> io::Result<()> {
    let has_content = path.metadata().is_ok_and(|old| old.len() > 0);
    if has_content && !Checksum::of_start(staged.path(), u64::MAX)?.matches(path) {
        let backup = path.with_added_extension("bak");
        if backup.exists() {
            let mut numbered = (1..).map(|number: u64| backup.with_added_extension(number.to_string()));
            std::fs::rename(&backup, numbered.find(|older| !older.exists()).expect("a free number"))?;
        }
        std::fs::rename(path, &backup)?;
        tracing::warn!("{} held something else, which is kept as {}", path.display(), backup.display());
    }
    staged.persist(path)?;
    Ok(())
}

/// With `has_mark`, a CSV file starts with the byte order mark by which Excel knows UTF-8.
pub(crate) fn export(
    job: &Job,
    filter: &Filter,
    to: &Path,
    has_mark: bool,
    handle: &Handle,
) -> Result<Summary> {
    let (unresolved, mut restorer, is_json) =
        (Unresolved::open(job, filter, Purpose::Replay)?, Restorer::new(job)?, is_json_lines(to));
    let mut each = |visit: &mut dyn FnMut(Vec<Cell>) -> Result| {
        let mut lost = BTreeMap::new();
        let census = unresolved.each(handle, |entry| match restorer.look_at(entry) {
            Some(why) => {
                *lost.entry(why).or_insert(0u64) += 1;
                Ok(())
            }
            None => {
                let own =
                    [Cell::text(ENTRY_ID, entry.entry_id), Cell::text(ERROR_MESSAGE, entry.error_message)];
                visit(cells::split(&restorer.text(entry), &restorer.source).into_iter().chain(own).collect())
            }
        })?;
        Result::Ok((lost, census))
    };
    // Records may differ in their columns, so a header takes a pass of its own.
    let (mut names, mut places) = (Vec::<String>::new(), HashMap::new());
    if !is_json {
        each(&mut |cells| {
            names.extend(
                cells.into_iter().map(|cell| cell.name).filter(|name| places.insert(fold(name), 0).is_none()),
            );
            if names.len() > MAX_COLUMNS {
                Err(Error::config(
                    "these records have too many different keys for CSV; export them to a .jsonl file",
                ))
            } else {
                Ok(())
            }
        })?;
        if names.is_empty() {
            names = job.declared().into_iter().chain([ENTRY_ID, ERROR_MESSAGE].map(String::from)).collect();
        }
        names.sort_by_key(|name| [ENTRY_ID, ERROR_MESSAGE, DIRTY_DATA].iter().position(|own| own == name));
        places = names.iter().enumerate().map(|(at, name)| (fold(name), at)).collect();
    }

    let (place, mut count) = (format!("can't write {}", to.display()), 0);
    let file = match Output::of(to.into()) {
        Output::File(path) if to != "-" => Some(path),
        _ => None,
    };
    // A file that may hold someone's fixes is replaced only by a whole export.
    let staged =
        file.as_ref().map(|path| NamedTempFile::new_in(std::path::absolute(path)?.with_file_name("")));
    let staged = staged.transpose().or_failed(&place)?;
    let mut out: BufWriter<Box<dyn Write>> = BufWriter::new(match &staged {
        Some(staged) => Box::new(staged.as_file()),
        None if to == "-" => Box::new(io::stdout()),
        None => Box::new(std::fs::File::create(to).or_failed(&place)?),
    });
    let mut line = Vec::from(if has_mark && !is_json { "\u{feff}" } else { "" });
    if !is_json {
        push_csv_row(names.iter().map(|name| Some(cells::guard(name))), &mut line);
    }
    out.write_all(&line).or_failed(&place)?;
    let (lost, census) = each(&mut |cells| {
        line.clear();
        if is_json {
            cells::push_object(cells.into_iter(), &mut line);
            line.push(b'\n');
        } else {
            let mut row = vec![None; names.len()];
            for cell in cells {
                let at = places
                    .get(&fold(&cell.name))
                    .ok_or_else(|| Error::failed("entries were added meanwhile; export again"))?;
                row[*at] = cell.text.filter(|text| !text.is_empty()).map(|text| cells::guard(&text));
            }
            push_csv_row(row.into_iter(), &mut line);
        }
        count += 1;
        out.write_all(&line).or_failed(&place)
    })?;
    out.flush().or_failed(&place)?;
    drop(out);
    if let (Some(staged), Some(file)) = (staged, &file) {
        replace(file, staged).or_failed(&place)?;
    }
    unresolved.warn(&census);
    if census.unknown > 0 {
        tracing::warn!("{}", unresolved.explain_unknown(&census));
    }
    lost.iter()
        .for_each(|(why, count)| tracing::warn!("{count} records are not exported: {}", why.explain()));
    tracing::info!(
        "exported {count} records; fix them, then: dirtygate replay {} --from {}",
        job.path.display(),
        to.display()
    );
    Ok(super::summary(job, 0, count + lost.values().sum::<u64>(), Ending::Finished))
}
