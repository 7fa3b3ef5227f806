//! `shim:PATH`: an unwinder that works in its own process, behind one C function, on the emulator.

mod build;
mod host;
pub mod signing;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::Path;

pub use build::{Library, SOURCES};
use host::{Files, Host};
use understudy_model::frames::{Arch, Sample};

use super::Frames;
use crate::engine::{Driver, Response, Subject};
use crate::error::Result;
use crate::setup::{Builtin, Recipe, SHIM};

/// How `shim:PATH` is built.
pub static BUILTIN: Builtin<Frames> = Builtin {
    name: SHIM,
    releases: &[],
    recipe: Some(Recipe {
        own_build: "a shared library that exports `understudy_backtrace`",
        glue: SOURCES,
        source_extensions: &[],
        build: |_, origin, out| build::around(origin.path(SHIM)?, out).map(|()| String::new()),
        open: |folder, _| open(folder),
    }),
};

/// A CPU, as toolchains and Debian name it.
struct Target {
    arch: Arch,
    triple: &'static str,
    debian: &'static str,
    loader: &'static str,
}

const TARGETS: [Target; 3] = [
    Target {
        arch: Arch::X86_64,
        triple: "x86_64-linux-gnu",
        debian: "amd64",
        loader: "ld-linux-x86-64.so.2",
    },
    Target {
        arch: Arch::Aarch64,
        triple: "aarch64-linux-gnu",
        debian: "arm64",
        loader: "ld-linux-aarch64.so.1",
    },
    Target {
        arch: Arch::Arm,
        triple: "arm-linux-gnueabihf",
        debian: "armhf",
        loader: "ld-linux-armhf.so.3",
    },
];

/// In a subject's folder for one CPU: the shim or a link to it, and the program that loads it.
const SHIM_FILE: &str = "shim.so";
const HOST_FILE: &str = "host";

/// The subject whose shims are in a folder.
pub fn open(folder: &Path) -> Result<Subject<Frames>> {
    let mut all = HashMap::new();
    for target in &TARGETS {
        let folder = folder.join(target.triple);
        if folder.exists() {
            all.insert(target.arch, Files::find(&folder, target)?);
        }
    }
    let driver = Driver::Contained(Box::new(move || {
        let all = all.clone();
        let mut hosts = HashMap::<Arch, Host>::new();
        Box::new(move |sample: &Sample| {
            let host = match (hosts.entry(sample.arch()), all.get(&sample.arch())) {
                (Entry::Occupied(started), _) => started.into_mut(),
                (Entry::Vacant(slot), Some(files)) => slot.insert(Host::start(files)?),
                (_, None) => return Ok(Response::Skipped("it has no build for the CPU".into())),
            };
            host.walk(sample)
        })
    }));
    Ok(Subject::driven("", driver))
}
