//! What is known of the code that has run, in whichever process, and which of it must still stop a thread.

use std::ops::ControlFlow::{self, Continue};
use std::rc::Rc;

use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic};
use rustc_hash::{FxHashMap, FxHashSet};
use understudy_model::cpu::Span;
use understudy_model::frames::flow::Flow;
use understudy_model::frames::row::Row;
use understudy_model::frames::shadow::{Call, Frame};

use super::files::Files;
use super::instruction::{self, Kind};
use crate::frames::{Guide, Process, Site};

/// How often an instruction is judged before it runs free.
const VISITS: u32 = 3;
/// Those that come after so many others are judged once, which bounds the time that repeats take.
const REPEATED_SITES_MAX: usize = 100_000;
/// The most branches to one address that are remembered.
const SOURCES_MAX: usize = 16;
/// How much of a function is searched for references before it runs. Stripped assembly has no end of its own.
const SWEEP_LEN_MAX: u64 = 32 << 10;
/// How often threads stop at one return address for the sake of calls in which a table was wrong.
const RETURN_VISITS_MAX: u32 = 200;

/// How far the caller's sp has been above sp.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    Unknown,
    Always(u64),
    Varies,
}

/// What a native run keeps beside a site.
pub struct Step {
    pub instruction: Instruction,
    pub kind: Kind,
    pub row: Option<Rc<Row>>,
    pub function: Span,
    /// Whether its row has the same answer after it as before it.
    pub is_quiet: bool,
    pub visits: u32,
    /// It runs free after so many.
    pub visits_max: u32,
    /// Whether its row has been held against a caller's state.
    pub is_tried: bool,
    /// A bit for each slot that the row has got wrong.
    pub wrong: u32,
    pub depth: Depth,
}

/// The calls in which a table has been wrong, and which return to one address.
#[derive(Default)]
struct Suspects {
    calls: Vec<(Call, Frame)>,
    visits: u32,
}

pub struct Coverage {
    pub files: Files,
    pub sites: Vec<Site>,
    /// By site.
    pub steps: Vec<Step>,
    /// Where signal handlers return to. These never get a breakpoint.
    pub restorers: FxHashSet<u64>,
    pub factory: InstructionInfoFactory,
    by_address: FxHashMap<u64, usize>,
    /// For an address, the sites that lead there and leave their frame as it is.
    sources: FxHashMap<u64, Vec<usize>>,
    suspects: FxHashMap<u64, Suspects>,
    /// The functions whose references are known.
    swept: FxHashSet<u64>,
}

impl Coverage {
    pub fn new() -> Self {
        Self {
            files: Files::default(),
            sites: Vec::new(),
            steps: Vec::new(),
            restorers: FxHashSet::default(),
            factory: InstructionInfoFactory::new(),
            by_address: FxHashMap::default(),
            sources: FxHashMap::default(),
            suspects: FxHashMap::default(),
            swept: FxHashSet::default(),
        }
    }

    pub fn site_at(&self, address: u64) -> Option<usize> {
        self.by_address.get(&address).copied()
    }

    /// The site of an instruction that is about to run. There is none if it cannot be decoded.
    pub fn meet(
        &mut self,
        address: u64,
        previous: Option<usize>,
        view: &impl Process,
        guide: &mut impl Guide,
    ) -> ControlFlow<(), Option<usize>> {
        if let Some(known) = self.site_at(address) {
            return Continue(Some(known));
        }
        let Some(instruction) = self
            .files
            .text(address)
            .and_then(|text| text.decode(address))
        else {
            return Continue(None);
        };
        let kind = instruction::kind(&instruction);
        let flow = match kind {
            Kind::Call => Flow::Call,
            Kind::Return => Flow::Return,
            Kind::IndirectJump => Flow::Indirect,
            _ => Flow::Plain,
        };
        let mut site = Site::new(Span::new(address, instruction.len() as u64), false, flow);
        let previous = previous.or(self.sources(address).first().copied());
        site.interest = guide.meet(&site, previous, view)?;
        let (row, function) = (guide.row(address), guide.function(address));
        let is_watched = site.interest.is_watched;
        self.note_references(&instruction, is_watched.then_some(function));
        self.steps.push(Step {
            instruction,
            kind,
            is_quiet: kind == Kind::Straight
                && instruction::is_quiet(&instruction, row.as_deref(), &mut self.factory),
            visits: 0,
            visits_max: match row {
                _ if !is_watched => 0,
                // Where there is no row, a second look shows nothing new.
                None => 1,
                Some(_) if self.sites.len() >= REPEATED_SITES_MAX => 1,
                Some(_) => VISITS,
            },
            row,
            function,
            is_tried: false,
            wrong: 0,
            depth: Depth::Unknown,
        });
        self.by_address.insert(address, self.sites.len());
        self.sites.push(site);
        Continue(Some(self.sites.len() - 1))
    }

