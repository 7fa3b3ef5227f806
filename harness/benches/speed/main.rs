//! The figures of `docs/performance.md`, each beside its baseline: `cargo bench [-- NAME…]`.

mod bitfield;
#[path = "../../tests/support/bugs/mod.rs"]
mod bugs;
mod cgroup;
#[path = "../../tests/support/compilers.rs"]
mod compilers;
mod frames;
mod frames_scan;
mod gds;
mod harness;
mod hooking;
#[path = "../../tests/support/kernel.rs"]
mod kernel;
#[path = "../../tests/support/libbpf_tools.rs"]
mod libbpf_tools;
mod machine;
#[path = "../../tests/support/packages.rs"]
mod packages;
mod patch;
mod programs;
#[path = "../../tests/support/qemu.rs"]
mod qemu;
#[path = "../../tests/support/shims.rs"]
mod shims;
#[path = "../../tests/support/trees.rs"]
mod trees;
mod verdicts;

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const ROUNDS: usize = 5;

fn seconds(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

/// The median of each measurement. They take turns, so that a busy moment hits all alike.
fn medians<const N: usize>(measure: [&mut dyn FnMut() -> f64; N]) -> [f64; N] {
    medians_of(ROUNDS, measure)
}

fn medians_of<const N: usize>(count: usize, mut measure: [&mut dyn FnMut() -> f64; N]) -> [f64; N] {
    let rounds: Vec<[f64; N]> = (0..count)
        .map(|_| measure.each_mut().map(|one| one()))
        .collect();
    std::array::from_fn(|index| {
        let mut values: Vec<f64> = rounds.iter().map(|round| round[index]).collect();
        values.sort_by(f64::total_cmp);
        values[count / 2]
    })
}

/// The seconds that a command takes to succeed, and its most resident megabytes.
fn peak(command: &mut Command) -> (f64, f64) {
    let (mut child, mut peak_kib) = (command.spawn().unwrap(), 0.0);
    let time = seconds(|| {
        while child.try_wait().unwrap().is_none() {
            let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
            let peak = status.lines().find_map(|line| {
                line.strip_prefix("VmHWM:")?
                    .trim()
                    .strip_suffix(" kB")?
                    .parse()
                    .ok()
            });
            peak_kib = peak.unwrap_or(peak_kib);
            std::thread::sleep(Duration::from_millis(5));
        }
    });
    assert!(child.wait().unwrap().success());
    (time, peak_kib * 1024.0 / 1e6)
}

fn verdict(met: bool) -> &'static str {
    if met { "met" } else { "MISSED" }
}

fn understudy(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_understudy"));
    command
        .args(arguments)
        .current_dir(env!("CARGO_TARGET_TMPDIR"))
        .stdout(Stdio::null());
    command
}

fn main() {
    let wanted: Vec<String> = std::env::args()
        .skip(1)
        .filter(|argument| !argument.starts_with('-'))
        .collect();
    assert!(understudy(&["setup"]).status().unwrap().success());
    let benchmarks: [(&str, fn()); 35] = [
        ("patch-rate", patch::rate),
        ("patch-memory", patch::memory),
        ("patch-scan", patch::scan),
        ("shim-rate", hooking::rate),
        ("shim-memory", hooking::memory),
        ("trampolines", hooking::trampolines),
        ("bitfield-rate", bitfield::rate),
        ("bitfield-check", bitfield::check),
        ("scan", bitfield::scan),
        ("cgroup-rate", cgroup::rate),
        ("cgroup-memory", cgroup::memory),
        ("cgroup-scale", cgroup::scale),
        ("run", programs::against_guest),
        ("explore", programs::explore),
        ("snapshots", machine::snapshots),
        ("pruning", machine::pruning),
        ("tasks", machine::scale),
        ("replays", machine::replays),
        ("compile", programs::compile),
        ("accounting", programs::accounting),
        ("overshoot", programs::overshoot),
        ("frames-rate", frames::rate),
        ("frames-memory", frames::memory),
        ("frames-depth", frames::depth),
        ("frames-native", frames::native),
        ("frames-scan", frames_scan::against_objdump),
        ("gds-reads", gds::reads),
        ("gds-explore", gds::explore),
        ("gds-backtraces", gds::backtraces),
        ("gds-python", gds::python),
        ("check", harness::default_check),
        ("cores", harness::cores),
        ("planted", harness::planted),
        ("baseline", verdicts::baseline),
        ("load", verdicts::load),
    ];
    for (_, benchmark) in benchmarks
        .iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|one| one == name))
    {
        benchmark();
    }
}
