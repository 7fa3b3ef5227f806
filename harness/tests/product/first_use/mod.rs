//! What a new user meets: the tutorials, the pytest plugin, `doctor`, the set-up of subjects, and the action.

mod action;
mod doctor;
mod fetching;
mod pytest_plugin;
mod tutorials;

use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use crate::packages;
use crate::sandbox::{Sandbox, repository};

static PYTEST: LazyLock<PathBuf> = LazyLock::new(|| {
    let packages = [
        "execnet==2.1.2",
        "iniconfig==2.3.1",
        "numpy==2.4.6",
        "packaging==26.4",
        "pluggy==1.7.0",
        "pygments==2.21.1",
        "pytest==9.2.0",
        "pytest-xdist==3.9.0",
    ];
    packages::install("pytest", &packages)
});

/// A program that finds what the wheel installs, with Debian's Python as `python3`.
fn with_wheel(sandbox: &Sandbox, program: &str) -> Command {
    let tools = sandbox.path("tools");
    if !tools.exists() {
        std::fs::create_dir(&tools).unwrap();
        symlink("/usr/bin/python3", tools.join("python3")).unwrap();
        let clang = understudy::internal::find_program("clang", "clang").unwrap();
        symlink(clang, tools.join("clang")).unwrap();
    }
    let modules = [
        PYTEST.clone(),
        repository().join("python"),
        repository().join("sim/standin/python"),
    ];
    let script = r#"PATH=$PWD/tools:$PATH exec "$@""#;
    let mut command = sandbox.command("sh", &["-c", script, "sh", program]);
    command
        .env("PYTHONPATH", std::env::join_paths(modules).unwrap())
        .env(
            "PYTHONPYCACHEPREFIX",
            concat!(env!("CARGO_TARGET_TMPDIR"), "/pycache"),
        )
        .env("PYTEST_PLUGINS", "pytest_understudy");
    command
}
