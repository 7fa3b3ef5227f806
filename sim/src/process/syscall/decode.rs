//! Decodes the calls that every architecture has.

use linux_raw_sys::general::{
    self as kernel, FUTEX_LOCK_PI2, FUTEX2_PRIVATE, clone_args, futex_waitv, open_how,
};
use understudy_model::machine::futexes::ANY_BITS;

use super::*;
use crate::process::arch::Sysno::{self, *};
use crate::process::arch::{STAT_AT, decode_own};
use crate::process::{Halt, Handled, Memory};

/// Fails as the kernel would if an argument in memory is bad.
pub fn decode(number: Sysno, words: [u64; 6], memory: &impl Memory) -> Handled<Syscall> {
    let arguments = &Arguments { words, memory };
    let decoders = [
        decode_own,
        on_named_file,
        on_descriptor,
        on_wait,
        on_time,
        on_task,
        on_identity,
        on_mount,
    ];
    for decoder in decoders {
        if let Some(syscall) = decoder(number, arguments)? {
            return Ok(syscall);
        }
    }
    Ok(on_anything_else(number, arguments))
}

/// What a call decodes to when all its arguments are zero.
pub fn sample(number: Sysno) -> Syscall {
    struct Zeros;
    impl Memory for Zeros {
        fn read_some(&self, _: u64, bytes: &mut [u8]) -> usize {
            bytes.fill(0);
            bytes.len()
        }

        fn write_some(&self, _: u64, _: &[u8]) -> usize {
            0
        }
    }
    decode(number, [0; 6], &Zeros).expect("zeros are a valid time, and valid flags")
}

