//! Finds the functions of a file, and follows each once, callees first.

use rustc_hash::{FxHashMap, FxHashSet};

use super::conventions::{self, Call};
use super::coverage::{Coverage, Verdict};
use super::image::{Image, Region};
use super::listing::Listing;
use super::mistake::Mistake;
use super::summary::Summary;
use super::sweep::{guess_pointer, skip_padding};
use super::walk::{Outcome, Walk};
use super::{Landmarks, Scanned};
use crate::cpu::Span;
use crate::frames::Arch;

/// How deep calls are followed before their callers. A callee beyond that is taken to keep to the ABI.
const NESTING_MAX: usize = 24;
/// Functions are aligned to a page at most.
const PADDING_LEN_MAX: u64 = 4096 + 64;

/// Why an address is taken for a function's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    /// It is called, or the file says that it is one.
    Certain,
    /// Only the start-up files lead to it.
    StartUp,
    /// It counts only if it behaves like one.
    Guessed,
}

#[derive(Clone, Copy)]
enum Progress {
    /// It is being followed, or will be.
    Pending,
    Done(Summary),
    /// As a guess, it has failed.
    Rejected,
}

pub struct Survey<'a> {
    pub image: &'a dyn Image,
    pub arch: Arch,
    pub landmarks: &'a Landmarks,
    functions: FxHashMap<u64, Progress>,
    /// What [`Self::is_function`] has answered.
    starts: FxHashMap<u64, bool>,
    /// The region that it has looked at last, which is mostly the next to be followed.
    last_region: Option<Region>,
    /// Where code with a table makes a tail call into code without one, which is followed as a part of it.
    pub other_starts: Vec<u64>,
    postponed: Vec<(u64, Standing)>,
    /// One for each level of nesting that is not in use.
    listings: Vec<Listing<'a>>,
    nesting: usize,
    coverage: Coverage,
    mistakes: Vec<Mistake>,
    dead_ends: Vec<Mistake>,
    intrusions: Vec<(u64, Mistake)>,
    calls: Vec<Call>,
}

impl<'a> Survey<'a> {
    pub fn new(image: &'a dyn Image, landmarks: &'a Landmarks) -> Self {
        Self {
            image,
            arch: image.arch(),
            landmarks,
            functions: FxHashMap::default(),
            starts: FxHashMap::default(),
            last_region: None,
            other_starts: Vec::new(),
            postponed: Vec::new(),
            listings: Vec::new(),
            nesting: 0,
            coverage: Coverage::new(&landmarks.code),
            mistakes: Vec::new(),
            dead_ends: Vec::new(),
            intrusions: Vec::new(),
            calls: Vec::new(),
        }
    }

    pub fn run(mut self) -> Scanned {
        let landmarks = self.landmarks;
        for span in &landmarks.data {
            self.coverage.mark(*span, Verdict::Data);
        }
        for pointer in &landmarks.start_up {
            self.visit(*pointer, Standing::StartUp);
        }
        if let Some(pointer) = landmarks.entry.filter(|entry| !self.is_called(*entry)) {
            self.visit_entry_point(pointer);
        }
        // Other files call these, whatever their tables say.
        for pointer in landmarks.exported.iter().chain(&landmarks.public) {
            if landmarks.functions.binary_search(pointer).is_ok() {
                self.visit(*pointer, Standing::Certain);
            }
        }
        for pointer in &landmarks.functions {
            if self.is_function(*pointer) {
                self.visit(*pointer, Standing::Certain);
            }
        }
        // These come after the symbols, whose calls say best which instruction set a function without one is in.
        for address in &landmarks.entries {
            let pointer = guess_pointer(self.image, *address);
            if !self.has_followed(*address) && self.is_function(pointer) {
                self.visit(pointer, Standing::Certain);
            }
        }
        let image = self.image;
        let addresses = landmarks.entries.iter().chain(&landmarks.labels);
        let entries = addresses.map(|address| guess_pointer(image, *address));
        for pointer in landmarks.functions.iter().copied().chain(entries) {
            self.guess(pointer);
        }
        // Inside an entry of a table, a pointer is that of a label.
        for pointer in &landmarks.pointers {
            if !self.is_covered(*pointer) {
                self.guess(*pointer);
            }
        }
        for span in &landmarks.code {
            self.search(*span);
        }
        self.finish()
    }

