//! Reads a target table's definition from its server.

use dirtygate_mysql_client::sql;
use mysql::Conn;
use mysql::prelude::Queryable;

use crate::database::UniqueKey;
use crate::record::Definition;

pub(super) struct Table {
    pub columns: Vec<Definition>,
    pub unique_keys: Vec<UniqueKey>,
    pub is_transactional: bool,
    pub takes_zero_dates: bool,
    pub takes_local_files: bool,
    pub max_packet: usize,
}

impl Table {
    /// `None` if there is no such table.
    pub fn describe(conn: &mut Conn, table: &str) -> mysql::Result<Option<Self>> {
        const OF_TABLE: &str = "WHERE table_schema = COALESCE(?, DATABASE()) AND table_name = ?";
        type Column = (String, String, String, Option<String>, Option<u64>, bool, bool, String);
        let parts = sql::split_table(table);
        let query = format!(
            "SELECT column_name, data_type, column_type, character_set_name, character_octet_length, is_nullable = 'YES', \
             column_default IS NOT NULL, extra FROM information_schema.columns {OF_TABLE} ORDER BY ordinal_position"
        );
        let columns = conn.exec_map(
            query,
            &parts,
            |(name, data_type, column_type, charset, bytes, is_nullable, has_default, extra): Column| {
                let extra = extra.to_lowercase();
                let is_generated =
                    ["virtual generated", "stored generated"].iter().any(|kind| extra.contains(kind));
                let takes_null = is_nullable || is_generated || extra.contains("auto_increment");
                let max_bytes = bytes.map_or(usize::MAX, |bytes| bytes as usize);
                Definition {
                    name,
                    data_type,
                    column_type,
                    charset,
                    max_bytes,
                    takes_null,
                    has_default: has_default || takes_null,
                    is_generated,
                }
            },
        )?;
        if columns.is_empty() {
            return Ok(None);
        }
        let query = format!(
            "SELECT e.transactions = 'YES' FROM information_schema.tables JOIN information_schema.engines e USING (engine) {OF_TABLE}"
        );
        let is_transactional =
            conn.exec_first::<Option<bool>, _, _>(query, &parts)?.flatten().unwrap_or(false);
        let server = conn.query_first(
            "SELECT @@global.sql_mode NOT LIKE '%NO_ZERO_DATE%', @@local_infile, @@max_allowed_packet",
        )?;
        let (takes_zero_dates, takes_local_files, max_packet) = server.unwrap_or((false, false, 1 << 20));
        let unique_keys = crate::database::unique_keys(conn, table)?;
        Ok(Some(Self {
            columns,
            unique_keys,
            is_transactional,
            takes_zero_dates,
            takes_local_files,
            max_packet,
        }))
    }
}
