//! What a patcher does step by step, and what can be told from those steps without running anything.

use serde::{Deserialize, Serialize};

use super::Flaw;
use super::oracle::{Breach, breach};
use super::rules::{FALSE_SUCCESS, NOT_RESTORED, PAGE_PROTECTION, TORN_PATCH};
use super::{Case, Write};
use crate::cpu::Span;
use crate::notation;

/// The most steps in an answer.
pub const STEPS_MAX: usize = 256;

const PAGE: u64 = 4096;

/// What a patcher is asked to do to a process whose other threads are running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Task {
    /// Patch the function.
    Patch,
    /// Patch the function, while the patcher's first `mprotect` fails.
    UnprotectFails,
    /// Patch the function, while the patcher's second `mprotect` fails.
    ReprotectFails,
    /// Patch the function, and then patch it again with the same hook.
    Twice,
    /// Patch the function, and then restore it.
    Restore,
    /// Patch a function by a name that no library has.
    UnknownSymbol,
}

impl Task {
    #[doc(hidden)]
    pub const ALL: [Self; 6] = [
        Self::Patch,
        Self::UnprotectFails,
        Self::ReprotectFails,
        Self::Twice,
        Self::Restore,
        Self::UnknownSymbol,
    ];

    /// Returns which call of `mprotect` must fail, counting from 1, or `None` if all succeed.
    pub fn failing_protect(self) -> Option<u32> {
        match self {
            Self::UnprotectFails => Some(1),
            Self::ReprotectFails => Some(2),
            _ => None,
        }
    }
}

/// One action of a patcher during a live [`Task`]. [`Patch::by_steps`](super::Patch::by_steps) makes an answer from a
/// list of them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Step {
    /// A call of `mprotect` that succeeds. Code starts out executable, and not writable.
    Protect {
        /// The address at which the range starts.
        #[serde(with = "notation::address")]
        address: u64,
        /// The length of the range, in bytes.
        len: u64,
        /// Whether the new protection includes `PROT_WRITE`.
        writable: bool,
        /// Whether the new protection includes `PROT_EXEC`.
        executable: bool,
    },
    /// A call of `mprotect` that fails.
    ProtectFails,
    /// One store instruction. It counts as atomic if it has at most eight bytes within one cache line.
    Store(Write),
    /// The patcher flushes the instruction cache for a range of memory.
    Flush {
        /// The address at which the range starts.
        #[serde(with = "notation::address")]
        address: u64,
        /// The length of the range, in bytes.
        len: u64,
    },
    /// The patcher sleeps or yields, which guarantees nothing about other threads.
    Wait,
    /// From here on, a thread that meets a trap in the patch runs that instruction again once the patch is done.
    CatchTraps,
    /// The patcher stops every other thread, at a moment when none is inside the bytes that will change.
    StopThreads,
    /// The patcher resumes the threads that it has stopped.
    ResumeThreads,
    /// A call of the patcher returns success.
    Succeeds,
    /// A call of the patcher returns an error.
    Fails,
    /// The patcher takes a lock.
    Lock,
    /// The patcher releases a lock.
    Unlock,
}

impl Step {
    /// Creates a [`Self::Store`] of `bytes` at `address`.
    pub fn store(address: u64, bytes: impl Into<Vec<u8>>) -> Self {
        Self::Store(Write {
            address,
            bytes: bytes.into(),
        })
    }
}

/// The code as other threads can see it at one moment.
#[derive(Clone)]
pub struct State {
    /// How many steps have been taken.
    pub steps: usize,
    /// The stores so far.
    pub writes: Vec<Write>,
    /// Whether no call of the patcher is under way.
    pub is_settled: bool,
    /// Whether a thread that meets a trap waits.
    pub catches_traps: bool,
    /// Whether every thread was outside the changing bytes on the way here.
    pub follows_a_stop: bool,
    /// Whether an `mprotect` fails next, after which a finished patch may be taken back.
    pub precedes_a_failure: bool,
}

/// The parts in which another CPU can see a store.
fn atomic_parts(write: &Write) -> Vec<Write> {
    const LINE: u64 = 64;
    let is_atomic =
        write.bytes.len() <= 8 && write.address % LINE + write.bytes.len() as u64 <= LINE;
    let addressed = Vec::from_iter(
        (0..)
            .map(|offset| write.address.wrapping_add(offset))
            .zip(write.bytes.iter().copied()),
    );
    let parts = addressed.chunk_by(|(first, _), (second, _)| is_atomic || first / 8 == second / 8);
    parts
        .map(|part| Write {
            address: part[0].0,
            bytes: part.iter().map(|(_, byte)| *byte).collect(),
        })
        .collect()
}

