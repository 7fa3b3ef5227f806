//! Python's packages, which are installed once.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// Clients of cuFile.
pub static CLIENTS: LazyLock<PathBuf> = LazyLock::new(|| {
    let packages = [
        "cuda-bindings==13.5.1",
        "cuda-core==1.3.1",
        "cuda-pathfinder==1.10.2",
        "cufile-python==0.2.0",
        "fastsafetensors==0.5.0",
        "kvikio-cu13==26.10.0",
        "libkvikio-cu13==26.10.0",
        "nixl==1.5.2",
        "nixl-cu13==1.5.2",
        "numpy==2.4.6",
        "packaging==26.4",
        "rapids-logger==0.3.0",
    ];
    install("gds-python", &packages)
});

/// What they depend on is left out, since it includes PyTorch and CuPy.
pub fn install(name: &str, packages: &[&str]) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    if !folder.exists() {
        let partial = folder.with_extension("partial");
        let mut pip = Command::new("python3");
        pip.args([
            "-m",
            "pip",
            "install",
            "--no-deps",
            "--upgrade",
            "--only-binary=:all:",
            "--target",
        ]);
        understudy::internal::run(pip.arg(&partial).args(packages)).unwrap();
        std::fs::rename(partial, &folder).unwrap();
    }
    folder
}
