//! Workbooks, written by a library that has no part in reading them.

use rust_xlsxwriter::{ExcelDateTime, Format, Workbook, Worksheet};

use crate::orders::{COLUMNS, Orders};

/// The bytes of a workbook with one sheet, which `fill` writes.
pub fn workbook(fill: impl FnOnce(&mut Worksheet)) -> Vec<u8> {
    let mut workbook = Workbook::new();
    fill(workbook.add_worksheet());
    workbook.save_to_buffer().unwrap()
}

impl Orders {
    /// The orders as a spreadsheet saves them, with numbers, dates and truth values in cells of those kinds.
    pub fn workbook(&self) -> Vec<u8> {
        let clock = Format::new().set_num_format("yyyy-mm-dd hh:mm:ss");
        let csv = self.to_bytes();
        let mut rows = csv::ReaderBuilder::new().has_headers(false).from_reader(&csv[..]);
        workbook(|sheet| {
            for (row, cells) in (0..).zip(rows.records()) {
                for ((column, text), (_, kind)) in (0..).zip(&cells.unwrap()).zip(COLUMNS) {
                    let written = if kind == "timestamp" && !text.starts_with("2024-02-30") && row > 0 {
                        let moment = ExcelDateTime::parse_from_str(text).unwrap();
                        sheet.write_datetime_with_format(row, column, moment, &clock)
                    } else if let Ok(number) = text.parse::<f64>() {
                        sheet.write_number(row, column, number)
                    } else if let Ok(truth) = text.parse() {
                        sheet.write_boolean(row, column, truth)
                    } else {
                        sheet.write_string(row, column, text)
                    };
                    written.unwrap();
                }
            }
        })
    }

    /// The clean output of [`Self::workbook`], whose numbers have no zeros at the end of their fractions.
    pub fn clean_of_workbook(&self) -> Vec<u8> {
        let clean = self.clean();
        let mut writer = csv::Writer::from_writer(Vec::new());
        for cells in csv::ReaderBuilder::new().has_headers(false).from_reader(&clean[..]).records() {
            let shortest = |text: &str| text.parse::<f64>().map_or(text.into(), |number| number.to_string());
            writer.write_record(cells.unwrap().iter().map(shortest)).unwrap();
        }
        writer.into_inner().unwrap()
    }
}
