//! `cgroup explore`.

use serde_json::Value;
use understudy::Outcome;
use understudy::cgroup::Command;

use crate::sandbox::{Sandbox, each, items, places, text};

const IS_GONE: &str = "test ! -e /sys/fs/cgroup/job";

#[test]
fn a_careful_program_comes_out_clean_whatever_the_jobs() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("cleanup", &[]);
    let [one, two] = ["1", "2"]
        .map(|jobs| sandbox.explore(0, &["--check", IS_GONE, "--jobs", jobs], &[&program]));
    assert!(one["exhaustive"] == true && one["cases"].as_u64() > Some(300));
    assert_eq!(one["cases"], two["cases"]);
}

#[test]
fn each_mistake_is_found_with_the_fewest_faults() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("cleanup", &[]);
    for (mistake, faults, expected) in [
        (
            "no-retry-on-eintr",
            "all,eintr",
            &[
                "exit-status: eintr at write cgroup.procs",
                "exit-status: eintr at write cgroup.kill",
            ][..],
        ),
        (
            "no-retry-on-enoent",
            "all",
            &[
                "exit-status: vanish at open cgroup.procs",
                "exit-status: vanish at write cgroup.procs",
            ],
        ),
        (
            "one-read",
            "all",
            &[
                "exit-status: exit at write cgroup.procs",
                "exit-status: exit at read cgroup.procs",
                "exit-status: short-read at read cgroup.procs",
            ],
        ),
        (
            "no-retry-on-ebusy",
            "all",
            &[
                "exit-status: lag at write cgroup.kill",
                "exit-status: busy at rmdir",
            ],
        ),
        (
            "ignore-ebusy",
            "busy,eintr",
            &["check-failed: busy at rmdir"],
        ),
        (
            "abort",
            "all",
            &[
                "crash: no-memory at open cgroup.procs",
                "crash: no-descriptors at open cgroup.procs",
                "crash: no-memory at read cgroup.procs",
            ],
        ),
        (
            "wait-for-ever",
            "no-descriptors",
            &["hang: no-descriptors at open cgroup.kill"],
        ),
    ] {
        let run = sandbox.explore(
            1,
            &["--check", IS_GONE, "--faults", faults],
            &[&program, mistake],
        );
        assert_eq!(places(&run), expected, "{mistake}");
    }
}

#[test]
fn a_long_list_can_repeat_a_pid_and_a_move_can_linger() {
    let sandbox = Sandbox::new();
    let crowd = "cd /sys/fs/cgroup; mkdir job; for i in 1 2 3; do sleep 999 & echo $! >job/cgroup.procs; done";
    let by_byte = "while read -r pid; do echo $pid; done </sys/fs/cgroup/job/cgroup.procs | sort | uniq -d | grep . && exit 1 || exit 0";
    assert_eq!(
        places(&sandbox.explore(
            1,
            &["--setup", crowd, "--faults", "churn"],
            &["sh", "-c", by_byte]
        )),
        ["exit-status: churn at read cgroup.procs"]
    );
    let empty = "cd /sys/fs/cgroup; for pid in $(cat job/cgroup.procs); do echo $pid >cgroup.procs; done; rmdir job";
    assert_eq!(
        places(&sandbox.explore(
            1,
            &["--setup", crowd, "--faults", "lag"],
            &["sh", "-c", empty]
        )),
        ["exit-status: lag at write cgroup.procs"]
    );
}

#[test]
fn a_finding_replays_the_same_a_hundred_times_and_passes_once_it_is_fixed() {
    let sandbox = Sandbox::new();
    let script = "cd /sys/fs/cgroup; mkdir job; sleep 999 & echo $! >job/cgroup.procs; echo 1 >job/cgroup.kill; sleep 0.1";
    let run = sandbox.explore(
        1,
        &["--faults", "lag"],
        &[
            "sh",
            sandbox.write("stop.sh", format!("{script}; rmdir job")),
        ],
    );
    let replay = ["replay", each(&run, "replay")[0]];
    let first = sandbox.run(&replay).exits(1).stdout;
    assert!(
        first.contains("lag: the next call takes effect late")
            && first.contains("rmdir /job -> EBUSY"),
        "{first}"
    );
    (1..100).for_each(|_| assert_eq!(sandbox.run(&replay).exits(1).stdout, first));

    sandbox.write(
        "baseline.json",
        serde_json::json!({"format": 1, "runs": [run]}).to_string(),
    );
    sandbox.explore(
        0,
        &["--faults", "lag", "--baseline", "baseline.json"],
        &["sh", "stop.sh"],
    );
    sandbox.write("stop.sh", format!("{script}; wait; rmdir job"));
    sandbox.run(&replay).exits(0);
    sandbox.write("stop.sh", "true");
    assert!(
        sandbox
            .run(&replay)
            .exits(3)
            .stdout
            .contains("no longer comes to the faults")
    );
}

