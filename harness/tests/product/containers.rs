//! Container runtimes on the simulated hierarchy. They mount and make namespaces, so they run only in a guest.

use crate::guest::Guest;
use crate::sandbox::fixture;

const UNTOUCHED: &str = "echo real cgroups: $(find /sys/fs/cgroup -mindepth 1 -type d | wc -l)";

fn guest() -> Guest {
    let guest = Guest::new();
    guest.install(&["runc", "crun", "libseccomp2", "libyajl2"]);
    guest.add_file(&fixture("cgroup/lifecycle.sh"));
    guest.add_file(&fixture("cgroup/namespaces.sh"));
    guest.compile("intruder");
    guest
}

#[test]
fn runc_and_crun_take_a_container_through_its_life() {
    let script = format!(
        "for runtime in runc crun; do
            understudy cgroup run -- sh /job/lifecycle.sh $runtime
            intruder 65534 understudy cgroup run -- sh /job/lifecycle.sh $runtime
        done; {UNTOUCHED}"
    );
    let life =
        |runtime| format!("0::/\n67108864\nfrozen 1\n33554432\n{runtime} is done\n").repeat(2);
    assert_eq!(
        guest().run(&script),
        life("runc") + &life("crun") + "real cgroups: 0\n"
    );
}

#[test]
fn namespaces_and_mounts_work_as_on_linux() {
    let script = format!(
        "understudy cgroup run -- sh /job/namespaces.sh; echo ====
        intruder 65534 understudy cgroup run -- sh /job/namespaces.sh; echo ====
        understudy cgroup explore --faults none --timeout 5m -- sh -c 'sh /job/namespaces.sh >/tmp/said 2>&1' >/tmp/report || cat /tmp/report
        cat /tmp/said; echo ====
        {UNTOUCHED}; echo ====
        mount -o remount,nsdelegate /sys/fs/cgroup; sh /job/namespaces.sh"
    );
    let said = guest().run(&script);
    let [as_root, as_user, explored, untouched, on_linux] =
        said.split("====\n").collect::<Vec<_>>()[..]
    else {
        panic!("{said}");
    };
    assert!(on_linux.ends_with("the end\n"), "{on_linux}");
    assert_eq!([as_root, as_user, explored], [on_linux; 3]);
    assert_eq!(untouched, "real cgroups: 0\n");
}
