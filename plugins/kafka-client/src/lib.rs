//! What the host and the `kafka` collector both need of Kafka: client properties as Java spells them, a
//! client's complaints in the log, headers of any bytes, and sending a batch with a verdict for each message.

mod complaints;
mod headers;
mod outgoing;
mod producer;
mod properties;
mod sender;
mod topic_config;

pub use complaints::Complaints;
pub use headers::{Header, headers_of};
pub use outgoing::Outgoing;
pub use properties::configure;
pub use sender::{ConnectError, Refusal, Sender};
