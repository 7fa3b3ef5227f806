use understudy_model::cpu::{Cpu, Executed, MemoryAccess, Register, Registers, Span, Stop};
use unicorn_engine::{Context, Prot, Unicorn};

use super::memory::{PAGE, PHYSICAL_LEN, pages};
use super::watch::{self, INSTRUCTION_LEN_MAX, Watch};
use super::{Access, Error, Family, Filling, arm, engine, family, ffi};

/// Where the machine's own two pages are, unless the caller chooses.
const HOME: u64 = 0x7000_0000;

/// A machine runs little code, and each job has up to two machines for each CPU.
const TRANSLATOR_BUFFER_LEN: u32 = 16 << 20;

/// Which registers to read or write.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// Every [`Register`] but the floating-point and vector ones.
    Integers,
    /// Every one.
    All,
}

impl Reach {
    fn has(self, register: Register) -> bool {
        self == Self::All
            || matches!(
                register,
                Register::General(_) | Register::Flags | Register::Link | Register::Count
            )
    }
}

/// The state of every register, visible or not.
pub struct Snapshot(pub(super) Context);

/// One CPU in user mode, with an address space that is cheap to rearrange.
pub struct Machine {
    pub(super) engine: Unicorn<'static, Watch>,
    cpu: Cpu,
    family: &'static dyn Family,
    numbers: Vec<(Register, i32)>,
    home: u64,
    kept_regions: usize,
    invalidations: u32,
}

impl Machine {
    /// Bytes that a machine keeps for itself: a page of code, and one of data.
    pub const HOME_LEN: u64 = 2 * PAGE;

    /// A machine with nothing mapped but its own pages.
    pub fn new(cpu: Cpu) -> Result<Self, Error> {
        Self::with_home(cpu, HOME)
    }

    /// A machine whose own pages are at `home`, which must be below 2 GiB.
    pub fn with_home(cpu: Cpu, home: u64) -> Result<Self, Error> {
        let family = family(cpu);
        let mut engine = engine::start(family, TRANSLATOR_BUFFER_LEN, Watch::default())?;
        engine.mem_map(0, PHYSICAL_LEN, Prot::ALL)?;
        watch::install(&mut engine)?;
        let mut machine = Self {
            engine,
            cpu,
            family,
            numbers: family.registers(),
            home,
            kept_regions: 0,
            invalidations: 0,
        };
        let stack_pointer = machine.number(cpu.stack_pointer())?;
        let watch = machine.engine.get_data_mut();
        watch.stack_pointer = stack_pointer;
        watch.has_thumb = cpu == Cpu::Arm;
        machine.map(Span::new(home, PAGE), Access::Execute)?;
        machine.map(Span::new(home + PAGE, PAGE), Access::Write)?;
        machine.keep_mappings();
        family.boot(&mut machine)?;
        Ok(machine)
    }

    /// The CPU that it emulates.
    pub fn cpu(&self) -> Cpu {
        self.cpu
    }

    /// Whether it is time for a new machine. unicorn never frees the code that it has discarded.
    pub fn is_worn(&self) -> bool {
        self.invalidations > 4096
    }

    /// Maps the pages of a span that are not mapped yet. They hold an instruction that traps.
    pub fn map(&mut self, span: Span, access: Access) -> Result<(), Error> {
        let (all, blank) = (pages(span), [self.family.trap_byte(); PAGE as usize]);
        for page in (0..all.len)
            .step_by(PAGE as usize)
            .map(|offset| all.address + offset)
        {
            if self.engine.get_data().space.translate(page).is_none() {
                let region = self
                    .engine
                    .get_data_mut()
                    .space
                    .add(Span::new(page, PAGE), access)?;
                self.engine.mem_write(region.physical, &blank)?;
            }
        }
        Ok(())
    }

    /// Maps a large span of zeros for good, at no cost until it is used. It must come before any
    /// call of [`Self::unmap`].
    pub fn reserve(&mut self, span: Span, access: Access) -> Result<(), Error> {
        self.engine.get_data_mut().space.add(pages(span), access)?;
        self.keep_mappings();
        Ok(())
    }

    fn keep_mappings(&mut self) {
        self.kept_regions = self.mapping_count();
    }

    /// Takes back every [`Self::map`] since the last [`Self::reserve`].
    pub fn unmap(&mut self) -> Result<(), Error> {
        self.unmap_after(self.kept_regions)
    }

    /// How many mappings there are, for [`Self::unmap_after`].
    pub fn mapping_count(&self) -> usize {
        self.engine.get_data().space.regions.len()
    }