    /// Keeps breakpoints from what an instruction takes for data, and the rest of its function too.
    fn note_references(&mut self, instruction: &Instruction, function: Option<Span>) {
        let Some(text) = self.files.text_mut(instruction.ip()) else {
            return;
        };
        text.note_run(instruction.ip());
        text.protect(instruction);
        if let Some(address) = instruction::reference(instruction, text.bias) {
            if instruction.is_ip_rel_memory_operand() && instruction.mnemonic() != Mnemonic::Lea {
                text.note_data(address);
            } else {
                text.note_reference(address);
            }
        }
        if let Some(function) = function
            && self.swept.insert(function.address)
        {
            let sweep = text.sweep(Span::new(function.address, function.len.min(SWEEP_LEN_MAX)));
            let references = sweep.filter_map(|one| instruction::reference(&one, text.bias));
            for address in Vec::from_iter(references) {
                text.note_reference(address);
            }
        }
    }

    /// Whether a thread should still stop at an address.
    pub fn is_due(&self, address: u64) -> bool {
        let has_visits = |site: usize| self.steps[site].visits < self.steps[site].visits_max;
        let has_suspects = |suspects: &Suspects| !suspects.calls.is_empty();
        !self.restorers.contains(&address)
            && (self.site_at(address).is_none_or(has_visits)
                || self.suspects.get(&address).is_some_and(has_suspects))
    }

    /// Has an instruction get a breakpoint if it is due, and none otherwise.
    pub fn update(&mut self, address: u64) {
        let is_due = self.is_due(address);
        if let Some(text) = self.files.text_mut(address) {
            text.set_wanted(address, is_due);
        }
    }

    /// Lets an instruction run free from now on.
    pub fn retire(&mut self, address: u64) {
        if let Some(site) = self.site_at(address) {
            self.steps[site].visits_max = 0;
        }
        if let Some(suspects) = self.suspects.get_mut(&address) {
            suspects.calls.clear();
        }
        if let Some(text) = self.files.text_mut(address) {
            text.set_wanted(address, false);
        }
    }

    pub fn sources(&self, address: u64) -> &[usize] {
        self.sources.get(&address).map_or(&[], Vec::as_slice)
    }

    /// A site may lead to an instruction, and would leave its frame as it is.
    pub fn add_edge(&mut self, from: usize, to: u64) {
        if !self.is_due(to) {
            return;
        }
        let sources = self.sources.entry(to).or_default();
        if sources.len() < SOURCES_MAX && !sources.contains(&from) {
            sources.push(from);
        }
        self.update(to);
    }

    /// Whether an address that no branch names may be given a breakpoint.
    pub fn is_plausible(&self, address: u64) -> bool {
        let text = self.files.text(address);
        text.is_some_and(|text| text.is_plausible(address))
    }

    /// Keeps a call in which a table has been wrong, and has its return stop the thread.
    pub fn suspect(&mut self, return_address: u64, call: Call, frame: Frame) {
        let suspects = self.suspects.entry(return_address).or_default();
        if suspects.visits < RETURN_VISITS_MAX {
            suspects.calls.retain(|(other, _)| other.sp() != call.sp());
            suspects.calls.push((call, frame));
            self.update(return_address);
        }
    }

    /// The suspect call that returns to an address with this sp.
    pub fn suspect_call(&self, return_address: u64, sp: u64) -> Option<(Call, Frame)> {
        let calls = &self.suspects.get(&return_address)?.calls;
        calls.iter().find(|(call, _)| call.sp() == sp).copied()
    }

    /// Forgets the suspect call that has ended, if there is one, and returns it.
    pub fn end_suspect(&mut self, return_address: u64, sp: u64) -> Option<Call> {
        let (ended, _) = self.suspect_call(return_address, sp).unzip();
        let suspects = self.suspects.get_mut(&return_address)?;
        suspects.calls.retain(|(call, _)| call.sp() != sp);
        suspects.visits += 1;
        if suspects.visits >= RETURN_VISITS_MAX {
            suspects.calls.clear();
        }
        ended
    }
}
