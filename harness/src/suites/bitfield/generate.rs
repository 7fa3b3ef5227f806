//! Struct layouts around one field.
//!
//! The enumeration has, in both byte orders, every packed placement of a field in its first 64
//! bits with every tail, and every natural placement with both signs. The rest is random.

use understudy_model::ByteOrder;
use understudy_model::bitfield::Case;
use understudy_model::bitfield::layout::{Builder, Declared, Layout, Type, TypeIndex};

use crate::engine::Choices;

const SIZES: [u32; 5] = [1, 2, 4, 8, 16];
const SIGNED_NAMES: [&str; 5] = ["signed char", "short", "int", "long long", "__int128"];
const UNSIGNED_NAMES: [&str; 5] = [
    "unsigned char",
    "unsigned short",
    "unsigned int",
    "unsigned long long",
    "unsigned __int128",
];

pub struct Recipe {
    order: ByteOrder,
    target: Shape,
    program: Option<Shape>,
}

/// The innermost record, and up to two structs around it.
#[derive(Clone, Copy)]
struct Shape {
    kind: Kind,
    size: u32,
    signed: bool,
    /// How many of a typedef, `const`, another typedef and `volatile` the type is behind.
    disguises: u64,
    /// `None` for an ordinary member.
    width: Option<u8>,
    lead_bits: u32,
    tail_bytes: u32,
    packed: bool,
    union: bool,
    wrappers: [Option<Wrapper>; 2],
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Int,
    Enum,
    Bool,
}

