//! The cgroup model against kernels: recorded ones, and a live one under QEMU.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};
use understudy::cgroup::{Kernel, Layout, World};
use understudy::internal::{RealKernel, kernels, shrink_difference, with_disks};
use understudy_model::cgroup::script::{self, Coverage, Op, Trace};

use crate::sandbox::{Sandbox, each, items, repository, text};

fn recorded() -> Vec<Value> {
    let files = fs::read_dir(repository().join("corpora/cgroup/kernels")).unwrap();
    files
        .map(|file| serde_json::from_slice(&fs::read(file.unwrap().path()).unwrap()).unwrap())
        .collect()
}

#[test]
fn the_model_gives_every_recorded_answer() {
    let folder = repository().join("corpora/cgroup/kernels");
    let result = Sandbox::new().json(0, &["replay", folder.to_str().unwrap()]);
    assert!(items(&result["runs"]).iter().all(|run| run["cases"] == 1));
    let traces = recorded()
        .into_iter()
        .map(|saved| serde_json::from_value::<Trace>(saved["case"]["trace"].clone()));
    let worlds = BTreeSet::from_iter(traces.map(Result::unwrap).map(|trace| {
        assert_eq!(trace.release, trace.world.kernel_version().release());
        (
            trace.world.kernel_version(),
            trace.world.layout_kind().to_string(),
        )
    }));
    assert_eq!(worlds.len(), Kernel::ALL.len() * Layout::ALL.len());
}

#[test]
fn an_answer_that_differs_is_a_finding() {
    let sandbox = Sandbox::new();
    let mut saved = recorded().remove(0);
    saved["case"]["trace"]["steps"] = json!([
        {"op": {"fork": [1, 2]}, "kernel": {"ok": ""}},
        {"op": {"reap": 2}, "kernel": {"errno": 16}},
    ]);
    let printed = sandbox
        .run(&["replay", sandbox.write("trace.json", saved.to_string())])
        .exits(1)
        .stdout;
    assert!(printed.contains("error[model-differs]"), "{printed}");
    assert!(
        printed.contains("the kernel gives EBUSY, and the model EAGAIN"),
        "{printed}"
    );
}

#[test]
fn a_live_kernel_agrees_and_its_record_replays() {
    let sandbox = Sandbox::new();
    sandbox.run(&["setup", "linux@6.1"]).exits(0);
    let result = sandbox.json(
        0,
        &[
            "cgroup", "conform", "--cases", "3000", "--memory", "512M", "--record", "traces",
        ],
    );
    let run = &result["runs"][0];
    assert!(run["cases"].as_u64() >= Some(3000));
    assert_eq!(each(run, "rule"), [""; 0]);
    assert!(
        items(&run["reach"][1]["reached"])
            .iter()
            .any(|errno| text(errno) == "EBUSY")
    );
    sandbox.run(&["replay", "traces"]).exits(0);
}

/// The model of one kernel is a wrong model of another.
#[test]
fn a_live_difference_is_found_and_shrunk() {
    kernels::set_up(Kernel::V6_1, None).unwrap();
    let (image, world) = (
        kernels::open(Kernel::V6_1).unwrap(),
        with_disks(World::default().layout(Layout::V1).cpus(2)),
    );
    let older = world.clone().kernel(Kernel::V5_10);
    let mut ops = script::generate(&older, 1, 30, &mut Coverage::default());
    ops.retain(|op| matches!(op, Op::Mkdir(..) | Op::Fork(..) | Op::Rmdir(_)));
    assert!(ops.len() > 2);
    ops.extend([
        Op::Mkdir("pids/job".into(), 0o755),
        Op::Fork(1, 99),
        Op::Stat("pids/job/pids.peak".into()),
    ]);
    let mut kernel = RealKernel::new(&image, &older, 512);
    let shrunk = kernel
        .run(ops)
        .map(understudy::internal::failing_part)
        .unwrap()
        .unwrap();
    let (shrunk, repeats) = shrink_difference(&mut kernel, shrunk).unwrap();
    let lines = Vec::from_iter(shrunk.steps.iter().map(|step| step.op.to_string()));
    assert_eq!(
        lines,
        [r#"mkdir "pids/job""#, r#"stat "pids/job/pids.peak""#]
    );
    assert!(repeats);
}

#[test]
fn a_kernel_that_is_not_set_up_makes_the_run_incomplete() {
    let result = Sandbox::with_empty_cache().json(3, &["cgroup", "conform", "--kernel", "6.12"]);
    assert!(text(&result["runs"][0]["incomplete"][0]).contains("understudy setup linux@6.12"));
    assert_eq!(result["runs"][0]["cases"], 0);
}

#[test]
fn a_kernel_that_has_left_the_mirror_costs_only_itself() {
    kernels::set_up(Kernel::V6_1, None).unwrap();
    let image = kernels::open(Kernel::V6_1).unwrap();
    let ready = image.kernel.parent().unwrap();
    let sandbox = Sandbox::with_empty_cache();
    let guests = sandbox.path("cache/guests");
    fs::create_dir_all(&guests).unwrap();
    std::os::unix::fs::symlink(ready, guests.join(ready.file_name().unwrap())).unwrap();
    let mirror = format!("file:{}", sandbox.path("nowhere").display());

    let all = sandbox
        .run(&["setup", "linux", "--mirror", &mirror])
        .exits(0);
    assert!(
        all.stdout.starts_with("ready: linux 6.1."),
        "{}",
        all.stdout
    );
    assert_eq!(all.stdout.lines().count(), 1);
    for (version, suite) in [("5.10", "bullseye"), ("7.3", "trixie-backports")] {
        let spec = format!("linux@{version}");
        let reason = format!("{spec}: cannot get Linux {version} from Debian {suite}");
        let warning = format!("warning: skipped {reason}");
        assert!(all.stderr.contains(&warning), "{}", all.stderr);
        let named = sandbox.run(&["setup", &spec, "--mirror", &mirror]).exits(3);
        let error = format!("error: {reason}");
        assert!(named.stderr.contains(&error), "{}", named.stderr);
    }
}

#[test]
fn wrong_options_are_named() {
    let sandbox = Sandbox::with_empty_cache();
    for (option, value, cause) in [
        ("--kernel", "6.2", "there are 5.10, 6.1, 6.12, 7.3"),
        ("--layout", "v3", "there are v2, v1, hybrid"),
        ("--cpus", "0", "--cpus"),
        ("--memory", "lots", "like 512M"),
        ("--memory", "1M", "from 256M"),
    ] {
        sandbox.refuses(&["cgroup", "conform", option, value], cause);
    }
    sandbox.refuses(&["setup", "linux@4.19"], "linux@5.10");
    sandbox.refuses(
        &["check", "cgroup", "--subject", "exec:true"],
        "takes no `exec:`",
    );
    sandbox.refuses(&["check", "--subject", "slurm-twin=."], "takes no path");
}
