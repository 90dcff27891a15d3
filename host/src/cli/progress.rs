//! The progress bar, on a terminal.

use std::io::IsTerminal;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError};
use indicatif::{HumanCount, ProgressBar, ProgressStyle};

use crate::job::Handle;

const REDRAW: Duration = Duration::from_millis(100);

/// Draws until `ended` is closed.
pub(super) fn show(handle: &Handle, ended: &Receiver<()>) {
    if !std::io::stderr().is_terminal() || super::log::is_silent() {
        return;
    }
    let style = |template| ProgressStyle::with_template(template).expect("a fixed template");
    let bar = ProgressBar::no_length().with_style(style("{spinner} {msg}"));
    while ended.recv_timeout(REDRAW) == Err(RecvTimeoutError::Timeout) {
        let Some(counts) = handle.manager().map(|manager| manager.counts()) else { continue };
        let total = handle.total_bytes.load(Relaxed);
        if total > 0 && bar.length() != Some(total) {
            bar.set_length(total);
            bar.set_style(style("{bar:24} {percent:>3}% {msg}, {eta} left"));
        }
        bar.set_position(handle.watch.bytes_read.load(Relaxed));
        bar.set_message(format!("{} read, {} dirty", HumanCount(counts.read), HumanCount(counts.dirty)));
        bar.tick();
    }
    bar.finish_and_clear();
}
