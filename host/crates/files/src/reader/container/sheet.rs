//! Writes a sheet as lines in [`Dialect::SHEET`], one for each row, so that a line's number is the row's.

use std::io::{self, Read, Write};

use calamine::{DataRef, ExcelDateTime, Xlsx, XlsxError};
use dirtygate_record::Dialect;

use super::archive::Stored;

/// Excel has 1,048,576 rows, and other programs write more.
const MAX_ROWS: u32 = 1 << 24;
const MAX_COLUMNS: u32 = 16_384;
/// The day after 31 December 9999.
const END_OF_DATES: f64 = 2_958_466.0;
/// Excel keeps this many digits of a number.
const DIGITS: usize = 15;

/// What a cell's number format says of its meaning.
#[derive(Default)]
struct Look {
    is_percent: bool,
    has_clock: bool,
    /// It has places for digits, so its letters are a unit, as in `0.00 USD`, and not the parts of a date.
    is_number: bool,
    /// A format such as `00000` or `000-00-0000`, which makes a code of a number.
    mask: Option<String>,
}

impl Look {
    fn of(format: &str) -> Self {
        let mut letters = String::new();
        let mut characters = format.chars();
        while let Some(character) = characters.next() {
            match character {
                ';' => break,
                '"' => drop(characters.find(|&next| next == '"')),
                '[' => drop(characters.find(|&next| next == ']')),
                '\\' | '_' | '*' => drop(characters.next()),
                _ => letters.push(character.to_ascii_lowercase()),
            }
        }
        let mask = format.replace(['\\', '"'], "");
        let is_mask = (2..40).contains(&mask.len())
            && mask.split('-').all(|zeros| !zeros.is_empty() && zeros.bytes().all(|byte| byte == b'0'));
        Self {
            is_percent: letters.contains('%'),
            has_clock: letters.contains(['h', 's']),
            is_number: letters.contains(['0', '#', '?'])
                && ![":", "/", "yy", "ss"].iter().any(|part| letters.contains(part)),
            mask: is_mask.then_some(mask),
        }
    }
}

pub(super) fn write_rows(
    workbook: &mut Xlsx<Stored>,
    name: &str,
    out: &mut impl Write,
) -> Result<(), XlsxError> {
    let mut cells = workbook.worksheet_cells_reader(name)?;
    let formats = cells.styles().iter().map(|style| style.number_format.as_ref());
    let looks: Vec<Look> = formats
        .map(|format| format.map_or_else(Look::default, |format| Look::of(&format.format_code)))
        .collect();
    let plain = Look::default();
    // Empty columns to the left of all cells are no columns.
    let margin = cells.dimensions().start.1;
    let mut at = (0, margin);
    let mut last = None;
    let mut text = Vec::new();
    while let Some((cell, style)) = cells.next_cell_with_style_id()? {
        let (row, column) = cell.get_position();
        text.clear();
        push_value(cell.get_value(), looks.get(style).unwrap_or(&plain), &mut text)?;
        if text.is_empty() {
            continue;
        }
        if last >= Some((row, column)) || row >= MAX_ROWS || !(margin..MAX_COLUMNS).contains(&column) {
            return Err(XlsxError::Unexpected("a cell is out of order, or outside its sheet"));
        }
        if row > at.0 {
            repeat(b'\n', row - at.0, out)?;
            at.1 = margin;
        }
        repeat(b',', column - at.1, out)?;
        out.write_all(&text)?;
        at = (row, column);
        last = Some(at);
    }
    Ok(out.write_all(b"\n")?)
}

fn repeat(byte: u8, count: u32, out: &mut impl Write) -> io::Result<()> {
    match count {
        0 => Ok(()),
        1 => out.write_all(&[byte]),
        _ => io::copy(&mut io::repeat(byte).take(count.into()), out).map(drop),
    }
}

