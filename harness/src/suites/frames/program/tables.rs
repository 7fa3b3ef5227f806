//! Subject `cfi` on a real program: one frame at each instruction, so the depth of the stack costs nothing.

use std::collections::HashSet;
use std::rc::Rc;

use understudy_model::frames::exidx::Entry;
use understudy_model::frames::flow::Flow;
use understudy_model::frames::row::{Recovered, Row};
use understudy_model::frames::shadow::Call;
use understudy_model::frames::{Arch, Registers, oracle, reference, rules, slot};
use understudy_sim::frames::{Moment, Site};

use super::ledger::{Culprit, Evidence, Example, Ledger, Scope};
use super::witness::Survey;
use crate::engine::Description;
use crate::error::{Context, Result};
use crate::frames::binary::Glue;
use crate::frames::describe::{FRAMES_SHOWN, frame};
use crate::report::Picture;

pub const EXIDX: &str = ".ARM.exidx";

/// What is done at a site.
enum Duty {
    /// At a call both may apply.
    Judge {
        row: Option<(Rc<Row>, &'static str)>,
        entry: Option<Box<AtCall>>,
    },
    Skip(&'static str),
    Complain,
}

struct AtCall {
    entry: Entry,
    return_address: u64,
}

pub struct TableJudge<'a> {
    pub ledger: Ledger<'a>,
    duties: Vec<Duty>,
    /// The sites in the start-up files, bar their returns, and the addresses to which their calls return.
    start_up: HashSet<usize>,
    after_start_up: HashSet<u64>,
}

impl<'a> TableJudge<'a> {
    pub fn new(ledger: Ledger<'a>) -> Self {
        Self {
            ledger,
            duties: Vec::new(),
            start_up: HashSet::new(),
            after_start_up: HashSet::new(),
        }
    }

    /// Returns whether judging the site needs the scratch registers. `is_named` says that the user asked for it.
    pub fn meet(
        &mut self,
        survey: &Survey,
        site: &Site,
        previous: Option<usize>,
        is_watched: bool,
        is_named: bool,
    ) -> Result<bool> {
        let Some((binary, at)) = survey.map.find(site.span.address).filter(|_| is_watched) else {
            self.duties.push(Duty::Skip("the code comes from no file"));
            return Ok(false);
        };
        let row = binary.dwarf.row(at).in_file(&binary.path)?;
        let mut glue = binary.glue(at).filter(|_| !is_named);
        // Without symbols, start-up code is what start-up code leads to.
        let is_bare = row.is_none()
            && binary.exidx.at(at).flatten().is_none()
            && binary.symbols.at(at).is_none();
        let is_led_to = previous.is_some_and(|site| self.start_up.contains(&site))
            || self.after_start_up.contains(&site.span.address);
        glue = glue.or((is_bare && is_led_to && !is_named).then_some(Glue::StartUp));
        if glue == Some(Glue::StartUp) && site.flow != Flow::Return {
            self.start_up.insert(self.duties.len());
            self.after_start_up
                .extend((site.flow == Flow::Call).then(|| site.span.end()));
        }

        let (exidx, is_call) = (binary.exidx.at(at), site.flow == Flow::Call);
        let entry = exidx.flatten().filter(|_| is_call && glue.is_none());
        let return_address = site.span.end() | u64::from(site.thumb);
        let entry = entry.map(|entry| {
            Box::new(AtCall {
                entry: entry.clone(),
                return_address,
            })
        });
        let needs_scratch =
            entry.is_some() || row.as_ref().is_some_and(|(row, _)| row.reads_scratch());
        self.duties.push(match (exidx, glue) {
            _ if row.is_some() || entry.is_some() => Duty::Judge { row, entry },
            (_, Some(Glue::Stub)) => Duty::Skip("the linker's stubs have no unwind table"),
            (_, Some(Glue::StartUp)) => Duty::Skip("the start-up files have no unwind table"),
            (Some(Some(_)), _) => {
                Duty::Skip(".ARM.exidx holds only at calls; compile with -g for .debug_frame")
            }
            (Some(None), _) if !is_named => {
                Duty::Skip(".ARM.exidx says that the code cannot be unwound")
            }
            (None, _) if !is_named && binary.headers.arch == Arch::Arm && !binary.is_program => {
                Duty::Skip("the library has no .ARM.exidx, as is usual for C")
            }
            _ => Duty::Complain,
        });
        Ok(needs_scratch)
    }

