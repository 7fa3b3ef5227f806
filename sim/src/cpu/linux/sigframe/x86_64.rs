//! `struct rt_sigframe` of `arch/x86`, with the floating-point state as `fxsave` lays it out.

use understudy_model::cpu::Cpu;

use understudy_model::ByteOrder::Little;

use super::{Context, Delivery, Outcome, Read, Record, Saved};
use crate::cpu::linux::context::Floats;
use crate::cpu::linux::signals::INFO_LEN;

/// Offsets in the frame, which starts with the return address.
const UCONTEXT: usize = 8;
const INFO: usize = UCONTEXT + UCONTEXT_LEN;
/// Offsets in the `ucontext`.
const GENERAL: usize = 40;
const RIP: usize = GENERAL + 8 * ORDER.len();
const FLOATS_POINTER: usize = RIP + 56;
const MASK: usize = 296;
const UCONTEXT_LEN: usize = 304;
const FLOATS_LEN: usize = 512;

/// DWARF's numbers of the registers in a `sigcontext`.
const ORDER: [usize; 16] = [8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7];
/// `UC_SIGCONTEXT_SS` and `UC_STRICT_RESTORE_SS`.
const UCONTEXT_FLAGS: u64 = 6;
/// `cs`, `gs`, `fs` and `ss`.
const SEGMENTS: u64 = 0x33 | 0x2b << 48;

pub fn push(context: &mut Context, delivery: &Delivery) -> Option<Record> {
    let floats = delivery.top.checked_sub(FLOATS_LEN as u64)? & !63;
    let start = (floats.checked_sub((INFO + INFO_LEN) as u64)? & !15).checked_sub(8)?;
    let mut frame = Record::new((floats - start) as usize + FLOATS_LEN, Little);
    let (address, vector, is_write) = delivery.fault();
    let error = if vector == 14 {
        4 + 2 * u64::from(is_write)
    } else {
        0
    };
    let mask = delivery.saved.mask;
    frame.set_words(0, 8, &[delivery.restorer, UCONTEXT_FLAGS]);
    frame.set_words(UCONTEXT + 16, 8, &delivery.saved.stack);
    frame.set_words(
        UCONTEXT + GENERAL,
        8,
        &ORDER.map(|number| context.general[number]),
    );
    let rest = [
        context.pc,
        context.flags,
        SEGMENTS,
        error,
        vector.into(),
        mask,
        address,
        floats,
    ];
    frame.set_words(UCONTEXT + RIP, 8, &rest);
    frame.set(UCONTEXT + MASK, 8, mask);
    frame.set_bytes(INFO, &delivery.signal.info(8).0);
    frame.set_bytes((floats - start) as usize, &fxsave(&context.floats).0);

    context.set_sp(start);
    context.general[0] = 0;
    context.general[5] = delivery.signal.number as u64;
    context.general[4] = start + INFO as u64;
    context.general[1] = start + UCONTEXT as u64;
    context.floats = Floats::at_start(Cpu::X86_64);
    Some(frame)
}

pub fn pop(context: &mut Context, read: Read) -> Outcome<Saved> {
    let ucontext = read(context.sp(), UCONTEXT_LEN)?;
    for (index, number) in ORDER.into_iter().enumerate() {
        context.general[number] = ucontext.get(GENERAL + 8 * index, 8);
    }
    context.pc = ucontext.get(RIP, 8);
    context.set_flags(ucontext.get(RIP + 8, 8));
    context.floats = match ucontext.get(FLOATS_POINTER, 8) {
        0 => Floats::at_start(Cpu::X86_64),
        address => fxrstor(&read(address, FLOATS_LEN)?),
    };
    Ok(ucontext.get_saved(0, 8, MASK))
}

/// The physical register that is `st(0)`.
fn top(status: u64) -> usize {
    (status >> 11 & 7) as usize
}

fn fxsave(floats: &Floats) -> Record {
    let mut image = Record::new(FLOATS_LEN, Little);
    let in_use = (0..8).filter(|number| floats.x87_tags >> (2 * number) & 3 != 3);
    let tags = in_use.map(|number| 1 << number).sum();
    let mut stack = floats.x87;
    stack.rotate_left(top(floats.status));
    image.set_words(0, 2, &[floats.x87_control, floats.status, tags]);
    image.set_words(24, 4, &[floats.control, 0xffff]);
    image.set_vectors(32, &stack);
    image.set_vectors(160, &floats.vectors[..16]);
    image
}

fn fxrstor(image: &Record) -> Floats {
    let empty = (0..8).filter(|number| image.get(4, 1) >> number & 1 == 0);
    let mut floats = Floats {
        x87_control: image.get(0, 2),
        status: image.get(2, 2),
        x87_tags: empty.map(|number| 3 << (2 * number)).sum(),
        control: image.get(24, 2),
        ..Floats::default()
    };
    image.get_vectors(32, &mut floats.x87);
    floats.x87.rotate_right(top(floats.status));
    image.get_vectors(160, &mut floats.vectors[..16]);
    floats
}
