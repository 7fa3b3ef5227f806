//! AArch64's loads and stores.

use super::integer::extended;
use super::{Effects, Word, float, integer, integer_or_sp, value_of};
use crate::code::decode::operand_of;
use crate::code::instruction::{Address, Effect, Operand, Operator, Register, TEMPORARY, Width};

/// What happens to one register.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub is_load: bool,
    pub is_vector: bool,
    pub width: Width,
}

impl Transfer {
    pub fn make(self, number: u32, address: Address, effects: &mut Effects) {
        let (register, value) = if self.is_vector {
            (float(number), operand_of(float(number)))
        } else {
            (integer(number), value_of(number))
        };
        // Only the low half of a `q` register is followed.
        let len = self.width.len.min(8);
        if self.is_load {
            effects.load(register, address, Width { len, ..self.width });
            return;
        }
        effects.store(address, value, len);
        if self.width.len > 8 {
            effects.store(address.plus(8), Operand::Computed, 8);
        }
    }
}

/// When the offset is added to the base register.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Writeback {
    Never,
    Before,
    After,
}

impl Writeback {
    fn from_bits(bits: u32) -> Self {
        match bits {
            0b01 => Self::After,
            0b11 => Self::Before,
            _ => Self::Never,
        }
    }
}

fn base_of(word: Word) -> Register {
    integer_or_sp(word.bits(9, 5))
}

/// Has `access` use the address, between the steps of its addressing mode.
fn indexed(
    word: Word,
    offset: i64,
    writeback: Writeback,
    effects: &mut Effects,
    access: impl FnOnce(Address, &mut Effects),
) {
    let base = base_of(word);
    let before = if writeback == Writeback::After {
        0
    } else {
        offset
    };
    access(Address::at(base, before), effects);
    if writeback != Writeback::Never {
        effects.advance(base, offset);
    }
}

pub fn decode(address: u64, word: Word, effects: &mut Effects) {
    match (word.bits(29, 28), word.bit(26), word.bit(24)) {
        (0b00, false, _) => exclusive(word, effects),
        (0b00, true, _) => structure(word, effects),
        (0b01, _, false) => literal(address, word, effects),
        (0b01, _, true) => extension(word, effects),
        (0b10, ..) => pair(word, effects),
        _ => single(word, effects),
    }
}

/// The transfer that the fields `size` and `opc` stand for. A prefetch has none.
fn transfer_of(word: Word) -> Option<Transfer> {
    let (size, opcode, is_vector) = (word.bits(31, 30), word.bits(23, 22), word.bit(26));
    let width = match (is_vector, opcode) {
        (_, 0b00 | 0b01) => Width::unsigned(1 << size),
        (true, _) => Width::unsigned(16),
        (false, _) if size == 3 => return None,
        (false, _) => Width::signed(1 << size),
    };
    Some(Transfer {
        is_load: word.bit(22) || width.is_signed,
        is_vector,
        width,
    })
}

fn single(word: Word, effects: &mut Effects) {
    let number = word.bits(4, 0);
    let mode = word.bits(11, 10);
    if !word.bit(24) && word.bit(21) && mode != 0b10 {
        return atomic_or_authenticated(word, effects);
    }
    let Some(transfer) = transfer_of(word) else {
        return;
    };
    let scale = transfer.width.len.ilog2();
    if word.bit(24) {
        let offset = i64::from(word.bits(21, 10)) << scale;
        transfer.make(number, Address::at(base_of(word), offset), effects);
    } else if word.bit(21) {
        let mut address = Address::at(base_of(word), 0);
        let index = value_of(word.bits(20, 16));
        if let Operand::Register(index) = extended(index, word.bits(15, 13), 0, effects) {
            address.index = Some((index, (scale * word.bits(12, 12)) as u8));
        }
        transfer.make(number, address, effects);
    } else {
        let (offset, writeback) = (word.signed_bits(20, 12), Writeback::from_bits(mode));
        indexed(word, offset, writeback, effects, |address, effects| {
            transfer.make(number, address, effects);
        });
    }
}

