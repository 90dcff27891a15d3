//! Makes an Arrow column of the cells that `cell` has encoded.

use arrow_array::StringArray;
use arrow_buffer::{BooleanBuffer, Buffer, MutableBuffer, NullBuffer, NullBufferBuilder, OffsetBuffer};
use arrow_data::ArrayData;
use arrow_schema::{ArrowError, DataType};
use dirtygate_record::BLOCK;

use crate::cell::{NULL, VALUE};

pub(crate) struct Builder {
    data_type: DataType,
    layout: Layout,
    pub nulls: NullBufferBuilder,
    values: MutableBuffer,
    /// Where each cell ends in `values`, or in the one child.
    offsets: Vec<i32>,
    children: Vec<Builder>,
}

#[derive(Clone, Copy)]
enum Layout {
    Fixed(usize),
    Bytes,
    List,
    Struct,
}

#[inline]
fn take<'c>(cells: &mut &'c [u8], len: usize) -> &'c [u8] {
    cells.split_off(..len).expect("a whole cell")
}

#[inline]
fn take_count(cells: &mut &[u8]) -> usize {
    u32::from_le_bytes(take(cells, 4).try_into().expect("four bytes")) as usize
}

impl Builder {
    pub fn new(data_type: &DataType, rows: usize) -> Self {
        let (layout, children) = match data_type {
            DataType::Utf8 | DataType::Binary => (Layout::Bytes, Vec::new()),
            DataType::List(item) | DataType::Map(item, _) => {
                (Layout::List, vec![Self::new(item.data_type(), 0)])
            }
            DataType::Struct(members) => {
                (Layout::Struct, members.iter().map(|member| Self::new(member.data_type(), rows)).collect())
            }
            DataType::Boolean => (Layout::Fixed(1), Vec::new()),
            &DataType::FixedSizeBinary(len) => (Layout::Fixed(len as usize), Vec::new()),
            other => (Layout::Fixed(other.primitive_width().unwrap_or(0)), Vec::new()),
        };
        let (value_bytes, offset_count) = match layout {
            Layout::Fixed(width) => (rows * width, 0),
            Layout::Bytes => (rows * BLOCK, rows),
            Layout::List | Layout::Struct => (0, 0),
        };
        let mut offsets = Vec::with_capacity(offset_count + 1);
        offsets.push(0);
        Self {
            data_type: data_type.clone(),
            layout,
            nulls: NullBufferBuilder::new(rows),
            values: MutableBuffer::new(value_bytes),
            offsets,
            children,
        }
    }

    /// Takes the cell at each of the `cursors` into `cells`, and moves those on.
    pub fn push_each(&mut self, cells: &[u8], cursors: &mut [u32]) {
        let mut rest = cursors;
        while !rest.is_empty() {
            let count = match self.layout {
                _ if cells[rest[0] as usize] != VALUE => 0,
                Layout::Fixed(1) => self.push_fixed::<1>(cells, rest),
                Layout::Fixed(4) => self.push_fixed::<4>(cells, rest),
                Layout::Fixed(8) => self.push_fixed::<8>(cells, rest),
                Layout::Fixed(16) => self.push_fixed::<16>(cells, rest),
                Layout::Bytes => self.push_short(cells, rest),
                _ => 0,
            };
            self.nulls.append_n_non_nulls(count);
            rest = &mut rest[count..];
            if let Some(cursor) = rest.split_off_first_mut() {
                let mut cell = &cells[*cursor as usize..];
                self.push(&mut cell);
                *cursor = (cells.len() - cell.len()) as u32;
            }
        }
    }

    /// Takes cells as long as they have values, and returns how many.
    fn push_fixed<const WIDTH: usize>(&mut self, cells: &[u8], cursors: &mut [u32]) -> usize {
        let start = self.values.len();
        self.values.extend_zeros(cursors.len() * WIDTH);
        let mut count = 0;
        for (cursor, place) in cursors.iter_mut().zip(self.values[start..].as_chunks_mut::<WIDTH>().0) {
            let Some([VALUE, value @ ..]) = cells.get(*cursor as usize..*cursor as usize + 1 + WIDTH) else {
                break;
            };
            place.copy_from_slice(value);
            *cursor += 1 + WIDTH as u32;
            count += 1;
        }
        self.values.truncate(start + count * WIDTH);
        count
    }

