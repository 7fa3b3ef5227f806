//! What one execution of a program has shown, whichever subject was judged on it.

use std::collections::{BTreeMap, HashSet};

use understudy_model::frames::flow::Flow;
use understudy_model::frames::rules::WRONG_SAVED_REGISTER;
use understudy_model::frames::{Arch, Phase};
use understudy_sim::cpu::linux::Ending;
use understudy_sim::frames::{Site, Trace};

use super::Job;
use super::ledger::{Account, Example};
use super::tables::EXIDX;
use super::witness::{Survey, is_named, is_part_of};
use crate::engine::interrupt;
use crate::error::{Context, Result};
use crate::frames::binary::Lines;
use crate::frames::describe;
use crate::report::{Gap, Measure, Share};

/// What is the same for every subject.
pub struct Execution<'a> {
    pub job: &'a Job,
    pub survey: &'a Survey,
    pub trace: &'a Trace,
    pub phases: Vec<Phase>,
    /// The sites in the order of their addresses.
    pub order: Vec<usize>,
    /// The functions that end calls without returning. Their tables describe where they go, not where they came from.
    escaping: HashSet<usize>,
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
        arch: Arch,
        budget: u64,
    ) -> Result<Self> {
        let mut order = Vec::from_iter(0..trace.sites.len());
        order.sort_by_key(|site| trace.sites[*site].span.address);
        let function = |site: usize| survey.places[site].function;
        let mut escaping = HashSet::from_iter(
            order
                .iter()
                .filter(|site| trace.sites[**site].escapes)
                .map(|site| function(*site)),
        );
        // Such a function may be described in two parts, of which the first runs into the second.
        for pair in order.windows(2).rev() {
            let (first, second) = (&trace.sites[pair[0]], &trace.sites[pair[1]]);
            let runs_on = first.flow == Flow::Plain
                && !first.has_branched
                && first.span.end() == second.span.address;
            if runs_on && escaping.contains(&function(pair[1])) {
                escaping.insert(function(pair[0]));
            }
        }
        let waiting = HashSet::<u64>::from_iter(
            trace
                .unreturned
                .iter()
                .map(|call| arch.code_address(call.pc())),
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
        let mut warnings = Vec::new();
        let mut gaps = Vec::new();
        match &trace.finished.ending {
            Ending::Exited(0) => {}
            Ending::Exited(status) => {
                warnings.push(format!("the program exited with status {status}"))
            }
            Ending::Stopped => {
                gaps.extend(interrupt::take().map(|signal| Gap::interrupted("check", signal)))
            }
            ending => incomplete.push(interruption(survey, trace, arch, ending, budget)),
        }
        for wanted in job
            .functions
            .iter()
            .filter(|wanted| !survey.functions.iter().any(|one| is_named(one, wanted)))
        {
            let mut symbols = survey
                .map
                .binaries()
                .flat_map(|binary| binary.symbols.names());
            if gaps.is_empty()
                && incomplete.is_empty()
                && !symbols.any(|symbol| is_part_of(symbol, wanted))
            {
                let stem = wanted
                    .split('(')
                    .next()
                    .unwrap_or_default()
                    .rsplit("::")
                    .next()
                    .unwrap_or_default();
                let mangled = format!("{}{stem}", stem.len());
                let mut symbols = survey
                    .map
                    .binaries()
                    .flat_map(|binary| binary.symbols.names());
                let hint = symbols
                    .find(|symbol| symbol.contains(&mangled))
                    .map_or(String::new(), |symbol| format!("; is it `{symbol}`?"));
                return Err(format!(
                    "neither it nor its libraries have a function `{wanted}`{hint}"
                ))
                .in_file(&job.program);
            }
            incomplete.push(format!("`{wanted}` never ran"));
        }
        for wanted in job.functions.iter().filter(|wanted| {
            survey
                .map
                .binaries()
                .any(|binary| binary.symbols.indirect.contains(wanted))
        }) {
            incomplete.push(format!(
                "`{wanted}` is an indirect function, whose code only chooses an implementation; name that one"
            ));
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
            order,
            escaping,
            endless,
            gaps,
            warnings,
        })
    }

    /// Why what was judged at a site does not count.
    pub fn excuse(&self, site: usize, account: &Account) -> Option<&'static str> {
        let function = self.survey.places[site].function;
        let only_loses_registers = !account.breaches.is_empty()
            && account.breaches.iter().all(|breach| {
                breach.culprit.table == EXIDX && breach.culprit.rule == WRONG_SAVED_REGISTER.name
            });
        if account.cases > 0 && self.escaping.contains(&function) {
            Some("leaves without returning, as longjmp does")
        } else {
            (only_loses_registers
                && self.job.functions.is_empty()
                && self.endless.contains(&function))
            .then_some(
                "never returns, so gcc does not save the registers that .ARM.exidx would restore",
            )
        }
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
        _ => format!(
            "the instruction{instruction} at {place} is a trap, is invalid, or cannot be emulated"
        ),
    }
}
