//! What the stages hand each other: batches of records, rows of fields, and faults.

#[cfg(feature = "cli")]
mod batch;
#[cfg(feature = "cli")]
mod definition;
mod envelope;
pub(crate) mod framing;
pub(crate) mod json;
mod ledger;
mod row;
#[cfg(feature = "cli")]
mod shape;
mod watch;

use std::borrow::Cow;

#[cfg(feature = "cli")]
pub(crate) use self::{batch::*, definition::*, shape::*};
pub(crate) use self::{envelope::*, ledger::Ledger, row::*, watch::Watch};

/// What stands in for a masked value.
pub(crate) const HIDDEN: &str = "***";
/// How much of a record that is too large its entry keeps.
pub(crate) const KEPT_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Code {
    Type,
    Range,
    Length,
    Null,
    Pattern,
    OneOf,
    Ambiguous,
    Columns,
    Quote,
    Encoding,
    Syntax,
    TooLarge,
    Refused,
    External,
}

impl Code {
    pub fn name(self) -> &'static str {
        match self {
            Self::Type => "type",
            Self::Range => "range",
            Self::Length => "length",
            Self::Null => "null",
            Self::Pattern => "pattern",
            Self::OneOf => "one-of",
            Self::Ambiguous => "ambiguous",
            Self::Columns => "columns",
            Self::Quote => "quote",
            Self::Encoding => "encoding",
            Self::Syntax => "syntax",
            Self::TooLarge => "too-large",
            Self::Refused => "refused",
            Self::External => "external",
        }
    }
}

/// Where a column's values are hidden.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mask {
    #[default]
    None,
    Logs,
    All,
}

/// One thing that is wrong with a record.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Fault<'a> {
    pub code: Code,
    pub field: Option<Cow<'a, str>>,
    /// The value at fault, which is kept apart from `why` so that it can be masked.
    pub value: Option<(Cow<'a, str>, Mask)>,
    /// With a value, this finishes the sentence that starts with it.
    pub why: Cow<'a, str>,
    /// Another's words, which may quote any value. They replace `why` where the mask allows.
    pub unmasked: Option<(Cow<'a, str>, Mask)>,
}

impl<'a> Fault<'a> {
    /// A fault of the record as a whole.
    pub fn new(code: Code, why: impl Into<Cow<'a, str>>) -> Self {
        Self { code, field: None, value: None, why: why.into(), unmasked: None }
    }

    pub fn in_field(self, field: impl Into<Cow<'a, str>>) -> Self {
        Self { field: Some(field.into()), ..self }
    }

    /// Appends the fault in words, without a value that is masked at `hidden_from` or more.
    pub fn describe(&self, hidden_from: Mask, out: &mut String) {
        const SHOWN_CHARS: usize = 80;
        if let Some(field) = &self.field {
            out.extend(["column \"", field, "\": "]);
        }
        match &self.value {
            Some((_, mask)) if *mask >= hidden_from => out.extend([HIDDEN, " "]),
            Some((value, _)) => {
                match (value.len() > SHOWN_CHARS).then(|| value.char_indices().nth(SHOWN_CHARS)).flatten() {
                    Some((cut, _)) => out.extend(["\"", &value[..cut], "…\" "]),
                    None => out.extend(["\"", value, "\" "]),
                }
            }
            None => {}
        }
        out.push_str(
            self.unmasked
                .as_ref()
                .filter(|(_, mask)| *mask < hidden_from)
                .map_or(&self.why, |(words, _)| words),
        );
    }
}

/// Whether a character could start a line, drive a terminal, or reorder the text around it.
fn is_unprintable(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// JSON or TOML that means the same, and is safe to print. Such characters can only be in its strings.
pub(crate) fn escape_for_terminal(document: &str) -> String {
    let mut escaped = String::with_capacity(document.len());
    for character in document.chars() {
        if character != '\n' && is_unprintable(character) {
            escaped += &format!("\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Appends `text` so that it can neither start a line nor drive a terminal.
pub(crate) fn push_escaped(text: &str, line: &mut String) {
    for character in text.chars() {
        if is_unprintable(character) { line.extend(character.escape_default()) } else { line.push(character) }
    }
}

/// Names are short, and comparing their two ends costs less than the call that `==` makes.
#[inline(always)]
pub(crate) fn is_same(one: &[u8], other: &[u8]) -> bool {
    fn ends<const N: usize>(bytes: &[u8]) -> (Option<&[u8; N]>, Option<&[u8; N]>) {
        (bytes.first_chunk(), bytes.last_chunk())
    }
    one.len() == other.len()
        && match one.len() {
            2..4 => ends::<2>(one) == ends(other),
            4..8 => ends::<4>(one) == ends(other),
            8..16 => ends::<8>(one) == ends(other),
            16..=32 => ends::<16>(one) == ends(other),
            _ => one == other,
        }
}
