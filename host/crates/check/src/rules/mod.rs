//! Rules that a record can break although each of its values fits: conditions, unique keys and references.
//!
//! A record alone can't show that its key is a duplicate or unknown. The keys come out in the [`Findings`], and whoever
//! has the other keys hands the [`KeyFault`]s back, for a second verdict on those records.

mod checker;
mod key;
mod reference;

use std::collections::HashMap;

use dirtygate_record::error::{Error, Result};
use dirtygate_record::fold;
use dirtygate_record::section::nearest;

pub(crate) use self::checker::RuleChecker;
pub use self::checker::{Findings, KeyFault, Warning};
pub use self::key::{Key, KeyColumn, Keys, is_padded, join_key, split_key};
pub use self::reference::{BadKey, KeyReader};
use crate::condition::{Condition, Scope};
use crate::{Column, Type, Validator};

/// A message quotes this much of a condition.
const SHOWN_CHARS: usize = 200;

/// What becomes of a record that breaks a rule.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Severity {
    #[default]
    Dirty,
    /// It is written, and counted.
    Warn,
}

/// What a rule asks of a record.
#[derive(Clone, Debug, PartialEq)]
pub enum Demand {
    /// A condition in SQL.
    Check(String),
    Unique(Vec<String>),
    References {
        columns: Vec<String>,
        /// What has the keys, for messages.
        source: String,
    },
}

/// A rule as it was written down.
#[derive(Clone, Debug)]
pub struct Definition {
    pub name: String,
    pub severity: Severity,
    pub demand: Demand,
}

pub struct Rule {
    pub name: String,
    pub severity: Severity,
    pub demand: Demand,
    /// Its columns, by their places among those of all the rules.
    cells: Vec<usize>,
    condition: Option<Condition>,
    /// The condition on one line.
    shown: String,
}

impl Rule {
    pub fn is_unique(&self) -> bool {
        matches!(self.demand, Demand::Unique(_))
    }
}

/// Compiled rules, each known by its index. Threads can share them.
#[derive(Default)]
pub struct Rules {
    rules: Vec<Rule>,
    /// Those that any rule names. A record's cells are in this order.
    columns: Vec<Column>,
    /// By a column's place among the declared ones.
    cells: HashMap<usize, usize>,
}

/// Finds the columns of one rule.
struct Binder<'a> {
    rules: &'a mut Rules,
    validator: &'a Validator,
    cells: Vec<usize>,
}

impl Scope for Binder<'_> {
    fn find(&mut self, name: &str) -> std::result::Result<(&Column, usize), String> {
        let declared = self.validator.columns();
        let Some(place) = self.validator.open_shape().find(name, 0) else {
            return Err(not_declared(name, declared));
        };
        let column = &declared[place];
        if column.output_format.is_some() && !column.kind.is_moment() && !column.kind.is_text() {
            return Err(format!(
                "\"{name}\" has an output-format, so a rule needs it declared as a date or a time"
            ));
        }
        let Rules { columns, cells, .. } = self.rules;
        let cell = *cells.entry(place).or_insert_with(|| {
            columns.push(column.clone());
            columns.len() - 1
        });
        if !self.cells.contains(&cell) {
            self.cells.push(cell);
        }
        Ok((column, cell))
    }
}

impl Binder<'_> {
    fn bind_key(&mut self, names: &[String]) -> std::result::Result<(), String> {
        for name in names {
            if self.find(name)?.0.kind == Type::Json {
                return Err(format!("\"{name}\" is JSON, which can't be a key; declare a column inside it"));
            }
        }
        match self.cells.len() {
            0 => Err("it names no column".into()),
            count if count < names.len() => Err("it names a column twice".into()),
            _ => Ok(()),
        }
    }
}

fn not_declared(name: &str, declared: &[Column]) -> String {
    let names = || declared.iter().map(|column| column.name.as_str());
    let starts_with_it =
        |other: &&str| other.split([' ', '-']).next().is_some_and(|word| fold(word) == fold(name));
    let hint = match (names().find(starts_with_it), nearest(name, names())) {
        (Some(longer), _) => format!("put a name such as \"{longer}\" in double quotes"),
        (None, Some(near)) if name.chars().count() > 2 => format!("did you mean \"{near}\"?"),
        _ => "add it to [columns], or put text in single quotes".into(),
    };
    format!("no column \"{name}\" is declared; {hint}")
}

fn on_one_line(sql: &str) -> String {
    // A comment ends with its line, so that must show.
    let line =
        sql.lines().map(str::trim).collect::<Vec<_>>().join(if sql.contains("--") { " ⏎ " } else { " " });
    match line.char_indices().nth(SHOWN_CHARS) {
        Some((cut, _)) => format!("{}…", &line[..cut]),
        None => line.trim().into(),
    }
}

impl Rules {
    /// Compiles a rule on the columns of `validator`, and returns its index.
    pub fn add(&mut self, definition: Definition, validator: &Validator) -> Result<usize> {
        let Definition { name, severity, demand } = definition;
        let mut binder = Binder { rules: self, validator, cells: Vec::new() };
        let (condition, shown) = match &demand {
            Demand::Check(sql) => {
                let compiled = Condition::compile(sql, &mut binder);
                (
                    Some(compiled.map_err(|why| Error::config(format!("rule \"{name}\", {why}")))?),
                    on_one_line(sql),
                )
            }
            Demand::Unique(columns) | Demand::References { columns, .. } => {
                binder.bind_key(columns).map_err(|why| Error::config(format!("rule \"{name}\": {why}")))?;
                (None, String::new())
            }
        };
        let cells = binder.cells;
        self.rules.push(Rule { name, severity, demand, cells, condition, shown });
        Ok(self.rules.len() - 1)
    }

    pub fn list(&self) -> &[Rule] {
        &self.rules
    }

    pub fn named(&self, name: &str) -> Option<&Rule> {
        self.rules.iter().find(|rule| rule.name == name)
    }

    /// The columns that `rule` names, in its order.
    pub fn columns_of<'r>(&'r self, rule: &'r Rule) -> impl Iterator<Item = &'r Column> {
        rule.cells.iter().map(|&cell| &self.columns[cell])
    }
}
