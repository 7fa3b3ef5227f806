use serde::{Deserialize, Serialize};

use super::library::Surroundings;
use super::{Abi, Task, WRITE_LEN_MAX};
use crate::cpu::{Cpu, Span};
use crate::notation;

/// On 64-bit PowerPC, the `r2` of the module that contains the patcher.
pub const PATCHER_TOC: u64 = 0x6a08_8000;

/// The most bytes in a prologue, in `site_code`, before a local entry point, or in a sled.
pub const PROLOGUE_LEN_MAX: u64 = 4096;

/// A function to patch, and the hook that its callers must reach.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Case {
    /// A vector's name, a scanned function's symbol, or the pieces that a generated function starts with.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// The CPU and calling convention.
    pub abi: Abi,
    /// The address of the first instruction of the function to patch, without a Thumb bit.
    #[serde(with = "notation::address")]
    pub site: u64,
    /// The address of the hook's first instruction. It is never a function descriptor, and has no Thumb bit.
    #[serde(with = "notation::address")]
    pub hook: u64,
    /// Further facts about the function and the hook, such as the function's length and its branch protection.
    #[serde(default)]
    pub context: Context,
    /// A vector's bytes; empty in a generated case, where the subject makes them.
    #[serde(
        default,
        with = "notation::bytes",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub patch: Vec<u8>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The circumstances of a [`Case`]. JSON leaves out what has its default value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Context {
    /// The function's length in bytes, or `None` if there is no limit.
    #[serde(skip_serializing_if = "is_default")]
    pub site_len: Option<u64>,
    /// x86: indirect branch tracking and the shadow stack are enforced.
    #[serde(skip_serializing_if = "is_default")]
    pub cet: bool,
    /// AArch64: the function and the hook are on guarded pages.
    #[serde(skip_serializing_if = "is_default")]
    pub bti: bool,
    /// The function's landing pad or TOC set-up, which may run before the patch does.
    #[serde(with = "notation::bytes", skip_serializing_if = "is_default")]
    pub site_prologue: Vec<u8>,
    /// ELFv2: bytes from the function's global entry point to its local one.
    #[serde(skip_serializing_if = "is_default")]
    pub site_local_entry: u64,
    /// 64-bit PowerPC: the `r2` with which the function's local entry point is called.
    #[serde(
        with = "notation::optional_address",
        skip_serializing_if = "is_default"
    )]
    pub site_toc: Option<u64>,
    /// 32-bit Arm: the hook is Thumb code.
    #[serde(skip_serializing_if = "is_default")]
    pub hook_thumb: bool,
    /// The hook's first bytes.
    #[serde(with = "notation::bytes", skip_serializing_if = "is_default")]
    pub hook_prologue: Vec<u8>,
    /// 64-bit PowerPC: the `r2` that the hook needs.
    #[serde(
        with = "notation::optional_address",
        skip_serializing_if = "is_default"
    )]
    pub hook_toc: Option<u64>,
    /// ELFv2: the hook computes its `r2` from `r12`, which must hold its address.
    #[serde(skip_serializing_if = "is_default")]
    pub hook_global_entry: bool,
    /// ELFv2: bytes from the hook's global entry point to its local one.
    #[serde(skip_serializing_if = "is_default")]
    pub hook_local_entry: u64,
    /// Bytes of no-ops at the hook's local entry point that the patcher may overwrite.
    #[serde(skip_serializing_if = "is_default")]
    pub hook_sled: u64,
    /// Memory runs out after this many allocations. A patcher that makes none can ignore it.
    #[serde(skip_serializing_if = "is_default")]
    pub allocations: Option<u32>,
    /// Memory from the function's first byte on, where it matters. [`Case::site_code`] always has some.
    #[serde(with = "notation::bytes", skip_serializing_if = "is_default")]
    pub site_code: Vec<u8>,
    /// Whether the original should stay callable. A patcher that never offers that can ignore it.
    #[serde(skip_serializing_if = "is_default")]
    pub keep_original: bool,
    /// What to do while other threads run. A patcher that does not report its steps can ignore it.
    #[serde(skip_serializing_if = "is_default")]
    pub live: Option<Task>,
    /// Under `patch scan`, the rest of the library.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "is_default")]
    pub library: Option<Surroundings>,
}

impl Case {
    #[doc(hidden)]
    pub fn new(abi: Abi, site: u64, hook: u64) -> Self {
        Self {
            name: String::new(),
            abi,
            site,
            hook,
            context: Context::default(),
            patch: Vec::new(),
        }
    }

