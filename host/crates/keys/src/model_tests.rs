//! The set, held to a `HashMap`.

use std::collections::HashMap;

use proptest::prelude::*;

use crate::{Key, KeySet, Place};

/// Adds `count` keys out of `kinds`, of which every hundredth is `long`. Only the `kept` bits of each hash differ.
fn agrees_with_a_map(count: u64, kinds: u64, long: usize, kept: u64) {
    let folder = tempfile::tempdir().unwrap();
    let mut set = KeySet::new(0, folder.path());
    let mut model = HashMap::new();
    let key_of = |number: u64| {
        let kind = number.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23) % kinds;
        (kind % 3, format!("{}{}", kind / 3, "x".repeat(if kind.is_multiple_of(100) { long } else { 0 })))
    };
    let weak = |tag, text| {
        let key = Key::new(tag, text);
        Key { hash: key.hash & kept, ..key }
    };
    let texts: Vec<_> = (0..count).map(key_of).collect();
    for (number, (tag, text)) in (0..).zip(&texts) {
        let (key, place) = (weak(*tag, text.as_bytes()), Place { source: number % 5, number });
        assert_eq!(set.get(key).unwrap(), model.get(&(tag, text)).copied());
        assert_eq!(set.add(key, place).unwrap(), !model.contains_key(&(tag, text)));
        model.entry((tag, text)).or_insert(place);
        assert!(set.table.as_ref().unwrap().memory() <= crate::MIN_TABLE_BYTES + 2 * long);
    }
    set.compact().unwrap();
    let lacking = (0..count).map(|number| (3, number.to_string())).collect::<Vec<_>>();
    let mixed = texts.iter().zip(&lacking).flat_map(<[_; 2]>::from);
    let mixed: Vec<Key> = mixed.map(|(tag, text)| weak(*tag, text.as_bytes())).collect();
    assert!(set.missing(&mixed).unwrap().into_iter().eq((1..mixed.len()).step_by(2)));
    for ((tag, text), place) in model {
        assert_eq!(set.get(weak(*tag, text.as_bytes())).unwrap(), Some(place));
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

proptest! {
    #![proptest_config(dirtygate_seeded::cases(12))]

    #[test]
    fn a_set_that_spills_and_merges_has_each_key_with_its_first_place(
        count in 0..30_000_u64,
        kinds in 1..60_000_u64,
        long in prop::sample::select(vec![0, 200, 40_000]),
    ) {
        agrees_with_a_map(count, kinds, long, u64::MAX);
    }
}

#[test]
fn a_key_that_outgrows_the_table_comes_again() {
    agrees_with_a_map(3000, 300, 40_000, u64::MAX);
}

#[test]
fn merged_tables_are_merged_again() {
    agrees_with_a_map(100_000, 1 << 40, 0, u64::MAX);
}

#[test]
fn keys_whose_hashes_collide_stay_apart() {
    agrees_with_a_map(10_000, 8000, 0, 0xf000_0001_ffff_ffff);
}
