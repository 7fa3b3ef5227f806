//! `gds run`.

use std::collections::BTreeSet;

use understudy::gds::{Command, ErrorForm};

use super::{assert_copied, compile, sandbox};
use crate::sandbox::repository;

#[test]
fn a_file_makes_the_round_trip_in_each_way() {
    let sandbox = sandbox();
    for way in ["calls", "stream", "batch"] {
        assert_eq!(
            sandbox
                .run(&["gds", "run", "--", "./transfer", way, "in", "out"])
                .exits(0)
                .stderr,
            ""
        );
        assert_copied(&sandbox);
    }
    sandbox
        .run(&[
            "gds",
            "run",
            "--memory",
            "2M",
            "--",
            "./transfer",
            "calls",
            "in",
            "out",
        ])
        .exits(1);
    let trace = sandbox
        .run(&[
            "gds",
            "run",
            "--trace",
            "--",
            "./transfer",
            "calls",
            "in",
            "out",
        ])
        .stderr;
    assert!(
        trace.contains("[P1] cuFileRead(F1, D1, 3000001, 0, 0) -> 3000001"),
        "{trace}"
    );
}

#[test]
fn the_stand_ins_win_however_a_program_was_linked() {
    let (sandbox, source) = (sandbox(), repository().join("harness/examples/transfer.c"));
    // Libraries that would fail, where the loader looks first.
    let decoys = ["cufile.so.0", "cudart.so.12"]
        .map(|name| format!("cc -shared -xc /dev/null -o lib{name}"))
        .join(" && ");
    for options in [
        &["-l:libcudart.so.13"][..],
        &["-lcudart", "-Wl,--disable-new-dtags,-rpath,."],
        &["-lcudart", "-fsanitize=address"],
    ] {
        compile(&sandbox, source.to_str().unwrap(), "other", options);
        let script = format!("{decoys} && ./other calls in out");
        assert_eq!(
            sandbox
                .run(&["gds", "run", "--", "sh", "-c", &script])
                .exits(0)
                .stderr,
            "",
            "{options:?}"
        );
        assert_copied(&sandbox);
    }
    let mut alone = std::process::Command::new(sandbox.path("scenes"));
    let said = alone
        .arg("fresh")
        .env("LD_LIBRARY_PATH", sandbox.path("sdk/lib"))
        .output()
        .unwrap()
        .stderr;
    assert!(String::from_utf8_lossy(&said).contains("works only under `understudy gds run`"));
}

#[test]
fn it_needs_no_compiler_and_takes_any_temporary_folder() {
    let sandbox = sandbox();
    std::fs::create_dir(sandbox.path("a b:c")).unwrap();
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_understudy"));
    command
        .env_clear()
        .env("TMPDIR", sandbox.path("a b:c"))
        .current_dir(sandbox.path(""));
    assert!(
        command
            .args(["gds", "run", "--", "./transfer", "batch", "in", "out"])
            .status()
            .unwrap()
            .success()
    );
    assert_copied(&sandbox);
}

