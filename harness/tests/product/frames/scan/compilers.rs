//! What compilers make under their less usual options.

use super::{decided_share, undecided, wrong_places};
use crate::compilers::{AARCH64, ARM};
use crate::sandbox::{Sandbox, each, items};

#[test]
fn instrumented_and_hardened_code_has_no_finding() {
    let sandbox = Sandbox::new();
    for (build, share_min) in [
        // These two put a function's type before it, in bytes that decode as instructions.
        ("clang -O2 -fsanitize=function".to_owned(), 1.0),
        ("clang -O2 -fsanitize=kcfi".to_owned(), 1.0),
        // It calls a stub at the end of its own function, and puts barriers where no path leads.
        (format!("{AARCH64} -O2 -mharden-sls=all"), 0.7),
        (format!("{ARM} -O2 -marm -mapcs-frame -funwind-tables"), 1.0),
    ] {
        let object = sandbox.build("file.o", &format!("{build} -c scan/control.c"));
        let result = sandbox.scan(&[&object]);
        let run = &result["runs"][0];
        assert_eq!(each(run, "summary"), [] as [&str; 0], "{build}");
        assert!(decided_share(run) >= share_min, "{build}: {result:#}");
    }
}

#[test]
fn a_function_signature_is_not_taken_for_code_whatever_its_bytes() {
    let sandbox = Sandbox::new();
    let function = ".globl f; .type f, @function; f: .cfi_startproc; ret; .cfi_endproc\n";
    // `dec %dl`, `add $0xc20c94c1, %eax` and `scasl`.
    let source = format!(".long 0xc105cafe, 0xafc20c94\n{function}");
    let object = sandbox.build_with("f.o", "cc -c", "f.s", &source);
    assert!(items(&sandbox.scan(&[&object])["runs"][0]["findings"]).is_empty());
}

#[test]
fn arm_code_is_read_wherever_it_lies_in_an_object() {
    let sandbox = Sandbox::new();
    let source = ".text; nop; .data; .byte 1
        .section .text.f, \"ax\"; .globl f; .type f, %function
        f: .cfi_startproc; sub sp, sp, #16; add sp, sp, #16; ret; .cfi_endproc\n";
    let object = sandbox.build_with("f.o", "clang --target=aarch64-linux-gnu -c", "f.s", source);
    let result = sandbox.scan(&[&object, "--function", "f"]);
    assert_eq!(Vec::from_iter(wrong_places(&result["runs"][0])), ["f+0x4"]);
    assert!(undecided(&result).is_empty());
}
