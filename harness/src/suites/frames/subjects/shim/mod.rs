//! `shim:PATH`: an unwinder that works in its own process, behind one C function, on the emulator.

mod build;
mod host;
pub mod signing;

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;

pub use build::{Library, SOURCES};
use host::Host;
use understudy_model::frames::{Arch, Sample};

use super::Frames;
use crate::engine::{Driver, Response, Subject};
use crate::error::Result;
use crate::setup::shim::Files;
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

/// The subject whose shims are in a folder.
pub fn open(folder: &Path) -> Result<Subject<Frames>> {
    let all = BTreeMap::from_iter(Files::find_all(folder)?);
    let driver = Driver::Contained(Box::new(move || {
        let all = all.clone();
        let mut hosts = HashMap::<Arch, Host>::new();
        Box::new(move |sample: &Sample| {
            let host = match (hosts.entry(sample.arch()), all.get(&sample.arch().cpu())) {
                (Entry::Occupied(started), _) => started.into_mut(),
                (Entry::Vacant(slot), Some(files)) => slot.insert(Host::start(files)?),
                (_, None) => return Ok(Response::Skipped("it has no build for the CPU".into())),
            };
            host.walk(sample)
        })
    }));
    Ok(Subject::driven("", driver))
}
