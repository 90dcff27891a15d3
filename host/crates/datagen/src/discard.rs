//! The writer that takes everything and keeps nothing.

use std::sync::Arc;

use dirtygate_connector::{
    Delivery, NoRows, Purpose, Refusal, Rows, Target, Watch, Writer, WriterContext, WriterSettings,
};
use dirtygate_record::error::Result;
use dirtygate_record::section::Section;

struct Discard;

pub(crate) fn read(section: &mut Section, _: &WriterContext) -> Result<Arc<dyn WriterSettings>> {
    // Whatever else the section has is for the writer that this stands in for.
    *section = Section::default();
    Ok(Arc::new(Discard))
}

impl WriterSettings for Discard {
    fn delivery(&self) -> Delivery {
        Delivery::Discarded
    }

    fn fingerprint(&self) -> String {
        "discard".into()
    }

    fn for_file(&self, _: &str) -> Result<Arc<dyn WriterSettings>> {
        Ok(Arc::new(Self))
    }

    fn open(&self, _: Purpose, _: &Arc<Watch>) -> Result<Box<dyn Writer>> {
        Ok(Box::new(Self))
    }
}

impl Writer for Discard {
    fn target(&self) -> Arc<dyn Target> {
        Arc::new(NoRows)
    }

    fn write(&mut self, _: Rows) -> Result<Vec<Refusal>> {
        Ok(Vec::new())
    }
}
