//! Judges a patch by what was written, and by what happened when it ran.

use super::isa::Flow;
use super::rules::*;
use super::scene::{R2, R12, sled};
use super::{Cause, Flaw};
use super::{Entry, Guarded, Scene, library, stack};
use crate::cpu::{Executed, MemoryAccess, Register, Registers, Span, Stop};
use crate::{Rule, Violation};

/// What one call of the patched function did.
pub struct Execution<'a> {
    /// How it was called.
    pub entry: Entry,
    /// Which entry state it was called in.
    pub state: usize,
    /// The registers at the call.
    pub before: &'a Registers,
    /// The registers when it stopped.
    pub after: &'a Registers,
    /// The [watched word](stack::Frame::watched_word) of the caller's frame, before and after.
    pub stack_word: (u64, u64),
    /// The instructions that ran.
    pub steps: &'a [Executed],
    /// What they loaded and stored.
    pub accesses: &'a [MemoryAccess],
    /// Why it stopped.
    pub stop: Stop,
}

impl Execution<'_> {
    fn entry_sp(&self, scene: &Scene) -> u64 {
        self.before[scene.case.abi.cpu().stack_pointer()] as u64
    }

    /// The address of the last instruction that wrote to the word this far above the entry's stack pointer.
    pub(super) fn last_store_to(&self, scene: &Scene, offset: u64) -> Option<u64> {
        let word = Span::new(
            self.entry_sp(scene) + offset,
            scene.case.abi.cpu().word_size(),
        );
        let mut stores = self.accesses.iter().filter(|access| access.is_store);
        let store = stores.rfind(|store| store.span.overlaps(word))?;
        Some(self.steps[store.step].span.address)
    }
}

/// A violation with its evidence.
#[derive(Clone, Debug, PartialEq)]
pub struct Breach {
    /// The rule, and the part of the cause that does not name the ABI.
    pub violation: Violation<Cause>,
    /// What went wrong, as a clause.
    pub text: String,
    /// The address of the instruction to blame, if one is.
    pub at: Option<u64>,
    /// Names, with the right and the actual values.
    pub values: Vec<(String, u128, u128)>,
    /// The register whose last change is to blame, if one is.
    pub register: Option<Register>,
    /// The position of the patcher's step that is to blame, if one is.
    pub step: Option<usize>,
    /// The branch that is to blame, if one is.
    pub entrance: Option<library::Entrance>,
}

/// A breach with no values to show.
pub fn breach(rule: &'static Rule, flaw: Flaw, at: Option<u64>, text: String) -> Breach {
    Breach {
        violation: rule.broken(Cause::Flaw(flaw)),
        text,
        at,
        values: Vec::new(),
        register: None,
        step: None,
        entrance: None,
    }
}

impl Breach {
    fn blaming(self, register: Option<Register>) -> Self {
        Self { register, ..self }
    }

    fn showing(mut self, name: &str, right: impl Into<u128>, actual: impl Into<u128>) -> Self {
        self.values
            .push((name.to_owned(), right.into(), actual.into()));
        self
    }
}

/// The breach of a patcher that answered with nothing to run.
pub fn false_success(scene: &Scene) -> Option<Breach> {
    let untouched = scene
        .patch
        .writes()
        .iter()
        .all(|write| write.bytes.is_empty() || sled(scene.case).covers(write.span()));
    untouched.then(|| {
        breach(
            &FALSE_SUCCESS,
            Flaw::NothingWritten,
            None,
            "success is reported, but the function is not patched".into(),
        )
    })
}

