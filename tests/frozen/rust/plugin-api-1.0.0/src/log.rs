//! A library has `tracing` globals of its own; this subscriber hands its events to the host's log.

use std::fmt::{Debug, Write};

use tracing::{Event, Level, Metadata, field::Field, span};

use crate::abi;

pub(crate) struct ToHost(pub(crate) &'static abi::Host);

impl tracing::Subscriber for ToHost {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && *metadata.level() <= Level::DEBUG
    }

    fn event(&self, event: &Event<'_>) {
        let mut line = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            let _ = match field.name() {
                "message" => write!(line, "{value:?}"),
                name => write!(line, " {name}={value:?}"),
            };
        });
        let level = match *event.metadata().level() {
            Level::ERROR => abi::DG_ERROR,
            Level::WARN => abi::DG_WARN,
            Level::INFO => abi::DG_INFO,
            _ => abi::DG_DEBUG,
        };
        // SAFETY: the host's table lives as long as the process, and it copies the message.
        unsafe { (self.0.log)(level, line.as_str().into()) }
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }
    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}
