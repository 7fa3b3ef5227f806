//! Which faults a search uses, and that a real kernel has each.

use std::collections::BTreeSet;
use std::process::Command;

use understudy::cgroup::Kernel;
use understudy::internal::{kernels, run};

use super::shell;
use crate::sandbox::{Sandbox, fixture, items, places};

const JOB: &str = "cd /sys/fs/cgroup; mkdir job other; sleep 1000 & echo $! >job/cgroup.procs";
const STOP: &str = "rmdir $C/other; echo 1 >$C/job/cgroup.kill; rmdir $C/job";

#[test]
fn a_real_kernel_can_be_made_to_do_each_fault() {
    let sandbox = Sandbox::new();
    kernels::set_up(Kernel::V6_1, None).unwrap();
    let program = sandbox.compile("provoke", &["-static"]);
    let mut provoked = BTreeSet::new();
    for layout in ["v2", "v1"] {
        let mut guest = Command::new(fixture("cgroup/guest.sh"));
        guest
            .args(["--cpus", "1", "--layout", layout])
            .arg(kernels::open(Kernel::V6_1).unwrap().kernel);
        guest.args([
            sandbox.write(
                "script",
                format!("touch /this-is-the-guest; ./provoke {layout}"),
            ),
            &program,
        ]);
        let said = run(guest.current_dir(sandbox.path(""))).unwrap();
        assert!(said.contains("eintr"), "{layout}: {said}");
        provoked.extend(said.lines().map(String::from));
    }
    let help = sandbox.run(&["cgroup", "explore", "--help"]).stdout;
    let lists = help
        .lines()
        .filter(|line| line.starts_with("Faults "))
        .filter_map(|line| line.split_once(": "));
    assert_eq!(
        provoked,
        lists
            .flat_map(|(_, names)| names.split(", "))
            .map(String::from)
            .collect()
    );
}

#[test]
fn what_no_kernel_is_known_to_do_is_tried_only_by_name() {
    let sandbox = Sandbox::new();
    let script = "import os\nos.read(os.open('/sys/fs/cgroup/cgroup.stat', 0), 9)";

    let cases = |faults| {
        sandbox.explore(
            0,
            &["--faults", faults, "--depth", "1"],
            &["/usr/bin/python3", "-Sc", script],
        )["cases"]
            .as_u64()
            .unwrap()
    };
    assert_eq!(cases("all,eintr"), cases("all") + 1);
}

#[test]
fn findings_that_need_only_the_kernel_come_first_and_say_so() {
    let sandbox = Sandbox::new();
    let explore = |options: &[&str]| {
        sandbox.explore(
            1,
            &[&["--setup", JOB, "--depth", "1"], options].concat(),
            &shell(STOP),
        )
    };
    let run = explore(&[]);
    let kinds = items(&run["findings"])
        .iter()
        .map(|finding| finding["notes"].to_string().contains("needs a rival"));
    assert_eq!(
        Vec::from_iter(kinds),
        [false, true, true],
        "{:?}",
        places(&run)
    );
    assert!(
        run["findings"][0]["notes"]
            .to_string()
            .contains("needs only the kernel")
    );
    assert_eq!(
        places(&explore(&["--faults", "kernel"])),
        ["exit-status: lag at write cgroup.kill"]
    );
    assert_eq!(places(&explore(&["--faults", "rivals"])), places(&run)[1..]);
}

#[test]
fn faults_can_be_limited_to_paths() {
    let sandbox = Sandbox::new();
    for (path, status) in [("other", 0), ("/sys/fs/cgroup/job/", 1), ("/", 1)] {
        sandbox.explore(status, &["--setup", JOB, "--faults-in", path], &shell(STOP));
    }
    // Nothing has been judged.
    sandbox.explore(
        3,
        &["--setup", JOB, "--faults", "vanish", "--faults-in", "jo"],
        &shell(STOP),
    );
    // Races alone do not make up for a mistyped path.
    let racing = shell("mkdir -p $C/a & mkdir -p $C/a; wait");
    let run = sandbox.explore(3, &["--depth", "1", "--faults-in", "typo"], &racing);
    assert!(
        run["incomplete"].to_string().contains("below /typo"),
        "{run}"
    );
}

#[test]
fn with_a_seed_the_kernels_work_takes_time_under_run() {
    let script = "for round in 1 2 3 4 5 6 7 8; do mkdir $C/$round; sleep 1000 & echo $! >$C/$round/cgroup.procs
        echo 1 >$C/$round/cgroup.kill; read _ populated <$C/$round/cgroup.events; printf $populated
        wait; rmdir $C/$round || exit; done";
    let said = |options: &[&str]| {
        Sandbox::new()
            .run(&[&["cgroup", "run"], options, &["--"], &shell(script)].concat())
            .exits(0)
            .stdout
    };
    assert_eq!(said(&[]), "00000000");
    assert!(said(&["--seed", "1"]).contains('1'));
}

#[test]
fn exit_ends_a_job_but_no_other_instance_of_the_program() {
    let sandbox = Sandbox::new();
    let explore = |status, then: &str| {
        let script = format!(
            "join() {{ echo 0 >$C/job/cgroup.procs; {then}; }}; join & first=$!; sleep 1; (join) && wait $first"
        );
        sandbox.explore(
            status,
            &["--faults", "exit", "--setup", JOB],
            &shell(&script),
        );
    };
    explore(0, "sleep 2; true");
    explore(1, "exec sleep 2");
}
