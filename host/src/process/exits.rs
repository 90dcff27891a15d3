//! The ways to exit that run no exit handler. A collector's library finds these before the C library's own.

use std::ffi::c_int;

use dirtygate_collect::plugin::exits::exit_at_once;

#[unsafe(no_mangle)]
extern "C" fn _exit(code: c_int) -> ! {
    exit_at_once(code)
}

#[unsafe(export_name = "_Exit")]
extern "C" fn standard_exit(code: c_int) -> ! {
    exit_at_once(code)
}

#[unsafe(no_mangle)]
extern "C" fn quick_exit(code: c_int) -> ! {
    exit_at_once(code)
}
