//! Baselines and replays of generated cases.

use understudy::bitfield::{self, Bitfield};
use understudy::{Check, Format, Fuzzer, IncompleteKind, Outcome, Reply, Subject};
use understudy_model::bitfield::algorithms;

use crate::sandbox::Sandbox;

/// A loader that wrongly refuses the fields of these widths.
fn refusing(widths: std::ops::RangeInclusive<i64>) -> Subject<Bitfield> {
    bitfield::subject("picky", move |case| {
        algorithms::reference(case.field()).filter(|_| !widths.contains(&case.field().bit_width))
    })
}

#[test]
fn a_known_finding_fails_once_it_has_grown_markedly() {
    let sandbox = Sandbox::new();
    for is_declared in [false, true] {
        let check = |widths| -> Check<Bitfield> {
            let subject = refusing(widths);
            if is_declared {
                subject
                    .known_defect("picky", "refused", "", |_| true)
                    .check()
            } else {
                subject.check()
            }
        };
        let earlier = check(7..=7).cases(4000).run().unwrap();
        let baseline = sandbox.path(sandbox.write("baseline.json", earlier.render(Format::Json)));
        for (seed, cases) in [(1, 4000), (2, 500), (3, 9000)] {
            let report = check(7..=7)
                .seed(seed)
                .cases(cases)
                .baseline(&baseline)
                .run()
                .unwrap();
            assert_eq!(report.outcome, Outcome::Clean, "{report}");
        }
        let grown = check(7..=40).cases(4000).baseline(&baseline).run().unwrap();
        assert_eq!(grown.outcome, Outcome::Findings);
        assert!(
            grown
                .render(Format::Markdown)
                .contains("1 new, 0 fixed and 0 unchanged")
        );
        assert!(grown.to_string().contains("it has grown from"), "{grown}");

        let now = sandbox.write(
            "now.json",
            check(7..=40)
                .cases(4000)
                .run()
                .unwrap()
                .render(Format::Json),
        );
        sandbox
            .run(&["report", now, "--baseline", "baseline.json"])
            .exits(1);
    }
}

#[test]
fn a_known_crash_of_a_program_excuses_no_other() {
    let sandbox = Sandbox::new();
    let check = [
        "check",
        "bitfield",
        "--cases",
        "5",
        "--subject",
        "exec:python3 subject.py",
    ];
    let crash_by = |statement: &str| {
        sandbox.write("subject.py", format!("import os\ninput()\n{statement}"));
    };
    for (known, other) in [
        ("os.abort()", "os.kill(os.getpid(), 11)"),
        ("1 / 0", "{}['key']"),
    ] {
        crash_by(known);
        let mut baseline = sandbox.record_baseline(&check);
        assert!(sandbox.new_findings(&check).is_empty());
        crash_by(other);
        assert_eq!(sandbox.new_findings(&check).len(), 1, "{other}");

        // Release 0.1.0 did not tell them apart.
        let run = &mut baseline["runs"][0];
        run.as_object_mut().unwrap().remove("judged").unwrap();
        run["findings"][0]["cause"] = "ended with exit status: N".into();
        sandbox.write("baseline.json", baseline.to_string());
        crash_by(known);
        assert!(sandbox.new_findings(&check).is_empty());
    }
}

/// It goes wrong on one case in 50, whichever that is.
fn moody() -> Subject<Bitfield> {
    let mut answered = 0;
    bitfield::subject("moody", move |case| {
        answered += 1;
        assert!(answered % 50 != 0, "tired");
        algorithms::reference(case.field())
    })
}

#[test]
fn a_violation_that_does_not_replay_is_no_finding_and_no_pass() {
    let corpus = tempfile::tempdir().unwrap();
    let checked = moody().check().cases(500).run().unwrap();
    let fuzzed = moody()
        .check()
        .jobs(1)
        .fuzz(std::time::Duration::from_millis(500), &corpus)
        .unwrap();
    for report in [checked, fuzzed] {
        let run = &report.runs[0];
        // A campaign on a very busy host may not come to its 50th case.
        if run.cases >= 50 {
            assert_eq!(
                run.incomplete_kinds,
                [IncompleteKind::DoesNotReplay],
                "{report}"
            );
        }
        assert!(run.findings.is_empty(), "{report}");
    }
}

#[test]
#[should_panic(expected = "every case was skipped")]
fn a_fuzzer_whose_subject_skips_everything_does_not_run_for_ever() {
    let idle = bitfield::subject("idle", |_| Reply::Skipped("never".into()));
    let mut fuzzer = Fuzzer::new([idle]).unwrap();
    for _ in 0..100_000 {
        fuzzer.test(&[]);
    }
}

#[test]
fn a_refusal_can_be_the_fix_of_a_saved_case_unless_everything_is_refused() {
    let sandbox = Sandbox::new();
    let reckless = bitfield::subject("reckless", |case| {
        Some(algorithms::declared_size(case.field()))
    });
    let mut report = reckless.check().cases(3000).run().unwrap();
    report.runs[0].findings.retain(|finding| {
        finding.cause == understudy_model::bitfield::oracle::Cause::Unavoidable.name()
    });
    report.save_cases(sandbox.path("saved")).unwrap();
    let replay =
        |subject: Subject<Bitfield>| subject.check().replay(sandbox.path("saved")).unwrap();

    let fixed = replay(refusing(0..=0));
    assert_eq!((fixed.outcome, fixed.runs[0].refused), (Outcome::Clean, 1));
    assert_eq!(replay(refusing(0..=128)).outcome, Outcome::Incomplete);
}
