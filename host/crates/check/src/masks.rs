//! What a job's masks cover: a masked column, all that is inside it, and a value of its pattern that has
//! landed in another column. Entries and reports both ask here.

use std::collections::HashMap;

use dirtygate_record::{Fault, Field, HIDDEN, Kind, Mask, fold};

use super::Column;

#[derive(Default)]
pub struct Masks {
    /// Each declared column's own mask, by its folded name. Empty in a job with no mask.
    declared: HashMap<String, Mask>,
    /// For each object that masked columns reach into, the strongest of their masks.
    holders: HashMap<String, Mask>,
    /// The masked columns that have a pattern.
    patterned: Vec<Column>,
}

/// The objects that a dotted name is inside, outermost first.
fn parents(name: &str) -> impl Iterator<Item = &str> {
    name.match_indices('.').map(|(dot, _)| &name[..dot])
}

impl Masks {
    pub fn new(columns: &[Column]) -> Self {
        let mut masks = Self::default();
        for column in columns.iter().filter(|column| column.mask != Mask::None) {
            for parent in parents(&column.name) {
                let mask = masks.holders.entry(fold(parent)).or_default();
                *mask = column.mask.max(*mask);
            }
            if column.has_pattern() {
                masks.patterned.push(column.clone());
            }
        }
        if columns.iter().any(|column| column.mask != Mask::None) {
            masks.declared = columns.iter().map(|column| (fold(&column.name), column.mask)).collect();
        }
        masks
    }

    pub fn is_empty(&self) -> bool {
        self.declared.is_empty()
    }

    /// The mask of the column itself, or of an object that it is inside.
    fn of_name(&self, name: &str) -> Mask {
        let name = fold(name);
        let masks = parents(&name).chain([name.as_str()]).filter_map(|name| self.declared.get(name));
        masks.copied().max().unwrap_or_default()
    }

    /// The mask of the columns whose pattern `text` matches, or a value inside it if it is JSON.
    fn of_text(&self, text: &str) -> Mask {
        let is_nested = text.trim_start().starts_with(['{', '[']);
        let inner =
            || text.split('"').flat_map(|piece| piece.split(['{', '}', '[', ']', ',']).chain([piece]));
        let is_match = |column: &&Column| {
            column.matches_pattern(text)
                || is_nested
                    && inner().any(|piece| column.matches_pattern(piece.trim_start().trim_start_matches(':')))
        };
        self.patterned.iter().filter(is_match).map(|column| column.mask).max().unwrap_or_default()
    }

    /// The strongest mask of anything in `text`, which is all that the field `name` holds.
    pub fn of_value(&self, name: &str, text: &str) -> Mask {
        if self.is_empty() {
            return Mask::None;
        }
        let inside = self.holders.get(&fold(name)).copied().unwrap_or_default();
        self.of_name(name).max(inside).max(self.of_text(text))
    }

    /// The mask that hides `field` whole. The members of an opened object are fields with masks of their own.
    pub fn of_field(&self, field: &Field) -> Mask {
        if field.kind == Kind::Open {
            self.of_name(&field.name)
        } else {
            self.of_value(&field.name, &field.text())
        }
    }

    /// What to call a field whose own name is data, as an undeclared key inside a masked object is.
    pub fn hidden_name(&self, name: &str) -> Option<String> {
        if self.is_empty() || self.declared.contains_key(&fold(name)) {
            return None;
        }
        match parents(name).find(|parent| self.of_name(parent) != Mask::None) {
            Some(parent) => Some(format!("{parent}.{HIDDEN}")),
            None => (self.of_text(name) != Mask::None).then(|| HIDDEN.into()),
        }
    }

    /// Has `fault` say nothing that a mask covers.
    pub fn apply(&self, fault: &mut Fault) {
        for named in fault.rule.iter_mut().flat_map(|rule| &mut rule.values) {
            named.mask =
                self.of_value(named.column, named.value.as_deref().unwrap_or_default()).max(named.mask);
        }
        let Some(name) = &fault.field else { return };
        if let Some((value, mask)) = &mut fault.value {
            *mask = self.of_value(name, value).max(*mask);
        }
        if let Some(hidden) = self.hidden_name(name) {
            fault.field = Some(hidden.into());
        }
    }
}
