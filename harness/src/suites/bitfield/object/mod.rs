//! A user's BPF object, read from its ELF file.

mod links;
mod settings;

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};

use object::{
    Architecture, Object, ObjectSection, ObjectSymbol, SectionIndex, SectionKind, SymbolFlags,
    SymbolKind,
};
use understudy_model::ByteOrder;
use understudy_model::bitfield::btf::ext::{Ext, InSection, LineRecord, RelocationRecord};
use understudy_model::bitfield::btf::{BYTES_MAX, Btf};
use understudy_model::bitfield::program::{Code, Function, instruction};
use understudy_model::bitfield::relocation::{Patch, Relocation};

use super::objects::JobRelocation;
use super::targets::DAMAGED;
use crate::error::{Context, Error, Result};
use crate::files::read_limited;

/// The section of the functions that are no programs.
const FUNCTIONS_SECTION: &str = ".text";

/// An object's bytes, which the rest borrows.
pub struct ObjectFile {
    pub path: PathBuf,
    bytes: Vec<u8>,
    btf: Range<usize>,
    ext: Range<usize>,
}

/// A section of code, and its place among all the instructions.
struct CodeSection {
    index: SectionIndex,
    name: String,
    range: Range<usize>,
}

/// A relocation, and where its instruction is.
pub struct ObjectSite<'a> {
    pub relocation: Relocation<'a>,
    pub position: usize,
    pub original: Patch,
    record: InSection<RelocationRecord>,
    for_loader: JobRelocation,
}

pub struct BpfObject<'a> {
    pub file: &'a ObjectFile,
    pub code: Code,
    /// In the order in which loaders take them.
    pub sites: Vec<ObjectSite<'a>>,
    btf: &'a Btf<'a>,
    ext: Ext<'a>,
    lines: BTreeMap<usize, LineRecord>,
}

/// A line of the object's source.
pub struct Source {
    pub file: String,
    pub line: u32,
    pub text: String,
}

impl ObjectFile {
    pub fn read(path: &Path) -> Result<Self> {
        Self::open(path).in_file(path)
    }

    fn open(path: &Path) -> Result<Self> {
        if path.is_dir() {
            return Err(Error::new(
                "this is a folder; give the objects in it, and kernels after --target",
            ));
        }
        let bytes = read_limited(File::open(path).map_err(Error::caused_by)?, BYTES_MAX)?;
        if !bytes.starts_with(b"\x7fELF") {
            return Err(Error::new(
                "this is no ELF file; give the object that `clang -target bpf -g -c` makes, and kernels after --target",
            ));
        }
        let elf = parse(&bytes)?;
        if elf.architecture() != Architecture::Bpf {
            return Err(Error::new(format!(
                "this ELF file is for {:?}, and not for BPF; give the object that `clang -target bpf -g -c` makes",
                elf.architecture()
            )));
        }
        let section = |name: &str| {
            let Some((offset, len)) = elf
                .section_by_name(name)
                .and_then(|section| section.file_range())
            else {
                return Err(Error::new(format!(
                    "the object has no {name} section; compile it with `clang -O2 -g -target bpf`, and strip it with `llvm-strip -g` at most"
                )));
            };
            let range = offset as usize..offset.saturating_add(len) as usize;
            if range.end > bytes.len() {
                return Err(format!("section {name} runs past its end; build it again"))
                    .context(DAMAGED);
            }
            Ok(range)
        };
        let btf = section(".BTF")?;
        let ext = section(".BTF.ext")?;
        Ok(Self {
            path: path.to_owned(),
            bytes,
            btf,
            ext,
        })
    }

    pub fn btf(&self) -> Result<Btf<'_>> {
        Btf::parse(&self.bytes[self.btf.clone()], None).in_file(&self.path)
    }
}

fn parse(bytes: &[u8]) -> Result<object::File<'_>> {
    object::File::parse(bytes)
        .map_err(|error| format!("{error}; build it again"))
        .context(DAMAGED)
}

impl<'a> BpfObject<'a> {
    pub fn new(file: &'a ObjectFile, btf: &'a Btf<'a>) -> Result<Self> {
        Self::decode(file, btf).in_file(&file.path)
    }

    fn decode(file: &'a ObjectFile, btf: &'a Btf<'a>) -> Result<Self> {
        btf.validate().map_err(Error::caused_by)?;
        let elf = parse(&file.bytes)?;
        let order = if elf.is_little_endian() {
            ByteOrder::Little
        } else {
            ByteOrder::Big
        };
        let mut code = Code {
            order,
            instructions: Vec::new(),
            functions: Vec::new(),
            links: BTreeMap::new(),
            areas: Vec::new(),
            settings: Vec::new(),
            sites: BTreeMap::new(),
        };
        let mut sections = Vec::new();
        for section in elf
            .sections()
            .filter(|section| section.kind() == SectionKind::Text)
        {
            let start = code.instructions.len();
            code.instructions
                .extend(instruction::decode(section.data().context(DAMAGED)?, order));
            if code.instructions.len() * instruction::LEN > file.bytes.len() {
                return Err("its sections overlap").context(DAMAGED);
            }
            sections.push(CodeSection {
                index: section.index(),
                name: section.name().context(DAMAGED)?.to_owned(),
                range: start..code.instructions.len(),
            });
        }
        code.functions = functions(&elf, &sections)?;
        links::resolve(&elf, btf, &sections, &mut code)?;

        let mut object = Self {
            file,
            code,
            sites: Vec::new(),
            btf,
            ext: Ext::new(&file.bytes[file.ext.clone()], order).map_err(Error::caused_by)?,
            lines: BTreeMap::new(),
        };
        object.read_ext(&sections)?;
        Ok(object)
    }

