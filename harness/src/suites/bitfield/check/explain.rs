//! The words and pictures of a finding in a user's program.

use understudy_model::bitfield::btf::declaration::type_name;
use understudy_model::bitfield::btf::{Kind, Type};
use understudy_model::bitfield::program::{Cause, Flaw};
use understudy_model::bitfield::relocation::oracle::Comparison;
use understudy_model::bitfield::relocation::reference::{self, Failure};
use understudy_model::bitfield::relocation::{Absence, Match, Patch, Relocation, Resolution};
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
    pub verifies_uncalled_functions: bool,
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

    pub fn is_write(&self) -> bool {
        self.flaw.fault.is_write
            || self.chosen.object.code.instructions[self.site().position].is_store()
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
        notes.extend(self.about_a_global_function());
        notes.extend(self.about_sizes());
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
        let wrongly = if self.is_write() {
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
            Cause::Missing if matches!(self.resolution, Resolution::Missing(Some(miss)) if miss.absence == Absence::OtherKind) =>
            {
                format!("cannot resolve `{name}`, which has a type of another kind in {kernel}")
            }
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
            Cause::StaleStride => format!(
                "{wrongly} `{name}` in {kernel}, since it steps through an array by a size that was fixed at compile time"
            ),
            Cause::OutsideCopy => format!(
                "{wrongly} `{name}`, which in {kernel} lies outside the program's copy of the struct"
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

    /// What the reference makes of the instruction.
    pub fn expected(&self) -> Result<Patch, Failure> {
        reference::patch(
            self.relocation(),
            self.resolution,
            self.site().original,
            self.chosen.object.code.order,
        )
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
            notes.push(format!(
                "this loader {}, and the reference {}",
                deed(*outcome),
                deed(self.expected().into())
            ));
        }
        notes
    }

    fn about_a_global_function(&self) -> Option<String> {
        let code = &self.chosen.object.code;
        let function = &code.functions[code.function_at(self.site().position)?];
        if function.is_program || !function.is_global || self.flaw.is_fatal {
            return None;
        }
        let mut note = format!(
            "`{}` is a global function, so the verifier knows nothing of its arguments",
            function.name
        );
        if self.verifies_uncalled_functions {
            note += ", and before Linux 6.8 checks it even if no call of it can run";
        }
        Some(note + "; a guard must be inside it, unless you make it static")
    }

    /// The struct whose size the code relies on, in the program and in the kernel.
    pub fn resized_struct(&self) -> Option<[Type<'_>; 2]> {
        let Resolution::Found(Match {
            place: Some(target),
            ..
        }) = self.resolution
        else {
            return None;
        };
        let places = [self.relocation().place()?, target];
        let elements = places.map(|place| place.ty.innermost());
        let is_array = target.ty.underlying().kind() == Kind::Array;
        match self.flaw.fault.cause {
            Cause::StaleStride if is_array && elements[0].size() != elements[1].size() => {
                Some(elements)
            }
            Cause::StaleStride | Cause::OutsideCopy => Some(places.map(|place| place.root)),
            _ => None,
        }
    }

    fn about_sizes(&self) -> Option<String> {
        let [local, target] = self.resized_struct()?;
        Some(format!(
            "`{}` has {} in the program, and {} in {}",
            type_name(local),
            bytes(local.size()? as i64),
            bytes(target.size()? as i64),
            self.kernel
        ))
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
            note += " (it cannot run with the object's defaults)";
        }
        if assignments.is_empty() {
            note += "; give yours with `--set NAME=VALUE`";
        } else {
            note += &format!("; it is dead with {}", assignments.join(" or "));
        }
        vec![note]
    }
}
