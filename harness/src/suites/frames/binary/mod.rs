//! One ELF file: its code, its names and its unwind tables, at the addresses that the file gives.

pub mod dwarf;
pub mod exceptions;
pub mod exidx;
mod go;
mod lines;
pub mod link;
mod reader;
pub mod sframe;
mod symbols;

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use object::{Object, ObjectSection, elf};
use understudy_model::cpu::Span;
use understudy_model::frames::{Arch, Memory};
use understudy_sim::cpu::linux::{Headers, read_program};

use crate::elf_symbols::DAMAGED;
use crate::error::{Context, Error, Result};
pub use lines::Lines;
pub use reader::Damage;
pub use symbols::Glue;

pub struct Binary {
    pub path: PathBuf,
    /// Whether it is the program, and not a library.
    pub is_program: bool,
    pub headers: Headers,
    pub dwarf: dwarf::Tables,
    pub exidx: exidx::Table,
    pub symbols: symbols::Symbols,
    pub go_code: Span,
    pub data: Vec<u8>,
    /// The file that its debugging information was moved to.
    pub debug: Option<Vec<u8>>,
}

/// A section's address and its bytes, from the first file that has them.
fn section<'a>(files: &[object::File<'a>], name: &str) -> Result<Option<(u64, Cow<'a, [u8]>)>> {
    let has_bytes =
        |section: &object::Section| section.file_range().is_some_and(|(_, len)| len > 0);
    let Some(found) = files
        .iter()
        .filter_map(|file| file.section_by_name(name))
        .find(has_bytes)
    else {
        return Ok(None);
    };
    Ok(Some((
        found.address(),
        found
            .uncompressed_data()
            .context(format_args!("{DAMAGED}: {name}"))?,
    )))
}

fn parse<'a>(data: &'a [u8], debug: Option<&'a [u8]>) -> Result<Vec<object::File<'a>>> {
    let file = object::File::parse(data).context(DAMAGED)?;
    Ok([file]
        .into_iter()
        .chain(debug.and_then(|debug| object::File::parse(debug).ok()))
        .collect())
}

/// A file's separate debugging information, which is looked for by build id, under `sysroot` or else `/`.
pub fn debug_file(data: &[u8], sysroot: Option<&Path>) -> Option<Vec<u8>> {
    let id = hex::encode(object::File::parse(data).ok()?.build_id().ok()??);
    let (folder, name) = id.split_at_checked(2)?;
    let root = sysroot.unwrap_or("/".as_ref());
    read_program(&root.join(format!("usr/lib/debug/.build-id/{folder}/{name}.debug"))).ok()
}

impl Binary {
    pub fn open(path: &Path, sysroot: Option<&Path>) -> Result<Self> {
        let data = read_program(path).in_file(path)?;
        let debug = debug_file(&data, sysroot);
        Self::new(path, data, debug).in_file(path)
    }

    pub fn new(path: impl Into<PathBuf>, data: Vec<u8>, debug: Option<Vec<u8>>) -> Result<Self> {
        let headers = Headers::parse(&data).map_err(Error::caused_by)?;
        let files = parse(&data, debug.as_deref())?;
        let dwarf = dwarf::Tables::read(&headers, &data, &files)?;
        let exidx = exidx::Table::read(&headers, &data);
        let symbols = symbols::Symbols::read(headers.arch(), &files);
        let go_code = go::code(headers.arch(), &files[0]);
        drop(files);
        Ok(Self {
            path: path.into(),
            is_program: false,
            headers,
            dwarf,
            exidx,
            symbols,
            go_code,
            data,
            debug,
        })
    }

