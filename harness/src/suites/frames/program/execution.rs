//! What one execution of a program has shown, whichever subject was judged on it.

use std::collections::{BTreeMap, HashSet};

use understudy_model::frames::flow::Flow;
use understudy_model::frames::rules::{CORRUPT_UNWIND_INFO, NO_UNWIND_INFO, WRONG_SAVED_REGISTER};
use understudy_model::frames::{Arch, Phase};
use understudy_sim::cpu::linux::Ending;
use understudy_sim::frames::{Site, Trace};

use super::choice::Choice;
use super::duty::EXIDX;
use super::excuses::Excuses;
use super::ledger::{Account, Breach, Culprit, Example};
use super::witness::Survey;
use super::{Job, native};
use crate::engine::interrupt;
use crate::error::Result;
use crate::frames::binary::Lines;
use crate::frames::describe;
use crate::report::{Gap, Measure, Share};

const NATIVE_HINT: &str =
    "; --native runs it on this host's CPU and kernel, where its writes are real";

/// What is the same for every subject.
pub struct Execution<'a> {
    pub job: &'a Job,
    pub survey: &'a Survey,
    pub trace: &'a Trace,
    pub phases: Vec<Phase>,
    /// The sites in the order of their addresses.
    pub order: Vec<usize>,
    pub arch: Arch,
    excuses: Excuses,
    /// The sites that lead straight to an end of calls without a return. A walker may need no table to be led astray.
    before_escapes: HashSet<usize>,
    /// The functions that led to the exit and never returned, such as `__libc_start_main`.
    endless: HashSet<usize>,
    pub gaps: Vec<Gap>,
    pub warnings: Vec<String>,
}

impl<'a> Execution<'a> {
    pub fn new(
        job: &'a Job,
        survey: &'a Survey,
        trace: &'a Trace,
        excuses: Excuses,
        arch: Arch,
        budget: u64,
    ) -> Result<Self> {
        let mut order = Vec::from_iter(0..trace.sites.len());
        order.sort_by_key(|site| trace.sites[*site].span.address);
        let function = |site: usize| survey.places[site].function;
        let waiting = HashSet::<u64>::from_iter(
            trace
                .unreturned
                .iter()
                .map(|address| arch.code_address(*address)),
        );
        let sites_where = |wanted: &dyn Fn(&Site) -> bool| {
            HashSet::from_iter(
                order
                    .iter()
                    .filter(|site| wanted(&trace.sites[**site]))
                    .map(|site| function(*site)),
            )
        };
        let endless = &sites_where(&|site| waiting.contains(&site.span.end()))
            - &sites_where(&|site| site.flow == Flow::Return);
        let mut incomplete = Vec::new();
        let mut warnings = trace.finished.notes.clone();
        let could_be_native = !job.native && native::is_possible(arch);
        if !trace.finished.hidden_features.is_empty() {
            let features = trace.finished.hidden_features.join(", ");
            let mut text = format!(
                "the emulated CPU lacks {features}, so the program's code for that did not run"
            );
            if could_be_native {
                text.push_str(NATIVE_HINT);
            }
            warnings.push(text);
        }
        let mut gaps = Vec::new();
        match &trace.finished.ending {
            Ending::Exited(0) => {}
            Ending::Exited(status) => {
                warnings.push(format!("the program exited with status {status}"))
            }
            Ending::Stopped => {
                gaps.extend(interrupt::take().map(|signal| Gap::interrupted("check", signal)))
            }
            Ending::Signalled(signal) if job.native => {
                let mut text = format!("the program was ended by signal {signal}");
                if *signal != libc::SIGKILL {
                    text += &format!(", at {}", survey.map.location(trace.finished.last.address));
                }
                incomplete.push(text);
            }
            ending => {
                let mut text = interruption(survey, trace, arch, ending, budget);
                if could_be_native {
                    text.push_str(NATIVE_HINT);
                }
                incomplete.push(text);
            }
        }
        let is_whole = gaps.is_empty() && incomplete.is_empty();
        let choice = Choice::new(job);
        incomplete.extend(choice.shortfalls(job, survey, is_whole)?);
        for binary in survey
            .map
            .binaries()
            .filter(|one| choice.has_module(&one.path))
        {
            let path = binary.path.display();
            if let Some(flaw) = &binary.exidx.flaw {
                incomplete.push(format!("the {EXIDX} of {path} is corrupt: {flaw}"));
            }
            if binary
                .dwarf
                .tables
                .iter()
                .any(|table| !table.strays.is_empty())
            {
                warnings.push(format!(
                    "{path} has corrupt entries that name no code; `frames scan` lists them"
                ));
            }
        }
        for binary in survey.map.binaries().filter(|binary| {
            binary.symbols.section(binary.headers.entry).is_none() && binary.is_program
        }) {
            warnings.push(format!(
                "{} has no section headers, so tables and start-up code may go unrecognised",
                binary.path.display()
            ));
        }
        gaps.extend(incomplete.into_iter().map(Gap::Unsupported));
        Ok(Self {
            job,
            survey,
            trace,
            phases: trace.phases(),
            before_escapes: before_escapes(survey, trace, &order),
            order,
            arch,
            excuses,
            endless,
            gaps,
            warnings,
        })
    }

