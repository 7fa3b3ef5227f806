use std::hint::black_box;
use std::process::Command;

use understudy::cgroup::{Cgroupfs, INIT, Kernel, World};
use understudy::internal::{RealKernel, kernels, with_disks};
use understudy_model::cgroup::script::{self, Coverage, Op};

use crate::{medians, seconds, verdict};

/// The same operations on the model and in a guest that has booted.
pub fn rate() {
    let (image, world) = (
        kernels::open(Kernel::V6_1).unwrap(),
        with_disks(World::default()),
    );
    let (mut kernel, mut coverage) = (RealKernel::new(&image, &world, 512), Coverage::default());
    let scripts =
        Vec::from_iter((0..8).map(|seed| script::generate(&world, seed, 250, &mut coverage)));
    let with_undoing = |ops: &Vec<Op>| {
        kernel
            .run(ops.clone())
            .unwrap()
            .trace
            .steps
            .into_iter()
            .map(|step| step.op)
    };
    let whole: Vec<Vec<Op>> = scripts
        .iter()
        .map(with_undoing)
        .map(Vec::from_iter)
        .collect();
    let count = whole.iter().map(Vec::len).sum::<usize>() as f64;
    let mut on_model = || {
        seconds(|| {
            for ops in &whole {
                let mut fs = Cgroupfs::new(world.clone());
                ops.iter().for_each(|op| _ = black_box(fs.perform(op)));
            }
        })
    };
    let mut in_guest = || {
        scripts
            .iter()
            .map(|ops| kernel.run(ops.clone()).unwrap().in_guest.as_secs_f64())
            .sum()
    };
    let [model, guest] = medians([&mut on_model, &mut in_guest]);
    println!(
        "cgroup: {:.0} operations/s, guest {:.0}: {:.0} times (at least 200: {})",
        count / model,
        count / guest,
        guest / model,
        verdict(guest / model >= 200.0)
    );
}

/// Groups of `width` cgroups, with every controller and ten processes in each.
fn tree(groups: u32, width: u32) -> Cgroupfs {
    const ALL: &str = "+cpuset +cpu +io +memory +hugetlb +pids +rdma +misc";
    let mut fs = Cgroupfs::default();
    fs.write("cgroup.subtree_control", ALL).unwrap();
    for group in 0..groups {
        fs.mkdir(format!("{group}")).unwrap();
        fs.write(format!("{group}/cgroup.subtree_control"), ALL)
            .unwrap();
        for job in (0..width).map(|job| format!("{group}/{job}")) {
            fs.mkdir(&job).unwrap();
            (0..10).for_each(|_| _ = fs.fork_into(INIT, &job).unwrap());
        }
    }
    fs
}

/// Runs in a process of its own, whose peak is that of the tree alone.
pub fn memory() {
    const INNER: &str = "UNDERSTUDY_BENCH_INNER";
    if std::env::var_os(INNER).is_none() {
        let mut this = Command::new(std::env::current_exe().unwrap());
        return assert!(
            this.arg("cgroup-memory")
                .env(INNER, "1")
                .status()
                .unwrap()
                .success()
        );
    }
    black_box(tree(100, 100));
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let peak = status
        .split("VmHWM:")
        .nth(1)
        .and_then(|rest| rest.split_whitespace().next())
        .unwrap();
    let megabytes = peak.parse::<f64>().unwrap() * 1024.0 / 1e6;
    println!(
        "10,000 cgroups, 100,000 processes: {megabytes:.0} MB (under 200: {})",
        verdict(megabytes < 200.0)
    );
}

/// A job's whole life, as one more sibling of 10 or of 10,000 cgroups.
pub fn scale() {
    const JOBS: u32 = 2000;
    let life = |fs: &mut Cgroupfs| {
        fs.mkdir("0/new")?;
        for (file, value) in [
            ("memory.max", "1G"),
            ("cpu.max", "5000"),
            ("cpuset.cpus", "0-1"),
            ("pids.max", "9"),
        ] {
            fs.write(format!("0/new/{file}"), value)?;
        }
        let pid = fs.fork(INIT)?;
        fs.write("0/new/cgroup.procs", pid.to_string())?;
        fs.write("0/new/cgroup.freeze", "1")?;
        for file in [
            "0/new/cgroup.procs",
            "0/cgroup.stat",
            "0/pids.current",
            "0/memory.stat",
            "0/cgroup.events",
        ] {
            black_box(fs.read(file)?);
        }
        fs.write("0/new/cgroup.kill", "1")?;
        fs.reap(pid)?;
        fs.rmdir("0/new")
    };
    let [mut small, mut large] = [10, 10_000].map(|width| {
        let mut fs = tree(1, width);
        move || seconds(|| (0..JOBS).for_each(|_| life(&mut fs).unwrap())) / f64::from(JOBS) * 1e6
    });
    let [small, large] = medians([&mut small, &mut large]);
    println!(
        "a job's 16 operations: {small:.1} µs among 10 cgroups, {large:.1} µs among 10,000: {:.2} times (under 2: {})",
        large / small,
        verdict(large / small < 2.0)
    );
}
