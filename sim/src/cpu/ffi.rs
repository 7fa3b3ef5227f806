//! Register access of any width. The safe bindings allocate, and know only some wide registers.
#![allow(unsafe_code)]

use unicorn_engine::{Unicorn, uc_error, uc_reg_read2, uc_reg_write2};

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
#[cfg(feature = "frames")]
pub struct Batch {
    numbers: Vec<i32>,
    positions: Vec<usize>,
    /// Where the values went last time.
    targets: Vec<*mut std::ffi::c_void>,
}

#[cfg(feature = "frames")]
impl Batch {
    /// Takes each register's position and number. unicorn checks no size in a batch, so that is done here.
    pub fn new<D>(
        engine: &Unicorn<'_, D>,
        registers: impl Iterator<Item = (usize, i32)>,
    ) -> Result<Self, uc_error> {
        let (positions, numbers): (Vec<usize>, Vec<i32>) = registers.unzip();
        for number in &numbers {
            let (mut value, mut size) = (0_u64, size_of::<u64>());
            // SAFETY: as in `get`.
            Result::from(unsafe {
                uc_reg_read2(
                    engine.get_handle(),
                    *number,
                    (&raw mut value).cast(),
                    &raw mut size,
                )
            })?;
        }
        Ok(Self {
            numbers,
            positions,
            targets: Vec::new(),
        })
    }

    /// A narrower register leaves the high bits of its position alone. `engine` must be the one that made the batch.
    #[inline]
    pub fn read<D>(&mut self, engine: &Unicorn<'_, D>, values: &mut [u64]) {
        let (len, first) = (values.len(), values.as_mut_ptr());
        let inside = self
            .positions
            .iter()
            .inspect(|position| assert!(**position < len));
        self.targets.clear();
        self.targets
            .extend(inside.map(|position| first.wrapping_add(*position).cast()));
        let (numbers, count) = (self.numbers.as_ptr(), self.numbers.len() as i32);
        // SAFETY: every target is a position of `values`, and `new` has seen that each register fits one.
        let _ = unsafe {
            unicorn_engine::uc_reg_read_batch(
                engine.get_handle(),
                numbers,
                self.targets.as_mut_ptr(),
                count,
            )
        };
    }
}
