//! retour, in a small program that lets it patch a copy of each function. It needs an x86-64 host.

mod defects;

use std::path::Path;

use understudy_model::patch::{Abi, Case, Task};

use super::Patching;
use crate::engine::{Adapter, Driver, Launch, Subject};
use crate::error::{Context, Error, Result};
use crate::setup::{Builtin, Origin, Recipe, Release, Workshop};

const GLUE: &str = include_str!("../../../../adapters/retour/adapter.rs");
const OWN_BUILD: &str = "a retour checkout";
/// From here up, Linux may put the adapter's own code and memory.
const ADAPTER_MEMORY: u64 = 0x5000_0000_0000;
/// Below this, it may refuse to map anything.
const LOWEST_ADDRESS: u64 = 0x2_0000;
/// glibc picks a `memcpy` by the CPU, and they differ in which end they store first. Every x86-64 has the SSE2 one.
const BASELINE_MEMCPY: (&str, &str) = (
    "GLIBC_TUNABLES",
    "glibc.cpu.hwcaps=-AVX512F,-AVX_Fast_Unaligned_Load,-SSSE3",
);

pub const BUILTIN: Builtin<Patching> = Builtin {
    name: "retour",
    releases: &[Release::Crate("0.4.0-alpha.4")],
    recipe: Some(Recipe {
        own_build: OWN_BUILD,
        glue: &[GLUE],
        source_extensions: &["rs", "toml"],
        build,
        open,
    }),
};

fn build(workshop: &Workshop, origin: Origin, out: &Path) -> Result<String> {
    let tree = origin.path(BUILTIN.name)?;
    if !cfg!(target_arch = "x86_64") {
        return Err(Error::not_ready("retour runs only on an x86-64 host"));
    }
    if !tree.join("src/detours/raw.rs").is_file() {
        return Err(format!(
            "this is not {OWN_BUILD}: it has no src/detours/raw.rs"
        ))
        .in_file(tree);
    }
    workshop
        .rust_adapter(GLUE, ("retour", tree), "libc = \"0.2\"", out)
        .map(|()| String::new())
}

fn out_of_scope(case: &Case) -> Option<&'static str> {
    if case.abi != Abi::X86_64 {
        Some("it is tested only on x86-64")
    } else if [case.site, case.hook]
        .iter()
        .any(|address| !(LOWEST_ADDRESS..ADAPTER_MEMORY).contains(address))
    {
        Some("its process cannot have code at that address")
    } else {
        (case.context.live == Some(Task::UnknownSymbol)).then_some("it patches only by address")
    }
}

fn encode(case: &Case, out: &mut Vec<u8>) {
    let (live, code) = (case.context.live, case.site_code());
    let task = match live {
        None => 0,
        Some(Task::Twice) => 2,
        Some(Task::Restore) => 3,
        Some(_) => 1,
    };
    let failing = live.and_then(Task::failing_protect).map_or(0, u64::from);
    let words = [
        case.site,
        case.hook,
        task,
        failing,
        case.context.keep_original.into(),
        code.len() as u64,
    ];
    out.extend(words.into_iter().flat_map(u64::to_le_bytes).chain(code));
}

fn open(folder: &Path, _version: &str) -> Result<Subject<Patching>> {
    let adapter = Adapter {
        launch: Launch::adapter_with(folder, &[BASELINE_MEMCPY]),
        encode,
        decode: crate::engine::decode,
        buffers: false,
    };
    Ok(defects::declare(Subject {
        out_of_scope,
        ..Subject::driven("", Driver::Adapter(adapter))
    }))
}
