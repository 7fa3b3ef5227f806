//! The simulator against kernels, by programs of system calls: recorded ones, and a live one under QEMU.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use understudy::cgroup::{Kernel, Layout};
use understudy::internal::kernels;

use crate::sandbox::{Sandbox, each, items, repository, text};

const CONFORM: [&str; 8] = [
    "cgroup", "conform", "--level", "calls", "--cpus", "2", "--memory", "512M",
];

fn corpus() -> PathBuf {
    repository().join("corpora/cgroup/calls")
}

fn recorded() -> Vec<Value> {
    let mut programs = Vec::new();
    for file in fs::read_dir(corpus()).unwrap() {
        let bytes = fs::read(file.unwrap().path()).unwrap();
        programs.push(serde_json::from_slice(&bytes).unwrap());
    }
    programs
}

/// A saved case on the v2 layout, with other steps.
fn saved_with(steps: Value) -> String {
    let is_v2 = |saved: &Value| saved["case"]["calls"]["world"]["layout"] == "v2";
    let mut saved = recorded().into_iter().find(is_v2).unwrap();
    saved["case"]["calls"]["steps"] = steps;
    saved.to_string()
}

fn exchange(task: u8, name: &str, arguments: Value, kernel: &str) -> Value {
    let action = json!({"call": {"name": name, "arguments": arguments}});
    json!({"step": {"task": task, "action": action}, "kernel": kernel})
}

#[test]
fn the_simulator_gives_every_recorded_answer() {
    let result = Sandbox::new().json(0, &["replay", corpus().to_str().unwrap()]);
    let runs = items(&result["runs"]);
    assert_eq!(runs.len(), recorded().len());
    assert!(runs.iter().all(|run| run["cases"] == 1));
    let worlds = BTreeSet::from_iter(runs.iter().map(|run| text(&run["version"])));
    assert_eq!(worlds.len(), Kernel::ALL.len() * Layout::ALL.len());
}

#[test]
fn an_answer_that_differs_is_a_finding() {
    let sandbox = Sandbox::new();
    let mkdir = || exchange(0, "mkdir", json!([{"text": "a"}, {"number": 0o755}]), "0");
    let file = sandbox.write("calls.json", saved_with(json!([mkdir(), mkdir()])));
    let printed = sandbox.run(&["replay", file]).exits(1).stdout;
    assert!(printed.contains("error[model-differs]"), "{printed}");
    assert!(
        printed.contains("the kernel gives 0, and the simulator EEXIST"),
        "{printed}"
    );
}

#[test]
fn the_suite_may_be_spelt_as_on_the_command_line() {
    let sandbox = Sandbox::new();
    let saved = saved_with(json!([exchange(0, "getuid", json!([]), "0")]));
    let respelt = saved.replace(r#""suite":"cgroup""#, r#""suite":" Cgroup ""#);
    assert_ne!(respelt, saved);
    let file = sandbox.write("calls.json", respelt);
    sandbox.run(&["replay", file]).exits(0);
}

#[test]
fn a_program_that_cannot_be_played_is_refused() {
    let sandbox = Sandbox::new();
    let many = json!(vec![json!({"number": 0}); 7]);
    for (steps, cause) in [
        (json!([]), "1 to 10000 steps"),
        (
            json!([exchange(0, "frobnicate", json!([]), "0")]),
            "no system call `frobnicate`",
        ),
        (
            json!([exchange(8, "getuid", json!([]), "0")]),
            "less than 8",
        ),
        (
            json!([exchange(0, "getuid", many, "0")]),
            "at most 6 arguments",
        ),
    ] {
        let file = sandbox.write("calls.json", saved_with(steps));
        sandbox.refuses(&["replay", file], cause);
    }
}

#[test]
fn a_live_kernel_agrees_and_its_record_replays() {
    let sandbox = Sandbox::new();
    sandbox.run(&["setup", "linux@6.1"]).exits(0);
    let options = ["--cases", "1500", "--record", "programs"];
    let result = sandbox.json(0, &[&CONFORM[..], &options].concat());
    let run = &result["runs"][0];
    assert!(run["cases"].as_u64() >= Some(1500));
    assert_eq!(each(run, "rule"), [""; 0]);
    let reached = Vec::from_iter(items(&run["reach"][0]["reached"]).iter().map(text));
    for call in ["sendmsg", "lseek", "flock", "epoll_wait", "setresuid"] {
        assert!(reached.contains(&call), "{call} is not in {reached:?}");
    }
    sandbox.run(&["replay", "programs"]).exits(0);
}

/// With 6.1 in the place of 5.10, the simulator lists other files than the kernel.
#[test]
fn a_live_difference_is_found_and_shrunk() {
    kernels::set_up(Kernel::V6_1, None).unwrap();
    let image = kernels::open(Kernel::V6_1).unwrap();
    let ready = image.kernel.parent().unwrap();
    let name = ready.file_name().unwrap().to_str().unwrap();
    let sandbox = Sandbox::with_empty_cache();
    let guests = sandbox.path("cache/guests");
    fs::create_dir_all(&guests).unwrap();
    std::os::unix::fs::symlink(ready, guests.join(name.replace("6.1", "5.10"))).unwrap();

    let options = ["--kernel", "5.10", "--seed", "1", "--cases", "500"];
    let result = sandbox.json(1, &[&CONFORM[..], &options].concat());
    let finding = &result["runs"][0]["findings"][0];
    assert_eq!(finding["cause"], "getdents64");
    assert!(items(&finding["case"]["calls"]["steps"]).len() <= 5);
    sandbox.run(&["replay", "understudy-findings"]).exits(1);
}
