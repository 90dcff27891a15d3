//! A table's column as its server describes it. The writer reads it, and values are held to it.

use dirtygate_check::integer_bits;
use dirtygate_connector::TableColumn;
use dirtygate_record::Storage;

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

    /// What a job needs to know of it, as the table's column at `place`.
    pub fn summary(&self, place: usize) -> TableColumn {
        let storage = match self.data_type.as_str() {
            "date" => Storage::Date,
            "time" => Storage::Time,
            "datetime" => Storage::DateTime,
            "timestamp" => Storage::Instant,
            _ if self.is_binary() => Storage::Bytes,
            _ => Storage::Other,
        };
        TableColumn {
            name: self.name.clone(),
            place,
            storage,
            takes_null: self.takes_null,
            has_default: self.has_default,
            is_invisible: self.is_invisible,
        }
    }
}
