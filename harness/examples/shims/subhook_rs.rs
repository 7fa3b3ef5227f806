//! The crate subhook-rs, for x86-64, i386 or RISC-V. Build it with `crate-type = ["cdylib"]`.

#[cfg(target_arch = "riscv64")]
use subhook_rs::arch::riscv::subhook::{Hook, HookFlags};
#[cfg(not(target_arch = "riscv64"))]
use subhook_rs::arch::x86_fam::subhook::{Hook, HookFlags};

#[cfg(target_arch = "x86_64")]
const FLAGS: HookFlags = HookFlags::USE_64BIT_OFFSET;
#[cfg(not(target_arch = "x86_64"))]
const FLAGS: HookFlags = HookFlags::NONE;

#[unsafe(no_mangle)]
unsafe extern "C" fn understudy_hook(
    site: *mut u8,
    hook: *const u8,
    original: Option<&mut *const u8>,
) -> i32 {
    // SAFETY: understudy passes two functions.
    let Ok(subhook) = (unsafe { Hook::new(site, hook, FLAGS) }) else {
        return -1;
    };
    let subhook = Box::leak(Box::new(subhook));
    match (original, subhook.trampoline()) {
        (Some(original), Some(trampoline)) => *original = trampoline,
        (Some(_), None) => return -1,
        (None, _) => {}
    }
    subhook.install().map_or(-1, |()| 0)
}
