//! Scans one ELF file, and turns its verdicts into counts and findings.

use std::collections::{BTreeMap, BTreeSet};

use understudy_model::frames::Arch;
use understudy_model::frames::scan::{self, Image, Mistake, Scanned, Verdict};

use super::file::File;
use super::findings::{Case, Findings};
use super::functions::{self, Function};
use crate::frames::binary::Glue;
use crate::frames::selection::FunctionPattern;
use crate::frames::skips;
use crate::verdict::{Counts, Handling};

/// Why instructions are neither right nor wrong.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    Unreached,
    LeavesElsewhere,
    FrameLost,
    ValueLost,
    UnknownCallers,
    TooManyPaths,
    MayBeData,
    NoSections,
}

impl Doubt {
    fn has_table(self) -> bool {
        !matches!(self, Self::MayBeData | Self::NoSections)
    }

    pub fn text(self) -> &'static str {
        match self {
            Self::Unreached => "no path that could be followed leads there",
            Self::LeavesElsewhere => "the code does not return to a caller, as in longjmp",
            Self::FrameLost => {
                "the value from which the rule finds the frame could not be followed"
            }
            Self::ValueLost => "a saved register could not be followed",
            Self::UnknownCallers => {
                "a register is destroyed, and the function's callers are not known"
            }
            Self::TooManyPaths => "the function has too many paths",
            Self::NoSections => {
                "no table covers it, and without section headers it may be the linker's"
            }
            Self::MayBeData => "no table covers it and no path leads there, so it may be data",
        }
    }
}

/// What some files have shown.
#[derive(Default)]
pub struct Examination {
    pub counts: Counts,
    pub findings: Findings,
    /// The number of instructions, and the first of them in each function.
    pub doubts: BTreeMap<Doubt, (u64, Vec<String>)>,
    /// Of the instructions that a table covers, how many there are and how many are decided.
    pub covered: u64,
    pub decided: u64,
    pub function_count: u64,
    /// The positions of the patterns that have matched.
    pub matched: BTreeSet<usize>,
}

impl Examination {
    pub fn absorb(&mut self, later: Self) {
        self.counts.absorb(&later.counts);
        self.findings.absorb(later.findings);
        for (doubt, (count, places)) in later.doubts {
            let known = self.doubts.entry(doubt).or_default();
            known.0 += count;
            known.1.extend(places);
        }
        self.covered += later.covered;
        self.decided += later.decided;
        self.function_count += later.function_count;
        self.matched.extend(later.matched);
    }
}

/// What becomes of one instruction.
enum Fate {
    /// It is right, or part of a finding.
    Judged,
    Undecided(Doubt),
    Skipped(&'static str),
}

pub struct Examiner<'a> {
    pub file: &'a File,
    pub case: &'a Case,
    pub patterns: &'a [FunctionPattern],
    /// Whether places name their file, because it is not the only one.
    pub is_among_others: bool,
}