fn atomic_or_authenticated(word: Word, effects: &mut Effects) {
    let (number, other) = (word.bits(4, 0), word.bits(20, 16));
    if word.bit(10) {
        effects.set(integer(number), Operand::Untracked);
        if word.bit(11) {
            effects.clobber(base_of(word));
        }
        return;
    }
    match word.bits(15, 12) {
        _ if word.bit(26) => effects.clobber(float(number)),
        // The loads and stores of 64 bytes.
        0b1101 if word.bits(31, 22) == 0x3e0 => {
            for number in number..(number + 8).min(31) {
                effects.set(integer(number), Operand::Untracked);
            }
        }
        0b1001..=0b1011 if word.bits(31, 22) == 0x3e0 => effects.clobber(integer(other)),
        _ => {
            effects.hide(value_of(other));
            effects.set(integer(number), Operand::Untracked);
        }
    }
}

fn pair(word: Word, effects: &mut Effects) {
    let (opcode, is_vector, is_load) = (word.bits(31, 30), word.bit(26), word.bit(22));
    let width = match (is_vector, opcode) {
        (true, _) => Width::unsigned(4 << opcode.min(2)),
        (false, 0b00) => Width::unsigned(4),
        (false, 0b01) if is_load => Width::signed(4),
        (false, _) => Width::unsigned(8),
    };
    let stores_tag = !is_vector && !is_load && opcode == 0b01;
    let scale = if stores_tag { 16 } else { width.len };
    let transfer = Transfer {
        is_load,
        is_vector,
        width,
    };
    let offset = word.signed_bits(21, 15) * i64::from(scale);
    let writeback = Writeback::from_bits(word.bits(24, 23));
    indexed(word, offset, writeback, effects, |address, effects| {
        let mut halves = [
            (word.bits(4, 0), address),
            (word.bits(14, 10), address.plus(width.len.into())),
        ];
        // The base must last until both are loaded.
        if word.bits(4, 0) == word.bits(9, 5) {
            halves.reverse();
        }
        for (number, address) in halves {
            transfer.make(number, address, effects);
        }
    });
}

fn literal(address: u64, word: Word, effects: &mut Effects) {
    let place = address.wrapping_add_signed(4 * word.signed_bits(23, 5));
    let number = word.bits(4, 0);
    let (to, width) = match (word.bit(26), word.bits(31, 30)) {
        (true, 0b00) => (float(number), Width::unsigned(4)),
        (true, _) => (float(number), Width::unsigned(8)),
        (false, 0b00) => (integer(number), Width::unsigned(4)),
        (false, 0b01) => (integer(number), Width::unsigned(8)),
        (false, 0b10) => (integer(number), Width::signed(4)),
        (false, _) => return,
    };
    effects.push(Effect::LoadLiteral(to.unwrap_or(TEMPORARY), place, width));
}

/// Exclusive and ordered accesses, and compare and swap.
fn exclusive(word: Word, effects: &mut Effects) {
    let (first, second, status) = (word.bits(4, 0), word.bits(14, 10), word.bits(20, 16));
    let (is_ordered, is_load, is_pair) = (word.bit(23), word.bit(22), word.bit(21));
    if is_pair && (is_ordered || !word.bit(31)) {
        effects.hide(value_of(first));
        effects.set(integer(status), Operand::Untracked);
        if !is_ordered {
            effects.set(integer(status | 1), Operand::Untracked);
        }
    } else if is_load {
        effects.set(integer(first), Operand::Untracked);
        if is_pair {
            effects.set(integer(second), Operand::Untracked);
        }
    } else {
        effects.hide(value_of(first));
        if !is_ordered {
            effects.clobber(integer(status));
        }
    }
}

