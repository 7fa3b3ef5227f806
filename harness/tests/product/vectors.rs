//! `patch verify`.

use std::fs;

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, fixture, items, text};

/// Each vector's name, with the sorted rules that it broke.
fn verdicts(vectors: &Value, result: &Value) -> Vec<(String, Vec<String>)> {
    let rules_of = |name: &Value| {
        let findings = items(&result["runs"][0]["findings"])
            .iter()
            .filter(|finding| items(&finding["locations"]).contains(name));
        let mut rules: Vec<String> = findings
            .map(|finding| text(&finding["rule"]).to_owned())
            .collect();
        rules.sort();
        rules
    };
    items(vectors)
        .iter()
        .map(|vector| (text(&vector["name"]).to_owned(), rules_of(&vector["name"])))
        .collect()
}

fn assert_as_expected(name: &str) {
    let mut file: Value = serde_json::from_slice(&fs::read(fixture(name)).unwrap()).unwrap();
    let sandbox = Sandbox::new();
    let known = sandbox.json(0, &["patch", "verify", &fixture(name)]);
    assert!(
        items(&known["runs"][0]["findings"])
            .iter()
            .all(|finding| finding["known"] == true)
    );

    let take = |vector: &mut Value| {
        let rules =
            serde_json::from_value(vector.as_object_mut().unwrap().remove("expected").unwrap())
                .unwrap();
        (text(&vector["name"]).to_owned(), rules)
    };
    let expected: Vec<(String, Vec<String>)> = file["vectors"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .map(take)
        .collect();
    let result = sandbox.json(
        1,
        &[
            "patch",
            "verify",
            sandbox.write("bare.json", file.to_string()),
        ],
    );
    assert_eq!(result["runs"][0]["cases"], expected.len());
    for (found, expected) in verdicts(&file["vectors"], &result).iter().zip(&expected) {
        assert_eq!(found, expected);
    }
    let replayed = sandbox.json(
        1,
        &["replay", text(&result["runs"][0]["findings"][0]["replay"])],
    );
    assert_eq!(
        replayed["runs"][0]["findings"][0]["summary"],
        result["runs"][0]["findings"][0]["summary"]
    );
}

#[test]
fn common_patches_break_exactly_the_expected_rules() {
    assert_as_expected("vectors.json");
}

#[test]
fn so_do_patches_that_no_idiom_describes() {
    assert_as_expected("odd-vectors.json");
}

#[test]
fn so_do_patches_that_use_the_stack_or_change_a_mode() {
    assert_as_expected("stack-vectors.json");
}

#[test]
fn a_file_as_people_save_it_gives_the_same_result() {
    let sandbox = Sandbox::new();
    let typed = "{\"format\": 1, \"vectors\": [\r\n{\"name\": \"v\", \"abi\": \"x86_64-sysv\", \"site\": \"0X1A00\", \"hook\": 8192, \"patch\": \"B8 00 20 00 00  FF E0\", \"context\": null}]}\r\n";
    let utf16: Vec<u8> = "\u{feff}"
        .encode_utf16()
        .chain(typed.encode_utf16())
        .flat_map(u16::to_le_bytes)
        .collect();
    for contents in [
        typed.as_bytes(),
        format!("\u{feff}{typed}").as_bytes(),
        &utf16,
    ] {
        let finding = &sandbox.json(1, &["patch", "verify", sandbox.write("v.json", contents)])["runs"]
            [0]["findings"][0];
        assert_eq!(
            (text(&finding["cause"]), text(&finding["case"]["patch"])),
            ("v: al", "b800200000ffe0")
        );
    }
}

#[test]
fn an_instruction_that_cannot_be_emulated_is_no_pass_and_no_finding() {
    let sandbox = Sandbox::new();
    for (abi, patch, kind) in [
        ("x86_64-sysv", "c5f877 e9f80f0000", "AVX"),
        ("x86_64-sysv", "0f05 e9f90f0000", "system call"),
        ("aapcs64", "010000d4 ff030014", "system call"),
        ("ppc64-elfv2", "00000004 f8ff01f4", "prefixed"),
    ] {
        let file = json!({"format": 1, "vectors": [{"name": "v", "abi": abi, "site": "0x1000", "hook": "0x2000", "patch": patch}]});
        let run = &sandbox.json(
            3,
            &["patch", "verify", sandbox.write("v.json", file.to_string())],
        )["runs"][0];
        assert!(
            text(&run["incomplete"][0]).contains(kind) && items(&run["findings"]).is_empty(),
            "{run}"
        );
    }
}

#[test]
fn a_diagnostic_names_what_the_vector_lacks_and_its_case_can_go_to_a_patcher() {
    let sandbox = Sandbox::new();
    for (patch, cet, words) in [
        ("e9fb0f00", false, "past the end of the patch"),
        ("f30f1efa 41bb00200000 41ffe3", true, "no `hook_prologue`"),
    ] {
        let vector = json!({"name": "v", "abi": "x86_64-sysv", "site": 0x1000, "hook": 0x2000, "patch": patch, "context": {"cet": cet}});
        let file = sandbox.write(
            "v.json",
            json!({"format": 1, "vectors": [vector]}).to_string(),
        );
        let finding = &sandbox.json(1, &["patch", "verify", file])["runs"][0]["findings"][0];
        assert!(text(&finding["summary"]).contains(words), "{finding}");
        sandbox
            .run(&["replay", text(&finding["replay"]), "--subject", "reference"])
            .exits(0);
        sandbox.refuses(
            &["replay", text(&finding["replay"]), "--subject", "nobody"],
            "unknown subject",
        );
    }
}

#[test]
fn an_expected_finding_that_is_gone_is_mentioned() {
    let sandbox = Sandbox::new();
    let file = json!({"format": 1, "vectors": [{"name": "v", "abi": "i386-sysv", "site": "0x1000", "hook": "0x2000", "patch": "e9fb0f0000", "expected": ["overrun"]}]});
    assert!(
        sandbox
            .run(&["patch", "verify", sandbox.write("v.json", file.to_string())])
            .exits(0)
            .stdout
            .contains("did not appear: overrun in `v`")
    );
}

#[test]
fn random_bytes_get_a_verdict_that_does_not_depend_on_their_neighbours() {
    let mut rng = fastrand::Rng::with_seed(1);
    let abis = understudy::patch::Abi::ALL;
    let mut vectors: Vec<Value> = (0..1400)
        .map(|index| {
            let noise: Vec<u8> = std::iter::repeat_with(|| rng.u8(..)).take(4).collect();
            let abi = abis[index % abis.len()];
            let jump = understudy_model::patch::reference(&understudy::patch::Case::new(abi, 0x1004, 0x2000)).unwrap();
            json!({"name": format!("v{index}"), "abi": abi, "site": 0x1000, "hook": 0x2000, "patch": hex::encode([&noise[..], &jump.writes()[0].bytes].concat())})
        })
        .collect();
    let sandbox = Sandbox::new();
    let mut judge = || {
        vectors.reverse();
        let result = sandbox.json(
            1,
            &[
                "patch",
                "verify",
                sandbox.write(
                    "v.json",
                    json!({"format": 1, "vectors": vectors}).to_string(),
                ),
            ],
        );
        std::collections::BTreeMap::from_iter(verdicts(&vectors.clone().into(), &result))
    };
    let (first, second) = (judge(), judge());
    assert!(first.values().filter(|rules| rules.is_empty()).count() > 50);
    assert_eq!(
        first
            .iter()
            .filter(|(name, rules)| second[*name] != **rules)
            .collect::<Vec<_>>(),
        []
    );
}
