//! `bitfield scan`: the bitfields of real BTF, through each loader.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use object::{Object, ObjectSection, ReadCache, ReadRef};
use understudy_model::bitfield::btf::{BYTES_MAX, Btf};
use understudy_model::bitfield::{Case, oracle};

use super::Bitfield;
use crate::engine::{Settings, Tolerance};
use crate::error::{Context, Error, Result};
use crate::files::read_limited;
use crate::report::{Remark, Report};
use crate::setup::{self, Selected};

pub fn scan(
    files: &[PathBuf],
    base: Option<&Path>,
    specs: &[String],
    settings: &Settings,
) -> Result<Report> {
    let mut loaders = setup::select_each::<Bitfield>(specs, None)?;
    let cases = read_cases(files, base)?;
    let mut information = Vec::new();
    let mut inform =
        |text: &str, locations: Vec<String>| information.extend(Remark::about(text, locations));
    let unreadable = cases
        .iter()
        .filter(|case| oracle::correct_window(case.field()).is_none());
    inform(
        "fields that no single load can read",
        unreadable.map(Case::location).collect(),
    );
    if specs.is_empty() {
        let all = setup::defaults::<Bitfield>()
            .into_iter()
            .filter(|loader| !matches!(loader, Selected::Reference));
        let (ready, missing): (Vec<_>, Vec<_>) = all.partition(Selected::is_ready);
        inform(
            "loaders that were left out because `understudy setup` has not built them",
            missing.iter().map(Selected::spec).collect(),
        );
        loaders = ready;
        loaders.extend(setup::on_request().into_iter().filter(Selected::is_ready));
    }
    let runs = loaders
        .iter()
        .map(|loader| loader.run(|subject| settings.judge(&subject, &cases, Tolerance::None)));
    let mut report = Report::new(runs.collect::<Result<_>>()?);
    report.information = information;
    Ok(report)
}

fn read_cases(files: &[PathBuf], base: Option<&Path>) -> Result<Vec<Case>> {
    let base_blobs = base
        .map(|path| Blobs::read(path).map(|blobs| (blobs, path)))
        .transpose()?;
    let base = base_blobs
        .as_ref()
        .map(|(blobs, path)| {
            Btf::parse(&blobs.types, None).context(format_args!("--base {}", path.display()))
        })
        .transpose()?;
    let (mut cases, mut in_earlier_files) = (Vec::new(), HashSet::new());
    for path in files {
        let blobs = Blobs::read(path)?;
        let own_base = blobs
            .own_base
            .as_ref()
            .map(|bytes| Btf::parse(bytes, None))
            .transpose()
            .in_file(path)?;
        let mut found = Btf::parse(&blobs.types, own_base.as_ref().or(base.as_ref()))
            .and_then(|btf| btf.bitfields())
            .in_file(path)?;
        // Many modules of one kernel repeat the same types.
        found.retain(|case| !in_earlier_files.contains(case));
        in_earlier_files.extend(found.iter().filter(|_| files.len() > 1).cloned());
        cases.extend(found);
    }
    Ok(cases)
}

struct Blobs {
    types: Vec<u8>,
    /// `.BTF.base`, in which modules since Linux 6.11 may carry what they need of the kernel's.
    own_base: Option<Vec<u8>>,
}

impl Blobs {
    fn read(path: &Path) -> Result<Self> {
        let mut file = File::open(path).in_file(path)?;
        let mut magic = Vec::new();
        (&mut file).take(4).read_to_end(&mut magic).in_file(path)?;
        match magic[..] {
            [0x7f, b'E', b'L', b'F'] => Self::from_elf(file).in_file(path),
            [] | [0x9f, 0xeb, ..] | [0xeb, 0x9f, ..] => {
                Ok(Self { types: read_limited(magic.chain(file), BYTES_MAX).in_file(path)?, own_base: None })
            }
            _ => Err("this is neither raw BTF nor an ELF file; a compressed kernel or module must be unpacked first")
                .in_file(path),
        }
    }

    /// Reads only the sections that it needs: a kernel with debug information is gigabytes.
    fn from_elf(file: File) -> Result<Self> {
        const DAMAGED: &str = "the ELF file is truncated or corrupt";
        let file = ReadCache::new(file);
        let elf = object::File::parse(&file).context(DAMAGED)?;
        let section = |name| match elf
            .section_by_name(name)
            .and_then(|section| section.file_range())
        {
            None => Ok(None),
            Some((_, len)) if len > BYTES_MAX => Err(Error::new(format!(
                "section {name} is over the limit of {} MiB",
                BYTES_MAX >> 20
            ))),
            Some((offset, len)) => match (&file).read_bytes_at(offset, len) {
                Ok(bytes) => Ok(Some(bytes.to_vec())),
                Err(()) => Err(format!("section {name} runs past its end")).context(DAMAGED),
            },
        };
        let types = section(".BTF")?.ok_or_else(|| {
            Error::new(
                "the ELF file has no .BTF section; compile with `clang -target bpf -g`, or add one with `pahole -J`",
            )
        })?;
        Ok(Self {
            types,
            own_base: section(".BTF.base")?,
        })
    }
}
