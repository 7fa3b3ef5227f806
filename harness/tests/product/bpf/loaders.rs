//! Users' own loaders of whole objects, and the search for relocations of every kind.

use std::collections::BTreeSet;

use understudy::bitfield::{self, Bitfield, Job, Patch, ProgramCheck};
use understudy::{Reply, Report, Subject};
use understudy_model::bitfield::btf::Btf;
use understudy_model::bitfield::btf::ext::RelocationRecord;
use understudy_model::bitfield::relocation::oracle::Outcome;
use understudy_model::bitfield::relocation::{
    Kernel, Relocation, RelocationKind, essential_name, reference, resolve_all,
};

use super::{check, vm, with_programs};
use crate::sandbox::{Sandbox, items, text};

type Bug = fn(&Relocation, Outcome) -> Outcome;

/// The reference, from nothing but a job, and with a bug.
fn relocate(job: &Job, bug: Bug) -> Option<Vec<Option<Patch>>> {
    let from_file = job
        .target_files
        .first()
        .map(|file| std::fs::read(file).unwrap());
    let target = Btf::parse(from_file.as_ref().unwrap_or(&job.target_btf), None).unwrap();
    let local = Btf::parse(vm::section(&job.object, ".BTF"), None).unwrap();
    let relocations = Vec::from_iter(job.relocations.iter().map(|site| {
        let record = RelocationRecord {
            instruction_offset: site.section_offset,
            type_id: site.type_id,
            access_offset: site.access_offset,
            kind: site.kind,
        };
        Relocation::decode(&local, &record).unwrap()
    }));
    let kernel = Kernel::new(
        &target,
        relocations
            .iter()
            .map(|one| essential_name(&one.root.name()).to_owned()),
    );
    let mut patches = Vec::new();
    for (index, resolution) in resolve_all(&relocations, &kernel).iter().enumerate() {
        let patched = reference::patch(
            &relocations[index],
            resolution,
            job.relocations[index].instruction,
            job.byte_order,
        );
        match bug(&relocations[index], patched.into()) {
            Outcome::Patched(patch) => patches.push(Some(patch)),
            Outcome::Poisoned => patches.push(None),
            Outcome::Failed => return None,
        }
    }
    Some(patches)
}

fn loader(bug: Bug) -> Subject<Bitfield> {
    bitfield::loader("mine", move |job| relocate(job, bug))
}

fn causes(report: &Report) -> Vec<String> {
    let findings = report.runs[0].findings.iter();
    findings
        .map(|finding| format!("{} {}", finding.rule, finding.cause))
        .collect()
}

/// Each with the rule and the cause of its only finding.
pub const BUGS: [(&str, Bug); 5] = [
    (
        "unresolved poisoned-enumerator-value",
        |relocation, outcome| {
            if relocation.kind == RelocationKind::EnumeratorValue && outcome != Outcome::Failed {
                Outcome::Poisoned
            } else {
                outcome
            }
        },
    ),
    ("refused rejected-type-exists", |relocation, outcome| {
        if relocation.kind == RelocationKind::TypeExists && relocation.root.name().contains("___") {
            Outcome::Failed
        } else {
            outcome
        }
    }),
    (
        "wrong-value wrong-type-matches",
        |relocation, outcome| match outcome {
            Outcome::Patched(patch) if relocation.kind == RelocationKind::TypeMatches => {
                Outcome::Patched(Patch::new(patch.opcode, 0, 1))
            }
            _ => outcome,
        },
    ),
    (
        "wrong-value invented-enumerator-value",
        |relocation, outcome| match outcome {
            Outcome::Poisoned if relocation.kind == RelocationKind::EnumeratorValue => {
                Outcome::Patched(Patch::new(0x18, 0, 0))
            }
            _ => outcome,
        },
    ),
    (
        "wrong-value wrong-load-at-field-offset",
        |_, outcome| match outcome {
            Outcome::Patched(patch) if patch.opcode == 0x71 => {
                Outcome::Patched(Patch::new(0x61, patch.offset, 0))
            }
            _ => outcome,
        },
    ),
];

#[test]
fn a_closure_gets_every_kind_of_case_and_each_bug_is_found_alone() {
    let search = |bug| loader(bug).check().cases(8000).run().unwrap();
    let right = search(|_, outcome| outcome);
    assert_eq!((causes(&right), right.runs[0].cases), (Vec::new(), 8000));
    for (cause, bug) in BUGS {
        assert_eq!(causes(&search(bug)), [cause]);
    }
}

