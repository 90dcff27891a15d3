//! The columns of a job's output, and which of them a name in the input means.

use std::collections::{HashMap, HashSet};

use crate::Declared;

/// A name as it is compared: without case and surrounding space.
pub fn fold(name: &str) -> String {
    name.trim().to_lowercase()
}

/// What a table's column holds, as far as that decides how its values are read.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Storage {
    Bytes,
    Date,
    Time,
    /// A time as clocks show it, with no zone.
    DateTime,
    Instant,
    #[default]
    Other,
}

#[derive(Debug, Default)]
pub struct Shape {
    /// In the output's order, as it writes them. A column's place here is its slot.
    pub names: Vec<String>,
    /// What the output calls them.
    pub labels: Vec<String>,
    /// What each holds, if the output is a table.
    pub storage: Vec<Storage>,
    /// A field that is none of these is left out, and is no fault.
    pub drops_others: bool,
    /// The writer takes these columns and no other. Otherwise they are just the declared ones.
    pub is_fixed: bool,
    exact: HashMap<String, usize>,
    folded: HashMap<String, usize>,
    /// The JSON objects that declared dotted columns reach into.
    parents: HashSet<String>,
    /// The slots of the columns' other names, folded.
    aliases: HashMap<String, usize>,
    /// The texts that mean null in a slot, in place of the reader's.
    null_values: HashMap<usize, Vec<String>>,
}

impl Shape {
    pub fn new(names: Vec<String>, declared: &[Declared], is_fixed: bool) -> Self {
        let slots = || names.iter().enumerate().rev();
        let parents = declared
            .iter()
            .flat_map(|Declared { name, .. }| name.match_indices('.').map(|(dot, _)| fold(&name[..dot])));
        let mut shape = Self {
            exact: slots().map(|(slot, name)| (name.clone(), slot)).collect(),
            folded: slots().map(|(slot, name)| (fold(name), slot)).collect(),
            parents: parents.collect(),
            labels: names.clone(),
            names,
            is_fixed,
            ..Self::default()
        };
        for column in declared.iter().filter(|column| !column.from.is_empty() || column.null_values.is_some())
        {
            let Some(slot) = shape.find(&column.name, 0) else { continue };
            shape.aliases.extend(column.from.iter().map(|alias| (fold(alias), slot)));
            shape.null_values.extend(column.null_values.clone().map(|nulls| (slot, nulls)));
        }
        shape
    }

    /// The shape of these columns and no other.
    fn exactly(names: Vec<String>, declared: &[Declared]) -> Self {
        let is_fixed = true;
        Self::new(names, declared, is_fixed)
    }

    /// The shape of just the declared columns, in their order.
    pub fn projected(declared: &[Declared]) -> Self {
        Self { drops_others: true, ..Self::exactly(Declared::names(declared), declared) }
    }

    /// The shape for a writer that takes any columns.
    pub fn open(declared: &[Declared]) -> Self {
        let is_fixed = false;
        Self::new(Declared::names(declared), declared, is_fixed)
    }

    /// The shape that the first header or record fixes. A declared column that it lacks goes after the one
    /// declared before it.
    pub fn fixed(found: &[String], declared: &[Declared]) -> Self {
        let open = Self::open(declared);
        let declared_names = &open.names;
        let mut seen = HashSet::new();
        let mut present = Vec::new();
        for name in found {
            let as_declared = open.find(name, 0).map_or(name, |slot| &declared_names[slot]);
            if seen.insert(as_declared) {
                present.push(as_declared);
            }
        }
        let lacking_from =
            |slot: usize| declared_names[slot..].iter().take_while(|name| !seen.contains(name));

        let mut names: Vec<String> = lacking_from(0).cloned().collect();
        for name in present {
            names.push(name.clone());
            if let Some(&slot) = open.exact.get(name) {
                names.extend(lacking_from(slot + 1).cloned());
            }
        }
        Self::exactly(names, declared)
    }

    /// The slot of `name`. `guess` is tried first.
    #[inline]
    pub fn find(&self, name: &str, guess: usize) -> Option<usize> {
        if self.names.get(guess).is_some_and(|known| known == name) {
            return Some(guess);
        }
        if let Some(&slot) = self.exact.get(name) {
            return Some(slot);
        }
        let is_folded = name.bytes().all(|byte| byte.is_ascii_graphic() && !byte.is_ascii_uppercase());
        let slot = if is_folded { self.folded.get(name) } else { self.folded.get(&fold(name)) };
        slot.copied()
    }

    /// The slot of the column that has `name` among its other names.
    #[inline]
    pub fn find_alias(&self, name: &str) -> Option<usize> {
        if self.aliases.is_empty() { None } else { self.aliases.get(&fold(name)).copied() }
    }

    /// The texts that mean null in `slot`, if its column has its own.
    #[inline]
    pub fn null_values(&self, slot: Option<usize>) -> Option<&[String]> {
        self.null_values.get(&slot?).map(Vec::as_slice)
    }

    #[inline]
    pub fn has_null_values(&self) -> bool {
        !self.null_values.is_empty()
    }

    #[inline]
    pub fn is_parent(&self, name: &str) -> bool {
        !self.parents.is_empty() && self.parents.contains(&fold(name))
    }
}
