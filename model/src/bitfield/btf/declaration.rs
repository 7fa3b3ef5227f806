//! Types as C.

use super::{Kind, Member, Type};

/// Corrupt BTF can make a pointer point to itself.
const DECLARATORS_MAX: usize = 16;
/// How many members or enumerators are shown on each side of the one that matters.
const NEIGHBOURS: usize = 1;
/// How many are shown if none matters more than the others.
const ITEMS_SHOWN: usize = 6;

/// Some lines of C.
#[derive(Default)]
pub struct Excerpt {
    /// With their indentation.
    pub lines: Vec<String>,
    /// The line that matters.
    pub marked: usize,
}

/// A type's name, such as `struct page *`.
pub fn type_name(ty: Type) -> String {
    declaration(ty, "")
}

/// The declaration of something of this type, such as `char comm[16]`.
pub fn declaration(ty: Type, name: &str) -> String {
    declare(ty, name.to_owned(), 0).trim_end().to_owned()
}

fn declare(ty: Type, declarator: String, depth: usize) -> String {
    if depth > DECLARATORS_MAX {
        return format!("... {declarator}");
    }
    let inner = |declarator| declare(ty.inner(), declarator, depth + 1);
    match ty.kind() {
        Kind::Pointer if matches!(ty.inner().kind(), Kind::Array | Kind::Prototype) => {
            inner(format!("(*{declarator})"))
        }
        Kind::Pointer => inner(format!("*{declarator}")),
        Kind::Array => inner(format!("{declarator}[{}]", ty.length())),
        Kind::Const | Kind::Volatile => {
            let word = if ty.kind() == Kind::Const {
                "const"
            } else {
                "volatile"
            };
            if ty.inner().kind() == Kind::Pointer {
                inner(format!("{word} {declarator}"))
            } else {
                format!("{word} {}", inner(declarator))
            }
        }
        Kind::OtherQualifier => inner(declarator),
        Kind::Prototype => {
            // A parameter's own parameters are left out, so that the text cannot multiply.
            let parameter = |ty| declare(ty, String::new(), (depth + 1).max(DECLARATORS_MAX - 3));
            let parameters = ty.parameters().take(ITEMS_SHOWN).map(parameter);
            let parameters = Vec::from_iter(parameters.map(|text| text.trim_end().to_owned()));
            inner(format!("{declarator}({})", parameters.join(", ")))
        }
        Kind::Struct | Kind::Union | Kind::Enum if ty.name().is_empty() => {
            format!("{} {{ ... }} {declarator}", tag(ty))
        }
        Kind::Void => format!("void {declarator}"),
        _ => format!("{} {declarator}", tag(ty)),
    }
}

/// A named type with its keyword.
fn tag(ty: Type) -> String {
    let keyword = match ty.kind() {
        _ if ty.is_union() => "union",
        Kind::Struct | Kind::Forward => "struct",
        Kind::Enum => "enum",
        _ => "",
    };
    format!("{keyword} {}", ty.name()).trim().to_owned()
}

fn member_line(member: &Member) -> String {
    let text = declaration(member.ty, &member.name);
    match member.bit_width {
        Some(width) => format!("{text} : {width};"),
        None => format!("{text};"),
    }
}

impl Excerpt {
    /// A type's definition. `path` gives a member at each level, or an enumerator, whose line is marked.
    pub fn of(ty: Type, path: &[usize]) -> Self {
        let mut excerpt = Self::default();
        let body = ty.underlying();
        let has_body = body.is_record() || body.kind() == Kind::Enum;
        match ty.kind() {
            Kind::Typedef if has_body => excerpt.block(body, path, 0, "typedef ", &ty.name()),
            Kind::Typedef => excerpt.push(
                0,
                format!("typedef {};", declaration(ty.inner(), &ty.name())),
            ),
            Kind::Function | Kind::Variable => {
                excerpt.push(0, format!("{};", declaration(ty.inner(), &ty.name())));
            }
            _ if has_body => excerpt.block(body, path, 0, "", ""),
            _ => excerpt.push(0, format!("{};", type_name(ty))),
        }
        excerpt
    }

    fn push(&mut self, depth: usize, text: String) {
        self.lines.push("    ".repeat(depth) + &text);
    }

    fn block(&mut self, ty: Type, path: &[usize], depth: usize, prefix: &str, declarator: &str) {
        self.push(depth, format!("{prefix}{} {{", tag(ty)));
        let shown = match path {
            [] => 0..ITEMS_SHOWN,
            [index] => index.saturating_sub(NEIGHBOURS)..index + NEIGHBOURS + 1,
            [index, ..] => *index..index + 1,
        };
        if shown.start > 0 {
            self.push(depth + 1, "...".into());
        }
        for index in shown.start..shown.end.min(ty.count()) {
            if path == [index] {
                self.marked = self.lines.len();
            }
            self.item(ty, index, path.get(1..).unwrap_or_default(), depth + 1);
        }
        if shown.end < ty.count() {
            self.push(depth + 1, "...".into());
        }
        self.push(
            depth,
            format!("}} {declarator}").trim_end().to_owned() + ";",
        );
    }

    /// `rest` is the path inside the item.
    fn item(&mut self, ty: Type, index: usize, rest: &[usize], depth: usize) {
        if let Some(enumerator) = ty.enumerators().nth(index) {
            let value = if ty.is_signed() {
                i128::from(enumerator.value as i64)
            } else {
                i128::from(enumerator.value)
            };
            self.push(depth, format!("{} = {value},", enumerator.name));
        }
        let Some(member) = ty.member(index) else {
            return;
        };
        if rest.is_empty() {
            self.push(depth, member_line(&member));
            return;
        }
        let mut declarator = member.name.into_owned();
        let mut inner = member.ty.underlying();
        while inner.kind() == Kind::Array {
            declarator += &format!("[{}]", inner.length());
            inner = inner.inner().underlying();
        }
        self.block(inner, rest, depth, "", &declarator);
    }
}