fn on_named_file(number: Sysno, arguments: &Arguments<impl Memory>) -> Handled<Option<Syscall>> {
    const KEEP_LINK: i32 = libc::AT_SYMLINK_NOFOLLOW;
    const ADD_AND_CREATE: u32 = libc::IN_MASK_ADD | libc::IN_MASK_CREATE;
    let int = |index| arguments.int(index);
    let word = |index| arguments.word(index);
    let path = arguments.path(None, 0, 0);
    let at = |folder, flags| arguments.path(Some(folder), folder + 1, flags);
    let descriptor = FileName::Descriptor(int(0));
    let following_if = |index| {
        if arguments.has(index, libc::AT_SYMLINK_FOLLOW) {
            0
        } else {
            KEEP_LINK
        }
    };
    let attribute = |call| {
        let name = match number {
            lsetxattr | lgetxattr | llistxattr | lremovexattr => arguments.path(None, 0, KEEP_LINK),
            fsetxattr | fgetxattr | flistxattr | fremovexattr => descriptor,
            _ => path,
        };
        (name, FileAction::Attribute(call))
    };
    let (name, action) = match number {
        openat => return Ok(Some(arguments.open(Some(0), 1, int(2), 0))),
        openat2 => {
            const WITH_PATH: i32 =
                libc::O_PATH | libc::O_DIRECTORY | libc::O_NOFOLLOW | libc::O_CLOEXEC;
            let how: open_how = arguments.memory.get(word(2))?;
            // `openat` would ignore the others.
            if how.flags as i32 & libc::O_PATH != 0 && how.flags as i32 & !WITH_PATH != 0 {
                return Err(Halt::Errno(libc::EINVAL));
            }
            return Ok(Some(arguments.open(
                Some(0),
                1,
                how.flags as i32,
                how.resolve,
            )));
        }
        linkat => {
            let old = at(0, following_if(4));
            return Ok(Some(Syscall::TwoFiles(
                old,
                at(2, KEEP_LINK),
                TwoFileAction::Link,
            )));
        }
        renameat | renameat2 => {
            let action = TwoFileAction::Rename(if number == renameat2 {
                word(4) as u32
            } else {
                0
            });
            return Ok(Some(Syscall::TwoFiles(
                at(0, KEEP_LINK),
                at(2, KEEP_LINK),
                action,
            )));
        }
        fstat => (descriptor, FileAction::Status(StatusForm::Stat(word(1)))),
        STAT_AT => (at(0, int(3)), FileAction::Status(StatusForm::Stat(word(2)))),
        statx => (
            at(0, int(2)),
            FileAction::Status(StatusForm::Statx(word(4))),
        ),
        statfs => (path, FileAction::Status(StatusForm::Statfs(word(1)))),
        fstatfs => (descriptor, FileAction::Status(StatusForm::Statfs(word(1)))),
        name_to_handle_at => {
            let form = StatusForm::Handle {
                handle: word(2),
                mount_id: word(3),
            };
            (at(0, int(4)), FileAction::Status(form))
        }
        faccessat => (at(0, 0), arguments.check_access(2, 0)),
        faccessat2 => (at(0, int(3)), arguments.check_access(2, int(3))),
        readlinkat => (at(0, KEEP_LINK), FileAction::ReadLink(arguments.buffer(2))),
        mkdirat => (at(0, KEEP_LINK), FileAction::Mkdir(word(2) as u32)),
        unlinkat if arguments.has(2, libc::AT_REMOVEDIR) => (at(0, KEEP_LINK), FileAction::Rmdir),
        unlinkat => (at(0, KEEP_LINK), FileAction::Unlink),
        mknodat => (at(0, KEEP_LINK), FileAction::MakeNode),
        symlinkat => (at(1, KEEP_LINK), FileAction::MakeLink),
        fchmod => (descriptor, FileAction::Chmod(word(1) as u32)),
        fchmodat => (at(0, 0), FileAction::Chmod(word(2) as u32)),
        fchmodat2 => (at(0, int(3)), FileAction::Chmod(word(2) as u32)),
        fchown => (descriptor, arguments.chown(1)),
        fchownat => (at(0, int(4)), arguments.chown(2)),
        chdir => (path, FileAction::Chdir),
        fchdir => (descriptor, FileAction::Chdir),
        chroot => (path, FileAction::Chroot),
        utimensat => match arguments.touch_precisely(2)? {
            Some(touch) => (arguments.path_or_folder(int(3)), touch),
            None => return Ok(Some(Syscall::Local)),
        },
        truncate | ftruncate if (word(1) as i64) < 0 => return Err(Halt::Errno(libc::EINVAL)),
        truncate => (path, FileAction::Truncate),
        ftruncate => (descriptor, FileAction::Truncate),
        setxattr | lsetxattr | fsetxattr => attribute(AttributeCall::Set {
            name: word(1),
            value: arguments.buffer(2),
            flags: int(4),
        }),
        getxattr | lgetxattr | fgetxattr => attribute(AttributeCall::Get {
            name: word(1),
            value: arguments.buffer(2),
        }),
        listxattr | llistxattr | flistxattr => attribute(AttributeCall::List(arguments.buffer(1))),
        removexattr | lremovexattr | fremovexattr => {
            attribute(AttributeCall::Remove { name: word(1) })
        }
        inotify_add_watch if word(2) as u32 & ADD_AND_CREATE == ADD_AND_CREATE => {
            return Err(Halt::Errno(libc::EINVAL));
        }
        inotify_add_watch => {
            let action = FileAction::Watch {
                instance: int(0),
                events: word(2) as u32,
            };
            let follows = !arguments.has(2, libc::IN_DONT_FOLLOW as i32);
            let flags = if follows { 0 } else { KEEP_LINK };
            (arguments.path(None, 1, flags), action)
        }
        execve => (path, FileAction::Execute),
        execveat => (at(0, int(4)), FileAction::Execute),
        _ => return Ok(None),
    };
    Ok(Some(Syscall::File(name, action)))
}

