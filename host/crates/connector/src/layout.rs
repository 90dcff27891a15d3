//! How a writer binds to a job's columns, and encodes rows on the checking threads.

use std::sync::Arc;

use dirtygate_record::error::{Error, Result};
use dirtygate_record::values::{Template, Values};
use dirtygate_record::{Batch, Fault, Field, Row, Shape, Source, Storage, Syntax, TypedColumns, fold};

/// What a writer writes to, as far as that decides the output's columns.
pub trait Target: Send + Sync {
    /// Whether the first header or record fixes the columns.
    fn fixes_columns(&self) -> bool;

    /// The table with all its columns, if it is one and that exists.
    fn table(&self) -> Option<&Table> {
        None
    }

    /// Fails if it can't hold these columns.
    fn bind(&self, binding: Binding) -> Result<Box<dyn Encoder>>;
}

/// The columns that a target is bound to.
pub struct Binding<'a> {
    /// A target that has types, and is no table, sets its `storage`.
    pub shape: &'a mut Shape,
    /// What they are in the input.
    pub input: &'a InputTypes,
    /// The table's column for each slot of the shape; empty if there is no table.
    pub table_columns: &'a [TableColumn],
}

/// What a reader knows of its columns' types before the first record.
#[derive(Clone, Default)]
pub struct InputTypes {
    /// Like those of its batches, with no rows.
    pub columns: Option<Arc<dyn TypedColumns>>,
    /// The columns whose values are bytes, in hex.
    pub binary: Vec<String>,
}

/// Makes the bytes that a writer takes of each clean row.
pub trait Encoder: Send + Sync {
    /// Adds the faults that the destination would find in fields that have none yet. It may change their values.
    fn check<'a>(
        &'a self,
        _source: &Source,
        _shape: &'a Shape,
        _row: &mut Row<'a>,
        _faults: &mut Vec<Fault<'a>>,
    ) {
    }

    /// Appends a row that has no fault.
    fn encode(&self, row: &Row, shape: &Shape, out: &mut Vec<u8>);

    /// Whether a normalized record in `syntax` needs no `check`, and is its own row with a line end after it.
    fn takes_as_is(&self, _syntax: Syntax) -> bool {
        false
    }

    /// How a row is made of the values of a CSV record that is like `model`. With none, each record is encoded alone.
    fn template(&self, _model: &Row, _shape: &Shape) -> Option<Template> {
        None
    }

    /// Rewrites the normalized `values` as the template takes them, and makes a suspect of each record in which
    /// `check` may find a fault. There is a column for each field of the `model`.
    fn encode_values(&self, _model: &Row, _shape: &Shape, _values: &mut Values) {}

    /// For each slot, whether the writer takes its values straight from the batch's typed column, and they are all
    /// of the declared type. Such a field may come with no text.
    fn takes_typed(&self, _batch: &Batch) -> Vec<bool> {
        Vec::new()
    }

    /// False if rows are only counted.
    fn needs_bytes(&self) -> bool {
        true
    }
}

/// Gives `check` the slot, the field and the name of each column that has no fault yet, and adds what it finds.
#[inline]
pub fn check_fields<'a>(
    shape: &'a Shape,
    row: &mut Row<'a>,
    faults: &mut Vec<Fault<'a>>,
    mut check: impl FnMut(usize, Option<&mut Field<'a>>, &'a String) -> std::result::Result<(), Fault<'a>>,
) {
    let earlier = faults.len();
    for (slot, (place, name)) in row.placed.iter().zip(&shape.names).enumerate() {
        if faults[..earlier].iter().any(|fault| fault.field.as_deref() == Some(name)) {
            continue;
        }
        if let Err(fault) = check(slot, place.map(|at| &mut row.fields[at as usize]), name) {
            faults.push(fault.in_field(name));
        }
    }
}

/// The target and the encoder of rows that are only counted.
pub struct NoRows;

impl Target for NoRows {
    fn fixes_columns(&self) -> bool {
        false
    }

    fn bind(&self, _: Binding) -> Result<Box<dyn Encoder>> {
        Ok(Box::new(Self))
    }
}

impl Encoder for NoRows {
    fn encode(&self, _: &Row, _: &Shape, _: &mut Vec<u8>) {}

    fn takes_as_is(&self, _: Syntax) -> bool {
        true
    }

    fn needs_bytes(&self) -> bool {
        false
    }
}

/// The output's columns, with all that depends on them.
pub struct Layout {
    /// Their names, in order.
    pub shape: Shape,
    /// The table, with its column for each slot of the shape.
    pub table: Option<Table>,
    /// Bound to those columns.
    pub encoder: Box<dyn Encoder>,
    /// What it was bound with.
    pub input: InputTypes,
}

impl Layout {
    /// Fails if the target is a table that lacks one of the shape's columns, or needs one more.
    pub fn bind(mut shape: Shape, input: InputTypes, target: &dyn Target) -> Result<Self> {
        let table = target.table().map(|table| table.select(&shape.labels)).transpose()?;
        let table_columns = table.as_ref().map_or(&[][..], |table| &table.columns);
        shape.storage = table_columns.iter().map(|column| column.storage).collect();
        let encoder = target.bind(Binding { shape: &mut shape, input: &input, table_columns })?;
        Ok(Self { shape, table, encoder, input })
    }

    /// For input of which no record can be clean.
    pub fn unbound(shape: Shape) -> Self {
        Self { shape, table: None, encoder: Box::new(NoRows), input: InputTypes::default() }
    }
}

/// A destination that has columns of its own.
pub struct Table {
    /// For messages.
    pub name: String,
    /// In order.
    pub columns: Vec<TableColumn>,
    /// Ends the message about a column that it needs, and that the input lacks.
    pub missing_column_hint: &'static str,
}

/// A column of a [`Table`].
#[derive(Clone)]
pub struct TableColumn {
    /// As the table has it.
    pub name: String,
    /// Its place among all the table's columns.
    pub place: usize,
    /// What it holds.
    pub storage: Storage,
    /// It takes a null, or the server makes a value of one.
    pub takes_null: bool,
    /// A row may leave it out.
    pub has_default: bool,
    /// `SELECT *` leaves it out.
    pub is_invisible: bool,
}

impl Table {
    /// The names of its columns.
    pub fn names(&self) -> Vec<String> {
        self.columns.iter().map(|column| column.name.clone()).collect()
    }

    /// The column that `name` means. A table may have names that differ only in case.
    pub fn find(&self, name: &str) -> Option<&TableColumn> {
        let folded = fold(name);
        let exact = self.columns.iter().find(|column| column.name == name);
        exact.or_else(|| self.columns.iter().find(|column| fold(&column.name) == folded))
    }

    fn select(&self, labels: &[String]) -> Result<Self> {
        let table = &self.name;
        let mut columns = Vec::new();
        for label in labels {
            let Some(column) = self.find(label) else {
                let names = self.names().join(", ");
                return Err(Error::config(format!(
                    "the table {table} has no column \"{label}\"; its columns are {names}"
                )));
            };
            columns.push(column.clone());
        }
        let is_lacking = |column: &&TableColumn| {
            !column.has_default
                && !column.takes_null
                && columns.iter().all(|given| given.place != column.place)
        };
        if !columns.is_empty()
            && let Some(needed) = self.columns.iter().find(is_lacking)
        {
            return Err(Error::config(format!(
                "the table {table} needs the column \"{}\", which the input lacks{}",
                needed.name, self.missing_column_hint
            )));
        }
        Ok(Self { name: table.clone(), columns, missing_column_hint: self.missing_column_hint })
    }
}
