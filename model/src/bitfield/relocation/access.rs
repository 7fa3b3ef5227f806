//! What a relocation names in the program's own types.

use std::borrow::Cow;

use super::{RelocationKind, essential_name};
use crate::ByteOrder;
use crate::bitfield::Field;
use crate::bitfield::btf::ext::RelocationRecord;
use crate::bitfield::btf::{Btf, Enumerator, Kind, Member, Type};

/// `BPF_CORE_SPEC_MAX_LEN`: the most levels of an access, with the anonymous ones.
pub const LEVELS_MAX: usize = 64;

/// A decoded relocation.
#[derive(Clone)]
pub struct Relocation<'a> {
    /// What it asks for.
    pub kind: RelocationKind,
    /// The type at which it starts.
    pub root: Type<'a>,
    /// What it is about.
    pub subject: Subject<'a>,
}

/// What a relocation is about.
#[derive(Clone)]
pub enum Subject<'a> {
    /// The root itself.
    Type,
    /// The enumerator at a position.
    Enumerator(usize, Enumerator<'a>),
    /// A member or an element, and the steps by which another layout's is found.
    Field(Place<'a>, Vec<Step<'a>>),
}

/// A level of an access that does not depend on the layout. Anonymous members are none.
#[derive(Clone)]
pub enum Step<'a> {
    /// A name, and the type that the program expects.
    Member(Cow<'a, str>, Type<'a>),
    /// An index into an array.
    Element(u32),
}

/// Where an access ends, in one layout.
#[derive(Clone)]
pub struct Place<'a> {
    /// The outermost type.
    pub root: Type<'a>,
    /// The index with which the pointer to the root is used.
    pub root_index: u32,
    /// As declared.
    pub ty: Type<'a>,
    /// From where the pointer points.
    pub bit_offset: u64,
    /// Set for a bitfield.
    pub bit_width: Option<u8>,
    /// The position of the member at each level that is a record.
    pub members: Vec<usize>,
    /// Whether the last step was an index.
    pub is_element: bool,
    /// Whether it lies in a flexible array, and so past the root's end.
    pub is_in_flexible_array: bool,
    /// The record that it is a member of, and that record's bit offset.
    pub parent: Option<(Type<'a>, u64)>,
    /// Whether it is the last member of its record.
    is_last: bool,
    pub(super) levels: usize,
}

impl<'a> Place<'a> {
    /// `root[index]`, if that has a size.
    pub(super) fn at_root(root: Type<'a>, index: u32) -> Option<Self> {
        Some(Self {
            root,
            root_index: index,
            ty: root,
            bit_offset: bits_in(index, root)?,
            bit_width: None,
            members: Vec::new(),
            is_element: true,
            is_in_flexible_array: false,
            parent: None,
            is_last: false,
            levels: 1,
        })
    }

    pub(super) fn enter_member(&mut self, index: usize, member: &Member<'a>) {
        self.is_last = index + 1 == self.ty.underlying().count();
        self.parent = Some((self.ty.underlying(), self.bit_offset));
        self.ty = member.ty;
        self.bit_offset += member.bit_offset;
        self.bit_width = member.bit_width;
        self.members.push(index);
        self.is_element = false;
        self.levels += 1;
    }

    /// Whether it is an array of no length that ends its record.
    pub fn is_flexible_array(&self) -> bool {
        let ty = self.ty.underlying();
        self.is_last && ty.kind() == Kind::Array && ty.length() == 0
    }

    /// Returns nothing, and stays where it is, unless this is an array that has the element.
    pub(super) fn enter_element(&mut self, index: u32) -> Option<()> {
        let array = self.ty.underlying();
        if array.kind() != Kind::Array || (index >= array.length() && !self.is_flexible_array()) {
            return None;
        }
        self.bit_offset += bits_in(index, array.inner())?;
        self.is_in_flexible_array |= self.is_flexible_array();
        self.ty = array.inner();
        self.is_element = true;
        self.is_last = false;
        self.levels += 1;
        Some(())
    }

    /// Bytes in its declared type.
    pub fn size(&self) -> u64 {
        self.ty.size().unwrap_or(0)
    }

