//! Fixes the output's columns, from the first header or record, and what the writer holds them to.

use std::sync::Arc;

use crate::check::TargetColumn;
use crate::error::{Error, Result};
use crate::reader::Reader;
use crate::record::{Definition, Destination, Shape, fold};
use crate::writer::{self, Format};

/// The output's columns, with all that depends on them.
#[derive(Default)]
pub(super) struct Layout {
    pub shape: Shape,
    pub table: Option<(Vec<TargetColumn>, Destination)>,
}

/// All that a layout is made from, but for the input's own columns.
#[derive(Clone)]
pub(super) struct Blueprint {
    declared: Vec<String>,
    format: Format,
    /// The output's names, by position.
    labels: Option<Vec<String>>,
    /// They are the table's own, since `writer.columns` is `["*"]`.
    has_all_labels: bool,
    /// The reader gives the declared columns and no others.
    is_projected: bool,
    table: Option<Destination>,
}

impl Blueprint {
    pub fn new(
        declared: Vec<String>,
        is_projected: bool,
        writer: &writer::Settings,
        table: Option<Destination>,
    ) -> Self {
        let all =
            || table.as_ref().map(|table| table.columns.iter().map(|column| column.name.clone()).collect());
        let labels =
            writer.columns.clone().and_then(|labels| if labels == ["*"] { all() } else { Some(labels) });
        let has_all_labels = writer.columns.as_ref().is_some_and(|labels| labels == &["*"]);
        Self { declared, format: writer.format, labels, has_all_labels, is_projected, table }
    }

    /// Settles which columns `reader` gives, and then does as [`Self::early`].
    pub fn for_reader(
        &self,
        fixed: Option<&[String]>,
        reader: &mut dyn Reader,
    ) -> Result<Option<Arc<Layout>>> {
        if self.is_projected {
            return self.early(fixed, reader.header());
        }
        if let Some(fixed) = fixed {
            reader.reveal_columns(fixed)?;
            reader.keep_columns(fixed);
        } else if let Some(table) = &self.table {
            let given = reader.header().map_or(0, <[_]>::len);
            if self.labels.is_none() || self.has_all_labels && given < table.columns.len() {
                let names: Vec<String> = table.columns.iter().map(|column| column.name.clone()).collect();
                reader.reveal_columns(&names)?;
            }
        }
        self.early(fixed, reader.header())
    }

    /// The layout, if it is known before any record. `fixed` holds the columns of the run that is resumed.
    pub fn early(&self, fixed: Option<&[String]>, header: Option<&[String]>) -> Result<Option<Arc<Layout>>> {
        let declared = &self.declared;
        let shape = match (fixed, header) {
            _ if self.is_projected => Shape::projected(declared),
            _ if !self.format.fixes_columns() && self.labels.is_none() => Shape::open(declared),
            (Some(names), _) => Shape::new(names.into(), declared, true),
            (None, Some(found)) => Shape::fixed(found, declared),
            (None, None) => return Ok(None),
        };
        self.complete(shape).map(Some)
    }

    /// The layout that the keys of the first JSON record fix. A wrong key there costs that record alone.
    pub fn of_record(&self, mut found: Vec<String>) -> Result<Arc<Layout>> {
        if let (Some(table), None) = (&self.table, &self.labels) {
            let is = |column: &Definition, name: &String| fold(&column.name) == fold(name);
            found.retain(|name| table.columns.iter().any(|column| is(column, name)));
            let needed = table.columns.iter().filter(|column| !column.has_default || found.is_empty());
            found.extend(
                needed
                    .filter(|column| !found.iter().any(|name| is(column, name)))
                    .map(|column| column.name.clone())
                    .collect::<Vec<_>>(),
            );
        }
        self.complete(Shape::fixed(&found, &self.declared))
    }

    /// The layout of an input that had neither a header nor an intact record.
    pub fn of_nothing(&self) -> Arc<Layout> {
        Arc::new(Layout { shape: Shape::fixed(&[], &self.declared), table: None })
    }

    pub fn declared(&self) -> &[String] {
        &self.declared
    }

    /// Where the input has too few columns for all of the table's, `["*"]` leaves out the invisible ones that it lacks.
    fn labels(&self, shape: &Shape) -> Option<Vec<String>> {
        match &self.table {
            Some(table) if self.has_all_labels && shape.names.len() < table.columns.len() => {
                let is_given =
                    |column: &&Definition| !column.is_invisible || shape.find(&column.name, 0).is_some();
                Some(table.columns.iter().filter(is_given).map(|column| column.name.clone()).collect())
            }
            _ => self.labels.clone(),
        }
    }

    fn complete(&self, mut shape: Shape) -> Result<Arc<Layout>> {
        if let Some(labels) = self.labels(&shape) {
            if labels.len() != shape.names.len() {
                let (given, taken) = (shape.names.join(", "), labels.join(", "));
                return Err(Error::config(format!(
                    "columns map by position, and the reader's ({given}) are not as many as the writer's ({taken})"
                )));
            }
            shape.labels = labels;
        }
        let table =
            self.table.clone().map(|table| table.for_shape(&shape).map_err(Error::config)).transpose()?;
        if let Some(table) = &table {
            shape.table_types = table.columns.iter().map(|column| column.data_type.clone()).collect();
        }
        Ok(Arc::new(Layout {
            shape,
            table: table.map(|to| (to.columns.iter().map(TargetColumn::new).collect(), to)),
        }))
    }
}
