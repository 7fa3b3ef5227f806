//! The crate detour, for x86-64, i386 or AArch64. Build it with `crate-type = ["cdylib"]`.

use std::cell::Cell;

use detour::RawDetour;

thread_local!(static LAST: Cell<Option<&'static RawDetour>> = const { Cell::new(None) });

#[unsafe(no_mangle)]
unsafe extern "C" fn understudy_hook(
    site: *const (),
    hook: *const (),
    original: Option<&mut *const ()>,
) -> i32 {
    // SAFETY: understudy passes two functions.
    let Ok(detour) = (unsafe { RawDetour::new(site, hook) }) else {
        return -1;
    };
    let detour = &*Box::leak(Box::new(detour));
    LAST.set(Some(detour));
    if let Some(original) = original {
        *original = detour.trampoline();
    }
    // SAFETY: nothing runs the function meanwhile.
    unsafe { detour.enable() }.map_or(-1, |()| 0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn understudy_unhook(_site: *const ()) -> i32 {
    // SAFETY: nothing runs the function meanwhile.
    let disabled = LAST.get().map(|detour| unsafe { detour.disable() });
    if let Some(Ok(())) = disabled { 0 } else { -1 }
}
