//! The words and pictures of a finding in a user's program.

use understudy_model::bitfield::program::{Cause, Flaw};
use understudy_model::bitfield::relocation::oracle::Comparison;
use understudy_model::bitfield::relocation::{Match, Relocation, Resolution, reference};
use understudy_model::bitfield::{Field, oracle};

use super::asking::Relocated;
use super::request::Chosen;
use super::{advice, values};
use crate::engine::rules::CRASH;
use crate::report::{Line, Picture, SourceLine, bytes};
use crate::suites::bitfield::describe::grid;
use crate::suites::bitfield::object::ObjectSite;
use crate::suites::bitfield::objects::describe::{declarations, deed, question};
use crate::verdict::Explanation;

/// A wider field gets no picture of its bits.
const DRAWN_BITS_MAX: i64 = 64;

pub struct Evidence<'a> {
    pub chosen: &'a Chosen<'a>,
    pub kernel: &'a str,
    pub flaw: &'a Flaw,
    pub resolution: &'a Resolution<'a>,
    pub relocated: &'a Relocated,
    pub comparison: Comparison,
}

impl Evidence<'_> {
    fn site(&self) -> &ObjectSite<'_> {
        &self.chosen.object.sites[self.flaw.fault.site]
    }

    pub fn relocation(&self) -> &Relocation<'_> {
        &self.site().relocation
    }

    pub fn location(&self) -> String {
        self.relocation().location()
    }

    pub fn source(&self) -> Option<SourceLine> {
        let source = self.chosen.object.source_of(self.site().position)?;
        Some(SourceLine::new(source.file, source.line))
    }

    /// The field in the kernel.
    pub fn field(&self) -> Option<Field> {
        match self.resolution {
            Resolution::Found(Match {
                place: Some(place), ..
            }) => Some(place.field(self.chosen.object.code.order)),
            _ => None,
        }
    }

    /// Whether this is the loader's crash, and not what the program would do after it.
    fn is_crash(&self) -> bool {
        self.relocated.refusal.is_crash && self.flaw.is_fatal
    }

    pub fn rule(&self) -> &'static str {
        if self.is_crash() {
            CRASH.name
        } else {
            self.flaw.fault.cause.rule().name
        }
    }

    pub fn explain(&self) -> Explanation {
        let mut pictures = vec![self.listing()];
        pictures.extend(self.bits());
        let mut notes = self.about_the_loader();
        notes.extend(self.conditions());
        notes.push(advice::remedy(self));
        Explanation {
            summary: self.summary(),
            source: self.source(),
            pictures,
            notes,
            ..Explanation::default()
        }
    }

    fn summary(&self) -> String {
        let name = self.location();
        let kernel = self.kernel;
        let wrongly = if self.flaw.fault.is_write {
            "miswrites"
        } else {
            "misreads"
        };
        let is_bitfield = self.field().is_some_and(|field| field.is_bitfield);
        let mut summary = match self.flaw.fault.cause {
            _ if self.is_crash() => {
                format!("crashes on {} in {kernel}", question(self.relocation()))
            }
            Cause::Resized if is_bitfield => format!(
                "cannot resolve a direct access of `{name}`, which is a bitfield in {kernel}"
            ),
            Cause::Missing => format!("cannot resolve `{name}`, which {kernel} lacks"),
            Cause::Resized => format!(
                "cannot resolve a direct access of `{name}`, which has another size in {kernel}"
            ),
            Cause::Unreadable => {
                format!("cannot resolve `{name}`, which no single load can read in {kernel}")
            }
            Cause::Ambiguous => {
                format!("cannot resolve `{name}`, for which {kernel} has types that disagree")
            }
            Cause::Unsupported
            | Cause::Poisoned
            | Cause::Rejected
            | Cause::WrongNumber
            | Cause::Invented => {
                format!(
                    "{} for {} in {kernel}",
                    deed(self.relocated.outcome),
                    question(self.relocation())
                )
            }
            Cause::NowBitfield => format!("{wrongly} `{name}`, which is a bitfield in {kernel}"),
            Cause::AnotherSize => format!("{wrongly} `{name}`, which has another size in {kernel}"),
            Cause::AnotherSign => format!("{wrongly} `{name}`, which has another sign in {kernel}"),
            Cause::StaleMask => format!(
                "{wrongly} `{name}` in {kernel}, with a mask that was fixed at compile time"
            ),
            Cause::MovedJumps => format!(
                "poisons `{name}` in {kernel} with a shorter instruction, so that jumps over it land elsewhere"
            ),
            Cause::WrongLoad => format!("{wrongly} `{name}` in {kernel}"),
            Cause::PastTheEnd => format!("reaches outside the struct for `{name}` in {kernel}"),
            Cause::Over8Bytes => format!("uses too wide a load for `{name}` in {kernel}"),
        };
        if self.flaw.is_conditional() {
            summary += ", depending on a value set at load time";
        }
        summary
    }

    fn listing(&self) -> Picture {
        let mut lines = Vec::new();
        if let Some(source) = self.chosen.object.source_of(self.site().position) {
            lines.push(Line::new(format!(
                "/* {} */",
                SourceLine::new(&source.file, source.line)
            )));
            // The compiler leaves the text out if it cannot open the file.
            if !source.text.is_empty() {
                lines.push(
                    Line::new(source.text)
                        .labelled(format!("needs {}", question(self.relocation()))),
                );
            }
            lines.push(Line::new(""));
        }
        lines.extend(declarations(
            self.relocation(),
            self.resolution,
            self.kernel,
        ));
        Picture::listing(lines)
    }

    fn bits(&self) -> Option<Picture> {
        let field = self
            .field()
            .filter(|field| (1..=DRAWN_BITS_MAX).contains(&field.bit_width))?;
        let window = self.flaw.fault.window.clone()?;
        let missed = oracle::bits(&field)
            .filter(|bit| !window.contains(&(bit / 8)))
            .count();
        let complaint = match self.flaw.fault.cause {
            Cause::AnotherSign => return None,
            Cause::PastTheEnd => format!(
                "ends {} past the struct",
                bytes(window.end - field.struct_size)
            ),
            _ if missed > 0 => format!("misses {missed} of the {} bits", field.bit_width),
            Cause::WrongLoad => "holds the field, but the shifts or the sign lose it".into(),
            Cause::StaleMask => "holds the field, but the mask takes other bits".into(),
            _ => "takes other bits for the field's".into(),
        };
        Some(grid(&field, Some((window, complaint)), None))
    }

    fn about_the_loader(&self) -> Vec<String> {
        let Relocated {
            outcome, refusal, ..
        } = self.relocated;
        let mut notes = Vec::new();
        if !refusal.reason.is_empty() {
            notes.push(format!("it said: {}", refusal.reason));
        }
        if !matches!(self.comparison, Comparison::Same | Comparison::PartOfLoad) {
            let expected = reference::patch(
                self.relocation(),
                self.resolution,
                self.site().original,
                self.chosen.object.code.order,
            );
            notes.push(format!(
                "this loader {}, and the reference {}",
                deed(*outcome),
                deed(expected.into())
            ));
        }
        notes
    }

    /// What it depends on, if anything.
    pub fn conditions(&self) -> Vec<String> {
        if !self.flaw.is_conditional() {
            return Vec::new();
        }
        let assignments = self.flaw.conditions.iter().map(|condition| {
            let setting = &self.chosen.object.code.settings[condition.setting];
            format!(
                "`--set {}={}`",
                setting.name,
                values::spell(setting, condition.value)
            )
        });
        let assignments = Vec::from_iter(assignments);
        let mut note =
            String::from("whether this code can run depends on values that are set at load time");
        if !self.flaw.is_initial {
            note += ", and with those in the object it cannot";
        }
        if assignments.is_empty() {
            note += "; give yours with `--set NAME=VALUE`";
        } else {
            note += &format!("; it is dead with {}", assignments.join(" or "));
        }
        vec![note]
    }
}
