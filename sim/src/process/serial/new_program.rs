//! Takes out of a new program's auxiliary vector what would differ between runs.

use crate::process::arch::Registers;
use crate::process::ptrace::Tracee;
use crate::process::{Handled, Memory};

const WORD_LEN: u64 = size_of::<u64>() as u64;
const RANDOM_LEN: usize = 16;

/// The words of a stack, read a block at a time.
struct Words {
    tracee: Tracee,
    start: u64,
    read: Vec<u64>,
}

impl Words {
    fn get(&mut self, index: usize) -> Handled<u64> {
        while self.read.len() <= index {
            let address = self.address(self.read.len());
            // The strings lie above the vector, so only a tiny environment has no whole block.
            let block = self
                .tracee
                .read(address, 64)
                .or_else(|_| self.tracee.read(address, 1))?;
            self.read.extend::<Vec<u64>>(block);
        }
        Ok(self.read[index])
    }

    fn address(&self, index: usize) -> u64 {
        self.start + WORD_LEN * index as u64
    }
}

/// Hides the vDSO, so that the program asks the kernel for the time, and replaces the kernel's random bytes.
pub fn prepare(tracee: Tracee, registers: &Registers, entropy: &mut fastrand::Rng) {
    // It fails only for a process that has been killed.
    let _ = try_to_prepare(tracee, registers, entropy);
}

fn try_to_prepare(
    tracee: Tracee,
    registers: &Registers,
    entropy: &mut fastrand::Rng,
) -> Handled<()> {
    let mut stack = Words {
        tracee,
        start: registers.stack_pointer(),
        read: Vec::new(),
    };
    // The count of arguments, the arguments and a null pointer come first, and then the environment and another.
    let mut index = stack.get(0)? as usize + 2;
    while stack.get(index)? != 0 {
        index += 1;
    }
    for entry in (index + 1..).step_by(2) {
        match stack.get(entry)? {
            libc::AT_NULL => break,
            libc::AT_SYSINFO_EHDR => tracee.put(stack.address(entry), libc::AT_IGNORE)?,
            libc::AT_RANDOM => {
                let mut bytes = [0; RANDOM_LEN];
                entropy.fill(&mut bytes);
                tracee.write(stack.get(entry + 1)?, &bytes)?;
            }
            _ => {}
        }
    }
    Ok(())
}
