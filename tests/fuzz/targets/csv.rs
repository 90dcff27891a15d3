#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| dirtygate_fuzz::csv(bytes));
