//! A compiled condition, and trying it on a record. It goes from left to right, and no further than the answer needs.

use std::cmp::Ordering;

use super::fast_path::Operand;
use super::function::{Function, MAX_ARGUMENTS};
use super::like::Pattern;
use super::operator::{Arithmetic, Comparison, Connective, Truth};
use super::value::Value;
use super::{Failure, Record, Time};
use crate::Type;

type Result<T> = std::result::Result<T, Failure>;

/// A part of a condition that is true, false or null.
#[derive(Debug)]
#[repr(u8)] // A plain tag is quicker to read.
pub(super) enum Test {
    Boolean(Node),
    Not(Box<Test>),
    And(Vec<Test>),
    Or(Vec<Test>),
    IsNull(Node),
    IsNotDistinct(Node, Node),
    Compare(Node, Comparison, Node),
    FastCompare {
        left: Operand,
        comparison: Comparison,
        right: Operand,
        full: Box<Test>,
    },
    Between {
        value: Node,
        low: Node,
        high: Node,
    },
    In(Node, Vec<Node>),
    Like(Node, Pattern),
    /// The pattern differs from record to record.
    LikeValue {
        text: Node,
        pattern: Node,
        escape: Option<char>,
    },
}

/// A part of a condition that has a value of any type.
#[derive(Debug)]
pub(super) enum Node {
    Constant(Value<'static>),
    Cell(usize, Type),
    CurrentDate,
    Test(Box<Test>),
    /// The first operand, and each step from there.
    Arithmetic(Box<Node>, Vec<(Arithmetic, Node)>),
    Call(Function, Vec<Node>),
    Coalesce(Vec<Node>),
    NullIf(Box<[Node; 2]>),
    Case(Box<Case>),
}

#[derive(Debug)]
pub(super) struct Case {
    /// What each `when` is compared with. In `case when …` that is true.
    pub subject: Node,
    pub branches: Vec<(Node, Node)>,
    pub otherwise: Node,
}

impl Test {
    /// The commonest tests need no [`Value`], which costs more to move than they take.
    #[inline(always)]
    pub fn truth(&self, record: &Record) -> Result<Truth> {
        match self {
            Self::Boolean(Node::Cell(at, _)) => Ok(record.cells[*at].map(|text| text.len() == "true".len())),
            Self::IsNull(Node::Cell(at, _)) => Ok(Some(record.cells[*at].is_none())),
            Self::And(tests) => Self::chain(tests, Connective::And, record),
            Self::Or(tests) => Self::chain(tests, Connective::Or, record),
            Self::FastCompare { left, comparison, right, full } => {
                if let Some(left) = left.value(record)
                    && let Some(right) = right.value(record)
                    && let Some(order) = left.compare(right)
                {
                    return Ok(Some(comparison.holds_for(order)));
                }
                full.truth_by_values(record)
            }
            _ => self.truth_by_values(record),
        }
    }

    #[inline(never)]
    fn chain(tests: &[Self], connective: Connective, record: &Record) -> Result<Truth> {
        connective.of(tests.iter().map(|test| test.truth(record)))
    }

    #[inline(never)]
    fn truth_by_values(&self, record: &Record) -> Result<Truth> {
        Ok(match self {
            Self::And(_) | Self::Or(_) | Self::FastCompare { .. } => unreachable!("it needs no value"),
            Self::Boolean(node) => match node.value(record)? {
                Value::Boolean(truth) => Some(truth),
                _ => None,
            },
            Self::Not(test) => test.truth(record)?.map(|truth| !truth),
            Self::IsNull(node) => Some(node.value(record)?.is_null()),
            Self::IsNotDistinct(one, other) => {
                let one = one.value(record)?;
                let other = other.value(record)?;
                Some(one.compare(&other)?.map_or(one.is_null() == other.is_null(), Ordering::is_eq))
            }
            Self::Compare(one, comparison, other) => {
                comparison.of(&one.value(record)?, &other.value(record)?)?
            }
            Self::Between { value, low, high } => {
                let value = value.value(record)?;
                let bounds = [(Comparison::GreaterOrEqual, low), (Comparison::LessOrEqual, high)];
                Connective::And.of(bounds
                    .iter()
                    .map(|(comparison, bound)| comparison.of(&value, &bound.value(record)?)))?
            }
            Self::In(value, list) => {
                let value = value.value(record)?;
                Connective::Or
                    .of(list.iter().map(|item| Comparison::Equal.of(&value, &item.value(record)?)))?
            }
            Self::Like(text, pattern) => match text.value(record)? {
                Value::Text(text) => Some(pattern.matches(&text)),
                _ => None,
            },
            Self::LikeValue { text, pattern, escape } => {
                match (text.value(record)?, pattern.value(record)?) {
                    (Value::Text(text), Value::Text(pattern)) => {
                        Some(Pattern::new(&pattern, *escape)?.matches(&text))
                    }
                    _ => None,
                }
            }
        })
    }
}

impl Node {
    /// Most nodes are leaves, which cost no call.
    #[inline(always)]
    fn value<'v>(&'v self, record: &'v Record) -> Result<Value<'v>> {
        match self {
            Self::Constant(value) => Ok(value.borrowed()),
            Self::Cell(at, kind) => match record.cells[*at] {
                Some(text) => Value::read(str::from_utf8(text).expect("a cell is text"), *kind),
                None => Ok(Value::Null),
            },
            _ => self.compute(record),
        }
    }

    fn compute<'v>(&'v self, record: &'v Record) -> Result<Value<'v>> {
        match self {
            Self::Constant(_) | Self::Cell(..) => unreachable!("a leaf has its value"),
            Self::CurrentDate => Ok(Value::Time(Time::current_date(record.today))),
            Self::Test(test) => Ok(test.truth(record)?.map_or(Value::Null, Value::Boolean)),
            Self::Arithmetic(first, steps) => {
                let mut result = first.value(record)?;
                for (operator, operand) in steps {
                    result = match (&result, &operand.value(record)?) {
                        (Value::Number(one), Value::Number(other)) => Value::Number(operator.of(one, other)?),
                        _ => Value::Null,
                    };
                }
                Ok(result)
            }
            Self::Call(function, arguments) => call(*function, arguments, record),
            Self::Coalesce(nodes) => {
                let mut values = nodes.iter().map(|node| node.value(record));
                values.find(|value| !matches!(value, Ok(Value::Null))).unwrap_or(Ok(Value::Null))
            }
            Self::NullIf(nodes) => {
                let value = nodes[0].value(record)?;
                let is_equal = Comparison::Equal.of(&value, &nodes[1].value(record)?)? == Some(true);
                Ok(if is_equal { Value::Null } else { value })
            }
            Self::Case(case) => case.branch(record)?.value(record),
        }
    }
}

fn call<'v>(function: Function, arguments: &'v [Node], record: &'v Record) -> Result<Value<'v>> {
    let mut values = [const { Value::Null }; MAX_ARGUMENTS];
    for (value, argument) in values.iter_mut().zip(arguments) {
        *value = argument.value(record)?;
    }
    let values = &values[..arguments.len()];
    if values.iter().any(Value::is_null) { Ok(Value::Null) } else { function.call(values) }
}

impl Case {
    fn branch(&self, record: &Record) -> Result<&Node> {
        let subject = self.subject.value(record)?;
        for (when, then) in &self.branches {
            if Comparison::Equal.of(&subject, &when.value(record)?)? == Some(true) {
                return Ok(then);
            }
        }
        Ok(&self.otherwise)
    }
}
