//! `.sframe`, versions 1 to 3. It describes the CFA, the return address and the frame pointer, and nothing else.

use std::rc::Rc;

use gimli::constants::{DW_OP_bregx, DW_OP_deref};
use gimli::leb128;
use understudy_model::cpu::Span;
use understudy_model::frames::row::{Cfa, Expression, Place, Row, Step};
use understudy_model::frames::{Arch, slot};

use super::around;
use super::dwarf::expression;
use super::reader::{Damage, Reader};

pub const NAME: &str = ".sframe";
const MAGIC: u64 = 0xdee2;
const IS_SORTED: u8 = 1;
/// A function's start is counted from the field that holds it, and not from the start of the section.
const IS_RELATIVE_TO_FIELD: u8 = 4;
/// How often the rows of a PLT repeat, where the entry does not say.
const STUB_LEN: u64 = 16;

pub struct Entry {
    pub span: Span,
    /// Where its rows are, from the start of all rows.
    offset: u64,
    attributes: Attributes,
}

#[derive(Clone, Copy, Default)]
struct Attributes {
    row_count: u64,
    information: u8,
    is_flexible: bool,
    period: u64,
}

pub struct Table {
    arch: Arch,
    version: u8,
    /// Zero if each row says.
    return_address_offset: i64,
    rows: Vec<u8>,
    /// In the order of their code.
    pub entries: Vec<Entry>,
}

impl Table {
    /// The starts in an object file are all relative to their fields, until a linker has rewritten them.
    pub fn read(arch: Arch, address: u64, bytes: &[u8], is_object: bool) -> Result<Self, Damage> {
        let mut header = Reader::new(arch, address, bytes);
        let (magic, version, flags) = (header.unsigned(2)?, header.byte()?, header.byte()?);
        if magic != MAGIC || !(1..=3).contains(&version) {
            return Err(Damage::Version(version));
        }
        // The ABI, and an offset of the frame pointer that none uses.
        header.take(2)?;
        let return_address_offset = header.signed(1)?;
        let extra_len = header.unsigned(1)?;
        let entry_count = header.unsigned(4)?;
        header.take(4)?;
        let rows_len = header.unsigned(4)?;
        let (entries_offset, rows_offset) = (header.unsigned(4)?, header.unsigned(4)?);
        header.take(extra_len)?;

        let (mut index, mut rows) = (header, header);
        index.take(entries_offset)?;
        rows.take(rows_offset)?;
        let mut entries = Vec::new();
        for _ in 0..entry_count {
            let mut origin = address;
            if is_object || flags & IS_RELATIVE_TO_FIELD != 0 {
                origin = index.address();
            }
            entries.push(Entry::read(&mut index, version, origin)?);
        }
        if flags & IS_SORTED != 0 && !is_object && !entries.is_sorted_by_key(|one| one.span.address)
        {
            return Err(Damage::Order);
        }
        entries.retain(|entry| entry.span.len > 0);
        entries.sort_by_key(|entry| entry.span.address);
        super::keep_apart(&mut entries, |entry| &mut entry.span);
        Ok(Self {
            arch,
            version,
            return_address_offset,
            rows: rows.take(rows_len)?.rest().to_vec(),
            entries,
        })
    }

    /// The entry around an address, or else the gap between two.
    pub fn around(&self, address: u64) -> (Span, Option<&Entry>) {
        let (span, index) = around(&self.entries, |entry| entry.span, address);
        (span, index.map(|index| &self.entries[index]))
    }

    pub fn steps(&self, entry: &Entry) -> Result<Vec<Step>, Damage> {
        let mut rows = Reader::new(self.arch, 0, &self.rows);
        rows.take(entry.offset)?;
        let mut attributes = entry.attributes;
        if self.version >= 3 {
            attributes = Attributes {
                row_count: rows.unsigned(2)?,
                information: rows.byte()?,
                is_flexible: rows.byte()? & 0x1f == 1,
                period: rows.unsigned(1)?,
            };
        }
        let start_len = len_of(attributes.information & 0xf)?;
        let mut steps: Vec<Step> = Vec::new();
        for _ in 0..attributes.row_count {
            let start = entry.span.address.saturating_add(rows.unsigned(start_len)?);
            if steps.last().is_some_and(|last| last.start > start) {
                return Err(Damage::Order);
            }
            steps.push(Step {
                start,
                row: Rc::new(self.row(&mut rows, attributes.is_flexible)?),
                arguments_len: 0,
            });
        }
        let is_periodic = attributes.information & 0x10 != 0;
        if is_periodic {
            steps = repeated(&steps, attributes.period, entry.span.len);
        }
        Ok(steps)
    }

