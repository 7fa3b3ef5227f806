//! Another process's memory, as bytes and as the kernel's structures.
#![allow(unsafe_code)]

use linux_raw_sys::general as kernel;

use super::syscall::LockRequest;
use super::{Halt, Handled};

pub const PATH_MAX: usize = 4096;

/// The size of the host's pages. AArch64 has three.
pub fn page_len() -> u64 {
    rustix::param::page_size() as u64
}

const EPOLL_PADDING_LEN: usize =
    size_of::<kernel::epoll_event>() - size_of::<u32>() - size_of::<u64>();

/// `struct epoll_event`, with its padding spelt out. Only x86-64 has none.
#[derive(Clone, Copy)]
#[repr(C, packed)]
#[allow(missing_docs)]
pub struct EpollEvent {
    pub events: u32,
    padding: [u8; EPOLL_PADDING_LEN],
    pub data: u64,
}

impl EpollEvent {
    /// Its padding is zero.
    pub fn new(events: u32, data: u64) -> Self {
        Self {
            events,
            padding: [0; EPOLL_PADDING_LEN],
            data,
        }
    }
}

/// A type that is nothing but its bytes.
///
/// # Safety
///
/// It must have no padding that is not a field, and any bytes must be a value of it.
pub unsafe trait Plain: Copy {
    /// The value whose bytes are all zero.
    fn zeroed() -> Self {
        // SAFETY: any bytes are a value.
        unsafe { std::mem::zeroed() }
    }

    /// As the kernel would store it.
    fn bytes(&self) -> &[u8] {
        // SAFETY: every byte is initialised, since there is no padding.
        unsafe { std::slice::from_raw_parts(std::ptr::from_ref(self).cast(), size_of::<Self>()) }
    }
}

fn bytes_mut<T: Plain>(values: &mut [T]) -> &mut [u8] {
    // SAFETY: every byte is initialised, and any bytes are a value.
    unsafe { std::slice::from_raw_parts_mut(values.as_mut_ptr().cast(), size_of_val(values)) }
}

macro_rules! plain {
    ($($type:ty),*) => {
        // SAFETY: each is an integer, or a structure of integers in which all padding is spelt out.
        $(unsafe impl Plain for $type {})*
    };
}

plain!(u8, u16, i32, u32, i64, u64, LockRequest);
plain!(
    kernel::stat,
    kernel::statx,
    kernel::statfs64,
    kernel::pollfd,
    EpollEvent
);
plain!(
    kernel::clone_args,
    kernel::open_how,
    kernel::futex_waitv,
    kernel::timespec
);

// SAFETY: an array has no padding between its items.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {}

/// A bad address is `EFAULT`.
pub trait Memory {
    /// Returns how many bytes there were before the end of the mapping.
    fn read_some(&self, address: u64, bytes: &mut [u8]) -> usize;

    /// Returns how many bytes had room.
    fn write_some(&self, address: u64, bytes: &[u8]) -> usize;

    /// Fills a buffer.
    fn read_into(&self, address: u64, bytes: &mut [u8]) -> Handled<()> {
        if !bytes.is_empty() && self.read_some(address, bytes) < bytes.len() {
            return Err(Halt::Errno(libc::EFAULT));
        }
        Ok(())
    }

    /// Reads an array.
    fn read<T: Plain>(&self, address: u64, count: usize) -> Handled<Vec<T>> {
        let mut values = vec![T::zeroed(); count];
        self.read_into(address, bytes_mut(&mut values))?;
        Ok(values)
    }

    /// Reads one value.
    fn get<T: Plain>(&self, address: u64) -> Handled<T> {
        let mut value = [T::zeroed()];
        self.read_into(address, bytes_mut(&mut value))?;
        Ok(value[0])
    }

    /// Reads a path, or another string that is no longer.
    fn string(&self, address: u64) -> Handled<Vec<u8>> {
        for len in [256, PATH_MAX] {
            let mut bytes = vec![0; len];
            let got = self.read_some(address, &mut bytes);
            if let Some(end) = bytes[..got].iter().position(|byte| *byte == 0) {
                bytes.truncate(end);
                return Ok(bytes);
            }
            if got < len {
                return Err(Halt::Errno(libc::EFAULT));
            }
        }
        Err(Halt::Errno(libc::ENAMETOOLONG))
    }

    /// Writes bytes.
    fn write(&self, address: u64, bytes: &[u8]) -> Handled<()> {
        if !bytes.is_empty() && self.write_some(address, bytes) < bytes.len() {
            return Err(Halt::Errno(libc::EFAULT));
        }
        Ok(())
    }

    /// Writes one value.
    fn put<T: Plain>(&self, address: u64, value: T) -> Handled<()> {
        self.write(address, value.bytes())
    }
}
