//! Subject `cfi` on real programs.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use serde_json::{Value, json};
use understudy::internal::{DebianSuite, Workshop};

use crate::compilers::{AARCH64, ARM, X86_64};
use crate::sandbox::{Sandbox, disassemble, each, fixture, items, locations, text};

const AARCH64_ROOT: &str = "/usr/aarch64-linux-gnu";
const ARM_ROOT: &str = "/usr/arm-linux-gnueabihf";

fn everywhere(run: &Value) -> BTreeSet<&str> {
    items(&run["findings"])
        .iter()
        .flat_map(|finding| items(&finding["locations"]))
        .map(text)
        .collect()
}

/// The place in a function behind the first instruction that starts so.
fn place_after(objdump: &str, program: &str, function: &str, start: &str) -> String {
    let code = disassemble(objdump, &[&format!("--disassemble={function}"), program]);
    let mut rest = code.iter().skip_while(|(_, one)| !one.starts_with(start));
    let offset = rest.nth(1).unwrap().0 - code.keys().next().unwrap();
    format!("{function}+{offset:#x}")
}

#[test]
fn the_assembly_files_give_exactly_the_expected_offsets() {
    let sandbox = Sandbox::new();
    let expected: BTreeMap<String, Vec<u64>> =
        serde_json::from_slice(&fs::read(fixture("frames/expected.json")).unwrap()).unwrap();
    for (name, offsets) in &expected {
        let expected = BTreeSet::from_iter(offsets.iter().map(|offset| format!("f+{offset:#x}")));
        for (options, more) in [
            ("-static", &[][..]),
            ("-static-pie", &[]),
            ("-pie -Wl,-z,now", &["--function", "f"]),
        ] {
            let program = sandbox.assembly(name, options);
            let (run, _) = sandbox.frames(
                (!offsets.is_empty()).into(),
                &[&[&program, "--sysroot", AARCH64_ROOT], more].concat(),
            );
            assert_eq!(
                everywhere(&run),
                expected.iter().map(String::as_str).collect(),
                "{name} {options}"
            );
            assert_eq!(run["complete"], true);
        }
    }
}

#[test]
fn a_finding_shows_why_and_replays_until_it_is_fixed() {
    let sandbox = Sandbox::new();
    let program = sandbox.assembly("cfi_late_offset", "-g -static");
    let shown = sandbox
        .run(&["frames", "check", &program, "--function", "f"])
        .exits(1)
        .stdout;
    let objdump = "aarch64-linux-gnu-objdump";
    let in_libc = place_after(objdump, &program, "__libc_start_call_main", "blr");
    let in_main = place_after(objdump, &program, "main", "bl\t");
    let callers = format!("frame 2      {in_libc}  {in_main}");
    for part in [
        "cfi_late_offset.S:13: mov     x29, sp",
        "f+0x4   mov x29, sp",
        "the rule in .eh_frame: CFA = sp+0, pc in x30",
        callers.as_str(),
        "exact: 77.7% of 27 instructions; prologue 25%, body 100%, epilogue 100%",
        "reached: 100% of 80 bytes; f 100%",
    ] {
        assert!(shown.contains(part), "{part:?} in\n{shown}");
    }
    sandbox
        .run(&[
            "frames",
            "check",
            &program,
            "--format",
            "json",
            "--output",
            "base.json",
        ])
        .exits(1);
    sandbox.frames(0, &[&program, "--baseline", "base.json"]);
    sandbox.frames(
        1,
        &[
            &sandbox.assembly("cfi_no_epilogue", "-static"),
            "--baseline",
            "base.json",
        ],
    );

    sandbox.run(&["replay", "understudy-findings"]).exits(1);
    for name in ["cfi_late_offset", "cfi_no_epilogue"] {
        fs::copy(sandbox.assembly("cfi_good", "-static"), sandbox.path(name)).unwrap();
    }
    sandbox.run(&["replay", "understudy-findings"]).exits(0);
}

