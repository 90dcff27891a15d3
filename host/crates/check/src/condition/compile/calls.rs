//! Compiles the calls of functions.

use sqlparser::ast::{self, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, TrimWhereField};

use dirtygate_record::section::nearest;

use super::typed::{Kind, Typed, unified, unify};
use super::{Compiler, Result};
use crate::condition::evaluate::Node;
use crate::condition::function::{Ends, Function};
use crate::condition::parse::Mistake;
use crate::condition::value::Value;

const NAMES: [&str; 10] =
    ["abs", "coalesce", "current_date", "length", "lower", "nullif", "round", "substring", "trim", "upper"];

/// The arguments of a call that has nothing else, such as `distinct` or `over`.
fn plain_arguments(call: &ast::Function) -> Option<Vec<&Expr>> {
    let is_plain = call.filter.is_none()
        && call.over.is_none()
        && call.null_treatment.is_none()
        && call.within_group.is_empty()
        && call.parameters == FunctionArguments::None;
    match &call.args {
        FunctionArguments::None if is_plain => Some(Vec::new()),
        FunctionArguments::List(list)
            if is_plain && list.duplicate_treatment.is_none() && list.clauses.is_empty() =>
        {
            let arguments = list.args.iter().map(|argument| match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
                _ => None,
            });
            arguments.collect()
        }
        _ => None,
    }
}

impl Compiler<'_> {
    pub(super) fn call(&mut self, call: &ast::Function) -> Result<Typed> {
        let at = self.at;
        let name = call.name.to_string().to_lowercase();
        // The parser takes a few bare words for calls, and `user` is a likely name of a column.
        if call.args == FunctionArguments::None && self.scope.find(&name).is_ok() {
            return self.column(&name);
        }
        let arguments = plain_arguments(call).ok_or_else(|| self.unsupported())?;
        match (name.as_str(), &arguments[..]) {
            ("current_date", []) => Ok(Typed { node: Node::CurrentDate, kind: Kind::Date, at }),
            ("length" | "char_length", [_]) => {
                self.strict(Function::Length, &arguments, &[Kind::Text], Kind::Number)
            }
            ("lower", [_]) => self.strict(Function::Lower, &arguments, &[Kind::Text], Kind::Text),
            ("upper", [_]) => self.strict(Function::Upper, &arguments, &[Kind::Text], Kind::Text),
            ("abs", [_]) => self.strict(Function::Abs, &arguments, &[Kind::Number], Kind::Number),
            ("round", [_] | [_, _]) => {
                self.strict(Function::Round, &arguments, &[Kind::Number; 2], Kind::Number)
            }
            ("coalesce", [_, ..]) => {
                let (nodes, kind) = unify(self.compile_all(arguments)?)?;
                Ok(Typed { node: Node::Coalesce(nodes), kind, at })
            }
            ("nullif", [value, unwanted]) => {
                let (nodes, kind) = unified([self.compile(value)?, self.compile(unwanted)?])?;
                Ok(Typed { node: Node::NullIf(nodes.into()), kind, at })
            }
            _ if NAMES.contains(&name.as_str()) => {
                Err(Mistake::new(at, format!("{name} doesn't take {} arguments", arguments.len())))
            }
            _ => {
                let hint = match nearest(&name, NAMES) {
                    Some(near) => format!(" (did you mean {near}?)"),
                    None => format!("; the functions are {}", NAMES.join(", ")),
                };
                Err(Mistake::new(at, format!("there is no function {name}{hint}")))
            }
        }
    }

    /// A call whose `arguments` must be of the types that it `takes`.
    fn strict(
        &mut self,
        function: Function,
        arguments: &[&Expr],
        takes: &[Kind],
        gives: Kind,
    ) -> Result<Typed> {
        let at = self.at;
        let mut nodes = Vec::new();
        for (argument, &kind) in arguments.iter().zip(takes) {
            nodes.push(self.compile(argument)?.expect(kind)?);
        }
        Ok(Typed { node: Node::Call(function, nodes), kind: gives, at })
    }

    pub(super) fn substring(
        &mut self,
        text: &Expr,
        start: Option<&Expr>,
        length: Option<&Expr>,
    ) -> Result<Typed> {
        if start.is_none() && length.is_none() {
            return Err(Mistake::new(self.at, "substring needs a start, as in substring(code, 1, 3)"));
        }
        let first = Expr::value(ast::Value::Number("1".into(), false));
        let mut arguments = vec![text, start.unwrap_or(&first)];
        arguments.extend(length);
        self.strict(Function::Substring, &arguments, &[Kind::Text, Kind::Number, Kind::Number], Kind::Text)
    }

    pub(super) fn trim(
        &mut self,
        text: &Expr,
        ends: Option<TrimWhereField>,
        characters: Option<&Expr>,
    ) -> Result<Typed> {
        let at = self.at;
        let ends = match ends {
            Some(TrimWhereField::Leading) => Ends::Leading,
            Some(TrimWhereField::Trailing) => Ends::Trailing,
            Some(TrimWhereField::Both) | None => Ends::Both,
        };
        let characters = match characters {
            Some(characters) => self.compile(characters)?.expect(Kind::Text)?,
            None => Node::Constant(Value::Text(" ".into())),
        };
        let text = self.compile(text)?.expect(Kind::Text)?;
        Ok(Typed { node: Node::Call(Function::Trim(ends), vec![text, characters]), kind: Kind::Text, at })
    }
}