/// The breaches that show without running anything.
pub fn inspect(scene: &Scene) -> Vec<Breach> {
    let case = scene.case;
    let mut breaches = Vec::new();
    let function = Span::new(
        case.site,
        case.context.site_len.unwrap_or(u64::MAX - case.site),
    );
    let written = scene.overwritten();
    if let Some(stray) = written.iter().copied().find(|span| !function.covers(*span)) {
        let has_start = Span::new(
            case.site,
            function
                .len
                .max(case.context.site_local_entry)
                .saturating_add(16),
        )
        .contains(stray.address);
        breaches.push(
            if let Some(around) = case
                .context
                .library
                .as_ref()
                .filter(|_| has_start && stray.end() > function.end())
            {
                library::overrun(function, stray.end(), around)
            } else if has_start {
                let text = format!(
                    "the patch ends {} bytes into a function of {}",
                    stray.end() - case.site,
                    function.len
                );
                breach(
                    &OVERRUN,
                    Flaw::PastTheEnd,
                    Some(function.end().max(stray.address)),
                    text,
                )
            } else {
                breach(
                    &OVERRUN,
                    Flaw::Elsewhere,
                    Some(stray.address),
                    format!(
                        "{} bytes are written at {:#x}, outside the function",
                        stray.len, stray.address
                    ),
                )
            },
        );
    }
    breaches.extend(
        case.context
            .library
            .iter()
            .flat_map(|around| library::inspect(scene, &written, around)),
    );
    if let Some(protection) = scene.protection()
        && !protection.accepts_call(scene.bytes(Span::new(case.site, 4)))
    {
        breaches.push(breach(
            &LANDING_PAD_SITE,
            Flaw::NoPad,
            Some(case.site),
            "the function no longer starts with a landing pad".into(),
        ));
    }
    breaches
}

/// The breaches of one call. `wrong-target` comes alone.
pub fn judge(scene: &Scene, run: &Execution) -> Vec<Breach> {
    let arrival = match arrival(scene, run) {
        Ok(arrival) => arrival,
        Err(miss) => return vec![*miss],
    };
    let convention = scene.case.abi.convention();
    [
        clobbered(&ARGUMENT_CLOBBER, &convention.arguments, run),
        clobbered(&CALLEE_SAVED_CLOBBER, &convention.callee_saved, run),
        stack_pointer(scene, run),
        return_address(scene, run),
        stack::caller_stack_write(scene, run),
        stack::unsafe_stack(scene, run.steps, run.accesses, run.entry_sp(scene)),
        landing_pad(scene, &arrival),
        shadow_stack(scene, &arrival),
        toc(scene, run, &arrival),
        global_entry(scene, run, &arrival),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// Where the hook was entered, and the instructions that led there.
struct Arrival<'a> {
    address: u64,
    steps: &'a [Executed],
}

impl Arrival<'_> {
    fn branch(&self) -> Option<u64> {
        self.steps.last().map(|step| step.span.address)
    }
}

/// Old instructions may be part of a patch that works. One that does not is blamed up to the first of them.
fn arrival<'a>(scene: &Scene, run: &Execution<'a>) -> Result<Arrival<'a>, Box<Breach>> {
    let miss = match arrival_by(scene, run.entry, run.steps, run.stop) {
        Ok(arrival) => return Ok(arrival),
        Err(miss) => miss,
    };
    match run.steps.iter().position(|step| scene.is_old(step)) {
        Some(first) => {
            let stop = Stop::Left(run.steps[first].pointer());
            arrival_by(scene, run.entry, &run.steps[..first], stop)
        }
        None => Err(miss),
    }
}

