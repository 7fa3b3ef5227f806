//! The structs of a scanned file that share their name with a function or a variable, which an excerpt leaves out.

use std::collections::{HashMap, HashSet};

use understudy_model::bitfield::btf::schema::{Definition, Schema, Slot};
use understudy_model::bitfield::btf::{Btf, Kind, Type};
use understudy_model::bitfield::relocation::{Access, RelocationKind, Scenario};

use super::objects::ObjectCase;

/// For each such struct that has bitfields, a read of its first ordinary integer.
pub fn cases(btf: &Btf) -> Vec<ObjectCase> {
    let has_bitfield =
        |ty: &Type| ty.is_record() && ty.members().any(|member| member.bit_width.is_some());
    let records: HashMap<_, _> = btf
        .types()
        .filter(has_bitfield)
        .map(|ty| (ty.name(), ty))
        .collect();
    let mut seen = HashSet::new();
    let mut cases = Vec::new();
    for namesake in btf
        .types()
        .filter(|ty| matches!(ty.kind(), Kind::Function | Kind::Variable))
    {
        if let Some(record) = records.get(&namesake.name())
            && !record.name().is_empty()
            && seen.insert(record.id())
        {
            cases.extend(scenario(*record, namesake, btf).map(ObjectCase::Scenario));
        }
    }
    cases
}

fn scenario(record: Type, namesake: Type, btf: &Btf) -> Option<Scenario> {
    let member = record.members().find(|member| {
        member.bit_width.is_none()
            && !member.name.is_empty()
            && member.ty.underlying().kind() == Kind::Int
    })?;
    let integer = member.ty.underlying();
    let name = record.name().into_owned();

    let mut program = Schema::default();
    let integer = program.add(Definition::Int {
        name: integer.name().into_owned().into(),
        size: integer.size()? as u32,
        signed: integer.is_signed(),
    });
    let root = program.add(Definition::Record {
        name: name.clone().into(),
        union: record.is_union(),
        size: record.size()? as u32,
        members: vec![Slot {
            name: member.name.into_owned().into(),
            of: integer,
            offset: (member.bit_offset / 8) as u32,
        }],
    });
    let mut target = program.clone();
    if namesake.kind() == Kind::Function {
        let prototype = target.add(Definition::Prototype {
            returns: integer,
            parameters: Vec::new(),
        });
        target.add(Definition::Function {
            name: name.into(),
            prototype,
        });
    } else {
        target.add(Definition::Variable {
            name: name.into(),
            of: integer,
        });
    }
    let scenario = Scenario {
        byte_order: btf.byte_order(),
        program,
        target,
        relocation: Access {
            kind: RelocationKind::FieldOffset,
            root,
            indices: vec![0, 0],
            is_load: false,
        },
    };
    scenario.resolved(|_, _, _| ()).ok()?;
    Some(scenario)
}
