//! Parquet's hybrid of run lengths and packed bits, for levels and for the indexes of a dictionary.

/// Bits are packed for so many numbers at a time.
const GROUP: usize = 8;
/// Fewer equal numbers than this are packed with those around them.
const MIN_RUN: usize = 4 * GROUP;

/// Appends `numbers`, each of which has at most `bits`.
pub(super) fn encode(numbers: &[u16], bits: u8, out: &mut Vec<u8>) {
    let mut packed_from = 0;
    let mut at = 0;
    while let Some(start) = numbers[at..].first_chunk::<MIN_RUN>() {
        if *start != [start[0]; MIN_RUN] {
            at += MIN_RUN;
            continue;
        }
        pack(&numbers[packed_from..at], bits, out);
        let run = numbers[at..].iter().take_while(|&&number| number == start[0]).count();
        push_varint(run << 1, out);
        out.extend_from_slice(&start[0].to_le_bytes()[..usize::from(bits.div_ceil(8))]);
        at += run;
        packed_from = at;
    }
    pack(&numbers[packed_from..], bits, out);
}

/// A last group that is short is filled up with zeros.
fn pack(numbers: &[u16], bits: u8, out: &mut Vec<u8>) {
    // Some readers take no more groups in one run than its first byte can count.
    for run in numbers.chunks(63 * GROUP) {
        push_varint(run.len().div_ceil(GROUP) << 1 | 1, out);
        for group in run.chunks(GROUP) {
            let packed =
                group.iter().rev().fold(0, |packed, &number| packed << (bits % 32) | u128::from(number));
            let end = out.len() + usize::from(bits);
            out.extend_from_slice(&packed.to_le_bytes());
            out.truncate(end);
        }
    }
}

fn push_varint(mut number: usize, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}