    #[inline]
    pub fn see(&mut self, survey: &Survey, moment: &Moment, truth: &Call) {
        let mut is_exact = true;
        match &self.duties[moment.site] {
            Duty::Skip(reason) => return self.ledger.skip(moment.site, reason),
            Duty::Complain => {
                is_exact = false;
                complain(&mut self.ledger, survey, moment.site);
            }
            Duty::Judge { row, entry } => {
                if let Some((row, table)) = row {
                    let recovered = row.apply(moment.registers, moment.space);
                    let claim = Claim {
                        table,
                        recovered: &recovered,
                        rule: &|| row.text(moment.registers.arch),
                    };
                    is_exact &= claim.judge(&mut self.ledger, survey, moment, truth);
                }
                if let Some(AtCall {
                    entry,
                    return_address,
                }) = entry.as_deref()
                {
                    // The entry is used once the call has been made.
                    let mut registers = moment.registers.clone();
                    registers.slots[slot::LINK] = *return_address;
                    let recovered = entry.apply(&registers, moment.space);
                    let claim = Claim {
                        table: EXIDX,
                        recovered: &recovered,
                        rule: &|| entry.text(),
                    };
                    is_exact &= claim.judge(&mut self.ledger, survey, moment, truth);
                }
            }
        }
        self.ledger.count(moment.site, is_exact);
    }
}

fn complain(ledger: &mut Ledger, survey: &Survey, site: usize) {
    const REMEDY: &str = "assembly needs .cfi_startproc and .cfi_endproc, and C needs -fasynchronous-unwind-tables or -g";
    let function = survey.function_of(site);
    let culprit = Culprit::in_function(function.span.address, &rules::NO_UNWIND_INFO, "");
    ledger.record(
        site,
        culprit,
        Scope::Function(survey.places[site].function),
        || Example {
            site,
            description: Description::new(format!("has no rule for `{}`", function.name))
                .note(REMEDY),
            label: "no table covers this".into(),
            evidence: Evidence::NoRule,
        },
    );
}

/// What one table says at one moment.
struct Claim<'a> {
    table: &'static str,
    recovered: &'a Recovered,
    rule: &'a dyn Fn() -> String,
}

impl Claim<'_> {
    #[inline]
    fn judge(&self, ledger: &mut Ledger, survey: &Survey, moment: &Moment, truth: &Call) -> bool {
        let wrong = oracle::wrong_slots(truth, self.recovered);
        if wrong != 0 {
            self.record(ledger, survey, moment, truth, wrong);
        }
        wrong == 0
    }

    #[cold]
    fn record(
        &self,
        ledger: &mut Ledger,
        survey: &Survey,
        moment: &Moment,
        truth: &Call,
        wrong: u32,
    ) {
        let site = moment.site;
        let function = survey.function_of(site);
        let arch = moment.registers.arch;
        for (rule, slots) in oracle::rules_of(wrong) {
            let culprit = Culprit::in_function(function.span.address, rule, self.table);
            ledger.record(site, culprit, Scope::Site(site), || {
                let text = (self.rule)();
                let summary = format!(
                    "gives the caller of `{}` a wrong {}",
                    function.name,
                    names(arch, slots)
                );
                let mut description = Description::new(summary)
                    .picture(self.comparison(survey, moment, truth, wrong))
                    .note(format!("the rule in {}: {text}", self.table));
                description.notes.extend(self.inheritance(survey, moment));
                let label = format!("wrong before this runs: {}", names(arch, wrong));
                Example {
                    site,
                    description,
                    label,
                    evidence: Evidence::Rule(text),
                }
            });
        }
    }

    /// Says so if an `.ARM.exidx` entry starts in an earlier function.
    fn inheritance(&self, survey: &Survey, moment: &Moment) -> Option<String> {
        let (binary, at) = survey
            .map
            .find(moment.registers.pc)
            .filter(|_| self.table == EXIDX)?;
        let start = moment.registers.pc - (at - binary.exidx.around(at).address);
        (start < survey.function_of(moment.site).span.address).then(|| {
            format!(
                "that entry is `{}`'s, and also covers what follows without a .fnstart",
                survey.map.function(start).name
            )
        })
    }

    /// The wrong registers, and then the two stacks.
    fn comparison(&self, survey: &Survey, moment: &Moment, truth: &Call, wrong: u32) -> Picture {
        let (map, arch) = (&survey.map, moment.registers.arch);
        let lost = |slot: usize| {
            if self.recovered.undefined >> slot & 1 == 1 {
                "undefined"
            } else {
                "unreadable"
            }
        };
        let registers = (0..slot::LINK)
            .rev()
            .filter(|slot| wrong >> slot & 1 == 1)
            .map(|slot| {
                let claimed = self
                    .recovered
                    .get(slot)
                    .map_or(lost(slot).to_owned(), |value| format!("{value:#x}"));
                [
                    format!("caller's {}", names(arch, 1 << slot)),
                    format!("{:#x}", truth.0[slot]),
                    claimed,
                ]
            });
        let mut caller: Registers = moment.registers.clone();
        caller.slots[..slot::SCRATCH].copy_from_slice(&self.recovered.call.0);
        let claimed = self.recovered.get(slot::LINK).map_or(Vec::new(), |pc| {
            [
                vec![pc],
                reference::onward(caller, FRAMES_SHOWN - 1, map, moment.space),
            ]
            .concat()
        });
        let calls = Vec::from_iter(
            moment
                .shadow
                .calls()
                .iter()
                .rev()
                .take(FRAMES_SHOWN)
                .map(Call::pc),
        );
        let cell = |stack: &[u64], depth: usize| {
            stack
                .get(depth)
                .map_or("-".to_owned(), |pc| frame(map, arch, *pc))
        };
        let frames = (0..calls.len().max(claimed.len())).map(|depth| {
            [
                format!("frame {}", depth + 1),
                cell(&calls, depth),
                cell(&claimed, depth),
            ]
        });
        Picture::table(["", "true", "claimed"], registers.chain(frames))
    }
}

fn names(arch: Arch, slots: u32) -> String {
    let name = |slot| match slot {
        slot::LINK => "pc",
        slot::SP => "sp",
        _ => arch.name_of(slot),
    };
    let in_order = [slot::LINK, slot::SP].into_iter().chain(slot::SAVED);
    Vec::from_iter(in_order.filter(|slot| slots >> slot & 1 == 1).map(name)).join(", ")
}
