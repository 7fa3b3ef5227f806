//! The system calls of one thread that has the machine to itself. Those on files are in `io.rs`.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use libc::{EFAULT, EINVAL, ENOMEM, ENOSYS};
use understudy_model::cpu::Span;
use understudy_model::frames::{Arch, Memory};
use unicorn_engine::Prot;

use super::Ending;
use super::abi::abi;
use super::files::{Contents, Errno, Files};
use super::space::{STACK_LEN, Space};
use crate::cpu::memory::PAGE;

const PID: u64 = 1000;
/// What the clocks say at the start, and how far each look moves them.
const EPOCH: Duration = Duration::from_secs(1_700_000_000);
const TICK: Duration = Duration::from_micros(100);

/// Why a call has no result.
pub enum Failure {
    Errno(Errno),
    End(Ending),
}

impl From<Errno> for Failure {
    fn from(errno: Errno) -> Self {
        Self::Errno(errno)
    }
}

pub type Outcome = Result<u64, Failure>;

pub fn unsupported(what: impl std::fmt::Display) -> Outcome {
    Err(Failure::End(Ending::Unsupported(what.to_string())))
}

pub struct Kernel {
    pub arch: Arch,
    pub space: Space,
    pub files: Files,
    pub program: PathBuf,
    /// What the program has just written to its standard output and error.
    pub output: Vec<u8>,
    /// Set by a call that the CPU must hear of.
    pub thread_pointer: Option<u64>,
    pub has_remapped: bool,
    heap: Span,
    clock: Duration,
    /// By signal: 0 for the default, 1 to ignore it, or an address.
    handlers: HashMap<u64, u64>,
}

impl Kernel {
    pub fn new(arch: Arch, space: Space, files: Files, program: PathBuf, heap: u64) -> Self {
        let (heap, output, handlers) = (Span::new(heap, 0), Vec::new(), HashMap::new());
        Self {
            arch,
            space,
            files,
            program,
            output,
            thread_pointer: None,
            has_remapped: false,
            heap,
            clock: EPOCH,
            handlers,
        }
    }

    /// Writes to the program's memory, as far as it could itself.
    pub fn put(&mut self, address: u64, bytes: &[u8]) -> Outcome {
        let is_writable = |address| {
            self.space
                .area(address)
                .is_some_and(|(_, area)| area.protection & Prot::WRITE != Prot::NONE)
        };
        let allowed = bytes.is_empty()
            || is_writable(address) && is_writable(address + bytes.len() as u64 - 1);
        Ok(allowed
            .then(|| self.space.write(address, bytes))
            .flatten()
            .map(|()| 0)
            .ok_or(EFAULT)?)
    }

    /// Writes numbers of `len` bytes each, unless the pointer is null.
    fn put_numbers(&mut self, address: u64, len: u64, numbers: &[u64]) -> Outcome {
        let bytes = Vec::from_iter(
            numbers
                .iter()
                .flat_map(|number| number.to_le_bytes().into_iter().take(len as usize)),
        );
        if address == 0 {
            Ok(0)
        } else {
            self.put(address, &bytes)
        }
    }

    pub fn number(&self, address: u64, len: u64) -> Outcome {
        Ok(self.space.number(address, len).ok_or(EFAULT)?)
    }

    fn now(&mut self) -> Duration {
        self.clock = self.clock.saturating_add(TICK);
        self.clock
    }

