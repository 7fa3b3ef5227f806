//! Real clients of cuFile, unmodified.

use cudarc::cufile::Cufile;
use cudarc::driver::CudaContext;
use serde_json::json;
use understudy::gds::Command;

use super::{assert_copied, explore, sandbox};
use crate::packages::CLIENTS;
use crate::sandbox::{Sandbox, each, fixture};

/// This is what cargo does with `understudy gds run --` as its runner.
#[test]
fn a_test_binary_with_the_cudarc_crate() {
    let this = std::env::current_exe().unwrap();
    let arguments = [
        "gds",
        "run",
        "--",
        this.to_str().unwrap(),
        "--ignored",
        "--exact",
        "gds::clients::under_the_runner",
    ];
    let finished = sandbox().run(&arguments).exits(0);
    assert!(
        finished.stdout.contains("1 passed") && finished.stderr.is_empty(),
        "{}",
        finished.stderr
    );
}

#[test]
#[ignore = "the test above runs it with the stand-ins"]
fn under_the_runner() {
    let (bytes, stream) = (
        std::fs::read("in").unwrap(),
        CudaContext::new(0).unwrap().new_stream().unwrap(),
    );
    let file = Cufile::new()
        .unwrap()
        .register(std::fs::File::open("in").unwrap())
        .unwrap();
    let [mut now, mut later] = [(); 2].map(|()| stream.alloc_zeros::<u8>(bytes.len()).unwrap());
    assert_eq!(file.sync_read(0, &mut now).unwrap(), bytes.len() as isize);
    assert_eq!(
        stream
            .memcpy_ftod(&file, 0, &mut later)
            .unwrap()
            .synchronize()
            .unwrap(),
        bytes.len() as isize
    );
    assert!(
        stream.clone_dtoh(&now).unwrap() == bytes && stream.clone_dtoh(&later).unwrap() == bytes
    );
}

fn python(sandbox: &Sandbox, script: &str) -> Command {
    let mut python = Command::new("python3");
    python
        .arg(fixture(&format!("gds/clients/{script}.py")))
        .current_dir(sandbox.path(""))
        .env("PYTHONPATH", &*CLIENTS);
    python
}

/// Writes the bytes of `in` as two tensors.
fn write_tensors(sandbox: &Sandbox, name: &str) {
    let bytes = std::fs::read(sandbox.path("in")).unwrap();
    let tensor = |start: usize, end: usize| json!({"dtype": "U8", "shape": [end - start], "data_offsets": [start, end]});
    let header = json!({"first": tensor(0, 5000), "second": tensor(5000, bytes.len())}).to_string();
    let padded = format!("{header:504}");
    sandbox.write(
        name,
        [&504u64.to_le_bytes(), padded.as_bytes(), &bytes].concat(),
    );
}

#[test]
fn python_clients_use_cufile_with_no_variable_set() {
    let sandbox = sandbox();
    write_tensors(&sandbox, "in.safetensors");
    for (script, input, call) in [
        ("with_cuda_bindings", "in", "cuFileRead("),
        ("with_cuda_core", "in", "cuFileRead("),
        ("with_cufile_python", "in", "cuFileRead("),
        ("with_fastsafetensors", "in.safetensors", "cuFileRead("),
        ("with_kvikio", "in", "cuFileWrite("),
        ("with_nixl", "in", "cuFileBatchIOSubmit("),
    ] {
        let output = python(&sandbox, script)
            .args([input, "out"])
            .output()
            .unwrap();
        assert!(
            output.status.success() && output.misuses.is_empty() && output.incomplete.is_empty(),
            "{script}: {}{:?}{:?}",
            String::from_utf8_lossy(&output.stderr),
            output.misuses,
            output.incomplete
        );
        assert!(
            output.trace.iter().any(|line| line.contains(call)),
            "{script}"
        );
        assert_copied(&sandbox);
    }
}

#[test]
fn the_device_array_does_what_numpy_does() {
    let output = python(&sandbox(), "device_array")
        .cuda_only()
        .devices(2)
        .output()
        .unwrap();
    assert!(
        output.status.success() && output.misuses.is_empty(),
        "{}{:?}",
        String::from_utf8_lossy(&output.stderr),
        output.misuses
    );
}

#[test]
fn the_device_array_takes_the_name_of_cupy_in_a_script_and_its_children() {
    let sandbox = sandbox();
    sandbox.write(
        "child.py",
        "import cupy.cuda; print(cupy.arange(3).tolist())",
    );
    sandbox.write(
        "parent.py",
        "import cupy, subprocess, sys; subprocess.run([sys.executable, sys.argv[1]], check=True)",
    );
    let output = Command::new("python3")
        .args(["-m", "understudy_array.as_cupy", "parent.py", "child.py"])
        .current_dir(sandbox.path(""))
        .env("PYTHONPATH", &*CLIENTS)
        .output()
        .unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.stdout, b"[0, 1, 2]\n", "{errors}");
}

#[test]
fn a_search_finds_the_lost_errors_of_nixl_and_cufile_python_at_their_lines() {
    let sandbox = sandbox();
    for (script, frame) in [
        ("with_nixl", "nixlGdsIOBatch::checkStatus"),
        ("with_cufile_python", "cufile/bindings.py:59"),
    ] {
        let command = format!(
            "PYTHONPATH='{}':$PYTHONPATH exec python3 '{}' in $TMPDIR/out",
            CLIENTS.display(),
            fixture(&format!("gds/clients/{script}.py"))
        );
        let options = [
            "--faults",
            "io-error",
            "--depth",
            "1",
            "--timeout",
            "5m",
            "--check",
            "cmp in $TMPDIR/out",
        ];
        let run = explore(&sandbox, 1, &options, &command);
        assert!(
            each(&run, "rule")
                .iter()
                .all(|rule| *rule == "check-failed"),
            "{run}"
        );
        let shown = run["findings"][0]["pictures"].to_string();
        assert!(
            shown.contains(frame) && shown.contains(&format!("{script}.py:")),
            "{shown}"
        );
    }
}
