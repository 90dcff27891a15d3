//! Writes log events to standard error, one line each.

use std::fmt::{self, Write as _};
use std::io::IsTerminal;
use std::sync::LazyLock;

use dirtygate_record::push_escaped;
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

static IS_TERMINAL: LazyLock<bool> = LazyLock::new(|| std::io::stderr().is_terminal());

struct Lines;

/// Writes one line, over the progress bar if there is one.
pub(super) fn say(label: &str, text: &str) {
    let mut line = String::from(if *IS_TERMINAL { "\r\x1b[2K" } else { "" }) + label;
    push_escaped(text, &mut line);
    line.push('\n');
    dirtygate_collect::log::write_line(&line);
}

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut text = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let _ = if field.name() == "message" {
                write!(text, "{value:?}")
            } else {
                write!(text, " {field}={value:?}")
            };
        });
        let label = match *event.metadata().level() {
            Level::ERROR => "error: ",
            Level::WARN => "warning: ",
            Level::INFO => "",
            _ => "debug: ",
        };
        say(label, &dirtygate_record::secret::hide(&text));
    }
}

/// `DIRTYGATE_LOG` sets the level.
pub(super) fn start() {
    let level = std::env::var("DIRTYGATE_LOG")
        .ok()
        .filter(|level| !level.is_empty())
        .and_then(|level| level.parse().ok());
    let _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(Lines).with(level.unwrap_or(LevelFilter::INFO)),
    );
}
