//! `patch scan`: a subject's patch on every function of a real library.

mod library;

use std::path::{Path, PathBuf};

use understudy_model::cpu::Cpu;
use understudy_model::patch::function::SITE_CODE_LEN;
use understudy_model::patch::isa::{Effect, aarch64};
use understudy_model::patch::library::{Entrance, Surroundings};
use understudy_model::patch::{Abi, Case, PATCHER_TOC};

use super::{Patching, generate};
use crate::engine::testing::{TestOptions, verdict_methods};
use crate::engine::{Settings, Subject, search};
use crate::error::{Context, Error, Result};
use crate::report::{Remark, Report, Run};
use crate::setup;
use library::{Function, Library};

const DEFAULT_SUBJECT: &str = "openmpi";
/// Where the library is taken to be. The hook is out of any short branch's reach, as another library's often is.
const BASE: u64 = 0x2000_2000_0000;
const HOOK: u64 = 0x3e12_1456_7890;

/// What `understudy patch scan` does: has some subjects patch every function of an ELF library.
///
/// The functions are your own, so a subject's known defects fail too.
///
/// ```no_run
/// understudy::patch::Scan::new("target/libmine.so").symbol("my_hooked_function").assert_clean();
/// ```
#[must_use = "a scan does nothing until `assert_clean` or `run` is called"]
pub struct Scan {
    library: PathBuf,
    symbols: Vec<String>,
    subjects: Vec<Subject<Patching>>,
    options: TestOptions,
}

impl Scan {
    /// A scan of this library.
    pub fn new(library: impl Into<PathBuf>) -> Self {
        Self {
            library: library.into(),
            symbols: Vec::new(),
            subjects: Vec::new(),
            options: TestOptions::default(),
        }
    }

    /// Limits the scan to this function, and to any others that are added.
    pub fn symbol(mut self, name: impl Into<String>) -> Self {
        self.symbols.push(name.into());
        self
    }

    /// Adds a subject, in place of the default `openmpi`.
    pub fn subject(mut self, subject: Subject<Patching>) -> Self {
        self.subjects.push(subject);
        self
    }

    verdict_methods!();

    /// Runs the scan, and saves nothing.
    pub fn run(mut self) -> Result<Report> {
        let settings = self.options.load::<Patching>()?;
        let (cases, information) = read_cases(&self.library, &self.symbols)?;
        if self.subjects.is_empty() {
            self.subjects = Subject::named(DEFAULT_SUBJECT)?;
        }
        let runs = self
            .subjects
            .into_iter()
            .map(|subject| judge(subject, &cases, &settings));
        let mut report = settings.policy.report(runs.collect::<Result<_>>()?);
        report.information = information;
        Ok(report)
    }
}

pub fn scan(
    path: &Path,
    specs: &[String],
    symbols: &[String],
    settings: &Settings,
) -> Result<Report> {
    let selected = setup::select_each::<Patching>(specs, Some(DEFAULT_SUBJECT))?;
    let (cases, information) = read_cases(path, symbols)?;
    let runs = selected
        .iter()
        .map(|one| one.run(|subject| judge(subject, &cases, settings)));
    let mut report = settings.policy.report(runs.collect::<Result<_>>()?);
    report.information = information;
    Ok(report)
}

/// A known defect would make one finding of an overrun into padding and one into the next function.
fn judge(mut subject: Subject<Patching>, cases: &[Case], settings: &Settings) -> Result<Run> {
    subject.defects.clear();
    search::judge(&subject, cases, settings)
}

fn read_cases(path: &Path, symbols: &[String]) -> Result<(Vec<Case>, Vec<Remark>)> {
    let data = crate::files::read_binary(path)?;
    let library = Library::read(&data).in_file(path)?;
    cases(&library, symbols).in_file(path)
}

