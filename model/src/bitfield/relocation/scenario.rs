//! One relocation of any kind, with the whole of the program's types and the kernel's.

use serde::{Deserialize, Serialize};

use super::{
    Kernel, Match, Patch, Relocation, RelocationKind, Resolution, Subject, essential_name,
    reference, resolve_all,
};
use crate::ByteOrder;
use crate::bitfield::btf::Btf;
use crate::bitfield::btf::schema::{Id, Schema};
use crate::bitfield::layout::TYPES_MAX;
use crate::bitfield::program::instruction;

/// A case that is saved as it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    /// Of the program and the kernel.
    pub byte_order: ByteOrder,
    /// What the program was built against.
    pub program: Schema,
    /// What it is loaded on.
    pub target: Schema,
    /// What it asks.
    pub relocation: Access,
}

/// A relocation and its instruction.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Access {
    /// What it asks for.
    pub kind: RelocationKind,
    /// One of the program's types.
    pub root: Id,
    /// The numbers of the access string.
    pub indices: Vec<u32>,
    /// Whether the instruction loads the field, and does not just hold its offset.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_load: bool,
}

impl Scenario {
    /// Hands over the relocation, what the kernel has for it, and the instruction as a compiler leaves it.
    pub fn resolved<T>(
        &self,
        then: impl FnOnce(&Relocation, &Resolution, Patch) -> T,
    ) -> Result<T, String> {
        if self.program.types.len().max(self.target.types.len()) > TYPES_MAX {
            return Err(format!(
                "a case may have at most {TYPES_MAX} types on each side"
            ));
        }
        let program_bytes = self.program.to_btf(self.byte_order);
        let target_bytes = self.target.to_btf(self.byte_order);
        let program = Btf::parse(&program_bytes, None).map_err(|error| error.to_string())?;
        let target = Btf::parse(&target_bytes, None).map_err(|error| error.to_string())?;
        program
            .validate()
            .and(target.validate())
            .map_err(|error| error.to_string())?;

        let Access {
            kind,
            root,
            indices,
            ..
        } = &self.relocation;
        let relocation = Relocation::new(program.get(*root), *kind, indices);
        let relocation = relocation.ok_or("the relocation does not fit the program's type")?;
        let original = self
            .compiled(&relocation)
            .ok_or("no compiler writes this relocation")?;
        let kernel = Kernel::new(
            &target,
            [essential_name(&relocation.root.name()).to_owned()],
        );
        let resolutions = resolve_all(std::slice::from_ref(&relocation), &kernel);
        Ok(then(&relocation, &resolutions[0], original))
    }

    fn compiled(&self, relocation: &Relocation) -> Option<Patch> {
        let mut itself = Match {
            root: relocation.root,
            place: relocation.place().cloned(),
            enumerator: None,
        };
        if let Subject::Enumerator(index, enumerator) = &relocation.subject {
            itself.enumerator = Some((*index, enumerator.value));
        }
        let opcode = match relocation.kind {
            RelocationKind::FieldOffset if self.relocation.is_load => {
                instruction::with_access_size(instruction::LOAD, relocation.place()?.size())?
            }
            RelocationKind::LocalTypeId
            | RelocationKind::TargetTypeId
            | RelocationKind::EnumeratorExists
            | RelocationKind::EnumeratorValue => instruction::LOAD_WIDE,
            _ => instruction::MOVE_IMMEDIATE,
        };
        let value = reference::value(relocation.kind, &itself, self.byte_order).ok()?;
        reference::with_value(Patch::new(opcode, 0, 0), value).ok()
    }
}
