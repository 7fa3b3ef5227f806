//! Each format against its schema or its real reader, with names that try to be markup.

use std::path::PathBuf;

use serde_json::{Value, json};
use understudy::internal::{DebianSuite, Workshop};

use crate::sandbox::{Sandbox, fixture, items, text};

const MARKUP: &str = "</pre></code></style>]]>\"'><img src=x onerror=alert(1)>&amp;\n\n# h\n[a](b) @c `d` {0}\0\x1b[2J\u{ffff}";

fn sample() -> Value {
    serde_json::from_str(&std::fs::read_to_string(fixture("formats/result-1.json")).unwrap())
        .unwrap()
}

/// Puts markup after every text that could come from a subject.
fn poison(value: &mut Value) {
    match value {
        Value::String(text) => text.push_str(MARKUP),
        Value::Array(all) => all.iter_mut().for_each(poison),
        Value::Object(fields) => fields
            .iter_mut()
            .filter(|(name, _)| !["kind", "outcome", "case"].contains(&name.as_str()))
            .for_each(|(_, one)| poison(one)),
        _ => {}
    }
}

/// A sandbox with `plain.FORMAT` and `poisoned.FORMAT`.
fn rendered(format: &str) -> Sandbox {
    let (sandbox, mut poisoned) = (Sandbox::new(), sample());
    poison(&mut poisoned);
    for (name, result) in [("plain", sample()), ("poisoned", poisoned)] {
        let (input, output) = (
            sandbox.write("result.json", result.to_string()),
            format!("{name}.{format}"),
        );
        sandbox
            .run(&["report", input, "--format", format, "--output", &output])
            .exits(1);
    }
    sandbox
}

fn findings(result: &Value) -> Vec<&Value> {
    items(&result["runs"])
        .iter()
        .flat_map(|run| items(&run["findings"]))
        .collect()
}

#[test]
fn the_samples_of_format_1_open_whole() {
    let (sandbox, mut expected) = (Sandbox::set_up(), sample());
    let mut opened = sandbox.json(1, &["report", &fixture("formats/result-1.json")]);
    for result in [&mut opened, &mut expected] {
        for finding in result["runs"]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .flat_map(|run| run["findings"].as_array_mut().unwrap())
        {
            (finding["replay"], finding["replay_command"]) = (Value::Null, Value::Null);
        }
    }
    assert_eq!(opened, expected);
    let cases = sandbox.json(1, &["replay", &fixture("formats/cases-1")]);
    assert!(
        items(&cases["runs"]).len() == 5
            && items(&cases["runs"])
                .iter()
                .all(|run| !items(&run["findings"]).is_empty())
    );
}

/// Jenkins's, as pytest's source carries it.
fn junit_schema() -> PathBuf {
    let folder = "testing/example_scripts";
    let workshop = Workshop::enter(None).unwrap();
    let source = workshop.debian_source(DebianSuite::Trixie, "pytest", folder);
    source.unwrap().root.join(folder).join("junit-10.xsd")
}

#[test]
fn junit_follows_its_schema() {
    let sandbox = rendered("junit");
    let schema = junit_schema();
    sandbox
        .tool(
            "xmllint",
            &[
                "--noout",
                "--schema",
                schema.to_str().unwrap(),
                "plain.junit",
                "poisoned.junit",
            ],
        )
        .exits(0);
    let count = |file, path| {
        sandbox
            .tool("xmllint", &["--xpath", &format!("count({path})"), file])
            .exits(0)
            .stdout
            .trim()
            .to_owned()
    };
    let failing = findings(&sample())
        .iter()
        .filter(|finding| finding["fails"] == true)
        .count();
    assert_eq!(count("plain.junit", "//failure"), failing.to_string());
    assert_eq!(count("poisoned.junit", "//*"), count("plain.junit", "//*"));
}

/// OASIS's, as a crate carries it.
fn sarif_schema(sandbox: &Sandbox) -> PathBuf {
    // With this edition, cargo prefers dependencies that this Rust can read.
    sandbox.write(
        "Cargo.toml",
        "package.name = 'fetch'\npackage.edition = '2024'\nlib.path = 'Cargo.toml'\ndependencies.serde-sarif = '=0.8.0'",
    );
    let metadata: Value = serde_json::from_str(
        &sandbox
            .tool(env!("CARGO"), &["metadata", "--format-version", "1"])
            .exits(0)
            .stdout,
    )
    .unwrap();
    let package = items(&metadata["packages"])
        .iter()
        .find(|package| package["name"] == "serde-sarif")
        .unwrap();
    PathBuf::from(text(&package["manifest_path"])).with_file_name("src/schema.json")
}

