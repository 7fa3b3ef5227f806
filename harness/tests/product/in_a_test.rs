//! The simulated hierarchy from a Rust test: its own body, a program beside it, and a prepared state.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use understudy::cgroup::{Cgroupfs, Command, INIT, Layout, World};

use crate::sandbox::{Sandbox, each};

#[test]
fn a_test_runs_its_own_body_on_a_hierarchy_of_its_own() {
    let mut output = Command::test_body(|| {
        fs::write("/sys/fs/cgroup/cgroup.subtree_control", "+pids").unwrap();
        fs::create_dir("/sys/fs/cgroup/job").unwrap();
        fs::write("/sys/fs/cgroup/job/pids.max", "7").unwrap();
    })
    .assert_success();
    assert_eq!(
        output.cgroupfs.read_to_string("job/pids.max").unwrap(),
        "7\n"
    );
}

#[test]
#[should_panic(expected = "rmdir /missing -> ENOENT")]
fn a_body_that_panics_fails_its_test_with_the_trace() {
    Command::test_body(|| fs::remove_dir("/sys/fs/cgroup/missing").unwrap()).assert_success();
}

#[test]
#[should_panic(expected = "a test has one `Command::test_body`")]
fn a_second_body_is_refused() {
    Command::test_body(|| ());
    Command::test_body(|| ());
}

#[test]
fn a_body_can_be_explored() {
    let mut command = Command::test_body(|| fs::remove_dir("/sys/fs/cgroup/job").unwrap());
    let search = command.setup("mkdir /sys/fs/cgroup/job").explore();
    let report = serde_json::to_value(search.faults(["vanish"]).run().unwrap()).unwrap();
    assert_eq!(each(&report["runs"][0], "rule"), ["exit-status"]);
    assert_eq!(
        report["runs"][0]["subject"],
        "in_a_test::a_body_can_be_explored"
    );
}

#[test]
fn a_spawned_program_talks_through_its_pipes() {
    let script = "read name; mkdir /sys/fs/cgroup/$name; echo made; cat";
    let mut child = Command::new("sh").args(["-c", script]).spawn().unwrap();
    writeln!(child.stdin.as_ref().unwrap(), "job").unwrap();
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().unwrap())
        .read_line(&mut line)
        .unwrap();
    assert_eq!((line.as_str(), child.is_finished()), ("made\n", false));
    let output = child.wait().unwrap();
    assert!(output.status.success() && output.cgroupfs.metadata("job").is_ok());
}

#[test]
fn a_spawned_program_can_be_killed() {
    let child = Command::new("sleep").arg("1000").spawn().unwrap();
    child.kill();
    assert_eq!(child.wait().unwrap().status.signal(), Some(libc::SIGKILL));
    assert!(Command::new("no-such-program").spawn().is_err());
}

fn busy_machine() -> Cgroupfs {
    let mut fs = Cgroupfs::default();
    fs.write("cgroup.subtree_control", "+cpuset +memory +pids")
        .unwrap();
    for cgroup in ["idle", "job", "job/threads"] {
        fs.mkdir(cgroup).unwrap();
    }
    let process = fs.fork(INIT).unwrap();
    let thread = fs.spawn_thread(process).unwrap();
    for (file, text) in [
        ("job/threads/cgroup.type", "threaded"),
        ("job/cgroup.procs", &process.to_string()),
        ("job/threads/cgroup.threads", &thread.to_string()),
        ("job/cpuset.cpus", "1-2"),
        ("job/memory.max", "64M"),
        ("job/pids.max", "1"),
        ("job/cgroup.max.depth", "0"),
        ("job/cgroup.freeze", "1"),
    ] {
        fs.write(file, text).unwrap();
    }
    fs.chown("idle", Some(5), Some(6)).unwrap();
    fs.set_counter("job/memory.current", "", 4096).unwrap();
    fs
}

#[test]
fn a_prepared_cgroupfs_is_explored_saved_and_replayed() {
    let script = "cd /sys/fs/cgroup; grep -qx 4096 job/memory.current && grep -q . job/threads/cgroup.threads && rmdir idle";
    let mut command = Command::new("sh");
    command.args(["-c", script]).cgroupfs(busy_machine());
    command.explore().faults(["none"]).assert_clean();

    let search = command
        .explore()
        .faults(["vanish"])
        .depth(1)
        .faults_in("idle");
    let sandbox = Sandbox::new();
    let search = AssertUnwindSafe(|| search.save(sandbox.path("saved")).assert_clean());
    assert!(catch_unwind(search).is_err());
    let saved = fs::read_dir(sandbox.path("saved"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let case = saved
        .filter(|path| path.extension().is_some_and(|ending| ending == "json"))
        .min()
        .unwrap();
    let replayed = sandbox.json(1, &["replay", case.to_str().unwrap()]);
    assert_eq!(each(&replayed["runs"][0], "rule"), ["exit-status"]);
}

#[test]
fn a_prepared_state_that_cannot_be_saved_is_named() {
    let mut fs = Cgroupfs::new(World::default().layout(Layout::V1));
    fs.mkdir("memory/job").unwrap();
    let mut command = Command::new("ls");
    command.arg("/sys/fs/cgroup/memory/job");
    command
        .cgroupfs(fs.clone())
        .explore()
        .faults(["none"])
        .assert_clean();

    for usage in [8192, 4096] {
        fs.set_counter("memory/job/memory.usage_in_bytes", "", usage)
            .unwrap();
    }
    let error = command
        .cgroupfs(fs)
        .explore()
        .run()
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("memory.max_usage_in_bytes depends on its history"),
        "{error}"
    );
}
