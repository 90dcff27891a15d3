//! Runs a collector in a unit test, with no host and no library to load.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::{Batch, Collector, Config, Entry, OwnedEntry, Result, abi};

/// What a collector said about single entries of a batch.
#[derive(Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// The entries refused for good, each with the reason.
    pub refused: Vec<(usize, String)>,
    /// The entries accepted but not kept whole.
    pub partial: Vec<usize>,
}

impl Outcome {
    /// Runs `call` with a reply that records into a new outcome. Also returns the error message, if any.
    #[doc(hidden)]
    pub fn record<T>(call: impl FnOnce(&abi::Reply) -> T) -> (T, Self, String) {
        type Context = (Outcome, String);
        unsafe fn text(message: abi::Str) -> String {
            String::from_utf8_lossy(unsafe { message.bytes() }).into_owned()
        }
        // SAFETY, all three: `context` is the `Context` below, which outlives `call`.
        unsafe extern "C" fn error(context: *mut abi::Opaque, message: abi::Str) {
            unsafe { (*context.cast::<Context>()).1 = text(message) }
        }
        unsafe extern "C" fn refuse(context: *mut abi::Opaque, index: usize, message: abi::Str) {
            unsafe { (*context.cast::<Context>()).0.refused.push((index, text(message))) }
        }
        unsafe extern "C" fn partial(context: *mut abi::Opaque, index: usize) {
            unsafe { (*context.cast::<Context>()).0.partial.push(index) }
        }
        let mut context = Context::default();
        let result = call(&abi::Reply { context: (&raw mut context).cast(), error, refuse, partial });
        (result, context.0, context.1)
    }
}

/// Opens a `C` with these settings, and the declared defaults for the others.
pub fn open<C: Collector>(settings: &[(&str, &str)]) -> Result<C> {
    let defaults = C::SETTINGS.iter().filter(|s| !s.default.is_empty()).map(|s| (s.name, s.default));
    let pairs = settings.iter().copied().chain(defaults);
    C::open(&Config { pairs: pairs.map(|(key, value)| (key.into(), value.into())).collect() })
}

/// An `entry_id` that is the same for the same two arguments. It is leaked, since an entry only borrows it.
fn entry_id(dirty_data: &str, record_no: u64) -> &'static str {
    let mut hasher = DefaultHasher::new();
    dirty_data.hash(&mut hasher);
    format!("{:016x}{record_no:016x}", hasher.finish()).leak()
}

/// A complete entry for the record `dirty_data`, with an `entry_id` that only equal records share. Its job is
/// named `test`. Change the fields that your test is about.
pub fn entry(dirty_data: &str) -> Entry<'_> {
    Entry {
        job_id: "0123456789abcdef0123456789abcdef",
        job_name: "test",
        operator_name: "reader:test.csv",
        dirty_data,
        error_message: "not valid",
        field_name: "id",
        entry_id: entry_id(dirty_data, 1),
        source: "test.csv",
        error_code: "type",
        errors: r#"[{"field":"id","code":"type","message":"not valid"}]"#,
        attributes: "{}",
        display_data: dirty_data,
        display_message: "not valid",
        create_time: 1_700_000_000_000_000,
        record_no: Some(1),
        line_no: Some(2),
        byte_offset: Some(0),
        ..Entry::default()
    }
}

/// The entries of one run, in order. Each has a position and an `entry_id` of its own, even among equal records.
pub fn entries<'a>(records: &[&'a str]) -> Vec<Entry<'a>> {
    let mut entries = Vec::new();
    let mut offset = 0;
    for (number, record) in (1..).zip(records) {
        entries.push(Entry {
            entry_id: entry_id(record, number),
            record_no: Some(number),
            line_no: Some(number + 1),
            byte_offset: Some(offset),
            ..entry(record)
        });
        offset += record.len() as u64 + 1;
    }
    entries
}

/// What the collector gives back for the job `job_name`, in the collector's order.
pub fn read(collector: &mut impl Collector, job_name: &str) -> Result<Vec<OwnedEntry>> {
    let mut stored = Vec::new();
    collector.read(job_name, &mut |entry| {
        stored.push(OwnedEntry::from(*entry));
        true
    })?;
    Ok(stored)
}

/// Writes one batch.
pub fn write(collector: &mut impl Collector, entries: &[Entry<'_>]) -> Result<Outcome> {
    deliver(collector, entries, false)
}

/// Writes one batch, flagged as a possible repeat.
pub fn repeat(collector: &mut impl Collector, entries: &[Entry<'_>]) -> Result<Outcome> {
    deliver(collector, entries, true)
}

fn deliver(collector: &mut impl Collector, entries: &[Entry<'_>], repeat: bool) -> Result<Outcome> {
    let entries = &entries.iter().map(abi::Entry::from).collect::<Vec<_>>();
    let (result, outcome, _) = Outcome::record(|reply| collector.write(&Batch { entries, repeat, reply }));
    result.map(|()| outcome)
}

#[cfg(test)]
mod tests {
    use super::{entries, entry};

    #[test]
    fn an_id_is_shared_only_by_the_same_record_in_the_same_place() {
        assert_eq!(entry("x").entry_id, entry("x").entry_id);
        assert_ne!(entry("x").entry_id, entry("y").entry_id);
        let equal = entries(&["x", "x"]);
        assert_ne!(equal[0].entry_id, equal[1].entry_id);
        assert_eq!(equal[1].entry_id.len(), 32);
    }
}
