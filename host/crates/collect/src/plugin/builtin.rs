//! `default`, the one collector that is built in. It logs.

use std::sync::Arc;

use dirtygate_plugin_api::abi;

use super::{Declared, Description, Entries, Failure, Instance, Outcome};

pub const NAME: &str = "default";

pub(super) fn describe() -> Description {
    let interval = Declared {
        name: "print-interval".into(),
        help: "Print every Nth entry; 0 or less prints none.".into(),
        default: "1".into(),
        kind: abi::DG_INTEGER,
        required: false,
        secret: false,
    };
    Description {
        can_read: false,
        can_delete: false,
        takes_any_key: false,
        name: NAME.into(),
        version: env!("CARGO_PKG_VERSION").into(),
        section: "log".into(),
        description: "Logs dirty entries; needs no library".into(),
        settings: vec![interval],
    }
}

pub(super) struct Builtin {
    interval: u64,
    seen: u64,
}

impl Builtin {
    pub fn open(config: &[(String, String)]) -> Self {
        Self {
            interval: config.first().and_then(|(_, interval)| interval.parse().ok()).unwrap_or(0),
            seen: 0,
        }
    }
}

impl Instance for Builtin {
    fn write(&mut self, entries: &Arc<Entries>, picked: &[u32], _repeat: bool) -> Result<Outcome, Failure> {
        let mut outcome = Outcome::default();
        for (at, &index) in picked.iter().enumerate() {
            let entry = entries.get(index as usize);
            self.seen += 1;
            let is_due = self.seen.checked_rem(self.interval) == Some(0);
            let is_printed = is_due && crate::log::try_warn(&entry);
            if !is_printed || !entry.is_displayed_whole() {
                outcome.partial.push(at);
            }
        }
        Ok(outcome)
    }
}
