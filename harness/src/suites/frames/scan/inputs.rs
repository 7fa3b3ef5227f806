//! From the paths that a user gives to the ELF files in them.

use std::collections::HashSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use object::elf::{self, ELFMAG};
use object::read::archive::ArchiveFile;
use understudy_model::frames::Arch;
use understudy_sim::cpu::linux::{Headers, read_program};
use walkdir::WalkDir;

use super::file::File;
use crate::error::{Context, Error, Result};

const ARCHIVE_MAGIC: [&[u8]; 2] = [b"!<arch>\n", b"!<thin>\n"];
/// The identification, the type and the machine.
const HEADER_START_LEN: usize = 20;

/// A file on disk.
pub struct Input {
    pub path: PathBuf,
    /// Whether the user has named it, so that it is an error if it cannot be scanned.
    pub is_named: bool,
}

/// Why a file is passed over.
#[derive(Clone, Copy)]
pub enum Foreign {
    Kind,
    Cpu,
    NoCode,
}

impl Foreign {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Kind => "a file is no program, library, object or archive",
            Self::Cpu => "a file is for another CPU",
            Self::NoCode => "a file has no code",
        }
    }
}

/// An ELF file, by itself or in an archive.
pub struct Unit {
    /// Its path, or `archive(member)`.
    pub name: PathBuf,
    pub member: Option<String>,
    pub file: Result<Result<File, Foreign>>,
}

enum Kind {
    Linked,
    Object(Arch),
    Archive,
    Foreign(Foreign),
}

fn kind(start: &[u8]) -> Kind {
    if ARCHIVE_MAGIC.iter().any(|magic| start.starts_with(magic)) {
        return Kind::Archive;
    }
    if !start.starts_with(&ELFMAG) {
        return Kind::Foreign(Foreign::Kind);
    }
    let Some(header) = start.first_chunk::<HEADER_START_LEN>() else {
        return Kind::Linked;
    };
    let half = |offset: usize| u16::from_le_bytes([header[offset], header[offset + 1]]);
    let arch = match (header[4], header[5], half(18)) {
        (elf::ELFCLASS64, elf::ELFDATA2LSB, elf::EM_X86_64) => Arch::X86_64,
        (elf::ELFCLASS64, elf::ELFDATA2LSB, elf::EM_AARCH64) => Arch::Aarch64,
        (elf::ELFCLASS32, elf::ELFDATA2LSB, elf::EM_ARM) => Arch::Arm,
        _ => return Kind::Foreign(Foreign::Cpu),
    };
    match half(16) {
        elf::ET_REL => Kind::Object(arch),
        elf::ET_EXEC | elf::ET_DYN => Kind::Linked,
        _ => Kind::Foreign(Foreign::Kind),
    }
}

/// Each file once, with those of a folder in the order of their names. Links in a folder are not followed.
pub fn list(paths: &[PathBuf], unreadable: &mut Vec<Error>) -> Result<Vec<Input>> {
    let mut inputs = Vec::new();
    let mut seen = HashSet::new();
    for path in paths {
        let real = path.canonicalize().in_file(path)?;
        if !real.is_dir() {
            if seen.insert(real) {
                inputs.push(Input {
                    path: path.clone(),
                    is_named: true,
                });
            }
            continue;
        }
        for entry in WalkDir::new(path).sort_by_file_name() {
            match entry {
                Ok(entry) if entry.file_type().is_file() => {
                    let inner = entry.path().strip_prefix(path).unwrap_or(entry.path());
                    if seen.insert(real.join(inner)) {
                        inputs.push(Input {
                            path: entry.into_path(),
                            is_named: false,
                        });
                    }
                }
                Ok(_) => {}
                Err(error) => unreadable.push(Error::new(error)),
            }
        }
    }
    Ok(inputs)
}

impl Input {
    /// Hands over each ELF file in it, one at a time.
    pub fn open(
        &self,
        sysroot: Option<&Path>,
        mut take: impl FnMut(Unit) -> Result<()>,
    ) -> Result<()> {
        let whole = |file| Unit {
            name: self.path.clone(),
            member: None,
            file,
        };
        if !self.is_named
            && let Kind::Foreign(foreign) = kind(&self.start()?)
        {
            return take(whole(Ok(Err(foreign))));
        }
        let data = read_program(&self.path).in_file(&self.path)?;
        match kind(&data) {
            Kind::Archive => self.open_archive(&data, take),
            Kind::Foreign(_) => {
                let cause = Headers::parse(&data).err().unwrap_or_default();
                Err(cause).in_file(&self.path)
            }
            _ => take(whole(open_elf(&self.path, data, sysroot))),
        }
    }

    fn start(&self) -> Result<Vec<u8>> {
        let mut start = Vec::new();
        let file = std::fs::File::open(&self.path).in_file(&self.path)?;
        let read = file.take(HEADER_START_LEN as u64).read_to_end(&mut start);
        read.in_file(&self.path)?;
        Ok(start)
    }

    fn open_archive(&self, data: &[u8], mut take: impl FnMut(Unit) -> Result<()>) -> Result<()> {
        const DAMAGED: &str = "the archive is cut short or corrupt";
        let archive = ArchiveFile::parse(data)
            .context(DAMAGED)
            .in_file(&self.path)?;
        for member in archive.members() {
            let member = member.context(DAMAGED).in_file(&self.path)?;
            let member_name = String::from_utf8_lossy(member.name()).into_owned();
            let bytes = if member.is_thin() {
                read_program(&self.path.with_file_name(&member_name)).map_err(Error::new)
            } else {
                member.data(data).map(<[u8]>::to_vec).context(DAMAGED)
            };
            let mut name = self.path.clone().into_os_string();
            name.push(format!("({})", member_name.replace('/', "_")));
            take(Unit {
                file: bytes.and_then(|bytes| open_elf(name.as_ref(), bytes, None)),
                name: name.into(),
                member: Some(member_name),
            })?;
        }
        Ok(())
    }
}

fn open_elf(name: &Path, data: Vec<u8>, sysroot: Option<&Path>) -> Result<Result<File, Foreign>> {
    let file = match kind(&data) {
        Kind::Linked => File::linked(name, data, sysroot)?,
        Kind::Object(arch) => File::object(name, arch, &data)?,
        Kind::Archive => return Ok(Err(Foreign::Kind)),
        Kind::Foreign(foreign) => return Ok(Err(foreign)),
    };
    if file.landmarks.code.is_empty() {
        return Ok(Err(Foreign::NoCode));
    }
    Ok(Ok(file))
}
