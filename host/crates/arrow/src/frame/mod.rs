//! Takes the rows of a data frame apart into the good and the bad, a chunk at a time.
//!
//! The fast path goes down each column. The rows that it can't vouch for are the chunk's suspects, which the caller
//! gives the full check. The good rows are then gathered from the two.

mod arena;
mod fast_path;
mod held;

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, RecordBatch, RecordBatchOptions, StringArray, make_array, new_null_array,
};
use arrow_schema::{ArrowError, DataType, Field, FieldRef, Schema, SchemaRef};
use dirtygate_check::{FastPath, Type, Validator};
use dirtygate_record::{Declared, Kind, Shape, Source, TypedColumns};

use self::arena::Arena;
use self::fast_path::TextCheck;
use self::held::{Result, Run, gather, held_field, held_rows, held_type, push_row, select, to_held};
use crate::columns::{Columns, all_fit};
use crate::output::Output;
use crate::text::to_text;
use crate::types::{have_one_type, is_uuid};

/// The library that gets the good rows. A declared type that it lacks becomes text.
#[derive(Clone, Copy, PartialEq)]
pub enum Library {
    /// It has every type.
    Arrow,
    /// It has every type, through pyarrow.
    Pandas,
    /// Its own text stays in its own form.
    Polars,
    /// It is given no extension types.
    Spark,
}

impl Library {
    /// Whether it takes rows out of its own frame, which keeps what Arrow knows nothing of. It gets nulls in place of
    /// the columns that are unchanged.
    pub fn selects_rows(self) -> bool {
        matches!(self, Self::Pandas | Self::Polars)
    }

    fn lacks(self, field: &Field) -> bool {
        let is_wide = matches!(field.data_type(), DataType::Decimal256(..));
        match self {
            Self::Arrow | Self::Pandas => false,
            Self::Polars => is_wide || field.extension_type_name().is_some(),
            Self::Spark => is_wide || is_uuid(field) || matches!(field.data_type(), DataType::Time64(_)),
        }
    }
}

/// The columns of a frame as the check holds them, with no rows. An error finishes "FRAME: ".
pub fn frame_columns(schema: &Schema, declared: &[Declared]) -> std::result::Result<Columns, String> {
    Columns::new(schema.fields().iter().map(|field| held_field(field).into()).collect(), declared)
}

/// Where the values of one of the output's columns come from, for the rows that aren't suspects.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    /// The frame's column of text at this place.
    Text(usize),
    /// The frame's column at this place, which has the right type.
    Typed(usize),
    /// The frame lacks it.
    Missing,
    /// Only the full check can tell, so every row is a suspect.
    Unknown,
}

struct SlotPlan {
    origin: Origin,
    /// The place of the frame's column that has all its values just as they go out.
    unchanged: Option<usize>,
    /// Its place among the declared columns.
    declared: Option<usize>,
    fast_path: FastPath,
    null_words: Vec<String>,
    becomes_text: bool,
    /// `None` unless its values have a fixed width.
    arena: Option<Arena>,
}

/// How the rows of one frame become those of one output.
pub struct FramePlan {
    validator: Arc<Validator>,
    columns: Columns,
    output: Output,
    slots: Vec<SlotPlan>,
    has_fast_path: bool,
    good_schema: SchemaRef,
}

/// What a [`FramePlan`] is made of.
pub struct FrameBinding<'a> {
    /// The frame's own.
    pub schema: &'a Schema,
    /// How many it has.
    pub rows: usize,
    /// What [`frame_columns`] gave for that.
    pub columns: Columns,
    /// It has the declared columns.
    pub validator: &'a Arc<Validator>,
    /// That of the output.
    pub shape: &'a Shape,
    /// That of the suspects' batches.
    pub source: &'a Source,
    /// Who gets the good rows.
    pub library: Library,
}

impl FrameBinding<'_> {
    fn plan_slot(
        &self,
        slot: usize,
        output: &Output,
        place: Option<usize>,
        declared: Option<usize>,
    ) -> SlotPlan {
        let column = declared.map(|at| &self.validator.columns()[at]);
        let field = &output.slots[slot].column.field;
        let null_words = match self.shape.null_values(Some(slot)) {
            Some(own) => own.to_vec(),
            None => self.source.null_values.iter().filter(|word| !word.is_empty()).cloned().collect(),
        };
        let fast_path = column.map_or(FastPath::Any, |column| column.fast_path(self.source.decimal_mark));
        let given = place.map(|place| (place, &self.columns.columns[place].field));
        let origin = match given {
            None if self.columns.header().iter().any(|name| self.shape.find(name, slot) == Some(slot)) => {
                Origin::Unknown
            }
            None if field.is_nullable() => Origin::Missing,
            Some((place, given)) if *given.data_type() == DataType::Utf8 && fast_path != FastPath::Never => {
                Origin::Text(place)
            }
            Some((place, given))
                if have_one_type(given, field)
                    && null_words.is_empty()
                    && column.is_none_or(|column| column.is_only_a_type()) =>
            {
                Origin::Typed(place)
            }
            _ => Origin::Unknown,
        };
        let stays_text = |column: &dirtygate_check::Column| {
            self.library == Library::Polars
                && column.kind.is_text()
                && matches!(origin, Origin::Text(place) if *self.schema.field(place).data_type() == DataType::Utf8View)
        };
        let unchanged = place.filter(|_| null_words.is_empty() && column.is_none_or(stays_text));
        let becomes_text = column.is_some() && self.library.lacks(field);
        let arena = field.data_type().primitive_width().map(|width| Arena::new(width, self.rows));
        SlotPlan { origin, unchanged, declared, fast_path, null_words, becomes_text, arena }
    }
}

