//! `frames scan`: judges the unwind tables of whole files, and runs nothing.

mod describe;
mod examine;
mod file;
mod findings;
mod flaws;
mod functions;
mod inputs;
mod landmarks;
mod pointers;

use std::path::{Path, PathBuf};

use understudy_model::frames::scan::STEPS_PER_INSTRUCTION_MAX;

use super::Frames;
use super::selection::FunctionPattern;
use super::subjects::TABLES;
use crate::engine::testing::{TestOptions, verdict_methods};
use crate::engine::threads::share_out_in_order;
use crate::engine::{SavedCase, Settings, Subject, Suite, interrupt};
use crate::error::{Context, Error, Result};
use crate::report::{Gap, Limit, Measure, Remark, Report, Run, Share, counted, names_in};
use crate::verdict::{Tally, Tolerance};
use examine::{Doubt, Examination, Examiner};
use findings::Case;
use inputs::{Input, Unit};

/// The key under which a saved case holds a [`Case`].
pub const SAVED_KEY: &str = "scan";

/// A check of the unwind tables of libraries, programs, objects and archives for AArch64, ARM or x86-64.
///
/// ```no_run
/// understudy::frames::Scan::new("target/release/libmine.so").function("sha256_*").assert_clean();
/// ```
#[must_use = "a scan does nothing until `assert_clean` or `run` is called"]
pub struct Scan {
    job: Job,
    options: TestOptions,
}

#[derive(Default)]
struct Job {
    paths: Vec<PathBuf>,
    /// None means all.
    patterns: Vec<FunctionPattern>,
    sysroot: Option<PathBuf>,
    /// The one member of an archive that a saved case is about.
    member: Option<String>,
}

impl Scan {
    /// Creates a scan of one file, or of everything in a folder. The code is analysed, and never run.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        let scan = Self {
            job: Job::default(),
            options: TestOptions::default(),
        };
        scan.file(path)
    }

    /// Adds another file or folder.
    pub fn file(mut self, path: impl Into<PathBuf>) -> Self {
        self.job.paths.push(path.into());
        self
    }

    /// Limits the findings to the functions that match a name or a pattern. Each call adds a pattern, and the scan
    /// fails if one matches no function.
    pub fn function(mut self, pattern: &str) -> Self {
        self.job.patterns.push(FunctionPattern::new(pattern));
        self
    }

    /// Sets the folder whose `usr/lib/debug` is searched for separate debug files.
    pub fn sysroot(mut self, folder: impl Into<PathBuf>) -> Self {
        self.job.sysroot = Some(folder.into());
        self
    }

    verdict_methods!();

    /// Runs the scan and returns its report, without saving any case.
    ///
    /// If `UNDERSTUDY_REPLAY` names a case that a scan has saved, only that is scanned.
    pub fn run(self) -> Result<Report> {
        let settings = self.options.load::<Frames>()?;
        if let Some((saved, path)) = SavedCase::from_environment()?
            && saved.suite == Frames::NAME
            && saved.has_part(SAVED_KEY)
        {
            let mut run = replay(&saved, &tables()?, &settings)?;
            saved.note_in(&mut run, &path);
            return Ok(settings.policy.report(vec![run]));
        }
        self.check(&settings)
    }

    pub(crate) fn check(self, settings: &Settings) -> Result<Report> {
        let (run, information) = self.job.run(&tables()?, settings)?;
        let mut report = settings.policy.report(vec![run]);
        report.information = information;
        Ok(report)
    }
}

fn tables() -> Result<Subject<Frames>> {
    Ok(Subject::named(TABLES)?.remove(0))
}

pub fn replay(saved: &SavedCase, subject: &Subject<Frames>, settings: &Settings) -> Result<Run> {
    if !subject.is_part_of_input {
        return subject.skip(
            "a scan is of a file's own tables; leave out --subject",
            settings,
        );
    }
    let case: Case = saved.part(SAVED_KEY)?;
    let job = Job {
        paths: vec![case.file],
        patterns: Vec::from_iter(case.function.as_deref().map(FunctionPattern::new)),
        sysroot: case.sysroot,
        member: case.member,
    };
    Ok(job.run(subject, settings)?.0)
}

/// What has become of some inputs.
#[derive(Default)]
struct Progress {
    examination: Examination,
    scanned_files: u64,
    unreadable: Vec<Error>,
}

