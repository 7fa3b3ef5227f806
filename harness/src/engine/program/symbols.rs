//! From addresses in programs and libraries to functions and lines.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::SystemTime;

use gimli::{DwarfSections, EndianSlice, LittleEndian};
use object::{Object, ObjectSection};
use understudy_sim::process::stack::CodeAddress;

use crate::elf_symbols;
use crate::report::SourceLine;

const DEBUG_FOLDER: &str = "/usr/lib/debug/.build-id";

#[derive(Clone, PartialEq)]
pub struct Frame {
    pub function: Option<String>,
    pub source: Option<SourceLine>,
    /// The name of the file that has its code, if it is compiled.
    pub module: String,
}

/// A program or a library. What cannot be read only means that less is shown.
struct Image {
    data: Vec<u8>,
    /// Its separate debugging information.
    debug: Vec<u8>,
}

fn section<'a>(file: &object::File<'a>, name: &str) -> Option<Cow<'a, [u8]>> {
    let bytes = file.section_by_name(name)?.uncompressed_data().ok()?;
    Some(bytes).filter(|bytes| !bytes.is_empty())
}

fn separate_debug_file(data: &[u8]) -> Option<Vec<u8>> {
    let id = hex::encode(object::File::parse(data).ok()?.build_id().ok()??);
    let (folder, name) = id.split_at_checked(2)?;
    std::fs::read(format!("{DEBUG_FOLDER}/{folder}/{name}.debug")).ok()
}

impl Image {
    fn read(path: &Path) -> Self {
        let data = std::fs::read(path).unwrap_or_default();
        let debug = separate_debug_file(&data).unwrap_or_default();
        Self { data, debug }
    }

    /// The frames at each address: the innermost of the functions that are inlined there first.
    fn frames(&self, addresses: &[u64], module: &str) -> Vec<Vec<Frame>> {
        let files = Vec::from_iter(
            [&self.data, &self.debug]
                .into_iter()
                .filter_map(|data| object::File::parse(&**data).ok()),
        );
        let symbols = Vec::from_iter(files.iter().flat_map(elf_symbols::read));
        let load = |id: gimli::SectionId| {
            Ok::<_, ()>(
                files
                    .iter()
                    .find_map(|file| section(file, id.name()))
                    .unwrap_or_default(),
            )
        };
        let sections = DwarfSections::load(load).ok();
        let dwarf = sections
            .as_ref()
            .map(|all| all.borrow(|bytes| EndianSlice::new(bytes, LittleEndian)));
        let context = dwarf.and_then(|dwarf| addr2line::Context::from_dwarf(dwarf).ok());
        let frames_at = |address: u64| {
            let covers = |symbol: &&elf_symbols::CodeSymbol| {
                (symbol.address..symbol.address + symbol.size).contains(&address)
            };
            let symbol = symbols
                .iter()
                .find(covers)
                .map(|symbol| addr2line::demangle_auto(symbol.name.into(), None).into_owned());
            let mut frames = Vec::new();
            let mut found = context
                .as_ref()
                .and_then(|context| context.find_frames(address).skip_all_loads().ok());
            while let Some(Ok(Some(frame))) = found.as_mut().map(|found| found.next()) {
                let function = frame
                    .function
                    .and_then(|function| function.demangle().ok().map(Cow::into_owned));
                frames.push(Frame {
                    function: function.or(symbol.clone()),
                    source: frame
                        .location
                        .and_then(|place| Some(SourceLine::new(place.file?, place.line?))),
                    module: module.into(),
                });
            }
            if frames.is_empty() {
                frames.push(Frame {
                    function: symbol,
                    source: None,
                    module: module.into(),
                });
            }
            frames
        };
        addresses.iter().copied().map(frames_at).collect()
    }
}

pub fn module_name(code: &CodeAddress) -> Cow<'_, str> {
    code.file.file_name().unwrap_or_default().to_string_lossy()
}

/// The C library and the loader are on every stack, and say nothing about the program.
fn is_c_library(name: &str) -> bool {
    ["libc.so", "libc-", "libpthread", "ld-linux", "ld-musl"]
        .iter()
        .any(|start| name.starts_with(start))
}

/// By file, its time of modification, and address. A search meets the same few addresses in every run.
type Known = HashMap<(Arc<Path>, Option<SystemTime>), HashMap<u64, Vec<Frame>>>;

/// In the order of the addresses.
pub fn frames(stack: &[CodeAddress]) -> Vec<Frame> {
    static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let mut depths_by_file: BTreeMap<&Arc<Path>, Vec<usize>> = BTreeMap::new();
    for (depth, code) in stack.iter().enumerate() {
        if !is_c_library(&module_name(code)) {
            depths_by_file.entry(&code.file).or_default().push(depth);
        }
    }
    let mut by_depth = vec![Vec::new(); stack.len()];
    for (file, depths) in depths_by_file {
        let modified = file.metadata().and_then(|file| file.modified()).ok();
        let known = known.entry((file.clone(), modified)).or_default();
        let addresses = depths.iter().map(|depth| stack[*depth].address);
        let new = Vec::from_iter(addresses.filter(|address| !known.contains_key(address)));
        if !new.is_empty() {
            let frames = Image::read(file).frames(&new, &module_name(&stack[depths[0]]));
            known.extend(new.into_iter().zip(frames));
        }
        for depth in depths {
            by_depth[depth].clone_from(&known[&stack[depth].address]);
        }
    }
    by_depth.concat()
}
