//! Reads a target table's definition from its server.

use dirtygate_mysql_client::sql;
use mysql::Conn;
use mysql::prelude::Queryable;

use crate::database::UniqueKey;
use crate::definition::Definition;
use crate::tokens::{Token, tokens};

pub(super) struct Table {
    pub columns: Vec<Definition>,
    /// The `AUTO_INCREMENT` column.
    pub counted_column: Option<Definition>,
    pub unique_keys: Vec<UniqueKey>,
    pub is_transactional: bool,
    pub takes_zero_dates: bool,
    pub misreads_json_doubles: bool,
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
        let mut counted_name = None;
        let mut columns = conn.exec_map(
            query,
            &parts,
            |(name, data_type, column_type, charset, bytes, is_nullable, has_default, extra): Column| {
                let extra = extra.to_lowercase();
                let is_generated =
                    ["virtual generated", "stored generated"].iter().any(|kind| extra.contains(kind));
                let takes_null = is_nullable || is_generated || extra.contains("auto_increment");
                if extra.contains("auto_increment") {
                    counted_name = Some(name.clone());
                }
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
                    is_invisible: extra.contains("invisible"),
                }
            },
        )?;
        if columns.is_empty() {
            return Ok(None);
        }
        let triggers = before_insert_triggers(conn, table)?;
        for column in &mut columns {
            column.takes_null |=
                triggers.iter().any(|body| body.as_ref().is_none_or(|body| sets(body, &column.name)));
        }
        let has_json = columns.iter().any(|column| column.data_type == "json");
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
            counted_column: columns
                .iter()
                .find(|column| Some(&column.name) == counted_name.as_ref())
                .cloned(),
            misreads_json_doubles: has_json && misreads_json_doubles(conn)?,
            columns,
            unique_keys,
            is_transactional,
            takes_zero_dates,
            takes_local_files,
            max_packet,
        }))
    }
}

/// The body of each trigger that may fill a column; `None` for one that this account may not read.
fn before_insert_triggers(conn: &mut Conn, table: &str) -> mysql::Result<Vec<Option<Vec<Token>>>> {
    let query = "SELECT action_statement FROM information_schema.triggers WHERE action_timing = 'BEFORE' AND \
                 event_manipulation = 'INSERT' AND event_object_schema = COALESCE(?, DATABASE()) AND event_object_table = ?";
    conn.exec_map(query, sql::split_table(table), |body: Option<String>| {
        body.map(|body| tokens(&body).into_iter().map(|(_, token)| token).collect())
    })
}

/// Whether a trigger's `body` may assign to `column`: by `SET`, or as a procedure's `OUT` argument.
fn sets(body: &[Token], column: &str) -> bool {
    let calls = body.iter().any(|token| token.is("call"));
    body.windows(5).any(|tokens| match tokens {
        [before, new, Token::Symbol('.'), name, after] if new.names("new") && name.names(column) => {
            calls
                || (before.is("set") || *before == Token::Symbol(','))
                    && matches!(after, Token::Symbol('=' | ':'))
        }
        _ => false,
    })
}

/// Whether the server reads a number in JSON by a shortcut that may miss the nearest double, as MySQL 8.0 does.
fn misreads_json_doubles(conn: &mut Conn) -> mysql::Result<bool> {
    const MISREAD: &str = "449.49106478873813";
    let read: Option<String> = conn.query_first(format!("SELECT JSON_EXTRACT('{MISREAD}', '$')"))?;
    Ok(read.as_deref() != Some(MISREAD))
}
