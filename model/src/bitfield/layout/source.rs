//! Writes a layout as C.

use super::{Layout, Member, Placement, Record, Step, Type, TypeIndex};

/// A layout as C declarations. They compile, unless the layout is an excerpt of real BTF.
#[derive(Debug, Default)]
pub struct Source {
    /// The text.
    pub lines: Vec<String>,
    /// The index of the line that declares the field.
    pub field_line: usize,
}

impl Layout {
    /// The declarations of every named type, in order.
    pub fn source(&self) -> Source {
        let field = match self.steps().last() {
            Some(Step::Member(member)) => Some(member),
            _ => None,
        };
        let mut writer = Writer {
            layout: self,
            field,
            written: vec![false; self.types.len()],
            source: Source::default(),
        };
        for (index, ty) in self.types.iter().enumerate() {
            match ty {
                Type::Enum { name, size, signed } if !name.is_empty() => {
                    writer.enumeration(name, *size, *signed)
                }
                Type::Typedef { name, of } => writer.declare(0, "typedef ", *of, name, ";"),
                Type::Record(record) if !record.name.is_empty() => {
                    writer.record(0, "", index, record, ";")
                }
                _ => {}
            }
        }
        writer.source
    }
}

struct Writer<'a> {
    layout: &'a Layout,
    field: Option<&'a Member>,
    /// Anonymous records are written out once, so that sharing cannot multiply the text.
    written: Vec<bool>,
    source: Source,
}

fn keyword(record: &Record) -> &'static str {
    if record.union { "union" } else { "struct" }
}

impl Writer<'_> {
    fn line(&mut self, depth: usize, text: &str) {
        self.source
            .lines
            .push(format!("{}{text}", "    ".repeat(depth)));
    }

    /// A packed enum is as small as its values allow, so one extreme value fixes size and sign.
    fn enumeration(&mut self, name: &str, size: u32, signed: bool) {
        let largest = u64::MAX >> (64 - 8 * size);
        let value = if signed {
            format!("-{:#x}LL", largest / 2)
        } else {
            format!("{largest:#x}")
        };
        let packed = if size < 4 {
            " __attribute__((packed))"
        } else {
            ""
        };
        self.line(
            0,
            &format!("enum {name} {{ {name}_limit = {value} }}{packed};"),
        );
    }

    fn declare(
        &mut self,
        depth: usize,
        before: &str,
        of: TypeIndex,
        declarator: &str,
        after: &str,
    ) {
        let rest = if declarator.is_empty() {
            after.to_owned()
        } else {
            format!(" {declarator}{after}")
        };
        let specifier = match &self.layout.types[of] {
            Type::Const { of } => {
                return self.declare(depth, &format!("{before}const "), *of, declarator, after);
            }
            Type::Volatile { of } => {
                return self.declare(depth, &format!("{before}volatile "), *of, declarator, after);
            }
            Type::Array { of, len } => {
                return self.declare(depth, before, *of, &format!("{declarator}[{len}]"), after);
            }
            Type::Record(record) if record.name.is_empty() && !self.written[of] => {
                return self.record(depth, before, of, record, &rest);
            }
            Type::Record(record) => format!("{} {}", keyword(record), record.name),
            Type::Int { name, .. } | Type::Typedef { name, .. } => name.to_string(),
            Type::Enum { name, .. } => format!("enum {name}"),
            Type::Bool => "_Bool".to_owned(),
        };
        self.line(depth, &format!("{before}{specifier}{rest}"));
    }

    fn record(
        &mut self,
        depth: usize,
        before: &str,
        index: TypeIndex,
        record: &Record,
        after: &str,
    ) {
        self.written[index] = true;
        let excerpt = record.placement == Placement::Excerpt;
        let tag = if record.name.is_empty() {
            String::new()
        } else {
            format!("{} ", record.name)
        };
        let size = if excerpt {
            format!(" /* excerpt; sizeof is {} */", record.size)
        } else {
            String::new()
        };
        self.line(depth, &format!("{before}{} {tag}{{{size}", keyword(record)));
        for member in &record.members {
            let width = member
                .bit_width
                .map_or(String::new(), |width| format!(" : {width}"));
            let offset = if excerpt {
                format!(" /* bit {} */", member.bit_offset)
            } else {
                String::new()
            };
            if self.field.is_some_and(|field| std::ptr::eq(field, member)) {
                self.source.field_line = self.source.lines.len();
            }
            self.declare(
                depth + 1,
                "",
                member.of,
                &member.name,
                &format!("{width};{offset}"),
            );
        }
        let packed = if record.placement == Placement::Packed {
            " __attribute__((packed))"
        } else {
            ""
        };
        self.line(depth, &format!("}}{packed}{after}"));
    }
}