fn arrival_by<'a>(
    scene: &Scene,
    entry: Entry,
    steps: &'a [Executed],
    stop: Stop,
) -> Result<Arrival<'a>, Box<Breach>> {
    let case = scene.case;
    let hook = case.hook_pointer();
    let last = steps.last().map(|step| step.span.address);
    let caller = match entry.address - case.site_pointer() {
        0 => String::new(),
        offset => format!("from the local entry point at function+{offset}, "),
    };
    let miss = |cause, at, text: &str| {
        Box::new(breach(&WRONG_TARGET, cause, at, format!("{caller}{text}")))
    };
    let left_for = match stop {
        Stop::Left(address) => address,
        Stop::BadAccess(address) => {
            return Err(miss(
                Flaw::Fault,
                last,
                &format!("the patch faults on an access to {address:#x}"),
            ));
        }
        Stop::Endless => return Err(miss(Flaw::Loop, last, "the patch loops for ever")),
        Stop::Exception | Stop::Unsupported(_) => {
            return Err(miss(
                Flaw::InvalidInstruction,
                last,
                "the patch meets an invalid, privileged or trapping instruction",
            ));
        }
    };
    if scene.code.iter().any(|code| code.contains(left_for)) {
        return Err(miss(
            Flaw::CutShort,
            Some(left_for),
            "an instruction runs past the end of the patch",
        ));
    }
    let is_in_hook = |step: &Executed| {
        scene
            .patched_hook
            .is_some_and(|hook| hook.contains(step.span.address))
    };
    let arrival = match steps.iter().position(is_in_hook) {
        Some(first) => Arrival {
            address: steps[first].span.address,
            steps: &steps[..first],
        },
        None => Arrival {
            address: left_for,
            steps,
        },
    };
    if arrival.address != hook && arrival.address != hook + case.context.hook_local_entry {
        let (cause, text) = match arrival.steps.last() {
            _ if case.abi.cpu().code_address(arrival.address) == case.hook => {
                let state = if case.context.hook_thumb {
                    "ARM"
                } else {
                    "Thumb"
                };
                (
                    Flaw::WrongState,
                    format!("the hook is entered in {state} state, and is not {state} code"),
                )
            }
            Some(step) if step.pointer() + step.span.len != arrival.address => {
                let distance = i128::from(arrival.address) - i128::from(hook);
                let near = if distance.abs() < 0x2_0000 {
                    format!(" (hook{distance:+})")
                } else {
                    String::new()
                };
                (
                    Flaw::OtherAddress,
                    format!(
                        "the patch jumps to {:#x}{near}, not to the hook",
                        arrival.address
                    ),
                )
            }
            _ => (
                Flaw::RunsUnpatchedCode,
                format!(
                    "control runs into bytes at {:#x} that are not part of the patch",
                    arrival.address
                ),
            ),
        };
        let missed = miss(cause, arrival.branch(), &text);
        return Err(Box::new(missed.showing("pc", hook, arrival.address)));
    }
    match scene.patched_hook {
        Some(hook) if left_for != hook.end() => Err(miss(
            Flaw::LeavesTheSled,
            last,
            &format!("the hook's sled jumps to {left_for:#x}"),
        )),
        _ => Ok(arrival),
    }
}

fn clobbered(rule: &'static Rule, registers: &[Guarded], run: &Execution) -> Option<Breach> {
    let bits = |state: &Registers, guarded: &Guarded| state[guarded.register] & guarded.mask;
    let changed: Vec<&Guarded> = registers
        .iter()
        .filter(|guarded| bits(run.before, guarded) != bits(run.after, guarded))
        .collect();
    let first = changed.first()?;
    let names: Vec<&str> = changed
        .iter()
        .map(|guarded| guarded.name.as_str())
        .collect();
    Some(Breach {
        violation: rule.broken(Cause::Clobbers(first.name.clone())),
        text: format!("the patch changes {}", names.join(", ")),
        at: None,
        values: changed
            .iter()
            .map(|guarded| {
                (
                    guarded.name.clone(),
                    bits(run.before, guarded),
                    bits(run.after, guarded),
                )
            })
            .collect(),
        register: Some(first.register),
        step: None,
        entrance: None,
    })
}

fn changed(run: &Execution, register: Register) -> Option<(u128, u128)> {
    Some((run.before[register], run.after[register])).filter(|(before, after)| before != after)
}

