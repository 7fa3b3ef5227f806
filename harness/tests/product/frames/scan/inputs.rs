//! Files, archives and folders, good and bad, and what becomes of a scan's findings.

use std::fs;

use super::wrong_places;
use crate::compilers::{AARCH64, X86_64};
use crate::sandbox::{Sandbox, each, items, text};

#[test]
fn a_folder_is_scanned_whole_and_other_files_are_counted() {
    let sandbox = Sandbox::new();
    fs::create_dir_all(sandbox.path("tree/deep")).unwrap();
    sandbox.build("tree/good.so", &format!("{AARCH64} -shared cfi_good.S"));
    sandbox.build("late.o", &format!("{AARCH64} -c cfi_late_offset.S"));
    sandbox.build("other.o", &format!("{X86_64} -c -O2 scan/control.c"));
    sandbox
        .tool("ar", &["rc", "tree/deep/both.a", "late.o", "other.o"])
        .exits(0);
    sandbox.write("tree/notes.txt", "no code");
    sandbox.write("tree/empty", "");
    let good = fs::read(sandbox.path("tree/good.so")).unwrap();
    sandbox.write(
        "tree/riscv.so",
        [&good[..18], &[243, 0], &good[20..]].concat(),
    );
    std::os::unix::fs::symlink("..", sandbox.path("tree/deep/loop")).unwrap();
    sandbox.tool("mkfifo", &["tree/pipe"]).exits(0);

    let result = sandbox.scan(&["tree", "tree/good.so"]);
    let run = &result["runs"][0];
    assert_eq!(wrong_places(run), ["f+0x4", "f+0x8", "f+0xc"].into());
    assert!(each(run, "summary")[0].contains("`f` in tree/deep/both.a(late.o)"));
    assert_eq!(
        run["skipped"]["a file is no program, library, object or archive"],
        2
    );
    assert_eq!(run["skipped"]["a file is for another CPU"], 1);
    assert!(text(&run["measures"][0]["shares"][0]["of"]).ends_with("in 3 files"));
    assert_eq!(
        sandbox.scan(&["tree", "--jobs", "1"])["runs"][0]["findings"],
        run["findings"]
    );
    sandbox
        .run(&["replay", text(&run["findings"][0]["replay"])])
        .exits(1);

    fs::remove_file(sandbox.path("tree/deep/both.a")).unwrap();
    sandbox.write("tree/cut.so", &good[..2000]);
    let result = sandbox.json(3, &["frames", "scan", "tree"]);
    assert!(text(&result["runs"][0]["incomplete"][0]).starts_with("tree/cut.so: "));
    assert!(result["runs"][0]["judged"].as_u64() > Some(0));
}

#[test]
fn a_named_file_that_cannot_be_scanned_gets_a_clear_message() {
    let sandbox = Sandbox::new();
    let library = sandbox.build("good.so", &format!("{AARCH64} -shared cfi_good.S"));
    let good = fs::read(&library).unwrap();
    let object = fs::read(sandbox.build("good.o", &format!("{AARCH64} -c cfi_good.S"))).unwrap();
    for (bytes, cause) in [
        (&b"INPUT(libc.so.6)\n"[..], "not an ELF file"),
        (&[], "the file is empty"),
        (&good[..10], "cut short"),
        (&good[..2000], "cut short"),
        (&object[..object.len() - 10], "cut short"),
        (b"!<arch>\nnonsense", "the archive is cut short"),
        (&[&good[..18], &[243, 0], &good[20..]].concat(), "RISC-V"),
    ] {
        sandbox.refuses(&["frames", "scan", sandbox.write("file", bytes)], cause);
    }
    sandbox.refuses(&["frames", "scan", "absent"], "absent: No such file");
    sandbox.refuses(
        &["frames", "scan", &library, "--function", "g*"],
        "no function matches `g*`",
    );
    fs::create_dir(sandbox.path("nothing")).unwrap();
    sandbox.run(&["frames", "scan", "nothing"]).exits(3);
}

#[test]
fn no_damage_to_a_file_makes_a_scan_crash() {
    let (sandbox, mut random) = (Sandbox::new(), fastrand::Rng::with_seed(15));
    fs::create_dir(sandbox.path("damaged")).unwrap();
    let small = "-shared -nostdlib -Wl,-z,max-page-size=16,-z,noseparate-code,-z,norelro";
    let builds = [
        format!("{X86_64} -c -Wa,--gsframe -O2 -fexceptions scan/control.c"),
        format!("{X86_64} {small} scan/x86_64.S"),
        format!("{AARCH64} -c scan/aarch64.S"),
        format!("{AARCH64} {small} -Wa,--gsframe -fPIC -O2 scan/control.c"),
        format!(
            "{} -c -O2 -fexceptions scan/control.c",
            crate::compilers::ARM
        ),
        format!("{} {small} -marm scan/arm.S", crate::compilers::ARM),
    ];
    for (kind, build) in builds.iter().enumerate() {
        let whole = fs::read(sandbox.build("whole", build)).unwrap();
        for index in 0..150 {
            let mut bytes = whole.clone();
            for _ in 0..random.u32(1..40) {
                let value = random
                    .choice([0, 0xff, 0x7f, 0x80, random.clone().u8(..)])
                    .unwrap();
                let start = random.usize(20..bytes.len() - 8);
                bytes[start..start + random.usize(1..=8)].fill(value);
            }
            sandbox.write(&format!("damaged/{kind}-{index}"), bytes);
        }
    }
    let report = understudy::frames::Scan::new(sandbox.path("damaged"))
        .run()
        .unwrap();
    assert!(report.runs[0].judged() > 10_000 && !report.runs[0].complete);
}

#[test]
fn a_finding_replays_until_it_is_fixed_and_a_baseline_outlasts_a_new_version() {
    let sandbox = Sandbox::new();
    let build = |name, source| sandbox.build(name, &format!("{AARCH64} -shared {source}"));
    build("libf.so.1", "cfi_late_offset.S");
    let result = sandbox.json(1, &["frames", "scan", "libf.so.1"]);
    sandbox.write("baseline.json", result.to_string());
    let saved = text(&items(&result["runs"][0]["findings"])[0]["replay"]);
    sandbox.run(&["replay", saved]).exits(1);
    sandbox
        .run(&[
            "frames",
            "scan",
            "libf.so.1",
            "--ignore",
            "wrong-stack-pointer=libf.so",
        ])
        .exits(1);

    build("libf.so.2", "-fPIC scan/control.c cfi_late_offset.S");
    sandbox
        .run(&["frames", "scan", "libf.so.2", "--baseline", "baseline.json"])
        .exits(0);
    build("libf.so.3", "cfi_no_epilogue.S");
    sandbox
        .run(&["frames", "scan", "libf.so.3", "--baseline", "baseline.json"])
        .exits(1);
    build("libg.so.1", "cfi_late_offset.S");
    sandbox
        .run(&[
            "frames",
            "scan",
            "libf.so.2",
            "libg.so.1",
            "--baseline",
            "baseline.json",
        ])
        .exits(1);

    build("libf.so.1", "cfi_good.S");
    sandbox.run(&["replay", saved]).exits(0);
}