    /// A branch that cannot be taken may lead anywhere, so a dead end counts only where no other path is right.
    fn confirm_dead_ends(&mut self) {
        let mut dead_ends = std::mem::take(&mut self.dead_ends);
        dead_ends.retain(|mistake| {
            self.coverage.at(self.arch.code_address(mistake.pointer)) < Verdict::Right
        });
        for mistake in dead_ends {
            // It may yet turn out to be a private convention.
            self.mark(mistake.pointer, Verdict::Right);
            self.mistakes.push(mistake);
        }
    }

    /// What nothing calls or points to is no function, but a part of the one that jumps to it.
    fn confirm_intrusions(&mut self) {
        if self.intrusions.is_empty() {
            return;
        }
        let Landmarks {
            exported,
            public,
            pointers,
            ..
        } = self.landmarks;
        let mut functions = FxHashSet::from_iter(self.calls.iter().map(|call| call.callee));
        functions.extend(exported.iter().chain(public).chain(pointers));
        for (start, mistake) in std::mem::take(&mut self.intrusions) {
            if !functions.contains(&start) {
                self.mistakes.push(mistake);
            }
        }
    }

    fn finish(mut self) -> Scanned {
        self.confirm_dead_ends();
        self.confirm_intrusions();
        // AArch64's `_start` holds the stub through which `main` is called.
        if let Some(entry) = self.landmarks.entry {
            let (span, _) = self.image.extent(self.arch.code_address(entry));
            self.mistakes
                .retain(|mistake| !span.contains(mistake.pointer) || !mistake.row.is_outermost());
        }
        let changed_by = |function| match self.functions.get(&function) {
            Some(Progress::Done(summary)) => summary.destroyed,
            _ => 0,
        };
        let undecided =
            conventions::excuse(&mut self.mistakes, &self.calls, self.landmarks, changed_by);
        for pointer in undecided {
            self.mark(pointer, Verdict::UnknownCallers);
        }
        let mut mistakes = std::mem::take(&mut self.mistakes);
        mistakes.sort_by_key(|mistake| (mistake.pointer, mistake.table));
        for mistake in &mistakes {
            self.mark(mistake.pointer, Verdict::Wrong);
        }
        let followed = self
            .functions
            .iter()
            .filter(|(_, progress)| matches!(progress, Progress::Done(_)));
        let mut functions = Vec::from_iter(followed.map(|(pointer, _)| *pointer));
        functions.extend(self.other_starts);
        functions.sort_unstable();
        functions.dedup();
        Scanned {
            arch: self.arch,
            coverage: self.coverage,
            mistakes,
            functions,
        }
    }

    fn mark(&mut self, pointer: u64, verdict: Verdict) {
        let first_byte = Span::new(self.arch.code_address(pointer), 1);
        self.coverage.mark(first_byte, verdict);
    }

    fn is_covered(&self, pointer: u64) -> bool {
        let (_, is_covered) = self.image.extent(self.arch.code_address(pointer));
        is_covered
    }

    fn has_followed(&self, address: u64) -> bool {
        self.is_called(address) || self.arch == Arch::Arm && self.is_called(address | 1)
    }

    /// Whether a pointer takes a Thumb function for ARM code or the reverse, as one that comes from data may.
    fn is_in_other_state(&self, pointer: u64) -> bool {
        let has_symbol = |pointer| self.landmarks.functions.binary_search(&pointer).is_ok();
        let other = pointer ^ 1;
        self.arch == Arch::Arm
            && !has_symbol(pointer)
            && (has_symbol(other) || self.is_called(other))
    }

    /// Whether a function has been found at an address.
    pub fn is_called(&self, pointer: u64) -> bool {
        matches!(
            self.functions.get(&pointer),
            Some(Progress::Pending | Progress::Done(_))
        )
    }

    /// Whether a jump to an address is a tail call, provided that the frame has been taken down.
    pub fn is_function(&mut self, pointer: u64) -> bool {
        if self.is_called(pointer) {
            return true;
        }
        if let Some(known) = self.starts.get(&pointer) {
            return *known;
        }
        let (image, address) = (self.image, self.arch.code_address(pointer));
        let mut is_start =
            !image.code(address).is_empty() && image.extent(address).0.address == address;
        if is_start {
            is_start = self
                .last_region
                .insert(image.region(address))
                .starts_function(image);
        }
        self.starts.insert(pointer, is_start);
        is_start
    }

