//! One finding for each function, table and rule.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use understudy_model::Rule;
use understudy_model::frames::oracle;
use understudy_model::frames::rules::{CORRUPT_UNWIND_INFO, NO_UNWIND_INFO};
use understudy_model::frames::scan::{Image, Mistake, Scanned, Verdict};

use super::file::File;
use super::flaws::Flaws;
use super::functions::Function;
use super::{SAVED_KEY, describe};
use crate::frames::binary::Lines;
use crate::frames::describe::{NO_TABLE_REMEDY, names};
use crate::frames::selection::demangled;
use crate::report::{Line, Picture, Site, counted};
use crate::verdict::{Explanation, Identity, Place, Sighting};
use crate::word;

/// A file in which more functions than this have no table gets one finding for them all.
const UNCOVERED_FINDINGS_MAX: usize = 100;

/// What a saved case holds. It names the file, so that it passes once that is fixed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Case {
    #[serde(with = "word::path")]
    pub file: PathBuf,
    pub member: Option<String>,
    pub function: Option<String>,
    #[serde(default, with = "word::optional_path")]
    pub sysroot: Option<PathBuf>,
}

/// Each sighting's example is a position among the explanations.
#[derive(Default)]
pub struct Findings {
    pub sightings: Vec<Sighting<usize>>,
    pub explanations: Vec<Explanation>,
}

impl Findings {
    /// They are shown in the order in which they are added.
    pub fn absorb(&mut self, later: Self) {
        let before = self.explanations.len();
        self.explanations.extend(later.explanations);
        for mut sighting in later.sightings {
            sighting.example += before;
            if let Some(place) = &mut sighting.place {
                place.order += before as u64;
            }
            self.sightings.push(sighting);
        }
    }
}

/// Collects the findings of one ELF file.
pub struct InFile<'a> {
    file: &'a File,
    scanned: &'a Scanned,
    case: &'a Case,
    is_among_others: bool,
    findings: Findings,
    /// For each explanation, the address whose line of source it shows.
    addresses: Vec<Option<u64>>,
    /// The functions that have no table, each with the instructions that lack one.
    uncovered: Vec<(u64, Vec<u64>)>,
    flaws: Flaws<'a>,
}

impl<'a> InFile<'a> {
    pub fn new(
        file: &'a File,
        scanned: &'a Scanned,
        case: &'a Case,
        is_among_others: bool,
    ) -> Self {
        Self {
            file,
            scanned,
            case,
            is_among_others,
            findings: Findings::default(),
            addresses: Vec::new(),
            uncovered: Vec::new(),
            flaws: Flaws::new(file),
        }
    }

    pub fn add_function(
        &mut self,
        function: &Function,
        instructions: &[(u64, Verdict)],
        uncovered: &[u64],
        mistakes: &[&Mistake],
    ) {
        if !uncovered.is_empty() {
            self.uncovered
                .push((function.span.address, uncovered.to_vec()));
        }
        self.add_corruption(function, instructions);

        let mut by_rule = BTreeMap::<_, (&Rule, u32, Vec<&Mistake>)>::new();
        for mistake in mistakes {
            for (position, (rule, slots)) in oracle::rules_of(u32::MAX).enumerate() {
                if mistake.slots() & slots != 0 {
                    let key = (mistake.table, position);
                    by_rule
                        .entry(key)
                        .or_insert((rule, slots, Vec::new()))
                        .2
                        .push(mistake);
                }
            }
        }
        for (rule, slots, mut mistakes) in by_rule.into_values() {
            mistakes.dedup_by_key(|mistake| mistake.pointer);
            self.add_mistakes(function, instructions, rule, slots, &mistakes);
        }
    }

    fn add_mistakes(
        &mut self,
        function: &Function,
        instructions: &[(u64, Verdict)],
        rule: &'static Rule,
        slots: u32,
        mistakes: &[&Mistake],
    ) {
        let (arch, first) = (self.file.arch(), mistakes[0]);
        // An instruction or two are enough to show, but the summary names every register.
        let wrong = mistakes
            .iter()
            .fold(0, |all, mistake| all | mistake.slots());
        let wrong_names = names(arch, wrong & slots);
        let summary = format!(
            "gives the caller of {} a wrong {wrong_names}",
            self.mention(function)
        );
        let moment = if first.is_during_call {
            "during this call"
        } else {
            "before this runs"
        };
        let label = format!("wrong {moment}: {}", names(arch, first.slots()));
        let listing = describe::listing(function, instructions, first.pointer, first.table, &label);
        let mut explanation = self.explanation(Some(function), summary);
        explanation.pictures = vec![Picture::listing(listing), describe::comparison(arch, first)];
        explanation.notes.push(format!(
            "the rule in {}: {}",
            first.table,
            first.row.text(arch)
        ));
        if let Some(branch) = first.branch {
            let branch = arch.code_address(branch);
            let place = Function::at(self.file, self.scanned, branch).location(branch);
            explanation
                .notes
                .push(format!("the path comes through {place}"));
        }
        self.explain(explanation, Some(arch.code_address(first.pointer)));

        // An offset changes with every added instruction. What the table says there does not.
        let mut stretch: Option<(usize, String, String)> = None;
        for mistake in mistakes {
            let address = arch.code_address(mistake.pointer);
            let position = instructions.partition_point(|(other, _)| *other < address);
            let (location, text) = (function.location(address), mistake.row.text(arch));
            let start = match stretch {
                Some((last, same, start)) if last + 1 == position && same == text => start,
                _ => location.clone(),
            };
            let mut site = self.site(format!("{}; {}: {text}", function.name(), mistake.table));
            site.occurrences.insert(start.clone());
            self.record(rule, &function.name(), mistake.table, location, site, 1);
            stretch = Some((position, text, start));
        }
    }

