//! The cache, and the programs that building a subject needs.

use super::{Item, Status};
use crate::error::{Context, Result};
use crate::setup::{cache_folder, find_program, require_mirror};

struct Tool {
    name: &'static str,
    /// Each program, with its Debian package.
    programs: &'static [[&'static str; 2]],
    needed_by: &'static str,
}

const TOOLS: [Tool; 4] = [
    Tool {
        name: "cc",
        programs: &[["cc", "gcc"]],
        needed_by: "libbpf, libdw, slurm, and a shim for this host's CPU",
    },
    Tool {
        name: "clang",
        programs: &[["clang", "clang"], ["ld.lld", "lld"]],
        needed_by: "a shim for another CPU, openmpi, ucx, the unwinders and `cgroup conform`",
    },
    Tool {
        name: "cargo",
        programs: &[["cargo", "cargo"]],
        needed_by: "libbpf@1.8, retour, and your own build of a Rust subject",
    },
    Tool {
        name: "qemu",
        programs: &[["qemu-system-x86_64", "qemu-system-x86"]],
        needed_by: "`cgroup conform`",
    },
];

pub fn examine() -> Vec<Item> {
    let mut items = vec![cache()];
    items.extend(TOOLS.iter().map(Tool::examine));
    items.push(debian());
    items
}

impl Tool {
    fn examine(&self) -> Item {
        let mut packages = Vec::new();
        for [program, package] in self.programs {
            if find_program(program, package).is_err() {
                packages.push(*package);
            }
        }
        if packages.is_empty() {
            return Item::new(self.name, Status::Ok, format!("for {}", self.needed_by));
        }
        Item::new(
            self.name,
            Status::Missing,
            format!("needed only by {}", self.needed_by),
        )
        .with_remedy(format!(
            "on Debian or Ubuntu, run `sudo apt install {}`",
            packages.join(" ")
        ))
    }
}

fn try_to_write_cache() -> Result<()> {
    let cache = cache_folder();
    // Asking must not make the folder.
    let nearest = cache.ancestors().find(|folder| folder.exists());
    tempfile::tempfile_in(nearest.unwrap_or(&cache)).in_file(&cache)?;
    Ok(())
}

fn cache() -> Item {
    const NAME: &str = "cache";
    match try_to_write_cache() {
        Ok(()) => Item::new(NAME, Status::Ok, cache_folder().display()),
        Err(error) => Item::new(
            NAME,
            Status::Limited,
            format!("no subject or shim can be built: {error}"),
        )
        .with_remedy("set UNDERSTUDY_CACHE to a folder that you can write"),
    }
}

fn debian() -> Item {
    const NAME: &str = "debian";
    const NEEDED_BY: &str = "the subjects and kernels that come from Debian";
    match require_mirror() {
        Ok(()) => Item::new(
            NAME,
            Status::Ok,
            format!("a mirror is named, for {NEEDED_BY}"),
        ),
        Err(error) => Item::new(NAME, Status::Missing, format!("needed only by {NEEDED_BY}"))
            .with_remedy(error),
    }
}
