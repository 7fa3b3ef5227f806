//! Debian's libbpf-tools on Debian's kernels, against real loads in a guest.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use understudy::internal::{DebianSuite, kernels, run};
use understudy_model::cgroup::Kernel;

use super::{causes_of, libbpf};
use crate::libbpf_tools;
use crate::sandbox::{Sandbox, fixture, items, text};

/// Returns what is found, and requires that the programs which a relocation stops are the same in a guest.
fn findings_on(kernel: Kernel) -> Vec<String> {
    let sandbox = Sandbox::new();
    sandbox.run(&["setup", "libbpf@trixie"]).exits(0);
    kernels::set_up(kernel, None).unwrap();
    let image = kernels::open(kernel).unwrap().kernel;
    fs::create_dir(sandbox.path("objects")).unwrap();
    let objects = libbpf_tools::extract(&sandbox.path("objects"));
    assert!(objects.len() >= 50);

    let libbpf = libbpf(DebianSuite::Trixie);
    let mut cc = Command::new("cc");
    cc.args(["-static", "-o", "init", &fixture("bitfield/load.c"), "-I"])
        .arg(libbpf.join("include"));
    cc.arg(libbpf.join("lib/x86_64-linux-gnu/libbpf.a"))
        .args(["-lelf", "-lz"]);
    run(cc.current_dir(sandbox.path(""))).unwrap();
    let mut guest = Command::new(fixture("bitfield/load_in_guest.sh"));
    let loads = run(guest
        .arg(&image)
        .args(["init", "objects"])
        .current_dir(sandbox.path("")))
    .unwrap();
    let mut real = BTreeMap::new();
    for line in loads.lines() {
        let words = Vec::from_iter(line.split(' '));
        real.insert((words[0], words[1]), words[2]);
    }

    let mut arguments = vec![
        "bitfield",
        "check",
        "--format",
        "json",
        "--subject",
        "libbpf@trixie",
    ];
    arguments.extend(objects.iter().map(|object| object.to_str().unwrap()));
    arguments.extend(["--target", image.to_str().unwrap()]);
    let result: serde_json::Value = serde_json::from_str(&sandbox.run(&arguments).stdout).unwrap();
    let run = &result["runs"][0];
    let rows = items(&run["matrix"]["rows"]);
    assert_eq!(rows.len(), real.len());
    assert!(real.values().filter(|verdict| **verdict == "loads").count() > 250);
    for row in rows {
        let in_guest = real[&(text(&row["object"]), text(&row["program"]))];
        let is_stopped = ["unresolved", "relocation-error"].contains(&in_guest);
        assert_eq!(row["verdicts"][0] == "unresolved", is_stopped, "{row}");
    }
    assert_eq!(run["complete"], true);
    causes_of(run)
}

#[test]
fn on_linux_6_1() {
    assert_eq!(findings_on(Kernel::V6_1), [""; 0]);
}

#[test]
#[ignore = "needs a kernel that Debian may drop"]
fn on_linux_5_10() {
    assert_eq!(
        findings_on(Kernel::V5_10),
        ["memleak__percpu_alloc_percpu not-in-kernel"]
    );
}

#[test]
#[ignore = "needs a kernel that Debian may drop"]
fn on_linux_6_12() {
    assert_eq!(findings_on(Kernel::V6_12), [""; 0]);
}
