//! What the server says of the columns that can be read, and how each is selected so that it comes exactly.

use std::collections::HashMap;

use dirtygate_mysql_client::sql;
use mysql::Conn;
use mysql::consts::{ColumnFlags, ColumnType};
use mysql::prelude::Queryable;

const BINARY_CHARSET: u16 = 63;

/// A column of a result.
#[derive(Clone)]
pub(super) struct Column {
    pub name: String,
    /// Its name in SQL, or the constant that stands in for it.
    pub sql: String,
    pub kind: ColumnType,
    /// The places after the point.
    pub decimals: u8,
    pub is_binary: bool,
    /// An `ENUM` or a `SET`.
    pub has_members: bool,
    /// Its character set, if that has bytes with no Unicode character, for which the server sends `?`.
    pub legacy_charset: Option<String>,
}

impl Column {
    pub fn is_timestamp(&self) -> bool {
        self.kind == ColumnType::MYSQL_TYPE_TIMESTAMP
    }

    pub fn is_bit(&self) -> bool {
        self.kind == ColumnType::MYSQL_TYPE_BIT
    }

    /// Whether a value of it that comes as bytes is a string, and no number.
    pub fn is_string(&self) -> bool {
        !self.is_bit() && self.kind != ColumnType::MYSQL_TYPE_NEWDECIMAL
    }

    /// SQL for its value. A stored `BIT` would come as bytes and a computed one as digits, with the same type.
    pub fn value(&self) -> String {
        if self.is_bit() { format!("CAST({} AS UNSIGNED)", self.sql) } else { self.sql.clone() }
    }

    /// SQL for the stored bytes of a text that doesn't come back from Unicode as it was. Otherwise it is null.
    pub fn unconverted(&self) -> Option<String> {
        let value = &self.sql;
        let charset = self.legacy_charset.as_ref()?;
        let returned = format!("CONVERT(CONVERT({value} USING utf8mb4) USING {charset})");
        Some(format!("NULLIF(CONVERT({value} USING binary), CONVERT({returned} USING binary))"))
    }
}

/// The character sets that don't map onto Unicode, by the numbers of their collations.
pub(super) struct LegacyCharsets(HashMap<u16, String>);

impl LegacyCharsets {
    pub fn read(conn: &mut Conn) -> mysql::Result<Self> {
        let charsets = conn.query(
            "SELECT id, character_set_name FROM information_schema.collations WHERE id IS NOT NULL AND \
             character_set_name NOT LIKE 'utf%' AND character_set_name NOT IN ('binary', 'latin1', 'ucs2')",
        )?;
        Ok(Self(charsets.into_iter().collect()))
    }
}

/// The columns of `select`, which is not run.
pub(super) fn describe(conn: &mut Conn, select: &str, legacy: &LegacyCharsets) -> mysql::Result<Vec<Column>> {
    // The server then names each column's own character set, and not the one that it would convert to.
    conn.query_drop("SET character_set_results = NULL")?;
    let prepared = conn.prep(select);
    conn.query_drop("SET character_set_results = utf8mb4")?;
    let statement = prepared?;
    let columns = statement.columns().to_vec();
    // A statement that is kept would answer for the table as it is now, next time too.
    conn.close(statement)?;

    let described = columns.iter().map(|column| {
        let kind = column.column_type();
        let is_bytes = kind.is_character_type() && column.character_set() == BINARY_CHARSET;
        let legacy_charset =
            if kind.is_character_type() { legacy.0.get(&column.character_set()).cloned() } else { None };
        Column {
            name: column.name_str().into(),
            sql: sql::name(&column.name_str()),
            kind,
            decimals: column.decimals(),
            is_binary: is_bytes || kind.is_geometry_type() || kind.is_vector_type(),
            has_members: column.flags().intersects(ColumnFlags::ENUM_FLAG | ColumnFlags::SET_FLAG),
            legacy_charset,
        }
    });
    Ok(described.collect())
}

/// A column as its table defines it.
pub(super) struct Defined {
    pub name: String,
    /// `SELECT *` leaves it out.
    pub is_invisible: bool,
    pub is_generated: bool,
}

/// The columns of `table` that the account may read, in order, without the key that MySQL makes up for a
/// table that has none.
pub(super) fn readable(conn: &mut Conn, table: &str) -> mysql::Result<Vec<Defined>> {
    let query = "SELECT column_name, LOWER(extra) FROM information_schema.columns WHERE privileges LIKE '%select%' \
                 AND table_schema = COALESCE(?, DATABASE()) AND table_name = ? ORDER BY ordinal_position";
    let mut columns =
        conn.exec_map(query, sql::split_table(table), |(name, extra): (String, String)| Defined {
            name,
            is_invisible: extra.contains("invisible"),
            is_generated: extra.contains("virtual generated") || extra.contains("stored generated"),
        })?;
    columns.retain(|column| !(column.is_invisible && column.name == "my_row_id"));
    Ok(columns)
}
