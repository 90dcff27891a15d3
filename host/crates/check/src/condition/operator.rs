//! The operators of a condition, on values that are known.

use std::cmp::Ordering;

use super::Failure;
use super::decimal::Decimal;
use super::value::Value;

type Result<T> = std::result::Result<T, Failure>;
/// `None` is null.
pub(super) type Truth = Option<bool>;

#[derive(Clone, Copy, Debug)]
pub(super) enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Comparison {
    #[inline(always)]
    pub fn of(self, one: &Value, other: &Value) -> Result<Truth> {
        Ok(one.compare(other)?.map(|order| self.holds_for(order)))
    }

    #[inline(always)]
    pub fn holds_for(self, order: Ordering) -> bool {
        match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::GreaterOrEqual => order.is_ge(),
        }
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
