//! Lets retour patch a copy of each function, at its own address in a process that never runs it.
//!
//! It is compiled against the pinned `retour` or a user's own, and uses only that and `libc`.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::io::{self, Read, Write};
use std::sync::Mutex;

use retour::RawDetour;

const PAGE: u64 = 4096;
/// How much is watched and reported from a little before the function, and of each block that retour allocates.
const BEFORE: u64 = 8;
const WATCHED_LEN: usize = 32;
const BLOCK_LEN: u64 = 96;
const TRAP_FLAG: u64 = 0x100;

/// What the two functions that the CPU and retour call share with the rest.
struct Record {
    start: u64,
    seen: [u8; WATCHED_LEN],
    is_live: bool,
    /// Which call of `mprotect` fails, counted down.
    failing: u64,
    steps: Vec<String>,
}

static RECORD: Mutex<Record> = Mutex::new(Record {
    start: 0,
    seen: [0; WATCHED_LEN],
    is_live: false,
    failing: 0,
    steps: Vec::new(),
});

fn memory(address: u64, len: u64) -> &'static [u8] {
    // SAFETY: callers name pages that this process or retour has mapped, and that stay so until it exits.
    unsafe { std::slice::from_raw_parts(address as *const u8, len as usize) }
}

fn write_of(address: u64, bytes: &[u8]) -> String {
    format!(
        r#"{{"address":{address},"bytes":"{}"}}"#,
        String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")))
    )
}

impl Record {
    /// The bytes from the first that has changed to the last.
    fn change(&mut self) -> Option<String> {
        let now = memory(self.start, WATCHED_LEN as u64);
        let differs = |index: &usize| now[*index] != self.seen[*index];
        let (first, last) = (
            (0..WATCHED_LEN).find(differs)?,
            (0..WATCHED_LEN).rfind(differs)?,
        );
        self.seen.copy_from_slice(now);
        Some(write_of(self.start + first as u64, &now[first..=last]))
    }
}

/// Runs after each instruction while the code is writable. Those only copy bytes, so it may lock and allocate.
extern "C" fn after_instruction(_: c_int) {
    let mut record = RECORD.lock().unwrap();
    let step = record
        .change()
        .map(|write| format!(r#"{{"store":{write}}}"#));
    record.steps.extend(step);
}

fn set_single_stepping(is_on: bool) {
    // SAFETY: it changes only the trap flag, whose signal is handled.
    unsafe {
        std::arch::asm!("pushfq", "and qword ptr [rsp], {}", "or [rsp], {}", "popfq", in(reg) !TRAP_FLAG, in(reg) TRAP_FLAG * u64::from(is_on))
    };
}

/// Takes the place of the C library's for retour.
///
/// # Safety
///
/// As that one's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mprotect(address: *mut c_void, len: usize, protection: c_int) -> c_int {
    set_single_stepping(false);
    let (writable, executable) = (
        protection & libc::PROT_WRITE != 0,
        protection & libc::PROT_EXEC != 0,
    );
    let mut record = RECORD.lock().unwrap();
    record.failing = record.failing.wrapping_sub(1);
    let (fails, is_live) = (record.failing == 0, record.is_live);
    let call = format!(
        r#"{{"protect":{{"address":{},"len":{len},"writable":{writable},"executable":{executable}}}}}"#,
        address as u64
    );
    record.steps.extend(is_live.then(|| {
        if fails {
            r#""protect-fails""#.to_owned()
        } else {
            call
        }
    }));
    drop(record);
    // SAFETY: the caller answers for the range. Rights that do not exist make it fail.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mprotect,
            address,
            len,
            if fails { -1 } else { protection },
        )
    };
    set_single_stepping(is_live && writable && !fails);
    result as c_int
}

/// Maps the pages of some bytes, full of returns, which retour does not take for padding.
fn map(address: u64, bytes: &[u8]) {
    let pages = (address - BEFORE) / PAGE..=(address + bytes.len() as u64 + BLOCK_LEN) / PAGE;
    let (start, flags) = (
        pages.start() * PAGE,
        libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE,
    );
    // SAFETY: no mapping is replaced, and the harness sends no address that this program itself could have.
    unsafe {
        for page in pages.clone().map(|page| (page * PAGE) as *mut c_void) {
            if libc::mmap(page, PAGE as usize, libc::PROT_WRITE, flags, -1, 0) == page {
                page.write_bytes(0xc3, PAGE as usize);
            }
        }
        let len = pages.count() as u64 * PAGE;
        libc::syscall(
            libc::SYS_mprotect,
            start,
            len,
            libc::PROT_READ | libc::PROT_WRITE,
        );
        (address as *mut u8).copy_from(bytes.as_ptr(), bytes.len());
        libc::syscall(
            libc::SYS_mprotect,
            start,
            len,
            libc::PROT_READ | libc::PROT_EXEC,
        );
    }
}

