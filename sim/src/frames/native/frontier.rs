//! Where an instruction may lead. Each such place that has not run gets a breakpoint, so that code is checked however
//! late it is reached. Only bytes that are known or very likely to be an instruction get one.

use std::collections::{HashMap, HashSet};

use iced_x86::{Code, Mnemonic, Register};
use understudy_model::cpu::Span;
use understudy_model::frames::{Memory, slot};

use super::coverage::Coverage;
use super::cpu::Cpu;
use super::instruction::{self, Kind};
use crate::frames::{Guide, Process};

/// How many instructions of a callee are searched for a use of its return address.
const CALLEE_LOOK_AHEAD: usize = 32;
const TABLE_LEN_MAX: u64 = 4096;
/// How much longer an indirect branch stops threads once it has led somewhere unforeseen.
const EXTRA_VISITS: u32 = 1000;
/// The most of those in a run.
const EXTRA_VISITS_MAX: u32 = 60_000;
const ENDLESS_CALLS: [i64; 3] = [libc::SYS_exit, libc::SYS_exit_group, libc::SYS_rt_sigreturn];

#[derive(Default)]
pub struct Frontier {
    /// By function: where its instructions start.
    starts: HashMap<u64, HashSet<u64>>,
    /// By function: the targets in each table whose address it has.
    tables: HashMap<u64, Vec<Vec<u64>>>,
    /// The indirect jumps whose table has been found.
    solved: HashSet<usize>,
    extra_visits: u32,
}

/// A thread before an instruction.
pub struct Position<'a, P> {
    pub site: usize,
    pub cpu: &'a Cpu,
    pub view: &'a P,
}

impl Frontier {
    /// Wants the places that a site leads to without the thread being followed there.
    pub fn extend(&mut self, at: &Position<impl Process>, coverage: &mut Coverage) {
        let step = &coverage.steps[at.site];
        let (next, target) = (
            step.instruction.next_ip(),
            instruction::target(&step.instruction),
        );
        let (kind, function) = (step.kind, step.function);
        let is_endless = step.instruction.mnemonic() == Mnemonic::Syscall
            && ENDLESS_CALLS.contains(&(at.cpu.0.rax as i64));
        let may_go_on = match kind {
            Kind::Conditional => true,
            Kind::Kernel => !is_endless,
            Kind::Call => {
                function.contains(next)
                    && !target
                        .is_some_and(|callee| takes_return_address(callee, function, coverage))
            }
            _ => false,
        };
        if kind == Kind::Conditional
            && let Some(text) = coverage.files.text_mut(next)
            && let Some(skipped) = text.decode(next)
            && target.is_some_and(|target| next < target && target < skipped.next_ip())
        {
            // The target can have no breakpoint, so the one after it stands in.
            text.protect(&skipped);
            coverage.add_edge(at.site, skipped.next_ip());
        }
        if may_go_on && coverage.is_plausible(next) {
            coverage.add_edge(at.site, next);
        }
        if kind != Kind::Call
            && let Some(target) = target
        {
            coverage.add_edge(at.site, target);
        }
    }

    /// An indirect jump or call is about to go to a listed address.
    pub fn branch(
        &mut self,
        at: &Position<impl Process>,
        target: u64,
        coverage: &mut Coverage,
        guide: &impl Guide,
    ) {
        let Some(text) = coverage.files.text(target) else {
            return;
        };
        let is_entry = guide.function(target).address == target && guide.row(target).is_some();
        let is_foreseen = is_entry || text.is_wanted(target) || coverage.site_at(target).is_some();
        let is_jump = coverage.steps[at.site].kind == Kind::IndirectJump;
        let is_first = coverage.steps[at.site].visits == 1;
        if is_foreseen && !is_first {
            return;
        }
        let own = coverage.steps[at.site].function;
        let is_near = text.span.contains(own.address);
        if is_jump && is_near && !self.solved.contains(&at.site) {
            for table in self.tables_with(target, at, coverage, guide) {
                self.solved.insert(at.site);
                for entry in table {
                    if coverage.is_plausible(entry) {
                        coverage.add_edge(at.site, entry);
                    }
                }
            }
            if self.solved.contains(&at.site) {
                return;
            }
        }
        let is_computed = is_jump && own.contains(target);
        let step = &mut coverage.steps[at.site];
        if (!is_foreseen || is_computed) && step.visits_max > 0 {
            let more = (step.visits + EXTRA_VISITS).saturating_sub(step.visits_max);
            let more = more.min(EXTRA_VISITS_MAX - self.extra_visits);
            step.visits_max += more;
            self.extra_visits += more;
        }
    }