/// Some rows of a frame, after the fast path.
pub struct Chunk {
    /// As they came.
    pub rows: RecordBatch,
    /// The rows that need the full check, in order.
    pub suspects: Vec<u32>,
    /// For each slot, the values of the other rows, unless it has none to give.
    converted: Vec<Option<ArrayRef>>,
}

impl Chunk {
    /// These `rows`, which ascend, as they came.
    pub fn select(&self, rows: &[u32]) -> Result<Vec<ArrayRef>> {
        self.rows.columns().iter().map(|column| select(column, rows)).collect()
    }
}

impl FramePlan {
    /// `output` is bound to the same columns.
    pub fn new(binding: FrameBinding, output: Output) -> Self {
        let FrameBinding { schema, validator, shape, library, .. } = binding;
        let mut places = vec![None; shape.names.len()];
        for (place, name) in binding.columns.names().iter().enumerate() {
            if let Some(slot) = shape.find(name, place) {
                places[slot] = Some(place);
            }
        }
        let mut declared = vec![None; shape.names.len()];
        for (at, column) in validator.columns().iter().enumerate() {
            if let Some(slot) = shape.find(&column.name, at) {
                declared[slot] = Some(at);
            }
        }
        let slots: Vec<_> = (0..places.len())
            .map(|slot| binding.plan_slot(slot, &output, places[slot], declared[slot]))
            .collect();
        let good_field = |(plan, slot): (&SlotPlan, &crate::output::Slot)| -> FieldRef {
            let own = &slot.column.presented;
            match plan.unchanged {
                Some(_) if library.selects_rows() => Field::new(own.name(), DataType::Null, true).into(),
                Some(place) => schema.field(place).clone().with_name(own.name()).into(),
                None if plan.becomes_text => Field::new(own.name(), DataType::Utf8, own.is_nullable()).into(),
                None => Arc::clone(own),
            }
        };
        let good_schema = Schema::new(slots.iter().zip(&output.slots).map(good_field).collect::<Vec<_>>());
        let has_members = binding.columns.names().iter().any(|name| shape.is_parent(name));
        Self {
            validator: Arc::clone(validator),
            has_fast_path: !has_members && slots.iter().all(|slot| slot.origin != Origin::Unknown),
            columns: binding.columns,
            output,
            slots,
            good_schema: good_schema.into(),
        }
    }

    /// From now on, every row is a suspect.
    pub fn without_fast_path(self) -> Self {
        Self { has_fast_path: false, ..self }
    }

    /// It encodes the suspects that are clean.
    pub fn output(&self) -> &Output {
        &self.output
    }

    /// That of the good rows.
    pub fn good_schema(&self) -> &SchemaRef {
        &self.good_schema
    }

    /// For each of its columns, the place of the frame's that it is taken from unchanged, if any.
    pub fn unchanged(&self) -> Vec<Option<usize>> {
        self.slots.iter().map(|slot| slot.unchanged).collect()
    }

    /// Takes `rows` down the fast path.
    pub fn convert(&self, rows: RecordBatch) -> Result<Chunk> {
        let mut is_suspect = vec![!self.has_fast_path; rows.num_rows()];
        let mut converted = vec![None; self.slots.len()];
        if self.has_fast_path {
            for (slot, values) in converted.iter_mut().enumerate() {
                *values = self.convert_slot(slot, &rows, &mut is_suspect)?;
            }
        }
        let is_suspect: Vec<u8> = is_suspect.into_iter().map(u8::from).collect();
        let suspects = memchr::memchr_iter(1, &is_suspect).map(|row| row as u32).collect();
        Ok(Chunk { rows, suspects, converted })
    }

