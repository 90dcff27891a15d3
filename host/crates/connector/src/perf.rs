//! Times the stages of a loop, for the performance log that the consumer SDK describes.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

static IS_ENABLED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// The names of this thread's open spans, with dots between.
    static PATH: RefCell<String> = const { RefCell::new(String::new()) };
}

/// Turns the log on or off for the whole process, at any time. It starts off.
pub fn set_enabled(is_enabled: bool) {
    IS_ENABLED.store(is_enabled, Relaxed);
}

/// A stage that is being timed, until this is dropped.
#[must_use = "a span ends when it is dropped"]
pub struct Span {
    /// The length of the path before it, and when it began if it is logged.
    parent: usize,
    since: Option<Instant>,
    stays_on_its_thread: PhantomData<*const ()>,
}

/// Starts timing a stage, inside the spans that this thread has open.
pub fn span(name: &str) -> Span {
    let mut span = inside(name);
    if IS_ENABLED.load(Relaxed) {
        span.since = Some(Instant::now());
        if name == "consumer_loop" {
            tracing::info!(target: "zhuge_sdk_performance", "--------------------");
        }
    }
    span
}

/// Like `span`, but logs nothing itself. It carries a path over to another thread.
pub fn inside(name: &str) -> Span {
    PATH.with_borrow_mut(|path| {
        let parent = path.len();
        if parent > 0 {
            path.push('.');
        }
        path.push_str(name);
        Span { parent, since: None, stays_on_its_thread: PhantomData }
    })
}

impl Drop for Span {
    fn drop(&mut self) {
        if let Some(since) = self.since {
            let path = PATH.with_borrow(String::clone);
            tracing::info!(target: "zhuge_sdk_performance", "{path} used time: {}", since.elapsed().as_millis());
        }
        PATH.with_borrow_mut(|path| path.truncate(path.floor_char_boundary(self.parent)));
    }
}
