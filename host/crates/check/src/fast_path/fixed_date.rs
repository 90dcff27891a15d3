//! Dates and timestamps whose digits are all at fixed places, which are checked at once. 29 February is left to the steps
//! of their format.

use dirtygate_record::BLOCK;
use dirtygate_record::values::Short;

pub(super) const DATE_LEN: usize = 10;
pub(super) const TIMESTAMP_LEN: usize = 19;

const LOWEST: &[u8; BLOCK] = b"1000-00-00 00:00:00             ";
const HIGHEST: &[u8; BLOCK] = b"9999-19-39 29:59:59             ";
/// Where the pairs of digits are in those: the century, the year, the month, the day, the hour, the minute and the second.
const PAIRS: [usize; 7] = [0, 2, 5, 8, 11, 14, 17];

/// Each argument is two digits in the range that [`HIGHEST`] has for them.
#[inline(always)]
fn is_in_every_year(month: [u8; 2], day: [u8; 2], hour: [u8; 2]) -> bool {
    /// The numbers here have a decimal digit in each of their halves.
    const LAST_DAYS: [u8; 32] = {
        let mut days = [0; 32];
        days.split_at_mut(0x01)
            .1
            .split_at_mut(9)
            .0
            .copy_from_slice(&[0x31, 0x28, 0x31, 0x30, 0x31, 0x30, 0x31, 0x31, 0x30]);
        days.split_at_mut(0x10).1.split_at_mut(3).0.copy_from_slice(&[0x31, 0x30, 0x31]);
        days
    };
    let packed = |[tens, ones]: [u8; 2]| tens << 4 | ones & 0xf;
    (packed(day).wrapping_sub(1) < LAST_DAYS[usize::from(packed(month) % 32)])
        & (u16::from_be_bytes(hour) < u16::from_be_bytes(*b"24"))
}

#[inline(always)]
fn pair_at(value: Short, at: usize) -> [u8; 2] {
    let at = at.min(BLOCK - 2);
    [value.bytes[at], value.bytes[at + 1]]
}

/// Whether `value` is a normalized date or timestamp, whichever has this `len`.
#[inline(always)]
pub(super) fn is_normalized(value: Short, len: usize) -> bool {
    let hour = if len == DATE_LEN { *b"00" } else { pair_at(value, PAIRS[4]) };
    (value.len == len)
        & (value.outside(LOWEST, HIGHEST) == 0)
        & is_in_every_year(pair_at(value, PAIRS[2]), pair_at(value, PAIRS[3]), hour)
}

/// A format whose values have two digits for each part, and four for the year.
pub(super) struct FixedDate {
    lowest: [u8; BLOCK],
    highest: [u8; BLOCK],
    len: usize,
    /// Where each of the [`PAIRS`] is, if it has that.
    places: [Option<u8>; 7],
    normalized_len: usize,
}

impl FixedDate {
    pub fn new(normalized_len: usize) -> Self {
        Self { lowest: [b' '; BLOCK], highest: [b' '; BLOCK], len: 0, places: [None; 7], normalized_len }
    }

    /// `None` if that makes it longer than a block.
    pub fn push_literal(&mut self, byte: u8) -> Option<()> {
        self.push(byte, byte)
    }

    /// The same for one of the [`PAIRS`].
    pub fn push_pair(&mut self, pair: usize) -> Option<()> {
        self.places[pair] = Some(self.len as u8);
        (PAIRS[pair]..PAIRS[pair] + 2).try_for_each(|at| self.push(LOWEST[at], HIGHEST[at]))
    }

    fn push(&mut self, lowest: u8, highest: u8) -> Option<()> {
        *self.lowest.get_mut(self.len)? = lowest;
        self.highest[self.len] = highest;
        self.len += 1;
        Some(())
    }

    /// Whether its values need no change.
    pub fn is_normalized(&self) -> bool {
        let is_in_place =
            |(place, at): (&Option<u8>, usize)| place.is_none_or(|place| usize::from(place) == at);
        self.lowest[..self.len] == LOWEST[..self.normalized_len]
            && self.highest[..self.len] == HIGHEST[..self.normalized_len]
            && self.places.iter().zip(PAIRS).all(is_in_place)
    }

    /// Writes `value` normalized.
    #[inline(always)]
    pub fn write(&self, value: Short, out: &mut [u8; TIMESTAMP_LEN]) -> Option<usize> {
        out.copy_from_slice(&LOWEST[..TIMESTAMP_LEN]);
        let mut pairs = [*b"00"; 7];
        for ((pair, place), at) in pairs.iter_mut().zip(self.places).zip(PAIRS) {
            if let Some(place) = place {
                *pair = pair_at(value, place.into());
                out[at..at + 2].copy_from_slice(pair);
            }
        }
        let fits = (value.len == self.len) & (value.outside(&self.lowest, &self.highest) == 0);
        (fits & is_in_every_year(pairs[2], pairs[3], pairs[4])).then_some(self.normalized_len)
    }
}
