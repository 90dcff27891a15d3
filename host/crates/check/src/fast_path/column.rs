//! Holds the cells of one CSV column to their declared column, and normalizes them. A cell that no fast path reads gets
//! the full check of one value, so that its record still needs no other.

use std::borrow::Cow;

use dirtygate_record::values::{Outcome, Values, text_of};
use dirtygate_record::{DecimalMark, is_same};
use uuid::Uuid;

use super::date_format::DateFormat;
use super::fixed_date::{DATE_LEN, TIMESTAMP_LEN, is_normalized};
use super::number::NumberForm;
use crate::{Column, Type};

pub(super) struct ColumnCheck<'a> {
    column: &'a Column,
    mark: DecimalMark,
    /// Those of the column, or the usual ones. `None` until a value needs them.
    formats: Option<Cow<'static, [DateFormat]>>,
    /// The place among those of the one that has read a value last.
    last_format: usize,
    /// How false and true were last spelt.
    spellings: [Word; 2],
}

/// Text of up to seven bytes, with its length.
#[derive(Clone, Copy, PartialEq)]
struct Word(u64);

impl Word {
    const MAX_LEN: usize = 7;

    /// Of the first `len` of the `bytes`. Of an empty or a longer text it makes one that no text has.
    #[inline(always)]
    fn new(bytes: u64, len: u64) -> Self {
        Self(bytes << (len.wrapping_mul(8).wrapping_neg() % 64) & !0xff | len)
    }

    fn of(text: &[u8]) -> Option<Self> {
        let bytes = text.iter().rev().fold(0, |bytes, &byte| bytes << 8 | u64::from(byte));
        (1..=Self::MAX_LEN).contains(&text.len()).then(|| Self::new(bytes, text.len() as u64))
    }

    fn normalized() -> [Self; 2] {
        [&b"false"[..], b"true"].map(|text| Self::of(text).expect("short"))
    }
}

impl<'a> ColumnCheck<'a> {
    /// `None` if every cell passes as it is.
    pub fn new(column: &'a Column, mark: DecimalMark) -> Option<Self> {
        let can_fail = column.kind != Type::Text || column.is_constrained() || column.is_required;
        can_fail.then(|| Self { column, mark, formats: None, last_format: 0, spellings: Word::normalized() })
    }

    /// Checks the `values` at `place`. Returns whether any may have changed.
    pub fn run(&mut self, values: &mut Values, place: usize) -> bool {
        let column = self.column;
        let has_changed = match column.kind {
            Type::Text => false,
            Type::Varchar(max) => values.sift(place, |value| value.len <= max).decide(|value, out| {
                if value.len() <= max { Outcome::Same } else { self.check_fully(value, out) }
            }),
            Type::Json => values.all(place).decide(|value, out| self.check_fully(value, out)),
            Type::Uuid => values.all(place).decide(|value, out| {
                if is_uuid(value) { Outcome::Same } else { self.check_fully(value, out) }
            }),
            Type::Boolean => self.read_booleans(values, place),
            Type::Date | Type::Time | Type::Timestamp => self.read_moments(values, place),
            Type::Integer { .. } | Type::Decimal(_) | Type::Float | Type::Double => {
                self.read_numbers(values, place)
            }
        };
        if column.is_constrained() {
            values
                .all(place)
                .decide(|value, _| if column.allows(value) { Outcome::Same } else { Outcome::Suspect });
        }
        if column.is_required {
            values.require(place);
        }
        has_changed
    }

    #[inline(never)]
    fn check_fully(&self, value: &[u8], out: &mut Vec<u8>) -> Outcome {
        let text = text_of(value);
        if !self.column.kind.is_text() && text.trim().is_empty() {
            return Outcome::Null;
        }
        match self.column.check(text, self.mark) {
            Ok(plain) if plain == text => Outcome::Same,
            Ok(plain) => {
                out.extend_from_slice(plain.as_bytes());
                Outcome::Rewritten
            }
            Err(_) => Outcome::Suspect,
        }
    }