impl Job {
    /// Returns the run, and what is undecided.
    fn run(mut self, subject: &Subject<Frames>, settings: &Settings) -> Result<(Run, Vec<Remark>)> {
        let mut collector = subject.collector(&settings.policy, Tolerance::None)?;
        if let Some(sysroot) = &mut self.sysroot {
            *sysroot = sysroot
                .canonicalize()
                .in_file(sysroot)
                .context("the sysroot")?;
        }
        let progress = self.scan_all(settings)?;
        let mut tally = Tally::default();
        tally
            .gaps
            .extend(interrupt::take().map(|signal| Gap::interrupted("scan", signal)));
        let unreadable = progress.unreadable.iter();
        tally
            .gaps
            .extend(unreadable.map(|error| Gap::Unsupported(error.to_string())));
        let examination = progress.examination;
        if tally.gaps.is_empty() {
            self.check_patterns(&examination)?;
        }
        if examination.doubts.contains_key(&Doubt::TooManyPaths) {
            tally.gaps.insert(Gap::Limit(Limit::StepsPerInstruction(
                STEPS_PER_INSTRUCTION_MAX,
            )));
        }

        let run = &mut collector.run;
        if examination.covered > 0 {
            let functions = counted(examination.function_count, "function");
            let of = format!("{functions} in {}", counted(progress.scanned_files, "file"));
            let share = Share::new(&of, examination.decided, examination.covered);
            run.measures.push(Measure::new(
                "decided",
                "instructions with a table",
                vec![share],
            ));
        }
        tally.counts = examination.counts;
        for sighting in examination.findings.sightings {
            let sites = sighting.place.iter().flat_map(|place| &place.site);
            for name in sites
                .flat_map(|site| &site.objects)
                .flat_map(|file| names_in(file))
            {
                if !run.names.contains(name) {
                    run.names.insert(name.to_owned());
                }
            }
            tally.record(sighting);
        }
        // A file's tables are data, so a finding needs no second look.
        let explanations = examination.findings.explanations;
        let run = collector.conclude(tally, |suspects| {
            let examples = suspects.iter().map(|suspect| suspect.examples[0]);
            Ok(examples
                .map(|example| Some(explanations[example].clone()))
                .collect())
        })?;
        let doubts = examination.doubts.into_iter();
        let information = doubts.map(|(doubt, (count, locations))| Remark {
            text: format!("undecided instructions, where {}", doubt.text()),
            count,
            locations,
        });
        Ok((run, information.collect()))
    }

    fn check_patterns(&self, examination: &Examination) -> Result<()> {
        for (position, pattern) in self.patterns.iter().enumerate() {
            if !examination.matched.contains(&position) {
                return Err(Error::new(format!(
                    "no function matches `{}`",
                    pattern.text
                )));
            }
        }
        Ok(())
    }

    fn scan_all(&self, settings: &Settings) -> Result<Progress> {
        let mut all = Progress::default();
        let inputs = inputs::list(&self.paths, &mut all.unreadable)?;
        let is_among_others = inputs.len() > 1 || inputs.iter().any(|input| !input.is_named);
        let bar = settings.progress_bar(inputs.len() as u64, "frames scan".into());
        let wanted = inputs
            .iter()
            .take_while(|_| interrupt::received().is_none());
        let workers = 0..settings.jobs.get().min(inputs.len());
        let start = |_| Ok(|input| self.scan_input(input, is_among_others));
        share_out_in_order(wanted, workers, start, |one: Progress| {
            all.examination.absorb(one.examination);
            all.scanned_files += one.scanned_files;
            all.unreadable.extend(one.unreadable);
            bar.inc(1);
        })?;
        bar.finish_and_clear();
        Ok(all)
    }

    /// A file that the user has named must be readable. One of many in a folder or an archive leaves a gap.
    fn scan_input(&self, input: &Input, is_among_others: bool) -> Result<Progress> {
        let mut progress = Progress::default();
        let opened = input.open(self.sysroot.as_deref(), |unit| {
            self.scan_unit(&input.path, unit, is_among_others, &mut progress)
        });
        match opened {
            Err(error) if !input.is_named => progress.unreadable.push(error),
            other => other?,
        }
        Ok(progress)
    }

    fn scan_unit(
        &self,
        path: &Path,
        unit: Unit,
        is_among_others: bool,
        progress: &mut Progress,
    ) -> Result<()> {
        if self.member.is_some() && unit.member != self.member {
            return Ok(());
        }
        match unit.file.in_file(&unit.name) {
            Err(error) if unit.member.is_some() => progress.unreadable.push(error),
            Err(error) => return Err(error),
            Ok(Err(foreign)) => progress.examination.counts.skip(foreign.reason(), 1),
            Ok(Ok(file)) => {
                let examiner = Examiner {
                    file: &file,
                    is_among_others: is_among_others || unit.member.is_some(),
                    case: &Case {
                        file: std::path::absolute(path).in_file(path)?,
                        member: unit.member,
                        function: None,
                        sysroot: self.sysroot.clone(),
                    },
                    patterns: &self.patterns,
                };
                examiner.examine(&mut progress.examination);
                progress.scanned_files += 1;
            }
        }
        Ok(())
    }
}
