//! Takes a record apart into named fields. This runs on the checking threads.

use std::borrow::Cow;

use crate::record::json::{Scanned, Scanner, unescape};
use crate::record::{Batch, Code, Fault, Field, Flaw, Header, Kind, Record, Row, Shape, Source, widen};

/// Past this many keys, a record's fields would take far more memory than its bytes.
const MAX_KEYS: usize = 65_535;

#[inline(always)]
pub(super) fn unquote(cell: &str, quote: Option<u8>) -> Cow<'_, str> {
    let Some(quote) = quote.filter(|quote| cell.as_bytes().first() == Some(quote)) else {
        return cell.into();
    };
    strip_quotes(cell, quote)
}

fn strip_quotes(cell: &str, quote: u8) -> Cow<'_, str> {
    let (mark, inner) = (&cell[..1], &cell[1..cell.len() - 1]);
    if !inner.as_bytes().contains(&quote) {
        return inner.into();
    }
    // Quotes come in pairs here, so every other piece is empty.
    let mut text = String::with_capacity(inner.len());
    inner.split(char::from(quote)).step_by(2).for_each(|piece| text.extend([piece, mark]));
    text.pop();
    text.into()
}

pub(crate) struct Parser<'a> {
    batch: &'a Batch,
    shape: &'a Shape,
    /// The whole batch, if all of it is UTF-8.
    pub text: Option<&'a str>,
    /// The slot of each column of a CSV header.
    pub slots: Vec<Option<usize>>,
}

impl<'a> Parser<'a> {
    pub fn new(batch: &'a Batch, shape: &'a Shape) -> Self {
        let names = batch.source.header.iter().flat_map(|header| header.names.iter().enumerate());
        let slots = names.map(|(index, name)| shape.find(name, index)).collect();
        Self { batch, shape, text: simdutf8::basic::from_utf8(&batch.bytes).ok(), slots }
    }

    /// Fills `row`, or says why the record has no fields to speak of.
    pub fn parse(&self, index: usize, row: &mut Row<'a>) -> Result<(), Fault<'a>> {
        let (record, source) = (&self.batch.records[index], &*self.batch.source);
        row.fields.clear();
        if let Some(flaw) = record.flaw {
            return Err(match flaw {
                Flaw::UnclosedQuote => Fault::new(Code::Quote, "a quote opens a cell and does not close it"),
                Flaw::TextAfterQuote => Fault::new(
                    Code::Quote,
                    "text follows a cell's closing quote; a quote inside quotes is written twice",
                ),
                Flaw::SeveralRows | Flaw::Unwanted => {
                    Fault::new(Code::Columns, "the message is not one CSV row")
                }
                Flaw::TooLarge => {
                    Fault::new(Code::TooLarge, "the record is longer than reader.max-record-bytes")
                }
            });
        }
        let text = self.text.and_then(|text| text.get(widen(&record.span)));
        let Some(text) = text.or_else(|| str::from_utf8(self.batch.text(index)).ok()) else {
            let encoding = source.encoding.unwrap_or("UTF-8");
            return Err(Fault::new(
                Code::Encoding,
                format!(
                    "the record is not valid {encoding}; if the input has another encoding, set reader.encoding"
                ),
            ));
        };
        match &source.header {
            Some(header) => self.cells(text, record, header, row),
            None => self.object(text, source, row),
        }
    }

    fn cells(
        &self,
        text: &'a str,
        record: &Record,
        header: &'a Header,
        row: &mut Row<'a>,
    ) -> Result<(), Fault<'a>> {
        let (count, width) = (record.cell_count as usize, header.names.len());
        let miscount = || {
            let cells = if count == 1 { "cell" } else { "cells" };
            let columns = if width == 1 { "column is" } else { "columns are" };
            Fault::new(
                Code::Columns,
                format!("the record has {count} {cells} where {width} {columns} expected"),
            )
        };
        if !(width..=width + header.spare).contains(&count) {
            return Err(miscount());
        }
        let mut start = 0;
        for (index, end) in self.batch.cell_ends[widen(&record.cells)].iter().enumerate() {
            let span = start..(end - record.span.start) as usize;
            start = span.end + 1;
            let value = unquote(&text[span.clone()], header.dialect.quote);
            if index < width {
                let is_null = self
                    .batch
                    .source
                    .null_values
                    .iter()
                    .any(|null| null.len() == value.len() && *null == value);
                let kind = if is_null { Kind::Null } else { Kind::Cell };
                let name = header.names[index].as_str().into();
                row.fields.push(Field { name, key_at: 0, slot: self.slots[index], kind, value, span });
            } else if !value.trim().is_empty() {
                return Err(miscount());
            }
        }
        Ok(())
    }

