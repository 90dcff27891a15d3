//! What writing a table takes on MySQL.

mod clock;
mod counter;
mod describe;
mod encode;
mod insert;
mod keys;
mod load;
mod script;
mod sender;

use std::sync::Arc;

use dirtygate_connector::{WriterContext, WriterSettings};
use dirtygate_record::error::Result;
use dirtygate_record::section::Section;

use crate::database::MySql;

type TableSettings = dirtygate_sql::WriteSettings<MySql>;

pub(crate) fn read(section: &mut Section, context: &WriterContext) -> Result<Arc<dyn WriterSettings>> {
    dirtygate_sql::read_writer::<load::TableLoad>(MySql::read(section, context.retry_for)?, section)
}