    pub fn call(&mut self, name: &str, arguments: [u64; 6]) -> Outcome {
        let ([a, b, c, d, ..], word) = (arguments, self.arch.word_size());
        let time_len = if name.ends_with("64") { 8 } else { word };
        match name {
            "exit" | "exit_group" => Err(Failure::End(Ending::Exited(a as u8))),
            "brk" => Ok(self.move_break(a)),
            "mmap" | "mmap2" => self.mmap(arguments, if name == "mmap2" { PAGE } else { 1 }),
            "munmap" => self
                .pages(a, b)
                .map(|pages| self.space.unmap(pages))
                .map(|()| 0),
            "mprotect" => {
                let pages = self.pages(a, b)?;
                if self.space.protect(pages, Prot(c as u32 & 7)) {
                    Ok(0)
                } else {
                    Err(ENOMEM.into())
                }
            }
            "madvise" if c as i32 == libc::MADV_DONTNEED && self.space.origin(a).is_none() => self
                .pages(a, b)
                .map(|pages| self.space.discard(pages))
                .map(|()| 0),
            // The C library then allocates and copies.
            "mremap" => Err(ENOMEM.into()),
            "set_tls" => self.set_thread_pointer(a),
            "arch_prctl" if a == 0x1002 => self.set_thread_pointer(b),
            "arch_prctl" | "prctl" => Err(EINVAL.into()),
            // Linux before 5.3 lacks these too, so every C library can do without.
            "rseq" | "clone3" | "membarrier" => Err(ENOSYS.into()),
            "set_tid_address" | "getpid" | "gettid" | "getppid" | "getuid" | "geteuid"
            | "getgid" | "getegid" | "getuid32" | "geteuid32" | "getgid32" | "getegid32" => Ok(PID),
            "madvise" | "mlock" | "munlock" | "mlockall" | "munlockall" | "msync"
            | "cacheflush" | "set_robust_list" | "sched_yield" | "setrlimit" | "umask" => Ok(0),
            // A watchdog never fires: the budget does its job.
            "alarm" => Ok(0),
            "setitimer" if a == 0 => self.put_numbers(c, word, &[0; 4]),
            "futex" | "futex_time64" => match b & 0x7f {
                1 | 10 => Ok(0),
                0 | 9 if self.number(a, 4)? != c & 0xffff_ffff => Err(libc::EAGAIN.into()),
                _ => unsupported("the system call `futex`, to wait for another thread"),
            },
            "uname" => {
                let fields = [
                    "Linux",
                    "understudy",
                    "6.1.0",
                    "#1",
                    abi(self.arch).machine,
                    "",
                ];
                self.put(
                    a,
                    fields
                        .map(|text| format!("{text:\0<65}"))
                        .concat()
                        .as_bytes(),
                )
            }
            "prlimit64" => self.put_numbers(d, 8, &limits(b)),
            "getrlimit" | "ugetrlimit" => self.put_numbers(b, word, &limits(a)),
            "sysinfo" => self.put_numbers(
                a,
                word,
                &[1, 0, 0, 0, 1 << 30, 1 << 30, 0, 0, 0, 0, 1, 0, 0, 1],
            ),
            "sched_getaffinity" => self.put_numbers(c, 8, &[1]).map(|_| 8),
            "getcpu" => self.put_numbers(a, 4, &[0]),
            "getrusage" => self.put_numbers(b, word, &[0; 18]),
            "times" => self.put_numbers(a, word, &[0; 4]),
            "getrandom" => {
                let mut random = fastrand::Rng::with_seed(self.now().as_micros() as u64);
                let bytes = Vec::from_iter((0..b.min(1 << 20)).map(|_| random.u8(..)));
                self.put(a, &bytes).map(|_| bytes.len() as u64)
            }
            "clock_gettime" | "clock_gettime64" | "gettimeofday" | "time" => {
                let now = self.now();
                match name {
                    "time" => self
                        .put_numbers(a, word, &[now.as_secs()])
                        .map(|_| now.as_secs()),
                    "gettimeofday" => {
                        self.put_numbers(a, word, &[now.as_secs(), now.subsec_micros().into()])
                    }
                    _ => self.put_numbers(b, time_len, &[now.as_secs(), now.subsec_nanos().into()]),
                }
            }
            "clock_getres" | "clock_getres_time64" => self.put_numbers(b, time_len, &[0, 1]),
            "nanosleep" => self.sleep(a, time_len, false),
            "clock_nanosleep" | "clock_nanosleep_time64" => self.sleep(c, time_len, b & 1 == 1),
            "rt_sigaction" => {
                let new = (b != 0).then(|| self.number(b, word)).transpose()?;
                self.put_numbers(
                    c,
                    word,
                    &[self.handlers.get(&a).copied().unwrap_or(0), 0, 0, 0],
                )?;
                self.handlers
                    .extend(new.filter(|_| a <= 64).map(|handler| (a, handler)));
                Ok(0)
            }
            "rt_sigprocmask" => self.put_numbers(c, 8, &[0]),
            "sigaltstack" => self.put_numbers(b, word, &[0, libc::SS_DISABLE as u64, 0]),
            "kill" | "tkill" if a == PID => self.signal(b),
            "tgkill" if a == PID => self.signal(c),
            _ => self.call_on_files(name, arguments),
        }
    }

    fn set_thread_pointer(&mut self, address: u64) -> Outcome {
        self.thread_pointer = Some(address);
        Ok(0)
    }

