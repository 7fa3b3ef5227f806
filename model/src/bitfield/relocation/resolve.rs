//! Finds in a kernel what each relocation of an object names.

use std::collections::{HashMap, HashSet};

use super::access::LEVELS_MAX;
use super::compatibility::{Comparison, TooDeep, members_are_compatible};
use super::{Kernel, Place, Relocation, RelocationKind, Step, Subject, essential_name, reference};
use crate::bitfield::btf::{Kind, Type};

/// What a kernel has for a relocation.
#[derive(Clone)]
pub enum Resolution<'a> {
    /// One candidate fits, or several that agree.
    Found(Match<'a>),
    /// None fits. If there are candidates, this says how the closest fails.
    Missing(Option<Miss<'a>>),
    /// These fit, and disagree.
    Ambiguous(Vec<Match<'a>>),
    /// The program's type has no name to look for.
    Anonymous,
    /// The types are nested more deeply than loaders follow.
    TooDeep,
}

/// A candidate that fits.
#[derive(Clone)]
pub struct Match<'a> {
    /// The candidate.
    pub root: Type<'a>,
    /// The field, for a relocation of one.
    pub place: Option<Place<'a>>,
    /// The enumerator's position and value, for a relocation of one.
    pub enumerator: Option<(usize, u64)>,
}

/// A candidate that does not fit.
#[derive(Clone)]
pub struct Miss<'a> {
    /// The candidate.
    pub root: Type<'a>,
    /// What is wrong.
    pub absence: Absence,
    /// How far a field's access came.
    pub reached: Option<Place<'a>>,
}

impl Miss<'_> {
    fn closeness(&self) -> (bool, usize) {
        let levels = self.reached.as_ref().map_or(0, |place| place.levels);
        (self.absence == Absence::OnlyByTheCode, levels)
    }
}

/// Why a candidate does not fit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Absence {
    /// It has no member of this name.
    Member(String),
    /// It has no such element.
    Element(u32),
    /// It has no enumerator of the name.
    Enumerator,
    /// It or its member is of another kind.
    OtherKind,
    /// It differs in numbers' names or has a float, which only `relo_core.c` holds against it.
    OnlyByTheCode,
}

/// Resolves an object's relocations, in order.
///
/// Candidates that one relocation rules out are gone for the later ones of the same type.
pub fn resolve_all<'a>(relocations: &[Relocation], kernel: &Kernel<'a>) -> Vec<Resolution<'a>> {
    let mut candidates = HashMap::new();
    let mut resolutions = Vec::with_capacity(relocations.len());
    for relocation in relocations {
        let own = candidates
            .entry(relocation.root.id())
            .or_insert_with(|| kernel.candidates(relocation.root));
        resolutions.push(resolve(relocation, own, kernel).unwrap_or(Resolution::TooDeep));
    }
    resolutions
}

fn resolve<'a>(
    relocation: &Relocation,
    candidates: &mut Vec<Type<'a>>,
    kernel: &Kernel,
) -> Result<Resolution<'a>, TooDeep> {
    if relocation.kind == RelocationKind::LocalTypeId {
        return Ok(Resolution::Missing(None));
    }
    if relocation.root.name().is_empty() {
        return Ok(Resolution::Anonymous);
    }
    let mut matches = Vec::new();
    let mut misses = Vec::new();
    for candidate in candidates.iter() {
        match try_candidate(relocation, *candidate)? {
            Ok(found) => matches.push(found),
            Err(miss) => misses.push(miss),
        }
    }
    let Some(first) = matches.first() else {
        return Ok(Resolution::Missing(
            misses.into_iter().rev().max_by_key(Miss::closeness),
        ));
    };
    let outcome = |found: &Match| {
        let offset = found.place.as_ref().map(|place| place.bit_offset);
        (
            offset,
            reference::value(relocation.kind, found, kernel.byte_order()),
        )
    };
    if matches.iter().any(|other| outcome(other) != outcome(first)) {
        return Ok(Resolution::Ambiguous(matches));
    }
    *candidates = matches.iter().map(|found| found.root).collect();
    Ok(Resolution::Found(matches.swap_remove(0)))
}

fn try_candidate<'a>(
    relocation: &Relocation,
    root: Type<'a>,
) -> Result<Result<Match<'a>, Miss<'a>>, TooDeep> {
    let mut found = Match {
        root,
        place: None,
        enumerator: None,
    };
    let mut absence = None;
    match &relocation.subject {
        Subject::Type => {
            if !type_fits(relocation, root, false)? {
                let fits_as_documented = type_fits(relocation, root, true)?;
                absence = Some(if fits_as_documented {
                    Absence::OnlyByTheCode
                } else {
                    Absence::OtherKind
                });
            }
        }
        Subject::Enumerator(_, wanted) => {
            let mut enumerators = root.underlying().enumerators().enumerate();
            let same = enumerators
                .find(|(_, own)| essential_name(&own.name) == essential_name(&wanted.name));
            found.enumerator = same.map(|(index, own)| (index, own.value));
            if found.enumerator.is_none() {
                absence = Some(Absence::Enumerator);
            }
        }
        Subject::Field(local, steps) => {
            found.place = Place::at_root(root, local.root_index);
            absence = match &mut found.place {
                Some(place) => follow(place, steps)?,
                None => Some(Absence::OtherKind),
            };
        }
    }
    Ok(match absence {
        None => Ok(found),
        Some(absence) => Err(Miss {
            root,
            absence,
            reached: found.place,
        }),
    })
}

fn type_fits(
    relocation: &Relocation,
    target: Type,
    is_as_documented: bool,
) -> Result<bool, TooDeep> {
    let mut comparison = Comparison::new(is_as_documented);
    if relocation.kind == RelocationKind::TypeMatches {
        comparison.matches(relocation.root, target, false, 0)
    } else {
        comparison.are_compatible(relocation.root, target, 0)
    }
}

/// Takes as many of the steps as it can.
fn follow(place: &mut Place, steps: &[Step]) -> Result<Option<Absence>, TooDeep> {
    for step in steps {
        match step {
            Step::Member(name, local_type) => {
                let Some(member) = find_member(place, name, &mut HashSet::new())? else {
                    return Ok(Some(Absence::Member(name.to_string())));
                };
                *place = member;
                if !members_are_compatible(*local_type, place.ty) {
                    return Ok(Some(Absence::OtherKind));
                }
            }
            Step::Element(_) if place.ty.underlying().kind() != Kind::Array => {
                return Ok(Some(Absence::OtherKind));
            }
            Step::Element(index) => {
                if place.enter_element(*index).is_none() {
                    return Ok(Some(Absence::Element(*index)));
                }
            }
        }
    }
    Ok(None)
}

/// Looks through anonymous members too. `searched` has the records that are known to lack the name.
fn find_member<'a>(
    outer: &Place<'a>,
    name: &str,
    searched: &mut HashSet<u32>,
) -> Result<Option<Place<'a>>, TooDeep> {
    let record = outer.ty.underlying();
    if record.is_record() && outer.levels >= LEVELS_MAX {
        return Err(TooDeep);
    }
    for (index, member) in record.members().enumerate() {
        let is_unsearched = member.name.is_empty() && !searched.contains(&member.ty.id());
        if member.name != name && !is_unsearched {
            continue;
        }
        let mut place = outer.clone();
        place.enter_member(index, &member);
        if member.name == name {
            return Ok(Some(place));
        }
        if let Some(found) = find_member(&place, name, searched)? {
            return Ok(Some(found));
        }
        searched.insert(member.ty.id());
    }
    Ok(None)
}