    fn visit(&mut self, pointer: u64, standing: Standing) {
        self.summary(pointer, standing);
        while let Some((pointer, standing)) = self.postponed.pop() {
            self.functions.remove(&pointer);
            self.summary(pointer, standing);
        }
    }

    fn guess(&mut self, pointer: u64) {
        if self.coverage.at(self.arch.code_address(pointer)) == Verdict::Unreached {
            self.visit(pointer, Standing::Guessed);
        }
    }

    /// The kernel starts a program without a call, so its first function has no caller to describe.
    fn visit_entry_point(&mut self, pointer: u64) {
        self.functions.insert(pointer, Progress::Pending);
        let mut outcome = self.walk(pointer, Standing::Certain);
        // A library's entry point may be any of its functions.
        if !outcome.is_function {
            outcome.withdraw(Verdict::Outermost);
        }
        self.accept(pointer, outcome);
    }

    /// Looks for functions in the code that nothing has led to and no table covers: each starts after a gap's padding.
    fn search(&mut self, code: Span) {
        let mut address = code.address;
        while address < code.end()
            && let Some(skipped) = self.coverage.distance_to_unreached(address)
        {
            address += skipped;
            let (span, is_covered) = self.image.extent(address);
            let len_max = span.end().saturating_sub(address).max(1);
            let near = self
                .coverage
                .unreached(address, len_max.min(PADDING_LEN_MAX));
            if !is_covered && let Some(start) = skip_padding(self.image, near) {
                self.guess(guess_pointer(self.image, start));
                if self.coverage.at(start) != Verdict::Unreached {
                    address = start + 1;
                    continue;
                }
            }
            address = self.coverage.unreached(address, len_max).end();
        }
    }

    /// What a function does, or `None` if it was a guess and is none.
    pub fn summary(&mut self, pointer: u64, mut standing: Standing) -> Option<Summary> {
        if self.is_in_other_state(pointer) {
            return None;
        }
        if standing != Standing::Certain
            && self.is_function(pointer)
            && (standing == Standing::Guessed || self.is_covered(pointer))
        {
            standing = Standing::Certain;
        }
        match self.functions.get(&pointer) {
            Some(Progress::Done(summary)) => return Some(*summary),
            Some(Progress::Pending) => return Some(Summary::UNKNOWN),
            Some(Progress::Rejected) if standing == Standing::Guessed => return None,
            _ => {}
        }
        self.functions.insert(pointer, Progress::Pending);
        if self.nesting == NESTING_MAX {
            self.postponed.push((pointer, standing));
            return Some(Summary::UNKNOWN);
        }
        let mut outcome = self.walk(pointer, standing);
        if standing == Standing::Guessed {
            let is_confirmed = if self.is_covered(pointer) {
                outcome.is_function || outcome.is_proper && !outcome.has_mistakes()
            } else {
                outcome.is_code
            };
            if !is_confirmed {
                self.functions.insert(pointer, Progress::Rejected);
                return None;
            }
            if !outcome.is_function && outcome.has_mistakes() {
                outcome.withdraw(Verdict::LeavesElsewhere);
            }
        }
        let summary = outcome.summary;
        self.accept(pointer, outcome);
        Some(summary)
    }

    fn walk(&mut self, pointer: u64, standing: Standing) -> Outcome {
        let mut listing = self
            .listings
            .pop()
            .unwrap_or_else(|| Listing::new(self.image));
        let address = self.arch.code_address(pointer);
        let home = self
            .last_region
            .take_if(|region| region.span.contains(address));
        listing.start(home.unwrap_or_else(|| self.image.region(address)), address);
        self.nesting += 1;
        let outcome = Walk::new(self, &mut listing, pointer, standing).run();
        self.nesting -= 1;
        self.listings.push(listing);
        outcome
    }

    fn accept(&mut self, pointer: u64, outcome: Outcome) {
        self.functions
            .insert(pointer, Progress::Done(outcome.summary));
        self.coverage.mark_all(&outcome.verdicts);
        self.mistakes.extend(outcome.mistakes);
        self.dead_ends.extend(outcome.dead_ends);
        self.intrusions.extend(outcome.intrusions);
        self.calls
            .extend(outcome.calls.into_iter().map(|(callee, reliance)| Call {
                caller: pointer,
                callee,
                reliance,
            }));
    }
}
