//! A finding in a real program is known by its site, and a baseline excuses only the sites that it lists.

use serde_json::json;

use super::{incomplete_kinds, summaries};
use crate::compilers::{AARCH64, compile};
use crate::sandbox::{Sandbox, each, fixture, items};

const FREEZE_AND_KILL: &str =
    "cd /sys/fs/cgroup; mkdir job; sleep 1000 & p=$!; echo $p >job/cgroup.procs
echo 1 >job/cgroup.freeze; grep -q 'frozen 1' job/cgroup.events || exit 1
echo 1 >job/cgroup.kill; [ \"$1\" ] || wait $p
rmdir job || exit 1";

fn explore<'a>(faults: &'a str, command: &[&'a str]) -> Vec<&'a str> {
    [&["cgroup", "explore", "--faults", faults, "--"], command].concat()
}

#[test]
fn two_bugs_that_end_alike_are_two_findings() {
    let sandbox = Sandbox::new();
    let script = sandbox.write("stop.sh", FREEZE_AND_KILL);
    sandbox.record_baseline(&explore("lag", &["sh", script]));
    assert!(
        sandbox
            .new_findings(&explore("lag", &["sh", script]))
            .is_empty()
    );
    let new = sandbox.new_findings(&explore("lag", &["sh", script, "hasty"]));
    assert_eq!(
        summaries(&new),
        ["sh exits with 1 after lag at write cgroup.kill on /job"]
    );
}

#[test]
fn a_site_has_its_object_and_outlasts_names_that_vary() {
    let sandbox = Sandbox::new();
    // It retries the removal of `careful`, unless it is asked to be hasty.
    let script = "cd /sys/fs/cgroup; random=$(mktemp -u XXXXXXXX); mkdir $1 $1/$random careful
        rmdir $1/$random || exit 1
        [ \"$2\" ] && { rmdir careful; exit; }; until rmdir careful; do sleep 1; done";
    let script = sandbox.write("remove.sh", script);
    let baseline = sandbox.record_baseline(&explore("busy", &["sh", script, "alpha"]));
    assert_eq!(
        each(&baseline["runs"][0], "summary"),
        ["sh exits with 1 after busy at rmdir on /alpha/*"]
    );
    assert!(
        sandbox
            .new_findings(&explore("busy", &["sh", script, "beta"]))
            .is_empty()
    );
    let new = sandbox.new_findings(&explore("busy", &["sh", script, "beta", "hasty"]));
    assert_eq!(
        summaries(&new),
        ["sh exits with 1 after busy at rmdir on /careful"]
    );
}

#[test]
fn a_name_that_varies_keeps_its_beginning() {
    let sandbox = Sandbox::new();
    let script =
        "cd /sys/fs/cgroup; for kind in web db; do name=$(mktemp -u $kind-XXXXXXXX); mkdir $name
        until rmdir $name; do [ $kind = $1 ] && exit 1; sleep 1; done; done";
    let script = sandbox.write("remove.sh", script);
    sandbox.record_baseline(&explore("busy", &["sh", script, "web"]));
    assert!(
        sandbox
            .new_findings(&explore("busy", &["sh", script, "web"]))
            .is_empty()
    );
    let new = sandbox.new_findings(&explore("busy", &["sh", script, "db"]));
    assert_eq!(
        summaries(&new),
        ["sh exits with 1 after busy at rmdir on /db-*"]
    );
}

#[test]
fn one_scripts_baseline_is_not_anothers_unless_they_are_given_one_name() {
    let sandbox = Sandbox::new();
    let first = "mkdir /sys/fs/cgroup/job && rmdir /sys/fs/cgroup/job";
    let second = "cd /sys/fs/cgroup && mkdir job && rmdir job";
    sandbox.record_baseline(&explore("busy", &["sh", "-c", first]));
    assert_eq!(
        sandbox
            .new_findings(&explore("busy", &["sh", "-c", second]))
            .len(),
        1
    );

    let named = |script| {
        [
            "cgroup", "explore", "--name", "remover", "--faults", "busy", "--", "sh", "-c", script,
        ]
    };
    assert_eq!(
        sandbox.record_baseline(&named(first))["runs"][0]["subject"],
        "remover"
    );
    assert!(sandbox.new_findings(&named(second)).is_empty());
}

#[test]
fn an_excused_failure_without_faults_explores_nothing() {
    let sandbox = Sandbox::new();
    let command = explore("all", &["sh", "-c", "mkdir /sys/fs/cgroup/job; exit 1"]);
    sandbox.record_baseline(&command);
    let result = sandbox.result(3, &command, &["--baseline", "baseline.json"]);
    assert_eq!(incomplete_kinds(&result), ["nothing-explored"]);
}

#[test]
fn an_honest_failure_is_no_claim_of_success() {
    let sandbox = Sandbox::new();
    let command = explore(
        "busy",
        &[
            "sh",
            "-c",
            "cd /sys/fs/cgroup; mkdir job; rmdir job || exit 3",
        ],
    );
    let check = ["--check", "test ! -e /sys/fs/cgroup/job"];
    sandbox.result(
        0,
        &command,
        &[&check[..], &["--allow-failure", "2, 3"]].concat(),
    );
    let claimed = sandbox.result(
        1,
        &command,
        &[&check[..], &["--allow-exit", "0, 3"]].concat(),
    );
    assert_eq!(each(&claimed["runs"][0], "rule"), ["check-failed"]);
    let without_fault = explore("busy", &["sh", "-c", "mkdir /sys/fs/cgroup/job; exit 3"]);
    sandbox.result(1, &without_fault, &["--allow-failure", "3"]);
}

fn gpu_sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run(&["gds", "sdk", "sdk"]).exits(0);
    let source = fixture("gds/slips.c");
    sandbox
        .tool(
            "cc",
            &[
                &source,
                "-o",
                "slips",
                "-Isdk/include",
                "-Lsdk/lib",
                "-lcudart",
                "-lcuda",
            ],
        )
        .exits(0);
    sandbox
}

fn slips<'a>(mistakes: &[&'a str]) -> Vec<&'a str> {
    [&["gds", "explore", "--", "./slips"], mistakes].concat()
}

