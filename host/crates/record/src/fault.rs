//! What is wrong with a record, and how much of that may be shown.

use std::borrow::Cow;
use std::fmt;

/// What stands in for a masked value.
pub const HIDDEN: &str = "***";
/// A message quotes this much of a value.
const SHOWN_CHARS: usize = 80;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    Type,
    Range,
    Length,
    Null,
    Pattern,
    OneOf,
    Ambiguous,
    Columns,
    Quote,
    Encoding,
    Syntax,
    TooLarge,
    Rule,
    Duplicate,
    Reference,
    Refused,
    External,
}

impl Code {
    /// Whether a fault whose code has this `name` is of a rule.
    #[inline]
    pub fn is_of_rule(name: &str) -> bool {
        [Self::Rule, Self::Duplicate, Self::Reference].iter().any(|code| code.name() == name)
    }

    #[inline]
    pub fn name(self) -> &'static str {
        match self {
            Self::Type => "type",
            Self::Range => "range",
            Self::Length => "length",
            Self::Null => "null",
            Self::Pattern => "pattern",
            Self::OneOf => "one-of",
            Self::Ambiguous => "ambiguous",
            Self::Columns => "columns",
            Self::Quote => "quote",
            Self::Encoding => "encoding",
            Self::Syntax => "syntax",
            Self::TooLarge => "too-large",
            Self::Rule => "rule",
            Self::Duplicate => "duplicate",
            Self::Reference => "reference",
            Self::Refused => "refused",
            Self::External => "external",
        }
    }
}

/// Where a column's values are hidden.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mask {
    #[default]
    None,
    Logs,
    All,
}

/// One thing that is wrong with a record.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault<'a> {
    pub code: Code,
    pub field: Option<Cow<'a, str>>,
    /// The value at fault, which is kept apart from `why` so that it can be masked.
    pub value: Option<(Cow<'a, str>, Mask)>,
    /// With a value, this finishes the sentence that starts with it.
    pub why: Cow<'a, str>,
    /// Another's words, which may quote any value. They replace `why` where the mask allows.
    pub unmasked: Option<(&'a str, Mask)>,
    /// With a rule, `why` finishes the sentence that starts with its values.
    pub rule: Option<Box<Broken<'a>>>,
}

/// A rule that a record breaks, and the values that break it.
#[derive(Clone, Debug, PartialEq)]
pub struct Broken<'a> {
    pub name: &'a str,
    pub values: Vec<BrokenValue<'a>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct BrokenValue<'a> {
    pub column: &'a str,
    /// `None` for null.
    pub value: Option<Cow<'a, str>>,
    pub mask: Mask,
}

impl Broken<'_> {
    fn describe(&self, hidden_from: Mask, out: &mut String) {
        out.extend(["rule \"", self.name, "\": "]);
        for (at, BrokenValue { column, value, mask }) in self.values.iter().enumerate() {
            out.extend([if at == 0 { "" } else { "and " }, column, " = "]);
            match value {
                None => out.push_str("null "),
                Some(_) if *mask >= hidden_from => out.extend([HIDDEN, " "]),
                Some(value) => push_quoted(value, out),
            }
        }
    }
}

impl<'a> Fault<'a> {
    /// A fault of the record as a whole.
    pub fn new(code: Code, why: impl Into<Cow<'a, str>>) -> Self {
        Self { code, field: None, value: None, why: why.into(), unmasked: None, rule: None }
    }

    pub fn in_field(self, field: impl Into<Cow<'a, str>>) -> Self {
        Self { field: Some(field.into()), ..self }
    }

    pub fn rule_name(&self) -> Option<&'a str> {
        self.rule.as_ref().map(|rule| rule.name)
    }

    /// Appends the fault in words, without a value that is masked at `hidden_from` or more.
    pub fn describe(&self, hidden_from: Mask, out: &mut String) {
        if let Some(rule) = &self.rule {
            rule.describe(hidden_from, out);
        } else if let Some(field) = &self.field {
            out.extend(["column \"", field, "\": "]);
        }
        match &self.value {
            Some((_, mask)) if *mask >= hidden_from => out.extend([HIDDEN, " "]),
            Some((value, _)) => push_quoted(value, out),
            None => {}
        }
        match &self.unmasked {
            Some((words, mask)) if *mask < hidden_from => out.push_str(words),
            _ => out.push_str(&self.why),
        }
    }
}

fn push_quoted(value: &str, out: &mut String) {
    if value.len() > SHOWN_CHARS
        && let Some((cut, _)) = value.char_indices().nth(SHOWN_CHARS)
    {
        out.extend(["\"", &value[..cut], "…\" "]);
    } else {
        out.extend(["\"", value, "\" "]);
    }
}

/// As a log may show it.
impl fmt::Display for Fault<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut words = String::new();
        self.describe(Mask::Logs, &mut words);
        f.write_str(&words)
    }
}