fn on_mount(number: Sysno, arguments: &Arguments<impl Memory>) -> Handled<Option<Syscall>> {
    const KEEP_LINK: i32 = libc::AT_SYMLINK_NOFOLLOW;
    let path = |index| arguments.path_name(None, index, 0);
    let at = |folder, flags| arguments.path_name(Some(folder), folder + 1, flags);
    // These calls have flags of their own for what the `AT_` flags say.
    let flags_from = |index, follows: bool, empty: u32| {
        let mut flags = if follows { 0 } else { KEEP_LINK };
        if arguments.has(index, empty as i32) {
            flags |= libc::AT_EMPTY_PATH;
        }
        flags
    };
    Ok(Some(Syscall::Mount(match number {
        mount => MountCall::Mount {
            source: path(0),
            target: path(1),
            kind: arguments.word(MOUNT_KIND_ARGUMENT),
            flags: arguments.word(3),
            options: arguments.word(4),
        },
        umount2 => {
            let follows = !arguments.has(1, libc::UMOUNT_NOFOLLOW);
            MountCall::Unmount(
                arguments.path_name(None, 0, flags_from(1, follows, 0)),
                arguments.int(1),
            )
        }
        fspick => {
            let follows = !arguments.has(2, kernel::FSPICK_SYMLINK_NOFOLLOW as i32);
            MountCall::Change(at(0, flags_from(2, follows, kernel::FSPICK_EMPTY_PATH)))
        }
        mount_setattr => MountCall::Change(at(0, arguments.int(2))),
        pivot_root => MountCall::Move(path(0), path(1)),
        move_mount => {
            let flags =
                |follows: u32, empty| flags_from(4, arguments.has(4, follows as i32), empty);
            MountCall::Move(
                at(
                    0,
                    flags(
                        kernel::MOVE_MOUNT_F_SYMLINKS,
                        kernel::MOVE_MOUNT_F_EMPTY_PATH,
                    ),
                ),
                at(
                    2,
                    flags(
                        kernel::MOVE_MOUNT_T_SYMLINKS,
                        kernel::MOVE_MOUNT_T_EMPTY_PATH,
                    ),
                ),
            )
        }
        open_tree => MountCall::OpenTree(at(0, arguments.int(2)), arguments.word(2) as u32),
        fsopen => MountCall::OpenContext(arguments.word(0)),
        fsconfig => MountCall::Configure {
            context: arguments.int(0),
            command: arguments.word(1) as u32,
            key: arguments.word(2),
            value: arguments.word(3),
        },
        fsmount => MountCall::MountContext,
        _ => return Ok(None),
    })))
}

fn on_transfer(number: Sysno, arguments: &Arguments<impl Memory>) -> Option<Transfer> {
    let vector = Buffers::Vector {
        address: arguments.word(1),
        count: arguments.word(2) as usize,
    };
    let (buffers, flags_argument) = match number {
        read | write | pread64 | pwrite64 => (Buffers::One(arguments.buffer(1)), None),
        readv | writev | preadv | pwritev | preadv2 | pwritev2 => (vector, None),
        recvfrom | sendto => (Buffers::One(arguments.buffer(1)), Some(3)),
        recvmsg | sendmsg => (Buffers::Message(arguments.word(1)), Some(2)),
        recvmmsg | sendmmsg => {
            let messages = Buffers::Messages {
                address: arguments.word(1),
                count: arguments.word(2) as u32 as usize,
            };
            (messages, Some(3))
        }
        _ => return None,
    };
    let direction = match number {
        read | pread64 | readv | preadv | preadv2 | recvfrom | recvmsg | recvmmsg => Direction::In,
        _ => Direction::Out,
    };
    let offset = match number {
        pread64 | pwrite64 | preadv | pwritev => Some(arguments.word(3)),
        preadv2 | pwritev2 => Some(arguments.word(3)).filter(|offset| *offset as i64 != -1),
        _ => None,
    };
    Some(Transfer {
        fd: arguments.int(0),
        direction,
        buffers,
        offset,
        socket_flags: flags_argument.map(|index| arguments.int(index)),
    })
}

