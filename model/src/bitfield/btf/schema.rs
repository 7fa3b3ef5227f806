//! Types of every kind as plain data, for cases that are saved.

use serde::{Deserialize, Serialize};

use super::{Encoder, INT_SIGNED, KIND_FLAG, kind};
use crate::ByteOrder;
use crate::bitfield::layout::Name;

/// The position of a type, from 1. `void` is 0.
pub type Id = u32;

/// A kind that Linux has not defined, and that still fits the five bits which older readers look at.
const FUTURE_KIND: u32 = 31;

/// The types of a program or of a kernel.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Schema {
    /// In the order of their ids.
    pub types: Vec<Definition>,
    /// Whether the BTF has a layout section.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_layout: bool,
}

/// One type.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[expect(
    missing_docs,
    reason = "the variants are C's own, and sizes are in bytes"
)]
pub enum Definition {
    Int {
        name: Name,
        size: u32,
        signed: bool,
    },
    Float {
        name: Name,
        size: u32,
    },
    Pointer {
        to: Id,
    },
    Array {
        of: Id,
        len: u32,
        index: Id,
    },
    Record {
        name: Name,
        union: bool,
        size: u32,
        members: Vec<Slot>,
    },
    Enum {
        name: Name,
        size: u32,
        signed: bool,
        values: Vec<(Name, u64)>,
    },
    Forward {
        name: Name,
        union: bool,
    },
    Typedef {
        name: Name,
        of: Id,
    },
    Const {
        of: Id,
    },
    Volatile {
        of: Id,
    },
    Prototype {
        returns: Id,
        parameters: Vec<Id>,
    },
    Function {
        name: Name,
        prototype: Id,
    },
    Variable {
        name: Name,
        of: Id,
    },
    /// A kind that only the layout section describes.
    Future,
}

/// A member that is no bitfield.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Slot {
    /// Empty for an anonymous struct or union.
    pub name: Name,
    /// Its declared type.
    pub of: Id,
    /// Bytes from the start of the record.
    pub offset: u32,
}

impl Schema {
    /// Adds a type unless it is there, and returns its id.
    pub fn add(&mut self, definition: Definition) -> Id {
        if let Some(index) = self.types.iter().position(|other| *other == definition) {
            return index as Id + 1;
        }
        self.types.push(definition);
        self.types.len() as Id
    }

    /// An encoder that holds the types, and can take more strings.
    pub fn encoder(&self, order: ByteOrder) -> Encoder {
        let mut encoder = Encoder::new(order);
        for definition in &self.types {
            encode(definition, &mut encoder);
        }
        encoder
    }

    /// The types as raw BTF.
    pub fn to_btf(&self, order: ByteOrder) -> Vec<u8> {
        let mut layouts = Vec::new();
        if self.has_layout {
            layouts.extend((0..=FUTURE_KIND).flat_map(layout));
        }
        self.encoder(order).into_bytes_with(&layouts)
    }
}

/// `struct btf_layout`: the bytes that follow a type once, and for each item.
fn layout(kind: u32) -> [u8; 4] {
    match kind {
        kind::INT | kind::VAR | kind::DECL_TAG => [4, 0, 0, 0],
        kind::ARRAY => [12, 0, 0, 0],
        kind::STRUCT | kind::UNION | kind::DATASEC | kind::ENUM64 => [0, 12, 0, 0],
        kind::ENUM | kind::FUNC_PROTO => [0, 8, 0, 0],
        FUTURE_KIND => [4, 8, 0, 0],
        _ => [0; 4],
    }
}

fn info(kind: u32, flag: bool, count: usize) -> u32 {
    let flag = if flag { KIND_FLAG } else { 0 };
    flag | kind << 24 | count as u32
}

fn encode(definition: &Definition, encoder: &mut Encoder) {
    match definition {
        Definition::Int { name, size, signed } => {
            encoder.int(name, *size & 0x1f, if *signed { INT_SIGNED } else { 0 });
        }
        Definition::Float { name, size } => encoder.entry(name, &[kind::FLOAT << 24, *size]),
        Definition::Pointer { to } => encoder.entry("", &[kind::PTR << 24, *to]),
        Definition::Array { of, len, index } => {
            encoder.entry("", &[kind::ARRAY << 24, 0, *of, *index, *len]);
        }
        Definition::Record {
            name,
            union,
            size,
            members,
        } => {
            let kind = if *union { kind::UNION } else { kind::STRUCT };
            encoder.entry(name, &[info(kind, false, members.len()), *size]);
            for member in members {
                encoder.entry(&member.name, &[member.of, member.offset.saturating_mul(8)]);
            }
        }
        Definition::Enum {
            name,
            size,
            signed,
            values,
        } => {
            let kind = if *size == 8 { kind::ENUM64 } else { kind::ENUM };
            encoder.entry(name, &[info(kind, *signed, values.len()), *size]);
            for (name, value) in values {
                let halves = [*value as u32, (value >> 32) as u32];
                encoder.entry(name, if *size == 8 { &halves } else { &halves[..1] });
            }
        }
        Definition::Forward { name, union } => {
            encoder.entry(name, &[info(kind::FWD, *union, 0), 0])
        }
        Definition::Typedef { name, of } => encoder.entry(name, &[kind::TYPEDEF << 24, *of]),
        Definition::Const { of } => encoder.entry("", &[kind::CONST << 24, *of]),
        Definition::Volatile { of } => encoder.entry("", &[kind::VOLATILE << 24, *of]),
        Definition::Prototype {
            returns,
            parameters,
        } => {
            encoder.entry(
                "",
                &[info(kind::FUNC_PROTO, false, parameters.len()), *returns],
            );
            for parameter in parameters {
                encoder.entry("", &[*parameter]);
            }
        }
        Definition::Function { name, prototype } => {
            encoder.entry(name, &[kind::FUNC << 24, *prototype]);
        }
        Definition::Variable { name, of } => encoder.entry(name, &[kind::VAR << 24, *of, 0]),
        Definition::Future => encoder.entry("", &[info(FUTURE_KIND, false, 1), 0, 0, 0, 0]),
    }
}
