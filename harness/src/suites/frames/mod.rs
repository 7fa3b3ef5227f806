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
mod misstep;
pub(crate) mod program;
pub(crate) mod scan;
mod selection;
mod skips;
pub(crate) mod subjects;

use std::borrow::Cow;

pub use program::Program;
pub use scan::Scan;
use understudy_model::frames::oracle::{self, Judgement};
pub use understudy_model::frames::{
    Arch, Backtrace, Caller, Corruption, Layout, Module, Phase, Registers, Sample, Stack, Truth,
};
use understudy_model::frames::{reference, rules};
use understudy_model::{Rule, Violation};

use crate::engine::{
    Choices, Description, Explainer, Features, Generator, Oracle, Protocol, Reply, Subject, Suite,
    Verdict, magnitude,
};
use crate::error::{Context, Error, Result};
use crate::report::Picture;
use crate::setup::{Builtin, Catalogue};
use map::Map;
use misstep::Misstep;

/// The `frames` suite, as the type parameter of a [`Subject`] or a [`Check`](crate::Check).
#[non_exhaustive]
pub struct Frames;

/// Creates a subject from a closure that walks the stack of a [`Sample`]. It returns a [`Backtrace`], an `Option` or a
/// `Result` of one, or a [`Reply`].
///
/// The closure runs in forked processes, each with its own copy of the captured values and without the caller's open
/// files.
pub fn subject<R: Into<Reply<Backtrace>>>(
    name: &str,
    walk: impl FnMut(&Sample) -> R + Send + 'static,
) -> Subject<Frames> {
    Subject::from_fn(name, walk)
}

/// Returns the bytes of a module's ELF file, whether it is generated or on disk. It fails if a file on disk cannot be
/// read.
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

impl Suite for Frames {
    const NAME: &str = "frames";

    type Case = Sample;
    type Answer = Backtrace;
    type Cause = Misstep;

    fn rules() -> &'static [&'static Rule] {
        rules::ALL
    }

    fn validate(sample: &Sample) -> Result<()> {
        sample.check().map_err(Error::new)?;
        Map::with(sample, |_| ())
    }
}

impl Generator for Frames {
    type Recipe = generate::Recipe;

    fn draw(choices: &mut Choices) -> generate::Recipe {
        generate::draw(choices)
    }

    fn build(recipe: generate::Recipe) -> Sample {
        recipe.sample()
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
}

impl Oracle for Frames {
    type State = ();

    fn judge(
        (): &mut (),
        sample: &Sample,
        answer: Option<&Backtrace>,
    ) -> Result<Verdict<Self::Cause>> {
        let faults = judgement(sample, answer)?.faults;
        let claims_nothing = answer.is_some_and(|answer| {
            answer.unsure && answer.callers.is_empty() && answer.restored.is_empty()
        });
        if faults.is_empty() && claims_nothing {
            return Ok(Verdict::unsure());
        }
        Ok(Verdict::new(faults.into_iter().map(|fault| {
            fault.rule.broken(Misstep::new(sample, fault))
        })))
    }

    fn circumstance(sample: &Sample) -> &'static str {
        misstep::circumstance(sample)
    }
}

impl Explainer for Frames {
    fn describe(
        (): &mut (),
        sample: &Sample,
        answer: Option<&Backtrace>,
        violation: &Violation<Misstep>,
    ) -> Result<Description> {
        let fault = &violation.cause.fault;
        Map::with(sample, |map| {
            let mut description =
                describe::backtrace(map, sample, answer.unwrap_or(&Backtrace::default()), fault);
            description.pictures.splice(..0, Self::illustrate(sample));
            description
        })
    }

    fn location(sample: &Sample) -> String {
        Map::with(sample, |map| map.location(sample.registers.pc)).unwrap_or_default()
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

    fn remark(sample: &Sample) -> &'static str {
        match (sample.arch(), sample.registers.thumb) {
            (Arch::Aarch64, _) => "AArch64",
            (Arch::Arm, true) => "Thumb",
            (Arch::Arm, false) => "ARM",
            _ => "x86-64",
        }
    }
}

impl Protocol for Frames {}

impl Catalogue for Frames {
    const ABOUT: &str = "unwind tables and stack walkers, at every instruction";

    fn reference(sample: &Sample) -> Option<Backtrace> {
        let walk =
            |map: &Map| reference::wary(&sample.registers, sample.depth_max, map, &sample.stack);
        Some(Map::with(sample, walk).unwrap_or_else(|_| Backtrace::default().unsure()))
    }

    fn builtins() -> &'static [Builtin<Self>] {
        subjects::ALL
    }

    const SHIM_EXPORT: &str = "understudy_backtrace";

    fn shim() -> Option<&'static Builtin<Self>> {
        Some(&subjects::shim::BUILTIN)
    }
}
