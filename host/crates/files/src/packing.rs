//! The compression that a file's name says it has.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

/// The most that xz's own presets need to unpack is 65 MiB.
const XZ_MEMORY_KIB: u32 = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Packing {
    /// Read and written.
    Members(Members),
    Bzip2,
    Xz,
}

/// A packing whose files may be several members in a row. Output has one for each write, so that it is whole
/// wherever a checkpoint cuts it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Members {
    Gzip,
    Zstd,
}

/// In lower case.
pub(crate) fn extension(name: &str) -> String {
    Path::new(name).extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// The extension that says what a file holds, under that of its packing.
pub(crate) fn content_extension(name: &str) -> String {
    extension(without_packing(name))
}

fn without_packing(name: &str) -> &str {
    let is_packed = Packing::of(name).is_some() || extension(name) == "zip";
    name.rsplit_once('.').filter(|_| is_packed).map_or(name, |(unpacked, _)| unpacked)
}

/// A file's name without its folder, its packing's extension and one more. What follows a last dot is an extension
/// only if it is letters, so that `orders.001` and `orders.2024-03-05` keep theirs.
pub(crate) fn stem(name: &str) -> &str {
    let name = name.rsplit('/').next().unwrap_or(name);
    let is_extension = |end: &str| end.bytes().all(|byte| byte.is_ascii_alphabetic());
    match without_packing(name).rsplit_once('.') {
        Some((stem, end)) if !stem.is_empty() && is_extension(end) => stem,
        _ => without_packing(name),
    }
}

impl Packing {
    pub fn of(name: &str) -> Option<Self> {
        match name.to_lowercase().rsplit_once('.')?.1 {
            "gz" => Some(Self::Members(Members::Gzip)),
            "zst" => Some(Self::Members(Members::Zstd)),
            "bz2" => Some(Self::Bzip2),
            "xz" => Some(Self::Xz),
            _ => None,
        }
    }

    pub fn unpack(self, stored: impl Read + Send + 'static) -> io::Result<Box<dyn Read + Send>> {
        let has_several_streams = true;
        Ok(match self {
            Self::Members(Members::Gzip) => Box::new(flate2::read::MultiGzDecoder::new(stored)),
            Self::Members(Members::Zstd) => Box::new(zstd::Decoder::new(stored)?),
            Self::Bzip2 => Box::new(bzip2::read::MultiBzDecoder::new(stored)),
            Self::Xz => {
                let stored = BufReader::new(stored);
                Box::new(lzma_rust2::XzReader::new_mem_limit(stored, has_several_streams, XZ_MEMORY_KIB))
            }
        })
    }
}

impl Members {
    pub fn name(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
        }
    }

    /// `bytes` as one member, with a checksum.
    pub fn pack(self, bytes: &[u8]) -> io::Result<Vec<u8>> {
        match self {
            Self::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
                encoder.write_all(bytes)?;
                encoder.finish()
            }
            Self::Zstd => {
                let mut compressor = zstd::bulk::Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)?;
                compressor.include_checksum(true)?;
                compressor.compress(bytes)
            }
        }
    }

    /// Reads to the end of the next member. It fails if that is torn.
    pub fn skip_member(self, stored: &mut impl BufRead) -> io::Result<u64> {
        match self {
            Self::Gzip => io::copy(&mut flate2::bufread::GzDecoder::new(stored), &mut io::sink()),
            Self::Zstd => io::copy(&mut zstd::Decoder::with_buffer(stored)?.single_frame(), &mut io::sink()),
        }
    }
}
