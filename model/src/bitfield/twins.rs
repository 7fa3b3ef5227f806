//! What the real loaders answer, defects included. `None` is a refusal.
//!
//! These are rewrites, not subjects. Tests compare each with its loader on every enumerated case.

use super::layout::Type;
use super::{Case, Field, Load, algorithms};

/// libbpf: as [`aya`], but it checks the program's right shift, and a negative one never matches.
pub fn libbpf(case: &Case) -> Option<Load> {
    aya(case).filter(|_| case.program_field().bit_width <= 64)
}

/// aya. It also computes a load for the program's own layout, and fails without one.
pub fn aya(case: &Case) -> Option<Load> {
    algorithms::doubling(case.program_field())?;
    algorithms::doubling(case.field())
}

/// cilium/ebpf from 0.11 on.
pub fn cilium_ebpf(case: &Case) -> Option<Load> {
    let field = case.field();
    // It aligns to the innermost named parent, not to the outermost struct.
    let in_parent = Field {
        bit_offset: field.bit_offset - field.parent_offset * 8,
        ..*field
    };
    let mut load = algorithms::declared_size(&in_parent);
    load.byte_offset += field.parent_offset;
    // A negative shift wraps to a number that does not fit the instruction.
    (load.left_shift >= 0 && load.right_shift >= 0).then_some(load)
}

/// The loads of libbpf and aya: as released, then with `__int128` cut to eight bytes, and then starting from one byte.
pub fn doubling_loads(field: &Field) -> Vec<Load> {
    [field.type_size, field.type_size.min(8), 1]
        .into_iter()
        .filter_map(|type_size| {
            algorithms::doubling(&Field {
                type_size,
                ..*field
            })
        })
        .collect()
}

/// The loads that cilium/ebpf computes, as released and with any of its defects fixed. Some have a negative shift.
pub fn cilium_ebpf_loads(field: &Field) -> Vec<Load> {
    let mut loads = Vec::new();
    for base in [field.parent_offset, 0] {
        let from_base = Field {
            bit_offset: field.bit_offset - base * 8,
            ..*field
        };
        let units = [field.type_size, field.type_size.min(8)].map(|type_size| {
            algorithms::declared_size(&Field {
                type_size,
                ..from_base
            })
        });
        for mut load in units.into_iter().chain(doubling_loads(&from_base)) {
            load.byte_offset += base;
            loads.push(load);
        }
    }
    loads
}

/// cilium/ebpf 0.9, which knows neither signed fields nor 64-bit enums.
pub fn cilium_ebpf_0_9(case: &Case) -> Option<Load> {
    if has_64_bit_enum(case) {
        return None;
    }
    cilium_ebpf(case).map(|load| Load {
        signed: false,
        ..load
    })
}

/// Whether either layout needs `BTF_KIND_ENUM64`.
pub fn has_64_bit_enum(case: &Case) -> bool {
    let mut types = case.target().types.iter().chain(&case.program().types);
    types.any(|ty| matches!(ty, Type::Enum { size: 8, .. }))
}