    /// Why what was judged at a site does not count. Nothing excuses a missing table.
    pub fn excuse(&self, site: usize, account: &Account, is_walker: bool) -> Option<&'static str> {
        if account.breaches.is_empty() {
            return None;
        }
        let are_all = |is_so: &dyn Fn(&Culprit) -> bool| {
            account.breaches.iter().all(|breach| is_so(&breach.culprit))
        };
        let missing = [NO_UNWIND_INFO.name, CORRUPT_UNWIND_INFO.name];
        let departs =
            self.excuses.departs(site) || is_walker && self.before_escapes.contains(&site);
        if departs && are_all(&|culprit| !missing.contains(&culprit.rule)) {
            return Some("leaves without returning, as longjmp does");
        }
        let only_loses_registers =
            are_all(&|culprit| culprit.table == EXIDX && culprit.rule == WRONG_SAVED_REGISTER.name);
        let is_endless = self.endless.contains(&self.survey.places[site].function);
        if only_loses_registers && is_endless && self.job.functions.is_empty() {
            return Some(
                "never returns, so gcc does not save the registers that .ARM.exidx would restore",
            );
        }
        None
    }

    /// The breaches of a site, without the registers that its function and its callers have agreed not to keep.
    pub fn beyond_convention(&self, site: usize, account: &Account) -> Vec<Breach> {
        let private = self
            .excuses
            .private_slots(self.survey.places[site].function);
        let mut breaches = account.breaches.clone();
        if private != 0 {
            for breach in &mut breaches {
                breach.slots &= !private;
            }
            breaches.retain(|one| one.culprit.rule != WRONG_SAVED_REGISTER.name || one.slots != 0);
        }
        breaches
    }

    /// Each file's debugging information is read once.
    pub fn source_lines(&self, examples: &[&Example]) -> Vec<Option<String>> {
        let mut lines = vec![None; examples.len()];
        for binary in self.survey.map.binaries() {
            let place = |example: &Example| {
                self.survey
                    .map
                    .find(self.trace.sites[example.site].span.address)
            };
            let own = examples.iter().enumerate().filter_map(|(index, example)| {
                place(example)
                    .filter(|(found, _)| std::ptr::eq(*found, binary))
                    .map(|(_, at)| (index, at))
            });
            let (indices, addresses): (Vec<usize>, Vec<u64>) = own.unzip();
            if !indices.is_empty() {
                indices
                    .into_iter()
                    .zip(Lines::of(binary).find(&addresses))
                    .for_each(|(index, line)| lines[index] = line);
            }
        }
        lines
    }

    /// The first of the few instructions that run straight into a site.
    pub fn lead_in(&self, site: usize) -> u64 {
        let (sites, function) = (&self.trace.sites, self.survey.places[site].function);
        let mut start = sites[site].span.address;
        let before = &self.order[..self
            .order
            .partition_point(|other| sites[*other].span.address < start)];
        for other in before.iter().rev().take(describe::REACH) {
            if sites[*other].span.end() == start && self.survey.places[*other].function == function
            {
                start = sites[*other].span.address;
            }
        }
        start
    }

    /// How much of each function ran. Those with findings come first, and then the program's own, the least reached first.
    pub fn coverage(&self, blamed: &HashSet<u64>) -> Measure {
        let mut reached = BTreeMap::<usize, u64>::new();
        for (site, place) in self
            .trace
            .sites
            .iter()
            .zip(&self.survey.places)
            .filter(|(_, place)| !place.location.is_empty())
        {
            *reached.entry(place.function).or_default() += site.span.len;
        }
        let mut functions = Vec::from_iter(
            reached
                .into_iter()
                .map(|(index, len)| (&self.survey.functions[index], len)),
        );
        let is_own = |address| {
            self.survey
                .map
                .find(address)
                .is_some_and(|(binary, _)| binary.is_program)
        };
        functions.sort_by_cached_key(|(one, len)| {
            let is_internal = one.symbols.is_empty() || one.name.starts_with('_');
            (
                !blamed.contains(&one.span.address),
                !is_own(one.span.address),
                is_internal,
                1000 * len / one.span.len,
            )
        });
        let shares = functions
            .into_iter()
            .map(|(one, len)| Share::new(&one.name, len.min(one.span.len), one.span.len));
        Measure::new("reached", "bytes", shares.collect())
    }
}

