use std::process::{Command, Stdio};

use understudy::Subject;
use understudy::bitfield::Bitfield;
use understudy::internal::{cases, find_program, in_scope, time_alone, title};

use crate::{kernel, medians, seconds, understudy, verdict};

/// A whole check on one job, against the loader's process on the same requests, ready made.
pub fn rate() {
    for (spec, count) in [
        ("libbpf@trixie", None),
        ("aya", None),
        ("cilium-ebpf@trixie", Some(40_000)),
    ] {
        let subject = || Subject::<Bitfield>::named(spec).unwrap().remove(0);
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
    let bpftool = find_program("bpftool", "bpftool").unwrap_or("/usr/sbin/bpftool".into());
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
                    Command::new(&bpftool)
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
        "scan of vmlinux with both libbpf versions: {scan:.3} s, bpftool btf dump {dump:.3} s: {:.2}x (under 1: {})",
        scan / dump,
        verdict(scan < dump)
    );
}
