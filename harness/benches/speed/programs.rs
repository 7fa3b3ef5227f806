//! Real programs on the simulated cgroupfs.

use std::path::Path;
use std::process::{Command, Stdio};

use understudy::Subject;
use understudy::cgroup::{Cgroups, Kernel};
use understudy::internal::{answers, kernels, run};

use crate::{medians, seconds, understudy, verdict};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/cgroup");

fn time(command: &mut Command) -> f64 {
    seconds(|| assert!(command.stdout(Stdio::null()).status().unwrap().success()))
}

pub fn against_guest() {
    let [probe, prelude] = ["probe_v2.sh", "prelude.sh"].map(|name| format!("{FIXTURES}/probes/{name}"));
    let empty = format!("{}/empty.sh", env!("CARGO_TARGET_TMPDIR"));
    std::fs::write(&empty, "").unwrap();
    for (name, script, target) in [("an empty command", &empty, 200.0), ("the v2 probe", &probe, 10.0)] {
        let mut guest = Command::new(format!("{FIXTURES}/guest.sh"));
        guest.arg(kernels::open(Kernel::V6_1).unwrap().kernel).args([script, &prelude]);
        let mut simulator = understudy(&["cgroup", "run", "--", "sh", script, "/sys/fs/cgroup"]);
        let [own, real] = medians([&mut || time(&mut simulator), &mut || time(&mut guest)]);
        println!(
            "{name}: {own:.4} s, guest {real:.1} s: {:.0} times (at least {target}: {})",
            real / own,
            verdict(real / own >= target)
        );
    }
}

pub fn explore() {
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cleanup");
    run(Command::new("cc").arg(format!("{FIXTURES}/cleanup.c")).arg("-o").arg(&program)).unwrap();
    let mut rate = || {
        let run = &understudy::cgroup::Command::new(&program).explore().depth(3).jobs(1).run().unwrap().runs[0];
        run.cases as f64 / run.seconds
    };
    // Slurm gives up on a move after ten sleeps of a tenth of a second.
    let script = serde_json::json!({"script": {"kernel": "6.1", "layout": "v2", "target": {"cgroup": 1},
        "calls": [{"wait-moved": 4_101_000}], "faults": []}});
    let (slurm, cases) = (
        Subject::<Cgroups>::named("slurm@24.11").unwrap().remove(0),
        vec![serde_json::from_value(script).unwrap(); 200],
    );
    let [rate, speed] =
        medians([&mut rate, &mut || cases.len() as f64 / seconds(|| drop(answers(&slurm, &cases).unwrap()))]);
    println!("explore: {rate:.0} schedules/s on one core (at least 200: {})", verdict(rate >= 200.0));
    println!("Slurm's wait of 1 s: {speed:.0} times real time (at least 300: {})", verdict(speed >= 300.0));
}

pub fn compile() {
    let source = format!("{FIXTURES}/ways_in.c");
    let words = ["cc", "-O2", "-pthread", &source, "-o", "ways_in"];
    let mut alone = Command::new(words[0]);
    alone.args(&words[1..]).current_dir(env!("CARGO_TARGET_TMPDIR"));
    let mut supervised = understudy(&[&["cgroup", "run", "--"], &words[..]].concat());
    let [own, plain] = medians([&mut || time(&mut supervised), &mut || time(&mut alone)]);
    println!(
        "a compile of {plain:.3} s: {:.2} times as long (at most 1.3: {})",
        own / plain,
        verdict(own / plain <= 1.3)
    );
}
