//! Signal frames, the bottoms of stacks, and the bounds of each excuse. An x86-64 program must get the same verdict
//! emulated and natively.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::compilers::{AARCH64, ARM, X86_64};
use crate::sandbox::{Sandbox, each, items, locations, text};

/// The places at which each rule is broken in a program's own code.
pub fn broken(run: &Value) -> Value {
    let rules = each(run, "rule").into_iter();
    json!(BTreeMap::from_iter(
        rules.map(|rule| (rule, locations(run, rule).join(" ")))
    ))
}

/// Builds an x86-64 program, and returns what both kinds of run find in it, with the first finding's summary.
#[track_caller]
fn verdict(sources: &str) -> (Value, String) {
    let sandbox = Sandbox::new();
    let program = sandbox.build("program", &format!("{X86_64} -O1 {sources}"));
    let [emulated, native] = [&[][..], &["--native"]].map(|more| {
        let arguments = ["frames", "check", &program, "--module", "program"];
        let shown = sandbox.run(&[&arguments[..], more, &["--format", "json"]].concat());
        let run =
            serde_json::from_str::<Value>(&shown.stdout).expect(&shown.stderr)["runs"][0].take();
        assert_eq!(run["complete"], true, "{run}");
        let summary = items(&run["findings"])
            .first()
            .map_or("", |one| text(&one["summary"]));
        (broken(&run), summary.to_owned())
    });
    assert_eq!(emulated, native);
    native
}

#[test]
fn a_restorer_must_recover_the_interrupted_registers() {
    assert_eq!(verdict("-DFIXED signal_restorer.c").0, json!({}));
    assert_eq!(
        verdict("signal_restorer.c").0,
        json!({"no-unwind-info": "restorer+0x0 restorer+0x5"})
    );
    let sandbox = Sandbox::new();
    let source =
        std::fs::read_to_string(crate::sandbox::fixture("frames/signal_restorer.c")).unwrap();
    for (right, wrong, expected) in [
        ("AT(16, 168)", "AT(16, 160)", "resumes a wrong pc"),
        ("AT(3, 128)", "AT(3, 168)", "resumes a wrong rbx"),
        ("0x77,0xa0,1", "0x77,0xa8,1", "resumes a wrong sp"),
        ("CFI(\".cfi_signal_frame\")", "", "as a signal frame"),
        ("\"nop\\n.globl", "\".globl", "the byte before"),
    ] {
        // The handler would crash over such a table.
        let changed = source
            .replace(right, wrong)
            .replace("_Unwind_Backtrace(step, 0);", "");
        let path = sandbox.path(sandbox.write("changed.c", changed));
        let (found, summary) = verdict(&format!("-DFIXED {}", path.display()));
        assert!(summary.contains(expected), "{wrong}: {summary} {found}");
    }
}

#[test]
fn the_bottom_of_a_fiber_or_a_thread_must_stop_an_unwinder() {
    assert_eq!(verdict("-DFIXED fiber_entry.c").0, json!({}));
    let (found, summary) = verdict("fiber_entry.c");
    assert_eq!(found, json!({"wrong-return-address": "fiber_entry+0x0"}));
    assert_eq!(
        summary,
        "cfi gives a caller to `fiber_entry`, the bottom of its stack"
    );

    assert_eq!(verdict("-DFIXED bare_clone.c").0, json!({}));
    assert_eq!(
        verdict("bare_clone.c").0,
        json!({"wrong-return-address": "spawn+0x14 spawn+0x1e spawn+0x23"})
    );
}

#[test]
fn so_must_that_of_the_first_stack() {
    let sandbox = Sandbox::new();
    let exit = "mov $60, %eax; xor %edi, %edi; syscall";
    let all = "_start+0x0 _start+0x5 _start+0x7";
    for (body, expected) in [
        (
            format!(".cfi_startproc; .cfi_undefined rip; {exit}; .cfi_endproc"),
            json!({}),
        ),
        (
            format!(".cfi_startproc; {exit}; .cfi_endproc"),
            json!({"wrong-return-address": all}),
        ),
        (exit.to_owned(), json!({"no-unwind-info": all})),
    ] {
        let source = format!(".globl _start; .type _start, @function; _start: {body}\n");
        let path = sandbox.path(sandbox.write("start.s", source));
        assert_eq!(
            verdict(&format!("-nostdlib -static {}", path.display())).0,
            expected
        );
    }
}

#[test]
fn a_call_that_never_returns_excuses_nothing_else() {
    let places = "f+0x1 f+0x14 f+0x6 f+0x8 f+0xa";
    assert_eq!(
        verdict("call_f.c local_call.S").0,
        json!({"wrong-return-address": places, "wrong-stack-pointer": places})
    );
}

#[test]
fn a_long_jump_excuses_its_departure_alone_and_no_missing_table() {
    let sandbox = Sandbox::new();
    let with = |leaver: &str| {
        let source = format!(
            ".globl f; .type f, @function; f: .cfi_startproc; mov %rsp, %rdi; lea 1f(%rip), %rsi; call middle; 1: ret; .cfi_endproc
             .type middle, @function; middle: .cfi_startproc; call leaver; ud2; .cfi_endproc
             .type leaver, @function; leaver: {leaver}
             .section .note.GNU-stack, \"\", @progbits\n"
        );
        let path = sandbox.path(sandbox.write("f.s", source));
        verdict(&format!("call_f.c {}", path.display())).0
    };
    let leave = "mov %rdi, %rsp; jmp *%rsi";
    assert_eq!(
        with(&format!(".cfi_startproc; {leave}; .cfi_endproc")),
        json!({})
    );
    assert_eq!(
        with(&format!(
            ".cfi_startproc; push $1; pop %rax; {leave}; .cfi_endproc"
        )),
        json!({"wrong-return-address": "leaver+0x2", "wrong-stack-pointer": "leaver+0x2"})
    );
    assert_eq!(
        with(leave),
        json!({"no-unwind-info": "leaver+0x0 leaver+0x3"})
    );
}

