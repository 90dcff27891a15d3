//! Compiles the operators that stand between two values.

use sqlparser::ast::{BinaryOperator, Expr};

use super::fast_operands::compare;
use super::typed::{Kind, Typed, unified};
use super::{Compiler, Result};
use crate::condition::evaluate::{Node, Test};
use crate::condition::function::Function;
use crate::condition::interval::Interval;
use crate::condition::operator::{Arithmetic, Comparison};
use crate::condition::parse::Mistake;
use crate::condition::value::Value;

impl Compiler<'_> {
    /// The parser leans a chain of operators to the left, and it may be long, so this doesn't recurse that way.
    pub(super) fn chain(&mut self, mut expr: &Expr) -> Result<Typed> {
        let mut steps = Vec::new();
        while let Expr::BinaryOp { left, op, right } = expr {
            steps.push((op, right));
            expr = left;
        }
        let mut left = self.compile(expr)?;
        for (operator, right) in steps.into_iter().rev() {
            let right = self.compile(right)?;
            if !goes_on(&left, operator) {
                self.descend()?;
            }
            left = join(left, operator, right)?;
        }
        Ok(left)
    }
}

/// Whether `operator` adds to the node that `left` has, and makes no new one around it.
fn goes_on(left: &Typed, operator: &BinaryOperator) -> bool {
    match &left.node {
        Node::Arithmetic(..) => left.kind == Kind::Number && arithmetic_of(operator).is_some(),
        Node::Test(test) => {
            matches!(
                (&**test, operator),
                (Test::And(_), BinaryOperator::And) | (Test::Or(_), BinaryOperator::Or)
            )
        }
        // It has no depth to add to.
        Node::Constant(_) | Node::Cell(..) => true,
        _ => false,
    }
}

fn arithmetic_of(operator: &BinaryOperator) -> Option<Arithmetic> {
    Some(match operator {
        BinaryOperator::Plus => Arithmetic::Add,
        BinaryOperator::Minus => Arithmetic::Subtract,
        BinaryOperator::Multiply => Arithmetic::Multiply,
        BinaryOperator::Divide => Arithmetic::Divide,
        BinaryOperator::Modulo => Arithmetic::Remainder,
        _ => return None,
    })
}

fn comparison_of(operator: &BinaryOperator) -> Option<Comparison> {
    Some(match operator {
        BinaryOperator::Eq => Comparison::Equal,
        BinaryOperator::NotEq => Comparison::NotEqual,
        BinaryOperator::Lt => Comparison::Less,
        BinaryOperator::LtEq => Comparison::LessOrEqual,
        BinaryOperator::Gt => Comparison::Greater,
        BinaryOperator::GtEq => Comparison::GreaterOrEqual,
        _ => return None,
    })
}

fn join(left: Typed, operator: &BinaryOperator, right: Typed) -> Result<Typed> {
    let at = left.at;
    if let Some(arithmetic) = arithmetic_of(operator) {
        return calculate(left, arithmetic, right);
    }
    if let Some(comparison) = comparison_of(operator) {
        let ([one, other], _) = unified([left, right])?;
        return Ok(Typed::test(compare(one, comparison, other), at));
    }
    if !matches!(operator, BinaryOperator::And | BinaryOperator::Or) {
        return Err(Mistake::new(at, format!("a check has no operator {operator}")));
    }
    let test = match (left.into_test()?, operator, right.into_test()?) {
        (Test::And(tests), BinaryOperator::And, last) => Test::And(followed_by(tests, last)),
        (Test::Or(tests), BinaryOperator::Or, last) => Test::Or(followed_by(tests, last)),
        (first, BinaryOperator::And, second) => Test::And(vec![first, second]),
        (first, _, second) => Test::Or(vec![first, second]),
    };
    Ok(Typed::test(test, at))
}

fn followed_by<T>(mut items: Vec<T>, last: T) -> Vec<T> {
    items.push(last);
    items
}

fn step(left: Node, operator: Arithmetic, right: Node) -> Node {
    match left {
        Node::Arithmetic(first, steps) => Node::Arithmetic(first, followed_by(steps, (operator, right))),
        first => Node::Arithmetic(first.into(), vec![(operator, right)]),
    }
}

pub(super) fn negated(number: Node) -> Node {
    step(number, Arithmetic::Multiply, Node::Constant(Value::Number((-1).into())))
}

fn calculate(left: Typed, operator: Arithmetic, right: Typed) -> Result<Typed> {
    use Arithmetic::{Add, Multiply, Subtract};
    let at = left.at;
    let (node, kind) = match (left.kind, operator, right.kind) {
        (Kind::Interval(_), Multiply, _) => {
            (step(left.node, Multiply, right.expect(Kind::Number)?), left.kind)
        }
        (_, Multiply, Kind::Interval(_)) => {
            (step(left.expect(Kind::Number)?, Multiply, right.node), right.kind)
        }
        (Kind::Date, Subtract, Kind::Date | Kind::Quoted) => {
            (Node::Call(Function::DaysBetween, vec![left.node, right.expect(Kind::Date)?]), Kind::Number)
        }
        (one, Subtract, other) if one.has_date() && other.has_date() => {
            let why = "only two dates can be subtracted; compare with an interval added, as in later < earlier + interval '1 hour'";
            return Err(Mistake::new(at, why));
        }
        (Kind::Time, Add | Subtract, Kind::Interval(_)) => {
            return Err(Mistake::new(at, "this is a time with no date, which takes no interval"));
        }
        (time, Add | Subtract, _) if time.has_date() => move_time(left, operator, right)?,
        (_, Add, time) if time.has_date() => move_time(right, Add, left)?,
        _ => (step(left.expect(Kind::Number)?, operator, right.expect(Kind::Number)?), Kind::Number),
    };
    Ok(Typed { node, kind, at })
}

/// A date or a timestamp, plus or minus an interval. A date also takes a number of days.
fn move_time(time: Typed, operator: Arithmetic, amount: Typed) -> Result<(Node, Kind)> {
    let (interval, kind) = match (time.kind, amount.kind) {
        (_, Kind::Interval(interval)) => (interval, Kind::Timestamp),
        (Kind::Date, Kind::Number) => (Interval::DAY, Kind::Date),
        (time, other) => {
            let why = format!("this is {other}, and {time} goes with an interval, such as interval '3 days'");
            return Err(Mistake::new(amount.at, why));
        }
    };
    let times = if matches!(operator, Arithmetic::Subtract) { negated(amount.node) } else { amount.node };
    Ok((Node::Call(Function::Add(interval), vec![time.node, times]), kind))
}