fn stack_pointer(scene: &Scene, run: &Execution) -> Option<Breach> {
    let sp = scene.case.abi.cpu().stack_pointer();
    let (before, after) = changed(run, sp)?;
    let text = format!(
        "the stack pointer moves by {} bytes",
        after as i128 - before as i128
    );
    Some(
        breach(&STACK_POINTER, Flaw::Moved, None, text)
            .showing("sp", before, after)
            .blaming(Some(sp)),
    )
}

fn return_address(scene: &Scene, run: &Execution) -> Option<Breach> {
    let cpu = scene.case.abi.cpu();
    let found = |name, at| {
        breach(
            &RETURN_ADDRESS,
            Flaw::Changed,
            at,
            format!("the patch changes the {name}"),
        )
    };
    if let Some(link) = cpu.link_register() {
        let (before, after) = changed(run, link)?;
        return Some(
            found("link register", None)
                .showing("link register", before, after)
                .blaming(Some(link)),
        );
    }
    let (before, after) = run.stack_word;
    if before == after {
        return None;
    }
    let writer = run.last_store_to(scene, 0);
    Some(found("return slot", writer).showing("[sp]", before, after))
}

fn landing_pad(scene: &Scene, arrival: &Arrival) -> Option<Breach> {
    let protection = scene.protection()?;
    let branch = scene.bytes(arrival.steps.last()?.span);
    let target = scene.bytes(Span::new(arrival.address, 4));
    let text = match target {
        [] => {
            "the patch's branch needs a landing pad, and no `hook_prologue` says that the hook has one"
        }
        _ => "the hook's first instruction does not accept the patch's branch",
    };
    (!protection.accepts(branch, target)).then(|| {
        breach(
            &LANDING_PAD_HOOK,
            Flaw::Refused,
            arrival.branch(),
            text.into(),
        )
    })
}

fn shadow_stack(scene: &Scene, arrival: &Arrival) -> Option<Breach> {
    let protection = scene.protection()?;
    let destinations = arrival
        .steps
        .iter()
        .skip(1)
        .map(|step| step.span.address)
        .chain([arrival.address]);
    let mut shadow = Vec::new();
    for (step, destination) in arrival.steps.iter().zip(destinations) {
        match protection.shadow_flow(scene.bytes(step.span)) {
            Flow::Call => shadow.push(step.span.end()),
            Flow::Return if shadow.pop() != Some(destination) => {
                return Some(breach(
                    &SHADOW_STACK,
                    Flaw::UnmatchedReturn,
                    Some(step.span.address),
                    format!("ret goes to {destination:#x}, which no call pushed"),
                ));
            }
            Flow::Return | Flow::Other => {}
        }
    }
    None
}

fn toc(scene: &Scene, run: &Execution, arrival: &Arrival) -> Option<Breach> {
    let context = &scene.case.context;
    // The global entry point has yet to compute its own r2.
    if context.hook_local_entry > 0
        && arrival.address == scene.case.hook
        && scene.patched_hook.is_none()
    {
        return None;
    }
    let needed = context
        .hook_toc
        .filter(|toc| u128::from(*toc) != run.after[R2])?;
    let cause = if run.after[R2] == run.before[R2] {
        Flaw::NotSet
    } else {
        Flaw::WrongValue
    };
    Some(
        breach(
            &TOC,
            cause,
            None,
            "the hook runs with another module's TOC pointer".into(),
        )
        .showing("r2", needed, run.after[R2])
        .blaming(Some(R2)),
    )
}

fn global_entry(scene: &Scene, run: &Execution, arrival: &Arrival) -> Option<Breach> {
    let hook = scene.case.hook;
    // Where the hook's start has run, `toc` judges what it computed.
    let needed = scene.case.context.hook_global_entry
        && arrival.address == hook
        && scene.patched_hook.is_none();
    (needed && run.after[R12] != hook.into()).then(|| {
        let text = "the hook's global entry point is reached without its address in r12".into();
        breach(&R12_GLOBAL_ENTRY, Flaw::R12, arrival.branch(), text).showing(
            "r12",
            hook,
            run.after[R12],
        )
    })
}
