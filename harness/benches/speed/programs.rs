//! Real programs on the simulated cgroupfs.

use std::path::Path;
use std::process::{Command, Stdio};

use understudy::Subject;
use understudy::cgroup::{Cgroups, Kernel};
use understudy::internal::{answers, kernels, run};

use crate::{medians, medians_of, seconds, understudy, verdict};

pub const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/cgroup");

/// cargo sets it, and every program would search dozens of folders for each library.
pub const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";

fn time(command: &mut Command) -> f64 {
    command.env_remove(LIBRARY_PATH);
    seconds(|| assert!(command.stdout(Stdio::null()).status().unwrap().success()))
}

pub fn against_guest() {
    let [probe, prelude] =
        ["probe_v2.sh", "prelude.sh"].map(|name| format!("{FIXTURES}/probes/{name}"));
    let empty = format!("{}/empty.sh", env!("CARGO_TARGET_TMPDIR"));
    std::fs::write(&empty, "").unwrap();
    for (name, script, target) in [
        ("an empty command", &empty, 200.0),
        ("the v2 probe", &probe, 10.0),
    ] {
        let mut guest = Command::new(format!("{FIXTURES}/guest.sh"));
        guest
            .arg(kernels::open(Kernel::V6_1).unwrap().kernel)
            .args([script, &prelude]);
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
    run(Command::new("cc")
        .arg(format!("{FIXTURES}/cleanup.c"))
        .arg("-o")
        .arg(&program))
    .unwrap();
    let mut rate = || {
        let run = &understudy::cgroup::Command::new(&program)
            .env_remove(LIBRARY_PATH)
            .explore()
            .depth(3)
            .jobs(1)
            .run()
            .unwrap()
            .runs[0];
        run.cases as f64 / run.seconds
    };
    let [rate] = medians([&mut rate]);
    println!(
        "explore: {rate:.0} schedules/s on one core (at least 200: {})",
        verdict(rate >= 200.0)
    );
    let slurm = Subject::<Cgroups>::named("slurm@24.11").unwrap().remove(0);
    // Slurm gives up on a move after ten sleeps of a tenth of a second.
    for waits in [1, 10] {
        let calls = vec![serde_json::json!({"wait-moved": 4_101_000}); waits];
        let script = serde_json::json!({"kernel": "6.1", "layout": "v2", "target": {"cgroup": 1}, "calls": calls, "faults": []});
        let cases = vec![
            serde_json::from_value(serde_json::json!({"script": script})).unwrap();
            200 / waits
        ];
        let [speed] = medians([&mut || 200.0 / seconds(|| drop(answers(&slurm, &cases).unwrap()))]);
        println!(
            "Slurm, {waits} s of retries for each process: {speed:.0} times real time (at least 300: {})",
            verdict(speed >= 300.0)
        );
    }
}

/// Each compiler, with a source for it.
fn compilations() -> [(&'static str, String); 2] {
    let large = format!("{}/large.cc", env!("CARGO_TARGET_TMPDIR"));
    std::fs::write(
        &large,
        "#include <regex>\nint main(int, char **words) { return std::regex_match(*words, std::regex(\"a+\")); }",
    )
    .unwrap();
    [("cc", format!("{FIXTURES}/ways_in.c")), ("c++", large)]
}

pub fn compile() {
    for (compiler, source) in compilations() {
        let words = [compiler, "-O2", "-pthread", &source, "-o", "compiled"];
        let mut alone = Command::new(compiler);
        alone
            .args(&words[1..])
            .current_dir(env!("CARGO_TARGET_TMPDIR"));
        let mut supervised = understudy(&[&["cgroup", "run", "--"], &words[..]].concat());
        let [own, plain] = medians([&mut || time(&mut supervised), &mut || time(&mut alone)]);
        println!(
            "{compiler} for {plain:.2} s: {:.2} times as long (at most 1.3: {})",
            own / plain,
            verdict(own / plain <= 1.3)
        );
    }
}

/// Runs a shell command in a cgroup whose memory has this limit.
fn limited(usage: &str, limit: &str, script: &str) -> Command {
    let job = "/sys/fs/cgroup/job";
    let script = format!(
        "echo +memory >/sys/fs/cgroup/cgroup.subtree_control; mkdir {job}; echo {limit} >{job}/memory.max; echo 0 >{job}/cgroup.procs; {script}"
    );
    understudy(&["cgroup", "run", "--usage", usage, "--", "sh", "-c", &script])
}

pub fn accounting() {
    // A compile's own time varies by more than the target.
    for ((compiler, source), rounds) in compilations().into_iter().zip([51, 15]) {
        for limit in ["max", "1G"] {
            let script = format!("{compiler} -O2 -pthread '{source}' -o compiled");
            let [mut real, mut fixed] =
                ["real", "fixed"].map(|usage| limited(usage, limit, &script));
            let [own, plain] =
                medians_of(rounds, [&mut || time(&mut real), &mut || time(&mut fixed)]);
            println!(
                "{compiler} for {plain:.2} s, memory.max {limit}: {:.3} times as long (at most 1.05: {})",
                own / plain,
                verdict(own / plain <= 1.05)
            );
        }
    }
}

pub fn overshoot() {
    const RUNS: usize = 20;
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let mut cc = Command::new("cc");
    run(cc
        .args(["-O2", &format!("{FIXTURES}/glutton.c"), "-o", "glutton"])
        .current_dir(folder))
    .unwrap();
    for limit in [32, 512] {
        let mut most = 0;
        for _ in 0..RUNS {
            let status = limited("real", &format!("{limit}M"), "exec ./glutton touched").status();
            assert_eq!(status.unwrap().code(), Some(137));
            let touched = std::fs::read(folder.join("touched")).unwrap();
            most = most.max(u64::from_ne_bytes(touched.try_into().unwrap()) >> 20);
        }
        let excess = most.saturating_sub(limit);
        println!(
            "a limit of {limit} MiB: at most {excess} MiB more in {RUNS} runs (less than 64: {})",
            verdict(excess < 64)
        );
    }
}
