//! `cgroup run`, and the builder that does the same.

use std::time::Duration;

use understudy::cgroup::{Cgroupfs, Command, INIT, Kernel, Layout, TaskState, World};
use understudy::internal::{kernels, run};

use crate::sandbox::{Finished, Sandbox, fixture};

fn shell(options: &[&str], script: &str) -> Finished {
    Sandbox::new().run(
        &[
            &["cgroup", "run"],
            options,
            &["--", "sh", "-c", &format!("cd /sys/fs/cgroup; {script}")],
        ]
        .concat(),
    )
}

#[test]
fn the_probes_print_what_real_kernels_did() {
    for (probe, option, value, expected) in [
        ("probe_v2.sh", "--kernel", "5.10", "probe_v2.expected.5.10"),
        ("probe_v2.sh", "--kernel", "6.1", "probe_v2.expected"),
        ("probe_v2.sh", "--kernel", "6.12", "probe_v2.expected.6.12"),
        ("probe_v1.sh", "--layout", "v1", "probe_v1.expected"),
    ] {
        let [probe, expected] =
            [probe, expected].map(|name| fixture(&format!("cgroup/probes/{name}")));
        let run = Sandbox::new()
            .run(&[
                "cgroup",
                "run",
                option,
                value,
                "--",
                "sh",
                &probe,
                "/sys/fs/cgroup",
            ])
            .exits(0);
        assert_eq!(
            run.stdout,
            std::fs::read_to_string(expected).unwrap(),
            "{}",
            run.stderr
        );
    }
}

#[test]
fn every_ordinary_way_in_works_in_real_and_in_virtual_time() {
    let sandbox = Sandbox::new();
    for options in [&[][..], &["-static"]] {
        let program = sandbox.compile("ways_in", options);
        assert_eq!(
            sandbox
                .run(&["cgroup", "run", "--", &program])
                .exits(0)
                .stdout,
            "ok\n"
        );
        sandbox
            .run(&["cgroup", "explore", "--faults", "none", "--", &program])
            .exits(0);
    }
}

#[test]
fn what_those_ways_expect_is_what_a_kernel_does() {
    let sandbox = Sandbox::new();
    kernels::set_up(Kernel::V6_1, None).unwrap();
    let mut guest = std::process::Command::new(fixture("cgroup/guest.sh"));
    guest
        .args(["--cpus", "1"])
        .arg(kernels::open(Kernel::V6_1).unwrap().kernel);
    guest.arg(sandbox.path(sandbox.write("script", "touch /this-is-the-guest; ./ways_in")));
    guest.arg(sandbox.compile("ways_in", &["-static"]));
    assert_eq!(run(&mut guest).unwrap(), "ok\n");
}

#[test]
fn streams_and_statuses_pass_through() {
    let run = shell(&[], "echo out; echo err >&2; exit 7").exits(7);
    assert_eq!((&*run.stdout, &*run.stderr), ("out\n", "err\n"));
    shell(&[], "kill -TERM $$").exits(143);
}

#[test]
fn a_process_that_freezes_or_kills_itself_gets_no_further() {
    for _ in 0..10 {
        let script = |file| {
            format!(
                "test -e /dev/understudy && mkdir job; echo 0 >job/cgroup.procs; echo 1 >job/{file}"
            )
        };
        shell(&["--timeout", "200ms"], &script("cgroup.freeze")).exits(124);
        shell(&[], &script("cgroup.kill")).exits(137);
    }
}

#[test]
fn a_trace_gives_the_rule_behind_a_refusal() {
    let script = "echo +memory >cgroup.subtree_control; mkdir job; echo $$ >job/cgroup.procs; echo +memory >job/cgroup.subtree_control";
    let trace = shell(&["--trace"], script).exits(1).stderr;
    assert!(
        trace.contains(
            r#"write /job/cgroup.subtree_control "+memory\n" -> EBUSY: the cgroup has processes"#
        ),
        "{trace}"
    );
}

#[test]
fn a_program_sees_its_world() {
    let script = "id -u; nproc; grep MemTotal /proc/meminfo; grep -c cgroup /proc/mounts; readlink cpu; tail -1 /proc/self/cgroup
        mkdir cpuset/two; echo 3-4 >cpuset/two/cpuset.cpus; echo 0 >cpuset/two/cpuset.mems; echo $$ >cpuset/two/tasks; nproc";
    let seen = shell(
        &["--cpus", "70", "--memory", "1G", "--layout", "hybrid"],
        script,
    )
    .exits(0)
    .stdout;
    assert_eq!(
        seen,
        "0\n70\nMemTotal:        1048576 kB\n9\ncpu,cpuacct\n0::/\n2\n"
    );
}

#[test]
fn a_delegated_user_owns_one_cgroup() {
    let script =
        "id -u; cat /proc/self/cgroup; mkdir delegated/job && echo $$ >delegated/job/cgroup.procs && echo moved
        mkdir job || echo 1G >delegated/memory.max || echo $$ >cgroup.procs || echo confined";
    assert_eq!(
        shell(&["--user", "1000"], script).exits(0).stdout,
        "1000\n0::/delegated\nmoved\nconfined\n"
    );
}