/// Each scene, what it prints, and the rule that it breaks.
const SCENES: &[(&str, &str, &str)] = &[
    ("fresh", "0 -1", ""),
    ("ends", "8192 1 7 0 0 3 5 0", ""),
    ("late-numbers", "0 10 10 20", ""),
    ("ordered", "0 1", ""),
    ("null-stream", "1", ""),
    ("callback", "8192 8193 0", ""),
    ("batch", "0:16:2048 1:16:2048 0:8:0 1:8:0", ""),
    ("threads", "", ""),
    ("refusals", "5018 5003 2 2 0 cudaErrorInvalidDevice", ""),
    ("nested", "2 1 1", ""),
    ("reset", "", ""),
    ("past-allocation", "-5014 5014 1", "out-of-range"),
    ("past-registration", "-5017", "out-of-range"),
    ("negative", "-5022 -5022", "out-of-range"),
    ("overflow", "-5022 -5022 1", "out-of-range"),
    (
        "null",
        "-5022 -5027 5022 5022 1 5030 5022 5022",
        "invalid-argument",
    ),
    ("wild", "-5012 1 1 400", "invalid-argument"),
    ("in-callback", "800", "invalid-argument"),
    ("twice", "5028", "invalid-argument"),
    ("freed", "-5012 1 400", "use-after-free"),
    ("deregistered", "-5027 0 5024", "use-after-deregister"),
    ("free-first", "", "freed-while-registered"),
    ("free-in-batch", "", "pending-transfer"),
    ("free-on-stream", "", "pending-transfer"),
    ("copy-early", "0", "pending-transfer"),
    ("two-streams", "", "pending-transfer"),
    ("submit-again", "0:16:2048 0:16:2048", "pending-transfer"),
    ("close-driver", "5006", "pending-transfer"),
    ("closed", "-1 9", "closed-descriptor"),
    ("replaced", "-1", "closed-descriptor"),
    ("oversized", "5030 5030 5037", "oversized-batch"),
    ("touch", "", "host-access"),
    ("fork", "3", "use-after-fork"),
    ("leak", "", "leak"),
];

#[test]
fn each_call_gives_its_documented_result_and_each_misuse_its_rule() {
    let sandbox = sandbox();
    for (scene, printed, rule) in SCENES {
        let output = Command::new(sandbox.path("scenes"))
            .arg(scene)
            .output()
            .unwrap();
        let rules = BTreeSet::from_iter(output.misuses.iter().map(|misuse| misuse.rule.as_str()));
        assert_eq!(
            (
                String::from_utf8_lossy(&output.stdout).trim(),
                &*String::from_iter(rules)
            ),
            (*printed, *rule),
            "{scene}"
        );
        assert_eq!(output.status.success(), *scene != "touch", "{scene}");
    }
    let elsewhere = [
        "exit-status",
        "check-failed",
        "wrong-result",
        "hidden-failure",
        "spurious-failure",
        "model-differs",
    ];
    let is_shown =
        |name| elsewhere.contains(&name) || SCENES.iter().any(|(.., rule)| *rule == name);
    assert!(
        understudy_model::gds::rules::ALL
            .iter()
            .all(|rule| is_shown(rule.name))
    );
}

#[test]
fn an_error_can_come_in_errno() {
    let output = Command::new(sandbox().path("scenes"))
        .arg("deregistered")
        .errors(ErrorForm::Errno)
        .output()
        .unwrap();
    assert_eq!(output.stdout, b"-1 5027 5024 ");
}

#[test]
fn the_command_names_each_misuse_and_passes_the_status_on() {
    let sandbox = sandbox();
    for (scene, status, said) in [
        (
            "freed",
            0,
            "error[use-after-free]: the program calls cuFileRead on D2, which has been freed",
        ),
        (
            "touch",
            139,
            "error[host-access]: the program touches D1 from the host",
        ),
        (
            "kernel",
            0,
            "cudaLaunchKernel fails: the stand-in has no GPU behind it, and cannot load or launch a kernel",
        ),
    ] {
        assert!(
            sandbox
                .run(&["gds", "run", "--", "./scenes", scene])
                .exits(status)
                .stderr
                .contains(said),
            "{scene}"
        );
    }
    sandbox.run(&["gds", "run", "--", "./missing"]).exits(127);
    sandbox.refuses(
        &["gds", "run", "--memory", "1T", "--", "true"],
        "at most 128G",
    );
}

#[test]
fn the_sdk_replaces_only_its_own_files() {
    let sandbox = sandbox();
    sandbox.run(&["gds", "sdk", "sdk"]).exits(0);
    sandbox.write("sdk/include/cuda.h", "/* the real one */");
    sandbox.refuses(
        &["gds", "sdk", "sdk"],
        "cuda.h: this file is not understudy's",
    );
}
