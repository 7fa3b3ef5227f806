//! unicorn's hooks: they translate addresses, keep a run inside its fence, and record it.

use understudy_model::cpu::{Executed, MemoryAccess, Span, Stop};
use unicorn_engine::{HookType, MemType, TlbEntry, Unicorn, uc_error};

use super::memory::{Filling, PAGE, Region, Space};
use super::{Access, arm, ffi};

/// The longest instruction of any CPU.
pub const INSTRUCTION_LEN_MAX: usize = 16;

/// What the hooks share with the machine.
#[derive(Default)]
pub struct Watch {
    pub space: Space,
    /// What a page that is not mapped turns out to hold. Without it, an access to one is a fault.
    pub filling: Option<Filling>,
    pub fence: Vec<Span>,
    /// Addresses inside the fence before which a run stops, unless it starts there.
    pub breakpoints: Vec<u64>,
    pub steps_max: usize,
    pub steps: Vec<Executed>,
    pub accesses: Vec<MemoryAccess>,
    pub stop: Option<Stop>,
    /// Off while the machine runs its own code.
    pub recording: bool,
    /// unicorn's number for it.
    pub stack_pointer: i32,
    pub has_thumb: bool,
}

/// Hooks every address: a range that ends before it starts means all.
pub fn install(engine: &mut Unicorn<Watch>) -> Result<(), uc_error> {
    engine.add_tlb_hook(1, 0, on_tlb_miss)?;
    engine.add_code_hook(1, 0, on_instruction)?;
    engine.add_mem_hook(HookType::MEM_WRITE | HookType::MEM_READ, 1, 0, on_access)?;
    engine.add_intr_hook(|engine, _| halt(engine, Stop::Exception))?;
    Ok(())
}

fn halt(engine: &mut Unicorn<Watch>, stop: Stop) {
    engine.get_data_mut().stop.get_or_insert(stop);
    let _ = engine.emu_stop();
}

fn on_tlb_miss(engine: &mut Unicorn<Watch>, address: u64, kind: MemType) -> Option<TlbEntry> {
    if kind != MemType::FETCH {
        if engine.get_data().has_thumb {
            arm::clear_it_state(engine);
        }
        fill_on_demand(engine, address);
    }
    let is_allowed = |region: &Region| match kind {
        MemType::FETCH => region.access != Access::Write,
        MemType::WRITE => region.access != Access::Execute,
        _ => true,
    };
    let watch = engine.get_data_mut();
    match watch.space.translate(address) {
        Some((paddr, region)) if is_allowed(&region) => Some(TlbEntry {
            paddr,
            perms: region.access.protection(),
        }),
        _ => {
            if kind != MemType::FETCH {
                watch.stop.get_or_insert(Stop::BadAccess(address));
            }
            None
        }
    }
}

fn fill_on_demand(engine: &mut Unicorn<Watch>, address: u64) {
    let page = address - address % PAGE;
    let watch = engine.get_data_mut();
    if let Some(filling) = watch.filling
        && watch.space.translate(page).is_none()
        && let Ok(region) = watch.space.add(Span::new(page, PAGE), Access::Write)
    {
        // All of physical memory is mapped.
        let _ = engine.mem_write(region.physical, &filling.page(page));
    }
}

fn on_instruction(engine: &mut Unicorn<Watch>, address: u64, len: u32) {
    let watch = engine.get_data();
    // unicorn gives an invalid instruction a length that is no length.
    let is_invalid = len as usize > INSTRUCTION_LEN_MAX;
    let step = Executed {
        span: Span::new(address, if is_invalid { 1 } else { len.into() }),
        sp: ffi::get(engine, watch.stack_pointer).unwrap_or(0) as u64,
        is_thumb: watch.has_thumb && arm::is_thumb(engine),
    };
    let is_at_breakpoint = !watch.steps.is_empty() && watch.breakpoints.contains(&address);
    if is_at_breakpoint || !watch.fence.iter().any(|span| span.covers(step.span)) {
        halt(engine, Stop::Left(step.pointer()));
    } else if watch.recording && watch.steps.len() >= watch.steps_max {
        halt(engine, Stop::Endless);
    } else if watch.recording {
        engine.get_data_mut().steps.push(step);
    }
}

fn on_access(
    engine: &mut Unicorn<Watch>,
    kind: MemType,
    physical: u64,
    len: usize,
    value: i64,
) -> bool {
    if engine.get_data().has_thumb {
        arm::clear_it_state(engine);
    }
    let watch = engine.get_data_mut();
    let mut regions = watch.space.regions.iter();
    let region =
        regions.find(|region| Span::new(region.physical, region.pages.len).contains(physical));
    if let Some(region) = region
        && let Some(step) = watch.steps.len().checked_sub(1)
        && watch.recording
    {
        let address = region.pages.address + (physical - region.physical);
        watch.accesses.push(MemoryAccess {
            step,
            span: Span::new(address, len as u64),
            is_store: kind == MemType::WRITE,
            value: value as u64,
        });
    }
    true
}
