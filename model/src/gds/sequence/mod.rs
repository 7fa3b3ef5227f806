//! Sequences of cuFile calls that can run on the model and on a real library alike.
//!
//! They make only mistakes for which the documentation promises an error.

mod any_calls;
mod modelled;
mod perform;

pub use any_calls::any_calls;
pub use modelled::Modelled;
pub use perform::{
    BUFFER_LEN, CHANGES_MORE, FILE_LEN, LACKS_FUNCTION, NEEDS_KERNEL, Process, SCRATCH_LEN, SLOTS,
    perform,
};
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
    /// By a vectored call, in this many pieces.
    Vector(u8),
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
    /// Whether it is made on pinned host memory, and not on the slot's buffer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub on_host: bool,
}

impl Step {
    /// Whether cuFile launches a kernel for it.
    pub fn needs_kernel(&self) -> bool {
        matches!(
            self,
            Self::Transfer(Transfer {
                way: Way::Stream(_),
                on_host: false,
                ..
            })
        )
    }

    /// The function that it needs, if older releases of cuFile lack it.
    pub fn recent_function(&self) -> Option<&'static str> {
        match self {
            Self::Transfer(Transfer {
                way: Way::Vector(_),
                ..
            }) => Some("cuFileReadv"),
            Self::Parameter { .. } => Some("cuFileGetParameterSizeT"),
            Self::Statistics { .. } => Some("cuFileGetStatsL2"),
            _ => None,
        }
    }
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
    /// Registers managed memory.
    RegisterManaged,
    /// Deregisters the stream, which is not registered.
    DeregisterStream,
    /// Opens the driver, gives the size and the flag with this number, and tries to set them.
    Parameter {
        number: u8,
    },
    /// Opens the driver, makes a read and a write, and gives their counters at this level.
    Statistics {
        level: u8,
    },
}
