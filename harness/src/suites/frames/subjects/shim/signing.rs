//! Gives a generated sample's return addresses the signatures of the emulated CPU.
//!
//! The model signs with a stand-in for the cipher, and an unwinder may check a signature as it removes it.

use std::borrow::Cow;
use std::cell::RefCell;

use understudy_model::cpu::{Cpu, Register, Span};
use understudy_model::frames::{Arch, Caller, Sample, slot};
use understudy_sim::cpu::{Access, Error, Machine};

/// `pacia x0, x1`.
const SIGN: [u8; 4] = 0xdac1_0020_u32.to_le_bytes();
const CODE: Span = Span {
    address: 0x1000,
    len: 4,
};

/// A return address as a function signs it when it is called with this sp.
pub fn sign(address: u64, sp: u64) -> Result<u64, Error> {
    thread_local!(static MACHINE: RefCell<Option<Machine>> = const { RefCell::new(None) });
    let mut machine = MACHINE.take().map_or_else(new_machine, Ok)?;
    machine.set(Register::General(0), address)?;
    machine.set(Register::General(1), sp)?;
    machine.run(CODE.address, &[CODE], 1)?;
    let signed = machine.get(Register::General(0));
    MACHINE.set(Some(machine));
    signed
}

fn new_machine() -> Result<Machine, Error> {
    let mut machine = Machine::new(Cpu::Aarch64)?;
    machine.map(CODE, Access::Execute)?;
    machine.write(CODE.address, &SIGN)?;
    Ok(machine)
}

/// A sample as its program would have it on the emulator.
pub fn with_real_signatures(sample: &Sample) -> Result<Cow<'_, Sample>, Error> {
    let is_generated = sample.modules.iter().all(|module| module.path.is_empty());
    if sample.arch() != Arch::Aarch64 || !is_generated {
        return Ok(Cow::Borrowed(sample));
    }
    let mut signed = sample.clone();
    let callers = &sample.truth.callers;
    if let Some(caller) = callers.first() {
        let link = &mut signed.registers.slots[slot::LINK];
        *link = sign_again(*link, caller)?;
    }
    let addresses = (sample.stack.address..).step_by(8);
    for (word, address) in signed.stack.bytes.chunks_exact_mut(8).zip(addresses) {
        if let Some(caller) = callers.iter().find(|caller| address < caller.sp)
            && let Some(value) = sample.word(address)
        {
            word.copy_from_slice(&sign_again(value, caller)?.to_le_bytes());
        }
    }
    Ok(Cow::Owned(signed))
}

/// Leaves a value alone unless it is the caller's return address with a signature.
fn sign_again(value: u64, caller: &Caller) -> Result<u64, Error> {
    if value != caller.pc && Arch::Aarch64.code_address(value) == caller.pc {
        sign(caller.pc, caller.sp)
    } else {
        Ok(value)
    }
}
