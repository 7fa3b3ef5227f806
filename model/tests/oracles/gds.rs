use serde_json::{Value, json};
use understudy_model::gds::helpers::oracle::judge;
use understudy_model::gds::helpers::{Answer, reference};

/// What is said of a refusal, of a wrong value, and of the reference's answer.
fn verdicts(task: Value) -> [String; 3] {
    let task = serde_json::from_value(task).unwrap();
    [
        Answer::default(),
        Answer::text("00"),
        reference::perform(&task),
    ]
    .map(|answer| crate::named(judge(&task, &answer)))
}

#[test]
fn only_an_obstacle_in_the_range_excuses_a_failure() {
    let file = |bytes, fault| {
        (
            "file-digest",
            json!({"len": 9, "bytes": bytes, "fault": fault}),
        )
    };
    let device = |offset: u64, bytes: u64, bad| {
        (
            "device-digest",
            json!({"len": 9, "offset": offset, "bytes": bytes, "failing_byte": bad}),
        )
    };
    let with = |library| {
        (
            "file-digest",
            json!({"len": 9, "bytes": 0, "crypto": {"library": library}}),
        )
    };
    for ((name, task), obstacle) in [
        (file(9, json!({"short": 1})), ""),
        (file(10, Value::Null), "no-such-range"),
        (file(4, json!({"truncated": 3})), "truncated"),
        (file(4, json!({"truncated": 4})), ""),
        (file(4, json!({"truncated": 5})), ""),
        (file(4, json!({"error": 3})), "read-error"),
        (file(4, json!({"error": 8})), "read-error"),
        (device(2, 3, Some(4)), "copy"),
        (device(2, 3, Some(5)), ""),
        (device(2, 0, Some(1)), ""),
        (device(10, 0, None), "no-such-range"),
        (device(2, u64::MAX, None), "no-such-range"),
        (with(json!({"release": "none"})), "library"),
        (with(json!({"fault": "refuses"})), "library"),
        (("file-size", json!(null)), "descriptor"),
        (("file-size", json!(5)), ""),
        (("check-call", json!({"code": 0, "driver": false})), ""),
        (("check-call", json!({"code": 1, "driver": false})), "call"),
    ] {
        let expected = match obstacle {
            "" => [
                format!("spurious-failure {name}"),
                format!("wrong-result {name}"),
                String::new(),
            ],
            _ => [
                String::new(),
                format!("hidden-failure {name}: {obstacle}"),
                String::new(),
            ],
        };
        assert_eq!(verdicts(json!({name: task})), expected, "{task}");
    }
    assert_eq!(
        verdicts(json!({"device-digest": device(9, 0, None).1})),
        ["", "wrong-result device-digest", ""]
    );
}

#[test]
fn a_description_names_its_error() {
    let result = |result, errno| json!({"describe-result": {"result": result, "errno": errno}});
    let status = |code, cuda| json!({"describe-status": {"code": code, "cuda": cuda}});
    let cuda = |code| json!({"describe-cuda": {"code": code, "driver": false}});
    for (task, right, wrong) in [
        (
            result(-1, 5),
            "input/output error",
            "Operation not permitted",
        ),
        (result(-5030, 5), "error 5030", "EIO"),
        (
            result(-1, 5030),
            "CU_FILE_INTERNAL_ERROR",
            "Unknown error 5030",
        ),
        (status(5030, 2), "5030", "50301"),
        (status(5011, 2), "5011: out of memory", "5011"),
        (status(5011, 2), "5011: 2", "5011: invalid argument"),
        (
            cuda(21),
            "cudaErrorInvalidMemcpyDirection",
            "cudaErrorInvalidValue",
        ),
    ] {
        let task = serde_json::from_value(task).unwrap();
        assert_eq!(
            [right, wrong].map(|text| judge(&task, &Answer::text(text)).len()),
            [0, 1],
            "{right}"
        );
    }
}

#[test]
fn bounds_and_libraries_are_watched() {
    let task = serde_json::from_value(json!({"random-offsets": 4})).unwrap();
    let verdict = |answer| crate::named(judge(&task, &serde_json::from_value(answer).unwrap()));
    assert_eq!(verdict(json!({"value": 3})), "");
    assert_eq!(verdict(json!({"value": 4})), "out-of-range random-offsets");
    assert_eq!(
        verdict(json!({"value": 0, "reads_outside": true, "libraries_open": 1})),
        "out-of-range random-offsets, leak library"
    );
}
