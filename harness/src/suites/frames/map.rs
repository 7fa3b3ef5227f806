//! The modules of a process: from its addresses to their files.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use understudy_model::cpu::Span;
use understudy_model::frames::exidx::Entry;
use understudy_model::frames::reference::Code;
use understudy_model::frames::row::Row;
use understudy_model::frames::{Module, Sample};
use understudy_sim::frames::Process;

use super::binary::Binary;
use crate::error::{Context, Result};

/// A function in memory.
#[derive(Clone)]
pub struct Function {
    pub span: Span,
    /// A symbol, or an address.
    pub name: String,
    /// Every symbol that it has.
    pub symbols: Vec<String>,
}

#[derive(Default)]
pub struct Map {
    pub modules: Arc<[Module]>,
    binaries: Vec<Rc<Binary>>,
    /// The files that [`Self::text_path`] has named by their descriptors.
    aliases: Vec<File>,
    /// Where calls have led in code with neither a symbol nor a table. Functions start there.
    call_targets: BTreeSet<u64>,
}

impl Map {
    /// Lends the map of a sample. Samples in a row mostly have the same one.
    pub fn with<T>(sample: &Sample, using: impl FnOnce(&Self) -> T) -> Result<T> {
        thread_local!(static LAST: RefCell<Rc<Map>> = RefCell::default());
        let mut map = LAST.with_borrow(Rc::clone);
        let is_generated = || sample.modules.iter().all(|module| module.path.is_empty());
        // A file may have changed since another run, whose list is another allocation.
        if !(Arc::ptr_eq(&map.modules, &sample.modules)
            || is_generated() && map.modules == sample.modules)
        {
            let open = |module: &Module| match &module.path[..] {
                "" => Binary::new("", module.image.clone(), None).context("the generated program"),
                path => Binary::open(path.as_ref(), None),
            };
            let binaries = sample
                .modules
                .iter()
                .map(|module| open(module).map(Rc::new))
                .collect::<Result<_>>()?;
            map = Rc::new(Self {
                modules: sample.modules.clone(),
                binaries,
                ..Self::default()
            });
            LAST.set(map.clone());
        }
        Ok(using(&map))
    }

    /// Adds the module from which an address was mapped, unless it is known or there is none.
    pub fn discover(
        &mut self,
        address: u64,
        space: &impl Process,
        program: &Path,
        sysroot: Option<&Path>,
    ) -> Result<()> {
        let Some((path, offset)) = space.origin(address) else {
            return Ok(());
        };
        if self.find(address).is_some_and(|(binary, at)| {
            binary.path == path && binary.headers.address_of(offset) == Some(at)
        }) {
            return Ok(());
        }
        let binary = match self.binaries.iter().find(|binary| binary.path == path) {
            Some(known) => known.clone(),
            None => Rc::new(Binary {
                is_program: path == program,
                ..Binary::open(path, sysroot)?
            }),
        };
        let Some(in_file) = binary.headers.address_of(offset) else {
            return Ok(());
        };
        self.insert(binary, address.wrapping_sub(in_file))
    }

    /// Adds a module.
    pub fn insert(&mut self, binary: Rc<Binary>, bias: u64) -> Result<()> {
        let extent = binary.headers.extent();
        let mut module = Module::default();
        module.path = self.text_path(&binary.path)?;
        module.bias = bias;
        module.start = extent.address.wrapping_add(bias);
        module.end = extent.end().wrapping_add(bias);
        // One that was unloaded gives way.
        let stays = |(old, _): &(Module, _)| old.end <= module.start || module.end <= old.start;
        let kept = Vec::from_iter(
            self.modules
                .iter()
                .cloned()
                .zip(self.binaries.drain(..))
                .filter(stays),
        );
        let modules: Vec<Module>;
        (modules, self.binaries) = kept.into_iter().chain([(module, binary)]).unzip();
        self.modules = modules.into();
        Ok(())
    }

    /// A walker is told paths as text, so a file whose path is none gets another.
    fn text_path(&mut self, path: &Path) -> Result<String> {
        if let Some(text) = path.to_str() {
            return Ok(text.to_owned());
        }
        let file = File::open(path).in_file(path)?;
        let alias = format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
        self.aliases.push(file);
        Ok(alias)
    }

