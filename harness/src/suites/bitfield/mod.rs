//! Suite `bitfield`: does a BPF loader relocate a program correctly, and is the program then right?
//!
//! A [`subject`] is given a [`Case`], and answers with the [`Load`] that a program would make. A [`loader`] is given
//! a [`Job`], which is a whole object with relocations of any kind.
//!
//! This subject always loads an aligned 64-bit word, and so reads past the end of a small struct:
//!
//! ```
//! use understudy::ByteOrder;
//! use understudy::bitfield::{self, Load};
//!
//! let loader = bitfield::subject("whole-words", |case| {
//!     let field = case.field();
//!     let (byte_offset, before) = (field.bit_offset / 64 * 8, field.bit_offset % 64);
//!     let right_shift = 64 - field.bit_width;
//!     if before > right_shift {
//!         return None; // The field straddles two words.
//!     }
//!     let left_shift = if field.byte_order == ByteOrder::Big { before } else { right_shift - before };
//!     Some(Load { byte_offset, byte_size: 8, left_shift, right_shift, signed: field.signed })
//! });
//! let report = loader.check().cases(2000).run()?;
//! assert!(report.runs[0].findings.iter().any(|finding| finding.rule == "over-read"));
//! # Ok::<(), understudy::Error>(())
//! ```

pub(crate) mod check;
mod describe;
mod generate;
mod namesakes;
mod object;
pub(crate) mod objects;
mod program;
pub(crate) mod scan;
mod subjects;
mod targets;

pub use check::ProgramCheck;
pub use objects::{Job, JobRelocation, loader};
pub use program::program_object;
pub use scan::Scan;
use serde::Serialize;
pub use understudy_model::bitfield::relocation::Patch;
pub use understudy_model::bitfield::{Case, Field, Load};
use understudy_model::bitfield::{algorithms, oracle, rules};
use understudy_model::{Rule, Violation};

use crate::engine::{
    Adapter, Choices, Description, Driver, Explainer, Features, Generator, Oracle, Protocol, Reply,
    Subject, Suite, Verdict,
};
use crate::error::Result;
use crate::report::Picture;
use crate::setup::{Builtin, Catalogue};

/// The `bitfield` suite, as the type parameter of a [`Subject`] or a [`Check`](crate::Check).
#[non_exhaustive]
pub struct Bitfield;

/// Creates a subject from a closure that chooses the load for one field. It returns an `Option<Load>`, a
/// `Result<Load, _>` or a [`Reply`].
///
/// The closure runs in forked processes, each with its own copy of the captured values and without the caller's open
/// files.
pub fn subject<R: Into<Reply<Load>>>(
    name: &str,
    relocate: impl FnMut(&Case) -> R + Send + 'static,
) -> Subject<Bitfield> {
    Subject::from_fn(name, relocate)
}

impl Suite for Bitfield {
    const NAME: &str = "bitfield";

    type Case = Case;
    type Answer = Load;
    type Cause = oracle::Cause;

    fn rules() -> &'static [&'static Rule] {
        rules::ALL
    }
}

impl Generator for Bitfield {
    type Recipe = generate::Recipe;

    fn draw(choices: &mut Choices) -> Self::Recipe {
        generate::draw(choices)
    }

    fn build(recipe: Self::Recipe) -> Case {
        generate::build(&recipe)
    }

    fn features(case: &Case, load: Option<&Load>, features: &mut Features) {
        let Field {
            byte_order,
            struct_size,
            type_size,
            bit_offset,
            bit_width,
            signed,
            is_bitfield,
            ..
        } = *case.field();
        let (size, room) = (
            load.map(|load| load.byte_size),
            (struct_size - bit_offset / 8).min(17),
        );
        features.add((
            byte_order,
            type_size,
            bit_offset % 64 / 8,
            (bit_offset % 8 + bit_width - 1) / 8,
            size,
        ));
        features.add((type_size, room, size, case.field().parent_offset % 8));
        features.add((
            type_size,
            signed,
            is_bitfield,
            case.program_field().signed,
            case.program_field().type_size,
        ));
    }
}

impl Oracle for Bitfield {
    type State = ();

    fn judge((): &mut (), case: &Case, answer: Option<&Load>) -> Result<Verdict<Self::Cause>> {
        Ok(Verdict::new(oracle::judge(case.field(), answer)))
    }
}

impl Explainer for Bitfield {
    fn describe(
        (): &mut (),
        case: &Case,
        answer: Option<&Load>,
        violation: &Violation<Self::Cause>,
    ) -> Result<Description> {
        Ok(describe::violation(case, answer, violation))
    }

    fn location(case: &Case) -> String {
        case.location()
    }

    fn illustrate(case: &Case) -> Vec<Picture> {
        describe::declarations(case)
    }

    fn remark(case: &Case) -> &'static str {
        if oracle::correct_window(case.field()).is_some() {
            "a correct load exists"
        } else {
            "no correct load exists"
        }
    }
}

impl Protocol for Bitfield {
    fn request_extras(case: &Case) -> impl Serialize {
        #[derive(Serialize)]
        struct Extras<'a> {
            field: &'a Field,
            target_btf: String,
            program_object: String,
        }
        Extras {
            field: case.field(),
            target_btf: hex::encode(case.target_btf()),
            program_object: hex::encode(program_object(case)),
        }
    }
}

impl Catalogue for Bitfield {
    const ABOUT: &str = "CO-RE relocations in BPF loaders and programs";

    fn reference(case: &Case) -> Option<Load> {
        algorithms::reference(case.field())
    }

    fn reference_subject(name: &str) -> Subject<Self> {
        Subject::pure(name, Self::reference).with_companion(objects::reference(name))
    }

    fn exec_subject(command: &str) -> Subject<Self> {
        match command.strip_prefix(objects::EXEC_PREFIX) {
            Some(command) => objects::exec(command),
            None => Subject::driven("", Driver::Adapter(Adapter::exec(command))),
        }
    }

    fn builtins() -> &'static [Builtin<Self>] {
        subjects::ALL
    }
}
