//! Entries that the host owns: a few buffers for the whole batch, and no allocation for each.

use std::ptr;

use dirtygate_plugin_api::Entry;
use dirtygate_record::is_same;

const NO_NUMBER: u64 = u64::MAX;
const TEXTS: usize = 13;
const FIELD: usize = 5;
const CODE: usize = 8;
const ERRORS: usize = 9;
/// This many fields and codes are each stored once.
const KNOWN_NAMES: usize = 16;
/// A large batch remembers where this many messages are.
const KNOWN_MESSAGES: usize = 1024;

#[derive(Clone, Copy, Default)]
struct Span {
    start: u32,
    end: u32,
}

impl Span {
    fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }
}

#[derive(Clone, Copy)]
struct Slot {
    texts: [Span; TEXTS],
    raw: Option<Span>,
    create_time: i64,
    /// Each is `NO_NUMBER` if it is missing, which takes half the room of an `Option`.
    numbers: [u64; 3],
    incomplete: bool,
}

#[derive(Default)]
pub struct Entries {
    text: String,
    raw: Vec<u8>,
    slots: Vec<Slot>,
    names: Vec<Span>,
    /// Where recent messages are, by their hash. Empty unless the batch is to be large.
    messages: Vec<Span>,
    /// The size of the entries' attributes, which hold the input's header, and of the messages that were known.
    /// They are mostly stored once here, but a collector and the spool have them for each entry.
    shared_bytes: usize,
}

/// An entry's texts, in the order that the spool's format fixes.
fn texts<'a, 'b>(entry: &'b mut Entry<'a>) -> [&'b mut &'a str; TEXTS] {
    [
        &mut entry.job_id,
        &mut entry.job_name,
        &mut entry.operator_name,
        &mut entry.dirty_data,
        &mut entry.error_message,
        &mut entry.field_name,
        &mut entry.entry_id,
        &mut entry.source,
        &mut entry.error_code,
        &mut entry.errors,
        &mut entry.attributes,
        &mut entry.display_data,
        &mut entry.display_message,
    ]
}

fn numbers_of(entry: &Entry) -> [u64; 3] {
    [entry.record_no, entry.line_no, entry.byte_offset].map(|number| number.unwrap_or(NO_NUMBER))
}

fn number_from(stored: u64) -> Option<u64> {
    (stored != NO_NUMBER).then_some(stored)
}

impl Entries {
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// About how much memory they take, here or on their way.
    pub fn bytes(&self) -> usize {
        let here = self.text.len() + self.raw.len() + self.slots.len() * size_of::<Slot>();
        here.max(self.shared_bytes)
    }

    /// Empty, with room for as much as this one holds.
    pub fn empty_like(&self) -> Self {
        let text = String::with_capacity(self.text.len());
        let slots = Vec::with_capacity(self.len());
        Self { text, slots, ..Self::default() }
    }

    /// Empty, with room for entries that take about `bytes`. Room that isn't used costs no memory.
    pub fn large(bytes: usize) -> Self {
        let text = String::with_capacity(bytes);
        let slots = Vec::with_capacity(bytes / size_of::<Slot>());
        Self { text, slots, messages: vec![Span::default(); KNOWN_MESSAGES], ..Self::default() }
    }

    /// Empty, with the memory of this one if it is [large](Self::large).
    pub fn into_spare(self) -> Option<Self> {
        let Self { mut text, mut slots, mut messages, .. } = self;
        text.clear();
        slots.clear();
        messages.fill(Span::default());
        (!messages.is_empty()).then(|| Self { text, slots, messages, ..Self::default() })
    }

    /// Makes room for `count` more like those that it has, within reason.
    pub fn reserve_like(&mut self, count: usize) {
        let text_per_entry = self.text.len() / self.len().max(1);
        let with_headroom = text_per_entry * count * 9 / 8;
        self.text.reserve(with_headroom.min(2 << 20));
        self.slots.reserve(count);
    }

    pub fn truncate(&mut self, len: usize) {
        self.slots.truncate(len);
    }

    /// Keeps only the entries at these `indexes`, in that order. No text is moved.
    pub fn select(&mut self, indexes: impl Iterator<Item = usize>) {
        self.slots = indexes.map(|index| self.slots[index]).collect();
    }

    #[inline(always)]
    fn store(&mut self, text: &str) -> Span {
        let start = self.text.len() as u32;
        self.text.push_str(text);
        Span { start, end: self.text.len() as u32 }
    }

    /// For a text that neighbours mostly have in common. `last` is where the entry before has its own.
    #[inline(always)]
    fn share(&mut self, text: &str, last: Span) -> Span {
        if is_same(&self.text.as_bytes()[last.range()], text.as_bytes()) { last } else { self.store(text) }
    }

    /// For a text that takes few values. Counting the faults then reads a few cache lines, not one for each entry.
    #[inline(always)]
    fn name(&mut self, text: &str) -> Span {
        let known =
            self.names.iter().find(|name| is_same(&self.text.as_bytes()[name.range()], text.as_bytes()));
        if let Some(&span) = known {
            return span;
        }
        let span = self.store(text);
        if self.names.len() < KNOWN_NAMES {
            self.names.push(span);
        }
        span
    }

