//! The numbers and addresses of which unwind tables are made.

use gimli::{EndianSlice, LittleEndian, Reader as _};
use understudy_model::frames::Arch;

/// The pointer encodings that need a name, from the Linux Standard Base's "DWARF Extensions".
pub mod encoding {
    pub const ABSOLUTE: u8 = 0x00;
    pub const RELATIVE_32: u8 = 0x1b;
    pub const OMITTED: u8 = 0xff;
}

/// Why a part of a table cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    #[error("it is cut short")]
    CutShort,
    #[error("its length is wrong")]
    Length,
    #[error("it refers to a common entry (CIE) that does not exist")]
    NoCommonEntry,
    #[error("it has the unknown version {0}")]
    Version(u8),
    #[error("it has the unknown augmentation `{}`", .0.escape_ascii())]
    Augmentation(u8),
    #[error("it has the unknown pointer encoding {0:#04x}")]
    Encoding(u8),
    #[error("it has the unknown instruction {0:#04x}")]
    Instruction(u8),
    #[error("it restores a state that it has not remembered")]
    NothingRemembered,
    #[error("its rules are out of order")]
    Order,
    #[error("it does not say where the frame is")]
    NoCfa,
    #[error("it finds the frame through register {0}, which holds no address")]
    Register(u64),
    #[error("it has an expression that cannot be read")]
    Expression,
    #[error("it runs past the end of the code")]
    Range,
}

impl From<gimli::Error> for Damage {
    fn from(_: gimli::Error) -> Self {
        Self::CutShort
    }
}

/// Bytes that know their address.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    arch: Arch,
    bytes: EndianSlice<'a, LittleEndian>,
    end: u64,
}

impl<'a> Reader<'a> {
    pub fn new(arch: Arch, address: u64, bytes: &'a [u8]) -> Self {
        Self {
            arch,
            bytes: EndianSlice::new(bytes, LittleEndian),
            end: address.wrapping_add(bytes.len() as u64),
        }
    }

    pub fn address(&self) -> u64 {
        self.end.wrapping_sub(self.bytes.len() as u64)
    }

    pub fn rest(&self) -> &'a [u8] {
        self.bytes.slice()
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Splits off the next bytes.
    pub fn take(&mut self, len: u64) -> Result<Self, Damage> {
        let address = self.address();
        let taken = self.bytes.split(len as usize)?;
        Ok(Self::new(self.arch, address, taken.slice()))
    }

    pub fn byte(&mut self) -> Result<u8, Damage> {
        Ok(self.bytes.read_u8()?)
    }

    pub fn unsigned(&mut self, len: u64) -> Result<u64, Damage> {
        Ok(self.bytes.read_uint(len as usize)?)
    }

    pub fn signed(&mut self, len: u64) -> Result<i64, Damage> {
        let unused = 64 - 8 * len;
        Ok((self.unsigned(len)? << unused) as i64 >> unused)
    }

    pub fn uleb(&mut self) -> Result<u64, Damage> {
        Ok(self.bytes.read_uleb128()?)
    }

    pub fn sleb(&mut self) -> Result<i64, Damage> {
        Ok(self.bytes.read_sleb128()?)
    }

    pub fn string(&mut self) -> Result<&'a [u8], Damage> {
        Ok(self.bytes.read_null_terminated_slice()?.slice())
    }

    /// A number in the format that the low half of a pointer encoding names.
    pub fn number(&mut self, encoding: u8) -> Result<u64, Damage> {
        match encoding & 0x0f {
            0x0 => self.unsigned(self.arch.word_size()),
            0x1 => self.uleb(),
            0x2 => self.unsigned(2),
            0x3 => self.unsigned(4),
            0x4 | 0xc => self.unsigned(8),
            0x9 => Ok(self.sleb()? as u64),
            0xa => Ok(self.signed(2)? as u64),
            0xb => Ok(self.signed(4)? as u64),
            _ => Err(Damage::Encoding(encoding)),
        }
    }

    /// An absolute or a relative pointer. One that is stored as zero is null.
    pub fn pointer(&mut self, encoding: u8) -> Result<u64, Damage> {
        let place = self.address();
        let number = self.number(encoding)?;
        match encoding & 0x70 {
            0x00 => Ok(number),
            0x10 if number == 0 => Ok(0),
            0x10 => Ok(self.arch.add(place, number as i64)),
            _ => Err(Damage::Encoding(encoding)),
        }
    }
}
