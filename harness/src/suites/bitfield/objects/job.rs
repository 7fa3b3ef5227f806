//! What a loader of whole objects is given.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use understudy_model::ByteOrder;
use understudy_model::bitfield::btf::ext::RelocationRecord;
use understudy_model::bitfield::relocation::Patch;

/// A BPF object to relocate against a kernel.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Job {
    /// Of the object and the kernel.
    pub byte_order: ByteOrder,
    /// The ELF file.
    #[serde(with = "hex")]
    pub object: Vec<u8>,
    /// The kernel's raw BTF. It is empty if that is in [`Self::target_files`].
    #[serde(with = "hex")]
    pub target_btf: Vec<u8>,
    /// For a real kernel: its raw BTF, and then its modules' split BTF. One process never gets two such kernels.
    pub target_files: Vec<PathBuf>,
    /// Those in the object's `.BTF.ext`. The answer has an instruction for each.
    pub relocations: Vec<JobRelocation>,
}

/// A CO-RE relocation of a [`Job`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JobRelocation {
    /// The ELF section of its instruction.
    pub section_index: u32,
    /// Bytes from the start of that section.
    pub section_offset: u32,
    /// The function of its instruction.
    pub function: String,
    /// Instructions from the start of that function, with a wide one counting twice.
    pub index: u32,
    /// The type at which it starts, in the object's BTF.
    pub type_id: u32,
    /// Where its access string is, in the object's BTF.
    pub access_offset: u32,
    /// `enum bpf_core_relo_kind`.
    pub kind: u32,
    /// The instruction as the compiler left it.
    pub instruction: Patch,
}

impl JobRelocation {
    pub(crate) fn new(
        record: &RelocationRecord,
        section_index: u32,
        function: &str,
        index: u32,
        instruction: Patch,
    ) -> Self {
        Self {
            section_index,
            section_offset: record.instruction_offset,
            function: function.to_owned(),
            index,
            type_id: record.type_id,
            access_offset: record.access_offset,
            kind: record.kind,
            instruction,
        }
    }
}
