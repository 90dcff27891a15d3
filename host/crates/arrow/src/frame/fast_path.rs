//! The fast path for a column of text: converts the values that are clean and normalized already, and marks the rows
//! of all others. A mark says nothing: the full check then decides.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, BooleanArray, GenericStringArray, OffsetSizeTrait, StringViewArray, make_array,
};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, Buffer};
use arrow_data::{ArrayData, ByteView, MAX_INLINE_VIEW_LEN};
use arrow_schema::{DataType, TimeUnit};
use dirtygate_check::{Column, FastPath};
use dirtygate_record::Kind;

use super::held::{Result, to_held};
use crate::cell::CellEncoder;
use crate::parse::{self, Word};

/// One of Arrow's layouts of text. A null row gives any text.
trait Texts: Array {
    fn bytes(&self, row: usize) -> &[u8];

    /// One that can't be loaded has the length 0.
    fn words(&self) -> impl Iterator<Item = Word>;
}

impl<O: OffsetSizeTrait> Texts for GenericStringArray<O> {
    #[inline(always)]
    fn bytes(&self, row: usize) -> &[u8] {
        let offsets = self.value_offsets();
        &self.value_data()[offsets[row].as_usize()..offsets[row + 1].as_usize()]
    }

    #[inline(always)]
    fn words(&self) -> impl Iterator<Item = Word> {
        let data = self.value_data();
        self.value_offsets().windows(2).map(|ends| match data[ends[0].as_usize()..].first_chunk() {
            Some(&bytes) => {
                let len = u32::try_from((ends[1] - ends[0]).as_usize()).unwrap_or(0);
                Word { bytes: u64::from_le_bytes(bytes), len }
            }
            None => Word { bytes: 0, len: 0 },
        })
    }
}

impl Texts for StringViewArray {
    #[inline(always)]
    fn bytes(&self, row: usize) -> &[u8] {
        let bytes = &self.views().inner().as_chunks::<16>().0[row];
        let view = ByteView::from(u128::from_le_bytes(*bytes));
        let len = view.length as usize;
        if view.length <= MAX_INLINE_VIEW_LEN {
            return &bytes[size_of::<u32>()..][..len];
        }
        let buffer = self.data_buffers().get(view.buffer_index as usize);
        buffer
            .and_then(|buffer| buffer.get(view.offset as usize..view.offset as usize + len))
            .unwrap_or_default()
    }

    /// A view has its length, and then a short value itself.
    #[inline(always)]
    fn words(&self) -> impl Iterator<Item = Word> {
        self.views().iter().map(|&view| Word { bytes: (view >> 32) as u64, len: view as u32 })
    }
}

/// Holds a column of text to its type, its constraints and its `null-values`.
pub(super) struct TextCheck<'a> {
    /// `None` if it isn't declared.
    pub declared: Option<&'a Column>,
    pub fast_path: FastPath,
    pub null_words: &'a [String],
    pub texts: &'a dyn Array,
    /// For each row.
    pub suspects: &'a mut [bool],
}

