//! Where each compiler keeps a frame record, and where it points the frame pointer.

use serde::{Deserialize, Serialize};

use super::{Arch, slot};

/// A convention for frame records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Layout {
    /// `x29` points at the caller's `x29`, and the return address follows.
    Aarch64,
    /// `rbp` points at the caller's `rbp`, and the return address follows.
    #[serde(rename = "x86_64")]
    X86_64,
    /// `r11` points at the return address, with the caller's `r11` below it.
    ArmGcc,
    /// gcc, in a function that calls nothing: `r11` points at the caller's `r11`, and no return address is saved.
    ArmGccLeaf,
    /// `r11` points at the caller's `r11`, and the return address follows.
    ArmClang,
    /// `r11` points at a saved `pc`. Below it are the return address, the caller's `sp` and its `r11`.
    Apcs,
    /// `r7` points below the local variables, so there is no chain to follow.
    ThumbGcc,
    /// `r7` points at the caller's `r7`, and the return address follows.
    ThumbClang,
}

#[doc(hidden)]
impl Layout {
    pub const ALL: [Self; 8] = [
        Self::Aarch64,
        Self::X86_64,
        Self::ArmGcc,
        Self::ArmClang,
        Self::Apcs,
        Self::ThumbClang,
        Self::ArmGccLeaf,
        Self::ThumbGcc,
    ];

    pub fn arch(self) -> Arch {
        match self {
            Self::Aarch64 => Arch::Aarch64,
            Self::X86_64 => Arch::X86_64,
            _ => Arch::Arm,
        }
    }

    pub fn is_thumb(self) -> bool {
        matches!(self, Self::ThumbGcc | Self::ThumbClang)
    }

    pub fn frame_pointer(self) -> usize {
        if self.is_thumb() {
            slot::THUMB_FP
        } else {
            slot::FP
        }
    }

    /// How far from the frame pointer the caller's frame pointer is, and the return address.
    pub fn offsets(self) -> (Option<i64>, Option<i64>) {
        match self {
            Self::Aarch64 | Self::X86_64 => (Some(0), Some(8)),
            Self::ArmGcc => (Some(-4), Some(0)),
            Self::ArmGccLeaf => (Some(0), None),
            Self::ArmClang | Self::ThumbClang => (Some(0), Some(4)),
            Self::Apcs => (Some(-12), Some(-4)),
            Self::ThumbGcc => (None, None),
        }
    }
}
