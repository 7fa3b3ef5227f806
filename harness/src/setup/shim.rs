//! What the suites' shims have in common: the program that loads one, and the search for its C library.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use object::{Object, ObjectSymbol};
use understudy_model::cpu::Cpu;
use understudy_sim::cpu::linux::{Headers, Launch};

use super::selection::SYSROOT_LINK;
use super::{find_file, find_program, run, write_sources};
use crate::error::{Context, Error, Result};

/// In a subject's folder for one CPU: the shim or a link to it, and the program that loads it.
pub const SHIM_FILE: &str = "shim.so";
const HOST_FILE: &str = "host";
/// Instructions after which a shim is taken to hang while it is loaded.
const START_BUDGET: u64 = 500_000_000;

/// A CPU, as toolchains and Debian name it.
#[derive(Clone, Copy)]
pub struct Target {
    pub cpu: Cpu,
    pub triple: &'static str,
    pub debian: &'static str,
    pub loader: &'static str,
}

impl Target {
    pub fn of(cpu: Cpu) -> Self {
        let [triple, debian, loader] = match cpu {
            Cpu::I386 => ["i686-linux-gnu", "i386", "ld-linux.so.2"],
            Cpu::X86_64 => ["x86_64-linux-gnu", "amd64", "ld-linux-x86-64.so.2"],
            Cpu::Aarch64 => ["aarch64-linux-gnu", "arm64", "ld-linux-aarch64.so.1"],
            Cpu::Arm => ["arm-linux-gnueabihf", "armhf", "ld-linux-armhf.so.3"],
            Cpu::Ppc32 => ["powerpc-linux-gnu", "powerpc", "ld.so.1"],
            Cpu::Ppc64 => ["powerpc64-linux-gnu", "ppc64", "ld64.so.1"],
            Cpu::Ppc64Le => ["powerpc64le-linux-gnu", "ppc64el", "ld64.so.2"],
            Cpu::Riscv64 => [
                "riscv64-linux-gnu",
                "riscv64",
                "ld-linux-riscv64-lp64d.so.1",
            ],
        };
        Self {
            cpu,
            triple,
            debian,
            loader,
        }
    }

    /// That of a shared library.
    pub fn of_library(headers: &Headers) -> std::result::Result<Self, String> {
        if !headers.is_movable {
            return Err("this is not a shared library".into());
        }
        Ok(Self::of(headers.cpu))
    }

    fn is_host(&self) -> bool {
        self.triple.split('-').next() == Some(std::env::consts::ARCH)
    }

    fn clang(&self) -> Result<Command> {
        // lld does not link ELFv1.
        let linker = match self.cpu {
            Cpu::Ppc64 => find_program("powerpc64-linux-gnu-ld", "binutils-powerpc64-linux-gnu")?,
            _ => find_program("ld.lld", "lld-19")?,
        };
        let mut clang = Command::new(find_program("clang", "clang-19")?);
        clang
            .arg(format!("--target={}", self.triple))
            .arg(format!("--ld-path={}", linker.display()))
            .arg("-nostdlibinc");
        if self.cpu == Cpu::Ppc32 {
            clang.arg("-msecure-plt");
        }
        Ok(clang)
    }

    /// Runs a C compiler in a folder, with no C library of its own. The host's own will do for the host's CPU.
    pub fn link(&self, folder: &Path, arguments: &[&str]) -> Result<()> {
        let mut compiler = match self.clang() {
            Err(_) if self.is_host() => Command::new(find_program("cc", "gcc")?),
            clang => clang?,
        };
        compiler
            .args(["-O2", "-w", "-fPIC", "-ffreestanding", "-nostdlib"])
            .args(["-fno-stack-protector", "-Wl,-z,now"]);
        run(compiler.args(arguments).current_dir(folder))?;
        Ok(())
    }

    /// Compiles the program that loads a shim. With `STAND_IN` defined, its source is the C library to link against.
    pub fn compile_host(&self, source: &str, folder: &Path) -> Result<()> {
        write_sources(folder, [("host.c", source)])?;
        let stand_in = ["-shared", "-DSTAND_IN", "-Wl,-soname,libc.so.6"];
        self.link(
            folder,
            &[&stand_in[..], &["host.c", "-o", "stand-in"]].concat(),
        )?;
        // An unwinder must get out of the shim and the host.
        let program = [
            "-pie",
            "-fasynchronous-unwind-tables",
            "-Wl,--export-dynamic",
        ];
        self.link(
            folder,
            &[&program[..], &["host.c", "stand-in", "-o", HOST_FILE]].concat(),
        )
    }

    /// Makes a subject's folder for a user's shim, which stays where it is.
    pub fn adopt(&self, shim: &Path, host_source: &str, out: &Path) -> Result<()> {
        let folder = out.join(self.triple);
        self.compile_host(host_source, &folder)?;
        std::os::unix::fs::symlink(shim, folder.join(SHIM_FILE)).in_file(&folder)
    }

