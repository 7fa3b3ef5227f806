//! Races among a program's own threads and processes.

use super::shell;
use crate::sandbox::{Sandbox, each, items, places, text};

const PREEMPT: [&str; 2] = ["--faults", "preempt"];

#[test]
fn each_race_is_found_with_one_switch_and_a_program_without_one_is_clean() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("races", &[]);
    for (tasks, part, expected) in [
        ("threads", "ensure_pool", Some("exit-status")),
        ("processes", "ensure_pool", Some("exit-status")),
        ("threads", "ensure_pool_dropping_lock", Some("exit-status")),
        ("threads", "take_both_mutexes", Some("hang")),
        ("processes", "take_both_file_locks", Some("hang")),
        ("threads", "ensure_pool_with_lock", None),
        ("threads", "use_own", None),
        ("processes", "use_own", None),
        ("threads", "spin", None),
    ] {
        let run = sandbox.explore(
            expected.is_some().into(),
            &PREEMPT,
            &[&program, tasks, part],
        );
        assert_eq!(run["exhaustive"], true, "{part}");
        assert_eq!(each(&run, "rule").first().copied(), expected, "{part}");
        if let Some(first) = places(&run).first() {
            assert_eq!(first.matches("preempt").count(), 1, "{part}: {first}");
        }
    }
}

#[test]
fn a_thread_that_counts_while_it_spins_does_not_stall_the_search() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("races", &[]);
    let run = sandbox.explore(
        0,
        &["--faults", "none"],
        &[&program, "threads", "spin_and_count"],
    );
    assert!(run["warnings"].to_string().contains("comput"), "{run}");
}

#[test]
fn a_deadlock_is_named_with_what_each_task_waits_for() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("races", &[]);
    let run = sandbox.explore(
        1,
        &PREEMPT,
        &[&program, "processes", "take_both_file_locks"],
    );
    let summary = each(&run, "summary")[0];
    for part in [
        "deadlock",
        "waits for the lock on /cgroup.stat",
        "waits for the lock on /cgroup.procs",
    ] {
        assert!(summary.contains(part), "{summary}");
    }
}

#[test]
fn two_programs_side_by_side_get_a_column_each_and_the_finding_replays() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "ensure.py",
        "import os\nif not os.path.exists('/sys/fs/cgroup/a'):\n    os.mkdir('/sys/fs/cgroup/a')\n",
    );
    let both = "/usr/bin/python3 -S ensure.py & /usr/bin/python3 -S ensure.py && wait $!";
    let options = [
        "--depth",
        "1",
        "--setup",
        "mkdir /sys/fs/cgroup/setup",
        "--check",
        "test -d /sys/fs/cgroup/setup",
    ];
    let run = sandbox.explore(1, &[&PREEMPT[..], &options].concat(), &shell(both));
    assert_eq!(places(&run), ["exit-status: preempt at mkdir"]);
    let pictures = items(&run["findings"][0]["pictures"]);
    let rows = pictures
        .iter()
        .find_map(|picture| picture.get("rows"))
        .unwrap();
    let first_words = |row| {
        Vec::from_iter(
            items(row)
                .iter()
                .skip(1)
                .map(|cell| text(cell).split(':').next().unwrap()),
        )
    };
    assert_eq!(
        Vec::from_iter(items(rows).iter().map(first_words)),
        [
            ["P1", "P2"],
            ["stat /a -> ENOENT", ""],
            [">>> preempt", ""],
            ["", "stat /a -> ENOENT"],
            ["", "mkdir /a -> ok"],
            ["mkdir /a -> EEXIST", ""],
        ]
    );
    assert!(
        sandbox
            .run(&["replay", "understudy-findings"])
            .exits(1)
            .stdout
            .contains("ensure.py:3")
    );
}

#[test]
fn a_race_on_a_file_of_the_host_is_found_before_any_call_on_a_cgroup() {
    let sandbox = Sandbox::new();
    let script = "make() { test -e $TMPDIR/made || { : >$TMPDIR/made; mkdir $C/a; }; }; make & make && wait $!";
    let run = sandbox.explore(1, &PREEMPT, &shell(script));
    assert_eq!(places(&run)[0], "exit-status: preempt at create a file");
}

#[test]
fn the_helpers_of_a_launcher_script_add_no_schedules() {
    let sandbox = Sandbox::new();
    let cases =
        |script: &str| sandbox.explore(0, &PREEMPT, &["bash", "-c", script])["cases"].clone();
    let race = "mkdir -p /sys/fs/cgroup/a & mkdir -p /sys/fs/cgroup/a; wait";
    assert_eq!(
        cases(&format!("name=$(echo a | tr a b | cat); {race}")),
        cases(race)
    );
}

#[test]
fn random_priorities_find_what_needs_more_switches_than_the_depth_and_shrink_it() {
    let sandbox = Sandbox::new();
    let script = "for n in 1 2 3; do mkdir $C/$n & mkdir $C/$n && wins=x$wins; wait; done; test x$wins != xxxx";
    let shallow = ["--faults", "preempt", "--depth", "1"];
    sandbox.explore(0, &shallow, &shell(script));
    let options = [
        &shallow[..],
        &["--time", "1h", "--cases", "80", "--seed", "5"],
    ]
    .concat();
    let run = sandbox.explore(1, &options, &shell(script));
    assert_eq!(
        places(&run)[0].matches("preempt").count(),
        3,
        "{:?}",
        places(&run)
    );
    assert_eq!(
        places(&sandbox.explore(
            1,
            &[&options[..], &["--jobs", "1"]].concat(),
            &shell(script)
        )),
        places(&run)
    );
}

#[test]
fn the_many_places_at_which_one_race_can_begin_are_one_finding() {
    let look = "for file in $C/cgroup.*; do test -e $file; done; exec mkdir $C/a";
    let script = format!("({look}) & sleep 0.01; mkdir -p $C/a; wait $!");
    let run = Sandbox::new().explore(1, &["--faults", "preempt", "--depth", "1"], &shell(&script));
    assert_eq!(places(&run).len(), 1, "{:?}", places(&run));
}

#[test]
fn a_timeline_shows_a_timeout_and_a_look_at_proc() {
    let shown = |command: &[&str]| {
        let options = ["--faults", "preempt", "--depth", "1"];
        Sandbox::new().explore(1, &options, command)["findings"][0]["pictures"].to_string()
    };
    let impatient = shown(&[
        "bash",
        "-c",
        "read -t 0.01 < <(mkdir /sys/fs/cgroup/a; echo)",
    ]);
    assert!(impatient.contains("and times out"), "{impatient}");
    let early = shown(&shell(
        "mkdir $C/a; (sleep 0.01; exec grep -q /a /proc/self/cgroup) & echo $! >$C/a/cgroup.procs; wait $!",
    ));
    assert!(
        early.contains("read /proc/P") && early.contains("0::/"),
        "{early}"
    );
}

#[test]
fn random_priorities_do_not_starve_the_task_that_a_poller_waits_for() {
    let script = "(mkdir $C/a; mkdir $C/b) & until test -d $C/b; do :; done";
    let explore = |options: &[&str]| {
        let options = [&["--faults", "preempt", "--depth", "1"], options].concat();
        Sandbox::new().explore(0, &options, &shell(script))["cases"]
            .as_u64()
            .unwrap()
    };
    let with_random = explore(&[]) + 12;
    assert_eq!(
        explore(&["--time", "1h", "--cases", &with_random.to_string()]),
        with_random
    );
}
