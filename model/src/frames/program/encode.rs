//! The machine code of each operation. An operation's length does not depend on its address.

use super::compile::{COUNTER, Op, PC};
use crate::frames::{Arch, Layout, slot};

/// `entry` gives the address of a function.
pub(super) fn encode(
    layout: Layout,
    op: &Op,
    address: u64,
    entry: impl Fn(usize) -> u64,
) -> Vec<u8> {
    let distance = match op {
        Op::Call(callee) | Op::Jump(callee) => entry(*callee).wrapping_sub(address) as u32,
        _ => 0,
    };
    match layout.arch() {
        Arch::Aarch64 => aarch64(op, distance).to_le_bytes().into(),
        Arch::Arm if layout.is_thumb() => thumb(op, distance)
            .iter()
            .flat_map(|half| (*half as u16).to_le_bytes())
            .collect(),
        Arch::Arm => arm(op, distance).to_le_bytes().into(),
        Arch::X86_64 => x86(op, distance),
    }
}

fn aarch64(op: &Op, distance: u32) -> u32 {
    let number = |slot: usize| u32::from(Arch::Aarch64.dwarf_of(slot));
    let transfer = |list: &[usize], single: u32, pair: u32| match *list {
        [first, second] => pair | number(second) << 10 | number(first),
        _ => single | number(list[0]),
    };
    match op {
        Op::Push(list) => transfer(list, 0xf81f_0fe0, 0xa9bf_03e0),
        Op::Pop(list) => transfer(list, 0xf841_07e0, 0xa8c1_03e0),
        Op::Add { to, from, offset } => {
            0x9100_0000
                | u32::from(*offset < 0) << 30
                | (offset.unsigned_abs() as u32) << 10
                | number(*from) << 5
                | number(*to)
        }
        Op::Set(slot, value) => 0xd280_0000 | u32::from(*value) << 5 | number(*slot),
        Op::Call(_) => 0x9400_0000 | distance >> 2 & 0x3ff_ffff,
        Op::Jump(_) => 0x1400_0000 | distance >> 2 & 0x3ff_ffff,
        Op::Return => 0xd65f_03c0,
        Op::CountDown => 0xf100_0400,
        Op::SkipIfDone => 0x5400_0044,
        Op::Sign => 0xd503_233f,
        Op::Authenticate => 0xd503_23bf,
    }
}

fn arm_number(slot: usize) -> u32 {
    if slot == PC {
        15
    } else {
        Arch::Arm.dwarf_of(slot).into()
    }
}

fn arm_mask(list: &[usize]) -> u32 {
    list.iter().map(|slot| 1 << arm_number(*slot)).sum()
}

fn arm(op: &Op, distance: u32) -> u32 {
    let branch = distance.wrapping_sub(8) >> 2 & 0xff_ffff;
    match op {
        Op::Push(list) => 0xe92d_0000 | arm_mask(list),
        // One that loads sp does not also advance it.
        Op::Pop(list) => 0xe89d_0000 | u32::from(!list.contains(&slot::SP)) << 21 | arm_mask(list),
        Op::Add { to, from, offset } => {
            let opcode = if *offset < 0 {
                0xe240_0000
            } else {
                0xe280_0000
            };
            opcode | arm_number(*from) << 16 | arm_number(*to) << 12 | offset.unsigned_abs() as u32
        }
        Op::Set(slot, value) => 0xe3a0_0000 | arm_number(*slot) << 12 | u32::from(*value),
        Op::Call(_) => 0xeb00_0000 | branch,
        Op::Jump(_) => 0xea00_0000 | branch,
        Op::Return => 0xe12f_ff1e,
        Op::CountDown => 0xe250_0001,
        Op::SkipIfDone => 0x4a00_0000,
        Op::Sign | Op::Authenticate => 0xe320_f000,
    }
}

fn thumb(op: &Op, distance: u32) -> Vec<u32> {
    // Programs are small, so the high bits of an offset all repeat its sign.
    let offset = distance.wrapping_sub(4);
    let branch = |opcode: u32| vec![0xf000 | offset >> 12 & 0x7ff, opcode | offset >> 1 & 0x7ff];
    let short_mask =
        |list: &[usize]| arm_mask(list) & 0xff | u32::from(arm_mask(list) >> 14 != 0) << 8;
    match op {
        Op::Push(list) => vec![0xb400 | short_mask(list)],
        Op::Pop(list) if list[..] == [slot::LINK] => vec![0xf85d, 0xeb04],
        Op::Pop(list) if list.contains(&slot::LINK) => vec![0xe8bd, arm_mask(list)],
        Op::Pop(list) => vec![0xbc00 | short_mask(list)],
        Op::Add {
            to: slot::SP,
            from,
            offset: 0,
        } => vec![0x4685 | arm_number(*from) << 3],
        Op::Add { to, from, offset } => {
            let opcode = if *offset < 0 { 0xf2a0 } else { 0xf200 };
            vec![
                opcode | arm_number(*from),
                arm_number(*to) << 8 | offset.unsigned_abs() as u32,
            ]
        }
        Op::Set(slot, value) => vec![0x2000 | arm_number(*slot) << 8 | u32::from(*value)],
        Op::Call(_) => branch(0xf800),
        Op::Jump(_) => branch(0xb800),
        Op::Return => vec![0x4770],
        Op::CountDown => vec![0x3801 | arm_number(COUNTER) << 8],
        Op::SkipIfDone => vec![0xd401],
        Op::Sign | Op::Authenticate => vec![0xbf00],
    }
}

fn x86(op: &Op, distance: u32) -> Vec<u8> {
    // DWARF numbers the first eight registers in another order than instructions do.
    let number = |slot: usize| match Arch::X86_64.dwarf_of(slot) {
        dwarf @ 0..8 => [0, 2, 1, 3, 6, 7, 5, 4][usize::from(dwarf)],
        dwarf => dwarf as u8,
    };
    let with_register = |opcode: u8, slot: usize| match number(slot) {
        low @ 0..8 => vec![opcode + low],
        high => vec![0x41, opcode + high - 8],
    };
    let branch = |opcode: u8| [&[opcode][..], &distance.wrapping_sub(5).to_le_bytes()].concat();
    match op {
        Op::Push(list) => with_register(0x50, list[0]),
        Op::Pop(list) => with_register(0x58, list[0]),
        Op::Add {
            to: slot::FP,
            from: slot::SP,
            offset: 0,
        } => vec![0x48, 0x89, 0xe5],
        Op::Add { to, from, offset } => [
            &[0x48, 0x8d, 0x84 | number(*to) << 3, 0x20 | number(*from)][..],
            &(*offset as i32).to_le_bytes(),
        ]
        .concat(),
        Op::Set(slot, value) => [with_register(0xb8, *slot), vec![*value, 0, 0, 0]].concat(),
        Op::Call(_) => branch(0xe8),
        Op::Jump(_) => branch(0xe9),
        Op::Return => vec![0xc3],
        Op::CountDown => vec![0x48, 0xff, 0xc8],
        Op::SkipIfDone => vec![0x78, 0x05],
        Op::Sign | Op::Authenticate => vec![0x90],
    }
}
