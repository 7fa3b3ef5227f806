//! Subject `cfi` on a real program: one frame at each instruction, so the depth of the stack costs nothing.

use understudy_model::frames::row::Recovered;
use understudy_model::frames::shadow::{Base, Link};
use understudy_model::frames::{rules, slot};
use understudy_sim::frames::{Moment, Process, Site};

use super::choice::Request;
use super::claim::{Claim, Victim};
use super::duty::{Duty, EXIDX, Instruction, Rules, StartUp};
use super::excuses::Excuses;
use super::ledger::{Account, Culprit, Evidence, Example, Ledger, Scope};
use super::witness::Survey;
use crate::engine::Description;
use crate::frames::describe::NO_TABLE_REMEDY;

pub const NO_FILE: &str = "the code comes from no file";
const UNKNOWN_CALLER: &str = "the function's caller is not known";
const NEWBORN: &str = "a new thread has yet to find out that it is not its parent";
const ENTRY_STUB: &str = "the entry point's table covers the stub through which `main` is called";

#[derive(Default)]
pub struct TableJudge<'a> {
    pub ledger: Ledger<'a>,
    pub excuses: Excuses,
    /// By site.
    duties: Vec<Duty>,
    start_up: StartUp,
}

impl TableJudge<'_> {
    /// Returns whether judging the site needs the scratch registers.
    pub fn meet(
        &mut self,
        survey: &Survey,
        site: &Site,
        previous: Option<usize>,
        request: Request,
    ) -> bool {
        let mut duty = Duty::Skip(NO_FILE);
        if request != Request::None
            && let Some((binary, at)) = survey.map.find(site.span.address)
        {
            let instruction = Instruction {
                site,
                number: self.duties.len(),
                previous,
                binary,
                at,
                request,
            };
            duty = instruction.duty(&mut self.start_up);
        }
        let reads_scratch = duty.reads_scratch();
        self.duties.push(duty);
        self.ledger.accounts.push(Account::default());
        reads_scratch
    }

    pub fn claimed_caller(&self, moment: &Moment<impl Process>) -> Option<Recovered> {
        let Duty::Judge(rules) = &self.duties[moment.site] else {
            return None;
        };
        let (row, _) = rules.row.as_ref()?;
        Some(row.apply(moment.registers, moment.space))
    }

    /// Returns a bit for each slot that is wrong.
    #[inline]
    pub fn see(&mut self, survey: &Survey, moment: &Moment<impl Process>) -> u32 {
        let (site, ledger) = (moment.site, &mut self.ledger);
        let rules = match &self.duties[site] {
            Duty::Judge(rules) => rules,
            Duty::Skip(reason) => {
                ledger.skip(site, reason);
                return 0;
            }
            Duty::Corrupt(table, damage) => {
                report_damage(ledger, survey, site, table, damage);
                ledger.count(site, false);
                return 0;
            }
            Duty::Complain => {
                complain(ledger, survey, site);
                ledger.count(site, false);
                return 0;
            }
        };
        let link = moment.shadow.innermost().map(|(_, frame)| frame.link);
        let obstacle = match link {
            None if moment.is_newborn && !rules.is_outermost() => Some(NEWBORN),
            None if moment.shadow.base() == Base::Unknown => Some(UNKNOWN_CALLER),
            Some(Link::Called) if survey.places[site].is_outermost => Some(ENTRY_STUB),
            _ => None,
        };
        if let Some(reason) = obstacle {
            ledger.skip(site, reason);
            return 0;
        }
        let mut wrong = 0;
        rules.for_each_claim(moment, |claim| {
            let slots = claim.wrong_slots(moment);
            if slots != 0 {
                claim.record(ledger, survey, moment, slots);
                let function = survey.places[site].function;
                self.excuses
                    .suspect(moment, function, claim.recovered, slots);
            }
            wrong |= slots;
        });
        if link == Some(Link::Interrupted) && wrong == 0 {
            wrong = judge_signal_mark(ledger, survey, moment);
        }
        ledger.count(site, wrong == 0);
        wrong
    }
}

