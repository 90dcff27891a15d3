//! The one rule for a session: it means what the user's own session means. It has the server's time zone, and
//! the user's SQL runs under the server's `sql_mode`.
//!
//! It differs only where rows would be lost or changed. It speaks `utf8mb4`, has no `sql_select_limit`, and
//! runs the statements that are not the user's in a strict mode.

use mysql::Conn;
use mysql::prelude::Queryable;

/// Refuses a value rather than change it, and reads a backslash as [`crate::sql`] and [`crate::rows`] write it.
const STRICT: [&str; 3] = ["STRICT_ALL_TABLES", "NO_ENGINE_SUBSTITUTION", "NO_AUTO_VALUE_ON_ZERO"];
/// These decide what a table's generated columns and checks compute, so the strict mode takes them over.
const ARITHMETIC: [&str; 2] = ["ERROR_FOR_DIVISION_BY_ZERO", "NO_UNSIGNED_SUBTRACTION"];

pub(crate) fn start(conn: &mut Conn) -> mysql::Result<()> {
    // A slow end of the job must not make the server hang up on the other.
    conn.query_drop(format!(
        "SET NAMES utf8mb4, sql_select_limit = {}, autocommit = 1, net_write_timeout = 86400, \
         @dirtygate_users_zone = @@time_zone",
        u64::MAX
    ))?;
    use_strict_mode(conn)
}

fn modes(conn: &mut Conn, variable: &str) -> mysql::Result<Vec<String>> {
    let modes: Option<Option<String>> = conn.query_first(format!("SELECT {variable}"))?;
    Ok(modes.flatten().unwrap_or_default().split(',').map(String::from).collect())
}

/// Puts the user's `sql_mode` aside, for the job's own statements. A session starts so.
pub fn use_strict_mode(conn: &mut Conn) -> mysql::Result<()> {
    let users = modes(conn, "@@sql_mode")?;
    let kept = users.iter().map(String::as_str).filter(|mode| ARITHMETIC.contains(mode));
    let strict: Vec<&str> = STRICT.into_iter().chain(kept).collect();
    conn.query_drop(format!("SET @dirtygate_sql_mode = @@sql_mode, sql_mode = '{}'", strict.join(",")))
}

/// Goes back to the `sql_mode` that [`use_strict_mode`] put aside, less the modes `left_out`.
pub fn use_users_mode(conn: &mut Conn, left_out: &[&str]) -> mysql::Result<()> {
    let mut users = modes(conn, "@dirtygate_sql_mode")?;
    users.retain(|mode| !left_out.contains(&mode.as_str()));
    conn.query_drop(format!("SET sql_mode = '{}'", users.join(",")))
}

/// Fixes the session's time zone at this many seconds east of UTC, to the minute.
pub fn set_offset(conn: &mut Conn, seconds: i32) -> mysql::Result<()> {
    let sign = if seconds < 0 { '-' } else { '+' };
    let minutes = seconds.abs() / 60;
    conn.query_drop(format!("SET time_zone = '{sign}{:02}:{:02}'", minutes / 60, minutes % 60))
}

/// Fixes the session's time zone at the offset that the server's has now, and returns that in seconds.
pub fn set_servers_offset(conn: &mut Conn) -> mysql::Result<i32> {
    conn.query_drop("SET time_zone = @dirtygate_users_zone")?;
    let seconds = conn.query_first("SELECT TIMESTAMPDIFF(SECOND, UTC_TIMESTAMP(), NOW())")?.unwrap_or(0);
    set_offset(conn, seconds)?;
    Ok(seconds)
}
