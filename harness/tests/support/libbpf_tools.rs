//! The BPF objects inside Debian 13's libbpf-tools.

use std::fs;
use std::path::{Path, PathBuf};

use understudy::internal::{DebianSuite, Workshop};

/// The start of an ELF header, up to and with the machine: a little-endian object for BPF.
const HEADER: &[u8] = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0\x01\0\xf7\0";

/// Each tool's skeleton embeds its object.
fn embedded_object(tool: &[u8]) -> Option<&[u8]> {
    let object = &tool[memchr::memmem::find(tool, HEADER)?..];
    let table = u64::from_le_bytes(*object[40..].first_chunk()?) as usize;
    let sections = usize::from(u16::from_le_bytes(*object[60..].first_chunk()?));
    object.get(..table + 64 * sections)
}

/// Writes each as `NAME.bpf.o`, and returns them in order.
pub fn extract(folder: &Path) -> Vec<PathBuf> {
    let workshop = Workshop::enter(None).unwrap();
    let package = workshop
        .debian_packages(DebianSuite::Trixie, &["libbpf-tools"])
        .unwrap();
    let mut objects = Vec::new();
    for entry in walkdir::WalkDir::new(package.root.join("usr")).sort_by_file_name() {
        let entry = entry.unwrap();
        if entry.file_type().is_file()
            && let Some(object) = embedded_object(&fs::read(entry.path()).unwrap())
        {
            let name = entry
                .file_name()
                .to_str()
                .unwrap()
                .trim_end_matches("-libbpf");
            objects.push(folder.join(format!("{name}.bpf.o")));
            fs::write(&objects[objects.len() - 1], object).unwrap();
        }
    }
    objects
}
