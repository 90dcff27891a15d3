//! The fast path for a comparison of numbers or times that fit 64 bits. Where it has no answer, as for a null, the
//! full way decides. A property test holds it to that.

use std::cmp::Ordering;

use super::decimal::{POWERS_OF_TEN, parse_short};
use super::evaluate::{Arithmetic, Node, Record};
use super::time::Time;
use super::value::Value;

/// `units` with the point moved `scale` places to the left. A time is its seconds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Small {
    units: i64,
    scale: u32,
}

impl Small {
    #[inline(always)]
    fn new(units: i128, scale: u8) -> Option<Self> {
        Some(Self { units: units.try_into().ok()?, scale: scale.into() })
    }

    #[inline(always)]
    fn parse(text: &[u8]) -> Option<Self> {
        parse_short(text).map(|(units, scale)| Self { units, scale: scale.into() })
    }

    #[inline(always)]
    fn of_time(time: &Time) -> Option<Self> {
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
pub(super) enum Operand {
    Constant(Small),
    Number { cell: usize },
    Time { cell: usize },
    CurrentDate,
    Arithmetic(Box<Operand>, Vec<(Arithmetic, Operand)>),
}

impl Operand {
    /// `None` for a node that has no fast path.
    pub fn of(node: &Node) -> Option<Self> {
        Some(match node {
            Node::Constant(Value::Number(number)) => {
                Self::Constant(number.small().and_then(|(units, scale)| Small::new(units, scale))?)
            }
            Node::Constant(Value::Time(time)) => Self::Constant(Small::of_time(time)?),
            Node::Cell(cell, kind) if kind.is_number() => Self::Number { cell: *cell },
            Node::Cell(cell, kind) if kind.is_moment() => Self::Time { cell: *cell },
            Node::CurrentDate => Self::CurrentDate,
            Node::Arithmetic(first, steps) => {
                let steps = steps.iter().map(|(operator, operand)| match operator {
                    Arithmetic::Divide => None,
                    _ => Some((*operator, Self::of(operand)?)),
                });
                Self::Arithmetic(Self::of(first)?.into(), steps.collect::<Option<_>>()?)
            }
            _ => return None,
        })
    }

    #[inline(always)]
    pub fn value(&self, record: &Record) -> Option<Small> {
        match self {
            Self::Constant(value) => Some(*value),
            Self::Number { cell } => Small::parse(record.cells[*cell]?),
            Self::Time { cell } => Small::of_time(&Time::parse(record.cells[*cell]?)),
            Self::CurrentDate => Small::of_time(&Time::current_date(record.today)),
            Self::Arithmetic(first, steps) => calculate(first, steps, record),
        }
    }

    /// As [`Self::value`], with fewer kinds to tell apart.
    #[inline(always)]
    fn number(&self, record: &Record) -> Option<Small> {
        match self {
            Self::Number { cell } => Small::parse(record.cells[*cell]?),
            Self::Constant(value) => Some(*value),
            Self::Arithmetic(first, steps) => calculate(first, steps, record),
            Self::Time { .. } | Self::CurrentDate => None,
        }
    }
}

fn calculate(first: &Operand, steps: &[(Arithmetic, Operand)], record: &Record) -> Option<Small> {
    let mut result = first.number(record)?;
    for (operator, operand) in steps {
        result = result.apply(*operator, operand.number(record)?)?;
    }
    Some(result)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::evaluate::{Comparison, Test};
    use super::*;
    use crate::Type;

    const NUMBER: &str = r"-?(0|[1-9]|[1-9][0-9]{0,19})(\.[05]{1,2}|\.[0-9]{1,19})?";
    const TIME: &str = r"(1969|2024)-0[23]-0[12] 0[01]:00:0[01](\.[05])?(Z|\+01:00)?";

    fn assert_same(left: impl Fn() -> Node, right: impl Fn() -> Node, cells: &[String]) {
        let cells: Vec<_> = cells.iter().map(|cell| Some(cell.as_bytes())).collect();
        let record = &Record { cells: &cells, today: jiff::civil::date(2024, 3, 1) };
        for comparison in [Comparison::Less, Comparison::Equal] {
            let fast = Test::compare(left(), comparison, right());
            assert!(matches!(fast, Test::FastCompare { .. }));
            assert_eq!(fast.truth(record), Test::Compare(left(), comparison, right()).truth(record));
        }
    }

    proptest! {
        #![proptest_config(dirtygate_seeded::cases(5_000))]

        #[test]
        fn numbers_compare_as_they_do_the_full_way(cells in prop::collection::vec(NUMBER, 3)) {
            let cell = |at| Node::Cell(at, Type::Decimal(None));
            for operator in [Arithmetic::Add, Arithmetic::Subtract, Arithmetic::Multiply, Arithmetic::Remainder] {
                assert_same(|| Node::Arithmetic(cell(0).into(), vec![(operator, cell(1))]), || cell(2), &cells);
            }
        }

        #[test]
        fn times_compare_as_they_do_the_full_way(cells in prop::collection::vec(TIME, 2)) {
            let cell = |at| Node::Cell(at, Type::Timestamp);
            assert_same(|| cell(0), || cell(1), &cells);
            assert_same(|| cell(0), || Node::CurrentDate, &cells);
        }
    }
}
