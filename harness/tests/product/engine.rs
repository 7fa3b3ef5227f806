//! The engine through the library: shrinking, isolation, known defects, saving and guided search.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use serde_json::{Value, json};
use understudy::bitfield::{self, Bitfield, Case, Load};
use understudy::{Fuzzer, Implementation, Outcome, Reply, Report, Subject, patch};
use understudy_model::bitfield::algorithms;

use crate::sandbox::{Sandbox, each, items};

fn as_json(report: &Report) -> Value {
    let mut result = serde_json::to_value(report).unwrap();
    result["runs"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .for_each(|run| run["seconds"] = 0.into());
    result
}

/// A loader that is right, except that it refuses some fields.
fn refusing(refuses: fn(&Case) -> bool) -> Subject<Bitfield> {
    bitfield::subject("picky", move |case| {
        algorithms::reference(case.field()).filter(|_| !refuses(case))
    })
}

fn panic_message(work: impl FnOnce()) -> String {
    *catch_unwind(AssertUnwindSafe(work))
        .unwrap_err()
        .downcast::<String>()
        .unwrap()
}

#[test]
fn the_seed_decides_the_findings_and_the_jobs_do_not() {
    let run = |seed, jobs| {
        let subject = bitfield::subject("mine", |case| {
            assert!(case.field().parent_offset != 3);
            Some(algorithms::declared_size(case.field()))
        });
        as_json(
            &subject
                .check()
                .cases(3000)
                .seed(seed)
                .jobs(jobs)
                .run()
                .unwrap(),
        )
    };
    assert_eq!(
        each(&run(5, 1)["runs"][0], "rule"),
        ["wrong-value", "over-read", "over-read", "too-wide", "crash"]
    );
    assert_eq!(run(5, 1), run(5, 7));
    assert_ne!(
        run(5, 1)["runs"][0]["findings"],
        run(6, 1)["runs"][0]["findings"]
    );
}

#[test]
fn a_failure_that_only_random_cases_reach_shrinks_to_the_same_minimum_from_any_seed() {
    for seed in 0..5 {
        let report =
            refusing(|case| case.location().contains("[2]") && case.field().bit_width >= 5)
                .check()
                .cases(4000)
                .seed(seed)
                .run()
                .unwrap();
        let result = as_json(&report);
        let target = &result["runs"][0]["findings"][0]["case"]["target"];
        assert_eq!(
            report.runs[0].findings[0].locations,
            ["s.in[2].f"],
            "{report}"
        );
        assert_eq!(items(&target["types"]).len(), 4, "{report}");
        assert_eq!(
            target["types"][1]["record"]["members"],
            json!([{"name": "f", "of": 0, "bit_offset": 0, "bit_width": 5}])
        );
    }
}

#[test]
fn panics_aborts_and_hangs_are_findings_and_the_run_goes_on() {
    let subject = bitfield::subject("fragile", |case| {
        let field = case.field();
        match (field.bit_width, field.bit_offset) {
            (11, offset) => panic!("no width of 11 at {offset}"),
            (12, _) => std::process::abort(),
            (13, _) => std::process::exit(7),
            (14, _) => None,
            _ => algorithms::reference(field),
        }
    });
    let report = subject.check().cases(2000).run().unwrap();
    let run = &report.runs[0];
    assert_eq!((run.cases, run.complete), (2000, true));
    assert_eq!(
        each(&as_json(&report)["runs"][0], "rule"),
        ["refused", "crash", "crash", "crash"]
    );
    for expected in [
        "SIGABRT",
        "exit status: 7",
        "no width of 11 at 0",
        "unsigned short f : 12;",
    ] {
        assert!(
            report.to_string().contains(expected),
            "{expected}\n{report}"
        );
    }

    // The eighth case is the only one that hangs.
    let unlucky = understudy::internal::cases::<Bitfield>(0, Some(600))
        .nth(7)
        .unwrap();
    let subject = bitfield::subject("stuck", move |case| {
        if *case == unlucky {
            std::thread::sleep(Duration::MAX);
        }
        algorithms::reference(case.field())
    });
    let run = subject
        .check()
        .cases(600)
        .timeout(Duration::from_secs(2))
        .run()
        .unwrap()
        .runs
        .remove(0);
    assert_eq!(
        (
            run.cases,
            run.complete,
            run.findings[0].rule.as_str(),
            run.findings[0].count
        ),
        (600, true, "hang", 1)
    );
}

#[test]
fn a_known_defect_passes_hides_nothing_else_and_is_mentioned_once_fixed() {
    let declared = |subject: Subject<Bitfield>| {
        subject
            .known_defect("no-sevens", "refused", "seven is unlucky", |seen| {
                seen.case.field().bit_width == 7
            })
            .check()
            .cases(3000)
            .run()
            .unwrap()
    };
    let known = declared(refusing(|case| case.field().bit_width == 7));
    assert_eq!(
        (known.outcome, known.runs[0].findings[0].defect.as_deref()),
        (Outcome::Clean, Some("no-sevens"))
    );

    let worse = declared(refusing(|case| matches!(case.field().bit_width, 7 | 9)));
    assert_eq!(worse.outcome, Outcome::Findings);
    assert!(
        worse.to_string().contains("error[refused]") && worse.to_string().contains("f : 9;"),
        "{worse}"
    );

    let fixed = declared(refusing(|_| false));
    assert_eq!(
        (fixed.outcome, &fixed.runs[0].absent_defects[..]),
        (Outcome::Clean, &["no-sevens".to_owned()][..])
    );

    let misspelt = refusing(|_| false)
        .known_defect("x", "refusd", "", |_| true)
        .check()
        .run()
        .unwrap_err();
    assert!(misspelt.to_string().contains("unknown rule `refusd`"));
}

#[test]
fn a_failing_test_prints_the_commands_diagnostic_and_saves_its_case() {
    let sandbox = Sandbox::new();
    let folder = sandbox.path("saved");
    let command = "exec:while read -r line; do echo '{\"refused\": \"no\"}'; done";
    let message = panic_message(|| {
        Subject::<Bitfield>::named(command)
            .unwrap()
            .remove(0)
            .check()
            .cases(20)
            .save(&folder)
            .assert_clean()
    });
    let printed = sandbox
        .run(&[
            "check",
            "bitfield",
            "--subject",
            command,
            "--cases",
            "20",
            "--save",
            folder.to_str().unwrap(),
        ])
        .exits(1)
        .stdout;
    assert_eq!(message.trim(), printed.trim());
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn a_closures_saved_case_runs_again_as_a_corpus() {
    let sandbox = Sandbox::new();
    let picky = || refusing(|case| case.field().bit_width == 7).check();
    let message = panic_message(|| {
        picky()
            .cases(3000)
            .save(sandbox.path("saved"))
            .assert_clean()
    });
    assert!(
        message.contains("replay: UNDERSTUDY_REPLAY=")
            && message.contains("cargo test engine::a_closures_saved_case"),
        "{message}"
    );
    let report = picky()
        .cases(1)
        .corpus(sandbox.path("saved"))
        .run()
        .unwrap();
    assert_eq!(
        (report.runs[0].cases, report.runs[0].findings[0].fails),
        (1, true)
    );
    sandbox.refuses(&["replay", "saved"], "a subject in a Rust program");
}

#[test]
fn the_printed_variable_makes_a_test_run_its_saved_case_alone() {
    let picky = || {
        refusing(|case| case.field().bit_width == 7)
            .check()
            .cases(3000)
    };
    if std::env::var_os("UNDERSTUDY_REPLAY").is_some() {
        return picky().assert_clean();
    }
    let sandbox = Sandbox::new();
    let message = panic_message(|| picky().save(sandbox.path("saved")).assert_clean());
    let (file, test) = message
        .split_once("UNDERSTUDY_REPLAY=")
        .unwrap()
        .1
        .split_once(" cargo test ")
        .unwrap();
    let mut again = std::process::Command::new(std::env::current_exe().unwrap());
    let output = again
        .arg(test.lines().next().unwrap())
        .env("UNDERSTUDY_REPLAY", file)
        .output()
        .unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(
        !output.status.success()
            && printed.contains("bitfield picky: 1 case, 1 refused, 1 finding"),
        "{printed}"
    );
}

#[test]
fn a_trait_implementation_may_keep_state_and_skip_cases() {
    struct LittleEndianOnly {
        answered: u64,
    }
    impl Implementation<Bitfield> for LittleEndianOnly {
        fn answer(&mut self, case: &Case) -> Reply<Load> {
            self.answered += 1;
            match case.field().byte_order {
                understudy::ByteOrder::Big => Reply::Skipped("big-endian".into()),
                understudy::ByteOrder::Little => algorithms::reference(case.field()).into(),
            }
        }
    }
    let report = Subject::new("mine", LittleEndianOnly { answered: 0 })
        .version("2.0")
        .check()
        .cases(1000)
        .run()
        .unwrap();
    let run = &report.runs[0];
    assert_eq!(
        (
            report.outcome,
            run.cases + run.skipped["big-endian"],
            run.version.as_str()
        ),
        (Outcome::Clean, 1000, "2.0")
    );
    assert!(run.cases > 400 && run.cases < 600);
}

#[test]
fn a_patcher_that_refuses_everything_has_not_passed() {
    assert_eq!(
        patch::subject("idle", |_| None)
            .check()
            .cases(100)
            .run()
            .unwrap()
            .outcome,
        Outcome::Incomplete
    );
}

#[test]
fn a_fuzzers_bytes_reach_known_defects_quietly_and_new_ones_loudly() {
    let inputs = || {
        (0..3000).map(|seed| {
            std::iter::repeat_with({
                let mut rng = fastrand::Rng::with_seed(seed);
                move || rng.u8(..)
            })
            .take(300)
            .collect::<Vec<u8>>()
        })
    };
    let mut fuzzer = Fuzzer::new(Subject::<Bitfield>::named("aya").unwrap()).unwrap();
    inputs().for_each(|bytes| fuzzer.test(&bytes));

    let sandbox = Sandbox::new();
    let mut fuzzer = Fuzzer::new([refusing(|case| case.field().bit_width >= 9)])
        .unwrap()
        .save(sandbox.path("saved"));
    let message = panic_message(|| inputs().for_each(|bytes| fuzzer.test(&bytes)));
    assert!(
        message.contains("struct s {\n |     unsigned short f : 9;"),
        "{message}"
    );
    assert_eq!(std::fs::read_dir(sandbox.path("saved")).unwrap().count(), 1);
}
