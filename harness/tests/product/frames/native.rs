//! `frames check --native`. What it shares with an emulated run is tested in `stacks`.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use understudy::frames::Program;

use super::stacks::broken;
use crate::compilers::{AARCH64, X86_64};
use crate::guest::Guest;
use crate::sandbox::{Sandbox, each, fixture, items, locations, text};

/// Requires that nothing is found but code of the C library that no table covers, as in its `clone3`.
#[track_caller]
fn assert_only_gaps_in_libraries(run: &Value) {
    assert_eq!(run["complete"], true, "{}", run["incomplete"]);
    assert!(run["warnings"].is_null(), "{}", run["warnings"]);
    assert!(
        each(run, "rule")
            .iter()
            .all(|rule| *rule == "no-unwind-info"),
        "{}",
        broken(run)
    );
}

fn native(sandbox: &Sandbox, arguments: &[&str]) -> (Value, String) {
    let shown = sandbox.run(
        &[
            &["frames", "check", "--native", "--format", "json"],
            arguments,
        ]
        .concat(),
    );
    let mut result: Value = serde_json::from_str(&shown.stdout).expect(&shown.stderr);
    (result["runs"][0].take(), shown.stderr)
}

#[test]
fn every_thread_child_and_handler_is_checked() {
    let sandbox = Sandbox::new();
    let mut expected = BTreeSet::from([
        "after_exec+0x1",
        "after_long_jump+0x1",
        "from_jit+0x1",
        "in_child+0x1",
        "in_handler+0x1",
        "in_thread+0x1",
        "in_vfork_child+0x1",
    ]);
    if std::is_x86_feature_detected!("avx2") {
        expected.insert("with_avx+0x5");
    }
    for linking in ["-pie", "-static"] {
        let program = sandbox.build(
            "everywhere",
            &format!("{X86_64} -O2 -pthread {linking} everywhere.c"),
        );
        let (run, printed) = native(&sandbox, &[&program]);
        assert_eq!(printed, "80000 5 7\n");
        assert_eq!(run["complete"], true);
        for rule in ["wrong-return-address", "wrong-stack-pointer"] {
            assert_eq!(
                BTreeSet::from_iter(locations(&run, rule)),
                expected,
                "{linking}"
            );
        }
        assert!(locations(&run, "wrong-saved-register").is_empty());
        assert!(run["skipped"]["the code comes from no file"].is_u64());
        std::fs::remove_file(sandbox.path("written")).unwrap();
        sandbox.frames(0, &[&program, "--native", "--module", "[vdso]"]);
    }
}

#[test]
fn cold_paths_of_hot_functions_are_checked_however_late() {
    let sandbox = Sandbox::new();
    let program = sandbox.build("late", &format!("{X86_64} -O1 late.c"));
    let (emulated, _) = sandbox.frames(1, &[&program, "--module", "late", "--", "2"]);
    let functions = BTreeSet::from_iter(each(&emulated, "cause"));
    assert_eq!(
        Vec::from_iter(functions),
        [
            "always_wrong",
            "at_target",
            "by_branch",
            "by_pointer",
            "by_table"
        ]
    );
    let (run, _) = native(&sandbox, &[&program, "--module", "late", "--", "10000000"]);
    assert_eq!(broken(&run), broken(&emulated));
    assert!(
        run["cases"].as_u64() < Some(2000),
        "hot code runs free: {}",
        run["cases"]
    );
}

#[test]
fn data_among_code_gets_no_breakpoint() {
    let sandbox = Sandbox::new();
    for linking in ["-pie", "-no-pie"] {
        let program = sandbox.build("data", &format!("{X86_64} -O1 {linking} data_in_code.c"));
        let (run, _) = native(&sandbox, &[&program]);
        assert_eq!(run["complete"], true);
        assert!(run["warnings"].is_null(), "{}", run["warnings"]);
    }
}

#[test]
fn a_copy_of_code_with_a_breakpoint_still_runs() {
    let sandbox = Sandbox::new();
    let program = sandbox.build("copies", &format!("{X86_64} -O1 copies.c"));
    let (run, _) = sandbox.frames(0, &[&program, "--native"]);
    assert!(run["warnings"].is_null(), "{}", run["warnings"]);
}

