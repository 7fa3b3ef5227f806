//! Real programs on the simulated GPU.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use understudy::gds;
use understudy::internal::{run, without_backtraces};

use crate::packages::CLIENTS;
use crate::programs::LIBRARY_PATH;
use crate::{medians, medians_of, understudy, verdict};

const FILE_LEN: usize = 256 << 20;
/// For a target that is as close as the difference between two runs.
const NOISY_ROUNDS: usize = 15;

fn compile(source: &str) -> PathBuf {
    let (folder, source) = (
        Path::new(env!("CARGO_TARGET_TMPDIR")),
        Path::new(env!("CARGO_MANIFEST_DIR")).join(source),
    );
    let program = folder.join(source.file_stem().unwrap());
    gds::write_sdk(folder.join("sdk")).unwrap();
    let mut cc = Command::new("cc");
    cc.arg(source)
        .args([
            "-O2",
            "-g",
            "-Isdk/include",
            "-Lsdk/lib",
            "-lcufile",
            "-lcudart",
            "-o",
        ])
        .arg(&program);
    run(cc.current_dir(folder)).map(|_| program).unwrap()
}

pub fn reads() {
    let (program, file) = (
        compile("tests/fixtures/gds/reads.c"),
        tempfile::NamedTempFile::new().unwrap(),
    );
    std::fs::write(&file, vec![1; FILE_LEN]).unwrap();
    for mebibytes in [1, 16, 256] {
        let rate = |way: &str| {
            let output = gds::Command::new(&program)
                .arg(way)
                .arg(file.path())
                .arg((mebibytes << 20).to_string())
                .output();
            String::from_utf8(output.unwrap().stdout)
                .unwrap()
                .trim()
                .parse::<f64>()
                .unwrap()
        };
        let [own, plain] = medians_of(
            NOISY_ROUNDS,
            [&mut || rate("cufile"), &mut || rate("pread")],
        );
        let ratio = own / plain;
        println!(
            "reads of {mebibytes} MiB: {own:.1} GB/s, pread {plain:.1}: {ratio:.2} (at least 0.9: {})",
            verdict(ratio >= 0.9)
        );
    }
}

fn small_file() -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, vec![1; 100_000]).unwrap();
    file
}

fn transfer(program: &Path, file: &Path) -> gds::Command {
    let mut command = gds::Command::new(program);
    command
        .arg("batch")
        .arg(file)
        .arg("/dev/null")
        .env_remove(LIBRARY_PATH);
    command
}

/// In schedules a second.
fn search_rate(command: &gds::Command, depth: usize) -> f64 {
    let report = command
        .clone()
        .explore()
        .depth(depth)
        .jobs(1)
        .run()
        .unwrap();
    report.runs[0].cases as f64 / report.runs[0].seconds
}

pub fn explore() {
    let file = small_file();
    let command = transfer(&compile("examples/transfer.c"), file.path());
    let [rate] = medians([&mut || search_rate(&command, 4)]);
    println!(
        "gds explore: {rate:.0} schedules/s on one core (at least 100: {})",
        verdict(rate >= 100.0)
    );
}

fn client(name: &str) -> String {
    format!(
        "{}/tests/fixtures/gds/clients/with_{name}.py",
        env!("CARGO_MANIFEST_DIR")
    )
}

pub fn backtraces() {
    let file = small_file();
    let native = transfer(&compile("examples/transfer.c"), file.path());
    let mut python = gds::Command::new("python3");
    python
        .arg(client("cuda_bindings"))
        .arg(file.path())
        .arg("/dev/null")
        .env("PYTHONPATH", &*CLIENTS)
        .env_remove(LIBRARY_PATH);
    for (name, with, depth) in [("transfer.c", native, 3), ("Python", python, 1)] {
        let mut without = with.clone();
        without_backtraces(&mut without);
        let [slow, fast] = medians_of(
            NOISY_ROUNDS,
            [&mut || search_rate(&with, depth), &mut || {
                search_rate(&without, depth)
            }],
        );
        println!(
            "a search of {name} with backtraces: {:.2} of the time without (at most 1.1: {})",
            fast / slow,
            verdict(fast / slow <= 1.1)
        );
    }
}

fn search_of_client(name: &str, file: &Path, options: &[&str]) -> Value {
    let mut search = understudy(&["gds", "explore", "--jobs", "1", "--format", "json"]);
    search
        .args(options)
        .args(["--", "python3", &client(name)])
        .arg(file)
        .arg("/dev/null")
        .env("PYTHONPATH", &*CLIENTS)
        .env_remove(LIBRARY_PATH)
        .stdout(Stdio::piped());
    let output = search.output().unwrap();
    serde_json::from_slice::<Value>(&output.stdout).unwrap()["runs"][0].take()
}

pub fn python() {
    let file = small_file();
    let rate = |run: &Value| run["cases"].as_f64().unwrap() / run["seconds"].as_f64().unwrap();
    // kvikio's fresh runs take more than a minute.
    for (name, rounds) in [("cuda_bindings", 5), ("cufile_python", 5), ("kvikio", 1)] {
        let mut warnings = String::new();
        let [resumed, fresh] = medians_of(
            rounds,
            [
                &mut || {
                    let run = search_of_client(name, file.path(), &[]);
                    warnings = run["warnings"].to_string();
                    rate(&run)
                },
                &mut || rate(&search_of_client(name, file.path(), &["--no-snapshots"])),
            ],
        );
        let ratio = resumed / fresh;
        let says_why = warnings.contains("the search was slow");
        println!(
            "{name}: {resumed:.1} schedules/s, and {fresh:.1} afresh: {ratio:.1} times; a warning: {says_why} (at least 10, or a warning: {})",
            verdict(ratio >= 10.0 || says_why)
        );
    }
}
