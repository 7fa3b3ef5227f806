//! `gds explore`.

use serde_json::Value;

use super::{compile, compile_fixture, explore, sandbox};
use crate::sandbox::{Sandbox, each, items, places, text};

fn transfer(sandbox: &Sandbox, status: i32, options: &[&str], way: &str, mistake: &str) -> Value {
    let options = [options, &["--check", "cmp in $TMPDIR/out"]].concat();
    explore(
        sandbox,
        status,
        &options,
        &format!("exec ./transfer {way} in $TMPDIR/out {mistake}"),
    )
}

#[test]
fn a_careful_program_comes_out_clean_whatever_the_jobs() {
    let sandbox = sandbox();
    for (way, schedules) in [("calls", 27), ("stream", 34), ("batch", 112)] {
        for jobs in ["1", "2"] {
            let run = transfer(&sandbox, 0, &["--jobs", jobs], way, "");
            assert!(
                run["exhaustive"] == true && run["cases"] == schedules && run["warnings"].is_null(),
                "{run}"
            );
        }
    }
    for scene in ["threads", "callback"] {
        let faults = if scene == "threads" {
            "short-transfer,io-error"
        } else {
            "short-transfer"
        };
        assert_eq!(
            explore(
                &sandbox,
                0,
                &["--faults", faults],
                &format!("./scenes {scene}")
            )["exhaustive"],
            true
        );
    }
}

#[test]
fn a_program_that_polls_or_works_for_long_is_no_hang() {
    let sandbox = sandbox();
    for scene in ["./scenes polls", "./scenes long"] {
        assert_eq!(
            explore(&sandbox, 0, &["--faults", "none", "--timeout", "5m"], scene)["cases"],
            1
        );
    }
}

#[test]
fn each_mistake_is_found_with_the_fewest_faults() {
    let sandbox = sandbox();
    for (way, mistake, expected) in [
        (
            "calls",
            "one-read",
            "check-failed: short-transfer at cuFileRead",
        ),
        (
            "calls",
            "only-minus-one",
            "check-failed: io-error at cuFileRead, as a negated code",
        ),
        (
            "calls",
            "no-driver-is-fine",
            "check-failed: no-driver at cuFileDriverOpen",
        ),
        (
            "calls",
            "unchecked-malloc",
            "invalid-argument: no-memory at cudaMalloc",
        ),
        (
            "calls",
            "unchecked-register",
            "invalid-argument: register-fails at cuFileHandleRegister",
        ),
        (
            "calls",
            "unchecked-copy",
            "check-failed: copy-fails at cudaMemcpy",
        ),
        (
            "calls",
            "leak-if-unregistered",
            "leak: register-fails at cuFileBufRegister",
        ),
        ("stream", "no-wait", "pending-transfer: no fault"),
        ("batch", "large-batch", "oversized-batch: no fault"),
        (
            "batch",
            "in-order",
            "exit-status: reorder at cuFileBatchIOGetStatus",
        ),
        (
            "batch",
            "any-event",
            "check-failed: io-error at a batch's read",
        ),
        (
            "batch",
            "any-event",
            "check-failed: short-transfer at a batch's read",
        ),
    ] {
        let run = transfer(&sandbox, 1, &["--depth", "1"], way, mistake);
        let place = |one: &Value| format!("{}: {}", text(&one["rule"]), text(&one["locations"][0]));
        assert!(
            items(&run["findings"])
                .iter()
                .any(|one| place(one) == expected),
            "{mistake}: {run}"
        );
    }
    assert!(
        text(&transfer(&sandbox, 0, &[], "calls", "strerror")["warnings"][0])
            .contains("an unknown error")
    );
}

#[test]
fn waits_batch_calls_and_a_fall_backs_reads_can_fail() {
    let sandbox = sandbox();
    compile_fixture(&sandbox, "careless");
    let check = ["--check", "cmp -n 16384 in $TMPDIR/out"];
    assert_eq!(
        explore(&sandbox, 0, &check, "./careless")["exhaustive"],
        true
    );
    for (ignored, fault) in [
        ("cuFileBatchIOSubmit", "call-fails at cuFileBatchIOSubmit"),
        (
            "cuFileBatchIOGetStatus",
            "call-fails at cuFileBatchIOGetStatus",
        ),
        ("cudaStreamCreate", "call-fails at cudaStreamCreate"),
        (
            "cudaStreamSynchronize",
            "call-fails at cudaStreamSynchronize",
        ),
        ("pread", "io-error at pread"),
    ] {
        let found = places(&explore(
            &sandbox,
            1,
            &check,
            &format!("./careless {ignored}"),
        ));
        assert!(
            found.iter().all(|place| place.contains(fault)),
            "{ignored}: {found:?}"
        );
    }
}

