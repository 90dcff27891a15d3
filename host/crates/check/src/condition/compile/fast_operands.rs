//! Gives a comparison its fast path, where it has one.

use crate::condition::evaluate::{Node, Test};
use crate::condition::fast_path::{Operand, Small};
use crate::condition::operator::{Arithmetic, Comparison};
use crate::condition::value::Value;

pub(super) fn compare(one: Node, comparison: Comparison, other: Node) -> Test {
    let operands = operand(&one).zip(operand(&other));
    let full = Test::Compare(one, comparison, other);
    match operands {
        Some((left, right)) => Test::FastCompare { left, comparison, right, full: full.into() },
        None => full,
    }
}

/// `None` for a node that has no fast path.
fn operand(node: &Node) -> Option<Operand> {
    Some(match node {
        Node::Constant(Value::Number(number)) => {
            Operand::Constant(number.small().and_then(|(units, scale)| Small::new(units, scale))?)
        }
        Node::Constant(Value::Time(time)) => Operand::Constant(Small::of_time(time)?),
        Node::Cell(cell, kind) if kind.is_number() => Operand::Number { cell: *cell },
        Node::Cell(cell, kind) if kind.is_moment() => Operand::Time { cell: *cell },
        Node::CurrentDate => Operand::CurrentDate,
        Node::Arithmetic(first, steps) => {
            let steps = steps.iter().map(|(operator, node)| match operator {
                Arithmetic::Divide => None,
                _ => Some((*operator, operand(node)?)),
            });
            Operand::Arithmetic(operand(first)?.into(), steps.collect::<Option<_>>()?)
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::Type;
    use crate::condition::Record;

    const NUMBER: &str = r"-?(0|[1-9]|[1-9][0-9]{0,19})(\.[05]{1,2}|\.[0-9]{1,19})?";
    const TIME: &str = r"(1969|2024)-0[23]-0[12] 0[01]:00:0[01](\.[05])?(Z|\+01:00)?";

    fn assert_same(left: impl Fn() -> Node, right: impl Fn() -> Node, cells: &[String]) {
        let cells: Vec<_> = cells.iter().map(|cell| Some(cell.as_bytes())).collect();
        let record = &Record { cells: &cells, today: jiff::civil::date(2024, 3, 1) };
        for comparison in [Comparison::Less, Comparison::Equal] {
            let fast = compare(left(), comparison, right());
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
