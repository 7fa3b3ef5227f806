//! Files that are no programs, and programs that do not end well.

use std::fs;

use object::{Object, ObjectSection};

use crate::compilers::{AARCH64, ARM, X86_64};
use crate::sandbox::{Sandbox, items, locations, text};

fn damage(program: &str, section: &str, offset: usize, bytes: &[u8]) -> Vec<u8> {
    let mut data = fs::read(program).unwrap();
    let start = object::File::parse(&*data)
        .unwrap()
        .section_by_name(section)
        .unwrap()
        .file_range()
        .unwrap()
        .0;
    data[start as usize + offset..][..bytes.len()].copy_from_slice(bytes);
    data
}

#[test]
fn a_file_that_cannot_be_checked_gets_a_clear_message() {
    let sandbox = Sandbox::new();
    let program = sandbox.assembly("cfi_good", "-static");
    let good = fs::read(&program).unwrap();
    let for_riscv = [&good[..18], &[243, 0], &good[20..]].concat();
    for (bytes, cause) in [
        (&b"#!/bin/sh\n"[..], "not an ELF file"),
        (&[], "the file is empty"),
        (&good[..30], "cut short"),
        (&good[..5000], "cut short"),
        (&good[..good.len() - 100], "cut short"),
        (&for_riscv, "another CPU: 64-bit little-endian RISC-V"),
    ] {
        sandbox.refuses(&["frames", "check", sandbox.write("file", bytes)], cause);
    }
    sandbox.refuses(&["frames", "check", "."], "not a regular file");
    sandbox.refuses(&["frames", "check", "absent"], "absent: No such file");
    sandbox.refuses(
        &["frames", "check", &program, "--sysroot", "absent"],
        "the sysroot: absent",
    );
    sandbox.refuses(
        &["frames", "check", &program, "--function", "nope"],
        "a function `nope`",
    );
    sandbox.refuses(
        &[
            "frames",
            "check",
            &sandbox.build("f.o", &format!("{AARCH64} -c cfi_good.S")),
        ],
        "link it",
    );

    let library = sandbox.build("libf.so", &format!("{AARCH64} -shared cfi_good.S"));
    sandbox.refuses(
        &["frames", "check", &library],
        "a library with no entry point",
    );
    let folder = sandbox.path("").display().to_string();
    let user = sandbox.build("user", &format!("{AARCH64} cfi_main.c -L{folder} -lf"));
    sandbox.refuses(
        &["frames", "check", &user, "--sysroot", "."],
        "its loader /lib/ld-linux-aarch64.so.1 is not under",
    );
    let arguments = [
        "frames",
        "check",
        &user,
        "--sysroot",
        "/usr/aarch64-linux-gnu",
        "--function",
        "f",
    ];
    sandbox.refuses(
        &arguments,
        "could not start it: ./user: error while loading shared libraries: libf.so",
    );
    sandbox
        .run(&[&arguments[..], &["--env", "LD_LIBRARY_PATH=."]].concat())
        .exits(0);
}

#[test]
fn a_damaged_entry_is_a_finding_about_its_function_alone() {
    let sandbox = Sandbox::new();
    let source =
        ".globl g; .type g, @function; g: .cfi_startproc; push %rax; pop %rax; ret; .cfi_endproc
        .globl f; .type f, @function; f: .cfi_startproc; .cfi_escape 0x3f; jmp g; .cfi_endproc\n";
    let program = sandbox.build_with("program", &format!("{X86_64} call_f.c"), "f.s", source);
    for more in [&[][..], &["--native"]] {
        let (run, _) = sandbox.frames(1, &[&[program.as_str()], more].concat());
        assert_eq!(locations(&run, "corrupt-unwind-info"), ["f+0x0"]);
        assert_eq!(locations(&run, "wrong-stack-pointer"), ["g+0x1"]);
    }

    let arm = sandbox.build("arm", &format!("{ARM} -static shapes.c"));
    let damaged = damage(&arm, ".ARM.exidx", 4, &[0xb0, 0xb0, 0x9d, 0x80]);
    let (run, _) = sandbox.frames(1, &[sandbox.write("damaged", damaged)]);
    assert!(locations(&run, "corrupt-unwind-info").contains(&"_start+0x0"));
}