fn push_value(value: &DataRef, look: &Look, out: &mut Vec<u8>) -> io::Result<()> {
    match value {
        DataRef::Empty => {}
        DataRef::SharedString(text) => Dialect::SHEET.push_sheet_text(text, out),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            Dialect::SHEET.push_sheet_text(text, out)
        }
        DataRef::Error(error) => Dialect::SHEET.push_sheet_text(&error.to_string(), out),
        DataRef::Bool(truth) => write!(out, "{truth}")?,
        DataRef::Int(number) => write!(out, "{number}")?,
        DataRef::Float(number) if look.is_percent => {
            push_number(number * 100.0, out)?;
            out.push(b'%');
        }
        DataRef::Float(number) => match &look.mask {
            Some(mask) if number.fract() == 0.0 && (0.0..1e15).contains(number) => {
                write!(out, "\"{}\"", masked(*number as u64, mask))?;
            }
            _ => push_number(*number, out)?,
        },
        DataRef::DateTime(moment) if look.is_number && !moment.is_duration() => {
            push_number(moment.as_f64(), out)?
        }
        DataRef::DateTime(moment) => push_moment(moment, look, out)?,
    }
    Ok(())
}

/// Digits that the mask has no zeros for go in front.
fn masked(number: u64, mask: &str) -> String {
    let mut code = format!("{number:0width$}", width = mask.matches('0').count());
    for (from_end, _) in mask.bytes().rev().enumerate().filter(|(_, byte)| *byte == b'-') {
        code.insert(code.len() - from_end, '-');
    }
    code
}

fn significant_digits(number: &[u8]) -> usize {
    let is_significant = |byte: &u8| matches!(byte, b'1'..=b'9');
    let first = number.iter().position(is_significant).unwrap_or(0);
    let last = number.iter().rposition(is_significant).unwrap_or(0);
    number[first..=last].iter().filter(|byte| byte.is_ascii_digit()).count()
}

fn push_number(number: f64, out: &mut Vec<u8>) -> io::Result<()> {
    if number.fract() == 0.0 && number.abs() < 1e15 {
        return write!(out, "{}", number as i64);
    }
    let start = out.len();
    write!(out, "{number}")?;
    let digits = significant_digits(&out[start..]);
    if number.abs() >= 1e15 && (digits <= DIGITS || number.abs() > (1u64 << f64::MANTISSA_DIGITS) as f64) {
        // Its last digits may be lost, and an integer column knows that by this spelling.
        out.truncate(start);
        out.extend(format!("{number:E}").replace('E', "E+").bytes());
    } else if digits > DIGITS && number.abs() < 1e15 {
        // What binary arithmetic leaves, as in 0.30000000000000004, is no part of the value.
        let rounded = format!("{number:.*e}", DIGITS - 1).parse().unwrap_or(number).to_string();
        if significant_digits(rounded.as_bytes()) <= DIGITS - 2 {
            out.truncate(start);
            out.extend(rounded.bytes());
        }
    }
    Ok(())
}

fn push_moment(moment: &ExcelDateTime, look: &Look, out: &mut Vec<u8>) -> io::Result<()> {
    let days = moment.as_f64();
    let is_time = (0.0..1.0).contains(&days) && (look.has_clock || days > 0.0);
    if is_time || moment.is_duration() && days.abs() < END_OF_DATES {
        out.extend((days < 0.0).then_some(b'-'));
        return push_clock((days.abs() * 86_400_000.0).round() as u64, out);
    }
    if !(1.0..END_OF_DATES).contains(&days) {
        return push_number(days, out);
    }
    let (year, month, day, hour, minute, second, milli) = moment.to_ymd_hms_milli();
    write!(out, "{year:04}-{month:02}-{day:02}")?;
    let seconds = (u64::from(hour) * 60 + u64::from(minute)) * 60 + u64::from(second);
    let millis = seconds * 1000 + u64::from(milli);
    if look.has_clock || millis > 0 {
        out.push(b' ');
        push_clock(millis, out)?;
    }
    Ok(())
}

fn push_clock(millis: u64, out: &mut Vec<u8>) -> io::Result<()> {
    let seconds = millis / 1000;
    write!(out, "{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)?;
    match millis % 1000 {
        0 => Ok(()),
        fraction => write!(out, ".{fraction:03}"),
    }
}
