//! The `common_*` functions of Slurm's cgroup plugins, in a driver that runs on the simulator.

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::Command;

use understudy_model::cgroup::contract::Function;
use understudy_sim::process::LOADER;

use super::driver::{self, SCRIPT_PLAYER};
use super::slurm_defects;
use crate::cgroup::Cgroups;
use crate::engine::Subject;
use crate::error::{Context, Error, Result};
use crate::setup::DebianSuite::{Bookworm, Trixie};
use crate::setup::{
    Builtin, Origin, Recipe, Release, Workshop, find_file, find_program, run, write_sources,
};

const GLUE: &str = include_str!("../../../../adapters/slurm/driver.c");
const OWN_BUILD: &str = "a cgroup_v2.so or cgroup_v1.so, or a build or installation that has one";
const LIBRARY: &str = "libslurmfull.so";

pub const BUILTIN: Builtin<Cgroups> = Builtin {
    name: "slurm",
    releases: &[
        Release::Pinned("22.05.8", Bookworm),
        Release::Pinned("24.11.5", Trixie),
    ],
    recipe: Some(Recipe {
        own_build: OWN_BUILD,
        glue: &[GLUE, SCRIPT_PLAYER],
        source_extensions: &["so"],
        build,
        open,
    }),
};

fn build(workshop: &Workshop, origin: Origin, out: &Path) -> Result<String> {
    let suite = if let Origin::Debian(suite) = origin {
        suite
    } else {
        Trixie
    };
    let package = workshop.debian_packages(suite, &["slurm-wlm-basic-plugins", "libc6"])?;
    let tree = if let Origin::Path(tree) = origin {
        tree
    } else {
        &package.root
    };
    // Both plugins have the same helpers, and that of v1 needs no D-Bus.
    let plugin = find_file(tree, "cgroup_v1.so").or_else(|| find_file(tree, "cgroup_v2.so"));
    let plugin = plugin
        .ok_or(format!("this is not {OWN_BUILD}"))
        .in_file(tree)?;
    let beside = Some(plugin.with_file_name(LIBRARY)).filter(|library| library.is_file());
    let library = beside
        .or_else(|| find_file(tree, LIBRARY).filter(|_| tree.is_dir()))
        .or_else(|| find_file(&package.root, LIBRARY));
    // A plugin needs a C library that is as new as its own.
    let runtime = [LOADER, "libc.so.6", "libm.so.6", "libresolv.so.2"]
        .map(|name| (find_file(&package.root, name), name));
    for (file, name) in runtime
        .into_iter()
        .chain([(Some(plugin), "plugin.so"), (library, LIBRARY)])
    {
        let file =
            file.ok_or_else(|| Error::not_ready(format!("Debian has no {name} for this machine")))?;
        fs::copy(&file, out.join(name)).in_file(&file)?;
    }
    write_sources(out, [("driver.c", GLUE), ("script.h", SCRIPT_PLAYER)])?;
    run(Command::new(find_program("cc", "gcc")?)
        .args(["-O1", "-rdynamic", "-o", "driver", "driver.c"])
        .current_dir(out))?;
    can_wait(out).map_err(|error| error.about(tree.display()))?;
    Ok(if matches!(origin, Origin::Debian(_)) {
        package.version
    } else {
        String::new()
    })
}

/// Slurm's library must come before the C library, which has an `error` too.
fn command(folder: &Path) -> Vec<OsString> {
    let [loader, driver, plugin] =
        [LOADER, "driver", "plugin.so"].map(|name| folder.join(name).into());
    vec![
        loader,
        "--library-path".into(),
        folder.into(),
        "--preload".into(),
        LIBRARY.into(),
        driver,
        plugin,
    ]
}

/// Loads the plugin, and calls nothing.
fn can_wait(folder: &Path) -> Result<bool> {
    let words = command(folder);
    let output = Command::new(&words[0])
        .args(&words[1..])
        .stdin(std::process::Stdio::null())
        .output()
        .in_file(folder)?;
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
        .trim()
        .to_owned();
    if output.status.success() {
        Ok(said == "waits")
    } else {
        Err(Error::new(format!("cannot load the plugin: {said}")))
    }
}

fn open(folder: &Path, _version: &str) -> Result<Subject<Cgroups>> {
    let is_recent = can_wait(folder)?;
    let lack = move |function: &Function| {
        (!is_recent && matches!(function, Function::WaitMoved(_)))
            .then(|| "this version cannot wait for a move".into())
    };
    Ok(slurm_defects::declare(
        driver::subject("slurm", command(folder), lack)?,
        is_recent,
    ))
}
