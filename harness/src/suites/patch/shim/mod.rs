//! `shim:PATH`: a hooking library behind one C function, run on the emulator with its C library.

mod answer;
pub mod build;
mod host;
mod mailbox;
pub mod memory;

use std::collections::BTreeMap;
use std::path::Path;

use understudy_model::cpu::Cpu;
use understudy_model::patch::Case;
use understudy_sim::cpu::linux::{Headers, read_program};

use super::Patching;
use crate::engine::{Driver, Response, Subject};
use crate::error::{Error, Result};
use crate::setup::shim::{Files, Target, require_export};
use crate::setup::{Builtin, Origin, Recipe, SHIM, Workshop};
use host::Host;

pub const EXPORT: &str = "understudy_hook";

/// How `shim:PATH` is built.
pub static BUILTIN: Builtin<Patching> = Builtin {
    name: SHIM,
    releases: &[],
    recipe: Some(Recipe {
        own_build: "a shared library that exports `understudy_hook`",
        glue: &[build::HOST],
        source_extensions: &[],
        build: adopt,
        open: |folder, _| open(folder),
    }),
};

/// A shim that is unfit costs only its own run.
fn adopt(_: &Workshop, origin: Origin, out: &Path) -> Result<String> {
    let shim = origin.path(SHIM)?;
    let target = target_of(shim).map_err(Error::not_ready)?;
    target.adopt(shim, build::HOST, out)?;
    Ok(String::new())
}

fn target_of(shim: &Path) -> std::result::Result<Target, String> {
    let data = read_program(shim)?;
    let target = Target::of_library(&Headers::parse_any(&data)?)?;
    require_export(&data, EXPORT)?;
    Ok(target)
}

/// The subject whose shims are in a folder.
pub fn open(folder: &Path) -> Result<Subject<Patching>> {
    let all = BTreeMap::from_iter(Files::find_all(folder)?);
    let other_cpu = match Vec::from_iter(all.keys())[..] {
        [only] => format!("it is built for {only}"),
        _ => "it has no build for the CPU".to_owned(),
    };
    let driver = Driver::Contained(Box::new(move || {
        let all = all.clone();
        let other_cpu = other_cpu.clone();
        let mut hosts = BTreeMap::<Cpu, Host>::new();
        Box::new(move |case: &Case| {
            let cpu = case.abi.cpu();
            let Some(files) = all.get(&cpu) else {
                return Ok(Response::Skipped(other_cpu.clone()));
            };
            if hosts.get(&cpu).is_none_or(Host::is_worn) {
                hosts.remove(&cpu);
                hosts.insert(cpu, Host::start(files, cpu)?);
            }
            hosts
                .get_mut(&cpu)
                .expect("it has just been started")
                .patch(case)
        })
    }));
    Ok(Subject::driven("", driver))
}