/// `task` is 0 for none, 1 to patch, 2 to patch twice and 3 to restore.
fn answer([site, hook, task, failing, keeps_original]: [u64; 5], code: &[u8]) -> String {
    map(hook, &[]);
    map(site, code);
    let (start, mut seen) = (site - BEFORE, [0; WATCHED_LEN]);
    seen.copy_from_slice(memory(start, WATCHED_LEN as u64));
    *RECORD.lock().unwrap() = Record {
        start,
        seen,
        is_live: task > 0,
        failing,
        steps: Vec::new(),
    };
    let returned = |result: &retour::Result<()>| {
        set_single_stepping(false);
        RECORD.lock().unwrap().steps.push(
            if result.is_ok() {
                r#""succeeds""#
            } else {
                r#""fails""#
            }
            .into(),
        );
    };
    let mut blocks = Vec::new();
    let mut patch = || {
        // SAFETY: both addresses are mapped, and no thread runs them.
        let detour = Box::leak(Box::new(unsafe { RawDetour::new(site as _, hook as _) }?));
        blocks.push(std::ptr::from_ref(detour.trampoline()) as u64);
        // SAFETY: as above.
        unsafe { detour.enable() }.map(|()| &*detour)
    };
    let first = patch();
    match first {
        Err(error) if task == 0 => return format!(r#"{{"refused":"{error}"}}"#),
        Err(error) => returned(&Err(error)),
        Ok(detour) => {
            returned(&Ok(()));
            match task {
                2 => returned(&patch().map(drop)),
                // SAFETY: as above.
                3 => returned(&unsafe { detour.disable() }),
                _ => {}
            }
        }
    }
    let mut record = RECORD.lock().unwrap();
    // A relay comes from the same page as its trampoline, just before it.
    let page = blocks
        .first()
        .zip(blocks.last())
        .map(|(first, last)| first / PAGE * PAGE..last + BLOCK_LEN);
    let allocated = page.map_or(String::new(), |page| {
        write_of(page.start, memory(page.start, page.end - page.start))
    });
    let original = blocks
        .first()
        .filter(|_| keeps_original == 1)
        .map_or("null".to_owned(), u64::to_string);
    let deed = match task {
        0 => format!(r#""writes":[{}]"#, whole_patch(site, record.change())),
        _ => format!(r#""steps":[{}]"#, record.steps.join(",")),
    };
    format!(r#"{{"answer":{{{deed},"allocated":[{allocated}],"original":{original}}}}}"#)
}

/// A jump's bytes count as written even where they happen to equal the old ones.
fn whole_patch(site: u64, change: Option<String>) -> String {
    if memory(site, 1) == [0xe9] {
        write_of(site, memory(site, 5))
    } else {
        change.unwrap_or_default()
    }
}

/// A request is six numbers, of which the last counts the bytes of code that follow.
pub fn serve(mut requests: impl Read, mut replies: impl Write) -> io::Result<()> {
    // SAFETY: the handler has the type that a signal's needs.
    unsafe {
        libc::signal(
            libc::SIGTRAP,
            after_instruction as extern "C" fn(c_int) as usize,
        )
    };
    loop {
        let mut words = [[0; 8]; 6];
        requests.read_exact(words.as_flattened_mut())?;
        let [numbers @ .., len] = words.map(u64::from_le_bytes);
        let (mut code, mut status) = (vec![0; len as usize], 0);
        requests.read_exact(&mut code)?;
        // retour never unmaps its memory, so each case gets a process.
        // SAFETY: this program has one thread, and the child leaves by `_exit`.
        unsafe {
            if libc::fork() == 0 {
                let reply =
                    std::panic::catch_unwind(|| answer(numbers, &code)).unwrap_or_else(|panic| {
                        let message = panic
                            .downcast_ref::<String>()
                            .map(String::as_str)
                            .or(panic.downcast_ref().copied());
                        format!(
                            r#"{{"crashed":{:?}}}"#,
                            format!("panic: {}", message.unwrap_or_default())
                        )
                    });
                libc::_exit(
                    writeln!(replies, "{reply}")
                        .and_then(|()| replies.flush())
                        .is_err()
                        .into(),
                );
            }
            libc::wait(&raw mut status);
        }
        if status != 0 {
            writeln!(
                replies,
                r#"{{"crashed":"it is killed by signal {}"}}"#,
                libc::WTERMSIG(status)
            )?;
        }
    }
}
