//! A file's header, which says where each part of an entry is. People open the file in a spreadsheet, so it may
//! have gained columns, another order, another separator or other line ends.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use csv::{ByteRecord, Position, ReaderBuilder, StringRecord, Terminator, WriterBuilder};

use crate::row::{ATTRIBUTES, COLUMNS, ERRORS, HEADER};

const LONGEST: u64 = 64 << 10;

/// The parts of an entry, in the order of [`HEADER`].
pub type Cells<'a> = [&'a str; COLUMNS];

pub struct Header {
    delimiter: u8,
    line_end: Terminator,
    width: usize,
    /// Where each of our columns is in a row.
    places: [usize; COLUMNS],
    /// Where the header's own line ends.
    pub end: u64,
}

impl Header {
    /// `None` if the file is blank, or has only the start of a header that a killed job was writing.
    pub fn read(mut file: &File) -> io::Result<Option<Self>> {
        let mut start = Vec::new();
        file.rewind()?;
        file.take(LONGEST).read_to_end(&mut start)?;
        let text = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&start).trim_ascii();
        if HEADER.trim_end().len() > text.len() && HEADER.as_bytes().starts_with(text) {
            return Ok(None);
        }

        let mut why = "exists and is not a file of dirty entries".to_owned();
        for delimiter in *b",;\t" {
            let mut reader = ReaderBuilder::new().delimiter(delimiter).from_reader(start.as_slice());
            let names = reader.byte_headers()?.clone();
            let place = |column: &str| {
                names.iter().position(|name| name.trim_ascii().eq_ignore_ascii_case(column.as_bytes()))
            };
            let columns = || HEADER.trim_end().split(',');
            let places: Vec<usize> = columns().filter_map(place).collect();
            if let Ok(places) = places.as_slice().try_into() {
                let end = reader.position().byte();
                let line_end = match start[end as usize - 1..] {
                    [b'\r', b'\n', ..] => Terminator::CRLF,
                    [b'\r', ..] => Terminator::Any(b'\r'),
                    _ => Terminator::Any(b'\n'),
                };
                return Ok(Some(Self { delimiter, line_end, width: names.len(), places, end }));
            }
            if places.len() > COLUMNS / 2 {
                let lacking: Vec<&str> = columns().filter(|column| place(column).is_none()).collect();
                why = format!("lacks the column {}", lacking.join(", "));
            }
        }
        Err(io::Error::new(io::ErrorKind::InvalidData, why))
    }

    /// A reader of the rows under this header.
    pub fn reader<R: Read>(&self, input: R, buffer_bytes: usize) -> csv::Reader<R> {
        let mut builder = ReaderBuilder::new();
        builder.delimiter(self.delimiter).has_headers(false).flexible(true);
        builder.buffer_capacity(buffer_bytes).from_reader(input)
    }

    /// The entry in `row`, unless the row is torn, has shifted, or is something else.
    pub fn cells<'a>(&self, row: &'a StringRecord) -> Option<Cells<'a>> {
        let mut cells = [""; COLUMNS];
        for (cell, &place) in cells.iter_mut().zip(&self.places) {
            *cell = row.get(place)?;
        }
        let attributes = cells[ATTRIBUTES];
        (attributes.starts_with('{') && attributes.ends_with('}')).then_some(cells)
    }

    /// Whether `row`, read from the start of any line, is surely an entry. A dirty record may hold lines that
    /// look like entries, but inside its cell their quotes are doubled.
    pub fn is_surely_entry(&self, row: &StringRecord) -> bool {
        self.cells(row).is_some_and(|cells| cells[ERRORS].starts_with("[{\"field\":"))
    }

    /// Whether rows go into the file as they are encoded.
    pub fn is_standard(&self) -> bool {
        self.delimiter == b','
            && matches!(self.line_end, Terminator::Any(b'\n'))
            && self.places.into_iter().eq(0..self.width)
    }

    /// Encoded `rows`, rearranged to go under this header.
    pub fn rearrange(&self, rows: &[u8]) -> io::Result<Vec<u8>> {
        let mut reader = ReaderBuilder::new().has_headers(false).from_reader(rows);
        let mut writer =
            WriterBuilder::new().delimiter(self.delimiter).terminator(self.line_end).from_writer(Vec::new());
        let mut row = ByteRecord::new();
        while reader.read_byte_record(&mut row)? {
            let mut cells = vec![&b""[..]; self.width];
            for (cell, &place) in row.iter().zip(&self.places) {
                cells[place] = cell;
            }
            writer.write_record(cells)?;
        }
        writer.into_inner().map_err(|error| error.into_error())
    }
}

/// Makes `reader` take the byte at `offset` for the start of a row.
pub fn seek<R: Read + Seek>(reader: &mut csv::Reader<R>, offset: u64) -> io::Result<()> {
    let mut position = Position::new();
    position.set_byte(offset);
    Ok(reader.seek_raw(SeekFrom::Start(offset), position)?)
}
