//! The types that relocations are about, and the ways in which a kernel changes them.

use understudy_model::bitfield::btf::schema::{Definition, Id, Schema, Slot};
use understudy_model::bitfield::relocation::RelocationKind;

/// The type of the member `f`, or of its elements.
#[derive(Clone, Copy, PartialEq)]
pub enum Leaf {
    U32,
    U64,
    U8,
    S32,
    S64,
    /// As `S64`, under another name.
    LongLong,
    Enum,
    Pointer,
    Double,
    Record,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Member,
    InNamedStruct,
    InAnonymousUnion,
    InArrayOfStructs,
    /// `s[2].f`.
    InThirdRoot,
    InTypedef,
    Element,
    FlexibleElement,
    MatrixElement,
    WholeArray,

    Struct,
    Union,
    WithInnerStruct,
    WithPointer,
    Alias,
    ArrayAlias,
    FunctionAlias,

    Enum,
    NegativeEnum,
    TopBitEnum,
    WideEnum,
    WidenedEnum,
    FlavouredEnumerator,
    EnumAlias,
}

/// What the kernel does to a shape. Some changes leave some shapes as they are.
#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    None,
    /// A member, an enumerator or a parameter comes first.
    Grown,
    Renamed,
    InAnonymousStruct,
    /// An inner struct becomes a union, or is only declared if it is behind a pointer.
    OtherInnerKind,
    Shorter,
    Longer,
    Flexible,
    /// An array of no length that is not the last member.
    EmptyInTheMiddle,
    NoArray,
}

/// One of the two layouts of a shape.
#[derive(Clone, Copy)]
pub struct Side {
    pub name: &'static str,
    pub leaf: Leaf,
    pub disguises: usize,
    pub change: Change,
    pub is_target: bool,
}

impl Change {
    pub const ALL: [Self; 10] = [
        Self::None,
        Self::Grown,
        Self::Renamed,
        Self::InAnonymousStruct,
        Self::OtherInnerKind,
        Self::Shorter,
        Self::Longer,
        Self::Flexible,
        Self::EmptyInTheMiddle,
        Self::NoArray,
    ];
}

impl Shape {
    /// The first six end at a member, and the first nine at something that can be loaded.
    const OF_FIELDS: [Self; 10] = [
        Self::Member,
        Self::InNamedStruct,
        Self::InAnonymousUnion,
        Self::InArrayOfStructs,
        Self::InThirdRoot,
        Self::InTypedef,
        Self::Element,
        Self::FlexibleElement,
        Self::MatrixElement,
        Self::WholeArray,
    ];
    const OF_TYPES: [Self; 9] = [
        Self::Struct,
        Self::Union,
        Self::WithInnerStruct,
        Self::WithPointer,
        Self::Alias,
        Self::ArrayAlias,
        Self::FunctionAlias,
        Self::Enum,
        Self::WidenedEnum,
    ];
    const OF_ENUMERATORS: [Self; 7] = [
        Self::Enum,
        Self::NegativeEnum,
        Self::TopBitEnum,
        Self::WideEnum,
        Self::WidenedEnum,
        Self::FlavouredEnumerator,
        Self::EnumAlias,
    ];

    pub fn for_kind(kind: RelocationKind, is_load: bool) -> &'static [Self] {
        match kind {
            RelocationKind::FieldSigned
            | RelocationKind::LeftShift
            | RelocationKind::RightShift => &Self::OF_FIELDS[..6],
            _ if is_load => &Self::OF_FIELDS[..9],
            _ if kind.is_of_field() => &Self::OF_FIELDS,
            _ if kind.is_of_enumerator() => &Self::OF_ENUMERATORS,
            _ => &Self::OF_TYPES,
        }
    }

    /// The access string, in the program's layout. Each record starts with one other member.
    pub fn indices(self) -> &'static [u32] {
        match self {
            Self::Member | Self::InTypedef | Self::WholeArray => &[0, 1],
            Self::InNamedStruct | Self::InAnonymousUnion => &[0, 1, 1],
            Self::InArrayOfStructs => &[0, 1, 3, 1],
            Self::InThirdRoot => &[2, 1],
            Self::Element | Self::FlexibleElement => &[0, 1, 3],
            Self::MatrixElement => &[0, 1, 3, 1],
            _ => &[0],
        }
    }

    pub fn is_typedef(self) -> bool {
        matches!(
            self,
            Self::InTypedef
                | Self::Alias
                | Self::ArrayAlias
                | Self::FunctionAlias
                | Self::EnumAlias
        )
    }
}

