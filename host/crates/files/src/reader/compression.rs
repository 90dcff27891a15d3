//! Unpacks an input whose name says that it is compressed.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use dirtygate_connector::{Input, Watch};

/// The extension that says what a file holds, under that of its compression.
pub(super) fn content_extension(name: &str) -> String {
    let name = name.to_lowercase();
    let name = name.strip_suffix(".gz").or(name.strip_suffix(".zst")).unwrap_or(&name);
    Path::new(name).extension().unwrap_or_default().to_string_lossy().into()
}

pub(super) fn open(input: &Input, watch: &Arc<Watch>) -> io::Result<Box<dyn Read + Send>> {
    let stored = input.open(watch)?;
    Ok(match input.name.to_lowercase().rsplit_once('.') {
        Some((_, "gz")) => Box::new(flate2::read::MultiGzDecoder::new(stored)),
        Some((_, "zst")) => Box::new(zstd::Decoder::new(stored)?),
        _ => Box::new(stored),
    })
}
