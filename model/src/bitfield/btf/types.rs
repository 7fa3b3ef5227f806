//! Decoded views of single types.

use std::borrow::Cow;

use super::parse::Entry;
use super::{Btf, Error, INT_SIGNED, NESTING_MAX, kind};

/// What a type is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the variants are C's own")]
pub enum Kind {
    Void,
    Int,
    Float,
    Pointer,
    Array,
    Struct,
    Union,
    /// Of 32 or 64 bits.
    Enum,
    Forward,
    Typedef,
    Const,
    Volatile,
    /// `restrict`, or a type tag.
    OtherQualifier,
    Function,
    Prototype,
    Variable,
    /// A section, a declaration's tag, or a kind that only a layout section describes.
    Other,
}

/// One type of some BTF.
#[derive(Clone, Copy)]
pub struct Type<'a> {
    btf: &'a Btf<'a>,
    id: u32,
    /// `void` has none.
    entry: Option<Entry<'a>>,
}

/// A member of a struct or union.
#[derive(Clone)]
pub struct Member<'a> {
    /// Empty for an anonymous one.
    pub name: Cow<'a, str>,
    /// As declared.
    pub ty: Type<'a>,
    /// From the start of the record.
    pub bit_offset: u64,
    /// Set for a bitfield.
    pub bit_width: Option<u8>,
}

/// A constant of an enum.
#[derive(Clone)]
pub struct Enumerator<'a> {
    /// With its flavour.
    pub name: Cow<'a, str>,
    /// One of 32 bits is extended as its enum's sign says.
    pub value: u64,
}

impl<'a> Btf<'a> {
    /// The type with an id. After [`Self::validate`], only 0 is `void`.
    pub fn get(&'a self, id: u32) -> Type<'a> {
        let entry = if id == 0 { None } else { self.entry(id).ok() };
        Type {
            btf: self,
            id,
            entry,
        }
    }

    /// This blob's own types.
    pub fn types(&'a self) -> impl Iterator<Item = Type<'a>> {
        self.ids().zip(&self.entries).map(|(id, entry)| Type {
            btf: self,
            id,
            entry: Some(*entry),
        })
    }

    /// Requires that every type and name that a declaration uses exists.
    pub fn validate(&'a self) -> Result<(), Error> {
        let ids_end = self.ids().end;
        let strings_len = self.strings_len();
        let is_sound = |name: u32, ty: u32| (name as usize) < strings_len && ty < ids_end;
        for (id, entry) in self.ids().zip(&self.entries) {
            let inner = match entry.kind() {
                kind::PTR | kind::VAR | kind::FUNC_PROTO => entry.word(2),
                _ => entry.wrapped().unwrap_or(0),
            };
            if !is_sound(entry.name(), inner)
                || !entry
                    .members()
                    .all(|member| is_sound(member.name, member.ty))
            {
                return Err(Error::Corrupt(format!(
                    "type {id} uses a type or a name that does not exist"
                )));
            }
        }
        Ok(())
    }

    /// BTF does not say, so it is taken from `long`.
    fn pointer_size(&'a self) -> u64 {
        if let Some(base) = self.base {
            return base.pointer_size();
        }
        *self.pointer_size.get_or_init(|| {
            let is_long = |ty: &Type| {
                let name = ty.name();
                name.split(' ').filter(|word| *word == "long").count() == 1
            };
            let mut integers = self.types().filter(|ty| ty.kind() == Kind::Int);
            integers.find(is_long).and_then(Type::size).unwrap_or(8)
        })
    }
}

impl<'a> Type<'a> {
    /// Its id.
    pub fn id(self) -> u32 {
        self.id
    }

    /// Its kind.
    pub fn kind(self) -> Kind {
        let Some(entry) = self.entry else {
            return Kind::Void;
        };
        match entry.kind() {
            kind::INT => Kind::Int,
            kind::FLOAT => Kind::Float,
            kind::PTR => Kind::Pointer,
            kind::ARRAY => Kind::Array,
            kind::STRUCT => Kind::Struct,
            kind::UNION => Kind::Union,
            kind::ENUM | kind::ENUM64 => Kind::Enum,
            kind::FWD => Kind::Forward,
            kind::TYPEDEF => Kind::Typedef,
            kind::CONST => Kind::Const,
            kind::VOLATILE => Kind::Volatile,
            kind::RESTRICT | kind::TYPE_TAG => Kind::OtherQualifier,
            kind::FUNC => Kind::Function,
            kind::FUNC_PROTO => Kind::Prototype,
            kind::VAR => Kind::Variable,
            _ => Kind::Other,
        }
    }

    fn word(self, index: usize) -> u32 {
        self.entry.map_or(0, |entry| entry.word(index))
    }

    fn string(self, offset: u32) -> Cow<'a, str> {
        self.btf.string(offset).unwrap_or_default()
    }

    /// How many members, enumerators or parameters it has.
    pub fn count(self) -> usize {
        self.entry.map_or(0, Entry::count)
    }

    /// Empty if it is anonymous.
    pub fn name(self) -> Cow<'a, str> {
        self.string(self.word(0))
    }

