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
pub use crate::control::{ControlServer, perf};

/// Zhuge's topic of objects after id mapping, which have their Zhuge id.
pub const PAY_ZG_TOTAL_RANDOM: &str = "pay_zg_total_random";
