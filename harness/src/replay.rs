//! Runs saved files again. Most hold one case for a subject. The others name a whole input, and this file knows them all.

use std::any::Any;
use std::path::{Path, PathBuf};

#[cfg(any(feature = "gds", feature = "patch"))]
use crate::engine::interleavings;
#[cfg(any(feature = "cgroup", feature = "gds"))]
use crate::engine::program::SavedSchedule;
use crate::engine::{SavedCase, Searchable, Settings, Subject, search};
use crate::error::{Context, Result};
use crate::report::Run;
use crate::suites;
use crate::verdict::Tolerance;

/// Runs a file that needs no subject: a program's schedule or calls, or a patch vector.
pub fn on_its_own(saved: &SavedCase, path: &Path, settings: &Settings) -> Result<Option<Run>> {
    #[cfg(feature = "patch")]
    if suites::patch::vectors::is_vector(saved) {
        return on_subject(&suites::patch::vectors::subject(), saved, path, settings).map(Some);
    }
    let Some(run) = program(saved, settings) else {
        return Ok(None);
    };
    let mut run = run.in_file(path)?;
    saved.note_in(&mut run, path);
    Ok(Some(run))
}

fn program(saved: &SavedCase, settings: &Settings) -> Option<Result<Run>> {
    #[cfg(feature = "cgroup")]
    if suites::cgroup::Machine::holds_schedule(saved) {
        return Some(suites::cgroup::Machine::replay(saved, settings));
    }
    #[cfg(feature = "cgroup")]
    if suites::cgroup::conform::calls::is_in(saved) {
        return Some(suites::cgroup::conform::calls::replay(saved, settings));
    }
    #[cfg(feature = "gds")]
    if suites::gds::Machine::holds_schedule(saved) {
        return Some(suites::gds::Machine::replay(saved, settings));
    }
    None
}

/// Runs a file on a subject, which must no longer break the rule that it was saved for.
pub fn on_subject<S: Searchable>(
    subject: &Subject<S>,
    saved: &SavedCase,
    path: &Path,
    settings: &Settings,
) -> Result<Run> {
    let tolerance = Tolerance::KnownDefectsBesides(&saved.rule);
    let mut run = match whole_input(subject, saved, settings, tolerance) {
        Some(run) => run.in_file(path)?,
        None => search::judge_saved(subject, &[saved.case::<S>(path)?], settings, tolerance)?,
    };
    saved.note_in(&mut run, path);
    Ok(run)
}

/// Runs the cases of a corpus together, and then each whole input.
pub fn corpus<S: Searchable>(
    subject: &Subject<S>,
    files: &[(SavedCase, PathBuf)],
    settings: &Settings,
) -> Result<Vec<Run>> {
    let mut runs = Vec::new();
    let mut cases = Vec::new();
    for (saved, path) in files {
        match whole_input(subject, saved, settings, Tolerance::KnownDefects) {
            Some(run) => runs.push(run.in_file(path)?),
            None => cases.push(saved.case::<S>(path)?),
        }
    }
    runs.insert(
        0,
        search::judge_saved(subject, &cases, settings, Tolerance::KnownDefects)?,
    );
    Ok(runs)
}

/// Only the built-in suites save whole inputs.
fn whole_input(
    subject: &dyn Any,
    saved: &SavedCase,
    settings: &Settings,
    tolerance: Tolerance,
) -> Option<Result<Run>> {
    const NEEDS_NO_SUBJECT: &str = "a schedule runs its own program; leave out --subject";
    #[cfg(feature = "bitfield")]
    if let Some(subject) = subject.downcast_ref() {
        use suites::bitfield::{check, objects};
        if saved.has_part(objects::SAVED_KEY) {
            return Some(objects::replay(saved, subject, settings, tolerance));
        }
        if saved.has_part(check::SAVED_KEY) {
            return Some(check::replay(saved, subject, settings));
        }
    }
    #[cfg(feature = "cgroup")]
    if let Some(subject) = subject.downcast_ref::<Subject<suites::cgroup::Cgroups>>() {
        if suites::cgroup::Machine::holds_schedule(saved) {
            return Some(subject.skip(NEEDS_NO_SUBJECT, settings));
        }
        if suites::cgroup::conform::calls::is_in(saved) {
            return Some(subject.skip(
                "a program of calls tests the simulator; leave out --subject",
                settings,
            ));
        }
    }
    #[cfg(feature = "frames")]
    if let Some(subject) = subject.downcast_ref()
        && saved.has_part(suites::frames::program::SAVED_KEY)
    {
        return Some(suites::frames::program::replay(
            saved, subject, settings, tolerance,
        ));
    }
    #[cfg(feature = "frames")]
    if let Some(subject) = subject.downcast_ref()
        && saved.has_part(suites::frames::scan::SAVED_KEY)
    {
        return Some(suites::frames::scan::replay(saved, subject, settings));
    }
    #[cfg(feature = "gds")]
    if let Some(subject) = subject.downcast_ref::<Subject<suites::gds::Gds>>() {
        use suites::gds::{Machine, conform, library_handle::Protocol};
        if Machine::holds_schedule(saved) {
            return Some(subject.skip(NEEDS_NO_SUBJECT, settings));
        }
        if saved.has_part(conform::SAVED_KEY) {
            return Some(conform::replay(saved, settings));
        }
        if saved.has_part(interleavings::SAVED_KEY) {
            return Some(interleavings::replay::<Protocol>(
                saved, subject, settings, tolerance,
            ));
        }
    }
    #[cfg(feature = "patch")]
    if let Some(subject) = subject.downcast_ref()
        && saved.has_part(interleavings::SAVED_KEY)
    {
        return Some(interleavings::replay::<suites::patch::protocols::Model>(
            saved, subject, settings, tolerance,
        ));
    }
    None
}
