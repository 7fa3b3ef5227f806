//! Follows a run: learns the code as it is met, and hands each instruction to the judges.

use std::collections::HashMap;
use std::ops::ControlFlow::{self, Break, Continue};
use std::path::PathBuf;

use indicatif::ProgressBar;
use understudy_model::frames::flow::Flow;
use understudy_model::frames::reference::Code;
use understudy_model::frames::row::{Cfa, Recovered};
use understudy_model::frames::shadow::Call;
use understudy_model::frames::{Registers, slot};
use understudy_sim::frames::{Exit, Interest, Moment, Process, Site, Witness};

use super::Job;
use super::choice::{Choice, Request, is_address};
use super::excuses::Excuses;
use super::ledger::{Account, Ledger};
use super::tables::TableJudge;
use super::walkers::Walkers;
use crate::engine::{Settings, Subject, interrupt};
use crate::error::{Error, Result};
use crate::frames::Frames;
use crate::frames::map::{Function, Map};
use crate::frames::skips;
use crate::report::printable;

/// How much of the end of the program's output is kept.
const OUTPUT_LEN_MAX: usize = 1000;
const PROGRESS_STEP: u64 = 1 << 10;

/// One site.
pub struct Place {
    /// A position among the functions.
    pub function: usize,
    /// Empty unless it is watched.
    pub location: String,
    /// Whether it is in the entry point's function, and its table says that nothing calls it. AArch64's `_start`
    /// holds the stub through which `main` is called.
    pub is_outermost: bool,
    /// Only a call has one.
    return_address: Option<u64>,
}

/// The code that has run.
#[derive(Default)]
pub struct Survey {
    pub map: Map,
    pub functions: Vec<Function>,
    /// By function.
    requests: Vec<Request>,
    /// By site.
    pub places: Vec<Place>,
    by_start: HashMap<(u64, String), usize>,
    output: Vec<u8>,
}

impl Survey {
    pub fn function_of(&self, site: usize) -> &Function {
        &self.functions[self.places[site].function]
    }

    pub fn watched_functions(&self) -> impl Iterator<Item = &Function> {
        let all = self.functions.iter().zip(&self.requests);
        all.filter(|(_, request)| **request != Request::None)
            .map(|(function, _)| function)
    }

    /// Whether a function is a part that goes on in another's frame, as `f.cold` does.
    fn is_continuation(&self, function: usize) -> bool {
        let Function { span, name, .. } = &self.functions[function];
        let Some((binary, _)) = self.map.find(span.address) else {
            return false;
        };
        let call_len = binary.headers.arch().call_len() as i64;
        let has_frame = self.map.row(span.address).is_some_and(|row| {
            !row.is_outermost() && !matches!(row.cfa, Cfa::Offset(slot::SP, len) if len == call_len)
        });
        has_frame || name.split('.').skip(1).any(|part| part == "cold")
    }

    pub fn last_output(&self) -> String {
        String::from_utf8_lossy(&self.output)
            .trim()
            .lines()
            .last()
            .unwrap_or("it said nothing")
            .to_owned()
    }
}

pub struct Checker<'a> {
    pub job: &'a Job,
    pub survey: Survey,
    pub choice: Choice,
    /// Whether a native run must follow code that is not checked, to find a function that only its address names.
    pub follows_everything: bool,
    /// That of the last site.
    last_file: PathBuf,
    /// It runs even if `cfi` is no subject, since the tables show where a walker must be excused.
    pub tables: TableJudge<'a>,
    position_of_tables: Option<usize>,
    walkers: Walkers<'a>,
    error: Option<Error>,
    seen: u64,
    progress: ProgressBar,
}

