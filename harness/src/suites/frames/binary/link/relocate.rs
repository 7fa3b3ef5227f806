//! The relocations that branches, tables of jumps and unwind tables use, from each CPU's ELF ABI.

use object::elf;
use understudy_model::ByteOrder::Little;
use understudy_model::frames::Arch;

/// One relocation.
pub struct Reference {
    pub kind: u32,
    pub place: u64,
    pub symbol: u64,
    /// What stands for the symbol's word of the GOT, and for a stub that leads to it.
    pub import: u64,
    pub addend: i64,
    pub is_function: bool,
}

/// Some bits of a little-endian field.
#[derive(Clone, Copy)]
struct Bits {
    field_len: usize,
    low: u32,
    count: u32,
}

const fn bytes(len: usize) -> Bits {
    Bits {
        field_len: len,
        low: 0,
        count: 8 * len as u32,
    }
}

const fn in_word(low: u32, count: u32) -> Bits {
    Bits {
        field_len: 4,
        low,
        count,
    }
}

impl Bits {
    fn read(self, field: &[u8]) -> Option<i64> {
        let number = Little.number(field.get(..self.field_len)?) as i64;
        Some(number << (64 - self.low - self.count) >> (64 - self.count))
    }

    fn write(self, field: &mut [u8], value: i64) -> Option<()> {
        let field = field.get_mut(..self.field_len)?;
        let mask = u64::MAX >> (64 - self.count) << self.low;
        let number = Little.number(field) & !mask | (value as u64) << self.low & mask;
        field.copy_from_slice(&number.to_le_bytes()[..self.field_len]);
        Some(())
    }
}

impl Reference {
    /// `None` if the field is cut short. A kind that no verdict depends on is left as it is.
    pub fn apply(&self, arch: Arch, field: &mut [u8]) -> Option<()> {
        match arch {
            Arch::Aarch64 => self.aarch64(field),
            Arch::Arm => self.arm(field),
            _ => self.x86_64(field),
        }
    }

    fn absolute(&self) -> i64 {
        (self.symbol as i64).wrapping_add(self.addend)
    }

    fn relative(&self) -> i64 {
        self.absolute().wrapping_sub(self.place as i64)
    }

    fn through_import(&self) -> Self {
        Self {
            symbol: self.import,
            ..*self
        }
    }

    fn x86_64(&self, field: &mut [u8]) -> Option<()> {
        match self.kind {
            elf::R_X86_64_64 => bytes(8).write(field, self.absolute()),
            elf::R_X86_64_32 | elf::R_X86_64_32S => bytes(4).write(field, self.absolute()),
            elf::R_X86_64_PC64 => bytes(8).write(field, self.relative()),
            elf::R_X86_64_PC32 | elf::R_X86_64_PLT32 => bytes(4).write(field, self.relative()),
            elf::R_X86_64_GOTPCREL | elf::R_X86_64_GOTPCRELX | elf::R_X86_64_REX_GOTPCRELX => {
                bytes(4).write(field, self.through_import().relative())
            }
            _ => Some(()),
        }
    }

    fn aarch64(&self, field: &mut [u8]) -> Option<()> {
        let in_page = |scale: u32| self.absolute() >> scale & 0xfff >> scale;
        let (bits, value) = match self.kind {
            elf::R_AARCH64_ABS64 => (bytes(8), self.absolute()),
            elf::R_AARCH64_ABS32 => (bytes(4), self.absolute()),
            elf::R_AARCH64_PREL64 => (bytes(8), self.relative()),
            elf::R_AARCH64_PREL32 => (bytes(4), self.relative()),
            elf::R_AARCH64_PREL16 => (bytes(2), self.relative()),
            elf::R_AARCH64_CALL26 | elf::R_AARCH64_JUMP26 => (in_word(0, 26), self.relative() >> 2),
            elf::R_AARCH64_CONDBR19 | elf::R_AARCH64_LD_PREL_LO19 => {
                (in_word(5, 19), self.relative() >> 2)
            }
            elf::R_AARCH64_TSTBR14 => (in_word(5, 14), self.relative() >> 2),
            elf::R_AARCH64_ADD_ABS_LO12_NC | elf::R_AARCH64_LDST8_ABS_LO12_NC => {
                (in_word(10, 12), in_page(0))
            }
            elf::R_AARCH64_LDST16_ABS_LO12_NC => (in_word(10, 12), in_page(1)),
            elf::R_AARCH64_LDST32_ABS_LO12_NC => (in_word(10, 12), in_page(2)),
            elf::R_AARCH64_LDST64_ABS_LO12_NC => (in_word(10, 12), in_page(3)),
            elf::R_AARCH64_LD64_GOT_LO12_NC => (in_word(10, 12), (self.import & 0xfff) as i64 >> 3),
            elf::R_AARCH64_ADR_PREL_LO21 => return write_adr(field, self.relative()),
            elf::R_AARCH64_ADR_PREL_PG_HI21 => return write_adr(field, self.pages()),
            elf::R_AARCH64_ADR_GOT_PAGE => return write_adr(field, self.through_import().pages()),
            _ => return Some(()),
        };
        bits.write(field, value)
    }