    fn sleep(&mut self, time: u64, len: u64, is_deadline: bool) -> Outcome {
        let nanoseconds = Duration::from_nanos(self.number(time.wrapping_add(len), 4)?);
        let time = Duration::from_secs(self.number(time, len)?).saturating_add(nanoseconds);
        self.clock = if is_deadline {
            self.clock.max(time)
        } else {
            self.clock.saturating_add(time)
        };
        Ok(0)
    }

    fn signal(&self, signal: u64) -> Outcome {
        let is_harmless = matches!(
            signal as i32,
            0 | libc::SIGCHLD | libc::SIGCONT | libc::SIGURG | libc::SIGWINCH
        );
        match self.handlers.get(&signal).copied().unwrap_or(0) {
            0 if !is_harmless => Err(Failure::End(Ending::Signalled(signal as i32))),
            0 | 1 => Ok(0),
            _ => unsupported(format_args!(
                "the delivery of signal {signal} to its handler"
            )),
        }
    }

    /// The pages that a call is about to change.
    fn pages(&mut self, address: u64, len: u64) -> Result<Span, Failure> {
        let span = Span::new(address, len.checked_next_multiple_of(PAGE).ok_or(ENOMEM)?);
        self.has_remapped = true;
        match () {
            () if !address.is_multiple_of(PAGE) => Err(EINVAL.into()),
            () if span.end() > abi(self.arch).stack_top => Err(ENOMEM.into()),
            () => Ok(span),
        }
    }

    fn move_break(&mut self, wanted: u64) -> u64 {
        if (self.heap.address..abi(self.arch).mappings_top).contains(&wanted) {
            let (old, new) = (
                self.heap.end().next_multiple_of(PAGE),
                wanted.next_multiple_of(PAGE),
            );
            let change = Span::new(old.min(new), old.abs_diff(new));
            match new > old {
                true if self.space.is_free(change) => {
                    self.space.map(change, Prot::READ | Prot::WRITE, None)
                }
                true => return self.heap.end(),
                false => self.space.unmap(change),
            }
            (self.heap.len, self.has_remapped) = (wanted - self.heap.address, true);
        }
        self.heap.end()
    }

    fn mmap(
        &mut self,
        [hint, len, protection, flags, descriptor, offset]: [u64; 6],
        unit: u64,
    ) -> Outcome {
        let (flags, offset) = (
            flags as i32,
            offset
                .checked_mul(unit)
                .filter(|offset| *offset < 1 << 62)
                .ok_or(EINVAL)?,
        );
        let len = self
            .pages(0, Some(len).filter(|len| *len > 0).ok_or(EINVAL)?)?
            .len;
        let pages = match self.pages(hint, len) {
            wanted if flags & libc::MAP_FIXED != 0 => wanted?,
            Ok(wanted) if hint != 0 && self.space.is_free(wanted) => wanted,
            _ => Span::new(
                self.space
                    .find_room(len, abi(self.arch).mappings_top)
                    .ok_or(ENOMEM)?,
                len,
            ),
        };
        let open = (flags & libc::MAP_ANONYMOUS == 0)
            .then(|| self.files.get(descriptor))
            .transpose()?;
        let file = match open.as_ref().map(|open| &open.contents) {
            Some(Contents::Host(_, path)) => Some((path.clone(), offset)),
            Some(Contents::Written(_)) if flags & libc::MAP_SHARED != 0 => {
                return unsupported("a shared mapping of a file that the program writes");
            }
            _ => None,
        };
        self.space.map(pages, Prot(protection as u32 & 7), file);
        if let Some(open) = open {
            let in_file = open.status()?.len.saturating_sub(offset).min(len);
            let mut buffer = vec![0; in_file.min(1 << 20) as usize];
            for done in (0..in_file).step_by(1 << 20) {
                let read = open
                    .read_at(offset + done, &mut buffer)?
                    .min((in_file - done) as usize);
                self.space
                    .write(pages.address + done, &buffer[..read])
                    .ok_or(ENOMEM)?;
            }
        }
        Ok(pages.address)
    }
}

/// The soft and the hard limit of a resource.
fn limits(resource: u64) -> [u64; 2] {
    match resource as _ {
        libc::RLIMIT_STACK => [STACK_LEN, u64::MAX],
        libc::RLIMIT_NOFILE => [1024; 2],
        _ => [u64::MAX; 2],
    }
}
