//! Types a parsed condition, and compiles it to the nodes that are tried on each record.

mod calls;
mod fast_operands;
mod operators;
mod typed;

use sqlparser::ast::{
    self, CaseWhen, CastKind, DataType, Expr, InTarget, Spanned, TimezoneInfo, UnaryOperator,
};
use sqlparser::tokenizer::Location;

use self::operators::negated;
use self::typed::{Kind, Typed, unified, unify};
use super::Scope;
use super::evaluate::{Case, Node, Test};
use super::function::Function;
use super::interval::Interval;
use super::like::Pattern;
use super::parse::{MAX_DEPTH, Mistake};
use super::value::Value;

type Result<T> = std::result::Result<T, Mistake>;

pub(super) fn condition(expr: &Expr, scope: &mut dyn Scope) -> Result<Test> {
    Compiler { scope, depth: 0, at: Location::new(1, 1) }.compile(expr)?.into_test()
}

struct Compiler<'s> {
    scope: &'s mut dyn Scope,
    depth: usize,
    /// Where the part that is being compiled starts.
    at: Location,
}

/// The first place in `expr` that the parser has kept. Its own `span` would recurse through all of a long chain.
fn start_of(mut expr: &Expr) -> Option<Location> {
    loop {
        let span = match expr {
            Expr::Identifier(name) => name.span,
            Expr::CompoundIdentifier(names) => names.first()?.span,
            Expr::Value(value) => value.span,
            Expr::TypedString(typed) => typed.value.span,
            Expr::Function(call) => call.name.span(),
            Expr::Case { case_token, .. } => case_token.0.span,
            Expr::Interval(ast::Interval { value: first, .. })
            | Expr::BinaryOp { left: first, .. }
            | Expr::UnaryOp { expr: first, .. }
            | Expr::Nested(first)
            | Expr::IsNull(first)
            | Expr::IsNotNull(first)
            | Expr::In { expr: first, .. }
            | Expr::Between { expr: first, .. }
            | Expr::Like { expr: first, .. }
            | Expr::SimilarTo { expr: first, .. }
            | Expr::Cast { expr: first, .. }
            | Expr::Extract { expr: first, .. }
            | Expr::Substring { expr: first, .. }
            | Expr::Trim { expr: first, .. } => {
                expr = first;
                continue;
            }
            _ => return None,
        };
        return Some(span.start).filter(|start| start.line > 0);
    }
}

fn lowered(text: Node) -> Node {
    Node::Call(Function::Lower, vec![text])
}

