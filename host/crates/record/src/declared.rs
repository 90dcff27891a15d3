//! The declared columns as a reader knows them, and which of a header's names each one is.

use std::collections::HashMap;

use crate::fold;

/// What a job says of a column that bears on finding its values in the input.
#[derive(Clone, Debug, Default)]
pub struct Declared {
    pub name: String,
    /// Its other names in the input.
    pub from: Vec<String>,
    /// A header may lack it.
    pub is_optional: bool,
    /// In place of the reader's.
    pub null_values: Option<Vec<String>>,
    pub is_masked: bool,
}

impl Declared {
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub fn names(columns: &[Self]) -> Vec<String> {
        columns.iter().map(|column| column.name.clone()).collect()
    }

    /// Its own name, and then the others.
    pub fn spellings(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.name).chain(&self.from)
    }
}

/// A name without its case, spaces, `_` and `-`.
fn loosen(name: &str) -> String {
    fold(name).replace(|character: char| character.is_whitespace() || "_-".contains(character), "")
}

/// Where the declared columns are among a header's names.
pub struct Matches {
    /// For each name, the declared column that it is.
    pub columns: Vec<Option<usize>>,
    /// For each declared column, whether the header has it.
    pub found: Vec<bool>,
    /// A declared column that two of the names could be, and their places.
    pub conflict: Option<(usize, [usize; 2])>,
}

impl Matches {
    /// A name that is spelt as declared goes before one that differs in spaces, `_` and `-`.
    pub fn find(names: &[String], declared: &[Declared]) -> Self {
        let mut matches =
            Self { columns: vec![None; names.len()], found: vec![false; declared.len()], conflict: None };
        matches.add(names, declared, fold);
        if matches.found.contains(&false) {
            matches.add(names, declared, loosen);
        }
        matches
    }

    /// Matches the names and the columns that are left, by their `key`.
    fn add(&mut self, names: &[String], declared: &[Declared], key: fn(&str) -> String) {
        let mut places: HashMap<String, Vec<usize>> = HashMap::new();
        for (place, name) in names.iter().enumerate() {
            places.entry(key(name)).or_default().push(place);
        }
        for (index, column) in declared.iter().enumerate() {
            if self.found[index] {
                continue;
            }
            let spelt_alike = column.spellings().filter_map(|name| places.get(&key(name))).flatten();
            let mut free = spelt_alike.copied().filter(|&place| self.columns[place].is_none());
            let Some(first) = free.next() else { continue };
            if let Some(second) = free.find(|&other| other != first) {
                self.conflict.get_or_insert((index, [first.min(second), first.max(second)]));
            }
            self.columns[first] = Some(index);
            self.found[index] = true;
        }
    }

    /// Gives each of the `names` that is a declared column that column's name.
    pub fn rename(&self, names: &mut [String], declared: &[Declared]) {
        for (name, column) in names.iter_mut().zip(&self.columns) {
            if let Some(Declared { name: own, .. }) = column.map(|index| &declared[index])
                && fold(name) != fold(own)
            {
                name.clone_from(own);
            }
        }
    }
}
