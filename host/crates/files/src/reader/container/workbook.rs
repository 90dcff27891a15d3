//! Checks a workbook, and finds the sheet to read in it.

use std::io::{BufRead, Read};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};
use dirtygate_connector::{Input, Watch};
use dirtygate_record::error::Result;
use dirtygate_record::fold;
use regex::bytes::Regex;
use zip::ZipArchive;

use super::archive::{Archive, Member, Stored};
use super::limit::Limit;
use super::{Content, producer, sheet};

/// An encrypted workbook is wrapped in the container of the old format.
const COMPOUND_FILE: &[u8] = b"\xd0\xcf\x11\xe0";
/// These parts are held in memory whole.
const MAX_STRINGS_BYTES: u64 = 256 << 20;
const MAX_INDEX_BYTES: u64 = 32 << 20;
/// So is the text between two tags. Excel has at most 32,767 characters in a cell.
const MAX_TEXT_BYTES: usize = 16 << 20;
const CHUNK_BYTES: u64 = 256 << 10;
/// The end of a formula that no value follows, the end of one whose value is 0, and the request to calculate all.
const SIGNS: [&str; 3] =
    [r"(?-u)[/:]f>(?:\s|<[^v]|<v[^>]|<v><)", "</f><v>0<", r#"fullCalcOnLoad="(?:1|true)""#];
const MAX_SIGN_BYTES: usize = 32;

/// Why some sheet's formulas may never have been calculated.
struct Doubts {
    may_be_bare: bool,
    /// XlsxWriter saves each formula with the value 0, and asks the spreadsheet to calculate it.
    may_be_zeroed: bool,
}

pub(super) fn open(input: &Input, wanted: Option<&str>, limit: Limit, watch: &Arc<Watch>) -> Result<Content> {
    let archive = Archive { input: input.clone(), kind: "workbook", watch: Arc::clone(watch) };
    let progress = watch.bytes_read.load(Relaxed);
    let doubts = verify(&archive, &limit)?;
    watch.bytes_read.store(progress, Relaxed);

    let mut workbook = Xlsx::new(archive.stored()?).map_err(|error| archive.damaged(error))?;
    let name = choose_sheet(&archive, &workbook, wanted)?;
    if doubts.may_be_bare || doubts.may_be_zeroed {
        check_formulas(&archive, &mut workbook, &name, &doubts)?;
    }
    let sheet = Some(name.clone());
    let text = producer::spawn(move |out| {
        sheet::write_rows(&mut workbook, &name, out).map_err(|error| archive.damaged(error))
    })?;
    Ok(Content { text: Box::new(limit.on(text)), member: None, sheet })
}

/// Holds every part to its checksum and to the limits, as the library that reads cells does neither.
fn verify(archive: &Archive, limit: &Limit) -> Result<Doubts> {
    let mut stored = archive.stored()?;
    if stored.fill_buf().map_err(|error| archive.damaged(error))?.starts_with(COMPOUND_FILE) {
        return Err(archive
            .refused("it is encrypted, or in the old .xls format; save it as .xlsx, without a password"));
    }
    let mut zip = ZipArchive::new(stored).map_err(|error| archive.failed(error))?;
    let members = archive.members(&mut zip)?;
    limit.check(members.iter().fold(0, |sum, member| member.size.saturating_add(sum)))?;
    members.iter().try_for_each(|member| check_size(archive, member, limit))?;

    let mut signs = SIGNS.map(|sign| (Regex::new(sign).expect("valid"), false));
    for member in &members {
        let mut part = zip.by_index(member.index).map_err(|error| archive.failed(error))?;
        let mut chunk = Vec::new();
        let mut len = 0;
        let mut untagged = 0;
        loop {
            // The end of the last chunk stays, in case a sign is cut there.
            chunk.drain(..chunk.len().saturating_sub(MAX_SIGN_BYTES));
            let read = (&mut part).take(CHUNK_BYTES).read_to_end(&mut chunk);
            let count = read.map_err(|error| archive.damaged(error))?;
            if count == 0 {
                break;
            }
            len += count as u64;
            if len > member.size {
                return Err(archive.damaged(format!("{:?} is longer than it says", member.name)));
            }
            untagged = if chunk.contains(&b'<') { 0 } else { untagged + count };
            if untagged > MAX_TEXT_BYTES {
                return Err(archive.refused("it has a text of more than the limit of 16 MiB"));
            }
            for (sign, is_found) in &mut signs {
                *is_found = *is_found || sign.is_match(&chunk);
            }
        }
    }
    let [may_be_bare, has_zero, wants_calculating] = signs.map(|(_, is_found)| is_found);
    Ok(Doubts { may_be_bare, may_be_zeroed: has_zero && wants_calculating })
}

fn check_size(archive: &Archive, Member { name, size, .. }: &Member, limit: &Limit) -> Result {
    let name = name.to_lowercase();
    let is_index = ["styles.xml", "workbook.xml", ".rels"].iter().any(|end| name.ends_with(end));
    if name.ends_with("sharedstrings.xml") && *size > MAX_STRINGS_BYTES && !limit.is_set {
        Err(archive.refused(
            "its texts, which are held in memory, unpack to more than the limit of 256 MiB; save it as CSV, or set reader.max-unpacked-bytes",
        ))
    } else if is_index && *size > MAX_INDEX_BYTES {
        Err(archive
            .refused(format!("its part {name:?} unpacks to more than the limit of 32 MiB; save it as CSV")))
    } else {
        Ok(())
    }
}

/// A name goes before a number, since a sheet may well be called `2024`.
fn choose_sheet(archive: &Archive, workbook: &Xlsx<Stored>, wanted: Option<&str>) -> Result<String> {
    let sheets = workbook.sheets_metadata();
    let found = match wanted {
        None => sheets.iter().find(|sheet| sheet.typ == SheetType::WorkSheet),
        Some(wanted) => (sheets.iter().find(|sheet| sheet.name == wanted))
            .or_else(|| sheets.iter().find(|sheet| fold(&sheet.name) == fold(wanted)))
            .or_else(|| sheets.get(wanted.parse::<usize>().ok()?.checked_sub(1)?)),
    };
    let names: Vec<String> = sheets.iter().take(20).map(|sheet| format!("{:?}", sheet.name)).collect();
    let names = names.join(", ");
    let Some(sheet) = found.filter(|sheet| sheet.typ == SheetType::WorkSheet) else {
        let wanted = wanted.map(|wanted| format!(" {wanted:?}")).unwrap_or_default();
        return Err(archive.refused(format!("it has no sheet{wanted} with cells; its sheets are {names}")));
    };
    if wanted.is_none() && sheet.visible != SheetVisible::Visible {
        return Err(archive.refused(format!("its first sheet is hidden; set reader.sheet to one of {names}")));
    }
    Ok(sheet.name.clone())
}

/// Programs that write formulas may leave the calculating to Excel, and such cells would pass for null or 0.
fn check_formulas(archive: &Archive, workbook: &mut Xlsx<Stored>, name: &str, doubts: &Doubts) -> Result {
    let uncalculated = |row: u32| {
        archive.refused(format!(
            "row {} has a formula that was never calculated; recalculate the workbook in a spreadsheet and save it",
            u64::from(row) + 1
        ))
    };
    let mut first_row = None;
    let mut are_zeroed = doubts.may_be_zeroed;
    let mut cells = workbook.worksheet_cells_reader(name).map_err(|error| archive.damaged(error))?;
    while let Some(cell) = cells.next_cell_with_formula_metadata().map_err(|error| archive.damaged(error))? {
        if cell.formula.is_none() {
            continue;
        }
        if cell.value == DataRef::Empty {
            return Err(uncalculated(cell.pos.0));
        }
        first_row.get_or_insert(cell.pos.0);
        are_zeroed &= cell.value == DataRef::Float(0.0);
    }
    first_row.filter(|_| are_zeroed).map_or(Ok(()), |row| Err(uncalculated(row)))
}
