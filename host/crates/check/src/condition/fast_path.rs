//! The fast path for a comparison of numbers or times that fit 64 bits. Where it has no answer, as for a null, the
//! full way decides. A property test holds it to that.

use std::cmp::Ordering;

use super::Record;
use super::decimal::{POWERS_OF_TEN, parse_short};
use super::operator::Arithmetic;
use super::time::Time;

/// `units` with the point moved `scale` places to the left. A time is its seconds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Small {
    units: i64,
    scale: u32,
}

impl Small {
    #[inline(always)]
    pub fn new(units: i128, scale: u8) -> Option<Self> {
        Some(Self { units: units.try_into().ok()?, scale: scale.into() })
    }

    #[inline(always)]
    pub fn parse(text: &[u8]) -> Option<Self> {
        parse_short(text).map(|(units, scale)| Self { units, scale: scale.into() })
    }

    #[inline(always)]
    pub(super) fn of_time(time: &Time) -> Option<Self> {
        Some(Self { units: time.plain_seconds()?, scale: 0 })
    }

    #[inline(always)]
    fn shifted(self, places: u32) -> Option<i64> {
        self.units.checked_mul(*POWERS_OF_TEN[..19].get(places as usize)? as i64)
    }

    /// The units of both at one scale, and that scale.
    #[inline(always)]
    fn aligned(self, other: Self) -> Option<(i64, i64, u32)> {
        Some(match self.scale.cmp(&other.scale) {
            Ordering::Equal => (self.units, other.units, self.scale),
            Ordering::Less => (self.shifted(other.scale - self.scale)?, other.units, other.scale),
            Ordering::Greater => (self.units, other.shifted(self.scale - other.scale)?, self.scale),
        })
    }

    #[inline(always)]
    pub fn compare(self, other: Self) -> Option<Ordering> {
        let (one, other, _) = self.aligned(other)?;
        Some(one.cmp(&other))
    }

    #[inline(always)]
    fn apply(self, operator: Arithmetic, other: Self) -> Option<Self> {
        let at_one_scale = |apply: fn(i64, i64) -> Option<i64>| {
            let (one, other, scale) = self.aligned(other)?;
            Some((apply(one, other)?, scale))
        };
        let (units, scale) = match operator {
            Arithmetic::Add => at_one_scale(i64::checked_add)?,
            Arithmetic::Subtract => at_one_scale(i64::checked_sub)?,
            Arithmetic::Remainder => at_one_scale(i64::checked_rem)?,
            Arithmetic::Multiply => (self.units.checked_mul(other.units)?, self.scale + other.scale),
            Arithmetic::Divide => return None,
        };
        // With more places it could be an overflow.
        (scale <= u8::MAX.into()).then_some(Self { units, scale })
    }
}

#[derive(Debug)]
#[repr(u8)] // A plain tag is quicker to read.
pub(super) enum Operand {
    Constant(Small),
    Number { cell: usize },
    Time { cell: usize },
    CurrentDate,
    Arithmetic(Box<Operand>, Vec<(Arithmetic, Operand)>),
}

impl Operand {
    #[inline(always)]
    pub fn value(&self, record: &Record) -> Option<Small> {
        match self {
            Self::Time { cell } => Small::of_time(&Time::parse(record.cells[*cell]?)),
            Self::CurrentDate => Small::of_time(&Time::current_date(record.today)),
            Self::Arithmetic(first, steps) => {
                let mut result = first.number(record)?;
                for (operator, operand) in steps {
                    result = result.apply(*operator, operand.number(record)?)?;
                }
                Some(result)
            }
            Self::Number { .. } | Self::Constant(_) => self.number(record),
        }
    }

    /// A plain number costs no call.
    #[inline(always)]
    fn number(&self, record: &Record) -> Option<Small> {
        match self {
            Self::Number { cell } => Small::parse(record.cells[*cell]?),
            Self::Constant(value) => Some(*value),
            Self::Arithmetic(..) => self.nested(record),
            Self::Time { .. } | Self::CurrentDate => None,
        }
    }

    #[inline(never)]
    fn nested(&self, record: &Record) -> Option<Small> {
        self.value(record)
    }
}
