//! `struct rt_sigframe` of `arch/arm64`, with a frame record above it.

use understudy_model::ByteOrder::Little;

use super::{Context, Delivery, Outcome, Read, Record, Saved};
use crate::cpu::linux::signals::INFO_LEN;

/// Offsets in the frame, which starts with the `siginfo_t`.
const UCONTEXT: usize = INFO_LEN;
const FAULT_ADDRESS: usize = UCONTEXT + 176;
const GENERAL: usize = FAULT_ADDRESS + 8;
const PC: usize = GENERAL + 8 * 32;
const FPSIMD: usize = FAULT_ADDRESS + 288;
const FRAME_RECORD: usize = FPSIMD + 4096;
/// An offset in the `ucontext`.
const MASK: usize = 40;

const FPSIMD_MAGIC: u64 = 0x4650_8001;
const FPSIMD_LEN: usize = 528;
const ESR_MAGIC: u64 = 0x4553_5201;
/// A data abort from EL0: a translation fault at level 3.
const DATA_ABORT: u64 = 0x9200_0007;

pub fn push(context: &mut Context, delivery: &Delivery) -> Option<Record> {
    let mut frame = Record::new(FRAME_RECORD + 16, Little);
    let start = delivery.top.checked_sub(frame.0.len() as u64)? & !15;
    let (address, vector, is_write) = delivery.fault();
    let floats = &context.floats;
    frame.set_bytes(0, &delivery.signal.info(8).0);
    frame.set_words(UCONTEXT + 16, 8, &delivery.saved.stack);
    frame.set(UCONTEXT + MASK, 8, delivery.saved.mask);
    frame.set(FAULT_ADDRESS, 8, address);
    frame.set_words(GENERAL, 8, &context.general);
    frame.set_words(PC, 8, &[context.pc, context.flags]);
    frame.set_words(
        FPSIMD,
        4,
        &[
            FPSIMD_MAGIC,
            FPSIMD_LEN as u64,
            floats.status,
            floats.control,
        ],
    );
    frame.set_vectors(FPSIMD + 16, &floats.vectors);
    if vector != 0 && delivery.signal.number == libc::SIGSEGV {
        let syndrome = DATA_ABORT | u64::from(is_write) << 6;
        frame.set_words(FPSIMD + FPSIMD_LEN, 4, &[ESR_MAGIC, 16, syndrome]);
    }
    frame.set_words(FRAME_RECORD, 8, &context.general[29..31]);

    context.set_sp(start);
    context.general[0] = delivery.signal.number as u64;
    if delivery.has_info {
        context.general[1] = start;
        context.general[2] = start + UCONTEXT as u64;
    }
    context.general[29] = start + FRAME_RECORD as u64;
    context.general[30] = delivery.restorer;
    Some(frame)
}

pub fn pop(context: &mut Context, read: Read) -> Outcome<Saved> {
    let frame = read(context.sp(), FPSIMD + FPSIMD_LEN)?;
    if frame.get(FPSIMD, 4) != FPSIMD_MAGIC {
        return Err(libc::EINVAL.into());
    }
    frame.get_words(GENERAL, 8, &mut context.general);
    context.pc = frame.get(PC, 8);
    context.set_flags(frame.get(PC + 8, 8));
    context.floats.status = frame.get(FPSIMD + 8, 4);
    context.floats.control = frame.get(FPSIMD + 12, 4);
    frame.get_vectors(FPSIMD + 16, &mut context.floats.vectors);
    Ok(frame.get_saved(UCONTEXT, 8, MASK))
}
