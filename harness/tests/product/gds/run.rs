//! `gds run`.

use understudy::gds::{Command, ErrorForm};

use super::{assert_copied, compile, compile_fixture, sandbox};
use crate::sandbox::repository;

#[test]
fn a_file_makes_the_round_trip_in_each_way() {
    let sandbox = sandbox();
    for way in ["calls", "stream", "batch"] {
        assert_eq!(
            sandbox
                .run(&["gds", "run", "--", "./transfer", way, "in", "out"])
                .exits(0)
                .stderr,
            ""
        );
        assert_copied(&sandbox);
    }
    sandbox
        .run(&[
            "gds",
            "run",
            "--memory",
            "2M",
            "--",
            "./transfer",
            "calls",
            "in",
            "out",
        ])
        .exits(1);
    let trace = sandbox
        .run(&[
            "gds",
            "run",
            "--trace",
            "--",
            "./transfer",
            "calls",
            "in",
            "out",
        ])
        .stderr;
    assert!(
        trace.contains("[P1] cuFileRead(F1, D1, 3000001, 0, 0) -> 3000001"),
        "{trace}"
    );
}

#[test]
fn the_stand_ins_win_however_a_program_was_linked() {
    let (sandbox, source) = (sandbox(), repository().join("harness/examples/transfer.c"));
    // Libraries that would fail, where the loader looks first.
    let decoys = ["cufile.so.0", "cudart.so.13"]
        .map(|name| format!("cc -shared -xc /dev/null -o lib{name}"))
        .join(" && ");
    for options in [
        &["-l:libcudart.so.12"][..],
        &["-lcudart", "-Wl,--disable-new-dtags,-rpath,."],
        &["-lcudart", "-fsanitize=address"],
    ] {
        compile(&sandbox, source.to_str().unwrap(), "other", options);
        let script = format!("{decoys} && ./other calls in out");
        assert_eq!(
            sandbox
                .run(&["gds", "run", "--", "sh", "-c", &script])
                .exits(0)
                .stderr,
            "",
            "{options:?}"
        );
        assert_copied(&sandbox);
    }
    let mut alone = std::process::Command::new(sandbox.path("scenes"));
    let said = alone
        .arg("fresh")
        .env("LD_LIBRARY_PATH", sandbox.path("sdk/lib"))
        .output()
        .unwrap()
        .stderr;
    assert!(String::from_utf8_lossy(&said).contains("works only under `understudy gds run`"));
}

#[test]
fn it_needs_no_compiler_and_takes_any_temporary_folder() {
    let sandbox = sandbox();
    std::fs::create_dir(sandbox.path("a b:c")).unwrap();
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_understudy"));
    command
        .env_clear()
        .env("TMPDIR", sandbox.path("a b:c"))
        .current_dir(sandbox.path(""));
    assert!(
        command
            .args(["gds", "run", "--", "./transfer", "batch", "in", "out"])
            .status()
            .unwrap()
            .success()
    );
    assert_copied(&sandbox);
}

#[test]
fn an_error_can_come_in_errno() {
    let output = Command::new(sandbox().path("scenes"))
        .arg("deregistered")
        .errors(ErrorForm::Errno)
        .output()
        .unwrap();
    assert_eq!(output.stdout, b"-1 5027 5024 ");
}

#[test]
fn the_command_names_each_misuse_and_passes_the_status_on() {
    let sandbox = sandbox();
    for (scene, status, said) in [
        (
            "freed",
            0,
            "error[use-after-free]: the program calls cuFileRead on D2, which has been freed",
        ),
        (
            "touch",
            139,
            "error[host-access]: the program touches D1 from the host",
        ),
        (
            "kernel",
            0,
            "cudaLaunchKernel fails: the stand-in has no GPU behind it, and cannot load or launch a kernel",
        ),
    ] {
        assert!(
            sandbox
                .run(&["gds", "run", "--", "./scenes", scene])
                .exits(status)
                .stderr
                .contains(said),
            "{scene}"
        );
    }
    sandbox.run(&["gds", "run", "--", "./missing"]).exits(127);
    sandbox.refuses(
        &["gds", "run", "--memory", "1T", "--", "true"],
        "at most 128G",
    );
}

#[test]
fn a_strict_run_fails_on_a_misuse_and_on_what_it_cannot_judge() {
    let sandbox = sandbox();
    for (scene, status) in [
        ("ends", 0),
        ("freed", 1),
        ("leak", 1),
        ("kernel", 3),
        ("graph", 3),
        ("unknown", 2),
    ] {
        sandbox
            .run(&["gds", "run", "--strict", "--", "./scenes", scene])
            .exits(status);
    }
}

#[test]
fn a_program_that_falls_back_has_not_been_judged() {
    let sandbox = sandbox();
    let source = "#include <cuda_runtime.h>\n#include <fcntl.h>
        int main(void) { void *device; open(\"in\", O_RDONLY); return cudaMalloc(&device, 1) || cudaFree(device); }";
    compile(
        &sandbox,
        sandbox.write("plain.c", source),
        "plain",
        &["-lcudart"],
    );
    for command in [&["gds", "run", "--strict"][..], &["gds", "explore"]] {
        let finished = sandbox
            .run(&[command, &["--", "./plain"]].concat())
            .exits(3);
        assert!((finished.stdout + &finished.stderr).contains("--cuda-only"));
        sandbox
            .run(&[command, &["--cuda-only", "--", "./plain"]].concat())
            .exits(0);
    }
}

#[test]
fn cufile_json_is_read_as_cufile_reads_it() {
    let sandbox = sandbox();
    compile_fixture(&sandbox, "surface");
    let run_with = |configuration: &str| {
        sandbox.write("cufile.json", configuration);
        Command::new(sandbox.path("surface"))
            .arg("batch-limit")
            .env("CUFILE_ENV_PATH_JSON", sandbox.path("cufile.json"))
            .output()
            .unwrap()
    };
    let commented =
        "{\r\n// at most 256\r\n\"properties\": {\"io_batchsize\": 16, \"new\": \"a//b\"}}\r\n";
    assert_eq!(run_with(commented).stdout, b"16 ");
    assert_eq!(run_with("{}").stdout, b"128 ");
    for (wrong, cause) in [
        ("\u{feff}{}", "byte order mark"),
        (
            "{\"properties\": {\"io_batchsize\": 16,}}",
            "trailing comma",
        ),
        ("{\"properties\": {\"io_batchsize\": 9999}}", "io_batchsize"),
    ] {
        let output = run_with(wrong);
        assert!(
            !output.status.success() && output.warnings[0].contains(cause),
            "{output:?}"
        );
    }
}

#[test]
fn the_sdk_replaces_only_its_own_files() {
    let sandbox = sandbox();
    sandbox.run(&["gds", "sdk", "sdk"]).exits(0);
    sandbox.write("sdk/include/cuda.h", "/* the real one */");
    sandbox.refuses(
        &["gds", "sdk", "sdk"],
        "cuda.h: this file is not understudy's",
    );
}
