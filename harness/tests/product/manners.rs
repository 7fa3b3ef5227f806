//! How the command behaves towards the terminal and the other processes around it.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use crate::sandbox::Sandbox;

/// A `setup` that finds this script in the place of `apt-get`.
fn set_up_with_apt(sandbox: &Sandbox, script: &str) -> std::process::Command {
    let program = sandbox.path(sandbox.write("apt-get", format!("#!/bin/sh\n{script}\n")));
    fs::set_permissions(program, fs::Permissions::from_mode(0o755)).unwrap();
    let line = "PATH=$PWD:$PATH exec understudy setup libbpf@trixie --mirror file:$PWD";
    sandbox.command("sh", &["-c", line])
}

#[test]
fn waiting_for_the_cache_is_announced() {
    let sandbox = Sandbox::with_empty_cache();
    let unhindered = set_up_with_apt(&sandbox, "exit 1").output().unwrap();
    assert!(!String::from_utf8_lossy(&unhindered.stderr).contains("waiting"));

    let lock = File::create(sandbox.path("cache/lock")).unwrap();
    lock.lock().unwrap();
    // A command that waits in silence is ended, so that the test fails and does not hang.
    let line = "exec timeout 120 understudy setup libbpf@trixie --mirror file:$PWD";
    let mut command = sandbox.command("sh", &["-c", line]);
    let mut setup = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(setup.stderr.take().unwrap()).lines();
    let first = said.next().unwrap().unwrap();
    assert!(first.starts_with("waiting for another build"), "{first}");

    lock.unlock().unwrap();
    assert!(said.any(|line| line.unwrap().starts_with("error: ")));
    setup.wait().unwrap();
}

#[test]
fn nothing_that_setup_starts_outlives_it() {
    let sandbox = Sandbox::with_empty_cache();
    sandbox.tool("mkfifo", &["news"]).exits(0);
    // The subshell stands for a compiler under its driver. The pipe ends when all of them have.
    let script = format!(
        "exec >{}; (echo started; sleep 120; echo survived) & wait",
        sandbox.path("news").display()
    );
    let mut command = set_up_with_apt(&sandbox, &script);
    let mut setup = command.stderr(Stdio::null()).spawn().unwrap();
    let mut news = BufReader::new(File::open(sandbox.path("news")).unwrap());
    let mut said = String::new();
    news.read_line(&mut said).unwrap();
    setup.kill().unwrap();
    setup.wait().unwrap();
    news.read_to_string(&mut said).unwrap();
    assert_eq!(said, "started\n");
}

#[test]
fn a_trace_shows_a_programs_words_as_text() {
    let script = "printf 'note \x1b[2J \u{9b}1m \u{202e}é\\n' >/dev/understudy";
    let arguments = ["cgroup", "run", "--trace", "--", "sh", "-c", script];
    let trace = Sandbox::new().run(&arguments).exits(0).stderr;
    assert!(trace.contains(r"\u{1b}[2J \u{9b}1m \u{202e}é"), "{trace}");
    assert!(!trace.contains(['\x1b', '\u{9b}', '\u{202e}']), "{trace}");
}
