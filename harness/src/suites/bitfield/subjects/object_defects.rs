//! The loaders' known defects on whole objects. Each predicate asks for the very outcome that its defect gives.

use understudy_model::bitfield::btf::Kind;
use understudy_model::bitfield::btf::schema::{Definition, Schema};
use understudy_model::bitfield::relocation::oracle::Outcome;
use understudy_model::bitfield::relocation::reference::{self, Failure};
use understudy_model::bitfield::relocation::{
    Absence, Match, Miss, Patch, Relocation, RelocationKind, Resolution, Scenario, essential_name,
};

use crate::engine::{Evidence, Subject};
use crate::suites::bitfield::objects::{Objects, outcome};

const WRONG_VALUE: &str = "wrong-value";
const REFUSED: &str = "refused";
const UNRESOLVED: &str = "unresolved";

/// A violation, with its case resolved.
struct Seen<'a> {
    scenario: &'a Scenario,
    relocation: &'a Relocation<'a>,
    resolution: &'a Resolution<'a>,
    original: Patch,
    outcome: Outcome,
}

struct Defect {
    name: &'static str,
    rules: &'static [&'static str],
    reason: &'static str,
    matches: fn(&Seen) -> bool,
}

impl Seen<'_> {
    fn expected(&self) -> Result<Patch, Failure> {
        reference::patch(
            self.relocation,
            self.resolution,
            self.original,
            self.scenario.byte_order,
        )
    }

    fn is_of(&self, kinds: &[RelocationKind]) -> bool {
        kinds.contains(&self.relocation.kind)
    }

    fn gives(&self, value: u64) -> bool {
        self.outcome == reference::with_value(self.original, value).into()
    }

    /// Whether it answers as if the kernel had this.
    fn answers_for(&self, resolution: &Resolution) -> bool {
        self.outcome
            == reference::patch(
                self.relocation,
                resolution,
                self.original,
                self.scenario.byte_order,
            )
            .into()
    }

    fn is_missing(&self) -> bool {
        matches!(self.resolution, Resolution::Missing(_))
    }

    fn found(&self) -> Option<&Match<'_>> {
        match self.resolution {
            Resolution::Found(found) => Some(found),
            _ => None,
        }
    }

    fn miss(&self) -> Option<&Miss<'_>> {
        match self.resolution {
            Resolution::Missing(miss) => miss.as_ref(),
            _ => None,
        }
    }

    fn kernel_has(&self, is_wanted: impl Fn(&Definition) -> bool) -> bool {
        has(&self.scenario.target, is_wanted)
    }
}

fn has(schema: &Schema, is_wanted: impl Fn(&Definition) -> bool) -> bool {
    schema.types.iter().any(is_wanted)
}

