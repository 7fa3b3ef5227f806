//! Marked tests, as pytest's JUnit report has them.

use std::collections::BTreeMap;

use regex_lite::Regex;

use super::with_wheel;
use crate::sandbox::{Sandbox, fixture};

/// Each test's name and its part of the report.
fn run_pytest(sandbox: &Sandbox, options: &[&str]) -> BTreeMap<String, String> {
    sandbox
        .tool("cp", &["-r", &fixture("pytest"), "tests"])
        .exits(0);
    let mut pytest = with_wheel(sandbox, "python3");
    pytest.args([
        "-m",
        "pytest",
        "--strict-markers",
        "--junitxml=report.xml",
        "-ojunit_logging=all",
    ]);
    let output = pytest.args(options).output().unwrap();
    assert_eq!(
        output.status.code(),
        Some(1),
        "{}",
        String::from_utf8_lossy(&output.stdout)
    );
    let name = Regex::new(r#" name="(.*?)""#).unwrap();
    let report = sandbox.read("report.xml");
    let cases = report.split("<testcase").skip(1);
    cases
        .map(|case| (name.captures(case).unwrap()[1].to_owned(), case.to_owned()))
        .collect()
}

fn assert_outcomes_are_as_named(cases: &BTreeMap<String, String>) {
    for (name, case) in cases {
        let outcome = if case.contains("<failure") {
            "failed"
        } else if case.contains("<error") {
            "error"
        } else if case.contains("pytest.xfail") {
            "xfailed"
        } else if case.contains("<skipped") {
            "skipped"
        } else {
            "passed"
        };
        assert!(name.starts_with(&format!("test_{outcome}_")), "{case}");
    }
}

#[test]
fn each_test_ends_as_it_should_and_says_why() {
    let sandbox = Sandbox::new();
    let cases = run_pytest(&sandbox, &["tests", "--job-name", "chosen"]);
    assert_eq!(cases.len(), 23);
    assert_outcomes_are_as_named(&cases);
    for (name, words) in [
        ("failed_assertion", "AssertionError: assert '' == 'memory'"),
        ("failed_assertion", "<system-out>"),
        ("failed_teardown", "Device or resource busy"),
        ("failed_early_exit", "has not finished"),
        ("skipped_inside", "no swap here"),
        ("failed_race", "message=\"Failed: error[exit-status]"),
        ("failed_race", "lag at write cgroup.kill, in P1"),
        ("failed_unexpected_pass", "XPASS(strict)"),
        ("failed_nothing_to_explore", "nothing was judged"),
        ("failed_number_as_kernel", "as a string"),
        ("failed_search_option", "add explore=True"),
        ("failed_unknown_option", "--kernel"),
        ("failed_swallowed_error", "error[check-failed]"),
        ("failed_swallowed_error", "AssertionError"),
        ("failed_late_mark", "too late"),
        ("passed_as_a_user", r#"name="uid" value="65534""#),
        ("skipped_inside", "test_cgroup.py"),
        ("failed_misuse", "error[use-after-free]"),
        ("failed_misuse", "test_gds.py:21"),
    ] {
        let case = &cases[&format!("test_{name}")];
        assert!(case.contains(words), "{words}\n{case}");
    }

    assert!(!cases["test_failed_misuse"].contains("pluggy"));

    let mut replay = with_wheel(&sandbox, "understudy");
    let output = replay
        .args(["replay", "understudy-findings"])
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
}

#[test]
fn the_first_pytests_workers_choices_and_files_are_left_alone() {
    let sandbox = Sandbox::new();
    let chosen = "fresh_hierarchy or failed_assertion";
    let options = [
        "-n2",
        "-k",
        chosen,
        "--basetemp=base",
        "--job-name=chosen",
        "--",
        "tests",
    ];
    let cases = run_pytest(&sandbox, &options);
    assert_eq!(cases.len(), 3);
    assert_outcomes_are_as_named(&cases);
    // A second pytest that took this folder for its own would empty it, and then leave its `tmp_path` there.
    assert_eq!(std::fs::read_dir(sandbox.path("base")).unwrap().count(), 0);
}
