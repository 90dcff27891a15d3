//! What the host and the `mysql` collector both need of MySQL: a URL turned into a connection, text
//! turned into SQL safely, and a server's error sorted by what to do about it.

mod authorities;
mod failure;
pub mod rows;
mod server;
pub mod session;
pub mod sql;
mod tls;

pub use failure::{Failure, describe};
pub use server::Server;
