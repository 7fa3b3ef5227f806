//! Suite `frames`: do unwind tables and stack walkers give the calls that were really made, at every instruction?
//!
//! A walker is given a [`Sample`], and answers with a [`Backtrace`]. [`Subject::check`] tries it on generated
//! programs, and [`Program`] on a real one.
//!
//! ```
//! use understudy::frames::{self, Backtrace};
//!
//! let naive = frames::subject("link-register", |sample| Backtrace::new(sample.registers.lr()).unsure());
//! let report = naive.check().cases(500).run()?;
//! assert!(report.runs[0].findings.iter().any(|finding| finding.rule == "bogus-frame"));
//! # Ok::<(), understudy::Error>(())
//! ```

mod binary;
mod describe;
pub(crate) mod generate;
mod image;
mod map;
mod program;
pub(crate) mod subjects;

use std::borrow::Cow;

pub use program::Program;
use serde_json::Value;
use understudy_model::frames::oracle::{self, Fault, Judgement};
pub use understudy_model::frames::{
    Arch, Backtrace, Caller, Corruption, Layout, Module, Phase, Registers, Sample, Stack, Truth,
};
use understudy_model::frames::{reference, rules};
use understudy_model::{Rule, Violation};

use crate::engine::{
    Choices, Description, Features, Reply, Settings, Subject, Suite, Tolerance, Verdict, magnitude,
};
use crate::error::{Context, Error, Result};
use crate::report::{Picture, Run};
use crate::setup::Builtin;
use map::Map;

/// The suite, as a type parameter.
#[non_exhaustive]
pub struct Frames;

/// A subject from a closure that returns a [`Backtrace`], an `Option` or a `Result` of one, or a [`Reply`].
///
/// It runs in forked processes, each with a copy of it and without the caller's open files.
pub fn subject<R: Into<Reply<Backtrace>>>(
    name: &str,
    walk: impl FnMut(&Sample) -> R + Send + 'static,
) -> Subject<Frames> {
    Subject::closure(name, walk)
}

/// A module's ELF file, whether it is generated or on disk.
pub fn elf(module: &Module) -> std::io::Result<Cow<'_, [u8]>> {
    if module.path.is_empty() {
        Ok(Cow::from(&module.image))
    } else {
        std::fs::read(&module.path).map(Cow::from)
    }
}

impl From<Backtrace> for Reply<Backtrace> {
    fn from(backtrace: Backtrace) -> Self {
        Self::Answer(backtrace)
    }
}

/// A refusal is judged as a backtrace with no callers.
fn judgement(sample: &Sample, answer: Option<&Backtrace>) -> Result<Judgement> {
    oracle::judge(sample, answer.unwrap_or(&Backtrace::default()))
        .context("a walker restored a register that it cannot")
}

fn violation(sample: &Sample, fault: &Fault) -> Violation {
    match (sample.truth.corruption, sample.truth.phase) {
        (Some(_), _) => fault
            .rule
            .broken(format!("{} on a corrupt stack", fault.kind)),
        (None, Some(phase)) => fault
            .rule
            .broken(format!("{} in the {}", fault.kind, phase.name())),
        (None, None) => fault.rule.broken(fault.kind),
    }
}

/// The fault behind a violation. Each kind of fault belongs to one rule, bar a restored register's.
fn fault_of(sample: &Sample, answer: Option<&Backtrace>, cause: &str) -> Option<Fault> {
    judgement(sample, answer)
        .ok()?
        .faults
        .into_iter()
        .find(|fault| cause.split(' ').next() == Some(fault.kind))
}

impl Suite for Frames {
    const NAME: &str = "frames";
    const ABOUT: &str = "unwind tables and stack walkers, at every instruction";

    type Recipe = generate::Recipe;
    type Case = Sample;
    type Answer = Backtrace;
    type Oracle = ();

    fn rules() -> &'static [&'static Rule] {
        rules::ALL
    }

    fn builtins() -> &'static [Builtin<Self>] {
        subjects::ALL
    }

    fn reference(sample: &Sample) -> Option<Backtrace> {
        let walk =
            |map: &Map| reference::wary(&sample.registers, sample.depth_max, map, &sample.stack);
        Some(Map::with(sample, walk).unwrap_or_else(|_| Backtrace::default().unsure()))
    }

    fn draw(choices: &mut Choices) -> generate::Recipe {
        generate::draw(choices)
    }

    fn build(recipe: generate::Recipe) -> Sample {
        recipe.sample()
    }

    fn validate(sample: &Sample) -> Result<(), String> {
        sample.check()?;
        Map::with(sample, |_| ()).map_err(|error| error.to_string())
    }

    fn judge((): &mut (), sample: &Sample, answer: Option<&Backtrace>) -> Result<Verdict> {
        let violations = judgement(sample, answer)?
            .faults
            .iter()
            .map(|fault| violation(sample, fault))
            .collect();
        Ok(Verdict {
            violations,
            incomplete: None,
        })
    }

    fn describe(
        (): &mut (),
        sample: &Sample,
        answer: Option<&Backtrace>,
        broken: &Violation,
    ) -> Result<Description> {
        let faults = judgement(sample, answer)?.faults;
        let fault = faults
            .iter()
            .find(|fault| violation(sample, fault) == *broken);
        let fault = fault.ok_or_else(|| Error::new("the oracle has changed its mind"))?;
        Map::with(sample, |map| {
            let mut description =
                describe::backtrace(map, sample, answer.unwrap_or(&Backtrace::default()), fault);
            description.pictures.splice(..0, Self::illustrate(sample));
            description
        })
    }

    fn features(sample: &Sample, answer: Option<&Backtrace>, features: &mut Features) {
        let (truth, cpu) = (
            &sample.truth,
            (sample.arch() as u8, sample.registers.thumb, sample.compat),
        );
        let found = answer.map(|answer| {
            (
                answer.callers.len().cmp(&truth.callers.len()),
                answer.unsure,
            )
        });
        let records = truth
            .callers
            .iter()
            .map(|caller| caller.record.map(|layout| layout as u8));
        features.add((
            cpu,
            truth.phase.map(|phase| phase as u8),
            records.clone().next(),
            found,
        ));
        features.add((
            cpu,
            truth.corruption.as_ref().map(std::mem::discriminant),
            magnitude(truth.callers.len() as u64),
            found,
        ));
        features.add_transitions(records.map(|record| (cpu, record)));
    }

    fn illustrate(sample: &Sample) -> Vec<Picture> {
        let (pc, thumb) = (sample.registers.pc, sample.registers.thumb);
        let listing = |map: &Map| {
            describe::listing(
                map,
                map.function(pc).span.address,
                pc,
                thumb,
                "sampled before this",
            )
        };
        Vec::from_iter(Map::with(sample, listing).map(|lines| Picture::Listing { lines }))
    }

    fn location(sample: &Sample) -> String {
        Map::with(sample, |map| map.location(sample.registers.pc)).unwrap_or_default()
    }

    fn remark(sample: &Sample) -> &'static str {
        match (sample.arch(), sample.registers.thumb) {
            (Arch::Aarch64, _) => "AArch64",
            (Arch::Arm, true) => "Thumb",
            (Arch::Arm, false) => "ARM",
            _ => "x86-64",
        }
    }

    fn rerun(
        case: &Value,
        subject: &Subject<Self>,
        settings: &Settings,
        tolerance: Tolerance,
    ) -> Option<Result<Run>> {
        program::rerun(case, subject, settings, tolerance)
    }
}
