//! Tells the lines that are not records: those that the job names, and repeats of the header.

use dirtygate_connector::Setting;
use dirtygate_record::Dialect;
use dirtygate_record::error::Result;
use dirtygate_record::section::Section;
use regex::bytes::Regex;

/// Records are held back until this many lines follow them.
const MAX_LAST_ROWS: u64 = 1000;
pub(super) const END_OF_FILE_MARK: u8 = 0x1a;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The lines that a job says are not records.
#[derive(Clone, Debug, Default)]
pub(super) struct IgnoredLines {
    pub comment: Option<String>,
    pub pattern: Option<Regex>,
    pub first_rows: u64,
    pub last_rows: u64,
}

impl IgnoredLines {
    pub fn read(section: &mut Section) -> Result<Self> {
        let comment = section.text("comment")?.filter(|comment| !comment.is_empty());
        if comment.as_ref().is_some_and(|comment| comment.contains(['\n', '\r'])) {
            return Err(section.invalid("comment", "can't have a line break"));
        }
        let pattern = section.text("ignore-lines")?.filter(|pattern| !pattern.is_empty());
        let pattern = pattern.as_deref().map(Regex::new).transpose();
        let pattern = pattern.map_err(|error| section.invalid_pattern("ignore-lines", error))?;
        let first_rows = section.count("skip-rows")?.unwrap_or(0);
        let last_rows = section.count("skip-last-rows")?.unwrap_or(0);
        if last_rows > MAX_LAST_ROWS {
            return Err(section.invalid("skip-last-rows", format!("can be at most {MAX_LAST_ROWS}")));
        }
        Ok(Self { comment, pattern, first_rows, last_rows })
    }

    /// Those of its keys that are set.
    pub fn fingerprint(&self) -> impl Iterator<Item = Setting> {
        let count = |rows: u64| (rows > 0).then(|| rows.to_string());
        let settings = [
            ("reader.comment", self.comment.clone()),
            ("reader.ignore-lines", self.pattern.as_ref().map(Regex::to_string)),
            ("reader.skip-rows", count(self.first_rows)),
            ("reader.skip-last-rows", count(self.last_rows)),
        ];
        settings.into_iter().filter_map(|(key, value)| Some((key.into(), value?)))
    }
}

/// Picks the lines of one input that are not records.
pub(super) struct Sieve {
    /// What a comment may start with.
    comments: Vec<Vec<u8>>,
    pattern: Option<Regex>,
    /// The header's cells, if a row that has them is a repeat.
    header: Vec<Vec<u8>>,
    /// For each byte, whether a line that starts with it needs a closer look.
    suspects: [bool; 256],
    knows_end_mark: bool,
}

/// A cell without what differs between the files that `cat` joins.
fn bare<'a>(cell: &'a [u8], dialect: &Dialect) -> &'a [u8] {
    let cell = cell.strip_prefix(BYTE_ORDER_MARK).unwrap_or(cell).trim_ascii();
    match cell {
        [open, inner @ .., close] if Some(*open) == dialect.quote && open == close => inner,
        _ => cell,
    }
}

impl Sieve {
    /// In a sheet, quotes around a comment are ours and not its author's.
    pub fn new(ignored: &IgnoredLines, is_sheet: bool, knows_end_mark: bool) -> Self {
        let mut comments = Vec::from_iter(ignored.comment.clone().map(String::into_bytes));
        comments.extend(ignored.comment.as_ref().filter(|_| is_sheet).map(|mark| format!("\"{mark}").into()));
        let mut suspects = [ignored.pattern.is_some(); 256];
        for first in comments.iter().map(|comment| comment[0]).chain([END_OF_FILE_MARK]) {
            suspects[usize::from(first)] = true;
        }
        Self { comments, pattern: ignored.pattern.clone(), header: Vec::new(), suspects, knows_end_mark }
    }

    /// From here on, a row with the `cells` of the header's `line` is no record.
    pub fn ignore_repeats<'a>(
        &mut self,
        line: &[u8],
        cells: impl Iterator<Item = &'a [u8]>,
        dialect: &Dialect,
    ) {
        let mut header: Vec<Vec<u8>> = cells.map(|cell| bare(cell, dialect).into()).collect();
        while header.pop_if(|cell| cell.is_empty()).is_some() {}
        if header.len() < 2 {
            return;
        }
        let starts = [line.first(), header[0].first(), dialect.quote.as_ref(), BYTE_ORDER_MARK.first()];
        for &first in starts.into_iter().flatten() {
            self.suspects[usize::from(first)] = true;
        }
        self.header = header;
    }

    /// False for nearly every record, at the cost of one lookup.
    #[inline(always)]
    pub fn suspects(&self, first: u8) -> bool {
        self.suspects[usize::from(first)]
    }

    /// For each byte, whether a line of `dialect` is surely a record if it starts with that, perhaps after a quote.
    pub fn ordinary_starts(&self, dialect: &Dialect) -> [bool; 256] {
        let may_be_comment = self.comments.iter().any(|comment| dialect.is_quoted(comment));
        std::array::from_fn(|byte| !may_be_comment && !self.suspects[byte] && !dialect.is_filler(byte as u8))
    }

    pub fn starts_comment(&self, bytes: &[u8]) -> bool {
        self.comments.iter().any(|comment| bytes.starts_with(comment))
    }

    pub fn matches(&self, row: &[u8]) -> bool {
        self.pattern.as_ref().is_some_and(|pattern| pattern.is_match(row))
    }

    /// Whether it is a comment or matches the pattern.
    pub fn ignores(&self, line: &[u8]) -> bool {
        self.starts_comment(line) || self.matches(line)
    }

    /// Whether `row` has only what DOS pads a file's end with.
    pub fn is_end_mark(&self, row: &[u8]) -> bool {
        self.knows_end_mark && row.iter().all(|&byte| byte == END_OF_FILE_MARK)
    }

    pub fn is_header<'a>(&self, cells: impl Iterator<Item = &'a [u8]>, dialect: &Dialect) -> bool {
        let mut cells = cells.map(|cell| bare(cell, dialect));
        !self.header.is_empty()
            && self.header.iter().all(|name| cells.next() == Some(name))
            && cells.all(<[u8]>::is_empty)
    }
}