#[test]
fn a_closures_bug_shows_in_a_real_program() {
    let sandbox = with_programs();
    let on = |bug| {
        let check = ProgramCheck::new(sandbox.path("programs.o")).target(sandbox.path("old.btf"));
        causes(&check.subject(loader(bug)).run().unwrap())
    };
    assert_eq!(on(|_, outcome| outcome), [""; 0]);
    assert_eq!(
        BTreeSet::from_iter(on(BUGS[0].1)),
        BTreeSet::from(["unresolved poisoned-needlessly".into()])
    );
    let says_no: Bug = |relocation, outcome| match outcome {
        Outcome::Patched(patch) if relocation.kind == RelocationKind::TypeExists => {
            Outcome::Patched(Patch::new(patch.opcode, 0, 0))
        }
        _ => outcome,
    };
    assert_eq!(on(says_no), ["wrong-value wrong-number"]);
}

#[test]
fn a_released_closure_sees_only_fields() {
    let fields = bitfield::subject("old", |case| {
        Reply::from(understudy_model::bitfield::algorithms::reference(
            case.field(),
        ))
    });
    let run = fields.check().cases(4000).run().unwrap().runs.remove(0);
    assert_eq!(
        (run.cases, run.skipped.len(), run.findings.len()),
        (4000, 0, 0)
    );
}

const LEAVES_ALL_ALONE: &str = r#"
import json, sys
for line in sys.stdin:
    job = json.loads(line)
    assert job["suite"] == "bitfield" and bool(job["target_btf"]) != bool(job["target_files"])
    print(json.dumps({"answer": [one["instruction"] for one in job["relocations"]]}), flush=True)
"#;

#[test]
fn a_command_takes_whole_objects_if_it_asks_for_them() {
    let sandbox = with_programs();
    sandbox.write("loader.py", LEAVES_ALL_ALONE);
    let subject = ["--subject", "exec:objects:python3 loader.py"];
    let result = sandbox.json(
        1,
        &[&["check", "bitfield", "--cases", "400"][..], &subject].concat(),
    );
    let findings = items(&result["runs"][0]["findings"]);
    assert!(
        findings
            .iter()
            .any(|finding| finding["case"].get("target").is_some())
    );
    let of_object = findings
        .iter()
        .find(|finding| finding["cause"] == "wrong-enumerator-value")
        .unwrap();
    sandbox.json(1, &["replay", text(&of_object["replay"])]);
    sandbox.json(
        0,
        &[
            "replay",
            text(&of_object["replay"]),
            "--subject",
            "reference",
        ],
    );

    let result = sandbox.json(
        1,
        &[
            &check("programs.o --target new.btf --program renamed")[..],
            &subject,
        ]
        .concat(),
    );
    assert_eq!(result["runs"][0]["findings"][0]["cause"], "invented");
}

#[test]
fn the_search_tells_a_difference_that_is_allowed_from_one_that_is_not() {
    let result = Sandbox::new().json(
        0,
        &["check", "bitfield", "--subject", "aya", "--cases", "20000"],
    );
    let defects = BTreeSet::from_iter(
        items(&result["runs"][0]["findings"])
            .iter()
            .map(|finding| text(&finding["defect"])),
    );
    assert!(
        ["flexible-index", "missing-type-fails", "no-type-match"]
            .iter()
            .all(|name| defects.contains(name))
    );
    assert!(
        result["information"]
            .to_string()
            .contains("has its top bit set")
    );
}

#[test]
fn a_campaign_has_both_kinds_of_case_in_one_run() {
    let sandbox = Sandbox::new();
    let result = sandbox.json(
        0,
        &[
            "fuzz",
            "bitfield",
            "--subject",
            "aya",
            "--time",
            "2s",
            "--corpus",
            "corpus",
        ],
    );
    assert_eq!(items(&result["runs"]).len(), 1);
    assert!(sandbox.path("corpus/bitfield/aya.objects/inputs").is_dir());
    sandbox
        .run(&[
            "corpus",
            "minimise",
            "bitfield",
            "--subject",
            "aya",
            "--corpus",
            "corpus",
        ])
        .exits(0);
}
