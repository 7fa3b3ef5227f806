//! The ways in which kernels, modules and archives are compressed.

use std::io::{self, Read};

use liblzma::read::XzDecoder;
use liblzma::stream::Stream;

use crate::error::{Context, Error, Result};

/// The most bytes that one file may unpack to. A kernel has about 65 MiB.
pub const UNPACKED_LEN_MAX: u64 = 256 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    Gzip,
    Xz,
    Zstd,
    Lz4,
    Bzip2,
    Lzma,
    Lzo,
}

const MAGIC_NUMBERS: [(&[u8], Compression); 8] = [
    (b"\x1f\x8b\x08", Compression::Gzip),
    (b"\xfd7zXZ\0", Compression::Xz),
    (b"\x28\xb5\x2f\xfd", Compression::Zstd),
    (b"\x02\x21\x4c\x18", Compression::Lz4),
    (b"\x04\x22\x4d\x18", Compression::Lz4),
    (b"BZh", Compression::Bzip2),
    (b"\x5d\0\0", Compression::Lzma),
    (b"\x89LZO\0", Compression::Lzo),
];

impl Compression {
    pub fn of(start: &[u8]) -> Option<Self> {
        let found = MAGIC_NUMBERS
            .iter()
            .find(|(magic, _)| start.starts_with(magic));
        found.map(|(_, compression)| *compression)
    }

    /// It ends with the first stream, since a kernel's image goes on after that.
    pub fn reader<'a>(self, packed: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::Gzip => Box::new(flate2::read::GzDecoder::new(packed)),
            Self::Xz => {
                let stream = Stream::new_stream_decoder(UNPACKED_LEN_MAX, 0)?;
                Box::new(XzDecoder::new_stream(packed, stream))
            }
            Self::Zstd => Box::new(zstd::Decoder::new(packed)?.single_frame()),
            Self::Lz4 => Box::new(lz4_flex::frame::FrameDecoder::new(packed)),
            Self::Bzip2 => Box::new(bzip2::read::BzDecoder::new(packed)),
            Self::Lzma => {
                let stream = Stream::new_lzma_decoder(UNPACKED_LEN_MAX)?;
                Box::new(XzDecoder::new_stream(packed, stream))
            }
            Self::Lzo => {
                return Err(io::Error::other(
                    "LZO is not read; use the kernel's scripts/extract-vmlinux",
                ));
            }
        })
    }

    pub fn unpack(self, packed: impl Read) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.reader(packed)
            .and_then(|reader| reader.take(UNPACKED_LEN_MAX + 1).read_to_end(&mut bytes))
            .context("it cannot be unpacked, and may be truncated or corrupt; fetch it again")?;
        if bytes.len() as u64 > UNPACKED_LEN_MAX {
            return Err(Error::new(format!(
                "it unpacks past the limit of {} MiB; unpack it yourself, and give the files in it",
                UNPACKED_LEN_MAX >> 20
            )));
        }
        Ok(bytes)
    }
}
