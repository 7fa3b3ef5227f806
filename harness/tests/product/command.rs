//! The commands, their JSON and their exit statuses.

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, each, fixture, items, repository, text};

pub const REFUSER: &str = r#"exec:while read -r line; do echo '{"refused": "no"}'; done"#;

#[test]
fn json_has_every_field_of_the_contract() {
    let sandbox = Sandbox::new();
    let result = sandbox.json(
        0,
        &[
            "check",
            "--subject",
            "aya",
            "--cases",
            "2000",
            "--save",
            "deep/er",
        ],
    );
    assert_eq!(
        (&result["format"], &result["outcome"]),
        (&json!(1), &json!("clean"))
    );
    let run = &result["runs"][0];
    assert_eq!(
        ["suite", "subject", "version"].map(|field| text(&run[field])),
        ["bitfield", "aya", "0.3.0"]
    );
    assert!(run["cases"].is_u64() && run["seconds"].is_number() && run["complete"] == true);
    let mut findings = items(&run["findings"]).iter();
    let finding = findings
        .find(|finding| finding["rule"] == "over-read")
        .unwrap();
    assert_eq!(
        (&finding["rule"], &finding["known"], &finding["defect"]),
        (&json!("over-read"), &json!(true), &json!("unit-past-end"))
    );
    assert!(
        finding["summary"].is_string() && finding["count"].is_u64() && finding["case"].is_object()
    );
    assert_eq!(finding["locations"], json!(["s.f"]));
    assert!(text(&finding["replay"]).starts_with("deep/er/bitfield-"));
    sandbox.run(&["replay", text(&finding["replay"])]).exits(1);
}

#[test]
fn a_subject_that_is_not_set_up_makes_the_run_incomplete() {
    let sandbox = Sandbox::with_empty_cache();
    let result = sandbox.json(3, &["check", "--cases", "10"]);
    assert_eq!(result["outcome"], "incomplete");
    assert_eq!(
        result["runs"][1]["incomplete"],
        json!(["not set up; run `understudy setup libbpf@1.1.2`"])
    );
    assert!(
        sandbox
            .run(&["list"])
            .exits(0)
            .stdout
            .contains("not set up: run `understudy setup openmpi@5.0.7`")
    );

    let failed = sandbox
        .run(&[
            "setup",
            "libbpf@trixie",
            "--mirror",
            &format!("file:{}", sandbox.path("nowhere").display()),
        ])
        .exits(3);
    assert!(
        failed.stderr.contains("libbpf@1.5.0: ") && failed.stderr.contains("nowhere"),
        "{}",
        failed.stderr
    );
    sandbox
        .run(&["check", "--subject", "libbpf@trixie"])
        .exits(3);
}

#[test]
fn a_baseline_holds_for_other_seeds_and_not_for_other_bugs() {
    let sandbox = Sandbox::new();
    let check = |more: &[&str]| {
        sandbox.run(
            &[
                &[
                    "check",
                    "bitfield",
                    "--subject",
                    "exec:sh subject",
                    "--cases",
                    "30",
                ],
                more,
            ]
            .concat(),
        )
    };
    sandbox.write(
        "subject",
        r#"while read -r line; do echo '{"crashed": "dear me"}'; done"#,
    );
    assert_eq!(
        check(&["--format", "json", "--output", "base.json"])
            .exits(1)
            .stdout,
        ""
    );
    assert!(
        check(&["--baseline", "base.json", "--seed", "9"])
            .exits(0)
            .stdout
            .contains("known[crash]")
    );
    sandbox.write(
        "subject",
        r#"while read -r line; do echo '{"crashed": "oops"}'; done"#,
    );
    check(&["--baseline", "base.json"]).exits(1);
}

