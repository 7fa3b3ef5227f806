//! What one file holds, under its wrappings.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use object::{Architecture, Object, ObjectSection, ReadCache, ReadRef};
use understudy_model::bitfield::btf::BYTES_MAX;

use super::compression::{Compression, UNPACKED_LEN_MAX};
use super::image::{self, Image};
use crate::error::{Context, Error, Result};
use crate::files::read_limited;

/// A compressed image of a compressed kernel is the most that is shipped.
const WRAPPINGS_MAX: usize = 4;
const FOREIGN: &str =
    "this is neither raw BTF nor an ELF file, a kernel's image or an archive of those";
pub const DAMAGED: &str = "the ELF file is truncated or corrupt";

/// The BTF of a kernel, a module or an object.
#[derive(Default)]
pub struct Blob {
    pub types: Vec<u8>,
    /// `.BTF.base`, in which modules since Linux 6.11 may carry what they need of the kernel's.
    pub own_base: Option<Vec<u8>>,
    /// `LINUX_KERNEL_VERSION`, if it was asked for and the file says.
    pub version: Option<u64>,
    pub is_bpf_object: bool,
    pub has_ext: bool,
}

pub enum Contents {
    Btf(Blob),
    /// Each file's name and bytes.
    Archive(Vec<(PathBuf, Vec<u8>)>),
    /// An ELF file or a kernel without BTF. The words give the remedy.
    NoBtf(&'static str),
}

#[derive(Clone, Copy)]
pub enum Format {
    Btf,
    Elf,
    Compressed(Compression),
    Image(Image),
    Archive,
}

impl Format {
    pub fn of(start: &[u8]) -> Option<Self> {
        match start {
            [0x9f, 0xeb, ..] | [0xeb, 0x9f, ..] => Some(Self::Btf),
            [0x7f, b'E', b'L', b'F', ..] => Some(Self::Elf),
            _ if start.get(257..262) == Some(b"ustar") => Some(Self::Archive),
            _ => Compression::of(start)
                .map(Self::Compressed)
                .or(Image::of(start).map(Self::Image)),
        }
    }
}

/// As much of a file as tells its format.
pub fn read_start(file: impl Read) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    file.take(image::START_LEN).read_to_end(&mut start)?;
    Ok(start)
}

impl Contents {
    pub fn of_file(path: &Path, wants_version: bool) -> Result<Self> {
        let file = File::open(path).map_err(Error::caused_by)?;
        let start = read_start(&file).map_err(Error::caused_by)?;
        let whole = start.chain(&file);
        match Format::of(&start) {
            // A kernel with debug information is gigabytes, so only some sections are read.
            Some(Format::Elf) if path.is_file() => {
                from_elf(&ReadCache::new(&file), Some(&file), wants_version)
            }
            Some(Format::Compressed(compression)) => {
                Self::of_bytes(compression.unpack(BufReader::new(whole))?, wants_version)
            }
            None if !start.is_empty() => Err(Error::new(FOREIGN)),
            _ => Self::of_bytes(read_limited(whole, BYTES_MAX)?, wants_version),
        }
    }

    pub fn of_bytes(mut bytes: Vec<u8>, wants_version: bool) -> Result<Self> {
        for _ in 0..WRAPPINGS_MAX {
            match Format::of(&bytes).ok_or_else(|| Error::new(FOREIGN))? {
                Format::Btf => {
                    return Ok(Self::Btf(Blob {
                        types: bytes,
                        ..Blob::default()
                    }));
                }
                Format::Elf => return from_elf(&bytes[..], None, wants_version),
                Format::Archive => return members(&bytes).map(Self::Archive),
                Format::Compressed(compression) => bytes = compression.unpack(&bytes[..])?,
                Format::Image(image) => {
                    let kernel = image.kernel(bytes)?;
                    if matches!(Format::of(&kernel), Some(Format::Elf)) {
                        return from_elf(&kernel[..], None, wants_version);
                    }
                    return Ok(from_flat_kernel(&kernel));
                }
            }
        }
        Err(Error::new(format!(
            "it is compressed past the limit of {WRAPPINGS_MAX} times; unpack it yourself"
        )))
    }
}

const KERNEL_WITHOUT_BTF: &str =
    "the kernel has no BTF; build it with CONFIG_DEBUG_INFO_BTF, or give its file from BTFHub";

fn from_flat_kernel(kernel: &[u8]) -> Contents {
    match image::find_btf(kernel) {
        Some(types) => Contents::Btf(Blob {
            types: types.to_vec(),
            version: image::find_version(kernel),
            ..Blob::default()
        }),
        None => Contents::NoBtf(KERNEL_WITHOUT_BTF),
    }
}

/// A file's section is read past the cache, which would cost a second copy.
fn read_range<'a>(
    data: impl ReadRef<'a>,
    file: Option<&File>,
    offset: u64,
    len: u64,
) -> Option<Vec<u8>> {
    let Some(file) = file else {
        return data.read_bytes_at(offset, len).ok().map(Vec::from);
    };
    let mut bytes = vec![0; len as usize];
    file.read_exact_at(&mut bytes, offset).ok()?;
    Some(bytes)
}

fn from_elf<'a>(
    data: impl ReadRef<'a>,
    file: Option<&File>,
    wants_version: bool,
) -> Result<Contents> {
    let elf = object::File::parse(data).context(DAMAGED)?;
    let section = |name| match elf
        .section_by_name(name)
        .and_then(|section| section.file_range())
    {
        None => Ok(None),
        Some((_, len)) if len > BYTES_MAX => Err(Error::new(format!(
            "section {name} is over the limit of {} MiB",
            BYTES_MAX >> 20
        ))),
        Some((offset, len)) => match read_range(data, file, offset, len) {
            Some(bytes) => Ok(Some(bytes)),
            None => Err(format!("section {name} runs past its end")).context(DAMAGED),
        },
    };
    let Some(types) = section(".BTF")? else {
        if elf.section_by_name("__param").is_some() && elf.section_by_name(".modinfo").is_none() {
            return Ok(Contents::NoBtf(KERNEL_WITHOUT_BTF));
        }
        return Ok(Contents::NoBtf(
            "the ELF file has no .BTF section, and so no BTF; build a kernel with CONFIG_DEBUG_INFO_BTF, compile with `clang -target bpf -g`, or add one with `pahole -J`",
        ));
    };
    let mut blob = Blob {
        types,
        own_base: section(".BTF.base")?,
        version: None,
        is_bpf_object: elf.architecture() == Architecture::Bpf,
        has_ext: elf.section_by_name(".BTF.ext").is_some(),
    };
    if wants_version {
        blob.version = section(".rodata")?.as_deref().and_then(image::find_version);
    }
    Ok(Contents::Btf(blob))
}

fn members(archive: &[u8]) -> Result<Vec<(PathBuf, Vec<u8>)>> {
    let read = || {
        let mut members = Vec::new();
        for entry in tar::Archive::new(archive).entries()? {
            let mut entry = entry?;
            // A sparse file could be far larger than the archive.
            if entry.header().entry_type().is_file() {
                let mut bytes = Vec::new();
                (&mut entry)
                    .take(UNPACKED_LEN_MAX)
                    .read_to_end(&mut bytes)?;
                let name = PathBuf::from_iter(
                    entry
                        .path()?
                        .iter()
                        .filter(|part| *part != "." && *part != "/"),
                );
                members.push((name, bytes));
            }
        }
        members.sort();
        io::Result::Ok(members)
    };
    read().context("the archive is truncated or corrupt; fetch it again")
}
