//! `bitfield scan`: the bitfields of real BTF, through each loader.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use object::{Object, ObjectSection, ReadCache, ReadRef};
use understudy_model::bitfield::btf::{BYTES_MAX, Btf};
use understudy_model::bitfield::{Case, oracle};

use super::Bitfield;
use crate::engine::testing::{TestOptions, verdict_methods};
use crate::engine::{Settings, Subject, search};
use crate::error::{Context, Error, Result};
use crate::files::read_limited;
use crate::report::{Remark, Report};
use crate::setup::{self, Selected};

/// What `understudy bitfield scan` does: gives every bitfield of real BTF to some loaders.
///
/// The fields are your own, so a loader's known defects fail too.
///
/// ```no_run
/// understudy::bitfield::Scan::new("/sys/kernel/btf/vmlinux").baseline("known.json").assert_clean();
/// ```
#[must_use = "a scan does nothing until `assert_clean` or `run` is called"]
pub struct Scan {
    files: Vec<PathBuf>,
    base: Option<PathBuf>,
    subjects: Vec<Subject<Bitfield>>,
    options: TestOptions,
}

impl Scan {
    /// A scan of raw BTF, or of an ELF file with a `.BTF` section.
    pub fn new(file: impl Into<PathBuf>) -> Self {
        Self {
            files: vec![file.into()],
            base: None,
            subjects: Vec::new(),
            options: TestOptions::default(),
        }
    }

    /// Adds a file.
    pub fn file(mut self, file: impl Into<PathBuf>) -> Self {
        self.files.push(file.into());
        self
    }

    /// Sets the BTF that split BTF continues: the kernel's, for a module.
    pub fn base(mut self, file: impl Into<PathBuf>) -> Self {
        self.base = Some(file.into());
        self
    }

    /// Adds a loader, in place of the default: every built-in one that is set up.
    pub fn subject(mut self, subject: Subject<Bitfield>) -> Self {
        self.subjects.push(subject);
        self
    }

    verdict_methods!();

    /// Runs the scan, and saves nothing.
    pub fn run(self) -> Result<Report> {
        let settings = self.options.load::<Bitfield>()?;
        if self.subjects.is_empty() {
            return scan(&self.files, self.base.as_deref(), &[], &settings);
        }
        let cases = read_cases(&self.files, self.base.as_deref())?;
        let runs = self
            .subjects
            .iter()
            .map(|subject| search::judge(subject, &cases, &settings));
        let mut report = settings.policy.report(runs.collect::<Result<_>>()?);
        report.information.extend(unreadable_fields(&cases));
        Ok(report)
    }
}

pub fn scan(
    files: &[PathBuf],
    base: Option<&Path>,
    specs: &[String],
    settings: &Settings,
) -> Result<Report> {
    let mut loaders = setup::select_each::<Bitfield>(specs, None)?;
    let mut left_out = Vec::new();
    if specs.is_empty() {
        for loader in setup::defaults::<Bitfield>() {
            if !loader.is_ready() {
                left_out.push(loader.spec());
            } else if !matches!(loader, Selected::Reference) {
                loaders.push(loader);
            }
        }
        loaders.extend(setup::on_request().into_iter().filter(Selected::is_ready));
    }
    let cases = read_cases(files, base)?;
    let runs = loaders
        .iter()
        .map(|loader| loader.run(|subject| search::judge(&subject, &cases, settings)));
    let mut report = settings.policy.report(runs.collect::<Result<_>>()?);
    report.information.extend(unreadable_fields(&cases));
    let left_out = Remark::about(
        "loaders that were left out because `understudy setup` has not built them",
        left_out,
    );
    report.information.extend(left_out);
    Ok(report)
}

fn unreadable_fields(cases: &[Case]) -> Option<Remark> {
    let unreadable = cases
        .iter()
        .filter(|case| oracle::correct_window(case.field()).is_none());
    Remark::about(
        "fields that no single load can read",
        unreadable.map(Case::location).collect(),
    )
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
