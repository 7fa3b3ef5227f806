//! Judges a patch by what was written, and by what happened when it ran.

use super::isa::Flow;
use super::rules::*;
use super::scene::{R2, R12, sled};
use super::{Cause, Flaw};
use super::{Entry, Guarded, Scene, library};
use crate::cpu::{Register, Registers, Span, Stop};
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
    /// The word at the entry's stack pointer, before and after.
    pub top_of_stack: (u64, u64),
    /// The instructions that ran.
    pub steps: &'a [Span],
    /// What was stored to, each with the address of its instruction.
    pub stores: &'a [(u64, Span)],
    /// Why it stopped.
    pub stop: Stop,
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
    let written = Span::merged(
        scene
            .patch
            .writes()
            .iter()
            .map(|write| write.span())
            .filter(|span| !sled(case).covers(*span)),
    );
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
        Err(miss) => return vec![miss],
    };
    let convention = scene.case.abi.convention();
    [
        clobbered(&ARGUMENT_CLOBBER, &convention.arguments, run),
        clobbered(&CALLEE_SAVED_CLOBBER, &convention.callee_saved, run),
        stack_pointer(scene, run),
        return_address(scene, run),
        caller_stack_write(scene, run),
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
    steps: &'a [Span],
}

impl Arrival<'_> {
    fn branch(&self) -> Option<u64> {
        self.steps.last().map(|step| step.address)
    }
}

fn arrival<'a>(scene: &Scene, run: &Execution<'a>) -> Result<Arrival<'a>, Breach> {
    let case = scene.case;
    let last = run.steps.last().map(|step| step.address);
    let caller = match run.entry.address - case.site {
        0 => String::new(),
        offset => format!("from the local entry point at function+{offset}, "),
    };
    let miss = |cause, at, text: &str| breach(&WRONG_TARGET, cause, at, format!("{caller}{text}"));
    let left_for = match run.stop {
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
    let in_hook = scene.patched_hook.and_then(|hook| {
        run.steps
            .iter()
            .position(|step| hook.contains(step.address))
    });
    let arrival = match in_hook {
        Some(first) => Arrival {
            address: run.steps[first].address,
            steps: &run.steps[..first],
        },
        None => Arrival {
            address: left_for,
            steps: run.steps,
        },
    };
    if arrival.address != case.hook && arrival.address != case.hook + case.context.hook_local_entry
    {
        let (cause, text) = match arrival.steps.last() {
            Some(step) if step.end() != arrival.address => {
                let distance = i128::from(arrival.address) - i128::from(case.hook);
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
        return Err(miss(cause, arrival.branch(), &text).showing("pc", case.hook, arrival.address));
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
    let (before, after) = Some(run.top_of_stack).filter(|(before, after)| before != after)?;
    let slot = Span::new(run.before[cpu.stack_pointer()] as u64, cpu.word_size());
    let writer = run
        .stores
        .iter()
        .rfind(|(_, store)| store.overlaps(slot))
        .map(|(at, _)| *at);
    Some(found("return slot", writer).showing("[sp]", before, after))
}

fn caller_stack_write(scene: &Scene, run: &Execution) -> Option<Breach> {
    let cpu = scene.case.abi.cpu();
    let sp = run.before[cpu.stack_pointer()] as u64;
    let return_slot = if cpu.link_register().is_none() {
        cpu.word_size()
    } else {
        0
    };
    let (at, store) = run
        .stores
        .iter()
        .find(|(_, store)| store.end() > sp + return_slot)?;
    let text = format!(
        "{} bytes are stored at sp{:+}, in the caller's frame",
        store.len,
        store.address.wrapping_sub(sp) as i64
    );
    Some(breach(&CALLER_STACK_WRITE, Flaw::AboveSp, Some(*at), text))
}

fn landing_pad(scene: &Scene, arrival: &Arrival) -> Option<Breach> {
    let protection = scene.protection()?;
    let branch = scene.bytes(*arrival.steps.last()?);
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
        .map(|step| step.address)
        .chain([arrival.address]);
    let mut shadow = Vec::new();
    for (step, destination) in arrival.steps.iter().zip(destinations) {
        match protection.shadow_flow(scene.bytes(*step)) {
            Flow::Call => shadow.push(step.end()),
            Flow::Return if shadow.pop() != Some(destination) => {
                return Some(breach(
                    &SHADOW_STACK,
                    Flaw::UnmatchedReturn,
                    Some(step.address),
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

/// How a call ended, as far as its caller or the hook can tell.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ending {
    /// Where control went, or what kept it from going on.
    pub stop: Stop,
    /// The stack pointer, and every register that the ABI names.
    values: Vec<u128>,
}

impl Ending {
    /// Takes what matters from the registers. They mean nothing after a fault.
    pub fn new(scene: &Scene, stop: Stop, registers: &Registers) -> Self {
        let values = Self::named(scene).map(|(_, register, mask)| registers[register] & mask);
        Self {
            stop,
            values: if matches!(stop, Stop::Left(_)) {
                values.collect()
            } else {
                Vec::new()
            },
        }
    }

    fn named(scene: &Scene) -> impl Iterator<Item = (&'static str, Register, u128)> + use<> {
        let convention = scene.case.abi.convention();
        let guarded = convention.arguments.iter().chain(&convention.callee_saved);
        [("sp", convention.cpu.stack_pointer(), u128::MAX)]
            .into_iter()
            .chain(guarded.map(|one| (one.name.as_str(), one.register, one.mask)))
    }

    /// Whether control went to an entry point of the hook, or to the end of its sled.
    pub fn reaches_hook(&self, scene: &Scene) -> bool {
        let context = &scene.case.context;
        let offsets = [
            0,
            context.hook_local_entry,
            context.hook_local_entry + context.hook_sled,
        ];
        offsets
            .iter()
            .any(|offset| self.stop == Stop::Left(scene.case.hook.wrapping_add(*offset)))
    }

    /// A breach whose text goes on to say how this differs from the nearest of the right endings.
    pub fn blame(&self, scene: &Scene, right: &[Self], mut breach: Breach) -> Breach {
        let text = match (
            self.stop,
            right.iter().find(|right| right.stop == self.stop),
        ) {
            (Stop::Left(_), Some(right)) => {
                let pairs = Self::named(scene).zip(right.values.iter().zip(&self.values));
                let wrong = pairs.filter(|(_, (right, actual))| right != actual);
                breach.values = wrong
                    .map(|((name, ..), (right, actual))| (name.to_owned(), *right, *actual))
                    .collect();
                format!(
                    "ends with a wrong {}",
                    Vec::from_iter(breach.values.iter().map(|(name, ..)| name.as_str())).join(", ")
                )
            }
            (_, None) if self.reaches_hook(scene) => "reaches the hook".to_owned(),
            (Stop::Left(address), None) => format!("goes to {address:#x}"),
            (Stop::BadAccess(address), _) => format!("faults on the page at {address:#x}"),
            (Stop::Endless, _) => "never gets out".to_owned(),
            _ => "meets an invalid instruction".to_owned(),
        };
        Breach {
            text: format!("{} {text}", breach.text),
            ..breach
        }
    }
}