impl Leaf {
    pub const ALL: [Self; 10] = [
        Self::U32,
        Self::U64,
        Self::U8,
        Self::S32,
        Self::S64,
        Self::LongLong,
        Self::Enum,
        Self::Pointer,
        Self::Double,
        Self::Record,
    ];

    pub fn add(self, schema: &mut Schema) -> Id {
        let int = |name: &'static str, size, signed| Definition::Int {
            name: name.into(),
            size,
            signed,
        };
        let definition = match self {
            Self::U32 => int("unsigned int", 4, false),
            Self::U64 => int("unsigned long", 8, false),
            Self::U8 => int("unsigned char", 1, false),
            Self::S32 => int("int", 4, true),
            Self::S64 => int("long", 8, true),
            Self::LongLong => int("long long", 8, true),
            Self::Enum => Definition::Enum {
                name: "e".into(),
                size: 4,
                signed: false,
                values: vec![("E".into(), 1)],
            },
            Self::Pointer => Definition::Pointer { to: 0 },
            Self::Double => Definition::Float {
                name: "double".into(),
                size: 8,
            },
            Self::Record => {
                let long = Self::S64.add(schema);
                return record(schema, "pair", false, &[("a", long), ("b", long)]);
            }
        };
        schema.add(definition)
    }
}

/// A type's size and alignment.
fn extent(schema: &Schema, id: Id) -> (u32, u32) {
    match &schema.types[id as usize - 1] {
        Definition::Int { size, .. }
        | Definition::Float { size, .. }
        | Definition::Enum { size, .. } => (*size, *size),
        Definition::Typedef { of, .. } | Definition::Const { of } | Definition::Volatile { of } => {
            extent(schema, *of)
        }
        Definition::Array { of, len, .. } => {
            let (size, alignment) = extent(schema, *of);
            (size * len, alignment)
        }
        Definition::Record { size, members, .. } => (
            *size,
            members
                .iter()
                .map(|member| extent(schema, member.of).1)
                .max()
                .unwrap_or(1),
        ),
        _ => (8, 8),
    }
}

