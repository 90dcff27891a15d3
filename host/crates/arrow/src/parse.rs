//! Reads values that are normalized. Each function gives `None` for any other, and at times for one that is.

use dirtygate_check::{FastPath, is_day};

/// The start of a value. A loop over its bytes would end at a place that the processor can't foresee.
#[derive(Clone, Copy)]
pub(crate) struct Word {
    /// Eight bytes, with the first lowest. Those past `len` are any.
    pub bytes: u64,
    pub len: u32,
}

const fn each_byte(byte: u8) -> u64 {
    u64::from_ne_bytes([byte; 8])
}

const POWERS_OF_TEN: [i64; 19] = {
    let mut powers = [1; 19];
    let mut at = 1;
    while at < powers.len() {
        powers[at] = powers[at - 1] * 10;
        at += 1;
    }
    powers
};

/// An unsigned number of up to eight bytes, with at most so many digits before and after its point, times ten to the
/// power of `scale`. That has at most 18 digits.
#[inline(always)]
pub(crate) fn short_number(word: Word, max_whole: u32, max_fraction: u32, scale: u32) -> Option<i64> {
    const POINT: u8 = b'.' ^ b'0';
    if word.len.wrapping_sub(1) >= 8 {
        return None;
    }
    // The last digit is in the highest byte, and zeros are in front.
    let mut digits = (word.bytes ^ each_byte(b'0')) << (64 - 8 * word.len);
    let others = (digits.wrapping_add(each_byte(0x80 - 10)) | digits) & each_byte(0x80);
    let mut whole = word.len;
    let mut places = 0;
    if others != 0 {
        let point = others.trailing_zeros() - 7;
        places = 7 - point / 8;
        let is_point = (others == 0x80 << point) & ((digits >> point) as u8 == POINT);
        if !(is_point & (places.wrapping_sub(1) < max_fraction)) {
            return None;
        }
        whole -= places + 1;
        let in_front = (1 << point) - 1;
        digits = digits & (!in_front << 8) | (digits & in_front) << 8;
    }
    // No branch may ask whether it has one digit, which is as likely as not.
    let starts_well = whole.wrapping_sub(1).min(u32::from(word.bytes as u8 == b'0')) == 0;
    if whole.wrapping_sub(1) >= max_whole || !starts_well {
        return None;
    }
    let pairs = digits.wrapping_mul(10 << 8 | 1) >> 8 & 0x00ff_00ff_00ff_00ff;
    let fours = pairs.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_ffff_0000_ffff;
    let number = fours.wrapping_mul(10_000 << 32 | 1) >> 32;
    Some(number as i64 * POWERS_OF_TEN[(scale - places) as usize])
}

/// As [`short_number`], for any that passes `fast_path`.
pub(crate) fn number(number: &[u8], fast_path: FastPath, scale: usize) -> Option<i64> {
    if !fast_path.passes(number) {
        return None;
    }
    let digits = number.strip_prefix(b"-").unwrap_or(number);
    let mut size = 0;
    let mut places = 0;
    for (at, &byte) in digits.iter().enumerate() {
        if byte == b'.' {
            places = digits.len() - at - 1;
        } else {
            size = size * 10 + i64::from(byte - b'0');
        }
    }
    size *= POWERS_OF_TEN[scale - places];
    Some(if digits.len() < number.len() { -size } else { size })
}

#[inline(always)]
pub(crate) fn short_boolean(word: Word) -> Option<bool> {
    /// By the length, less four.
    const WORDS: [(u64, u64); 2] = [
        (u64::from_le_bytes(*b"true\0\0\0\0"), 0xffff_ffff),
        (u64::from_le_bytes(*b"false\0\0\0"), 0xff_ffff_ffff),
    ];
    let (expected, mask) = *WORDS.get(word.len.wrapping_sub(4) as usize)?;
    (word.bytes & mask == expected).then_some(word.len == 4)
}

pub(crate) fn boolean(text: &[u8]) -> Option<bool> {
    FastPath::Boolean.passes(text).then_some(text == b"true")
}

/// For the eight bytes at `at`, the two-digit number that starts at each. They must be like `zeros`, with any digits.
#[inline(always)]
fn pairs(text: &[u8], at: usize, zeros: [u8; 8]) -> Option<[u8; 8]> {
    let digits = u64::from_le_bytes(*text[at..].first_chunk()?) ^ u64::from_le_bytes(zeros);
    let room = u64::from_le_bytes(zeros.map(|byte| if byte == b'0' { 0x80 - 10 } else { 0x80 - 1 }));
    let fits = (digits.wrapping_add(room) | digits) & each_byte(0x80) == 0;
    fits.then_some((digits.wrapping_mul(10).wrapping_add(digits >> 8)).to_le_bytes())
}

