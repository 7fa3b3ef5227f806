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
    /// The byte order of both the object and the kernel.
    pub byte_order: ByteOrder,
    /// The bytes of the object's ELF file.
    #[serde(with = "hex")]
    pub object: Vec<u8>,
    /// The kernel's raw BTF. It is empty if that is in [`Self::target_files`].
    #[serde(with = "hex")]
    pub target_btf: Vec<u8>,
    /// For a real kernel, the paths of its raw BTF and then of its modules' split BTF. One process never gets two such
    /// kernels.
    pub target_files: Vec<PathBuf>,
    /// The relocations in the object's `.BTF.ext`. The answer has one instruction for each, in this order.
    pub relocations: Vec<JobRelocation>,
}

/// A CO-RE relocation of a [`Job`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JobRelocation {
    /// The index of the ELF section that holds the relocated instruction.
    pub section_index: u32,
    /// The instruction's offset in its section, in bytes.
    pub section_offset: u32,
    /// The name of the function that holds the instruction.
    pub function: String,
    /// The instruction's index in its function, where a wide instruction counts as two.
    pub index: u32,
    /// The id of the relocation's root type, in the object's BTF.
    pub type_id: u32,
    /// The offset of the access string among the strings of the object's BTF.
    pub access_offset: u32,
    /// The kind of relocation, as a value of the kernel's `enum bpf_core_relo_kind`.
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
