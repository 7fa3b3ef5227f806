//! Starts unicorn without letting it end the process, which it does if the host refuses it memory.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use unicorn_engine::{TlbType, Unicorn};

use super::{Error, Family, ffi};
use crate::address_space::Mapping;

/// What must be free beside the translator's buffer: for a machine's memory, for unicorn's tables,
/// and for what other threads allocate meanwhile.
const HEADROOM: usize = 96 << 20;

/// An engine with no memory, whose hooks translate addresses and end its runs.
///
/// It keeps `buffer_len` bytes of translated code, and starts afresh when they are full. unicorn's
/// default is 1 GiB.
pub fn start<'a, D: 'a>(
    family: &dyn Family,
    buffer_len: u32,
    data: D,
) -> Result<Unicorn<'a, D>, Error> {
    let (arch, mode) = family.engine();
    let mut engine = Unicorn::new_with_data(arch, mode, data)?;
    if let Some(model) = family.model() {
        engine.ctl_set_cpu_model(model)?;
    }
    ffi::set_translator_buffer_len(&mut engine, buffer_len)?;

    let lock = StartLock::acquire();
    let probe = Mapping::new("the emulator", buffer_len as usize + HEADROOM)?;
    drop(probe);
    // This is the first call that needs the CPU, so unicorn maps its buffer here.
    engine.ctl_set_tlb_type(TlbType::VIRTUAL)?;
    drop(lock);

    // With exits on and none set, no address ends a run.
    engine.ctl_exits_enable()?;
    Ok(engine)
}

/// The process in which a thread holds the [`StartLock`], or 0.
static HOLDER: AtomicU32 = AtomicU32::new(0);

/// Keeps one thread's probe from taking the room that another's has just found. Unlike a `Mutex`,
/// it is free in a child that was forked while it was held.
struct StartLock;

impl StartLock {
    fn acquire() -> Self {
        let process = std::process::id();
        while HOLDER.swap(process, Ordering::Acquire) == process {
            std::thread::sleep(Duration::from_micros(50));
        }
        Self
    }
}

impl Drop for StartLock {
    fn drop(&mut self) {
        HOLDER.store(0, Ordering::Release);
    }
}
