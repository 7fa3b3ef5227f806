//! Puts a sample into the process that holds a shim, and reads what the shim makes of it.

use std::sync::Arc;

use object::elf::{PT_ARM_EXIDX, PT_GNU_EH_FRAME};
use understudy_model::ByteOrder::Little;
use understudy_model::cpu::Span;
use understudy_model::frames::{Backtrace, Module, Sample};
use understudy_sim::cpu::linux::{Ending, Headers, Purpose, Resident};

use super::signing::with_real_signatures;
use crate::engine::Response;
use crate::error::{Context, Error, Result};
use crate::frames::elf;
use crate::frames::subjects::words;
use crate::setup::shim::Files;

/// Instructions after which a shim is taken to hang over one sample.
const WALK_BUDGET: u64 = 100_000_000;

/// `mailbox` in `host.c` has the shim's result, the number of modules, the frames and the modules.
const MODULES_MAX: usize = 256;
const FRAMES_MAX: u64 = 160;
const MODULE_COUNT: u64 = 8;
const FRAMES: u64 = 16;
const MODULES: u64 = FRAMES + 8 * FRAMES_MAX;
const NAME_LEN: usize = 256;

pub struct Host {
    resident: Resident,
    /// The modules that are mapped, and their entries in the mailbox.
    modules: Arc<[Module]>,
    entries: Vec<u8>,
}

impl Host {
    pub fn start(files: &Files) -> Result<Self> {
        let started =
            Resident::start(&files.launch(), Purpose::Unwinding).map_err(Error::caused_by)?;
        let resident = started.map_err(|cause| format!("it cannot be loaded: {cause}"));
        Ok(Self {
            resident: resident
                .in_file(&files.shim)?
                .warm_up(WALK_BUDGET)
                .map_err(Error::caused_by)?,
            modules: Arc::default(),
            entries: Vec::new(),
        })
    }

    pub fn walk(&mut self, sample: &Sample) -> Result<Response<Backtrace>> {
        if let Some(reason) = self.obstacle(sample) {
            return Ok(Response::Skipped(reason.into()));
        }
        if !Arc::ptr_eq(&self.modules, &sample.modules) {
            self.map_modules(&sample.modules)?;
        }
        let signed = with_real_signatures(sample).map_err(Error::caused_by)?;
        let (span, mailbox) = (stack_of(sample), self.resident.mailbox());
        let count = (sample.modules.len() as u64).to_le_bytes();
        self.resident.reset().map_err(Error::caused_by)?;
        self.resident.map(span);
        for (address, bytes) in [
            (span.address, &signed.stack.bytes[..]),
            (mailbox, &[0; MODULES as usize]),
            (mailbox + MODULE_COUNT, &count),
            (mailbox + MODULES, &self.entries),
        ] {
            self.resident
                .write(address, bytes)
                .map_err(Error::caused_by)?;
        }
        let ending = self.resident.interrupt(&signed.registers, WALK_BUDGET);
        self.resident.unmap(span);
        self.respond(sample, ending.map_err(Error::caused_by)?)
    }