impl Compiler<'_> {
    fn descend(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH { Err(Mistake::too_deep(self.at)) } else { Ok(()) }
    }

    fn compile(&mut self, expr: &Expr) -> Result<Typed> {
        let (outer_depth, outer_at) = (self.depth, self.at);
        self.at = start_of(expr).unwrap_or(outer_at);
        // Brackets have been counted already, and make no node.
        if !matches!(expr, Expr::Nested(_) | Expr::Identifier(_) | Expr::Value(_)) {
            self.descend()?;
        }
        let typed = self.value(expr)?;
        (self.depth, self.at) = (outer_depth, outer_at);
        Ok(typed)
    }

    fn compile_all<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Result<Vec<Typed>> {
        exprs.into_iter().map(|expr| self.compile(expr)).collect()
    }

    fn unsupported(&self) -> Mistake {
        Mistake::new(self.at, "this is SQL that a check doesn't have")
    }

    fn value(&mut self, expr: &Expr) -> Result<Typed> {
        match expr {
            Expr::Nested(inner) => self.compile(inner),
            Expr::Identifier(name) => self.column(&name.value),
            Expr::CompoundIdentifier(names) => {
                self.column(&names.iter().map(|name| name.value.as_str()).collect::<Vec<_>>().join("."))
            }
            Expr::Value(value) => self.literal(&value.value),
            Expr::TypedString(typed) => self.cast(self.literal(&typed.value.value)?, &typed.data_type),
            Expr::Cast { kind: CastKind::Cast | CastKind::DoubleColon, expr, data_type, format: None } => {
                let value = self.compile(expr)?;
                self.cast(value, data_type)
            }
            Expr::Interval(interval) => self.interval(interval),
            Expr::BinaryOp { .. } => self.chain(expr),
            Expr::UnaryOp { op: sign @ (UnaryOperator::Minus | UnaryOperator::Plus), expr } => {
                self.signed(*sign, expr)
            }
            Expr::Function(call) => self.call(call),
            Expr::Substring { expr, substring_from, substring_for, .. } => {
                self.substring(expr, substring_from.as_deref(), substring_for.as_deref())
            }
            Expr::Trim { expr, trim_where, trim_what, trim_characters } => match trim_characters.as_deref() {
                None => self.trim(expr, *trim_where, trim_what.as_deref()),
                Some([characters]) => self.trim(expr, *trim_where, Some(characters)),
                Some(_) => Err(self.unsupported()),
            },
            Expr::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())
            }
            _ => Ok(Typed::test(self.predicate(expr)?, self.at)),
        }
    }

    fn predicate(&mut self, expr: &Expr) -> Result<Test> {
        let test = match expr {
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => self.compile(expr)?.into_test()?,
            Expr::IsNull(value) | Expr::IsNotNull(value) => Test::IsNull(self.compile(value)?.node),
            Expr::IsTrue(value) | Expr::IsNotTrue(value) | Expr::IsFalse(value) | Expr::IsNotFalse(value) => {
                let truth = Value::Boolean(matches!(expr, Expr::IsTrue(_) | Expr::IsNotTrue(_)));
                Test::IsNotDistinct(self.compile(value)?.expect(Kind::Boolean)?, Node::Constant(truth))
            }
            Expr::IsDistinctFrom(one, other) | Expr::IsNotDistinctFrom(one, other) => {
                let ([one, other], _) = unified([self.compile(one)?, self.compile(other)?])?;
                Test::IsNotDistinct(one, other)
            }
            Expr::Between { expr, low, high, .. } => {
                let ([value, low, high], _) =
                    unified([self.compile(expr)?, self.compile(low)?, self.compile(high)?])?;
                Test::Between { value, low, high }
            }
            Expr::In { expr, target: InTarget::List(list), global: false, .. } => {
                let (mut nodes, _) = unify(self.compile_all(std::iter::once(&**expr).chain(list))?)?;
                Test::In(nodes.remove(0), nodes)
            }
            Expr::Like { any: false, expr, pattern, escape_char, .. } => {
                self.like(expr, pattern, escape_char.as_deref(), |text| text)?
            }
            Expr::ILike { any: false, expr, pattern, escape_char: None, .. } => {
                self.like(expr, pattern, None, lowered)?
            }
            _ => return Err(self.unsupported()),
        };
        let is_negated = match expr {
            Expr::Between { negated, .. }
            | Expr::In { negated, .. }
            | Expr::Like { negated, .. }
            | Expr::ILike { negated, .. } => *negated,
            Expr::IsNull(_) | Expr::IsTrue(_) | Expr::IsFalse(_) | Expr::IsNotDistinctFrom(..) => false,
            _ => true,
        };
        Ok(if is_negated { Test::Not(test.into()) } else { test })
    }

    fn column(&mut self, name: &str) -> Result<Typed> {
        let at = self.at;
        let (column, cell) = self.scope.find(name).map_err(|why| Mistake::new(at, why))?;
        Ok(Typed { node: Node::Cell(cell, column.kind), kind: column.kind.into(), at })
    }

    fn literal(&self, literal: &ast::Value) -> Result<Typed> {
        let (value, kind) = match literal {
            ast::Value::Number(digits, false) => return Typed::read(digits, Kind::Number, self.at),
            ast::Value::SingleQuotedString(text) | ast::Value::EscapedStringLiteral(text) => {
                (Value::Text(text.clone().into()), Kind::Quoted)
            }
            ast::Value::Boolean(truth) => (Value::Boolean(*truth), Kind::Boolean),
            ast::Value::Null => (Value::Null, Kind::Null),
            _ => return Err(self.unsupported()),
        };
        Ok(Typed::constant(value, kind, self.at))
    }

    /// Only quoted text can be given a type.
    fn cast(&self, value: Typed, to: &DataType) -> Result<Typed> {
        let kind = match to {
            DataType::Date if value.quoted().is_some() => Kind::Date,
            DataType::Time(None, TimezoneInfo::None) if value.quoted().is_some() => Kind::Time,
            DataType::Timestamp(None, _) if value.quoted().is_some() => Kind::Timestamp,
            _ => {
                return Err(Mistake::new(
                    self.at,
                    "a check has no casts; a column has the type that it is declared with",
                ));
            }
        };
        Ok(Typed { node: value.expect(kind)?, kind, at: self.at })
    }

    fn interval(&self, interval: &ast::Interval) -> Result<Typed> {
        let read = || {
            let ast::Interval {
                value,
                leading_field,
                leading_precision: None,
                last_field: None,
                fractional_seconds_precision: None,
            } = interval
            else {
                return None;
            };
            let Expr::Value(value) = &**value else { return None };
            let (ast::Value::SingleQuotedString(text) | ast::Value::Number(text, _)) = &value.value else {
                return None;
            };
            let unit = leading_field.as_ref().map(ToString::to_string).unwrap_or_default();
            Interval::parse(&format!("{text} {unit}"))
        };
        let why = "an interval is whole years, months, weeks, days, hours, minutes or seconds, such as '1 month 3 days'";
        let interval = read().ok_or_else(|| Mistake::new(self.at, why))?;
        Ok(Typed::constant(Value::Number(1.into()), Kind::Interval(interval), self.at))
    }

    fn signed(&mut self, sign: UnaryOperator, expr: &Expr) -> Result<Typed> {
        let value = self.compile(expr)?;
        let kind = if let Kind::Interval(_) = value.kind { value.kind } else { Kind::Number };
        let node = value.expect(kind)?;
        Ok(Typed { node: if sign == UnaryOperator::Minus { negated(node) } else { node }, kind, at: self.at })
    }

    /// `prepare` is done to the text and to the pattern.
    fn like(
        &mut self,
        text: &Expr,
        pattern: &Expr,
        escape: Option<&Expr>,
        prepare: fn(Node) -> Node,
    ) -> Result<Test> {
        let text = prepare(self.compile(text)?.expect(Kind::Text)?);
        let pattern = self.compile(pattern)?;
        let at = pattern.at;
        let escape = match escape {
            Some(escape) => self.escape(escape)?,
            None => Some('\\'),
        };
        match prepare(pattern.expect(Kind::Text)?) {
            Node::Constant(Value::Text(pattern)) => match Pattern::new(&pattern, escape) {
                Ok(pattern) => Ok(Test::Like(text, pattern)),
                Err(_) => {
                    Err(Mistake::new(at, "this pattern ends in its escape character; write that twice"))
                }
            },
            pattern => Ok(Test::LikeValue { text, pattern, escape }),
        }
    }

    fn escape(&mut self, expr: &Expr) -> Result<Option<char>> {
        let escape = self.compile(expr)?;
        match escape.quoted() {
            Some(text) if text.chars().count() <= 1 => Ok(text.chars().next()),
            _ => Err(Mistake::new(escape.at, "an escape is one character in quotes, or '' for none")),
        }
    }

    fn case(
        &mut self,
        subject: Option<&Expr>,
        branches: &[CaseWhen],
        otherwise: Option<&Expr>,
    ) -> Result<Typed> {
        let mut compared = vec![match subject {
            Some(subject) => self.compile(subject)?,
            None => Typed::constant(Value::Boolean(true), Kind::Boolean, self.at),
        }];
        compared.extend(self.compile_all(branches.iter().map(|branch| &branch.condition))?);
        let (mut whens, _) = unify(compared)?;
        let subject = whens.remove(0);

        let results = self.compile_all(branches.iter().map(|branch| &branch.result).chain(otherwise))?;
        let (mut thens, kind) = unify(results)?;
        let otherwise = thens.split_off(whens.len()).pop().unwrap_or(Node::Constant(Value::Null));
        let case = Case { subject, branches: whens.into_iter().zip(thens).collect(), otherwise };
        Ok(Typed { node: Node::Case(case.into()), kind, at: self.at })
    }
}