fn record(
    schema: &mut Schema,
    name: &'static str,
    union: bool,
    declared: &[(&'static str, Id)],
) -> Id {
    let mut members = Vec::new();
    let mut end: u32 = 0;
    let mut alignment_max = 1;
    for &(name, of) in declared {
        let (size, alignment) = extent(schema, of);
        let offset = if union {
            0
        } else {
            end.next_multiple_of(alignment)
        };
        members.push(Slot {
            name: name.into(),
            of,
            offset,
        });
        end = end.max(offset + size);
        alignment_max = alignment_max.max(alignment);
    }
    let size = end.next_multiple_of(alignment_max);
    schema.add(Definition::Record {
        name: name.into(),
        union,
        size,
        members,
    })
}

struct Builder<'a> {
    schema: &'a mut Schema,
    side: &'a Side,
}

/// Adds one side of a shape, and returns its root.
pub fn add(shape: Shape, side: &Side, schema: &mut Schema) -> Id {
    let mut builder = Builder { schema, side };
    let root = builder.root(shape);
    if !shape.is_typedef() {
        return root;
    }
    builder.schema.add(Definition::Typedef {
        name: side.name.into(),
        of: root,
    })
}

impl Builder<'_> {
    fn root(&mut self, shape: Shape) -> Id {
        let name = if shape.is_typedef() {
            ""
        } else {
            self.side.name
        };
        if Shape::OF_ENUMERATORS.contains(&shape) {
            return self.enumeration(name, shape);
        }
        let leaf = self.leaf();
        let is_other_kind = self.side.change == Change::OtherInnerKind;
        match shape {
            Shape::Union => self.holder(name, true, leaf, true),
            Shape::InNamedStruct | Shape::WithInnerStruct | Shape::InArrayOfStructs => {
                let mut inner = self.holder("inner", is_other_kind, leaf, true);
                if shape == Shape::InArrayOfStructs {
                    inner = self.array(inner, 4);
                }
                self.around(name, "in", inner)
            }
            Shape::InAnonymousUnion => {
                let inner = self.holder("", !is_other_kind, leaf, true);
                self.around(name, "", inner)
            }
            Shape::WithPointer => {
                let to = if is_other_kind {
                    self.schema.add(Definition::Forward {
                        name: "inner".into(),
                        union: false,
                    })
                } else {
                    self.holder("inner", false, leaf, true)
                };
                let pointer = self.schema.add(Definition::Pointer { to });
                self.around(name, "in", pointer)
            }
            Shape::Element | Shape::WholeArray | Shape::FlexibleElement | Shape::MatrixElement => {
                let is_flexible = shape == Shape::FlexibleElement;
                let element = if shape == Shape::MatrixElement {
                    self.fixed_array(leaf, 2)
                } else {
                    leaf
                };
                let array = self.array(element, if is_flexible { 0 } else { 4 });
                let has_tail = self.has_tail(is_flexible);
                self.holder(name, false, array, has_tail)
            }
            Shape::Alias => leaf,
            Shape::ArrayAlias => self.array(leaf, 4),
            Shape::FunctionAlias => {
                let count = if self.side.change == Change::Grown {
                    2
                } else {
                    1
                };
                let to = self.schema.add(Definition::Prototype {
                    returns: 0,
                    parameters: vec![leaf; count],
                });
                self.schema.add(Definition::Pointer { to })
            }
            _ => self.holder(name, false, leaf, true),
        }
    }

    fn leaf(&mut self) -> Id {
        let mut of = self.side.leaf.add(self.schema);
        for layer in 0..self.side.disguises {
            of = self.schema.add(match layer {
                0 => Definition::Typedef {
                    name: "leaf_t".into(),
                    of,
                },
                1 => Definition::Const { of },
                _ => Definition::Volatile { of },
            });
        }
        of
    }

    fn has_tail(&self, is_flexible: bool) -> bool {
        match self.side.change {
            Change::Flexible => false,
            Change::EmptyInTheMiddle => true,
            _ => !is_flexible,
        }
    }

    fn fixed_array(&mut self, of: Id, len: u32) -> Id {
        let index = Leaf::S32.add(self.schema);
        self.schema.add(Definition::Array { of, len, index })
    }

    fn array(&mut self, of: Id, len: u32) -> Id {
        match self.side.change {
            Change::NoArray => of,
            Change::Shorter => self.fixed_array(of, 2),
            Change::Longer => self.fixed_array(of, 8),
            Change::Flexible | Change::EmptyInTheMiddle => self.fixed_array(of, 0),
            _ => self.fixed_array(of, len),
        }
    }

    /// The record that has `f`.
    fn holder(&mut self, name: &'static str, union: bool, of: Id, has_tail: bool) -> Id {
        let int = Leaf::U32.add(self.schema);
        let mut members = vec![("lead", int)];
        match self.side.change {
            Change::Grown => members.extend([("added", Leaf::Record.add(self.schema)), ("f", of)]),
            Change::Renamed => members.push(("g", of)),
            Change::InAnonymousStruct => members.push((
                "",
                record(self.schema, "", false, &[("first", int), ("f", of)]),
            )),
            _ => members.push(("f", of)),
        }
        if has_tail {
            members.push(("tail", int));
        }
        record(self.schema, name, union, &members)
    }

    /// A struct around another.
    fn around(&mut self, name: &'static str, member: &'static str, of: Id) -> Id {
        let int = Leaf::U32.add(self.schema);
        let mut members = vec![("before", int), (member, of)];
        if self.has_tail(false) {
            members.push(("after", int));
        }
        record(self.schema, name, false, &members)
    }

    fn enumeration(&mut self, name: &'static str, shape: Shape) -> Id {
        let is_target = self.side.is_target;
        let (size, signed, mut value) = match shape {
            Shape::NegativeEnum if is_target => (4, true, -7_i64 as u64),
            Shape::TopBitEnum if is_target => (4, false, 0x8000_0007),
            Shape::WideEnum | Shape::WidenedEnum if is_target => (8, false, 0x7_0000_0007),
            Shape::WideEnum => (8, false, 0x1_0000_0001),
            _ => (4, false, if is_target { 7 } else { 1 }),
        };
        let mut values = Vec::new();
        if self.side.change == Change::Grown {
            values.push(("ADDED".into(), value));
            value += 1;
        }
        let enumerator = match shape {
            _ if self.side.change == Change::Renamed => "B",
            Shape::FlavouredEnumerator if !is_target => "A___old",
            _ => "A",
        };
        values.push((enumerator.into(), value));
        self.schema.add(Definition::Enum {
            name: name.into(),
            size,
            signed,
            values,
        })
    }
}
