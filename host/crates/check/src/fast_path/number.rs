//! The fast path for numbers whose digits stay as they are: all that may change is their decimal mark and their grouping.

use dirtygate_record::values::Short;
use dirtygate_record::{BLOCK, DecimalMark};

use super::FastPath;
use crate::Type;

/// What is asked of a number.
#[derive(Clone, Copy)]
pub(super) struct NumberForm {
    /// At most this many digits before the mark, and after it.
    whole: usize,
    fraction: usize,
    is_signed: bool,
    mark: DecimalMark,
}

impl NumberForm {
    pub fn new(kind: Type, mark: DecimalMark) -> Self {
        let FastPath::Number { whole, fraction, is_signed } = FastPath::of(kind, DecimalMark::Point) else {
            unreachable!("the type is a number")
        };
        Self { whole, fraction, is_signed, mark }
    }

    pub fn has_fraction(self) -> bool {
        self.fraction > 0
    }

    /// Whether `byte` is surely the decimal mark, if these many digits follow it and no other mark comes before.
    #[inline(always)]
    fn is_mark(self, byte: u8, places: usize) -> bool {
        match self.mark {
            DecimalMark::Assumed | DecimalMark::Point => byte == b'.',
            DecimalMark::Comma => byte == b',',
            DecimalMark::Either => ((byte == b'.') | (byte == b',')) & (places != 3),
        }
    }

    /// Where the mark of a number with no grouping is, or its length if it has none.
    #[inline(always)]
    fn find_mark(self, value: Short, is_mark: impl Fn(u8, usize) -> bool) -> Option<usize> {
        let sign = usize::from(self.is_signed & (value.bytes[0] == b'-'));
        let others = value.outside(&[b'0'; BLOCK], &[b'9'; BLOCK]) ^ sign as u32;
        let mark = (others.trailing_zeros() as usize).min(value.len);
        let digits = mark.wrapping_sub(sign);
        // `-0` alone is an integer's 0.
        let may_be_zero = (digits == 1) & (value.len != 2 * sign);
        let has_its_whole =
            (digits.wrapping_sub(1) < self.whole) & (may_be_zero | (value.bytes[sign] != b'0'));
        let places = value.len.wrapping_sub(mark + 1);
        let has_fraction = (others & others.wrapping_sub(1) == 0)
            & (places.wrapping_sub(1) < self.fraction)
            & is_mark(value.bytes[mark % BLOCK], places);
        (has_its_whole & (has_fraction | (mark == value.len))).then_some(mark)
    }

    /// For a file whose mark is the point.
    #[inline(always)]
    pub fn has_point_or_none(self, value: Short) -> bool {
        self.find_mark(value, |byte, _| byte == b'.').is_some()
    }

    #[inline(always)]
    pub fn write_with_point(self, value: Short, out: &mut [u8; BLOCK + 1]) -> Option<usize> {
        let mark = self.find_mark(value, |byte, places| self.is_mark(byte, places))?;
        out[..BLOCK].copy_from_slice(value.bytes);
        out[mark.min(BLOCK)] = b'.';
        Some(value.len)
    }

    /// For a number of one to eight bytes, of which `word` has the first lowest, in a file whose mark is the point.
    #[inline(always)]
    pub fn is_normalized_word<const HAS_FRACTION: bool>(self, word: u64, len: u64) -> bool {
        const fn each(byte: u8) -> u64 {
            u64::from_ne_bytes([byte; 8])
        }
        /// The high bit of each of the first `count` bytes.
        #[inline(always)]
        fn first(count: u64) -> u64 {
            each(0x80).unbounded_shr(64_u64.wrapping_sub(8 * count) as u32)
        }
        let is_negative = self.is_signed & (word as u8 == b'-');
        let (word, len) = if is_negative { (word >> 8, len.wrapping_sub(1)) } else { (word, len) };
        let above = |bytes: u64, highest: u8| {
            ((bytes & each(0x7f)).wrapping_add(each(0x7f - highest)) | bytes) & each(0x80)
        };
        let bytes = first(len);
        let others = above(word ^ each(b'0'), 9) & bytes;
        let starts_with_zero = word as u8 == b'0';
        let is_whole = (others == 0)
            & (len.wrapping_sub(1) < self.whole as u64)
            & (!starts_with_zero | (len == 1) & !is_negative);
        if !HAS_FRACTION {
            return is_whole;
        }
        let points = !above(word ^ each(b'.'), 0) & bytes;
        let has_one_point = (others == points) & (points & points.wrapping_sub(1) == 0);
        let has_its_whole = points & first(self.whole.min(7) as u64 + 1) & !first(1) != 0;
        let has_its_places = points & (bytes >> 8) & !(bytes >> 8 >> (8 * self.fraction.min(7))) != 0;
        is_whole | has_one_point & has_its_whole & has_its_places & (!starts_with_zero | (points == 0x8000))
    }