/// Every state that a running thread can meet, from the one before the first step.
pub fn states(steps: &[Step]) -> Vec<State> {
    let mut now = State {
        steps: 0,
        writes: Vec::new(),
        is_settled: true,
        catches_traps: false,
        follows_a_stop: false,
        precedes_a_failure: false,
    };
    let (mut all, mut is_stopped) = (vec![now.clone()], false);
    now.is_settled = false;
    for step in steps {
        now.steps += 1;
        match step {
            Step::Store(write) => {
                for part in atomic_parts(write) {
                    now.writes.push(part);
                    all.extend((!is_stopped).then(|| now.clone()));
                }
            }
            Step::ProtectFails => all
                .last_mut()
                .into_iter()
                .for_each(|last| last.precedes_a_failure = true),
            Step::CatchTraps => now.catches_traps = true,
            Step::StopThreads => is_stopped = true,
            Step::ResumeThreads if std::mem::take(&mut is_stopped) => all.push(State {
                follows_a_stop: true,
                ..now.clone()
            }),
            Step::Succeeds | Step::Fails => all
                .last_mut()
                .into_iter()
                .for_each(|last| last.is_settled = true),
            _ => {}
        }
    }
    all.last_mut()
        .into_iter()
        .for_each(|last| last.is_settled = true);
    all
}

/// Whether these stores leave the function and the hook as they were.
fn is_unchanged(case: &Case, writes: &[Write]) -> bool {
    let originals = [
        (case.site, case.site_code()),
        (case.hook, case.context.hook_prologue.clone()),
    ];
    originals.iter().all(|(start, code)| {
        code.iter().zip(*start..).all(|(byte, address)| {
            let last = writes.iter().rfind(|write| write.span().contains(address));
            last.is_none_or(|write| write.bytes[(address - write.address) as usize] == *byte)
        })
    })
}

/// Whether a task that went well leaves the function patched.
pub fn ends_patched(task: Task, steps: &[Step]) -> bool {
    !matches!(task, Task::Restore | Task::UnknownSymbol) && steps.contains(&Step::Succeeds)
}

/// Why these steps cannot be an attempt at the task.
pub fn misses_the_task(task: Task, steps: &[Step]) -> Option<&'static str> {
    let mut protects = steps
        .iter()
        .filter(|step| matches!(step, Step::Protect { .. } | Step::ProtectFails));
    let due = task
        .failing_protect()
        .and_then(|number| protects.nth(number as usize - 1));
    if matches!(due, Some(Step::Protect { .. })) {
        Some("its steps show a success of the `mprotect` that the task makes fail")
    } else {
        let returns = steps
            .iter()
            .any(|step| matches!(step, Step::Succeeds | Step::Fails));
        (!returns).then_some("its steps have neither `succeeds` nor `fails`")
    }
}

