//! What a verdict costs, and whether the host's load can change it.

use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::{medians, seconds, understudy, verdict};

const BUSY_LOOPS: usize = 8;
const REPETITIONS: usize = 20;

/// A scan with one finding for each field, of which `skip` says where they begin.
fn result(findings: usize, skip: usize) -> String {
    let finding = |index: usize| {
        json!({
            "rule": "wrong-value", "fails": true, "cause": format!("cause-{index}"), "count": 1,
            "summary": format!("mine misreads `s.f{index}`"), "locations": [format!("s.f{index}")],
        })
    };
    let findings: Vec<Value> = (skip..skip + findings).map(finding).collect();
    let run = json!({"suite": "bitfield", "subject": "mine", "cases": 1_000_000, "complete": true, "findings": findings});
    json!({"format": 1, "outcome": "findings", "runs": [run]}).to_string()
}

/// A tenth of the findings is new, and a tenth of the baseline's is fixed.
pub fn baseline() {
    let folder = tempfile::tempdir().unwrap();
    for findings in [5000, 50_000] {
        std::fs::write(
            folder.path().join(format!("old-{findings}")),
            result(findings, 0),
        )
        .unwrap();
        std::fs::write(
            folder.path().join(format!("new-{findings}")),
            result(findings, findings / 10),
        )
        .unwrap();
    }
    for format in ["human", "json", "junit", "sarif", "markdown", "html"] {
        let compare = |findings: usize| {
            let old = format!("old-{findings}");
            let mut command = understudy(&[
                "report",
                &format!("new-{findings}"),
                "--baseline",
                &old,
                "--format",
                format,
            ]);
            seconds(|| {
                assert_eq!(
                    command.current_dir(&folder).status().unwrap().code(),
                    Some(1)
                )
            })
        };
        let [few, many] = medians([&mut || compare(5000), &mut || compare(50_000)]);
        let ratio = many / few;
        println!(
            "50,000 findings beside a baseline, as {format}: {many:.2} s, {ratio:.1} times 5,000 (12: {})",
            verdict(ratio <= 12.0)
        );
    }
}

struct BusyLoop(Child);

impl Drop for BusyLoop {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

/// `UNDERSTUDY_BENCH_CHECK` gives the check more arguments, since the default one takes an hour in all.
pub fn load() {
    let more = std::env::var("UNDERSTUDY_BENCH_CHECK").unwrap_or_default();
    let check = || {
        let mut command = understudy(&["check", "--verbose"]);
        command
            .args(more.split_whitespace())
            .stdout(Stdio::piped())
            .output()
            .unwrap()
    };
    let quiet = check();
    assert!(quiet.status.success());
    let spin = || {
        BusyLoop(
            Command::new("sh")
                .args(["-c", "while :; do :; done"])
                .spawn()
                .unwrap(),
        )
    };
    let _loops: Vec<BusyLoop> = (0..BUSY_LOOPS).map(|_| spin()).collect();
    let same = (0..REPETITIONS)
        .filter(|_| check().stdout == quiet.stdout)
        .count();
    println!(
        "check {more} beside {BUSY_LOOPS} busy loops: the same result {same} times in {REPETITIONS} ({})",
        verdict(same == REPETITIONS)
    );
}
