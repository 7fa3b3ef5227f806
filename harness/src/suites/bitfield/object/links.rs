//! What an object's calls and wide loads refer to, by its ELF relocations.

use std::collections::HashMap;

use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget, SectionIndex};
use understudy_model::bitfield::btf::{Btf, Kind, Type};
use understudy_model::bitfield::program::instruction::{self, Instruction};
use understudy_model::bitfield::program::{Area, Code, Link, Setting};

use super::{CodeSection, settings};
use crate::error::{Context, Result};
use crate::suites::bitfield::targets::DAMAGED;

pub(super) fn section_of(
    sections: &[CodeSection],
    index: Option<SectionIndex>,
) -> Option<&CodeSection> {
    let position = sections
        .binary_search_by_key(&index?.0, |section| section.index.0)
        .ok()?;
    Some(&sections[position])
}

struct Linker<'a> {
    code: &'a mut Code,
    sections: &'a [CodeSection],
    /// By name.
    variables: HashMap<String, Type<'a>>,
    areas: HashMap<SectionIndex, usize>,
    /// By the name of an extern: its area, or the setting that stands for its address.
    externs: HashMap<String, usize>,
}

pub(super) fn resolve<'a>(
    elf: &object::File,
    btf: &'a Btf<'a>,
    sections: &'a [CodeSection],
    code: &'a mut Code,
) -> Result<()> {
    // A call within one section has no ELF relocation.
    for (position, instruction) in code.instructions.iter().enumerate() {
        if instruction.calls_function() {
            let callee = (position + 1).wrapping_add_signed(instruction.constant as isize);
            code.links.insert(position, Link::Function(callee));
        }
    }
    let variables = btf.types().filter(|ty| ty.kind() == Kind::Variable);
    let mut linker = Linker {
        code,
        sections,
        variables: variables
            .map(|variable| (variable.name().into_owned(), variable.inner()))
            .collect(),
        areas: HashMap::new(),
        externs: HashMap::new(),
    };
    linker.add_constants(elf)?;
    for section in sections {
        for (offset, relocation) in elf
            .section_by_index(section.index)
            .context(DAMAGED)?
            .relocations()
        {
            let position = section.range.start + offset as usize / instruction::LEN;
            if let RelocationTarget::Symbol(index) = relocation.target()
                && section.range.contains(&position)
            {
                let symbol = elf.symbol_by_index(index).context(DAMAGED)?;
                let link = linker.link(&symbol, linker.code.instructions[position]);
                linker.code.links.insert(position, link);
            }
        }
    }
    Ok(())
}

impl Linker<'_> {
    fn add_constants(&mut self, elf: &object::File) -> Result<()> {
        for section in elf.sections() {
            if section.name().is_ok_and(|name| name.starts_with(".rodata")) {
                self.areas.insert(section.index(), self.code.areas.len());
                self.code.areas.push(Area {
                    bytes: section.data().context(DAMAGED)?.to_vec(),
                    ..Area::default()
                });
            }
        }
        for symbol in elf.symbols() {
            if let Some(&area) = symbol
                .section_index()
                .and_then(|index| self.areas.get(&index))
                && let Ok(name) = symbol.name()
                && let Some(&ty) = self.variables.get(name)
                && (symbol.is_global() || settings::is_volatile(ty))
            {
                settings::add_variable(self.code, area, name, ty, symbol.address(), true);
            }
        }
        Ok(())
    }

    fn link(&mut self, symbol: &object::Symbol, instruction: Instruction) -> Link {
        let offset = (symbol.address() as i64).wrapping_add(instruction.constant);
        if let Some(section) = section_of(self.sections, symbol.section_index()) {
            // A call's constant counts instructions from the next one, and a wide load's counts bytes.
            let position = if instruction.calls_function() {
                (symbol.address() / instruction::LEN as u64) as i64 + instruction.constant + 1
            } else {
                offset / instruction::LEN as i64
            };
            return Link::Function(section.range.start.wrapping_add_signed(position as isize));
        }
        if let Some(&area) = symbol
            .section_index()
            .and_then(|index| self.areas.get(&index))
        {
            return Link::Area(area, offset);
        }
        if symbol.is_undefined() && !instruction.calls_function() {
            return self.link_extern(symbol.name().unwrap_or_default(), symbol.is_weak(), offset);
        }
        Link::Other
    }

    fn link_extern(&mut self, name: &str, is_weak: bool, offset: i64) -> Link {
        let ty = self.variables.get(name).copied();
        // Loaders know no others in `.kconfig`.
        if let Some(ty) = ty
            && (name.starts_with("CONFIG_") || name.starts_with("LINUX_"))
        {
            let area = *self.externs.entry(name.to_owned()).or_insert_with(|| {
                let area = self.code.areas.len();
                self.code.areas.push(Area {
                    bytes: vec![0; ty.size().unwrap_or(0).min(8) as usize],
                    ..Area::default()
                });
                settings::add_variable(self.code, area, name, ty, 0, false);
                area
            });
            return Link::Area(area, offset);
        }
        if !is_weak {
            return Link::Other;
        }
        // A symbol without a type is looked up in /proc/kallsyms, and not in BTF.
        if ty.is_some_and(|ty| ty.underlying().kind() == Kind::Void) {
            return Link::Setting(*self.externs.entry(name.to_owned()).or_insert_with(|| {
                self.code.settings.push(Setting {
                    name: name.to_owned(),
                    size: 8,
                    is_signed: false,
                    is_bool: false,
                    initial: None,
                });
                self.code.settings.len() - 1
            }));
        }
        Link::WeakSymbol(understudy_model::bitfield::relocation::essential_name(name).to_owned())
    }
}
