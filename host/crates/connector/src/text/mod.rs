//! CSV and JSON Lines, for every connector whose records are text.

mod encode;
mod settings;
mod values;

pub use self::encode::TextEncoder;
pub use self::settings::TextSettings;