fn on_descriptor(number: Sysno, arguments: &Arguments<impl Memory>) -> Handled<Option<Syscall>> {
    let int = |index| arguments.int(index);
    let on_first = |action| Syscall::Descriptor(int(0), action);
    let on_socket = |action| Syscall::Socket(int(0), action);
    let copy = |from, to, len_argument| {
        let offsets = match number {
            sendfile => [arguments.word(2), 0],
            tee => [0; 2],
            _ => [arguments.word(1), arguments.word(3)],
        };
        Syscall::Splice(Splice {
            from: int(from),
            to: int(to),
            len_argument,
            offsets,
            is_poll: matches!(number, splice | tee)
                && arguments.has(len_argument + 1, libc::SPLICE_F_NONBLOCK as i32),
            is_between_files: number == copy_file_range,
        })
    };
    Ok(Some(match number {
        lseek => on_first(DescriptorAction::Seek {
            offset: arguments.word(1) as i64,
            whence: int(2),
        }),
        getdents64 => on_first(DescriptorAction::List(
            arguments.buffer(1),
            EntryForm::TypeBeforeName,
        )),
        flock => on_first(DescriptorAction::Lock(int(1))),
        fcntl => on_first(DescriptorAction::Control(int(1), arguments.word(2))),
        fallocate => on_first(DescriptorAction::Allocate),
        fsync | fdatasync => on_first(DescriptorAction::Sync),
        close => on_first(DescriptorAction::Close),
        close_range if !arguments.has(2, libc::CLOSE_RANGE_CLOEXEC as i32) => {
            on_first(DescriptorAction::CloseRange(int(1) as u32))
        }
        dup => on_first(DescriptorAction::Duplicate(None)),
        dup3 => on_first(DescriptorAction::Duplicate(Some(int(1)))),
        ioctl => on_first(DescriptorAction::DeviceControl(
            int(1) as u32,
            arguments.word(2),
        )),
        fadvise64 => on_first(DescriptorAction::Advise),
        mmap => {
            let action = DescriptorAction::Map {
                protection: int(2),
                flags: int(3),
            };
            let is_anonymous = arguments.has(3, libc::MAP_ANONYMOUS);
            Syscall::Descriptor(if is_anonymous { -1 } else { int(4) }, action)
        }
        sendfile => copy(1, 0, 3),
        splice | copy_file_range => copy(0, 2, 4),
        tee => copy(0, 1, 2),
        connect => on_socket(SocketAction::Connect(arguments.short_buffer(1, 2))),
        accept | accept4 => on_socket(SocketAction::Accept),
        bind => on_socket(SocketAction::TakeAddress(Some(
            arguments.short_buffer(1, 2),
        ))),
        listen => on_socket(SocketAction::TakeAddress(None)),
        setsockopt => on_socket(SocketAction::SetOption {
            level: int(1),
            name: int(2),
            value: arguments.short_buffer(3, 4),
        }),
        epoll_ctl => Syscall::EpollControl(EpollControl {
            instance: int(0),
            operation: int(1),
            fd: int(2),
            event: arguments.word(3),
        }),
        _ => return Ok(on_transfer(number, arguments).map(Syscall::Transfer)),
    }))
}

fn on_wait(number: Sysno, arguments: &Arguments<impl Memory>) -> Handled<Option<Syscall>> {
    let sleep = |argument, absolute: Option<Clock>| -> Handled<Option<Timeout>> {
        let remainder = if absolute.is_none() {
            arguments.word(argument + 1)
        } else {
            0
        };
        Ok(Some(Timeout {
            remainder,
            ..arguments.time(argument, Unit::Nanoseconds, absolute)?
        }))
    };
    let (awaited, timeout) = match number {
        nanosleep => (Awaited::Time, sleep(0, None)?),
        clock_nanosleep => match Clock::of(arguments.int(0)) {
            Clock::Cpu | Clock::Other => (Awaited::HostClock, None),
            clock => {
                let absolute = arguments.has(1, libc::TIMER_ABSTIME).then_some(clock);
                (Awaited::Time, sleep(2, absolute)?)
            }
        },
        ppoll => (
            arguments.poll(),
            arguments.updated_timeout(2, Unit::Nanoseconds)?,
        ),
        pselect6 => (
            arguments.select(),
            arguments.updated_timeout(4, Unit::Nanoseconds)?,
        ),
        epoll_pwait => (arguments.epoll(), arguments.milliseconds(3)),
        epoll_pwait2 => (arguments.epoll(), arguments.timeout(3, None)?),
        wait4 => {
            let wait = ChildWait {
                child: (arguments.int(0) > 0).then_some(arguments.word(0) as Pid),
                is_poll: arguments.has(2, libc::WNOHANG),
                record: None,
            };
            (Awaited::Child(wait), None)
        }
        waitid => {
            let wait = ChildWait {
                child: (arguments.word(0) as u32 == libc::P_PID)
                    .then_some(arguments.word(1) as Pid),
                is_poll: arguments.has(3, libc::WNOHANG),
                record: Some(arguments.word(2)),
            };
            (Awaited::Child(wait), None)
        }
        rt_sigsuspend => (Awaited::Signal, None),
        rt_sigtimedwait => (Awaited::Signal, arguments.timeout(2, None)?),
        semop => (Awaited::Semaphore, None),
        semtimedop => (Awaited::Semaphore, arguments.timeout(3, None)?),
        msgsnd | msgrcv => (Awaited::MessageQueue, None),
        mq_timedsend | mq_timedreceive => (
            Awaited::MessageQueue,
            arguments.timeout(4, Some(Clock::Calendar))?,
        ),
        io_getevents | io_pgetevents => (Awaited::AsynchronousIo, arguments.timeout(4, None)?),
        futex => return Ok(Some(Syscall::Futex(on_futex(arguments)?))),
        futex_waitv | futex_wait | futex_wake | futex_requeue => {
            return Ok(Some(Syscall::Futex(on_futex2(number, arguments)?)));
        }
        _ => return Ok(None),
    };
    Ok(Some(Syscall::Wait(awaited, timeout)))
}

