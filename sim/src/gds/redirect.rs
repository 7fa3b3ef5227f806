//! Makes a copy of CUDA's runtime or of cuFile that a program has brought along lead to the stand-ins.
//!
//! Such a copy is linked statically, or loaded by its path. Each of its public functions gets a jump at its start, when
//! its code is mapped and before any of it has run.

use std::collections::HashMap;
use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::SystemTime;

use object::elf::{FileHeader64, PT_LOAD, SHT_DYNSYM, SHT_SYMTAB, STT_FUNC};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{LittleEndian, ReadCache, ReadRef, StringTable};
use procfs::process::{MMPermissions, MMapPath, MemoryMap};

use super::kit::LIBRARIES;
use crate::process::arch::{has_room_for_jump, jump_to};
use crate::process::{Call, Handled, Verdict};

// Indices into `LIBRARIES`.
const CUFILE: usize = 0;
const RUNTIME_13: usize = 1;
const RUNTIME_12: usize = 2;

/// A wrapper or a mock defines some functions, and only the real thing has all of these.
const OF_RUNTIME: [&str; 3] = [
    "cudaGetExportTable",
    "__cudaRegisterFatBinary",
    "cudaMalloc",
];
const OF_CUFILE: [&str; 4] = [
    "cuFileDriverOpen",
    "cuFileRead",
    "cuFileUseCount",
    "cuFileCopyGpu",
];
/// CUDA 13 has it without the suffix.
const OF_RUNTIME_12: &str = "cudaGetDeviceProperties_v2";

/// The offset in its file of each function that has one of NVIDIA's names.
type Functions = HashMap<String, u64>;

/// A jump from an offset in a file, to one in a stand-in.
struct Jump {
    from: u64,
    library: usize,
    to: u64,
}

/// Those for whose address and size `is_wanted` holds.
fn functions<'a>(
    data: impl ReadRef<'a>,
    is_wanted: fn(u64, u64) -> bool,
) -> object::Result<Functions> {
    let header = FileHeader64::<LittleEndian>::parse(data)?;
    let segments = header.program_headers(LittleEndian, data)?;
    let file_offset = |address: u64| {
        segments.iter().find_map(|segment| {
            let offset = address.checked_sub(segment.p_vaddr(LittleEndian))?;
            let is_inside =
                segment.p_type(LittleEndian) == PT_LOAD && offset < segment.p_filesz(LittleEndian);
            if is_inside {
                Some(segment.p_offset(LittleEndian) + offset)
            } else {
                None
            }
        })
    };
    let sections = header.sections(LittleEndian, data)?;
    let mut found = Functions::new();
    for kind in [SHT_DYNSYM, SHT_SYMTAB] {
        let symbols = sections.symbols(LittleEndian, data, kind)?;
        if symbols.is_empty() {
            continue;
        }
        // In one piece, since a large library has a hundred thousand names.
        let names = sections
            .section(symbols.string_section())?
            .data(LittleEndian, data)?;
        let names = StringTable::new(names, 0, names.len() as u64);
        for symbol in symbols
            .iter()
            .filter(|one| one.st_type() == STT_FUNC && !one.is_undefined(LittleEndian))
        {
            let name = symbol.name(LittleEndian, names)?;
            let address = symbol.st_value(LittleEndian);
            if (name.starts_with(b"cu") || name.starts_with(b"__cuda"))
                && is_wanted(address, symbol.st_size(LittleEndian))
                && let Some(offset) = file_offset(address)
            {
                found.insert(String::from_utf8_lossy(name).into(), offset);
            }
        }
    }
    Ok(found)
}

fn jumps_in(path: &Path) -> Vec<Jump> {
    static STAND_INS: LazyLock<[Functions; 4]> = LazyLock::new(|| {
        LIBRARIES.map(|(.., bytes)| functions(bytes, |_, _| true).expect("the build has made it"))
    });
    // What is no ELF file has no such copy.
    let own = File::open(path)
        .ok()
        .and_then(|file| functions(&ReadCache::new(file), has_room_for_jump).ok());
    let own = own.unwrap_or_default();
    let has_all = |names: &[&str]| names.iter().all(|name| own.contains_key(*name));
    let mut libraries = Vec::new();
    if has_all(&OF_RUNTIME) {
        libraries.push(if own.contains_key(OF_RUNTIME_12) {
            RUNTIME_12
        } else {
            RUNTIME_13
        });
    }
    if has_all(&OF_CUFILE) {
        libraries.push(CUFILE);
    }
    let mut jumps = Vec::new();
    for library in libraries {
        for (name, from) in &own {
            if let Some(to) = STAND_INS[library].get(name) {
                jumps.push(Jump {
                    from: *from,
                    library,
                    to: *to,
                });
            }
        }
    }
    jumps
}

type Known = HashMap<(u64, u64, SystemTime), Arc<[Jump]>>;

fn known_jumps_in(path: &Path) -> io::Result<Arc<[Jump]>> {
    static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);
    let file = fs::metadata(path)?;
    let key = (file.dev(), file.ino(), file.modified()?);
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    Ok(known
        .entry(key)
        .or_insert_with(|| jumps_in(path).into())
        .clone())
}

/// Where an offset in a file is as code.
fn address_in(maps: &[MemoryMap], path: &Path, offset: u64) -> Option<u64> {
    maps.iter().find_map(|map| {
        let address = map.address.0 + offset.checked_sub(map.offset)?;
        let is_of_file = matches!(&map.pathname, MMapPath::Path(own) if own == path);
        if is_of_file && map.perms.contains(MMPermissions::EXECUTE) && address < map.address.1 {
            return Some(address);
        }
        None
    })
}

fn write_jumps(call: &Call, kit: &Path, file: &Path, jumps: &[Jump]) -> io::Result<()> {
    let maps = call
        .proc_fs()
        .maps(call.tid)
        .ok_or(io::ErrorKind::NotFound)?
        .0;
    // This way into its memory can write to code.
    let memory = OpenOptions::new()
        .write(true)
        .open(call.proc_fs().path(call.tid, "mem"))?;
    let stand_ins = LIBRARIES.map(|(name, ..)| kit.join(name));
    for jump in jumps {
        if let Some(from) = address_in(&maps, file, jump.from)
            && let Some(to) = address_in(&maps, &stand_ins[jump.library], jump.to)
        {
            memory.write_all_at(&jump_to(to), from)?;
        }
    }
    Ok(())
}

/// For a call that maps code from a descriptor.
pub fn on_code_mapped(
    call: &mut Call,
    kit: &Path,
    descriptor: i32,
    mut complain: impl FnMut(String),
) -> Handled {
    let mut link = call.proc_fs().descriptor_path(call.tid, descriptor);
    let mut file = fs::read_link(&link).unwrap_or_default();
    if file.parent() == Some(kit) {
        // The program itself was there before the stand-ins, and has its turn with the last of them.
        let [.., (last, ..)] = LIBRARIES;
        if !file.ends_with(last) {
            return Ok(Verdict::Pass);
        }
        link = call.proc_fs().path(call.tid, "exe");
        file = fs::read_link(&link).unwrap_or_default();
    }
    let jumps = known_jumps_in(&link).unwrap_or_default();
    if jumps.is_empty() {
        return Ok(Verdict::Pass);
    }
    let address = call.perform(call.arguments())?;
    if let Err(error) = write_jumps(call, kit, &file, &jumps) {
        let name = file.file_name().unwrap_or_default().display();
        complain(format!(
            "the copy of CUDA or cuFile in {name} cannot be redirected: {error}; link it as a shared library"
        ));
    }
    Ok(Verdict::Return(address as i64))
}
