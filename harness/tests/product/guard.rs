//! The real hierarchy cannot be changed. This is tried in a guest, and never on the host.

use std::process::Command;

use understudy::cgroup::Kernel;
use understudy::internal::{kernels, run};

use crate::sandbox::{Sandbox, fixture};

fn in_guest(kernel: Kernel, script: &str) -> String {
    let (sandbox, binary) = (Sandbox::new(), env!("CARGO_BIN_EXE_understudy"));
    kernels::set_up(kernel, None).unwrap();
    run(Command::new("strip")
        .arg("-o")
        .arg(sandbox.path("understudy"))
        .arg(binary))
    .unwrap();
    let libraries = run(Command::new("ldd").arg(binary)).unwrap();
    let start = "exec 2>&1; touch /this-is-the-guest; chmod 755 /; export LD_LIBRARY_PATH=$PWD";
    let mut guest = Command::new(fixture("cgroup/guest.sh"));
    guest
        .args(["--cpus", "1"])
        .arg(kernels::open(kernel).unwrap().kernel)
        .current_dir(sandbox.path(""));
    guest.args([
        sandbox.write("script", format!("{start}\n{script}")),
        "understudy",
        &fixture("cgroup/guard.sh"),
    ]);
    guest.args(["intruder", "ways_in"].map(|name| sandbox.compile(name, &["-static"])));
    run(guest.args(
        libraries
            .split_whitespace()
            .filter(|word| word.starts_with('/')),
    ))
    .unwrap()
}

#[test]
fn nobody_gets_through_with_or_without_namespaces() {
    assert_eq!(
        Vec::from_iter(in_guest(Kernel::V6_1, "./ways_in && sh guard.sh").lines()),
        [
            // What ways_in.c expects of the simulator is what a kernel does.
            "ok",
            "root, namespaces: unchanged: tried",
            "user, namespaces: unchanged: tried",
            "root, namespaces, explore: unchanged: tried",
            "user, namespaces, explore: unchanged: tried",
            "descriptor: unchanged: error: descriptor 8 is open on the real cgroup hierarchy; close it first",
            "folder: unchanged: error: the working directory is in the real cgroup hierarchy; start somewhere else",
            "root, no namespaces: unchanged: tried",
            "user, no namespaces: unchanged: tried",
            "root, no namespaces, explore: unchanged: tried",
            "user, no namespaces, explore: unchanged: tried",
            "user, unguarded: CHANGED",
        ]
    );
}

#[test]
fn with_no_way_to_protect_it_nothing_runs() {
    let without_ptrace =
        "echo 3 >/proc/sys/kernel/yama/ptrace_scope; echo 9 >/proc/sys/user/max_mnt_namespaces";
    let said = in_guest(
        Kernel::V5_10,
        &format!(
            "sh guard.sh; {without_ptrace}; ./understudy cgroup run -- true || echo status $?"
        ),
    );
    let refusal = "the real cgroup hierarchy cannot be protected here";
    assert_eq!(
        [refusal, "unchanged: tried", "CHANGED"].map(|part| said.matches(part).count()),
        [4, 4, 1],
        "{said}"
    );
    assert!(
        said.contains("this host forbids ptrace") && said.ends_with("status 3\n"),
        "{said}"
    );
}