    /// The tables that have a jump's present target, among those that its function or its registers point to.
    fn tables_with(
        &mut self,
        target: u64,
        at: &Position<impl Process>,
        coverage: &Coverage,
        guide: &impl Guide,
    ) -> Vec<Vec<u64>> {
        let step = &coverage.steps[at.site];
        let (Some(text), function) = (coverage.files.text(target), step.function) else {
            return Vec::new();
        };
        // A pointer in a fixed place, as in a PLT, leads to a function.
        if step.instruction.is_ip_rel_memory_operand() {
            return Vec::new();
        }
        let shift = step.instruction.ip().wrapping_sub(at.cpu.0.rip);
        let mut is_instruction = |address: u64| {
            let around = guide.function(address);
            let sweep = || text.sweep(around).map(|one| one.ip()).collect();
            text.span.contains(address)
                && (around.address == address
                    || self
                        .starts
                        .entry(around.address)
                        .or_insert_with(sweep)
                        .contains(&address))
        };
        let mut read = |start: u64, end: u64| {
            [4, 8].map(|len| read_table(start..end, len, shift, at.view, &mut is_instruction))
        };
        let own = self.tables.entry(function.address).or_insert_with(|| {
            let references = text
                .sweep(function)
                .filter_map(|one| instruction::reference(&one, text.bias));
            let mut starts = Vec::from_iter(references.map(|listed| listed.wrapping_sub(shift)));
            starts.sort_unstable();
            starts.dedup();
            let ends = starts.iter().skip(1).chain(&[u64::MAX]);
            let tables = starts
                .iter()
                .zip(ends)
                .flat_map(|(start, end)| read(*start, *end));
            tables.filter(|table| table.len() > 1).collect()
        });
        let has_target = |table: &Vec<u64>| table.len() > 1 && table.contains(&target);
        let mut found = Vec::from_iter(own.iter().filter(|table| has_target(table)).cloned());
        // Any other table with a function's start is one of pointers to functions, which are wanted already.
        if found.is_empty() && guide.function(target).address != target {
            let registers = at.cpu.registers();
            let values = (0..slot::COUNT)
                .filter(|one| *one != slot::SP)
                .map(|one| registers.slots[one]);
            let starts = values.chain(at.cpu.operand_address(&step.instruction, false));
            let tables = starts
                .filter(|start| *start != 0)
                .flat_map(|start| read(start, u64::MAX));
            found.extend(tables.filter(has_target));
        }
        found
    }
}

/// The listed targets in a table of offsets from its start, or of addresses, up to the first that is no instruction.
fn read_table(
    place: std::ops::Range<u64>,
    entry_len: u64,
    shift: u64,
    memory: &impl Memory,
    is_instruction: &mut impl FnMut(u64) -> bool,
) -> Vec<u64> {
    let mut targets = Vec::new();
    for address in place
        .clone()
        .step_by(entry_len as usize)
        .take(TABLE_LEN_MAX as usize)
    {
        let target = match memory.number(address, entry_len) {
            None | Some(0) => break,
            Some(offset) if entry_len == 4 => {
                place.start.wrapping_add_signed((offset as i32).into())
            }
            Some(address) => address,
        };
        if !is_instruction(target.wrapping_add(shift)) {
            break;
        }
        targets.push(target.wrapping_add(shift));
    }
    targets
}

/// Whether a callee drops or changes its return address, so that data may follow the call. For a call within a
/// function, to read it is enough.
fn takes_return_address(callee: u64, caller: Span, coverage: &mut Coverage) -> bool {
    let Some(text) = coverage.files.text(callee) else {
        return false;
    };
    let is_local = caller.contains(callee) && caller.address != callee;
    // How far the return address is above sp.
    let mut depth = 0;
    for one in text
        .sweep(Span::new(callee, text.span.end() - callee))
        .take(CALLEE_LOOK_AHEAD)
    {
        if !matches!(instruction::kind(&one), Kind::Straight | Kind::Conditional) {
            break;
        }
        let names_it = one.memory_base() == Register::RSP
            && one.memory_index() == Register::None
            && one.memory_displacement64() as i64 == depth
            && one.mnemonic() != Mnemonic::Lea;
        if names_it && (is_local || instruction::writes_operand(&one, &mut coverage.factory)) {
            return true;
        }
        depth -= match one.code() {
            _ if one.op0_register() != Register::RSP => one.stack_pointer_increment().into(),
            Code::Add_rm64_imm8 | Code::Add_rm64_imm32 => one.immediate(1) as i64,
            Code::Sub_rm64_imm8 | Code::Sub_rm64_imm32 => -(one.immediate(1) as i64),
            _ => break,
        };
        if depth < 0 {
            return true;
        }
    }
    false
}
