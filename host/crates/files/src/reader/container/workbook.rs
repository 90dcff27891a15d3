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
/// The end of a formula that no value follows.
const BARE_FORMULA: &str = r"(?-u)[/:]f>(?:\s|<[^v]|<v[^>]|<v><)";

pub(super) fn open(input: &Input, wanted: Option<&str>, limit: Limit, watch: &Arc<Watch>) -> Result<Content> {
    let archive = Archive { input: input.clone(), kind: "workbook", watch: Arc::clone(watch) };
    let progress = watch.bytes_read.load(Relaxed);
    let may_lack_values = verify(&archive, &limit)?;
    watch.bytes_read.store(progress, Relaxed);

    let mut workbook = Xlsx::new(archive.stored()?).map_err(|error| archive.damaged(error))?;
    let name = choose_sheet(&archive, &workbook, wanted)?;
    if may_lack_values {
        check_formulas(&archive, &mut workbook, &name)?;
    }
    let sheet = Some(name.clone());
    let text = producer::spawn(move |out| {
        sheet::write_rows(&mut workbook, &name, out).map_err(|error| archive.damaged(error))
    })?;
    Ok(Content { text: Box::new(limit.on(text)), member: None, sheet })
}

/// Holds every part to its checksum and to the limits, as the library that reads cells does neither. Returns
/// whether some sheet may have a formula with no value.
fn verify(archive: &Archive, limit: &Limit) -> Result<bool> {
    let mut stored = archive.stored()?;
    if stored.fill_buf().map_err(|error| archive.damaged(error))?.starts_with(COMPOUND_FILE) {
        return Err(archive
            .refused("it is encrypted, or in the old .xls format; save it as .xlsx, without a password"));
    }
    let mut zip = ZipArchive::new(stored).map_err(|error| archive.failed(error))?;
    let members = archive.members(&mut zip)?;
    limit.check(members.iter().fold(0, |sum, member| member.size.saturating_add(sum)))?;
    members.iter().try_for_each(|member| check_size(archive, member, limit))?;

    let bare_formula = Regex::new(BARE_FORMULA).expect("valid");
    let mut may_lack_values = false;
    for member in &members {
        let mut part = zip.by_index(member.index).map_err(|error| archive.failed(error))?;
        let mut chunk = Vec::new();
        let mut len = 0;
        let mut untagged = 0;
        loop {
            // The end of the last chunk stays, in case a formula's is cut there.
            chunk.drain(..chunk.len().saturating_sub(8));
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
            may_lack_values = may_lack_values || bare_formula.is_match(&chunk);
        }
    }
    Ok(may_lack_values)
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

/// Programs that write formulas may leave the calculating to Excel, and such cells would pass for null.
fn check_formulas(archive: &Archive, workbook: &mut Xlsx<Stored>, name: &str) -> Result {
    let mut cells = workbook.worksheet_cells_reader(name).map_err(|error| archive.damaged(error))?;
    while let Some(cell) = cells.next_cell_with_formula_metadata().map_err(|error| archive.damaged(error))? {
        if cell.formula.is_some() && cell.value == DataRef::Empty {
            return Err(archive.refused(format!(
                "row {} has a formula that was never calculated; open the workbook in a spreadsheet and save it",
                u64::from(cell.pos.0) + 1
            )));
        }
    }
    Ok(())
}