#[test]
fn a_gpu_programs_baseline_hides_no_other_call_place_or_size() {
    let sandbox = gpu_sandbox();
    let known = ["abort-device", "copy-overrun", "leak"];
    sandbox.record_baseline(&slips(&known));
    assert!(sandbox.new_findings(&slips(&known)).is_empty());
    let new_with = |mistake| sandbox.new_findings(&slips(&[&known[..], &[mistake]].concat()));

    assert_eq!(
        summaries(&new_with("abort-pinned")),
        ["slips is killed by SIGABRT after no-memory at cudaMallocHost"]
    );
    assert!(summaries(&new_with("set-overrun"))[0].contains("calls cudaMemset"));
    for second in ["abort-second", "second-copy-overrun", "small-leak"] {
        assert_eq!(
            new_with(second)[0]["grown"],
            json!({"in": "occurrences", "before": 1, "now": 2}),
            "{second}"
        );
    }
    assert_eq!(
        new_with("large-leak")[0]["grown"],
        json!({"in": "size", "before": 16, "now": 16 + (1 << 20)})
    );
}

#[test]
fn a_leak_has_its_size_in_a_baseline_without_sites() {
    let sandbox = gpu_sandbox();
    let mut baseline = sandbox.record_baseline(&slips(&["leak"]));
    baseline["runs"][0]["findings"][0]
        .as_object_mut()
        .unwrap()
        .remove("sites")
        .unwrap();
    sandbox.write("baseline.json", baseline.to_string());
    assert!(sandbox.new_findings(&slips(&["leak"])).is_empty());
    assert_eq!(
        sandbox.new_findings(&slips(&["leak", "large-leak"])).len(),
        1
    );
}

#[test]
fn a_program_that_only_probes_for_a_gpu_has_not_been_judged() {
    let result = gpu_sandbox().result(3, &slips(&["only-probes"]), &[]);
    assert_eq!(incomplete_kinds(&result), ["nothing-explored"]);
}

#[test]
fn what_is_ignored_is_counted_and_hides_nothing_else() {
    let sandbox = gpu_sandbox();
    let command = slips(&["abort-device", "abort-pinned", "leak"]);
    let some = sandbox.result(
        1,
        &command,
        &["--ignore", "leak", "--ignore", "crash=cudaMalloc"],
    );
    let failing = items(&some["runs"][0]["findings"])
        .iter()
        .filter(|finding| finding["fails"] == true);
    assert!(
        failing
            .clone()
            .all(|finding| finding["locations"] == json!(["no-memory at cudaMallocHost"]))
    );
    assert!(failing.count() == 1, "{some}");

    let all = sandbox.result(
        0,
        &command,
        &["--ignore", "leak", "--ignore", "crash=cudaMalloc*"],
    );
    assert!(
        items(&all["runs"][0]["findings"])
            .iter()
            .all(|finding| finding["ignored"] == true)
    );
    assert_eq!(
        each(&all["runs"][0], "rule"),
        each(&some["runs"][0], "rule")
    );
    sandbox.refuses(
        &["gds", "explore", "--ignore", "leek", "--", "./slips"],
        "unknown rule `leek`",
    );
}

#[test]
fn a_wrong_table_is_known_after_an_added_instruction_and_a_second_one_is_not() {
    let sandbox = Sandbox::new();
    let original = std::fs::read_to_string(fixture("frames/cfi_late_offset.S")).unwrap();
    let build = |source: &str| {
        let source = sandbox.path(sandbox.write("f.S", source));
        compile(
            &format!("{AARCH64} -O1 -static cfi_main.c {}", source.display()),
            &sandbox.path("program"),
        );
    };
    let command = ["frames", "check", "program", "--function", "f"];
    build(&original);
    sandbox.record_baseline(&command);

    let with_nops = original
        .replace(".cfi_startproc", ".cfi_startproc\nnop")
        .replace("// +4\n", "\nnop\n");
    build(&with_nops);
    assert!(sandbox.new_findings(&command).is_empty());

    build(&with_nops.replace("// +64\n", "\nnop\n"));
    let new = sandbox.new_findings(&command);
    assert!(
        !new.is_empty()
            && new
                .iter()
                .all(|finding| finding["locations"] == json!(["f+0x4c"])),
        "{new:?}"
    );
}
