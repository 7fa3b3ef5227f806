//! A run that has judged nothing, or too little, is incomplete.

use understudy::{Outcome, bitfield, patch};

use super::{always, incomplete_kinds};
use crate::compilers::{AARCH64, compile};
use crate::sandbox::{Sandbox, fixture, repository};

const LIBC: &str = "/lib/x86_64-linux-gnu/libc.so.6";

fn bitfields(sandbox: &Sandbox) -> String {
    let clang = understudy::internal::find_program("clang", "clang-19").unwrap();
    let options = [
        "-target",
        "bpf",
        "-g",
        "-c",
        "-o",
        "fields.o",
        sandbox.write("fields.c", "struct s { int a : 3; } s;"),
    ];
    sandbox.tool(clang.to_str().unwrap(), &options).exits(0);
    sandbox.path("fields.o").display().to_string()
}

#[test]
fn a_subject_that_skips_every_case_has_passed_no_command() {
    let sandbox = Sandbox::new();
    let skipper = always(r#"{"skipped": "not today"}"#);
    let object = bitfields(&sandbox);
    let program = compile(
        &format!("{AARCH64} -O1 -static cfi_main.c cfi_good.S"),
        &sandbox.path("program"),
    );
    let saved = repository().join("corpora/bitfield");
    for command in [
        &["check", "bitfield", "--cases", "20"][..],
        &["fuzz", "bitfield", "--time", "0.2", "--jobs", "1"],
        &["bitfield", "scan", &object],
        &["patch", "scan", LIBC, "--symbol", "munmap"],
        &["frames", "check", &program, "--function", "f"],
        &["replay", saved.to_str().unwrap()],
    ] {
        let result = sandbox.result(3, command, &["--subject", &skipper]);
        assert_eq!(incomplete_kinds(&result), ["nothing-judged"], "{command:?}");
        assert_eq!(result["runs"][0]["judged"], 0);
    }

    let unsure = always(r#"{"answer": {"callers": [], "unsure": true}}"#);
    for command in [
        &["check", "frames", "--cases", "50"][..],
        &["frames", "check", &program, "--function", "f"],
    ] {
        assert_eq!(
            incomplete_kinds(&sandbox.result(3, command, &["--subject", &unsure])),
            ["nothing-judged"]
        );
    }
    let saved = repository().join("corpora/patch/openmpi-br-x15.json");
    sandbox.result(
        3,
        &["replay", saved.to_str().unwrap()],
        &["--subject", &always(r#"{"refused": "no"}"#)],
    );
}

#[test]
fn every_format_says_that_nothing_was_judged() {
    let sandbox = Sandbox::new();
    let skipper = always(r#"{"skipped": "not today"}"#);
    sandbox.write("empty.json", r#"{"format": 1, "runs": []}"#);
    for format in ["human", "json", "junit", "sarif", "markdown", "html"] {
        for command in [
            &["check", "bitfield", "--cases", "5", "--subject", &skipper][..],
            &["report", "empty.json"],
        ] {
            let printed = sandbox
                .run(&[command, &["--format", format]].concat())
                .exits(3)
                .stdout;
            assert!(
                printed.contains("nothing was judged"),
                "{format}: {printed}"
            );
        }
    }
}

#[test]
fn a_program_that_could_meet_no_fault_has_not_been_explored() {
    let sandbox = Sandbox::new();
    for (command, reason) in [
        (&["true"][..], "no call on a cgroup"),
        (&["mkdir", "/sys/fs/cgroup/job"], "could strike"),
    ] {
        let result = sandbox.result(
            3,
            &[&["cgroup", "explore", "--faults", "lag", "--"], command].concat(),
            &[],
        );
        assert!(
            result["runs"][0]["incomplete"][0]
                .as_str()
                .unwrap()
                .contains(reason),
            "{result}"
        );
        assert_eq!(result["runs"][0]["judged"], 0);
    }
    sandbox.result(
        0,
        &[
            "cgroup",
            "explore",
            "--faults",
            "none",
            "--",
            "mkdir",
            "/sys/fs/cgroup/job",
        ],
        &[],
    );
}

#[test]
fn a_user_can_require_a_number_or_a_share() {
    let sandbox = Sandbox::new();
    // aya skips the big-endian half.
    let command = ["check", "bitfield", "--subject", "aya", "--cases", "1000"];
    for (minimum, status) in [("300", 0), ("1k", 3), ("30%", 0), ("90%", 3)] {
        sandbox.result(status, &command, &["--min-judged", minimum]);
    }
    sandbox.write("result.json", sandbox.result(0, &command, &[]).to_string());
    let result = sandbox.result(3, &["report", "result.json"], &["--min-judged", "90%"]);
    assert_eq!(incomplete_kinds(&result), ["too-little-judged"]);
}

#[test]
fn accuracy_on_a_sliver_of_a_program_says_so() {
    let sandbox = Sandbox::new();
    let program = compile(
        "arm-linux-gnueabihf-gcc -O1 -static -funwind-tables ordinary.c -lm",
        &sandbox.path("program"),
    );
    let printed = sandbox.run(&["frames", "check", &program]).stdout;
    assert!(
        printed.contains("exact, in the ") && !printed.contains("exact: "),
        "{printed}"
    );
}

#[test]
fn scans_and_vectors_run_from_rust() {
    let sandbox = Sandbox::new();
    let refuser = || bitfield::subject("refuser", |_| None);
    let scan = || bitfield::Scan::new(bitfields(&sandbox));
    assert_eq!(
        scan().subject(refuser()).run().unwrap().runs[0].findings[0].locations,
        ["s.a"]
    );
    assert_eq!(
        scan()
            .subject(refuser())
            .ignore("refused=s.a")
            .run()
            .unwrap()
            .outcome,
        Outcome::Incomplete
    );
    let libbpf = understudy::Subject::named("libbpf@trixie")
        .unwrap()
        .remove(0);
    scan()
        .subject(libbpf)
        .min_judged_percent(100)
        .assert_clean();

    let reference = understudy::Subject::named("reference").unwrap().remove(0);
    let report = patch::Scan::new(LIBC)
        .symbol("qsort_r")
        .subject(reference)
        .min_judged(2)
        .run()
        .unwrap();
    assert_eq!(
        (report.runs[0].judged(), report.outcome),
        (1, Outcome::Incomplete),
        "{report}"
    );

    let verified = patch::Verify::new(fixture("vectors.json")).run().unwrap();
    let by_command = sandbox.result(0, &["patch", "verify", &fixture("vectors.json")], &[]);
    assert_eq!(by_command["runs"][0]["judged"], verified.runs[0].judged());
    assert_eq!(verified.outcome, Outcome::Clean);
}
