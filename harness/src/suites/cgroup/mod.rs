//! Suite `cgroup`: a kernel's cgroups as a value, and protocols that race with others on them.
//!
//! [`Cgroupfs`] answers as a real kernel does, with no process and no privileges:
//!
//! ```
//! use understudy::cgroup::{Cgroupfs, Errno, INIT};
//!
//! let mut fs = Cgroupfs::default();
//! fs.write("cgroup.subtree_control", "+memory")?;
//! fs.mkdir("job")?;
//! fs.write("job/memory.max", "1000000")?;
//! assert_eq!(fs.read_to_string("job/memory.max")?, "999424\n");
//!
//! let pid = fs.fork(INIT)?;
//! fs.write("job/cgroup.procs", pid.to_string())?;
//! assert_eq!(fs.rmdir("job").unwrap_err().errno, Errno::EBUSY);
//! # Ok::<(), understudy::cgroup::Refusal>(())
//! ```
//!
//! A [`Command`] serves it to a real program. A [`subject`] is a protocol that makes its calls on a [`Stage`].

mod case;
#[allow(missing_docs)]
pub(crate) mod conform;
mod describe;
mod generate;
mod helpers;
mod machine;
mod slurm_twin;
mod test_body;
mod tree;

pub use case::{Answer, Case};
use case::{Evidence, Input};
pub use machine::{Child, Command, Explore, Machine, Output, Usage};
use understudy_model::cgroup::cause::Cause;
use understudy_model::cgroup::race::{self, Ending};
pub use understudy_model::cgroup::race::{Duty, Stage};
use understudy_model::cgroup::rules;
pub use understudy_model::cgroup::{
    Access, CgroupId, Cgroupfs, Entry, Errno, Handle, INIT, Kernel, Layout, Metadata, Pid, Refusal,
    Step, TaskState, World,
};
use understudy_model::{Rule, Violation};

use crate::engine::program;
use crate::engine::rules::CRASH;
use crate::engine::{
    Choices, Description, Explainer, Features, Generator, Oracle, Protocol, Reply, Subject, Suite,
    Verdict,
};
use crate::error::{Error, Result};
use crate::report::Picture;
use crate::setup::{Builtin, Catalogue, Equipment};

/// The `cgroup` suite, as the type parameter of a [`Subject`] or a [`Check`](crate::Check).
#[non_exhaustive]
pub struct Cgroups;

/// Creates a subject from a closure that tries to carry out a [`Duty`] by making calls on a [`Stage`], and returns
/// whether it succeeded. Cases for other duties are skipped.
///
/// The closure runs in forked processes, each with its own copy of the captured values and without the caller's open
/// files.
pub fn subject(
    name: &str,
    duty: Duty,
    mut protocol: impl FnMut(&mut Stage) -> bool + Send + 'static,
) -> Subject<Cgroups> {
    Subject::from_fn(name, move |case: &Case| match &case.0 {
        Input::Race(race) if race.duty == duty => {
            Reply::from(case.attempt(|stage| Ending::Returns(protocol(stage))))
        }
        Input::Race(race) => Reply::Skipped(format!("the duty is {}", race.duty.name())),
        _ => Reply::Skipped(case::NO_RACE.into()),
    })
}

impl Suite for Cgroups {
    const NAME: &str = "cgroup";

    type Case = Case;
    type Answer = Answer;
    type Cause = Cause;

    fn rules() -> &'static [&'static Rule] {
        rules::ALL
    }

    fn validate(case: &Case) -> Result<()> {
        case.check()
    }
}

impl Generator for Cgroups {
    type Recipe = Input;

    fn draw(choices: &mut Choices) -> Input {
        generate::draw(choices)
    }

    fn build(input: Input) -> Case {
        Case(input)
    }

    fn features(case: &Case, answer: Option<&Answer>, features: &mut Features) {
        match (&case.0, answer.map(|answer| &answer.0)) {
            (Input::Race(race), Some(Evidence::Attempt(attempt))) => {
                let steps = race.replay(&attempt.calls).into_iter().map(|moment| {
                    let op = if let race::Call::Op(op) = &moment.call {
                        Some(std::mem::discriminant(op))
                    } else {
                        None
                    };
                    (
                        race.duty,
                        moment.events.last().map(|(event, _)| *event),
                        op,
                        moment.result.err().map(|refusal| refusal.errno),
                    )
                });
                features.add_transitions(steps);
                features.add((
                    race.duty,
                    race.start,
                    race.layout,
                    attempt.ending,
                    attempt.calls.len(),
                ));
            }
            (Input::Script(script), Some(Evidence::Performance(performance))) => {
                script.features(performance, features)
            }
            _ => {}
        }
    }
}

