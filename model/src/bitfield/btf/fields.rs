//! Finds every bitfield in real BTF, and cuts each out as a case that stands alone.

use std::collections::{BTreeMap, HashSet};

use super::parse::{Entry, RawMember};
use super::{Btf, Error, INT_BOOL, INT_SIGNED, kind};
use crate::bitfield::Case;
use crate::bitfield::layout::{Builder, Member, Placement, Record, Type, TypeIndex};

/// The most bitfields in one file. A kernel has about 2,000.
pub const FIELDS_MAX: u64 = 500_000;

/// The deepest chain of members, arrays, typedefs and qualifiers. A kernel stays under 30.
pub const NESTING_MAX: u16 = 256;

/// The most memory that one file's cases may take. Those of a kernel take about 1 MiB.
const FOOTPRINT_MAX: usize = 256 << 20;

/// How many members before and after a field are kept, to make its excerpt recognisable.
const NEIGHBOURS: usize = 2;

/// What one type holds by value.
#[derive(Clone, Copy)]
enum Survey {
    Unseen,
    Open,
    /// `fields` counts the bitfields that belong to whatever contains this type.
    Done {
        height: u16,
        fields: u64,
    },
}

struct Finder<'a> {
    btf: &'a Btf<'a>,
    surveys: Vec<Survey>,
    /// For each record with bitfields, the members that are or hold one.
    leads: BTreeMap<u32, Vec<usize>>,
    /// The anonymous records that lie inside another record.
    embedded: HashSet<u32>,
}

impl Btf<'_> {
    /// One case for each bitfield of this blob's own types.
    ///
    /// A field belongs to the nearest named struct or union around it. An anonymous one that
    /// stands alone takes the name of its typedef or variable.
    pub fn bitfields(&self) -> Result<Vec<Case>, Error> {
        let surveys = vec![Survey::Unseen; self.ids().end as usize];
        let mut finder = Finder {
            btf: self,
            surveys,
            leads: BTreeMap::new(),
            embedded: HashSet::new(),
        };
        for id in self.ids() {
            finder.survey(id, 0)?;
        }
        let roots = finder.roots()?;
        let total = roots.iter().try_fold(0_u64, |total, (id, _)| {
            Ok(total.saturating_add(finder.fields_in(*id)?))
        })?;
        if total > FIELDS_MAX {
            return Err(Error::Limit(FIELDS_MAX, "bitfields"));
        }
        let (mut cases, mut footprint) = (Vec::new(), 0);
        let mut keep = |case: Case| {
            footprint += case.target().footprint();
            cases.push(case);
            if footprint > FOOTPRINT_MAX {
                Err(Error::Limit(
                    FOOTPRINT_MAX as u64 >> 20,
                    "MiB of types around its bitfields",
                ))
            } else {
                Ok(())
            }
        };
        for (id, name) in &roots {
            finder.collect(name, &mut Vec::new(), *id, &mut keep)?;
        }
        Ok(cases)
    }
}

