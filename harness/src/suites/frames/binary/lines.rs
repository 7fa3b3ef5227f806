//! From an address to its line of source.

use std::borrow::Cow;
use std::io::{BufRead, BufReader};

use gimli::{DwarfSections, EndianSlice, LittleEndian};

use super::{Binary, section};

/// A file's debugging sections. What is missing or damaged only means that no line is shown.
pub struct Lines<'a>(Option<DwarfSections<Cow<'a, [u8]>>>);

impl<'a> Lines<'a> {
    pub fn of(binary: &'a Binary) -> Self {
        let load = |files: Vec<_>| {
            DwarfSections::load(|id| {
                section(&files, id.name()).map(|found| found.unwrap_or_default().1)
            })
            .ok()
        };
        Self(binary.files().ok().and_then(load))
    }

    /// `file:line` for each address, with the line's text if the file is still there.
    pub fn find(&self, addresses: &[u64]) -> Vec<Option<String>> {
        let dwarf = self
            .0
            .as_ref()
            .map(|sections| sections.borrow(|bytes| EndianSlice::new(bytes, LittleEndian)));
        let context = dwarf.and_then(|dwarf| addr2line::Context::from_dwarf(dwarf).ok());
        let find = |address: &u64| {
            let location = context.as_ref()?.find_location(*address).ok()??;
            let (file, line) = (location.file?, location.line?);
            Some(
                format!(
                    "{file}:{line}: {:.200}",
                    text(file, line).unwrap_or_default().trim()
                )
                .trim_end_matches([':', ' '])
                .to_owned(),
            )
        };
        addresses.iter().map(find).collect()
    }
}

fn text(file: &str, line: u32) -> Option<String> {
    let file = std::fs::File::open(Some(file).filter(|file| std::path::Path::new(file).is_file())?)
        .ok()?;
    Some(
        String::from_utf8_lossy(
            &BufReader::new(file)
                .split(b'\n')
                .nth(line.checked_sub(1)? as usize)?
                .ok()?,
        )
        .into_owned(),
    )
}
