//! Counters that follow real processes, and limits that act on them.

use crate::sandbox::Sandbox;

const PRELUDE: &str = r#"cd /sys/fs/cgroup
[ -e cgroup.controllers ] && echo '+memory +cpu +io' >cgroup.subtree_control
inside() { sh -c 'echo 0 >$0/cgroup.procs && exec "$@"' "$@"; }
"#;

/// What a script prints with tasks side by side, and on the deterministic machine. `hog` is on its PATH.
fn printed(options: &[&str], script: &str) -> [String; 2] {
    let sandbox = Sandbox::new();
    for name in ["hog", "stall"] {
        sandbox.compile(name, &[]);
    }
    let folder = sandbox.path("");
    let script = format!(
        "PATH={0}:$PATH; exec >{0}/said\n{PRELUDE}{script}",
        folder.display()
    );
    let command = ["sh", "-c", &script];
    sandbox
        .run(&[&["cgroup", "run"], options, &["--"], &command].concat())
        .exits(0);
    let in_parallel = sandbox.read("said");
    sandbox.explore(0, &[options, &["--faults", "none"]].concat(), &command);
    [in_parallel, sandbox.read("said")]
}

#[track_caller]
fn prints(options: &[&str], script: &str, expected: &str) {
    assert_eq!(printed(options, script), [expected; 2]);
}

fn numbers(text: &str) -> Vec<u64> {
    text.split_whitespace()
        .filter_map(|word| word.parse().ok())
        .collect()
}

#[test]
fn a_process_that_passes_its_limit_is_killed_before_it_says_anything() {
    let script = "mkdir top; echo +memory >top/cgroup.subtree_control; mkdir top/job; echo 32M >top/memory.max
        for size in 128 33; do inside top/job hog $size 0; echo $?; done
        inside top/job hog 24 0
        cat top/memory.peak top/memory.current
        grep -E '^oom(_kill)? ' top/memory.events top/memory.events.local top/job/memory.events";
    prints(
        &[],
        script,
        "137\n137\nhog: survived\n33554432\n0\n\
         top/memory.events:oom 2\ntop/memory.events:oom_kill 2\n\
         top/memory.events.local:oom 2\ntop/memory.events.local:oom_kill 0\n\
         top/job/memory.events:oom 0\ntop/job/memory.events:oom_kill 2\n",
    );
}

#[test]
fn the_victim_is_the_largest_unless_another_has_volunteered() {
    let script = |adjustment: u32| {
        format!(
            "mkdir job; echo 64M >job/memory.max
            inside job hog 44 0 1000 &
            until [ $(cat job/memory.current) -gt 46137344 ]; do sleep 0.05; done
            inside job sh -c 'echo {adjustment} >/proc/self/oom_score_adj; exec hog 28 0'; echo $?
            grep 'oom_kill ' job/memory.events"
        )
    };
    prints(&[], &script(0), "hog: survived\n0\noom_kill 1\n");
    prints(&[], &script(999), "137\noom_kill 1\n");
    let exempt = script(0).replace("inside job hog 44", "inside job choom -n -1000 -- hog 44");
    prints(&[], &exempt, "137\noom_kill 1\n");
}

#[test]
fn with_nobody_to_kill_a_process_waits_for_room_or_for_a_fatal_signal() {
    for (release, ending) in [
        ("echo max >job/memory.max", "hog: survived\n0"),
        ("kill $!", "143"),
    ] {
        let script = format!(
            "mkdir job; echo 32M >job/memory.max
            sh -c 'echo 0 >job/cgroup.procs; exec choom -n -1000 -- hog 64 0' &
            until grep -q '^oom [1-9]' job/memory.events; do sleep 0.05; done
            cat job/memory.peak; {release}; wait $!; echo $?"
        );
        prints(&[], &script, &format!("33554432\n{ending}\n"));
    }
}

#[test]
fn version_1_kills_and_counts_too() {
    let script = "mkdir memory/job; echo 32M >memory/job/memory.limit_in_bytes
        inside memory/job hog 64 0; echo $?
        cat memory/job/memory.max_usage_in_bytes; grep 'oom_kill ' memory/job/memory.oom_control";
    prints(&["--layout", "v1"], script, "137\n33554432\noom_kill 1\n");
}

#[test]
fn counters_follow_the_processes() {
    let script = "mkdir job; inside job hog 20 0.2; cat job/memory.peak job/memory.current; grep usage_usec job/cpu.stat";
    for said in printed(&[], script) {
        let [peak, current, time] = numbers(&said)[..] else {
            panic!("{said}");
        };
        assert!((20 << 20..22 << 20).contains(&peak), "{said}");
        assert!(current == 0 && time >= 150_000, "{said}");
    }
}

#[test]
fn memory_that_a_child_has_only_inherited_is_not_charged_again() {
    let script = "mkdir job; echo 48M >job/memory.max
        inside job stall fork 32 0; echo $?
        inside job stall fork 32 32; grep -c 'oom_kill 0' job/memory.events; true";
    prints(&[], script, "0\n0\n");
}

#[test]
fn a_counter_that_is_set_stays_and_fixed_usage_changes_nothing() {
    let script = "mkdir job; echo 8M >job/memory.max
        inside job hog 16 0; cat job/memory.peak; grep usage_usec job/cpu.stat";
    prints(
        &["--usage", "fixed"],
        script,
        "hog: survived\n0\nusage_usec 0\n",
    );
    prints(
        &["--set", "job/cpu.stat:usage_usec=7"],
        script,
        "8388608\nusage_usec 7\n",
    );
}

#[test]
fn a_quota_throttles() {
    let script = "mkdir job; echo '10000 50000' >job/cpu.max; inside job hog 0 0.1; grep throttled job/cpu.stat";
    for said in printed(&[], script) {
        assert!(matches!(numbers(&said)[..], [(1..), (1..)]), "{said}");
    }
}

#[test]
fn a_process_above_the_high_limit_stalls_and_fires_a_trigger() {
    let script = "mkdir job; echo 8M >job/memory.high
        stall trigger job; grep -c -e '^high 0' -e '^oom_kill [1-9]' job/memory.events; true";
    prints(&[], script, "POLLPRI\n0\n");
}

#[test]
fn a_search_gives_the_same_counters_every_time() {
    let script = "mkdir job; echo 16M >job/memory.high; echo 17M >job/memory.max; echo '20000 100000' >job/cpu.max
        inside job hog 4 0.05 & inside job hog 16 0; wait
        cat job/memory.peak job/memory.events job/cpu.stat job/memory.pressure";
    let [_, first] = printed(&[], script);
    let [_, second] = printed(&[], script);
    assert_eq!(first, second);
}

#[test]
fn a_limit_that_does_nothing_is_named_and_makes_a_search_incomplete() {
    let sandbox = Sandbox::new();
    let script = format!("{PRELUDE} mkdir job; echo '8:0 rbps=4096' >job/io.max; inside job true");
    let run = sandbox.run(&["cgroup", "run", "--disk", "8:0", "--", "sh", "-c", &script]);
    assert_eq!(
        run.exits(0).stderr,
        "understudy: io.max is not modelled, and does nothing to a process\n"
    );
    let search = sandbox.explore(
        3,
        &["--disk", "8:0", "--faults", "none"],
        &["sh", "-c", &script],
    );
    assert!(
        search.to_string().contains("io.max is not modelled"),
        "{search}"
    );
}