impl Finder<'_> {
    /// Returns a type's height, having refused cycles and deep nesting below it.
    fn survey(&mut self, id: u32, depth: u16) -> Result<u16, Error> {
        const TOO_DEEP: Error = Error::Limit(NESTING_MAX as u64, "levels of nesting");
        if id == 0 {
            return Ok(0);
        }
        let entry = self.btf.entry(id)?;
        match self.surveys[id as usize] {
            Survey::Done { height, .. } => return Ok(height),
            Survey::Open => return Err(Error::Cyclic(id)),
            Survey::Unseen if depth > NESTING_MAX => return Err(TOO_DEEP),
            Survey::Unseen => self.surveys[id as usize] = Survey::Open,
        }
        let mut height = 0;
        for inner in entry
            .members()
            .map(|member| member.ty)
            .chain(entry.wrapped())
        {
            height = height.max(self.survey(inner, depth + 1)? + 1);
        }
        if height > NESTING_MAX {
            return Err(TOO_DEEP);
        }
        for (index, member) in entry.members().enumerate() {
            if self.fields_at(entry, member)? > 0 {
                self.leads.entry(id).or_default().push(index);
                self.embedded.insert(self.unwrapped(member.ty)?);
            }
        }
        let fields = match entry.wrapped() {
            // A typedef names what it wraps, and a flexible array has no element in the struct.
            Some(_)
                if entry.kind() == kind::TYPEDEF
                    || (entry.kind() == kind::ARRAY && entry.word(5) == 0) =>
            {
                0
            }
            Some(inner) => self.fields_passed_up(inner),
            None if entry.name() == 0 => self.fields_in(id)?,
            None => 0,
        };
        self.surveys[id as usize] = Survey::Done { height, fields };
        Ok(height)
    }

    fn fields_passed_up(&self, id: u32) -> u64 {
        match self.surveys[id as usize] {
            Survey::Done { fields, .. } => fields,
            _ => 0,
        }
    }

    fn fields_at(&self, record: Entry, member: RawMember) -> Result<u64, Error> {
        Ok(match self.placed(record, member)? {
            (_, Some(_)) => u64::from(member.name != 0),
            (_, None) => self.fields_passed_up(member.ty),
        })
    }

    fn fields_in(&self, id: u32) -> Result<u64, Error> {
        let record = self.btf.entry(id)?;
        let mut leads = self.leads.get(&id).into_iter().flatten();
        leads.try_fold(0_u64, |total, index| {
            Ok(total.saturating_add(self.fields_at(record, record.member(*index))?))
        })
    }

    /// The type behind typedefs, qualifiers and arrays.
    fn unwrapped(&self, mut id: u32) -> Result<u32, Error> {
        while id != 0
            && let Some(inner) = self.btf.entry(id)?.wrapped()
        {
            id = inner;
        }
        Ok(id)
    }

    /// A member's bit offset, and its width if it is a bitfield.
    fn placed(&self, record: Entry, member: RawMember) -> Result<(u32, Option<u8>), Error> {
        if record.flag() {
            return Ok((
                member.offset & 0xff_ffff,
                Some((member.offset >> 24) as u8).filter(|width| *width > 0),
            ));
        }
        // Older BTF keeps a bitfield's width and extra offset in its integer type.
        let id = self.unwrapped(member.ty)?;
        let int = if id == 0 {
            None
        } else {
            Some(self.btf.entry(id)?).filter(|ty| ty.kind() == kind::INT)
        };
        Ok(match int {
            Some(int) if u64::from(int.word(3) & 0xff_00ff) != u64::from(int.size()) * 8 => (
                member.offset.saturating_add(int.word(3) >> 16 & 0xff),
                Some(int.word(3) as u8),
            ),
            _ => (member.offset, None),
        })
    }

    /// The records to scan, with their names.
    fn roots(&self) -> Result<Vec<(u32, String)>, Error> {
        let mut borrowed_names = BTreeMap::new();
        for entry in self
            .btf
            .entries
            .iter()
            .filter(|entry| matches!(entry.kind(), kind::TYPEDEF | kind::VAR))
        {
            let id = self.unwrapped(entry.word(2))?;
            if self.leads.contains_key(&id) {
                borrowed_names.entry(id).or_insert(entry.name());
            }
        }
        let mut roots = Vec::new();
        for &id in self.leads.range(self.btf.ids()).map(|(id, _)| id) {
            let own_name = Some(self.btf.entry(id)?.name()).filter(|name| *name != 0);
            match own_name.or(borrowed_names.get(&id).copied()) {
                Some(name) if name != 0 => roots.push((id, self.btf.name(name)?)),
                _ if self.embedded.contains(&id) => {}
                _ => roots.push((id, "<anonymous>".to_owned())),
            }
        }
        Ok(roots)
    }

    /// Hands over the cases under record `id`. `trail` holds the records and members that led to it.
    fn collect(
        &self,
        root_name: &str,
        trail: &mut Vec<(u32, usize)>,
        id: u32,
        keep: &mut impl FnMut(Case) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let record = self.btf.entry(id)?;
        for &index in self.leads.get(&id).into_iter().flatten() {
            let member = record.member(index);
            trail.push((id, index));
            match self.placed(record, member)? {
                (_, Some(_)) => keep(self.excerpt(root_name, trail)?)?,
                (_, None) => self.collect(root_name, trail, self.unwrapped(member.ty)?, keep)?,
            }
            trail.pop();
        }
        Ok(())
    }

    /// The case for the field at the end of `trail`, built from the inside out.
    fn excerpt(&self, root_name: &str, trail: &[(u32, usize)]) -> Result<Case, Error> {
        let mut builder = Builder::default();
        let mut path = Vec::new();
        let mut inner = None;
        for (level, &(id, index)) in trail.iter().enumerate().rev() {
            let record = self.btf.entry(id)?;
            let reach = if inner.is_none() { NEIGHBOURS } else { 0 };
            let mut members = Vec::new();
            for at in index.saturating_sub(reach)..record.count().min(index + reach + 1) {
                let raw = record.member(at);
                let mut arrays = 0;
                let Some(of) = self
                    .copy(raw.ty, inner, &mut builder, &mut arrays)?
                    .filter(|_| at == index || raw.name != 0)
                else {
                    if at == index {
                        return Err(Error::Corrupt(format!(
                            "a bitfield of type {id} is not an integer or an enum"
                        )));
                    }
                    continue;
                };
                if at == index {
                    path.extend(std::iter::repeat_n(0, arrays).chain([members.len() as u32]));
                }
                let (bit_offset, bit_width) = self.placed(record, raw)?;
                members.push(Member {
                    name: self.btf.name(raw.name)?.into(),
                    of,
                    bit_offset,
                    bit_width,
                });
            }
            let name = if level == 0 {
                root_name.to_owned().into()
            } else {
                "".into()
            };
            let union = record.kind() == kind::UNION;
            inner = Some(builder.add(Type::Record(Record {
                name,
                union,
                placement: Placement::Excerpt,
                size: record.size(),
                members,
            })));
        }
        path.reverse();
        Case::new(self.btf.order, builder.finish(path), None).map_err(Error::Corrupt)
    }

    /// Copies a type that is made of integers and enums, or of the record already copied as `inner`.
    fn copy(
        &self,
        id: u32,
        inner: Option<TypeIndex>,
        builder: &mut Builder,
        arrays: &mut usize,
    ) -> Result<Option<TypeIndex>, Error> {
        if id == 0 {
            return Ok(None);
        }
        let entry = self.btf.entry(id)?;
        let name = || self.btf.name(entry.name()).map(Into::into);
        let ty = match (entry.kind(), entry.wrapped()) {
            (wrapper, Some(wrapped)) => {
                let Some(of) = self.copy(wrapped, inner, builder, arrays)? else {
                    return Ok(None);
                };
                *arrays += usize::from(wrapper == kind::ARRAY);
                match wrapper {
                    kind::TYPEDEF => Type::Typedef { name: name()?, of },
                    kind::CONST => Type::Const { of },
                    kind::VOLATILE => Type::Volatile { of },
                    kind::ARRAY => Type::Array {
                        of,
                        len: entry.word(5),
                    },
                    _ => return Ok(Some(of)),
                }
            }
            (kind::INT, _) if entry.word(3) & INT_BOOL != 0 && entry.size() == 1 => Type::Bool,
            (kind::INT, _) => Type::Int {
                name: name()?,
                size: entry.size(),
                signed: entry.word(3) & INT_SIGNED != 0,
            },
            // An enum of no size is only declared.
            (kind::ENUM | kind::ENUM64, _) if entry.size() > 0 => Type::Enum {
                name: name()?,
                size: entry.size(),
                signed: entry.flag(),
            },
            _ => return Ok(inner),
        };
        Ok(Some(builder.add(ty)))
    }
}
