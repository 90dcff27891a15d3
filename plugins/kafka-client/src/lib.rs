//! What the host and the `kafka` collector both need of Kafka: client properties as Java spells them, a
//! client's complaints in the log, and sending a batch with a verdict for each message.

mod complaints;
mod properties;
mod sender;

pub use complaints::Complaints;
pub use properties::configure;
pub use sender::{Outgoing, Sender};