/// The sites from the last call of a function up to one that has escaped.
fn before_escapes(survey: &Survey, trace: &Trace, order: &[usize]) -> HashSet<usize> {
    let mut found = HashSet::new();
    let mut next: Option<usize> = None;
    for number in order.iter().rev().copied() {
        let site = &trace.sites[number];
        let leads_to = |next: usize| {
            let is_same_function = survey.places[number].function == survey.places[next].function;
            let runs_on = !site.has_branched && site.span.end() == trace.sites[next].span.address;
            site.flow == Flow::Plain && (is_same_function || runs_on)
        };
        if site.escapes || next.is_some_and(leads_to) {
            found.insert(number);
            next = Some(number);
        } else {
            next = None;
        }
    }
    found
}

/// Why a program did not run to its end.
fn interruption(
    survey: &Survey,
    trace: &Trace,
    arch: Arch,
    ending: &Ending,
    budget: u64,
) -> String {
    let last = trace.finished.last;
    let place = survey.map.location(last.address);
    let instruction = || {
        let (binary, at) = survey.map.find(last.address)?;
        let (thumb, code) = (trace.sites[trace.last?].thumb, binary.code(at));
        let (len, text) = describe::disassembler(arch, thumb)
            .decode(at, code)
            .unwrap_or((4, "unknown".into()));
        Some(format!(" `{text}` ({})", hex::encode(code.get(..len)?)))
    };
    let instruction = instruction().unwrap_or_default();
    match ending {
        Ending::Budget => format!(
            "the program was still running, at {place}, after its budget of {budget} instructions; --budget sets another"
        ),
        Ending::Overflow => format!("the program overflowed its stack at {place}"),
        Ending::Fault(page) => {
            format!("the program crashed at {place}:{instruction} cannot use the page at {page:#x}")
        }
        Ending::Signalled(signal) => {
            format!("the program ended itself with signal {signal}, at {place}")
        }
        Ending::Unsupported(what) => {
            format!("the emulator lacks {what}, which the program needs at {place}:{instruction}")
        }
        Ending::Blocked => format!(
            "the emulator lacks anything outside the program that could wake one of its threads, which the program needs at {place}:{instruction}"
        ),
        _ => format!(
            "the instruction{instruction} at {place} is a trap, is invalid, or cannot be emulated"
        ),
    }
}
