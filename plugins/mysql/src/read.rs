//! Reads entries back from the table.

use base64::{Engine, prelude::BASE64_STANDARD};
use dirtygate_plugin_api::Entry;
use mysql::prelude::Queryable;
use mysql::{Conn, Value};

use crate::table::{COLUMNS, OF_JOB, Table};

pub fn read(
    conn: &mut Conn,
    table: &Table,
    job_name: &str,
    visit: &mut dyn FnMut(&Entry) -> bool,
) -> mysql::Result<()> {
    let columns = COLUMNS.iter().map(|&column| match column {
        _ if !table.has(column) => "NULL".into(),
        "create_time" => "CAST(CAST(UNIX_TIMESTAMP(create_time) * 1000000 AS SIGNED) AS CHAR)".into(),
        "record_no" | "line_no" | "byte_offset" => format!("CAST({column} AS CHAR)"),
        _ => format!("`{column}`"),
    });
    let mut filter = OF_JOB;
    // ChunJun names its jobs in its own way.
    if !table.has("entry_id")
        && conn
            .exec_first::<u8, _, _>(
                format!("SELECT 1 FROM {} WHERE {filter} LIMIT 1", table.name),
                (job_name, job_name),
            )?
            .is_none()
    {
        tracing::warn!("no row of {} has the job_name \"{job_name}\", so all its rows are read", table.name);
        filter = "? = ?";
    }
    let query =
        format!("SELECT {} FROM {} WHERE {filter}", columns.collect::<Vec<_>>().join(","), table.name);
    for row in conn.exec_iter(query, (job_name, job_name))? {
        let values = row?.unwrap();
        let texts: Vec<_> = values
            .iter()
            .map(
                |value| {
                    if let Value::Bytes(bytes) = value { String::from_utf8_lossy(bytes) } else { "".into() }
                },
            )
            .collect();
        let raw =
            Some(&*texts[14]).filter(|raw| !raw.is_empty()).and_then(|raw| BASE64_STANDARD.decode(raw).ok());
        let mut entry = Entry::default();
        [
            entry.job_id,
            entry.job_name,
            entry.operator_name,
            entry.dirty_data,
            entry.error_message,
            entry.field_name,
        ] = [0, 1, 2, 3, 4, 5].map(|at| &*texts[at]);
        [entry.entry_id, entry.source, entry.error_code, entry.errors, entry.attributes] =
            [7, 8, 12, 13, 15].map(|at| &*texts[at]);
        [entry.record_no, entry.line_no, entry.byte_offset] = [9, 10, 11].map(|at| texts[at].parse().ok());
        (entry.create_time, entry.raw) = (texts[6].parse().unwrap_or(0), raw.as_deref());
        if !visit(&entry) {
            break;
        }
    }
    Ok(())
}
