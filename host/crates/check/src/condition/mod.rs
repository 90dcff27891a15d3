//! The SQL condition of a `check` rule: parsed and typed once, and then tried on each record.

mod compile;
mod decimal;
mod evaluate;
mod fast_path;
mod function;
mod interval;
mod like;
mod operator;
mod parse;
mod time;
mod value;

use jiff::civil::Date;

use self::evaluate::Test;
pub(crate) use self::fast_path::Small;
pub(crate) use self::time::Time;
pub(crate) use self::value::Failure;
use crate::Column;

/// A record's normalized value in one column, in UTF-8; `None` for null.
pub(crate) type Cell<'a> = Option<&'a [u8]>;

/// What a condition is tried on.
struct Record<'r, 'a> {
    cells: &'r [Cell<'a>],
    today: Date,
}

/// The columns that a condition may name.
pub(crate) trait Scope {
    /// The declared column, and the place of its value among a record's cells. The error says what is wrong with `name`.
    fn find(&mut self, name: &str) -> Result<(&Column, usize), String>;
}

pub(crate) struct Condition(Test);

impl Condition {
    /// The error starts with the place in `sql`.
    pub fn compile(sql: &str, scope: &mut dyn Scope) -> Result<Self, String> {
        let compiled = parse::parse(sql).and_then(|expr| compile::condition(&expr, scope));
        compiled.map(Self).map_err(|mistake| mistake.explain(sql))
    }

    /// As SQL's `CHECK`, it holds unless it is false.
    #[inline(always)]
    pub fn holds(&self, cells: &[Cell], today: Date) -> Result<bool, Failure> {
        Ok(self.0.truth(&Record { cells, today })? != Some(false))
    }
}
