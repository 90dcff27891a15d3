//! Bytes from which ranges are taken out in several rounds, and which are moved together only once.

use std::ops::Range;

use dirtygate_record::widen;

#[derive(Default)]
pub(crate) struct GappedBytes {
    bytes: Vec<u8>,
    /// In order.
    gaps: Vec<Range<usize>>,
}

impl From<Vec<u8>> for GappedBytes {
    fn from(bytes: Vec<u8>) -> Self {
        Self { bytes, gaps: Vec::new() }
    }
}

impl GappedBytes {
    /// The `ranges` are in order, and count only the bytes that are left. None spans a gap.
    pub(super) fn remove(&mut self, ranges: &[Range<u32>]) {
        let mut earlier = std::mem::take(&mut self.gaps).into_iter().peekable();
        let mut shift = 0;
        for range in ranges.iter().map(widen) {
            while let Some(gap) = earlier.next_if(|gap| gap.start <= range.start + shift) {
                shift += gap.len();
                self.gaps.push(gap);
            }
            self.gaps.push(range.start + shift..range.end + shift);
        }
        self.gaps.extend(earlier);
    }

    /// The bytes that are left.
    pub fn close(&mut self) -> &[u8] {
        let gaps = std::mem::take(&mut self.gaps);
        let mut len = gaps.first().map_or(self.bytes.len(), |gap| gap.start);
        for (at, gap) in gaps.iter().enumerate() {
            let kept = gap.end..gaps.get(at + 1).map_or(self.bytes.len(), |next| next.start);
            self.bytes.copy_within(kept.clone(), len);
            len += kept.len();
        }
        self.bytes.truncate(len);
        &self.bytes
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(dirtygate_seeded::cases(500))]

        /// Each row has the round in which it goes, if that is one of the first three.
        #[test]
        fn what_is_left_is_the_rows_that_no_round_took(
            mut rows in prop::collection::vec(("[a-z]{0,3}", 0..5), 0..20),
        ) {
            let joined = |rows: &[(String, i32)]| rows.iter().flat_map(|(row, _)| row.bytes()).collect::<Vec<_>>();
            let mut bytes = GappedBytes::from(joined(&rows));
            for round in 0..3 {
                let end_of = |count: usize| joined(&rows[..count]).len() as u32;
                let taken = (0..rows.len()).filter(|&at| rows[at].1 == round);
                bytes.remove(&taken.map(|at| end_of(at)..end_of(at + 1)).collect::<Vec<_>>());
                rows.retain(|(_, goes)| *goes != round);
            }
            prop_assert_eq!(bytes.close(), joined(&rows));
        }
    }
}
