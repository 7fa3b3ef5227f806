//! `doctor` on this host, and on hosts that forbid things.

use serde_json::Value;

use crate::guest::Guest;
use crate::sandbox::{Sandbox, items, text};

/// Its status and its remedy.
fn item(report: &Value, name: &str) -> String {
    let found = items(&report["items"])
        .iter()
        .find(|item| item["name"] == name);
    let found = found.unwrap_or_else(|| panic!("{name} is not in {report}"));
    format!(
        "{}: {}",
        text(&found["status"]),
        found["remedy"].as_str().unwrap_or("")
    )
}

#[test]
fn a_missing_tool_is_named_and_fails_nothing() {
    let sandbox = Sandbox::with_empty_cache();
    let program = env!("CARGO_BIN_EXE_understudy");
    let bare = sandbox
        .tool("env", &["PATH=", program, "doctor", "--format=json"])
        .exits(0);
    let report = serde_json::from_str(&bare.stdout).unwrap();
    assert!(
        item(&report, "clang").starts_with("missing")
            && item(&report, "clang").contains("install clang lld")
    );
    assert!(item(&report, "debian").starts_with("missing"));
    assert!(!sandbox.path("cache").exists());

    let report = sandbox.json(0, &["doctor"]);
    for name in ["cc", "clang", "debian", "cache", "emulator", "gds"] {
        assert_eq!(item(&report, name), "ok: ", "{name}");
    }
}

#[test]
fn each_restriction_gets_its_own_remedy() {
    let guest = Guest::new();
    guest.compile("intruder");
    guest.compile("like_docker");
    let script = r#"
        doctor() { "$@" understudy doctor --format json | tr -d '\n'; echo; }
        doctor intruder 1000
        mkdir /tmp/noexec; mount -t tmpfs -o noexec none /tmp/noexec
        doctor env TMPDIR=/tmp/noexec
        echo 0 >/proc/sys/user/max_user_namespaces
        doctor intruder 1000
        touch /.dockerenv
        doctor like_docker intruder 1000
        rm /.dockerenv
        mount -t tmpfs none /proc/sys/kernel; echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns
        doctor intruder 1000
        umount /proc/sys/kernel
        echo 2 >/proc/sys/kernel/yama/ptrace_scope
        doctor intruder 1000
        intruder 1000 understudy doctor >/dev/null; echo $?"#;
    let said = guest.run(script);
    let reports = Vec::from_iter(
        said.lines()
            .map(|line| serde_json::from_str::<Value>(line).expect(&said)),
    );
    let [
        open,
        noexec,
        no_namespaces,
        docker,
        ubuntu,
        no_ptrace,
        status,
    ] = &reports[..]
    else {
        panic!("{said}");
    };
    for (report, name, status, remedy) in [
        (open, "cgroup", "ok", ""),
        (open, "determinism", "ok", ""),
        (noexec, "gds", "fails", "set TMPDIR"),
        (
            no_namespaces,
            "cgroup",
            "limited",
            "sysctl -w user.max_user_namespaces=",
        ),
        (docker, "cgroup", "limited", "docker run --security-opt"),
        (
            docker,
            "system-calls",
            "limited",
            "docker run --security-opt seccomp=unconfined",
        ),
        (
            ubuntu,
            "cgroup",
            "limited",
            "kernel.apparmor_restrict_unprivileged_userns=0",
        ),
        (no_ptrace, "cgroup", "fails", "kernel.yama.ptrace_scope=1"),
        (no_ptrace, "gds", "fails", "kernel.yama.ptrace_scope=1"),
    ] {
        let found = item(report, name);
        assert!(
            found.starts_with(status) && found.contains(remedy),
            "{name}: {found}\n{report}"
        );
    }
    assert_eq!(status, 3);
}
