//! A relocation in words, and the two declarations that it is between.

use understudy_model::bitfield::btf::declaration::{Excerpt, type_name};
use understudy_model::bitfield::btf::{Btf, Kind, Type};
use understudy_model::bitfield::program::instruction::{self, Form};
use understudy_model::bitfield::relocation::oracle::Outcome;
use understudy_model::bitfield::relocation::{
    Absence, Match, Miss, Place, Relocation, Resolution, Scenario, Subject, essential_name,
    reference,
};

use crate::engine::Description;
use crate::report::{Line, Picture, bytes};

/// How many candidates that disagree are shown.
const CANDIDATES_SHOWN: usize = 3;

/// What a loader does, to follow its name.
pub fn deed(outcome: Outcome) -> String {
    match outcome {
        Outcome::Failed => "rejects the whole object".into(),
        Outcome::Poisoned => "poisons the instruction".into(),
        Outcome::Patched(patch) if instruction::form(patch.opcode) == Some(Form::Access) => {
            format!(
                "accesses {} at offset {}",
                bytes(instruction::access_size(patch.opcode)),
                patch.offset
            )
        }
        Outcome::Patched(patch) => format!("gives {}", patch.constant),
    }
}

/// Such as "the size of `page.flags`".
pub fn question(relocation: &Relocation) -> String {
    format!("{} `{}`", relocation.kind.question(), relocation.location())
}

pub fn violation(scenario: &Scenario, outcome: Outcome) -> Result<Description, String> {
    let description = scenario.resolved(|relocation, resolution, original| {
        let expected = reference::patch(relocation, resolution, original, scenario.byte_order);
        Description::new(format!("{} for {}", deed(outcome), question(relocation)))
            .note(format!("the reference {}", deed(expected.into())))
    })?;
    Ok(description.picture(declarations_of(scenario)?))
}

/// With whatever else in the kernel's BTF may trouble a loader.
pub fn declarations_of(scenario: &Scenario) -> Result<Picture, String> {
    let bytes = scenario.target.to_btf(scenario.byte_order);
    let target = Btf::parse(&bytes, None).map_err(|error| error.to_string())?;
    scenario.resolved(|relocation, resolution, _| {
        let mut lines = declarations(relocation, resolution, "the kernel");
        let shown = match resolution {
            Resolution::Found(found) => vec![found.root.id()],
            Resolution::Missing(Some(miss)) => vec![miss.root.id()],
            Resolution::Ambiguous(matches) => matches.iter().map(|found| found.root.id()).collect(),
            _ => Vec::new(),
        };
        for ty in target.types().filter(|ty| !shown.contains(&ty.id())) {
            if essential_name(&ty.name()) == essential_name(&relocation.root.name()) {
                lines.extend(Excerpt::of(ty, &[]).lines.into_iter().map(Line::new));
            } else if ty.kind() == Kind::Other {
                lines.push(Line::new("/* A type of a new kind. */"));
            }
        }
        if scenario.target.has_layout {
            lines.push(Line::new("/* The BTF has a layout section. */"));
        }
        Picture::listing(lines)
    })
}

fn extent(place: &Place) -> String {
    let ty = place.ty.underlying();
    let sign = match ty.kind() {
        Kind::Int if ty.is_signed() => ", signed",
        Kind::Int => ", unsigned",
        _ => "",
    };
    match place.bit_width {
        Some(width) => format!("at bit {}, {width} wide{sign}", place.bit_offset),
        None => format!(
            "{} at offset {}{sign}",
            bytes(place.size()),
            place.bit_offset / 8
        ),
    }
}

fn marked(root: Type, path: &[usize], label: Option<String>) -> Vec<Line> {
    let excerpt = Excerpt::of(root, path);
    let mut lines = Vec::from_iter(excerpt.lines.into_iter().map(Line::new));
    lines[excerpt.marked].label = label;
    lines
}

fn of_match(found: &Match) -> Vec<Line> {
    match (&found.place, found.enumerator) {
        (Some(place), _) => marked(found.root, &place.members, Some(extent(place))),
        (None, Some((index, _))) => marked(found.root, &[index], None),
        (None, None) => marked(found.root, &[], found.root.size().map(bytes)),
    }
}

/// The member that a missing one may have been renamed to, and its position.
pub fn similar_member(miss: &Miss) -> Option<(usize, String)> {
    let Absence::Member(wanted) = &miss.absence else {
        return None;
    };
    let wanted = wanted.trim_matches('_');
    let names = miss
        .reached
        .as_ref()?
        .ty
        .underlying()
        .members()
        .map(|member| member.name.into_owned());
    names
        .enumerate()
        .find(|(_, name)| name.trim_matches('_') == wanted)
}

fn of_miss(miss: &Miss) -> Vec<Line> {
    let mut path = miss
        .reached
        .as_ref()
        .map(|place| place.members.clone())
        .unwrap_or_default();
    let label = match (&miss.absence, similar_member(miss)) {
        (Absence::Member(name), Some((index, _))) => {
            path.push(index);
            format!("there is no `{name}`, but this")
        }
        (Absence::Member(name), None) => format!("it has no `{name}`"),
        (Absence::Element(index), _) => format!("it has no element {index}"),
        (Absence::Enumerator, _) => "it has no such enumerator".into(),
        (Absence::OtherKind | Absence::OnlyByTheCode, _) => {
            "this does not fit the program's type".into()
        }
    };
    marked(miss.root, &path, Some(label))
}

/// The program's declaration, and then the kernel's.
pub fn declarations(relocation: &Relocation, resolution: &Resolution, kernel: &str) -> Vec<Line> {
    let mut lines = vec![Line::new("/* The program declares: */")];
    lines.extend(match &relocation.subject {
        Subject::Field(place, _) => marked(relocation.root, &place.members, Some(extent(place))),
        Subject::Enumerator(index, _) => marked(relocation.root, &[*index], None),
        Subject::Type => marked(relocation.root, &[], None),
    });
    lines.extend([Line::new(""), Line::new(format!("/* In {kernel}: */"))]);
    match resolution {
        Resolution::Found(found) => lines.extend(of_match(found)),
        Resolution::Ambiguous(matches) => {
            lines.extend(matches.iter().take(CANDIDATES_SHOWN).flat_map(of_match))
        }
        Resolution::Missing(Some(miss)) => lines.extend(of_miss(miss)),
        Resolution::Missing(None) => lines.push(Line::new(format!(
            "/* There is no {}. */",
            essential_name(&type_name(relocation.root))
        ))),
        Resolution::Anonymous | Resolution::TooDeep => lines.truncate(lines.len() - 2),
    }
    lines
}