    /// Whether it is a struct or a union.
    pub fn is_record(self) -> bool {
        self.entry.is_some_and(Entry::is_record)
    }

    /// Whether it is a union, or the forward declaration of one.
    pub fn is_union(self) -> bool {
        self.kind() == Kind::Union || (self.kind() == Kind::Forward && self.has_flag())
    }

    /// Whether it is `BTF_KIND_ENUM64`.
    pub fn is_enum64(self) -> bool {
        self.entry.is_some_and(|entry| entry.kind() == kind::ENUM64)
    }

    fn has_flag(self) -> bool {
        self.entry.is_some_and(Entry::flag)
    }

    /// Whether it is a signed integer or enum.
    pub fn is_signed(self) -> bool {
        match self.kind() {
            Kind::Int => self.word(3) & INT_SIGNED != 0,
            Kind::Enum => self.has_flag(),
            _ => false,
        }
    }

    /// Whether it is an integer with an offset of its own, as bitfields had before Linux 4.21.
    pub fn is_offset_int(self) -> bool {
        self.kind() == Kind::Int && self.word(3) >> 16 & 0xff != 0
    }

    /// What it points to, repeats, renames, qualifies, declares or returns.
    pub fn inner(self) -> Self {
        let index = if self.kind() == Kind::Array { 3 } else { 2 };
        self.btf.get(self.word(index))
    }

    /// The elements of an array.
    pub fn length(self) -> u32 {
        self.word(5)
    }

    /// The type behind typedefs and qualifiers. A cycle of them ends at `void`.
    pub fn underlying(mut self) -> Self {
        for _ in 0..NESTING_MAX {
            match self.kind() {
                Kind::Typedef | Kind::Const | Kind::Volatile | Kind::OtherQualifier => {
                    self = self.inner();
                }
                _ => return self,
            }
        }
        self.btf.get(0)
    }

    /// The type behind typedefs, qualifiers and arrays.
    pub fn innermost(mut self) -> Self {
        for _ in 0..NESTING_MAX {
            self = self.underlying();
            if self.kind() != Kind::Array {
                return self;
            }
            self = self.inner();
        }
        self.btf.get(0)
    }

    /// Its bytes, if it has a size of under 4 GiB.
    pub fn size(mut self) -> Option<u64> {
        let mut count: u32 = 1;
        for _ in 0..NESTING_MAX {
            self = self.underlying();
            let each = match self.kind() {
                Kind::Array => {
                    count = count.checked_mul(self.length())?;
                    self = self.inner();
                    continue;
                }
                Kind::Pointer => self.btf.pointer_size() as u32,
                Kind::Int | Kind::Float | Kind::Enum | Kind::Struct | Kind::Union => self.word(2),
                _ => return None,
            };
            return count.checked_mul(each).map(u64::from);
        }
        None
    }

    /// One member of a struct or union.
    pub fn member(self, index: usize) -> Option<Member<'a>> {
        if !self.is_record() || index >= self.count() {
            return None;
        }
        let raw = self.entry?.member(index);
        let mut member = Member {
            name: self.string(raw.name),
            ty: self.btf.get(raw.ty),
            bit_offset: raw.offset.into(),
            bit_width: None,
        };
        if self.has_flag() {
            member.bit_offset &= 0xff_ffff;
            member.bit_width = Some((raw.offset >> 24) as u8).filter(|width| *width > 0);
        }
        Some(member)
    }

    /// The members of a struct or union.
    pub fn members(self) -> impl Iterator<Item = Member<'a>> {
        (0..).map_while(move |index| self.member(index))
    }

    /// The constants of an enum.
    pub fn enumerators(self) -> impl Iterator<Item = Enumerator<'a>> {
        let count = if self.kind() == Kind::Enum {
            self.count()
        } else {
            0
        };
        (0..count).map(move |index| {
            let start = 3 + index * if self.is_enum64() { 3 } else { 2 };
            let low = self.word(start + 1);
            let value = if self.is_enum64() {
                u64::from(self.word(start + 2)) << 32 | u64::from(low)
            } else if self.is_signed() {
                low as i32 as u64
            } else {
                low.into()
            };
            Enumerator {
                name: self.string(self.word(start)),
                value,
            }
        })
    }

    /// The types of a prototype's parameters.
    pub fn parameters(self) -> impl Iterator<Item = Self> {
        (0..self.count()).map(move |index| self.btf.get(self.word(4 + 2 * index)))
    }
}
