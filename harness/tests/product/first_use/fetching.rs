//! What is fetched, and what happens when Debian has moved on.

use std::fs;

use serde_json::Value;

use crate::sandbox::{Sandbox, items, text};

const REAL_CACHE: &str = r#""${UNDERSTUDY_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/understudy}""#;

fn names_in(sandbox: &Sandbox, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(sandbox.path(folder)).unwrap();
    Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()))
}

fn specs(result: &Value) -> Vec<&str> {
    Vec::from_iter(items(&result["runs"]).iter().map(|run| text(&run["spec"])))
}

/// Its cache has every libbpf but Debian 12's, and its `mirror` has only the signed index of Debian 13.
fn without_bookworm() -> Sandbox {
    let real = Sandbox::new();
    real.run(&["setup", "libbpf"]).exits(0);
    let sandbox = Sandbox::with_empty_cache();
    let script = format!(
        "mkdir -p $0/cache/subjects $0/mirror/dists/trixie
         cp -r {REAL_CACHE}/subjects/libbpf-trixie-* {REAL_CACHE}/subjects/libbpf-1.8.0-* $0/cache/subjects
         cp {REAL_CACHE}/apt/trixie-deb/lists/*InRelease $0/mirror/dists/trixie/InRelease
         chmod -R a+rX $0"
    );
    real.tool("sh", &["-ec", &script, sandbox.path("").to_str().unwrap()])
        .exits(0);
    sandbox
}

#[test]
fn a_command_fetches_only_what_it_needs() {
    let sandbox = Sandbox::with_empty_cache();
    let check = [
        "understudy",
        "check",
        "--subject",
        "libbpf@1.5",
        "--cases",
        "50",
    ];
    sandbox
        .tool("env", &[&["UNDERSTUDY_FETCH=0"][..], &check].concat())
        .exits(3);
    sandbox
        .tool("env", &[&["UNDERSTUDY_FETCH=1"][..], &check].concat())
        .exits(0);
    assert_eq!(names_in(&sandbox, "cache/subjects").len(), 1);
    assert_eq!(names_in(&sandbox, "cache/debian/trixie"), ["libbpf-dev"]);
    assert!(!sandbox.path("cache/guests").exists());
}

#[test]
fn what_cannot_be_fetched_is_incomplete_and_the_rest_runs() {
    let sandbox = Sandbox::with_empty_cache();
    let line = "UNDERSTUDY_FETCH=1 UNDERSTUDY_MIRROR=file:$PWD understudy check --subject libbpf@1.5 --subject aya --cases 50 --format json";
    let result: Value =
        serde_json::from_str(&sandbox.tool("sh", &["-c", line]).exits(3).stdout).unwrap();
    let complete = Vec::from_iter(items(&result["runs"]).iter().map(|run| &run["complete"]));
    assert_eq!(complete, [false, true]);
}

#[test]
fn a_release_that_has_left_the_mirror_costs_only_its_subjects() {
    let sandbox = without_bookworm();
    let check = ["check", "--subject", "libbpf", "--cases", "50"];

    // A mistyped mirror says nothing about any release.
    let nowhere = format!("file:{}", sandbox.path("nowhere").display());
    sandbox
        .run(&["setup", "libbpf", "--mirror", &nowhere])
        .exits(3);
    sandbox.run(&check).exits(3);

    let mirror = format!("file:{}", sandbox.path("mirror").display());
    let setup = sandbox
        .run(&["setup", "libbpf", "--mirror", &mirror])
        .exits(0);
    assert_eq!(setup.stdout.lines().count(), 2);
    assert!(
        setup
            .stderr
            .contains("skipped libbpf@1.1.2: Debian bookworm has left"),
        "{}",
        setup.stderr
    );
    assert_eq!(
        specs(&sandbox.json(0, &check)),
        ["libbpf@1.5.0", "libbpf@1.8.0"]
    );
    assert!(
        sandbox
            .run(&check)
            .stderr
            .contains("warning: skipped libbpf@1.1.2")
    );

    sandbox
        .run(&["setup", "libbpf@1.1", "--mirror", &mirror])
        .exits(3);
    sandbox.run(&["check", "--subject", "libbpf@1.1"]).exits(3);

    // This mirror has it.
    sandbox.run(&["setup", "libbpf"]).exits(0);
    assert_eq!(specs(&sandbox.json(0, &check)).len(), 3);
}

#[test]
fn a_later_point_release_keeps_its_spec_and_its_known_defects() {
    let sandbox = without_bookworm();
    let bump = r#"sed -i 's/"version":"[^"]*"/"version":"1.5.99"/' cache/subjects/libbpf-trixie-*/understudy-stamp.json"#;
    sandbox.tool("sh", &["-c", bump]).exits(0);
    for spec in ["libbpf@1.5.0", "libbpf@1.5.99", "libbpf@trixie"] {
        let result = sandbox.json(0, &["check", "--subject", spec, "--cases", "2000"]);
        assert_eq!(specs(&result), ["libbpf@1.5.0"]);
        assert_eq!(result["runs"][0]["version"], "1.5.99");
        assert!(!items(&result["runs"][0]["findings"]).is_empty());
    }
}
