//! C types with their members' offsets, and the path to one field.

mod builder;
mod source;

use std::borrow::Cow;

pub use builder::{Builder, Declared};
use serde::{Deserialize, Serialize};
pub use source::Source;

use super::Field;
use crate::ByteOrder;

/// A C identifier; empty for something anonymous.
pub type Name = Cow<'static, str>;

/// A position in [`Layout::types`].
pub type TypeIndex = usize;

/// The most types in one layout.
pub const TYPES_MAX: usize = 2048;

/// A struct or union, the types that it needs, and one field in it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Layout {
    /// Each type refers to earlier ones only. The last is the outermost struct or union.
    pub types: Vec<Type>,
    /// The member or element to take at each level, down to the field.
    pub path: Vec<u32>,
}

/// A C type.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[expect(
    missing_docs,
    reason = "the variants are C's own, and sizes are in bytes"
)]
pub enum Type {
    Int { name: Name, size: u32, signed: bool },
    Bool,
    Enum { name: Name, size: u32, signed: bool },
    Typedef { name: Name, of: TypeIndex },
    Const { of: TypeIndex },
    Volatile { of: TypeIndex },
    Array { of: TypeIndex, len: u32 },
    Record(Record),
}

/// A struct or union.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Record {
    /// Its tag.
    pub name: Name,
    /// Whether it is a union.
    pub union: bool,
    /// Where the offsets come from.
    pub placement: Placement,
    /// Bytes, padding included.
    pub size: u32,
    /// In order of declaration.
    pub members: Vec<Member>,
}

/// Where a record's offsets come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Placement {
    /// The System V rules.
    Natural,
    /// `__attribute__((packed))`.
    Packed,
    /// Real BTF. Members far from the field are left out.
    Excerpt,
}

/// A member of a record.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Member {
    /// Empty for an anonymous struct or union.
    pub name: Name,
    /// Its declared type.
    pub of: TypeIndex,
    /// From the start of the record.
    pub bit_offset: u32,
    /// Set for a bitfield.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bit_width: Option<u8>,
}

/// The type behind typedefs and qualifiers.
fn underlying(types: &[Type], mut index: TypeIndex) -> &Type {
    while let Type::Typedef { of, .. } | Type::Const { of } | Type::Volatile { of } = &types[index]
    {
        index = *of;
    }
    &types[index]
}

/// Bytes in a type, capped far above any that fits a struct.
fn size_of(types: &[Type], index: TypeIndex) -> i64 {
    match &types[index] {
        Type::Int { size, .. } | Type::Enum { size, .. } | Type::Record(Record { size, .. }) => {
            i64::from(*size)
        }
        Type::Bool => 1,
        Type::Typedef { of, .. } | Type::Const { of } | Type::Volatile { of } => {
            size_of(types, *of)
        }
        Type::Array { of, len } => size_of(types, *of)
            .saturating_mul(i64::from(*len))
            .min(1 << 40),
    }
}

/// One level of a layout's path.
enum Step<'a> {
    Member(&'a Member),
    Element { index: u32, of: TypeIndex },
}

impl Layout {
    fn root(&self) -> Option<&Record> {
        match self.types.last()? {
            Type::Record(record) => Some(record),
            _ => None,
        }
    }