#[test]
fn sarif_follows_its_schema() {
    let sandbox = rendered("sarif");
    let schema = sarif_schema(&sandbox);
    let validate = |file| {
        sandbox.tool(
            "/usr/bin/python3",
            &["-m", "jsonschema", "-i", file, schema.to_str().unwrap()],
        )
    };
    for file in ["plain.sarif", "poisoned.sarif"] {
        validate(file).exits(0);
        let log: Value = serde_json::from_str(&sandbox.read(file)).unwrap();
        assert_eq!(
            items(&log["runs"][0]["results"]).len(),
            findings(&sample()).len()
        );
    }
    validate(
        sandbox.write(
            "wrong.sarif",
            sandbox
                .read("plain.sarif")
                .replace("\"level\"", "\"degree\""),
        ),
    )
    .exits(1);
}

#[test]
fn markdown_makes_no_element_of_a_subjects_text() {
    let sandbox = rendered("markdown");
    let elements = |file| {
        let page = sandbox
            .tool(
                "cmark-gfm",
                &["--unsafe", "-e", "autolink", "-e", "table", file],
            )
            .exits(0)
            .stdout;
        let tags = page
            .split('<')
            .skip(1)
            .map(|tag| String::from_iter(tag.chars().take_while(char::is_ascii_alphanumeric)));
        std::collections::BTreeSet::from_iter(tags)
    };
    let added = &elements("poisoned.markdown") - &elements("plain.markdown");
    assert!(added.iter().all(|tag| tag == "p"), "{added:?}");
}

#[test]
fn markdown_tells_new_from_fixed_and_unchanged() {
    let (sandbox, vectors) = (Sandbox::new(), |names: [&str; 2]| {
        let vector = |name| json!({"name": name, "abi": "x86_64-sysv", "site": "0x1000", "hook": "0x2000", "patch": if name == "stays" { "b800200000ffe0" } else { "50e9fa0f0000" }});
        json!({"format": 1, "vectors": names.map(vector)}).to_string()
    });
    sandbox
        .run(&[
            "patch",
            "verify",
            sandbox.write("v.json", vectors(["stays", "goes"])),
            "--format",
            "json",
            "--output",
            "main.json",
        ])
        .exits(1);
    let verify = [
        "patch",
        "verify",
        sandbox.write("v.json", vectors(["stays", "comes"])),
        "--baseline",
        "main.json",
    ];
    let comment = sandbox
        .run(&[&verify[..], &["--format", "markdown"]].concat())
        .exits(1)
        .stdout;
    for (title, name) in [("New", "comes"), ("Fixed", "goes"), ("Unchanged", "stays")] {
        let section = comment
            .split("### ")
            .find(|section| section.starts_with(title))
            .unwrap();
        assert!(
            ["comes", "goes", "stays"]
                .iter()
                .all(|other| section.contains(other) == (*other == name)),
            "{comment}"
        );
    }
}

#[test]
fn only_a_run_that_could_have_found_it_calls_a_finding_fixed() {
    let sandbox = Sandbox::new();
    let check = |cases, more: &[&str]| {
        sandbox.run(
            &[
                &[
                    "check",
                    "bitfield",
                    "--subject",
                    "exec:sh subject",
                    "--cases",
                    cases,
                ],
                more,
            ]
            .concat(),
        )
    };
    sandbox.write(
        "subject",
        r#"while read -r line; do echo '{"crashed": "oops"}'; done"#,
    );
    check("40", &["--format", "json", "--output", "main.json"]).exits(1);
    sandbox.write(
        "subject",
        r#"while read -r line; do echo '{"crashed": "otherwise"}'; done"#,
    );
    let compare = ["--baseline", "main.json", "--format", "markdown"];
    let replayed = sandbox.run(&[&["replay", "understudy-findings"], &compare[..]].concat());
    let comments = [replayed, check("5", &compare), check("40", &compare)];
    assert_eq!(
        comments.map(|comment| comment.stdout.contains("### Fixed")),
        [false, false, true]
    );
}

#[test]
fn the_page_works_in_a_browser() {
    let (sandbox, sample) = (rendered("html"), sample());
    let all = findings(&sample);
    let failing = all
        .iter()
        .filter(|finding| finding["fails"] == true)
        .count();
    let runs = items(&sample["runs"]);
    let of_patch: usize = runs
        .iter()
        .filter(|run| run["suite"] == "patch")
        .map(|run| items(&run["findings"]).len())
        .sum();
    for (page, scheme, background) in [
        ("plain.html", "light", "255, 255, 255"),
        ("poisoned.html", "dark", "20, 23, 28"),
    ] {
        let seen = sandbox
            .tool(
                "/usr/bin/python3",
                &[&fixture("formats/browse.py"), page, scheme],
            )
            .exits(0)
            .stdout;
        let expected = json!({
            "background": format!("rgba({background}, 1)"), "has_markup_as_text": page == "poisoned.html", "active": 0,
            "tiles": runs.len(), "curves": 2, "kinds_of_picture": 5, "drawn": all.len(), "shown": [failing, all.len(), of_patch],
        });
        assert_eq!(serde_json::from_str::<Value>(&seen).unwrap(), expected);
    }
}