    /// Takes back all but the first mappings.
    pub fn unmap_after(&mut self, kept: usize) -> Result<(), Error> {
        for index in kept..self.engine.get_data().space.regions.len() {
            let region = self.engine.get_data().space.regions[index];
            if region.access != Access::Write {
                // Writing memory does not discard what was translated from it.
                self.engine
                    .ctl_remove_cache(region.pages.address, region.pages.end())?;
                self.invalidations += 1;
            }
        }
        self.engine.get_data_mut().space.regions.truncate(kept);
        Ok(self.engine.ctl_flush_tlb()?)
    }

    /// Has a load or a store map the page that it misses, or with `None` fault on it.
    pub fn fill_on_demand(&mut self, filling: Option<Filling>) {
        self.engine.get_data_mut().filling = filling;
    }

    /// Has runs stop before these addresses, as if they left the fence there.
    pub fn set_breakpoints(&mut self, addresses: &[u64]) {
        self.engine.get_data_mut().breakpoints = addresses.to_vec();
    }

    /// The physical address of a byte, and how many of the next `len` follow it there.
    fn locate(&self, address: u64, len: usize) -> Result<(u64, usize), Error> {
        let (physical, region) = self
            .engine
            .get_data()
            .space
            .translate(address)
            .ok_or(Error::Unmapped(address))?;
        Ok((
            physical,
            len.min((region.pages.len - (address - region.pages.address)) as usize),
        ))
    }

    /// Writes mapped memory, whatever its access. It must not be code that has run.
    pub fn write(&mut self, mut address: u64, mut bytes: &[u8]) -> Result<(), Error> {
        while !bytes.is_empty() {
            let (physical, len) = self.locate(address, bytes.len())?;
            self.engine.mem_write(physical, &bytes[..len])?;
            (address, bytes) = (address.wrapping_add(len as u64), &bytes[len..]);
        }
        Ok(())
    }

    /// Reads mapped memory.
    pub fn read(&self, mut address: u64, mut bytes: &mut [u8]) -> Result<(), Error> {
        while !bytes.is_empty() {
            let (physical, len) = self.locate(address, bytes.len())?;
            self.engine.mem_read(physical, &mut bytes[..len])?;
            (address, bytes) = (address.wrapping_add(len as u64), &mut bytes[len..]);
        }
        Ok(())
    }

    /// Reads a number of `len` bytes, at most eight, in the CPU's byte order.
    pub fn read_number(&self, address: u64, len: u64) -> Result<u64, Error> {
        let bytes = &mut [0; 8][..len as usize];
        self.read(address, bytes)?;
        Ok(self.cpu.byte_order().number(bytes))
    }

    fn number(&self, register: Register) -> Result<i32, Error> {
        let found = self.numbers.iter().find(|(known, _)| *known == register);
        found
            .map(|(_, number)| *number)
            .ok_or(Error::Unicorn(unicorn_engine::uc_error::ARG))
    }

    /// Reads an integer register.
    pub fn get(&self, register: Register) -> Result<u64, Error> {
        Ok(ffi::get(&self.engine, self.number(register)?)? as u64)
    }

    /// Writes an integer register.
    pub fn set(&mut self, register: Register, value: u64) -> Result<(), Error> {
        let number = self.number(register)?;
        Ok(ffi::set(&mut self.engine, number, value.into())?)
    }

    /// Reads these registers, as far as the CPU has them.
    pub fn get_all(&mut self, reach: Reach, values: &mut Registers) -> Result<(), Error> {
        for (register, number) in self
            .numbers
            .iter()
            .filter(|(register, _)| reach.has(*register))
        {
            let value = ffi::get(&self.engine, *number)?;
            // An `mm` register comes with the exponent of the x87 register that it is part of.
            values[*register] = if matches!(register, Register::Float(_)) {
                u128::from(value as u64)
            } else {
                value
            };
        }
        if reach == Reach::All {
            self.family.get_hidden(self, values)
        } else {
            Ok(())
        }
    }

    /// Writes these registers, as far as the CPU has them.
    pub fn set_all(&mut self, reach: Reach, values: &Registers) -> Result<(), Error> {
        for (register, number) in self
            .numbers
            .iter()
            .filter(|(register, _)| reach.has(*register))
        {
            ffi::set(&mut self.engine, *number, values[*register])?;
        }
        if reach == Reach::All {
            self.family.set_hidden(self, values)
        } else {
            Ok(())
        }
    }

    /// Gives the flags and the floating-point modes only what they can hold at a call.
    pub fn make_plausible(&self, values: &mut Registers) {
        values[Register::Flags] &= self.family.condition_codes();
        for register in [
            Register::FloatControl,
            Register::X87Control,
            Register::X87Tags,
        ] {
            let modes = self.family.modes(register);
            values[register] = modes.fixed | values[register] & modes.free;
        }
    }

