//! What one loader has come to, kernel after kernel.

use std::collections::{BTreeSet, HashMap};

use understudy_model::bitfield::program::{self, Cause, World};
use understudy_model::bitfield::relocation::oracle::{Comparison, Outcome};
use understudy_model::bitfield::rules::REFUSED;

use super::SAVED_KEY;
use super::asking::{Answer, Answers, Relocated};
use super::explain::Evidence;
use super::kernel::ResolvedKernel;
use super::request::{Chosen, Request};
use super::visit::Visit;
use crate::engine::{Settings, Subject};
use crate::error::Result;
use crate::report::{self, Finding, Gap, Matrix, MatrixRow, Run, names_in, places};
use crate::suites::bitfield::Bitfield;
use crate::verdict::{
    Collector, Explanation, Handling, Identity, Place, Sighting, Tally, Tolerance,
};

const SKIPPED: &str = "skipped";
const INCOMPLETE: &str = "incomplete";
/// The loader fails the whole object for another program's relocation.
const BLOCKED: &str = "blocked";

pub struct Ledger<'a> {
    subject: &'a Subject<Bitfield>,
    objects: &'a [Chosen<'a>],
    collector: Collector<'a>,
    /// An example is the position of its explanation.
    tally: Tally<usize>,
    explanations: Vec<Explanation>,
    matrix: Matrix,
}

