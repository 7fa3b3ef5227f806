//! What to write instead.

use understudy_model::bitfield::btf::Kind;
use understudy_model::bitfield::btf::declaration::{declaration, type_name};
use understudy_model::bitfield::oracle;
use understudy_model::bitfield::program::Cause;
use understudy_model::bitfield::relocation::oracle::Comparison;
use understudy_model::bitfield::relocation::{
    Absence, Match, RelocationKind, Resolution, Subject, essential_name,
};

use super::explain::Evidence;
use crate::suites::bitfield::describe::span;
use crate::suites::bitfield::objects::describe::similar_member;

const OTHER_LOADER: &str =
    "the fault is the loader's: use a version that relocates this, or do without it";

pub fn remedy(evidence: &Evidence) -> String {
    let field = evidence.relocation().designator();
    let as_bitfield = if evidence.is_write() {
        format!("write `BPF_CORE_WRITE_BITFIELD(pointer, {field}, value)`")
    } else {
        format!(
            "write `BPF_CORE_READ_BITFIELD_PROBED(pointer, {field})`, or `BPF_CORE_READ_BITFIELD` where the pointer can be followed"
        )
    };
    let as_any_number = format!(
        "{as_bitfield}; that takes the place, size and sign of any integer from the kernel"
    );
    let is_bitfield = evidence.field().is_some_and(|field| field.is_bitfield);
    let is_number = evidence.relocation().place().is_some_and(|place| {
        !place.is_element && matches!(place.ty.underlying().kind(), Kind::Int | Kind::Enum)
    });
    match evidence.flaw.fault.cause {
        Cause::Missing => guard(evidence),
        Cause::NowBitfield | Cause::StaleMask => as_any_number,
        Cause::Resized | Cause::AnotherSize | Cause::AnotherSign if is_number => as_any_number,
        Cause::PastTheEnd if is_number && !is_bitfield => as_any_number,
        Cause::Unreadable | Cause::WrongLoad | Cause::PastTheEnd | Cause::Over8Bytes if is_bitfield => for_bitfield(evidence),
        Cause::Resized | Cause::AnotherSize | Cause::AnotherSign | Cause::PastTheEnd => for_other_size(evidence),
        Cause::StaleStride => {
            let element = evidence.resized_struct().map(|[local, _]| type_name(local)).unwrap_or_default();
            format!("add `index * bpf_core_type_size({element})` to the array's address as a `void *`")
        }
        Cause::OutsideCopy => format!("read the member by itself, with `BPF_CORE_READ(pointer, {field})`"),
        Cause::Rejected if evidence.expected().is_err() => {
            "the fault is the loader's: others load the object as long as this instruction cannot run".into()
        }
        Cause::Ambiguous => "first use a member that only the type which you mean has, which rules out the others".into(),
        Cause::Unsupported => "give the type a name, nest it less deeply, and use bpf_probe_read_kernel for a field that is far into its struct".into(),
        Cause::Rejected if evidence.relocation().kind == RelocationKind::TypeMatches => {
            format!("{OTHER_LOADER}; `bpf_core_field_exists` on a flavour can often tell the same")
        }
        _ => OTHER_LOADER.into(),
    }
}

fn guard(evidence: &Evidence) -> String {
    let relocation = evidence.relocation();
    let root = type_name(relocation.root);
    let check = match &relocation.subject {
        Subject::Enumerator(_, enumerator) => {
            format!("bpf_core_enum_value_exists({root}, {})", enumerator.name)
        }
        _ => format!("bpf_core_field_exists({root}, {})", relocation.designator()),
    };
    let guard = format!("put it under `if ({check})`");
    let flavour = format!("`{}___new`", essential_name(&root));
    match evidence.resolution {
        Resolution::Missing(None) => {
            format!(
                "{guard}; if the type is a module's, give that module after its kernel; if it is your own, keep it out of the arguments of `BPF_CORE_READ`, which relocates every member in them"
            )
        }
        Resolution::Missing(Some(miss)) => match similar_member(miss) {
            Some((_, name)) => {
                format!("{guard}, and otherwise use `{name}` through a flavour such as {flavour}")
            }
            None if miss.absence == Absence::OtherKind => format!(
                "{guard}, and otherwise use a flavour such as {flavour} that is declared as the kernel's"
            ),
            None => guard,
        },
        _ => guard,
    }
}

fn for_bitfield(evidence: &Evidence) -> String {
    let Some(field) = evidence.field() else {
        return OTHER_LOADER.into();
    };
    let held = oracle::bytes(&field);
    let by_hand = format!(
        "copy {} with bpf_probe_read_kernel, and do the shifts yourself",
        span(&held)
    );
    if oracle::correct_window(&field).is_none() {
        format!(
            "no aligned load inside the struct holds this field, so no loader can read it rightly: {by_hand}"
        )
    } else if evidence.comparison == Comparison::Same {
        format!(
            "write `BPF_CORE_READ_BITFIELD_PROBED(pointer, {})`",
            evidence.relocation().designator()
        )
    } else {
        format!("a correct load exists, so the fault is the loader's: use another, or {by_hand}")
    }
}

fn for_other_size(evidence: &Evidence) -> String {
    let relocation = evidence.relocation();
    let size = format!(
        "take the size from `bpf_core_field_size({}, {})`, with a buffer that has room for it",
        type_name(relocation.root),
        relocation.designator()
    );
    match evidence.resolution {
        Resolution::Found(Match {
            place: Some(place), ..
        }) => {
            format!(
                "{size}, or choose by it a flavour that has the kernel's `{}`",
                declaration(place.ty, "")
            )
        }
        _ => size,
    }
}
