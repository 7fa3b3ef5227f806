//! Walkers on a real program: a sample at each instruction, asked for in batches.

use understudy_model::cpu::Span;
use understudy_model::frames::{BELOW_SP, DEPTH_MAX, Sample, Stack};
use understudy_sim::frames::{Moment, Process};

use super::ledger::{Culprit, Evidence, Example, Ledger, Scope};
use super::witness::Survey;
use crate::engine::{Breach, Description, Examiner, Patience, Response, Settings, Subject};
use crate::error::Result;
use crate::frames::{Backtrace, Frames, describe, judgement};
use crate::report::Gap;
use crate::verdict::Handling;

const BATCH_LEN: usize = 256;
const BATCH_BYTES_MAX: usize = 4 << 20;
/// How much of the stack above the last caller a sample holds. On the first stack, that is all of it.
const MARGIN: u64 = 4096;
const LABEL: &str = "sampled before this";

struct Walker<'a> {
    examiner: Examiner<'a, Frames>,
    ledger: Ledger<'a>,
    patience: Patience,
    has_stopped: bool,
}

pub struct Walkers<'a> {
    walkers: Vec<Walker<'a>>,
    samples: Vec<Sample>,
    sites: Vec<usize>,
    bytes: usize,
}

fn sample(survey: &Survey, moment: &Moment<impl Process>) -> Sample {
    let (sp, space) = (moment.registers.sp(), moment.space);
    let (calls, is_whole) = moment.shadow.ordinary_calls(DEPTH_MAX);
    let mapping = space.mapping(sp).unwrap_or(Span::new(sp, 0));
    let wanted = calls
        .iter()
        .map(|call| call.sp())
        .filter(|sp| mapping.contains(*sp));
    let start = sp.saturating_sub(BELOW_SP).max(mapping.address);
    let end = (wanted.fold(sp, u64::max) + MARGIN).min(mapping.end());
    let stack = Stack::new(
        start,
        space
            .bytes(Span::new(start, end - start))
            .unwrap_or_default(),
    );
    Sample::new(
        moment.registers.clone(),
        stack,
        survey.map.modules.clone(),
        calls,
        is_whole,
    )
}

impl<'a> Walkers<'a> {
    pub fn new(
        subjects: impl Iterator<Item = &'a Subject<Frames>>,
        settings: &'a Settings,
    ) -> Self {
        let walker = |subject: &'a Subject<Frames>| Walker {
            examiner: Examiner::new(subject, settings.timeout),
            ledger: Ledger::default(),
            patience: Patience::default(),
            has_stopped: false,
        };
        Self {
            walkers: subjects.map(walker).collect(),
            samples: Vec::new(),
            sites: Vec::new(),
            bytes: 0,
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.walkers.is_empty()
    }

    pub fn ledgers(&mut self) -> impl Iterator<Item = &mut Ledger<'a>> {
        self.walkers.iter_mut().map(|walker| &mut walker.ledger)
    }

    pub fn into_ledgers(self) -> Vec<Ledger<'a>> {
        let mut ledgers = Vec::new();
        for Walker {
            mut ledger,
            examiner,
            ..
        } in self.walkers
        {
            ledger.examiner = Some(examiner);
            ledgers.push(ledger);
        }
        ledgers
    }

    pub fn see(&mut self, survey: &Survey, moment: &Moment<impl Process>) -> Result<()> {
        if self.walkers.iter().all(|walker| walker.has_stopped) {
            return Ok(());
        }
        let sample = sample(survey, moment);
        self.bytes += sample.stack.bytes.len();
        self.samples.push(sample);
        self.sites.push(moment.site);
        if self.samples.len() < BATCH_LEN && self.bytes < BATCH_BYTES_MAX {
            Ok(())
        } else {
            self.flush(survey)
        }
    }

    pub fn flush(&mut self, survey: &Survey) -> Result<()> {
        for walker in &mut self.walkers {
            let examined = walker.examine(survey, &self.samples, &self.sites);
            walker.has_stopped |= walker.ledger.tally.survive(examined)?.is_none();
        }
        self.samples.clear();
        self.sites.clear();
        self.bytes = 0;
        Ok(())
    }
}

impl Walker<'_> {
    fn examine(&mut self, survey: &Survey, samples: &[Sample], sites: &[usize]) -> Result<()> {
        // On a real program, only the CPU can be out of scope.
        if let Some(reason) = samples.first().and_then(self.examiner.subject.out_of_scope) {
            self.ledger.tally.counts.skip(reason, samples.len() as u64);
            return Ok(());
        }
        let mut done = 0;
        while done < samples.len() && !self.has_stopped {
            for response in self.examiner.ask(&samples[done..])? {
                self.patience.count(&response);
                self.judge(survey, &samples[done], sites[done], response)?;
                done += 1;
            }
            if let Some(limit) = self.patience.limit(true) {
                self.ledger.tally.gaps.insert(Gap::Limit(limit));
                self.has_stopped = true;
            }
        }
        Ok(())
    }

    fn judge(
        &mut self,
        survey: &Survey,
        sample: &Sample,
        site: usize,
        response: Response<Backtrace>,
    ) -> Result<()> {
        if let Response::Skipped(reason) = &response {
            self.ledger.tally.counts.skip(reason, 1);
            return Ok(());
        }
        let examination = self.examiner.judge(sample, response)?;
        let response = &examination.response;
        let is_exact = match response.answer() {
            _ if !examination.breaches.is_empty() => false,
            // Only one that is unsure or full may stop short without a fault.
            Some(answer) if !answer.unsure && answer.callers.len() < sample.depth_max => true,
            answer => judgement(sample, answer)?.is_exact,
        };
        self.ledger.count(site, is_exact);
        match examination.handling {
            Handling::Judged => {}
            Handling::Refused => self.ledger.accounts[site].refused += 1,
            Handling::Undecided => self.ledger.accounts[site].undecided += 1,
        }
        let scope = Scope::Function(survey.places[site].function);
        let mut recorded = Vec::new();
        for breach in &examination.breaches {
            let culprit = culprit(survey, sample, breach);
            if !recorded.contains(&culprit) {
                recorded.push(culprit);
                self.ledger.record(site, culprit, 0, scope, || {
                    example(survey, sample, site, response, breach)
                });
            }
        }
        Ok(())
    }
}

fn culprit(survey: &Survey, sample: &Sample, breach: &Breach<Frames>) -> Culprit {
    let blamed = match &breach.violation {
        Some(violation) => describe::blamed(sample, violation.cause.fault.depth),
        None => sample.registers.pc,
    };
    let defect = breach.identity.defect;
    let function = if defect.is_none() {
        Some(survey.map.span_of_function(blamed).address)
    } else {
        None
    };
    Culprit {
        function,
        rule: breach.rule.name,
        defect,
        table: "",
    }
}

fn example(
    survey: &Survey,
    sample: &Sample,
    site: usize,
    response: &Response<Backtrace>,
    breach: &Breach<Frames>,
) -> Example {
    let mut description = match &breach.violation {
        Some(violation) => {
            let none = Backtrace::default();
            describe::backtrace(
                &survey.map,
                sample,
                response.answer().unwrap_or(&none),
                &violation.cause.fault,
            )
        }
        None => {
            let (verb, text) = response.failure().unwrap_or_default();
            Description::new(format!("{verb} in `{}`", survey.function_of(site).name)).note(text)
        }
    };
    description.notes.extend(response.refusal());
    let evidence = Evidence::Sample(Box::new(sample.clone()), breach.identity.clone());
    Example {
        site,
        description,
        label: LABEL.into(),
        evidence,
    }
}
