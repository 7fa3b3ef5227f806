//! A user's own library of cgroup helpers, which is held to the contract that Slurm's are.

use std::fs;
use std::path::Path;
use std::process::Command;

use object::Object;
use understudy_model::cgroup::contract::Function;

use super::driver::{self, SCRIPT_PLAYER};
use crate::cgroup::Cgroups;
use crate::engine::Subject;
use crate::error::{Context, Error, Result};
use crate::setup::{Builtin, Origin, Recipe, Workshop, find_program, run, write_sources};

const NAME: &str = "library";
const GLUE: &str = include_str!("../../../../adapters/cgroup-library/driver.c");
const OWN_BUILD: &str = "a shared library with `understudy_cgroup_*` functions";
const PREFIX: &str = "understudy_cgroup_";
/// A link to the library, which stays beside whatever it needs.
const LINK: &str = "library.so";

pub const BUILTIN: Builtin<Cgroups> = Builtin {
    name: NAME,
    releases: &[],
    recipe: Some(Recipe {
        own_build: OWN_BUILD,
        glue: &[GLUE, SCRIPT_PLAYER],
        source_extensions: &[],
        build,
        open,
    }),
};

/// The functions that it exports, as scripts name them. It is not loaded, since that could reach the real cgroups.
fn functions_of(library: &Path) -> Result<Vec<String>> {
    let bytes = fs::read(library).in_file(library)?;
    let file = object::File::parse(&*bytes)
        .context(format_args!("this is not {OWN_BUILD}"))
        .in_file(library)?;
    let mut functions = Vec::new();
    for export in file.exports().in_file(library)? {
        let symbol = String::from_utf8_lossy(export.name());
        let Some(name) = symbol.strip_prefix(PREFIX) else {
            continue;
        };
        let name = name.replace('_', "-");
        if !super::generate::functions()
            .iter()
            .any(|function| function.name() == name)
        {
            return Err(
                Error::new(format!("the contract has no function `{symbol}`"))
                    .about(library.display()),
            );
        }
        functions.push(name);
    }
    if functions.is_empty() {
        return Err(Error::new(format!("this is not {OWN_BUILD}")).about(library.display()));
    }
    Ok(functions)
}

fn build(_: &Workshop, origin: Origin, out: &Path) -> Result<String> {
    let library = origin.path(NAME)?;
    functions_of(library)?;
    std::os::unix::fs::symlink(library, out.join(LINK)).in_file(out)?;
    write_sources(out, [("driver.c", GLUE), ("script.h", SCRIPT_PLAYER)])?;
    run(Command::new(find_program("cc", "gcc")?)
        .args(["-O1", "-o", "driver", "driver.c", "-ldl"])
        .current_dir(out))?;
    Ok(String::new())
}

fn open(folder: &Path, _version: &str) -> Result<Subject<Cgroups>> {
    let library = fs::read_link(folder.join(LINK)).in_file(folder)?;
    let functions = functions_of(&library)?;
    let lack = move |function: &Function| {
        let is_there = functions.iter().any(|name| name == function.name());
        (!is_there).then(|| format!("it has no `{PREFIX}{}`", function.name().replace('-', "_")))
    };
    driver::subject(
        NAME,
        vec![folder.join("driver").into(), library.into()],
        lack,
    )
}
