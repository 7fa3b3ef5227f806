//! Subjects that verify transfers.

use std::io::Read;

use serde_json::json;
use sha2::{Digest, Sha256};
use understudy::gds::{self, Answer, Task, Value};
use understudy_model::gds::helpers::reference;

use crate::sandbox::{Sandbox, each, repository};

#[test]
fn every_rule_for_helpers_can_fire_alone() {
    type Helper = fn(&Task) -> Option<Answer>;
    let planted: [(&str, Helper); 7] = [
        // One read is taken for the whole file.
        ("wrong-result", |task| match task {
            Task::FileDigest(file)
                if file.bytes == 0
                    && matches!(file.fault, Some(gds::ReadFault::Short(_)))
                    && file.crypto == Default::default() =>
            {
                let mut bytes = vec![0; file.len? as usize];
                let len = file.open().ok()?.read(&mut bytes).ok()?;
                Some(Answer::digest(Sha256::digest(&bytes[..len])))
            }
            _ => None,
        }),
        ("wrong-result", |task| {
            if let Task::FileSize(Some(len)) = task {
                Some(Answer::number((*len as u32).into()))
            } else {
                None
            }
        }),
        ("wrong-result", |task| match task {
            Task::DescribeResult {
                result: -1,
                errno: errno @ 5000..,
            } => Some(Answer::text(format!("Unknown error {errno}"))),
            _ => None,
        }),
        ("hidden-failure", |task| {
            matches!(task, Task::CheckCall { code: 600, .. }).then(|| Answer::number(0))
        }),
        ("spurious-failure", |task| {
            matches!(task, Task::DeviceDigest(device) if device.len == 65_537).then(Answer::default)
        }),
        ("out-of-range", |task| match task {
            Task::DeviceDigest(task) => {
                Some(task.with_device(|device| device.copy(0, &mut [0; 64]).err().map(|_| [])))
                    .filter(|answer| answer.reads_outside)
            }
            _ => None,
        }),
        ("leak", |task| {
            let mut answer = reference::perform(task);
            answer.libraries_open = matches!(
                (task, &answer.value),
                (Task::FileDigest(_), Some(Value::Text(_)))
            )
            .into();
            Some(answer)
        }),
    ];
    for (rule, helper) in planted {
        let subject = gds::subject("planted", move |task| {
            helper(task).or_else(|| Some(reference::perform(task)))
        });
        let findings = subject
            .check()
            .cases(1500)
            .run()
            .unwrap()
            .runs
            .remove(0)
            .findings;
        assert_eq!(
            Vec::from_iter(findings.iter().map(|finding| &finding.rule)),
            [rule]
        );
    }
}

#[test]
fn helpers_in_another_language() {
    let subject = format!(
        "exec:python3 {}/harness/examples/checksums.py",
        repository().display()
    );
    assert!(
        Sandbox::new().json(
            0,
            &["check", "gds", "--subject", &subject, "--cases", "600"]
        )["runs"][0]["cases"]
            .as_u64()
            > Some(200)
    );
}

#[test]
fn the_corrected_protocol_needs_its_lock() {
    let sandbox = Sandbox::new();
    for (model, status, rules) in [
        ("counted-users", 0, &[][..]),
        ("counted-without-lock", 1, &["leak", "use-after-free"]),
    ] {
        let saved = json!({"format": 1, "suite": "gds", "subject": "library-handle", "spec": "library-handle", "rule": "leak", "case": {"model": model}});
        let run = &sandbox.json(
            status,
            &["replay", sandbox.write("case.json", saved.to_string())],
        )["runs"][0];
        let mut found = each(run, "rule");
        found.sort_unstable();
        found.dedup();
        assert!(found == rules && run["exhaustive"] == true, "{run}");
    }
}

#[test]
fn a_task_that_makes_no_sense_is_refused() {
    let sandbox = Sandbox::new();
    for (task, cause) in [
        (json!({"random-offsets": 0}), "1 to 64"),
        (json!({"print-digest": "00"}), "32 bytes"),
        (
            json!({"device-digest": {"len": u64::MAX, "offset": 0, "bytes": 0}}),
            "16 MiB",
        ),
        (
            json!({"describe-result": {"result": i64::MIN, "errno": 0}}),
            "negated cuFile code",
        ),
    ] {
        let saved = json!({"format": 1, "suite": "gds", "subject": "reference", "spec": "reference", "rule": "leak", "case": {"task": task}});
        sandbox.refuses(
            &["replay", sandbox.write("case.json", saved.to_string())],
            cause,
        );
    }
    sandbox.refuses(
        &["check", "--subject", "cufile-samples=."],
        "has no cufile_sample_utils.h",
    );
}
