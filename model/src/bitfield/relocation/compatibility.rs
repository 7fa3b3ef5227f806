//! The three ways in which a program's type can agree with a kernel's.

use super::essential_name;
use crate::bitfield::btf::{Kind, Type};

/// As deep as libbpf compares.
const DEPTH_MAX: usize = 32;
/// Keeps a type that holds another many times, at many levels, from taking for ever.
const COMPARISONS_MAX: u32 = 1_000_000;

/// The types are nested too deeply to compare.
pub struct TooDeep;

fn have_same_name(local: &str, target: &str) -> bool {
    essential_name(local) == essential_name(target)
}

/// Whether a member of one type may be read as the other. Sizes, signs and lengths do not count.
pub fn members_are_compatible(mut local: Type, mut target: Type) -> bool {
    for _ in 0..DEPTH_MAX {
        local = local.underlying();
        target = target.underlying();
        match (local.kind(), target.kind()) {
            (Kind::Array, Kind::Array) => {
                local = local.inner();
                target = target.inner();
            }
            (Kind::Pointer, Kind::Pointer) | (Kind::Float, Kind::Float) => return true,
            (Kind::Int, Kind::Int) => return !local.is_offset_int() && !target.is_offset_int(),
            (Kind::Enum, Kind::Enum) | (Kind::Forward, Kind::Forward) => {
                let names = [local.name(), target.name()];
                return names.iter().any(|name| name.is_empty())
                    || have_same_name(&names[0], &names[1]);
            }
            _ => return local.is_record() && target.is_record(),
        }
    }
    false
}

/// One comparison of two types.
pub struct Comparison {
    /// The documentation matches numbers by size and sign. `relo_core.c` wants their names alike too, and fails floats.
    is_as_documented: bool,
    comparisons: u32,
}

impl Comparison {
    pub fn new(is_as_documented: bool) -> Self {
        Self {
            is_as_documented,
            comparisons: 0,
        }
    }

    fn count(&mut self, depth: usize) -> Result<(), TooDeep> {
        self.comparisons += 1;
        if depth > DEPTH_MAX || self.comparisons > COMPARISONS_MAX {
            return Err(TooDeep);
        }
        Ok(())
    }

    /// Whether the kernel's type can stand for the program's, where only its existence, size or id is asked.
    pub fn are_compatible(
        &mut self,
        local: Type,
        target: Type,
        depth: usize,
    ) -> Result<bool, TooDeep> {
        self.count(depth)?;
        let local = local.underlying();
        let target = target.underlying();
        if local.kind() != target.kind() {
            return Ok(false);
        }
        match local.kind() {
            Kind::Void | Kind::Struct | Kind::Union | Kind::Enum | Kind::Forward => Ok(true),
            Kind::Int => Ok(!local.is_offset_int() && !target.is_offset_int()),
            Kind::Float => Ok(self.is_as_documented),
            Kind::Pointer | Kind::Array => {
                self.are_compatible(local.inner(), target.inner(), depth + 1)
            }
            Kind::Prototype => each_of_signature(local, target, |local, target| {
                self.are_compatible(local, target, depth + 1)
            }),
            _ => Ok(false),
        }
    }

    /// `BPF_CORE_TYPE_MATCHES`.
    pub fn matches(
        &mut self,
        local: Type,
        target: Type,
        is_behind_pointer: bool,
        depth: usize,
    ) -> Result<bool, TooDeep> {
        self.count(depth)?;
        let local = local.underlying();
        let target = target.underlying();
        let ignores_name = self.is_as_documented && matches!(local.kind(), Kind::Int | Kind::Float);
        if !ignores_name && !have_same_name(&local.name(), &target.name()) {
            return Ok(false);
        }
        let is_tag = |ty: Type| ty.is_record() || ty.kind() == Kind::Forward;
        if is_behind_pointer && is_tag(local) && is_tag(target) {
            return Ok(local.is_union() == target.is_union());
        }
        if local.kind() != target.kind() {
            return Ok(false);
        }
        let has_same_size = local.size() == target.size();
        match local.kind() {
            Kind::Void => Ok(true),
            Kind::Forward => Ok(local.is_union() == target.is_union()),
            Kind::Int => Ok(has_same_size && local.is_signed() == target.is_signed()),
            Kind::Float => Ok(has_same_size && self.is_as_documented),
            Kind::Enum => Ok(has_same_size && has_every_enumerator(local, target)),
            Kind::Struct | Kind::Union => self.has_every_member(local, target, depth),
            Kind::Pointer => self.matches(local.inner(), target.inner(), true, depth + 1),
            Kind::Array if local.length() == target.length() => {
                self.matches(local.inner(), target.inner(), is_behind_pointer, depth + 1)
            }
            Kind::Prototype => each_of_signature(local, target, |local, target| {
                self.matches(local, target, is_behind_pointer, depth + 1)
            }),
            _ => Ok(false),
        }
    }

    fn has_every_member(
        &mut self,
        local: Type,
        target: Type,
        depth: usize,
    ) -> Result<bool, TooDeep> {
        if local.count() > target.count() {
            return Ok(false);
        }
        'members: for wanted in local.members() {
            for member in target.members() {
                self.count(depth)?;
                if have_same_name(&wanted.name, &member.name)
                    && self.matches(wanted.ty, member.ty, false, depth + 1)?
                {
                    continue 'members;
                }
            }
            return Ok(false);
        }
        Ok(true)
    }
}

fn has_every_enumerator(local: Type, target: Type) -> bool {
    let name =
        |enumerator: crate::bitfield::btf::Enumerator| essential_name(&enumerator.name).to_owned();
    let names: std::collections::HashSet<String> = target.enumerators().map(name).collect();
    local.count() <= target.count()
        && local
            .enumerators()
            .all(|wanted| names.contains(&name(wanted)))
}

fn each_of_signature<'l, 't>(
    local: Type<'l>,
    target: Type<'t>,
    mut agree: impl FnMut(Type<'l>, Type<'t>) -> Result<bool, TooDeep>,
) -> Result<bool, TooDeep> {
    if local.count() != target.count() {
        return Ok(false);
    }
    for (local, target) in local.parameters().zip(target.parameters()) {
        if !agree(local, target)? {
            return Ok(false);
        }
    }
    agree(local.inner(), target.inner())
}
