//! `fuzz`, its corpus, and `promote`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use serde_json::Value;
use understudy::bitfield;
use understudy_model::bitfield::algorithms;

use crate::command::REFUSER;
use crate::sandbox::{Sandbox, each, items, text};

fn files(sandbox: &Sandbox, folder: &str) -> BTreeSet<PathBuf> {
    let entries = walkdir::WalkDir::new(sandbox.path(folder))
        .into_iter()
        .flatten();
    let kept = entries.filter(|entry| {
        entry.file_type().is_file() && !entry.file_name().to_string_lossy().starts_with('.')
    });
    kept.map(walkdir::DirEntry::into_path).collect()
}

fn features(run: &Value) -> u64 {
    items(&run["coverage"][0]["points"]).last().unwrap()["features"]
        .as_u64()
        .unwrap()
}

#[test]
fn every_suite_is_fuzzed_and_known_defects_pass() {
    let sandbox = Sandbox::set_up();
    let subjects = [
        "aya",
        "slurm-twin",
        "gator-twin",
        "cufile-samples-twin",
        "openmpi@trixie",
    ]
    .map(|name| ["--subject", name]);
    let finished = sandbox
        .run(
            &[
                &["fuzz", "--time", "10s", "--format", "json"],
                subjects.as_flattened(),
            ]
            .concat(),
        )
        .exits(0);
    assert!(finished.stderr.contains(" of 10s: "), "{}", finished.stderr);
    let result: Value = serde_json::from_str(&finished.stdout).unwrap();
    assert_eq!(items(&result["runs"]).len(), 5);
    for run in items(&result["runs"]) {
        assert!(
            run["cases"].as_u64() > Some(0) && features(run) > 0,
            "{run}"
        );
        for finding in items(&run["findings"]) {
            assert!(
                finding["known"] == true && finding["count"].as_u64() > Some(0),
                "{finding}"
            );
            sandbox.run(&["replay", text(&finding["replay"])]).exits(1);
        }
    }
}

#[test]
fn a_closure_is_fuzzed_past_its_crash_and_its_finding_is_shrunk() {
    let subject = bitfield::subject("planted", |case| {
        assert!(case.field().bit_width != 3 || case.field().signed);
        algorithms::reference(case.field()).filter(|_| case.field().bit_width < 5)
    });
    let report = subject
        .check()
        .fuzz(Duration::from_secs(3), Sandbox::new().path("corpus"))
        .unwrap();
    assert_eq!(
        Vec::from_iter(report.runs[0].findings.iter().map(|finding| &finding.rule)),
        ["refused", "crash"]
    );
    assert!(
        report.to_string().contains("unsigned char f : 5;"),
        "{report}"
    );
}

#[test]
fn only_a_subject_that_never_answers_drops_out() {
    let sandbox = Sandbox::new();
    let fuzz = |status, subject| {
        sandbox.json(
            status,
            &[
                "fuzz",
                "bitfield",
                "--subject",
                subject,
                "--time",
                "3s",
                "--timeout",
                "200ms",
                "--jobs",
                "1",
            ],
        )
    };
    let hangs_in_turn =
        r#"exec:read -r line; echo '{"skipped": "yes"}'; read -r line; exec sleep 9"#;
    // Its hangs depend on the case before, so they do not replay; but it is given its whole time.
    assert_eq!(
        items(&fuzz(3, hangs_in_turn)["runs"][0]["incomplete_kinds"]),
        ["does-not-replay"]
    );
    assert!(text(&fuzz(1, "exec:exit 1")["runs"][0]["incomplete"][0]).contains("has answered n"));
}

