//! How far one held partition has come.

use dirtygate_record::{Lease, Mark};

use crate::metadata::OffsetMetadata;

pub(super) struct Held {
    pub lease: Lease,
    /// Just past the last message that `poll` has given.
    pub handed_out: i64,
    /// No message lies between `handed_out` and this, only transactions' markers and what they aborted.
    pub position: i64,
    /// Where it stops. `i64::MAX` on a stream.
    pub end: i64,
    /// The broker has said that nothing follows.
    has_met_eof: bool,
    /// How many records are on their way to be settled by another thread.
    pub in_flight: usize,
    pub settled: Mark,
    pub safe: Mark,
    /// `None` while the broker's offset isn't known.
    pub committed: Option<Mark>,
    /// The furthest that the next holder is known to begin.
    pub confirmed: i64,
}

impl Held {
    pub fn new(lease: Lease, committed: Option<Mark>, end: i64) -> Self {
        let start = lease.start.clone();
        Self {
            lease,
            handed_out: start.offset,
            position: start.offset,
            end,
            has_met_eof: false,
            in_flight: 0,
            confirmed: start.offset,
            settled: start.clone(),
            safe: start,
            committed,
        }
    }

    /// Whether all that lies before its end has been handed out.
    pub fn is_at_end(&self) -> bool {
        self.has_met_eof || self.position >= self.end
    }

    /// Whether some of what was handed out has yet to become safe, and will by itself.
    pub fn is_settling(&self) -> bool {
        self.in_flight > 0 || self.safe != self.settled
    }

    /// Says that every message before `position` has been handed out.
    pub fn reach(&mut self, position: i64) {
        self.position = self.position.max(position.min(self.end));
        self.pass_markers();
    }

    pub fn meet_eof(&mut self) {
        self.has_met_eof = true;
    }

    pub fn settle(&mut self, mark: Mark) {
        self.settled = mark;
        self.pass_markers();
    }

    /// Forgets what was handed out after the safe offset.
    pub fn rewind(&mut self) {
        self.handed_out = self.safe.offset;
        self.position = self.safe.offset;
    }

    /// Once the last message is settled, so is what follows it and is no message.
    fn pass_markers(&mut self) {
        if self.settled.offset < self.handed_out {
            return;
        }
        // Compaction may have emptied the last offsets. A new leader says the same for a moment of offsets that
        // it does have, so the group is told, and the offset stays.
        let ends_early = self.has_met_eof && self.position < self.end;
        if self.settled.offset >= self.position && !ends_early {
            return;
        }
        let mut counts = OffsetMetadata::parse(&self.settled.metadata);
        if self.settled.offset < self.position {
            counts.parts = 0;
        }
        counts.empty_until = ends_early.then_some(self.end);
        let mark = Mark { offset: self.position, metadata: counts.to_metadata().into() };
        if self.safe == self.settled {
            self.safe = mark.clone();
        }
        self.settled = mark;
    }

    /// Warns if the next holder may repeat what this one has done.
    pub fn warn_of_repeats(&self) {
        let handled = self.settled.offset.min(self.handed_out);
        if handled > self.confirmed {
            tracing::warn!(
                "offsets {} to {} of {} were handled but could not be committed, so they may be read again",
                self.confirmed,
                handled - 1,
                self.lease.source()
            );
        }
    }
}