impl Examiner<'_> {
    pub fn examine(&self, examination: &mut Examination) {
        let scanned = scan::scan(self.file, &self.file.landmarks);
        let mut found =
            super::findings::InFile::new(self.file, &scanned, self.case, self.is_among_others);
        let mut instructions = Vec::new();
        for function in functions::all(self.file, &scanned) {
            let is_selected = self.is_selected(&function, &mut examination.matched);
            let mut mistakes = Vec::from_iter(self.mistakes(&scanned, &function));
            if !is_selected {
                mistakes.retain(|mistake| self.starts_in_selected(&scanned, mistake));
                if mistakes.is_empty() {
                    continue;
                }
            }
            instructions.clear();
            scanned.instructions(self.file, function.span, |address, verdict| {
                instructions.push((address, verdict));
            });
            let mut uncovered = Vec::new();
            if is_selected {
                uncovered = self.count(&function, &instructions, examination);
            }
            found.add_function(&function, &instructions, &uncovered, &mistakes);
        }
        if self.patterns.is_empty() {
            found.add_flaws_of_tables();
        }
        examination.findings.absorb(found.finish());
    }

    fn is_selected(&self, function: &Function, matched: &mut BTreeSet<usize>) -> bool {
        let mut is_selected = self.patterns.is_empty();
        for (position, pattern) in self.patterns.iter().enumerate() {
            let is_match = match function.symbols {
                [] => pattern.text.contains("0x") && pattern.matches(&function.name()),
                symbols => symbols.iter().any(|symbol| pattern.matches(symbol)),
            };
            if is_match {
                matched.insert(position);
                is_selected = true;
            }
        }
        is_selected
    }

    /// A function may go on in another's code, as in a shared epilogue.
    fn starts_in_selected(&self, scanned: &Scanned, mistake: &Mistake) -> bool {
        let entry = self.file.arch().code_address(mistake.entry);
        let function = Function::at(self.file, scanned, entry);
        self.is_selected(&function, &mut BTreeSet::new())
    }

    fn mistakes<'s>(&self, scanned: &'s Scanned, function: &Function) -> &'s [Mistake] {
        let position = |address| {
            scanned
                .mistakes
                .partition_point(|one| one.pointer < address)
        };
        &scanned.mistakes[position(function.span.address)..position(function.span.end())]
    }

    /// Counts a function's instructions, and returns those that need a table and have none.
    fn count(
        &self,
        function: &Function,
        instructions: &[(u64, Verdict)],
        all: &mut Examination,
    ) -> Vec<u64> {
        let mut uncovered = Vec::new();
        let mut doubts = BTreeSet::new();
        let mut is_judged = false;
        for run in instructions.chunk_by(|one, next| one.1 == next.1) {
            let ((first, verdict), count) = (run[0], run.len() as u64);
            match self.fate(first, verdict) {
                Fate::Skipped(reason) => all.counts.skip(reason, count),
                Fate::Undecided(doubt) => {
                    all.counts.add(Handling::Undecided, count);
                    let (total, places) = all.doubts.entry(doubt).or_default();
                    *total += count;
                    if doubts.insert(doubt) {
                        places.push(self.place(function, first));
                    }
                    if doubt.has_table() {
                        all.covered += count;
                    }
                }
                Fate::Judged => {
                    all.counts.add(Handling::Judged, count);
                    is_judged = true;
                    if verdict == Verdict::Uncovered {
                        uncovered.extend(run.iter().map(|(address, _)| *address));
                    } else {
                        all.covered += count;
                        all.decided += count;
                    }
                }
            }
        }
        all.function_count += u64::from(is_judged);
        uncovered
    }

    fn place(&self, function: &Function, address: u64) -> String {
        let location = function.location(address);
        if self.is_among_others {
            format!("{}: {location}", self.file.binary.path.display())
        } else {
            location
        }
    }

    fn fate(&self, address: u64, verdict: Verdict) -> Fate {
        let doubt = match verdict {
            Verdict::Right | Verdict::Wrong | Verdict::Damaged => return Fate::Judged,
            Verdict::Outermost => {
                return Fate::Skipped(skips::OUTERMOST);
            }
            Verdict::SignalFrame => return Fate::Skipped("only a run can judge a signal's frame"),
            Verdict::BetweenCalls => return Fate::Skipped(skips::ONLY_AT_CALLS),
            Verdict::Uncovered if self.file.binary.symbols.section(address).is_none() => {
                Doubt::NoSections
            }
            Verdict::Uncovered | Verdict::StartUp => {
                return self
                    .excuse(address, verdict)
                    .map_or(Fate::Judged, Fate::Skipped);
            }
            Verdict::Unreached if !self.file.extent(address).1 => Doubt::MayBeData,
            Verdict::Unreached | Verdict::Data | Verdict::Continued => Doubt::Unreached,
            Verdict::LeavesElsewhere => Doubt::LeavesElsewhere,
            Verdict::FrameLost => Doubt::FrameLost,
            Verdict::ValueLost => Doubt::ValueLost,
            Verdict::UnknownCallers => Doubt::UnknownCallers,
            Verdict::TooManyPaths => Doubt::TooManyPaths,
        };
        match (self.file.binary.glue(address), doubt) {
            (Some(Glue::Stub), _) => Fate::Skipped("the linker's stubs lead into the loader"),
            (_, Doubt::MayBeData) if self.file.binary.exidx.entry(address).is_some() => {
                Fate::Skipped(skips::ONLY_AT_CALLS)
            }
            (_, Doubt::MayBeData) => self
                .excuse(address, verdict)
                .map_or(Fate::Undecided(doubt), Fate::Skipped),
            _ => Fate::Undecided(doubt),
        }
    }

    /// Why some code needs no table. What the user has asked for does.
    fn excuse(&self, address: u64, verdict: Verdict) -> Option<&'static str> {
        let binary = &self.file.binary;
        if verdict == Verdict::StartUp {
            return Some(skips::START_UP);
        }
        let is_named = self.patterns.iter().any(|pattern| !pattern.has_wildcard());
        match (binary.glue(address), binary.exidx.at(address)) {
            _ if is_named => None,
            (Some(Glue::Stub), _) => Some(skips::STUB),
            (Some(Glue::StartUp), _) => Some(skips::START_UP),
            (None, Some(None)) => Some(skips::CANNOT_UNWIND),
            (None, None) if self.file.arch() == Arch::Arm && binary.dwarf.is_empty() => {
                Some("the file has no .ARM.exidx, as is usual for C")
            }
            _ => None,
        }
    }
}
