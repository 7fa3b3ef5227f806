//! Machine code, for the suites that read it: registers, instructions and where control goes.

mod arch;
mod decode;
#[allow(missing_docs)]
pub mod instruction;
mod sweep;

pub use arch::{Arch, Memory, Registers, slot};
pub use decode::Decoder;
pub use sweep::{Sweep, guess_pointer};
