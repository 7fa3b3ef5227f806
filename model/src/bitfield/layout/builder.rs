//! How gcc and clang place members on 64-bit System V targets and on BPF.

use super::{Layout, Member, Name, Placement, Record, Type, TypeIndex, size_of};

/// A member as it is written, before it has an offset.
pub struct Declared {
    /// Empty for an anonymous struct or union.
    pub name: &'static str,
    /// Its type.
    pub of: TypeIndex,
    /// Set for a bitfield.
    pub bit_width: Option<u8>,
}

/// Collects types from the innermost to the outermost.
pub struct Builder {
    types: Vec<Type>,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            types: Vec::with_capacity(8),
        }
    }
}

impl Builder {
    /// Adds a type, unless it is already there.
    pub fn add(&mut self, ty: Type) -> TypeIndex {
        self.types
            .iter()
            .position(|known| *known == ty)
            .unwrap_or_else(|| {
                self.types.push(ty);
                self.types.len() - 1
            })
    }

    /// Adds a struct or union, and gives its members their offsets.
    pub fn record(
        &mut self,
        name: &'static str,
        union: bool,
        packed: bool,
        declared: impl IntoIterator<Item = Declared>,
    ) -> TypeIndex {
        let mut end = 0;
        let mut members = Vec::with_capacity(4);
        for Declared {
            name,
            of,
            bit_width,
        } in declared
        {
            let free = if union { 0 } else { end };
            let type_bits = size_of(&self.types, of) as u32 * 8;
            let bits = bit_width.map_or(type_bits, u32::from);
            let bit_offset = match bit_width {
                // A bitfield moves on only to avoid crossing a unit of its type.
                Some(_) if packed || free % type_bits + bits <= type_bits => free,
                None if packed => free.next_multiple_of(8),
                _ => free.next_multiple_of(self.alignment(of) * 8),
            };
            end = end.max(bit_offset + bits);
            members.push(Member {
                name: Name::Borrowed(name),
                of,
                bit_offset,
                bit_width,
            });
        }
        let placement = if packed {
            Placement::Packed
        } else {
            Placement::Natural
        };
        let mut record = Record {
            name: Name::Borrowed(name),
            union,
            placement,
            size: 0,
            members,
        };
        record.size = end
            .div_ceil(8)
            .next_multiple_of(self.record_alignment(&record));
        self.add(Type::Record(record))
    }

    /// The layout whose outermost record is the one added last.
    pub fn finish(self, path: Vec<u32>) -> Layout {
        Layout {
            types: self.types,
            path,
        }
    }

    fn alignment(&self, index: TypeIndex) -> u32 {
        match &self.types[index] {
            Type::Int { size, .. } | Type::Enum { size, .. } => *size,
            Type::Bool => 1,
            Type::Typedef { of, .. }
            | Type::Const { of }
            | Type::Volatile { of }
            | Type::Array { of, .. } => self.alignment(*of),
            Type::Record(record) => self.record_alignment(record),
        }
    }

    fn record_alignment(&self, record: &Record) -> u32 {
        match record.placement {
            Placement::Packed => 1,
            _ => record
                .members
                .iter()
                .map(|member| self.alignment(member.of))
                .max()
                .unwrap_or(1),
        }
    }
}
