//! The columns of an output that has Arrow's types: what each is, what doesn't fit it, and a batch of clean rows.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{RecordBatch, make_array};
use arrow_schema::{ArrowError, DECIMAL256_MAX_PRECISION, DataType, Field, Schema, SchemaRef};
use dirtygate_check::{Type, Validator};
use dirtygate_connector::{Encoder, InputTypes, Rows, check_fields};
use dirtygate_record::error::{Error, Result};
use dirtygate_record::values::{Template, Values};
use dirtygate_record::{
    Batch, Code, Fault, Field as Given, Kind, Mask, Row, Shape, Source, Storage, TypedColumns,
};
use jiff::tz::TimeZone;

use crate::builder::Builder;
use crate::cell::{CellEncoder, NULL, TYPED};
use crate::columns::{Column, Columns};
use crate::types::{field_for, have_one_type, is_binary};

/// So many rows are taken apart at a time.
const ROWS_IN_CACHE: usize = 256;

/// What a job says of its output's types.
#[derive(Clone)]
pub struct OutputSettings {
    /// It has the declared columns.
    pub validator: Arc<Validator>,
    /// With this zone and its name, declared timestamps are instants.
    pub zone: Option<(String, TimeZone)>,
}

/// A shape with a type for each of its columns.
pub struct Output {
    /// Finds the slot of an input's column.
    shape: Shape,
    pub(crate) slots: Vec<Slot>,
    schema: SchemaRef,
}

pub(crate) struct Slot {
    pub column: Column,
    declared: Option<Type>,
    is_binary: bool,
    /// Its values may be written otherwise than they came.
    is_reformatted: bool,
    pub cells: CellEncoder,
}

fn name_in_arrow(zone: &TimeZone) -> String {
    let offset = || {
        let minutes = zone.to_offset(jiff::Timestamp::UNIX_EPOCH).seconds() / 60;
        format!("{}{:02}:{:02}", if minutes < 0 { '-' } else { '+' }, minutes.abs() / 60, minutes.abs() % 60)
    };
    zone.iana_name().map_or_else(offset, String::from)
}

impl OutputSettings {
    /// `zone` is `writer.time-zone`.
    pub fn new(validator: Arc<Validator>, zone: Option<TimeZone>) -> Self {
        Self { validator, zone: zone.map(|zone| (name_in_arrow(&zone), zone)) }
    }

    fn declared_column(&self, declared: &dirtygate_check::Column) -> Result<Column> {
        let name = &declared.name;
        let Some(field) = field_for(name, declared.kind, self.zone.is_some()) else {
            return Err(Error::config(format!(
                "the column \"{name}\" is a {}, and the output's decimals have 1 to {DECIMAL256_MAX_PRECISION} digits",
                declared.kind
            )));
        };
        let field = field.with_nullable(!declared.is_required);
        let presented = match (field.data_type(), &self.zone) {
            (&DataType::Timestamp(unit, _), Some((zone, _))) => {
                field.clone().with_data_type(DataType::Timestamp(unit, Some(zone.as_str().into())))
            }
            _ => field.clone(),
        };
        Ok(Column { field: field.into(), presented: presented.into() })
    }

