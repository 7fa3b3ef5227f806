//! Real programs under supervision: a seccomp filter stops them at the calls that a [`Service`] wants to answer, and
//! ptrace carries the answers. Nothing here knows a suite.

pub(crate) mod arch;
mod call;
mod confinement;
#[cfg(all(feature = "frames", target_arch = "x86_64"))]
pub(crate) mod debugger;
mod filter;
#[cfg(any(feature = "cgroup", feature = "frames"))]
pub(crate) mod guard;
mod host_filter;
mod launcher;
mod leftovers;
mod listener;
mod memory;
#[cfg(any(feature = "cgroup", feature = "frames"))]
pub(crate) mod mount_lines;
mod namespace_files;
mod parallel;
mod pid_namespaces;
#[cfg(any(feature = "cgroup", feature = "frames"))]
pub(crate) mod private_run;
mod proc_fs;
mod process_state;
mod ptrace;
mod serial;
mod service;
mod shared_core;
mod signals;
pub mod stack;
mod supervisor;
pub mod syscall;
mod template;
mod ticker;
mod tracer;
pub(crate) mod transfers;

pub use arch::{LOADER, O_LARGEFILE, STAT_AT, Sysno};
pub use call::{Call, Halt, Handled, SCRATCH_LEN, Verdict};
pub use confinement::{COVER_SOURCE, Confinement, Mounts, PrivateFolder};
pub use host_filter::{calls_refused_by_host, can_fix_addresses, can_trap_cpu_clock};
pub use launcher::{Program, StartError};
pub use memory::{EpollEvent, Memory, Plain, page_len};
pub use namespace_files::namespace_kind;
pub use pid_namespaces::PidNamespaces;
pub use proc_fs::{HostFile, ProcFs};
pub use ptrace::cpu_time_of;
pub use serial::{
    Caveat, Obstacle, Occasion, Question, StackCopy, Turn, UPTIME_AT_START, VIRTUAL_EPOCH,
};
pub use service::{Order, Service};
pub use supervisor::{Delivery, Ending, Execution, Snapshot, Supervisor, TASKS_MAX};
pub use understudy_model::machine::Pid;