#[test]
fn counters_and_oom_kills_come_from_options_and_from_a_file() {
    let script = "echo +memory >cgroup.subtree_control; mkdir job; cat job/memory.current
        echo set job/memory.stat:anon=4K >/dev/understudy; head -1 job/memory.stat
        sh -c 'echo $$ >job/cgroup.procs; sleep 100'; echo $?; grep 'oom_kill ' job/memory.events";
    let run = shell(
        &[
            "--set",
            "job/memory.current=1M",
            "--oom-kill",
            "job",
            "--set",
            "other/memory.current=1",
        ],
        script,
    )
    .exits(0);
    assert_eq!(run.stdout, "1048576\nanon 4096\n137\noom_kill 1\n");
    assert!(
        run.stderr
            .contains("there is no other/memory.current to set"),
        "{}",
        run.stderr
    );
}

#[test]
fn a_device_filter_is_attached_and_nothing_is_loaded() {
    let sandbox = Sandbox::new();
    let run = sandbox
        .run(&[
            "cgroup",
            "run",
            "--",
            &sandbox.compile("device_filter", &[]),
        ])
        .exits(0);
    assert_eq!(run.stdout, "ok\n");
    assert!(
        run.stderr
            .contains("`bpf`, other than for a device filter, is not modelled"),
        "{}",
        run.stderr
    );
}

fn is_running(marker: &str) -> bool {
    let commands = std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .flat_map(|entry| std::fs::read(entry.path().join("cmdline")));
    commands
        .into_iter()
        .any(|command| command == format!("sleep\0{marker}\0").as_bytes())
}

#[test]
fn nothing_outlives_an_exit_a_timeout_or_an_interrupt() {
    let marker = format!("9{}", std::process::id());
    let daemon = format!(
        "trap '' INT; setsid sleep {marker} & until grep -q '^sleep' /proc/$!/cmdline; do :; done"
    );
    shell(&[], &daemon).exits(0);
    assert!(
        shell(&["--timeout", "1s"], &format!("{daemon}; wait"))
            .exits(124)
            .stderr
            .contains("timeout of 1s")
    );
    shell(
        &[],
        &format!("{daemon}; kill -INT $(cut -d' ' -f4 /proc/$PPID/stat); wait"),
    )
    .exits(130);
    assert!(!is_running(&marker));
}

#[test]
fn what_cannot_run_is_named() {
    let sandbox = Sandbox::new();
    for program in ["no-such-program", "./no-such-program"] {
        assert!(
            sandbox
                .run(&["cgroup", "run", "--", program])
                .exits(127)
                .stderr
                .contains(&format!("cannot run `{program}`"))
        );
    }
    sandbox.refuses(
        &["cgroup", "run", "--setup", "exit 4", "--", "true"],
        "--setup failed with exit status: 4",
    );
    sandbox.refuses(
        &["cgroup", "run", "--kernel", "4.19", "--", "true"],
        "there are 5.10",
    );
    sandbox.refuses(
        &["cgroup", "run", "--set", "memory.current", "--", "true"],
        "FILE=VALUE",
    );
    assert!(
        shell(&[], "while :; do sleep 99 & done")
            .exits(125)
            .stderr
            .contains("limit of 2048 processes")
    );
}

#[test]
fn a_test_prepares_the_world_and_looks_at_it_afterwards() {
    let mut fs = Cgroupfs::new(World::default().layout(Layout::V1));
    fs.mkdir("freezer/old").unwrap();
    let straggler = fs.fork(INIT).unwrap();
    fs.write("freezer/old/tasks", straggler.to_string())
        .unwrap();
    let script =
        "read -r name; kill -9 $(cat old/tasks); rmdir old && mkdir $name && echo $GREETING";
    let mut command = Command::new("sh");
    command
        .args(["-c", script])
        .cgroupfs(fs)
        .current_dir("/sys/fs/cgroup/freezer")
        .env("GREETING", "hi")
        .input("new\n");
    let output = command.output().unwrap();
    assert_eq!(
        (output.status.code(), &output.stdout[..]),
        (Some(0), &b"hi\n"[..])
    );
    assert!(
        output.cgroupfs.metadata("freezer/new").is_ok()
            && output.cgroupfs.task_state(straggler).is_none()
    );
    assert_eq!(output.cgroupfs.task_state(INIT), Some(TaskState::Running));
    assert!(
        output
            .trace
            .iter()
            .any(|line| line.ends_with("rmdir /freezer/old -> ok"))
    );

    let error = |command: &mut Command| command.output().unwrap_err().to_string();
    assert!(
        error(
            Command::new("sleep")
                .arg("100")
                .timeout(Duration::from_millis(50))
        )
        .contains("timeout of 50ms")
    );
    assert!(error(&mut Command::new("yes")).contains("limit of 64 MiB"));
}
