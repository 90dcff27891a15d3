//! The settings by which a topic refuses messages.

use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, ResourceSpecifier};

use crate::{Complaints, Outgoing};

const TIMEOUT: Duration = Duration::from_secs(5);
/// How far the broker's clock may be from ours by the time that it sees a message.
const CLOCK_SLACK_MILLIS: i64 = 5000;

#[derive(Clone, Copy)]
pub(crate) struct TopicConfig {
    /// Holds for a whole batch, not for each of its messages.
    pub max_message_bytes: usize,
    is_compacted: bool,
    /// How far a timestamp may lie before the broker's clock, and how far after it.
    max_millis_before: i64,
    max_millis_after: i64,
}

impl Default for TopicConfig {
    fn default() -> Self {
        Self {
            max_message_bytes: 1_048_588,
            is_compacted: false,
            max_millis_before: i64::MAX,
            max_millis_after: i64::MAX,
        }
    }
}

impl TopicConfig {
    /// `None` if the brokers don't tell, as to an account without the right `DescribeConfigs`.
    pub fn fetch(config: &ClientConfig, topic: &str) -> Option<Self> {
        let admin: AdminClient<Complaints> = config.create_with_context(Complaints::default()).ok()?;
        let options = AdminOptions::new().request_timeout(Some(TIMEOUT));
        let described = block_on(admin.describe_configs(&[ResourceSpecifier::Topic(topic)], &options));
        // Dropping it waits for its thread's next poll.
        thread::spawn(move || drop(admin));

        let resource = described.ok()?.pop()?.ok()?;
        let text = |name| resource.get(name).and_then(|entry| entry.value.as_deref());
        let max_millis = |name| {
            if text("message.timestamp.type") == Some("LogAppendTime") {
                return i64::MAX;
            }
            let millis = text(name).or(text("message.timestamp.difference.max.ms"));
            millis.and_then(|millis| millis.parse().ok()).unwrap_or(i64::MAX)
        };
        Some(Self {
            max_message_bytes: text("max.message.bytes")?.parse().ok()?,
            is_compacted: text("cleanup.policy").is_some_and(|policy| policy.contains("compact")),
            max_millis_before: max_millis("message.timestamp.before.max.ms"),
            max_millis_after: max_millis("message.timestamp.after.max.ms"),
        })
    }

    /// Only the broker can be sure: a large message may fit once it is compressed.
    pub fn may_refuse(&self, message: &Outgoing, now_millis: i64) -> bool {
        let is_untimely = |timestamp: i64| {
            now_millis.saturating_sub(timestamp) > self.max_millis_before - CLOCK_SLACK_MILLIS
                || timestamp.saturating_sub(now_millis) > self.max_millis_after - CLOCK_SLACK_MILLIS
        };
        message.max_size() > self.max_message_bytes
            || self.is_compacted && message.key.is_none()
            || message.timestamp.is_some_and(is_untimely)
    }
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    loop {
        match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::sleep(Duration::from_millis(1)),
        }
    }
}
