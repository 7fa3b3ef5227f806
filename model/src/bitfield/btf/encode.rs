use super::ext::RelocationRecord;
use super::{HEADER_LEN, HEADER_WITH_LAYOUT_LEN, INT_BOOL, INT_SIGNED, KIND_FLAG, MAGIC, kind};
use crate::ByteOrder;
use crate::bitfield::layout::{Layout, Record, Type, TypeIndex};

/// BTF that is being written.
pub struct Encoder {
    order: ByteOrder,
    /// Room for the header, then the types.
    bytes: Vec<u8>,
    strings: Vec<u8>,
}

/// Encodes a layout. The type at index `n` gets the id `n + 1`.
pub fn encode(layout: &Layout, order: ByteOrder) -> Encoder {
    let mut encoder = Encoder::new(order);
    let array_index_id = id(layout.types.len());
    for ty in &layout.types {
        match ty {
            Type::Int { name, size, signed } => {
                encoder.int(name, *size, if *signed { INT_SIGNED } else { 0 })
            }
            Type::Bool => encoder.int("_Bool", 1, INT_BOOL),
            Type::Enum { name, size, signed } => encoder.enumeration(name, *size, *signed),
            Type::Typedef { name, of } => encoder.entry(name, &[kind::TYPEDEF << 24, id(*of)]),
            Type::Const { of } => encoder.entry("", &[kind::CONST << 24, id(*of)]),
            Type::Volatile { of } => encoder.entry("", &[kind::VOLATILE << 24, id(*of)]),
            Type::Array { of, len } => {
                encoder.entry("", &[kind::ARRAY << 24, 0, id(*of), array_index_id, *len])
            }
            Type::Record(record) => encoder.record(record),
        }
    }
    encoder.int("index", 4, 0);
    encoder
}

fn id(index: TypeIndex) -> u32 {
    index as u32 + 1
}

impl Encoder {
    pub(super) fn new(order: ByteOrder) -> Self {
        let mut encoder = Self {
            order,
            bytes: Vec::with_capacity(512),
            strings: Vec::with_capacity(128),
        };
        encoder.bytes.resize(HEADER_LEN as usize, 0);
        encoder.strings.push(0);
        encoder
    }

    /// Adds a string, and returns its offset.
    pub fn string(&mut self, text: &str) -> u32 {
        if text.is_empty() {
            return 0;
        }
        let offset = self.strings.len() as u32;
        self.strings.extend_from_slice(text.as_bytes());
        self.strings.push(0);
        offset
    }

    /// The finished BTF.
    pub fn into_bytes(self) -> Vec<u8> {
        self.into_bytes_with(&[])
    }

    /// The same, with a layout section unless that is empty.
    pub(super) fn into_bytes_with(mut self, layouts: &[u8]) -> Vec<u8> {
        let types_len = self.bytes.len() as u32 - HEADER_LEN;
        let layouts_len = layouts.len() as u32;
        let mut header_len = HEADER_LEN;
        if !layouts.is_empty() {
            header_len = HEADER_WITH_LAYOUT_LEN;
            let end = HEADER_LEN as usize;
            self.bytes
                .splice(end..end, self.order.words(&[types_len, layouts_len]));
        }
        let header = [
            preamble(self.order),
            header_len,
            0,
            types_len,
            types_len + layouts_len,
            self.strings.len() as u32,
        ];
        for (slot, word) in self.bytes.chunks_exact_mut(4).zip(header) {
            slot.copy_from_slice(&self.order.word(word));
        }
        self.bytes.extend_from_slice(layouts);
        self.bytes.extend_from_slice(&self.strings);
        self.bytes
    }

    /// The `.BTF.ext` section for CO-RE relocations of one section's instructions.
    pub fn relocations(&mut self, section: &str, records: &[RelocationRecord]) -> Vec<u8> {
        const EXT_HEADER_LEN: u32 = 32;
        let count = records.len() as u32;
        // The function and line tables hold nothing but their record sizes, which are 8 and 16.
        let mut words = vec![
            preamble(self.order),
            EXT_HEADER_LEN,
            0,
            4,
            4,
            4,
            8,
            12 + 16 * count,
            8,
            16,
        ];
        words.extend([16, self.string(section), count]);
        words.extend(records.iter().flat_map(RelocationRecord::words));
        self.order.words(&words)
    }

    /// Every type, member and enumerator starts with its name.
    pub(super) fn entry(&mut self, name: &str, words: &[u32]) {
        let name = self.string(name);
        self.bytes.extend_from_slice(&self.order.word(name));
        for word in words {
            self.bytes.extend_from_slice(&self.order.word(*word));
        }
    }

    pub(super) fn int(&mut self, name: &str, size: u32, encoding: u32) {
        self.entry(name, &[kind::INT << 24, size, encoding | (size * 8)]);
    }

    fn enumeration(&mut self, name: &str, size: u32, signed: bool) {
        let (kind, value): (_, &[u32]) = if size == 8 {
            (kind::ENUM64, &[0, 0])
        } else {
            (kind::ENUM, &[0])
        };
        self.entry(
            name,
            &[if signed { KIND_FLAG } else { 0 } | kind << 24 | 1, size],
        );
        self.entry("zero", value);
    }

    fn record(&mut self, record: &Record) {
        let kind = if record.union {
            kind::UNION
        } else {
            kind::STRUCT
        };
        let flag = if record
            .members
            .iter()
            .any(|member| member.bit_width.is_some())
        {
            KIND_FLAG
        } else {
            0
        };
        self.entry(
            &record.name,
            &[flag | kind << 24 | record.members.len() as u32, record.size],
        );
        for member in &record.members {
            self.entry(
                &member.name,
                &[
                    id(member.of),
                    u32::from(member.bit_width.unwrap_or(0)) << 24 | member.bit_offset,
                ],
            );
        }
    }
}

/// The 16-bit magic number, the version and the flags, as one word.
fn preamble(order: ByteOrder) -> u32 {
    match order {
        ByteOrder::Little => 1 << 16 | u32::from(MAGIC),
        ByteOrder::Big => u32::from(MAGIC) << 16 | 1 << 8,
    }
}
