#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| dirtygate_fuzz::number(text));
