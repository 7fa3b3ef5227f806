//! One kernel, with all that the objects need of it whatever the loader.

use std::collections::HashSet;

use understudy_model::bitfield::btf::{self, Btf};
use understudy_model::bitfield::program::{Link, Setting};
use understudy_model::bitfield::relocation::{
    Kernel, Relocation, RelocationKind, Resolution, essential_name, resolve_all,
};

use super::request::Chosen;
use super::values::{Assignment, KERNEL_VERSION};
use crate::engine::Settings;
use crate::engine::threads::share_out;
use crate::error::{Context, Error, Result};
use crate::suites::bitfield::targets::{Source, Target};

pub struct ResolvedKernel<'a> {
    pub target: &'a Target,
    /// The modules that matter, with their raw BTF.
    pub modules: &'a [(&'a Source, Vec<u8>)],
    /// Those that apply to it.
    pub assignments: Vec<&'a Assignment>,
    /// The weak symbols that it has.
    pub symbols: HashSet<String>,
    pub verifies_uncalled_functions: bool,
    /// For each object: one for each of its chosen relocations.
    pub resolutions: Vec<Vec<Resolution<'a>>>,
}

impl ResolvedKernel<'_> {
    /// The last assignment counts.
    pub fn value_of(&self, setting: &Setting) -> Option<u64> {
        match self
            .assignments
            .iter()
            .rfind(|assignment| assignment.name == setting.name)
        {
            Some(assignment) => Some(assignment.value as u64),
            None if setting.name == KERNEL_VERSION => self.target.blob.version,
            None => None,
        }
    }
}

fn relocations<'a>(chosen: &'a Chosen) -> impl Iterator<Item = &'a Relocation<'a>> {
    chosen
        .sites
        .iter()
        .map(|site| &chosen.object.sites[*site].relocation)
}

fn wanted_name(relocation: &Relocation) -> String {
    essential_name(&relocation.root.name()).to_owned()
}

fn weak_symbols<'a>(objects: &'a [Chosen]) -> HashSet<&'a str> {
    let links = objects
        .iter()
        .flat_map(|chosen| chosen.object.code.links.values());
    let name = |link: &'a Link| match link {
        Link::WeakSymbol(name) => Some(name.as_str()),
        _ => None,
    };
    links.filter_map(name).collect()
}

fn parse<'a>(source: &Source, bytes: &'a [u8], base: Option<&'a Btf<'a>>) -> Result<Btf<'a>> {
    match Btf::parse(bytes, base) {
        Err(btf::Error::NeedsBase) => Err("this is a module's BTF; give it the ending .ko, or unpack it, and give its kernel before it").in_file(&source.path),
        parsed => parsed.in_file(&source.path),
    }
}

pub fn resolve<T>(
    target: &Target,
    objects: &[Chosen],
    assignments: &[Assignment],
    settings: &Settings,
    then: impl FnOnce(&ResolvedKernel) -> Result<T>,
) -> Result<T> {
    let path = &target.source.path;
    let btf = parse(&target.source, &target.blob.types, None)?;
    btf.validate().in_file(path)?;
    if let Some(foreign) = objects
        .iter()
        .find(|chosen| chosen.object.code.order != btf.byte_order())
    {
        return Err(format!("its byte order is not that of {}; compile for the other of `-target bpfel` and `bpfeb`", foreign.name)).in_file(path);
    }
    let all_relocations = || {
        objects
            .iter()
            .flat_map(relocations)
            .filter(|one| one.kind != RelocationKind::LocalTypeId)
    };
    let mut kernel = Kernel::new(&btf, all_relocations().map(wanted_name));
    let weak_symbols = weak_symbols(objects);

    let mut missing: HashSet<String> = HashSet::new();
    if !target.modules.is_empty() {
        missing.extend(
            all_relocations()
                .filter(|one| kernel.candidates(one.root).is_empty())
                .map(wanted_name),
        );
        missing.extend(
            weak_symbols
                .iter()
                .filter(|name| !kernel.has_symbol(name))
                .map(|name| name.to_string()),
        );
        missing.remove("");
    }
    let modules = read_modules(target, &btf, &missing, settings)?;
    let module_types = modules
        .iter()
        .map(|(source, bytes)| parse(source, bytes, Some(&btf)))
        .collect::<Result<Vec<_>>>()?;
    for module in &module_types {
        kernel.add_module(module);
    }

    let resolve = |chosen| resolve_all(&Vec::from_iter(relocations(chosen).cloned()), &kernel);
    let mut functions = objects
        .iter()
        .flat_map(|chosen| &chosen.object.code.functions);
    let has_global_function = functions.any(|function| function.is_global && !function.is_program);
    then(&ResolvedKernel {
        target,
        modules: &modules,
        assignments: assignments
            .iter()
            .filter(|one| one.applies_to(&target.name))
            .collect(),
        symbols: weak_symbols
            .into_iter()
            .filter(|name| kernel.has_symbol(name))
            .map(String::from)
            .collect(),
        verifies_uncalled_functions: has_global_function && kernel.verifies_uncalled_functions(),
        resolutions: objects.iter().map(resolve).collect(),
    })
}

/// The modules that the user has named, and those that have a name which the kernel lacks. A package has thousands.
fn read_modules<'a>(
    target: &'a Target,
    base: &Btf,
    missing: &HashSet<String>,
    settings: &Settings,
) -> Result<Vec<(&'a Source, Vec<u8>)>> {
    let sources = Vec::from_iter(
        target
            .modules
            .iter()
            .filter(|source| source.is_named || !missing.is_empty()),
    );
    let read = |source: &'a Source| {
        let Some(blob) = source.blob()? else {
            return Ok(None);
        };
        let remedy =
            "its BTF is relocated when the module is loaded; give its file from /sys/kernel/btf";
        if blob.own_base.is_some() {
            return if source.is_named {
                Err(Error::new(remedy).about(source.path.display()))
            } else {
                Ok(None)
            };
        }
        let module = parse(source, &blob.types, Some(base))?;
        module.validate().in_file(&source.path)?;
        let matters = source.is_named
            || module
                .types()
                .any(|ty| missing.contains(essential_name(&ty.name())));
        Ok(if matters {
            Some((source, blob.types))
        } else {
            None
        })
    };
    let threads = sources.len().min(settings.jobs.get());
    let modules = share_out(sources.into_iter(), 0..threads, |_| Ok(read))?;
    Ok(modules.into_iter().flatten().collect())
}