#[test]
fn a_program_may_trap_at_each_of_its_own_instructions() {
    let sandbox = Sandbox::new();
    let program = sandbox.build(
        "step",
        &format!("{X86_64} -O1 -mno-red-zone step_and_unwind.c"),
    );
    let (run, printed) = native(&sandbox, &[&program]);
    assert_eq!(run["complete"], true);
    assert_eq!(printed, sandbox.tool(&program, &[]).stdout);
}

#[test]
fn ordinary_programs_run_to_their_end_with_no_false_finding() {
    let sandbox = Sandbox::new();
    let pipeline = "seq 3 | sort -r | gzip | gzip -d; trap 'echo trapped' USR1; kill -USR1 $$";
    let (run, printed) = native(&sandbox, &["/bin/sh", "--", "-c", pipeline]);
    assert_eq!(printed, "3\n2\n1\ntrapped\n");
    assert_only_gaps_in_libraries(&run);
    for sources in [
        "c++ -O2 throws.cc",
        "cc -O2 shapes.c",
        "cc -O0 -static -s shapes.c",
    ] {
        assert_only_gaps_in_libraries(&native(&sandbox, &[&sandbox.build("program", sources)]).0);
    }
    sandbox.write(
        "tests.rs",
        "#[test] #[should_panic] fn panics() { std::thread::spawn(|| panic!()).join().unwrap() }",
    );
    sandbox.tool("rustc", &["--test", "tests.rs"]).exits(0);
    let (run, printed) = native(&sandbox, &["tests"]);
    assert!(printed.contains("1 passed"), "{printed}");
    assert_only_gaps_in_libraries(&run);
}

/// Go's assembler cannot describe a change of stacks, a signal frame or the bottom of a stack.
#[test]
fn go_is_wrong_only_where_its_runtime_changes_stacks() {
    let sandbox = Sandbox::new();
    sandbox.compile_go("frames/goroutines.go", "goroutines");
    let (emulated, printed) = sandbox.frames(1, &["goroutines"]);
    assert_eq!(printed, "16000\n");
    let (run, printed) = native(&sandbox, &["goroutines"]);
    assert_eq!(
        (printed.as_str(), &run["complete"]),
        ("16000\n", &json!(true))
    );
    let assembly = [
        "_rt0_amd64",
        "runtime.clone",
        "runtime.mcall",
        "runtime.morestack",
        "runtime.nanotime1",
        "runtime.rt0_go",
        "runtime.sigreturn",
        "runtime.systemstack",
        "time.now",
    ];
    for finding in [&run, &emulated]
        .into_iter()
        .flat_map(|run| items(&run["findings"]))
    {
        let function = text(&finding["cause"]);
        assert!(
            assembly.iter().any(|name| function.starts_with(name)),
            "{finding}"
        );
        assert_ne!(finding["rule"], "wrong-saved-register");
    }
}

#[test]
fn a_test_binary_of_go_runs_to_its_end() {
    let sandbox = Sandbox::new();
    let [code, test] = ["frames/goroutines.go", "frames/goroutines_test.go"].map(fixture);
    sandbox.go(&["test", "-c", "-vet=off", "-o", "tests", &code, &test]);
    for more in [&[][..], &["--native"]] {
        let (run, printed) =
            sandbox.frames(0, &[&["tests", "--function", "*.descend"], more].concat());
        assert_eq!(printed, "PASS\n");
        assert!(run["judged"].as_u64() > Some(50), "{run}");
    }
}

#[test]
fn breakpoints_leave_a_program_its_cores_and_its_handler() {
    let sandbox = Sandbox::new();
    let program = sandbox.build("program", &format!("{X86_64} -O1 undisturbed.c"));
    let cores = rustix::thread::sched_getaffinity(None)
        .unwrap()
        .count()
        .to_string();
    sandbox.tool(&program, &[&cores]).exits(0);
    let (run, _) = sandbox.frames(
        0,
        &[&program, "--native", "--module", "program", "--", &cores],
    );
    assert!(run["warnings"].is_null(), "{}", run["warnings"]);
}

