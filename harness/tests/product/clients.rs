//! Real clients of cgroups, on the simulator.

use std::process::Command;

use cgroups_rs::cgroup_builder::CgroupBuilder;
use cgroups_rs::{CgroupPid, hierarchies};
use understudy::cgroup;
use understudy::internal::{DebianSuite, Workshop, run};

use crate::guest::Guest;
use crate::sandbox::Sandbox;

/// Builds one of Linux 6.1's selftests.
fn selftest(sandbox: &Sandbox, name: &str) -> String {
    let folder = "tools/testing/selftests";
    let workshop = Workshop::enter(None).unwrap();
    let source = workshop
        .debian_source(DebianSuite::Bookworm, "linux", folder)
        .unwrap();
    let mut cc = Command::new("cc");
    cc.args([
        "-w",
        "-pthread",
        &format!("{name}.c"),
        "cgroup_util.c",
        "-o",
    ])
    .arg(sandbox.path(name));
    run(cc.current_dir(source.root.join(folder).join("cgroup"))).unwrap();
    sandbox.path(name).display().to_string()
}

/// Requires a result of each of these tests. An update of the kernel may bring others.
#[track_caller]
fn assert_results(said: &str, result: &str, prefix: &str, names: &str) {
    for name in names.split_whitespace() {
        let ending = format!(" {prefix}_{name}");
        let has_result = |line: &str| {
            line.starts_with(result) && line.ends_with(&ending) && !line.contains("SKIP")
        };
        assert!(said.lines().any(has_result), "{name}: {said}");
    }
}

#[test]
fn the_kernels_own_selftests() {
    let sandbox = Sandbox::new();
    let program = selftest(&sandbox, "test_freezer");
    let said = sandbox.run(&["cgroup", "run", "--", &program]).stdout;
    let passing = "simple tree forkbomb mkdir rmdir migrate vfork";
    assert_results(&said, "ok ", "test_cgfreezer", passing);
    let with_ptrace = "ptrace stopped ptraced";
    assert_results(&said, "not ok ", "test_cgfreezer", with_ptrace);

    let program = selftest(&sandbox, "test_kill");
    let said = sandbox.run(&["cgroup", "run", "--", &program]).stdout;
    assert_results(&said, "ok ", "test_cgkill", "simple tree forkbomb");
}

/// The others need a page cache, swap or sockets.
#[test]
fn the_kernels_selftests_of_memory_limits() {
    let sandbox = Sandbox::new();
    let program = selftest(&sandbox, "test_memcontrol");
    let said = sandbox.run(&["cgroup", "run", "--", &program]).stdout;
    for name in [
        "subtree_control",
        "high_sync",
        "oom_events",
        "oom_group_leaf_events",
        "oom_group_parent_events",
        "oom_group_score_events",
    ] {
        let passes =
            |line: &str| line.starts_with("ok ") && line.ends_with(name) && !line.contains("SKIP");
        assert!(said.lines().any(passes), "{name}: {said}");
    }
}

/// It makes a namespace.
#[test]
fn the_kernels_core_selftest_in_a_guest() {
    let (sandbox, guest) = (Sandbox::new(), Guest::new());
    guest.add_file(&selftest(&sandbox, "test_core"));
    let said = guest.run("understudy cgroup run -- /job/test_core");
    let passing =
        "internal_process_constraint top_down_constraint_enable top_down_constraint_disable
        no_internal_process_constraint_on_threads parent_becomes_threaded invalid_domain populated
        proc_migration thread_migration destroy lesser_euid_open lesser_ns_open";
    assert_results(&said, "ok ", "test_cgcore", passing);
}

#[test]
fn cgroup_tools() {
    let script = "cgcreate -g memory,pids:job && cgset -r memory.max=1G job && cgget -nv -r memory.max job &&
        cgexec -g memory:job grep job /proc/self/cgroup | grep -c . && cgdelete -g memory,pids:job && lscgroup | grep -c job";
    let output = cgroup::Command::new("sh")
        .args(["-c", script])
        .output()
        .unwrap();
    assert_eq!(
        String::from_utf8_lossy(&output.stdout),
        "1073741824\n1\n0\n",
        "{output:?}"
    );
}

/// This is what cargo does with `understudy cgroup run --` as its runner.
#[test]
fn a_test_binary_with_the_cgroups_rs_crate() {
    let this = std::env::current_exe().unwrap();
    let arguments = [
        "cgroup",
        "run",
        "--",
        this.to_str().unwrap(),
        "--ignored",
        "--exact",
        "clients::under_the_runner",
    ];
    assert!(
        Sandbox::new()
            .run(&arguments)
            .exits(0)
            .stdout
            .contains("1 passed")
    );
}

#[test]
#[ignore = "the test above runs it on the simulator"]
fn under_the_runner() {
    assert!(
        rustix::fs::access("/dev/understudy", rustix::fs::Access::EXISTS).is_ok(),
        "this is not the simulator"
    );
    let job = CgroupBuilder::new("job")
        .cpu()
        .quota(200_000)
        .period(100_000)
        .done()
        .build(hierarchies::auto())
        .unwrap();
    let available = || std::thread::available_parallelism().unwrap().get();
    assert_eq!(available(), 4);
    let me = || CgroupPid::from(u64::from(std::process::id()));
    job.add_task_by_tgid(me()).unwrap();
    assert_eq!((available(), job.procs()), (2, vec![me()]));
    assert!(job.delete().is_err());
    job.remove_task_by_tgid(me())
        .and_then(|()| job.delete())
        .unwrap();
}

#[test]
fn a_go_program_sleeps_in_virtual_time() {
    let sandbox = Sandbox::new();
    sandbox.compile_go("cgroup/cleanup.go", "cleanup");
    assert_eq!(
        sandbox
            .run(&["cgroup", "run", "--cpus", "7", "--", "./cleanup"])
            .exits(0)
            .stdout,
        "7 max\n"
    );
    let search = [
        "cgroup",
        "explore",
        "--faults",
        "busy,eintr",
        "--check",
        "test ! -e /sys/fs/cgroup/job",
        "--",
        "./cleanup",
    ];
    assert!(
        sandbox
            .run(&search)
            .exits(0)
            .stdout
            .contains("whole enumeration")
    );
}