/// A case for each function that is wanted, and what is worth knowing about the rest.
fn cases(library: &Library, symbols: &[String]) -> Result<(Vec<Case>, Vec<Remark>)> {
    let bare = |symbol: &String| {
        symbol
            .trim()
            .split('@')
            .next()
            .unwrap_or_default()
            .to_owned()
    };
    let wanted = Vec::from_iter(symbols.iter().map(bare));
    if let Some(unknown) = wanted.iter().find(|name| {
        !library
            .functions
            .iter()
            .any(|function| function.names.contains(name))
    }) {
        return Err(Error::new(format!("it defines no function `{unknown}`")));
    }
    let entrances = library.entrances(SITE_CODE_LEN);
    let (mut cases, mut indirect, mut unsized_) = (Vec::new(), Vec::new(), Vec::new());
    for (index, function) in library.functions.iter().enumerate() {
        let Some(name) = function
            .names
            .iter()
            .find(|name| wanted.is_empty() || wanted.contains(name))
        else {
            continue;
        };
        if function.is_indirect {
            indirect.push(name.clone());
            continue;
        }
        unsized_.extend((!function.is_sized).then(|| name.clone()));
        let from = |source: u64| source.wrapping_sub(function.span.address) as i64;
        let entrances = entrances[index]
            .iter()
            .map(|(offset, source)| Entrance::new(*offset, from(*source), library.place(*source)));
        cases.push(case(library, function, name, entrances.collect()));
    }
    let remarks = [
        Remark::about(
            "indirect functions, left out because their code only chooses an implementation",
            indirect,
        ),
        Remark::about(
            "functions with no size, taken to run up to the next symbol",
            unsized_,
        ),
    ];
    Ok((cases, remarks.into_iter().flatten().collect()))
}

fn case(library: &Library, function: &Function, name: &str, entrances: Vec<Entrance>) -> Case {
    let (abi, span) = (library.abi, function.span);
    let (cpu, convention) = (abi.cpu(), abi.convention());
    // The distance from the start keeps a kernel's high addresses, and any executable's, clear of the hook.
    let site = (BASE + (span.address - library.start()) % (1 << 30)) & cpu.address_max();
    let has_toc = matches!(cpu, Cpu::Ppc64 | Cpu::Ppc64Le);
    let mut case = Case::new(
        abi,
        site,
        if has_toc {
            PATCHER_TOC - 0x100_0000
        } else {
            HOOK & cpu.address_max()
        },
    );
    let code = library.code(span.address);
    let code = &code[..code
        .len()
        .min((function.local_entry + SITE_CODE_LEN) as usize)];
    if has_toc {
        let hook_entry = if abi == Abi::Ppc64ElfV2 { 8 } else { 0 };
        generate::add_tocs(
            &mut case,
            (site, function.local_entry),
            (PATCHER_TOC, hook_entry),
        );
    }
    let context = &mut case.context;
    context.site_prologue = code[..code.len().min(function.local_entry as usize)].to_vec();
    if library.has_landing_pads
        && convention
            .protection
            .is_some_and(|protection| protection.accepts_call(code))
    {
        (context.bti, context.cet) = (cpu == Cpu::Aarch64, cpu != Cpu::Aarch64);
        context.site_prologue = code[..4].to_vec();
        context.hook_prologue = if context.bti {
            aarch64::BTI_C.to_le_bytes().into()
        } else {
            code[..4].to_vec()
        };
    }
    let mut around = Surroundings::default();
    let room = library.room_after(span).min(SITE_CODE_LEN);
    while around.padding < room {
        let at = span.end() + around.padding;
        match convention.instructions.decode(library.code(at), at) {
            // On 64-bit PowerPC a traceback table may follow, which starts with a word of zeros.
            _ if has_toc
                && library.code(at).starts_with(&[0; 4])
                && around.padding == 0
                && room >= 12 =>
            {
                around.padding = 12
            }
            decoded if decoded.effect == Effect::Padding => {
                around.padding = room.min(around.padding + decoded.len)
            }
            _ => break,
        }
    }
    let next = span.end() + around.padding;
    around.next = if library.code(next).is_empty() {
        String::new()
    } else {
        library.place(next)
    };
    around.entrances = entrances;
    (context.site_len, context.site_code, context.library) =
        (Some(span.len), code.to_vec(), Some(around));
    case.name = name.to_owned();
    case
}
