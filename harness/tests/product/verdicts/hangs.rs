//! A hang is the subject's own doing: not the host's, and not the fork's.

use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use understudy::{IncompleteKind, Outcome, bitfield};
use understudy_model::bitfield::algorithms;

use crate::sandbox::{Sandbox, each};

#[test]
fn a_subject_that_spins_or_sleeps_for_ever_hangs() {
    let sandbox = Sandbox::new();
    for subject in [
        "exec:while :; do :; done",
        "exec:sleep 1000",
        "exec:while /bin/true; do :; done",
    ] {
        let result = sandbox.result(
            1,
            &["check", "bitfield", "--cases", "1", "--timeout", "0.05"],
            &["--subject", subject],
        );
        assert_eq!(each(&result["runs"][0], "rule"), ["hang"], "{subject}");
    }
}

/// Stops the command for longer than its timeout, once the subject has made the file `started`, and then makes `resumed`.
const SUSPEND: &str = r#"understudy "$@" & until [ -e started ]; do sleep 0.05; done
kill -STOP $!; sleep 2.5; kill -CONT $!; sleep 0.1; touch resumed; wait $!"#;

#[test]
fn time_in_which_the_command_is_stopped_does_not_count() {
    let subject =
        r#"exec:touch started; until [ -e resumed ]; do sleep 0.02; done; exec python3 $LOADER"#;
    let subject = subject.replace(
        "$LOADER",
        concat!(env!("CARGO_MANIFEST_DIR"), "/examples/loader.py"),
    );
    let check = [
        "check",
        "bitfield",
        "--cases",
        "20",
        "--timeout",
        "1",
        "--subject",
        &subject,
    ];
    Sandbox::new()
        .tool("sh", &[&["-c", SUSPEND, "sh"], &check[..]].concat())
        .exits(0);

    // Under virtual time a sleep ends at once, so this one waits for a pipe.
    let sandbox = Sandbox::new();
    sandbox.tool("mkfifo", &["pipe"]).exits(0);
    let script = "mkdir /sys/fs/cgroup/job; [ -e resumed ] || { touch started; cat pipe; }";
    let explore = [
        "cgroup",
        "explore",
        "--faults",
        "none",
        "--timeout",
        "2",
        "--",
        "sh",
        "-c",
        script,
    ];
    let suspend = SUSPEND.replace(
        "touch resumed",
        "touch resumed; timeout 20 tee pipe </dev/null",
    );
    sandbox
        .tool("sh", &[&["-c", &suspend, "sh"], &explore[..]].concat())
        .exits(0);
}

#[test]
fn a_lock_that_another_thread_holds_is_not_held_against_the_closure() {
    let lock = Arc::new(Mutex::new(()));
    let shared = lock.clone();
    let subject = bitfield::subject("locker", move |case| {
        let _guard = shared.lock();
        algorithms::reference(case.field())
    });
    let _held = lock.lock();
    let report = subject
        .check()
        .cases(10)
        .timeout(Duration::from_secs(600))
        .run()
        .unwrap();
    assert_eq!(
        report.runs[0].incomplete_kinds,
        [IncompleteKind::NotReady],
        "{report}"
    );
    assert!(
        report.runs[0].findings.is_empty()
            && report.to_string().contains("lock that it has inherited")
    );
}

#[test]
fn a_closure_that_deadlocks_by_itself_hangs() {
    let lock = Mutex::new(());
    let subject = bitfield::subject("locker", move |case| {
        let _first = lock.lock();
        let _second = lock.lock();
        algorithms::reference(case.field())
    });
    let report = subject
        .check()
        .cases(1)
        .timeout(Duration::from_secs(600))
        .run()
        .unwrap();
    assert_eq!(report.runs[0].findings[0].rule, "hang", "{report}");
}

#[test]
fn a_file_that_a_closure_owns_never_stands_for_another() {
    let sandbox = Sandbox::new();
    let mut captured = std::fs::File::create(sandbox.path("captured")).unwrap();
    let other = sandbox.path(sandbox.write("other", ""));
    let subject = bitfield::subject("writer", move |case| {
        // These would take every free number up to that of the captured file.
        let opened: Vec<_> = (0..300)
            .map(|_| std::fs::File::options().append(true).open(&other))
            .collect();
        assert!(captured.write_all(b"stray").is_err());
        drop(opened);
        algorithms::reference(case.field())
    });
    assert_eq!(
        subject.check().cases(20).run().unwrap().outcome,
        Outcome::Clean
    );
    assert_eq!(sandbox.read("other") + &sandbox.read("captured"), "");
}