impl Rules {
    fn is_outermost(&self) -> bool {
        self.row.as_ref().is_some_and(|(row, _)| row.is_outermost())
    }

    #[inline]
    fn for_each_claim(&self, moment: &Moment<impl Process>, mut judge: impl FnMut(&Claim)) {
        if let Some((row, table)) = &self.row {
            judge(&Claim {
                table,
                recovered: &row.apply(moment.registers, moment.space),
                rule: &|| row.text(moment.registers.arch),
                unkept: self.unkept,
            });
        }
        if let Some(at_call) = &self.entry {
            // The entry is used once the call has been made.
            let mut registers = moment.registers.clone();
            registers.slots[slot::LINK] = at_call.return_address;
            judge(&Claim {
                table: EXIDX,
                recovered: &at_call.entry.apply(&registers, moment.space),
                rule: &|| at_call.entry.text(),
                unkept: self.unkept,
            });
        }
    }
}

/// An unwinder looks up the byte before a return address, unless the frame before is marked as a signal's. So a
/// restorer needs that mark, on an entry that starts before its first instruction.
#[cold]
fn judge_signal_mark(ledger: &mut Ledger, survey: &Survey, moment: &Moment<impl Process>) -> u32 {
    let address = moment.space.listed(moment.registers.pc);
    let Some((binary, at)) = survey.map.find(address) else {
        return 0;
    };
    let Some((_, table)) = binary.dwarf.row(at) else {
        return 0;
    };
    let (site, function) = (moment.site, survey.function_of(moment.site));
    let name = &function.name;
    let (summary, remedy) = if !binary.dwarf.is_signal_frame(at) {
        (
            format!("does not mark the signal restorer `{name}` as a signal frame"),
            "an unwinder then takes the interrupted pc for a return address; say .cfi_signal_frame",
        )
    } else if !binary.dwarf.is_signal_frame(at.wrapping_sub(1)) {
        (
            format!("does not cover the byte before the signal restorer `{name}`"),
            "an unwinder looks that byte up from the handler; put a nop between .cfi_startproc and the restorer",
        )
    } else {
        return 0;
    };
    let wrong = 1 << slot::LINK;
    let culprit = Culprit::in_function(function.span.address, &rules::WRONG_RETURN_ADDRESS, table);
    ledger.record(site, culprit, wrong, Scope::Site(site), || Example {
        site,
        description: Description::new(summary).note(remedy),
        label: "a handler returns here".into(),
        evidence: Evidence::Rule {
            text: "no signal frame".into(),
            victim: Victim::Interrupted,
        },
    });
    wrong
}

fn report_damage(
    ledger: &mut Ledger,
    survey: &Survey,
    site: usize,
    table: &'static str,
    damage: &str,
) {
    let function = survey.function_of(site);
    let culprit = Culprit::in_function(function.span.address, &rules::CORRUPT_UNWIND_INFO, table);
    let scope = Scope::Function(survey.places[site].function);
    ledger.record(site, culprit, 0, scope, || Example {
        site,
        description: Description::new(format!("has a corrupt entry for `{}`", function.name))
            .note(format!("the entry in {table}: {damage}")),
        label: "its entry cannot be read".into(),
        evidence: Evidence::NoRule,
    });
}

fn complain(ledger: &mut Ledger, survey: &Survey, site: usize) {
    let function = survey.function_of(site);
    let culprit = Culprit::in_function(function.span.address, &rules::NO_UNWIND_INFO, "");
    let scope = Scope::Function(survey.places[site].function);
    ledger.record(site, culprit, 0, scope, || Example {
        site,
        description: Description::new(format!("has no rule for `{}`", function.name))
            .note(NO_TABLE_REMEDY),
        label: "no table covers this".into(),
        evidence: Evidence::NoRule,
    });
}