    /// The same for bytes that fit a block, which is copied whole.
    fn push_short(&mut self, cells: &[u8], cursors: &mut [u32]) -> usize {
        const HEAD: usize = 5;
        for (count, cursor) in cursors.iter_mut().enumerate() {
            let Some(&[VALUE, len, 0, 0, 0, ref block @ ..]) =
                cells[*cursor as usize..].first_chunk::<{ HEAD + BLOCK }>()
            else {
                return count;
            };
            if usize::from(len) > BLOCK {
                return count;
            }
            let end = self.values.len() + usize::from(len);
            self.values.extend_from_slice(block);
            self.values.truncate(end);
            self.offsets.push(end as i32);
            *cursor += HEAD as u32 + u32::from(len);
        }
        cursors.len()
    }

    /// Takes the next cell off `cells`. One whose value is elsewhere gets zeros for it.
    #[inline]
    fn push(&mut self, cells: &mut &[u8]) {
        let tag = take(cells, 1)[0];
        self.nulls.append(tag != NULL);
        match self.layout {
            _ if tag != VALUE => self.push_blank(),
            Layout::Fixed(width) => self.values.extend_from_slice(take(cells, width)),
            Layout::Bytes => {
                let len = take_count(cells);
                self.values.extend_from_slice(take(cells, len));
                self.offsets.push(self.values.len() as i32);
            }
            Layout::List | Layout::Struct => self.push_nested(cells),
        }
    }

    fn push_nested(&mut self, cells: &mut &[u8]) {
        if let Layout::Struct = self.layout {
            return self.children.iter_mut().for_each(|member| member.push(cells));
        }
        let items = &mut self.children[0];
        for _ in 0..take_count(cells) {
            items.push(cells);
        }
        self.offsets.push(items.nulls.len() as i32);
    }

    fn push_blank(&mut self) {
        match self.layout {
            Layout::Fixed(width) => self.values.extend_zeros(width),
            Layout::Bytes | Layout::List => self.offsets.push(self.offsets[self.offsets.len() - 1]),
            Layout::Struct => self.children.iter_mut().for_each(|member| member.push(&mut &[NULL][..])),
        }
    }

    pub fn finish(mut self) -> Result<ArrayData, ArrowError> {
        let len = self.nulls.len();
        let buffers: Vec<Buffer> = match (self.layout, &self.data_type) {
            (_, DataType::Null) => return Ok(ArrayData::new_null(&DataType::Null, len)),
            (_, DataType::Boolean) => {
                vec![BooleanBuffer::collect_bool(len, |at| self.values[at] != 0).into_inner()]
            }
            (_, DataType::Utf8) => return text_column(self.offsets, self.values.into(), self.nulls.finish()),
            (Layout::Fixed(_), _) => vec![self.values.into()],
            (Layout::Bytes, _) => vec![self.offsets.into(), self.values.into()],
            (Layout::List, _) => vec![self.offsets.into()],
            (Layout::Struct, _) => Vec::new(),
        };
        let children = self.children.into_iter().map(Self::finish).collect::<Result<_, _>>()?;
        ArrayData::builder(self.data_type)
            .len(len)
            .nulls(self.nulls.finish())
            .buffers(buffers)
            .child_data(children)
            .build()
    }
}

/// Arrow's own check of the text is several times slower on what is not ASCII.
#[allow(unsafe_code)]
fn text_column(
    offsets: Vec<i32>,
    values: Buffer,
    nulls: Option<NullBuffer>,
) -> Result<ArrayData, ArrowError> {
    let text = simdutf8::basic::from_utf8(&values).unwrap_or_default();
    let offsets = OffsetBuffer::new(offsets.into());
    let has_its_nulls = nulls.as_ref().is_none_or(|nulls| nulls.len() + 1 == offsets.len());
    if !has_its_nulls || !offsets.iter().all(|&offset| text.is_char_boundary(offset as usize)) {
        return StringArray::try_new(offsets, values, nulls).map(ArrayData::from);
    }
    // SAFETY: the offsets rise, each is at a character of the valid text or at its end, and each row has its null bit.
    Ok(unsafe { StringArray::new_unchecked(offsets, values, nulls) }.into())
}
