//! What a report may show of one entry. Nothing that is masked gets past this file.

use std::borrow::Cow;

use dirtygate_check::Masks;
use dirtygate_plugin_api::Entry;
use dirtygate_record::{Field, HIDDEN, Kind, Mask, Shape, fold};
use serde::Serialize;

use crate::job::JobRules;
use crate::stored::faults::Fault;

const MAX_CELLS: usize = 40;

/// How much of the data a report has.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Values {
    /// All that isn't masked.
    Shown,
    Hidden,
}

pub(super) fn clip(text: &str, most: usize) -> Cow<'_, str> {
    if text.len() <= most {
        text.into()
    } else {
        format!("{}…", &text[..text.floor_char_boundary(most)]).into()
    }
}

/// What may be shown of the `name` of a field with a fault of this `code`. A key that is no column comes from the data.
pub(super) fn column_name<'a>(
    name: &'a str,
    code: &str,
    declared: &Shape,
    masks: &Masks,
    values: Values,
) -> Cow<'a, str> {
    if values == Values::Hidden && code == "columns" && declared.find(name, 0).is_none() {
        return HIDDEN.into();
    }
    masks.hidden_name(name).map_or(name.into(), Cow::Owned)
}

#[derive(Serialize)]
pub(super) struct Sample {
    pub entry_id: String,
    pub source: String,
    pub record_no: Option<u64>,
    pub line_no: Option<u64>,
    pub error_message: String,
    pub dirty_data: String,
    /// Empty if the record doesn't split.
    #[serde(skip)]
    pub cells: Vec<SampleCell>,
}

pub(super) struct SampleCell {
    pub name: String,
    pub value: String,
    /// It is at fault.
    pub is_bad: bool,
}

impl Sample {
    pub fn place(&self) -> String {
        let source = &self.source;
        match (self.line_no, self.record_no) {
            (Some(line), _) => format!("{source} line {line}"),
            (None, Some(record)) => format!("{source} record {record}"),
            (None, None) => source.clone(),
        }
    }
}

/// An entry with its record's fields, of which there are none if it doesn't split.
pub(super) struct Shown<'a> {
    pub entry: &'a Entry<'a>,
    pub fields: &'a [Field<'a>],
    pub faults: &'a [Fault<'a>],
    /// The declared columns.
    pub shape: &'a Shape,
    pub masks: &'a Masks,
    pub rules: &'a JobRules,
    pub values: Values,
}

impl<'a> Shown<'a> {
    fn hides_something(&self) -> bool {
        self.values == Values::Hidden || !self.masks.is_empty()
    }

    pub fn at_fault(&self, fault: &Fault) -> Option<&'a Field<'a>> {
        self.field(fault.field.as_deref()?)
    }

    fn field(&self, name: &str) -> Option<&'a Field<'a>> {
        let slot = self.shape.find(name, 0);
        self.fields.iter().find(|field| if slot.is_some() { field.slot == slot } else { field.name == name })
    }

    pub fn is_hidden(&self, field: &Field) -> bool {
        self.values == Values::Hidden
            || !self.masks.is_empty() && self.masks.of_value(&field.name, &field.text()) != Mask::None
    }

