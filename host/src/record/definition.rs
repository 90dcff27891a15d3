//! A table's column as its server describes it. The writer reads it, and the check holds values to it.

/// The integer types, each with its bits.
pub(crate) const INTEGERS: [(&str, u32); 5] =
    [("tinyint", 8), ("smallint", 16), ("mediumint", 24), ("int", 32), ("bigint", 64)];

pub(crate) fn integer_bits(name: &str) -> Option<u32> {
    INTEGERS.iter().find(|(known, _)| *known == name).map(|(_, bits)| *bits)
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Definition {
    pub name: String,
    /// Such as `decimal`.
    pub data_type: String,
    /// Such as `decimal(10,2) unsigned`.
    pub column_type: String,
    pub charset: Option<String>,
    /// What the most bytes that it holds are, for text and binary types.
    pub max_bytes: usize,
    /// It takes a null, or it or a trigger makes a value of one.
    pub takes_null: bool,
    /// A row may leave it out.
    pub has_default: bool,
    pub is_generated: bool,
    /// `SELECT *` leaves it out.
    pub is_invisible: bool,
}

impl Definition {
    pub fn is_integer(&self) -> bool {
        integer_bits(&self.data_type).is_some()
    }

    pub fn is_binary(&self) -> bool {
        let shapes = ["geometry", "point", "linestring", "polygon", "geomcollection", "geometrycollection"];
        ["binary", "blob", "vector"].iter().chain(&shapes).any(|kind| self.data_type.ends_with(kind))
    }
}

/// What checking a value for a table needs to know besides its column.
#[derive(Clone, Debug, Default)]
pub(crate) struct Destination {
    /// `database.table`.
    pub name: String,
    /// The table's column for each slot of the shape.
    pub columns: Vec<Definition>,
    /// The zone that `time-zone` sets, and whether the session has a fixed offset in its place.
    pub zone: Option<(jiff::tz::TimeZone, bool)>,
    pub takes_zero_dates: bool,
    /// The server may read a number in a `JSON` document as a double beside the nearest one.
    pub misreads_json_doubles: bool,
}

impl Destination {
    /// From all of the table's columns, to the one for each slot of `shape`.
    pub fn for_shape(self, shape: &super::Shape) -> Result<Self, String> {
        let table = &self.name;
        let column = |label: &String| {
            self.columns
                .iter()
                .find(|column| super::fold(&column.name) == super::fold(label))
                .cloned()
                .ok_or_else(|| {
                    let names: Vec<&str> = self.columns.iter().map(|column| column.name.as_str()).collect();
                    format!(
                        "the table {table} has no column \"{label}\"; its columns are {}",
                        names.join(", ")
                    )
                })
        };
        let columns = shape.labels.iter().map(column).collect::<Result<Vec<_>, _>>()?;
        match self.columns.iter().find(|column| {
            !column.has_default && !column.takes_null && !columns.is_empty() && !columns.contains(column)
        }) {
            Some(needed) => Err(format!(
                "the table {table} needs the column \"{}\", which the input lacks; if a trigger fills it, \
                     the account needs the TRIGGER privilege to see that",
                needed.name
            )),
            None => Ok(Self { columns, ..self }),
        }
    }
}
