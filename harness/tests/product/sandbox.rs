//! Runs the command in a folder of its own.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use understudy::internal::{DebianSuite, Workshop, find_program};

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn fixture(name: &str) -> String {
    format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))
}

pub struct Sandbox {
    folder: tempfile::TempDir,
    environment: Vec<(&'static str, PathBuf)>,
}

pub struct Finished {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    pub fn new() -> Self {
        Self {
            folder: tempfile::tempdir().unwrap(),
            environment: Vec::new(),
        }
    }

    /// One in which every pinned subject is ready.
    pub fn set_up() -> Self {
        let sandbox = Self::new();
        sandbox.run(&["setup"]).exits(0);
        sandbox
    }

    /// One in which nothing is.
    pub fn with_empty_cache() -> Self {
        let mut sandbox = Self::new();
        sandbox
            .environment
            .push(("UNDERSTUDY_CACHE", sandbox.path("cache")));
        sandbox
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write<'a>(&self, name: &'a str, contents: impl AsRef<[u8]>) -> &'a str {
        fs::write(self.path(name), contents).unwrap();
        name
    }

    /// Compiles a C program from `fixtures/cgroup`, and returns its path.
    pub fn compile(&self, name: &str, options: &[&str]) -> String {
        let (source, program) = (fixture(&format!("cgroup/{name}.c")), self.path(name));
        understudy::internal::run(
            Command::new("cc")
                .args(options)
                .args(["-pthread", &source, "-o"])
                .arg(&program),
        )
        .unwrap();
        program.display().to_string()
    }

    /// Makes a shared library for any CPU, without a C library's headers or files.
    pub fn link_for(&self, target: &str, arguments: &[&str]) {
        let linker = if target.starts_with("powerpc64-") {
            "powerpc64-linux-gnu-ld".into()
        } else {
            find_program("ld.lld", "lld").unwrap()
        };
        let mut clang = Command::new(find_program("clang", "clang").unwrap());
        clang
            .arg(format!("--target={target}"))
            .arg(format!("--ld-path={}", linker.display()))
            .args(["-shared", "-nostdlib", "-fPIC", "-O1"])
            .args(arguments);
        // lld makes no other kind.
        if target.starts_with("powerpc-") {
            clang.arg("-msecure-plt");
        }
        understudy::internal::run(clang.current_dir(self.path(""))).unwrap();
    }

    /// Builds a Go program from `fixtures`.
    pub fn compile_go(&self, source: &str, program: &str) {
        self.go(&["build", "-o", program, &fixture(source)]);
    }

    pub fn go(&self, arguments: &[&str]) {
        let packages = Workshop::enter(None)
            .unwrap()
            .debian_packages(DebianSuite::Trixie, &["golang-1.24-go", "golang-1.24-src"])
            .unwrap();
        let go = packages.root.join("usr/lib/go-1.24");
        let mut build = Command::new(go.join("bin/go"));
        build
            .args(arguments)
            .env("GOROOT", &go)
            .env("GOCACHE", concat!(env!("CARGO_TARGET_TMPDIR"), "/go-build"));
        understudy::internal::run(build.current_dir(self.path(""))).unwrap();
    }

    /// Runs `cgroup explore`, and returns its one run.
    #[track_caller]
    pub fn explore(&self, status: i32, options: &[&str], command: &[&str]) -> Value {
        let arguments = [
            &["cgroup", "explore", "--format", "json"],
            options,
            &["--"],
            command,
        ]
        .concat();
        serde_json::from_str::<Value>(&self.run(&arguments).exits(status).stdout).unwrap()["runs"]
            [0]
        .take()
    }

    pub fn read(&self, name: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Any program, in this folder and with the command on its `PATH`.
    pub fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let folder = Path::new(env!("CARGO_BIN_EXE_understudy"))
            .parent()
            .unwrap();
        let mut command = Command::new(program);
        command.env(
            "PATH",
            format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()),
        );
        command
            .args(arguments)
            .envs(self.environment.clone())
            .current_dir(self.path(""));
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Finished {
        self.tool(env!("CARGO_BIN_EXE_understudy"), arguments)
    }

    pub fn tool(&self, program: &str, arguments: &[&str]) -> Finished {
        let output = self.command(program, arguments).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Finished {
            status: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    /// Runs a command that reports, and returns its result.
    #[track_caller]
    pub fn json(&self, status: i32, arguments: &[&str]) -> Value {
        serde_json::from_str(
            &self
                .run(&[arguments, &["--format", "json"]].concat())
                .exits(status)
                .stdout,
        )
        .unwrap()
    }

    /// Requires status 2, and one message that names the cause.
    #[track_caller]
    pub fn refuses(&self, arguments: &[&str], cause: &str) {
        let Finished { stdout, stderr, .. } = self.run(arguments).exits(2);
        assert!(
            stderr.contains(cause) && stderr.matches("error:").count() == 1,
            "{arguments:?} should name {cause:?}:\n{stderr}"
        );
        assert_eq!(stdout, "");
    }
}

impl Finished {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(
            self.status, status,
            "\n{:.6000}{}",
            self.stdout, self.stderr
        );
        self
    }
}

/// Each instruction that an objdump shows, by its address.
pub fn disassemble(objdump: &str, arguments: &[&str]) -> BTreeMap<u64, String> {
    let mut command = Command::new(objdump);
    command.arg("--no-show-raw-insn").args(arguments);
    let listing = understudy::internal::run(&mut command).unwrap();
    let mut instructions = BTreeMap::new();
    for line in listing.lines() {
        if let Some((address, instruction)) = line.split_once(":\t") {
            let address = u64::from_str_radix(address.trim(), 16).unwrap();
            instructions.insert(address, instruction.to_owned());
        }
    }
    instructions
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// One text field of each finding of a run.
pub fn each<'a>(run: &'a Value, field: &str) -> Vec<&'a str> {
    items(&run["findings"])
        .iter()
        .map(|finding| finding[field].as_str().unwrap_or("-"))
        .collect()
}

/// Each finding's rule and first place.
pub fn places(run: &Value) -> Vec<String> {
    items(&run["findings"])
        .iter()
        .map(|one| format!("{}: {}", text(&one["rule"]), text(&one["locations"][0])))
        .collect()
}

/// The sorted places at which a run broke a rule.
pub fn locations<'a>(run: &'a Value, rule: &str) -> Vec<&'a str> {
    let findings = items(&run["findings"])
        .iter()
        .filter(|finding| finding["rule"] == rule);
    let mut all: Vec<&str> = findings
        .flat_map(|finding| items(&finding["locations"]).iter().map(text))
        .collect();
    all.sort();
    all.dedup();
    all
}
