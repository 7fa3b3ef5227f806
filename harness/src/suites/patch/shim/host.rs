//! Puts a case into the process that holds a shim, and says what the shim has made of it.

use understudy_model::cpu::{Cpu, Span};
use understudy_model::patch::live::STEPS_MAX;
use understudy_model::patch::{Case, Patch, Step, Task, WRITE_LEN_MAX, WRITES_MAX, Write};
use understudy_sim::cpu;
use understudy_sim::cpu::linux::{Conditions, Ending, Purpose, Resident};

use super::answer::{Code, add_unseen_lock, drop_balanced_locks};
use super::mailbox::{self, Reply};
use super::memory::{self, PAGE};
use crate::engine::Response;
use crate::error::{Error, Result};
use crate::patch::generate;
use crate::setup::shim::Files;

/// Instructions after which a shim is taken to hang. Most need a few thousand, and a search for free memory millions.
const BUDGET: u64 = 50_000_000;
/// A cheaper start is part of every case.
const WARM_UP_COST_MIN: u64 = 200_000;
/// What `/proc/self/maps` calls the code of a case.
const LIBRARY_NAME: &str = "/usr/lib/libhooked.so";
/// A trampoline may end in zeros, which new memory holds already.
const TRAMPOLINE_MARGIN: u64 = 16;

pub struct Host {
    resident: Resident,
    cpu: Cpu,
    /// What it said when it had loaded the shim.
    ready: Reply,
    /// The code of the shim and of its libraries.
    own_code: Vec<Span>,
}

impl Host {
    pub fn start(files: &Files, cpu: Cpu) -> Result<Self> {
        let started =
            Resident::start(&files.launch(), Purpose::Patching).map_err(Error::caused_by)?;
        let resident =
            started.map_err(|cause| Error::not_ready(format!("it cannot be loaded: {cause}")))?;
        let ready = read_reply(&resident, cpu)
            .ok()
            .filter(|reply| reply.has_returned)
            .ok_or_else(|| Error::not_ready("it cannot be loaded: it exits with status 0"))?;
        let code = resident
            .mappings()
            .into_iter()
            .filter(|(_, is_code)| *is_code);
        let host = Self {
            own_code: code.map(|(span, _)| span).collect(),
            resident,
            cpu,
            ready,
        };
        host.warm_up(&generate::plain_function(cpu))
            .map_err(Error::caused_by)
    }

    pub fn is_worn(&self) -> bool {
        self.resident.is_worn()
    }

    pub fn patch(&mut self, case: &Case) -> Result<Response<Patch>> {
        match self.attempt(case).map_err(Error::caused_by)? {
            Ok(response) => Ok(response),
            Err(lack) => Err(Error::not_ready(format!(
                "the emulator lacks {lack}, which the shim needs"
            ))),
        }
    }

    /// The inner error is what the emulator lacks.
    fn attempt(&mut self, case: &Case) -> Result<Result<Response<Patch>, String>, cpu::Error> {
        self.resident.reset()?;
        let mapped = memory::mapped(case);
        if let Some(reason) = self.obstacle(case, &mapped) {
            return Ok(Ok(Response::Skipped(reason.into())));
        }
        let watched = memory::watched(case);
        let mut code = self.prepare(case, &mapped, &watched)?;
        let ending = self.resident.resume(BUDGET)?;
        let reply = read_reply(&self.resident, self.cpu)?;
        let mut steps = code.steps(case, self.resident.take_operations(), self.ready.journal);
        drop_balanced_locks(&mut steps);

        let is_second_call_blocked = ending == Ending::Blocked && steps.contains(&Step::Succeeds);
        if is_second_call_blocked {
            add_unseen_lock(&mut steps);
            steps.push(Step::Fails);
        } else if ending != Ending::Exited(0) || !reply.has_returned {
            return Ok(self.failure(ending, &reply));
        }
        if case.context.live.is_none() && reply.status != 0 {
            return Ok(Ok(Response::Refused(format!("error {}", reply.status))));
        }
        // Pages that it has unmapped are as good as emptied.
        let now = |span: &Span| {
            self.resident
                .read(*span)
                .unwrap_or_else(|_| vec![0; span.len as usize])
        };
        let unrecorded = code.differences(&Vec::from_iter(watched.iter().map(now)));
        if case.context.live.is_some() && !unrecorded.is_empty() {
            let reason = "it changes code without storing to it, so its steps are not known";
            return Ok(Ok(Response::Skipped(reason.into())));
        }
        steps.extend(unrecorded);
        Ok(Ok(self.answer(
            case,
            steps,
            &reply,
            is_second_call_blocked,
        )?))
    }