    /// Returns the function's address as C code sees it: `site`, with the lowest bit set for Thumb code.
    pub fn site_pointer(&self) -> u64 {
        self.site | u64::from(self.abi == Abi::Thumb)
    }

    /// Returns the hook's address as C code sees it: `hook`, with the lowest bit set for Thumb code.
    pub fn hook_pointer(&self) -> u64 {
        self.hook | u64::from(self.context.hook_thumb)
    }

    /// Says what is wrong with a case that no process could be in.
    #[doc(hidden)]
    pub fn check(&self) -> Result<(), String> {
        let (cpu, context, abi) = (self.abi.cpu(), &self.context, self.abi);
        let has_toc = cpu.has_toc();
        let settings = [
            ("cet", context.cet, matches!(cpu, Cpu::I386 | Cpu::X86_64)),
            ("bti", context.bti, cpu == Cpu::Aarch64),
            ("hook_thumb", context.hook_thumb, cpu == Cpu::Arm),
            ("site_toc", context.site_toc.is_some(), has_toc),
            ("hook_toc", context.hook_toc.is_some(), has_toc),
            ("hook_global_entry", context.hook_global_entry, has_toc),
            (
                "site_local_entry",
                context.site_local_entry > 0,
                abi == Abi::Ppc64ElfV2,
            ),
            (
                "hook_local_entry",
                context.hook_local_entry > 0,
                abi == Abi::Ppc64ElfV2,
            ),
        ];
        if let Some((name, ..)) = settings.iter().find(|(_, set, applies)| *set && !applies) {
            return Err(format!("`{name}` has no meaning under {abi}"));
        }
        if (context.keep_original || context.live.is_some())
            && context.site_code.len() as u64 <= context.site_local_entry
        {
            return Err("`keep_original` and `live` need the function's `site_code`".into());
        }
        let lengths = [
            ("patch", self.patch.len() as u64, WRITE_LEN_MAX as u64),
            (
                "site_prologue",
                context.site_prologue.len() as u64,
                PROLOGUE_LEN_MAX,
            ),
            (
                "site_code",
                context.site_code.len() as u64,
                PROLOGUE_LEN_MAX,
            ),
            (
                "site_local_entry",
                context.site_local_entry,
                PROLOGUE_LEN_MAX,
            ),
            (
                "hook_prologue",
                context.hook_prologue.len() as u64,
                PROLOGUE_LEN_MAX,
            ),
            (
                "hook_local_entry",
                context.hook_local_entry,
                PROLOGUE_LEN_MAX,
            ),
            ("hook_sled", context.hook_sled, PROLOGUE_LEN_MAX),
        ];
        if let Some((name, _, limit)) = lengths.iter().find(|(_, len, limit)| len > limit) {
            return Err(format!("`{name}` is over the limit of {limit} bytes"));
        }
        let site_len = (self
            .patch
            .len()
            .max(context.site_prologue.len())
            .max(context.site_code.len()) as u64)
            .max(context.site_local_entry);
        let hook_len =
            (context.hook_prologue.len() as u64).max(context.hook_local_entry + context.hook_sled);
        let hook_alignment = abi.in_state(context.hook_thumb).instruction_alignment();
        for (name, address, len, alignment) in [
            ("site", self.site, site_len, abi.instruction_alignment()),
            ("hook", self.hook, hook_len, hook_alignment),
        ] {
            if address
                .checked_add(len.max(1))
                .is_none_or(|end| end - 1 > cpu.address_max())
            {
                return Err(format!(
                    "`{name}` {address:#x} and its code do not fit the address space of {abi}"
                ));
            }
            if cpu == Cpu::Arm && address & 1 == 1 {
                return Err(format!(
                    "`{name}` {address:#x} has a Thumb bit; leave it out, and say so with the ABI {} or with `hook_thumb`",
                    Abi::Thumb
                ));
            }
            if !address.is_multiple_of(alignment) {
                return Err(format!(
                    "`{name}` {address:#x} is not aligned as an instruction of {abi} must be"
                ));
            }
        }
        if let Some(around) = &context.library {
            around.check()?;
        }
        if Span::new(self.site, site_len).contains(self.hook) {
            return Err(format!("`hook` {:#x} lies inside the patch", self.hook));
        }
        Ok(())
    }
}
