//! The `.BTF.ext` section of a BPF object: source lines and CO-RE relocations.

use std::ops::Range;

use super::{Error, MAGIC};
use crate::ByteOrder;

/// The header's words that give the offsets of the two tables. Each is followed by the length.
const LINES: usize = 4;
const RELOCATIONS: usize = 6;
const RECORD_LEN: usize = 16;

/// `struct bpf_core_relo`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RelocationRecord {
    /// Bytes from the start of the section.
    pub instruction_offset: u32,
    /// The program's own type.
    pub type_id: u32,
    /// Where the access string is.
    pub access_offset: u32,
    /// `enum bpf_core_relo_kind`.
    pub kind: u32,
}

impl RelocationRecord {
    /// As it is stored.
    pub fn words(&self) -> [u32; 4] {
        [
            self.instruction_offset,
            self.type_id,
            self.access_offset,
            self.kind,
        ]
    }
}

/// `struct bpf_line_info`.
#[derive(Clone, Copy, Debug)]
pub struct LineRecord {
    /// Bytes from the start of the section.
    pub instruction_offset: u32,
    /// Where the file's name is.
    pub file_offset: u32,
    /// Where the line's text is.
    pub text_offset: u32,
    /// From 1, or 0 for code that has no line.
    pub line: u32,
}

/// A record, with the offset of the name of its section.
pub type InSection<Record> = (u32, Record);

/// The section's bytes.
pub struct Ext<'a> {
    bytes: &'a [u8],
    order: ByteOrder,
}

impl<'a> Ext<'a> {
    /// Checks the magic number.
    pub fn new(bytes: &'a [u8], order: ByteOrder) -> Result<Self, Error> {
        if bytes.get(..2).map(|magic| order.number(magic)) != Some(MAGIC.into()) {
            return Err(Error::Corrupt(".BTF.ext lacks its magic number".into()));
        }
        Ok(Self { bytes, order })
    }

    fn word_at(&self, offset: usize) -> Result<usize, Error> {
        let bytes = self.bytes.get(offset..offset + 4);
        Ok(self
            .order
            .number(bytes.ok_or(Error::Truncated(".BTF.ext"))?) as usize)
    }

    /// An old header is too short to have the table.
    fn table(&self, word: usize) -> Result<Range<usize>, Error> {
        let header_len = self.word_at(4)?;
        if header_len < 4 * word + 8 {
            return Ok(0..0);
        }
        let start = header_len + self.word_at(4 * word)?;
        Ok(start..start + self.word_at(4 * word + 4)?)
    }

    fn records(&self, word: usize) -> Result<Vec<InSection<[u32; 4]>>, Error> {
        let table = self.table(word)?;
        let mut records = Vec::new();
        if table.is_empty() {
            return Ok(records);
        }
        let record_len = self.word_at(table.start)?;
        if record_len < RECORD_LEN {
            return Err(Error::Corrupt(format!(
                ".BTF.ext has records of {record_len} bytes"
            )));
        }
        let mut next = table.start + 4;
        while next < table.end {
            let section = self.word_at(next)? as u32;
            let count = self.word_at(next + 4)?;
            next += 8;
            for _ in 0..count {
                let mut words = [0; 4];
                for (index, word) in words.iter_mut().enumerate() {
                    *word = self.word_at(next + 4 * index)? as u32;
                }
                records.push((section, words));
                next += record_len;
            }
        }
        if next > table.end {
            return Err(Error::Truncated("a table of .BTF.ext"));
        }
        Ok(records)
    }

    /// Every source line.
    pub fn lines(&self) -> Result<Vec<InSection<LineRecord>>, Error> {
        let line = |(
            section,
            [
                instruction_offset,
                file_offset,
                text_offset,
                line_and_column,
            ],
        ): InSection<[u32; 4]>| {
            let record = LineRecord {
                instruction_offset,
                file_offset,
                text_offset,
                line: line_and_column >> 10,
            };
            (section, record)
        };
        Ok(self.records(LINES)?.into_iter().map(line).collect())
    }

    /// Every relocation, in the order in which loaders take them.
    pub fn relocations(&self) -> Result<Vec<InSection<RelocationRecord>>, Error> {
        let relocation =
            |(section, [instruction_offset, type_id, access_offset, kind]): InSection<[u32; 4]>| {
                let record = RelocationRecord {
                    instruction_offset,
                    type_id,
                    access_offset,
                    kind,
                };
                (section, record)
            };
        let records = self.records(RELOCATIONS)?;
        Ok(records.into_iter().map(relocation).collect())
    }

    /// The section with only some of its relocations, in their order. It keeps its length.
    pub fn with_relocations(&self, kept: &[InSection<RelocationRecord>]) -> Result<Vec<u8>, Error> {
        let mut bytes = self.bytes.to_vec();
        let table = self.table(RELOCATIONS)?;
        if table.is_empty() {
            return Ok(bytes);
        }
        let mut words = Vec::new();
        if !kept.is_empty() {
            words.push(RECORD_LEN as u32);
        }
        for records in kept.chunk_by(|a, b| a.0 == b.0) {
            words.extend([records[0].0, records.len() as u32]);
            words.extend(records.iter().flat_map(|(_, record)| record.words()));
        }
        let encoded = self.order.words(&words);
        bytes[table.start..][..encoded.len()].copy_from_slice(&encoded);
        bytes[4 * RELOCATIONS + 4..][..4].copy_from_slice(&self.order.word(encoded.len() as u32));
        Ok(bytes)
    }
}