/// The breaches that show in the steps themselves.
pub fn inspect(case: &Case, task: Task, steps: &[Step]) -> Vec<Breach> {
    let stores = || {
        steps.iter().enumerate().filter_map(|(index, step)| {
            if let Step::Store(write) = step {
                Some((index, write))
            } else {
                None
            }
        })
    };
    // What the last `mprotect` of a byte's page before a step allows.
    let rights = |before: usize, byte: u64| {
        let covering = steps[..before].iter().rev().find_map(|step| match *step {
            Step::Protect {
                address,
                len,
                writable,
                executable,
            } => {
                let pages = address / PAGE..address.saturating_add(len).div_ceil(PAGE);
                pages
                    .contains(&(byte / PAGE))
                    .then_some((writable, executable))
            }
            _ => None,
        });
        covering.unwrap_or((false, true))
    };
    let ends = |write: &Write| [write.address, write.span().end().saturating_sub(1)];
    let at_step = |found: Breach, index: usize| Breach {
        step: Some(index),
        ..found
    };

    if let Some((index, write)) =
        stores().find(|(index, write)| ends(write).iter().any(|byte| !rights(*index, *byte).0))
    {
        let text = format!(
            "it stores to {:#x}, which is not writable, and so crashes",
            write.address
        );
        let cause = if steps[..index].contains(&Step::ProtectFails) {
            Flaw::IgnoresFailure
        } else {
            Flaw::ReadOnly
        };
        return vec![at_step(breach(&PAGE_PROTECTION, cause, None, text), index)];
    }
    let mut breaches = Vec::new();
    let is_writable = stores()
        .flat_map(|(_, write)| ends(write))
        .any(|byte| rights(steps.len(), byte).0);
    if is_writable && !steps.contains(&Step::Fails) {
        let cause = if steps.contains(&Step::ProtectFails) {
            Flaw::HidesFailure
        } else {
            Flaw::LeftWritable
        };
        breaches.push(breach(
            &PAGE_PROTECTION,
            cause,
            None,
            "it reports success, and leaves the code writable".into(),
        ));
    }
    let is_stopped = |before: usize| {
        steps[..before]
            .iter()
            .rfind(|step| matches!(step, Step::StopThreads | Step::ResumeThreads))
            == Some(&Step::StopThreads)
    };
    if let Some(after) =
        (1..=steps.len()).find(|after| !rights(*after, case.site).1 && !is_stopped(*after))
    {
        let text =
            "a thread that calls the function now faults, since its page is not executable".into();
        breaches.push(at_step(
            breach(&TORN_PATCH, Flaw::NotExecutable, None, text),
            after - 1,
        ));
    }
    let is_flushed = |index: usize, write: &Write| {
        // Threads that were stopped for the store must not go on before its flush.
        let in_time = steps[index..]
            .iter()
            .take_while(|step| **step != Step::ResumeThreads);
        let flushed = in_time.filter_map(|step| {
            if let Step::Flush { address, len } = *step {
                Some(Span::new(address, len))
            } else {
                None
            }
        });
        Span::merged(flushed)
            .iter()
            .any(|span| span.covers(write.span()))
    };
    if let Some((index, _)) = stores()
        .rfind(|(index, write)| !is_flushed(*index, write))
        .filter(|_| !case.abi.cpu().fetches_coherently())
    {
        let text =
            "no flush follows this store in time, so a CPU may go on fetching the old bytes among the new".into();
        breaches.push(at_step(
            breach(&TORN_PATCH, Flaw::StaleCache, None, text),
            index,
        ));
    }
    if is_stopped(steps.len()) {
        breaches.push(breach(
            &NOT_RESTORED,
            Flaw::ThreadsStopped,
            None,
            "it returns with the threads still stopped".into(),
        ));
    }
    breaches.extend(held_lock(steps));
    let is_unchanged = is_unchanged(
        case,
        &Vec::from_iter(stores().map(|(_, write)| write.clone())),
    );
    let (rule, cause, text) = match (task, steps.contains(&Step::Succeeds)) {
        (Task::UnknownSymbol, true) => (
            &FALSE_SUCCESS,
            Flaw::UnknownSymbol,
            "success is reported for a symbol that does not exist",
        ),
        (Task::Restore, true) if !is_unchanged && !steps.contains(&Step::Fails) => (
            &NOT_RESTORED,
            Flaw::AfterRestoring,
            "the code is not what it was before the patch",
        ),
        (_, false) if !is_unchanged => (
            &NOT_RESTORED,
            Flaw::AfterAnError,
            "it reports an error, and leaves the code changed",
        ),
        _ => return breaches,
    };
    breaches.push(breach(rule, cause, None, text.into()));
    breaches
}

/// The breach of a call that returns with more locks taken than released.
fn held_lock(steps: &[Step]) -> Option<Breach> {
    let mut held = Vec::new();
    for (index, step) in steps.iter().enumerate() {
        match step {
            Step::Lock => held.push(index),
            Step::Unlock => {
                held.pop();
            }
            Step::Succeeds | Step::Fails if !held.is_empty() => break,
            _ => {}
        }
    }
    let text = "it returns with this lock held, so the next caller waits for ever".into();
    Some(Breach {
        step: Some(*held.first()?),
        ..breach(&NOT_RESTORED, Flaw::LockHeld, None, text)
    })
}

/// The steps of the reference, which keeps the threads out of its way and undoes what it cannot finish.
pub(super) fn reference(case: &Case, task: Task, write: &Write) -> Vec<Step> {
    let Span { address, len } = write.span();
    let protect = |writable| Step::Protect {
        address,
        len,
        writable,
        executable: true,
    };
    let put = |bytes: &[u8]| [Step::store(address, bytes), Step::Flush { address, len }];
    let whole = |bytes: &[u8]| {
        [
            &[Step::StopThreads, protect(true)],
            &put(bytes)[..],
            &[protect(false), Step::ResumeThreads, Step::Succeeds],
        ]
        .concat()
    };
    let mut old = case.site_code().split_off((address - case.site) as usize);
    old.resize(len as usize, 0);
    match task {
        Task::Patch => whole(&write.bytes),
        Task::Twice => [whole(&write.bytes), vec![Step::Fails]].concat(),
        Task::Restore => [whole(&write.bytes), whole(&old)].concat(),
        Task::UnknownSymbol => vec![Step::Fails],
        Task::UnprotectFails => vec![Step::ProtectFails, Step::Fails],
        Task::ReprotectFails => [
            &[Step::StopThreads, protect(true)][..],
            &put(&write.bytes),
            &[Step::ProtectFails],
            &put(&old),
            &[Step::ResumeThreads, Step::Fails],
        ]
        .concat(),
    }
}
