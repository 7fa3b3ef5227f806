//! `frames scan` against `objdump -d`, on one core.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use understudy::internal::{DebianSuite, Workshop};

use crate::{medians, peak, understudy, verdict};

/// Each is a package, a file of it, and the objdump that reads it.
const FILES: [(&str, &str, &str); 5] = [
    (
        "libstdc++6:amd64",
        "x86_64-linux-gnu/libstdc++.so.6",
        "x86_64-linux-gnu",
    ),
    (
        "libpython3.11:amd64",
        "x86_64-linux-gnu/libpython3.11.so.1.0",
        "x86_64-linux-gnu",
    ),
    (
        "libz3-4:amd64",
        "x86_64-linux-gnu/libz3.so.4",
        "x86_64-linux-gnu",
    ),
    (
        "libllvm15:amd64",
        "x86_64-linux-gnu/libLLVM-15.so.1",
        "x86_64-linux-gnu",
    ),
    (
        "libz3-4:arm64",
        "aarch64-linux-gnu/libz3.so.4",
        "aarch64-linux-gnu",
    ),
];

fn fetched(package: &str, file: &str) -> PathBuf {
    let workshop = Workshop::enter(None).unwrap();
    let unpacked = workshop
        .debian_packages(DebianSuite::Bookworm, &[package])
        .unwrap();
    unpacked.root.join("usr/lib").join(file)
}

pub fn against_objdump() {
    for (package, file, target) in FILES {
        let path = fetched(package, file);
        let mut scan = understudy(&["frames", "scan", "--jobs", "1"]);
        for rule in understudy_model::frames::rules::ALL {
            scan.args(["--ignore", rule.name]);
        }
        scan.arg(&path);
        let mut objdump = Command::new(format!("{target}-objdump"));
        objdump.arg("-d").arg(&path).stdout(Stdio::null());

        let mut megabytes = 0.0;
        let mut scanning = || {
            let seconds;
            (seconds, megabytes) = peak(&mut scan);
            seconds
        };
        let [ours, theirs] = medians([&mut scanning, &mut || peak(&mut objdump).0]);
        let ratio = ours / theirs;
        println!(
            "{file}: {ours:.2} s, {ratio:.2} of objdump's {theirs:.2} s (target 0.5: {}), {megabytes:.0} MB (target 1,000: {})",
            verdict(ratio <= 0.5),
            verdict(megabytes < 1000.0)
        );
    }
}
