//! Files as people save them, and files that are broken.

mod archives;
mod bad_input;
mod dialects;
mod documents;
mod drift;
mod encodings;
mod init;
mod init_layouts;
mod layouts;
mod many_files;
mod masks;
mod nested;
mod properties;
mod records;
mod schema;
mod workbooks;

use std::io::{Cursor, Read, Write};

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

pub fn gzip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub fn gunzip(packed: &[u8]) -> Vec<u8> {
    let mut text = Vec::new();
    flate2::read::MultiGzDecoder::new(packed).read_to_end(&mut text).unwrap();
    text
}

fn zip(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in files {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(content).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn zstd(text: impl AsRef<[u8]>) -> Vec<u8> {
    zstd::encode_all(text.as_ref(), 1).unwrap()
}
