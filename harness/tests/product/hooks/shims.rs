//! `shim:PATH`, on a small library that is built for each CPU with one fault at a time.

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, each, fixture, items, repository, text};
use crate::shims::sysroot;

/// Each as clang and as Debian name it.
const TARGETS: [(&str, &str); 8] = [
    X86_64,
    I386,
    AARCH64,
    ARM,
    ("riscv64-linux-gnu", "riscv64"),
    ("powerpc-linux-gnu", "powerpc"),
    ("powerpc64-linux-gnu", "ppc64"),
    ("powerpc64le-linux-gnu", "ppc64el"),
];
pub const X86_64: (&str, &str) = ("x86_64-linux-gnu", "amd64");
pub const I386: (&str, &str) = ("i686-linux-gnu", "i386");
pub const AARCH64: (&str, &str) = ("aarch64-linux-gnu", "arm64");
pub const ARM: (&str, &str) = ("arm-linux-gnueabihf", "armhf");

/// Builds the library with some options, and returns it as a subject.
pub fn shim(
    sandbox: &Sandbox,
    (triple, debian): (&str, &str),
    name: &str,
    options: &[&str],
) -> String {
    let clear_cache = repository().join("harness/adapters/shim/clear_cache.c");
    let sources = [fixture("patch/shim.c"), clear_cache.display().to_string()];
    let arguments = [&sources[0], &sources[1], "-ffreestanding", "-o", name];
    sandbox.link_for(triple, &[&arguments, options].concat());
    let sysroot = sysroot(triple, &[&format!("libc6-{debian}-cross")]);
    format!("shim:{name},sysroot={sysroot}")
}

/// The rules and causes of a run, without their ABIs.
pub fn faults(run: &Value) -> Vec<String> {
    let pairs = each(run, "rule").into_iter().zip(each(run, "cause"));
    let fault =
        |(rule, cause): (&str, &str)| format!("{rule} {}", cause.rsplit(": ").next().unwrap());
    pairs.map(fault).collect()
}

fn faults_with(target: (&str, &str), options: &[&str]) -> Vec<String> {
    let sandbox = Sandbox::new();
    let subject = shim(&sandbox, target, "a.so", options);
    let result = sandbox.json(1, &["check", "--subject", &subject]);
    faults(&result["runs"][0])
}

/// Requires that a macro brings a fault which the library does not have without it.
#[track_caller]
fn assert_brings(target: (&str, &str), macro_option: &str, fault: &str) {
    let before = faults_with(target, &[]);
    assert!(
        !before.iter().any(|one| one == fault),
        "{target:?}: {before:?}"
    );
    let after = faults_with(target, &[macro_option]);
    assert!(
        after.iter().any(|one| one == fault),
        "{target:?}: {after:?}"
    );
}

#[test]
fn a_wrong_jump_is_found_on_every_cpu() {
    for target in TARGETS {
        assert_brings(target, "-DMISS=4", "wrong-target other-address");
    }
}

#[test]
fn a_missing_flush_is_found_on_every_cpu_that_needs_one() {
    for target in &TARGETS[2..] {
        assert_brings(*target, "-DSKIPS_FLUSH", "torn-patch stale-cache");
    }
}

#[test]
fn a_lock_of_any_kind_that_is_left_held_is_found() {
    assert_brings(AARCH64, "-DKEEPS_MUTEX", "not-restored lock-held");
    assert_brings(X86_64, "-DKEEPS_SPIN_LOCK", "not-restored lock-held");
}

#[test]
fn a_crash_is_a_finding_and_the_search_goes_on() {
    let sandbox = Sandbox::new();
    let check = |name, options| {
        let subject = shim(&sandbox, X86_64, name, options);
        sandbox.json(1, &["check", "--subject", &subject])["runs"][0].take()
    };
    let sound = check("a.so", &[]);
    let crashing = check("b.so", &["-DCRASHES"]);
    assert_eq!(crashing["cases"], sound["cases"]);
    let is_crash = |finding: &&Value| finding["rule"] == "crash";
    let crash = items(&crashing["findings"]).iter().find(is_crash).unwrap();
    assert!(crash["notes"].to_string().contains("b.so+0x"), "{crash}");
    sandbox.run(&["replay", text(&crash["replay"])]).exits(1);
}

#[test]
fn a_hang_is_a_finding_and_the_next_subject_is_checked() {
    let sandbox = Sandbox::new();
    let subject = shim(&sandbox, X86_64, "a.so", &["-DHANGS"]);
    let subjects = ["--subject", &subject, "--subject", "reference"];
    let result = sandbox.json(
        1,
        &[&["check", "patch", "--cases", "300"], &subjects[..]].concat(),
    );
    assert!(each(&result["runs"][0], "rule").contains(&"hang"));
    assert_eq!(result["runs"][1]["cases"], 300);
}

#[test]
fn a_shim_that_cannot_run_is_named_and_costs_only_its_own_run() {
    let sandbox = Sandbox::new();
    sandbox.write("empty.c", "int nothing;");
    sandbox.link_for(X86_64.0, &["empty.c", "-o", "libgone.so"]);
    let lacks_library = shim(&sandbox, X86_64, "needy.so", &["-L.", "-lgone"]);
    std::fs::rename(sandbox.path("libgone.so"), sandbox.path("empty.so")).unwrap();
    shim(&sandbox, AARCH64, "foreign.so", &[]);
    for (subject, cause) in [
        ("shim:empty.so", "`understudy_hook`"),
        ("shim:empty.c", "ELF"),
        (&lacks_library, "libgone.so"),
        ("shim:foreign.so,sysroot=.", "has no ld-linux-aarch64.so.1"),
    ] {
        let subjects = ["--subject", subject, "--subject", "reference"];
        let check = [&["check", "patch", "--cases", "300"], &subjects[..]].concat();
        let report = sandbox.run(&check).exits(3).stdout;
        assert!(report.contains(cause), "{report}");
        assert!(report.contains("patch reference: 300 cases"), "{report}");
    }
}

#[test]
fn a_library_for_another_cpu_is_not_scanned_with_a_shim() {
    let sandbox = Sandbox::new();
    let subject = shim(&sandbox, AARCH64, "a.so", &[]);
    shim(&sandbox, X86_64, "b.so", &[]);
    let scanned = sandbox.run(&["patch", "scan", "b.so", "--subject", &subject]);
    let report = scanned.exits(3).stdout;
    assert!(report.contains("it is built for AArch64"), "{report}");
}

#[test]
fn a_moved_branch_may_wrap_around_32_bits() {
    let sandbox = Sandbox::new();
    let subject = shim(&sandbox, I386, "a.so", &[]);
    let case = json!({
        "format": 1, "suite": "patch", "subject": "a", "spec": subject, "rule": "wrong-original", "summary": "",
        "case": {
            "name": "js", "abi": "i386-sysv", "site": "0xf1e41000", "hook": "0xf1e42000",
            // js +4; add ebx, 1; ret; add ebx, 2; ret
            "context": {"site_len": 10, "site_code": "780483c301c383c302c3", "keep_original": true},
        },
    });
    let result = sandbox.json(0, &["replay", sandbox.write("case.json", case.to_string())]);
    assert_eq!(result["runs"][0]["judged"], 1);
}
