//! The helpers with which programs verify a transfer and explain a failure.

pub mod oracle;
pub mod reference;
pub mod samples_twin;
mod sources;
mod task;

pub use sources::{Device, SimulatedFile, contents};
pub use task::{
    Answer, Crypto, CryptoFault, DRAWS, DeviceDigest, FileDigest, LEN_MAX, Library, ReadFault,
    Release, Task, Value,
};
