//! Fixes the output's columns, from the first header or record, and what the writer holds them to.

use std::sync::Arc;

use crate::check::TargetColumn;
use crate::error::{Error, Result};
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
        Self { declared, format: writer.format, labels, is_projected, table }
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

    fn complete(&self, mut shape: Shape) -> Result<Arc<Layout>> {
        if let Some(labels) = &self.labels {
            if labels.len() != shape.names.len() {
                let (given, taken) = (shape.names.join(", "), labels.join(", "));
                return Err(Error::config(format!(
                    "columns map by position, and the reader's ({given}) are not as many as the writer's ({taken})"
                )));
            }
            shape.labels = labels.clone();
        }
        let table =
            self.table.clone().map(|table| table.for_shape(&shape).map_err(Error::config)).transpose()?;
        Ok(Arc::new(Layout {
            shape,
            table: table.map(|to| (to.columns.iter().map(TargetColumn::new).collect(), to)),
        }))
    }
}
