//! Register access of any width. The safe bindings allocate, and know only some wide registers.
#![allow(unsafe_code)]

use unicorn_engine::{Unicorn, uc_error, uc_reg_read2, uc_reg_write2};

/// Reads a register of at most 128 bits.
pub fn get<D>(engine: &Unicorn<'_, D>, register: i32) -> Result<u128, uc_error> {
    let (mut value, mut size) = (0_u128, size_of::<u128>());
    // SAFETY: the handle is live, and unicorn refuses a register that is larger than `size`.
    let status = unsafe { uc_reg_read2(engine.get_handle(), register, (&raw mut value).cast(), &raw mut size) };
    Result::from(status).map(|()| value)
}

/// Writes the low bits of `value` to a register. The host must be little-endian.
pub fn set<D>(engine: &mut Unicorn<'_, D>, register: i32, value: u128) -> Result<(), uc_error> {
    let mut size = size_of::<u128>();
    // SAFETY: the handle is live, and unicorn refuses a register that is larger than `size`.
    unsafe { uc_reg_write2(engine.get_handle(), register, (&raw const value).cast(), &raw mut size) }.into()
}
