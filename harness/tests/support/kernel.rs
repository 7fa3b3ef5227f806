//! Debian's 6.1 kernel and its modules.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use understudy::internal::{DebianSuite, Workshop, run};

fn files(root: &Path) -> impl Iterator<Item = PathBuf> {
    walkdir::WalkDir::new(root)
        .sort_by_file_name()
        .into_iter()
        .map(|entry| entry.unwrap().into_path())
}

/// Unpacks `vmlinux` into a folder, and returns it with the modules.
pub fn fetch(folder: &Path) -> (PathBuf, Vec<PathBuf>) {
    let workshop = Workshop::enter(None).unwrap();
    let image = workshop
        .debian_dependencies(DebianSuite::Bookworm, "linux-image-amd64")
        .unwrap()
        .remove(0);
    let root = workshop
        .debian_packages(DebianSuite::Bookworm, &[&image])
        .unwrap()
        .root;
    let vmlinuz = files(&root.join("boot"))
        .find(|path| path.to_string_lossy().contains("/vmlinuz-"))
        .unwrap();

    // The x86 boot protocol gives the compressed kernel's place after the set-up sectors.
    let bytes = fs::read(vmlinuz).unwrap();
    let payload = (usize::from(bytes[0x1f1]) + 1) * 512
        + u32::from_le_bytes(bytes[0x248..0x24c].try_into().unwrap()) as usize;
    fs::write(folder.join("vmlinux.xz"), &bytes[payload..]).unwrap();
    run(Command::new("xz")
        .args(["--decompress", "--single-stream", "vmlinux.xz"])
        .current_dir(folder))
    .unwrap();
    (
        folder.join("vmlinux"),
        files(&root)
            .filter(|path| path.extension().is_some_and(|ending| ending == "ko"))
            .collect(),
    )
}
