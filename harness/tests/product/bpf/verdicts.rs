//! Tables, baselines and replays of `bitfield check`.

use std::fs;

use understudy::bitfield::ProgramCheck;
use understudy::{Outcome, Subject};

use super::{check, compile, verdicts_of, with_programs};
use crate::sandbox::{Sandbox, fixture, items, text};

#[test]
fn every_format_has_the_table_of_programs_by_kernels() {
    let sandbox = with_programs();
    let line = "programs.o --target old.btf --target new.btf --program renamed --program right_guarded --subject reference";
    sandbox.write("result.json", sandbox.json(1, &check(line)).to_string());
    for (format, rows) in [
        (
            "human",
            ["programoldnew", "right_guardedokok", "renamedokunresolved"],
        ),
        (
            "junit",
            ["programoldnew", "right_guardedokok", "renamedokunresolved"],
        ),
        (
            "html",
            [
                "<th>old</th><th>new</th>",
                "<td>right_guarded</td><td>ok</td><td>ok</td>",
                "<td>renamed</td><td>ok</td><td>unresolved</td>",
            ],
        ),
        (
            "markdown",
            [
                "<code>old</code></td><td><code>new",
                "right_guarded</code></td><td><code>ok",
                "ok</code></td><td><code>unresolved",
            ],
        ),
        (
            "json",
            [
                r#""targets":["old","new"]"#,
                r#""right_guarded","verdicts":["ok","ok"]"#,
                r#""renamed","verdicts":["ok","unresolved"]"#,
            ],
        ),
        (
            "sarif",
            [
                r#""targets":["old","new"]"#,
                r#""right_guarded","verdicts":["ok","ok"]"#,
                r#""renamed","verdicts":["ok","unresolved"]"#,
            ],
        ),
    ] {
        for command in [check(line), vec!["report", "result.json"]] {
            let said = sandbox
                .run(&[&command[..], &["--format", format]].concat())
                .exits(1)
                .stdout;
            let dense = String::from_iter(said.split_whitespace());
            assert!(rows.iter().all(|row| dense.contains(row)), "{said}");
        }
    }
}

#[test]
fn a_baseline_excuses_its_programs_on_its_kernels() {
    let sandbox = with_programs();
    fs::copy(sandbox.path("new.btf"), sandbox.path("newer.btf")).unwrap();
    let line =
        "programs.o --subject reference --program renamed --program by_setting --target new.btf";
    sandbox.write("known.json", sandbox.json(1, &check(line)).to_string());
    sandbox.json(0, &check(&format!("{line} --baseline known.json")));
    for worse in [
        "newer.btf",
        "--program guard_of_another",
        "--set use_state=1",
    ] {
        sandbox.json(1, &check(&format!("{line} {worse} --baseline known.json")));
    }
    sandbox.json(1, &check(&format!("{line} --ignore unresolved=renamed")));
    sandbox.json(0, &check(&format!("{line} --ignore unresolved=task.state")));
}

const ONE_READ: &str = r#"
struct task { long state; } __attribute__((preserve_access_index));
__attribute__((section("raw_tp"))) int probe(struct task *task)
{
    return GUARD ? task->state : 0;
}"#;

#[test]
fn a_saved_case_fails_until_the_program_is_mended() {
    let sandbox = with_programs();
    compile(
        &sandbox,
        sandbox.write("one.c", ONE_READ),
        "one.o",
        &["-DGUARD=1"],
    );
    let result = sandbox.json(
        1,
        &check("one.o programs.o --target old.btf new.btf --subject libbpf@1.8"),
    );
    let saved = text(&result["runs"][0]["findings"][0]["replay"]);
    let again = sandbox.json(1, &["replay", saved]);
    assert_eq!(items(&again["runs"][0]["findings"]).len(), 1);
    assert_eq!(
        again["runs"][0]["findings"][0]["summary"],
        result["runs"][0]["findings"][0]["summary"]
    );
    sandbox.json(1, &["replay", saved, "--subject", "aya"]);

    compile(
        &sandbox,
        "one.c",
        "one.o",
        &["-DGUARD=__builtin_preserve_field_info(task->state, 2)"],
    );
    sandbox.json(0, &["replay", saved]);
}

#[test]
fn nothing_to_judge_is_not_green() {
    let sandbox = with_programs();
    let result = sandbox.json(
        3,
        &check("programs.o --target new.btf --program without_relocations"),
    );
    assert!(text(&result["runs"][0]["warnings"][0]).contains("no program has a CO-RE relocation"));
    let result = sandbox.json(3, &check("programs.o --target new.btf --subject exec:cat"));
    assert!(
        result["runs"][0]["skipped"]
            .to_string()
            .contains("exec:objects:")
    );
}

#[test]
fn an_object_that_no_loader_opens_is_not_green_beside_others() {
    let sandbox = with_programs();
    let source = fs::read_to_string(fixture("bitfield/programs.c")).unwrap();
    sandbox.write(
        "bad_map.c",
        source + r#"struct { int type; } map SEC(".maps");"#,
    );
    compile(&sandbox, "bad_map.c", "bad_map.o", &[]);
    let result = sandbox.json(3, &check("programs.o bad_map.o --target old.btf"));
    assert!(
        result["runs"][0]
            .to_string()
            .contains("no loader takes bad_map.o")
    );
}

#[test]
fn a_relocation_that_fails_the_object_blocks_its_other_programs() {
    let sandbox = with_programs();
    let line = "programs.o --target new.btf --program right_unchanged";
    sandbox.json(0, &check(&format!("{line} --subject libbpf@1.8")));
    for options in [
        "--program two_candidates --subject libbpf@1.8",
        "--subject aya",
    ] {
        let result = sandbox.json(1, &check(&format!("{line} {options}")));
        assert_eq!(
            verdicts_of(&result["runs"][0])[0],
            ("right_unchanged", vec!["blocked"])
        );
    }
}

#[test]
fn by_default_the_newest_ready_version_of_each_loader_runs() {
    let sandbox = with_programs();
    let line = "programs.o --target old.btf";
    let result = sandbox.json(0, &check(line));
    assert_eq!(
        [&result["runs"][0]["version"], &result["runs"][1]["subject"]],
        ["1.8.0", "aya"]
    );

    let bare = Sandbox::with_empty_cache();
    for file in ["programs.o", "old.btf"] {
        fs::copy(sandbox.path(file), bare.path(file)).unwrap();
    }
    let result = bare.json(0, &check(line));
    assert_eq!(items(&result["runs"]).len(), 1);
    assert_eq!(result["information"][0]["locations"][0], "libbpf@1.8.0");
}

#[test]
fn a_rust_test_makes_the_same_check() {
    let sandbox = with_programs();
    let on = |kernel| {
        let check = ProgramCheck::new(sandbox.path("programs.o")).target(sandbox.path(kernel));
        check
            .program("by_setting")
            .subject(Subject::named("reference").unwrap().remove(0))
    };
    on("old.btf").assert_clean();
    on("new.btf").set("use_state=0").assert_clean();
    assert_eq!(on("new.btf").run().unwrap().outcome, Outcome::Findings);
}
