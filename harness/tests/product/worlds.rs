//! The worlds and the rivals that public reports need. Each fixture has its bug, and is right with `-DFIXED`.

use crate::sandbox::{Sandbox, each, fixture};

/// The exit statuses of a fixture as it is, and fixed.
fn statuses(name: &str, options: &[&str]) -> [Option<i32>; 2] {
    let sandbox = Sandbox::new();
    [&[][..], &["-DFIXED"]].map(|defines| {
        let program = sandbox.compile(name, defines);
        let arguments = [&["cgroup"], options, &["--", &program]].concat();
        sandbox
            .command(env!("CARGO_BIN_EXE_understudy"), &arguments)
            .output()
            .unwrap()
            .status
            .code()
    })
}

fn shell(options: &[&str], script: &str) -> String {
    let arguments = [&["cgroup", "run"], options, &["--", "sh", "-c", script]].concat();
    Sandbox::new().run(&arguments).exits(0).stdout
}

#[test]
fn each_bug_shows_only_in_the_world_that_has_it() {
    for (name, world) in [
        ("populated_root", &["--container"][..]),
        ("no_swap", &["--without", "memory.swap.*"]),
    ] {
        assert_eq!(statuses(name, &["run"]), [Some(0); 2], "{name}");
        assert_eq!(
            statuses(name, &[&["run"], world].concat()),
            [Some(1), Some(0)],
            "{name}"
        );
    }
}

#[test]
fn removing_a_cgroup_signals_its_eventfd() {
    for command in [&["run"][..], &["explore", "--faults", "none"]] {
        let options = [command, &["--layout", "v1"]].concat();
        assert_eq!(statuses("oom_eventfd", &options), [Some(1), Some(0)]);
    }
}

#[test]
fn another_manager_takes_a_controller_only_when_asked_to() {
    let check = "grep -qx 0 /sys/fs/cgroup/mine/cpuset.cpus";
    let search = |faults| {
        statuses(
            "controller_taken",
            &["explore", "--faults", faults, "--check", check],
        )
    };
    assert_eq!(search("controller-off"), [Some(1), Some(0)]);
    assert_eq!(search("kernel")[0], search("kernel")[1]);
}

#[test]
fn a_freeze_that_is_stuck_hangs_a_program_that_waits_for_ever() {
    let script = |waiting: &str| {
        format!(
            "cd /sys/fs/cgroup; mkdir job; sleep 1000000 & echo $! >job/cgroup.procs; echo 1 >job/cgroup.freeze
            {waiting}; echo 0 >job/cgroup.freeze"
        )
    };
    let endless = script("until grep -q 'frozen 1' job/cgroup.events; do sleep 3600; done");
    let bounded =
        script("for try in 1 2 3; do grep -q 'frozen 1' job/cgroup.events || sleep 1; done");
    let sandbox = Sandbox::new();
    let options = ["--faults", "stuck"];
    assert_eq!(
        each(
            &sandbox.explore(1, &options, &["sh", "-c", &endless]),
            "rule"
        ),
        ["hang"]
    );
    sandbox.explore(0, &options, &["sh", "-c", &bounded]);
}

#[test]
fn a_container_sees_its_own_cgroup_at_the_top() {
    let script = "cat /proc/self/cgroup /sys/fs/cgroup/cpu.max";
    assert_eq!(shell(&["--container"], script), "0::/\nmax 100000\n");
    let script = "grep :memory: /proc/self/cgroup | cut -d: -f3; grep cgroup/memory /proc/self/mountinfo | cut -d' ' -f4,5";
    assert_eq!(
        shell(&["--container", "--layout", "v1"], script),
        "/container\n/container /sys/fs/cgroup/memory\n"
    );
}

#[test]
fn a_user_in_a_container_gets_a_cgroup_with_controllers() {
    let script = "cat /proc/self/cgroup /proc/1/cgroup /sys/fs/cgroup/delegated/memory.max";
    let options = ["--container", "--user", "1000", "--setup", "sleep 1000 &"];
    assert_eq!(shell(&options, script), "0::/delegated\n0::/init\nmax\n");
}

#[test]
fn a_kernel_can_lack_a_controller_but_not_what_every_kernel_has() {
    let listed = shell(
        &["--without", "memory", "--without", "io"],
        "cat /sys/fs/cgroup/cgroup.controllers",
    );
    assert_eq!(listed, "cpuset cpu hugetlb pids rdma misc\n");
    for pattern in ["memroy", "cgroup.procs"] {
        Sandbox::new().refuses(
            &["cgroup", "run", "--without", pattern, "--", "true"],
            pattern,
        );
    }
}

#[test]
fn the_calls_around_the_model_give_what_linux_does() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("calls", &["-w"]);
    let expected = std::fs::read_to_string(fixture("cgroup/calls.expected")).unwrap();
    assert_eq!(
        sandbox
            .run(&["cgroup", "run", "--", &program])
            .exits(0)
            .stdout,
        expected
    );
    sandbox.explore(
        0,
        &["--faults", "none"],
        &["sh", "-c", &format!("{program} >said")],
    );
    assert_eq!(sandbox.read("said"), expected);
}

#[test]
fn nothing_of_the_host_shows_through() {
    let script = "cd /sys/fs/cgroup; echo +cpuset >cgroup.subtree_control; mkdir job; echo 5-6 >job/cpuset.cpus
        echo 0 >job/cgroup.procs; cat /proc/self/cpuset /proc/pressure/io; grep Cpus_allowed_list /proc/self/status
        grep -c ^processor /proc/cpuinfo; head -1 /sys/kernel/cgroup/delegate";
    let idle = "avg10=0.00 avg60=0.00 avg300=0.00 total=0";
    assert_eq!(
        shell(&["--cpus", "7"], script),
        format!("/job\nsome {idle}\nfull {idle}\nCpus_allowed_list:\t5-6\n7\ncgroup.procs\n")
    );
}

#[test]
fn a_nested_run_says_what_is_wrong() {
    let inner = [
        env!("CARGO_BIN_EXE_understudy"),
        "cgroup",
        "run",
        "--",
        "true",
    ];
    let run = Sandbox::new()
        .run(&[&["cgroup", "run", "--"][..], &inner].concat())
        .exits(3);
    assert!(run.stderr.contains("cannot be nested"), "{}", run.stderr);
}

#[test]
fn what_a_seccomp_profile_takes_away_is_named() {
    let sandbox = Sandbox::new();
    let docker = sandbox.compile("like_docker", &[]);
    let said = |script| {
        let command = [
            env!("CARGO_BIN_EXE_understudy"),
            "cgroup",
            "run",
            "--",
            "sh",
            "-c",
            script,
        ];
        sandbox.tool(&docker, &command).exits(0).stderr
    };
    assert_eq!(said("ls /sys/fs/cgroup"), "");
    let named = said("exec 3</sys/fs/cgroup");
    assert!(
        named.contains("refuses `clone3`") && named.contains("refuses `bpf`"),
        "{named}"
    );
}

#[test]
fn each_run_has_an_empty_run_folder_of_its_own() {
    let script = "mkdir /run/understudy-test /sys/fs/cgroup/job && rmdir /sys/fs/cgroup/job 2>/dev/null; ls -d /run/understudy-test";
    let script = format!("test ! -e /run/understudy-test && {{ {script}; }}");
    let search = Sandbox::new().explore(0, &["--faults", "rivals"], &["sh", "-c", &script]);
    assert!(search["cases"].as_u64().unwrap() > 2, "{search}");
    assert!(!std::path::Path::new("/run/understudy-test").exists());
}