    /// Where a system's libraries are, from its root.
    fn library_folders(&self) -> Vec<String> {
        let multiarch = self.triple.replace("i686", "i386");
        let by_width = if self.cpu.word_size() == 8 {
            "lib64"
        } else {
            "lib32"
        };
        vec![
            format!("usr/lib/{multiarch}"),
            format!("lib/{multiarch}"),
            format!("usr/{}/lib", self.triple),
            format!("usr/{by_width}"),
            by_width.into(),
            "usr/lib".into(),
            "lib".into(),
            String::new(),
        ]
    }
}

/// Where no suite is named, any may be the first to look at a shim.
const EXPORTS: &str =
    "a hooking library's shim exports `understudy_hook`, and an unwinder's `understudy_backtrace`";

/// Fails unless a library exports this function.
pub fn require_export(library: &[u8], name: &str) -> std::result::Result<(), String> {
    let file = object::File::parse(library).map_err(|error| error.to_string())?;
    let names = || {
        let exports = file.dynamic_symbols().filter(ObjectSymbol::is_definition);
        exports.filter_map(|symbol| symbol.name().ok())
    };
    if names().any(|export| export == name) {
        Ok(())
    } else if names().any(|export| export.starts_with("_Z") && export.contains(name)) {
        Err(format!(
            "it does not export `{name}`, only a C++ function of that name; declare it `extern \"C\"`"
        ))
    } else if names().any(|export| export.starts_with("understudy_")) {
        Err(format!("it does not export `{name}`"))
    } else {
        Err(format!("it does not export `{name}`; {EXPORTS}"))
    }
}

/// Copies the file of this name that is under `root` into a folder.
pub fn copy_into(folder: &Path, root: &Path, name: &str) -> Result<()> {
    let from = find_file(root, name)
        .ok_or(format!("there is no {name} here"))
        .in_file(root)?;
    fs::create_dir_all(folder).in_file(folder)?;
    fs::copy(&from, folder.join(name)).in_file(&from)?;
    Ok(())
}

/// What runs for one CPU.
#[derive(Clone)]
pub struct Files {
    pub shim: PathBuf,
    host: PathBuf,
    loader: PathBuf,
    sysroot: Option<PathBuf>,
    /// As `LD_LIBRARY_PATH` has them.
    library_folders: String,
}

impl Files {
    /// Those of each CPU that a subject's folder has.
    pub fn find_all(folder: &Path) -> Result<Vec<(Cpu, Self)>> {
        let sysroot = fs::canonicalize(folder.join(SYSROOT_LINK)).ok();
        let mut all = Vec::new();
        for target in Cpu::ALL.map(Target::of) {
            let folder = folder.join(target.triple);
            if folder.exists() {
                all.push((target.cpu, Self::find(&folder, &target, sysroot.clone())?));
            }
        }
        Ok(all)
    }

    /// Libraries, and the loader too, are looked for beside the shim, in `LD_LIBRARY_PATH`, and then in the sysroot or
    /// on the machine.
    fn find(folder: &Path, target: &Target, sysroot: Option<PathBuf>) -> Result<Self> {
        let link = folder.join(SHIM_FILE);
        let shim = fs::canonicalize(&link).in_file(&link)?;
        let mut folders = Vec::from_iter(shim.parent().map(Path::to_owned));
        let chosen = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        folders.extend(std::env::split_paths(&chosen).filter_map(|one| one.canonicalize().ok()));
        let root = sysroot.as_deref().unwrap_or("/".as_ref());
        folders.extend(target.library_folders().iter().map(|one| root.join(one)));
        folders.retain(|one| one.is_dir());
        // A link to the loader may be absolute, and would lead out of a sysroot.
        let is_usable = |loader: &PathBuf| {
            let is_in_sysroot = sysroot
                .as_ref()
                .is_some_and(|root| loader.starts_with(root));
            loader
                .canonicalize()
                .is_ok_and(|real| !is_in_sysroot || real.starts_with(root))
        };
        let mut loaders = folders.iter().map(|one| one.join(target.loader));
        let loader = loaders.find(is_usable).ok_or_else(|| {
            Error::not_ready(match &sysroot {
                Some(root) => format!("the sysroot {} has no {}, which is glibc's loader for {}", root.display(), target.loader, target.cpu),
                None => format!(
                    "{} is missing; give --sysroot the folder that holds the libraries for {}, or on Debian install libc6-{}-cross",
                    target.loader, target.cpu, target.debian
                ),
            })
        })?;
        let folders = Vec::from_iter(folders.iter().map(|one| one.to_string_lossy()));
        Ok(Self {
            host: folder.join(HOST_FILE),
            loader,
            library_folders: folders.join(":"),
            sysroot,
            shim,
        })
    }

    /// How to start the host.
    pub fn launch(&self) -> Launch {
        let mut environment = vec![
            format!("UNDERSTUDY_SHIM={}", self.shim.display()),
            format!("LD_LIBRARY_PATH={}", self.library_folders),
            "LD_BIND_NOW=1".into(),
        ];
        // Before glibc 2.34, `dlopen` is in there.
        let libdl = self.loader.with_file_name("libdl.so.2");
        if libdl.exists() {
            environment.push("LD_PRELOAD=libdl.so.2".into());
        }
        Launch {
            program: self.loader.clone(),
            arguments: vec![self.host.to_string_lossy().into()],
            environment,
            sysroot: self.sysroot.clone(),
            folder: "/".into(),
            budget: START_BUDGET,
        }
    }
}
