//! What one table says at one moment, and how a wrong answer is shown.

use understudy_model::frames::row::Recovered;
use understudy_model::frames::shadow::{Base, Call, Link};
use understudy_model::frames::{Arch, Registers, oracle, reference, slot};
use understudy_sim::frames::{Moment, Process};

use super::duty::EXIDX;
use super::ledger::{Culprit, Evidence, Example, Ledger, Scope};
use super::witness::Survey;
use crate::engine::Description;
use crate::frames::describe::{FRAMES_SHOWN, frame, names};
use crate::frames::map::Mapped;
use crate::report::Picture;

const BOTTOM_REMEDY: &str = "an unwinder stops only where the return address is undefined or zero; say .cfi_undefined for it";
const UNCALLED_REMEDY: &str = "no call has led there. If another function jumps to it, describe that function's frame; if it is the first on its stack, say .cfi_undefined for the return address";

/// Whose registers a table gets wrong.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Victim {
    Caller,
    Interrupted,
    /// The function is at the bottom of its stack.
    Nobody,
    /// It may be, or may have been jumped to by code that was not followed.
    Unknown,
}

impl Victim {
    pub fn summary(self, function: &str, arch: Arch, slots: u32) -> String {
        let names = names(arch, slots);
        match self {
            Self::Caller => format!("gives the caller of `{function}` a wrong {names}"),
            Self::Interrupted => {
                format!(
                    "gives the code that the signal restorer `{function}` resumes a wrong {names}"
                )
            }
            Self::Nobody => format!("gives a caller to `{function}`, the bottom of its stack"),
            Self::Unknown => format!("gives `{function}` a caller that it does not have"),
        }
    }
}

pub struct Claim<'a> {
    pub table: &'static str,
    pub recovered: &'a Recovered,
    pub rule: &'a dyn Fn() -> String,
    /// A bit for each slot that the code has promised nobody.
    pub unkept: u32,
}

impl Claim<'_> {
    /// A bit for each slot that it gets wrong.
    #[inline]
    pub fn wrong_slots(&self, moment: &Moment<impl Process>) -> u32 {
        let Some((truth, frame)) = moment.shadow.innermost() else {
            return oracle::wrong_slots_at_bottom(self.recovered);
        };
        let wrong = oracle::wrong_slots(truth, self.recovered) & !(frame.unknown | self.unkept);
        if wrong != 0 && self.has_other_reading(moment, frame.link) {
            return 0;
        }
        wrong
    }

    /// Whether it is right although it does not give the innermost call.
    #[cold]
    fn has_other_reading(&self, moment: &Moment<impl Process>, link: Link) -> bool {
        match link {
            Link::Planted => oracle::wrong_slots_at_bottom(self.recovered) == 0,
            // A table may describe the function's own frame, as that of a retpoline does.
            Link::Local => match moment.shadow.around_local_calls() {
                Some((call, frame)) => {
                    oracle::wrong_slots(call, self.recovered) & !(frame.unknown | self.unkept) == 0
                }
                None => self.recovered.is_outermost(),
            },
            Link::Called | Link::Interrupted => false,
        }
    }

    #[cold]
    pub fn record(
        &self,
        ledger: &mut Ledger,
        survey: &Survey,
        moment: &Moment<impl Process>,
        wrong: u32,
    ) {
        let site = moment.site;
        let function = survey.function_of(site);
        let arch = moment.registers.arch;
        let victim = match moment.shadow.innermost() {
            None if moment.shadow.base() == Base::Uncalled => Victim::Unknown,
            None => Victim::Nobody,
            Some((_, frame)) if frame.link == Link::Interrupted => Victim::Interrupted,
            Some(_) => Victim::Caller,
        };
        for (rule, slots) in oracle::rules_of(wrong) {
            let culprit = Culprit::in_function(function.span.address, rule, self.table);
            ledger.record(site, culprit, slots, Scope::Site(site), || {
                let text = (self.rule)();
                let mut description = Description::new(victim.summary(&function.name, arch, slots))
                    .picture(self.comparison(survey, moment, wrong))
                    .note(format!("the rule in {}: {text}", self.table));
                description.notes.extend(self.inheritance(survey, moment));
                match victim {
                    Victim::Nobody => description.notes.push(BOTTOM_REMEDY.into()),
                    Victim::Unknown => description.notes.push(UNCALLED_REMEDY.into()),
                    Victim::Caller | Victim::Interrupted => {}
                }
                Example {
                    site,
                    description,
                    label: format!("wrong before this runs: {}", names(arch, wrong)),
                    evidence: Evidence::Rule { text, victim },
                }
            });
        }
    }

    /// Says so if an `.ARM.exidx` entry starts in an earlier function.
    fn inheritance(&self, survey: &Survey, moment: &Moment<impl Process>) -> Option<String> {
        if self.table != EXIDX {
            return None;
        }
        let (binary, at) = survey.map.find(moment.registers.pc)?;
        let start = moment.registers.pc - (at - binary.exidx.around(at).address);
        (start < survey.function_of(moment.site).span.address).then(|| {
            format!(
                "that entry is `{}`'s, and also covers what follows without a .fnstart",
                survey.map.function(start).name
            )
        })
    }

    /// The wrong registers, and then the two stacks.
    fn comparison(&self, survey: &Survey, moment: &Moment<impl Process>, wrong: u32) -> Picture {
        let arch = moment.registers.arch;
        let mut rows = Vec::new();
        if let Some((truth, _)) = moment.shadow.innermost() {
            for slot in (0..slot::LINK).rev().filter(|slot| wrong >> slot & 1 == 1) {
                rows.push([
                    format!("caller's {}", names(arch, 1 << slot)),
                    format!("{:#x}", truth.0[slot]),
                    self.value_text(slot),
                ]);
            }
        }
        let mut claimed = Vec::from_iter(self.recovered.get(slot::LINK));
        if !claimed.is_empty() {
            let mut caller: Registers = moment.registers.clone();
            caller.slots[..slot::SCRATCH].copy_from_slice(&self.recovered.call.0);
            let code = Mapped(&survey.map, moment.space);
            claimed.extend(reference::onward(
                caller,
                FRAMES_SHOWN - 1,
                &code,
                moment.space,
            ));
        }
        let latest_first = moment.shadow.calls().iter().rev();
        let calls = Vec::from_iter(latest_first.take(FRAMES_SHOWN).map(Call::pc));
        let cell = |stack: &[u64], depth: usize| match stack.get(depth) {
            Some(pc) => frame(&survey.map, arch, moment.space.listed(*pc)),
            None => "-".to_owned(),
        };
        for depth in 0..calls.len().max(claimed.len()) {
            rows.push([
                format!("frame {}", depth + 1),
                cell(&calls, depth),
                cell(&claimed, depth),
            ]);
        }
        Picture::table(["", "true", "claimed"], rows)
    }

    fn value_text(&self, slot: usize) -> String {
        match self.recovered.get(slot) {
            Some(value) => format!("{value:#x}"),
            None if self.recovered.undefined >> slot & 1 == 1 => "undefined".into(),
            None => "unreadable".into(),
        }
    }
}
