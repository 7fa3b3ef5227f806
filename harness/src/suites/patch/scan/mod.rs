//! `patch scan`: a subject's patch on every function of a real library.

mod cases;
mod extents;
mod flow;
mod library;

use std::path::{Path, PathBuf};

use understudy_model::patch::Case;

use super::Patching;
use crate::engine::testing::{TestOptions, verdict_methods};
use crate::engine::{Examiner, Response, Settings, Subject, search};
use crate::error::{Context, Result};
use crate::report::{Remark, Report, Run};
use crate::setup;
use library::Library;

const DEFAULT_SUBJECT: &str = "openmpi";
/// On how many functions a subject can show that it heeds `keep_original`.
const PROBES_MAX: usize = 64;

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
    /// Creates a scan of every function in this ELF library.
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

    /// Runs the scan and returns its report, without saving any case.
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
    if !keeps_original(&subject, cases, settings) {
        return search::judge(&subject, cases, settings);
    }
    // A subject may refuse a trampoline and still patch, or patch otherwise with one, so both are asked for.
    let both = cases
        .iter()
        .flat_map(|case| [case.clone(), with_original(case)]);
    search::judge(&subject, &Vec::from_iter(both), settings)
}

fn with_original(case: &Case) -> Case {
    let mut case = case.clone();
    case.context.keep_original =
        case.context.site_code.len() as u64 > case.context.site_local_entry;
    case
}

/// Whether a subject makes a trampoline for some function, or fails only when it is asked for one.
/// What keeps it from answering is left for the scan to report.
fn keeps_original(subject: &Subject<Patching>, cases: &[Case], settings: &Settings) -> bool {
    let mut examiner = Examiner::new(subject, settings.timeout);
    let sample = cases
        .iter()
        .step_by(cases.len().div_ceil(PROBES_MAX).max(1));
    match probe(&mut examiner, sample) {
        Probed::Keeps => true,
        Probed::Refuses => probe(&mut examiner, cases.iter()) == Probed::Keeps,
        Probed::Ignores => false,
    }
}

/// What a subject does when it is asked to keep the original.
#[derive(PartialEq)]
enum Probed {
    Keeps,
    /// It refuses a function that it otherwise patches, and may keep the original of others.
    Refuses,
    Ignores,
}

fn probe<'a>(examiner: &mut Examiner<Patching>, cases: impl Iterator<Item = &'a Case>) -> Probed {
    let mut found = Probed::Ignores;
    for case in cases {
        match examiner.ask_one(&with_original(case)) {
            Ok(Response::Answer(patch)) if patch.original().is_some() => return Probed::Keeps,
            Ok(Response::Refused(_)) if found == Probed::Ignores => {
                if matches!(examiner.ask_one(case), Ok(Response::Answer(_))) {
                    found = Probed::Refuses;
                }
            }
            Ok(response) if response.failure().is_none() => {}
            Ok(_) => {
                let plain = examiner.ask_one(case);
                if plain.is_ok_and(|plain| plain.failure().is_none()) {
                    return Probed::Keeps;
                }
                return Probed::Ignores;
            }
            Err(_) => return Probed::Ignores,
        }
    }
    found
}

fn read_cases(path: &Path, symbols: &[String]) -> Result<(Vec<Case>, Vec<Remark>)> {
    let data = crate::files::read_binary(path)?;
    let library = Library::read(&data).in_file(path)?;
    cases::of(&library, symbols).in_file(path)
}
