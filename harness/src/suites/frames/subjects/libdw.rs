//! elfutils' libdw, linked into a small C program that calls `dwfl_thread_getframes`.

use std::path::Path;
use std::process::Command;

use understudy_model::frames::libdw_twin::{self, Signatures};
use understudy_model::frames::{Backtrace, Sample};

use super::prediction::agrees;
use super::{
    BOGUS, DUPLICATE, Frames, MISSING, by_answer, declare_each, is_corrupt, met_signing,
    table_walker,
};
use crate::engine::{Launch, Subject};
use crate::error::{Error, Result};
use crate::frames::map::Map;
use crate::setup::DebianSuite::{Bookworm, Trixie};
use crate::setup::{
    ADAPTER, Builtin, Origin, Recipe, Release, WIRE, Workshop, find_file, find_program, run,
    write_sources,
};

const GLUE: &str = include_str!("../../../../adapters/libdw/adapter.c");
const OWN_BUILD: &str = "an elfutils build or installation that has libdw.a and libelf.a";

pub const BUILTIN: Builtin<Frames> = Builtin {
    name: "libdw",
    releases: &[
        Release::Pinned("0.188", Bookworm),
        Release::Pinned("0.192", Trixie),
    ],
    recipe: Some(Recipe {
        own_build: OWN_BUILD,
        glue: &[GLUE, WIRE.1],
        source_extensions: &["a"],
        build,
        open,
    }),
};

fn build(workshop: &Workshop, origin: Origin, out: &Path) -> Result<String> {
    let cc = find_program("cc", "gcc")?;
    let (tree, version) = match origin {
        Origin::Debian(suite) => workshop
            .debian_packages(suite, &["libdw-dev", "libelf-dev"])
            .map(|found| (found.root, found.version))?,
        Origin::Path(tree) => (tree.to_owned(), String::new()),
    };
    let find = |name: &str| find_file(&tree, name).filter(|_| tree.is_dir());
    write_sources(out, [("adapter.c", GLUE), WIRE])?;
    let mut compile = Command::new(cc);
    compile
        .args(["-O2", "-w", "-no-pie", "-o"])
        .arg(out.join(ADAPTER))
        .arg(out.join("adapter.c"));
    for name in ["libdw.a", "libelf.a"] {
        compile.arg(
            find(name)
                .ok_or_else(|| Error::new(format!("{} is not {OWN_BUILD}", tree.display())))?,
        );
    }
    for header in ["libdwfl.h", "libdw.h", "libelf.h"]
        .into_iter()
        .filter_map(find)
    {
        compile.arg("-I").arg(header.parent().unwrap_or(&tree));
    }
    // Unwinding calls none of the other libraries and newer C functions that the archives mention.
    run(compile.args(["-lz", "-Wl,--unresolved-symbols=ignore-all"]))?;
    Ok(version)
}

fn is_predicted(sample: &Sample, answer: &Backtrace) -> bool {
    let by_any_build = |map: &Map| {
        [Signatures::Kept, Signatures::Stripped]
            .into_iter()
            .any(|signatures| {
                agrees(
                    sample,
                    answer,
                    &libdw_twin::backtrace(sample, map, signatures),
                )
            })
    };
    Map::with(sample, by_any_build).unwrap_or(false)
}

fn open(folder: &Path, version: &str) -> Result<Subject<Frames>> {
    let mut subject = table_walker(Launch::adapter_in(folder));
    // This release takes the mask for signatures that the adapter gives. A build of the user's own may not.
    if version != "0.192" {
        subject = declare_each(
            subject,
            by_answer(is_predicted),
            &[(
                "no-pointer-authentication",
                &["wrong-return-address", MISSING, DUPLICATE],
                "it neither strips a signed return address nor follows a table that describes one",
                met_signing,
            )],
        );
    }
    Ok(declare_each(
        subject,
        by_answer(is_predicted),
        &[(
            "trusts-stack",
            &[BOGUS, DUPLICATE],
            "it follows a corrupt frame pointer anywhere, and round a cycle for ever",
            is_corrupt,
        )],
    ))
}