#[test]
fn a_killed_campaign_keeps_its_cases_and_resumes() {
    let sandbox = Sandbox::new();
    let fuzz = |time| ["fuzz", "bitfield", "--subject", REFUSER, "--time", time];
    let mut campaign = sandbox
        .command("understudy", &fuzz("5m"))
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    while files(&sandbox, "understudy-findings").is_empty()
        && campaign.try_wait().unwrap().is_none()
    {
        std::thread::sleep(Duration::from_millis(10));
    }
    campaign.kill().and_then(|()| campaign.wait()).unwrap();
    sandbox.run(&["replay", "understudy-findings"]).exits(1);
    let kept = files(&sandbox, "understudy-findings");
    assert_eq!(
        each(&sandbox.json(1, &fuzz("1ms"))["runs"][0], "rule"),
        ["refused"]
    );
    assert!(files(&sandbox, "understudy-findings").is_superset(&kept));

    let promoted = sandbox
        .run(&["promote", kept.first().unwrap().to_str().unwrap()])
        .exits(0)
        .stdout;
    assert!(promoted.starts_with("corpora/bitfield/"));
    sandbox.run(&["replay", "corpora"]).exits(1);
    sandbox
        .run(&["replay", "corpora", "--subject", "reference"])
        .exits(0);
}

#[test]
fn an_interrupted_campaign_writes_what_it_has() {
    let sandbox = Sandbox::new();
    let script = "understudy fuzz --subject aya --time 5m --format json --output out.json & \
        until ls understudy-findings/*.json; do sleep 0.05; done; kill -TERM $!; wait $!";
    sandbox.tool("sh", &["-c", script]).exits(3);
    let run = &sandbox.json(3, &["report", "out.json"])["runs"][0];
    assert!(
        !each(run, "rule").is_empty() && text(&run["incomplete"][0]).contains("interrupted"),
        "{run}"
    );
}

#[test]
fn a_hang_delays_no_stop_and_outlives_nothing() {
    // The lock is free once the subject's last process has gone. The second hang is the replay of the first.
    let subject = r#"exec:read -r line; flock -s lock sh -c 'echo >>hangs; sleep 600'; :"#;
    for (command, signal, status) in [
        ("fuzz --time 9m", "TERM", 1),
        ("fuzz --time 9m", "KILL", 137),
        ("check", "KILL", 137),
    ] {
        let sandbox = Sandbox::new();
        let script = format!(
            "understudy {command} bitfield --subject \"$0\" --jobs 1 --timeout 1s & : >>hangs
             until [ $(wc -l <hangs) -gt 2 ]; do sleep 0.02; done; kill -{signal} $!; wait $!; status=$?
             flock -w 60 lock true && exit $status"
        );
        let said = sandbox
            .tool("sh", &["-c", &script, subject])
            .exits(status)
            .stdout;
        assert_eq!(said.contains("error[hang]"), signal == "TERM");
    }
}

