//! The deterministic machine: snapshots, known states, many tasks and a loaded host.

use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;
use understudy::internal::run;

use crate::programs::{FIXTURES, LIBRARY_PATH};
use crate::verdicts::busy_loops;
use crate::{medians, peak, seconds, understudy, verdict};

/// Names the command of an earlier release, to compare with.
const RELEASED: &str = "UNDERSTUDY_RELEASED";
const TEN_CGROUPS: &str = "cd /sys/fs/cgroup; echo +pids >cgroup.subtree_control; mkdir top top/1 top/1/a top/1/b \
    top/2 top/2/a top/2/b top/3 top/3/a top/3/b";
const REPLAYS: usize = 1000;

fn compile(name: &str) -> String {
    let program = format!("{}/{name}", env!("CARGO_TARGET_TMPDIR"));
    run(Command::new("cc").args(["-pthread", &format!("{FIXTURES}/{name}.c"), "-o", &program]))
        .unwrap();
    program
}

fn search_with(binary: &str, options: &[&str], command: &[&str]) -> Value {
    let mut search = Command::new(binary);
    search
        .args(["cgroup", "explore", "--jobs", "1", "--format", "json"])
        .args(options)
        .arg("--")
        .args(command);
    let output = search
        .env_remove(LIBRARY_PATH)
        .current_dir(env!("CARGO_TARGET_TMPDIR"))
        .output()
        .unwrap();
    let run = serde_json::from_slice::<Value>(&output.stdout).unwrap()["runs"][0].take();
    assert_eq!(run["complete"], true, "{run}");
    run
}

fn search(options: &[&str], command: &[&str]) -> Value {
    search_with(env!("CARGO_BIN_EXE_understudy"), options, command)
}

fn rate(run: &Value) -> f64 {
    run["cases"].as_f64().unwrap() / run["seconds"].as_f64().unwrap()
}

pub fn snapshots() {
    let script = format!("{FIXTURES}/imports.py");
    for ending in ["sys.exit", "os._exit"] {
        let python = ["/usr/bin/python3", &script, ending];
        let [resumed, fresh] = medians([
            &mut || rate(&search(&["--cases", "500"], &python)),
            &mut || rate(&search(&["--cases", "40", "--no-snapshots"], &python)),
        ]);
        let ratio = resumed / fresh;
        println!(
            "Python that ends with {ending}: {resumed:.0} schedules/s, and {fresh:.1} afresh: {ratio:.1} times (at least 10: {})",
            verdict(ratio >= 10.0)
        );
    }

    let Ok(released) = std::env::var(RELEASED) else {
        println!("cleanup.c: skipped, since {RELEASED} does not name the command of release 0.1.0");
        return;
    };
    let cleanup = compile("cleanup");
    let options = [
        "--depth",
        "3",
        "--faults",
        "vanish,busy,lag,exit,churn,eintr,short-read,no-memory,no-descriptors",
    ];
    let [own, old] = medians([&mut || rate(&search(&options, &[&cleanup])), &mut || {
        rate(&search_with(&released, &options, &[&cleanup]))
    }]);
    println!(
        "cleanup.c: {own:.0} schedules/s, and {old:.0} in the release: {:.2} times (at least 2: {})",
        own / old,
        verdict(own / old >= 2.0)
    );
}

pub fn pruning() {
    let delete = ["cgdelete", "-r", "pids:top"];
    let mut cases = 0;
    let mut whole = || {
        let mut run = Value::Null;
        let time = seconds(|| run = search(&["--setup", TEN_CGROUPS], &delete));
        assert_eq!(run["exhaustive"], true);
        cases = run["cases"].as_u64().unwrap();
        time
    };
    let mut fresh = || {
        rate(&search(
            &["--setup", TEN_CGROUPS, "--depth", "1", "--no-snapshots"],
            &delete,
        ))
    };
    let [time, fresh] = medians([&mut whole, &mut fresh]);
    println!(
        "cgdelete -r: {cases} schedules in {time:.1} s, the time of {:.0} fresh runs (at most 2000: {})",
        time * fresh,
        verdict(time * fresh <= 2000.0)
    );
}

pub fn scale() {
    let crowd = compile("crowd");
    for kind in ["threads", "processes", "watches"] {
        for mode in [&["explore", "--faults", "none"][..], &["run"]] {
            let time = |count| {
                let mut command =
                    understudy(&[&["cgroup"], mode, &["--", &crowd, kind, count]].concat());
                seconds(|| assert!(command.status().unwrap().success()))
            };
            let [few, many] = medians([&mut || time("500"), &mut || time("2000")]);
            println!(
                "{kind} under {}: 2,000 take {many:.2} s, {:.1} times as long as 500 (linear is 4)",
                mode[0],
                many / few
            );
        }
    }
    let megabytes = |cases| {
        let options = [
            "cgroup", "explore", "--jobs", "1", "--faults", "busy", "--cases", cases,
        ];
        peak(&mut understudy(
            &[&options[..], &["--", &crowd, "calls", "5000"]].concat(),
        ))
        .1
    };
    println!(
        "5,000 calls: {:.0} MB for 50 runs, and {:.0} MB for 500",
        megabytes("50"),
        megabytes("500")
    );
}

pub fn replays() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("race");
    let folder = folder.to_str().unwrap();
    let races = compile("races");
    let found = search(
        &["--faults", "preempt", "--save", folder],
        &[&races, "threads", "ensure_pool"],
    );
    let replay = || {
        let mut command = understudy(&["replay", found["findings"][0]["replay"].as_str().unwrap()]);
        command.stdout(Stdio::piped()).output().unwrap()
    };
    let quiet = replay();
    assert_eq!(quiet.status.code(), Some(1));
    let _loops = busy_loops();
    let same = (0..REPLAYS).filter(|_| replay() == quiet).count();
    println!(
        "a race beside busy loops: the same finding {same} times in {REPLAYS} ({})",
        verdict(same == REPLAYS)
    );
}