    fn read_numbers(&self, values: &mut Values, place: usize) -> bool {
        let form = NumberForm::new(self.column.kind, self.mark);
        let has_commas = form.has_fraction() && matches!(self.mark, DecimalMark::Comma | DecimalMark::Either);
        let left = if has_commas {
            values.convert(
                place,
                #[inline(always)]
                move |value, out| form.write_with_point(value, out),
            )
        } else if values.has_long_values(place) {
            values.sift(
                place,
                #[inline(always)]
                move |value| form.has_point_or_none(value),
            )
        } else if form.has_fraction() {
            values.sift_words(
                place,
                #[inline(always)]
                move |word, len| form.is_normalized_word::<true>(word, len),
            )
        } else {
            values.sift_words(
                place,
                #[inline(always)]
                move |word, len| form.is_normalized_word::<false>(word, len),
            )
        };
        let has_changed = left.decide(|value, out| {
            let start = out.len();
            let is_read = form.read(self.without_unit(value), out).is_some();
            if is_read && !is_same(&out[start..], value) {
                return Outcome::Rewritten;
            }
            out.truncate(start);
            if is_read { Outcome::Same } else { self.check_fully(value, out) }
        });
        has_changed || has_commas
    }

    fn without_unit<'v>(&self, value: &'v [u8]) -> &'v [u8] {
        let Some(unit) = self.column.spelling.unit.as_ref().map(String::as_bytes) else { return value };
        value.strip_prefix(unit).or_else(|| value.strip_suffix(unit)).map_or(value, <[u8]>::trim_ascii)
    }

    /// A file has one word for true and one for false, so the full check is seldom asked about them.
    fn read_booleans(&mut self, values: &mut Values, place: usize) -> bool {
        let [no, yes] = self.spellings;
        let is_respelt = self.spellings != Word::normalized();
        let is_known = move |word: Word| (word == no) | (word == yes);
        let left = if is_respelt {
            values.convert(place, move |value, out| {
                let word = Word::new(value.word(), value.len as u64);
                *out = [*b"false", *b"true "][usize::from(word == yes)];
                is_known(word).then_some("false".len() - usize::from(word == yes))
            })
        } else {
            values.sift_words(place, move |bytes, len| is_known(Word::new(bytes, len)))
        };
        let has_changed = left.decide(|value, out| {
            let start = out.len();
            let outcome = self.check_fully(value, out);
            if let (Outcome::Rewritten, Some(word)) = (&outcome, Word::of(value)) {
                self.spellings[usize::from(out[start] == b't')] = word;
            }
            outcome
        });
        has_changed || is_respelt
    }

    fn read_moments(&mut self, values: &mut Values, place: usize) -> bool {
        let is_in_format = !self.column.spelling.formats.is_empty();
        let fixed = self.formats.as_ref().and_then(|formats| formats.get(self.last_format)?.fixed());
        let other_form = fixed.as_ref().filter(|fixed| !fixed.is_normalized());
        let left = match (other_form, self.column.kind) {
            (Some(fixed), _) => values.convert(
                place,
                #[inline(always)]
                |value, out| fixed.write(value, out),
            ),
            (None, kind @ (Type::Date | Type::Timestamp)) if !is_in_format || fixed.is_some() => {
                let len = if kind == Type::Date { DATE_LEN } else { TIMESTAMP_LEN };
                values.sift(
                    place,
                    #[inline(always)]
                    move |value| is_normalized(value, len),
                )
            }
            (None, _) => values.all(place),
        };
        let has_changed = left.decide(|value, out| {
            let start = out.len();
            let formats = self.formats.get_or_insert_with(|| formats_of(self.column));
            let mut places = (self.last_format..formats.len()).chain(0..self.last_format);
            let Some(found) = places.find(|&place| formats[place].read(value, out).is_some()) else {
                return self.check_fully(value, out);
            };
            self.last_format = found;
            if is_same(&out[start..], value) {
                out.truncate(start);
                return Outcome::Same;
            }
            Outcome::Rewritten
        });
        has_changed || other_form.is_some()
    }
}

/// Several formats must agree, which only the full check can tell.
fn formats_of(Column { kind, spelling, .. }: &Column) -> Cow<'static, [DateFormat]> {
    match &spelling.formats[..] {
        [] => DateFormat::usual(*kind).into(),
        [only] => Vec::from_iter(DateFormat::new(only, *kind, spelling.first_year)).into(),
        _ => Cow::default(),
    }
}

fn is_uuid(value: &[u8]) -> bool {
    let Ok(value) = <&[u8; uuid::fmt::Hyphenated::LENGTH]>::try_from(value) else { return false };
    // A fold, unlike `any`, compiles to vector instructions.
    !value.iter().fold(false, |any, byte| any | byte.is_ascii_uppercase())
        && Uuid::try_parse_ascii(value).is_ok()
}
