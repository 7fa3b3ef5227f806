//! Reading a bitfield through BPF CO-RE relocations.
//!
//! A program reads a bitfield with five numbers that its loader computes from the target's BTF.
//! A [`Case`] holds the types, [`algorithms`] compute a [`Load`], and the [`oracle`] runs it.
//! [`relocation`] is the reference for every kind of relocation, and [`program`] judges whole programs.

pub mod algorithms;
pub mod btf;
mod case;
mod field;
pub mod layout;
pub mod oracle;
pub mod program;
pub mod relocation;
pub mod rules;
pub mod twins;

pub use case::Case;
pub use field::{Field, Load};
