//! One ELF file, as abstract execution sees it.

use std::collections::HashSet;
use std::path::Path;

use object::elf::{PF_X, PT_INTERP};
use object::{Object, ObjectSection, SectionKind};
use understudy_model::ByteOrder::Little;
use understudy_model::cpu::Span;
use understudy_model::frames::row::Step;
use understudy_model::frames::scan::{Description, Exemption, Image, Landmarks, Region, Start};
use understudy_model::frames::shadow::SAVED_SLOTS;
use understudy_model::frames::{Arch, slot};

use super::landmarks;
use super::pointers::Pointers;
use crate::elf_symbols::DAMAGED;
use crate::error::{Context, Result};
use crate::frames::binary::{self, Binary, Damage, exceptions, exidx, link, overlap, sframe};

type Rows = Result<Vec<Step>, Damage>;

pub struct File {
    pub binary: Binary,
    pub sframe: Option<Result<sframe::Table, Damage>>,
    pub landmarks: Landmarks,
    pointers: Pointers,
    /// Where the symbols say that a function starts.
    functions: HashSet<u64>,
}

impl File {
    /// A library or a program. Its debugging information is looked for under `sysroot`, or else `/`.
    pub fn linked(path: &Path, data: Vec<u8>, sysroot: Option<&Path>) -> Result<Self> {
        let debug = binary::debug_file(&data, sysroot);
        let mut binary = Binary::new(path, data, debug)?;
        // The C library has an interpreter too.
        let is_library = path
            .file_name()
            .is_some_and(|name| name.to_string_lossy().contains(".so"));
        let headers = &binary.headers;
        binary.is_program = !headers.is_movable || headers.find(PT_INTERP).is_some() && !is_library;
        Self::new(binary, None)
    }

    pub fn object(path: &Path, arch: Arch, data: &[u8]) -> Result<Self> {
        let linked = link::link(arch, data)?;
        Self::new(Binary::new(path, linked.data, None)?, Some(linked.imports))
    }

    /// Only an object file comes with `imports`.
    fn new(binary: Binary, imports: Option<Vec<(u64, String)>>) -> Result<Self> {
        let arch = binary.headers.arch();
        let is_object = imports.is_some();
        let files = binary.files()?;
        let mut sframe = None;
        if let Some(section) = files[0]
            .section_by_name(sframe::NAME)
            .filter(|one| one.size() > 0)
        {
            let bytes = section.data().context(DAMAGED)?;
            sframe = Some(sframe::Table::read(
                arch,
                section.address(),
                bytes,
                is_object,
            ));
        }
        let pointers = match imports {
            Some(imports) => Pointers::of_object(imports),
            None => Pointers::read(&binary, &files[0]),
        };
        let mut landmarks = landmarks::find(&binary, &files, code(&binary, &files[0]), &pointers);
        if let Some(Ok(table)) = &sframe {
            landmarks
                .entries
                .extend(table.entries.iter().map(|entry| entry.span.address));
        }
        landmarks.entries.sort_unstable();
        landmarks.entries.dedup();
        drop(files);
        let functions = landmarks.functions.iter();
        Ok(Self {
            functions: functions
                .map(|pointer| arch.code_address(*pointer))
                .collect(),
            binary,
            sframe,
            landmarks,
            pointers,
        })
    }

    fn section_of_code(&self, address: u64) -> Option<Span> {
        let code = &self.landmarks.code;
        binary::around(code, |span| *span, address)
            .1
            .map(|index| code[index])
    }

    fn sframe(&self) -> Option<&sframe::Table> {
        self.sframe.as_ref()?.as_ref().ok()
    }

    /// What each table that holds at every instruction says about an address: its name, and its entry's start and rows.
    pub fn entries(&self, address: u64) -> Vec<(&'static str, u64, Rows)> {
        let mut entries = Vec::new();
        for table in &self.binary.dwarf.tables {
            if let (span, Some(entry)) = table.around(address) {
                entries.push((table.name(), span.address, table.steps(entry)));
            }
        }
        if let Some(table) = self.sframe()
            && let (span, Some(entry)) = table.around(address)
        {
            entries.push((sframe::NAME, span.address, table.steps(entry)));
        }
        entries
    }