#[test]
fn a_finding_replays_and_passes_once_it_is_fixed() {
    let sandbox = sandbox();
    sandbox.write("mistake", "one-read");
    let run = transfer(&sandbox, 1, &[], "calls", "$(cat mistake)");
    let replay = ["replay", each(&run, "replay")[0]];
    let first = sandbox.run(&replay).exits(1).stdout;
    assert!(
        first.contains(">>>  short-transfer: the next transfer stops after 1499136 bytes"),
        "{first}"
    );
    (0..10).for_each(|_| assert_eq!(sandbox.run(&replay).exits(1).stdout, first));
    sandbox.write("mistake", "");
    sandbox.run(&replay).exits(0);
}

#[test]
fn a_misuse_in_the_baseline_does_not_end_the_search() {
    let sandbox = sandbox();
    let command = "./scenes leak; exec ./transfer calls in $TMPDIR/out one-read";
    let run = explore(&sandbox, 1, &["--faults", "none"], command);
    sandbox.write(
        "baseline.json",
        serde_json::json!({"format": 1, "runs": [run]}).to_string(),
    );
    let options = [
        "--baseline",
        "baseline.json",
        "--faults",
        "short-transfer",
        "--check",
        "cmp in $TMPDIR/out",
    ];
    let run = explore(&sandbox, 1, &options, command);
    let failing = items(&run["findings"])
        .iter()
        .filter(|finding| finding["fails"] == true);
    assert_eq!(
        Vec::from_iter(failing.map(|finding| text(&finding["rule"]))),
        ["check-failed"]
    );
}

#[test]
fn what_cannot_be_judged_is_not_called_clean() {
    let sandbox = sandbox();
    assert!(
        text(&explore(&sandbox, 3, &["--faults", "none"], "./scenes kernel")["incomplete"][0])
            .contains("kernel")
    );
    assert!(
        text(&explore(&sandbox, 3, &[], "true")["incomplete"][0])
            .contains("no call on cuFile or CUDA")
    );
    let missing = explore(&sandbox, 3, &["--faults", "none"], "./scenes graph");
    assert!(
        text(&missing["incomplete"][0])
            .contains("scenes calls cuGraphCreate, which the stand-in lacks")
    );
    sandbox.refuses(
        &["gds", "explore", "--faults", "eintr", "--", "true"],
        "the faults are short-transfer",
    );
}

#[test]
fn files_of_one_name_in_two_folders_are_two_sites() {
    let sandbox = sandbox();
    sandbox
        .tool("sh", &["-c", "mkdir 0 1; cp in 0; cp in 1"])
        .exits(0);
    let command = "./transfer calls 0/in $TMPDIR/out one-read && cmp in $TMPDIR/out && ./transfer calls 1/in $TMPDIR/out one-read && cmp in $TMPDIR/out";
    let run = explore(
        &sandbox,
        1,
        &["--faults", "short-transfer", "--depth", "1"],
        command,
    );
    let objects: Vec<&str> = items(&run["findings"])
        .iter()
        .map(|finding| text(&finding["sites"][0]["objects"][0]))
        .collect();
    assert_eq!(objects, ["0/in", "1/in"]);
}

#[test]
fn a_race_between_two_programs_is_found_as_on_cgroups() {
    let copy = "./transfer calls in $TMPDIR/out";
    let script = format!("{copy} & sleep 0.01; test -e $TMPDIR/out && wait $!");
    let run = explore(
        &sandbox(),
        1,
        &["--faults", "preempt", "--depth", "1"],
        &script,
    );
    assert!(
        run["findings"][0]["locations"][0]
            .as_str()
            .unwrap()
            .starts_with("preempt at"),
        "{run}"
    );
}

#[test]
fn an_offset_that_the_real_library_fails_on_a_stream_gets_a_warning() {
    let sandbox = sandbox();
    let source = "#include <cuda_runtime.h>
        #include <cufile.h>
        #include <fcntl.h>
        int main(void) {
            CUfileDescr_t descriptor = {CU_FILE_HANDLE_TYPE_OPAQUE_FD, {open(\"in\", O_RDONLY)}};
            CUfileHandle_t file;
            void *device;
            size_t size = 8;
            off_t offset = 8;
            ssize_t result;
            cuFileHandleRegister(&file, &descriptor);
            cudaMalloc(&device, 16);
            cuFileReadAsync(file, device, &size, &offset, &offset, &result, 0);
            cudaStreamSynchronize(0);
            cuFileHandleDeregister(file);
            cudaFree(device);
            return result != 8;
        }";
    let source = sandbox.write("offset.c", source);
    compile(&sandbox, source, "offset", &["-lcufile", "-lcudart"]);
    let run = explore(&sandbox, 0, &["--faults", "none"], "./offset");
    let warning = run["warnings"][0].as_str().unwrap();
    assert!(warning.ends_with("add it to the pointer"), "{warning}");
}