#[test]
fn a_subject_that_breaks_costs_neither_the_result_nor_the_corpus() {
    let sandbox = Sandbox::new();
    let (own, refuses) = (
        ["bitfield", "--subject", "exec:sh subject"],
        &REFUSER["exec:".len()..],
    );
    let fuzz = [&["fuzz", "--time", "2s"], &own[..]].concat();
    sandbox.write("subject", "echo debug");
    sandbox.run(&fuzz).exits(2);
    // It breaks once a finding has been saved, however slow the machine is.
    sandbox.write(
        "subject",
        refuses.replace(
            "; done",
            "; [ ! -d understudy-findings ] || echo debug; done",
        ),
    );
    let long = [&["fuzz", "--time", "5m"], &own[..]].concat();
    let run = &sandbox.json(1, &long)["runs"][0];
    assert!(
        each(run, "rule") == ["refused"] && run["complete"] == false,
        "{run}"
    );

    // It may have broken before any input was kept, and an empty shelf asks nothing of a subject.
    let shelf = std::fs::read_dir(sandbox.path("understudy-corpus/bitfield"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap();
    std::fs::create_dir_all(shelf.path().join("inputs")).unwrap();
    std::fs::write(shelf.path().join("inputs/one"), "any bytes").unwrap();
    let before = files(&sandbox, "understudy-corpus");
    sandbox.write("subject", "exit 1");
    sandbox
        .run(&[&["corpus", "minimise"], &own[..]].concat())
        .exits(3);
    assert_eq!(files(&sandbox, "understudy-corpus"), before);
}

#[test]
fn a_campaign_that_cannot_write_loses_nothing_and_says_so() {
    let sandbox = Sandbox::new();
    let fuzz = [
        "fuzz",
        "--subject",
        "aya",
        "--time",
        "1s",
        "--format",
        "json",
    ];
    sandbox.run(&fuzz).exits(0);
    let contents = || {
        Vec::from_iter(
            files(&sandbox, "")
                .into_iter()
                .map(|file| (std::fs::read(&file).unwrap(), file)),
        )
    };
    let before = contents();
    let script = format!(
        "trap '' XFSZ; ulimit -f 0; understudy {} --seed 1 --output result.json",
        fuzz.join(" ")
    );
    let full = sandbox.tool("sh", &["-c", &script]).exits(3);
    assert!(
        full.stderr.contains("cannot write") && full.stdout.contains("unit-past-end"),
        "{}",
        full.stderr
    );
    assert!(
        items(&serde_json::from_str::<Value>(&full.stdout).unwrap()["runs"][0]["incomplete"]).len()
            <= 1
    );
    let after = contents();
    assert!(before.iter().all(|file| after.contains(file)));
    sandbox.run(&fuzz).exits(0);
}

#[test]
fn corpora_merge_and_minimise_and_shards_join() {
    let sandbox = Sandbox::new();
    let fuzz = |more: &[&str]| {
        sandbox
            .run(
                &[
                    &[
                        "fuzz",
                        "--subject",
                        "aya",
                        "--time",
                        "1s",
                        "--format",
                        "json",
                    ],
                    more,
                ]
                .concat(),
            )
            .exits(0)
    };
    fuzz(&["--shard", "1/2", "--corpus", "one", "--output", "1.json"]);
    fuzz(&["--shard", "2/2", "--corpus", "two", "--output", "2.json"]);
    assert_eq!(
        items(&sandbox.json(0, &["report", "1.json", "2.json"])["runs"][0]["coverage"]).len(),
        2
    );
    assert_eq!(
        sandbox.json(3, &["report", "2.json"])["runs"][0]["incomplete"][0],
        "missing shard 1/2"
    );

    sandbox
        .run(&["corpus", "merge", "all", "one", "two"])
        .exits(0);
    assert_eq!(
        sandbox
            .run(&["corpus", "merge", "all", "two"])
            .exits(0)
            .stdout,
        "added 0 inputs to all\n"
    );
    let (merged, failing) = (
        files(&sandbox, "all").len(),
        files(&sandbox, "all/bitfield/aya/failing"),
    );
    assert!(merged > files(&sandbox, "one").len());
    sandbox
        .run(&["corpus", "minimise", "--corpus", "all"])
        .exits(0);
    assert!(files(&sandbox, "all").len() < merged && files(&sandbox, "all").is_superset(&failing));
    sandbox.refuses(
        &["corpus", "merge", "all", "understudy-findings"],
        "no corpus",
    );
    sandbox.refuses(&["fuzz", "--time", "0s"], "more than zero");
}

#[test]
fn a_place_that_cannot_be_written_is_refused_before_the_search() {
    let sandbox = Sandbox::new();
    sandbox.write("file", "");
    for (option, place, cause) in [
        (
            "--output",
            "file/deep/result.json",
            "cannot write into file/deep: Not a directory",
        ),
        ("--output", ".", "names a folder"),
        ("--output", "new/", "names a folder"),
        ("--output", &"n".repeat(300), "File name too long"),
        ("--save", &"n".repeat(300), "File name too long"),
        ("--output", "understudy-findings", "--save needs a folder"),
        ("--save", "file", "cannot write into file: Not a directory"),
    ] {
        sandbox.refuses(
            &["fuzz", "--subject", "aya", "--time", "1s", option, place],
            cause,
        );
    }
    assert!(!sandbox.path("understudy-corpus").exists());
    sandbox
        .run(&[
            "fuzz",
            "--subject",
            "aya",
            "--time",
            "100ms",
            "--output",
            "/dev/null",
        ])
        .exits(0);
}
