//! Users' walkers, and the deliberately wrong ones that show each rule can fire.

use understudy::frames::{self, Backtrace, Frames, Program, Sample};
use understudy::{Implementation, Outcome, Reply, Report, Subject};

use crate::sandbox::{Sandbox, each, repository, text};

fn truth(sample: &Sample) -> Vec<u64> {
    sample
        .truth
        .callers
        .iter()
        .map(|caller| caller.pc)
        .collect()
}

fn rules(report: &Report) -> Vec<&str> {
    let mut rules = Vec::from_iter(
        report.runs[0]
            .findings
            .iter()
            .map(|finding| finding.rule.as_str()),
    );
    rules.dedup();
    rules
}

#[test]
fn each_rule_about_backtraces_can_fire_alone() {
    type Walker = fn(&Sample) -> Backtrace;
    let planted: [(&[&str], Walker); 9] = [
        (&[], |sample| {
            Backtrace::new(truth(sample).into_iter().chain([0]))
                .restoring("sp", sample.truth.callers[0].sp)
        }),
        (&[], |sample| {
            Backtrace::new(truth(sample).into_iter().take(1)).unsure()
        }),
        (&["missing-frame"], |sample| {
            Backtrace::new(truth(sample).into_iter().take(1))
        }),
        (&["missing-frame"], |sample| {
            Backtrace::new(truth(sample).into_iter().skip(1)).unsure()
        }),
        (&["bogus-frame"], |sample| {
            Backtrace::new(truth(sample).into_iter().chain([0x1234])).unsure()
        }),
        (&["duplicate-frame"], |sample| {
            Backtrace::new(truth(sample).into_iter().chain(truth(sample).pop()))
        }),
        (&["wrong-return-address"], |sample| {
            Backtrace::new(truth(sample).into_iter().map(|pc| pc - 2))
        }),
        (&["wrong-stack-pointer"], |sample| {
            Backtrace::new(truth(sample)).restoring("sp", sample.registers.sp())
        }),
        (&["wrong-saved-register"], |sample| {
            Backtrace::new(truth(sample)).restoring("fp", sample.registers.named("fp").unwrap())
        }),
    ];
    let sandbox = Sandbox::new();
    let program = sandbox.assembly("cfi_good", "-static");
    for (expected, walker) in planted {
        let report = Program::new(&program)
            .function("f")
            .subject(frames::subject("planted", walker))
            .run()
            .unwrap();
        assert_eq!(
            (rules(&report), report.runs[0].cases),
            (expected.to_vec(), 27),
            "{report}"
        );
        let report = frames::subject("planted", walker)
            .check()
            .cases(600)
            .run()
            .unwrap();
        assert_eq!(rules(&report), expected, "{report}");
    }
}

#[test]
fn a_walker_that_crashes_is_a_finding_and_the_run_goes_on() {
    struct Fragile;
    impl Implementation<Frames> for Fragile {
        fn answer(&mut self, sample: &Sample) -> Reply<Backtrace> {
            assert!(
                frames::elf(&sample.modules[0])
                    .unwrap()
                    .starts_with(b"\x7fELF")
            );
            if sample.registers.sp() == sample.truth.callers[0].sp {
                std::process::abort();
            }
            Backtrace::new(truth(sample)).into()
        }
    }
    let sandbox = Sandbox::new();
    let check = |subject| {
        Program::new(sandbox.assembly("cfi_good", "-static"))
            .function("f")
            .subject(subject)
            .run()
            .unwrap()
    };
    let report = check(Subject::new("fragile", Fragile));
    assert_eq!((rules(&report), report.runs[0].cases), (vec!["crash"], 27));
    assert_eq!(
        report.runs[0].findings[0].locations,
        ["f+0x0", "f+0x28", "f+0x4c"]
    );
    assert_eq!(
        check(Subject::new("fragile", Fragile).known_defect("aborts", "crash", "why", |_| true))
            .outcome,
        Outcome::Clean
    );
}

#[test]
fn the_example_in_python_walks_bodies_and_not_prologues() {
    let sandbox = Sandbox::new();
    let subject = format!(
        "exec:python3 {}",
        repository().join("harness/examples/walker.py").display()
    );
    let (run, _) = sandbox.frames(
        1,
        &[
            &sandbox.assembly("cfi_good", "-static"),
            "--function",
            "f",
            "--subject",
            &subject,
        ],
    );
    assert_eq!(each(&run, "rule"), ["missing-frame"]);
    assert_eq!(
        run["findings"][0]["locations"],
        serde_json::json!(["f+0x0", "f+0x4", "f+0x28", "f+0x4c"])
    );
    sandbox
        .run(&["replay", text(&run["findings"][0]["replay"])])
        .exits(1);
    sandbox
        .run(&[
            "replay",
            text(&run["findings"][0]["replay"]),
            "--subject",
            "reference",
        ])
        .exits(0);
}

#[test]
fn without_its_source_gator_is_not_set_up() {
    let output = |arguments: &[&str]| {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_understudy"));
        let output = command
            .args(arguments)
            .env_remove("UNDERSTUDY_SOURCES")
            .output()
            .unwrap();
        (
            output.status.code(),
            String::from_utf8(output.stdout)
                .unwrap()
                .contains("give gator=PATH, or set UNDERSTUDY_SOURCES"),
        )
    };
    assert_eq!(output(&["list"]), (Some(0), true));
    assert_eq!(output(&["check", "--subject", "gator"]), (Some(3), true));
}

#[test]
fn the_reference_walks_a_whole_program_with_its_c_library() {
    let sandbox = Sandbox::new();
    sandbox.frames(
        0,
        &[
            &sandbox.assembly("cfi_good", "-static"),
            "--subject",
            "reference",
        ],
    );
}