/// The days from 1970 to this `day` of the month that `text` starts with.
#[inline(always)]
fn days(text: &[u8], day: u8) -> Option<i32> {
    /// From 1 March of the year 0.
    const DAYS_TO_1970: i32 = 719_468;
    /// From 1 March, since a year that starts then has its leap day last.
    const STARTS: [u32; 13] = [0, 306, 337, 0, 31, 61, 92, 122, 153, 184, 214, 245, 275];
    let [century, _, year, _, _, month, ..] = pairs(text, 0, *b"0000-00-")?;
    let year = u32::from(century) * 100 + u32::from(year);
    if century < 10 || !is_day(year, month, day) {
        return None;
    }
    let year = year - u32::from(month < 3);
    let centuries = year / 100;
    let to_year = year * 1461 / 4 - centuries + centuries / 4;
    Some((to_year + STARTS[usize::from(month)] + u32::from(day) - 1) as i32 - DAYS_TO_1970)
}

/// In days since 1970.
#[inline(always)]
pub(crate) fn date(text: &[u8]) -> Option<i32> {
    let date: &[u8; 10] = text.try_into().ok()?;
    days(date, pairs(date, 2, *b"00-00-00")?[6])
}

/// In microseconds since 1970.
#[inline(always)]
pub(crate) fn timestamp(text: &[u8]) -> Option<i64> {
    let time: &[u8; 19] = text.try_into().ok()?;
    let [day, ..] = pairs(time, 8, *b"00 00:00")?;
    let [hour, _, _, minute, _, _, second, _] = pairs(time, 11, *b"00:00:00")?;
    if (hour >= 24) | (minute >= 60) | (second >= 60) {
        return None;
    }
    let seconds = u32::from(hour) * 3600 + u32::from(minute) * 60 + u32::from(second);
    Some((i64::from(days(time, day)?) * 86_400 + i64::from(seconds)) * 1_000_000)
}

#[cfg(test)]
mod tests {
    use dirtygate_check::Type;
    use dirtygate_record::DecimalMark;

    use super::*;

    /// Every text of up to five of these bytes, alone and after digits that make it eight long.
    #[test]
    fn a_short_number_is_read_as_the_loop_reads_it() {
        const BYTES: &[u8] = b"019.-/:\xff";
        let kinds = [(Type::Integer { bits: 32, is_unsigned: false }, 0), (Type::Decimal(Some((8, 2))), 2)];
        let mut passed = 0;
        for (kind, scale) in kinds.into_iter().chain([(Type::Decimal(Some((7, 6))), 6)]) {
            let fast_path = FastPath::of(kind, DecimalMark::Point);
            let FastPath::Number { whole, fraction, .. } = fast_path else { unreachable!() };
            for (len, start) in (1..=5).flat_map(|len| [(len, ""), (len, "987")]) {
                for choice in 0..BYTES.len().pow(len) {
                    let mut bytes = start.as_bytes().to_vec();
                    bytes.extend((0..len).map(|at| BYTES[choice / BYTES.len().pow(at) % BYTES.len()]));
                    let len = bytes.len();
                    bytes.extend(b".5555555");
                    let word =
                        Word { bytes: u64::from_le_bytes(*bytes.first_chunk().unwrap()), len: len as u32 };
                    let read = short_number(word, whole as u32, fraction as u32, scale as u32);
                    let expected = number(&bytes[..len], fast_path, scale).filter(|_| bytes[0] != b'-');
                    assert_eq!(read, expected, "{bytes:?} {len}");
                    passed += usize::from(read.is_some());
                }
            }
        }
        assert!(passed > 1000);
    }

    #[test]
    fn a_time_with_any_one_byte_changed_is_read_as_the_check_reads_it() {
        let february = ["2024-02-28 23:59:59", "2024-02-29 23:59:59", "2000-02-29 00:00:00"];
        for start in february.into_iter().chain(["1000-12-31 10:00:00", "1969-10-10 04:40:40"]) {
            for (at, byte) in (0..start.len()).flat_map(|at| (0..=u8::MAX).map(move |byte| (at, byte))) {
                let mut bytes = start.as_bytes().to_vec();
                bytes[at] = byte;
                let expected = |fast_path: FastPath, len| {
                    let text = str::from_utf8(&bytes[..len]).ok()?;
                    let time: jiff::civil::DateTime =
                        fast_path.passes(text.as_bytes()).then(|| text.parse().unwrap())?;
                    Some(time.duration_since(jiff::civil::date(1970, 1, 1).into()).as_secs())
                };
                let time = timestamp(&bytes);
                assert_eq!(time, expected(FastPath::Timestamp, 19).map(|seconds| seconds * 1_000_000));
                let day = date(&bytes[..10]);
                assert_eq!(day, expected(FastPath::Date, 10).map(|seconds| (seconds / 86_400) as i32));
            }
        }
    }
}
