//! Builds the shims of the built-in unwinders, and takes in a user's.

use std::path::Path;

use understudy_model::cpu::Cpu;
use understudy_sim::cpu::linux::{Headers, read_program};

use crate::error::{Context, Result};
use crate::frames::Frames;
use crate::setup::shim::{SHIM_FILE, Target, copy_into, require_export};
use crate::setup::{Catalogue, DebianSuite, Origin, Workshop, find_file, write_sources};

const HOST: &str = include_str!("../../../../../adapters/shim/host.c");
const UNWIND: &str = include_str!("../../../../../adapters/shim/unwind.c");
const LIBUNWIND: &str = include_str!("../../../../../adapters/shim/libunwind.c");
pub const SOURCES: &[&str] = &[HOST, UNWIND, LIBUNWIND];

/// An unwinder must get out of the shim and the handler.
const TABLES: &str = "-fasynchronous-unwind-tables";

/// A built-in unwinder.
pub struct Library {
    /// Its shim.
    pub source: &'static str,
    /// Debian's package and its file there, and then the same for each library that it needs beside the C library.
    pub files: &'static [(&'static str, &'static str)],
}

impl Library {
    pub const UNWIND: &str = UNWIND;
    pub const LIBUNWIND: &str = LIBUNWIND;

    /// Returns the upstream version, if it is known.
    pub fn build(&self, workshop: &Workshop, origin: Origin, out: &Path) -> Result<String> {
        match origin {
            Origin::Debian(suite) => {
                // ARM's unwinders read `.ARM.exidx`, which promises nothing between calls.
                self.build_from_debian(workshop, suite, &Target::of(Cpu::X86_64), out)?;
                self.build_from_debian(workshop, suite, &Target::of(Cpu::Aarch64), out)
            }
            Origin::Path(path) => {
                let name = self.files[0].1;
                let library = find_file(path, name)
                    .ok_or(format!("there is no {name} here"))
                    .in_file(path)?;
                let target =
                    target_of(&read_program(&library).in_file(&library)?).in_file(&library)?;
                let folder = out.join(target.triple);
                copy_into(&folder, &library, name)?;
                for (_, name) in &self.files[1..] {
                    let beside = library.with_file_name(name);
                    if beside.exists() {
                        copy_into(&folder, &beside, name)?;
                    }
                }
                self.compile(&target, &folder)?;
                Ok(String::new())
            }
        }
    }

    fn build_from_debian(
        &self,
        workshop: &Workshop,
        suite: DebianSuite,
        target: &Target,
        out: &Path,
    ) -> Result<String> {
        let folder = out.join(target.triple);
        let mut versions = Vec::new();
        for (package, name) in self
            .files
            .iter()
            .chain(&[("libc6", "libc.so.6"), ("libc6", target.loader)])
        {
            let unpacked =
                workshop.debian_packages(suite, &[&format!("{package}:{}", target.debian)])?;
            copy_into(&folder, &unpacked.root, name).context(package)?;
            versions.push(unpacked.version);
        }
        self.compile(target, &folder)?;
        Ok(versions.swap_remove(0))
    }

    fn compile(&self, target: &Target, folder: &Path) -> Result<()> {
        write_sources(folder, [("shim.c", self.source)])?;
        target.link(
            folder,
            &[
                "-shared",
                TABLES,
                "shim.c",
                self.files[0].1,
                "-o",
                SHIM_FILE,
            ],
        )?;
        target.compile_host(HOST, folder)
    }
}

fn target_of(library: &[u8]) -> std::result::Result<Target, String> {
    Target::of_library(&Headers::parse(library)?)
}

/// Makes a subject's folder for a user's shim.
pub fn around(shim: &Path, out: &Path) -> Result<()> {
    let data = read_program(shim).in_file(shim)?;
    let target = target_of(&data).in_file(shim)?;
    require_export(&data, Frames::SHIM_EXPORT).in_file(shim)?;
    target.adopt(shim, HOST, out)
}
