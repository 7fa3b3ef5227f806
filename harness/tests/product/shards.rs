//! `--shard`, and `report`, which joins shards.

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, each, items, text};

const CHECK: [&str; 5] = ["check", "--subject", "aya", "--seed", "7"];

fn shard(sandbox: &Sandbox, shard: &str, more: &[&str]) -> String {
    let file = format!("{}{}.json", shard.replace('/', "of"), more.concat());
    sandbox
        .run(
            &[
                &CHECK[..],
                more,
                &["--shard", shard, "--format", "json", "--output", &file],
            ]
            .concat(),
        )
        .exits(0);
    file
}

#[test]
fn shards_add_up_to_the_whole_search() {
    let sandbox = Sandbox::new();
    let files = ["3/3", "1/3", "2/3"].map(|own| shard(&sandbox, own, &[]));
    let outline = |result: Value| {
        let run = &result["runs"][0];
        let mut findings = Vec::from_iter(
            items(&run["findings"])
                .iter()
                .map(|one| json!([one["rule"], one["defect"], one["count"]]).to_string()),
        );
        findings.sort();
        json!([
            items(&result["runs"]).len(),
            run["cases"],
            run["refused"],
            run["skipped"],
            run["exhaustive"],
            findings
        ])
    };
    let whole = outline(sandbox.json(0, &CHECK));
    assert_eq!(
        outline(sandbox.json(0, &["report", &files[0], &files[1], &files[2]])),
        whole
    );
    assert_eq!(
        outline(sandbox.json(0, &["report", &files[0], &files[1], &files[2], &files[1]])),
        whole
    );
    // A partial merge can be merged again.
    sandbox
        .run(&[
            "report", &files[0], &files[1], "--format", "json", "--output", "two.json",
        ])
        .exits(3);
    assert_eq!(
        outline(sandbox.json(0, &["report", &files[0], "two.json", &files[2]])),
        whole
    );
    sandbox
        .run(&[
            "report",
            &files[1],
            &files[2],
            "--format",
            "json",
            "--output",
            "other.json",
        ])
        .exits(3);
    sandbox.refuses(&["report", "two.json", "other.json"], "shard 1/3 of aya");
    // A shard that was cut short gives way to its second run, wherever it stands.
    let mut cut: Value =
        serde_json::from_slice(&std::fs::read(sandbox.path(&files[0])).unwrap()).unwrap();
    let run = &mut cut["runs"][0];
    (run["cases"], run["complete"], run["incomplete"]) =
        (json!(1), json!(false), json!(["interrupted"]));
    run["shards"]["exhaustive"] = json!(false);
    sandbox.write("cut.json", cut.to_string());
    assert_eq!(
        outline(sandbox.json(0, &["report", "cut.json", &files[0], &files[1], &files[2]])),
        whole
    );
    assert_eq!(
        outline(sandbox.json(0, &["report", &files[0], &files[1], &files[2], "cut.json"])),
        whole
    );
}

#[test]
fn a_missing_shard_is_named_in_every_format() {
    let sandbox = Sandbox::new();
    let files = ["1/4", "3/4"].map(|own| shard(&sandbox, own, &["--cases", "400"]));
    for format in ["human", "json", "junit", "sarif", "markdown", "html"] {
        let said = sandbox
            .run(&["report", &files[0], &files[1], "--format", format])
            .exits(3)
            .stdout;
        assert!(said.contains("missing shards 2/4, 4/4"), "{said}");
    }
}

#[test]
fn shards_of_different_searches_do_not_complete_each_other() {
    let sandbox = Sandbox::new();
    let files = [
        shard(&sandbox, "1/2", &["--cases", "100"]),
        shard(&sandbox, "2/2", &["--cases", "200"]),
    ];
    let runs = &sandbox.json(3, &["report", &files[0], &files[1]])["runs"];
    assert_eq!(items(runs).len(), 2);
    assert!(
        text(&runs[1]["incomplete"][0])
            .starts_with("missing shard 1/2; the other shards that were given had other")
    );
    for bad in ["0/2", "3/2", "1/0", "2", "a/b", "1/4294967296"] {
        sandbox.refuses(&["check", "--shard", bad], "I counts from 1 to N");
    }
}

#[test]
fn a_result_from_another_machine_exits_as_it_did_and_replays() {
    let (there, here) = (Sandbox::new(), Sandbox::new());
    let result = there.json(
        1,
        &[
            "check",
            "bitfield",
            "--subject",
            r#"exec:while read -r line; do echo '{"crashed": "oops"}'; done"#,
            "--cases",
            "9",
        ],
    );
    let merged = here.json(
        1,
        &[
            "report",
            here.write(
                "result.json",
                format!("\u{feff}{result:#}").replace('\n', "\r\n"),
            ),
        ],
    );
    here.run(&["replay", each(&merged["runs"][0], "replay")[0]])
        .exits(1);
    assert_eq!(
        text(&here.json(0, &["report", "result.json", "--baseline", "result.json"])["outcome"]),
        "clean"
    );
    here.refuses(
        &["report", here.write("cut.json", &result.to_string()[..90])],
        "cut.json is not a result",
    );
    here.refuses(
        &["report", "result.json", "--output", "result.json"],
        "would overwrite",
    );
}
