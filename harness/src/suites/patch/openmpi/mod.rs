//! Open MPI's `overwrite` patcher: its own sources, compiled for each CPU and run on the emulator.

mod build;
mod defects;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use understudy_model::cpu::{Cpu, Span, Stop};
use understudy_model::patch::{Case, Patch, WRITES_MAX};
use understudy_sim::cpu::{self, Access, Program};

use super::Patching;
use crate::engine::{Driver, Response, Subject};
use crate::error::{Context, Error, Result};
use crate::setup::DebianSuite::{Bookworm, Trixie};
use crate::setup::{Builtin, Recipe, Release};

/// Instructions after which the patcher is taken to hang. It needs a few hundred.
const STEPS_MAX: usize = 200_000;

/// How much memory there is on each side of the function and the hook, for it to overrun.
const MARGIN: u64 = 256;

pub const BUILTIN: Builtin<Patching> = Builtin {
    name: "openmpi",
    releases: &[Release::Pinned("4.1.4", Bookworm), Release::Pinned("5.0.7", Trixie)],
    recipe: Some(Recipe {
        own_build: "an Open MPI source tree, or a patcher_overwrite_module.c",
        glue: build::GLUE,
        source_extensions: &["c", "h"],
        build: build::build,
        open,
    }),
};

fn open(folder: &Path, _version: &str) -> Result<Subject<Patching>> {
    let mut images = BTreeMap::new();
    for target in &build::TARGETS {
        let path = folder.join(target.triple);
        images.insert(target.cpu, fs::read(&path).in_file(&path)?);
    }
    let images = Arc::new(images);
    let driver = Driver::Contained(Box::new(move || {
        let (images, mut programs) = (images.clone(), BTreeMap::<Cpu, Program>::new());
        Box::new(move |case: &Case| {
            let cpu = case.abi.cpu();
            let program = match programs.entry(cpu) {
                Entry::Occupied(loaded) => loaded.into_mut(),
                Entry::Vacant(slot) => slot.insert(Program::load(cpu, &images[&cpu]).map_err(Error::new)?),
            };
            patch(program, case).map_err(Error::new)
        })
    }));
    Ok(defects::declare(Subject { out_of_scope, ..Subject::driven("", driver) }))
}

fn surroundings(case: &Case) -> [Span; 2] {
    [case.site, case.hook].map(|address| {
        let start = address.saturating_sub(MARGIN);
        Span::new(start, (2 * MARGIN).min(case.abi.cpu().address_max() - start))
    })
}

fn out_of_scope(case: &Case) -> Option<&'static str> {
    let context = &case.context;
    if surroundings(case).iter().any(|span| span.overlaps(build::PATCHER_MEMORY)) {
        Some("the patcher itself is at that address")
    } else if context.site_prologue.len().max(context.hook_prologue.len()) as u64 >= MARGIN {
        Some("a prologue is too long")
    } else {
        let needs_sled = matches!(case.abi.cpu(), Cpu::Ppc64 | Cpu::Ppc64Le);
        (needs_sled && context.hook_sled < 20).then_some("its hooks on 64-bit PowerPC must reserve five no-ops")
    }
}

/// Calls `patch_address`, and returns what it stored outside its own memory.
fn patch(program: &mut Program, case: &Case) -> Result<Response<Patch>, cpu::Error> {
    let (context, request) = (&case.context, program.symbol("request")?);
    let machine = &mut program.machine;
    machine.unmap()?;
    for span in surroundings(case) {
        machine.map(span, Access::Write)?;
    }
    machine.write(case.site, &context.site_prologue)?;
    machine.write(case.hook, &context.hook_prologue)?;
    let allocations = context.allocations.map_or(u64::MAX, u64::from);
    let fields = [case.site, context.site_toc.unwrap_or(0), case.hook, context.hook_toc.unwrap_or(0), allocations];
    let status = request + 8 * fields.len() as u64;
    for (address, value) in (request..).step_by(8).zip(fields) {
        machine.write_u64(address, value)?;
    }

    match program.call(STEPS_MAX)? {
        None => {}
        Some(Stop::Endless) => {
            return Ok(Response::Hung(format!("it has not returned after {STEPS_MAX} instructions")));
        }
        Some(Stop::BadAccess(page)) => return Ok(Response::Crashed(format!("it faults on the page at {page:#x}"))),
        Some(Stop::Left(address)) => return Ok(Response::Crashed(format!("it jumps to {address:#x}"))),
        Some(_) => return Ok(Response::Crashed("it traps, or meets an invalid instruction".into())),
    }
    let machine = &program.machine;
    if let error @ 1.. = machine.read_number(status, 8)? {
        return Ok(Response::Refused(format!("error {}", error as i64)));
    }
    let stores = machine.stores().iter().map(|(_, span)| *span);
    let written = Span::merged(stores.filter(|span| !program.extent.contains(span.address)));
    if written.len() > WRITES_MAX {
        return Ok(Response::Crashed("it writes all over memory".into()));
    }
    let mut patch = Patch::default();
    for span in written {
        let mut bytes = vec![0; span.len as usize];
        machine.read(span.address, &mut bytes)?;
        patch = patch.and(span.address, bytes);
    }
    Ok(Response::Answer(patch))
}