    fn describe_by_exidx(&self, address: u64, region: &mut Region) {
        let Some((span, entry)) = self.binary.exidx.entry(address) else {
            return;
        };
        if let Some(table) = entry.language_data() {
            region.landing_pads = exceptions::landing_pads(&self.binary, span, table);
        }
        if span.address == region.span.address {
            region.start = Start::Function;
        }
        let Some(row) = entry.row() else {
            region.exemption = Some(Exemption::SignalFrame);
            return;
        };
        region.descriptions.push(Description {
            table: exidx::NAME,
            steps: vec![Step {
                start: span.address,
                row: row.into(),
                arguments_len: 0,
            }],
            registers: SAVED_SLOTS,
            holds_only_at_calls: true,
        });
    }
}

/// The sections of code, or the executable segments of a file that has lost its section headers.
fn code(binary: &Binary, file: &object::File) -> Vec<Span> {
    let sections = file
        .sections()
        .filter(|section| section.kind() == SectionKind::Text);
    let mut spans = Vec::from_iter(sections.map(|one| Span::new(one.address(), one.size())));
    if file.sections().next().is_none() {
        let segments = binary
            .headers
            .loaded()
            .filter(|segment| segment.flags & PF_X != 0);
        spans.extend(segments.map(|segment| segment.in_memory));
    }
    for span in &mut spans {
        span.len = span.len.min(binary.code(span.address).len() as u64);
    }
    spans.retain(|span| span.len > 0);
    spans.sort_by_key(|span| span.address);
    binary::keep_apart(&mut spans, |span| span);
    spans
}

impl Image for File {
    fn arch(&self) -> Arch {
        self.binary.headers.arch()
    }

    fn code(&self, address: u64) -> &[u8] {
        let len = self
            .section_of_code(address)
            .map_or(0, |section| section.end() - address);
        self.binary
            .code(address)
            .get(..len as usize)
            .unwrap_or_default()
    }

    fn constant(&self, address: u64, len: u8) -> Option<u64> {
        if u64::from(len) == self.arch().word_size()
            && let Some(target) = self.pointers.target(address)
        {
            return Some(target);
        }
        let bytes = self.binary.headers.from(&self.binary.data, address)?;
        Some(Little.number(bytes.get(..len.into())?))
    }

    fn import(&self, address: u64) -> Option<&str> {
        self.pointers.import(address)
    }

    fn extent(&self, address: u64) -> (Span, bool) {
        let mut span = self
            .section_of_code(address)
            .unwrap_or(Span::new(address, 1));
        let mut is_covered = false;
        for table in &self.binary.dwarf.tables {
            let (around, entry) = table.around(address);
            span = overlap(span, around);
            is_covered |= entry.is_some();
        }
        if let Some((around, entry)) = self.sframe().map(|table| table.around(address)) {
            span = overlap(span, around);
            is_covered |= entry.is_some();
        }
        span = overlap(span, self.binary.exidx.around(address));
        if !is_covered {
            span = overlap(span, self.binary.symbols.gap(address));
        }
        (span, is_covered)
    }

    fn region(&self, address: u64) -> Region {
        let span = self.extent(address).0;
        let mut region = Region {
            span,
            keeps_no_registers: self.binary.is_go(address),
            ..Region::default()
        };
        for (table, start, steps) in self.entries(address) {
            if start == span.address {
                region.start = Start::Function;
            }
            match steps {
                Err(_) => region.exemption = Some(Exemption::Damaged),
                Ok(steps) => region.descriptions.push(Description {
                    table,
                    steps,
                    registers: if table == sframe::NAME {
                        1 << slot::FP
                    } else {
                        SAVED_SLOTS
                    },
                    holds_only_at_calls: false,
                }),
            }
        }
        if self.binary.dwarf.is_signal_frame(address) {
            region.descriptions.clear();
            region.exemption = Some(Exemption::SignalFrame);
        }
        if let Some((function, table)) = self.binary.dwarf.language_data(address) {
            region.landing_pads = exceptions::landing_pads(&self.binary, function, table);
        }
        self.describe_by_exidx(address, &mut region);

        if self.functions.contains(&span.address) {
            region.start = Start::Function;
        }
        let symbol = self.binary.symbols.at(span.address);
        if symbol.is_some_and(|symbol| symbol.names[0].contains(".cold")) {
            region.start = Start::Part;
        }
        region
    }
}
