//! libFuzzer, guided by counters that we set, so that nothing has to be instrumented.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ffi::{CString, OsString, c_char, c_int};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use libfuzzer_sys as _;

/// Enough for the longest tape of any suite.
pub const INPUT_LEN_MAX: u64 = 4096;

/// libFuzzer clears this section before each input, and reads it afterwards.
#[used]
#[unsafe(link_section = "__libfuzzer_extra_counters")]
static COUNTERS: Counters = Counters([const { AtomicU8::new(0) }; 1 << 16]);

#[repr(align(64))]
struct Counters([AtomicU8; 1 << 16]);

type Target = Box<dyn FnMut(&[u8]) -> Vec<u16>>;

thread_local! {
    static TARGET: RefCell<Option<Target>> = const { RefCell::new(None) };
}

unsafe extern "C" {
    fn LLVMFuzzerRunDriver(
        count: *mut c_int,
        words: *mut *const *const c_char,
        test: extern "C" fn(*const u8, usize) -> c_int,
    ) -> c_int;
}

extern "C" fn test(data: *const u8, len: usize) -> c_int {
    let input = if len == 0 {
        &[]
    } else {
        // SAFETY: libFuzzer passes this many bytes, which stay as they are during the call.
        unsafe { std::slice::from_raw_parts(data, len) }
    };
    for feature in TARGET
        .with_borrow_mut(|target| target.as_mut().map(|target| target(input)))
        .unwrap_or_default()
    {
        COUNTERS.0[usize::from(feature)].store(1, Relaxed);
    }
    0
}

/// Ends a forked process, without the handlers of the one that it was forked from.
pub fn end_process() -> ! {
    // SAFETY: it takes no pointer.
    unsafe { libc::_exit(0) }
}

/// Feeds `target`, which gives each input's features, until it ends the process. Call it once in a process.
pub fn drive(corpus: &Path, seed: u32, target: impl FnMut(&[u8]) -> Vec<u16> + 'static) {
    TARGET.set(Some(Box::new(target)));
    // The engine watches for hangs and crashes, and memory is the subject's business.
    let options = format!(
        "understudy -seed={} -max_len={INPUT_LEN_MAX} -len_control=0 -verbosity=0 -timeout=0 -rss_limit_mb=0 \
         -report_slow_units=1000000000 -handle_segv=0 -handle_bus=0 -handle_abrt=0 -handle_ill=0 -handle_fpe=0 \
         -handle_xfsz=0",
        seed.max(1)
    );
    let words = options
        .split(' ')
        .map(OsString::from)
        .chain([Path::new(".").join(corpus).into()]);
    let words = Vec::from_iter(words.flat_map(|word| CString::new(word.into_vec())));
    let pointers = Vec::from_iter(
        words
            .iter()
            .map(|word| word.as_ptr())
            .chain([std::ptr::null()]),
    );
    let (mut count, mut list) = (words.len() as c_int, pointers.as_ptr());
    // SAFETY: the list has `count` strings, which outlive the call and which libFuzzer only reads.
    unsafe { LLVMFuzzerRunDriver(&mut count, &mut list, test) };
}
