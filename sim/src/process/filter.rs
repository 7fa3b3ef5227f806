//! The seccomp program that decides which calls stop a thread.

use syscalls::x86_64::Sysno;

const LOAD: u16 = 0x20;
const IF_EQUAL: u16 = 0x15;
const IF_ABOVE: u16 = 0x25;
const RETURN: u16 = 0x06;
const X86_64: u32 = 0xc000_003e;

/// The calls after this one are answered as by an older kernel, since some of them name files.
const NEWEST: Sysno = Sysno::futex_requeue;

/// As `struct sock_filter`, one after another.
pub fn compile(trapped: &[Sysno]) -> Vec<u8> {
    let (allow, trace) = (
        (RETURN, 0, 0, libc::SECCOMP_RET_ALLOW),
        (RETURN, 0, 0, libc::SECCOMP_RET_TRACE),
    );
    let mut program: Vec<(u16, u8, u8, u32)> = vec![
        (LOAD, 0, 0, 4),
        (IF_EQUAL, 1, 0, X86_64),
        (RETURN, 0, 0, libc::SECCOMP_RET_KILL_PROCESS),
        (LOAD, 0, 0, 0),
        // A call that the supervisor has cancelled.
        (IF_EQUAL, 0, 1, u32::MAX),
        allow,
        (IF_ABOVE, 0, 1, NEWEST as u32),
        (RETURN, 0, 0, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
    ];
    for call in trapped {
        // The argument and the value with which a frequent call is of no interest.
        let exception = match call {
            Sysno::futex => Some((3, 0)),
            Sysno::mmap => Some((4, u32::MAX)),
            _ => None,
        };
        let body = match exception {
            Some((argument, value)) => vec![
                (LOAD, 0, 0, 16 + 8 * argument),
                (IF_EQUAL, 0, 1, value),
                allow,
                trace,
            ],
            None => vec![trace],
        };
        program.push((IF_EQUAL, 0, body.len() as u8, *call as u32));
        program.extend(body);
    }
    program.push(allow);
    let encode = |(code, then, otherwise, value): (u16, u8, u8, u32)| {
        [
            &code.to_ne_bytes()[..],
            &[then, otherwise],
            &value.to_ne_bytes(),
        ]
        .concat()
    };
    program.into_iter().flat_map(encode).collect()
}