#[test]
fn a_part_whose_function_is_not_followed_is_not_called_the_bottom_of_a_stack() {
    let sandbox = Sandbox::new();
    let source =
        ".globl f; f: .cfi_startproc; push $0x10; .cfi_def_cfa_offset 16; jmp part; .cfi_endproc
        .type part, @function; part: .cfi_startproc; pop %rax; ret; .cfi_endproc
        .section .note.GNU-stack, \"\", @progbits\n";
    let program = sandbox.build_with("program", &format!("{X86_64} call_f.c"), "f.s", source);
    let (run, _) = sandbox.frames(1, &[&program, "--native", "--function", "part"]);
    assert_eq!(broken(&run), json!({"wrong-return-address": "part+0x0"}));
    assert_eq!(
        each(&run, "summary"),
        ["cfi gives `part` a caller that it does not have"]
    );
}

#[test]
fn a_saved_case_replays_natively_until_it_is_fixed() {
    let sandbox = Sandbox::new();
    let program = sandbox.build("fiber", &format!("{X86_64} -O1 fiber_entry.c"));
    let (run, _) = sandbox.frames(1, &[&program, "--native"]);
    assert_eq!(run["findings"][0]["case"]["run"]["native"], true);
    sandbox.run(&["replay", "understudy-findings"]).exits(1);
    let report = Program::new(&program)
        .native()
        .module("fiber")
        .run()
        .unwrap();
    assert_eq!(report.runs[0].findings[0].locations, ["fiber_entry+0x0"]);
    sandbox.build("fiber", &format!("{X86_64} -O1 -DFIXED fiber_entry.c"));
    sandbox.run(&["replay", "understudy-findings"]).exits(0);
}

#[test]
fn what_goes_wrong_is_named() {
    let sandbox = Sandbox::new();
    let build = |body: &str| {
        let source = format!("int main(void) {{ {body} }}");
        sandbox.build_with("program", &format!("{X86_64} -w"), "main.c", &source)
    };
    let (run, _) = sandbox.frames(3, &[&build("return *(volatile int *)8;"), "--native"]);
    assert!(
        text(&run["incomplete"][0]).contains("ended by signal 11, at main+"),
        "{run}"
    );
    let (run, _) = sandbox.frames(0, &[&build("if (!fork()) pause(); return 4;"), "--native"]);
    assert_eq!(
        run["warnings"],
        json!([
            "the processes that outlived the program's first were killed",
            "the program exited with status 4"
        ])
    );
    let patches = "mprotect((long)main & -4096, 4096, 7); return *(unsigned char *)main == 0xcc;";
    let (run, _) = sandbox.frames(0, &[&build(patches), "--native"]);
    assert!(
        matches!(items(&run["warnings"]), [one] if text(one).contains("writable")),
        "{run}"
    );

    let program = build(r#"__asm__("vzeroupper");"#);
    let (run, _) = sandbox.frames(3, &[&program]);
    assert!(text(&run["incomplete"][0]).contains("--native"), "{run}");

    let foreign = sandbox.build("foreign", &format!("{AARCH64} -static shapes.c"));
    sandbox.write("copy", std::fs::read(&program).unwrap());
    let library = sandbox.build("library", &format!("{X86_64} -shared -fPIC call_f.c"));
    sandbox.write("script", "#!/bin/sh\n");
    for (arguments, cause) in [
        (&[foreign.as_str()][..], "--native runs x86-64 programs"),
        (&["script"], "not an ELF file"),
        (&[&library], "a library with no entry point"),
        (&["copy"], "cannot be executed: Permission denied"),
        (
            &[&program, "--subject", "framehop"],
            "only the subject `cfi`",
        ),
        (&[&program, "--budget", "5"], "cannot be used with"),
    ] {
        sandbox.refuses(
            &[&["frames", "check", "--native"], arguments].concat(),
            cause,
        );
    }
}

/// This is tried in a guest, and never on the host.
#[test]
fn the_real_cgroups_cannot_be_changed() {
    let guest = Guest::new();
    guest.add_file(&fixture("cgroup/attempts.sh"));
    guest.add_file(&fixture("frames/guard.sh"));
    guest.compile("intruder");
    assert_eq!(
        Vec::from_iter(guest.run("sh /job/guard.sh").lines()),
        [
            "root, namespaces: unchanged: tried",
            "user, namespaces: unchanged: tried",
            "descriptor: unchanged: descriptor 8 is open on the real cgroup hierarchy",
            "root, no namespaces: unchanged: tried",
            "user, no namespaces: unchanged: tried",
            "user, unguarded: CHANGED",
        ]
    );
}