    /// Saves the registers. A snapshot belongs to the machine that made it.
    pub fn save(&self) -> Result<Snapshot, Error> {
        Ok(Snapshot(self.engine.context_init()?))
    }

    /// Restores the registers, and forgets any exception.
    pub fn restore(&mut self, snapshot: &Snapshot) -> Result<(), Error> {
        Ok(self.engine.context_restore(&snapshot.0)?)
    }

    /// Runs from `start`, which has its Thumb bit, while whole instructions lie inside one span of `fence`.
    pub fn run(&mut self, start: u64, fence: &[Span], steps_max: usize) -> Result<Stop, Error> {
        let watch = self.engine.get_data_mut();
        watch.fence.clear();
        watch.fence.extend_from_slice(fence);
        watch.steps.clear();
        watch.accesses.clear();
        watch.steps_max = steps_max;
        let mut stop = self.resume(start, true)?;
        while let (Stop::Exception, Some(&last)) = (stop, self.steps().last())
            && let Some(whole) = self.family.emulate(self, last.span.address)?
            && fence.iter().any(|span| span.covers(whole))
        {
            let steps = &mut self.engine.get_data_mut().steps;
            steps.pop();
            steps.push(Executed {
                span: whole,
                ..last
            });
            stop = self.resume(whole.end(), true)?;
        }
        Ok(stop)
    }

    /// The instructions of the last run.
    pub fn steps(&self) -> &[Executed] {
        &self.engine.get_data().steps
    }

    /// What they loaded and stored.
    pub fn accesses(&self) -> &[MemoryAccess] {
        &self.engine.get_data().accesses
    }

    /// Where the last run would go on, with its Thumb bit.
    pub fn pc(&self) -> Result<u64, Error> {
        let is_thumb = self.cpu == Cpu::Arm && arm::is_thumb(&self.engine);
        let address = ffi::get(&self.engine, self.family.program_counter())? as u64;
        Ok(address | u64::from(is_thumb))
    }

    /// The kind of instruction that starts these bytes, if running it here proves nothing.
    pub fn unsupported(&self, code: &[u8], is_thumb: bool) -> Option<&'static str> {
        self.family
            .unsupported(&code[..code.len().min(INSTRUCTION_LEN_MAX)], is_thumb)
    }

    /// Whether it would run the instruction that starts these bytes as another one.
    pub fn misreads(&self, code: &[u8]) -> bool {
        self.family
            .misreads(&code[..code.len().min(INSTRUCTION_LEN_MAX)])
    }

    /// True only if the instruction that starts these bytes neither reads nor changes any state
    /// beyond [`Reach::Integers`].
    pub fn is_integer_only(&self, code: &[u8]) -> bool {
        self.family.is_integer_only(code)
    }

    fn resume(&mut self, start: u64, recording: bool) -> Result<Stop, Error> {
        let watch = self.engine.get_data_mut();
        (watch.stop, watch.recording) = (None, recording);
        // Every way to fail is a fault of the emulated code, which the hooks or the next lines name.
        let _ = self.engine.emu_start(start, 0, 0, 0);
        let mut steps = 0;
        while self.steps().len() > steps && self.has_missed_a_wrap()? {
            steps = self.steps().len();
            let _ = self.engine.emu_start(self.pc()?, 0, 0, 0);
        }
        let watch = self.engine.get_data();
        let pc = self.pc()?;
        let address = self.cpu.code_address(pc);
        Ok(match watch.stop {
            Some(stop) => stop,
            None if recording && !watch.fence.iter().any(|span| span.contains(address)) => {
                Stop::Left(pc)
            }
            None => Stop::Exception,
        })
    }

    /// On i386, unicorn does not cut the target of a conditional branch to 32 bits before it fetches from there.
    fn has_missed_a_wrap(&self) -> Result<bool, Error> {
        if self.cpu != Cpu::I386 {
            return Ok(false);
        }
        let watch = self.engine.get_data();
        let pc = self.pc()?;
        let is_far_branch = |step: &Executed| step.span.address.abs_diff(pc) >= 1 << 31;
        Ok(watch.stop.is_none()
            && watch.steps.last().is_some_and(is_far_branch)
            && watch.fence.iter().any(|span| span.contains(pc)))
    }

    /// The address of the machine's own code page. Its data page follows.
    pub(super) fn home(&self) -> u64 {
        self.home
    }

    /// Runs the machine's own code up to the trap after it, without recording it.
    pub(super) fn run_own(&mut self, code: Span) -> Result<(), Error> {
        let fence = std::mem::replace(&mut self.engine.get_data_mut().fence, vec![code]);
        let stop = self.resume(code.address, false)?;
        self.engine.get_data_mut().fence = fence;
        if stop == Stop::Left(code.end()) {
            Ok(())
        } else {
            Err(Error::Helper(stop))
        }
    }
}
