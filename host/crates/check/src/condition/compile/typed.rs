//! A compiled part of a condition with its type, and making the types of several agree.

use std::fmt;

use dirtygate_record::DecimalMark;
use sqlparser::tokenizer::Location;

use super::Result;
use crate::condition::evaluate::{Node, Test};
use crate::condition::interval::Interval;
use crate::condition::parse::Mistake;
use crate::condition::value::Value;
use crate::{Spelling, Type};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// The word `null`, which fits any type.
    Null,
    /// Text in quotes, which takes the type of what it stands beside.
    Quoted,
    Boolean,
    Number,
    Text,
    Date,
    Time,
    Timestamp,
    Uuid,
    Json,
    /// Its node says how many times.
    Interval(Interval),
}

impl From<Type> for Kind {
    fn from(kind: Type) -> Self {
        match kind {
            Type::Integer { .. } | Type::Decimal(_) | Type::Float | Type::Double => Self::Number,
            Type::Varchar(_) | Type::Text => Self::Text,
            Type::Boolean => Self::Boolean,
            Type::Date => Self::Date,
            Type::Time => Self::Time,
            Type::Timestamp => Self::Timestamp,
            Type::Json => Self::Json,
            Type::Uuid => Self::Uuid,
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Null => "null",
            Self::Quoted | Self::Text => "text",
            Self::Boolean => "a boolean",
            Self::Number => "a number",
            Self::Date => "a date",
            Self::Time => "a time",
            Self::Timestamp => "a timestamp",
            Self::Uuid => "a uuid",
            Self::Json => "JSON",
            Self::Interval(_) => "an interval",
        })
    }
}

impl Kind {
    pub fn has_date(self) -> bool {
        matches!(self, Self::Date | Self::Timestamp)
    }

    /// The types that quoted text beside it may be, the likelier first.
    fn readings(self) -> &'static [Type] {
        match self {
            Self::Boolean => &[Type::Boolean],
            Self::Number => &[Type::Decimal(None)],
            Self::Date => &[Type::Date, Type::Timestamp],
            Self::Time => &[Type::Time],
            Self::Timestamp => &[Type::Timestamp],
            Self::Uuid => &[Type::Uuid],
            _ => &[Type::Text],
        }
    }
}

pub(super) struct Typed {
    pub node: Node,
    pub kind: Kind,
    /// Where it starts in the condition.
    pub at: Location,
}

impl Typed {
    pub fn constant(value: Value<'static>, kind: Kind, at: Location) -> Self {
        Self { node: Node::Constant(value), kind, at }
    }

    pub fn test(test: Test, at: Location) -> Self {
        Self { node: Node::Test(test.into()), kind: Kind::Boolean, at }
    }

    /// The constant that `text` is, as a value of this `kind`.
    pub fn read(text: &str, kind: Kind, at: Location) -> Result<Self> {
        for &reading in kind.readings() {
            let Ok(plain) = reading.read(text, DecimalMark::Assumed, &Spelling::default()) else { continue };
            let value = match Value::read(&plain, reading) {
                Ok(Value::Text(text)) => Value::Text(text.into_owned().into()),
                Ok(Value::Number(number)) => Value::Number(number),
                Ok(Value::Time(time)) => Value::Time(time),
                Ok(Value::Boolean(truth)) => Value::Boolean(truth),
                Ok(Value::Null) | Err(_) => break,
            };
            return Ok(Self::constant(value, reading.into(), at));
        }
        let hint = if kind.has_date() { "; write it like '2024-03-05' or '2024-03-05 10:00:00'" } else { "" };
        Err(Mistake::new(at, format!("this can't be read as {kind}{hint}")))
    }

    /// What it says, if it is text in quotes.
    pub fn quoted(&self) -> Option<&str> {
        match (&self.node, self.kind) {
            (Node::Constant(Value::Text(text)), Kind::Quoted) => Some(text),
            _ => None,
        }
    }

    /// Gives quoted text the type of what it stands beside.
    pub fn beside(self, other: Kind) -> Result<Self> {
        match self.quoted() {
            Some(text) => Self::read(text, other, self.at),
            None => Ok(self),
        }
    }

    /// Its node, if it is of the `needed` type.
    pub fn expect(self, needed: Kind) -> Result<Node> {
        let Self { node, kind, at } = self.beside(needed)?;
        if kind == needed || kind == Kind::Null {
            return Ok(node);
        }
        let needed = if needed == Kind::Boolean { "a condition".into() } else { needed.to_string() };
        Err(Mistake::new(at, format!("this is {kind}, where {needed} is needed")))
    }

    pub fn into_test(self) -> Result<Test> {
        Ok(match self.expect(Kind::Boolean)? {
            Node::Test(test) => *test,
            node => Test::Boolean(node),
        })
    }
}

/// The nodes of values that are compared or chosen from, and the type that they have in common.
pub(super) fn unify(values: Vec<Typed>) -> Result<(Vec<Node>, Kind)> {
    let mut kinds = values.iter().map(|value| value.kind);
    let leading = kinds.find(|kind| !matches!(kind, Kind::Null | Kind::Quoted)).unwrap_or(Kind::Text);
    let mut common = Kind::Null;
    let mut nodes = Vec::new();
    for value in values {
        let Typed { node, kind, at } = value.beside(leading)?;
        common = match (common, kind) {
            (_, Kind::Json) => return Err(Mistake::new(at, "JSON can only be tested with is null")),
            (_, Kind::Interval(_)) => {
                return Err(Mistake::new(at, "an interval can only be added to a date, or taken from one"));
            }
            (Kind::Null, known) | (known, Kind::Null) => known,
            _ if common == kind => kind,
            _ if common.has_date() && kind.has_date() => Kind::Timestamp,
            _ => {
                return Err(Mistake::new(
                    at,
                    format!("this is {kind}, which can't be compared with {common}"),
                ));
            }
        };
        nodes.push(node);
    }
    Ok((nodes, common))
}

/// As [`unify`], for a fixed number of values.
pub(super) fn unified<const N: usize>(values: [Typed; N]) -> Result<([Node; N], Kind)> {
    let (nodes, kind) = unify(values.into())?;
    Ok((nodes.try_into().expect("a node for each value"), kind))
}
