//! A file's code, cut into the functions that findings are about.

use understudy_model::cpu::Span;
use understudy_model::frames::scan::{Image, Scanned};

use super::file::File;
use crate::frames::binary::{around, overlap};

pub struct Function<'a> {
    pub file: &'a File,
    pub span: Span,
    /// The plainest first. Stripped code has none.
    pub symbols: &'a [String],
}

impl<'a> Function<'a> {
    /// Without a symbol, a table's entry says where a function is. Without that too, one starts wherever a call leads.
    pub fn at(file: &'a File, scanned: &Scanned, address: u64) -> Self {
        let (extent, is_covered) = file.extent(address);
        if let Some(symbol) = file.binary.symbols.at(address) {
            return Self {
                file,
                span: symbol.span,
                symbols: &symbol.names,
            };
        }
        let mut span = overlap(extent, file.binary.symbols.gap(address));
        if !is_covered {
            let start = |pointer: &u64| Span::new(file.arch().code_address(*pointer), 0);
            span = overlap(span, around(&scanned.functions, start, address).0);
        }
        Self {
            file,
            span,
            symbols: &[],
        }
    }

    /// A symbol, or an address.
    pub fn name(&self) -> String {
        match self.symbols.first() {
            Some(symbol) => symbol.clone(),
            None => self.file.binary.address_name(self.span.address),
        }
    }

    /// `symbol+0x28`, or else an address as the file's disassembly has it.
    pub fn location(&self, address: u64) -> String {
        match self.symbols.first() {
            Some(symbol) => format!("{symbol}+{:#x}", address - self.span.address),
            None => self.file.binary.address_name(address),
        }
    }
}

/// All of them, in order, and the gaps between them.
pub fn all<'a>(file: &'a File, scanned: &'a Scanned) -> impl Iterator<Item = Function<'a>> {
    file.landmarks.code.iter().flat_map(move |section| {
        let at = move |address: u64| {
            let mut function = Function::at(file, scanned, address);
            function.span = overlap(function.span, *section);
            function
        };
        std::iter::successors(Some(at(section.address)), move |last| {
            let next = last.span.end();
            section.contains(next).then(|| at(next))
        })
    })
}
