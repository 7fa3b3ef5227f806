use std::borrow::Cow;
use std::sync::OnceLock;

use super::{HEADER_LEN, HEADER_WITH_LAYOUT_LEN, KIND_FLAG, MAGIC, kind};
use crate::ByteOrder;

/// The most bytes of BTF in one file. A kernel has about 5 MiB.
pub const BYTES_MAX: u64 = 256 << 20;

/// The most bytes in a name. The kernel allows 512.
pub const NAME_MAX: usize = 4096;

/// Why some BTF cannot be read.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The magic number is missing.
    #[error("this is neither raw BTF nor an ELF file")]
    Foreign,
    /// The bytes end early.
    #[error("the BTF is truncated: {0} runs past its end")]
    Truncated(&'static str),
    /// It continues other BTF, which was not given.
    #[error("this is split BTF, as a kernel module has: name the kernel's BTF with --base")]
    NeedsBase,
    /// It continues other BTF than the one given.
    #[error("this split BTF was not built against that base: {0}")]
    WrongBase(String),
    /// A type contains itself.
    #[error("the BTF is cyclic: type {0} contains itself")]
    Cyclic(u32),
    /// A stated limit is exceeded.
    #[error("the BTF is over the limit of {0} {1}")]
    Limit(u64, &'static str),
    /// Anything else that no compiler writes.
    #[error("the BTF is corrupt: {0}")]
    Corrupt(String),
}

/// An index into the bytes of one BTF blob.
pub struct Btf<'a> {
    pub(super) order: ByteOrder,
    pub(super) base: Option<&'a Btf<'a>>,
    pub(super) entries: Vec<Entry<'a>>,
    strings: &'a [u8],
    /// `struct btf_layout` for each kind, by which a reader can pass over kinds that it does not know.
    layouts: &'a [u8],
    pub(super) pointer_size: OnceLock<u64>,
}

/// One type, still encoded.
#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    order: ByteOrder,
    bytes: &'a [u8],
}

/// One member of a struct or union, still encoded.
#[derive(Clone, Copy)]
pub(super) struct RawMember {
    pub name: u32,
    pub ty: u32,
    pub offset: u32,
}

impl Entry<'_> {
    pub fn word(self, index: usize) -> u32 {
        let bytes = self.bytes.as_chunks().0[index];
        match self.order {
            ByteOrder::Little => u32::from_le_bytes(bytes),
            ByteOrder::Big => u32::from_be_bytes(bytes),
        }
    }

    pub fn name(self) -> u32 {
        self.word(0)
    }

    pub fn kind(self) -> u32 {
        self.word(1) >> 24 & 0x7f
    }

    pub fn flag(self) -> bool {
        self.word(1) & KIND_FLAG != 0
    }

    pub fn count(self) -> usize {
        (self.word(1) & 0xff_ffff) as usize
    }

    pub fn size(self) -> u32 {
        self.word(2)
    }

    pub fn is_record(self) -> bool {
        matches!(self.kind(), kind::STRUCT | kind::UNION)
    }

    pub fn member(self, index: usize) -> RawMember {
        let at = 3 + 3 * index;
        RawMember {
            name: self.word(at),
            ty: self.word(at + 1),
            offset: self.word(at + 2),
        }
    }

    pub fn members(self) -> impl Iterator<Item = RawMember> {
        (0..if self.is_record() { self.count() } else { 0 }).map(move |index| self.member(index))
    }

    /// The type that this one renames, qualifies or repeats.
    pub fn wrapped(self) -> Option<u32> {
        match self.kind() {
            kind::TYPEDEF | kind::VOLATILE | kind::CONST | kind::RESTRICT | kind::TYPE_TAG => {
                Some(self.word(2))
            }
            kind::ARRAY => Some(self.word(3)),
            _ => None,
        }
    }

    fn len(self, layouts: &[u8]) -> Option<usize> {
        let extra = match self.kind() {
            kind::INT | kind::VAR | kind::DECL_TAG => 4,
            kind::ARRAY => 12,
            kind::STRUCT | kind::UNION | kind::DATASEC | kind::ENUM64 => 12 * self.count(),
            kind::ENUM | kind::FUNC_PROTO => 8 * self.count(),
            kind::PTR
            | kind::FWD
            | kind::TYPEDEF
            | kind::VOLATILE
            | kind::CONST
            | kind::RESTRICT
            | kind::FUNC
            | kind::FLOAT
            | kind::TYPE_TAG => 0,
            unknown => {
                let &[once, each, _, _] = layouts.as_chunks().0.get(unknown as usize)?;
                if once % 4 != 0 || each % 4 != 0 {
                    return None;
                }
                usize::from(once) + usize::from(each) * self.count()
            }
        };
        Some(12 + extra)
    }
}

