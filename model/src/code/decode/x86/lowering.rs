//! Rewrites an instruction of Intel's APX as an older one with the same operands, since iced-x86 knows no APX.
//!
//! The prefixes are in section 3.1.2 of the APX Architecture Specification.

use iced_x86::{Decoder, DecoderOptions, Instruction as Decoded, Mnemonic, Register as Named};

use super::register;

const REX2: u8 = 0xd5;
const EVEX: u8 = 0x62;
/// EVEX's map for the integer instructions.
const INTEGER_MAP: u8 = 4;
const OPERAND_SIZE: u8 = 0x66;
const LEN_MAX: usize = 15;
/// `or` has the effects of any instruction that computes its first operand.
const COMPUTES_REGISTER: u8 = 0x0b;
const COMPUTES_OPERAND: u8 = 0x09;

pub struct Lowered {
    pub decoded: Decoded,
    /// That of the original.
    pub len: u8,
    /// The register that `decoded` has in place of any of r16 to r31.
    pub stand_in: Option<Named>,
    /// The number of the register that takes the result, or of the other one of `push2` and `pop2`.
    pub further_register: Option<u8>,
    /// Whether it is `ccmp`, which compares only under a condition.
    pub is_conditional_compare: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Encoding {
    Rex2,
    Integer,
    Vex,
    Evex,
}

struct Prefix {
    map: u8,
    is_wide: bool,
    /// The top two bits of the numbers of the register, the index and the base.
    extensions: [u8; 3],
    /// What EVEX has in place of the prefixes 66, f3 and f2.
    implied: u8,
    /// The register in EVEX's `vvvv`.
    further: u8,
    /// EVEX's last byte.
    options: u8,
}

fn bit(byte: u8, position: u8) -> u8 {
    byte >> position & 1
}

impl Prefix {
    fn rex2(payload: u8) -> Self {
        Self {
            map: bit(payload, 7),
            is_wide: bit(payload, 3) == 1,
            extensions: [2, 1, 0].map(|low| 2 * bit(payload, low + 4) + bit(payload, low)),
            implied: 0,
            further: 0,
            options: 0,
        }
    }

    fn evex([first, second, options]: [u8; 3]) -> Self {
        Self {
            map: first & 7,
            is_wide: bit(second, 7) == 1,
            extensions: [
                2 * bit(!first, 4) + bit(!first, 7),
                2 * bit(!second, 2) + bit(!first, 6),
                2 * bit(first, 3) + bit(!first, 5),
            ],
            implied: second & 3,
            further: 16 * bit(!options, 3) + (!second >> 3 & 15),
            options,
        }
    }

    fn has_new_destination(&self) -> bool {
        bit(self.options, 4) == 1
    }

    fn is_setcc(&self, opcode: u8) -> bool {
        matches!(opcode, 0x40..=0x4f) && self.implied == 3
    }

    /// The older opcode for one of the integer map.
    fn integer_opcode(&self, opcode: u8) -> Option<Vec<u8>> {
        let is_reversed = bit(self.options, 2) == 1 && !self.has_new_destination();
        Some(match opcode {
            _ if self.is_setcc(opcode) => vec![0x0f, opcode + 0x50],
            // `cfcmov`, in the form that stores.
            0x40..=0x4f if is_reversed => vec![COMPUTES_OPERAND],
            // `movbe`, `movdiri` and the atomic `aadd`.
            0x61 | 0xf9 | 0xfc => vec![COMPUTES_OPERAND],
            // `cmov`, `movbe`, `adcx`, `popcnt`, `movrs`, `crc32`, `tzcnt` and `lzcnt`.
            0x40..=0x4f | 0x60 | 0x66 | 0x88 | 0x8a | 0x8b | 0xf0 | 0xf1 | 0xf4 | 0xf5 => {
                vec![COMPUTES_REGISTER]
            }
            // `shld`, `shrd` and `imul`.
            0x24 | 0x2c => vec![0x0f, opcode + 0x80],
            0xa5 | 0xad | 0xaf => vec![0x0f, opcode],
            0x00..=0x3b if opcode & 7 < 4 => vec![opcode],
            0x69 | 0x6b | 0x80 | 0x81 | 0x83..=0x85 | 0x8f | 0xc0 | 0xc1 | 0xd0..=0xd3 => {
                vec![opcode]
            }
            0xf6 | 0xf7 | 0xfe | 0xff => vec![opcode],
            _ => return None,
        })
    }