fn on_futex(arguments: &Arguments<impl Memory>) -> Handled<FutexCall> {
    const LOCK_PI2: i32 = FUTEX_LOCK_PI2 as i32;
    let word_at = |index| FutexWord {
        address: arguments.word(index),
        is_private: arguments.has(1, libc::FUTEX_PRIVATE_FLAG),
    };
    let word = word_at(0);
    let clock = if arguments.has(1, libc::FUTEX_CLOCK_REALTIME) {
        Clock::Calendar
    } else {
        Clock::Monotonic
    };
    let last = arguments.word(5) as u32;
    let wait = |bits, absolute| -> Handled<FutexCall> {
        Ok(FutexCall::Wait {
            word,
            expected: arguments.word(2) as u32,
            bits,
            timeout: arguments.timeout(3, absolute)?,
        })
    };
    // These operations wake one waiter even if they are asked for none.
    let count = arguments.int(2).max(1);
    let requeue = |expected| FutexCall::Requeue {
        from: word,
        to: word_at(4),
        wakes: arguments.int(2),
        moves: arguments.int(3),
        expected,
    };
    let lock = |clock| {
        arguments
            .timeout(3, Some(clock))
            .map(|timeout| FutexCall::Lock { word, timeout })
    };
    Ok(match arguments.int(1) & libc::FUTEX_CMD_MASK {
        libc::FUTEX_WAIT => wait(ANY_BITS, None)?,
        libc::FUTEX_WAIT_BITSET => wait(last, Some(clock))?,
        libc::FUTEX_WAKE => FutexCall::Wake {
            word,
            count,
            bits: ANY_BITS,
        },
        libc::FUTEX_WAKE_BITSET => FutexCall::Wake {
            word,
            count,
            bits: last,
        },
        libc::FUTEX_REQUEUE => requeue(None),
        libc::FUTEX_CMP_REQUEUE => requeue(Some(last)),
        libc::FUTEX_WAKE_OP => FutexCall::WakeAndChange {
            first: word,
            second: word_at(4),
            counts: [count, arguments.int(3).max(1)],
            operation: last,
        },
        libc::FUTEX_LOCK_PI => lock(Clock::Calendar)?,
        LOCK_PI2 => lock(clock)?,
        libc::FUTEX_TRYLOCK_PI => FutexCall::TryLock(word),
        libc::FUTEX_UNLOCK_PI => FutexCall::Unlock(word),
        _ => FutexCall::Unsupported,
    })
}

impl FutexWord {
    pub(in crate::process) fn of_futex2(address: u64, flags: u32) -> Self {
        Self {
            address,
            is_private: flags & FUTEX2_PRIVATE != 0,
        }
    }
}

fn on_futex2(number: Sysno, arguments: &Arguments<impl Memory>) -> Handled<FutexCall> {
    let word = FutexWord::of_futex2(arguments.word(0), arguments.word(3) as u32);
    let timeout =
        |argument| arguments.timeout(argument, Some(Clock::of(arguments.int(argument + 1))));
    Ok(match number {
        Sysno::futex_waitv => FutexCall::WaitForAny {
            array: arguments.word(0),
            count: arguments.word(1) as u32 as usize,
            timeout: timeout(3)?,
        },
        futex_wait => FutexCall::Wait {
            word,
            expected: arguments.word(1) as u32,
            bits: arguments.word(2) as u32,
            timeout: timeout(4)?,
        },
        futex_wake => FutexCall::Wake {
            word,
            count: arguments.int(2),
            bits: arguments.word(1) as u32,
        },
        _ => {
            let [from, to]: [futex_waitv; 2] = arguments.memory.get(arguments.word(0))?;
            FutexCall::Requeue {
                from: FutexWord::of_futex2(from.uaddr, from.flags),
                to: FutexWord::of_futex2(to.uaddr, to.flags),
                wakes: arguments.int(2),
                moves: arguments.int(3),
                expected: Some(from.val as u32),
            }
        }
    })
}

