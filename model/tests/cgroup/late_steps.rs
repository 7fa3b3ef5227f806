use understudy_model::cgroup::{Cgroupfs, Errno, Kernel, Layout, Step, TaskState, World};

use crate::{process_in, shows};

#[test]
fn a_cgroup_is_busy_after_its_list_is_empty() {
    let mut fs = Cgroupfs::default();
    let pid = process_in(&mut fs, "job");
    let thread = fs.spawn_thread(pid).unwrap();
    fs.set_lagging(true);
    fs.write("job/cgroup.kill", "1").unwrap();
    assert_eq!(
        fs.pending(),
        [Step::BeginExit(pid), Step::BeginExit(thread)]
    );
    assert_eq!(
        fs.step(Step::FinishExit(pid)).unwrap_err().errno,
        Errno::EINVAL
    );
    [
        Step::BeginExit(pid),
        Step::BeginExit(thread),
        Step::FinishExit(pid),
    ]
    .into_iter()
    .for_each(|step| fs.step(step).unwrap());

    assert_eq!(fs.read("job/cgroup.procs").unwrap(), b"");
    assert_eq!(fs.rmdir("job").unwrap_err().errno, Errno::EBUSY);
    fs.settle();
    fs.rmdir("job").unwrap();
    shows(&mut fs, "cgroup.stat", "nr_dying_descendants 1");
}

#[test]
fn from_7_3_an_exiting_process_is_not_listed_and_does_not_hold_up_rmdir() {
    for (layout, cgroup) in [(Layout::V2, "job"), (Layout::V1, "pids/job")] {
        let mut fs = Cgroupfs::new(World::default().kernel(Kernel::V7_3).layout(layout));
        let pid = process_in(&mut fs, cgroup);
        let thread = fs.spawn_thread(pid).unwrap();
        let list = format!("{cgroup}/cgroup.procs");
        fs.set_lagging(true);
        fs.kill(pid).unwrap();
        fs.step(Step::BeginExit(pid)).unwrap();
        shows(&mut fs, &list, &pid.to_string());
        assert_eq!(fs.rmdir(cgroup).unwrap_err().errno, Errno::EBUSY);

        fs.step(Step::BeginExit(thread)).unwrap();
        assert_eq!(fs.read(&list).unwrap(), b"");
        fs.rmdir(cgroup).unwrap();
        assert_eq!(fs.broken_invariant(), None);
    }
}

#[test]
fn moving_a_process_that_is_exiting_succeeds_and_leaves_it() {
    let mut fs = Cgroupfs::default();
    let pid = process_in(&mut fs, "job");
    fs.set_lagging(true);
    fs.kill(pid).unwrap();
    fs.step(Step::BeginExit(pid)).unwrap();
    fs.write("cgroup.procs", pid.to_string()).unwrap();
    shows(&mut fs, "job/cgroup.procs", &pid.to_string());
}

#[test]
fn freezing_waits_for_the_last_thread() {
    for (layout, cgroup, request, file, states) in [
        (
            Layout::V2,
            "job",
            ("cgroup.freeze", "1"),
            "cgroup.events",
            ["frozen 0", "frozen 1"],
        ),
        (
            Layout::V1,
            "freezer/job",
            ("freezer.state", "FROZEN"),
            "freezer.state",
            ["FREEZING", "FROZEN"],
        ),
    ] {
        let mut fs = Cgroupfs::new(World::default().layout(layout));
        let pids = [(); 2].map(|()| process_in(&mut fs, cgroup));
        fs.set_lagging(true);
        fs.write(format!("{cgroup}/{}", request.0), request.1)
            .unwrap();
        for (pid, state) in pids.into_iter().zip(states) {
            assert_eq!(fs.task_state(pid), Some(TaskState::Running));
            fs.step(Step::Freeze(pid)).unwrap();
            shows(&mut fs, &format!("{cgroup}/{file}"), state);
        }
    }
}

#[test]
fn no_fork_escapes_a_kill_or_a_freeze() {
    for (file, is_lagging) in [("job/cgroup.kill", true), ("job/cgroup.freeze", false)] {
        let mut fs = Cgroupfs::default();
        let pid = process_in(&mut fs, "job");
        fs.set_lagging(is_lagging);
        fs.write(file, "1").unwrap();
        assert_eq!(
            [fs.fork(pid), fs.spawn_thread(pid)].map(|born| born.unwrap_err().errno),
            [Errno::ESRCH; 2]
        );
    }
}