#[derive(Clone, Copy)]
struct Wrapper {
    holds: Holding,
    lead_bytes: u32,
    tail_bytes: u32,
    packed: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Holding {
    Named,
    Anonymous,
    /// This element of an array of three.
    Element(u32),
}

fn draw_wrapper(choices: &mut Choices) -> Option<Wrapper> {
    const HOLDINGS: [Holding; 5] = [
        Holding::Named,
        Holding::Anonymous,
        Holding::Element(0),
        Holding::Element(1),
        Holding::Element(2),
    ];
    let holds = choices
        .sometimes(6)
        .checked_sub(1)
        .map(|index| HOLDINGS[index as usize]);
    let (lead_bytes, tail_bytes, packed) = (
        choices.any(9) as u32,
        choices.sometimes(8) as u32,
        choices.any(2) == 1,
    );
    Some(Wrapper {
        holds: holds?,
        lead_bytes,
        tail_bytes,
        packed,
    })
}

/// Every choice is drawn whether or not it is used, so that shrinking one does not move the rest.
pub fn draw(choices: &mut Choices) -> Recipe {
    let has_own_program = choices.any(3) == 2;
    let (program_size, program_signed) = (SIZES[choices.any(4) as usize], choices.any(2) == 1);
    let (program_lead, program_width) = (choices.sometimes(64) as u32, choices.any(65) as u32);
    let (outer, inner) = (draw_wrapper(choices), draw_wrapper(choices));
    let union = choices.any(8) == 7;
    let disguises = choices.sometimes(5);
    let kind =
        [Kind::Int, Kind::Int, Kind::Enum, Kind::Enum, Kind::Bool][choices.sometimes(5) as usize];
    let (ordinary, wide) = (choices.any(8) == 7, choices.any(16) == 15);
    // Now and then past what a byte or a half-word can count, in bits or in bytes.
    let far = choices
        .sometimes(128)
        .checked_sub(116)
        .map_or(0, |power| 256 << power);
    let further = far + choices.sometimes(200) as u32;

    let order = choices.each_of(&[ByteOrder::Little, ByteOrder::Big]);
    let packed = choices.each(2) == 1;
    let size = choices.each_of(if packed { &SIZES[..4] } else { &SIZES });
    let size = match kind {
        Kind::Int if wide => 16,
        Kind::Int => size,
        Kind::Enum => size.min(8),
        Kind::Bool => 1,
    };
    let bits = 8 * size as u16;
    let signed = choices.each_if(!packed, 2) == 1 && kind != Kind::Bool;
    let offset = choices.each(if packed { 64 } else { bits }) as u16;
    let width = 1 + choices.each(if packed { bits } else { bits - offset }) as u8;
    let tail_bytes = choices.each_if(packed, 8) as u32;

    let wrappers = [inner, outer];
    // An ordinary member is as aligned as its struct makes it, which is no choice of the loader's.
    let ordinary = ordinary
        && size <= 8
        && !packed
        && wrappers.iter().flatten().all(|wrapper| !wrapper.packed);
    let width = (!ordinary).then_some(if kind == Kind::Bool { 1 } else { width });
    let target = Shape {
        kind,
        size,
        signed,
        disguises,
        width,
        lead_bits: u32::from(offset) + further,
        tail_bytes,
        packed,
        union,
        wrappers,
    };

    let program = has_own_program.then(|| {
        let (size, signed) = if kind == Kind::Int {
            (program_size, program_signed)
        } else {
            (size, signed)
        };
        let widest = if kind == Kind::Bool { 1 } else { 8 * size };
        let width = (program_width < 64).then_some((1 + program_width % widest) as u8);
        // A program declares only what it reads: no packing, no tail and no anonymous levels.
        let wrappers = wrappers.map(|wrapper| {
            let named = wrapper.filter(|wrapper| wrapper.holds != Holding::Anonymous)?;
            Some(Wrapper {
                lead_bytes: 0,
                tail_bytes: 0,
                packed: false,
                ..named
            })
        });
        let union = union
            && inner
                .or(outer)
                .is_none_or(|first| first.holds != Holding::Anonymous);
        Shape {
            kind,
            size,
            signed,
            disguises: 0,
            width,
            lead_bits: program_lead,
            tail_bytes: 0,
            packed: false,
            union,
            wrappers,
        }
    });
    Recipe {
        order,
        target,
        program,
    }
}

pub fn build(recipe: &Recipe) -> Case {
    Case::new(
        recipe.order,
        layout(&recipe.target),
        recipe.program.as_ref().map(layout),
    )
    .expect("generated layouts are valid")
}

fn int(builder: &mut Builder, size: u32, signed: bool) -> TypeIndex {
    let name = if signed { SIGNED_NAMES } else { UNSIGNED_NAMES }[size.ilog2() as usize];
    builder.add(Type::Int {
        name: name.into(),
        size,
        signed,
    })
}

fn filler(builder: &mut Builder, name: &'static str, len: u32) -> Option<Declared> {
    (len > 0).then(|| {
        let byte = int(builder, 1, false);
        Declared {
            name,
            of: if len == 1 {
                byte
            } else {
                builder.add(Type::Array { of: byte, len })
            },
            bit_width: None,
        }
    })
}

fn field_type(builder: &mut Builder, shape: &Shape) -> TypeIndex {
    let plain = match shape.kind {
        Kind::Int => int(builder, shape.size, shape.signed),
        Kind::Enum => builder.add(Type::Enum {
            name: "e".into(),
            size: shape.size,
            signed: shape.signed,
        }),
        Kind::Bool => builder.add(Type::Bool),
    };
    (0..shape.disguises).fold(plain, |of, layer| {
        builder.add(match layer {
            0 => Type::Typedef {
                name: "base_t".into(),
                of,
            },
            1 => Type::Const { of },
            2 => Type::Typedef {
                name: "fixed_t".into(),
                of,
            },
            _ => Type::Volatile { of },
        })
    })
}

fn layout(shape: &Shape) -> Layout {
    /// For each wrapper: the tag of what it holds, and its fillers. Anonymous levels share a scope.
    const NAMES: [[&str; 3]; 2] = [["inner", "before", "after"], ["part", "first", "last"]];
    let mut builder = Builder::default();
    let mut wrappers = shape
        .wrappers
        .iter()
        .zip(NAMES)
        .filter_map(|(wrapper, names)| Some((wrapper.as_ref()?, names)))
        .peekable();
    let tag = |wrapper: Option<&(&Wrapper, [&'static str; 3])>| match wrapper {
        None => "s",
        Some((wrapper, _)) if wrapper.holds == Holding::Anonymous => "",
        Some((_, [tag, ..])) => tag,
    };

    let lead = filler(&mut builder, "lead", shape.lead_bits / 8);
    let odd_bits = (shape.lead_bits % 8) as u8;
    let pad = (odd_bits > 0).then(|| Declared {
        name: "pad",
        of: int(&mut builder, 1, false),
        bit_width: Some(odd_bits),
    });
    let mut path = vec![u32::from(lead.is_some()) + u32::from(pad.is_some())];
    let field = Declared {
        name: "f",
        of: field_type(&mut builder, shape),
        bit_width: shape.width,
    };
    let tail = filler(&mut builder, "tail", shape.tail_bytes);
    let mut held = builder.record(
        tag(wrappers.peek()),
        shape.union,
        shape.packed,
        [lead, pad, Some(field), tail].into_iter().flatten(),
    );

    while let Some((wrapper, [_, before, after])) = wrappers.next() {
        if let Holding::Element(index) = wrapper.holds {
            held = builder.add(Type::Array { of: held, len: 3 });
            path.push(index);
        }
        let lead = filler(&mut builder, before, wrapper.lead_bytes);
        path.push(lead.is_some().into());
        let member = Declared {
            name: if wrapper.holds == Holding::Anonymous {
                ""
            } else {
                "in"
            },
            of: held,
            bit_width: None,
        };
        let tail = filler(&mut builder, after, wrapper.tail_bytes);
        held = builder.record(
            tag(wrappers.peek()),
            false,
            wrapper.packed,
            [lead, Some(member), tail].into_iter().flatten(),
        );
    }
    path.reverse();
    builder.finish(path)
}