#[test]
fn time_is_virtual() {
    let script = "test -e /sys/fs/cgroup/cgroup.procs; start=$(date +%s); sleep 3600; timeout 60 sleep 3600; echo $? $((($(date +%s) - start + 5) / 10 * 10)); exit 9";
    let run = Sandbox::new().explore(1, &[], &["sh", "-c", script]);
    assert_eq!(run["findings"][0]["notes"][0], "its last output:\n124 3660");
    Sandbox::new().explore(
        0,
        &["--allow-exit", "0,9", "--faults", "none"],
        &["sh", "-c", script],
    );
}

#[test]
fn a_job_that_computes_holds_nobody_up() {
    for job in ["while :; do :; done", "while :; do test -e /; done"] {
        let moves = "for i in $(seq 200); do echo $! >/sys/fs/cgroup/cgroup.procs; done";
        let time = if job.contains("test") { "0.1" } else { "600" };
        let script = format!("{job} & {moves}; sleep {time}");
        Sandbox::new().explore(
            0,
            &["--faults", "none", "--timeout", "2m"],
            &["sh", "-c", &script],
        );
    }
}

#[test]
fn a_program_that_does_not_repeat_itself_is_told_so() {
    let script = "cd /sys/fs/cgroup; echo >>$OLDPWD/runs; mkdir $(seq $(wc -l <$OLDPWD/runs))";
    let run = Sandbox::new().explore(3, &[], &["sh", "-c", script]);
    assert!(text(&run["incomplete"][0]).contains("does not repeat itself"));
}

#[test]
fn limits_and_wrong_options_are_named() {
    let sandbox = Sandbox::new();
    for (script, limit) in [
        ("while :; do :; done", "timeout of 500ms"),
        ("sleep 999999", "24 hours"),
    ] {
        let timeout = if limit.starts_with("timeout") {
            "500ms"
        } else {
            "1m"
        };
        let run = sandbox.explore(1, &["--timeout", timeout], &["sh", "-c", script]);
        assert!(
            each(&run, "rule") == ["hang"] && each(&run, "summary")[0].contains(limit),
            "{run}"
        );
    }
    let flood = sandbox.explore(3, &[], &["head", "-c", "70M", "/dev/zero"]);
    assert!(text(&flood["incomplete"][0]).contains("64 MiB"));
    sandbox.refuses(
        &[
            "cgroup",
            "explore",
            "--faults",
            "vanish,flood",
            "--",
            "true",
        ],
        "unknown fault `flood`",
    );
    sandbox.refuses(
        &["cgroup", "explore", "--", "no-such-program"],
        "not on the PATH",
    );
    sandbox.refuses(
        &[
            "cgroup",
            "explore",
            "--setup",
            "echo why; false",
            "--",
            "true",
        ],
        "why",
    );
}

#[test]
fn a_test_explores_through_the_builder() {
    let search = || {
        Command::new("rmdir")
            .arg("/sys/fs/cgroup/job")
            .setup("mkdir /sys/fs/cgroup/job")
            .explore()
    };
    search()
        .faults(["busy"])
        .allow_failure([1])
        .check(IS_GONE)
        .assert_clean();
    let unstruck = search().faults(["eintr"]).run().unwrap();
    assert_eq!(unstruck.outcome, Outcome::Incomplete);
    let report = search().faults(["busy"]).run().unwrap();
    assert_eq!(
        (report.outcome, &report.runs[0].findings[0].locations[0][..]),
        (Outcome::Findings, "busy at rmdir")
    );
}

#[test]
fn runs_that_share_a_file_are_made_one_at_a_time() {
    let sandbox = Sandbox::new();
    let script = "echo $$ >shared; for i in 1 2 3 4 5 6; do mkdir /sys/fs/cgroup/$i; done; test $(cat shared) = $$";
    let run = sandbox.explore(
        0,
        &[
            "--faults",
            "vanish,no-memory",
            "--jobs",
            "2",
            "--check",
            "test -s shared",
        ],
        &["sh", "-c", script],
    );
    assert_eq!(run["exhaustive"], true);
}

