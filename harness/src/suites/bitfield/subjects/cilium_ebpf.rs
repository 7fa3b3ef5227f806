//! cilium/ebpf, built into a small Go program with a Go toolchain from Debian.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use understudy_model::bitfield::{Field, Load, oracle, twins};
use understudy_sim::address_space;

use super::{
    Bitfield, Prediction, adapter, object_and_target, object_defects, predicted_load, whole_object,
    with_declared_size_defects,
};
use crate::engine::{Launch, Subject};
use crate::error::{Context, Error, Result};
use crate::setup::DebianSuite::{Bookworm, Forky, Sid, Trixie};
use crate::setup::{ADAPTER, Builtin, Origin, Recipe, Release, Workshop, run};

const GLUE: &str = include_str!("../../../../adapters/cilium-ebpf/adapter.go");
const IMPORT_PATH: &str = "github.com/cilium/ebpf";
const GOPATH: &str = "usr/share/gocode";

/// The Go of trixie is 1.24. Newer code is built with that of its own suite, or of sid.
const TRIXIE_GO: u32 = 24;
/// Releases up to 0.9 ask for Go 1.17, and a checkout tells its version in no other way.
const LAST_GO_OF_0_9: u32 = 17;
/// The address space without which a Go program may die as it starts, which would read as a crash.
const GO_RUNTIME_LEN: u64 = 1536 << 20;
const OWN_BUILD: &str = "a checkout of github.com/cilium/ebpf";

pub const BUILTIN: Builtin<Bitfield> = Builtin {
    name: "cilium-ebpf",
    releases: &[
        Release::Pinned("0.9.1", Bookworm),
        Release::Pinned("0.11.0", Trixie),
        Release::Pinned("0.22.0", Forky),
        Release::Sid,
    ],
    recipe: Some(Recipe {
        own_build: OWN_BUILD,
        glue: &[GLUE],
        source_extensions: &["go", "mod"],
        build,
        open,
    }),
};

/// The minor version in the `go` line of a tree's `go.mod`.
fn go_needed(tree: &Path) -> Result<u32> {
    let module = fs::read_to_string(tree.join("go.mod"))
        .ok()
        .filter(|_| tree.join("btf/core.go").is_file());
    let minor = module.and_then(|text| {
        text.lines().find_map(|line| {
            line.strip_prefix("go 1.")?
                .split('.')
                .next()?
                .trim()
                .parse()
                .ok()
        })
    });
    minor
        .ok_or(format!(
            "this is not {OWN_BUILD}: it needs a go.mod and btf/core.go"
        ))
        .in_file(tree)
}

/// The pinned version whose defects a checkout is taken to have, unless that is the newest.
fn generation(tree: &Path) -> Result<&'static str> {
    if go_needed(tree)? <= LAST_GO_OF_0_9 {
        return Ok("0.9.x");
    }
    let file = tree.join("btf/core.go");
    let knows_type_match = fs::read_to_string(&file)
        .in_file(&file)?
        .contains("reloTypeMatches");
    Ok(if knows_type_match { "" } else { "0.11.x" })
}