    /// Why the process cannot be made to look like the sample's.
    fn obstacle(&self, sample: &Sample) -> Option<&'static str> {
        let spans = || sample.modules.iter().map(extent_of);
        let callers = sample
            .truth
            .callers
            .iter()
            .map(|caller| caller.pc.wrapping_sub(1));
        let mut code = callers.chain([sample.registers.pc]);
        let own = Purpose::Unwinding.own_memory(sample.arch().cpu());
        if sample.modules.len() > MODULES_MAX {
            Some("the sample has too many modules for a shim")
        } else if spans()
            .chain([stack_of(sample)])
            .any(|span| span.overlaps(own))
        {
            Some("the sample has memory where the shim is loaded")
        } else if code.any(|address| !spans().any(|span| span.contains(address))) {
            Some("the sample does not hold code from no file, which a shim may read")
        } else {
            None
        }
    }

    fn map_modules(&mut self, modules: &Arc<[Module]>) -> Result<()> {
        for old in std::mem::take(&mut self.modules).iter() {
            self.resident.unmap(extent_of(old));
        }
        self.entries.clear();
        for module in modules.iter() {
            self.resident.map(extent_of(module));
            self.load(module)
                .context(format_args!("the module `{}`", module.path))?;
        }
        self.modules = modules.clone();
        Ok(())
    }

    fn load(&mut self, module: &Module) -> Result<()> {
        let data = elf(module).map_err(Error::caused_by)?;
        let headers = Headers::parse(&data).map_err(Error::new)?;
        let in_memory = |address: u64| address.wrapping_add(module.bias);
        for segment in headers.loaded() {
            let bytes = headers
                .from(&data, segment.in_memory.address)
                .unwrap_or_default();
            let address = in_memory(segment.in_memory.address);
            self.resident
                .write(address, bytes)
                .map_err(Error::caused_by)?;
        }
        let table = |kind| headers.find(kind).map(|segment| segment.in_memory);
        let start_of = |kind| table(kind).map_or(0, |span| in_memory(span.address));
        let fields = [
            module.bias,
            module.start,
            module.end,
            headers.address_of_table().map_or(0, in_memory),
            headers
                .address_of_table()
                .map_or(0, |_| headers.segments.len() as u64),
            start_of(PT_GNU_EH_FRAME),
            start_of(PT_ARM_EXIDX),
            table(PT_ARM_EXIDX).map_or(0, |span| span.len / 8),
        ];
        words(fields, &mut self.entries);
        // An empty name would mean the program that holds the shim.
        let is_named = (1..NAME_LEN).contains(&module.path.len());
        let mut name = Vec::from(if is_named { &module.path } else { "[sample]" });
        name.resize(NAME_LEN, 0);
        self.entries.extend(name);
        Ok(())
    }

    fn respond(&self, sample: &Sample, ending: Ending) -> Result<Response<Backtrace>> {
        let span = Span::new(self.resident.mailbox(), MODULES);
        let mailbox = self.resident.read(span).map_err(Error::caused_by)?;
        let result = Little.number(&mailbox[..8]) as i64;
        let word = sample.arch().word_size() as usize;
        let frames = mailbox[FRAMES as usize..]
            .chunks(word)
            .take(FRAMES_MAX as usize);
        let frames = frames.map(|bytes| Little.number(bytes));
        if ending == Ending::Exited(0) {
            let backtrace = self.callers(sample, frames.take(result.unsigned_abs() as usize));
            return Ok(Response::Answer(if result < 0 {
                backtrace.unsure()
            } else {
                backtrace
            }));
        }
        // A sample ends above its last caller, where a real stack would go on.
        let so_far = self.callers(sample, frames.take_while(|frame| *frame != 0));
        let has_all = so_far.callers.len() >= sample.truth.callers.len();
        Ok(match ending {
            Ending::Fault(_) if sample.truth.goes_on && has_all => Response::Answer(so_far),
            Ending::Fault(page) => Response::Faulted { page, place: None },
            Ending::Budget => Response::Hung(format!(
                "it has not returned after {WALK_BUDGET} instructions"
            )),
            Ending::Unsupported(what) => {
                return Err(Error::not_ready(format!(
                    "the emulator lacks {what}, which the shim needs"
                )));
            }
            Ending::Blocked => Response::Hung(ending.to_string()),
            _ => Response::Crashed(ending.to_string()),
        })
    }

    /// Leaves out the frames of the shim and the handler, and the interrupted instruction.
    fn callers(&self, sample: &Sample, frames: impl Iterator<Item = u64>) -> Backtrace {
        let arch = sample.arch();
        let own = Purpose::Unwinding.own_memory(arch.cpu());
        let mut frames = frames
            .skip_while(|frame| own.contains(arch.code_address(*frame)))
            .peekable();
        // Some unwinders add one, so that their callers can subtract one from every frame.
        frames.next_if(|frame| frame.wrapping_sub(sample.registers.pc) <= 1);
        Backtrace::new(frames)
    }
}

fn stack_of(sample: &Sample) -> Span {
    Span::new(sample.stack.address, sample.stack.bytes.len() as u64)
}

fn extent_of(module: &Module) -> Span {
    Span::new(module.start, module.end.saturating_sub(module.start))
}
