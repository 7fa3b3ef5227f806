//! `bitfield check`: a user's BPF objects, on real kernels, through real loaders.

mod advice;
mod asking;
mod explain;
mod kernel;
mod ledger;
mod request;
mod values;
mod visit;

use std::path::PathBuf;

pub use request::Request;
use request::SavedCheck;

use super::Bitfield;
use crate::engine::testing::{TestOptions, verdict_methods};
use crate::engine::{SavedCase, Settings, Subject, Suite};
use crate::error::Result;
use crate::report::{Remark, Report, Run};
use crate::setup::{self, Selected};

/// The key under which a saved case names an object and a kernel.
pub const SAVED_KEY: &str = "check";

/// What `understudy bitfield check` does: judges the programs of BPF objects on some kernels, with some loaders.
///
/// ```no_run
/// understudy::bitfield::ProgramCheck::new("probe.bpf.o").target("kernels").set("use_new_api=1").assert_clean();
/// ```
#[must_use = "a check does nothing until `assert_clean` or `run` is called"]
pub struct ProgramCheck {
    request: Request,
    subjects: Vec<Subject<Bitfield>>,
    options: TestOptions,
}

impl ProgramCheck {
    /// Creates a check of one BPF object file. Add at least one kernel with [`Self::target`].
    pub fn new(object: impl Into<PathBuf>) -> Self {
        Self {
            request: Request {
                objects: vec![object.into()],
                ..Request::default()
            },
            subjects: Vec::new(),
            options: TestOptions::default(),
        }
    }

    /// Adds another BPF object file to check.
    pub fn object(mut self, object: impl Into<PathBuf>) -> Self {
        self.request.objects.push(object.into());
        self
    }

    /// Adds a target to check against: a kernel, a module of the kernel that was added before it, or a folder or an
    /// archive of them.
    pub fn target(mut self, path: impl Into<PathBuf>) -> Self {
        self.request.targets.push(path.into());
        self
    }

    /// Limits the check to the programs that match a pattern, which may have `*` and `?`. Each call adds a pattern.
    pub fn program(mut self, pattern: impl Into<String>) -> Self {
        self.request.programs.push(pattern.into());
        self
    }

    /// Supplies a value that is set when the object is loaded, as `[KERNEL:]NAME=VALUE`.
    pub fn set(mut self, assignment: impl Into<String>) -> Self {
        self.request.assignments.push(assignment.into());
        self
    }

    /// Adds a loader, in place of the default: the newest of each built-in one that is set up.
    pub fn subject(mut self, subject: Subject<Bitfield>) -> Self {
        self.subjects.push(subject);
        self
    }

    verdict_methods!();

    /// Runs the check and returns its report, without saving any case.
    ///
    /// If `UNDERSTUDY_REPLAY` names a case that such a check has saved for one of the subjects, only that is run.
    pub fn run(self) -> Result<Report> {
        let settings = self.options.load::<Bitfield>()?;
        if self.subjects.is_empty() {
            return check(self.request, &[], &settings);
        }
        if let Some((saved, path)) = SavedCase::from_environment()?
            && saved.has_part(SAVED_KEY)
            && let Some(subject) = self
                .subjects
                .iter()
                .find(|subject| saved.is_of(Bitfield::NAME, &subject.name))
        {
            let mut run = replay(&saved, subject, &settings)?;
            saved.note_in(&mut run, &path);
            return Ok(settings.policy.report(vec![run]));
        }
        let runs = self
            .request
            .run(&Vec::from_iter(&self.subjects), &settings)?;
        Ok(settings.policy.report(runs))
    }
}

pub fn check(mut request: Request, specs: &[String], settings: &Settings) -> Result<Report> {
    request.has_default_loaders = specs.is_empty();
    let mut selected = setup::select_each::<Bitfield>(specs, None)?;
    let mut not_built = Vec::new();
    if specs.is_empty() {
        (selected, not_built) = setup::newest_of_each()
            .into_iter()
            .partition(Selected::is_at_hand);
    }
    let mut subjects = Vec::new();
    let mut not_ready = Vec::new();
    for one in &selected {
        match one.open()? {
            Ok(subject) => subjects.push(subject),
            Err(run) => not_ready.push(*run),
        }
    }
    let mut runs = request.run(&Vec::from_iter(&subjects), settings)?;
    runs.extend(not_ready);

    let mut information = Vec::new();
    if specs.is_empty() && runs.iter().any(|run| run.cases > 0) {
        information = excuse_unopened(&mut runs);
    }
    information.extend(Remark::about(
        "loaders that were left out because `understudy setup` has not built them",
        not_built.iter().map(Selected::spec).collect(),
    ));
    let mut report = settings.policy.report(runs);
    report.information.extend(information);
    Ok(report)
}

/// Takes out the runs of loaders that take none of the objects.
fn excuse_unopened(runs: &mut Vec<Run>) -> Vec<Remark> {
    let is_left_out =
        |run: &mut Run| run.cases == 0 && !run.skipped.is_empty() && run.findings.is_empty();
    let left_out = runs.extract_if(.., is_left_out);
    let reasons = left_out.flat_map(|run| {
        Vec::from_iter(
            run.skipped
                .keys()
                .map(|reason| format!("{}: {reason}", run.title())),
        )
    });
    Vec::from_iter(Remark::about(
        "loaders that were left out because they take none of the objects",
        reasons.collect(),
    ))
}

/// Checks the saved place again, in the object and the kernel as they are now.
pub fn replay(saved: &SavedCase, subject: &Subject<Bitfield>, settings: &Settings) -> Result<Run> {
    let request = Request::from(saved.part::<SavedCheck>(SAVED_KEY)?);
    Ok(request.run(&[subject], settings)?.remove(0))
}
