//! What a verdict costs, and whether the host's load can change it.

use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::{medians, seconds, understudy, verdict};

const BUSY_LOOPS: usize = 8;
const REPETITIONS: usize = 20;
/// One at a time, the checks would take an hour, and meet less load.
const SIDE_BY_SIDE: usize = 10;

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

pub struct BusyLoop(Child);

impl Drop for BusyLoop {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

fn start_check() -> Child {
    let mut command = understudy(&["check", "--verbose"]);
    command.stdout(Stdio::piped()).spawn().unwrap()
}

pub fn busy_loops() -> Vec<BusyLoop> {
    (0..BUSY_LOOPS).map(|_| start_busy_loop()).collect()
}

fn start_busy_loop() -> BusyLoop {
    let mut command = Command::new("sh");
    BusyLoop(command.args(["-c", "while :; do :; done"]).spawn().unwrap())
}

pub fn load() {
    let quiet = start_check().wait_with_output().unwrap();
    assert!(quiet.status.success());
    let _loops = busy_loops();
    let mut same = 0;
    for _ in 0..REPETITIONS / SIDE_BY_SIDE {
        let checks: Vec<Child> = (0..SIDE_BY_SIDE).map(|_| start_check()).collect();
        for check in checks {
            let busy = check.wait_with_output().unwrap();
            if busy == quiet {
                same += 1;
            } else {
                println!("{}", String::from_utf8_lossy(&busy.stdout));
            }
        }
    }
    println!(
        "check beside {BUSY_LOOPS} busy loops: the same result {same} times in {REPETITIONS} ({})",
        verdict(same == REPETITIONS)
    );
}
