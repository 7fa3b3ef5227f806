//! Walkers on a real program: a sample at each instruction, asked for in batches.

use understudy_model::cpu::Span;
use understudy_model::frames::{BELOW_SP, DEPTH_MAX, Sample, Stack};
use understudy_sim::frames::Moment;

use super::ledger::{Cause, Ledger};
use super::witness::Survey;
use crate::engine::{Description, Examiner, Response, Settings, Subject, Tally};
use crate::error::Result;
use crate::frames::{Backtrace, Frames, describe, judgement, violation};

const BATCH_LEN: usize = 256;
const BATCH_BYTES_MAX: usize = 4 << 20;
/// How much of the stack above the last caller a sample holds. On the first stack, that is all of it.
const MARGIN: u64 = 4096;
const LABEL: &str = "sampled before this";

struct Walker<'a> {
    examiner: Examiner<'a, Frames>,
    ledger: Ledger<'a>,
    /// For the limits on crashes and hangs.
    tally: Tally<Frames>,
}

pub struct Walkers<'a> {
    walkers: Vec<Walker<'a>>,
    samples: Vec<Sample>,
    sites: Vec<usize>,
    bytes: usize,
}

fn sample(
    survey: &Survey,
    Moment {
        registers,
        space,
        shadow,
        ..
    }: &Moment,
) -> Sample {
    let (sp, calls) = (registers.sp(), shadow.calls());
    let mapping = space.mapping(sp).unwrap_or(Span::new(sp, 0));
    let wanted = calls
        .iter()
        .rev()
        .take(DEPTH_MAX)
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
        (*registers).clone(),
        stack,
        survey.map.modules.clone(),
        calls,
        shadow.is_whole(),
    )
}

impl<'a> Walkers<'a> {
    pub fn new(
        subjects: impl Iterator<Item = &'a Subject<Frames>>,
        settings: &'a Settings,
    ) -> Self {
        let walker = |subject: &'a Subject<Frames>| Walker {
            examiner: Examiner::new(subject, settings.timeout),
            ledger: Ledger::new(&subject.name, &settings.baseline),
            tally: Tally::default(),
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
        let ledger = |Walker {
                          mut ledger, tally, ..
                      }: Walker<'a>| {
            (ledger.skipped, ledger.refused) = (tally.skipped, tally.refused);
            ledger
        };
        self.walkers.into_iter().map(ledger).collect()
    }

    pub fn see(&mut self, survey: &Survey, moment: &Moment) -> Result<()> {
        if self
            .walkers
            .iter()
            .all(|walker| walker.ledger.incomplete.is_some())
        {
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
            walker.examine(survey, &self.samples, &self.sites)?;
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
            self.tally.skip(reason, samples.len() as u64);
            return Ok(());
        }
        let mut done = 0;
        while done < samples.len() && self.ledger.incomplete.is_none() {
            for response in self.examiner.ask(&samples[done..])? {
                self.tally.count(&response);
                self.judge(survey, &samples[done], sites[done], &response)?;
                done += 1;
            }
            self.ledger.incomplete = self.tally.limit_reached(true);
        }
        Ok(())
    }

    fn judge(
        &mut self,
        survey: &Survey,
        sample: &Sample,
        site: usize,
        response: &Response<Backtrace>,
    ) -> Result<()> {
        let cause = |examiner: &Examiner<Frames>, broken, blamed: u64| {
            let identity = examiner.identify(sample, response, &broken);
            let function = identity
                .defect
                .is_none()
                .then(|| survey.map.start_of_function(blamed));
            Cause {
                function,
                rule: identity.rule,
                defect: identity.defect,
                table: "",
            }
        };
        match response {
            Response::Skipped(_) => {}
            Response::Answer(_) | Response::Refused(_) => {
                let verdict = judgement(sample, response.answer())?;
                self.ledger.count(site, verdict.is_exact);
                let mut recorded = Vec::new();
                for fault in &verdict.faults {
                    let cause = cause(
                        &self.examiner,
                        violation(sample, fault),
                        describe::blamed(sample, fault.depth),
                    );
                    if recorded.contains(&cause) {
                        continue;
                    }
                    recorded.push(cause);
                    self.ledger.record(survey, site, cause, || {
                        let none = Backtrace::default();
                        let mut description = describe::backtrace(
                            &survey.map,
                            sample,
                            response.answer().unwrap_or(&none),
                            fault,
                        );
                        description.notes.extend(response.refusal());
                        (description, LABEL.into())
                    });
                }
            }
            Response::Crashed(text) | Response::Died(text) | Response::Hung(text) => {
                self.ledger.count(site, false);
                for broken in self.examiner.judge(sample, response)?.violations {
                    let verb = if matches!(response, Response::Hung(_)) {
                        "hangs"
                    } else {
                        "crashes"
                    };
                    self.ledger.record(
                        survey,
                        site,
                        cause(&self.examiner, broken, sample.registers.pc),
                        || {
                            let summary = format!("{verb} in `{}`", survey.function_of(site).name);
                            (
                                Description {
                                    summary,
                                    pictures: Vec::new(),
                                    notes: vec![text.clone()],
                                },
                                LABEL.into(),
                            )
                        },
                    );
                }
            }
        }
        Ok(())
    }
}