    fn row(&self, rows: &mut Reader, is_flexible: bool) -> Result<Row, Damage> {
        let information = rows.byte()?;
        let word_len = len_of(information >> 5 & 3)?;
        let mut words = rows.take(word_len * u64::from(information >> 1 & 0xf))?;
        let mut row = Row {
            cfa: Cfa::Offset(slot::SP, 0),
            places: Vec::new(),
            is_signed: information & 0x80 != 0,
        };
        if words.is_empty() {
            row.places.push((slot::LINK, Place::Undefined));
            return Ok(row);
        }
        let mut return_address = None;
        let frame_pointer;
        if is_flexible {
            row.cfa = match self.flexible_place(&mut words, word_len)? {
                Some(Place::Computed(expression)) => Cfa::Computed(expression),
                _ => return Err(Damage::NoCfa),
            };
            return_address = self.flexible_place(&mut words, word_len)?;
            frame_pointer = self.flexible_place(&mut words, word_len)?;
        } else {
            let base = if information & 1 == 1 {
                slot::SP
            } else {
                slot::FP
            };
            row.cfa = Cfa::Offset(base, words.signed(word_len)?);
            let mut next = || words.signed(word_len).ok().filter(|offset| *offset != 0);
            if self.return_address_offset == 0 {
                return_address = next().map(Place::Saved);
            }
            frame_pointer = next().map(Place::Saved);
        }
        if return_address.is_none() && self.return_address_offset != 0 {
            return_address = Some(Place::Saved(self.return_address_offset));
        }
        row.places
            .extend(frame_pointer.map(|place| (slot::FP, place)));
        row.places
            .extend(return_address.map(|place| (slot::LINK, place)));
        Ok(row)
    }

    /// A word that says how, and an offset.
    fn flexible_place(&self, words: &mut Reader, len: u64) -> Result<Option<Place>, Damage> {
        let control = words.unsigned(len).unwrap_or(0);
        if control == 0 {
            return Ok(None);
        }
        let (is_from_register, is_in_memory) = (control & 1 != 0, control & 2 != 0);
        let offset = words.signed(len)?;
        Ok(Some(match (is_from_register, is_in_memory) {
            (false, true) => Place::Saved(offset),
            (false, false) => Place::Value(offset),
            (true, _) => Place::Computed(self.expression(control >> 3, offset, is_in_memory)?),
        }))
    }

    fn expression(&self, register: u64, offset: i64, loads: bool) -> Result<Expression, Damage> {
        let mut code = vec![DW_OP_bregx.0];
        code.extend(leb128::write::Leb128::unsigned(register).bytes());
        code.extend(leb128::write::Leb128::signed(offset).bytes());
        if loads {
            code.push(DW_OP_deref.0);
        }
        expression::read(self.arch, &code)
    }
}

impl Entry {
    fn read(index: &mut Reader, version: u8, origin: u64) -> Result<Self, Damage> {
        let start = index.signed(if version >= 3 { 8 } else { 4 })?;
        let mut entry = Self {
            span: Span::new(origin.wrapping_add_signed(start), index.unsigned(4)?),
            offset: index.unsigned(4)?,
            attributes: Attributes::default(),
        };
        if version < 3 {
            entry.attributes.row_count = index.unsigned(4)?;
            entry.attributes.information = index.byte()?;
        }
        if version == 2 {
            entry.attributes.period = index.unsigned(1)?;
            index.take(2)?;
        }
        Ok(entry)
    }
}

fn len_of(code: u8) -> Result<u64, Damage> {
    match code {
        0..=2 => Ok(1 << code),
        _ => Err(Damage::Encoding(code)),
    }
}

fn repeated(steps: &[Step], period: u64, len: u64) -> Vec<Step> {
    /// No PLT has more stubs.
    const REPEATS_MAX: usize = 1 << 20;
    let period = if period == 0 { STUB_LEN } else { period };
    let mut all = Vec::new();
    let within = &steps[..steps.len().min(period as usize)];
    for offset in (0..len).step_by(period as usize).take(REPEATS_MAX) {
        all.extend(within.iter().map(|step| Step {
            start: step.start.saturating_add(offset),
            ..step.clone()
        }));
    }
    all
}
