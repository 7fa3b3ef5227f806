//! What the command prints, and how it behaves in a shell.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use serde_json::{Value, json};

use super::incomplete_kinds;
use crate::command::REFUSER;
use crate::compilers::{AARCH64, compile};
use crate::sandbox::{Sandbox, fixture, items, text};

#[test]
fn a_clean_check_of_every_subject_is_short() {
    let printed = Sandbox::set_up()
        .run(&["check", "--cases", "2000"])
        .exits(0)
        .stdout;
    assert!(
        printed.lines().count() <= 150 && !printed.contains("warning["),
        "{printed}"
    );
}

#[test]
fn failures_come_last_and_then_the_table_and_the_next_command() {
    let sandbox = Sandbox::new();
    let check = [
        "check",
        "bitfield",
        "--cases",
        "3000",
        "--subject",
        REFUSER,
        "--subject",
        "aya",
    ];
    let position = |printed: &str, part: &str| {
        printed
            .find(part)
            .unwrap_or_else(|| panic!("no {part}: {printed}"))
    };
    for (options, known) in [
        (&[][..], "  known[over-read] `unit-past-end`: "),
        (&["--verbose"], "warning[over-read]"),
    ] {
        let printed = sandbox.run(&[&check[..], options].concat()).exits(1).stdout;
        let order = [
            known,
            "error[refused]",
            "\nsuite  ",
            "FAILED: refused",
            "\nfailed: 1 finding, ",
        ];
        assert!(
            order.map(|part| position(&printed, part)).is_sorted(),
            "{printed}"
        );
        assert_eq!(printed.contains("warning["), !options.is_empty());
        let next = printed
            .lines()
            .last()
            .unwrap()
            .strip_prefix("next: ")
            .unwrap();
        assert!(
            sandbox
                .tool("sh", &["-c", next])
                .exits(1)
                .stdout
                .contains("error[refused]")
        );
    }
}

#[test]
fn no_two_findings_of_a_page_have_one_headline() {
    let sandbox = Sandbox::new();
    let finding = |cause: &str| json!({"rule": "crash", "cause": cause, "summary": "it crashes", "known": true});
    let run = json!({"suite": "s", "subject": "a", "cases": 3, "complete": true, "findings": [finding("x"), finding("y"), finding("y")]});
    sandbox.write(
        "result.json",
        json!({"format": 1, "runs": [run, run]}).to_string(),
    );
    let page = sandbox
        .run(&["report", "result.json", "--format", "html"])
        .exits(0)
        .stdout;
    let headlines: HashSet<&str> = page
        .split("<summary>")
        .skip(1)
        .map(|rest| rest.split("</summary>").next().unwrap())
        .collect();
    assert_eq!(headlines.len(), 6, "{headlines:?}");
}

#[test]
fn sarif_has_what_github_requires_and_no_character_that_a_viewer_obeys() {
    let sandbox = Sandbox::new();
    let odd = "\u{9b}2J\u{202e}";
    let finding = json!({"rule": "mine", "summary": odd, "reason": odd, "defect": odd, "locations": [odd], "known": true});
    let run = json!({"suite": odd, "subject": odd, "version": odd, "cases": 1, "complete": true, "findings": [finding]});
    sandbox.write(
        "result.json",
        json!({"format": 1, "runs": [run]}).to_string(),
    );
    let printed = sandbox
        .run(&["report", "result.json", "--format", "sarif"])
        .exits(0)
        .stdout;
    assert!(!printed.contains(['\u{9b}', '\u{202e}']));
    let log: Value = serde_json::from_str(&printed).unwrap();
    for pointer in [
        "results/0/locations/0/physicalLocation/artifactLocation/uri",
        "results/0/locations/0/physicalLocation/region/endColumn",
        "results/0/partialFingerprints/primaryLocationLineHash",
        "tool/driver/rules/0/fullDescription/text",
        "tool/driver/rules/0/help/text",
    ] {
        assert!(
            log.pointer(&format!("/runs/0/{pointer}")).is_some(),
            "{pointer}"
        );
    }
}

