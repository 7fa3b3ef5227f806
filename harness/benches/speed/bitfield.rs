use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use understudy::Subject;
use understudy::bitfield::Bitfield;
use understudy::internal::{cases, find_program, in_scope, time_alone, title, without_companion};

use crate::{kernel, libbpf_tools, medians, medians_of, peak, seconds, understudy, verdict};

/// A whole check on one job, against the loader's process on the same requests, ready made.
pub fn rate() {
    for (spec, count) in [
        ("libbpf@trixie", None),
        ("aya", None),
        ("cilium-ebpf@trixie", Some(40_000)),
    ] {
        let subject = || without_companion(Subject::<Bitfield>::named(spec).unwrap().remove(0));
        let loader = subject();
        let requests: Vec<_> = cases::<Bitfield>(0, count)
            .filter(|case| in_scope(&loader, case))
            .collect();
        let [check, alone] = medians([
            &mut || {
                let check = subject().check().jobs(1);
                let check = if let Some(count) = count {
                    check.cases(count)
                } else {
                    check
                };
                seconds(|| assert_eq!(check.run().unwrap().runs[0].cases, requests.len() as u64))
            },
            &mut || time_alone(&loader, &requests).unwrap().as_secs_f64(),
        ]);
        let ratio = check / alone;
        println!(
            "{}: {} cases in {check:.2} s, loader alone {alone:.2} s: {ratio:.2}x (at most 2: {})",
            title(&loader),
            requests.len(),
            verdict(ratio <= 2.0)
        );
    }
}

pub fn scan() {
    let folder = tempfile::tempdir().unwrap();
    let (vmlinux, _) = kernel::fetch(folder.path());
    let [scan, dump] = medians([
        &mut || {
            seconds(|| {
                assert!(
                    understudy(&["bitfield", "scan", "--subject", "libbpf"])
                        .arg(&vmlinux)
                        .status()
                        .unwrap()
                        .code()
                        <= Some(1)
                )
            })
        },
        &mut || {
            seconds(|| {
                assert!(
                    bpftool()
                        .args(["btf", "dump", "file"])
                        .arg(&vmlinux)
                        .stdout(Stdio::null())
                        .status()
                        .unwrap()
                        .success()
                )
            })
        },
    ]);
    println!(
        "scan of vmlinux with every libbpf: {scan:.3} s, bpftool btf dump {dump:.3} s: {:.2}x (under 1: {})",
        scan / dump,
        verdict(scan < dump)
    );
}

fn bpftool() -> Command {
    Command::new(find_program("bpftool", "bpftool").unwrap_or("/usr/sbin/bpftool".into()))
}

fn checking(objects: &[PathBuf], target: &Path, spec: &str) -> Command {
    let mut check = understudy(&["bitfield", "check", "--subject", spec]);
    check.args(objects).arg("--target").arg(target);
    check
}

fn time_to_succeed(command: &mut Command) -> f64 {
    seconds(|| assert!(command.status().unwrap().success()))
}

/// Those of Debian's libbpf-tools that have relocations, on its 6.1 kernel.
pub fn check() {
    let folder = tempfile::tempdir().unwrap();
    let (vmlinux, _) = kernel::fetch(folder.path());
    let mut objects = libbpf_tools::extract(folder.path());
    let one = [folder.path().join("tcplife.bpf.o")];
    objects.retain(|object| {
        checking(std::slice::from_ref(object), &vmlinux, "reference")
            .status()
            .unwrap()
            .success()
    });
    for spec in ["libbpf@1.8", "libbpf@1.5", "libbpf"] {
        let mut minimise = bpftool();
        minimise
            .args(["gen", "min_core_btf"])
            .arg(&vmlinux)
            .arg(folder.path().join("minimal.btf"))
            .args(&one);
        let [baseline, single, thirty] = medians_of(
            31,
            [
                &mut || time_to_succeed(&mut minimise),
                &mut || time_to_succeed(&mut checking(&one, &vmlinux, spec)),
                &mut || time_to_succeed(&mut checking(&objects[..30], &vmlinux, spec)),
            ],
        );
        println!(
            "{spec}: one object {single:.4} s, bpftool gen min_core_btf {baseline:.4} s: {:.2}x (at most 1.5: {}); thirty {thirty:.4} s: {:.2}x (at most 5: {})",
            single / baseline,
            verdict(single / baseline <= 1.5),
            thirty / single,
            verdict(thirty / single <= 5.0)
        );
    }

    let [few, many] = [10, 200].map(|count| {
        let kernels = folder.path().join(format!("kernels-{count}"));
        std::fs::create_dir(&kernels).unwrap();
        for index in 0..count {
            std::fs::hard_link(&vmlinux, kernels.join(format!("vmlinux-{index}"))).unwrap();
        }
        peak(&mut checking(&one, &kernels, "libbpf@1.8")).1
    });
    println!(
        "peak memory with 10 kernels {few:.0} MB, with 200 {many:.0} MB (no growth: {})",
        verdict(many <= 1.1 * few)
    );
}
