//! A hash of all that a stopped process can still act on: its registers, its memory, and what the kernel keeps for it.

use std::fs::File;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use procfs::process::{MMPermissions, MMapPath, MemoryPageFlags};
use twox_hash::XxHash64;

use super::arch::{RED_ZONE_LEN, Registers, VectorRegisters};
use super::tracer::Tracer;
use super::{Memory, Pid, page_len};

/// To read more takes longer than the runs that it could save.
const WRITTEN_LEN_MAX: u64 = 2 << 20;
const WRITABLE_LEN_MAX: u64 = 64 << 20;

/// The stretches of a mapping that are neither a file's own pages nor untouched.
fn written_parts(pagemap: &File, addresses: Range<u64>) -> Option<Vec<Range<u64>>> {
    let pages = (addresses.end - addresses.start) / page_len();
    let mut entries = vec![0; pages as usize * 8];
    pagemap
        .read_exact_at(&mut entries, addresses.start / page_len() * 8)
        .ok()?;
    let mut parts: Vec<Range<u64>> = Vec::new();
    for (entry, page) in entries
        .as_chunks()
        .0
        .iter()
        .zip(addresses.step_by(page_len() as usize))
    {
        let flags = MemoryPageFlags::from_bits_retain(u64::from_ne_bytes(*entry));
        if !flags.intersects(MemoryPageFlags::PRESENT | MemoryPageFlags::SWAP)
            || flags.contains(MemoryPageFlags::FILE)
        {
            continue;
        }
        match parts.last_mut() {
            Some(last) if last.end == page => last.end += page_len(),
            _ => parts.push(page..page + page_len()),
        }
    }
    Some(parts)
}

fn hash_memory(
    tracer: &Tracer,
    process: Pid,
    stack_pointer: u64,
    hasher: &mut XxHash64,
) -> Option<()> {
    let pagemap = tracer
        .proc_fs
        .opened(File::open(tracer.proc_fs.path(process, "pagemap")))?;
    let zeros = vec![0; page_len() as usize];
    let mut writable_len = 0;
    let mut written_len = 0;
    for map in tracer.proc_fs.maps(process)? {
        let (start, end) = map.address;
        // What lies below the stack pointer is left over from calls that have returned.
        if map.pathname == MMapPath::Stack && (start..end).contains(&stack_pointer) {
            let live = start.max(stack_pointer - RED_ZONE_LEN);
            written_len += end - live;
            if written_len > WRITTEN_LEN_MAX {
                return None;
            }
            hasher.write(
                &tracer
                    .tracee(process)
                    .read(live, (end - live) as usize)
                    .ok()?,
            );
            continue;
        }
        (start, end, map.perms.bits(), map.offset, map.inode).hash(hasher);
        if !map.perms.contains(MMPermissions::WRITE) {
            continue;
        }
        writable_len += end - start;
        if map.perms.contains(MMPermissions::SHARED) || writable_len > WRITABLE_LEN_MAX {
            return None;
        }
        for part in written_parts(&pagemap, start..end)? {
            written_len += part.end - part.start;
            if written_len > WRITTEN_LEN_MAX {
                return None;
            }
            let bytes: Vec<u8> = tracer
                .tracee(process)
                .read(part.start, (part.end - part.start) as usize)
                .ok()?;
            for (page, address) in bytes
                .chunks(page_len() as usize)
                .zip(part.step_by(page_len() as usize))
            {
                let is_as_if_untouched = map.inode == 0 && page == zeros;
                if !is_as_if_untouched {
                    hasher.write_u64(address);
                    hasher.write(page);
                }
            }
        }
    }
    Some(())
}

/// For a process with one thread. It leaves out the descriptors. `None` if it is large, or shares memory.
pub fn digest(tracer: &Tracer, process: Pid) -> Option<u64> {
    let mut hasher = XxHash64::default();
    let tracee = tracer.tracee(process);
    let registers = Registers::of(tracee).ok()?;
    hash_memory(tracer, process, registers.stack_pointer(), &mut hasher)?;
    (registers, VectorRegisters::of(tracee).ok()?).hash(&mut hasher);
    let status = tracer.proc_fs.status(process)?;
    (
        status.sigpnd,
        status.shdpnd,
        status.sigblk,
        status.sigign,
        status.sigcgt,
    )
        .hash(&mut hasher);
    (
        status.umask,
        status.nspgid.and_then(|groups| groups.last().copied()),
    )
        .hash(&mut hasher);
    std::fs::read_link(tracer.proc_fs.path(process, "cwd"))
        .ok()?
        .hash(&mut hasher);
    Some(hasher.finish())
}
