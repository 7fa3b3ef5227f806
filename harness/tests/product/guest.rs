//! A guest with Debian's 6.1 kernel and this machine's `/usr`, for whatever mounts, makes namespaces or needs real cgroups.

use std::fs;
use std::path::Path;
use std::process::Command;

use understudy::internal::{DebianSuite, Workshop, run};

use crate::kernel;
use crate::sandbox::{Sandbox, fixture};

/// Its files are at `/job`, and `understudy` is on its PATH.
pub struct Guest(Sandbox);

impl Guest {
    pub fn new() -> Self {
        let sandbox = Sandbox::new();
        for folder in ["job/bin", "job/lib"] {
            fs::create_dir_all(sandbox.path(folder)).unwrap();
        }
        let mut strip = Command::new("strip");
        strip.arg("-o").arg(sandbox.path("job/bin/understudy"));
        run(strip.arg(env!("CARGO_BIN_EXE_understudy"))).unwrap();
        Self(sandbox)
    }

    pub fn add_file(&self, path: &str) {
        let name = Path::new(path).file_name().unwrap();
        fs::copy(path, self.0.path("job").join(name)).unwrap();
    }

    /// Puts one of the fixtures on its PATH.
    pub fn compile(&self, name: &str) {
        let program = self.0.compile(name, &["-static"]);
        fs::rename(program, self.0.path("job/bin").join(name)).unwrap();
    }

    /// Puts the programs and the libraries of Debian's packages on its paths.
    pub fn install(&self, packages: &[&str]) {
        let workshop = Workshop::enter(None).unwrap();
        let root = workshop
            .debian_packages(DebianSuite::Bookworm, packages)
            .unwrap()
            .root;
        for (from, to) in [
            ("usr/bin", "bin"),
            ("usr/sbin", "bin"),
            ("usr/lib/x86_64-linux-gnu", "lib"),
        ] {
            for entry in fs::read_dir(root.join(from)).into_iter().flatten() {
                let entry = entry.unwrap();
                if entry.path().is_file() {
                    fs::copy(
                        entry.path(),
                        self.0.path("job").join(to).join(entry.file_name()),
                    )
                    .unwrap();
                }
            }
        }
    }

    /// Runs a script as root, and returns what it has printed to either stream.
    pub fn run(&self, script: &str) -> String {
        self.boot_with("", script)
    }

    /// The same, with further options for the kernel.
    pub fn boot_with(&self, options: &str, script: &str) -> String {
        let (kernel, modules) = kernel::fetch(&self.0.path(""));
        let module_folder = modules[0]
            .ancestors()
            .find(|folder| folder.ends_with("kernel"))
            .unwrap();
        let mut guest = Command::new(fixture("cgroup/host_guest.sh"));
        guest
            .env("GUEST_OPTIONS", options)
            .arg(kernel)
            .arg(module_folder);
        guest
            .arg(self.0.path("job"))
            .arg(self.0.path(self.0.write("script", script)));
        run(&mut guest).unwrap()
    }
}