fn declare(mut subject: Subject<Objects>, defects: &[&'static Defect]) -> Subject<Objects> {
    for &defect in defects {
        for rule in defect.rules {
            subject = subject.known_defect(defect.name, rule, defect.reason, move |evidence| {
                shows(evidence, defect).unwrap_or(false)
            });
        }
    }
    subject
}

fn shows(evidence: &Evidence<Objects>, defect: &Defect) -> Option<bool> {
    let scenario = evidence.case.scenario().ok()?;
    let outcome = outcome(evidence.answer).ok()?;
    let shows = scenario.resolved(|relocation, resolution, original| {
        (defect.matches)(&Seen {
            scenario,
            relocation,
            resolution,
            original,
            outcome,
        })
    });
    shows.ok()
}

pub fn of_libbpf(subject: Subject<Objects>, version: &str) -> Subject<Objects> {
    match version {
        _ if version.starts_with("1.1.") || version.starts_with("1.5.") => {
            declare(subject, &[&UNKNOWN_KIND])
        }
        "1.8.0" => subject,
        _ => declare(subject, &[&UNKNOWN_KIND]).only_in_some_builds(),
    }
}

pub fn of_aya(subject: Subject<Objects>) -> Subject<Objects> {
    declare(
        subject,
        &[
            &NO_TYPE_MATCH,
            &UNKNOWN_KIND,
            &FLEXIBLE_INDEX,
            &MISSING_TYPE_FAILS,
            &RESIZE_FAILS,
            &ENUM_WIDTH,
        ],
    )
}

pub fn of_cilium_ebpf(mut subject: Subject<Objects>, version: &str) -> Subject<Objects> {
    if version.starts_with("0.9.") {
        subject = declare(subject, &[&ENUM64_UNREADABLE, &NAMESAKE, &SIGN_OF_STRUCT]);
    }
    if version.starts_with("0.9.") || version.starts_with("0.11.") {
        subject = declare(subject, &[&NO_LAYOUT, &NO_TYPE_MATCH, &ENUMERATOR_32_BITS]);
    } else {
        subject = declare(subject, &[&UNKNOWN_KIND, &MATCH_BEHIND_POINTER]);
    }
    subject = declare(
        subject,
        &[
            &LOAD_KEEPS_SIZE,
            &MISSING_TYPE_POISONED,
            &EMPTY_ARRAY,
            &ELEMENT_KIND,
            &FLOAT_FAILS,
        ],
    );
    // These take several deviations at once, which a short search seldom has.
    subject = declare(subject, &[&TAG_FOR_TYPEDEF]).only_in_some_builds();
    declare(subject, &[&FALSE_AMBIGUITY]).only_in_some_builds()
}

static NO_LAYOUT: Defect = Defect {
    name: "no-layout",
    rules: &[REFUSED],
    reason: "it predates BTF's layout section, and rejects a header that has one",
    matches: |seen| seen.scenario.target.has_layout,
};

static UNKNOWN_KIND: Defect = Defect {
    name: "unknown-kind",
    rules: &[REFUSED],
    reason: "it does not use the layout section to pass over a type of a kind that it does not know",
    matches: |seen| seen.kernel_has(|ty| *ty == Definition::Future),
};

static NO_TYPE_MATCH: Defect = Defect {
    name: "no-type-match",
    rules: &[REFUSED, UNRESOLVED],
    reason: "it does not know BPF_CORE_TYPE_MATCHES",
    matches: |seen| {
        seen.is_of(&[RelocationKind::TypeMatches])
            && (seen.outcome == Outcome::Failed || seen.is_missing())
    },
};

static FLEXIBLE_INDEX: Defect = Defect {
    name: "flexible-index",
    rules: &[REFUSED],
    reason: "to tell whether the program's array is flexible, it compares the element's index, and not the member's, with the number of members",
    matches: |seen| {
        seen.relocation
            .place()
            .is_some_and(|place| place.is_in_flexible_array)
    },
};

const NUMBERS_OF_TYPES: [RelocationKind; 2] =
    [RelocationKind::TypeSize, RelocationKind::TargetTypeId];

static MISSING_TYPE_FAILS: Defect = Defect {
    name: "missing-type-fails",
    rules: &[REFUSED],
    reason: "it rejects the object where the size or the id of a missing type must be 0",
    matches: |seen| {
        seen.is_of(&NUMBERS_OF_TYPES) && (seen.is_missing() || has_other_enum_width(seen))
    },
};

static MISSING_TYPE_POISONED: Defect = Defect {
    name: "missing-type-poisoned",
    rules: &[UNRESOLVED],
    reason: "it poisons the instruction where the size or the id of a missing type must be 0",
    matches: |seen| seen.is_of(&NUMBERS_OF_TYPES) && seen.is_missing(),
};

static RESIZE_FAILS: Defect = Defect {
    name: "resize-fails",
    rules: &[REFUSED],
    reason: "it rejects the object for a load that cannot follow its field's size, and does not just poison it",
    matches: |seen| seen.expected() == Err(Failure::Resized),
};

fn has_other_enum_width(seen: &Seen) -> bool {
    let local = seen.relocation.root;
    local.kind() == Kind::Enum
        && seen
            .found()
            .is_some_and(|found| found.root.is_enum64() != local.is_enum64())
}

static ENUM_WIDTH: Defect = Defect {
    name: "enum-width",
    rules: &[WRONG_VALUE, UNRESOLVED],
    reason: "an enum of 64 bits is no candidate for one of 32",
    matches: |seen| has_other_enum_width(seen) && seen.answers_for(&Resolution::Missing(None)),
};

static LOAD_KEEPS_SIZE: Defect = Defect {
    name: "load-keeps-size",
    rules: &[WRONG_VALUE],
    reason: "it moves a direct load, and neither resizes nor poisons it when the field has another size",
    matches: |seen| {
        let place = seen.found().and_then(|found| found.place.as_ref());
        seen.scenario.relocation.is_load
            && place.is_some_and(|place| seen.gives(place.bit_offset / 8))
    },
};

static EMPTY_ARRAY: Defect = Defect {
    name: "empty-array",
    rules: &[REFUSED],
    reason: "it rejects the object for an index into an array of no length that is not the last member",
    matches: |seen| {
        let has_index = seen.relocation.designator().contains('[');
        let is_empty = |id: u32| {
            matches!(
                seen.scenario.target.types.get(id.wrapping_sub(1) as usize),
                Some(Definition::Array { len: 0, .. })
            )
        };
        has_index && seen.kernel_has(|ty| matches!(ty, Definition::Record { members, .. } if members.iter().rev().skip(1).any(|member| is_empty(member.of))))
    },
};

static ELEMENT_KIND: Defect = Defect {
    name: "element-kind",
    rules: &[WRONG_VALUE],
    reason: "it takes any two arrays for compatible, whatever their elements are",
    matches: |seen| {
        seen.miss()
            .and_then(as_if_elements_fit)
            .is_some_and(|as_if| seen.answers_for(&as_if))
    },
};

/// The match that a miss would be, if the only fault is the kind of an array's elements.
fn as_if_elements_fit<'a>(miss: &Miss<'a>) -> Option<Resolution<'a>> {
    let place = miss.reached.as_ref()?;
    if miss.absence != Absence::OtherKind || place.ty.underlying().kind() != Kind::Array {
        return None;
    }
    Some(Resolution::Found(Match {
        root: miss.root,
        place: Some(place.clone()),
        enumerator: None,
    }))
}