impl<'a> Ledger<'a> {
    pub fn new(
        subject: &'a Subject<Bitfield>,
        objects: &'a [Chosen<'a>],
        settings: &'a Settings,
    ) -> Result<Self> {
        let mut collector = subject.collector(&settings.policy, Tolerance::None)?;
        let mut matrix = Matrix::default();
        for chosen in objects {
            collector
                .run
                .names
                .extend(names_in(&chosen.name).map(String::from));
            for program in &chosen.programs {
                let program = chosen.object.code.functions[*program].name.clone();
                collector
                    .run
                    .names
                    .extend(names_in(&program).map(String::from));
                matrix.rows.push(MatrixRow {
                    object: chosen.name.clone(),
                    program,
                    verdicts: Vec::new(),
                });
            }
        }
        let idle = objects.iter().filter(|chosen| chosen.sites.is_empty());
        let idle = Vec::from_iter(idle.map(|chosen| chosen.name.clone()));
        if !idle.is_empty() {
            collector.run.warnings.push(format!(
                "no program has a CO-RE relocation in {}",
                places(&idle)
            ));
        }
        Ok(Self {
            subject,
            objects,
            collector,
            tally: Tally::default(),
            explanations: Vec::new(),
            matrix,
        })
    }

    pub fn add(
        &mut self,
        request: &Request,
        kernel: &ResolvedKernel,
        answers: Answers,
    ) -> Result<()> {
        self.matrix.targets.push(kernel.target.name.clone());
        self.collector
            .run
            .names
            .extend(names_in(&kernel.target.name).map(String::from));
        if kernel.target.blob.is_bpf_object && kernel.target.blob.has_ext {
            let warning = format!(
                "the target {} is a BPF program, and no kernel",
                kernel.target.name
            );
            self.collector.run.warnings.push(warning);
        }
        let mut verdicts = Vec::new();
        for (index, answer) in answers.into_iter().enumerate() {
            let chosen = &self.objects[index];
            let mut visit = Visit {
                request,
                kernel,
                index,
                chosen,
                explained: HashMap::new(),
            };
            match self.tally.survive(answer)? {
                Some(answer) => verdicts.extend(self.record(&mut visit, answer)),
                None => verdicts.extend(vec![INCOMPLETE.into(); chosen.programs.len()]),
            }
        }
        for (row, verdict) in self.matrix.rows.iter_mut().zip(verdicts) {
            row.verdicts.push(verdict);
        }
        Ok(())
    }

    /// Returns a verdict for each program.
    fn record(&mut self, visit: &mut Visit, answer: Answer) -> Vec<String> {
        let chosen = visit.chosen;
        let cases = chosen.sites.len() as u64;
        let kernel = &visit.kernel.target.name;
        let verdict = match answer {
            Answer::Relocated(relocated) => {
                self.tally.counts.add(Handling::Judged, cases);
                return self.judge(visit, &relocated);
            }
            Answer::AsResolved => {
                let relocated = visit.by_reference();
                return self.record(visit, Answer::Relocated(relocated));
            }
            Answer::Skipped(reason) => {
                self.tally.counts.skip(&reason, cases);
                SKIPPED
            }
            Answer::RejectsObject(reason) => {
                let reason = format!(
                    "it cannot open {}, even without its relocations: {reason:.300}",
                    chosen.name
                );
                self.tally.counts.skip(&reason, cases);
                if !visit.request.has_default_loaders {
                    self.tally.gaps.insert(Gap::Unsupported(reason));
                }
                SKIPPED
            }
            Answer::RejectsKernel(reason) => {
                self.tally.counts.add(Handling::Judged, cases);
                let identity =
                    Identity::new(REFUSED.name, None, "kernel-rejected").within(kernel.clone());
                let notes = vec![
                    format!("it said: {reason}"),
                    "no program with a relocation can load; use a newer loader".into(),
                ];
                self.sight_whole(
                    visit,
                    identity,
                    kernel,
                    format!("cannot read the BTF of {kernel}"),
                    notes,
                );
                REFUSED.name
            }
            Answer::RejectsOtherProgram(reason) => {
                self.tally.counts.add(Handling::Judged, cases);
                let identity = Identity::new(REFUSED.name, None, Cause::Rejected.name())
                    .within(format!("{} {reason}", chosen.name));
                let notes = vec![
                    format!("it said: {reason}"),
                    "this loader relocates every program, whichever you load; run without --program to see where it fails".into(),
                ];
                self.sight_whole(
                    visit,
                    identity,
                    &chosen.name,
                    format!(
                        "rejects {} on {kernel} for a program that you have left out",
                        chosen.name
                    ),
                    notes,
                );
                BLOCKED
            }
            Answer::Failed(examination) => {
                self.tally.counts.add(Handling::Judged, cases);
                let (verb, details) = examination.response.failure().unwrap_or_default();
                let breach = &examination.breaches[0];
                let identity = Identity::new(breach.rule.name, None, &breach.cause)
                    .within(chosen.name.clone());
                self.sight_whole(
                    visit,
                    identity,
                    &chosen.name,
                    format!("{verb} on {} with {kernel}", chosen.name),
                    vec![details],
                );
                breach.rule.name
            }
        };
        vec![verdict.into(); chosen.programs.len()]
    }

    fn judge(&mut self, visit: &mut Visit, relocated: &[Relocated]) -> Vec<String> {
        let Visit { chosen, kernel, .. } = *visit;
        let code = &chosen.object.code;
        let sites = visit.sites(relocated);
        for (number, site) in &sites {
            if let Comparison::Allowed(latitude) = site.comparison {
                self.tally.allow(
                    latitude.name(),
                    chosen.object.sites[*number].relocation.location(),
                );
            }
        }
        let given = Vec::from_iter(code.settings.iter().map(|setting| kernel.value_of(setting)));
        let world = World {
            code,
            sites: &sites,
            symbols: &kernel.symbols,
            given: &given,
            verifies_uncalled_functions: kernel.verifies_uncalled_functions,
        };
        let mut verdicts = Vec::new();
        for &program in &chosen.programs {
            let name = &code.functions[program].name;
            let examination = program::examine(&world, program);
            let mut words = BTreeSet::new();
            for flaw in &examination.flaws {
                let rank = chosen.sites.partition_point(|site| *site < flaw.fault.site);
                let evidence = Evidence {
                    chosen,
                    kernel: &kernel.target.name,
                    flaw,
                    resolution: &kernel.resolutions[visit.index][rank],
                    relocated: &relocated[rank],
                    comparison: sites[&flaw.fault.site].comparison,
                    verifies_uncalled_functions: kernel.verifies_uncalled_functions,
                };
                words.insert(self.sight_flaw(visit, name, &evidence));
            }
            if let Some(stop) = examination.stop {
                self.tally.gaps.insert(Gap::Unsupported(format!(
                    "`{name}` of {} {stop}",
                    chosen.name
                )));
                words.insert(INCOMPLETE.into());
            }
            let certain = words.clone();
            words.retain(|word| {
                word.strip_suffix('?')
                    .is_none_or(|rule| !certain.contains(rule))
            });
            if words.is_empty() {
                let has_relocations = !code.linked_sites(program).is_empty();
                words.insert(
                    if has_relocations {
                        Matrix::OK
                    } else {
                        Matrix::NOTHING
                    }
                    .into(),
                );
            }
            verdicts.push(Vec::from_iter(words).join(", "));
        }
        if relocated.iter().any(|one| one.outcome == Outcome::Failed) {
            for verdict in &mut verdicts {
                if verdict == Matrix::OK || verdict == Matrix::NOTHING {
                    *verdict = BLOCKED.into();
                }
            }
        }
        verdicts
    }

    /// Returns its word for the table, where a question mark says that it depends on a load-time value.
    fn sight_flaw(&mut self, visit: &mut Visit, program: &str, evidence: &Evidence) -> String {
        let cause = evidence.flaw.fault.cause;
        let location = evidence.location();
        let line = evidence
            .source()
            .map(|source| source.to_string())
            .unwrap_or_default();
        let scope = format!(
            "{} {location} {line} {:?}",
            visit.chosen.name,
            evidence.conditions()
        );
        let identity = Identity::new(evidence.rule(), None, cause.name()).within(scope);
        // A baseline that lists it for some values does not excuse it for all.
        let mark = if evidence.flaw.is_conditional() {
            "?"
        } else {
            ""
        };
        let key = format!("{location}: {cause}{mark}");
        self.sight(visit, program, identity, [location, key], || {
            evidence.explain()
        });
        format!("{}{mark}", evidence.rule())
    }

    /// Something that fails every program of an object.
    fn sight_whole(
        &mut self,
        visit: &mut Visit,
        identity: Identity,
        location: &str,
        summary: String,
        notes: Vec<String>,
    ) {
        let explanation = Explanation {
            summary,
            notes,
            ..Explanation::default()
        };
        for &program in &visit.chosen.programs {
            let program = &visit.chosen.object.code.functions[program].name;
            self.sight(
                visit,
                program,
                identity.clone(),
                [location.into(), format!("{location}: {}", identity.cause)],
                || explanation.clone(),
            );
        }
    }

    fn sight(
        &mut self,
        visit: &mut Visit,
        program: &str,
        identity: Identity,
        [location, key]: [String; 2],
        explain: impl FnOnce() -> Explanation,
    ) {
        let is_whole = location == visit.kernel.target.name || location == visit.chosen.name;
        if !is_whole
            && visit
                .request
                .only
                .as_ref()
                .is_some_and(|saved| saved.location != location)
        {
            return;
        }
        let example = match visit.explained.get(&identity) {
            Some(example) => *example,
            None => {
                let explanation = explain();
                self.explanations.push(Explanation {
                    cause: identity.cause.clone(),
                    summary: format!("{} {}", self.subject.title(), explanation.summary),
                    case: serde_json::json!({ SAVED_KEY: visit.saved(&location) }),
                    ..explanation
                });
                visit
                    .explained
                    .insert(identity.clone(), self.explanations.len() - 1);
                self.explanations.len() - 1
            }
        };
        let site = report::Site {
            key,
            objects: [&visit.chosen.name, program, &visit.kernel.target.name]
                .map(String::from)
                .into(),
            ..report::Site::default()
        };
        self.tally.record(Sighting {
            identity,
            remark: "".into(),
            count: 1,
            place: Some(Place {
                location,
                order: example as u64,
                site: Some(site),
            }),
            example,
        });
    }

    /// Each object that it has not taken, with the position of the kernel.
    pub fn skipped(&self) -> BTreeSet<(String, usize)> {
        let mut skipped = BTreeSet::new();
        for row in &self.matrix.rows {
            for (kernel, verdict) in row.verdicts.iter().enumerate() {
                if verdict == SKIPPED {
                    skipped.insert((row.object.clone(), kernel));
                }
            }
        }
        skipped
    }

    pub fn add_gap(&mut self, reason: String) {
        self.tally.gaps.insert(Gap::Unsupported(reason));
    }

    pub fn conclude(mut self) -> Result<Run> {
        self.collector.run.matrix = Some(self.matrix);
        // Nothing here depends on chance or on the time, so what was seen once is its own replay.
        let mut run = self.collector.conclude(self.tally, |suspects| {
            Ok(suspects
                .iter()
                .map(|suspect| Some(self.explanations[suspect.examples[0]].clone()))
                .collect())
        })?;
        for finding in &mut run.findings {
            finding.notes.push(spread(finding));
        }
        Ok(run)
    }
}

fn spread(finding: &Finding) -> String {
    let distinct = |index: usize| {
        let names: BTreeSet<&String> = finding
            .sites
            .iter()
            .map(|site| &site.objects[index])
            .collect();
        places(&Vec::from_iter(names.into_iter().cloned()))
    };
    format!(
        "affected: {} in {}, on {}",
        distinct(1),
        distinct(0),
        distinct(2)
    )
}