fn build(workshop: &Workshop, origin: Origin, out: &Path) -> Result<String> {
    let (tree, version) = match origin {
        Origin::Debian(suite) => {
            let package = workshop.debian_packages(suite, &["golang-github-cilium-ebpf-dev"])?;
            (
                package.root.join(GOPATH).join("src").join(IMPORT_PATH),
                package.version,
            )
        }
        Origin::Path(tree) => (tree.to_owned(), generation(tree)?.to_owned()),
    };
    let suite = match origin {
        _ if go_needed(&tree)? <= TRIXIE_GO => Trixie,
        Origin::Debian(suite) => suite,
        _ => Sid,
    };
    let go_version = workshop.debian_packages(suite, &["golang-go"])?.version;
    let go = workshop.debian_packages(
        suite,
        &[
            &format!("golang-{go_version}-go"),
            &format!("golang-{go_version}-src"),
        ],
    )?;
    let libraries = workshop.debian_packages(
        suite,
        &[
            "golang-golang-x-sys-dev",
            "golang-golang-x-exp-dev",
            "golang-golang-x-sync-dev",
        ],
    )?;

    let gopath = workshop.scratch()?;
    let (link, package) = (
        gopath.path().join("src").join(IMPORT_PATH),
        gopath.path().join("src/adapter"),
    );
    let lay_out = || {
        fs::create_dir_all(link.parent().unwrap_or(&link))?;
        symlink(&tree, &link)?;
        fs::create_dir(&package)?;
        fs::write(package.join("adapter.go"), GLUE)
    };
    lay_out().in_file(gopath.path())?;
    let goroot = go.root.join(format!("usr/lib/go-{go_version}"));
    run(Command::new(goroot.join("bin/go"))
        .args(["build", "-trimpath", "-buildvcs=false", "-o"])
        .arg(out.join(ADAPTER))
        .current_dir(&package)
        .env_clear()
        .envs([
            ("GO111MODULE", "off"),
            ("CGO_ENABLED", "0"),
            ("GOTOOLCHAIN", "local"),
            ("GOENV", "off"),
        ])
        .env("GOROOT", &goroot)
        .env("GOCACHE", workshop.cache.join("go-build"))
        .env("GOTMPDIR", gopath.path())
        .env(
            "GOPATH",
            std::env::join_paths([gopath.path(), &libraries.root.join(GOPATH)])
                .in_file(&workshop.cache)?,
        ))?;
    Ok(version)
}

/// Release 0.9 gives the same loads without a sign, until that is fixed.
fn loads_of_0_9(field: &Field) -> Vec<Load> {
    let unsigned = |load| Load {
        signed: false,
        ..load
    };
    twins::cilium_ebpf_loads(field)
        .into_iter()
        .flat_map(|load| [unsigned(load), load])
        .collect()
}

fn open(folder: &Path, version: &str) -> Result<Subject<Bitfield>> {
    address_space::require_for_child("Go's runtime", GO_RUNTIME_LEN, None)
        .map_err(Error::not_ready)?;
    let is_0_9 = version.starts_with("0.9.");
    let predict: Prediction = if is_0_9 {
        loads_of_0_9
    } else {
        twins::cilium_ebpf_loads
    };
    let launch = Launch::adapter_in(folder);
    let objects = object_defects::of_cilium_ebpf(adapter(&launch, whole_object), version);
    let subject = adapter(&launch, object_and_target).with_companion(objects);
    let subject = with_declared_size_defects(subject, predict)
        .known_defect(
            "straddled-unit",
            "wrong-value",
            "it assumes that the declared type's unit holds the whole field, which packing breaks",
            move |seen| {
                predicted_load(seen, predict).is_some_and(|load| oracle::bits_missed(seen.case.field(), load) > 0)
            },
        )
        .known_defect(
            "aligned-to-parent",
            "misaligned",
            "it aligns the load to the innermost named struct, which packing can put at any byte",
            move |seen| predicted_load(seen, predict).is_some(),
        )
        .known_defect(
            "negative-shift",
            "refused",
            "the declared type's unit, counted from the innermost named struct, gives a negative shift, which it rejects",
            |seen| {
                let is_negative = |load: &Load| load.left_shift < 0 || load.right_shift < 0;
                twins::cilium_ebpf_loads(seen.case.field()).iter().any(is_negative)
            },
        );
    if !is_0_9 {
        return Ok(subject);
    }
    Ok(subject
        .known_defect(
            "never-signed",
            "wrong-value",
            "it looks for the sign in the struct, not in the field, and so never finds one",
            move |seen| {
                seen.case.field().signed
                    && predicted_load(seen, predict).is_some_and(|load| !load.signed)
            },
        )
        .known_defect(
            "no-enum64",
            "refused",
            "it predates BTF_KIND_ENUM64, and cannot parse BTF that has one",
            |seen| twins::has_64_bit_enum(seen.case),
        ))
}
