//! A program's type, what a kernel may have made of it, and one relocation between the two.
//!
//! The enumeration has every kind of relocation on every shape, with each deviation by itself. The rest combine them.

mod shapes;

use understudy_model::ByteOrder;
use understudy_model::bitfield::btf::schema::{Definition, Schema};
use understudy_model::bitfield::relocation::{Access, RelocationKind, Scenario};

use crate::engine::Choices;
use shapes::{Change, Leaf, Shape, Side};

/// The name of the root.
const NAME: &str = "s";

pub struct Recipe {
    order: ByteOrder,
    kind: RelocationKind,
    is_load: bool,
    shape: Shape,
    change: Change,
    leaf: Leaf,
    target_leaf: Option<Leaf>,
    /// How many of a typedef, `const` and `volatile` the target's leaf is behind.
    disguises: usize,
    has_flavour: bool,
    presence: Presence,
    namesake: Namesake,
    format: Format,
}

/// The kernel's candidates.
#[derive(Clone, Copy, PartialEq)]
enum Presence {
    Once,
    Absent,
    OnlyDeclared,
    Flavoured,
    TwiceAlike,
    TwiceUnlike,
    AfterOneThatLacksIt,
}

/// Something else of the root's name.
#[derive(Clone, Copy)]
enum Namesake {
    None,
    Function,
    Variable,
    OtherType,
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Plain,
    WithLayout,
    WithFutureKind,
}

const PRESENCES: [Presence; 7] = [
    Presence::Once,
    Presence::Absent,
    Presence::OnlyDeclared,
    Presence::Flavoured,
    Presence::TwiceAlike,
    Presence::TwiceUnlike,
    Presence::AfterOneThatLacksIt,
];
const NAMESAKES: [Namesake; 4] = [
    Namesake::None,
    Namesake::Function,
    Namesake::Variable,
    Namesake::OtherType,
];
const FORMATS: [Format; 3] = [Format::Plain, Format::WithLayout, Format::WithFutureKind];

/// How many values each deviation has. The first of each is none.
const DEVIATIONS: [usize; 8] = [
    Change::ALL.len(),
    Leaf::ALL.len(),
    Leaf::ALL.len() + 1,
    4,
    2,
    PRESENCES.len(),
    NAMESAKES.len(),
    FORMATS.len(),
];

/// Every choice is drawn whether or not it is used, so that shrinking one does not move the rest.
pub fn draw(choices: &mut Choices) -> Recipe {
    let mut values = DEVIATIONS.map(|count| choices.sometimes(count as u64) as usize);
    // Old loaders reject a layout section, which would hide all else.
    let keeps_format = choices.any(8) == 7;
    if !keeps_format {
        values[7] = 0;
    }
    let mut single =
        choices.each(1 + DEVIATIONS.iter().map(|count| count - 1).sum::<usize>() as u16) as usize;
    for (value, count) in values.iter_mut().zip(DEVIATIONS) {
        if (1..count).contains(&single) {
            *value = single;
        }
        single = single.saturating_sub(count - 1);
    }
    let [
        change,
        leaf,
        target_leaf,
        disguises,
        flavour,
        presence,
        namesake,
        format,
    ] = values;

    let order = choices.each_of(&[ByteOrder::Little, ByteOrder::Big]);
    // The one after the last is a load at a field's offset.
    let kind = RelocationKind::ALL.get(choices.each(RelocationKind::ALL.len() as u16 + 1) as usize);
    let is_load = kind.is_none();
    let kind = kind.copied().unwrap_or(RelocationKind::FieldOffset);
    let shape = choices.each_of(Shape::for_kind(kind, is_load));

    // The compiler gives a sign and shifts only for numbers.
    let needs_number = matches!(
        kind,
        RelocationKind::FieldSigned | RelocationKind::LeftShift | RelocationKind::RightShift
    );
    let leaf = match Leaf::ALL[leaf] {
        Leaf::Pointer | Leaf::Double if needs_number => Leaf::U64,
        Leaf::Record if needs_number || is_load => Leaf::U64,
        leaf => leaf,
    };
    Recipe {
        order,
        kind,
        is_load,
        shape,
        change: Change::ALL[change],
        leaf,
        target_leaf: target_leaf.checked_sub(1).map(|index| Leaf::ALL[index]),
        disguises,
        has_flavour: flavour == 1,
        presence: PRESENCES[presence],
        namesake: NAMESAKES[namesake],
        format: FORMATS[format],
    }
}

pub fn build(recipe: &Recipe) -> Scenario {
    let mut program = Schema::default();
    let side = Side {
        name: if recipe.has_flavour { "s___new" } else { NAME },
        leaf: recipe.leaf,
        disguises: 0,
        change: Change::None,
        is_target: false,
    };
    let root = shapes::add(recipe.shape, &side, &mut program);
    Scenario {
        byte_order: recipe.order,
        program,
        target: target(recipe),
        relocation: Access {
            kind: recipe.kind,
            root,
            indices: recipe.shape.indices().into(),
            is_load: recipe.is_load,
        },
    }
}

fn target(recipe: &Recipe) -> Schema {
    let mut target = Schema {
        types: Vec::new(),
        has_layout: recipe.format != Format::Plain,
    };
    // It also makes the kernel's ids differ from the program's.
    let long = Leaf::S64.add(&mut target);
    if recipe.format == Format::WithFutureKind {
        target.add(Definition::Future);
    }
    let name = NAME.into();
    match recipe.namesake {
        Namesake::None => {}
        Namesake::Function => {
            let prototype = target.add(Definition::Prototype {
                returns: long,
                parameters: Vec::new(),
            });
            target.add(Definition::Function { name, prototype });
        }
        Namesake::Variable => {
            target.add(Definition::Variable { name, of: long });
        }
        Namesake::OtherType if recipe.shape.is_typedef() => {
            target.add(Definition::Record {
                name,
                union: false,
                size: 0,
                members: Vec::new(),
            });
        }
        Namesake::OtherType => {
            target.add(Definition::Typedef { name, of: long });
        }
    }

    let side = Side {
        name: if recipe.presence == Presence::Flavoured {
            "s___2"
        } else {
            NAME
        },
        leaf: recipe.target_leaf.unwrap_or(recipe.leaf),
        disguises: recipe.disguises,
        change: recipe.change,
        is_target: true,
    };
    let other = match recipe.presence {
        Presence::Absent => return target,
        Presence::OnlyDeclared => {
            target.add(Definition::Forward {
                name: NAME.into(),
                union: false,
            });
            return target;
        }
        Presence::Once | Presence::Flavoured => None,
        Presence::TwiceAlike => Some(side.change),
        Presence::TwiceUnlike if side.change == Change::Grown => Some(Change::None),
        Presence::TwiceUnlike => Some(Change::Grown),
        Presence::AfterOneThatLacksIt => Some(Change::Renamed),
    };
    if let Some(change) = other {
        shapes::add(recipe.shape, &Side { change, ..side }, &mut target);
    }
    let count = target.types.len();
    let root = shapes::add(recipe.shape, &side, &mut target);
    // Deduplication is not perfect, and leaves such copies in real kernels.
    if target.types.len() == count {
        target.types.push(target.types[root as usize - 1].clone());
    }
    target
}
