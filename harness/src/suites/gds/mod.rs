//! Suite `gds`: GPUDirect Storage without a GPU.
//!
//! A [`Command`] runs a real program against stand-ins for cuFile and CUDA. A [`subject`] is a set of
//! helpers that verify transfers. This one forgets that a copy can fail:
//!
//! ```
//! use understudy::Reply;
//! use understudy::gds::{self, Task};
//! # use sha2::{Digest, Sha256};
//!
//! let helpers = gds::subject("mine", |task| match task {
//!     Task::DeviceDigest(task) if task.offset == 0 && task.bytes == 0 => Reply::Answer(task.with_device(|device| {
//!         let mut bytes = vec![0; task.len as usize];
//!         _ = device.copy(0, &mut bytes);
//!         Some(Sha256::digest(bytes))
//!     })),
//!     _ => Reply::Skipped("it digests whole buffers".into()),
//! });
//! assert_eq!(helpers.check().run()?.runs[0].findings[0].rule, "hidden-failure");
//! # Ok::<(), understudy::Error>(())
//! ```

mod case;
pub(crate) mod conform;
mod describe;
mod generate;
pub(crate) mod library_handle;
pub(crate) mod machine;
mod misuses;
mod samples;
mod sdk;

use case::Input;
pub use case::{Case, Response};
pub use machine::{Child, Command, Explore, Machine, Output};
pub use misuses::Misuse;
pub use sdk::write_sdk;
pub use understudy_model::gds::gpu::ErrorForm;
pub use understudy_model::gds::helpers::{
    Answer, Crypto, CryptoFault, Device, DeviceDigest, FileDigest, Library, ReadFault, Release,
    SimulatedFile, Task, Value,
};
use understudy_model::gds::helpers::{oracle, reference};
use understudy_model::gds::rules;
use understudy_model::{Rule, Violation};

use crate::engine::program;
use crate::engine::{
    Choices, Description, Explainer, Features, Generator, Oracle, Protocol, Reply, Subject, Suite,
    Verdict, magnitude,
};
use crate::error::{Error, Result};
use crate::report::Picture;
use crate::setup::{Builtin, Catalogue};

/// The `gds` suite, as the type parameter of a [`Subject`] or a [`Check`](crate::Check).
#[non_exhaustive]
pub struct Gds;

/// Creates a subject from a closure that performs a [`Task`]. It returns an `Option<Answer>`, a `Result<Answer, _>` or
/// a [`Reply`], which can skip the tasks that it has no helper for.
///
/// The closure runs in forked processes, each with its own copy of the captured values and without the caller's open
/// files.
pub fn subject<R: Into<Reply<Answer>>>(
    name: &str,
    mut perform: impl FnMut(&Task) -> R + Send + 'static,
) -> Subject<Gds> {
    Subject::from_fn(name, move |case: &Case| {
        match case.task().map(|task| perform(task).into()) {
            Some(Reply::Answer(answer)) => Reply::Answer(answer.into()),
            Some(Reply::Refused(reason)) => Reply::Refused(reason),
            Some(Reply::Skipped(reason)) => Reply::Skipped(reason),
            None => Reply::Skipped(case::NO_TASK.into()),
        }
    })
}

impl Suite for Gds {
    const NAME: &str = "gds";

    type Case = Case;
    type Answer = Response;
    type Cause = oracle::Cause;

    fn rules() -> &'static [&'static Rule] {
        rules::ALL
    }

    fn validate(case: &Case) -> Result<()> {
        match &case.0 {
            Input::Task(task) => task.check().map_err(Error::new),
            Input::Schedule(schedule) => schedule.check(),
        }
    }
}

impl Generator for Gds {
    type Recipe = Task;

    fn draw(choices: &mut Choices) -> Task {
        generate::draw(choices)
    }

    fn build(task: Task) -> Case {
        Case(Input::Task(task))
    }

    fn features(case: &Case, response: Option<&Response>, features: &mut Features) {
        let (Some(task), answer) = (case.task(), Response::answer_in(response)) else {
            return;
        };
        let ending = (
            task.name(),
            answer.value.is_some(),
            answer.reads_outside,
            answer.libraries_open,
        );
        let chunks = |len: u64| (magnitude(len >> 16), (len % 65536).min(2));
        match task {
            Task::FileDigest(own) => features.add((
                ending,
                own.len.map(chunks),
                chunks(own.bytes),
                own.fault.as_ref().map(std::mem::discriminant),
            )),
            Task::DeviceDigest(own) => features.add((
                ending,
                chunks(own.len),
                own.offset.cmp(&own.len),
                chunks(own.bytes),
                own.failing_byte.is_some(),
            )),
            _ => features.add(ending),
        }
        let kind = |library: &Library| {
            (
                library.release as u8,
                library.fault.as_ref().map(std::mem::discriminant),
            )
        };
        features.add((
            ending,
            task.crypto().map(|own| {
                (
                    kind(&own.library),
                    own.earlier.as_ref().map(kind),
                    own.overlapped,
                )
            }),
        ));
    }
}

impl Oracle for Gds {
    type State = ();

    fn judge(
        (): &mut (),
        case: &Case,
        response: Option<&Response>,
    ) -> Result<Verdict<Self::Cause>> {
        let Some(task) = case.task() else {
            return Ok(Verdict::unsure());
        };
        let answer = Response::answer_in(response);
        let verdict = Verdict::new(oracle::judge(task, &answer));
        Ok(if answer.value.is_none() {
            verdict.refusal()
        } else {
            verdict
        })
    }
}

impl Explainer for Gds {
    fn describe(
        (): &mut (),
        case: &Case,
        response: Option<&Response>,
        violation: &Violation<Self::Cause>,
    ) -> Result<Description> {
        let task = case.task().ok_or_else(|| Error::new(case::NO_TASK))?;
        Ok(describe::violation(
            task,
            &Response::answer_in(response),
            violation,
        ))
    }

    fn location(case: &Case) -> String {
        match &case.0 {
            Input::Task(task) => task.name().into(),
            Input::Schedule(schedule) => program::location(&schedule.faults),
        }
    }

    fn illustrate(case: &Case) -> Vec<Picture> {
        Vec::from_iter(case.task().map(|task| describe::story(task, None)))
    }

    fn remark(case: &Case) -> &'static str {
        case.task()
            .map_or("the schedule has these faults", Task::name)
    }
}

impl Protocol for Gds {}

impl Catalogue for Gds {
    const ABOUT: &str =
        "GPUDirect Storage: programs on cuFile, and the helpers that verify their transfers";

    fn reference(case: &Case) -> Option<Response> {
        case.task().map(|task| reference::perform(task).into())
    }

    fn builtins() -> &'static [Builtin<Self>] {
        &[samples::REAL, samples::TWIN, library_handle::BUILTIN]
    }
}
