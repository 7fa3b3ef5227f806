//! `.eh_frame_hdr`: the sorted index in which a running program looks for an entry of `.eh_frame`.

use std::collections::HashMap;

use object::elf::{PT_DYNAMIC, PT_GNU_EH_FRAME};
use understudy_sim::cpu::linux::Headers;

use super::entries::Format;
use super::{Entry, Table, Tables};
use crate::frames::binary::reader::{Damage, Reader, encoding};

pub const NAME: &str = ".eh_frame_hdr";
/// Four signed bytes from the start of the index. Unwinders search no other kind of table.
const SEARCHABLE: u8 = 0x3b;

struct Index {
    table_address: u64,
    /// The address of some code, and that of its entry. Without them, unwinders read the table from its start.
    pairs: Option<Vec<(u64, u64)>>,
}

/// What is wrong with the index as a whole.
#[derive(Debug, thiserror::Error)]
pub enum Flaw {
    #[error("no PT_GNU_EH_FRAME segment leads to the table; link with --eh-frame-hdr")]
    Absent,
    #[error(transparent)]
    Damaged(#[from] Damage),
    #[error("it says that .eh_frame is at {0:#x}")]
    Elsewhere(u64),
}

/// Why a search of the index does not give a function's entry.
#[derive(Debug, thiserror::Error)]
pub enum Miss {
    #[error("it does not list the function")]
    Unlisted,
    #[error("it is not sorted, so a search does not find the function")]
    Unsorted,
    #[error("it leads to {0:#x}, where the function's entry is not")]
    Misdirected(u64),
}

fn read(headers: &Headers, data: &[u8]) -> Result<Index, Flaw> {
    let segment = headers.find(PT_GNU_EH_FRAME).ok_or(Flaw::Absent)?;
    let start = segment.in_memory.address;
    let bytes = headers.from(data, start).unwrap_or_default();
    let mut reader = Reader::new(headers.arch(), start, bytes).take(segment.in_memory.len)?;
    let version = reader.byte()?;
    if version != 1 {
        return Err(Damage::Version(version).into());
    }
    let pointer_encoding = reader.byte()?;
    let count_encoding = reader.byte()?;
    let pair_encoding = reader.byte()?;
    let mut index = Index {
        table_address: reader.pointer(pointer_encoding)?,
        pairs: None,
    };
    if count_encoding != encoding::OMITTED && pair_encoding == SEARCHABLE {
        let mut pairs = Vec::new();
        for _ in 0..reader.number(count_encoding)? {
            let code = headers.arch().add(start, reader.signed(4)?);
            let entry = headers.arch().add(start, reader.signed(4)?);
            pairs.push((headers.arch().code_address(code), entry));
        }
        index.pairs = Some(pairs);
    }
    Ok(index)
}

/// Where `.eh_frame` is, for a file that has lost its section headers.
pub fn table_address(headers: &Headers, data: &[u8]) -> Option<u64> {
    read(headers, data).ok().map(|index| index.table_address)
}

/// Looks up each entry of `.eh_frame` as an unwinder does, and returns the functions that are missed.
pub fn check(tables: &Tables, headers: &Headers, data: &[u8]) -> Result<Vec<(u64, Miss)>, Flaw> {
    let is_indexed = |table: &&Table| table.section.format == Format::EhFrame;
    let Some(table) = tables.tables.iter().find(is_indexed) else {
        return Ok(Vec::new());
    };
    // A static program registers its table when it starts.
    let needs_index = headers.find(PT_DYNAMIC).is_some() && !table.entries.is_empty();
    let index = match read(headers, data) {
        Err(Flaw::Absent) if !needs_index => return Ok(Vec::new()),
        other => other?,
    };
    if index.table_address != table.section.address {
        return Err(Flaw::Elsewhere(index.table_address));
    }
    let Some(pairs) = index.pairs else {
        return Ok(Vec::new());
    };

    let place_of = |entry: &Entry| table.section.address.wrapping_add(entry.offset as u64);
    let entries = table.entries.iter();
    let starts: HashMap<u64, u64> = entries
        .map(|entry| (place_of(entry), entry.span.address))
        .collect();
    let listed: HashMap<u64, u64> = pairs.iter().copied().collect();
    let mut misses = Vec::new();
    for entry in table.entries.iter().filter(|entry| entry.span.len > 0) {
        let start = entry.span.address;
        let is_found = |address| {
            search(&pairs, address).is_some_and(|place| starts.get(&place) == Some(&start))
        };
        if is_found(start) && is_found(entry.span.end() - 1) {
            continue;
        }
        let miss = match listed.get(&start) {
            None => Miss::Unlisted,
            Some(place) if starts.get(place) != Some(&start) => Miss::Misdirected(*place),
            Some(_) if pairs.is_sorted_by_key(|pair| pair.0) => {
                Miss::Misdirected(search(&pairs, entry.span.end() - 1).unwrap_or(0))
            }
            Some(_) => Miss::Unsorted,
        };
        misses.push((start, miss));
    }
    Ok(misses)
}

/// The entry of the last pair at or before an address, if the pairs are sorted.
fn search(pairs: &[(u64, u64)], address: u64) -> Option<u64> {
    let count = pairs.partition_point(|(code, _)| *code <= address);
    pairs[..count].last().map(|(_, entry)| *entry)
}
