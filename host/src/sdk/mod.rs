//! A Kafka consumer that does the hard parts: decoding, offsets, errors, shutdown and monitoring. A message
//! that fails goes to a collector.
//!
//! ```no_run
//! use dirtygate::sdk::{Consumer, Event, PAY_ZG_TOTAL_RANDOM};
//!
//! let consumer = Consumer::new("localhost:9092", "my-group", PAY_ZG_TOTAL_RANDOM);
//! consumer.consume(|event: &Event| Ok(println!("{}", event.name())))?.join()?;
//! # Ok::<(), dirtygate::Error>(())
//! ```

mod consumer;
mod decode;
mod failure;
mod handle;
mod log;
mod objects;
mod policy;
mod poll_loop;
mod properties;
mod shutdown;

pub use bigdecimal::BigDecimal;

pub use self::consumer::{Consumer, Start};
pub use self::decode::{Decode, Json};
pub use self::failure::{BoxError, Decision, Failure};
pub use self::handle::{Handle, Status};
pub use self::objects::{Data, Event, Object, Platform, User};
pub use self::policy::CommitPolicy;
pub use self::properties::{FromProperty, Properties, PropertyError};
pub use crate::control::ControlServer;

/// The performance log: how long each stage of the loop took, and your own stages inside it.
///
/// Each span that ends is a `tracing` event with the target `zhuge_sdk_performance`, such as
/// `consumer_loop.consume_data.run_callback.save_events used time: 12`, in milliseconds.
pub mod perf {
    pub use dirtygate_connector::perf::{Span, set_enabled, span};
}

/// Zhuge's topic of objects after id mapping, which have their Zhuge id.
pub const PAY_ZG_TOTAL_RANDOM: &str = "pay_zg_total_random";
