//! The connector for trying a job out: a reader that makes rows up, and a writer that keeps none.

mod discard;
mod made_up;

use dirtygate_connector::Connector;

/// ChunJun calls it `stream`.
pub const CONNECTOR: Connector =
    Connector { readers: &[("made-up", made_up::read)], writers: &[("discard", discard::read)] };