    pub fn binaries(&self) -> impl Iterator<Item = &Binary> {
        self.binaries.iter().map(|binary| &**binary)
    }

    /// The file that holds an address, and the address in its terms.
    pub fn find(&self, address: u64) -> Option<(&Binary, u64)> {
        let index = self
            .modules
            .iter()
            .position(|module| (module.start..module.end).contains(&address))?;
        Some((
            &self.binaries[index],
            address.wrapping_sub(self.modules[index].bias),
        ))
    }

    /// The function around an address. Code from no file is taken a page at a time.
    pub fn function(&self, address: u64) -> Function {
        let span = self.span_of_function(address);
        let Some((binary, at)) = self.find(address) else {
            return Function {
                span,
                name: format!("{:#x}", span.address),
                symbols: Vec::new(),
            };
        };
        let (_, symbols) = binary.function(at);
        let name = symbols
            .first()
            .cloned()
            .unwrap_or_else(|| binary.address_name(at - (address - span.address)));
        Function {
            span,
            name,
            symbols: symbols.to_vec(),
        }
    }

    /// Where that function is.
    pub fn span_of_function(&self, address: u64) -> Span {
        let Some((binary, at)) = self.find(address) else {
            return Span::new(address & !0xfff, 0x1000);
        };
        let (in_file, _) = binary.function(at);
        let whole = Span::new(address - (at - in_file.address), in_file.len);
        let mut before = self.call_targets.range(whole.address..=address);
        let mut after = self.call_targets.range(address + 1..whole.end());
        let start = before.next_back().copied().unwrap_or(whole.address);
        Span::new(start, after.next().copied().unwrap_or(whole.end()) - start)
    }

    /// A call has led to an address.
    pub fn note_call(&mut self, address: u64) {
        let is_bare = self.find(address).is_some_and(|(binary, at)| {
            binary.symbols.at(at).is_none()
                && binary.dwarf.row(at).is_none()
                && binary.dwarf.damage(at).is_none()
        });
        if is_bare {
            self.call_targets.insert(address);
        }
    }

    /// `symbol+0x28`, or else an address as the file's disassembly has it.
    pub fn location(&self, address: u64) -> String {
        let Some((binary, at)) = self.find(address) else {
            return format!("{address:#x}");
        };
        match binary.function(at) {
            (span, [symbol, ..]) => format!("{symbol}+{:#x}", at - span.address),
            _ => binary.address_name(at),
        }
    }
}

/// A map as one process has it, whose addresses may differ from those under which the map lists its files.
pub struct Mapped<'a, P>(pub &'a Map, pub &'a P);

impl<P: Process> Code for Mapped<'_, P> {
    fn row(&self, address: u64) -> Option<Rc<Row>> {
        self.0.row(self.1.listed(address))
    }

    fn entry(&self, address: u64) -> Option<Entry> {
        self.0.entry(self.1.listed(address))
    }

    fn function(&self, address: u64) -> Option<u64> {
        let listed = self.1.listed(address);
        Code::function(self.0, listed).map(|start| address.wrapping_sub(listed - start))
    }

    fn before(&self, address: u64, len: u64) -> &[u8] {
        let first = self.1.listed(address.wrapping_sub(len));
        self.0.before(first.wrapping_add(len), len)
    }
}

impl Code for Map {
    fn row(&self, address: u64) -> Option<Rc<Row>> {
        let (binary, at) = self.find(address)?;
        binary.dwarf.row(at).map(|(row, _)| row)
    }

    fn entry(&self, address: u64) -> Option<Entry> {
        let (binary, at) = self.find(address)?;
        binary.exidx.at(at)?.cloned()
    }

    fn function(&self, address: u64) -> Option<u64> {
        self.find(address)
            .map(|_| self.span_of_function(address).address)
    }

    fn before(&self, address: u64, len: u64) -> &[u8] {
        let code = |(binary, at)| Binary::code(binary, at).get(..len as usize);
        self.find(address.wrapping_sub(len))
            .and_then(code)
            .unwrap_or_default()
    }
}