    /// Its numbers, counted from where the pointer points.
    pub fn field(&self, order: ByteOrder) -> Field {
        let size = self.size() as i64;
        let root_end = bits_in(self.root_index.saturating_add(1), self.root).unwrap_or(0) / 8;
        let is_unbounded = self.is_in_flexible_array || self.is_flexible_array();
        Field {
            signed: self.ty.underlying().is_signed(),
            is_bitfield: self.bit_width.is_some(),
            ..Field::new(
                order,
                if is_unbounded {
                    i64::MAX / 16
                } else {
                    root_end as i64
                },
                size,
                self.bit_offset as i64,
                self.bit_width.map_or(8 * size, i64::from),
            )
        }
    }
}

/// Bits in some elements of a type, if they are fewer than any real access spans.
fn bits_in(count: u32, ty: Type) -> Option<u64> {
    let bytes = u64::from(count) * ty.size()?;
    if bytes >> 40 == 0 {
        Some(8 * bytes)
    } else {
        None
    }
}

impl<'a> Relocation<'a> {
    /// Decodes a record, or says what no compiler would have written.
    pub fn decode(btf: &'a Btf<'a>, record: &RelocationRecord) -> Result<Self, String> {
        let kind = RelocationKind::ALL.get(record.kind as usize);
        let kind =
            kind.ok_or_else(|| format!("a relocation is of unknown kind {}", record.kind))?;
        let text = btf
            .string(record.access_offset)
            .map_err(|error| error.to_string())?;
        let indices: Result<Vec<u32>, _> = text.split(':').map(str::parse).collect();
        let decoded = indices
            .ok()
            .and_then(|indices| Self::new(btf.get(record.type_id), *kind, &indices));
        decoded.ok_or_else(|| {
            format!(
                "the relocation `{text:.40}` does not fit type {}",
                record.type_id
            )
        })
    }

    /// The relocation with the indices of an access string, if they fit the type.
    pub fn new(root: Type<'a>, kind: RelocationKind, indices: &[u32]) -> Option<Self> {
        let subject = match *indices {
            [first, ref rest @ ..] if kind.is_of_field() => follow(root, first, rest)?,
            [index] if kind.is_of_enumerator() => {
                let enumerator = root.underlying().enumerators().nth(index as usize)?;
                Subject::Enumerator(index as usize, enumerator)
            }
            [0] if root.kind() != Kind::Void => Subject::Type,
            _ => return None,
        };
        Some(Self {
            kind,
            root,
            subject,
        })
    }

    /// The field, if it is about one.
    pub fn place(&self) -> Option<&Place<'a>> {
        match &self.subject {
            Subject::Field(place, _) => Some(place),
            _ => None,
        }
    }

    /// The field as a designator without its first dot, such as `rate[1].flags`.
    pub fn designator(&self) -> String {
        let mut text = String::new();
        if let Subject::Field(_, steps) = &self.subject {
            for step in steps {
                match step {
                    Step::Member(name, _) => text += &format!(".{name}"),
                    Step::Element(index) => text += &format!("[{index}]"),
                }
            }
        }
        text.trim_start_matches('.').to_owned()
    }

    /// `struct.field`, `enum.ENUMERATOR` or the type, without flavours.
    pub fn location(&self) -> String {
        let name = self.root.name();
        let root = if name.is_empty() {
            "<anonymous>"
        } else {
            essential_name(&name)
        };
        match &self.subject {
            Subject::Enumerator(_, enumerator) => {
                format!("{root}.{}", essential_name(&enumerator.name))
            }
            Subject::Field(_, steps) if !steps.is_empty() => {
                format!("{root}.{}", self.designator())
            }
            _ => root.to_owned(),
        }
    }
}

fn follow<'a>(root: Type<'a>, root_index: u32, indices: &[u32]) -> Option<Subject<'a>> {
    if indices.len() >= LEVELS_MAX {
        return None;
    }
    let mut place = Place::at_root(root, root_index)?;
    // An access that ends at an anonymous member is relocated as far as its last name or index.
    let mut last_named = place.clone();
    let mut steps = Vec::new();
    for &index in indices {
        if let Some(member) = place.ty.underlying().member(index as usize) {
            place.enter_member(index as usize, &member);
            if member.name.is_empty() {
                continue;
            }
            steps.push(Step::Member(member.name, member.ty));
        } else {
            place.enter_element(index)?;
            steps.push(Step::Element(index));
        }
        last_named = place.clone();
    }
    Some(Subject::Field(last_named, steps))
}
