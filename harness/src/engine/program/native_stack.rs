//! From a copy of a stack to functions and lines.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{ExplicitModuleSectionInfo, Module, Unwinder};
use gimli::{DwarfSections, EndianSlice, LittleEndian};
use object::{Object, ObjectSection, ObjectSegment};
use understudy_sim::process::{Mapping, StackCopy};

use super::backtrace::Frame;
use crate::elf_symbols;
use crate::report::SourceLine;

const DEPTH_MAX: usize = 64;
const DEBUG_FOLDER: &str = "/usr/lib/debug/.build-id";

/// A program or a library. What cannot be read only means that less is shown.
#[derive(Default)]
struct Image {
    data: Vec<u8>,
    /// Its separate debugging information.
    debug: Vec<u8>,
}

fn section<'a>(file: &object::File<'a>, name: &str) -> Option<Cow<'a, [u8]>> {
    file.section_by_name(name)?
        .uncompressed_data()
        .ok()
        .filter(|bytes| !bytes.is_empty())
}

impl Image {
    fn read(path: &Path) -> Self {
        let data = std::fs::read(path).unwrap_or_default();
        let id = object::File::parse(&*data)
            .ok()
            .and_then(|file| file.build_id().ok()?.map(hex::encode));
        let debug = id.and_then(|id| {
            std::fs::read(format!(
                "{DEBUG_FOLDER}/{}/{}.debug",
                id.get(..2)?,
                id.get(2..)?
            ))
            .ok()
        });
        Self {
            data,
            debug: debug.unwrap_or_default(),
        }
    }

    fn files(&self) -> Vec<object::File<'_>> {
        [&self.data, &self.debug]
            .into_iter()
            .filter_map(|data| object::File::parse(&**data).ok())
            .collect()
    }

    /// What the process adds to the file's own addresses.
    fn bias(&self, mapping: &Mapping) -> Option<u64> {
        let file = object::File::parse(&*self.data).ok()?;
        let mapped = mapping.file_offset
            ..mapping.file_offset + (mapping.addresses.end - mapping.addresses.start);
        let is_code = |segment: &object::Segment| segment.permissions().executable();
        let overlaps = |(start, len): (u64, u64)| start < mapped.end && mapped.start < start + len;
        let segment = file
            .segments()
            .find(|segment| is_code(segment) && overlaps(segment.file_range()))?;
        let address_of_mapping = segment
            .address()
            .wrapping_add(mapping.file_offset)
            .wrapping_sub(segment.file_range().0);
        Some(mapping.addresses.start.wrapping_sub(address_of_mapping))
    }

    fn module(&self, mapping: &Mapping) -> Option<Module<Vec<u8>>> {
        let files = self.files();
        let range = |name| {
            files
                .first()?
                .section_by_name(name)
                .map(|found| found.address()..found.address() + found.size())
        };
        let bytes = |name| {
            files
                .iter()
                .find_map(|file| section(file, name))
                .map(Cow::into_owned)
        };
        let start = mapping.addresses.start;
        let mut sections = ExplicitModuleSectionInfo {
            base_svma: start.wrapping_sub(self.bias(mapping)?),
            text_svma: range(".text"),
            got_svma: range(".got"),
            debug_frame: bytes(".debug_frame"),
            ..Default::default()
        };
        // Go describes its own code only in `.debug_frame`, and any C in it only in `.eh_frame`.
        if range(".gopclntab").is_none() {
            sections.eh_frame_svma = range(".eh_frame");
            sections.eh_frame = bytes(".eh_frame");
            sections.eh_frame_hdr_svma = range(".eh_frame_hdr");
            sections.eh_frame_hdr = bytes(".eh_frame_hdr");
        }
        Some(Module::new(
            String::new(),
            mapping.addresses.clone(),
            start,
            sections,
        ))
    }

    /// The frames at each of its own addresses: the innermost of the functions that are inlined there first.
    fn frames(&self, addresses: &[u64], name: &str) -> Vec<Vec<Frame>> {
        let files = self.files();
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
                    module: name.into(),
                });
            }
            if frames.is_empty() {
                frames.push(Frame {
                    function: symbol,
                    source: None,
                    module: name.into(),
                });
            }
            frames
        };
        addresses.iter().copied().map(frames_at).collect()
    }
}

/// The files that stacks have had code from.
#[derive(Default)]
pub struct Images(HashMap<PathBuf, Image>);

/// The C library and the loader are on every stack, and say nothing about the program.
fn is_c_library(name: &str) -> bool {
    ["libc.so", "libc-", "libpthread", "ld-linux", "ld-musl"]
        .iter()
        .any(|start| name.starts_with(start))
}

impl Images {
    /// Each is within its call's instruction.
    fn unwind(&self, copy: &StackCopy) -> Vec<u64> {
        let mut unwinder = UnwinderX86_64::<Vec<u8>>::new();
        for module in copy
            .mappings
            .iter()
            .filter_map(|mapping| self.0[&mapping.path].module(mapping))
        {
            unwinder.add_module(module);
        }
        let mut read = |address: u64| {
            let rest = copy
                .stack
                .get(address.wrapping_sub(copy.stack_pointer) as usize..);
            rest.and_then(<[u8]>::first_chunk)
                .map(|word| u64::from_le_bytes(*word))
                .ok_or(())
        };
        let registers = UnwindRegsX86_64::new(
            copy.instruction_pointer,
            copy.stack_pointer,
            copy.frame_pointer,
        );
        let mut cache = CacheX86_64::new();
        let mut frames =
            unwinder.iter_frames(copy.instruction_pointer, registers, &mut cache, &mut read);
        let addresses = std::iter::from_fn(|| frames.next().ok()?);
        addresses
            .take(DEPTH_MAX)
            .map(|frame| frame.address_for_lookup())
            .collect()
    }

    /// The innermost first.
    pub fn frames(&mut self, copy: &StackCopy) -> Vec<Frame> {
        for mapping in &copy.mappings {
            self.0
                .entry(mapping.path.clone())
                .or_insert_with(|| Image::read(&mapping.path));
        }
        let addresses = self.unwind(copy);
        let mut by_depth = Vec::new();
        for mapping in &copy.mappings {
            let name = mapping
                .path
                .file_name()
                .unwrap_or_default()
                .to_string_lossy();
            let inside = addresses
                .iter()
                .enumerate()
                .filter(|(_, address)| mapping.addresses.contains(address));
            let (depths, inside): (Vec<usize>, Vec<u64>) = inside.unzip();
            let image = &self.0[&mapping.path];
            if let Some(bias) = image
                .bias(mapping)
                .filter(|_| !inside.is_empty() && !is_c_library(&name))
            {
                let own = Vec::from_iter(inside.iter().map(|address| address.wrapping_sub(bias)));
                by_depth.extend(depths.into_iter().zip(image.frames(&own, &name)));
            }
        }
        by_depth.sort_by_key(|(depth, _)| *depth);
        by_depth
            .into_iter()
            .flat_map(|(_, frames)| frames)
            .collect()
    }
}
