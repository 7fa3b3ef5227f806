//! Third parties' hooking libraries, through their shims.

use std::process::{Command, Stdio};

use serde_json::Value;
use understudy::internal::{find_program, run};

use crate::patch::{OPENMPI, glibc, scan_seconds};
use crate::shims::{self, Shim};
use crate::{compilers, medians, medians_of, peak, seconds, understudy, verdict};

const QEMU_COUNT: usize = 20;
/// As `hook_once.c` has it.
const REFUSED: i32 = 2;

fn detour() -> Shim {
    shims::of_crate("detour", "0.10.0")
}

/// A whole default check on one thread, with its shrinking, against a process that only hooks and calls a function.
pub fn rate() {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("hook_once");
    for (name, shim, compiler, qemu) in [
        (
            "subhook-rs on x86-64",
            shims::of_crate("subhook-rs", "0.3.4"),
            compilers::X86_64,
            "qemu-x86_64",
        ),
        (
            "detour on x86-64",
            detour(),
            compilers::X86_64,
            "qemu-x86_64",
        ),
        (
            "Dobby on x86-64",
            shims::dobby_for_x86_64(),
            compilers::X86_64,
            "qemu-x86_64",
        ),
        (
            "Dobby on ARM",
            shims::dobby_for_arm(),
            compilers::ARM,
            "qemu-arm",
        ),
    ] {
        let mut compile = Command::new(compiler);
        compile
            .arg(concat!(
                env!("CARGO_MANIFEST_DIR"),
                "/benches/speed/hook_once.c"
            ))
            .arg(&shim.path)
            .args(["-Wl,--allow-shlib-undefined", "-o"])
            .arg(&program);
        run(&mut compile).unwrap();
        let mut process = Command::new(find_program(qemu, "qemu-user").unwrap());
        process.args(["-L", &shim.sysroot]).arg(&program);
        let mut check = understudy(&[
            "check",
            "--jobs",
            "1",
            "--format",
            "json",
            "--subject",
            &shim.subject(),
        ]);
        check.stdout(Stdio::piped());
        let [ours, theirs] = medians_of(
            3,
            [
                &mut || {
                    let mut output = Vec::new();
                    let time = seconds(|| output = check.output().unwrap().stdout);
                    let result: Value = serde_json::from_slice(&output).unwrap();
                    result["runs"][0]["cases"].as_f64().unwrap() / time
                },
                &mut || {
                    let time = seconds(|| {
                        for _ in 0..QEMU_COUNT {
                            // detour refuses every function under qemu-user.
                            assert!(matches!(
                                process.status().unwrap().code(),
                                Some(0 | REFUSED)
                            ));
                        }
                    });
                    QEMU_COUNT as f64 / time
                },
            ],
        );
        let ratio = ours / theirs;
        println!(
            "{name}: {ours:.0} cases/s; qemu-user {theirs:.0}: {ratio:.0}x (at least 50: {})",
            verdict(ratio >= 50.0)
        );
    }
}

pub fn memory() {
    for (name, subject) in [("ucx", "ucx@trixie".into()), ("detour", detour().subject())] {
        let mut check = understudy(&[
            "check",
            "patch",
            "--cases",
            "1000000",
            "--subject",
            &subject,
        ]);
        for rule in understudy_model::patch::rules::ALL {
            check.args(["--ignore", rule.name]);
        }
        let (time, megabytes) = peak(check.args(["--ignore", "crash"]));
        println!(
            "a million cases of {name} on every core: {time:.0} s, peak {megabytes:.0} MB (under 300: {})",
            verdict(megabytes < 300.0)
        );
    }
}

/// Open MPI keeps no original, so its scan is a plain one.
pub fn trampolines() {
    let amd64 = glibc("amd64", "x86_64-linux-gnu");
    let arm64 = glibc("arm64", "aarch64-linux-gnu");
    for (name, library, subject) in [
        ("ucx on arm64", &arm64, "ucx@trixie".into()),
        ("detour on amd64", &amd64, detour().subject()),
        (
            "Dobby on amd64",
            &amd64,
            shims::dobby_for_x86_64().subject(),
        ),
    ] {
        let [with, plain] = medians([&mut || scan_seconds(library, &subject), &mut || {
            scan_seconds(library, OPENMPI)
        }]);
        let ratio = with / plain;
        println!(
            "glibc's trampolines, {name}: {with:.2} s, {ratio:.1} times a plain scan (at most 20: {})",
            verdict(ratio <= 20.0)
        );
    }
}
