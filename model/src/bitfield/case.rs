use serde::{Deserialize, Serialize};

use super::layout::Layout;
use super::{Field, btf};
use crate::ByteOrder;

/// One read of one field: the types that a program was built against, and those it runs on.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "Stored")]
pub struct Case {
    byte_order: ByteOrder,
    target: Layout,
    #[serde(skip_serializing_if = "Option::is_none")]
    program: Option<Layout>,
    #[serde(skip)]
    field: Field,
    #[serde(skip)]
    program_field: Field,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    byte_order: ByteOrder,
    target: Layout,
    program: Option<Layout>,
}

impl TryFrom<Stored> for Case {
    type Error = String;

    fn try_from(stored: Stored) -> Result<Self, String> {
        Self::new(stored.byte_order, stored.target, stored.program)
    }
}

impl Case {
    /// Checks both layouts. Without `program`, the program was built against the target.
    #[doc(hidden)]
    pub fn new(
        byte_order: ByteOrder,
        target: Layout,
        program: Option<Layout>,
    ) -> Result<Self, String> {
        let field = target.field(byte_order)?;
        let program_field = program
            .as_ref()
            .map_or(Ok(field), |program| program.field(byte_order))?;
        Ok(Self {
            byte_order,
            target,
            program,
            field,
            program_field,
        })
    }

    /// Returns the field as the target kernel lays it out. This is what the load must read.
    pub fn field(&self) -> &Field {
        &self.field
    }

    /// Returns the field as it was laid out when the program was compiled.
    pub fn program_field(&self) -> &Field {
        &self.program_field
    }

    /// The target's types as raw BTF.
    pub fn target_btf(&self) -> Vec<u8> {
        btf::encode(&self.target, self.byte_order).into_bytes()
    }

    /// The program's types as raw BTF.
    pub fn program_btf(&self) -> Vec<u8> {
        btf::encode(self.program(), self.byte_order).into_bytes()
    }

    /// Returns the id of the relocations' root type in [`Self::program_btf`].
    pub fn type_id(&self) -> u32 {
        self.program().types.len() as u32
    }

    /// The relocations' access string, such as `0:1`.
    pub fn access(&self) -> String {
        use std::fmt::Write;
        self.program()
            .path
            .iter()
            .fold(String::from("0"), |mut text, index| {
                let _ = write!(text, ":{index}");
                text
            })
    }

    /// The field's name in the target, as `struct.field`.
    pub fn location(&self) -> String {
        self.target.location()
    }

    #[doc(hidden)]
    pub fn target(&self) -> &Layout {
        &self.target
    }

    #[doc(hidden)]
    pub fn program(&self) -> &Layout {
        self.program.as_ref().unwrap_or(&self.target)
    }
}
