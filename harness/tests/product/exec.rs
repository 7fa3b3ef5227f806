//! `exec:` subjects.

use crate::sandbox::{Sandbox, each, repository, text};

fn check<'a>(suite: &'a str, subject: &'a str, cases: &'a str) -> [&'a str; 6] {
    ["check", suite, "--subject", subject, "--cases", cases]
}

fn example(name: &str) -> String {
    std::fs::read_to_string(repository().join("harness/examples").join(name)).unwrap()
}

#[test]
fn the_examples_pass_and_a_bug_in_one_is_found_replayed_and_fixed() {
    let broken = [
        (
            "bitfield",
            "loader.py",
            r#" or offset + size > field["struct_size"]"#,
            "",
            "over-read",
        ),
        (
            "patch",
            "patcher.py",
            r#"struct.pack("<I", BTI_C) + code"#,
            "code",
            "landing-pad-site",
        ),
    ];
    for (suite, name, right, wrong, rule) in broken {
        let sandbox = Sandbox::new();
        let arguments = check(suite, "exec:python3 subject.py", "5000");
        sandbox.write("subject.py", example(name).replace(right, wrong));
        let run = &sandbox.json(1, &arguments)["runs"][0];
        assert_eq!(each(run, "rule"), [rule]);
        let saved = text(&run["findings"][0]["replay"]);
        sandbox.run(&["replay", saved]).exits(1);

        sandbox.write("subject.py", example(name));
        sandbox.run(&["replay", saved]).exits(0);
        assert!(sandbox.json(0, &arguments)["runs"][0]["cases"].as_u64() > Some(500));
    }
}

#[test]
fn junk_is_one_error() {
    let sandbox = Sandbox::new();
    for (command, cause) in [
        ("exec:echo hello", "printed `hello`"),
        ("exec:printf hello", "printed `hello`"),
        ("exec:cat", "is not a reply"),
        ("exec:yes '{\"refused\":\"\"}'", "more replies"),
        ("exec:cat /dev/zero", "over the limit"),
        ("exec:printf '\\377\\033[2J\\n'", "\\u{1b}[2J"),
        (
            "exec:echo '{\"answer\":{\"byte_offset\":0}}'",
            "missing field `byte_size`",
        ),
        ("exec:no-such-program", "cannot be started"),
        ("exec:", "needs a command"),
    ] {
        sandbox.refuses(&check("bitfield", command, "300"), cause);
    }
    sandbox.refuses(
        &check(
            "patch",
            "exec:echo '{\"answer\":[{\"address\":0,\"bytes\":\"e9a\"}]}'",
            "1",
        ),
        "odd number",
    );
    sandbox.refuses(&["check", "--subject", "exec:cat"], "needs its suite named");
}

#[test]
fn a_byte_order_mark_crlf_and_a_noisy_standard_error_are_ordinary() {
    let command = r#"exec:printf '\357\273\277'; while read -r line; do seq 30000 >&2; printf '{"skipped": "x"}\r\n'; done"#;
    assert_eq!(
        Sandbox::new().json(3, &check("patch", command, "5"))["runs"][0]["skipped"]["x"],
        5
    );
}

#[test]
fn a_subject_that_never_answers_is_a_finding_and_leaves_no_process() {
    let sandbox = Sandbox::new();
    let run = &sandbox.json(
        1,
        &check(
            "bitfield",
            "exec:echo last words >&2; kill -SEGV $$",
            "100000",
        ),
    )["runs"][0];
    assert_eq!(
        (each(run, "rule"), &run["complete"]),
        (vec!["crash"], &false.into())
    );
    assert!(
        text(&run["findings"][0]["notes"][0]).contains("SIGSEGV")
            && text(&run["findings"][0]["notes"][0]).contains("last words")
    );

    let sleeper = "exec:sleep 1000 & echo $! >> pids; wait";
    let run = &sandbox.json(
        1,
        &[
            &check("patch", sleeper, "1000")[..],
            &["--timeout", "300ms"],
        ]
        .concat(),
    )["runs"][0];
    assert_eq!(
        (each(run, "rule"), &run["complete"]),
        (vec!["hang"], &false.into())
    );
    for pid in std::fs::read_to_string(sandbox.path("pids"))
        .unwrap()
        .lines()
    {
        let alive = || {
            std::fs::read(format!("/proc/{pid}/cmdline"))
                .is_ok_and(|words| words.starts_with(b"sleep"))
        };
        assert!(
            (0..500).any(|_| !alive() || {
                std::thread::sleep(std::time::Duration::from_millis(10));
                false
            }),
            "{pid} is still running"
        );
    }
}
