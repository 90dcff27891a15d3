#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| dirtygate::fuzz::moment(text));
