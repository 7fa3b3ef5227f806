//! The shims in `examples/shims`, built around the libraries that they are written for.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use understudy::internal::{DebianSuite, Workshop, run};

use crate::compilers;

/// A shim, and the folder that has its libraries.
pub struct Shim {
    pub path: PathBuf,
    pub sysroot: String,
}

impl Shim {
    pub fn subject(&self) -> String {
        format!("shim:{},sysroot={}", self.path.display(), self.sysroot)
    }
}

/// The folder in which some of Debian's packages for cross compilers have their libraries.
pub fn sysroot(triple: &str, packages: &[&str]) -> String {
    let workshop = Workshop::enter(None).unwrap();
    let unpacked = workshop.debian_packages(DebianSuite::Trixie, packages);
    let root = unpacked.unwrap().root.join("usr").join(triple);
    root.display().to_string()
}

fn example(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("examples/shims")
        .join(name)
}

/// The crate dobby-api has Dobby's static library for each CPU.
fn dobby(compiler: &str, cpu: &str, libstdcxx: &str) -> PathBuf {
    let workshop = Workshop::enter(None).unwrap();
    let source = workshop.crate_source("dobby-api", "1.0.1").unwrap();
    let shim = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("dobby-{cpu}.so"));
    let mut link = Command::new(compiler);
    link.args(["-shared", "-fPIC"])
        .arg(example("dobby.c"))
        .arg(source.join(format!("prebuilt/linux/{cpu}/libdobby.a")))
        .args([libstdcxx, "-o"])
        .arg(&shim);
    run(&mut link).unwrap();
    shim
}

pub fn dobby_for_x86_64() -> Shim {
    Shim {
        path: dobby(compilers::X86_64, "x86_64", "-lstdc++"),
        sysroot: "/".into(),
    }
}

pub fn dobby_for_arm() -> Shim {
    let packages = [
        "libc6-armhf-cross",
        "libgcc-s1-armhf-cross",
        "libstdc++6-armhf-cross",
    ];
    let sysroot = sysroot("arm-linux-gnueabihf", &packages);
    let libstdcxx = format!("{sysroot}/lib/libstdc++.so.6");
    Shim {
        path: dobby(compilers::ARM, "arm", &libstdcxx),
        sysroot,
    }
}

/// That of a crate, for this machine.
pub fn of_crate(package: &str, version: &str) -> Shim {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("shim-{package}"));
    let manifest = format!(
        "[workspace]\n[package]\nname = \"shim\"\nedition = \"2024\"\n[lib]\ncrate-type = [\"cdylib\"]\npath = {:?}\n\
         [dependencies]\n{package} = \"={version}\"\n",
        example(&format!("{}.rs", package.replace('-', "_")))
    );
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("Cargo.toml"), manifest).unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--release", "--target-dir", "target"]);
    run(cargo.current_dir(&folder)).unwrap();
    Shim {
        path: folder.join("target/release/libshim.so"),
        sysroot: "/".into(),
    }
}