#[test]
fn ordinary_programs_run_and_give_no_false_finding() {
    let sandbox = Sandbox::new();
    for (compiler, root) in [
        (AARCH64, AARCH64_ROOT),
        (ARM, ARM_ROOT),
        (&format!("{ARM} -marm"), ARM_ROOT),
        (X86_64, "/"),
    ] {
        for linking in ["-static", "-static -s", "-pie", "-no-pie -s"] {
            let program = sandbox.build(
                "ordinary",
                &format!("{compiler} -O2 -funwind-tables {linking} ordinary.c -lm"),
            );
            // Lazy binding on AArch64 has a wrong table, which the next test is about.
            let has_dwarf = !compiler.starts_with(ARM);
            let (run, printed) = sandbox.frames(
                has_dwarf.into(),
                &[
                    &program,
                    "--sysroot",
                    root,
                    "--env",
                    "WORD=b",
                    "--env",
                    "LD_BIND_NOW=1",
                    "--",
                    "a",
                ],
            );
            assert_eq!(
                printed, "a b 3 0.909 3600\nturn 0\nturn 1\n",
                "{compiler} {linking}"
            );
            assert!(
                run["cases"].as_u64() > Some(20) && run["warnings"].is_null(),
                "{run}"
            );
            assert!(!sandbox.path("written").exists());
            // glibc's own tables are wrong in `swapcontext`, and in the code that a context returns to.
            let functions = BTreeSet::from_iter(each(&run, "cause"));
            let is_of_contexts = |name: &&str| name.ends_with("context") || name.contains("0x");
            assert!(
                functions.len() <= 2 && functions.iter().all(is_of_contexts),
                "{compiler} {linking}: {functions:?}"
            );
        }
    }
    let (run, _) = sandbox.frames(0, &[&sandbox.build("throws", "c++ -O2 throws.cc")]);
    assert!(run["skipped"]["`_Unwind_Resume` leaves without returning, as longjmp does"].is_u64());
}

/// gdb unwinds wrongly at each of these too.
#[test]
fn the_toolchains_own_wrong_tables_are_found() {
    let sandbox = Sandbox::new();
    let (run, _) = sandbox.frames(
        1,
        &[
            &sandbox.assembly("cfi_good", "-Wl,-z,lazy"),
            "--sysroot",
            AARCH64_ROOT,
        ],
    );
    assert_eq!(each(&run, "rule"), ["wrong-stack-pointer"]);
    assert!(
        everywhere(&run)
            .iter()
            .all(|place| place.starts_with("ld-linux-aarch64.so.1+0x"))
    );

    // gcc frees a large frame in two steps, and its table is wrong between them.
    let arm = sandbox.build("arm", &format!("{ARM} -O2 -g -static shapes.c"));
    let objdump = "arm-linux-gnueabihf-objdump";
    let between = place_after(objdump, &arm, "large_frame", "add.w\tsp");
    let run = sandbox.frames(1, &[&arm]).0;
    assert_eq!(Vec::from_iter(everywhere(&run)), [between.as_str()]);

    let clang = "clang --target=aarch64-linux-gnu -O2 -static shapes.c";
    sandbox.frames(0, &[&sandbox.build("clang", clang)]);
    let (run, _) = sandbox.frames(
        1,
        &[&sandbox.build(
            "clang",
            &format!("{clang} -fno-asynchronous-unwind-tables -funwind-tables"),
        )],
    );
    assert!(locations(&run, "wrong-stack-pointer").contains(&"varargs+0x4"));
}

#[test]
fn libgcrypt_has_wrong_tables() {
    let packages = ["libgcrypt20-dev:arm64", "libgpg-error-dev:arm64"];
    let root = Workshop::enter(None)
        .unwrap()
        .debian_packages(DebianSuite::Bookworm, &packages)
        .unwrap()
        .root;
    let (sandbox, libraries) = (Sandbox::new(), root.join("usr/lib/aarch64-linux-gnu"));
    let program = sandbox.build(
        "gcrypt",
        &format!(
            "{AARCH64} -O1 -static gcrypt.c -L{} -lgcrypt -lgpg-error",
            libraries.display()
        ),
    );
    let (run, _) = sandbox.frames(1, &[&program]);
    // A scan comes to the places without running anything.
    let mut scan = vec!["frames", "scan", program.as_str()];
    for (function, count_min) in [
        ("_gcry_chacha20_poly1305_aarch64_blocks4", 400),
        ("_gcry_sm3_transform_aarch64", 2000),
    ] {
        let mut places = everywhere(&run);
        places.retain(|place| place.starts_with(function));
        assert!(places.len() > count_min, "{function}: {}", places.len());
        scan.extend(["--function", function]);
    }
    let scanned = sandbox.json(1, &scan);
    assert_eq!(everywhere(&run), everywhere(&scanned["runs"][0]));
}

