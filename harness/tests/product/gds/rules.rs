//! What each call gives, and which rule each mistake breaks.

use std::collections::BTreeSet;

use understudy::gds::Command;

use super::{compile_fixture, explore, sandbox};
use crate::sandbox::{Sandbox, each};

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

/// The same for `surface.c`, on two devices.
const SURFACE: &[(&str, &str, &str)] = &[
    ("vectored", "8192 8192 8192 1 5", ""),
    ("parameters", "128 5026 64", ""),
    ("statistics", "2 200 1 7 0", ""),
    ("probes", "0 0 0 0 -1", ""),
    ("registering-waits", "8192 8192", ""),
    ("unregistered-stream", "0", ""),
    ("not-registrable", "5013 5013", ""),
    ("devices", "2 1 8192 1", ""),
    ("peer", "1 1", ""),
    ("across-devices", "1 1", ""),
    ("peer-on-stream", "0 0", "pending-transfer"),
    ("mapped-twice", "8192 1", ""),
    ("pool", "8192 0 1", ""),
    ("pitched", "0 1 7 201 7 150", ""),
    ("primary-context", "1 0", ""),
    ("properties", "1 1 32 1 1", ""),
    ("interior", "", "out-of-range"),
    ("grows", "", "out-of-range"),
    ("past-last-row", "1", "out-of-range"),
    ("unmapped", "1", "out-of-range"),
    ("untimed-event", "400", "invalid-argument"),
    ("after-reset", "1", "use-after-free"),
];

/// Each scene of `races.c`, and the rule that it breaks without its wait.
const RACES: &[(&str, &str)] = &[
    ("memset", "pending-transfer"),
    ("device-copy", "pending-transfer"),
    ("file-call", "file-race"),
    ("file-streams", "file-race"),
    ("file-pwrite", "file-race"),
    ("file-sendfile", "file-race"),
    ("file-copy-range", "file-race"),
    ("file-punch", "file-race"),
    ("file-ftruncate", "file-race"),
    ("file-open", "file-race"),
    ("refill", "host-race"),
    ("peek", "host-race"),
    ("refill-by-pread", "host-race"),
    ("registered", "host-race"),
    ("at-exit", "after-main"),
];

/// What a scene prints, and the rules that it breaks.
fn play(command: &mut Command, scene: &str) -> [String; 3] {
    let output = command.arg(scene).output().unwrap();
    assert_eq!(
        output.status.success(),
        scene != "touch",
        "{scene}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    let rules = BTreeSet::from_iter(output.misuses.iter().map(|misuse| misuse.rule.as_str()));
    let printed = String::from_utf8_lossy(&output.stdout);
    [
        scene.into(),
        printed.trim().into(),
        String::from_iter(rules),
    ]
}

pub fn assert_surface(sandbox: &Sandbox, program: &str) {
    for (scene, printed, rule) in SURFACE {
        let mut command = Command::new(sandbox.path(program));
        assert_eq!(play(command.devices(2), scene), [*scene, printed, rule]);
    }
}

#[test]
fn each_call_gives_its_documented_result_and_each_misuse_its_rule() {
    let sandbox = sandbox();
    for (scene, printed, rule) in SCENES {
        let mut command = Command::new(sandbox.path("scenes"));
        assert_eq!(play(&mut command, scene), [*scene, printed, rule]);
    }
    compile_fixture(&sandbox, "surface");
    assert_surface(&sandbox, "surface");
}

#[test]
fn each_race_is_reported_until_it_has_its_wait() {
    let sandbox = sandbox();
    compile_fixture(&sandbox, "races");
    let races = || {
        let mut command = Command::new(sandbox.path("races"));
        command.current_dir(sandbox.path(""));
        command
    };
    for (scene, rule) in RACES {
        assert_eq!(play(&mut races(), scene), [*scene, "", rule]);
        assert_eq!(play(races().env("WAIT", "1"), scene), [*scene, "", ""]);
        let options = ["--faults", "none"];
        let search = explore(&sandbox, 1, &options, &format!("./races {scene}"));
        assert_eq!(each(&search, "rule"), [*rule], "{scene}");
        explore(&sandbox, 0, &options, &format!("WAIT=1 ./races {scene}"));
    }
}

#[test]
fn each_rule_about_calls_has_a_scene() {
    let mut shown = vec![
        "exit-status",
        "check-failed",
        "wrong-result",
        "hidden-failure",
        "spurious-failure",
        "model-differs",
    ];
    shown.extend(SCENES.iter().map(|(.., rule)| rule));
    shown.extend(RACES.iter().map(|(_, rule)| rule));
    for rule in understudy_model::gds::rules::ALL {
        assert!(shown.contains(&rule.name), "{}", rule.name);
    }
}