/// Memory tags, copying and setting memory, and the newer ordered accesses.
fn extension(word: Word, effects: &mut Effects) {
    let (first, second) = (word.bits(4, 0), word.bits(20, 16));
    let mode = word.bits(11, 10);
    if word.is(0xff20_0000, 0xd920_0000) {
        let offset = 16 * word.signed_bits(20, 12);
        match (mode, word.bits(23, 22)) {
            // `ldg` and `ldgm`
            (0b00, 0b01 | 0b11) => effects.clobber(integer(first)),
            (0b01 | 0b11, _) => effects.advance(base_of(word), offset),
            _ => {}
        }
    } else if word.bit(21) {
        effects.set(integer(first), Operand::Untracked);
        effects.set(integer(second), Operand::Untracked);
    } else if mode == 0b01 {
        effects.push(Effect::ChangeFlags);
        effects.clobber(integer(first));
        effects.clobber(integer(word.bits(9, 5)));
        let is_copy = word.bits(23, 22) != 0b11;
        if is_copy {
            effects.clobber(integer(second));
        }
    } else if mode == 0b00 || word.bit(26) {
        if let Some(transfer) = transfer_of(word) {
            let address = Address::at(base_of(word), word.signed_bits(20, 12));
            transfer.make(first, address, effects);
        }
    } else if mode == 0b10 {
        ordered_push_or_pop(word, effects);
    }
}

/// `stilp`, `ldiapp`, and `stlr` and `ldapr` with writeback.
fn ordered_push_or_pop(word: Word, effects: &mut Effects) {
    let (is_load, is_pair) = (word.bit(22), !word.bit(23));
    let transfer = Transfer {
        is_load,
        is_vector: false,
        width: Width::unsigned(1 << word.bits(31, 30)),
    };
    let len = i64::from(transfer.width.len);
    let total = if is_pair { 2 * len } else { len };
    let (offset, writeback) = match (is_pair && word.bit(12), is_load) {
        (true, _) => (0, Writeback::Never),
        (false, true) => (total, Writeback::After),
        (false, false) => (-total, Writeback::Before),
    };
    indexed(word, offset, writeback, effects, |address, effects| {
        transfer.make(word.bits(4, 0), address, effects);
        if is_pair {
            transfer.make(word.bits(20, 16), address.plus(len), effects);
        }
    });
}

/// What `ld1` to `st4` do with the low half of each of their registers.
#[derive(Clone, Copy)]
enum LowHalf {
    Whole,
    Part,
    Untouched,
}

fn structure(word: Word, effects: &mut Effects) {
    let is_upper = word.bit(30);
    let (count, len, half) = if word.bit(24) {
        let count = (word.bits(13, 13) << 1 | word.bits(21, 21)) + 1;
        let lane = if is_upper {
            LowHalf::Untouched
        } else {
            LowHalf::Part
        };
        match word.bits(15, 14) {
            0b11 => (count, 1 << word.bits(11, 10), LowHalf::Part),
            0b10 if word.bit(10) && !is_upper => (count, 8, LowHalf::Whole),
            0b10 if word.bit(10) => (count, 8, lane),
            size => (count, 1 << size, lane),
        }
    } else {
        let len = if is_upper { 16 } else { 8 };
        match word.bits(15, 12) {
            0b0111 => (1, len, LowHalf::Whole),
            0b1010 => (2, len, LowHalf::Whole),
            0b0110 => (3, len, LowHalf::Whole),
            0b0010 => (4, len, LowHalf::Whole),
            0b1000 => (2, len, LowHalf::Part),
            0b0100 => (3, len, LowHalf::Part),
            _ => (4, len, LowHalf::Part),
        }
    };
    let transfer = Transfer {
        is_load: word.bit(22),
        is_vector: true,
        width: Width::unsigned(len),
    };
    let base = base_of(word);
    for position in 0..count {
        let number = word.bits(4, 0) + position;
        let address = Address::at(base, i64::from(position) * i64::from(len));
        match (half, transfer.is_load) {
            (LowHalf::Whole, _) => transfer.make(number, address, effects),
            (LowHalf::Part, true) => effects.set(float(number), Operand::Untracked),
            (LowHalf::Untouched, true) => {}
            (_, false) => {
                effects.hide(operand_of(float(number)));
                effects.store(address, Operand::Computed, len);
            }
        }
    }
    if word.bit(23) {
        let whole = Operand::Constant(i64::from(count) * i64::from(len));
        let step = integer(word.bits(20, 16)).map_or(whole, Operand::Register);
        effects.calculate(base, Operator::Add, Operand::Register(base), step);
    }
}
