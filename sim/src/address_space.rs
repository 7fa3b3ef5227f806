//! The host's address space, of which a batch system may allow little (`ulimit -v`).
#![allow(unsafe_code)]

use std::io;
use std::ptr::{self, NonNull};

/// The host has refused memory that a stand-in needs. It is no fault of the code under test.
#[derive(Debug, thiserror::Error)]
#[error(
    "{user} needs {} MiB of address space, which the host refuses; raise `ulimit -v`{}",
    len.div_ceil(1 << 20),
    alternative.map(|remedy| format!(", or {remedy}")).unwrap_or_default()
)]
pub struct Shortage {
    user: &'static str,
    len: u64,
    alternative: Option<&'static str>,
    /// Always `ENOMEM`, by which callers tell a limit of the host from bad input.
    source: io::Error,
}

impl Shortage {
    fn new(user: &'static str, len: u64, alternative: Option<&'static str>) -> Self {
        Self {
            user,
            len,
            alternative,
            source: io::Error::from_raw_os_error(libc::ENOMEM),
        }
    }
}

/// The most bytes that this process, or any that it starts, may map. `None` if there is no limit.
pub fn limit() -> Option<u64> {
    let mut limits = libc::rlimit {
        rlim_cur: libc::RLIM_INFINITY,
        rlim_max: libc::RLIM_INFINITY,
    };
    // SAFETY: the call writes one `rlimit`, and is given one.
    unsafe { libc::getrlimit(libc::RLIMIT_AS, &raw mut limits) };
    (limits.rlim_cur != libc::RLIM_INFINITY).then_some(limits.rlim_cur)
}

/// Fails if a program that is known to map `len` bytes could not, so that its end is not taken
/// for a crash. `alternative` is a remedy other than a higher limit.
pub fn require_for_child(
    user: &'static str,
    len: u64,
    alternative: Option<&'static str>,
) -> Result<(), Shortage> {
    if limit().is_some_and(|limit| limit < len) {
        return Err(Shortage::new(user, len, alternative));
    }
    Ok(())
}

/// Keeps glibc's arenas, which reserve 64 MiB for each thread, to a sixteenth of the limit.
/// It affects the whole process, so it is for a program's `main` to call, before any thread starts.
pub fn limit_malloc_arenas() {
    #[cfg(target_env = "gnu")]
    if let Some(limit) = limit() {
        // The main arena counts, and reserves nothing.
        let arenas = (limit >> 30).min(1024) as i32 + 1;
        // SAFETY: it takes two numbers, and locks the allocator while it stores one.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, arenas) };
    }
}

/// Private pages of zeros, which take memory only once they are touched.
pub struct Mapping(NonNull<[u8]>);

impl Mapping {
    /// Maps `len` bytes, which `user` needs for each job.
    pub fn new(user: &'static str, len: usize) -> Result<Self, Shortage> {
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: the kernel chooses addresses that nothing uses.
        let start = unsafe { libc::mmap(ptr::null_mut(), len, protection, flags, -1, 0) };
        match NonNull::new(start.cast()) {
            Some(first) if start != libc::MAP_FAILED => {
                Ok(Self(NonNull::slice_from_raw_parts(first, len)))
            }
            _ => Err(Shortage::new(user, len as u64, Some("lower --jobs"))),
        }
    }

    /// The bytes, which are valid until this is dropped.
    #[inline]
    pub fn bytes(&self) -> NonNull<[u8]> {
        self.0
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: these are the pages that `new` mapped, and only raw pointers to them are given out.
        unsafe { libc::munmap(self.0.as_ptr().cast(), self.0.len()) };
    }
}

#[cfg(test)]
mod tests {
    use std::error::Error;

    use super::*;

    #[test]
    fn a_shortage_has_a_remedy_and_enomem_for_its_source() {
        let shortage = Mapping::new("the test", 1 << 62).err().unwrap();
        assert!(shortage.to_string().contains("raise `ulimit -v`"));
        // The guest's errors come wrapped like this.
        let wrapped = io::Error::other(shortage);
        let source = wrapped.source().unwrap().downcast_ref::<io::Error>();
        assert_eq!(source.unwrap().raw_os_error(), Some(libc::ENOMEM));
    }
}
