//! Real clients of cuFile, unmodified.

use std::path::Path;
use std::process::Command;

use cudarc::cufile::Cufile;
use cudarc::driver::CudaContext;

use super::sandbox;
use crate::sandbox::fixture;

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

#[test]
fn python_programs_with_cuda_bindings_and_fastsafetensors() {
    const PACKAGES: [&str; 3] = [
        "cuda-bindings==13.5.1",
        "cuda-pathfinder==1.10.2",
        "fastsafetensors==0.5.0",
    ];
    let (sandbox, packages) = (
        sandbox(),
        Path::new(env!("CARGO_TARGET_TMPDIR")).join("gds-clients"),
    );
    if !packages.exists() {
        let (partial, mut pip) = (packages.with_extension("partial"), Command::new("python3"));
        pip.args([
            "-m",
            "pip",
            "install",
            "--no-deps",
            "--upgrade",
            "--only-binary=:all:",
            "numpy",
            "--target",
        ]);
        understudy::internal::run(pip.arg(&partial).args(PACKAGES)).unwrap();
        std::fs::rename(partial, &packages).unwrap();
    }
    for script in ["bindings.py", "safetensors.py"] {
        let mut python = understudy::gds::Command::new("python3");
        python
            .arg(fixture(&format!("gds/{script}")))
            .arg(sandbox.path("in"))
            .env("PYTHONPATH", &packages);
        let output = python.output().unwrap();
        assert!(
            output.status.success() && output.misuses.is_empty(),
            "{}{:?}",
            String::from_utf8_lossy(&output.stderr),
            output.misuses
        );
        assert!(
            output.stdout == std::fs::read(sandbox.path("in")).unwrap(),
            "{script}"
        );
        assert!(
            output
                .trace
                .iter()
                .any(|line| line.contains("cuFileRead(F1, D1")),
            "{script}"
        );
    }
}
