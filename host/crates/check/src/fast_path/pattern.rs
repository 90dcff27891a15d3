//! A pattern as a table with a step for each byte, which threads share with no lock.

use std::collections::BTreeMap;

use regex_automata::hybrid::dfa::DFA;
use regex_automata::util::start;
use regex_automata::{Anchored, hybrid::LazyStateID};

/// A state is a byte.
const STATES: usize = 256;
/// No match is known from here. The states that the table has no room for are this one too.
const LOST: u8 = 0;
const START: u8 = 1;

#[derive(Clone, Debug)]
pub(super) struct PatternTable {
    /// For each state, where each byte leads.
    next: Box<[[u8; 256]; STATES]>,
    is_match: Vec<bool>,
}

impl PatternTable {
    /// `whole` matches only a whole value.
    pub fn new(whole: &str) -> Option<Self> {
        let dfa = DFA::new(whole).ok()?;
        let mut cache = dfa.create_cache();
        let start = dfa.start_state(&mut cache, &start::Config::new().anchored(Anchored::Yes)).ok()?;
        // From `START` on.
        let mut states: Vec<LazyStateID> = vec![start];
        let mut numbers = BTreeMap::from([(start, START)]);
        let mut next = vec![[LOST; 256]; 2];
        // ASCII comes first, since a class such as `\w` has hundreds of states for the rest.
        for last_byte in [0x7f, 0xff] {
            let mut state = usize::from(START);
            while state < next.len() {
                for byte in 0..=last_byte {
                    let to = dfa.next_state(&mut cache, states[state - 1], byte).ok()?;
                    // A cache that is full forgets its states.
                    if cache.clear_count() > 0 {
                        return None;
                    }
                    if to.is_dead() {
                        continue;
                    }
                    let has_room = next.len() < STATES;
                    let number = *numbers.entry(to).or_insert_with(|| {
                        if !has_room {
                            return LOST;
                        }
                        states.push(to);
                        next.push([LOST; 256]);
                        states.len() as u8
                    });
                    next[state][usize::from(byte)] = number;
                }
                state += 1;
            }
        }
        let mut is_match = vec![false];
        for state in states {
            is_match.push(dfa.next_eoi_state(&mut cache, state).ok()?.is_match());
            if cache.clear_count() > 0 {
                return None;
            }
        }
        next.resize(STATES, [LOST; 256]);
        Some(Self { next: next.try_into().ok()?, is_match })
    }

    /// A "no" says nothing.
    #[inline(always)]
    pub fn matches(&self, text: &[u8]) -> bool {
        let end = text.iter().fold(START, |state, &byte| self.next[usize::from(state)][usize::from(byte)]);
        self.is_match[usize::from(end)]
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use regex::Regex;

    use super::*;

    proptest! {
        #![proptest_config(dirtygate_seeded::cases(200))]

        #[test]
        fn the_table_matches_what_the_pattern_does(
            pattern in r"((a|b|é|\.|\[\^a\]|\\d|\(a\|ab\)|\(\?i:A\))[*+?]?\??|\||\$){0,5}",
            texts in prop::collection::vec("[abAé1\n]{0,4}", 50),
        ) {
            let whole = format!(r"\A(?:{pattern})\z");
            let (regex, table) = (Regex::new(&whole).unwrap(), PatternTable::new(&whole).unwrap());
            for text in texts {
                let is_match = table.matches(text.as_bytes());
                prop_assert!(is_match == regex.is_match(&text) || !is_match && !text.is_ascii(), "{:?}", text);
            }
        }
    }

    #[test]
    fn a_pattern_with_too_many_states_still_matches_nothing_wrong() {
        let table = PatternTable::new(r"\A(?:a{300}|b)\z").unwrap();
        assert!(table.matches(b"b"));
        assert!((0..300).all(|len| !table.matches(&b"a".repeat(len))));
    }
}
