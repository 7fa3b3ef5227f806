//! Wrong answers that turn out to be no fault of the table, once it is known how their function ends.

use std::collections::{HashMap, HashSet, VecDeque};

use understudy_model::frames::flow::call_before;
use understudy_model::frames::reference::Code;
use understudy_model::frames::row::{Cfa, Recovered};
use understudy_model::frames::shadow::{Call, SAVED_SLOTS};
use understudy_model::frames::{Registers, oracle, slot};
use understudy_sim::frames::{Exit, Moment, Process};

use crate::frames::map::{Map, Mapped};

/// The most wrong answers at the end of a call that can be excused.
const ANSWERS_MAX: usize = 256;
/// The most calls with wrong answers that are remembered at once.
const CALLS_MAX: usize = 4096;
/// The most helpers between a function that changes a register and the caller that has saved it.
const HELPERS_MAX: usize = 8;
const DIRECT_CALL_LEN_MAX: u64 = 5;

struct WrongAnswer {
    site: usize,
    slots: u32,
    claimed: Recovered,
    /// The stack pointer before the instruction.
    sp: u64,
}

/// A call that is under way, and in which a table has been wrong.
#[derive(Default)]
struct Suspect {
    call: Option<Call>,
    /// The latest last.
    answers: VecDeque<WrongAnswer>,
    /// Each function that has had wrong registers in it, with those.
    functions: Vec<(usize, u32)>,
}

/// The callee-saved registers with which a function has returned changed.
#[derive(Clone, Copy, Default)]
struct Convention {
    /// To a caller that had saved them.
    agreed: u32,
    /// To one that had not.
    lost: u32,
}

#[derive(Default)]
pub struct Excuses {
    /// By the call's sp, or by zero at the bottom of a stack.
    suspects: HashMap<u64, Suspect>,
    /// The sites at which a table has described where its function goes, or at which the stack was another already.
    departing: HashSet<usize>,
    /// By function.
    conventions: HashMap<usize, Convention>,
}

impl Excuses {
    pub fn departs(&self, site: usize) -> bool {
        self.departing.contains(&site)
    }

    /// A bit for each callee-saved register that a function need not keep, since all its callers save it.
    pub fn private_slots(&self, function: usize) -> u32 {
        let convention = self.conventions.get(&function).copied().unwrap_or_default();
        convention.agreed & !convention.lost
    }

    /// Notes a wrong answer.
    #[cold]
    pub fn suspect(
        &mut self,
        moment: &Moment<impl Process>,
        function: usize,
        claimed: &Recovered,
        slots: u32,
    ) {
        let call = moment.shadow.calls().last().copied();
        let key = call.map_or(0, |call| call.sp());
        if self.suspects.len() >= CALLS_MAX && !self.suspects.contains_key(&key) {
            self.suspects.clear();
        }
        let suspect = self.suspects.entry(key).or_default();
        if suspect.call != call {
            *suspect = Suspect {
                call,
                ..Suspect::default()
            };
        }
        if suspect.answers.len() == ANSWERS_MAX {
            suspect.answers.pop_front();
        }
        suspect.answers.push_back(WrongAnswer {
            site: moment.site,
            slots,
            claimed: *claimed,
            sp: moment.registers.sp(),
        });
        match suspect.functions.iter_mut().find(|one| one.0 == function) {
            Some((_, known)) => *known |= slots,
            None => suspect.functions.push((function, slots)),
        }
    }

    /// A call has ended.
    #[inline]
    pub fn leave(
        &mut self,
        call: Option<&Call>,
        exit: Exit,
        now: &Registers,
        map: &Map,
        space: &impl Process,
    ) {
        if self.suspects.is_empty() {
            return;
        }
        let Some(suspect) = self.suspects.remove(&call.map_or(0, Call::sp)) else {
            return;
        };
        if suspect.call.as_ref() != call {
            return;
        }
        match exit {
            Exit::Return => self.note_convention(&suspect, now, Mapped(map, space)),
            Exit::Escape => self.excuse_departure(&suspect, now),
            // The handler has changed the context, and the table rightly reads what it has written.
            Exit::Resumption => {
                for answer in &suspect.answers {
                    if oracle::foreseen_slots(answer.slots, &answer.claimed, now) == answer.slots {
                        self.departing.insert(answer.site);
                    }
                }
            }
        }
    }

    /// A departure begins when the table first gives a value of the destination, or sp has moved there.
    fn excuse_departure(&mut self, suspect: &Suspect, destination: &Registers) {
        let has_begun = |answer: &WrongAnswer| {
            let has_moved = suspect.call.is_some_and(|call| {
                let is_nearer =
                    answer.sp.abs_diff(destination.sp()) < answer.sp.abs_diff(call.sp());
                is_nearer || answer.sp > call.sp()
            });
            has_moved || oracle::foreseen_slots(answer.slots, &answer.claimed, destination) != 0
        };
        let departure = suspect.answers.iter().skip_while(|one| !has_begun(one));
        self.departing.extend(departure.map(|answer| answer.site));
    }

    fn note_convention(&mut self, suspect: &Suspect, now: &Registers, code: Mapped<impl Process>) {
        let Some(call) = suspect.call else {
            return;
        };
        let is_changed = |slot: &usize| now.slots[*slot] != call.0[*slot];
        let changed: u32 = slot::SAVED.filter(is_changed).map(|slot| 1 << slot).sum();
        let wrong = suspect.functions.iter().fold(0, |all, one| all | one.1);
        if changed & wrong == 0 {
            return;
        }
        let saved = saved_by_callers(changed & wrong, now, &code);
        for (function, slots) in &suspect.functions {
            let convention = self.conventions.entry(*function).or_default();
            convention.agreed |= changed & slots & saved;
            convention.lost |= changed & slots & !saved;
        }
    }
}

/// Those of some registers that the tables of the callers do without, for a call that has just returned.
fn saved_by_callers(wanted: u32, now: &Registers, code: &Mapped<impl Process>) -> u32 {
    let Mapped(map, space) = *code;
    let file_of = |pc: u64| map.find(space.listed(pc.wrapping_sub(1)));
    let mut registers = now.clone();
    let mut saved = 0;
    for _ in 0..=HELPERS_MAX {
        let Some((binary, at)) = file_of(registers.pc) else {
            break;
        };
        let Some(row) = code.row(registers.pc.wrapping_sub(1)) else {
            break;
        };
        if binary.is_go(at) {
            return SAVED_SLOTS;
        }
        let mut own: u32 = row.places.iter().map(|(slot, _)| 1 << slot).sum();
        if let Cfa::Offset(base, _) = row.cfa
            && slot::SAVED.contains(&base)
            && (wanted & !saved) >> base & 1 == 1
        {
            // The caller finds its frame through that register, and so is lost without it.
            own &= !(1 << base);
            return saved | own;
        }
        saved |= own;
        if wanted & !saved == 0 {
            break;
        }
        let caller = row.apply(&registers, space);
        let Some(pc) = caller.get(slot::LINK) else {
            break;
        };
        // Only a helper that its own file calls by name can share the convention. `main` and a callback keep the ABI.
        let address = now.arch.code_address(pc);
        let call = call_before(now.arch, pc, code.before(address, DIRECT_CALL_LEN_MAX));
        let is_helper = call.is_some_and(|call| call.target.is_some())
            && file_of(address).is_some_and(|(other, _)| std::ptr::eq(binary, other));
        if !is_helper {
            break;
        }
        registers.slots[..slot::SCRATCH].copy_from_slice(&caller.call.0);
        registers.pc = address;
    }
    saved
}
