//! A limit of the host or of understudy is status 3 with a remedy.

use crate::command::REFUSER;
use crate::sandbox::{Finished, Sandbox};

fn limited(limit: &str, arguments: &[&str]) -> String {
    let script = format!("ulimit {limit}; exec understudy \"$@\"");
    let Finished { stdout, stderr, .. } = Sandbox::new()
        .tool("sh", &[&["-c", &script, "sh"], arguments].concat())
        .exits(3);
    stdout + &stderr
}

#[test]
fn too_few_descriptors_are_no_finding() {
    let check = ["check", "bitfield", "--subject", "aya", "--jobs", "40"];
    let explore = [
        "cgroup",
        "explore",
        "--jobs",
        "40",
        "--",
        "sh",
        "-c",
        "cd /sys/fs/cgroup; mkdir $(seq 60); true",
    ];
    for limit in ["-n 12", "-n 40"] {
        for command in [&check[..], &explore] {
            let printed = limited(limit, command);
            assert!(
                printed.contains("ulimit -n") && !printed.contains("error["),
                "{limit} {command:?}: {printed}"
            );
        }
    }
}

#[test]
fn a_descriptor_above_the_limit_is_no_crash_of_a_fork() {
    let script = "exec 200</dev/null; ulimit -n 64; exec understudy check --subject aya --cases 50";
    Sandbox::new().tool("bash", &["-c", script]).exits(0);
}

#[test]
fn a_file_that_cannot_grow_is_no_finding() {
    let writer = "mkdir /sys/fs/cgroup/job; head -c 9M /dev/zero >$TMPDIR/big";
    assert!(
        limited("-f 4000", &["cgroup", "explore", "--", "sh", "-c", writer]).contains("ulimit -f")
    );
    assert!(
        limited(
            "-f 0",
            &["check", "bitfield", "--cases", "9", "--subject", REFUSER]
        )
        .contains("ulimit -f")
    );
}

#[test]
fn a_full_disk_does_not_lose_the_result() {
    let arguments = [
        "check",
        "bitfield",
        "--subject",
        "reference",
        "--cases",
        "9",
        "--output",
        "/dev/full",
    ];
    let finished = Sandbox::new().run(&arguments).exits(3);
    assert!(finished.stderr.contains("make room") && finished.stdout.contains("ok: nothing new"));
}

#[test]
fn a_subject_that_cannot_start_in_the_address_space_is_no_finding() {
    let hungry = "exec:python3 -c 'import mmap; mmap.mmap(-1, 8 << 30)'";
    assert!(
        limited(
            "-v 4000000",
            &["check", "bitfield", "--jobs", "1", "--subject", hungry]
        )
        .contains("ulimit -v")
    );
}

#[test]
fn a_subject_that_runs_out_of_address_space_on_a_later_case_is_no_finding() {
    let hungry =
        r#"exec:read -r line; echo '{"skipped": "yes"}'; exec python3 -c 'bytes(8 << 30)'"#;
    let printed = limited(
        "-v 4000000",
        &["check", "bitfield", "--cases", "9", "--subject", hungry],
    );
    assert!(
        printed.contains("has run out of memory") && printed.contains("ulimit -v"),
        "{printed}"
    );
}
