#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| dirtygate_fuzz::moment(text));
