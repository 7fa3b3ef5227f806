//! unicorn's hooks: they translate addresses, keep a run inside its fence, and record it.

use understudy_model::cpu::{Span, Stop};
use unicorn_engine::{HookType, MemType, TlbEntry, Unicorn, uc_error};

use super::Access;
use super::memory::Space;

/// The longest instruction of any CPU.
pub const INSTRUCTION_LEN_MAX: usize = 16;

/// What the hooks share with the machine.
#[derive(Default)]
pub struct Watch {
    pub space: Space,
    pub fence: Vec<Span>,
    pub steps_max: usize,
    pub steps: Vec<Span>,
    pub stores: Vec<(u64, Span)>,
    /// What each of them stored.
    pub values: Vec<u64>,
    pub stop: Option<Stop>,
    /// Off while the machine runs its own code.
    pub recording: bool,
}

/// Hooks every address: a range that ends before it starts means all.
pub fn install(engine: &mut Unicorn<Watch>) -> Result<(), uc_error> {
    engine.add_tlb_hook(1, 0, on_tlb_miss)?;
    engine.add_code_hook(1, 0, on_instruction)?;
    engine.add_mem_hook(HookType::MEM_WRITE, 1, 0, on_store)?;
    engine.add_intr_hook(|engine, _| halt(engine, Stop::Exception))?;
    Ok(())
}

fn halt(engine: &mut Unicorn<Watch>, stop: Stop) {
    engine.get_data_mut().stop.get_or_insert(stop);
    let _ = engine.emu_stop();
}

fn on_tlb_miss(engine: &mut Unicorn<Watch>, page: u64, kind: MemType) -> Option<TlbEntry> {
    let watch = engine.get_data_mut();
    let entry = watch
        .space
        .translate(page)
        .filter(|(_, region)| match kind {
            MemType::FETCH => region.access != Access::Write,
            MemType::WRITE => region.access != Access::Execute,
            _ => true,
        });
    if entry.is_none() && kind != MemType::FETCH {
        watch.stop.get_or_insert(Stop::BadAccess(page));
    }
    entry.map(|(paddr, region)| TlbEntry {
        paddr,
        perms: region.access.protection(),
    })
}

fn on_instruction(engine: &mut Unicorn<Watch>, address: u64, len: u32) {
    let watch = engine.get_data_mut();
    // unicorn gives an invalid instruction a length that is no length.
    let instruction = Span::new(
        address,
        if len as usize > INSTRUCTION_LEN_MAX {
            1
        } else {
            len.into()
        },
    );
    if !watch.fence.iter().any(|span| span.covers(instruction)) {
        halt(engine, Stop::Left(address));
    } else if watch.recording && watch.steps.len() >= watch.steps_max {
        halt(engine, Stop::Endless);
    } else if watch.recording {
        watch.steps.push(instruction);
    }
}

fn on_store(
    engine: &mut Unicorn<Watch>,
    _: MemType,
    physical: u64,
    len: usize,
    value: i64,
) -> bool {
    let watch = engine.get_data_mut();
    let region = watch
        .space
        .regions
        .iter()
        .find(|region| Span::new(region.physical, region.pages.len).contains(physical));
    if let (true, Some(region), Some(step)) = (watch.recording, region, watch.steps.last()) {
        watch.stores.push((
            step.address,
            Span::new(
                region.pages.address + (physical - region.physical),
                len as u64,
            ),
        ));
        watch.values.push(value as u64);
    }
    true
}
