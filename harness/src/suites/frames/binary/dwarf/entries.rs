//! Splits a section into its entries, and gets past those that are damaged.
//!
//! gimli rejects a whole section for one bad entry, and does not know AArch64's augmentations `B` and `G`.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use understudy_model::cpu::Span;
use understudy_model::frames::Arch;
use understudy_model::frames::row::Step;

use crate::frames::binary::reader::{Damage, Reader, encoding};

/// In place of a length, this says that a length of 64 bits follows.
const LONG_LENGTH: u64 = 0xffff_ffff;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    EhFrame,
    DebugFrame,
}

pub struct Section {
    pub format: Format,
    pub arch: Arch,
    pub address: u64,
    pub bytes: Vec<u8>,
    /// False if it was found without a section header, and so ends at its terminator.
    pub is_len_known: bool,
}

/// A common information entry.
pub struct Common {
    pub code_factor: u64,
    pub data_factor: i64,
    pub return_column: u64,
    pub pointer_encoding: u8,
    pub is_signal_frame: bool,
    pub instructions: Range<usize>,
    has_augmentation_data: bool,
    exception_table_encoding: u8,
}

/// A frame description entry.
pub struct Entry {
    /// The code that it is about. It is empty if even that cannot be read.
    pub span: Span,
    pub offset: usize,
    pub body: Result<Body, Damage>,
    /// Worked out when a run first needs them.
    pub steps: OnceCell<Result<Vec<Step>, Damage>>,
}

pub struct Body {
    pub common: Rc<Common>,
    /// The address of its language's data, or zero.
    pub exception_table: u64,
    pub instructions: Range<usize>,
}

/// What every entry starts with.
struct Header<'a> {
    /// The offset of its common entry, unless it is one.
    common: Option<usize>,
    /// What follows: up to the end of the section, if the length is wrong.
    contents: Reader<'a>,
    /// Where the next entry is, if the length may be right.
    next: Option<usize>,
}

