//! What each subject does today, as snapshots in `reports/` and as cases in `corpora/`.

use std::collections::BTreeSet;
use std::fs;

use regex_lite::Regex;
use serde_json::Value;
use understudy::bitfield::Bitfield;
use understudy::cgroup::Cgroups;
use understudy::frames::Frames;
use understudy::gds::Gds;
use understudy::patch::Patching;
use understudy::{Outcome, Report, Run, Subject};

use crate::sandbox::{Sandbox, items, repository, text};

/// The version in a run's spec. Debian may since have moved to a later point release.
fn pinned_version(run: &Run) -> String {
    let fields = serde_json::to_value(run).unwrap();
    let spec = fields["spec"].as_str().unwrap_or_default();
    let pinned = spec.strip_prefix(&format!("{}@", run.subject));
    pinned.unwrap_or(&run.version).to_owned()
}

pub fn compare(report: &Report) {
    let run = &report.runs[0];
    let version = pinned_version(run);
    let mut as_pinned = report.clone();
    as_pinned.runs[0].version = version.clone();
    let shown = as_pinned.to_string().replace(
        &format!("{} {}", run.subject, run.version),
        &format!("{} {version}", run.subject),
    );
    // Any new build of the subject or of the compiler moves its code.
    let offset = Regex::new(r"shim\.so\+0x[0-9a-f]+").unwrap();
    snapshot(
        format!("{} {} {version}", run.suite, run.subject).trim_end(),
        &offset.replace_all(&shown, "shim.so+OFFSET"),
    );
    assert_eq!(report.outcome, Outcome::Clean);
    assert!(run.exhaustive);
    assert_eq!(
        run.absent_defects, [""; 0],
        "a pinned version must have every defect that it declares"
    );
}

pub fn snapshot(name: &str, text: &impl std::fmt::Display) {
    let mut settings = insta::Settings::new();
    settings.set_snapshot_path(repository().join("reports"));
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.bind(|| insta::assert_snapshot!(name.replace(' ', "-"), text));
}

macro_rules! snapshots {
    ($($test:ident: $suite:ty, $spec:literal;)*) => {$(
        #[test]
        fn $test() {
            compare(&Subject::<$suite>::named($spec).unwrap().remove(0).check().run().unwrap());
        }
    )*};
}

snapshots! {
    bitfield_reference: Bitfield, "reference";
    libbpf_of_bookworm: Bitfield, "libbpf@bookworm";
    libbpf_of_trixie: Bitfield, "libbpf@trixie";
    libbpf_of_its_crate: Bitfield, "libbpf@1.8.0";
    aya: Bitfield, "aya";
    cilium_ebpf_of_bookworm: Bitfield, "cilium-ebpf@bookworm";
    cilium_ebpf_of_trixie: Bitfield, "cilium-ebpf@trixie";
    cgroup_reference: Cgroups, "reference";
    slurm_of_bookworm: Cgroups, "slurm@bookworm";
    slurm_of_trixie: Cgroups, "slurm@trixie";
    slurm_twin: Cgroups, "slurm-twin";
    frames_reference: Frames, "reference";
    cfi: Frames, "cfi";
    gator_twin: Frames, "gator-twin";
    libdw_of_bookworm: Frames, "libdw@bookworm";
    libdw_of_trixie: Frames, "libdw@trixie";
    framehop: Frames, "framehop";
    libgcc: Frames, "libgcc";
    libunwind: Frames, "libunwind";
    llvm_libunwind: Frames, "llvm-libunwind";
    gds_reference: Gds, "reference";
    cufile_samples_twin: Gds, "cufile-samples-twin";
    library_handle: Gds, "library-handle";
    patch_reference: Patching, "reference";
    openmpi_of_bookworm: Patching, "openmpi@bookworm";
    openmpi_of_trixie: Patching, "openmpi@trixie";
    ucx_of_bookworm: Patching, "ucx@bookworm";
    ucx_of_trixie: Patching, "ucx@trixie";
    retour: Patching, "retour";
    protocols: Patching, "protocols";
}

const OF_FORKY: &str = "cilium-ebpf@0.22.0";

#[test]
#[ignore = "needs Debian forky to have this version still; `./dev test` runs it if so"]
fn cilium_ebpf_of_forky() {
    let subject = Subject::<Bitfield>::named(OF_FORKY).unwrap().remove(0);
    compare(&subject.check().run().unwrap());
    assert_eq!(
        replay_corpora(&Sandbox::new(), |spec| spec == OF_FORKY),
        ["bitfield"]
    );
}

#[test]
fn the_manual_links_each_defect_of_a_real_subject_to_its_case() {
    let manual = fs::read_to_string(repository().join("docs/findings.md")).unwrap();
    let mut linked = BTreeSet::new();
    for path in manual
        .split("](../")
        .skip(1)
        .filter_map(|rest| rest.split(')').next())
        .filter(|path| path.ends_with(".json"))
    {
        let saved: Value =
            serde_json::from_slice(&fs::read(repository().join(path)).unwrap()).unwrap();
        linked.insert(format!(
            "{} {}",
            text(&saved["subject"]),
            text(&saved["defect"])
        ));
    }
    let mut declared = BTreeSet::new();
    for file in fs::read_dir(repository().join("reports"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        // Models of protocols are no software, and a twin and its subject are listed once.
        let is_model = [
            "protocols",
            "library-handle",
            "slurm-twin",
            "cufile-samples.snap",
        ]
        .map(|name| file.to_string_lossy().contains(name));
        for finding in fs::read_to_string(&file)
            .unwrap()
            .split("warning[")
            .skip(1)
            .filter(|_| !is_model.contains(&true))
        {
            let (subject, defect) = (
                finding.split(' ').nth(1).unwrap(),
                finding.split("known defect `").nth(1).unwrap(),
            );
            declared.insert(format!("{subject} {}", defect.split('`').next().unwrap()));
        }
    }
    assert_eq!(declared, linked);
}

/// Requires that the cases of some subjects still show their defects, and returns their suites.
fn replay_corpora(sandbox: &Sandbox, is_wanted: fn(&Value) -> bool) -> Vec<String> {
    let mut suites = BTreeSet::new();
    for entry in walkdir::WalkDir::new(repository().join("corpora"))
        .into_iter()
        .map(Result::unwrap)
        .filter(|entry| entry.file_type().is_file())
    {
        let saved: Value = serde_json::from_slice(&fs::read(entry.path()).unwrap()).unwrap();
        // A kernel's trace shows no defect, and is only for the reference.
        if saved["rule"] == "model-differs" || !is_wanted(&saved["spec"]) {
            continue;
        }
        let result = sandbox.json(1, &["replay", entry.path().to_str().unwrap()]);
        let same = |finding: &Value| {
            ["rule", "defect"]
                .iter()
                .all(|field| finding[field] == saved[field])
        };
        assert!(
            items(&result["runs"][0]["findings"]).iter().any(same),
            "{}",
            entry.path().display()
        );
        suites.insert(text(&saved["suite"]).to_owned());
    }
    Vec::from_iter(suites)
}

#[test]
fn every_case_of_the_corpora_still_shows_its_defect_and_passes_the_reference() {
    let sandbox = Sandbox::set_up();
    let corpora = repository().join("corpora");
    assert_eq!(
        replay_corpora(&sandbox, |spec| spec != OF_FORKY),
        ["bitfield", "cgroup", "frames", "gds", "patch"]
    );
    sandbox
        .run(&[
            "replay",
            corpora.to_str().unwrap(),
            "--subject",
            "reference",
        ])
        .exits(0);
}