    /// The file itself, and then the one that its debugging information was moved to.
    pub fn files(&self) -> Result<Vec<object::File<'_>>> {
        parse(&self.data, self.debug.as_deref())
    }

    /// The function around an address, and its symbols. Without one, the unwind tables say where it is.
    pub fn function(&self, address: u64) -> (Span, &[String]) {
        if let Some(symbol) = self.symbols.at(address) {
            return (symbol.span, &symbol.names);
        }
        let whole = self
            .symbols
            .section(address)
            .map_or(self.headers.extent(), |(span, _)| span);
        let spans = [
            whole,
            self.dwarf.around(address),
            self.exidx.around(address),
            self.symbols.gap(address),
        ];
        let start = spans
            .iter()
            .map(|span| span.address)
            .max()
            .unwrap_or(0)
            .min(address);
        let end = spans
            .iter()
            .map(|span| span.end())
            .min()
            .unwrap_or(0)
            .max(address + 1);
        (Span::new(start, end - start), &[])
    }

    /// Whether an address is in code that no programmer could give an unwind table.
    pub fn glue(&self, address: u64) -> Option<Glue> {
        let file = Loaded(&self.headers, &self.data);
        let target = |at: u64| {
            let word = file.number(at, 4).filter(|word| word >> 26 == 0b101)? as i32;
            Some(at.wrapping_add_signed((word << 6 >> 4).into()))
        };
        // The stub for an erratum is an instruction that was moved, and a branch back to behind its old place.
        let is_moved = |start: u64| {
            target(start.wrapping_add(4)).and_then(|back| target(back.wrapping_sub(4)))
                == Some(start)
        };
        let is_stub = self.headers.arch() == Arch::Aarch64
            && (is_moved(address) || is_moved(address.wrapping_sub(4)));
        self.symbols
            .glue(address)
            .or((is_stub && self.symbols.at(address).is_none()).then_some(Glue::Stub))
    }

    /// Whether an address is in Go code, which keeps no register for its caller.
    pub fn is_go(&self, address: u64) -> bool {
        self.go_code.contains(address)
    }

    /// An address with no symbol, and its file unless that is the program.
    pub fn address_name(&self, address: u64) -> String {
        match self.path.file_name().filter(|_| !self.is_program) {
            Some(name) => format!("{}+{address:#x}", name.to_string_lossy()),
            None => format!("{address:#x}"),
        }
    }

    /// The bytes from an address on, if it can be executed.
    pub fn code(&self, address: u64) -> &[u8] {
        let runs = self
            .headers
            .loaded()
            .any(|one| one.flags & elf::PF_X != 0 && one.in_memory.contains(address));
        self.headers
            .from(&self.data, address)
            .filter(|_| runs)
            .unwrap_or_default()
    }
}

/// A file's bytes at the addresses where they are loaded.
struct Loaded<'a>(&'a Headers, &'a [u8]);

impl Memory for Loaded<'_> {
    fn number(&self, address: u64, len: u64) -> Option<u64> {
        Some(
            understudy_model::ByteOrder::Little
                .number(self.0.from(self.1, address)?.get(..len as usize)?),
        )
    }
}

/// Ends each of some sorted spans where the next starts, since a search finds the one that starts last.
pub fn keep_apart<T>(sorted: &mut [T], span: impl Fn(&mut T) -> &mut Span) {
    for index in 1..sorted.len() {
        let next = span(&mut sorted[index]).address;
        let before = span(&mut sorted[index - 1]);
        before.len = before.len.min(next - before.address);
    }
}

/// What two spans that share an address have in common.
pub fn overlap(one: Span, other: Span) -> Span {
    let start = one.address.max(other.address);
    Span::new(start, one.end().min(other.end()) - start)
}

/// What lies around an address between sorted spans: one of them, or the gap between two.
pub fn around<T>(sorted: &[T], span: impl Fn(&T) -> Span, address: u64) -> (Span, Option<usize>) {
    let next = sorted.partition_point(|one| span(one).address <= address);
    let before = next.checked_sub(1).map(|index| span(&sorted[index]));
    match before {
        Some(before) if before.contains(address) => (before, Some(next - 1)),
        _ => {
            let start = before.map_or(0, Span::end);
            (
                Span::new(
                    start,
                    sorted.get(next).map_or(u64::MAX, |one| span(one).address) - start,
                ),
                None,
            )
        }
    }
}
