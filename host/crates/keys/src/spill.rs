//! The keys that are on disk, in `redb`.
//!
//! It appends sorted keys to a new table several times as fast as it inserts them into an old one. So each spill is a
//! table of its own, and tables of one size are merged, which keeps them few.

use std::fs::File;
use std::ops::Bound;
use std::os::unix::fs::FileExt;
use std::path::Path;

use redb::{
    BackendError, CursorMut, Database, ReadOnlyTable, ReadableDatabase, ReadableTable, StorageBackend,
    TableDefinition,
};

use crate::filter::Filter;
use crate::{Key, Place};

/// This many tables of one level become one of the next.
const TABLES_PER_LEVEL: usize = 8;

type Result<T = ()> = std::result::Result<T, redb::Error>;
type Bytes = &'static [u8];

/// A file that is never opened again, so nothing is synced.
#[derive(Debug)]
struct Scratch(File);

impl StorageBackend for Scratch {
    fn len(&self) -> std::result::Result<u64, BackendError> {
        Ok(self.0.metadata()?.len())
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> std::result::Result<(), BackendError> {
        Ok(self.0.read_exact_at(out, offset)?)
    }

    fn set_len(&self, len: u64) -> std::result::Result<(), BackendError> {
        Ok(self.0.set_len(len)?)
    }

    fn sync_data(&self) -> std::result::Result<(), BackendError> {
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> std::result::Result<(), BackendError> {
        Ok(self.0.write_all_at(data, offset)?)
    }
}

fn definition(name: &str) -> TableDefinition<'_, Bytes, Bytes> {
    TableDefinition::new(name)
}

struct Table {
    name: String,
    /// How many merges have made it.
    level: u32,
    keys: ReadOnlyTable<Bytes, Bytes>,
}

pub(crate) struct Spill {
    /// Oldest first, and so largest first.
    tables: Vec<Table>,
    database: Database,
    filter: Filter,
    tables_made: u64,
}

impl Spill {
    pub fn create(folder: &Path, memory: usize) -> Result<Self> {
        let filter_bytes = memory / 3 * 2;
        // With its buffers and what the allocator keeps back, it takes about three times its cache.
        let cache_bytes = (memory - filter_bytes) / 4;
        let file = Scratch(tempfile::tempfile_in(folder)?);
        let database = Database::builder().set_cache_size(cache_bytes).create_with_backend(file)?;
        Ok(Self { tables: Vec::new(), database, filter: Filter::new(filter_bytes)?, tables_made: 0 })
    }

    // Inlined, it would be half worked out also for a set that has no spill.
    #[inline(never)]
    pub fn may_have(&self, key: Key) -> bool {
        self.filter.may_have(key.hash)
    }

    #[inline(always)]
    pub fn prefetch(&self, key: Key) {
        self.filter.prefetch(key.hash);
    }

    pub fn get(&self, key: Key) -> Result<Option<Place>> {
        let mut buffer = Vec::new();
        let key = key.sort_key(&mut buffer);
        for table in &self.tables {
            if let Some(place) = table.keys.get(key)? {
                return Ok(Place::decode(&mut place.value()));
            }
        }
        Ok(None)
    }

    /// `sorted` is in the order of [`Key::sort_key`].
    pub fn add<'k>(&mut self, sorted: impl Iterator<Item = (Key<'k>, Place)>) -> Result {
        let mut key_bytes = Vec::new();
        let mut place_bytes = Vec::new();
        self.make_table(0, Vec::new(), |filter, _, cursor| {
            for (key, place) in sorted {
                filter.add(key.hash);
                place_bytes.clear();
                place.encode(&mut place_bytes);
                cursor.insert_before(key.sort_key(&mut key_bytes), place_bytes.as_slice())?;
            }
            Ok(())
        })?;
        while let Some(first) = self.tables.len().checked_sub(TABLES_PER_LEVEL)
            && self.tables[first].level == self.tables[self.tables.len() - 1].level
        {
            self.merge_from(first)?;
        }
        Ok(())
    }

    pub fn merge_all(&mut self) -> Result {
        if self.tables.len() > 1 { self.merge_from(0) } else { Ok(()) }
    }

    fn merge_from(&mut self, first: usize) -> Result {
        let merged = self.tables.split_off(first);
        self.make_table(merged[0].level + 1, merged, |_, merged, cursor| merge(merged, cursor))
    }

    /// Adds a table that `fill` appends to, in place of the `replaced` ones.
    fn make_table(
        &mut self,
        level: u32,
        replaced: Vec<Table>,
        fill: impl FnOnce(&mut Filter, &[Table], &mut CursorMut<Bytes, Bytes>) -> Result,
    ) -> Result {
        self.tables_made += 1;
        let name = self.tables_made.to_string();
        let writing = self.database.begin_write()?;
        let mut table = writing.open_table(definition(&name))?;
        let mut cursor = table.upper_bound_mut(Bound::<&[u8]>::Unbounded)?;
        fill(&mut self.filter, &replaced, &mut cursor)?;
        cursor.close()?;
        drop(table);
        for table in replaced {
            writing.delete_table(definition(&table.name))?;
        }
        writing.commit()?;

        // While an older reader lives, the pages of a deleted table aren't used again.
        let reading = self.database.begin_read()?;
        for table in &mut self.tables {
            table.keys = reading.open_table(definition(&table.name))?;
        }
        self.tables.push(Table { keys: reading.open_table(definition(&name))?, name, level });
        Ok(())
    }
}

/// No key is in two of the `tables`.
fn merge(tables: &[Table], cursor: &mut CursorMut<Bytes, Bytes>) -> Result {
    // Each table's least key that is left, with its place, and the rest of that table.
    let mut heads = Vec::new();
    for table in tables {
        let mut rest = table.keys.iter()?;
        if let Some(first) = rest.next().transpose()? {
            heads.push((first, rest));
        }
    }
    while let Some(least) = (0..heads.len()).min_by_key(|&at| heads[at].0.0.value()) {
        let ((key, place), rest) = &mut heads[least];
        cursor.insert_before(key.value(), place.value())?;
        match rest.next().transpose()? {
            Some(next) => heads[least].0 = next,
            None => drop(heads.swap_remove(least)),
        }
    }
    Ok(())
}
