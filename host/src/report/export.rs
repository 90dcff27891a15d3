//! `dirtygate export`: the unresolved records as a file to fix.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use super::cells::{self, Cell, DIRTY_DATA, ENTRY_ID, ERROR_MESSAGE};
use super::restore::Restorer;
use super::unresolved::{Filter, Unresolved};
use crate::error::{Context, Error, Result};
use crate::job::{Ending, Handle, Job, Summary};
use crate::record::fold;
use crate::writer::push_csv_row;

/// As many as a spreadsheet has.
const MAX_COLUMNS: usize = 16_000;

pub(super) fn is_json_lines(path: &Path) -> bool {
    ["jsonl", "ndjson", "json"].contains(&crate::reader::content_extension(&path.to_string_lossy()).as_str())
}

/// With `has_mark`, a CSV file starts with the byte order mark by which Excel knows UTF-8.
pub(crate) fn export(
    job: &Job,
    filter: &Filter,
    to: &Path,
    has_mark: bool,
    handle: &Handle,
) -> Result<Summary> {
    crate::job::check_own_path("--to", to, job)?;
    let (unresolved, mut restorer, is_json) =
        (Unresolved::open(job, filter, false)?, Restorer::new(job)?, is_json_lines(to));
    let mut each = |visit: &mut dyn FnMut(Vec<Cell>) -> Result| {
        let mut lost = BTreeMap::new();
        unresolved.each(handle, |entry| match restorer.look_at(entry) {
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
        Result::Ok(lost)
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
    let is_direct = to == "-" || to.is_symlink() || to.metadata().is_ok_and(|found| !found.is_file());
    // A file that may hold someone's fixes is replaced only by a whole export.
    let staged = (!is_direct)
        .then(|| tempfile::NamedTempFile::new_in(std::path::absolute(to)?.with_file_name("")))
        .transpose()
        .or_failed(&place)?;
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
    let lost = each(&mut |cells| {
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
    staged.map(|staged| staged.persist(to)).transpose().or_failed(&place)?;
    lost.iter()
        .for_each(|(why, count)| tracing::warn!("{count} records are not exported: {}", why.explain()));
    tracing::info!(
        "exported {count} records; fix them, then: dirtygate replay {} --from {}",
        job.path.display(),
        to.display()
    );
    Ok(super::summary(job, 0, count + lost.values().sum::<u64>(), Ending::Finished))
}