    fn read_ext(&mut self, sections: &[CodeSection]) -> Result<()> {
        let by_name = BTreeMap::from_iter(
            sections
                .iter()
                .map(|section| (section.name.as_str(), section)),
        );
        let locate = |section_name: u32, offset: u32| {
            let section = *by_name.get(&*self.btf.string(section_name).ok()?)?;
            let position = section.range.start + offset as usize / instruction::LEN;
            if section.range.contains(&position) {
                Some((section, position))
            } else {
                None
            }
        };
        for (section, line) in self.ext.lines().map_err(Error::caused_by)? {
            if let Some((_, position)) = locate(section, line.instruction_offset)
                && line.line > 0
            {
                self.lines.insert(position, line);
            }
        }
        for (section_name, record) in self.ext.relocations().map_err(Error::caused_by)? {
            const CORRUPT: &str = ".BTF.ext is corrupt; build the object again";
            let place = locate(section_name, record.instruction_offset);
            let (section, position) = place
                .ok_or("a relocation is outside the code")
                .context(CORRUPT)?;
            // A weak function that the linker has replaced leaves its relocations behind.
            let Some(function) = self
                .code
                .function_at(position)
                .map(|index| &self.code.functions[index])
            else {
                continue;
            };
            let original = self.code.instructions[position].patch();
            let index = (position - function.range.start) as u32;
            self.code.sites.insert(position, self.sites.len());
            self.sites.push(ObjectSite {
                relocation: Relocation::decode(self.btf, &record).context(CORRUPT)?,
                position,
                original,
                record: (section_name, record),
                for_loader: JobRelocation::new(
                    &record,
                    section.index.0 as u32,
                    &function.name,
                    index,
                    original,
                ),
            });
        }
        Ok(())
    }

    /// The ELF file with only some of its relocations, and those as a loader is told of them.
    pub fn with_sites(&self, sites: &[usize]) -> Result<(Vec<u8>, Vec<JobRelocation>)> {
        let mut bytes = self.file.bytes.clone();
        if sites.len() < self.sites.len() {
            let records = Vec::from_iter(sites.iter().map(|site| self.sites[*site].record));
            let ext = self
                .ext
                .with_relocations(&records)
                .in_file(&self.file.path)?;
            bytes[self.file.ext.clone()].copy_from_slice(&ext);
        }
        Ok((
            bytes,
            sites
                .iter()
                .map(|site| self.sites[*site].for_loader.clone())
                .collect(),
        ))
    }

    /// The line that needs the relocation of an instruction.
    pub fn source_of(&self, position: usize) -> Option<Source> {
        let position = self.code.first_use(position);
        let function = &self.code.functions[self.code.function_at(position)?];
        let (_, record) = self
            .lines
            .range(function.range.start..=position)
            .next_back()?;
        Some(Source {
            file: self.btf.string(record.file_offset).ok()?.into_owned(),
            line: record.line,
            text: self
                .btf
                .string(record.text_offset)
                .unwrap_or_default()
                .trim()
                .to_owned(),
        })
    }
}

fn functions(elf: &object::File, sections: &[CodeSection]) -> Result<Vec<Function>> {
    let mut functions = Vec::new();
    for symbol in elf
        .symbols()
        .filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0)
    {
        let Some(section) = links::section_of(sections, symbol.section_index()) else {
            continue;
        };
        let [start, len] =
            [symbol.address(), symbol.size()].map(|bytes| bytes as usize / instruction::LEN);
        let range = section.range.start + start..section.range.start + start + len;
        if range.end > section.range.end {
            return Err("a function runs past its section").context(DAMAGED);
        }
        // Loaders tell the verifier that a hidden function is static.
        let is_hidden =
            matches!(symbol.flags(), SymbolFlags::Elf { st_other, .. } if st_other & 3 != 0);
        functions.push(Function {
            name: symbol.name().context(DAMAGED)?.to_owned(),
            range,
            is_program: section.name != FUNCTIONS_SECTION && symbol.is_global(),
            is_global: symbol.is_global() && !is_hidden,
        });
    }
    functions.sort_by_key(|function| function.range.start);
    functions.dedup_by_key(|function| function.range.start);
    // An object of functions alone is a library, or a test.
    if !functions.iter().any(|function| function.is_program) {
        for function in &mut functions {
            function.is_program = function.is_global;
        }
    }
    Ok(functions)
}
