//! Follows a run: learns the code as it is met, and hands each instruction to the judges.

use std::collections::HashMap;
use std::ops::ControlFlow::{self, Break, Continue};

use indicatif::ProgressBar;
use understudy_model::frames::reference::Code;
use understudy_sim::cpu::linux::Space;
use understudy_sim::frames::{Interest, Moment, Site, Witness};

use super::Job;
use super::ledger::{Account, Ledger};
use super::tables::TableJudge;
use super::walkers::Walkers;
use crate::engine::{Settings, Subject, interrupt};
use crate::error::{Error, Result};
use crate::frames::Frames;
use crate::frames::map::{Function, Map};
use crate::report::printable;

const OUTERMOST: &str = "the outermost function of a stack has no caller";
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
    is_outermost: bool,
}

/// The code that has run.
#[derive(Default)]
pub struct Survey {
    pub map: Map,
    pub functions: Vec<Function>,
    /// By site.
    pub places: Vec<Place>,
    by_start: HashMap<(u64, String), usize>,
    output: Vec<u8>,
}

impl Survey {
    pub fn function_of(&self, site: usize) -> &Function {
        &self.functions[self.places[site].function]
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

/// Whether a symbol is a function, or a part or a copy that the compiler made of it, as `f.cold` is.
pub fn is_part_of(symbol: &str, function: &str) -> bool {
    symbol
        .strip_prefix(function)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

pub fn is_named(function: &Function, wanted: &str) -> bool {
    function.name == wanted
        || function
            .symbols
            .iter()
            .any(|symbol| is_part_of(symbol, wanted))
}

pub struct Checker<'a> {
    job: &'a Job,
    survey: Survey,
    /// With its position among the subjects.
    tables: Option<(usize, TableJudge<'a>)>,
    walkers: Walkers<'a>,
    error: Option<Error>,
    seen: u64,
    progress: ProgressBar,
}

impl<'a> Checker<'a> {
    pub fn new(job: &'a Job, subjects: &[&'a Subject<Frames>], settings: &'a Settings) -> Self {
        let position = subjects.iter().position(|subject| subject.is_part_of_input);
        let tables = position.map(|index| (index, TableJudge::new(Ledger::default())));
        let walkers = subjects
            .iter()
            .enumerate()
            .filter(|(index, _)| Some(*index) != position)
            .map(|(_, subject)| *subject);
        let progress = settings.counter("instructions");
        Self {
            job,
            survey: Survey::default(),
            tables,
            walkers: Walkers::new(walkers, settings),
            error: None,
            seen: 0,
            progress,
        }
    }

    /// The ledgers are in the order of the subjects.
    pub fn finish(mut self) -> Result<(Survey, Vec<Ledger<'a>>)> {
        self.progress.finish_and_clear();
        if !self.survey.output.is_empty() && !self.survey.output.ends_with(b"\n") {
            eprintln!();
        }
        self.error
            .map_or_else(|| self.walkers.flush(&self.survey), Err)?;
        let mut ledgers = self.walkers.into_ledgers();
        if let Some((position, judge)) = self.tables {
            ledgers.insert(position, judge.ledger);
        }
        Ok((self.survey, ledgers))
    }

    fn ledgers(&mut self) -> impl Iterator<Item = &mut Ledger<'a>> {
        self.tables
            .iter_mut()
            .map(|(_, judge)| &mut judge.ledger)
            .chain(self.walkers.ledgers())
    }

    fn learn(&mut self, site: &Site, previous: Option<usize>, space: &Space) -> Result<Interest> {
        let (address, survey) = (site.span.address, &mut self.survey);
        survey.map.discover(
            address,
            space,
            &self.job.program,
            self.job.sysroot.as_deref(),
        )?;
        let function = survey.map.function(address);
        let is_named = self
            .job
            .functions
            .iter()
            .any(|wanted| is_named(&function, wanted));
        let (is_watched, starts_function) = (
            is_named || self.job.functions.is_empty(),
            function.span.address == address,
        );
        let function = *survey
            .by_start
            .entry((function.span.address, function.name.clone()))
            .or_insert_with(|| {
                survey.functions.push(function);
                survey.functions.len() - 1
            });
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
            location: if is_watched {
                survey.map.location(address)
            } else {
                String::new()
            },
        });
        let mut needs_scratch = !self.walkers.is_empty();
        if let Some((_, judge)) = &mut self.tables {
            needs_scratch |= judge.meet(survey, site, previous, is_watched, is_named)?;
        }
        self.ledgers()
            .for_each(|ledger| ledger.accounts.push(Account::default()));
        Ok(Interest {
            is_watched,
            needs_scratch,
            starts_function,
        })
    }

    fn fail<T>(&mut self, error: Error) -> ControlFlow<(), T> {
        self.error.get_or_insert(error);
        Break(())
    }
}

impl Witness for Checker<'_> {
    fn meet(
        &mut self,
        site: &Site,
        previous: Option<usize>,
        space: &Space,
    ) -> ControlFlow<(), Interest> {
        self.learn(site, previous, space)
            .map_or_else(|error| self.fail(error), Continue)
    }

    #[inline]
    fn see(&mut self, moment: &Moment) -> ControlFlow<()> {
        self.seen += 1;
        if self.seen.is_multiple_of(PROGRESS_STEP) {
            self.progress.set_position(self.seen);
            if interrupt::received().is_some() {
                return Break(());
            }
        }
        let Some(call) = moment
            .shadow
            .calls()
            .last()
            .filter(|_| !self.survey.places[moment.site].is_outermost)
        else {
            self.ledgers()
                .for_each(|ledger| ledger.skip(moment.site, OUTERMOST));
            return Continue(());
        };
        if let Some((_, judge)) = &mut self.tables {
            judge.see(&self.survey, moment, call);
        }
        if self.walkers.is_empty() {
            return Continue(());
        }
        self.walkers
            .see(&self.survey, moment)
            .map_or_else(|error| self.fail(error), Continue)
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