impl Oracle for Cgroups {
    type State = ();

    fn judge((): &mut (), case: &Case, answer: Option<&Answer>) -> Result<Verdict<Self::Cause>> {
        let violation = match (&case.0, answer.map(|answer| &answer.0)) {
            (Input::Race(race), Some(Evidence::Attempt(attempt))) => match attempt.ending {
                Ending::Returns(says_done) => {
                    race::oracle::judge(race, &race.replay(&attempt.calls), says_done)
                }
                Ending::NullRead => Some(CRASH.broken(Cause::NullRead)),
            },
            (Input::Trace(trace), Some(Evidence::Predictions(steps))) => {
                case::first_difference(trace, steps).map(|at| {
                    rules::MODEL_DIFFERS.broken(Cause::Differs(case::topic(&trace.steps[..=at])))
                })
            }
            (Input::Script(script), Some(Evidence::Performance(performance))) => {
                let mut violations = Vec::from_iter(
                    script
                        .judge(performance)
                        .into_iter()
                        .map(|(_, violation)| violation),
                );
                violations.dedup();
                return Ok(Verdict::new(violations));
            }
            // A refusal breaks no rule, and counts as nothing judged.
            (_, None) => None,
            (_, Some(_)) => {
                return Err(Error::new(
                    "the subject's answer is for another kind of case",
                ));
            }
        };
        Ok(Verdict::new(violation))
    }
}

impl Explainer for Cgroups {
    fn describe(
        (): &mut (),
        case: &Case,
        answer: Option<&Answer>,
        violation: &Violation<Cause>,
    ) -> Result<Description> {
        Ok(match (&case.0, answer.map(|answer| &answer.0)) {
            (Input::Race(race), Some(Evidence::Attempt(attempt))) => {
                describe::race(race, attempt, violation)
            }
            (Input::Trace(trace), Some(Evidence::Predictions(steps))) => {
                describe::difference(trace, steps)
            }
            (Input::Script(script), Some(Evidence::Performance(performance))) => {
                script.describe(performance, violation)
            }
            _ => unreachable!("nothing else breaks a rule"),
        })
    }

    fn location(case: &Case) -> String {
        match &case.0 {
            Input::Race(race) => race.duty.name().into(),
            Input::Script(script) => {
                Vec::from_iter(script.calls.iter().map(|call| call.name())).join(", ")
            }
            Input::Schedule(schedule) => program::location(&schedule.faults),
            Input::Trace(trace) => format!(
                "{}: {}",
                conform::title(&trace.world),
                case::topic(&trace.steps)
            ),
        }
    }

    fn illustrate(case: &Case) -> Vec<Picture> {
        if let Input::Race(race) = &case.0 {
            vec![describe::schedule(race)]
        } else {
            Vec::new()
        }
    }

    fn remark(case: &Case) -> &'static str {
        match &case.0 {
            Input::Race(race) => race.duty.name(),
            Input::Script(_) => "a script of calls",
            Input::Schedule(_) => "the schedule has these faults",
            Input::Trace(_) => "a kernel's trace",
        }
    }
}

impl Protocol for Cgroups {
    const NO_EXEC: Option<&str> = Some(
        "its subjects make one call after another; write a closure in Rust, or use `cgroup explore`",
    );
}

impl Catalogue for Cgroups {
    const ABOUT: &str = "helpers that manage cgroups, while others change them";

    fn reference(case: &Case) -> Option<Answer> {
        match &case.0 {
            Input::Trace(trace) => Some(Answer(Evidence::Predictions(trace.predictions()))),
            Input::Script(script) => Some(Answer(Evidence::Performance(
                helpers::reference::perform(script),
            ))),
            _ => case.attempt(race::reference),
        }
    }

    fn builtins() -> &'static [Builtin<Self>] {
        &[
            helpers::slurm::BUILTIN,
            slurm_twin::TWIN,
            helpers::library::BUILTIN,
        ]
    }

    fn equipment() -> Vec<Equipment> {
        conform::kernels::equipment()
    }
}