    /// The name of the column at fault.
    pub fn column(&self, fault: &'a Fault) -> Option<Cow<'a, str>> {
        Some(column_name(fault.field.as_deref()?, &fault.code, self.shape, self.masks, self.values))
    }

    /// What is counted among a group's commonest values.
    pub fn value(&self, fault: &'a Fault) -> Option<Cow<'a, str>> {
        if fault.rule.is_some() && fault.field.is_none() {
            return self.values_of_rule(fault).map(Cow::from);
        }
        match self.at_fault(fault).filter(|field| field.kind != Kind::Null) {
            Some(field) if !self.is_hidden(field) => Some(field.text()),
            None if fault.code == "external" && !self.hides_something() => {
                fault.message.lines().next().map(Cow::from)
            }
            _ => None,
        }
    }

    /// Those of a rule's several columns, unless one is hidden.
    fn values_of_rule(&self, fault: &Fault) -> Option<String> {
        let mut values = Vec::new();
        for field in fault.columns(self.rules).into_iter().map(|name| self.field(name)) {
            match field.filter(|field| field.kind != Kind::Null) {
                Some(field) if self.is_hidden(field) => return None,
                Some(field) => values.push(field.text()),
                None => values.push("null".into()),
            }
        }
        (!values.is_empty() && !self.fields.is_empty()).then(|| values.join(", "))
    }

    /// A rule's message names each column that it shows, whatever the rule has become since.
    fn names_no_hidden_field(&self, message: &str) -> bool {
        let message = message.to_lowercase();
        let mut hidden = self.fields.iter().filter(|field| self.is_hidden(field));
        !self.fields.is_empty()
            && !hidden.any(|field| message.contains(&format!("{} = \"", fold(&field.name))))
    }

    /// Only a message that this program wrote about a value that is shown is known to hold none that isn't.
    fn can_show_message(&self, fault: &'a Fault) -> bool {
        if !self.hides_something() {
            return true;
        }
        if fault.rule.is_some() {
            return self.values == Values::Shown && self.names_no_hidden_field(&fault.message);
        }
        if ["refused", "external"].contains(&&*fault.code) || self.column(fault) != fault.field {
            return false;
        }
        match self.at_fault(fault) {
            Some(field) => !self.is_hidden(field),
            None => fault.field.is_none() || ["null", "columns"].contains(&&*fault.code),
        }
    }

    fn message(&self, fault: &'a Fault) -> Cow<'a, str> {
        if self.can_show_message(fault) {
            return clip(&fault.message, 300);
        }
        match (&fault.rule, self.column(fault)) {
            (Some(rule), _) => format!("rule \"{}\": {HIDDEN} ({})", clip(rule, 120), fault.code).into(),
            (None, Some(column)) => format!("column \"{column}\": {HIDDEN} ({})", fault.code).into(),
            (None, None) => format!("{HIDDEN} ({})", fault.code).into(),
        }
    }

    fn cells(&self) -> Vec<SampleCell> {
        let at_fault = self.faults.iter().flat_map(|fault| fault.columns(self.rules));
        let bad: Vec<&Field> = at_fault.take(2 * MAX_CELLS).filter_map(|name| self.field(name)).collect();
        let fields = self.fields.iter().filter(|field| !matches!(field.kind, Kind::Open | Kind::Close));
        let mut cells = Vec::new();
        for (at, field) in fields.enumerate() {
            let is_bad = bad.iter().any(|bad| std::ptr::eq(*bad, field));
            if (at < MAX_CELLS || is_bad) && cells.len() < 2 * MAX_CELLS {
                let name =
                    self.masks.hidden_name(&field.name).unwrap_or_else(|| clip(&field.name, 60).into());
                let value =
                    if self.is_hidden(field) { HIDDEN.into() } else { clip(&field.text(), 120).into() };
                cells.push(SampleCell { name, value, is_bad });
            }
        }
        cells
    }

    pub fn sample(&self) -> Sample {
        let cells = if self.values == Values::Shown { self.cells() } else { Vec::new() };
        let dirty_data = if !self.hides_something() {
            clip(self.entry.dirty_data, 400).into()
        } else if cells.is_empty() {
            HIDDEN.into()
        } else {
            let values: Vec<&str> = cells.iter().map(|cell| cell.value.as_str()).collect();
            clip(&values.join(","), 400).into()
        };
        let messages: Vec<_> = self.faults.iter().take(MAX_CELLS).map(|fault| self.message(fault)).collect();
        Sample {
            entry_id: clip(self.entry.entry_id, 64).into(),
            source: clip(self.entry.source, 200).into(),
            record_no: self.entry.record_no,
            line_no: self.entry.line_no,
            error_message: messages.join("; "),
            dirty_data,
            cells,
        }
    }
}
