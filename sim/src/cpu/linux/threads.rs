//! Threads, and the calls that start and end them.

use std::time::Duration;

use libc::{EAGAIN, EINVAL, ENOSYS};
use understudy_model::cpu::Cpu;

use super::context::Context;
use super::kernel::{Call, Failure, Kernel, News, Outcome, unsupported};
use super::scheduler::Wait;
use super::signals::ThreadSignals;
use super::{Ending, kernel_code};

const THREADS_MAX: usize = 4096;

#[derive(Clone)]
pub struct Thread {
    pub context: Context,
    /// The system call that it is in.
    pub call: Option<Call>,
    pub wait: Option<Wait>,
    pub signals: ThreadSignals,
    pub cpu_time: Duration,
    pub name: Vec<u8>,
    /// The word that is cleared and woken when it exits.
    pub tid_address: u64,
    pub robust_list: u64,
}

impl Thread {
    pub fn new(context: Context) -> Self {
        Self {
            context,
            call: None,
            wait: None,
            signals: ThreadSignals::default(),
            cpu_time: Duration::ZERO,
            name: Vec::new(),
            tid_address: 0,
            robust_list: 0,
        }
    }
}

impl Kernel {
    pub(super) fn call_on_threads(&mut self, call: Call) -> Outcome {
        const ARCH_SET_GS: u64 = 0x1001;
        const ARCH_SET_FS: u64 = 0x1002;
        const ARCH_GET_FS: u64 = 0x1003;
        const ARCH_GET_GS: u64 = 0x1004;
        let [a, b, c, d, e, _] = call.arguments;
        let word = self.cpu.word_size();
        match call.name {
            "clone" if a as i32 & libc::CLONE_THREAD != 0 => {
                if !self.thread().context.is_whole() {
                    unsupported(format_args!("threads on {}", self.cpu))
                } else if self.cpu == Cpu::X86_64 {
                    self.start_thread(a as i32, b, c, d, e)
                } else {
                    self.start_thread(a as i32, b, c, e, d)
                }
            }
            "clone" | "fork" | "vfork" | "execve" | "execveat" | "ptrace" => unsupported(
                format_args!("other processes, and so the system call `{}`", call.name),
            ),
            // Linux before 5.3 lacks these too, so every C library can do without.
            "clone3" | "rseq" => Err(ENOSYS.into()),
            "wait4" | "waitid" => Err(libc::ECHILD.into()),
            "exit" if self.threads.len() > 1 => self.end_thread(),
            "exit" | "exit_group" => Err(Failure::End(Ending::Exited(a as u8))),
            "gettid" => Ok(self.current.into()),
            "set_tid_address" => {
                self.thread_mut().tid_address = a;
                Ok(self.current.into())
            }
            "set_robust_list" => {
                self.thread_mut().robust_list = a;
                Ok(0)
            }
            "get_robust_list" => {
                self.put_numbers(b, word, &[self.thread().robust_list])?;
                self.put_numbers(c, word, &[3 * word])
            }
            "set_tls" => self.set_thread_pointer(a),
            "set_thread_area" if self.cpu == Cpu::I386 => self.set_thread_area(a),
            "get_tls" => Ok(self.thread().context.thread_pointer),
            "arch_prctl" => match a {
                ARCH_SET_FS => self.set_thread_pointer(b),
                ARCH_GET_FS => self.put_numbers(b, 8, &[self.thread().context.thread_pointer]),
                ARCH_SET_GS => {
                    self.thread_mut().context.gs_base = b;
                    Ok(0)
                }
                ARCH_GET_GS => self.put_numbers(b, 8, &[self.thread().context.gs_base]),
                _ => Err(EINVAL.into()),
            },
            "sched_yield" => {
                self.turn = 0;
                Ok(0)
            }
            // One CPU sees its own stores in order. The query lists the commands of Linux 4.16.
            "membarrier" => Ok(if a == 0 { 0x7f } else { 0 }),
            "futex" | "futex_time64" => self.futex(call),
            _ => self.call_on_signals(call),
        }
    }

    fn set_thread_pointer(&mut self, address: u64) -> Outcome {
        self.thread_mut().context.thread_pointer = address;
        self.features.see_thread_pointer();
        Ok(0)
    }

    /// Takes a `struct user_desc`, and makes the one descriptor of thread-local storage that there is.
    fn set_thread_area(&mut self, description: u64) -> Outcome {
        const ENTRY: u64 = 6;
        /// Writable data of 4 GiB for ring 3, which has been accessed.
        const FLAT_DATA: u64 = 0x00cf_f300_0000_ffff;
        let [_, base] = self.numbers(description, 4)?;
        let descriptor = FLAT_DATA | (base & 0xff_ffff) << 16 | (base >> 24) << 56;
        let place = kernel_code::page(&self.space) + 8 * ENTRY;
        self.space
            .write(place, &descriptor.to_le_bytes())
            .ok_or(libc::ENOMEM)?;
        self.put_numbers(description, 4, &[ENTRY])
    }

    fn start_thread(
        &mut self,
        flags: i32,
        stack: u64,
        parents_word: u64,
        childs_word: u64,
        thread_pointer: u64,
    ) -> Outcome {
        let has = |flag: i32| flags & flag != 0;
        if !has(libc::CLONE_VM) || !has(libc::CLONE_SIGHAND) {
            return Err(EINVAL.into());
        }
        if self.threads.len() >= THREADS_MAX {
            return self.refuse(format_args!("more than {THREADS_MAX} threads"), EAGAIN);
        }
        self.last_thread += 1;
        let id = self.last_thread;
        let mut child = Thread::new(self.thread().context.clone());
        child.signals.mask = self.thread().signals.mask;
        child.name = self.thread().name.clone();
        child.context.general[0] = 0;
        if stack != 0 {
            child.context.set_sp(stack);
        }
        if has(libc::CLONE_SETTLS) {
            child.context.thread_pointer = thread_pointer;
        }
        if has(libc::CLONE_CHILD_CLEARTID) {
            child.tid_address = childs_word;
        }
        // Linux ignores a bad address in these two.
        if has(libc::CLONE_PARENT_SETTID) {
            let _ = self.put_numbers(parents_word, 4, &[id.into()]);
        }
        if has(libc::CLONE_CHILD_SETTID) {
            let _ = self.put_numbers(childs_word, 4, &[id.into()]);
        }
        self.threads.insert(id, child);
        Ok(id.into())
    }

    fn end_thread(&mut self) -> Outcome {
        // A corrupt list ends the walk, and no more.
        let _ = self.release_robust_futexes();
        let address = self.thread().tid_address;
        if address != 0 && self.put_numbers(address, 4, &[0]).is_ok() {
            self.wake(address, 1, u32::MAX);
        }
        self.threads.remove(&self.current);
        self.news.push(News::Ended(self.current));
        Err(Failure::NoReturn)
    }
}
