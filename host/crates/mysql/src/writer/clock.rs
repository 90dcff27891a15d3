//! Gets an instant into a `TIMESTAMP` in the hour that the session's clocks repeat.
//!
//! A server takes a time as its session's clocks show it, and reads a repeated one as the first pass. So the
//! rows with such a time are written with the session fixed at the offset that their instant had.

use std::ops::Range;

use dirtygate_connector::{Refusal, Rows};
use dirtygate_mysql_client::{rows, session};
use mysql::Conn;
use mysql::prelude::Queryable;

const WEEK: i64 = 7 * 24 * 3600;
const QUARTER_HOUR: i64 = 900;

/// A moment at which clocks go back, to the next quarter of an hour, and their offsets in seconds.
struct Setback {
    at: i64,
    before: i32,
    after: i32,
}

/// When the clocks of a session's zone go back, in order.
#[derive(Default)]
pub(super) struct Clock {
    setbacks: Vec<Setback>,
}

/// A derived table whose column `n` counts from 0 to below `8^digits`.
fn numbers(digits: u32) -> String {
    let eight = (0..8).map(|digit| format!("SELECT {digit} d")).collect::<Vec<_>>().join(" UNION ");
    let terms: Vec<_> = (0..digits).map(|at| format!("t{at}.d * {}", 8u32.pow(at))).collect();
    let tables: Vec<_> = (0..digits).map(|at| format!("({eight}) t{at}")).collect();
    format!("(SELECT {} n FROM {}) numbers", terms.join(" + "), tables.join(", "))
}

/// Of the spans of `step` seconds that end at each `t` of the query `ends`, those in which clocks go back.
fn setbacks_within(conn: &mut Conn, ends: &str, step: i64) -> mysql::Result<Vec<Setback>> {
    let offset =
        |time: &str| format!("TIMESTAMPDIFF(SECOND, '1970-01-01', FROM_UNIXTIME({time})) - ({time})");
    let before = offset(&format!("t - {step}"));
    let after = offset("t");
    conn.query_map(
        format!("SELECT t, {before}, {after} FROM ({ends}) ends WHERE {before} > {after} ORDER BY t"),
        |(at, before, after)| Setback { at, before, after },
    )
}

impl Clock {
    /// Asks the server, since only it knows a zone such as `SYSTEM`.
    pub fn of_session(conn: &mut Conn) -> mysql::Result<Self> {
        let weeks = setbacks_within(conn, &format!("SELECT (n + 1) * {WEEK} t FROM {}", numbers(4)), WEEK)?;
        if weeks.is_empty() {
            return Ok(Self::default());
        }
        let weeks: Vec<_> = weeks.iter().map(|week| format!("SELECT {} w", week.at)).collect();
        let quarters = format!(
            "SELECT w - n * {QUARTER_HOUR} t FROM ({}) weeks, {} WHERE n < {}",
            weeks.join(" UNION "),
            numbers(4),
            WEEK / QUARTER_HOUR
        );
        Ok(Self { setbacks: setbacks_within(conn, &quarters, QUARTER_HOUR)? })
    }

    /// The offset at `instant`, if the clocks show its time twice.
    fn offset_if_repeated(&self, instant: i64) -> Option<i32> {
        let length = |setback: &Setback| i64::from(setback.before - setback.after);
        let next = self.setbacks.partition_point(|setback| setback.at + length(setback) <= instant);
        let setback = self.setbacks.get(next)?;
        let is_repeated = instant >= setback.at - QUARTER_HOUR - length(setback);
        is_repeated.then_some(if instant < setback.at { setback.before } else { setback.after })
    }

    /// The rows in runs, each with the offset that it needs, if any.
    fn runs(&self, rows: Rows) -> Vec<(Range<usize>, Option<i32>)> {
        let mut runs: Vec<(Range<usize>, _)> = Vec::new();
        for row in 0..rows.ends.len() {
            let offset = rows::cells(rows.slice(row..row + 1))
                .filter_map(|cell| instant(cell?))
                .find_map(|instant| self.offset_if_repeated(instant));
            match runs.last_mut() {
                Some((run, same)) if *same == offset => run.end += 1,
                _ => runs.push((row..row + 1, offset)),
            }
        }
        runs
    }

    /// Gives `rows` to `insert`, in order, and leaves the session in its zone.
    pub fn insert(
        &self,
        conn: &mut Conn,
        rows: Rows,
        mut insert: impl FnMut(&mut Conn, Rows) -> mysql::Result<Vec<Refusal>>,
    ) -> mysql::Result<Vec<Refusal>> {
        if self.setbacks.is_empty() {
            return insert(conn, rows);
        }
        let mut refusals = Vec::new();
        for (run, offset) in self.runs(rows) {
            if let Some(offset) = offset {
                conn.query_drop("SET @dirtygate_time_zone = @@time_zone")?;
                session::set_offset(conn, offset)?;
            }
            let start = rows.slice(0..run.start).len() as u32;
            let ends: Vec<u32> = rows.ends[run.clone()].iter().map(|end| end - start).collect();
            let refused = insert(conn, Rows::new(rows.slice(run.clone()), &ends))?;
            refusals.extend(refused.into_iter().map(|one| Refusal { row: run.start + one.row, ..one }));
            if offset.is_some() {
                conn.query_drop("SET time_zone = @dirtygate_time_zone")?;
            }
        }
        Ok(refusals)
    }
}

/// The whole seconds of a cell that the table's check has made of an instant.
fn instant(cell: &[u8]) -> Option<i64> {
    let seconds = rows::expression(cell)?.strip_prefix(b"FROM_UNIXTIME(")?;
    str::from_utf8(seconds).ok()?.split('.').next()?.parse().ok()
}
