//! The real hierarchy cannot be changed. This is tried in a guest, and never on the host.

use crate::guest::Guest;
use crate::sandbox::fixture;

fn guest() -> Guest {
    let guest = Guest::new();
    guest.add_file(&fixture("cgroup/attempts.sh"));
    guest.add_file(&fixture("cgroup/guard.sh"));
    guest.compile("intruder");
    guest
}

#[test]
fn nobody_gets_through_with_or_without_namespaces() {
    assert_eq!(
        Vec::from_iter(guest().run("sh /job/guard.sh").lines()),
        [
            "root, namespaces: unchanged: tried",
            "user, namespaces: unchanged: tried",
            "root, namespaces, explore: unchanged: tried",
            "user, namespaces, explore: unchanged: tried",
            "descriptor: unchanged: error: descriptor 8 is open on the real cgroup hierarchy; close it first",
            "folder: unchanged: error: the working directory is in the real cgroup hierarchy; start somewhere else",
            "root, no namespaces: unchanged: tried",
            "user, no namespaces: unchanged: tried",
            "root, no namespaces, explore: unchanged: tried",
            "user, no namespaces, explore: unchanged: tried",
            "user, unguarded: CHANGED",
        ]
    );
}

#[test]
fn with_no_way_to_protect_it_nothing_runs() {
    let without_ptrace =
        "echo 3 >/proc/sys/kernel/yama/ptrace_scope; echo 9 >/proc/sys/user/max_mnt_namespaces";
    let said = guest().boot_with(
        "lsm=yama",
        &format!(
            "sh /job/guard.sh; {without_ptrace}; understudy cgroup run -- true || echo status $?"
        ),
    );
    let refusal = "the real cgroup hierarchy cannot be protected here";
    assert_eq!(
        [refusal, "unchanged: tried", "CHANGED"].map(|part| said.matches(part).count()),
        [4, 4, 1],
        "{said}"
    );
    assert!(
        said.contains("this host forbids ptrace") && said.ends_with("status 3\n"),
        "{said}"
    );
}

#[test]
fn neither_the_hosts_systemd_nor_its_first_process_is_reached() {
    let guest = guest();
    guest.compile("visitor");
    guest.add_file(&fixture("cgroup/services.sh"));
    let refused = "connect: Connection refused";
    let ways = ["namespaces", "no namespaces"]
        .map(|way| format!("{way}\n{refused}\n{refused}\nconnected\nqueued\n"));
    assert_eq!(
        guest.run("sh /job/services.sh"),
        format!(
            "unguarded\nconnected\nconnected\nconnected\nsigqueue: Operation not permitted\n{}",
            ways.concat()
        )
    );
}
