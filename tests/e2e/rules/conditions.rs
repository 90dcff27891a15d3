//! Makes random rows, and random conditions on them that PostgreSQL takes too.
//!
//! PostgreSQL works constants out before any row, and tries the constants of a list first. Either would hide or move a
//! division by zero, so each comparison starts with a column, and a list has no division.

use fastrand::Rng;

/// Each column's name, its type here, and its type in PostgreSQL, where `/` on integers would drop the fraction.
pub const COLUMNS: [(&str, &str, &str); 11] = [
    ("n", "int", "numeric"),
    ("big", "bigint", "numeric"),
    ("price", "decimal(10,2)", "numeric"),
    ("long", "decimal", "numeric"),
    ("s", "text", "text"),
    ("t", "varchar(20)", "text"),
    ("flag", "boolean", "boolean"),
    ("day", "date", "date"),
    ("seen", "timestamp", "timestamp"),
    ("sent", "timestamp", "timestamptz"),
    ("clock", "time", "time"),
];

const WHOLES: [&str; 8] = ["0", "1", "2", "3", "7", "10", "-1", "-4"];
const FRACTIONS: [&str; 9] = ["0.00", "1.00", "0.5", "2.50", "-2.5", "0.05", "10.10", "-0.01", "12345.67"];
const BIG: [&str; 5] = ["9223372036854775807", "-9223372036854775808", "4000000000", "0", "2"];
const LONG: [&str; 5] =
    ["0.1", "3", "0.30000000000000000000000000001", "-99999999999999999999999999999999999999999.5", "1e-40"];
const TEXTS: [&str; 16] = [
    "", "a", "A", "ab", "aab", "b a", " a ", "a%", "a_b", "a\\b", "é", "Straße", "王芳", "it's", "x,\"y\"",
    "😀z",
];
const PATTERNS: [&str; 14] =
    ["%", "", "a%", "%a", "%a%", "_", "__", "a_b", "a\\_b", "a\\%", "%a%b%", "_%_", "%_b%", "王_"];
const DAYS: [&str; 7] =
    ["2024-01-31", "2024-02-29", "2024-03-01", "2024-03-31", "2023-02-28", "1969-12-31", "2025-02-28"];
const CLOCKS: [&str; 5] = ["00:00:00", "00:00:00.5", "09:30:00", "09:30:00.000001", "23:59:59"];
const OFFSETS: [&str; 4] = ["Z", "+00:00", "+09:30", "-05:00"];
const INTERVALS: [&str; 8] = [
    "'1 day'",
    "'1 month'",
    "'1 year'",
    "'-1 month 2 days'",
    "'36 hours'",
    "'2' day",
    "'1 week'",
    "'570 minutes'",
];
const COMPARISONS: [&str; 7] = ["=", "<>", "!=", "<", "<=", ">", ">="];

#[derive(Clone, Copy)]
enum Type {
    Number,
    Text,
    /// A date, or a timestamp with no offset.
    Local,
    Instant,
    Clock,
}