    fn object(&self, text: &'a str, source: &Source, row: &mut Row<'a>) -> Result<(), Fault<'a>> {
        let mut scanner = Scanner::new(text);
        // Files that were joined with `cat` have their byte order marks in the middle.
        scanner.at = text.len() - text.trim_start_matches('\u{feff}').len();
        let is_object = scanner.peek() == Some(b'{');
        let scanned = if is_object {
            self.members(text, &mut scanner, None, 0, row)
        } else {
            scanner.value(0).map(drop)
        };
        if let Err(why) = scanned.and_then(|()| scanner.end()) {
            return Err(Fault::new(
                Code::Syntax,
                format!("the record is not valid JSON: {why} (at byte {})", scanner.at),
            ));
        }
        if !is_object {
            return Err(Fault::new(
                Code::Syntax,
                "the record is not a JSON object; JSON Lines has one object on each line",
            ));
        }
        if source.is_zhuge {
            self.flatten_zhuge(text, row).map_err(|why| {
                Fault::new(Code::Syntax, format!("the record is not a Zhuge object: {why}"))
            })?;
        }
        for null in source.null_values.iter().filter(|null| !null.is_empty()) {
            let strings =
                row.fields.iter_mut().filter(|field| matches!(field.kind, Kind::Text | Kind::Escaped));
            strings.filter(|field| field.text() == *null).for_each(|field| field.kind = Kind::Null);
        }
        Ok(())
    }

    /// Puts the object's `dt` and its properties in place of `data`.
    fn flatten_zhuge(&self, text: &'a str, row: &mut Row<'a>) -> Scanned<()> {
        let open = |name: &str, skipped: &str, row: &mut Row<'a>| {
            let at = row.fields.iter().position(|field| field.name == name && field.kind == Kind::Json)?;
            let (span, mut scanner) = (row.fields.remove(at).span, Scanner::new(text));
            let inner = text[span.clone()].strip_prefix(skipped)?.trim_start();
            scanner.at = span.end - inner.len();
            inner.starts_with('{').then(|| self.members(text, &mut scanner, None, 0, row).ok())??;
            text[scanner.at..span.end].trim_end_matches(']').trim().is_empty().then_some(())
        };
        open("data", "[", row).ok_or("\"data\" is not a list of objects, or is far too long a one")?;
        open("pr", "", row).ok_or("it has no object \"pr\"")?;
        if row.fields.iter().any(|field| field.name == "dt" && field.kind == Kind::Text) {
            Ok(())
        } else {
            Err("it has no \"dt\"")
        }
    }

    fn members(
        &self,
        text: &'a str,
        scanner: &mut Scanner<'a>,
        parent: Option<&str>,
        depth: usize,
        row: &mut Row<'a>,
    ) -> Scanned<()> {
        let (mut is_first, mut guess) = (true, 0);
        while scanner.has_more(std::mem::take(&mut is_first), b'}', depth)? {
            if row.fields.len() >= MAX_KEYS {
                return Err("it has more than 65,535 keys");
            }
            let mut name = match scanner.key()? {
                (Kind::Escaped, key) => Cow::from(unescape(key)),
                (_, key) => key.into(),
            };
            if let Some(parent) = parent {
                name = format!("{parent}.{name}").into();
            }
            let (key_at, slot) = (parent.map_or(0, |parent| parent.len() + 1), self.shape.find(&name, guess));
            guess = slot.map_or(guess, |slot| slot + 1);
            let (is_object, start) = (scanner.peek() == Some(b'{'), scanner.at);
            if is_object && self.shape.is_parent(&name) {
                let (at, kind, value) = (row.fields.len(), Kind::Open, Cow::Borrowed(""));
                let open = Field { name, key_at, slot, kind, value, span: start..start };
                row.fields.push(open.clone());
                self.members(text, scanner, Some(&open.name), depth + 1, row)?;
                (row.fields[at].value, row.fields[at].span) =
                    (text[start..scanner.at].into(), start..scanner.at);
                row.fields.push(Field { kind: Kind::Close, slot: None, ..open });
            } else {
                let (kind, value) = scanner.value(depth + 1)?;
                row.fields.push(Field {
                    name,
                    key_at,
                    slot,
                    kind,
                    value: value.into(),
                    span: start..scanner.at,
                });
            }
        }
        Ok(())
    }
}

/// The columns of the batch's header, or of its first intact JSON record.
pub(crate) fn first_names(batch: &Batch, declared: &[String]) -> Option<Vec<String>> {
    if let Some(header) = &batch.source.header {
        return Some(header.names.clone());
    }
    let shape = Shape::open(declared);
    let (parser, mut row) = (Parser::new(batch, &shape), Row::default());
    (0..batch.records.len()).find(|&index| parser.parse(index, &mut row).is_ok())?;
    let columns = row.fields.iter().filter(|field| field.slot.is_some() || !shape.is_parent(&field.name));
    Some(columns.map(|field| field.name.to_string()).collect())
}