#[test]
fn a_retpoline_is_right() {
    let options = "-mindirect-branch=thunk -fcf-protection=none -fno-plt";
    assert_eq!(verdict(&format!("{options} shapes.c")).0, json!({}));
}

#[test]
fn a_register_that_every_caller_has_saved_need_not_be_kept() {
    assert_eq!(verdict("call_f.c private_convention.S").0, json!({}));
    let (found, summary) = verdict("-DRESTORES call_f.c private_convention.S");
    assert_eq!(found, json!({"wrong-saved-register": "helper+0x6"}));
    assert_eq!(summary, "cfi gives the caller of `helper` a wrong r12");
    let (found, _) = verdict("-DUNSAVED call_f.c private_convention.S");
    assert!(
        text(&found["wrong-saved-register"]).contains("helper+0x3"),
        "{found}"
    );
}

#[test]
fn a_finding_names_every_register_that_its_function_loses() {
    let sandbox = Sandbox::new();
    let program = sandbox.build(
        "two",
        &format!("{AARCH64} -static call_f.c two_registers.S"),
    );
    let (run, _) = sandbox.frames(1, &[&program, "--function", "f"]);
    assert_eq!(
        each(&run, "summary"),
        ["cfi gives the caller of `f` a wrong d10, d11"]
    );
}

#[test]
fn a_return_address_in_a_vector_register_is_no_finding() {
    let sandbox = Sandbox::new();
    let source = ".globl f; f: .cfi_startproc; movq (%rsp), %xmm0; .cfi_register %rip, 17; nop; ret; .cfi_endproc
        .section .note.GNU-stack, \"\", @progbits\n";
    let path = sandbox.path(sandbox.write("f.s", source));
    assert_eq!(
        verdict(&format!("call_f.c {}", path.display())).0,
        json!({})
    );
}

#[test]
fn exidx_is_judged_at_a_call_that_sets_its_link_by_hand() {
    let sandbox = Sandbox::new();
    let source = ".arm; .globl f; .type f, %function
        f: .fnstart; .save {lr}; push {r4, lr}; adr r0, 1f; mov lr, pc; bx r0; pop {r4, pc}; .fnend; .size f, . - f
        1: bx lr\n";
    let program = sandbox.build_with("program", &format!("{ARM} -static call_f.c"), "f.s", source);
    let (run, _) = sandbox.frames(1, &[&program, "--function", "f"]);
    assert_eq!(locations(&run, "wrong-stack-pointer"), ["f+0xc"]);
}

#[test]
fn a_function_that_leads_to_the_end_of_its_thread_need_not_save_registers_for_exidx() {
    let sandbox = Sandbox::new();
    let source = "#include <pthread.h>
        #include <unistd.h>
        void *wait_a_while(void *unused) { sleep(1); return unused; }
        int main(void) { pthread_t other; pthread_create(&other, 0, wait_a_while, 0); pthread_exit(0); }";
    let program = sandbox.build_with(
        "program",
        &format!("{ARM} -funwind-tables"),
        "main.c",
        source,
    );
    sandbox.frames(0, &[&program, "--sysroot", "/usr/arm-linux-gnueabihf"]);
}

#[test]
fn stripped_assembly_is_split_where_calls_lead() {
    let sandbox = Sandbox::new();
    let source = ".globl f; f: call 1f; call 2f; ret; 1: nop; ret; 2: nop; nop; ret\n";
    let program = sandbox.build_with("bare", &format!("{X86_64} -s call_f.c"), "f.s", source);
    for more in [&[][..], &["--native"]] {
        let (run, _) = sandbox.frames(1, &[&[program.as_str()], more].concat());
        let findings = items(&run["findings"]);
        let lens = findings.iter().map(|one| items(&one["locations"]).len());
        assert_eq!(Vec::from_iter(lens), [3, 2, 3]);
        for finding in findings {
            assert_eq!(finding["cause"], finding["locations"][0]);
            sandbox.run(&["replay", text(&finding["replay"])]).exits(1);
        }
    }
}

#[test]
fn functions_and_modules_are_chosen_by_patterns_and_demangled_names() {
    let sandbox = Sandbox::new();
    let program = sandbox.build("throws", "c++ -O2 throws.cc");
    for more in [&[][..], &["--native"]] {
        let reached = |choice: &[&str]| {
            let (run, _) = sandbox.frames(0, &[&[program.as_str()], choice, more].concat());
            let shares = items(&run["measures"][1]["shares"]).iter();
            let mut names = Vec::from_iter(shares.map(|share| text(&share["of"]).to_owned()));
            names.sort();
            names
        };
        let parts = ["_ZL7descendi", "_ZL7descendi.cold"];
        assert_eq!(reached(&["--function", "descend"]), parts);
        assert_eq!(
            reached(&["--function", "desc*(int)", "--module", "thr?ws"]),
            parts
        );
        let unwinder = reached(&["--module", "libgcc_s"]);
        assert!(unwinder.contains(&"_Unwind_Resume".into()) && !unwinder.contains(&"main".into()));
        for (choice, cause) in [
            (
                &["--module", "libnone"][..],
                "no code of a module `libnone`",
            ),
            (
                &["--module", "libc", "--function", "descend"],
                "none of the chosen modules has",
            ),
        ] {
            sandbox.refuses(
                &[&["frames", "check", &program], choice, more].concat(),
                cause,
            );
        }
    }
}
