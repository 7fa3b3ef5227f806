//! The harness as a whole: what it finds, and how it uses its cores.

use std::time::Duration;

use understudy::internal::{Search, run};

use crate::bugs::{self, NONE};
use crate::{medians, seconds, understudy, verdict};

const PATIENCE: Duration = Duration::from_secs(10);

pub fn default_check() {
    let time = seconds(|| assert!(understudy(&["check"]).status().unwrap().success()));
    println!(
        "default check: {time:.1} s (under 60: {})",
        verdict(time < 60.0)
    );
}

/// Each search runs on one thread. Random and guided search give the median of three seeds.
pub fn planted() {
    let median = |hunt: &dyn Fn(u64) -> Option<(u64, f64)>| {
        let mut found = [1, 2, 3].map(hunt);
        found.sort_by_key(|one| one.map_or(u64::MAX, |(cases, _)| cases));
        found[1]
    };
    let mut rows = Vec::new();
    for bug in bugs::all().iter().filter(|bug| bug.name != NONE) {
        let random = median(&|seed| (bug.hunt)(Search::Random(seed, PATIENCE)));
        let row = [
            (bug.hunt)(Search::Check),
            random,
            median(&|seed| (bug.hunt)(Search::Guided(seed, PATIENCE))),
        ];
        let cells = row.map(|one| {
            one.map_or("missed".into(), |(cases, time)| {
                format!("{cases} in {time:.3} s")
            })
        });
        println!(
            "{:9}{:32}check {:20}random {:20}guided {}",
            bug.suite, bug.name, cells[0], cells[1], cells[2]
        );
        rows.push(row);
    }
    for (index, name) in ["check", "random", "guided"].into_iter().enumerate() {
        let (mut cases, times): (Vec<u64>, Vec<f64>) =
            rows.iter().filter_map(|row| row[index]).unzip();
        cases.sort_unstable();
        let (found, slowest) = (cases.len(), times.into_iter().fold(0.0, f64::max));
        let target = if index == 0 {
            format!(" (95%: {})", verdict(100 * found >= 95 * rows.len()))
        } else {
            String::new()
        };
        let [half, most, all] = [found / 2, found * 9 / 10, found - 1].map(|place| cases[place]);
        println!(
            "{name}: {found} of {}{target}; cases: median {half}, 90% {most}, most {all}; slowest {slowest:.2} s",
            rows.len()
        );
    }
}

pub fn cores() {
    let rate = |arguments: &[&str], jobs: &str| {
        let (corpus, mut result) = (tempfile::tempdir().unwrap(), String::new());
        let mut command = understudy(&[arguments, &["--jobs", jobs, "--format", "json"]].concat());
        command
            .stdout(std::process::Stdio::piped())
            .current_dir(&corpus);
        let time = seconds(|| result = run(&mut command).unwrap());
        let result: serde_json::Value = serde_json::from_str(&result).unwrap();
        result["runs"]
            .as_array()
            .unwrap()
            .iter()
            .map(|run| run["cases"].as_f64().unwrap())
            .sum::<f64>()
            / time
    };
    let subjects = [
        "libbpf@trixie",
        "slurm-twin",
        "gator-twin",
        "cufile-samples-twin",
        "openmpi@trixie",
    ];
    let checks = subjects.map(|subject| vec!["check", "--subject", subject, "--cases", "60000"]);
    for arguments in checks.into_iter().chain([vec![
        "fuzz",
        "patch",
        "--subject",
        "reference",
        "--time",
        "3s",
    ]]) {
        let [one, two] = medians([&mut || rate(&arguments, "1"), &mut || rate(&arguments, "2")]);
        let (command, ratio) = (arguments.join(" "), two / one);
        println!(
            "{command}: {one:.0} cases/s on one core, {ratio:.2} times that on two (1.7: {})",
            verdict(ratio >= 1.7)
        );
    }
}
