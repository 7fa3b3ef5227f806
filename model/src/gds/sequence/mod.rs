//! Sequences of cuFile calls that can run on the model and on a real library alike.
//!
//! They make only mistakes for which the documentation promises an error.

mod any_calls;
mod modelled;
mod perform;

pub use any_calls::any_calls;
pub use modelled::Modelled;
pub use perform::{BUFFER_LEN, FILE_LEN, Process, SCRATCH_LEN, SLOTS, perform};
use serde::{Deserialize, Serialize};

/// How a file is opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs)]
pub enum Mode {
    ReadWrite,
    ReadOnly,
    WriteOnly,
    Append,
    NonBlocking,
    NoFollow,
    /// It is a folder.
    Folder,
}

/// How a transfer is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Way {
    /// By a call that waits.
    Now,
    /// On a stream, which is registered with these flags if any.
    Stream(Option<u8>),
    /// As this many entries of a batch.
    Batch(u8),
}

/// A read or a write. A file that is not registered gives a null handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs)]
pub struct Transfer {
    pub writes: bool,
    pub way: Way,
    pub file: u8,
    pub buffer: u8,
    pub len: u32,
    pub file_offset: i32,
    pub buffer_offset: i32,
}

/// One step. Files and buffers are named by their slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
#[allow(missing_docs)]
pub enum Step {
    OpenDriver,
    /// Its files are deregistered first.
    CloseDriver,
    /// Gives the limit on batches.
    Properties,
    /// Sets a limit that is no multiple of 4.
    OddLimit,
    /// Registers the slot's descriptor again, if it has one.
    RegisterFile {
        file: u8,
        mode: Mode,
    },
    DeregisterFile {
        file: u8,
    },
    RegisterBuffer {
        buffer: u8,
        len: u32,
    },
    DeregisterBuffer {
        buffer: u8,
    },
    /// Sets a batch up, and destroys it.
    SetUpBatch {
        len: u32,
    },
    Transfer(Transfer),
}
