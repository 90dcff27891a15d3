//! The operators of a condition, on values that are known.

use std::cmp::Ordering;

use super::Failure;
use super::decimal::Decimal;
use super::value::Value;

type Result<T> = std::result::Result<T, Failure>;
/// `None` is null.
pub(super) type Truth = Option<bool>;

/// Each has a bit for each order that it holds for: less, equal and greater, from the right.
#[derive(Clone, Copy, Debug)]
pub(super) enum Comparison {
    Equal = 0b010,
    NotEqual = 0b101,
    Less = 0b001,
    LessOrEqual = 0b011,
    Greater = 0b100,
    GreaterOrEqual = 0b110,
}

impl Comparison {
    #[inline(always)]
    pub fn of(self, one: &Value, other: &Value) -> Result<Truth> {
        Ok(one.compare(other)?.map(|order| self.holds_for(order)))
    }

    #[inline(always)]
    pub fn holds_for(self, order: Ordering) -> bool {
        self as u8 & 1 << (order as i8 + 1) != 0
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Arithmetic {
    #[inline(always)]
    pub fn of(self, one: &Decimal, other: &Decimal) -> Result<Decimal> {
        match self {
            Self::Add => one.add(other),
            Self::Subtract => one.subtract(other),
            Self::Multiply => one.multiply(other),
            Self::Divide => one.divide(other),
            Self::Remainder => one.remainder(other),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Connective {
    And,
    Or,
}

impl Connective {
    #[inline(always)]
    pub fn of(self, truths: impl Iterator<Item = Result<Truth>>) -> Result<Truth> {
        let decisive = self == Self::Or;
        let mut answer = Some(!decisive);
        for truth in truths {
            match truth? {
                Some(truth) if truth == decisive => return Ok(Some(decisive)),
                Some(_) => {}
                None => answer = None,
            }
        }
        Ok(answer)
    }
}