impl Section {
    pub fn name(&self) -> &'static str {
        match self.format {
            Format::EhFrame => ".eh_frame",
            Format::DebugFrame => ".debug_frame",
        }
    }

    pub fn reader(&self, range: Range<usize>) -> Reader<'_> {
        let address = self.address.wrapping_add(range.start as u64);
        Reader::new(self.arch, address, self.bytes.get(range).unwrap_or(&[]))
    }

    fn range_of(&self, reader: &Reader) -> Range<usize> {
        let start = reader.address().wrapping_sub(self.address) as usize;
        start..start + reader.rest().len()
    }

    /// Its frame description entries, in the order in which they are stored.
    pub fn entries(&self) -> Vec<Entry> {
        let mut commons = HashMap::new();
        let mut entries: Vec<Entry> = Vec::new();
        let mut offset = 0;
        while let Some(length) = self.bytes.get(offset..offset + 4) {
            if length == [0; 4] {
                if !self.is_len_known {
                    break;
                }
                offset += 4;
                continue;
            }
            let Ok(header) = self.header(offset) else {
                break;
            };
            let mut is_in_step = true;
            if let Some(at) = header.common {
                let common = commons.entry(at).or_insert_with(|| self.common(at));
                is_in_step = !matches!(common, Err(Damage::NoCommonEntry));
                entries.push(self.entry(offset, &header, common));
            }
            offset = match header.next {
                Some(next) if is_in_step => next,
                _ => self.recover(offset, &mut entries, &commons),
            };
        }
        entries
    }

    /// Finds the next entry after one that made no sense. The length of the one before may be to blame.
    fn recover(
        &self,
        failed: usize,
        entries: &mut Vec<Entry>,
        commons: &HashMap<usize, Result<Rc<Common>, Damage>>,
    ) -> usize {
        let is_entry = |offset: &usize| match self.header(*offset) {
            Ok(Header { next: None, .. }) | Err(_) => false,
            Ok(Header {
                common: Some(at), ..
            }) => commons.get(&at).is_some_and(Result::is_ok),
            Ok(_) => self.common(*offset).is_ok(),
        };
        let before = entries.iter().rposition(|entry| entry.offset < failed);
        if let Some(before) = before
            && entries[before].body.is_ok()
            && let Some(missed) = (entries[before].offset + 8..failed)
                .step_by(4)
                .filter(is_entry)
                .find(|offset| self.header(*offset).is_ok_and(|one| one.common.is_some()))
        {
            entries.truncate(before + 1);
            entries[before].body = Err(Damage::Length);
            return missed;
        }
        let mut later = ((failed & !3) + 4..self.bytes.len()).step_by(4);
        later.find(is_entry).unwrap_or(self.bytes.len())
    }

    fn header(&self, offset: usize) -> Result<Header<'_>, Damage> {
        let mut rest = self.reader(offset..self.bytes.len());
        let mut len = rest.unsigned(4)?;
        let mut id_len = 4;
        if len == LONG_LENGTH && self.format == Format::DebugFrame {
            len = rest.unsigned(8)?;
            id_len = 8;
        }
        let is_len_possible = (id_len + 4..=rest.rest().len() as u64).contains(&len);
        let mut contents = rest;
        if is_len_possible {
            contents = rest.take(len)?;
        }
        let range = self.range_of(&contents);
        let id = contents.signed(id_len)?;
        let common = match self.format {
            Format::EhFrame if id != 0 => Some(range.start.wrapping_sub(id as usize)),
            Format::DebugFrame if id != -1 => Some(id as usize),
            _ => None,
        };
        Ok(Header {
            common,
            contents,
            next: is_len_possible.then_some(range.end),
        })
    }

    fn common(&self, offset: usize) -> Result<Rc<Common>, Damage> {
        let Ok(Header {
            common: None,
            mut contents,
            next: Some(_),
        }) = self.header(offset)
        else {
            return Err(Damage::NoCommonEntry);
        };
        let version = contents.byte()?;
        if ![1, 3, 4].contains(&version) {
            return Err(Damage::Version(version));
        }
        let augmentation = contents.string()?;
        if version == 4 {
            // The sizes of an address and of a segment selector.
            contents.take(2)?;
        }
        let mut common = Common {
            code_factor: contents.uleb()?,
            data_factor: contents.sleb()?,
            return_column: match version {
                1 => contents.unsigned(1)?,
                _ => contents.uleb()?,
            },
            pointer_encoding: encoding::ABSOLUTE,
            is_signal_frame: false,
            instructions: 0..0,
            has_augmentation_data: augmentation.starts_with(b"z"),
            exception_table_encoding: encoding::OMITTED,
        };
        let mut data_len = 0;
        if common.has_augmentation_data {
            data_len = contents.uleb()?;
        }
        let mut data = contents.take(data_len)?;
        for letter in &augmentation[usize::from(common.has_augmentation_data)..] {
            match letter {
                b'L' => common.exception_table_encoding = data.byte()?,
                b'R' => common.pointer_encoding = data.byte()?,
                b'P' => {
                    let encoding = data.byte()?;
                    data.number(encoding)?;
                }
                b'S' => common.is_signal_frame = true,
                // The return address is signed with key B; the frame has tagged memory.
                b'B' | b'G' if self.arch == Arch::Aarch64 => {}
                _ => return Err(Damage::Augmentation(*letter)),
            }
        }
        common.instructions = self.range_of(&contents);
        Ok(Rc::new(common))
    }

    fn entry(&self, offset: usize, header: &Header, common: &Result<Rc<Common>, Damage>) -> Entry {
        // Without its common entry, the usual encoding still tells which function is affected.
        let encoding = match (common, self.format) {
            (Ok(common), _) => common.pointer_encoding,
            (Err(_), Format::EhFrame) => encoding::RELATIVE_32,
            (Err(_), Format::DebugFrame) => encoding::ABSOLUTE,
        };
        let mut contents = header.contents;
        let mut span = Span::new(0, 0);
        let mut read = || {
            span = Span::new(contents.pointer(encoding)?, contents.number(encoding)?);
            header.next.ok_or(Damage::Length)?;
            let common = common.clone()?;
            let mut exception_table = 0;
            if common.has_augmentation_data {
                let len = contents.uleb()?;
                let mut data = contents.take(len)?;
                if common.exception_table_encoding != encoding::OMITTED && len > 0 {
                    exception_table = data.pointer(common.exception_table_encoding)?;
                }
            }
            Ok(Body {
                common,
                exception_table,
                instructions: self.range_of(&contents),
            })
        };
        let body = read();
        Entry {
            span,
            offset,
            body,
            steps: OnceCell::new(),
        }
    }
}
