//! Gives a header's cells their names, and says what is wrong with a header.

use std::collections::{HashMap, HashSet};

use dirtygate_connector::Edition;
use dirtygate_record::section::nearest;
use dirtygate_record::{Declared, Matches, fold};

use super::{ExtraCell, FileSettings};

/// How many names a message lists.
const LISTED: usize = 20;

/// The name of a column that has none, by its place from 0.
pub fn numbered(index: usize) -> String {
    format!("column_{}", index + 1)
}

/// A row, as it would be if it were the header.
pub(super) struct Names {
    /// No two are the same.
    names: Vec<String>,
    spare: usize,
    /// The places of a name's first use, and of a later one.
    twins: Vec<(usize, usize)>,
    matches: Matches,
}

/// The names of a header that has been accepted.
pub(super) struct Accepted {
    pub names: Vec<String>,
    pub spare: usize,
    /// Those that were made for a name's later uses.
    pub twins: Vec<String>,
}

fn name_blanks(names: &mut [String], is_declared: impl Fn(usize) -> bool, edition: Edition) {
    let blanks: Vec<usize> = (0..names.len()).filter(|&index| names[index].is_empty()).collect();
    for &index in &blanks {
        let may_stay = if edition == Edition::First { index == blanks[0] } else { blanks.len() == 1 };
        if !may_stay || is_declared(index) {
            names[index] = numbered(index);
        }
    }
}

/// Numbers a name's later uses from 2, past the names that are taken.
fn number_twins(names: &mut [String]) -> Vec<(usize, usize)> {
    let mut taken: HashSet<String> = names.iter().map(|name| fold(name)).collect();
    let mut uses: HashMap<String, (usize, usize)> = HashMap::new();
    let mut twins = Vec::new();
    for (index, name) in names.iter_mut().enumerate() {
        let (first, count) = uses.entry(fold(name)).or_insert((index, 1));
        if *first == index {
            continue;
        }
        *count += 1;
        while !taken.insert(fold(&format!("{name}_{count}"))) {
            *count += 1;
        }
        *name = format!("{name}_{count}");
        twins.push((*first, index));
    }
    twins
}

impl Names {
    pub fn of(cells: &[String], settings: &FileSettings, declared: &[Declared]) -> Self {
        let mut names = Vec::from_iter((settings.extra_cell == Some(ExtraCell::First)).then(|| numbered(0)));
        names.extend(cells.iter().map(|name| name.trim().to_owned()));
        names.extend((settings.extra_cell == Some(ExtraCell::Last)).then(String::new));

        let spellings: HashSet<String> =
            declared.iter().flat_map(Declared::spellings).map(|name| fold(name)).collect();
        let is_declared = |index| spellings.contains(&numbered(index));
        let is_spare = |&index: &usize| names[index].is_empty() && !is_declared(index);
        let spare = (0..names.len()).rev().take_while(is_spare).count();
        names.truncate(names.len() - spare);
        name_blanks(&mut names, is_declared, settings.edition);
        let twins = number_twins(&mut names);
        Self { matches: Matches::find(&names, declared), names, spare, twins }
    }

    /// How many of the declared columns it has.
    pub fn found(&self) -> usize {
        self.matches.found.iter().filter(|&&is_found| is_found).count()
    }

    /// The columns that a header must have, and it hasn't.
    pub fn lacking<'a>(&self, declared: &'a [Declared]) -> impl Iterator<Item = &'a Declared> {
        let columns = declared.iter().zip(&self.matches.found);
        columns.filter(|(column, is_found)| !column.is_optional && !**is_found).map(|(column, _)| column)
    }

    /// Fails if it is open which cell a declared column is.
    pub fn accept(self, declared: &[Declared]) -> Result<Accepted, String> {
        let Self { mut names, spare, twins, matches } = self;
        let is_declared = |place: usize| matches.columns[place].is_some();
        if let Some(&(first, later)) =
            twins.iter().find(|&&(first, later)| is_declared(first) && !is_declared(later))
        {
            return Err(format!(
                "its header names the column {:?} twice; declare {:?} too, or rename one of them; its header is {}",
                names[first],
                names[later],
                listed(&names)
            ));
        }
        if let Some((column, [one, other])) = matches.conflict {
            return Err(format!(
                "its header has both {:?} and {:?}, and either could be the column {:?}; its header is {}",
                names[one],
                names[other],
                declared[column].name,
                listed(&names)
            ));
        }
        let twins = twins.iter().map(|&(_, later)| names[later].clone()).collect();
        matches.rename(&mut names, declared);
        Ok(Accepted { names, spare, twins })
    }

    /// The columns that it lacks, each with the name that may be a slip for it.
    pub fn lacking_in_words(&self, declared: &[Declared]) -> String {
        let unmatched = self.names.iter().zip(&self.matches.columns).filter(|(_, column)| column.is_none());
        // A row with no declared name may be data.
        let others: Vec<String> =
            if self.found() > 0 { unmatched.map(|(name, _)| fold(name)).collect() } else { Vec::new() };
        let lacking: Vec<&Declared> = self.lacking(declared).collect();
        let in_words =
            |Declared { name, .. }: &&Declared| match nearest(name, others.iter().map(String::as_str)) {
                Some(near) => format!("\"{name}\" (it has \"{near}\")"),
                None => format!("\"{name}\""),
            };
        with_rest(lacking.iter().take(LISTED).map(in_words).collect(), lacking.len())
    }
}

fn with_rest(mut items: Vec<String>, count: usize) -> String {
    if count > items.len() {
        items.push(format!("and {} more", count - items.len()));
    }
    items.join(", ")
}

/// The first of `names`, in quotes.
pub(super) fn listed(names: &[String]) -> String {
    let shown = |name: &String| format!("{:?}", &name[..name.floor_char_boundary(80)]);
    with_rest(names.iter().take(LISTED).map(shown).collect(), names.len())
}