#[test]
fn no_damage_to_the_headers_or_the_tables_causes_a_panic() {
    let sandbox = Sandbox::new();
    let mut random = fastrand::Rng::with_seed(1);
    for compiler in [AARCH64, ARM] {
        let options = "-O1 -g -funwind-tables -static -ffreestanding -nostdlib shapes.c -Wl,--unresolved-symbols=ignore-all,-z,max-page-size=4096";
        let good = fs::read(sandbox.build("good", &format!("{compiler} {options}"))).unwrap();
        for round in 0..60 {
            let mut bad = good.clone();
            let len = if round % 2 == 0 { 300 } else { bad.len() };
            (0..len / 100).for_each(|_| bad[random.usize(..len)] = random.u8(..));
            let finished = sandbox.run(&[
                "frames",
                "check",
                sandbox.write("bad", bad),
                "--budget",
                "20000",
            ]);
            assert!(
                finished.status <= 3,
                "{compiler}, round {round}: {}",
                finished.stderr
            );
        }
    }
}

#[test]
fn a_stripped_program_has_addresses_for_names() {
    let sandbox = Sandbox::new();
    let (run, _) = sandbox.frames(1, &[&sandbox.assembly("cfi_late_offset", "-static -s")]);
    let function = text(&run["findings"][0]["cause"]);
    let start = u64::from_str_radix(&function[2..], 16).unwrap();
    assert_eq!(
        locations(&run, "wrong-stack-pointer"),
        [4, 8, 12].map(|offset| format!("{:#x}", start + offset))
    );
    sandbox
        .run(&["replay", text(&run["findings"][0]["replay"])])
        .exits(1);
}

#[test]
fn what_cannot_be_run_to_its_end_is_incomplete_and_named() {
    let sandbox = Sandbox::new();
    let headers =
        "#include <signal.h>\n#include <stdlib.h>\n#include <unistd.h>\nvoid unused(int n) {}\n";
    for (compiler, body, more, reason) in [
        (
            ARM,
            "for (;;) getpid();",
            &["--budget", "50000"][..],
            "after its budget of 50000 instructions",
        ),
        (AARCH64, "return fork();", &[], "the system call `clone`"),
        (
            X86_64,
            "return pause();",
            &[],
            "could wake one of its threads",
        ),
        (
            X86_64,
            r#"__asm__("vzeroupper");"#,
            &[],
            "an AVX instruction, which the program needs at main+",
        ),
        (AARCH64, r#"__asm__("udf #7");"#, &[], "`udf #7`"),
        (
            AARCH64,
            "return *(volatile int *)0x5008;",
            &[],
            "cannot use the page at 0x5000",
        ),
        (
            X86_64,
            "return main();",
            &[],
            "overflowed its stack at main+",
        ),
        (ARM, "abort();", &[], "ended itself with signal 6"),
        (
            X86_64,
            "",
            &["--function", "memcpy"],
            "`memcpy` is an indirect function",
        ),
        (X86_64, "", &["--function", "unused"], "`unused` never ran"),
    ] {
        let source =
            sandbox.path(sandbox.write("main.c", format!("{headers}int main(void) {{ {body} }}")));
        let program = sandbox.build(
            "program",
            &format!("{compiler} -w -static {}", source.display()),
        );
        let (run, _) = sandbox.frames(3, &[&[program.as_str()], more].concat());
        assert!(
            items(&run["incomplete"])
                .iter()
                .any(|one| text(one).contains(reason)),
            "{body}: {}",
            run["incomplete"]
        );
    }
}
