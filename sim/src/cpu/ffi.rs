//! What unicorn's safe bindings lack. They allocate to read registers, know only some wide ones,
//! and cannot size the translator's buffer.
#![allow(unsafe_code)]

use unicorn_engine::{ControlType, Unicorn, uc_ctl, uc_error, uc_reg_read2, uc_reg_write2};

/// Has an effect only before the first call that needs the CPU.
pub fn set_translator_buffer_len<D>(engine: &mut Unicorn<'_, D>, len: u32) -> Result<(), uc_error> {
    let control = ControlType(ControlType::TCG_BUFFER_SIZE.0 | ControlType::IO_WRITE.0);
    // SAFETY: the handle is live, and writing this control takes one `uint32_t`.
    unsafe { uc_ctl(engine.get_handle(), control, len) }.into()
}

/// Reads a register of at most 128 bits.
pub fn get<D>(engine: &Unicorn<'_, D>, register: i32) -> Result<u128, uc_error> {
    let (mut value, mut size) = (0_u128, size_of::<u128>());
    // SAFETY: the handle is live, and unicorn refuses a register that is larger than `size`.
    let status = unsafe {
        uc_reg_read2(
            engine.get_handle(),
            register,
            (&raw mut value).cast(),
            &raw mut size,
        )
    };
    Result::from(status).map(|()| value)
}

/// Writes the low bits of `value` to a register. The host must be little-endian.
pub fn set<D>(engine: &mut Unicorn<'_, D>, register: i32, value: u128) -> Result<(), uc_error> {
    let mut size = size_of::<u128>();
    // SAFETY: the handle is live, and unicorn refuses a register that is larger than `size`.
    unsafe {
        uc_reg_write2(
            engine.get_handle(),
            register,
            (&raw const value).cast(),
            &raw mut size,
        )
    }
    .into()
}

/// Reads some registers of at most 64 bits in one call, each into its own position of an array.
pub struct Batch {
    numbers: Vec<i32>,
    positions: Vec<usize>,
    /// The room for each value, which is at most eight bytes: unicorn only ever lowers it.
    sizes: Vec<usize>,
    /// Where the values went last time.
    targets: Vec<*mut std::ffi::c_void>,
}

impl Batch {
    /// Takes each register's position and number.
    pub fn new(registers: impl Iterator<Item = (usize, i32)>) -> Self {
        let (positions, numbers): (Vec<usize>, Vec<i32>) = registers.unzip();
        Self {
            sizes: vec![size_of::<u64>(); numbers.len()],
            numbers,
            positions,
            targets: Vec::new(),
        }
    }

    /// A narrower register leaves the high bits of its position alone, and a wider one is an error.
    #[inline]
    pub fn read<D>(&mut self, engine: &Unicorn<'_, D>, values: &mut [u64]) -> Result<(), uc_error> {
        let len = values.len();
        let first = values.as_mut_ptr();
        self.targets.clear();
        self.targets.extend(self.positions.iter().map(|position| {
            assert!(*position < len);
            first.wrapping_add(*position).cast()
        }));
        // SAFETY: the handle is live, and the three lists have one entry for each register. Every
        // target is an element of `values`, and unicorn refuses a register that exceeds its size.
        let status = unsafe {
            unicorn_engine::uc_reg_read_batch2(
                engine.get_handle(),
                self.numbers.as_ptr(),
                self.targets.as_ptr(),
                self.sizes.as_mut_ptr(),
                self.numbers.len() as i32,
            )
        };
        status.into()
    }
}

#[cfg(test)]
mod tests {
    use understudy_model::cpu::Cpu;
    use unicorn_engine::RegisterX86;

    use super::*;
    use crate::cpu::Machine;

    #[test]
    fn a_batch_refuses_a_register_that_would_overrun_its_position() {
        let machine = Machine::new(Cpu::X86_64).unwrap();
        let mut batch = Batch::new([(0, RegisterX86::XMM0.into())].into_iter());
        let mut values = [7; 2];
        let outcome = batch.read(&machine.engine, &mut values);
        assert_eq!(outcome, Err(uc_error::OVERFLOW));
        assert_eq!(values, [7; 2]);
    }
}