impl TextCheck<'_> {
    /// What `short` makes of each row, or else `any`. It marks those that are not null and give nothing.
    #[inline(always)]
    fn read_short<T: Default>(
        &mut self,
        short: impl Fn(Word) -> Option<T>,
        any: impl FnMut(&[u8]) -> Option<T>,
    ) -> Result<Vec<T>> {
        Ok(match self.texts.data_type() {
            DataType::Utf8View => read_words(self.texts.as_string_view(), short, any, self.suspects),
            DataType::LargeUtf8 => read_words(self.texts.as_string::<i64>(), short, any, self.suspects),
            _ => read_words(to_held(self.texts)?.as_string::<i32>(), short, any, self.suspects),
        })
    }

    /// As [`Self::read_short`], for values that are seldom short.
    fn read<T: Default>(&mut self, any: impl FnMut(&[u8]) -> Option<T>) -> Result<Vec<T>> {
        Ok(match self.texts.data_type() {
            DataType::Utf8View => read_each(self.texts.as_string_view(), any, self.suspects),
            DataType::LargeUtf8 => read_each(self.texts.as_string::<i64>(), any, self.suspects),
            _ => read_each(to_held(self.texts)?.as_string::<i32>(), any, self.suspects),
        })
    }

    #[inline(always)]
    fn numbers<T: ArrowNativeType>(&mut self, scale: u32, stored: impl Fn(i64) -> T) -> Result<Buffer> {
        let fast_path = self.fast_path;
        let FastPath::Number { whole, fraction, .. } = fast_path else {
            unreachable!("the type is a number")
        };
        let any = |text: &[u8]| parse::number(text, fast_path, scale as usize).map(&stored);
        // Whole numbers get a loop of their own, which knows no point.
        let values = if scale == 0 {
            self.read_short(|word| parse::short_number(word, whole as u32, 0, 0).map(&stored), any)
        } else {
            self.read_short(
                |word| parse::short_number(word, whole as u32, fraction as u32, scale).map(&stored),
                any,
            )
        };
        values.map(Buffer::from_vec)
    }

    /// Marks the values that are null words, or break a constraint.
    fn constrain(&mut self) -> Result<()> {
        let Self { fast_path, null_words, .. } = *self;
        let constrained = self.declared.filter(|column| column.is_constrained());
        if null_words.is_empty() && constrained.is_none() {
            return Ok(());
        }
        let passes = |text: &[u8]| {
            let fits = |column: &Column| fast_path.passes(text) && column.allows(text);
            (!null_words.iter().any(|word| word.as_bytes() == text) && constrained.is_none_or(fits))
                .then_some(())
        };
        self.read(passes).map(drop)
    }

    /// For values that stay text.
    pub fn mark(mut self) -> Result<()> {
        let fast_path = self.fast_path;
        if fast_path != FastPath::Any {
            self.read(|text| fast_path.passes(text).then_some(()))?;
        }
        self.constrain()
    }

    /// The values as the type `to`, which `cells` encodes. Those of the marked rows mean nothing.
    #[expect(clippy::redundant_closure, reason = "a function's own name is not inlined")]
    pub fn convert(mut self, to: &DataType, cells: &CellEncoder) -> Result<ArrayRef> {
        self.constrain()?;
        let nulls = self.texts.logical_nulls();
        let values = match *to {
            DataType::Boolean => {
                let values = self.read_short(parse::short_boolean, parse::boolean)?;
                let bits = BooleanBuffer::collect_bool(values.len(), |row| values[row]);
                return Ok(Arc::new(BooleanArray::new(bits, nulls)));
            }
            DataType::Int32 => self.numbers(0, |number| number as i32)?,
            DataType::Int64 => self.numbers(0, |number| number)?,
            DataType::Decimal128(..=18, scale) => self.numbers(scale as u32, i128::from)?,
            DataType::Date32 => Buffer::from_vec(self.read(
                #[inline(always)]
                |text| parse::date(text),
            )?),
            DataType::Timestamp(TimeUnit::Microsecond, None) => Buffer::from_vec(self.read(
                #[inline(always)]
                |text| parse::timestamp(text),
            )?),
            _ => self.encode(to.primitive_width().expect("a type that has a fast path"), cells)?,
        };
        let data = ArrayData::builder(to.clone()).len(self.texts.len()).nulls(nulls).add_buffer(values);
        Ok(make_array(data.align_buffers(true).build()?))
    }

    /// For the types that have no reader of their own here. A value is this many bytes wide.
    fn encode(&mut self, width: usize, cells: &CellEncoder) -> Result<Buffer> {
        let fast_path = self.fast_path;
        let mut values = vec![0_u8; self.texts.len() * width];
        let mut places = values.chunks_mut(width);
        let mut cell = Vec::new();
        self.read(|text| {
            let place = places.next()?;
            let text = str::from_utf8(text).ok().filter(|text| fast_path.passes(text.as_bytes()))?;
            cell.clear();
            cells.push(Kind::Text, text, &mut cell).ok()?;
            place.copy_from_slice(&cell[1..]);
            Some(())
        })?;
        Ok(Buffer::from_vec(values))
    }
}

/// Two loops, so that the first needs few registers.
#[inline(never)]
fn read_words<T: Default>(
    texts: &impl Texts,
    short: impl Fn(Word) -> Option<T>,
    mut any: impl FnMut(&[u8]) -> Option<T>,
    suspects: &mut [bool],
) -> Vec<T> {
    let mut values = Vec::with_capacity(texts.len());
    let mut others = Vec::new();
    values.extend(texts.words().enumerate().map(|(row, word)| {
        short(word).unwrap_or_else(|| {
            others.push(row);
            T::default()
        })
    }));
    for row in others {
        match any(texts.bytes(row)) {
            Some(value) => values[row] = value,
            None => suspects[row] |= texts.is_valid(row),
        }
    }
    values
}

#[inline(never)]
fn read_each<T: Default>(
    texts: &impl Texts,
    mut read: impl FnMut(&[u8]) -> Option<T>,
    suspects: &mut [bool],
) -> Vec<T> {
    let value = |row| {
        read(texts.bytes(row)).unwrap_or_else(|| {
            suspects[row] |= texts.is_valid(row);
            T::default()
        })
    };
    (0..texts.len()).map(value).collect()
}