    /// A declared column has its type. Another has that of the `existing` output's column, or else of the input's.
    pub fn bind(&self, shape: &Shape, input: &InputTypes, existing: &[Column]) -> Result<Output> {
        let declared: HashMap<usize, _> = (self.validator.columns().iter())
            .filter_map(|column| Some((shape.find(&column.name, 0)?, column)))
            .collect();
        let typed = input.columns.as_deref().and_then(Columns::of);
        let typed: HashMap<&String, &Column> =
            typed.iter().flat_map(|typed| typed.flat.iter()).map(|(name, column)| (name, column)).collect();
        let is_fixed = true;
        let written =
            Shape::new(existing.iter().map(|column| column.field.name().clone()).collect(), &[], is_fixed);
        let mut slots = Vec::new();
        for (slot, (name, label)) in shape.names.iter().zip(&shape.labels).enumerate() {
            let declared = declared.get(&slot);
            let column = match (
                declared,
                written.find(label, slot).map(|at| &existing[at]).or(typed.get(name).copied()),
            ) {
                (Some(declared), _) => self.declared_column(declared)?,
                (None, Some(column)) => column.clone(),
                (None, None) if input.binary.contains(name) => {
                    Arc::new(Field::new("", DataType::Binary, true)).into()
                }
                (None, None) => Arc::new(Field::new("", DataType::Utf8, true)).into(),
            };
            let labelled = |field: &Field| Arc::new(field.clone().with_name(label));
            let column = Column { field: labelled(&column.field), presented: labelled(&column.presented) };
            let is_reformatted = declared.is_some_and(|declared| declared.output_format.is_some());
            let declared = declared.map(|declared| declared.kind);
            let zone = self.zone.as_ref().map(|(_, zone)| zone);
            let cells = CellEncoder::new(&column.field, declared.filter(|_| !is_reformatted), zone);
            slots.push(Slot { is_binary: is_binary(&column.field), column, declared, is_reformatted, cells });
        }
        let fields: Vec<_> = slots.iter().map(|slot| Arc::clone(&slot.column.field)).collect();
        Ok(Output {
            shape: Shape::new(shape.names.clone(), &[], is_fixed),
            slots,
            schema: Schema::new(fields).into(),
        })
    }
}

impl Output {
    /// That of its batches.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The same, as a program that uses Arrow should get it.
    pub fn presented(&self) -> Schema {
        Schema::new(self.slots.iter().map(|slot| Arc::clone(&slot.column.presented)).collect::<Vec<_>>())
    }

    /// What each slot holds, as far as that decides how a declared column's values are read.
    pub fn storage(&self) -> Vec<Storage> {
        let storage = |slot: &Slot| match (slot.declared, slot.column.field.data_type()) {
            (Some(Type::Date), _) => Storage::Date,
            (Some(Type::Time), _) => Storage::Time,
            (Some(Type::Timestamp), DataType::Timestamp(_, None)) => Storage::DateTime,
            (Some(Type::Timestamp), _) => Storage::Instant,
            _ => Storage::Other,
        };
        self.slots.iter().map(storage).collect()
    }

    /// For each slot, the one of `columns` that has its values just as it holds them.
    fn sources(&self, columns: &Columns) -> Vec<Option<usize>> {
        let mut sources = vec![None; self.slots.len()];
        for (index, (name, given)) in columns.names().iter().zip(columns.columns.iter()).enumerate() {
            if let Some(slot) = self.shape.find(name, index)
                && have_one_type(&self.slots[slot].column.field, &given.field)
                && !self.slots[slot].is_reformatted
            {
                sources[slot] = Some(index);
            }
        }
        sources
    }

    /// The columns of `rows`, which it has encoded.
    pub fn batch(&self, rows: Rows) -> std::result::Result<RecordBatch, ArrowError> {
        let len = rows.ends.len();
        let mut builders: Vec<_> =
            self.schema.fields().iter().map(|field| Builder::new(field.data_type(), len)).collect();
        // Where each row's next cell is.
        let mut cursors: Vec<u32> = [0].iter().chain(rows.ends).take(len).copied().collect();
        for cursors in cursors.chunks_mut(ROWS_IN_CACHE) {
            for builder in &mut builders {
                builder.push_each(rows.buffer, cursors);
            }
        }
        let typed = rows.typed.and_then(|typed| Some((Columns::of(typed.columns)?, typed.rows)));
        let sources = typed.map(|(columns, _)| self.sources(columns)).unwrap_or_default();
        let mut arrays = Vec::new();
        for (slot, mut builder) in builders.into_iter().enumerate() {
            arrays.push(match (typed, sources.get(slot)) {
                (Some((columns, rows)), Some(&Some(source))) => {
                    columns.select(source, rows, builder.nulls.finish().as_ref())?
                }
                _ => make_array(builder.finish()?),
            });
        }
        RecordBatch::try_new(Arc::clone(&self.schema), arrays)
    }
}