fn on_time(number: Sysno, arguments: &Arguments<impl Memory>) -> Handled<Option<Syscall>> {
    let int = |index| arguments.int(index);
    let word = |index| arguments.word(index);
    let clock = Clock::of(int(0));
    let set = |timer| TimerCall::Set {
        timer,
        is_absolute: arguments.has(1, libc::TIMER_ABSTIME),
        new: word(2),
        old: word(3),
    };
    let get = |timer| TimerCall::Get {
        timer,
        old: word(1),
    };
    Ok(Some(match number {
        clock_gettime => Syscall::Clock(ClockCall::Read(clock, word(1), Unit::Nanoseconds)),
        gettimeofday => Syscall::Clock(ClockCall::Read(
            Clock::Calendar,
            word(0),
            Unit::Microseconds,
        )),
        clock_settime | settimeofday => Syscall::Clock(ClockCall::Set),
        adjtimex => Syscall::Clock(ClockCall::Adjust(word(0))),
        clock_adjtime => Syscall::Clock(ClockCall::Adjust(word(1))),
        times => Syscall::Clock(ClockCall::ProcessTimes(word(0))),
        getrusage => Syscall::Clock(ClockCall::ResourceUsage {
            who: int(0),
            usage: word(1),
        }),
        setitimer => Syscall::Timer(TimerCall::Set {
            timer: TimerName::Interval(int(0)),
            is_absolute: false,
            new: word(1),
            old: word(2),
        }),
        getitimer => Syscall::Timer(get(TimerName::Interval(int(0)))),
        timer_create => Syscall::Timer(TimerCall::Create {
            clock,
            event: word(1),
            id: word(2),
        }),
        timer_settime => Syscall::Timer(set(TimerName::Posix(int(0)))),
        timer_gettime => Syscall::Timer(get(TimerName::Posix(int(0)))),
        timer_getoverrun => Syscall::Timer(TimerCall::CountOverruns(int(0))),
        timer_delete => Syscall::Timer(TimerCall::Delete(int(0))),
        timerfd_create => Syscall::Timer(TimerCall::CreateDescriptor {
            clock,
            flags: int(1),
        }),
        timerfd_settime => Syscall::Timer(set(TimerName::Descriptor(int(0)))),
        timerfd_gettime => Syscall::Timer(get(TimerName::Descriptor(int(0)))),
        _ => return Ok(None),
    }))
}

fn on_task(number: Sysno, arguments: &Arguments<impl Memory>) -> Handled<Option<Syscall>> {
    let int = |index| arguments.int(index);
    let pid = |index| arguments.word(index) as Pid;
    Ok(Some(match number {
        clone3 => Syscall::Birth(on_clone3(arguments)?),
        exit => Syscall::ExitThread,
        exit_group => Syscall::ExitProcess,
        set_tid_address => Syscall::SetTidAddress(arguments.word(0)),
        set_robust_list => Syscall::SetRobustList(arguments.buffer(0)),
        kill => Syscall::Signal(SignalTarget::of_kill(int(0)), int(1)),
        rt_sigqueueinfo => Syscall::Signal(SignalTarget::Process(pid(0)), int(1)),
        tkill => Syscall::Signal(SignalTarget::Thread(pid(0)), int(1)),
        tgkill | rt_tgsigqueueinfo => Syscall::Signal(SignalTarget::Thread(pid(1)), int(2)),
        pidfd_send_signal => Syscall::Signal(SignalTarget::Descriptor(int(0)), int(1)),
        pidfd_open => Syscall::OpenProcess(pid(0)),
        unshare => Syscall::Unshare(arguments.word(0)),
        setns => Syscall::JoinNamespace(int(0), int(1)),
        pidfd_getfd => Syscall::TakeDescriptor(int(0)),
        prctl => Syscall::ControlProcess(int(0), [arguments.word(1), arguments.word(2)]),
        sched_getaffinity => Syscall::GetAffinity(pid(0), arguments.short_buffer(2, 1)),
        sched_setaffinity => Syscall::SetAffinity(pid(0), arguments.short_buffer(2, 1)),
        sched_yield => Syscall::Yield,
        _ => return Ok(None),
    }))
}