    fn convert_slot(
        &self,
        slot: usize,
        rows: &RecordBatch,
        suspects: &mut [bool],
    ) -> Result<Option<ArrayRef>> {
        let plan = &self.slots[slot];
        let bound = &self.output.slots[slot];
        let field = &bound.column.field;
        let (Origin::Text(place) | Origin::Typed(place)) = plan.origin else {
            return Ok(Some(new_null_array(field.data_type(), rows.num_rows())));
        };
        let given = rows.column(place);
        if let (Some(nulls), false) = (given.logical_nulls(), field.is_nullable()) {
            (!nulls.inner()).set_indices().for_each(|row| suspects[row] = true);
        }
        let declared = plan.declared.map(|at| &self.validator.columns()[at]);
        if let Origin::Text(_) = plan.origin {
            let check = TextCheck {
                declared,
                fast_path: plan.fast_path,
                null_words: &plan.null_words,
                texts: given,
                suspects,
            };
            if *field.data_type() != DataType::Utf8 {
                return check.convert(field.data_type(), &bound.cells).map(Some);
            }
            check.mark()?;
        }
        if plan.unchanged.is_some() {
            return Ok(None);
        }
        let held = to_held(given)?;
        let kind = declared.map_or(Type::Text, |column| column.kind);
        if matches!(plan.origin, Origin::Typed(_)) && !all_fit(&held, kind) {
            suspects.fill(true);
        }
        Ok(Some(held))
    }

    /// The columns of these suspects of `chunk`, for the full check.
    pub fn suspects(&self, chunk: &Chunk, which: Range<usize>) -> Result<Columns> {
        let rows = &chunk.suspects[which];
        Ok(self
            .columns
            .with(chunk.rows.columns().iter().map(|array| held_rows(array, rows)).collect::<Result<_>>()?))
    }

    /// All rows of `chunk` but the `dirty` ones. Its other suspects are in the `checked` batches of the output.
    /// It frees the converted values, so that the next chunk's are in the cache.
    pub fn good(&self, chunk: &mut Chunk, dirty: &[u32], checked: &[RecordBatch]) -> Result<RecordBatch> {
        let len = chunk.rows.num_rows();
        let (as_they_came, merged) = runs_of_good(len, &chunk.suspects, dirty, checked);
        let mut arrays = Vec::new();
        for (slot, (plan, field)) in self.slots.iter().zip(self.good_schema.fields()).enumerate() {
            if field.data_type().is_null() {
                arrays.push(new_null_array(&DataType::Null, len - dirty.len()));
                continue;
            }
            if let Some(place) = plan.unchanged {
                arrays.push(gather(&[chunk.rows.column(place)], &as_they_came)?);
                continue;
            }
            let held = &self.output.slots[slot].column.field;
            let converted =
                chunk.converted[slot].take().unwrap_or_else(|| new_null_array(held.data_type(), 0));
            let mut sources: Vec<&dyn Array> = vec![&converted];
            sources.extend(checked.iter().map(|batch| &**batch.column(slot)));
            let array = match &plan.arena {
                Some(arena) => arena.gather(&sources, &merged)?,
                None => gather(&sources, &merged)?,
            };
            arrays.push(if plan.becomes_text { as_text(held, &array) } else { presented(array, field)? });
        }
        let options = RecordBatchOptions::new().with_row_count(Some(len - dirty.len()));
        RecordBatch::try_new_with_options(Arc::clone(&self.good_schema), arrays, &options)
    }
}

/// The good rows as runs of the chunk itself, and as runs of the converted values followed by the `checked` batches.
fn runs_of_good(
    len: usize,
    suspects: &[u32],
    dirty: &[u32],
    checked: &[RecordBatch],
) -> (Vec<Run>, Vec<Run>) {
    let between = |rows: &[u32]| -> Vec<Range<usize>> {
        let starts = std::iter::once(0).chain(rows.iter().map(|&row| row as usize + 1));
        let ends = rows.iter().map(|&row| row as usize).chain([len]);
        starts.zip(ends).map(|(start, end)| start..end).collect()
    };
    let as_they_came =
        between(dirty).into_iter().filter(|rows| !rows.is_empty()).map(|rows| (0, rows)).collect();

    let batches = (1..).zip(checked);
    let mut clean_suspects =
        batches.flat_map(|(array, batch)| (0..batch.num_rows()).map(move |row| (array, row)));
    let mut dirty = dirty.iter().peekable();
    let mut merged = Vec::new();
    for (at, rows) in between(suspects).into_iter().enumerate() {
        if !rows.is_empty() {
            merged.push((0, rows));
        }
        if suspects.get(at).is_some_and(|suspect| dirty.next_if_eq(&suspect).is_none()) {
            let (array, row) = clean_suspects.next().expect("a row for each clean suspect");
            push_row(&mut merged, array, row);
        }
    }
    (as_they_came, merged)
}

fn as_text(field: &Field, array: &dyn Array) -> ArrayRef {
    let values = (0..array.len()).map(|row| to_text(field, array, row));
    Arc::new(values.map(|(kind, text)| (kind != Kind::Null).then_some(text)).collect::<StringArray>())
}

/// It differs from how it is held by the name of its zone, if at all.
fn presented(array: ArrayRef, field: &Field) -> std::result::Result<ArrayRef, ArrowError> {
    if array.data_type() == field.data_type() {
        return Ok(array);
    }
    debug_assert_eq!(*array.data_type(), held_type(field.data_type()));
    Ok(make_array(array.to_data().into_builder().data_type(field.data_type().clone()).build()?))
}