impl Slot {
    /// Bytes come in hex, which text would keep as such, and text may look like.
    fn confuses_bytes_and_text(&self, name: &String, source: &Source) -> bool {
        self.declared.is_none()
            && source.binary_columns.as_ref().is_some_and(|binary| binary.contains(name) != self.is_binary)
    }

    /// Text such as `00501` is a code, unless the job has declared it a number.
    fn would_lose_zeros(&self, field: &Given) -> bool {
        self.declared.is_none()
            && self.column.field.data_type().is_numeric()
            && matches!(field.value.as_bytes(), [b'0', b'0'..=b'9', ..])
    }

    /// What is wrong with the field that the input calls `name`, if anything is.
    #[inline]
    fn fault<'a>(
        &self,
        field: Option<&Given<'a>>,
        name: &String,
        source: &Source,
        scratch: &mut Vec<u8>,
    ) -> Option<Fault<'a>> {
        let (field, (code, why)) = match field {
            None if self.cells.is_nullable => return None,
            None => return Some(Fault::new(Code::Null, "the output does not take a null here")),
            Some(field) if field.kind == Kind::Typed => return None,
            Some(field) if self.confuses_bytes_and_text(name, source) => {
                let why = if self.is_binary {
                    "is not bytes, which the output has here"
                } else {
                    "is bytes, which the output doesn't have here"
                };
                (field, (Code::Type, why.into()))
            }
            Some(_) if !self.cells.may_refuse() => return None,
            Some(field) if self.would_lose_zeros(field) => {
                (field, (Code::Type, "starts with a zero, which the output's number would lose".into()))
            }
            Some(field) => {
                scratch.clear();
                (field, self.cells.push(field.kind, &field.text(), scratch).err()?)
            }
        };
        // The validator applies the masks.
        Some(Fault { value: Some((field.text(), Mask::None)), ..Fault::new(code, why) })
    }
}

impl Encoder for Output {
    fn check<'a>(
        &'a self,
        source: &Source,
        shape: &'a Shape,
        row: &mut Row<'a>,
        faults: &mut Vec<Fault<'a>>,
    ) {
        let mut scratch = Vec::new();
        check_fields(shape, row, faults, |slot, field, name| {
            let field = field.as_deref().filter(|field| field.kind != Kind::Null);
            self.slots[slot].fault(field, name, source, &mut scratch).map_or(Ok(()), Err)
        });
    }

    fn encode(&self, row: &Row, _: &Shape, out: &mut Vec<u8>) {
        for (slot, field) in self.slots.iter().zip(row.by_slot()) {
            match field {
                None => out.push(NULL),
                Some(field) if field.kind == Kind::Typed => out.push(TYPED),
                Some(field) if field.kind == Kind::Escaped => {
                    slot.cells.push(field.kind, &field.text(), out).expect("checked")
                }
                Some(field) => slot.cells.push(field.kind, &field.value, out).expect("checked"),
            }
        }
    }

    /// An undeclared column that is not text has checks of its own.
    fn template(&self, model: &Row, _: &Shape) -> Option<Template> {
        let mut template = Template::default();
        for (slot, place) in self.slots.iter().zip(&model.placed) {
            match *place {
                Some(_) if slot.declared.is_none() && *slot.column.field.data_type() != DataType::Utf8 => {
                    return None;
                }
                Some(place) => template.push_column(place as usize),
                None if slot.cells.is_nullable => template.push_text(&[NULL]),
                None => return None,
            }
        }
        Some(template)
    }

    fn encode_values(&self, model: &Row, _: &Shape, values: &mut Values) {
        for (place, field) in model.fields.iter().enumerate() {
            if let Some(slot) = field.slot {
                self.slots[slot].cells.push_all(field.kind, values, place);
            }
        }
    }

    fn takes_typed(&self, batch: &Batch) -> Vec<bool> {
        let Some(columns) = batch.typed.as_deref().and_then(Columns::of) else { return Vec::new() };
        let fits = |(slot, source): (&Slot, Option<usize>)| {
            source
                .is_some_and(|source| slot.declared.is_none_or(|declared| columns.all_fit(source, declared)))
        };
        self.slots.iter().zip(self.sources(columns)).map(fits).collect()
    }
}