    /// For a number of any length, whose digits may be in groups of three. `None` may leave bytes behind.
    pub fn read(self, number: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let start = out.len();
        let mut rest = number.strip_prefix(b"-").unwrap_or(number);
        let first_len = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        rest = &rest[first_len..];
        out.extend_from_slice(&number[..number.len() - rest.len()]);

        let separator =
            rest.first().copied().filter(|&byte| (1..=3).contains(&first_len) && self.may_group(byte));
        let ungrouped = rest.len();
        while let [byte, group @ ..] = rest
            && Some(*byte) == separator
            && group.iter().take_while(|byte| byte.is_ascii_digit()).count() == 3
        {
            out.extend_from_slice(&group[..3]);
            rest = &group[3..];
        }
        let separator = separator.filter(|_| rest.len() < ungrouped);

        match rest {
            // Where nothing is set, the one separator could be the mark.
            [] if separator.is_some() && matches!(self.mark, DecimalMark::Assumed | DecimalMark::Either) => {
                return None;
            }
            [] => {}
            [mark, fraction @ ..] if self.is_mark(*mark, fraction.len()) && Some(*mark) != separator => {
                out.push(b'.');
                out.extend_from_slice(fraction);
            }
            _ => return None,
        }
        let Self { whole, fraction, is_signed, .. } = self;
        FastPath::Number { whole, fraction, is_signed }.passes(&out[start..]).then_some(())
    }

    fn may_group(self, byte: u8) -> bool {
        match byte {
            b'.' => matches!(self.mark, DecimalMark::Comma | DecimalMark::Either),
            b',' => self.mark != DecimalMark::Comma,
            _ => matches!(byte, b' ' | b'\''),
        }
    }
}

#[cfg(test)]
mod tests {
    use dirtygate_record::Processor;

    use super::*;

    /// Every text of up to five of these bytes, alone and after digits that make it eight long.
    #[test]
    fn each_way_reads_a_number_as_the_full_check_does() {
        const BYTES: &[u8] = b"01.,-/:";
        let marks = [DecimalMark::Assumed, DecimalMark::Either, DecimalMark::Comma];
        let kinds = ["tinyint", "int unsigned", "decimal(5,2)", "decimal(3,3)", "double"]
            .map(|name| Type::parse(name).unwrap().0);
        let mut passed = [0; 4];
        for (len, start) in (1..=5).flat_map(|len| [(len, ""), (len, "987")]) {
            for choice in 0..BYTES.len().pow(len) {
                let mut text = start.to_owned();
                text.extend((0..len).map(|at| char::from(BYTES[choice / BYTES.len().pow(at) % BYTES.len()])));
                let mut bytes = [b'5'; BLOCK];
                bytes[..text.len()].copy_from_slice(text.as_bytes());
                let value = Short { bytes: &bytes, len: text.len(), processor: Processor::ANY };
                for (kind, mark) in kinds.into_iter().flat_map(|kind| marks.map(|mark| (kind, mark))) {
                    let form = NumberForm::new(kind, mark);
                    let is_point = mark == DecimalMark::Assumed;
                    let (mut block, mut long) = ([0; BLOCK + 1], Vec::new());
                    let readings = [
                        (is_point && form.is_normalized_word::<true>(value.word(), value.len as u64))
                            .then_some(text.as_bytes()),
                        (is_point && form.has_point_or_none(value)).then_some(text.as_bytes()),
                        form.write_with_point(value, &mut block).map(|len| &block[..len]),
                        form.read(text.as_bytes(), &mut long).map(|()| &long[..]),
                    ];
                    assert_eq!(readings[0], readings[1], "{text} as {kind}");
                    for (count, read) in
                        passed.iter_mut().zip(readings).filter_map(|(count, read)| Some((count, read?)))
                    {
                        let expected = kind.read(&text, mark, &Default::default());
                        assert_eq!(
                            expected.as_deref().map(str::as_bytes),
                            Ok(read),
                            "{text} as {kind}, {mark:?}"
                        );
                        *count += 1;
                    }
                }
            }
        }
        assert!(passed.iter().all(|&count| count > 400), "{passed:?}");
    }
}
