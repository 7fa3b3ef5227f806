//! `fcntl` and `ioctl`.

use libc::{O_APPEND, O_NONBLOCK};

use crate::cpu::linux::files::Contents;
use crate::cpu::linux::kernel::{Kernel, Outcome};
use crate::cpu::linux::pipes;

impl Kernel {
    pub(super) fn control_descriptor(
        &mut self,
        descriptor: u64,
        command: i32,
        argument: u64,
    ) -> Outcome {
        const F_GETLK64: i32 = 12;
        let open = self.files.get(descriptor)?;
        match command {
            libc::F_DUPFD => self.files.add(open, argument, false),
            libc::F_DUPFD_CLOEXEC => self.files.add(open, argument, true),
            libc::F_GETFD => Ok(u64::from(*self.files.closes_on_exec(descriptor)?)),
            libc::F_SETFD => {
                *self.files.closes_on_exec(descriptor)? = argument & 1 == 1;
                Ok(0)
            }
            libc::F_GETFL => Ok(open.flags.get() as u64),
            libc::F_SETFL => {
                let changeable = O_APPEND | O_NONBLOCK;
                open.flags
                    .update(|flags| flags & !changeable | argument as i32 & changeable);
                Ok(0)
            }
            // No other process holds a lock.
            libc::F_GETLK | F_GETLK64 | libc::F_OFD_GETLK => {
                self.put_numbers(argument, 2, &[libc::F_UNLCK as u64])
            }
            libc::F_GETPIPE_SZ | libc::F_SETPIPE_SZ => Ok(pipes::CAPACITY as u64),
            _ => Ok(0),
        }
    }

    pub(super) fn control_device(
        &mut self,
        descriptor: u64,
        request: u32,
        argument: u64,
    ) -> Outcome {
        const FIONREAD: u32 = 0x541b;
        const FIONBIO: u32 = 0x5421;
        const FIONCLEX: u32 = 0x5450;
        const FIOCLEX: u32 = 0x5451;
        let open = self.files.get(descriptor)?;
        match (request, &open.contents) {
            (FIONREAD, Contents::Channel(channel)) => {
                self.put_numbers(argument, 4, &[channel.waiting_len() as u64])
            }
            (FIONBIO, _) => {
                let flag = if self.number(argument, 4)? == 0 {
                    0
                } else {
                    O_NONBLOCK
                };
                open.flags.update(|flags| flags & !O_NONBLOCK | flag);
                Ok(0)
            }
            (FIOCLEX | FIONCLEX, _) => {
                *self.files.closes_on_exec(descriptor)? = request == FIOCLEX;
                Ok(0)
            }
            _ => Err(libc::ENOTTY.into()),
        }
    }
}
