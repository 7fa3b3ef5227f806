//! `NAME=PATH`: a build with one defect fixed loses that finding and still passes.

use std::path::Path;
use std::process::Command;

use serde_json::Value;
use understudy::internal::{DebianSuite::Trixie, Workshop, run};

use crate::sandbox::{Sandbox, each, items, repository, text};
use crate::trees::{copy, edit};

fn check(status: i32, name: &str, path: &Path) -> Value {
    Sandbox::new().json(
        status,
        &[
            "check",
            "--cases",
            "20000",
            "--subject",
            &format!("{name}={}", path.display()),
        ],
    )["runs"][0]
        .clone()
}

fn absent(run: &Value) -> Vec<&str> {
    items(&run["absent_defects"]).iter().map(text).collect()
}

#[test]
fn libbpf_as_a_source_tree_and_as_an_archive() {
    let workshop = Workshop::enter(None).unwrap();
    let tree = copy(
        &workshop.debian_source(Trixie, "libbpf", "*").unwrap().root,
        "libbpf",
    );
    let package = workshop
        .debian_packages(Trixie, &["libbpf-dev"])
        .unwrap()
        .root;
    drop(workshop);
    let archive = walkdir::WalkDir::new(package)
        .into_iter()
        .flatten()
        .find(|file| file.file_name() == "libbpf.a")
        .unwrap();
    assert_eq!(
        each(&check(0, "libbpf", archive.path()), "defect"),
        [
            "unit-past-end",
            "no-size-check",
            "int128-unit",
            "unknown-kind"
        ]
    );

    edit(
        &tree.join("src/relo_core.c"),
        "byte_sz = mt->size;",
        "byte_sz = 1;",
    );
    let fixed = check(0, "libbpf", &tree);
    assert_eq!(
        (each(&fixed, "defect"), absent(&fixed)),
        (
            vec!["no-size-check", "unknown-kind"],
            vec!["unit-past-end", "int128-unit"]
        )
    );
    let case = repository().join("corpora/bitfield/libbpf-unit-past-end.json");
    Sandbox::new()
        .run(&[
            "replay",
            case.to_str().unwrap(),
            "--subject",
            &format!("libbpf={}", tree.display()),
        ])
        .exits(0);

    // A crash in the middle of a batch of replies is blamed on its own case.
    edit(
        &tree.join("src/relo_core.c"),
        "byte_sz = 1;",
        "byte_sz = 1; if (bit_sz == 21 && bit_off % 8 == 3) __builtin_trap();",
    );
    let crashing = check(1, "libbpf", &tree);
    assert_eq!(
        (each(&crashing, "rule"), &crashing["cases"]),
        (vec!["over-read", "refused", "crash"], &fixed["cases"])
    );
    assert!(
        crashing["findings"][2]["pictures"]
            .to_string()
            .contains("f : 21;")
    );
}

#[test]
fn cilium_ebpf_as_a_checkout() {
    let package = Workshop::enter(None)
        .unwrap()
        .debian_packages(Trixie, &["golang-github-cilium-ebpf-dev"])
        .unwrap()
        .root;
    let tree = copy(
        &package.join("usr/share/gocode/src/github.com/cilium/ebpf"),
        "cilium-ebpf",
    );
    let guard = "if targetField.bitfieldSize > 0 {\nif size, _ := Sizeof(targetField.Type); targetField.bitfieldOffset+targetField.bitfieldSize > Bits(8*size) {\nreturn poison()\n}\n}\n";
    edit(
        &tree.join("btf/core.go"),
        "maybeSkipValidation := ",
        &format!("{guard}maybeSkipValidation := "),
    );
    // Refusing every straddling field ends the misreads, and is itself caught: some have a load.
    let changed = check(1, "cilium-ebpf", &tree);
    assert_eq!(absent(&changed), ["straddled-unit"]);
    let new: Vec<_> = items(&changed["findings"])
        .iter()
        .filter(|finding| finding["known"] == false)
        .map(|finding| text(&finding["rule"]))
        .collect();
    assert_eq!(new, ["refused"]);
}

#[test]
fn aya_as_a_crate() {
    let metadata = run(Command::new(env!("CARGO"))
        .args(["metadata", "--format-version", "1", "--locked"])
        .current_dir(repository()))
    .unwrap();
    let metadata: Value = serde_json::from_str(&metadata).unwrap();
    let manifest = text(
        &items(&metadata["packages"])
            .iter()
            .find(|package| package["name"] == "aya-obj")
            .unwrap()["manifest_path"],
    );
    let tree = copy(Path::new(manifest).parent().unwrap(), "aya-obj");
    edit(
        &tree.join("src/btf/relocation.rs"),
        "byte_size = member_ty.size().unwrap();",
        "byte_size = member_ty.size().unwrap().min(8);",
    );
    assert_eq!(absent(&check(0, "aya", &tree)), ["int128-unit"]);
}

#[test]
fn openmpi_as_a_tree_and_as_one_file() {
    let module = "opal/mca/patcher/overwrite/patcher_overwrite_module.c";
    let tree = copy(
        &Workshop::enter(None)
            .unwrap()
            .debian_source(Trixie, "openmpi", "opal/mca/patcher")
            .unwrap()
            .root,
        "openmpi",
    );
    edit(&tree.join(module), "gr = 15;", "gr = 16;");
    assert_eq!(absent(&check(0, "openmpi", &tree)), ["br-x15"]);

    edit(
        &tree.join(module),
        "patch_list_mutex);\n\n    return OPAL_SUCCESS;",
        "patch_list_mutex);\n\n    return rc;",
    );
    assert_eq!(
        absent(&check(0, "openmpi", &tree.join(module))),
        ["br-x15", "drops-error"]
    );

    edit(&tree.join(module), "gr = 16;", "gr = 8;");
    assert!(each(&check(1, "openmpi", &tree), "cause").contains(&"aapcs64: x8"));
}

#[test]
fn a_slurm_plugin_of_ones_own_keeps_the_known_defects() {
    let sandbox = Sandbox::set_up();
    let package = Workshop::enter(None)
        .unwrap()
        .debian_packages(Trixie, &["slurm-wlm-basic-plugins", "libc6"])
        .unwrap();
    let result = sandbox.json(
        0,
        &[
            "check",
            "--subject",
            &format!("slurm={}", package.root.display()),
        ],
    );
    assert!(each(&result["runs"][0], "defect").contains(&"stale-count"));
    sandbox.refuses(
        &[
            "check",
            "--subject",
            &format!("slurm={}", sandbox.write("cgroup_v2.so", "text")),
        ],
        "cannot load the plugin",
    );
}

#[test]
fn ucx_as_an_installation() {
    let package = Workshop::enter(None)
        .unwrap()
        .debian_packages(Trixie, &["libucx-dev:arm64"])
        .unwrap();
    let run = check(0, "ucx", &package.root);
    assert!(
        each(&run, "defect").contains(&"adrp-keeps-offset")
            && absent(&run).contains(&"clobbers-al")
    );
}
