//! A hooking library's x86-64 jump, and the test that checks it: `cargo test --example patcher`.

use understudy::Reply;
use understudy::patch::{self, Abi, Case, Patch};

/// The code under test. Change `0x49, 0xbb` to `0x48, 0xb8` and `0x41, 0xff, 0xe3` to
/// `0xff, 0xe0`, which uses `rax`, to see a finding.
fn jump(hook: u64, cet: bool) -> Vec<u8> {
    let endbr64: &[u8] = if cet { &[0xf3, 0x0f, 0x1e, 0xfa] } else { &[] };
    [
        endbr64,
        &[0x49, 0xbb],
        &hook.to_le_bytes(),
        &[0x41, 0xff, 0xe3],
    ]
    .concat()
}

fn answer(case: &Case) -> Reply<Patch> {
    let bytes = jump(case.hook, case.context.cet);
    if case.abi != Abi::X86_64 {
        Reply::Skipped("it is for x86-64 only".into())
    } else if case
        .context
        .site_len
        .is_some_and(|len| len < bytes.len() as u64)
    {
        Reply::Refused("the function is too short".into())
    } else {
        Reply::Answer(Patch::new(case.site, bytes))
    }
}

#[test]
fn reaches_every_hook() {
    patch::subject("my-patcher", answer).check().assert_clean();
}

fn main() -> Result<(), understudy::Error> {
    print!("{}", patch::subject("my-patcher", answer).check().run()?);
    Ok(())
}