    /// An older prefix and opcode. Each of r16 to r31 becomes a register below r8, or with `high` one from r8 on.
    fn encode(&self, encoding: Encoding, opcode: u8, high: u8) -> Option<Vec<u8>> {
        let [register, index, base] = self
            .extensions
            .map(|bits| if bits > 1 { high } else { bits });
        let extensions = register << 2 | index << 1 | base;
        let wide = u8::from(self.is_wide);
        let rex = 0x40 | wide << 3 | extensions;
        let first = !extensions << 5 | self.map;
        let second = |further: u8| wide << 7 | (!further & 15) << 3 | self.implied;
        Some(match encoding {
            Encoding::Rex2 if self.map == 0 => vec![rex, opcode],
            Encoding::Rex2 => vec![rex, 0x0f, opcode],
            Encoding::Integer => {
                // `adcx` has the prefix as a part of its opcode.
                let is_short = self.implied == 1 && opcode != 0x66;
                let mut bytes = Vec::new();
                if is_short {
                    bytes.push(OPERAND_SIZE);
                }
                bytes.push(rex);
                bytes.extend(self.integer_opcode(opcode)?);
                bytes
            }
            Encoding::Vex => {
                let mut further = self.further;
                if further >= 16 {
                    further = further & 7 | high << 3;
                }
                let is_long = bit(self.options, 5);
                vec![0xc4, first, second(further) | is_long << 2, opcode]
            }
            Encoding::Evex => {
                let second = second(self.further) | 1 << 2;
                vec![EVEX, first | 1 << 4, second, self.options, opcode]
            }
        })
    }
}

/// An instruction, cut at the end of its opcode.
struct Original<'a> {
    address: u64,
    older_prefixes: &'a [u8],
    prefix: Prefix,
    opcode: u8,
    /// How many bytes those are.
    head_len: usize,
    operands: &'a [u8],
}

impl Original<'_> {
    fn decode_as(&self, encoding: Encoding, high: u8) -> Option<(Decoded, usize)> {
        let mut bytes = self.older_prefixes.to_vec();
        bytes.extend(self.prefix.encode(encoding, self.opcode, high)?);
        let head_len = bytes.len();
        bytes.extend(self.operands);
        // Both must end at the same address, from which relative ones count.
        let address = self.address.wrapping_add(self.head_len as u64);
        let address = address.wrapping_sub(head_len as u64);
        let decoded = Decoder::with_ip(64, &bytes, address, DecoderOptions::NONE).decode();
        if decoded.is_invalid() {
            return None;
        }
        Some((
            decoded,
            (decoded.len() + self.head_len).checked_sub(head_len)?,
        ))
    }

    fn lower(&self, encoding: Encoding) -> Option<Lowered> {
        let (mut decoded, len) = self.decode_as(encoding, 1)?;
        let (other, _) = self.decode_as(encoding, 0)?;
        let is_integer = encoding == Encoding::Integer;
        // In these two, the same bit only clears the upper part of the result.
        let clears_upper = self.prefix.is_setcc(self.opcode) || matches!(self.opcode, 0x69 | 0x6b);
        let has_further = is_integer && self.prefix.has_new_destination() && !clears_upper;
        let further_register = has_further.then_some(self.prefix.further);
        Some(Lowered {
            stand_in: replace_new_registers(&mut decoded, &other, further_register),
            is_conditional_compare: is_integer && decoded.mnemonic() == Mnemonic::Cmp,
            decoded,
            len: len as u8,
            further_register,
        })
    }
}

/// The registers in which two lowerings differ are new ones. Puts one register that is not in use in place of them all.
fn replace_new_registers(
    decoded: &mut Decoded,
    other: &Decoded,
    further: Option<u8>,
) -> Option<Named> {
    let registers_of = |one: &Decoded| {
        let mut all = vec![one.memory_base(), one.memory_index()];
        all.extend((0..4).map(|operand| register(one, operand).unwrap_or(Named::None)));
        all
    };
    let (own, theirs) = (registers_of(decoded), registers_of(other));
    let number = |one: Named| one.is_gpr().then(|| one.full_register().number() as u8);
    let is_new =
        |position: &usize| number(own[*position]) >= Some(8) && own[*position] != theirs[*position];
    let (new, old): (Vec<usize>, Vec<usize>) = (0..own.len()).partition(is_new);
    if new.is_empty() {
        return None;
    }
    let is_free = |candidate: &u8| {
        further != Some(*candidate) && old.iter().all(|one| number(own[*one]) != Some(*candidate))
    };
    let offset = u32::from((8..12).find(is_free)? - 8);
    for position in new {
        let first = match own[position].size() {
            1 => Named::R8L,
            2 => Named::R8W,
            4 => Named::R8D,
            _ => Named::R8,
        };
        match position {
            0 => decoded.set_memory_base(first + offset),
            1 => decoded.set_memory_index(first + offset),
            _ => decoded.set_op_register(position as u32 - 2, first + offset),
        }
    }
    Some(Named::R8 + offset)
}

/// There is none if the bytes are no instruction of APX.
pub fn lower(address: u64, code: &[u8]) -> Option<Lowered> {
    let code = &code[..code.len().min(LEN_MAX)];
    let is_prefix = |byte: &&u8| matches!(byte, 0x2e | 0x3e | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3);
    let (older_prefixes, rest) = code.split_at(code.iter().take_while(is_prefix).count());
    let (prefix, encodings, rest): (_, &[_], _) = match rest {
        [REX2, payload, rest @ ..] => (Prefix::rex2(*payload), &[Encoding::Rex2], rest),
        [EVEX, first, second, options, rest @ ..] => {
            let prefix = Prefix::evex([*first, *second, *options]);
            if prefix.map == INTEGER_MAP {
                (prefix, &[Encoding::Integer], rest)
            } else {
                (prefix, &[Encoding::Evex, Encoding::Vex], rest)
            }
        }
        _ => return None,
    };
    let (opcode, operands) = rest.split_first()?;
    let original = Original {
        address,
        older_prefixes,
        prefix,
        opcode: *opcode,
        head_len: code.len() - operands.len(),
        operands,
    };
    encodings
        .iter()
        .find_map(|encoding| original.lower(*encoding))
}