/// The id and the size of a struct that has the name of the program's typedef.
fn tag_of_same_name(seen: &Seen) -> Option<(u64, u64)> {
    let root = seen.relocation.root;
    if root.kind() != Kind::Typedef || !root.underlying().is_record() {
        return None;
    }
    (1..)
        .zip(&seen.scenario.target.types)
        .find_map(|(id, ty)| match ty {
            Definition::Record { name, size, .. } if name == essential_name(&root.name()) => {
                Some((id, u64::from(*size)))
            }
            _ => None,
        })
}

static TAG_FOR_TYPEDEF: Defect = Defect {
    name: "tag-for-typedef",
    rules: &[WRONG_VALUE],
    reason: "it takes a struct for a candidate of a typedef that has the same name",
    matches: |seen| {
        tag_of_same_name(seen).is_some_and(|(id, size)| match seen.relocation.kind {
            RelocationKind::TargetTypeId => seen.gives(id),
            RelocationKind::TypeSize => seen.gives(size),
            RelocationKind::TypeExists => seen.gives(1),
            _ => false,
        })
    },
};

static FALSE_AMBIGUITY: Defect = Defect {
    name: "false-ambiguity",
    rules: &[REFUSED],
    reason: "the candidates that `element-kind` and `tag-for-typedef` let in disagree with another",
    matches: |seen| {
        let is_candidate = |ty: &&Definition| matches!(ty, Definition::Record { name, .. } if name == essential_name(&seen.relocation.root.name()));
        let has_several = seen
            .scenario
            .target
            .types
            .iter()
            .filter(is_candidate)
            .count()
            > 1;
        let has_other_elements = seen.miss().and_then(as_if_elements_fit).is_some();
        (has_several && has_other_elements)
            || (seen.is_of(&NUMBERS_OF_TYPES)
                && seen.found().is_some()
                && tag_of_same_name(seen).is_some())
    },
};

static FLOAT_FAILS: Defect = Defect {
    name: "float-fails",
    rules: &[REFUSED],
    reason: "it rejects the object when it comes to compare two floats",
    matches: |seen| {
        let is_float = |ty: &Definition| matches!(ty, Definition::Float { .. });
        !seen.relocation.kind.is_of_field()
            && seen.kernel_has(is_float)
            && has(&seen.scenario.program, is_float)
    },
};

static MATCH_BEHIND_POINTER: Defect = Defect {
    name: "match-behind-pointer",
    rules: &[WRONG_VALUE],
    reason: "it compares the members of a struct behind a pointer, where only the name and the kind count",
    matches: |seen| {
        let points_to_record = seen
            .relocation
            .root
            .members()
            .any(|member| member.ty.kind() == Kind::Pointer && member.ty.inner().is_record());
        seen.is_of(&[RelocationKind::TypeMatches]) && points_to_record && seen.gives(0)
    },
};

static ENUMERATOR_32_BITS: Defect = Defect {
    name: "enumerator-32-bits",
    rules: &[WRONG_VALUE, REFUSED],
    reason: "it keeps only the low 32 bits of an enumerator",
    matches: |seen| {
        let is_cut = seen
            .expected()
            .is_ok_and(|patch| seen.gives((patch.constant as u32).into()));
        let fails_its_own_check =
            seen.outcome == Outcome::Failed && seen.original.constant >> 32 != 0;
        seen.is_of(&[RelocationKind::EnumeratorValue]) && (is_cut || fails_its_own_check)
    },
};

static ENUM64_UNREADABLE: Defect = Defect {
    name: "enum64-unreadable",
    rules: &[REFUSED],
    reason: "it cannot open an object or a kernel that has a 64-bit enum anywhere",
    matches: |seen| {
        let is_enum64 = |ty: &Definition| matches!(ty, Definition::Enum { size: 8, .. });
        seen.kernel_has(is_enum64) || has(&seen.scenario.program, is_enum64)
    },
};

static NAMESAKE: Defect = Defect {
    name: "namesake",
    rules: &[REFUSED],
    reason: "it takes a function, a variable or a type of another kind for a candidate, and fails on it",
    matches: |seen| {
        let root = seen.relocation.root.name();
        seen.kernel_has(|ty| matches!(ty, Definition::Function { name, .. } | Definition::Variable { name, .. } if name == essential_name(&root)))
    },
};

static SIGN_OF_STRUCT: Defect = Defect {
    name: "sign-of-struct",
    rules: &[WRONG_VALUE],
    reason: "it answers for the struct's sign and not the field's, even if there is no such field",
    matches: |seen| seen.is_of(&[RelocationKind::FieldSigned]) && seen.gives(0),
};
