//! `dirtygate export`: the unresolved records as a file to fix.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use dirtygate_connector::Checksum;
use dirtygate_files::{Output, syntax_of};
use dirtygate_record::error::{Context, Error, Result};
use dirtygate_record::{Syntax, fold, push_csv_row};
use tempfile::NamedTempFile;

use super::cells::{self, Cell, DIRTY_DATA, ENTRY_ID, ERROR_MESSAGE};
use crate::job::{Ending, Handle, Job, Summary};
use crate::stored;
use crate::stored::lock::LedgerLock;
use crate::stored::restore::{Lost, Restorer};
use crate::stored::unresolved::{Census, Filter, Purpose, Unresolved};

/// As many as a spreadsheet has.
const MAX_COLUMNS: usize = 16_000;

pub(crate) struct Export {
    pub filter: Filter,
    pub to: PathBuf,
    /// A CSV file starts with the byte order mark by which Excel knows UTF-8.
    pub has_bom: bool,
}

/// The unresolved records, as cells.
struct Records<'a> {
    unresolved: Unresolved<'a>,
    restorer: Restorer,
    handle: &'a Handle,
}

/// What a pass over the records has found.
struct Totals {
    visited: u64,
    lost: BTreeMap<Lost, u64>,
    census: Census,
}

impl Records<'_> {
    fn each(&mut self, mut visit: impl FnMut(Vec<Cell>) -> Result) -> Result<Totals> {
        let mut visited = 0;
        let mut lost = BTreeMap::new();
        let census = self.unresolved.each(self.handle, |entry| {
            if let Some(why) = self.restorer.look_at(entry) {
                *lost.entry(why).or_default() += 1;
                return Ok(());
            }
            let mut cells = cells::split(&self.restorer.text(entry), &self.restorer.source);
            cells.push(Cell::text(ENTRY_ID, entry.entry_id));
            cells.push(Cell::text(ERROR_MESSAGE, entry.error_message));
            visited += 1;
            visit(cells)
        })?;
        Ok(Totals { visited, lost, census })
    }

    /// Says what was left out, and why.
    fn warn(&self, Totals { lost, census, .. }: &Totals) {
        self.unresolved.warn(census);
        if census.unknown > 0 {
            tracing::warn!("{}", self.unresolved.explain_unknown(census));
        }
        for (why, count) in lost {
            tracing::warn!("{count} records are not exported: {}", why.explain());
        }
    }
}

struct CsvColumns {
    names: Vec<String>,
    /// By folded name.
    places: HashMap<String, usize>,
}

impl CsvColumns {
    /// Records may differ in their columns, so this takes a pass of its own.
    fn find(job: &Job, records: &mut Records) -> Result<Self> {
        let mut names = Vec::new();
        let mut seen = HashSet::new();
        records.each(|cells| {
            for cell in cells {
                if seen.insert(fold(&cell.name)) {
                    names.push(cell.name);
                }
            }
            if names.len() > MAX_COLUMNS {
                return Err(Error::config(
                    "these records have too many different keys for CSV; export them to a .jsonl file",
                ));
            }
            Ok(())
        })?;
        if names.is_empty() {
            names = job
                .validator
                .names()
                .into_iter()
                .chain([ENTRY_ID, ERROR_MESSAGE].map(String::from))
                .collect();
        }
        names.sort_by_key(|name| [ENTRY_ID, ERROR_MESSAGE, DIRTY_DATA].iter().position(|own| own == name));
        let places = names.iter().enumerate().map(|(at, name)| (fold(name), at)).collect();
        Ok(Self { names, places })
    }

    fn push_header(&self, line: &mut Vec<u8>) {
        push_csv_row(self.names.iter().map(|name| Some(cells::guard(name))), line);
    }

    fn push_row(&self, cells: Vec<Cell>, line: &mut Vec<u8>) -> Result {
        let mut row = vec![None; self.names.len()];
        for cell in cells {
            let Some(&at) = self.places.get(&fold(&cell.name)) else {
                return Err(Error::failed("entries were added meanwhile; export again"));
            };
            row[at] = cell.text.filter(|text| !text.is_empty()).map(|text| cells::guard(&text));
        }
        push_csv_row(row.into_iter(), line);
        Ok(())
    }
}

/// An empty temporary file in the folder of `path`.
fn stage(path: &Path) -> io::Result<NamedTempFile> {
    NamedTempFile::new_in(std::path::absolute(path)?.with_file_name(""))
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

pub(crate) fn export(job: &Job, options: &Export, handle: &Handle) -> Result<Summary> {
    let to = options.to.as_path();
    let unresolved =
        Unresolved::open(job, &options.filter, Purpose::Replay, LedgerLock::to_read(job, handle)?)?;
    let mut records = Records { unresolved, restorer: Restorer::new(job)?, handle };
    let csv_columns = match syntax_of(&to.to_string_lossy()) {
        Syntax::Csv => Some(CsvColumns::find(job, &mut records)?),
        Syntax::JsonLines => None,
    };

    let place = format!("can't write {}", to.display());
    let mut write_to = |out: &mut dyn Write| write(&mut records, csv_columns.as_ref(), options, out, &place);
    let totals = match Output::of(to.into()) {
        _ if to == "-" => write_to(&mut dirtygate_record::stdout::open().or_failed(&place)?)?,
        // A file that may hold someone's fixes is replaced only by a whole export.
        Output::File(path) => {
            let staged = stage(&path).or_failed(&place)?;
            let totals = write_to(&mut staged.as_file())?;
            replace(&path, staged).or_failed(&place)?;
            totals
        }
        _ => write_to(&mut std::fs::File::create(to).or_failed(&place)?)?,
    };

    records.warn(&totals);
    let is_descriptor = to.starts_with(dirtygate_record::stdout::descriptors());
    tracing::info!(
        "exported {} records; fix them, then: dirtygate replay {} --from {}",
        totals.visited,
        job.path.display(),
        if is_descriptor { Path::new("FILE") } else { to }.display()
    );
    let dirty = totals.visited + totals.lost.values().sum::<u64>();
    Ok(stored::summary(job, 0, dirty, Ending::Finished))
}

/// Writes JSON Lines if there are no `csv_columns`. An error of `out` starts with `place`.
fn write(
    records: &mut Records,
    csv_columns: Option<&CsvColumns>,
    options: &Export,
    out: &mut dyn Write,
    place: &str,
) -> Result<Totals> {
    let mut out = BufWriter::new(out);
    let mut line = Vec::new();
    if let Some(columns) = csv_columns {
        if options.has_bom {
            line.extend("\u{feff}".bytes());
        }
        columns.push_header(&mut line);
        out.write_all(&line).or_failed(place)?;
    }
    let totals = records.each(|cells| {
        line.clear();
        if let Some(columns) = csv_columns {
            columns.push_row(cells, &mut line)?;
        } else {
            cells::push_object(cells.into_iter(), &mut line);
            line.push(b'\n');
        }
        out.write_all(&line).or_failed(place)
    })?;
    out.flush().or_failed(place)?;
    Ok(totals)
}
