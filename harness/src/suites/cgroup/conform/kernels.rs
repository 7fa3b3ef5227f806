//! Debian's kernels, and the agent that runs on them, in the cache.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use understudy_model::cgroup::Kernel;

use super::freestanding;
use crate::error::{Context, Error, Result};
use crate::setup::{
    DebianSuite, Equipment, Stamp, Workshop, cache_folder, fetches_on_demand, find_program, run,
};

const AGENT: &str = include_str!("../../../../adapters/linux/agent.c");
const IF_GONE: &str = "if it has left the mirror, name an archive that has it with `setup --mirror`; \
    only `cgroup conform` needs the real kernel";

/// All that a guest boots from.
pub struct Image {
    pub release: String,
    pub qemu: PathBuf,
    pub kernel: PathBuf,
    pub agent: Vec<u8>,
    /// The module that provides disks.
    pub disks: Vec<u8>,
}

fn spec(kernel: Kernel) -> String {
    format!("linux@{kernel}")
}

fn suite(kernel: Kernel) -> DebianSuite {
    match kernel {
        Kernel::V5_10 => DebianSuite::Bullseye,
        Kernel::V6_1 => DebianSuite::BookwormSecurity,
        Kernel::V6_12 => DebianSuite::Trixie,
        _ => DebianSuite::TrixieBackports,
    }
}

fn folder(kernel: Kernel) -> PathBuf {
    let sources = freestanding::digest_of(AGENT);
    cache_folder()
        .join("guests")
        .join(format!("linux-{kernel}-{sources:016x}"))
}

pub fn equipment() -> Vec<Equipment> {
    let one = |kernel: Kernel| Equipment {
        spec: spec(kernel),
        purpose: "for `cgroup conform`",
        is_ready: Stamp::read(&folder(kernel)).is_some(),
        is_optional: kernel != Kernel::default(),
        suite: suite(kernel),
        set_up: Box::new(move |mirror| {
            set_up(kernel, mirror).map(|release| format!("linux {release}"))
        }),
    };
    Kernel::ALL.iter().copied().map(one).collect()
}

pub fn set_up(kernel: Kernel, mirror: Option<&str>) -> Result<String> {
    let workshop = Workshop::enter(mirror)?;
    let produce = || workshop.produce(&folder(kernel), 0, |out| build(&workshop, kernel, out));
    Stamp::read(&folder(kernel))
        .map_or_else(produce, Ok)
        .map(|stamp| stamp.version)
}

fn build(workshop: &Workshop, kernel: Kernel, out: &Path) -> Result<String> {
    freestanding::build("agent", AGENT, out)?;
    let patterns = ["*/vmlinuz*", "*/drivers/block/loop.ko*"];
    let release = workshop
        .debian_kernel(suite(kernel), &kernel.to_string(), &patterns, out)
        .map_err(|error| Error::not_ready(format!("{error}\n{IF_GONE}")))?;
    for entry in fs::read_dir(out).in_file(out)?.flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(b"vmlinuz") {
            fs::rename(entry.path(), out.join("kernel")).in_file(out)?;
        }
    }
    // Under emulation, a kernel takes longer to undo xz than to boot.
    let image = fs::read(out.join("kernel")).in_file(out)?;
    if let Some(payload) = payload(&image).filter(|payload| payload.starts_with(b"\xfd7zXZ")) {
        fs::write(out.join("kernel.xz"), payload).in_file(out)?;
    }
    for name in ["kernel.xz", "loop.ko.xz"]
        .into_iter()
        .filter(|name| out.join(name).exists())
    {
        run(Command::new("xz")
            .args(["-d", "--force", "--single-stream", name])
            .current_dir(out))?;
    }
    Ok(release)
}

/// The compressed ELF file in a bzImage, by `Documentation/arch/x86/boot.rst`.
fn payload(image: &[u8]) -> Option<&[u8]> {
    let setup_len = (usize::from(*image.get(0x1f1)?) + 1) * 512;
    image.get(setup_len + u32::from_le_bytes(*image.get(0x248..)?.first_chunk()?) as usize..)
}

pub fn open(kernel: Kernel) -> Result<Image> {
    let folder = folder(kernel);
    if fetches_on_demand() && Stamp::read(&folder).is_none() {
        set_up(kernel, None)?;
    }
    let missing = || {
        Error::not_ready(format!(
            "the kernel is not set up; run `understudy setup {}`",
            spec(kernel)
        ))
    };
    let read = |name: &str| fs::read(folder.join(name)).in_file(&folder.join(name));
    Ok(Image {
        release: Stamp::read(&folder).ok_or_else(missing)?.version,
        qemu: find_program("qemu-system-x86_64", "qemu-system-x86")?,
        kernel: folder.join("kernel"),
        agent: read("agent")?,
        disks: read("loop.ko")?,
    })
}
