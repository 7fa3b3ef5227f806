//! One program in each language: two tasks wait for a while, and then race to make a cgroup.

use std::time::Duration;

use serde_json::Value;

use crate::sandbox::{Sandbox, fixture, places, text};

const POOL: &str = "/sys/fs/cgroup/pool";
const RACES: [&str; 4] = ["--faults", "preempt", "--depth", "1"];

fn with_source(name: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    std::fs::copy(fixture(&format!("cgroup/pool/{name}")), sandbox.path(name)).unwrap();
    sandbox
}

fn assert_clean_if_careful(sandbox: &Sandbox, command: &[&str]) {
    let run = sandbox.explore(0, &RACES, &[command, &["careful"]].concat());
    assert!(
        run["exhaustive"] == true && run["cases"].as_u64() > Some(1),
        "{run}"
    );
}

/// Requires SARIF to point at the line that has the comment `the race`.
fn assert_points_at_race(sandbox: &Sandbox, source: &str, command: &[&str]) {
    let arguments = [
        &["cgroup", "explore", "--format", "sarif"],
        &RACES[..],
        &["--"],
        command,
    ]
    .concat();
    let sarif: Value = serde_json::from_str(&sandbox.run(&arguments).exits(1).stdout).unwrap();
    let place = &sarif["runs"][0]["results"][0]["locations"][0]["physicalLocation"];
    let line = sandbox
        .read(source)
        .lines()
        .position(|line| line.ends_with("the race"))
        .unwrap()
        + 1;
    assert!(
        text(&place["artifactLocation"]["uri"]).ends_with(source),
        "{place}"
    );
    assert_eq!(place["region"]["startLine"], line);
}

#[test]
fn c() {
    let sandbox = Sandbox::new();
    let source = std::fs::read_to_string(fixture("cgroup/races.c")).unwrap();
    sandbox.write("races.c", source.replace("/* the race */", "// the race"));
    sandbox
        .tool("cc", &["-g", "-O2", "-pthread", "races.c", "-o", "races"])
        .exits(0);
    assert_points_at_race(&sandbox, "races.c", &["./races", "threads", "ensure_pool"]);
}

#[test]
fn cpp_with_and_without_sanitisers() {
    let sandbox = with_source("pool.cc");
    for option in ["-O0", "-fsanitize=address,undefined"] {
        sandbox
            .tool("c++", &["-g", option, "-pthread", "pool.cc", "-o", "pool"])
            .exits(0);
        assert_clean_if_careful(&sandbox, &["./pool"]);
        assert_points_at_race(&sandbox, "pool.cc", &["./pool"]);
    }
    sandbox.write("empty.c", "int main(void) { return 0; }");
    sandbox
        .tool("cc", &["-fsanitize=address", "empty.c", "-o", "empty"])
        .exits(0);
    sandbox.run(&["cgroup", "run", "--", "./empty"]).exits(0);
}

#[test]
fn rust() {
    let sandbox = with_source("pool.rs");
    sandbox
        .tool("rustc", &["--edition=2024", "-g", "pool.rs"])
        .exits(0);
    assert_clean_if_careful(&sandbox, &["./pool"]);
    assert_points_at_race(&sandbox, "pool.rs", &["./pool"]);
}

#[test]
fn go() {
    let sandbox = with_source("pool.go");
    sandbox.compile_go("cgroup/pool/pool.go", "pool");
    assert_clean_if_careful(&sandbox, &["./pool"]);
    assert_points_at_race(&sandbox, "pool.go", &["./pool"]);
}

#[test]
fn python() {
    let sandbox = with_source("pool.py");
    assert_clean_if_careful(&sandbox, &["/usr/bin/python3", "pool.py"]);
    assert_points_at_race(&sandbox, "pool.py", &["/usr/bin/python3", "pool.py"]);
}

#[test]
fn shells() {
    let sandbox = with_source("pool.sh");
    for shell in ["sh", "bash"] {
        assert_clean_if_careful(&sandbox, &[shell, "pool.sh"]);
        assert_points_at_race(&sandbox, "pool.sh", &[shell, "pool.sh"]);
    }
}

#[test]
fn node() {
    let script = r#"
        const fs = require("fs/promises"), sleep = require("timers/promises").setTimeout;
        const pool = "/sys/fs/cgroup/pool", recursive = process.argv.includes("careful");
        const ensure = () => sleep(60000).then(() => fs.access(pool)).catch(() => fs.mkdir(pool, { recursive }));
        setTimeout(() => process.exit(2), 70000).unref();
        Promise.all([ensure(), sleep(10).then(ensure)]);"#;
    let sandbox = Sandbox::new();
    assert_clean_if_careful(&sandbox, &["node", "-e", script]);
    assert!(
        places(&sandbox.explore(1, &RACES, &["node", "-e", script]))
            .contains(&"exit-status: preempt at mkdir".into())
    );
}

#[test]
fn java() {
    let sandbox = with_source("Pool.java");
    sandbox.tool("javac", &["Pool.java"]).exits(0);
    assert_clean_if_careful(&sandbox, &["java", "Pool"]);
}

#[test]
fn tokio() {
    let this = std::env::current_exe().unwrap();
    let command = [
        this.to_str().unwrap(),
        "--ignored",
        "--exact",
        "machine::runtimes::pool_with_tokio",
    ];
    assert_clean_if_careful(&Sandbox::new(), &command);
}

#[test]
#[ignore = "the test above explores it"]
fn pool_with_tokio() {
    assert!(
        std::path::Path::new("/dev/understudy").exists(),
        "this is not the simulator"
    );
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_time()
        .build()
        .unwrap();
    let ensure = || async {
        tokio::time::sleep(Duration::from_secs(60)).await;
        tokio::fs::create_dir_all(POOL).await
    };
    let tasks = [runtime.spawn(ensure()), runtime.spawn(ensure())];
    runtime.block_on(async {
        for task in tasks {
            tokio::time::timeout(Duration::from_secs(70), task)
                .await
                .unwrap()
                .unwrap()
                .unwrap();
        }
    });
}
