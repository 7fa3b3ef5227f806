//! Loads a static ELF program, and calls its entry point as a function.

use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol, SectionKind};
use understudy_model::cpu::{Cpu, Register, Span, Stop};

use super::{Access, Error, Machine, Snapshot};

const STACK_LEN: u64 = 256 << 10;

/// A machine with a program in it.
pub struct Program {
    /// The machine, for mapping more memory and for reading what a call did.
    pub machine: Machine,
    /// The program's segments and its stack.
    pub extent: Span,
    entry: u64,
    at_entry: Snapshot,
    symbols: Vec<(String, u64)>,
    /// What its variables hold at first.
    data: Vec<(u64, Vec<u8>)>,
}

impl Program {
    /// Maps a statically linked program, with a stack after it.
    pub fn load(cpu: Cpu, elf: &[u8]) -> Result<Self, Error> {
        let invalid = |error: object::Error| Error::Program(error.to_string());
        let file = object::File::parse(elf).map_err(invalid)?;
        let start = file
            .segments()
            .map(|segment| segment.address())
            .min()
            .unwrap_or(0);
        let end = file
            .segments()
            .map(|segment| segment.address() + segment.size())
            .max()
            .unwrap_or(0);
        let extent = Span::new(start, (end + STACK_LEN).next_multiple_of(4096) - start);
        let mut machine = Machine::with_home(cpu, extent.end())?;
        machine.reserve(extent, Access::All)?;
        for segment in file.segments() {
            machine.write(segment.address(), segment.data().map_err(invalid)?)?;
        }
        let mut data = Vec::new();
        for section in file.sections().filter(|one| {
            matches!(
                one.kind(),
                SectionKind::Data | SectionKind::UninitializedData
            )
        }) {
            let mut bytes = section.data().map_err(invalid)?.to_vec();
            bytes.resize(section.size() as usize, 0);
            data.push((section.address(), bytes));
        }
        machine.set_thread_pointer(extent.end() - STACK_LEN / 2)?;
        let symbols: Vec<_> = file
            .symbols()
            .filter_map(|symbol| Some((symbol.name().ok()?.to_owned(), symbol.address())))
            .collect();

        // The return address is zero, so returning leaves the program for address zero.
        let above_the_frame = extent.end() - 256;
        let pushed = if cpu.link_register().is_none() {
            cpu.word_size()
        } else {
            0
        };
        machine.set(cpu.stack_pointer(), above_the_frame - pushed)?;
        let mut entry = file.entry();
        match cpu {
            Cpu::Ppc64 => {
                machine.set(Register::General(2), machine.read_number(entry + 8, 8)?)?;
                entry = machine.read_number(entry, 8)?;
            }
            Cpu::Ppc64Le => machine.set(Register::General(12), entry)?,
            _ => {}
        }
        let at_entry = machine.save()?;
        Ok(Self {
            machine,
            extent: Span::new(start, extent.len + Machine::HOME_LEN),
            entry,
            at_entry,
            symbols,
            data,
        })
    }

    /// The address of a symbol.
    pub fn symbol(&self, name: &str) -> Result<u64, Error> {
        let found = self.symbols.iter().find(|(known, _)| known == name);
        found
            .map(|(_, address)| *address)
            .ok_or_else(|| Error::Program(format!("it has no symbol `{name}`")))
    }

    /// Forgets the earlier calls: unmaps what was mapped for them, and gives the variables their first values.
    pub fn reset(&mut self) -> Result<(), Error> {
        self.machine.unmap()?;
        self.data
            .iter()
            .try_for_each(|(address, bytes)| self.machine.write(*address, bytes))
    }

    /// Calls the entry point with no arguments. Returns why it stopped, unless it returned.
    pub fn call(&mut self, steps_max: usize) -> Result<Option<Stop>, Error> {
        self.machine.restore(&self.at_entry)?;
        let stop = self.machine.run(self.entry, &[self.extent], steps_max)?;
        crate::coverage::note(self.machine.steps());
        Ok(Some(stop).filter(|stop| *stop != Stop::Left(0)))
    }
}