    /// The levels of the path, as far as it is valid.
    fn steps(&self) -> impl Iterator<Item = Step<'_>> {
        self.path
            .iter()
            .scan(self.types.len() - 1, |current, &index| {
                let (step, next) = match underlying(&self.types, *current) {
                    Type::Record(record) => {
                        let member = record.members.get(index as usize)?;
                        (Step::Member(member), member.of)
                    }
                    Type::Array { of, len } if index < *len => {
                        (Step::Element { index, of: *of }, *of)
                    }
                    _ => return None,
                };
                *current = next;
                Some(step)
            })
    }

    fn check_types(&self) -> Result<(), String> {
        if self.types.len() > TYPES_MAX {
            return Err(format!("a layout may have at most {TYPES_MAX} types"));
        }
        for (index, ty) in self.types.iter().enumerate() {
            let sound = match ty {
                Type::Int { size, .. } => matches!(size, 1 | 2 | 4 | 8 | 16),
                Type::Enum { size, .. } => matches!(size, 1 | 2 | 4 | 8),
                Type::Bool => true,
                Type::Typedef { of, .. }
                | Type::Const { of }
                | Type::Volatile { of }
                | Type::Array { of, .. } => *of < index,
                Type::Record(Record { members, .. }) => {
                    // BTF has 24 bits for each offset in a record with a bitfield.
                    let offset_max = if members.iter().any(|member| member.bit_width.is_some()) {
                        0xff_ffff
                    } else {
                        u32::MAX
                    };
                    members
                        .iter()
                        .all(|member| member.of < index && member.bit_offset <= offset_max)
                }
            };
            if !sound {
                return Err(format!(
                    "type {index} has an impossible size or offset, or refers to a type that is not before it"
                ));
            }
        }
        Ok(())
    }

    /// Follows the path, and says what is wrong if it does not end at a field inside the struct.
    pub fn field(&self, byte_order: ByteOrder) -> Result<Field, String> {
        self.check_types()?;
        let root = self
            .root()
            .filter(|root| !root.name.is_empty())
            .ok_or("the last type must be a named struct or union")?;
        let (mut bit_offset, mut parent_offset, mut levels, mut last) = (0_i64, 0, 0, None);
        for step in self.steps() {
            if last.is_none_or(|outer: &Member| !outer.name.is_empty()) {
                parent_offset = bit_offset / 8;
            }
            let (bits, member) = match step {
                Step::Member(member) => (i64::from(member.bit_offset), Some(member)),
                Step::Element { index, of } => (
                    size_of(&self.types, of).saturating_mul(i64::from(index) * 8),
                    None,
                ),
            };
            (bit_offset, levels, last) = (bit_offset.saturating_add(bits), levels + 1, member);
        }
        let member = last
            .filter(|member| levels == self.path.len() && !member.name.is_empty())
            .ok_or("the path does not lead to a named member")?;
        let signed = match underlying(&self.types, member.of) {
            Type::Int { signed, .. } | Type::Enum { signed, .. } => *signed,
            Type::Bool => false,
            _ => {
                return Err(format!(
                    "`{}` is not an integer or an enum",
                    self.location()
                ));
            }
        };
        let type_size = size_of(&self.types, member.of);
        let bit_width = member.bit_width.map_or(type_size * 8, i64::from);
        if !(1..=type_size * 8).contains(&bit_width) {
            return Err(format!(
                "`{}` has {bit_width} bits, which its {type_size}-byte type cannot",
                self.location()
            ));
        }
        let struct_size = i64::from(root.size);
        if bit_offset.saturating_add(bit_width) > struct_size * 8 {
            return Err(format!(
                "`{}` lies outside its {struct_size}-byte struct",
                self.location()
            ));
        }
        let is_bitfield = member.bit_width.is_some();
        Ok(Field {
            byte_order,
            struct_size,
            type_size,
            bit_offset,
            bit_width,
            signed,
            parent_offset,
            is_bitfield,
        })
    }

    /// Roughly how many bytes it takes in memory.
    pub fn footprint(&self) -> usize {
        let of_type = |ty: &Type| match ty {
            Type::Int { name, .. } | Type::Enum { name, .. } | Type::Typedef { name, .. } => {
                name.len()
            }
            Type::Record(record) => {
                record.name.len()
                    + record
                        .members
                        .iter()
                        .map(|member| std::mem::size_of::<Member>() + member.name.len())
                        .sum::<usize>()
            }
            _ => 0,
        };
        self.types
            .iter()
            .map(|ty| std::mem::size_of::<Type>() + of_type(ty))
            .sum()
    }

    /// The field as a C designator, such as `.rate[1].flags`.
    pub fn designator(&self) -> String {
        let part = |step| match step {
            Step::Member(Member { name, .. }) if name.is_empty() => String::new(),
            Step::Member(Member { name, .. }) => format!(".{name}"),
            Step::Element { index, .. } => format!("[{index}]"),
        };
        self.steps().map(part).collect()
    }

    /// The field as `struct.field`.
    pub fn location(&self) -> String {
        format!(
            "{}{}",
            self.root().map_or("", |root| &root.name),
            self.designator()
        )
    }
}
