//! The functions of a condition. Each is null if one of its arguments is.

use std::borrow::Cow;
use std::ops::Range;

use super::Failure;
use super::interval::Interval;
use super::value::Value;

pub(super) const MAX_ARGUMENTS: usize = 3;

#[derive(Clone, Copy, Debug)]
pub(super) enum Function {
    Length,
    Lower,
    Upper,
    /// Takes the characters of its second argument off these ends.
    Trim(Ends),
    Substring,
    Abs,
    Round,
    /// Adds it to a time, as often as its second argument says.
    Add(Interval),
    DaysBetween,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Ends {
    Leading,
    Trailing,
    Both,
}

impl Function {
    /// The arguments are of the types that it was compiled for, and none is null.
    pub fn call<'a>(self, arguments: &[Value<'a>]) -> Result<Value<'a>, Failure> {
        use Value::{Number, Text, Time};
        Ok(match (self, arguments) {
            (Self::Length, [Text(text)]) => Number((text.chars().count() as i64).into()),
            (Self::Lower, [Text(text)]) => Text(text.chars().map(lower).collect()),
            (Self::Upper, [Text(text)]) => Text(text.chars().map(upper).collect()),
            (Self::Trim(ends), [Text(text), Text(characters)]) => part(text, trimmed(text, characters, ends)),
            (Self::Substring, [Text(text), Number(start)]) => {
                part(text, offset_of(text, start.to_whole()?)..text.len())
            }
            (Self::Substring, [Text(text), Number(start), Number(length)]) => {
                part(text, substring(text, start.to_whole()?, length.to_whole()?)?)
            }
            (Self::Abs, [Number(number)]) => Number(number.abs()?),
            (Self::Round, [Number(number)]) => Number(number.round(0)?),
            (Self::Round, [Number(number), Number(places)]) => Number(number.round(places.to_whole()?)?),
            (Self::Add(interval), [Time(time), Number(times)]) => {
                Time(time.add(interval, times.to_whole()?)?)
            }
            (Self::DaysBetween, [Time(later), Time(earlier)]) => Number(later.days_since(earlier).into()),
            _ => unreachable!("the arguments of {self:?} were typed"),
        })
    }
}

/// Case is changed a character for a character, so `İ` is `i`.
fn lower(character: char) -> char {
    character.to_lowercase().next().unwrap_or(character)
}

/// `ß` has no single capital, and stays.
fn upper(character: char) -> char {
    let mut capitals = character.to_uppercase();
    if capitals.len() == 1 { capitals.next().unwrap_or(character) } else { character }
}

fn part<'a>(text: &Cow<'a, str>, range: Range<usize>) -> Value<'a> {
    Value::Text(match text {
        Cow::Borrowed(text) => text[range].into(),
        Cow::Owned(text) => text[range].to_owned().into(),
    })
}

fn trimmed(text: &str, characters: &str, ends: Ends) -> Range<usize> {
    let is_trimmed = |character| characters.contains(character);
    let kept = if ends == Ends::Leading { text } else { text.trim_end_matches(is_trimmed) };
    let end = kept.len();
    let kept = if ends == Ends::Trailing { kept } else { kept.trim_start_matches(is_trimmed) };
    end - kept.len()..end
}

/// Where the character with this `number`, from 1, starts; or the nearer end of the text.
fn offset_of(text: &str, number: i64) -> usize {
    let before = (number.max(1) - 1) as usize;
    text.char_indices().nth(before).map_or(text.len(), |(at, _)| at)
}

fn substring(text: &str, start: i64, length: i64) -> Result<Range<usize>, Failure> {
    if length < 0 {
        return Err(Failure::NegativeLength);
    }
    Ok(offset_of(text, start)..offset_of(text, start.saturating_add(length)))
}