    /// For a message, which many entries of a storm have in common.
    #[inline(always)]
    fn message(&mut self, text: &str) -> Span {
        if self.messages.is_empty() {
            return self.store(text);
        }
        let place = crc32fast::hash(text.as_bytes()) as usize % KNOWN_MESSAGES;
        let known = self.messages[place];
        if self.text[known.range()] == *text {
            self.shared_bytes += text.len();
        } else {
            self.messages[place] = self.store(text);
        }
        self.messages[place]
    }

    /// Copies `entry` in. A name that the entry before it has too is stored once.
    pub fn push(&mut self, entry: &Entry) {
        let last = self.slots.last().map_or([Span::default(); TEXTS], |last| last.texts);
        let data = self.store(entry.dirty_data);
        let message = self.message(entry.error_message);
        let spans = [
            self.share(entry.job_id, last[0]),
            self.share(entry.job_name, last[1]),
            self.share(entry.operator_name, last[2]),
            data,
            message,
            self.name(entry.field_name),
            self.store(entry.entry_id),
            self.share(entry.source, last[7]),
            self.name(entry.error_code),
            self.message(entry.errors),
            self.share(entry.attributes, last[10]),
            if ptr::eq(entry.display_data, entry.dirty_data) { data } else { self.store(entry.display_data) },
            if ptr::eq(entry.display_message, entry.error_message) {
                message
            } else {
                self.store(entry.display_message)
            },
        ];
        let mut raw = None;
        if let Some(bytes) = entry.raw {
            let start = self.raw.len() as u32;
            self.raw.extend_from_slice(bytes);
            raw = Some(Span { start, end: self.raw.len() as u32 });
        }
        self.shared_bytes += entry.attributes.len();
        let numbers = numbers_of(entry);
        let Entry { create_time, incomplete, .. } = *entry;
        self.slots.push(Slot { texts: spans, raw, create_time, numbers, incomplete });
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> Entry<'_> {
        let slot = &self.slots[index];
        let mut entry = Entry::default();
        for (text, span) in texts(&mut entry).iter_mut().zip(&slot.texts) {
            **text = &self.text[span.range()];
        }
        entry.raw = slot.raw.map(|span| &self.raw[span.range()]);
        entry.create_time = slot.create_time;
        [entry.record_no, entry.line_no, entry.byte_offset] = slot.numbers.map(number_from);
        entry.incomplete = slot.incomplete;
        entry
    }

    pub fn is_incomplete(&self, index: usize) -> bool {
        self.slots[index].incomplete
    }

    /// The field, the code and the `errors` of each entry.
    pub fn faults(&self) -> impl Iterator<Item = [&str; 3]> {
        self.slots.iter().map(|slot| [FIELD, CODE, ERRORS].map(|text| &self.text[slot.texts[text].range()]))
    }

    pub fn iter(&self) -> impl Iterator<Item = Entry<'_>> {
        (0..self.len()).map(|index| self.get(index))
    }
}

const INCOMPLETE: u8 = 1;
const HAS_RAW: u8 = 2;

/// Appends `entry` as the spool stores it and as it travels to a child process. See `docs/guarantees.md`.
pub fn encode(mut entry: Entry, out: &mut Vec<u8>) {
    let incomplete = if entry.incomplete { INCOMPLETE } else { 0 };
    let has_raw = if entry.raw.is_some() { HAS_RAW } else { 0 };
    out.push(incomplete | has_raw);
    out.extend_from_slice(&entry.create_time.to_le_bytes());
    for number in numbers_of(&entry) {
        out.extend_from_slice(&number.to_le_bytes());
    }
    let raw = entry.raw.unwrap_or_default();
    for bytes in texts(&mut entry).into_iter().map(|text| text.as_bytes()).chain([raw]) {
        out.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
        out.extend_from_slice(bytes);
    }
}

/// Reads one entry off the front of `bytes`.
pub fn decode<'a>(bytes: &mut &'a [u8]) -> Option<Entry<'a>> {
    fn fixed<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
        bytes.split_off(..N)?.try_into().ok()
    }
    fn sized<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
        let len = u32::from_le_bytes(fixed(bytes)?);
        bytes.split_off(..len as usize)
    }
    let mut entry = Entry::default();
    let [flags] = fixed(bytes)?;
    entry.incomplete = flags & INCOMPLETE != 0;
    entry.create_time = i64::from_le_bytes(fixed(bytes)?);
    for number in [&mut entry.record_no, &mut entry.line_no, &mut entry.byte_offset] {
        *number = number_from(u64::from_le_bytes(fixed(bytes)?));
    }
    for text in texts(&mut entry) {
        *text = str::from_utf8(sized(bytes)?).ok()?;
    }
    let raw = sized(bytes)?;
    if flags & HAS_RAW != 0 {
        entry.raw = Some(raw);
    }
    Some(entry)
}