    /// Why it cannot be given a case.
    fn obstacle(&self, case: &Case, mapped: &[Span]) -> Option<&'static str> {
        let own = Purpose::Patching.own_memory(self.cpu);
        let is_taken = |span: &Span| span.overlaps(own) || !self.resident.is_free(*span);
        match case.context.live {
            Some(Task::Restore) if !self.ready.can_unhook => Some("it has no `understudy_unhook`"),
            Some(Task::UnknownSymbol) if !self.ready.can_hook_symbols => {
                Some("it patches only by address")
            }
            _ if mapped.iter().any(is_taken) => Some("the patcher itself is at that address"),
            _ => None,
        }
    }

    fn prepare(
        &mut self,
        case: &Case,
        mapped: &[Span],
        watched: &[Span],
    ) -> Result<Code, cpu::Error> {
        for span in mapped {
            self.resident.map_code(*span, LIBRARY_NAME);
        }
        // The oracle says more of a store to a protected page than a crash would.
        let conditions = Conditions {
            failing_protect: case.context.live.and_then(Task::failing_protect),
            are_always_writable: case.context.live.is_some(),
        };
        let journal = Span::new(self.ready.journal, 1);
        self.resident
            .record(&[watched, &[journal]].concat(), conditions)?;
        let contents = memory::contents(case);
        for part in &contents {
            if mapped.iter().any(|span| span.covers(part.span())) {
                self.resident.write(part.address, &part.bytes)?;
            }
        }
        self.resident
            .write(self.resident.mailbox(), &mailbox::request(case))?;
        Ok(Code::new(watched, &contents))
    }

    fn failure(&self, ending: Ending, reply: &Reply) -> Result<Response<Patch>, String> {
        let output = self.resident.output();
        Ok(match ending {
            Ending::Unsupported(what) => return Err(what),
            Ending::Invalid if !self.resident.has_trapped() => {
                return Err(format!("an instruction near {}", self.resident.place()));
            }
            // Rust, C++ and the loader end like this, by design.
            Ending::Signalled(libc::SIGABRT) | Ending::Exited(1..) if reply.has_run_out => {
                Response::Refused("it aborts for want of memory".into())
            }
            Ending::Fault(page) => Response::Faulted {
                page,
                place: Some(self.resident.place()),
            },
            Ending::Budget => {
                Response::Hung(format!("it has not returned after {BUDGET} instructions"))
            }
            Ending::Blocked => Response::Hung(ending.to_string()),
            _ if output.trim().is_empty() => Response::Crashed(ending.to_string()),
            _ => Response::Crashed(format!("{ending}: {}", output.trim())),
        })
    }

    fn answer(
        &mut self,
        case: &Case,
        mut steps: Vec<Step>,
        reply: &Reply,
        is_blocked: bool,
    ) -> Result<Response<Patch>, cpu::Error> {
        let [code, data] = self.resident.changes();
        let allocated = self.blocks(case, code)?;
        let data = self.blocks(case, data)?;
        let own_data = self.own_data();
        let mut patch = Patch::default();
        if case.context.live.is_some() {
            if steps.len() > STEPS_MAX {
                return Ok(Response::Skipped(format!(
                    "it takes more than {STEPS_MAX} steps"
                )));
            }
            if !is_blocked && self.blocks_next_caller(case)? {
                add_unseen_lock(&mut steps);
            }
            patch = Patch::by_steps(steps);
        } else {
            for write in Patch::by_steps(steps).writes() {
                patch = patch.and(write.address, write.bytes.clone());
            }
        }
        if patch.writes().len() > WRITES_MAX {
            return Ok(Response::Crashed("it writes all over memory".into()));
        }
        for block in allocated {
            patch = patch.allocating(block.address, block.bytes);
        }
        if reply.original != 0 {
            patch = patch.with_original(reply.original);
        }
        Ok(Response::Answer(
            patch
                .with_data(data)
                .made_in(self.own_code.clone(), own_data),
        ))
    }

    /// The contents of some changed memory, but for what the case has put there.
    fn blocks(&self, case: &Case, mut changed: Vec<Span>) -> Result<Vec<Write>, cpu::Error> {
        let widen = |span: Span| {
            let start = (span.address - TRAMPOLINE_MARGIN).max(span.address / PAGE * PAGE);
            let end = (span.end() + TRAMPOLINE_MARGIN).min(span.end().next_multiple_of(PAGE));
            Span::new(start, end - start)
        };
        let neighbours = case
            .context
            .library
            .iter()
            .flat_map(|around| &around.neighbours);
        changed.retain(|span| !neighbours.clone().any(|given| given.span().overlaps(*span)));
        let mut blocks = Vec::new();
        for span in Span::merged(changed.into_iter().map(widen)) {
            let kept = Span::new(span.address, span.len.min(WRITE_LEN_MAX as u64));
            blocks.push(Write::new(kept.address, self.resident.read(kept)?));
        }
        Ok(blocks)
    }

    fn own_data(&self) -> Vec<Span> {
        let mappings = self.resident.mappings().into_iter();
        mappings
            .filter(|(_, is_code)| !is_code)
            .map(|(span, _)| span)
            .collect()
    }

    /// Has it patch a function that is in no case, and leaves that mapped.
    fn patch_spare(&mut self, like: &Case, number: u64) -> Result<Ending, cpu::Error> {
        let spare = memory::spare(like, number);
        for address in [spare.site, spare.hook] {
            self.resident
                .map_code(Span::new(address - PAGE, 3 * PAGE), LIBRARY_NAME);
        }
        for part in memory::contents(&spare) {
            self.resident.write(part.address, &part.bytes)?;
        }
        self.resident
            .write(self.resident.mailbox(), &mailbox::request(&spare))?;
        self.resident.resume(BUDGET)
    }

    /// This shows a lock of any kind that a task has left held.
    fn blocks_next_caller(&mut self, case: &Case) -> Result<bool, cpu::Error> {
        Ok(matches!(
            self.patch_spare(case, 2)?,
            Ending::Blocked | Ending::Budget
        ))
    }

    /// A library that builds large tables when it is first used would do so in every case. If the first of two
    /// hooks costs far more than the second, cases start after both.
    fn warm_up(mut self, like: &Case) -> Result<Self, cpu::Error> {
        let mut costs = [0; 2];
        for (number, cost) in (0..).zip(&mut costs) {
            if self.patch_spare(like, number)? != Ending::Exited(0) {
                return Ok(self);
            }
            *cost = BUDGET - self.resident.budget_left();
        }
        if costs[0] > WARM_UP_COST_MIN.max(4 * costs[1]) {
            self.resident = self.resident.settle()?;
        }
        Ok(self)
    }
}

fn read_reply(resident: &Resident, cpu: Cpu) -> Result<Reply, cpu::Error> {
    let bytes = resident.read(Reply::place(resident.mailbox()))?;
    Ok(Reply::parse(&bytes, cpu.byte_order()))
}