#[test]
fn a_result_of_format_1_opens_as_a_baseline() {
    let sandbox = Sandbox::new();
    sandbox.write("one.json", r#"{"format": 1, "vectors": [{"name": "rax", "abi": "x86_64-sysv", "site": "0x1000", "hook": "0x2000", "patch": "b800200000ffe0"}]}"#);
    sandbox.run(&["patch", "verify", "one.json"]).exits(1);
    sandbox
        .run(&[
            "patch",
            "verify",
            "one.json",
            "--baseline",
            &fixture("formats/verify-1.json"),
        ])
        .exits(0);
}

#[test]
fn findings_are_printed_even_if_they_cannot_be_saved() {
    let sandbox = Sandbox::new();
    let blocker = sandbox.write("file", "");
    for option in [["--save", blocker], ["--output", "file/result"]] {
        let finished = sandbox
            .run(
                &[
                    &["check", "bitfield", "--subject", REFUSER, "--cases", "10"][..],
                    &option,
                ]
                .concat(),
            )
            .exits(2);
        assert!(
            finished.stdout.contains("error[refused]")
                && finished.stderr.contains("cannot write file/"),
            "{}",
            finished.stderr
        );
    }
}

#[test]
fn every_listed_rule_is_explained_and_in_the_manual() {
    let sandbox = Sandbox::new();
    for suite in items(&sandbox.json(0, &["list"])["suites"]) {
        let suite_name = text(&suite["name"]);
        let mut manual = String::new();
        for page in walkdir::WalkDir::new(repository().join("docs")) {
            let page = page.unwrap();
            let name = page.file_name().to_string_lossy();
            let is_on_the_suite = name.starts_with(suite_name) || name == "verdicts.md";
            if page.file_type().is_file() && is_on_the_suite {
                manual += &std::fs::read_to_string(page.path()).unwrap();
            }
        }
        for name in items(&suite["rules"])
            .iter()
            .map(|rule| text(&rule["name"]))
        {
            assert!(
                sandbox
                    .run(&["explain", name])
                    .exits(0)
                    .stdout
                    .contains("Source: ")
            );
            assert!(manual.contains(&format!("`{name}`")), "{name}");
        }
    }
}

#[test]
fn a_subject_chooses_its_suites_and_a_version_its_release() {
    let sandbox = Sandbox::set_up();
    let chosen = |specs: &[&str]| {
        let arguments: Vec<&str> = ["check", "--cases", "5"]
            .into_iter()
            .chain(specs.iter().flat_map(|spec| ["--subject", spec]))
            .collect();
        let title = |run: &Value| format!("{} {}", text(&run["suite"]), text(&run["spec"]));
        items(&sandbox.json(0, &arguments)["runs"])
            .iter()
            .map(title)
            .collect::<Vec<_>>()
    };
    assert_eq!(
        chosen(&["libbpf"]),
        ["1.1.2", "1.5.0", "1.8.0"].map(|version| format!("bitfield libbpf@{version}"))
    );
    assert_eq!(
        chosen(&["openmpi@5", "libbpf@bookworm", "libbpf@1.1.2"]),
        ["bitfield libbpf@1.1.2", "patch openmpi@5.0.7"]
    );
    assert_eq!(
        chosen(&["reference"]),
        ["bitfield", "cgroup", "frames", "gds", "patch"].map(|suite| format!("{suite} reference"))
    );
}

#[test]
fn it_is_a_good_citizen_of_the_shell() {
    let sandbox = Sandbox::new();
    assert_eq!(
        sandbox.run(&["--version"]).exits(0).stdout,
        format!("understudy {}\n", env!("CARGO_PKG_VERSION"))
    );
    let completes = "source <(understudy completions bash); COMP_WORDS=(understudy fu) COMP_CWORD=1; _understudy understudy fu understudy; echo $COMPREPLY";
    assert_eq!(
        sandbox.tool("bash", &["-c", completes]).exits(0).stdout,
        "fuzz\n"
    );

    let check = ["check", "--subject", "aya", "--cases", "900", "--verbose"];
    for arguments in [
        &check[..],
        &["list"],
        &["completions", "zsh"],
        &["--help"],
        &["explain", "crash"],
    ] {
        let closed = std::io::pipe().unwrap().1;
        let output = sandbox
            .command("understudy", arguments)
            .stdout(closed)
            .output()
            .unwrap();
        assert!(
            output.status.success() && output.stderr.is_empty(),
            "{arguments:?}: {output:?}"
        );
    }
    let on_a_terminal = |setting: &str| {
        let script = format!(
            "env -u NO_COLOR TERM=xterm {setting} understudy {} 2>/dev/null",
            check.join(" ")
        );
        sandbox
            .tool("script", &["-qec", &script, "/dev/null"])
            .exits(0)
            .stdout
            .contains('\x1b')
    };
    assert_eq!(["", "NO_COLOR=1"].map(on_a_terminal), [true, false]);
}

#[test]
fn a_subjects_words_stay_text() {
    let sandbox = Sandbox::new();
    let subject =
        r#"exec:while read -r line; do printf '%s\n' '{"refused": "\u001b[2Jgone"}'; done"#;
    let arguments = [
        "check",
        "bitfield",
        "--subject",
        subject,
        "--cases",
        "10",
        "--save",
        "it's here",
    ];
    sandbox
        .run(&[&arguments[..], &["--output", "result.txt"]].concat())
        .exits(1);
    let printed = std::fs::read_to_string(sandbox.path("result.txt")).unwrap();
    assert!(printed.contains("it said: \\u{1b}[2Jgone") && !printed.contains('\x1b'));

    let result = sandbox.json(1, &arguments);
    let words = shlex::split(each(&result["runs"][0], "replay_command")[0]).unwrap();
    sandbox.run(&[&words[1], &words[2]]).exits(1);
}
