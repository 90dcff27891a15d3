//! A client retries by itself, and only its complaints say why nothing moves.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

/// A broker that is down is complained of many times a second.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// Logs a client's errors, and keeps the last.
#[derive(Default)]
pub struct Complaints(Mutex<State>);

#[derive(Default)]
struct State {
    last: Option<String>,
    is_shut_out: bool,
    warned_at: Option<Instant>,
}

impl Complaints {
    /// `error`, with the client's last complaint.
    pub fn explain(&self, error: impl std::fmt::Display) -> String {
        let last = self.0.lock().ok().and_then(|state| state.last.clone());
        last.map_or_else(|| error.to_string(), |last| format!("{error}; the client's last error was: {last}"))
    }

    /// Whether the last complaint is of a wrong password or certificate, which waiting doesn't mend.
    pub fn is_shut_out(&self) -> bool {
        self.0.lock().is_ok_and(|state| state.is_shut_out)
    }
}

impl ClientContext for Complaints {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("kafka: {facility}: {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let code = error.rdkafka_error_code();
        let Ok(mut state) = self.0.lock() else { return };
        if matches!(code, Some(RDKafkaErrorCode::PartitionEOF | RDKafkaErrorCode::AllBrokersDown)) {
            return;
        }
        state.is_shut_out = code == Some(RDKafkaErrorCode::Authentication)
            && !reason.contains("transport failure")
            || reason.contains("certificate verify failed");
        state.last = Some(reason.into());
        if state.warned_at.is_none_or(|then| then.elapsed() >= WARNING_INTERVAL) {
            state.warned_at = Some(Instant::now());
            tracing::warn!("kafka: {reason}");
        }
    }
}

impl rdkafka::consumer::ConsumerContext for Complaints {}

/// Makes a type with a field `complaints` a client's context.
#[macro_export]
macro_rules! forward_complaints {
    ($context:ty) => {
        impl rdkafka::ClientContext for $context {
            fn log(&self, level: rdkafka::config::RDKafkaLogLevel, facility: &str, message: &str) {
                self.complaints.log(level, facility, message);
            }

            fn error(&self, error: rdkafka::error::KafkaError, reason: &str) {
                self.complaints.error(error, reason);
            }
        }
    };
}
