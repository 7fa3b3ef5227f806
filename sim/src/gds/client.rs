//! What the server knows of one process.

use std::collections::BTreeMap;

use understudy_model::gds::gpu::Gpu;
use understudy_model::gds::gpu::host::FileId;

use super::guards::Guards;
use super::origins::Threads;
use crate::process::Pid;

#[derive(Clone, Default)]
pub struct Client {
    /// It comes with the first call.
    pub gpu: Option<Gpu>,
    pub guards: Guards,
    pub threads: Threads,
    /// The address after a `syscall` instruction, for calls from a thread that has stopped elsewhere.
    pub gate: u64,
    /// The last fault that was tried again, because another thread may just have lifted its guard.
    pub retried_fault: Option<(Pid, u64)>,
    /// The paths of the files that it has given to cuFile.
    pub offered: BTreeMap<FileId, String>,
    pub has_transfers_trapped: bool,
    /// Whether it has opened a file that may hold data.
    pub has_opened_data: bool,
    /// Whether it runs a real cuFile for `gds conform`, and so is not judged.
    pub is_comparing: bool,
}

impl Client {
    pub fn forked(&self) -> Self {
        Self {
            gpu: self.gpu.as_ref().map(Gpu::forked),
            offered: BTreeMap::new(),
            ..self.clone()
        }
    }
}