fn on_clone3(arguments: &Arguments<impl Memory>) -> Handled<Birth> {
    use std::mem::offset_of;
    let address = arguments.word(0);
    // Older programs have a shorter structure.
    let field = |offset: usize| -> Handled<u64> {
        arguments.memory.get(address.wrapping_add(offset as u64))
    };
    // A program may pass nothing, to see whether the kernel has the call.
    let flags = field(offset_of!(clone_args, flags)).or(Err(Halt::Errno(libc::EINVAL)))?;
    let mut cgroup = None;
    if flags & CLONE_INTO_CGROUP != 0 {
        cgroup = Some(field(offset_of!(clone_args, cgroup))? as i32);
    }
    Ok(Birth {
        flags,
        flags_address: Some(address),
        child_tid: field(offset_of!(clone_args, child_tid))?,
        cgroup,
    })
}

fn on_identity(number: Sysno, arguments: &Arguments<impl Memory>) -> Handled<Option<Syscall>> {
    let kind = match number {
        getgid | getegid | getresgid | setgid | setregid | setresgid | setfsgid => IdKind::Group,
        _ => IdKind::User,
    };
    Ok(Some(Syscall::Identity(match number {
        getuid | getgid => IdentityCall::GetReal(kind),
        geteuid | getegid => IdentityCall::GetEffective(kind),
        getresuid | getresgid => {
            IdentityCall::GetAll(kind, [0, 1, 2].map(|index| arguments.word(index)))
        }
        setuid | setgid => IdentityCall::Set(kind, arguments.id(0)),
        setreuid | setregid => {
            IdentityCall::SetRealAndEffective(kind, arguments.id(0), arguments.id(1))
        }
        setresuid | setresgid => {
            IdentityCall::SetAll(kind, [0, 1, 2].map(|index| arguments.id(index)))
        }
        setfsuid | setfsgid => IdentityCall::SetForFiles(kind, arguments.id(0)),
        getgroups => IdentityCall::GetGroups(arguments.word(1), arguments.int(0)),
        setgroups => IdentityCall::SetGroups(arguments.word(1), arguments.int(0)),
        capget => IdentityCall::GetCapabilities(arguments.word(0), arguments.word(1)),
        capset => IdentityCall::SetCapabilities(arguments.word(0), arguments.word(1)),
        _ => return Ok(None),
    })))
}

fn on_anything_else(number: Sysno, arguments: &Arguments<impl Memory>) -> Syscall {
    match number {
        getcwd => Syscall::WorkingDirectory(arguments.buffer(0)),
        sysinfo => Syscall::SystemInformation(arguments.word(0)),
        getrandom => Syscall::Random(arguments.buffer(0)),
        shmat => Syscall::AttachSharedMemory,
        bpf => Syscall::Bpf(arguments.int(0), arguments.short_buffer(1, 2)),
        readahead => Syscall::ReadAhead(arguments.int(0), arguments.word(1)),
        io_submit => Syscall::SubmitIo,
        io_uring_setup => Syscall::SetUpRing,
        statmount | listmount => Syscall::QueryMounts,
        open_by_handle_at | fanotify_init => Syscall::Privileged,
        munmap | mremap | madvise => Syscall::FreeMemory,
        brk => Syscall::ResizeHeap(arguments.word(0)),
        mprotect | mincore | membarrier | rt_sigaction | rt_sigprocmask | rt_sigreturn
        | sigaltstack | getpid | getppid | gettid | getpgid | getsid | rseq | prlimit64
        | getrlimit | uname | umask | pipe2 | eventfd2 | epoll_create1 | socket | socketpair
        | clock_getres => Syscall::Local,
        _ => Syscall::Other,
    }
}
