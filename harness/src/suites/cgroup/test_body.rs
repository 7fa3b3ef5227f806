//! A `#[test]` that runs its own body on a simulated hierarchy. The test's program is started again, for that test alone.

use std::cell::Cell;
use std::panic::{self, Location};
use std::path::Path;
use std::{env, process};

use understudy_sim::cgroup::CONTROL_FILE;

use super::{Command, Output};

/// Has the name of the test whose body is to be run.
const VARIABLE: &str = "UNDERSTUDY_TEST_BODY";
/// That of a test that has panicked.
const FAILURE: i32 = 101;
const TRACE_LINES_SHOWN: usize = 20;

thread_local! {
    static FIRST_BODY: Cell<Option<&'static Location<'static>>> = const { Cell::new(None) };
}

fn run_and_exit(body: fn()) -> ! {
    match panic::catch_unwind(body) {
        Ok(()) => process::exit(0),
        Err(_) => process::exit(FAILURE),
    }
}

/// The standard harness names a test's thread after the test.
#[track_caller]
fn require_test_named(program: &Path, name: &str) {
    let listed = process::Command::new(program)
        .args(["--list", "--exact", name])
        .output();
    let is_test = listed.is_ok_and(|listed| {
        String::from_utf8_lossy(&listed.stdout).contains(&format!("{name}: test"))
    });
    assert!(
        is_test,
        "`Command::test_body` must be called on the test's own thread, and `{name}` is no test"
    );
}

impl Command {
    /// Has the calling test run `body` on a hierarchy of its own, where plain `std::fs` reaches it.
    ///
    /// The test's program is started again for this test alone, and runs `body` when it comes to this call. So whatever comes
    /// before the call happens twice, and a test has one body. A panic in it makes the exit status 101.
    ///
    /// ```
    /// use understudy::cgroup::Command;
    ///
    /// Command::test_body(|| {
    ///     std::fs::create_dir("/sys/fs/cgroup/job").unwrap();
    ///     let kind = std::fs::read_to_string("/sys/fs/cgroup/job/cgroup.type").unwrap();
    ///     assert_eq!(kind, "domain\n");
    /// })
    /// .assert_success();
    /// ```
    ///
    /// # Panics
    ///
    /// On another thread than the test's own or a program's first, and for a test's second body.
    #[track_caller]
    pub fn test_body(body: fn()) -> Self {
        let name = std::thread::current()
            .name()
            .unwrap_or("an unnamed thread")
            .to_owned();
        // The variable alone must never let a body loose on the real hierarchy.
        if env::var(VARIABLE).is_ok_and(|wanted| wanted == name) && Path::new(CONTROL_FILE).exists()
        {
            run_and_exit(body);
        }
        let first = FIRST_BODY.replace(Some(Location::caller()));
        assert!(
            first.is_none_or(|first| first == Location::caller()),
            "a test has one `Command::test_body`; clone that command, or write another test"
        );
        let program = env::current_exe().expect("/proc is mounted");
        let mut command = Self::new(&program);
        if name == "main" {
            command.args(env::args_os().skip(1));
        } else {
            require_test_named(&program, &name);
            command.args([
                "--exact",
                &name,
                "--include-ignored",
                "--nocapture",
                "--quiet",
            ]);
            command.name = Some(name.clone());
        }
        command.env(VARIABLE, name);
        command
    }

    /// Runs the program, and returns what it has done.
    ///
    /// # Panics
    ///
    /// Unless it exits with 0. The message has its output, and its last operations on cgroups.
    #[track_caller]
    pub fn assert_success(&mut self) -> Output {
        let output = match self.output() {
            Ok(output) => output,
            Err(error) => panic!("{error}"),
        };
        let last = &output.trace[output.trace.len().saturating_sub(TRACE_LINES_SHOWN)..];
        assert!(
            output.status.success(),
            "the program has ended with {}\n{}{}{}",
            output.status,
            String::from_utf8_lossy(&output.stdout),
            String::from_utf8_lossy(&output.stderr),
            [&output.warnings[..], last].concat().join("\n")
        );
        output
    }
}
