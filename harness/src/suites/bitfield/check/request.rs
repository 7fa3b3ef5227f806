//! What is asked for, and the loop over kernels.

use std::collections::BTreeSet;
use std::iter::once;
use std::path::{Path, PathBuf};
use std::thread;

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::asking::{Answers, ask_loaders};
use super::kernel::{self, ResolvedKernel};
use super::ledger::Ledger;
use super::values::{Assignment, KERNEL_VERSION};
use crate::engine::threads::{join, share_out};
use crate::engine::{Settings, Subject};
use crate::error::{Context, Error, Result};
use crate::report::{Run, places};
use crate::suites::bitfield::Bitfield;
use crate::suites::bitfield::object::{BpfObject, ObjectFile};
use crate::suites::bitfield::targets::{Source, Targets, distinct_names};
use crate::word::Word;

#[derive(Default)]
pub struct Request {
    pub objects: Vec<PathBuf>,
    pub targets: Vec<PathBuf>,
    /// Patterns. None means all.
    pub programs: Vec<String>,
    pub assignments: Vec<String>,
    /// An object is written for one loader. That another cannot open it matters only to a user who has named that one.
    pub has_default_loaders: bool,
    /// What a saved case is about.
    pub only: Option<SavedCheck>,
}

/// A finding's case. It names the files, so that a replay shows whether a new build is right.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SavedCheck {
    pub object: Word,
    /// The kernel's file, and its modules'.
    pub targets: Vec<Word>,
    /// It goes on inside an archive.
    pub kernel: Word,
    pub programs: Vec<String>,
    pub set: Vec<String>,
    pub location: String,
}

impl From<SavedCheck> for Request {
    fn from(saved: SavedCheck) -> Self {
        Self {
            objects: vec![saved.object.path()],
            targets: saved.targets.iter().map(Word::path).collect(),
            programs: saved.programs.clone(),
            assignments: saved.set.clone(),
            has_default_loaders: false,
            only: Some(saved),
        }
    }
}

pub fn absolute(path: &Path) -> Word {
    std::path::absolute(path).as_deref().unwrap_or(path).into()
}

/// An object, and what is checked of it.
pub struct Chosen<'a> {
    /// What tells it from the others.
    pub name: String,
    pub object: BpfObject<'a>,
    /// The numbers of their functions.
    pub programs: Vec<usize>,
    /// The relocations that those use, in order.
    pub sites: Vec<usize>,
}

impl Request {
    /// One run for each subject.
    pub fn run(&self, subjects: &[&Subject<Bitfield>], settings: &Settings) -> Result<Vec<Run>> {
        let mut seen = BTreeSet::new();
        let paths = Vec::from_iter(
            self.objects
                .iter()
                .map(PathBuf::as_path)
                .filter(|path| seen.insert(*path)),
        );
        let files = paths
            .iter()
            .map(|path| ObjectFile::read(path))
            .collect::<Result<Vec<_>>>()?;
        let types = files
            .iter()
            .map(ObjectFile::btf)
            .collect::<Result<Vec<_>>>()?;
        let mut objects = Vec::new();
        for ((file, btf), name) in files.iter().zip(&types).zip(distinct_names(&paths)) {
            objects.push(self.choose(name, BpfObject::new(file, btf)?));
        }
        self.check_patterns(&objects)?;
        let assignments = Assignment::parse_all(&self.assignments, &objects)?;

        let targets = Targets::find(&self.targets)?;
        if let Some(module) = targets.orphans.first() {
            return Err("this is a module; give its kernel before it, or the folder that has both")
                .in_file(&module.path);
        }
        let mut ledgers = subjects
            .iter()
            .map(|subject| Ledger::new(subject, &objects, settings))
            .collect::<Result<Vec<_>>>()?;
        let mut settings_of_all = objects
            .iter()
            .flat_map(|chosen| &chosen.object.code.settings);
        let wants_version = settings_of_all.any(|setting| setting.name == KERNEL_VERSION);
        let mut kernel_names = Vec::new();
        let progress = settings.counter("kernels");
        targets.visit(wants_version, &mut |target| {
            if self
                .only
                .as_ref()
                .is_some_and(|saved| saved.kernel != absolute(&target.source.path))
            {
                return Ok(());
            }
            let ask = |modules: &[(&Source, Vec<u8>)]| {
                let types = once(&target.blob.types).chain(modules.iter().map(|(_, types)| types));
                ask_loaders(subjects, &objects, types, settings)
            };
            thread::scope(|scope| {
                // The loaders read a kernel while we do, unless we must first find out which modules matter.
                let mut asked_early = None;
                if target.modules.is_empty() {
                    asked_early = Some(scope.spawn(|| ask(&[])));
                }
                kernel::resolve(&target, &objects, &assignments, settings, |kernel| {
                    let answers = match asked_early {
                        Some(thread) => join(thread)?,
                        None => ask(kernel.modules)?,
                    };
                    self.judge(kernel, answers, &mut ledgers, settings)
                })
            })?;
            kernel_names.push(target.name);
            progress.inc(1);
            Ok(())
        })?;
        progress.finish_and_clear();
        for assignment in &assignments {
            assignment.require_kernel_among(&kernel_names)?;
        }
        note_unjudged(&mut ledgers);
        ledgers.into_iter().map(Ledger::conclude).collect()
    }

    fn judge(
        &self,
        kernel: &ResolvedKernel,
        answers: Vec<Answers>,
        ledgers: &mut [Ledger],
        settings: &Settings,
    ) -> Result<()> {
        let threads = ledgers.len().min(settings.jobs.get());
        share_out(ledgers.iter_mut().zip(answers), 0..threads, |_| {
            Ok(|(ledger, answers): (&mut Ledger, Answers)| ledger.add(self, kernel, answers))
        })?;
        Ok(())
    }

    fn choose<'a>(&self, name: String, object: BpfObject<'a>) -> Chosen<'a> {
        let code = &object.code;
        let is_wanted = |name: &str| {
            self.programs.is_empty() || self.programs.iter().any(|pattern| matches(pattern, name))
        };
        let mut programs = Vec::from_iter(0..code.functions.len());
        programs.retain(|index| {
            code.functions[*index].is_program && is_wanted(&code.functions[*index].name)
        });
        let sites: BTreeSet<usize> = programs
            .iter()
            .flat_map(|program| code.linked_sites(*program))
            .collect();
        Chosen {
            name,
            programs,
            sites: sites.into_iter().collect(),
            object,
        }
    }

    fn check_patterns(&self, objects: &[Chosen]) -> Result<()> {
        let functions = objects
            .iter()
            .flat_map(|chosen| &chosen.object.code.functions);
        let names = Vec::from_iter(
            functions
                .filter(|function| function.is_program)
                .map(|function| function.name.clone()),
        );
        match self
            .programs
            .iter()
            .find(|pattern| !names.iter().any(|name| matches(pattern, name)))
        {
            Some(pattern) => Err(Error::new(format!(
                "--program `{pattern}` matches no program; there are {}",
                places(&names)
            ))),
            None => Ok(()),
        }
    }
}

/// A loader may skip an object only if another one takes it.
fn note_unjudged(ledgers: &mut [Ledger]) {
    let skipped = ledgers.iter().map(Ledger::skipped);
    let by_all = skipped.reduce(|all, own| &all & &own).unwrap_or_default();
    for (object, _) in by_all {
        for ledger in &mut *ledgers {
            ledger.add_gap(format!("no loader takes {object}"));
        }
    }
}

fn matches(pattern: &str, name: &str) -> bool {
    WildMatch::new(pattern.trim()).matches(name)
}