pub struct Maker {
    rng: Rng,
    may_divide: bool,
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

impl Maker {
    pub fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), may_divide: true }
    }

    fn pick(&mut self, choices: &[&str]) -> String {
        choices[self.rng.usize(..choices.len())].into()
    }

    fn timestamp(&mut self) -> String {
        format!("{} {}", self.pick(&DAYS), self.pick(&CLOCKS))
    }

    fn instant(&mut self) -> String {
        self.timestamp() + &self.pick(&OFFSETS)
    }

    /// A value for each of `COLUMNS`, of which about a sixth are null.
    pub fn row(&mut self) -> Vec<Option<String>> {
        let values = [
            self.pick(&WHOLES),
            self.pick(&BIG),
            self.pick(&FRACTIONS),
            self.pick(&LONG),
            self.pick(&TEXTS),
            self.pick(&TEXTS),
            self.pick(&["true", "false"]),
            self.pick(&DAYS),
            self.timestamp(),
            self.instant(),
            self.pick(&CLOCKS),
        ];
        values.into_iter().map(|value| (self.rng.u8(..6) > 0).then_some(value)).collect()
    }

    /// Brackets are left out at random, so that the two parsers must agree on what binds tighter.
    pub fn condition(&mut self, depth: u8) -> String {
        let Some(below) = depth.checked_sub(1) else { return self.predicate(0) };
        match self.rng.u8(..12) {
            0 | 1 => format!("{} and {}", self.condition(below), self.condition(below)),
            2 | 3 => format!("{} or {}", self.condition(below), self.condition(below)),
            4 => format!("not {}", self.condition(below)),
            5 => format!("({})", self.condition(below)),
            6 => format!(
                "({}) {}",
                self.condition(below),
                self.pick(&["is true", "is not false", "is null", "= flag"])
            ),
            7 => format!("case when {} then {} end", self.condition(below), self.condition(below)),
            _ => self.predicate(below),
        }
    }

    fn predicate(&mut self, depth: u8) -> String {
        use Type::*;
        let kind = [Number, Number, Number, Text, Text, Local, Local, Instant, Clock][self.rng.usize(..9)];
        let not = self.pick(&["", "not "]);
        match self.rng.u8(..12) {
            0 => self.pick(&["flag", "flag = true", "flag is not true", "coalesce(flag, false)"]),
            1 => format!("{} is {not}null", self.value(kind, depth)),
            2 => format!(
                "{} {not}between {} and {}",
                self.value(kind, depth),
                self.operand(kind, depth),
                self.operand(kind, depth)
            ),
            3 => {
                let may_divide = std::mem::replace(&mut self.may_divide, false);
                let last = if self.rng.u8(..4) == 0 { "null".into() } else { self.operand(kind, 0) };
                let listed =
                    format!("{} {not}in ({}, {last})", self.value(kind, depth), self.operand(kind, depth));
                self.may_divide = may_divide;
                listed
            }
            4 => format!(
                "{} {not}{} {}",
                self.value(Text, depth),
                self.pick(&["like", "like", "ilike"]),
                quoted(&self.pick(&PATTERNS))
            ),
            5 => format!(
                "{} {not}like {}",
                self.value(Text, depth),
                self.pick(&["t", "'a!%' escape '!'", "'a\\b' escape ''"])
            ),
            6 => format!("{} is {not}distinct from {}", self.value(kind, depth), self.operand(kind, depth)),
            _ => format!(
                "{} {} {}",
                self.value(kind, depth),
                self.pick(&COMPARISONS),
                self.operand(kind, depth)
            ),
        }
    }

    fn operand(&mut self, kind: Type, depth: u8) -> String {
        if self.rng.bool() {
            return self.value(kind, depth);
        }
        match kind {
            Type::Number if self.rng.bool() => self.pick(&WHOLES),
            Type::Number => self.pick(&FRACTIONS),
            Type::Text => quoted(&self.pick(&TEXTS)),
            Type::Local if self.rng.bool() => self.pick(&["", "date "]) + &quoted(&self.pick(&DAYS)),
            Type::Local => format!("timestamp {}", quoted(&self.timestamp())),
            Type::Instant => quoted(&self.instant()),
            Type::Clock => quoted(&self.pick(&CLOCKS)),
        }
    }

    /// It starts with a column.
    fn value(&mut self, kind: Type, depth: u8) -> String {
        let Some(below) = depth.checked_sub(1) else {
            return self.pick(match kind {
                Type::Number => &["n", "n", "price", "price", "big", "long"],
                Type::Text => &["s", "T"],
                Type::Local => &["\"day\"", "seen"],
                Type::Instant => &["sent"],
                Type::Clock => &["clock"],
            });
        };
        match (self.rng.u8(..12), kind) {
            (0, _) => format!("coalesce({}, {})", self.value(kind, below), self.operand(kind, below)),
            (1, _) => format!(
                "case when {} then {} else {} end",
                self.condition(below),
                self.value(kind, below),
                self.operand(kind, below)
            ),
            (2, _) => format!("case n when 1 then {} when price then null end", self.value(kind, below)),
            (3, _) => format!("nullif({}, {})", self.value(kind, below), self.operand(kind, below)),
            (_, Type::Number) => self.number(below),
            (_, Type::Text) => self.text(below),
            (4, Type::Local) => {
                format!("\"day\" {} {}", self.pick(&["+", "-"]), self.pick(&["1", "30", "length(s)"]))
            }
            (_, Type::Local) => format!(
                "{} {} interval {}",
                self.value(kind, below),
                self.pick(&["+", "-"]),
                self.pick(&INTERVALS)
            ),
            (_, Type::Instant) => format!("{} - length(s) * interval '570 minutes'", self.value(kind, below)),
            (_, Type::Clock) => self.value(kind, 0),
        }
    }

    fn number(&mut self, depth: u8) -> String {
        let (one, other) = (self.value(Type::Number, depth), self.operand(Type::Number, depth));
        match self.rng.u8(..if self.may_divide { 13 } else { 10 }) {
            0 => format!("{one} + {other}"),
            1 => format!("{one} - {other}"),
            2 => format!("{one} * {other}"),
            3 => format!("({one} + {other}) * {}", self.operand(Type::Number, depth)),
            4 => format!("- {one}"),
            5 => format!("abs({one})"),
            6 => format!("round({one})"),
            7 => format!("round({one}, {})", self.pick(&["1", "2", "-1", "30"])),
            8 => format!("length({}) * 1.0", self.value(Type::Text, depth)),
            9 => format!("(\"day\" - date {}) * 1.0", quoted(&self.pick(&DAYS))),
            10 => format!("{one} % {}", self.value(Type::Number, 0)),
            // The two keep different numbers of a quotient's digits.
            _ => format!(
                "round({} / {}, 8)",
                self.pick(&["n", "price"]),
                self.pick(&["n", "price", "3", "0.7"])
            ),
        }
    }

    fn text(&mut self, depth: u8) -> String {
        let text = self.value(Type::Text, depth);
        let (start, length) = (self.pick(&WHOLES), self.pick(&["0", "1", "2", "length(t)", "length(t) - 1"]));
        let length = if self.may_divide { length } else { "2".into() };
        match self.rng.u8(..8) {
            0 => format!("lower({text})"),
            1 => format!("upper({text})"),
            2 => format!("trim({text})"),
            3 => format!("trim({} 'a ' from {text})", self.pick(&["leading", "trailing", "both"])),
            4 => format!("substring({text} from {start})"),
            5 => format!("substring({text} for 2)"),
            6 => format!("substring({text} from {start} for {length})"),
            _ => format!("substring({text}, {start}, {length})"),
        }
    }
}