/// Builds `f`, which a `main` calls, and returns the places at which each rule is broken.
fn broken(compiler: &str, body: &str) -> Value {
    let sandbox = Sandbox::new();
    sandbox.write(
        "main.c",
        "void f(void); void g(void) {} int main(void) { f(); return 0; }",
    );
    let source = format!(
        ".globl f\n.type f, %function\n{}\n.section .note.GNU-stack, \"\", %progbits\n",
        body.replace("; ", "\n")
    );
    let files = [
        sandbox.path("main.c"),
        sandbox.path(sandbox.write("f.S", source)),
    ];
    let program = sandbox.build(
        "program",
        &format!(
            "{compiler} -static {} {}",
            files[0].display(),
            files[1].display()
        ),
    );
    let result: Value = serde_json::from_str(
        &sandbox
            .run(&[
                "frames",
                "check",
                &program,
                "--function",
                "f",
                "--format",
                "json",
            ])
            .stdout,
    )
    .unwrap();
    let run = &result["runs"][0];
    assert_eq!(run["complete"], true);
    Value::from_iter(
        each(run, "rule")
            .into_iter()
            .map(|rule| (rule, locations(run, rule).join(" "))),
    )
}

#[test]
fn each_rule_about_tables_can_fire_alone() {
    let described = |compiler, body: &str| {
        broken(
            compiler,
            &format!("f:; .cfi_startproc; {body}; .cfi_endproc"),
        )
    };
    assert_eq!(
        broken(X86_64, "f:; nop; ret"),
        json!({"no-unwind-info": "f+0x0 f+0x1"})
    );
    assert_eq!(
        described(X86_64, "mov %rbx, %rax; not %rbx; mov %rax, %rbx; ret"),
        json!({"wrong-saved-register": "f+0x6"})
    );
    assert_eq!(
        described(
            X86_64,
            "mov %rbx, %rax; .cfi_register rbx, rax; not %rbx; mov %rax, %rbx; ret"
        ),
        json!({})
    );
    assert_eq!(
        described(AARCH64, "sub sp, sp, #16; add sp, sp, #16; ret"),
        json!({"wrong-stack-pointer": "f+0x4"})
    );
    assert_eq!(
        described(AARCH64, "fmov x0, d9; fmov d9, xzr; fmov d9, x0; ret"),
        json!({"wrong-saved-register": "f+0x8"})
    );
    assert_eq!(
        described(AARCH64, "hint #25; hint #29; ret"),
        json!({"wrong-return-address": "f+0x4"})
    );
    assert_eq!(
        described(
            AARCH64,
            "hint #25; .cfi_negate_ra_state; yield; hint #29; .cfi_negate_ra_state; ret"
        ),
        json!({})
    );
    assert_eq!(
        described(
            AARCH64,
            ".cfi_return_column x15; mov x15, x30; mov x30, #0; ret x15"
        ),
        json!({"wrong-return-address": "f+0x0"})
    );
}

#[test]
fn exidx_is_judged_at_calls_only() {
    for state in [".arm", ".thumb_func"] {
        let function = |described: &str| {
            let body = "push {r4, lr}; vpush {d8}; mov.w r4, #1; vmov d8, r4, r4; bl g; vpop {d8}; pop {r4, pc}";
            let body = body
                .replace(
                    "push {r4",
                    if state == ".arm" {
                        "push {r4"
                    } else {
                        "push.w {r4"
                    },
                )
                .replace("mov.w", "movw");
            broken(
                ARM,
                &format!(".syntax unified; {state}; f:; .fnstart; {described}; {body}; .fnend"),
            )
        };
        assert_eq!(function(".save {r4, lr}; .vsave {d8}"), json!({}));
        assert_eq!(
            function(".save {r4, lr}; .pad #8"),
            json!({"wrong-saved-register": "f+0x10"})
        );
        assert_eq!(function(".save {r4, lr}")["wrong-return-address"], "f+0x10");
        assert!(function(".cantunwind")["no-unwind-info"].is_string());
    }
}

#[test]
fn a_jump_with_its_own_return_address_is_a_call() {
    let callee = |body: &str| {
        format!(
            ".cfi_endproc; .type f.callee, %function; f.callee:; .cfi_startproc; {body}; .cfi_endproc"
        )
    };
    let (push, pop) = (".cfi_adjust_cfa_offset 8", ".cfi_adjust_cfa_offset -8");
    let x86 = format!(
        "f:; .cfi_startproc; push $1f; {push}; jmp f.callee; 1:; {pop}; ret; {}",
        callee("nop; ret")
    );
    assert_eq!(broken(X86_64, &x86), json!({}));
    let wrong = callee("sub sp, sp, #16; add sp, sp, #16; ret");
    let arm = format!(
        "f:; .cfi_startproc; mov x9, x30; .cfi_register x30, x9; adr x30, 1f; b f.callee; 1:; ret x9; {wrong}"
    );
    assert_eq!(
        broken(AARCH64, &arm),
        json!({"wrong-stack-pointer": "f.callee+0x4"})
    );
}