    fn pages(&self) -> i64 {
        (self.absolute() >> 12) - (self.place >> 12) as i64
    }

    /// ARM keeps each addend in the field itself.
    fn arm(&self, field: &mut [u8]) -> Option<()> {
        let is_thumb = self.symbol & 1 == 1;
        let (bits, amount) = match self.kind {
            elf::R_ARM_ABS32 | elf::R_ARM_TARGET1 => (bytes(4), self.absolute()),
            elf::R_ARM_REL32 => (bytes(4), self.relative()),
            elf::R_ARM_PREL31 => (in_word(0, 31), self.relative()),
            elf::R_ARM_CALL | elf::R_ARM_JUMP24 | elf::R_ARM_PC24 | elf::R_ARM_PLT32 => {
                let exchanges = *field.get(3)? >> 4 == 0xf;
                let distance = self.branch_distance(is_thumb || exchanges);
                (in_word(0, 24), distance >> 2)
            }
            elf::R_ARM_THM_PC22 | elf::R_ARM_THM_JUMP24 => {
                let exchanges = *field.get(3)? & 0x10 == 0;
                return move_thumb_branch(field, self.branch_distance(!is_thumb || exchanges));
            }
            elf::R_ARM_THM_JUMP19 => {
                return move_conditional_thumb_branch(field, self.branch_distance(!is_thumb));
            }
            elf::R_ARM_THM_PC11 => {
                let bits = Bits {
                    count: 11,
                    ..bytes(2)
                };
                (bits, self.relative() >> 1)
            }
            _ => return Some(()),
        };
        bits.write(field, bits.read(field)?.wrapping_add(amount))
    }

    /// A function in the other instruction set is reached as one of another file is.
    fn branch_distance(&self, changes_state: bool) -> i64 {
        if changes_state && self.is_function {
            self.through_import().relative()
        } else {
            self.relative() & !1
        }
    }
}

fn write_adr(field: &mut [u8], value: i64) -> Option<()> {
    in_word(29, 2).write(field, value)?;
    in_word(5, 19).write(field, value >> 2)
}

/// The parts of a wide Thumb branch's offset in halfwords, from its lowest bits up.
const FAR_PARTS: [Bits; 5] = [
    in_word(16, 11),
    in_word(0, 10),
    in_word(27, 1),
    in_word(29, 1),
    in_word(10, 1),
];
const NEAR_PARTS: [Bits; 5] = [
    in_word(16, 11),
    in_word(0, 6),
    in_word(29, 1),
    in_word(27, 1),
    in_word(10, 1),
];

fn move_thumb_branch(field: &mut [u8], distance: i64) -> Option<()> {
    // The two bits below the sign are stored inverted, unless the sign is set.
    let stored = |offset: i64| {
        if offset >> 23 & 1 == 0 {
            offset ^ 3 << 21
        } else {
            offset
        }
    };
    let offset = stored(gather(field, &FAR_PARTS)?) + (distance >> 1);
    scatter(field, &FAR_PARTS, stored(offset))
}

fn move_conditional_thumb_branch(field: &mut [u8], distance: i64) -> Option<()> {
    let offset = gather(field, &NEAR_PARTS)? + (distance >> 1);
    scatter(field, &NEAR_PARTS, offset)
}

fn gather(field: &[u8], parts: &[Bits]) -> Option<i64> {
    let mut number = 0;
    for part in parts.iter().rev() {
        number = number << part.count | part.read(field)? & ((1 << part.count) - 1);
    }
    Some(number)
}

fn scatter(field: &mut [u8], parts: &[Bits], mut number: i64) -> Option<()> {
    for part in parts {
        part.write(field, number)?;
        number >>= part.count;
    }
    Some(())
}
