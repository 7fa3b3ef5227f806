//! `bitfield scan`: the bitfields of real BTF, through each loader.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use understudy_model::bitfield::btf::Btf;
use understudy_model::bitfield::{Case, oracle};

use super::objects::{ObjectCase, Objects};
use super::targets::{Blob, Source, Targets};
use super::{Bitfield, namesakes};
use crate::engine::testing::{TestOptions, verdict_methods};
use crate::engine::{Settings, Subject, judge_with_companion};
use crate::error::{Context, Error, Result};
use crate::report::{Remark, Report, Run};
use crate::setup::{self, Selected};

const USE_CHECK: &str =
    "to check a program on a kernel, run `understudy bitfield check OBJECT --target KERNEL`";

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
    /// Creates a scan of raw BTF, an ELF file, a kernel, a module, or a folder or an archive of them.
    pub fn new(file: impl Into<PathBuf>) -> Self {
        Self {
            files: vec![file.into()],
            base: None,
            subjects: Vec::new(),
            options: TestOptions::default(),
        }
    }

    /// Adds another file or folder to scan, of any kind that [`Self::new`] takes.
    pub fn file(mut self, file: impl Into<PathBuf>) -> Self {
        self.files.push(file.into());
        self
    }

    /// Sets the base for split BTF, which for a module is its kernel's BTF. The scan fails if no file needs it.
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

    /// Runs the scan and returns its report, without saving any case.
    pub fn run(self) -> Result<Report> {
        let settings = self.options.load::<Bitfield>()?;
        if self.subjects.is_empty() {
            return scan(&self.files, self.base.as_deref(), &[], &settings);
        }
        let fields = Fields::read(&self.files, self.base.as_deref())?;
        let runs = self
            .subjects
            .iter()
            .map(|subject| fields.judge(subject, &settings));
        let mut report = settings.policy.report(runs.collect::<Result<_>>()?);
        report.information.extend(fields.information());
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
            if !loader.is_at_hand() {
                left_out.push(loader.spec());
            } else if !matches!(loader, Selected::Reference) {
                loaders.push(loader);
            }
        }
        loaders.extend(setup::on_request().into_iter().filter(Selected::is_ready));
    }
    let fields = Fields::read(files, base)?;
    let runs = loaders
        .iter()
        .map(|loader| loader.run(|subject| fields.judge(&subject, settings)));
    let mut report = settings.policy.report(runs.collect::<Result<_>>()?);
    report.information.extend(fields.information());
    let left_out = Remark::about(
        "loaders that were left out because `understudy setup` has not built them",
        left_out,
    );
    report.information.extend(left_out);
    Ok(report)
}

/// The bitfields of some files.
#[derive(Default)]
struct Fields {
    cases: Vec<Case>,
    namesakes: Vec<ObjectCase>,
    /// Many modules of one kernel repeat the same types.
    in_earlier_files: HashSet<Case>,
    /// How many of the cases are in that set. A scan of one file never needs it.
    remembered: usize,
    /// The files that are BPF programs.
    objects: Vec<String>,
    has_used_base: bool,
}

impl Fields {
    fn read(files: &[PathBuf], base: Option<&Path>) -> Result<Self> {
        let base_blob = match base {
            Some(path) => Source::on_disk(path, true).blob()?,
            None => None,
        };
        let mut base_types = None;
        if let Some(path) = base
            && let Some(blob) = &base_blob
        {
            base_types = Some(
                Btf::parse(&blob.types, None).context(format_args!("--base {}", path.display()))?,
            );
        }
        let base_types = base_types.as_ref();
        let mut fields = Self::default();
        let mut targets = Targets::find(files)?;
        fields.add_modules(&std::mem::take(&mut targets.orphans), base_types, None)?;
        if targets.has_kernel() {
            targets.visit(false, &mut |target| {
                fields.add(&target.source, &target.blob, base_types, None)?;
                fields.add_modules(
                    &target.modules,
                    base_types,
                    Btf::parse(&target.blob.types, None).ok().as_ref(),
                )
            })?;
        }
        if base.is_some() && !fields.has_used_base {
            let remedy = if fields.objects.is_empty() {
                "leave it out"
            } else {
                USE_CHECK
            };
            return Err(Error::new(format!(
                "--base has no effect, since no file has split BTF that needs it; {remedy}"
            )));
        }
        Ok(fields)
    }

    fn add_modules(
        &mut self,
        modules: &[Source],
        base: Option<&Btf>,
        kernel: Option<&Btf>,
    ) -> Result<()> {
        for module in modules {
            if let Some(blob) = module.blob()? {
                self.add(module, &blob, base, kernel)?;
            }
        }
        Ok(())
    }

    /// Split BTF continues what its file carries, or else `--base`, or else the kernel that it came with.
    fn add(
        &mut self,
        source: &Source,
        blob: &Blob,
        base: Option<&Btf>,
        kernel: Option<&Btf>,
    ) -> Result<()> {
        let path = &source.path;
        let own_base = blob
            .own_base
            .as_ref()
            .map(|bytes| Btf::parse(bytes, None))
            .transpose()
            .in_file(path)?;
        let btf = Btf::parse(&blob.types, own_base.as_ref().or(base).or(kernel)).in_file(path)?;
        self.has_used_base |= btf.is_split();
        if blob.is_bpf_object && blob.has_ext {
            self.objects.push(path.display().to_string());
        }
        self.in_earlier_files
            .extend(self.cases[self.remembered..].iter().cloned());
        self.remembered = self.cases.len();
        let mut found = btf.bitfields().in_file(path)?;
        found.retain(|case| !self.in_earlier_files.contains(case));
        self.cases.extend(found);
        self.namesakes.extend(namesakes::cases(&btf));
        Ok(())
    }

    fn judge(&self, subject: &Subject<Bitfield>, settings: &Settings) -> Result<Run> {
        judge_with_companion::<Bitfield, Objects>(subject, &self.cases, &self.namesakes, settings)
    }

    fn information(&self) -> impl Iterator<Item = Remark> {
        let unreadable = self
            .cases
            .iter()
            .filter(|case| oracle::correct_window(case.field()).is_none());
        let unreadable = Remark::about(
            "fields that no single load can read",
            unreadable.map(Case::location).collect(),
        );
        let objects = Remark::about(
            &format!("BPF objects, of which a scan tests only their own declarations; {USE_CHECK}"),
            self.objects.clone(),
        );
        unreadable.into_iter().chain(objects)
    }
}
