//! Every kind of CO-RE relocation, as `Documentation/bpf/llvm_reloc.rst` and `relo_core.c` define it.
//!
//! A [`Relocation`] names something in the program's own types. A [`Kernel`] resolves it, and
//! [`reference::patch`] gives the instruction that a right loader leaves.

mod access;
mod compatibility;
mod kernel;
pub mod oracle;
pub mod reference;
mod resolve;
mod scenario;

pub use access::{Place, Relocation, Step, Subject};
pub use kernel::Kernel;
pub use resolve::{Absence, Match, Miss, Resolution, resolve_all};
pub use scenario::{Access, Scenario};
use serde::{Deserialize, Serialize};

/// `enum bpf_core_relo_kind`, in its order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "the variants are the kernel's own")]
pub enum RelocationKind {
    FieldOffset,
    FieldSize,
    FieldExists,
    FieldSigned,
    LeftShift,
    RightShift,
    LocalTypeId,
    TargetTypeId,
    TypeExists,
    TypeSize,
    EnumeratorExists,
    EnumeratorValue,
    TypeMatches,
}

impl RelocationKind {
    /// Each at the position of its number.
    pub const ALL: [Self; 13] = [
        Self::FieldOffset,
        Self::FieldSize,
        Self::FieldExists,
        Self::FieldSigned,
        Self::LeftShift,
        Self::RightShift,
        Self::LocalTypeId,
        Self::TargetTypeId,
        Self::TypeExists,
        Self::TypeSize,
        Self::EnumeratorExists,
        Self::EnumeratorValue,
        Self::TypeMatches,
    ];

    /// Whether it is about a field.
    pub fn is_of_field(self) -> bool {
        self as u32 <= Self::RightShift as u32
    }

    /// Whether it is about an enumerator.
    pub fn is_of_enumerator(self) -> bool {
        matches!(self, Self::EnumeratorExists | Self::EnumeratorValue)
    }

    /// What it asks for, to be followed by a name.
    pub fn question(self) -> &'static str {
        match self {
            Self::FieldOffset => "the offset of",
            Self::FieldSize | Self::TypeSize => "the size of",
            Self::FieldExists | Self::TypeExists | Self::EnumeratorExists => "the existence of",
            Self::FieldSigned => "the signedness of",
            Self::LeftShift => "the left shift of",
            Self::RightShift => "the right shift of",
            Self::LocalTypeId => "the local id of",
            Self::TargetTypeId => "the kernel's id of",
            Self::EnumeratorValue => "the value of",
            Self::TypeMatches => "the match of",
        }
    }
}

/// The parts of a BPF instruction that a CO-RE relocation can change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Patch {
    /// The instruction's opcode, which also encodes the size of a load or a store.
    pub opcode: u8,
    /// The offset of a load or a store.
    pub offset: i16,
    /// The immediate, or all 64 bits of a wide one.
    pub constant: i64,
}

impl Patch {
    /// Creates an instruction from its opcode, its offset and its immediate.
    pub fn new(opcode: u8, offset: i16, constant: i64) -> Self {
        Self {
            opcode,
            offset,
            constant,
        }
    }
}

/// A name without its flavour, which starts at the last `___` between two other characters.
pub fn essential_name(name: &str) -> &str {
    let is_separator =
        |around: &[u8]| around[0] != b'_' && &around[1..4] == b"___" && around[4] != b'_';
    match name.as_bytes().windows(5).rposition(is_separator) {
        Some(before) => &name[..=before],
        None => name,
    }
}
