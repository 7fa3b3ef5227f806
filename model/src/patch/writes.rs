use serde::{Deserialize, Serialize};

use crate::cpu::Span;
use crate::notation;

/// The most writes in a patch.
pub const WRITES_MAX: usize = 16;

/// The most bytes in one write.
pub const WRITE_LEN_MAX: usize = 65_536;

/// What a patcher wrote, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<Write>", into = "Vec<Write>")]
pub struct Patch(Vec<Write>);

/// Bytes written at one address.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Write {
    /// Where the first byte goes.
    #[serde(with = "notation::address")]
    pub address: u64,
    /// In memory order.
    #[serde(with = "notation::bytes")]
    pub bytes: Vec<u8>,
}

impl Write {
    #[doc(hidden)]
    pub fn span(&self) -> Span {
        Span::new(self.address, self.bytes.len() as u64)
    }
}

impl Patch {
    /// A patch of one write.
    pub fn new(address: u64, bytes: impl Into<Vec<u8>>) -> Self {
        Self::default().and(address, bytes)
    }

    /// Adds a write.
    #[must_use]
    pub fn and(mut self, address: u64, bytes: impl Into<Vec<u8>>) -> Self {
        self.0.push(Write { address, bytes: bytes.into() });
        self
    }

    /// The writes, in order.
    pub fn writes(&self) -> &[Write] {
        &self.0
    }
}

impl From<Patch> for Vec<Write> {
    fn from(patch: Patch) -> Self {
        patch.0
    }
}

impl TryFrom<Vec<Write>> for Patch {
    type Error = String;

    fn try_from(writes: Vec<Write>) -> Result<Self, String> {
        if writes.len() > WRITES_MAX || writes.iter().any(|write| write.bytes.len() > WRITE_LEN_MAX) {
            return Err(format!("a patch may have at most {WRITES_MAX} writes of at most {WRITE_LEN_MAX} bytes"));
        }
        Ok(Self(writes))
    }
}
