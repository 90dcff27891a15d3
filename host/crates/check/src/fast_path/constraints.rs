//! A column's constraints, compiled for values that are normalized.

use std::cmp::Ordering;

use super::pattern::PatternTable;
use crate::condition::Small;
use crate::moment::Moment;
use crate::{Column, Type};

#[derive(Clone, Debug)]
enum Bound {
    Number(Small),
    /// With no offset, so that its clock is what counts. Its date and its time to the second are this long.
    Moment(String, usize),
}

impl Bound {
    fn new(kind: Type, bound: &str) -> Option<Self> {
        if kind.is_number() {
            return Small::parse(bound.as_bytes()).map(Self::Number);
        }
        let moment = Moment::read(bound).ok().filter(|moment| moment.offset.is_empty())?;
        let has_its_parts = kind.is_moment()
            && moment.date.is_some() == (kind != Type::Time)
            && moment.time.is_some() == (kind != Type::Date);
        has_its_parts.then(|| Self::Moment(bound.into(), bound.find('.').unwrap_or(bound.len())))
    }

    /// How `value` compares to it, if that is plain to see.
    #[inline(always)]
    fn place_of(&self, value: &[u8]) -> Option<Ordering> {
        match self {
            Self::Number(bound) => Small::parse(value)?.compare(*bound),
            Self::Moment(bound, len) => match value.get(..*len)?.cmp(&bound.as_bytes()[..*len]) {
                Ordering::Equal if value != bound.as_bytes() => None,
                order => Some(order),
            },
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Constraints {
    min: Option<Bound>,
    max: Option<Bound>,
    min_length: usize,
    max_length: usize,
    pattern: Option<PatternTable>,
    /// Sorted.
    one_of: Option<Vec<String>>,
}

impl Constraints {
    /// `None` if one of them has no fast path.
    pub fn new(column: &Column) -> Option<Self> {
        let bound = |bound: &Option<String>| match bound {
            Some(bound) => Bound::new(column.kind, bound).map(Some),
            None => Some(None),
        };
        let pattern = match &column.pattern {
            Some((_, whole)) => Some(PatternTable::new(whole.as_str())?),
            None => None,
        };
        let mut one_of = column.one_of.clone();
        if let Some(choices) = &mut one_of {
            choices.sort();
        }
        Some(Self {
            min: bound(&column.min)?,
            max: bound(&column.max)?,
            min_length: column.min_length,
            max_length: column.max_length,
            pattern,
            one_of,
        })
    }

    /// A "no" says nothing.
    #[inline(always)]
    pub fn allow(&self, value: &[u8]) -> bool {
        let is_chosen =
            |choices: &Vec<String>| choices.binary_search_by(|one| one.as_bytes().cmp(value)).is_ok();
        if let Some(min) = &self.min
            && min.place_of(value).is_none_or(Ordering::is_lt)
        {
            return false;
        }
        if let Some(max) = &self.max
            && max.place_of(value).is_none_or(Ordering::is_gt)
        {
            return false;
        }
        if let Some(pattern) = &self.pattern
            && !pattern.matches(value)
        {
            return false;
        }
        self.allow_length(value) && self.one_of.as_ref().is_none_or(is_chosen)
    }

    #[inline(always)]
    fn allow_length(&self, value: &[u8]) -> bool {
        let lengths = self.min_length..=self.max_length;
        let starts_character = |byte: &&u8| **byte & 0xc0 != 0x80;
        // A character has one to four bytes.
        (value.len() <= self.max_length && value.len().div_ceil(4) >= self.min_length)
            || lengths.contains(&value.iter().filter(starts_character).count())
    }
}