#[test]
fn shards_add_up_to_the_whole_search() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("cleanup", &[]);
    let outline = |run: &Value| {
        let count: u64 = items(&run["findings"])
            .iter()
            .filter_map(|one| one["count"].as_u64())
            .sum();
        (
            places(run),
            count,
            run["cases"].clone(),
            run["exhaustive"].clone(),
        )
    };
    for (mistake, options) in [
        ("one-read", &["--depth", "2"][..]),
        ("no-retry-on-ebusy", &["--depth", "1"]),
        ("abort", &["--cases", "30"]),
        ("abort", &["--depth", "0"]),
    ] {
        let search = |more: &[&str]| {
            sandbox.run(
                &[
                    &["cgroup", "explore", "--format", "json"],
                    options,
                    more,
                    &["--", &program, mistake],
                ]
                .concat(),
            )
        };
        let run = |result: &str| serde_json::from_str::<Value>(result).unwrap()["runs"][0].take();
        let files = [("3/3", "c"), ("2/3", "b"), ("1/3", "a")]
            .map(|(shard, file)| sandbox.write(file, search(&["--shard", shard]).stdout));
        let (whole, merged) = (
            search(&[]),
            sandbox.run(&[&["report", "--format", "json"], &files[..]].concat()),
        );
        assert_eq!(
            outline(&run(&merged.stdout)),
            outline(&run(&whole.stdout)),
            "{mistake} {options:?}"
        );
        assert!(
            sandbox
                .run(&["report", "a", "c"])
                .stdout
                .contains("missing shard 2/3")
        );
    }
}

#[test]
fn shards_of_a_changed_program_stay_apart_and_the_order_of_faults_is_no_change() {
    let sandbox = Sandbox::new();
    let shard = |shard: &str, faults: &str, script: &str| {
        sandbox.write("script", format!("cd /sys/fs/cgroup; {script}; true"));
        let options = [
            "--faults", faults, "--depth", "1", "--shard", shard, "--format", "json",
        ];
        sandbox
            .run(
                &[
                    &["cgroup", "explore"],
                    &options[..],
                    &["--", "sh", "script"],
                ]
                .concat(),
            )
            .exits(0)
            .stdout
    };
    sandbox.write(
        "first",
        shard("1/2", "no-memory,no-descriptors", "mkdir a b"),
    );
    sandbox.write(
        "same",
        shard("2/2", "no-descriptors,no-memory", "mkdir a b"),
    );
    sandbox.write(
        "changed",
        shard("2/2", "no-memory,no-descriptors", "mkdir a b c"),
    );
    assert_eq!(
        sandbox.json(0, &["report", "first", "same"])["runs"][0]["exhaustive"],
        true
    );
    assert_eq!(
        items(&sandbox.json(3, &["report", "first", "changed"])["runs"]).len(),
        2
    );
    sandbox.refuses(
        &[
            "cgroup",
            "explore",
            "--shard",
            "2/2",
            "--baseline",
            "first",
            "--",
            "true",
        ],
        "to `report`",
    );
}

#[test]
fn an_interrupted_search_keeps_what_it_has_found() {
    let sandbox = Sandbox::new();
    // The first two schedules fail, and the third sends the signal.
    let script = "cd /sys/fs/cgroup; mkdir a || kill -SEGV $$; mkdir b || kill -SEGV $$; mkdir c || kill -TERM $SEARCH; mkdir d";
    let search = "SEARCH=$$ exec understudy cgroup explore --faults no-memory --jobs 1 --format json -- sh -c \"$0\"";
    let result: Value =
        serde_json::from_str(&sandbox.tool("sh", &["-c", search, script]).exits(1).stdout).unwrap();
    let run = &result["runs"][0];
    assert_eq!(places(run), ["crash: no-memory at mkdir"; 2]);
    assert_eq!(
        (&run["cases"], text(&run["incomplete"][0])),
        (&3.into(), "the search was interrupted by signal 15")
    );
}

#[test]
fn a_run_that_the_interrupt_has_reached_is_not_blamed_on_the_program() {
    let sandbox = Sandbox::new();
    // As from a terminal, the signal ends one run before the search has noticed it.
    let script = "cd /sys/fs/cgroup; mkdir a || { mkdir \"$OLDPWD/once\" && kill -TERM $$; }; mkdir b || kill -TERM $SEARCH; true";
    let search = "SEARCH=$$ exec understudy cgroup explore --faults no-memory --jobs 1 --format json -- sh -c \"$0\"";
    let result: Value =
        serde_json::from_str(&sandbox.tool("sh", &["-c", search, script]).exits(3).stdout).unwrap();
    assert_eq!(
        result["runs"][0]["incomplete"],
        serde_json::json!(["the search was interrupted by signal 15"])
    );
}

#[test]
fn a_call_that_is_not_modelled_hides_no_finding_of_a_program_that_does_without_it() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("prober", &[]);
    let options = ["--faults", "vanish", "--depth", "1"];

    let does_without = sandbox.explore(1, &options, &[&program]);
    assert_eq!(places(&does_without), ["exit-status: vanish at rmdir"]);
    assert!(does_without["exhaustive"] == true, "{does_without}");

    let needs_it = sandbox.explore(3, &options, &[&program, "needs"]);
    assert_eq!(each(&needs_it, "rule"), [""; 0]);
    assert!(text(&needs_it["incomplete"][0]).contains("`io_uring_setup` is not modelled"));
}
