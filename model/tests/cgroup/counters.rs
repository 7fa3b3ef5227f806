use understudy_model::cgroup::{Access, Cgroupfs, Errno, Kernel, Layout, TaskState, World};

use crate::{make, process_in, shows};

#[test]
fn usage_adds_up_and_peaks_stay() {
    let mut fs = Cgroupfs::default();
    for (cgroup, bytes) in [("job/a", 8192), ("job/b", 4096), ("job/a", 0)] {
        make(&mut fs, cgroup);
        fs.set_counter(format!("{cgroup}/memory.current"), "", bytes)
            .unwrap();
    }
    shows(&mut fs, "job/memory.current", "4096");
    shows(&mut fs, "job/memory.peak", "12288");
    shows(&mut fs, "job/a/memory.peak", "8192");
}

#[test]
fn keyed_counters_appear_in_their_files() {
    let mut fs = Cgroupfs::new(World::default().disk(8, 0));
    make(&mut fs, "job/step");
    for (file, key, value, line) in [
        ("cpu.stat", "nr_throttled", 7, "nr_throttled 7"),
        ("memory.stat", "anon", 4096, "anon 4096"),
        (
            "io.stat",
            "8:0.wios",
            3,
            "8:0 rbytes=0 wbytes=0 rios=0 wios=3 dbytes=0 dios=0",
        ),
        (
            "io.pressure",
            "full.avg60",
            1250,
            "full avg10=0.00 avg60=12.50 avg300=0.00 total=0",
        ),
    ] {
        fs.set_counter(format!("job/step/{file}"), key, value)
            .unwrap();
        shows(&mut fs, &format!("job/step/{file}"), line);
    }
    shows(&mut fs, "job/memory.numa_stat", "anon N0=4096");
    for (file, key) in [
        ("memory.stat", "anonymous"),
        ("memory.max", ""),
        ("pids.current", ""),
        ("", ""),
    ] {
        assert_eq!(
            fs.set_counter(format!("job/{file}"), key, 1)
                .unwrap_err()
                .errno,
            Errno::EINVAL
        );
    }
}

#[test]
fn an_oom_kill_is_counted_and_announced() {
    let mut fs = Cgroupfs::default();
    let [victim, neighbour] = [(); 2].map(|()| process_in(&mut fs, "job/step"));
    let events = fs.open("job/memory.events", Access::Read).unwrap();
    fs.read_from(events, 4096).unwrap();
    assert_eq!(fs.poll(events), Ok(false));
    let mut grouped = fs.clone();

    fs.oom_kill(victim).unwrap();
    assert_eq!(
        [victim, neighbour].map(|pid| fs.task_state(pid).unwrap()),
        [TaskState::Zombie, TaskState::Running]
    );
    assert_eq!(fs.poll(events), Ok(true));
    shows(&mut fs, "job/memory.events", "oom_kill 1");
    shows(&mut fs, "job/memory.events.local", "oom_kill 0");

    grouped.write("job/memory.oom.group", "1").unwrap();
    grouped.oom_kill(victim).unwrap();
    assert_eq!(grouped.task_state(neighbour), Some(TaskState::Zombie));
    shows(
        &mut grouped,
        "job/memory.events",
        "oom_kill 2\noom_group_kill 1",
    );
}

#[test]
fn a_v1_limit_cannot_go_below_the_usage() {
    let mut fs = Cgroupfs::new(World::default().layout(Layout::V1));
    make(&mut fs, "memory/job");
    fs.set_counter("memory/job/memory.usage_in_bytes", "", 1 << 20)
        .unwrap();
    assert_eq!(
        fs.write("memory/job/memory.limit_in_bytes", "512K")
            .unwrap_err()
            .errno,
        Errno::EBUSY
    );
    fs.write("memory/job/memory.limit_in_bytes", "1M").unwrap();
}

#[test]
fn a_peak_is_reset_for_one_open_file_only() {
    let mut fs = Cgroupfs::new(World::default().kernel(Kernel::V6_12));
    make(&mut fs, "job");
    let set = |fs: &mut Cgroupfs, bytes| fs.set_counter("job/memory.current", "", bytes).unwrap();
    [16384, 4096]
        .into_iter()
        .for_each(|bytes| set(&mut fs, bytes));
    let peak = fs.open("job/memory.peak", Access::ReadWrite).unwrap();
    fs.write_to(peak, "reset").unwrap();
    [8192, 0].into_iter().for_each(|bytes| set(&mut fs, bytes));
    fs.seek(peak, 0).unwrap();
    assert_eq!(fs.read_from(peak, 100).unwrap(), b"8192\n");
    shows(&mut fs, "job/memory.peak", "16384");
}

#[test]
fn throttling_and_averages_stay_where_they_are_set() {
    let mut fs = Cgroupfs::default();
    make(&mut fs, "job/step");
    for (file, key) in [
        ("cpu.stat", "nr_throttled"),
        ("cpu.stat", "usage_usec"),
        ("cpu.pressure", "some.avg10"),
    ] {
        fs.set_counter(format!("job/step/{file}"), key, 3).unwrap();
    }
    shows(&mut fs, "job/cpu.stat", "usage_usec 3");
    shows(&mut fs, "job/cpu.stat", "nr_throttled 0");
    shows(
        &mut fs,
        "job/cpu.pressure",
        "some avg10=0.00 avg60=0.00 avg300=0.00 total=0",
    );
    assert!(
        fs.set_counter("job/cpu.pressure", "some.avg10", 10_001)
            .is_err()
    );
}

#[test]
fn what_a_cgroup_holds_goes_with_it_and_what_it_has_done_stays() {
    type Loss = fn(&mut Cgroupfs);
    let losses: [Loss; 2] = [
        |fs| fs.rmdir("job/step").unwrap(),
        |fs| {
            fs.write("job/cgroup.subtree_control", "-memory -io")
                .unwrap()
        },
    ];
    for lose in losses {
        let mut fs = Cgroupfs::default();
        make(&mut fs, "job/step");
        for (file, key) in [("current", ""), ("stat", "anon"), ("stat", "pgfault")] {
            fs.set_counter(format!("job/step/memory.{file}"), key, 4096)
                .unwrap();
        }
        lose(&mut fs);
        for (file, line) in [
            ("current", "0"),
            ("peak", "4096"),
            ("stat", "anon 0"),
            ("stat", "pgfault 4096"),
        ] {
            shows(&mut fs, &format!("job/memory.{file}"), line);
        }
    }
}

#[test]
fn an_oom_is_counted_at_the_limit_and_the_kill_at_the_victim() {
    let mut fs = Cgroupfs::default();
    let [victim, neighbour] = ["all/job/step", "all/other"].map(|path| process_in(&mut fs, path));
    fs.write("all/job/memory.max", "1M").unwrap();
    fs.write("all/memory.oom.group", "1").unwrap();
    fs.oom_kill(victim).unwrap();
    shows(
        &mut fs,
        "all/job/memory.events.local",
        "max 1\noom 1\noom_kill 0",
    );
    shows(
        &mut fs,
        "all/job/step/memory.events.local",
        "max 0\noom 0\noom_kill 1",
    );
    assert_eq!(fs.task_state(neighbour), Some(TaskState::Running));
}
