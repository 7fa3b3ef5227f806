//! One file that may hold BTF, before it is read.

use std::fs::File;
use std::path::{Path, PathBuf};

use object::{Architecture, Object, ReadCache};
use understudy_model::ByteOrder;

use super::contents::{Blob, Contents, Format, read_start};
use crate::error::{Context, Error, Result};

const ENDINGS: [&str; 9] = [
    ".xz", ".gz", ".zst", ".bz2", ".lz4", ".lzma", ".tgz", ".tar", ".btf",
];

#[derive(Clone)]
pub struct Source {
    /// That of a member of an archive goes on from the archive's.
    pub path: PathBuf,
    /// The file that holds it.
    pub file: PathBuf,
    /// Those of a member of an archive.
    pub bytes: Option<Vec<u8>>,
    /// Whether the user gave it. Otherwise it may be anything, and is passed over if it has no BTF.
    pub is_named: bool,
}

#[derive(PartialEq)]
pub enum Role {
    /// A kernel, or an archive.
    Kernel,
    Module,
    Nothing,
}

/// Whether raw BTF continues other BTF. Only whole BTF starts its strings with the empty one.
fn is_split(start: &[u8], file: Option<&File>) -> Option<bool> {
    let order = if start[0] == 0x9f {
        ByteOrder::Little
    } else {
        ByteOrder::Big
    };
    let word = |offset: usize| {
        start
            .get(offset..offset + 4)
            .map(|bytes| order.number(bytes))
    };
    if word(20)? == 0 {
        return Some(true);
    }
    let strings = word(4)? + word(16)?;
    let mut first = [0];
    match file {
        Some(file) => std::os::unix::fs::FileExt::read_exact_at(file, &mut first, strings).ok()?,
        None => first[0] = *start.get(strings as usize)?,
    }
    Some(first != [0])
}

impl Source {
    pub fn on_disk(path: &Path, is_named: bool) -> Self {
        Self {
            path: path.to_owned(),
            file: path.to_owned(),
            bytes: None,
            is_named,
        }
    }

    pub fn file_name(&self) -> String {
        self.path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    }

    /// It reads no more than the file's start.
    pub fn role(&self) -> Result<Role> {
        let name = self.file_name();
        if name.split('.').skip(1).any(|ending| ending == "ko") && !name.ends_with(".cmd") {
            return Ok(Role::Module);
        }
        // A pipe can be read only once.
        if self.bytes.is_none() && !self.path.is_file() {
            return Ok(Role::Kernel);
        }
        let mut file = None;
        let mut read = Vec::new();
        if self.bytes.is_none() {
            let opened = file.insert(File::open(&self.path).in_file(&self.path)?);
            read = read_start(opened).in_file(&self.path)?;
        }
        let start = self.bytes.as_ref().unwrap_or(&read);
        let is_kernel = match Format::of(start) {
            Some(Format::Btf) if is_split(start, file.as_ref()) == Some(true) => {
                return Ok(Role::Module);
            }
            // One that is cut short or has no BTF must not go unmentioned.
            _ if self.is_named || is_named_as_kernel(&name) => true,
            Some(Format::Elf) if name.starts_with("vmlinux") => true,
            Some(Format::Elf) => match &file {
                Some(file) => has_types_alone(&ReadCache::new(file)),
                None => has_types_alone(&start[..]),
            },
            Some(Format::Compressed(compression)) => {
                let whole: Box<dyn std::io::Read> = match &file {
                    Some(file) => Box::new(std::io::Read::chain(&start[..], file)),
                    None => Box::new(&start[..]),
                };
                let inside = compression.reader(whole).and_then(read_start);
                match inside {
                    Ok(inside) => Format::of(&inside).is_some(),
                    Err(_) => without_endings(&name) != name,
                }
            }
            format => format.is_some(),
        };
        Ok(if is_kernel {
            Role::Kernel
        } else {
            Role::Nothing
        })
    }

    pub fn contents(&self, wants_version: bool) -> Result<Contents> {
        let contents = match &self.bytes {
            Some(bytes) => Contents::of_bytes(bytes.clone(), wants_version),
            None => Contents::of_file(&self.path, wants_version),
        };
        contents.in_file(&self.path)
    }

    /// The BTF of a file that holds one. A module that was only found may have none.
    pub fn blob(&self) -> Result<Option<Blob>> {
        match self.contents(false)? {
            Contents::Btf(blob) => Ok(Some(blob)),
            Contents::NoBtf(_) if !self.is_named => Ok(None),
            Contents::NoBtf(remedy) => Err(Error::new(remedy).about(self.path.display())),
            Contents::Archive(members) => match <[_; 1]>::try_from(members) {
                Ok([(name, bytes)]) => self.member(&name, bytes, true).blob(),
                Err(_) => Err("the archive must hold one file").in_file(&self.path),
            },
        }
    }

    pub fn member(&self, name: &Path, bytes: Vec<u8>, is_named: bool) -> Self {
        Self {
            path: self.path.join(name),
            file: self.file.clone(),
            bytes: Some(bytes),
            is_named,
        }
    }
}

pub fn without_endings(mut name: &str) -> &str {
    for ending in ENDINGS {
        name = name.strip_suffix(ending).unwrap_or(name);
    }
    name
}

/// As `vmlinuz`, `vmlinux-6.1` and `5.4.0.btf.tar.xz` are, and `vmlinux-6.1.h` and `vmlinux-gdb.py` are not.
fn is_named_as_kernel(name: &str) -> bool {
    let stem = without_endings(name);
    let has_release = stem
        .strip_prefix("vmlinux-")
        .is_some_and(|rest| rest.starts_with(|first: char| first.is_ascii_digit()));
    let has_other_ending = stem
        .rsplit_once('.')
        .is_some_and(|(_, ending)| ending.starts_with(char::is_alphabetic));
    name[stem.len()..].starts_with(".btf")
        || stem.starts_with("vmlinuz")
        || stem == "vmlinux"
        || (has_release && !has_other_ending)
}

/// Whether an ELF file has BTF, and is no BPF program. One that is damaged may have.
fn has_types_alone<'a>(data: impl object::ReadRef<'a>) -> bool {
    let Ok(elf) = object::File::parse(data) else {
        return true;
    };
    let is_program =
        elf.architecture() == Architecture::Bpf && elf.section_by_name("license").is_some();
    elf.section_by_name(".BTF").is_some() && !is_program
}
