//! What one loader has come to, kernel after kernel.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use understudy_model::bitfield::program::instruction::LOAD_WIDE;
use understudy_model::bitfield::program::{self, Site, World};
use understudy_model::bitfield::relocation::oracle::{Comparison, Outcome};
use understudy_model::bitfield::relocation::{RelocationKind, reference};
use understudy_model::bitfield::rules::REFUSED;

use super::SAVED_KEY;
use super::asking::{Answer, Inquiry, Relocated};
use super::explain::Evidence;
use super::kernel::ResolvedKernel;
use super::request::{Chosen, Request, SavedCheck, absolute};
use crate::engine::{Driver, Examiner, Settings, Subject};
use crate::error::Result;
use crate::report::{self, Finding, Gap, Matrix, MatrixRow, Run, names_in, places};
use crate::suites::bitfield::Bitfield;
use crate::suites::bitfield::objects::{Objects, TAKES_NO_OBJECTS};
use crate::verdict::{
    Collector, Explanation, Handling, Identity, Place, Sighting, Tally, Tolerance,
};

const SKIPPED: &str = "skipped";
const INCOMPLETE: &str = "incomplete";

pub struct Ledger<'a> {
    subject: &'a Subject<Bitfield>,
    objects: &'a [Chosen<'a>],
    settings: &'a Settings,
    collector: Collector<'a>,
    /// An example is the position of its explanation.
    tally: Tally<usize>,
    explanations: Vec<Explanation>,
    matrix: Matrix,
}

/// One object on one kernel.
struct Visit<'a> {
    request: &'a Request,
    kernel: &'a ResolvedKernel<'a>,
    index: usize,
    chosen: &'a Chosen<'a>,
    /// What has been explained, for all of its programs.
    explained: HashMap<Identity, usize>,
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
            settings,
            collector,
            tally: Tally::default(),
            explanations: Vec::new(),
            matrix,
        })
    }

    pub fn add(&mut self, request: &Request, kernel: &ResolvedKernel) -> Result<()> {
        self.matrix.targets.push(kernel.target.name.clone());
        self.collector
            .run
            .names
            .extend(names_in(&kernel.target.name).map(String::from));
        let loader = self.subject.companion::<Objects>();
        // Its process keeps the kernel's types for every object.
        let mut examiner = loader.map(|loader| Examiner::new(loader, self.settings.timeout));
        let mut verdicts = Vec::new();
        for (index, chosen) in self.objects.iter().enumerate() {
            let mut visit = Visit {
                request,
                kernel,
                index,
                chosen,
                explained: HashMap::new(),
            };
            let answer = match &mut examiner {
                _ if chosen.sites.is_empty() => Ok(Answer::Relocated(Vec::new())),
                None => Ok(Answer::Skipped(TAKES_NO_OBJECTS.into())),
                Some(examiner) if matches!(examiner.subject.driver, Driver::Contained(_)) => {
                    Ok(visit.by_reference())
                }
                Some(examiner) => Inquiry {
                    examiner,
                    chosen,
                    kernel,
                }
                .ask(),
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

impl Visit<'_> {
    fn by_reference(&self) -> Answer {
        let object = &self.chosen.object;
        let relocate = |(site, resolution): (&usize, _)| {
            let site = &object.sites[*site];
            let patched = reference::patch(
                &site.relocation,
                resolution,
                site.original,
                object.code.order,
            );
            Outcome::from(patched).into()
        };
        Answer::Relocated(
            self.chosen
                .sites
                .iter()
                .zip(&self.kernel.resolutions[self.index])
                .map(relocate)
                .collect(),
        )
    }

    /// By the number of the relocation.
    fn sites(&self, relocated: &[Relocated]) -> BTreeMap<usize, Site> {
        let object = &self.chosen.object;
        let asked = |kind| {
            let sites = object
                .sites
                .iter()
                .filter(|site| site.relocation.kind == kind);
            BTreeSet::from_iter(sites.map(|site| site.relocation.location()))
        };
        // The macros for bitfields ask for the sign too, and use it only themselves.
        let known_signs = &asked(RelocationKind::FieldSigned) - &asked(RelocationKind::RightShift);
        let resolutions = &self.kernel.resolutions[self.index];
        let mut sites = BTreeMap::new();
        for ((&number, resolution), relocated) in
            self.chosen.sites.iter().zip(resolutions).zip(relocated)
        {
            let own = &object.sites[number];
            let mut site = Site::new(
                &own.relocation,
                resolution,
                own.original,
                relocated.outcome,
                object.code.order,
            );
            if !known_signs.is_empty() && known_signs.contains(&own.relocation.location()) {
                site.knows_sign();
            }
            if relocated.is_call
                && own.original.opcode == LOAD_WIDE
                && object.code.is_jumped_over(own.position)
            {
                site.moves_jumps();
            }
            sites.insert(number, site);
        }
        sites
    }

    fn saved(&self, location: &str) -> SavedCheck {
        let target = self.kernel.target;
        let sources = [&target.source]
            .into_iter()
            .chain(self.kernel.modules.iter().copied());
        let mut targets = Vec::from_iter(sources.map(|source| absolute(&source.file)));
        targets.dedup();
        let code = &self.chosen.object.code;
        let assignments = self
            .kernel
            .assignments
            .iter()
            .filter(|one| code.settings.iter().any(|setting| setting.name == one.name));
        let mut programs = Vec::new();
        if !self.request.programs.is_empty() {
            programs.extend(
                self.chosen
                    .programs
                    .iter()
                    .map(|program| code.functions[*program].name.clone()),
            );
        }
        SavedCheck {
            object: absolute(&self.chosen.object.file.path),
            targets,
            kernel: absolute(&target.source.path),
            programs,
            set: assignments
                .map(|one| format!("{}={}", one.name, one.value))
                .collect(),
            location: location.into(),
        }
    }
}