impl<'a> Btf<'a> {
    /// Indexes a blob. `base` is used only if the blob is split BTF.
    pub fn parse(bytes: &'a [u8], base: Option<&'a Btf<'a>>) -> Result<Self, Error> {
        let order = [ByteOrder::Little, ByteOrder::Big]
            .into_iter()
            .find(|order| {
                bytes
                    .get(..2)
                    .is_some_and(|magic| order.number(magic) == u64::from(MAGIC))
            })
            .ok_or(Error::Foreign)?;
        if bytes.len() as u64 > BYTES_MAX {
            return Err(Error::Limit(BYTES_MAX >> 20, "MiB"));
        }
        let header = bytes
            .get(..HEADER_LEN as usize)
            .ok_or(Error::Truncated("the header"))?;
        let word = |index: usize| order.number(&bytes[index * 4..][..4]) as usize;
        if header[2] != 1 || word(1) < header.len() {
            return Err(Error::Corrupt(format!(
                "the header gives version {} and length {}",
                header[2],
                word(1)
            )));
        }
        let section = |at, what| {
            bytes
                .get(word(1) + word(at)..word(1) + word(at) + word(at + 1))
                .ok_or(Error::Truncated(what))
        };
        let (types, strings) = (
            section(2, "the type section")?,
            section(4, "the string section")?,
        );
        let mut layouts: &[u8] = &[];
        if word(1) >= HEADER_WITH_LAYOUT_LEN as usize {
            layouts = section(6, "the layout section")?;
        }
        // Only whole BTF starts its strings with the empty one.
        let base = if strings.first() == Some(&0) {
            None
        } else {
            Some(base.ok_or(Error::NeedsBase)?)
        };
        if base.is_some_and(|base| base.order != order) {
            return Err(Error::WrongBase("their byte orders differ".into()));
        }
        if let Some(base) = base
            && layouts.is_empty()
        {
            layouts = base.layouts;
        }
        let mut btf = Self {
            order,
            base,
            // Few types are shorter.
            entries: Vec::with_capacity(types.len() / 20),
            strings,
            layouts,
            pointer_size: OnceLock::new(),
        };
        btf.index(types)?;
        if let Some(base) = base {
            btf.check_names_against(base)?;
        }
        Ok(btf)
    }

    fn index(&mut self, mut types: &'a [u8]) -> Result<(), Error> {
        while !types.is_empty() {
            let head = Entry {
                order: self.order,
                bytes: types.get(..12).ok_or(Error::Truncated("the last type"))?,
            };
            let len = head.len(self.layouts).ok_or_else(|| {
                Error::Corrupt(format!(
                    "type {} is of unknown kind {}, which no layout section describes",
                    self.ids().end,
                    head.kind()
                ))
            })?;
            let (bytes, rest) = types
                .split_at_checked(len)
                .ok_or(Error::Truncated("the last type"))?;
            self.entries.push(Entry { bytes, ..head });
            types = rest;
        }
        Ok(())
    }

    /// Split BTF does not name its base, but against another one its names start inside strings.
    fn check_names_against(&self, base: &Self) -> Result<(), Error> {
        let byte = |offset: usize| {
            base.strings
                .get(offset)
                .or_else(|| self.strings.get(offset - base.strings.len()))
        };
        for (id, entry) in self.ids().zip(&self.entries) {
            let mut names = entry
                .members()
                .map(|member| member.name)
                .chain([entry.name()]);
            if names.any(|name| name > 0 && byte(name as usize - 1) != Some(&0)) {
                return Err(Error::WrongBase(format!(
                    "a name in type {id} does not start a string"
                )));
            }
        }
        Ok(())
    }

    /// The ids of this blob's own types.
    pub(super) fn ids(&self) -> std::ops::Range<u32> {
        let first = self.base.map_or(1, |base| base.ids().end);
        first..first + self.entries.len() as u32
    }

    pub(super) fn entry(&self, id: u32) -> Result<Entry<'a>, Error> {
        match (id.checked_sub(self.ids().start), self.base) {
            (None, Some(base)) => base.entry(id),
            (index, _) => index
                .and_then(|index| self.entries.get(index as usize).copied())
                .ok_or_else(|| Error::Corrupt(format!("type {id} is used but does not exist"))),
        }
    }

    /// The byte order of the machine that it describes.
    pub fn byte_order(&self) -> ByteOrder {
        self.order
    }

    /// Whether it continues other BTF.
    pub fn is_split(&self) -> bool {
        self.base.is_some()
    }

    /// Bytes of strings, with those of the base.
    pub(super) fn strings_len(&self) -> usize {
        self.strings.len() + self.base.map_or(0, |base| base.strings.len())
    }

    pub(super) fn name(&self, offset: u32) -> Result<String, Error> {
        self.string(offset).map(Cow::into_owned)
    }

    /// The string at an offset.
    pub fn string(&self, offset: u32) -> Result<Cow<'a, str>, Error> {
        let (strings, start) = match self.base {
            Some(base) if offset as usize >= base.strings.len() => {
                (self.strings, offset as usize - base.strings.len())
            }
            Some(base) => (base.strings, offset as usize),
            None => (self.strings, offset as usize),
        };
        let rest = strings.get(start..).unwrap_or_default();
        match rest.iter().take(NAME_MAX + 1).position(|byte| *byte == 0) {
            Some(len) => Ok(String::from_utf8_lossy(&rest[..len])),
            None if rest.len() > NAME_MAX => Err(Error::Limit(NAME_MAX as u64, "bytes in a name")),
            None => Err(Error::Corrupt(format!(
                "the name at offset {offset} is outside the string section"
            ))),
        }
    }
}
