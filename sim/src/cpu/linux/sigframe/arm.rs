//! `struct sigframe` of `arch/arm`, which follows a `siginfo_t` if the handler wants one.

use understudy_model::ByteOrder::Little;

use super::{Context, Delivery, Outcome, Read, Record, Saved};
use crate::cpu::linux::kernel_code::{ARM_RESTORERS, arm_restorer_index};
use crate::cpu::linux::signals::INFO_LEN;

/// Offsets in the `ucontext`.
const TRAP_NUMBER: usize = 20;
const GENERAL: usize = TRAP_NUMBER + 12;
const PC: usize = GENERAL + 4 * 15;
const MASK: usize = 104;
const VFP: usize = 232;
const FPSCR: usize = VFP + 8 + 256;
const UCONTEXT_LEN: usize = VFP + 512;
/// A copy of the kernel's restorer follows the `ucontext`.
const RETURN_CODE_LEN: usize = 16;

const VFP_MAGIC: u64 = 0x5646_5001;
const VFP_LEN: u64 = 288;
/// `uc_flags` in a frame with no `siginfo_t`, by which unwinders know its layout.
const NO_INFO: u64 = 0x5ac3_c35a;

pub fn push(context: &mut Context, delivery: &Delivery) -> Option<Record> {
    let ucontext = if delivery.has_info { INFO_LEN } else { 0 };
    let mut frame = Record::new(ucontext + UCONTEXT_LEN + RETURN_CODE_LEN, Little);
    let start = delivery.top.checked_sub(frame.0.len() as u64)? & !7;
    let (address, vector, is_write) = delivery.fault();
    let mask = delivery.saved.mask;
    if delivery.has_info {
        frame.set_bytes(0, &delivery.signal.info(4).0);
        frame.set_words(ucontext + 8, 4, &delivery.saved.stack);
    } else {
        frame.set(0, 4, NO_INFO);
    }
    frame.set_words(
        ucontext + TRAP_NUMBER,
        4,
        &[vector.into(), u64::from(is_write) << 11, mask],
    );
    frame.set_words(ucontext + GENERAL, 4, &context.general[..15]);
    frame.set_words(ucontext + PC, 4, &[context.pc, context.flags, address]);
    frame.set(ucontext + MASK, 8, mask);
    frame.set_words(ucontext + VFP, 4, &[VFP_MAGIC, VFP_LEN]);
    frame.set_vectors(ucontext + VFP + 8, &context.floats.vectors[..16]);
    frame.set(ucontext + FPSCR, 4, context.floats.control);
    let index = arm_restorer_index(delivery.handler, delivery.has_info);
    let return_code = [ARM_RESTORERS[index].into(), ARM_RESTORERS[index + 1].into()];
    frame.set_words(ucontext + UCONTEXT_LEN, 4, &return_code);

    context.set_sp(start);
    context.general[0] = delivery.signal.number as u64;
    if delivery.has_info {
        context.general[1] = start;
        context.general[2] = start + ucontext as u64;
    }
    context.general[14] = delivery.restorer;
    Some(frame)
}

pub fn pop(context: &mut Context, read: Read, has_info: bool) -> Outcome<Saved> {
    let offset = if has_info { INFO_LEN as u64 } else { 0 };
    let ucontext = read(context.sp() + offset, UCONTEXT_LEN)?;
    if ucontext.get(VFP, 4) != VFP_MAGIC {
        return Err(libc::EINVAL.into());
    }
    ucontext.get_words(GENERAL, 4, &mut context.general[..15]);
    context.pc = ucontext.get(PC, 4) & !1;
    context.set_flags(ucontext.get(PC + 4, 4));
    ucontext.get_vectors(VFP + 8, &mut context.floats.vectors[..16]);
    context.floats.control = ucontext.get(FPSCR, 4);
    Ok(ucontext.get_saved(0, 4, MASK))
}
