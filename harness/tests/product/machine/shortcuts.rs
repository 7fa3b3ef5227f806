//! Snapshots and known states save runs, and change no result.

use serde_json::Value;

use super::shell;
use crate::sandbox::{Sandbox, items, places};

const TREE: &str = "cd /sys/fs/cgroup; echo +pids >cgroup.subtree_control; mkdir top top/a top/b";

fn result(run: &Value) -> (u64, Vec<String>, Vec<&Value>) {
    let counts = items(&run["findings"])
        .iter()
        .map(|finding| &finding["count"]);
    (
        run["cases"].as_u64().unwrap(),
        places(run),
        counts.collect(),
    )
}

#[test]
fn a_search_gives_the_same_without_them() {
    let sandbox = Sandbox::new();
    let cleanup = sandbox.compile("cleanup", &[]);
    for (options, command) in [
        (
            &["--setup", TREE, "--faults", "vanish,busy", "--cases", "700"][..],
            &["cgdelete", "-r", "pids:top"][..],
        ),
        (
            &["--faults", "lag,exit,short-read"],
            &[&cleanup, "one-read"],
        ),
    ] {
        let quick = sandbox.explore(1, options, command);
        let plain = sandbox.explore(1, &[options, &["--no-snapshots"]].concat(), command);
        assert_eq!(result(&quick), result(&plain));
    }
}

/// Returns how many runs have started and how many have finished, and the result.
fn count_runs(options: &[&str]) -> (usize, usize, Value) {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("converge", &[]);
    let script = format!(
        "understudy cgroup explore --format json --jobs 1 --faults vanish,no-descriptors {} -- {program} 9>&1 >result | cat",
        options.join(" ")
    );
    let marks = sandbox.tool("sh", &["-c", &script]).exits(0).stdout;
    let run = serde_json::from_str::<Value>(&sandbox.read("result")).unwrap()["runs"][0].take();
    (marks.matches('<').count(), marks.matches('>').count(), run)
}

#[test]
fn runs_start_from_a_snapshot_and_are_not_made_from_a_known_state() {
    let (started, finished, run) = count_runs(&[]);
    let cases = run["cases"].as_u64().unwrap() as usize;
    assert!(
        run["warnings"].is_null() && started < 20 && 2 * finished < cases,
        "{started}, {finished}: {run}"
    );

    let (started, finished, plain) = count_runs(&["--no-snapshots"]);
    assert!(started >= cases && finished >= cases);
    assert_eq!(result(&run), result(&plain));
}

#[test]
fn a_program_that_cannot_be_resumed_is_told_why() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("races", &[]);
    let run = sandbox.explore(
        0,
        &["--faults", "preempt"],
        &[&program, "threads", "use_own"],
    );
    let warning = run["warnings"].to_string();
    assert!(
        warning.contains("was slow") && warning.contains("has threads"),
        "{warning}"
    );
}

#[test]
fn each_run_finds_the_files_as_its_set_up_has_left_them() {
    let sandbox = Sandbox::new();
    let options = [
        "--setup",
        "echo fresh >$TMPDIR/state",
        "--faults",
        "no-descriptors",
    ];
    let read = "true <$C/cgroup.stat; true <$C/cgroup.procs; read state <$TMPDIR/state; test $state = fresh || kill $$";
    let run = sandbox.explore(0, &options, &shell(read));
    assert!(run["warnings"].is_null() && run["cases"] == 4, "{run}");
    let run = sandbox.explore(
        0,
        &options,
        &shell(&format!("{read}; echo used >$TMPDIR/state")),
    );
    assert!(
        run["warnings"].to_string().contains("has changed a file") && run["cases"] == 4,
        "{run}"
    );
}