    fn add_corruption(&mut self, function: &Function, instructions: &[(u64, Verdict)]) {
        let span = function.span;
        for (table, cause) in self.flaws.of_function(span, instructions) {
            let summary = format!("cannot use {table} for {}: {cause}", self.mention(function));
            self.explain(
                self.explanation(Some(function), summary),
                Some(span.address),
            );
            let site = self.site(format!("{}; {table}", function.name()));
            let location = function.location(span.address);
            self.record(
                &CORRUPT_UNWIND_INFO,
                &function.name(),
                table,
                location,
                site,
                1,
            );
        }
    }

    pub fn add_flaws_of_tables(&mut self) {
        for (table, cause) in self.flaws.of_tables() {
            let summary = format!("cannot use {table} of {}: {cause}", self.path());
            self.explain(self.explanation(None, summary), None);
            let site = self.site(table.to_owned());
            self.record(
                &CORRUPT_UNWIND_INFO,
                table,
                table,
                table.to_owned(),
                site,
                1,
            );
        }
    }

    fn add_uncovered(&mut self) {
        let uncovered = std::mem::take(&mut self.uncovered);
        let is_one_finding = uncovered.len() > UNCOVERED_FINDINGS_MAX;
        if is_one_finding {
            let functions = counted(uncovered.len() as u64, "function");
            let summary = format!("has no rule for {functions} of {}", self.path());
            let mut explanation = self.explanation(None, summary);
            explanation.notes.push(NO_TABLE_REMEDY.into());
            self.explain(explanation, None);
        }
        for (start, addresses) in uncovered {
            let function = Function::at(self.file, self.scanned, start);
            let name = function.name();
            let site = self.site(name.clone());
            if is_one_finding {
                let location = function.location(addresses[0]);
                self.record(
                    &NO_UNWIND_INFO,
                    "",
                    "",
                    location,
                    site,
                    addresses.len() as u64,
                );
                continue;
            }
            let summary = format!("has no rule for {}", self.mention(&function));
            let mut explanation = self.explanation(Some(&function), summary);
            let instructions =
                Vec::from_iter(addresses.iter().map(|one| (*one, Verdict::Uncovered)));
            let pointer = addresses[0] | self.scanned.thumb_bit(addresses[0]);
            let listing = describe::listing(
                &function,
                &instructions,
                pointer,
                "",
                "no table covers this",
            );
            explanation.pictures.push(Picture::listing(listing));
            explanation.notes.push(NO_TABLE_REMEDY.into());
            self.explain(explanation, Some(addresses[0]));
            for address in addresses {
                let location = function.location(address);
                self.record(&NO_UNWIND_INFO, &name, "", location, site.clone(), 1);
            }
        }
    }

    pub fn finish(mut self) -> Findings {
        self.add_uncovered();
        if self.findings.explanations.is_empty() {
            return self.findings;
        }
        let addresses = Vec::from_iter(self.addresses.iter().map(|address| address.unwrap_or(0)));
        let sources = Lines::of(&self.file.binary).find(&addresses);
        for (explanation, source) in self.findings.explanations.iter_mut().zip(sources) {
            if let (Some(text), Some(Picture::Listing { lines })) =
                (source, explanation.pictures.first_mut())
            {
                lines.splice(..0, [Line::new(text), Line::new("")]);
            }
        }
        self.findings
    }

    fn path(&self) -> String {
        self.file.binary.path.display().to_string()
    }

    /// A function in a sentence.
    fn mention(&self, function: &Function) -> String {
        let name = format!("`{}`", demangled(&function.name()));
        if self.is_among_others {
            format!("{name} in {}", self.path())
        } else {
            name
        }
    }

    fn explanation(&self, function: Option<&Function>, summary: String) -> Explanation {
        let case = Case {
            function: function.map(Function::name),
            ..self.case.clone()
        };
        Explanation {
            cause: case.function.clone().unwrap_or_else(|| self.path()),
            summary: format!("cfi {summary}"),
            case: serde_json::json!({ SAVED_KEY: case }),
            ..Explanation::default()
        }
    }

    /// Starts a finding. Its sightings follow.
    fn explain(&mut self, explanation: Explanation, address: Option<u64>) {
        self.findings.explanations.push(explanation);
        self.addresses.push(address);
    }

    /// A library's version changes with each release, and what it is called before that does not.
    fn site(&self, key: String) -> Site {
        let name = self
            .file
            .binary
            .path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        let lasting = name.split_inclusive(".so").next().unwrap_or_default();
        Site {
            key,
            objects: vec![lasting.to_owned()],
            ..Site::default()
        }
    }

    fn record(
        &mut self,
        rule: &'static Rule,
        cause: &str,
        table: &str,
        location: String,
        site: Site,
        count: u64,
    ) {
        let example = self.findings.explanations.len() - 1;
        let scope = format!("{} {table} {example}", self.path());
        self.findings.sightings.push(Sighting {
            identity: Identity::new(rule.name, None, cause).within(scope),
            remark: "".into(),
            count,
            place: Some(Place {
                location,
                order: example as u64,
                site: Some(site),
            }),
            example,
        });
    }
}
