//! Makes a library that ends this process say so, and never with exit code 0.
//!
//! In a program that embeds the host, only an `exit` inside a call to a collector is caught: all else about the
//! process is that program's own. The `dirtygate` command [owns](own_process) its process, so there it is any
//! exit but its own, on any thread, and any crash.
//!
//! The handlers may run in a signal handler, so they neither allocate nor wait for a lock.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::Once;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32};

use parking_lot::RwLock;

const FAILED: c_int = 1;
const NOT_YET: c_int = -1;
const CRASHES: [(c_int, &str); 6] = [
    (libc::SIGABRT, "aborted"),
    (libc::SIGSEGV, "crashed (SIGSEGV)"),
    (libc::SIGBUS, "crashed (SIGBUS)"),
    (libc::SIGILL, "crashed (SIGILL)"),
    (libc::SIGFPE, "crashed (SIGFPE)"),
    (libc::SIGTRAP, "crashed (SIGTRAP)"),
];

static IS_OWNED: AtomicBool = AtomicBool::new(false);
/// The exit code that the command has decided on.
static DECIDED: AtomicI32 = AtomicI32::new(NOT_YET);
/// The process that has loaded a library. One that a collector forks from it may end as it likes.
static WATCHED: AtomicU32 = AtomicU32::new(0);
static LOADED: RwLock<Vec<&str>> = RwLock::new(Vec::new());
thread_local! {
    /// The collector that this thread is in a call to.
    static CALLED: Cell<Option<&'static str>> = const { Cell::new(None) };
}

unsafe extern "C" {
    /// glibc's `atexit` that passes the exit code on.
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// Says that nothing but the host and its collectors runs in this process.
pub fn own_process() {
    IS_OWNED.store(true, SeqCst);
}

/// Says that the process is about to end with `code`, on purpose.
pub fn decide(code: u8) {
    DECIDED.store(code.into(), SeqCst);
}

/// Ends the process as `_exit` does, but with the code that it should have.
pub fn exit_at_once(asked: c_int) -> ! {
    end(due_code(asked))
}

/// To be called before the library of the collector `name` is loaded.
pub(super) fn watch(name: &'static str) {
    static HANDLERS: Once = Once::new();
    LOADED.write().push(name);
    HANDLERS.call_once(|| {
        WATCHED.store(std::process::id(), SeqCst);
        // SAFETY: the handler is a plain function, and ignores its argument.
        unsafe { on_exit(exiting, ptr::null_mut()) };
        if IS_OWNED.load(SeqCst) {
            catch_crashes();
        }
    });
}

/// Runs `call`, which runs code of the collector `name`.
pub(super) fn inside<T>(name: &'static str, call: impl FnOnce() -> T) -> T {
    let outer = CALLED.replace(Some(name));
    let result = call();
    CALLED.set(outer);
    result
}

fn catch_crashes() {
    // SAFETY: all zeros is an action with an empty mask, and the handler has the type that its flags say.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = crashing as extern "C" fn(c_int) as usize;
        // The spare stack lets it run after a stack overflow too.
        action.sa_flags = libc::SA_ONSTACK;
        for (signal, _) in CRASHES {
            libc::sigaction(signal, &action, ptr::null_mut());
        }
    }
}

fn is_watched() -> bool {
    WATCHED.load(SeqCst) == std::process::id()
}

/// The code for an exit that has `asked` for one. If a collector is behind it, this says so.
fn due_code(asked: c_int) -> c_int {
    let is_foreign = IS_OWNED.load(SeqCst) || CALLED.get().is_some();
    if !is_watched() || !is_foreign {
        return asked;
    }
    match DECIDED.swap(FAILED, SeqCst) {
        NOT_YET => {
            blame("called exit");
            FAILED
        }
        decided => {
            DECIDED.store(decided, SeqCst);
            decided
        }
    }
}

extern "C" fn exiting(asked: c_int, _: *mut c_void) {
    let code = due_code(asked);
    if code != asked {
        // SAFETY: null means every stream, which `exit` would have flushed next.
        unsafe { libc::fflush(ptr::null_mut()) };
        end(code);
    }
}

extern "C" fn crashing(signal: c_int) {
    if is_watched()
        && let Some((_, what)) = CRASHES.iter().find(|(known, _)| *known == signal)
    {
        blame(what);
    }
    // SAFETY: both may be called in a signal handler. The signal ends the process once this returns.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

fn blame(what: &str) {
    let say = |parts: &[&str]| {
        for part in parts {
            let _ = rustix::io::write(rustix::stdio::stderr(), part.as_bytes());
        }
    };
    if let Some(name) = CALLED.get() {
        say(&["error: collector \"", name, "\" ", what]);
    } else {
        say(&["error: a thread ", what, ", perhaps one of collector "]);
        for (at, name) in LOADED.try_read().iter().flat_map(|names| names.iter()).enumerate() {
            say(&[if at == 0 { "\"" } else { " or \"" }, name, "\""]);
        }
    }
    say(&[
        ", and that ends the job; with dirty-data.isolation = \"process\" a collector is restarted instead\n",
    ]);
}

/// The system call itself, since the command stands in for `_exit`.
fn end(code: c_int) -> ! {
    loop {
        // SAFETY: the call takes one number, and does not return.
        unsafe { libc::syscall(libc::SYS_exit_group, code) };
    }
}
