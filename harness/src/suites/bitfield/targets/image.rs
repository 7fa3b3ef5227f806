//! The BTF and the version in a kernel's image, however a boot loader takes it.

use memchr::memmem;
use understudy_model::ByteOrder;
use understudy_model::bitfield::btf::Btf;

use super::compression::Compression;
use crate::error::{Error, Result};

/// How much of a file tells what it is: s390's signature is the furthest in.
pub const START_LEN: u64 = 0x10010;
/// Code that unpacks a kernel has its magic number among its constants, so a few places are tried.
const STREAMS_TRIED_MAX: usize = 64;

#[derive(Clone, Copy)]
pub enum Image {
    /// x86's, by `Documentation/arch/x86/boot.rst`.
    X86,
    /// EFI's `zboot`.
    Zboot,
    /// Arm's `zImage`, U-Boot's, or s390's: a stream lies somewhere in it.
    Wrapped,
    /// The kernel as it lies in memory, as on AArch64 and RISC-V.
    Flat,
}

const SIGNATURES: [(usize, &[u8], Image); 7] = [
    (4, b"zimg", Image::Zboot),
    (56, b"ARM\x64", Image::Flat),
    (56, b"RSC\x05", Image::Flat),
    (0x202, b"HdrS", Image::X86),
    (0x24, b"\x18\x28\x6f\x01", Image::Wrapped),
    (0, b"\x27\x05\x19\x56", Image::Wrapped),
    (0x10008, b"S390EP", Image::Wrapped),
];

fn word_at(bytes: &[u8], offset: usize, order: ByteOrder) -> Option<usize> {
    Some(order.number(bytes.get(offset..offset + 4)?) as usize)
}

impl Image {
    pub fn of(start: &[u8]) -> Option<Self> {
        let has = |offset: usize, signature| {
            start
                .get(offset..)
                .is_some_and(|rest| rest.starts_with(signature))
        };
        let found = SIGNATURES
            .iter()
            .find(|(offset, signature, _)| has(*offset, *signature));
        found.map(|(.., image)| *image)
    }

    /// The kernel in it: an ELF file, or a flat one.
    pub fn kernel(self, bytes: Vec<u8>) -> Result<Vec<u8>> {
        let payload = match self {
            Self::Flat => return Ok(bytes),
            Self::Wrapped => return Ok(first_kernel_stream(&bytes).unwrap_or(bytes)),
            Self::X86 => bz_payload(&bytes),
            Self::Zboot => stretch(&bytes, 0, 8),
        };
        let payload =
            payload.ok_or_else(|| Error::new("the kernel's image is truncated; fetch it again"))?;
        match Compression::of(payload) {
            // The kernel's build appends the unpacked length, which LZ4 would take for another block.
            Some(Compression::Lz4) if matches!(self, Self::X86) => {
                Compression::Lz4.unpack(&payload[..payload.len() - 4])
            }
            Some(compression) => compression.unpack(payload),
            None => Ok(payload.to_vec()),
        }
    }
}

/// The bytes whose offset from `base` and whose length are the two words at `header`.
fn stretch(bytes: &[u8], base: usize, header: usize) -> Option<&[u8]> {
    let start = base + word_at(bytes, header, ByteOrder::Little)?;
    bytes.get(start..start + word_at(bytes, header + 4, ByteOrder::Little)?)
}

fn bz_payload(bytes: &[u8]) -> Option<&[u8]> {
    let setup_sectors = usize::from(*bytes.get(0x1f1)?);
    stretch(bytes, (setup_sectors + 1) * 512, 0x248)
}

fn first_kernel_stream(bytes: &[u8]) -> Option<Vec<u8>> {
    let streams = (0..bytes.len())
        .filter_map(|start| Some((Compression::of(&bytes[start..])?, &bytes[start..])));
    let mut unpacked = streams
        // These magic numbers are short enough to turn up everywhere.
        .filter(|(compression, _)| !matches!(compression, Compression::Lzma | Compression::Bzip2))
        .take(STREAMS_TRIED_MAX)
        .filter_map(|(compression, stream)| compression.unpack(stream).ok());
    unpacked.find(|kernel| memmem::find(kernel, BANNER).is_some())
}

/// The BTF in a flat kernel, which has no table of sections.
pub fn find_btf(kernel: &[u8]) -> Option<&[u8]> {
    let headers = [
        (b"\x9f\xeb\x01\0", ByteOrder::Little),
        (b"\xeb\x9f\x01\0", ByteOrder::Big),
    ];
    let mut found: Option<&[u8]> = None;
    for (magic, order) in headers {
        for start in memmem::find_iter(kernel, magic) {
            // The strings come last.
            let words = [4, 16, 20].map(|offset| word_at(kernel, start + offset, order));
            let Some(blob) = words
                .into_iter()
                .sum::<Option<usize>>()
                .and_then(|len| kernel.get(start..start + len))
            else {
                continue;
            };
            // A kernel may hold BPF programs, with small BTF of their own.
            if found.is_none_or(|longest| blob.len() > longest.len())
                && Btf::parse(blob, None).is_ok()
            {
                found = Some(blob);
            }
        }
    }
    found
}

const BANNER: &[u8] = b"Linux version ";

/// `KERNEL_VERSION` of a release such as `6.1.176-1`.
pub fn version_code(release: &str) -> Option<u64> {
    let mut numbers = release
        .split(|next: char| !next.is_ascii_digit())
        .map(str::parse::<u8>);
    let major = numbers.next()?.ok()?;
    let minor = numbers.next()?.ok()?;
    // Stable kernels have outgrown their byte.
    let patch = numbers.next().unwrap_or(Ok(0)).unwrap_or(u8::MAX);
    Some(ByteOrder::Big.number(&[major, minor, patch]))
}

/// `LINUX_KERNEL_VERSION`, as libbpf works it out: Debian and Ubuntu have the upstream version at the banner's end.
pub fn find_version(constants: &[u8]) -> Option<u64> {
    memmem::find_iter(constants, BANNER).find_map(|start| {
        let line = constants[start + BANNER.len()..]
            .split(|byte| matches!(byte, 0 | b'\n'))
            .next()?;
        let line = String::from_utf8_lossy(line);
        let (_, build) = line.split_once('#')?;
        let upstream = match build.split_once("Debian ") {
            Some((_, release)) => release,
            None if build.contains("(Ubuntu ") => build.rsplit(' ').next()?,
            None => &line,
        };
        version_code(upstream).or_else(|| version_code(&line))
    })
}

#[cfg(test)]
mod tests {
    use super::find_version;

    #[test]
    fn a_distributions_upstream_version_counts() {
        for (banner, version) in [
            (
                "6.1.0-50-amd64 (gcc (Debian 12.2.0-14) 12.2.0) #1 SMP Debian 6.1.176-1 (2026-07-02)",
                0x0601b0,
            ),
            (
                "5.4.0-91-generic (gcc (Ubuntu 9.3.0-17)) #102-Ubuntu SMP (Ubuntu 5.4.0-91.102-generic 5.4.151)",
                0x050497,
            ),
            ("4.19.325 (gcc 8.3.0) #1 SMP", 0x0413ff),
        ] {
            let constants = format!("Linux version %s (%s)\0Linux version {banner}\n\0");
            assert_eq!(
                find_version(constants.as_bytes()),
                Some(version),
                "{banner}"
            );
        }
    }
}