#[test]
fn any_folder_can_hold_the_cases_and_the_replay_command_finds_them() {
    let sandbox = Sandbox::new();
    for name in [&b"caf\xe9"[..], b"a\tb", b"a\nb 100%", b"-\x1b[2J'"] {
        let mut check = sandbox.command(
            "understudy",
            &["check", "bitfield", "--cases", "9", "--format", "json"],
        );
        let save = [b"--save=", name].concat();
        let output = check
            .args(["--subject", REFUSER])
            .arg(OsStr::from_bytes(&save))
            .output()
            .unwrap();
        let result: Value = serde_json::from_slice(&output.stdout).unwrap();
        let command = text(&result["runs"][0]["findings"][0]["replay_command"]);
        let printed = sandbox.tool("sh", &["-c", command]).exits(1).stdout;
        assert!(
            printed.contains(&format!("replay: {command}\n")),
            "{printed}"
        );
    }
}

#[test]
fn frames_check_runs_and_replays_in_a_folder_whose_name_is_not_utf_8() {
    let sandbox = Sandbox::new();
    compile(
        &format!("{AARCH64} -O1 -static cfi_main.c cfi_late_offset.S"),
        &sandbox.path("program"),
    );
    let script = r#"d=$(printf 'caf\351'); mkdir "$d"; mv program "$d"; cd "$d"
        understudy frames check program --function f --subject cfi --subject framehop --format json >../result.json
        understudy replay understudy-findings"#;
    sandbox.tool("sh", &["-c", script]).exits(1);
    let result: Value = serde_json::from_str(&sandbox.read("result.json")).unwrap();
    assert!(
        items(&result["runs"])
            .iter()
            .all(|run| run["complete"] == true && run["measures"][0]["shares"][1]["part"] != 0),
        "{result}"
    );
}

#[test]
fn an_interrupted_frames_check_keeps_what_it_has_found() {
    let sandbox = Sandbox::new();
    let source = "#include <stdio.h>\nlong f(long, long);\nlong g(long a) { return a; }
        int main(void) { f(1, 2); fputs(\"called\\n\", stderr); for (;;) g(1); }";
    let source = sandbox.path(sandbox.write("endless.c", source));
    compile(
        &format!(
            "{AARCH64} -static {} {}",
            source.display(),
            fixture("frames/cfi_late_offset.S")
        ),
        &sandbox.path("program"),
    );
    let script = "understudy frames check program --budget 1000G --format json 2>log &
        until grep -qs called log; do sleep 0.05; done; kill -INT $!; wait $!";
    let result: Value =
        serde_json::from_str(&sandbox.tool("sh", &["-c", script]).exits(1).stdout).unwrap();
    assert_eq!(incomplete_kinds(&result), ["interrupted"]);
}

#[test]
fn nohup_protects_a_search() {
    let program = "kill -HUP $SEARCH; mkdir /sys/fs/cgroup/job || true";
    let search =
        r#"SEARCH=$$ exec nohup understudy cgroup explore --faults no-memory -- sh -c "$0""#;
    Sandbox::new().tool("sh", &["-c", search, program]).exits(0);
}

#[test]
fn values_whose_meaning_is_plain_are_accepted() {
    let sandbox = Sandbox::new();
    let check = [
        "check",
        "Bitfield",
        "--subject",
        "Aya",
        "--format",
        "JSON",
        "--timeout",
        "0.5",
        "--cases",
        "1k",
    ];
    let result: Value = serde_json::from_str(&sandbox.run(&check).exits(0).stdout).unwrap();
    assert_eq!(result["runs"][0]["subject"], "aya");
    let explore = [
        "Cgroup",
        "explore",
        "--faults",
        "ALL",
        "--",
        "sh",
        "-c",
        "mkdir /sys/fs/cgroup/job; true",
    ];
    sandbox.run(&explore).exits(0);
    let id = |user| {
        sandbox
            .run(&["cgroup", "run", "--user", user, "--", "id", "-u"])
            .exits(0)
            .stdout
    };
    assert_eq!(id("nobody"), sandbox.tool("id", &["-u", "nobody"]).stdout);
    sandbox.refuses(
        &["cgroup", "run", "--user", "no-such-user", "--", "true"],
        "no such user",
    );
    sandbox.refuses(
        &["cgroup", "run", "--memory", "90", "--", "true"],
        "a bare number is bytes",
    );
}
