//! Compiles the program that loads a shim, and the shims of the built-in unwinders.

use std::fs;
use std::path::Path;
use std::process::Command;

use object::{Object, ObjectSymbol};
use understudy_sim::cpu::linux::{Headers, read_program};

use super::{HOST_FILE, SHIM_FILE, TARGETS, Target};
use crate::error::{Context, Result};
use crate::setup::{DebianSuite, Origin, Workshop, find_file, find_program, run, write_sources};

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
                let [x86_64, aarch64, _] = &TARGETS;
                self.build_from_debian(workshop, suite, x86_64, out)?;
                self.build_from_debian(workshop, suite, aarch64, out)
            }
            Origin::Path(path) => {
                let name = self.files[0].1;
                let library = find_file(path, name)
                    .ok_or(format!("there is no {name} here"))
                    .in_file(path)?;
                let target =
                    target_of(&read_program(&library).in_file(&library)?).in_file(&library)?;
                let folder = out.join(target.triple);
                copy(&library, &folder.join(name))?;
                for (_, name) in &self.files[1..] {
                    let beside = library.with_file_name(name);
                    if beside.exists() {
                        copy(&beside, &folder.join(name))?;
                    }
                }
                self.compile(target, &folder)?;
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
            let file = find_file(&unpacked.root, name)
                .ok_or(format!("it has no {name}"))
                .context(package)?;
            copy(&file, &folder.join(name))?;
            versions.push(unpacked.version);
        }
        self.compile(target, &folder)?;
        Ok(versions.swap_remove(0))
    }

    fn compile(&self, target: &Target, folder: &Path) -> Result<()> {
        write_sources(folder, [("shim.c", self.source)])?;
        link(
            target,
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
        compile_host(target, folder)
    }
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to.parent().unwrap_or(to)).in_file(to)?;
    fs::copy(from, to).map(drop).in_file(from)
}

fn target_of(library: &[u8]) -> std::result::Result<&'static Target, String> {
    let headers = Headers::parse(library)?;
    let target = TARGETS.iter().find(|target| target.arch == headers.arch);
    target
        .filter(|_| headers.is_movable)
        .ok_or("this is not a shared library".into())
}

/// Makes a subject's folder for a user's shim, which stays where it is.
pub fn around(shim: &Path, out: &Path) -> Result<()> {
    let data = read_program(shim).in_file(shim)?;
    let target = target_of(&data).in_file(shim)?;
    let file = object::File::parse(&*data).in_file(shim)?;
    let mut exports = file.dynamic_symbols().filter(ObjectSymbol::is_definition);
    if !exports.any(|symbol| symbol.name() == Ok("understudy_backtrace")) {
        return Err("it does not export `understudy_backtrace`").in_file(shim);
    }
    let folder = out.join(target.triple);
    compile_host(target, &folder)?;
    std::os::unix::fs::symlink(shim, folder.join(SHIM_FILE)).in_file(&folder)
}

fn compile_host(target: &Target, folder: &Path) -> Result<()> {
    write_sources(folder, [("host.c", HOST)])?;
    link(
        target,
        folder,
        &[
            "-shared",
            "-DSTAND_IN",
            "-Wl,-soname,libc.so.6",
            "host.c",
            "-o",
            "stand-in",
        ],
    )?;
    link(
        target,
        folder,
        &[
            "-pie",
            TABLES,
            "-Wl,--export-dynamic",
            "host.c",
            "stand-in",
            "-o",
            HOST_FILE,
        ],
    )
}

fn link(target: &Target, folder: &Path, arguments: &[&str]) -> Result<()> {
    let linker = find_program("ld.lld", "lld-19")?;
    run(Command::new(find_program("clang", "clang-19")?)
        .arg(format!("--target={}", target.triple))
        .arg(format!("--ld-path={}", linker.display()))
        .args([
            "-O2",
            "-w",
            "-fPIC",
            "-ffreestanding",
            "-nostdlibinc",
            "-nostdlib",
        ])
        .args(["-fno-stack-protector", "-Wl,-z,now"])
        .args(arguments)
        .current_dir(folder))
    .map(drop)
}