impl<'a> Checker<'a> {
    pub fn new(job: &'a Job, subjects: &[&'a Subject<Frames>], settings: &'a Settings) -> Self {
        let position = subjects.iter().position(|subject| subject.is_part_of_input);
        let walkers = subjects
            .iter()
            .enumerate()
            .filter(|(index, _)| Some(*index) != position)
            .map(|(_, subject)| *subject);
        let progress = settings.counter("instructions");
        Self {
            job,
            survey: Survey::default(),
            choice: Choice::new(job),
            follows_everything: job.native && job.functions.iter().any(|name| is_address(name)),
            last_file: PathBuf::new(),
            tables: TableJudge::default(),
            position_of_tables: position,
            walkers: Walkers::new(walkers, settings),
            error: None,
            seen: 0,
            progress,
        }
    }

    /// The ledgers are in the order of the subjects.
    pub fn finish(mut self) -> Result<(Survey, Excuses, Vec<Ledger<'a>>)> {
        self.progress.finish_and_clear();
        if !self.survey.output.is_empty() && !self.survey.output.ends_with(b"\n") {
            eprintln!();
        }
        self.error
            .map_or_else(|| self.walkers.flush(&self.survey), Err)?;
        // A later call may have cut a stripped function short.
        for function in &mut self.survey.functions {
            let now = self.survey.map.span_of_function(function.span.address);
            if function.symbols.is_empty() && now.address == function.span.address {
                function.span.len = function.span.len.min(now.len);
            }
        }
        let mut ledgers = self.walkers.into_ledgers();
        if let Some(position) = self.position_of_tables {
            ledgers.insert(position, self.tables.ledger);
        }
        Ok((self.survey, self.tables.excuses, ledgers))
    }

    fn discover(&mut self, address: u64, space: &impl Process) -> Result<()> {
        let (program, sysroot) = (&self.job.program, self.job.sysroot.as_deref());
        self.survey.map.discover(address, space, program, sysroot)
    }

    /// The position of the function around an address.
    fn function_at(&mut self, address: u64) -> usize {
        let survey = &mut self.survey;
        // Most sites follow one of the same function, whose names need not be copied again.
        if let Some(last) = survey.places.last().map(|place| place.function)
            && survey
                .map
                .find(address)
                .is_some_and(|(binary, _)| binary.path == self.last_file)
            && survey.functions[last].span.address == survey.map.span_of_function(address).address
        {
            return last;
        }
        let function = survey.map.function(address);
        let file = survey
            .map
            .find(address)
            .map(|(binary, _)| binary.path.clone());
        self.last_file = file.unwrap_or_default();
        let key = (function.span.address, function.name.clone());
        *survey.by_start.entry(key).or_insert_with(|| {
            let mut request = Request::None;
            if self.choice.has_module_at(&survey.map, address) {
                request = self.choice.request(&function);
            }
            survey.requests.push(request);
            survey.functions.push(function);
            survey.functions.len() - 1
        })
    }

    fn learn(
        &mut self,
        site: &Site,
        previous: Option<usize>,
        space: &impl Process,
    ) -> Result<Interest> {
        let address = site.span.address;
        self.discover(address, space)?;
        let before = previous.map(|site| &self.survey.places[site]);
        if before.is_some_and(|place| place.return_address.is_some_and(|next| next != address)) {
            self.survey.map.note_call(address);
        }
        let function = self.function_at(address);
        let survey = &mut self.survey;
        let request = survey.requests[function];
        let is_watched = request != Request::None;
        let start = survey.functions[function].span.address;
        let is_entry = survey
            .map
            .find(address)
            .is_some_and(|(binary, at)| binary.function(at).0.contains(binary.headers.entry));
        let is_outermost = is_entry
            && survey
                .map
                .row(address)
                .is_some_and(|row| row.is_outermost());
        survey.places.push(Place {
            function,
            is_outermost,
            return_address: (site.flow == Flow::Call).then(|| site.span.end()),
            location: if is_watched {
                survey.map.location(address)
            } else {
                String::new()
            },
        });
        let reads_scratch = self.tables.meet(survey, site, previous, request);
        for ledger in self.walkers.ledgers() {
            ledger.accounts.push(Account::default());
        }
        Ok(Interest {
            is_watched: is_watched || self.follows_everything,
            needs_scratch: reads_scratch || !self.walkers.is_empty(),
            starts_function: start == address && !survey.is_continuation(function),
            function: start,
        })
    }

    pub fn fail<T>(&mut self, error: Error) -> ControlFlow<(), T> {
        self.error.get_or_insert(error);
        Break(())
    }
}

impl Witness for Checker<'_> {
    fn meet(
        &mut self,
        site: &Site,
        previous: Option<usize>,
        space: &impl Process,
    ) -> ControlFlow<(), Interest> {
        self.learn(site, previous, space)
            .map_or_else(|error| self.fail(error), Continue)
    }

    #[inline]
    fn see(&mut self, moment: &Moment<impl Process>) -> ControlFlow<(), u32> {
        self.seen += 1;
        if self.seen.is_multiple_of(PROGRESS_STEP) {
            self.progress.set_position(self.seen);
            if interrupt::received().is_some() {
                return Break(());
            }
        }
        if self.follows_everything && self.survey.places[moment.site].location.is_empty() {
            return Continue(0);
        }
        let wrong = self.tables.see(&self.survey, moment);
        if self.walkers.is_empty() {
            return Continue(wrong);
        }
        let has_caller = !moment.shadow.ordinary_calls(1).0.is_empty();
        if !has_caller || self.survey.places[moment.site].is_outermost {
            for ledger in self.walkers.ledgers() {
                ledger.skip(moment.site, skips::OUTERMOST);
            }
        } else if let Err(error) = self.walkers.see(&self.survey, moment) {
            return self.fail(error);
        }
        Continue(wrong)
    }

    #[inline]
    fn leave(&mut self, call: Option<&Call>, exit: Exit, now: &Registers, space: &impl Process) {
        let map = &self.survey.map;
        self.tables.excuses.leave(call, exit, now, map, space);
    }

    fn claimed_caller(&self, moment: &Moment<impl Process>) -> Option<Recovered> {
        self.tables.claimed_caller(moment)
    }

    fn is_code(&mut self, address: u64, space: &impl Process) -> bool {
        // A file of data is no module, and that is no error here.
        let _ = self.discover(address, space);
        let found = self.survey.map.find(address);
        found.is_some_and(|(binary, at)| !binary.code(at).is_empty())
    }

    fn print(&mut self, bytes: &[u8]) {
        self.progress.suspend(|| {
            eprint!(
                "{}",
                printable(&String::from_utf8_lossy(bytes).replace('\t', " "))
            )
        });
        let output = &mut self.survey.output;
        output.extend_from_slice(bytes);
        output.drain(..output.len().saturating_sub(OUTPUT_LEN_MAX));
    }
}
