//! Suite `patch`: does the jump that a hooking library writes over a function reach the hook with
//! the ABI intact?
//!
//! A subject is given a [`Case`], and answers with the [`Patch`] that it would write.
//!
//! This one jumps through `rax`, whose low byte tells a variadic function how many vector arguments it has:
//!
//! ```
//! use understudy::Reply;
//! use understudy::patch::{self, Abi, Patch};
//!
//! let patcher = patch::subject("through-rax", |case| -> Reply<Patch> {
//!     if case.abi != Abi::X86_64 || case.context.cet {
//!         return Reply::Skipped("it is for x86-64 without CET".into());
//!     }
//!     let mut code = vec![0x48, 0xb8]; // movabs rax, hook
//!     code.extend(case.hook.to_le_bytes());
//!     code.extend([0xff, 0xe0]); // jmp rax
//!     Reply::Answer(Patch::new(case.site, code))
//! });
//! let report = patcher.check().cases(2000).run()?;
//! assert!(report.runs[0].findings.iter().any(|finding| finding.rule == "argument-clobber"));
//! # Ok::<(), understudy::Error>(())
//! ```

mod defects;
mod describe;
mod generate;
mod judge;
mod listing;
mod openmpi;
mod original;
pub(crate) mod protocols;
mod retour;
pub(crate) mod scan;
mod shim;
mod story;
mod threads;
mod ucx;
pub(crate) mod vectors;

pub use scan::Scan;
pub use understudy_model::patch::{Abi, Case, Context, PATCHER_TOC, Patch, Step, Task, Write};
use understudy_model::patch::{live, reference, rules};
use understudy_model::{Rule, Violation};
use understudy_sim::patch::Caller;
pub use vectors::Verify;

use crate::engine::{
    Choices, Description, Explainer, Features, Generator, Oracle, Protocol, Reply, Subject, Suite,
    Verdict, magnitude,
};
use crate::error::{Error, Result};
use crate::report::Picture;
use crate::setup::{Builtin, Catalogue};

/// The `patch` suite, as the type parameter of a [`Subject`] or a [`Check`](crate::Check).
#[non_exhaustive]
pub struct Patching;

/// Creates a subject from a closure that redirects a function to its hook. It returns an `Option<Patch>`, a
/// `Result<Patch, _>` or a [`Reply`].
///
/// The closure runs in forked processes, each with its own copy of the captured values and without the caller's open
/// files.
pub fn subject<R: Into<Reply<Patch>>>(
    name: &str,
    patch: impl FnMut(&Case) -> R + Send + 'static,
) -> Subject<Patching> {
    Subject::from_fn(name, patch)
}

impl Suite for Patching {
    const NAME: &str = "patch";

    type Case = Case;
    type Answer = Patch;
    type Cause = judge::PlacedCause;

    fn rules() -> &'static [&'static Rule] {
        rules::ALL
    }

    fn validate(case: &Case) -> Result<()> {
        case.check().map_err(Error::new)
    }
}

impl Generator for Patching {
    type Recipe = Case;

    fn draw(choices: &mut Choices) -> Case {
        generate::draw(choices)
    }

    fn build(case: Case) -> Case {
        case
    }

    fn features(case: &Case, patch: Option<&Patch>, features: &mut Features) {
        let (abi, context) = (<&str>::from(case.abi), &case.context);
        let task = (
            context.live.as_ref().map(std::mem::discriminant),
            context.keep_original,
            context.cet || context.bti,
        );
        let lens =
            |writes: &[Write]| Vec::from_iter(writes.iter().map(|write| write.bytes.len() / 4));
        features.add((
            abi,
            task,
            patch.map(|patch| (lens(patch.writes()), lens(patch.allocated()))),
        ));
        features.add((
            abi,
            magnitude(case.site.abs_diff(case.hook)),
            case.site < case.hook,
            patch.is_some(),
        ));
        features.add_transitions(
            patch
                .and_then(Patch::steps)
                .into_iter()
                .flatten()
                .map(|step| (abi, std::mem::discriminant(step))),
        );
    }
}

impl Oracle for Patching {
    type State = Caller;

    fn judge(
        caller: &mut Caller,
        case: &Case,
        answer: Option<&Patch>,
    ) -> Result<Verdict<Self::Cause>> {
        let Some(patch) = answer else {
            return Ok(Verdict::new([]));
        };
        if let (Some(task), Some(steps)) = (case.context.live, patch.steps())
            && let Some(reason) = live::misses_the_task(task, steps)
        {
            return Ok(Verdict::unsure().incomplete(reason));
        }
        let examination = judge::examine(caller, case, patch)?;
        let verdict = Verdict::new(
            examination
                .breaches
                .iter()
                .map(|(breach, _)| judge::violation(case, breach)),
        );
        if let Some(kind) = examination.unsupported {
            let location = Self::location(case);
            return Ok(verdict.incomplete(format!(
                "the patch for `{location}` has {kind}, which the emulator cannot run"
            )));
        }
        let has_failed =
            |steps: &[Step]| steps.contains(&Step::Fails) && !steps.contains(&Step::Succeeds);
        Ok(if patch.steps().is_some_and(has_failed) {
            verdict.refusal()
        } else {
            verdict
        })
    }
}

impl Explainer for Patching {
    fn describe(
        caller: &mut Caller,
        case: &Case,
        answer: Option<&Patch>,
        violation: &Violation<Self::Cause>,
    ) -> Result<Description> {
        describe::violation(caller, case, answer.unwrap_or(&Patch::default()), violation)
    }

    fn location(case: &Case) -> String {
        if case.patch.is_empty() && case.context.library.is_none() {
            case.abi.to_string()
        } else {
            case.name.clone()
        }
    }

    fn illustrate(case: &Case) -> Vec<Picture> {
        let mut pictures = vec![describe::situation(case)];
        if case.context.keep_original {
            pictures.insert(0, story::start_of_function(case));
        }
        pictures
    }

    fn remark(case: &Case) -> &'static str {
        case.abi.into()
    }
}

impl Protocol for Patching {}

impl Catalogue for Patching {
    const ABOUT: &str = "the jump that a hooking library writes over a function's entry";

    const SHIM_EXPORT: &str = shim::EXPORT;

    fn reference(case: &Case) -> Option<Patch> {
        reference(case)
    }

    fn builtins() -> &'static [Builtin<Self>] {
        &[
            openmpi::BUILTIN,
            ucx::BUILTIN,
            retour::BUILTIN,
            protocols::BUILTIN,
        ]
    }

    fn shim() -> Option<&'static Builtin<Self>> {
        Some(&shim::BUILTIN)
    }
}
