//! Files as people save them, and files that are broken.

mod bad_input;
mod encodings;
mod init;
mod layouts;
mod many_files;
mod masks;
mod nested;
mod properties;
mod records;
mod schema;

use std::io::Write;

use dirtygate_tests::Sandbox;

const PEOPLE: &str = "id = 'int'\nname = 'text'";
const JSON_LINES: &str = "reader.type=jsonl";

/// The clean output and the entries' codes, of a job that must finish.
#[track_caller]
fn sift(columns: &str, input: impl AsRef<[u8]>, settings: &[&str]) -> (String, Vec<String>) {
    let sandbox = Sandbox::with_job(columns, input);
    sandbox.run(settings).ok();
    (sandbox.read("clean.csv"), codes(&sandbox))
}

fn codes(sandbox: &Sandbox) -> Vec<String> {
    sandbox.entries().into_iter().map(|entry| entry.error_code).collect()
}

fn gzip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn zstd(text: impl AsRef<[u8]>) -> Vec<u8> {
    zstd::encode_all(text.as_ref(), 1).unwrap()
}
