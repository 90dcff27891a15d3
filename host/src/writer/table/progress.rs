//! A run's row in `dirtygate_checkpoint`, which is committed together with the rows that it covers.

use dirtygate_mysql_client::{Failure, describe, sql};
use mysql::Conn;
use mysql::prelude::Queryable;

const NO_SUCH_TABLE: u16 = 1146;

#[derive(Clone)]
pub(super) struct Ledger {
    /// Quoted, in the target's own database.
    table: String,
    job_id: String,
}

impl Ledger {
    pub fn new(target: &str, job_id: &str) -> Self {
        let database =
            sql::split_table(target).0.map(|database| sql::name(&database) + ".").unwrap_or_default();
        Self { table: database + "dirtygate_checkpoint", job_id: job_id.into() }
    }

    /// The run's progress so far, or why this account can't keep it here.
    pub fn open(&self, conn: &mut Conn) -> mysql::Result<Result<Option<String>, String>> {
        let mut open = || {
            if self.read(conn).is_err_and(|error| crate::database::code(&error) == Some(NO_SUCH_TABLE)) {
                conn.query_drop(format!(
                    "CREATE TABLE IF NOT EXISTS {} (job_id CHAR(32) CHARACTER SET ascii PRIMARY KEY, progress LONGTEXT NOT NULL, \
                     updated TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP) ENGINE = InnoDB CHARSET = utf8mb4",
                    self.table
                ))?;
            }
            let progress = self.read(conn)?;
            conn.query_drop("START TRANSACTION")?;
            let written = self.write(conn, "");
            conn.query_drop("ROLLBACK").and(written).map(|()| progress)
        };
        match open() {
            Err(error) if Failure::of(&error) != Failure::Outage => Ok(Err(describe(&error))),
            opened => opened.map(Ok),
        }
    }

    /// The lock makes it wait for a killed run's commit that is still under way.
    pub fn read(&self, conn: &mut Conn) -> mysql::Result<Option<String>> {
        conn.exec_first(
            format!("SELECT progress FROM {} WHERE job_id = ? FOR UPDATE", self.table),
            (&self.job_id,),
        )
    }

    pub fn write(&self, conn: &mut Conn, progress: &str) -> mysql::Result<()> {
        let statement = format!(
            "INSERT INTO {} (job_id, progress) VALUES (?, ?) ON DUPLICATE KEY UPDATE progress = ?",
            self.table
        );
        conn.exec_drop(statement, (&self.job_id, progress, progress))
    }

    pub fn remove(&self, conn: &mut Conn) -> mysql::Result<()> {
        conn.exec_drop(format!("DELETE FROM {} WHERE job_id = ?", self.table), (&self.job_id,))
    }
}
