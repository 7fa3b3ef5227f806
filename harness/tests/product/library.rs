//! A user's C library of cgroup helpers, under the contract that Slurm gets.

use serde_json::Value;

use crate::sandbox::{Sandbox, each, repository};

fn check(sandbox: &Sandbox, status: i32, source: &str) -> Value {
    sandbox
        .tool(
            "cc",
            &[
                "-shared",
                "-fPIC",
                sandbox.write("helpers.c", source),
                "-o",
                "helpers.so",
            ],
        )
        .exits(0);
    sandbox.json(
        status,
        &["check", "cgroup", "--subject", "library=helpers.so"],
    )["runs"][0]
        .take()
}

#[test]
fn the_example_keeps_the_contract_and_each_planted_bug_breaks_it() {
    let sandbox = Sandbox::new();
    let example = std::fs::read_to_string(repository().join("harness/examples/helpers.c")).unwrap();
    check(&sandbox, 0, &example);
    let mut planted = example;
    for (right, wrong) in [
        (
            "rmdir(cgroup) == 0 || errno == ENOENT",
            "rmdir(cgroup) == 0 || errno != EINTR",
        ),
        ("if (!has(*pids, *count, atoi(line)))", ""),
        (
            "index < count; index++)\n        status |=",
            "index < count && !status; index++)\n        status |=",
        ),
    ] {
        assert!(planted.contains(right));
        planted = planted.replace(right, wrong);
    }
    let run = check(&sandbox, 1, &planted);
    let rules = std::collections::BTreeSet::from_iter(each(&run, "rule"));
    assert_eq!(
        Vec::from_iter(rules),
        ["false-deleted", "unmoved-rest", "wrong-contents"]
    );
}

#[test]
fn a_library_is_judged_on_the_functions_that_it_has() {
    let run = check(
        &Sandbox::new(),
        1,
        "int understudy_cgroup_delete(const char *cgroup) { return 0; }",
    );
    assert!(
        each(&run, "rule")
            .iter()
            .all(|rule| *rule == "false-deleted"),
        "{run}"
    );
}

#[test]
fn what_is_no_such_library_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "typo.c",
        "int understudy_cgroup_remove(const char *cgroup) { return 0; }",
    );
    sandbox
        .tool("cc", &["-shared", "typo.c", "-o", "typo.so"])
        .exits(0);
    for (subject, cause) in [
        ("library", "give library=PATH"),
        ("library=typo.c", "this is not a shared library"),
        (
            "library=typo.so",
            "the contract has no function `understudy_cgroup_remove`",
        ),
    ] {
        let said = sandbox
            .run(&["check", "cgroup", "--subject", subject])
            .exits(2)
            .stderr;
        assert!(said.contains(cause), "{said}");
    }
}
