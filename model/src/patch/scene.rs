use super::isa::BranchProtection;
use super::writes::flatten;
use super::{Abi, Case, Patch, Write};
use crate::code::Sweep;
use crate::code::instruction::Control;
use crate::cpu::{Executed, Register, Span};

pub(super) const R2: Register = Register::General(2);
pub(super) const R12: Register = Register::General(12);

/// A process after patching: what its memory holds, and how the function can be called.
pub struct Scene<'a> {
    /// The situation before.
    pub case: &'a Case,
    /// What the patcher did.
    pub patch: &'a Patch,
    /// Read-only contents, as stretches that do not touch.
    pub memory: Vec<(Span, Vec<u8>)>,
    /// What the patcher has written, and the function's prologue.
    pub code: Vec<Span>,
    /// What may run between the call and the arrival at the hook: that, and the bytes that it has left as they were.
    pub fence: Vec<Span>,
    /// What is known of the memory from the function's first byte on, before the patch.
    old_code: Vec<u8>,
    /// The hook from its start to the end of its sled, if the patcher wrote into the sled.
    pub patched_hook: Option<Span>,
}

/// One way to call the function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Where the caller branches to, with its Thumb bit.
    pub address: u64,
    /// A register that the ABI obliges this caller to set. All others are arbitrary.
    pub preset: Option<(Register, u64)>,
}

impl<'a> Scene<'a> {
    /// Applies a patch.
    pub fn new(case: &'a Case, patch: &'a Patch) -> Self {
        let context = &case.context;
        // Nothing is assumed about the function under a vector.
        let old_code = if case.patch.is_empty() {
            case.site_code()
        } else {
            context.site_code.clone()
        };
        let memory = memory(case, &old_code, patch, patch.writes());

        let written = || patch.writes().iter().map(|write| write.span());
        let patched_hook = written()
            .any(|span| sled(case).covers(span))
            .then(|| Span::new(case.hook, context.hook_local_entry + context.hook_sled));
        let prologue = Span::new(case.site, context.site_prologue.len() as u64);
        let own = patch.allocated().iter().map(Write::span);
        let code = Span::merged(
            written()
                .chain(own)
                .chain([prologue])
                .chain(patched_hook)
                .filter(|span| exists(case, *span)),
        );
        let unchanged = runnable_old_code(case, &old_code, patch);
        Self {
            case,
            patch,
            memory,
            fence: Span::merged(code.iter().copied().chain([unchanged])),
            code,
            old_code,
            patched_hook,
        }
    }

    /// The same process before the function is patched.
    pub fn unpatched(&self) -> Self {
        Self {
            memory: self.memory_after(&[]),
            code: self.code.clone(),
            fence: self.fence.clone(),
            old_code: self.old_code.clone(),
            ..*self
        }
    }

    /// What has been written outside the hook's sled, less the last bytes that are as they were.
    pub(super) fn overwritten(&self) -> Vec<Span> {
        let case = self.case;
        let written = self.patch.writes().iter().map(Write::span);
        let mut spans = Span::merged(written.filter(|span| !sled(case).covers(*span)));
        let is_unchanged = |address: u64| {
            let old = self.old_code.get(address.wrapping_sub(case.site) as usize);
            old.is_some() && old == self.bytes(Span::new(address, 1)).first()
        };
        for span in &mut spans {
            while span.len > 0 && is_unchanged(span.end() - 1) {
                span.len -= 1;
            }
        }
        spans.retain(|span| span.len > 0);
        spans
    }

    /// Whether a pointer is to an entry point of the hook, or to the end of its sled.
    pub fn is_arrival(&self, pointer: u64) -> bool {
        let context = &self.case.context;
        let offsets = [
            0,
            context.hook_local_entry,
            context.hook_local_entry + context.hook_sled,
        ];
        offsets.contains(&pointer.wrapping_sub(self.case.hook_pointer()))
    }

    /// Whether the patcher has written no byte of an instruction, and it is no part of the prologue.
    pub fn is_old(&self, step: &Executed) -> bool {
        !self.code.iter().any(|code| code.overlaps(step.span))
    }

    /// Whether an instruction is in the patcher's own memory.
    pub fn is_allocated(&self, step: &Executed) -> bool {
        self.patch
            .allocated()
            .iter()
            .any(|block| block.span().overlaps(step.span))
    }

    /// What kind of branch an instruction is, if any.
    pub fn control(&self, step: &Executed) -> Control {
        let mut sweep = Sweep::new(self.case.abi.cpu(), step.pointer(), self.bytes(step.span));
        sweep
            .next()
            .map_or(Control::Invalid, |(_, instruction)| instruction.control)
    }

    /// What memory holds after some of the patcher's stores.
    pub fn memory_after(&self, writes: &[Write]) -> Vec<(Span, Vec<u8>)> {
        memory(self.case, &self.old_code, self.patch, writes)
    }

    /// What may run between a call and its return or its arrival at the hook.
    pub fn whole_code(&self) -> Vec<Span> {
        Span::merged(self.code.iter().copied().chain([Span::new(
            self.case.site,
            self.case.context.site_code.len() as u64,
        )]))
    }

    /// The function's entry points.
    pub fn entries(&self) -> impl Iterator<Item = Entry> + use<> {
        let Case { site, context, .. } = self.case;
        let global = (context.site_local_entry > 0).then_some(Entry {
            address: *site,
            preset: Some((R12, *site)),
        });
        let local = Entry {
            address: self.case.site_pointer() + context.site_local_entry,
            preset: context.site_toc.map(|toc| (R2, toc)),
        };
        global.into_iter().chain([local])
    }

    /// The landing-pad rules, if the case enforces them.
    pub(super) fn protection(&self) -> Option<&'static dyn BranchProtection> {
        self.case
            .abi
            .convention()
            .protection
            .filter(|_| self.case.context.cet || self.case.context.bti)
    }

    /// The bytes of a span, as far as they are known.
    pub fn bytes(&self, span: Span) -> &[u8] {
        let stretch = self
            .memory
            .iter()
            .find(|(stretch, _)| stretch.contains(span.address));
        let rest = stretch.map_or(&[][..], |(stretch, bytes)| {
            &bytes[(span.address - stretch.address) as usize..]
        });
        &rest[..rest.len().min(span.len as usize)]
    }
}

/// The old code that may be part of a patch. Under ELFv2 that leaves out what is skipped after the local entry point:
/// a patcher that starts further in has mistaken where that is.
fn runnable_old_code(case: &Case, old_code: &[u8], patch: &Patch) -> Span {
    let known = Span::new(case.site, old_code.len() as u64);
    let mut start = known.address;
    if case.abi == Abi::Ppc64ElfV2 {
        // A write may start inside an instruction whose first bytes are as they were.
        let written = patch.writes().iter().map(|write| write.address / 4 * 4);
        start = written
            .filter(|address| known.contains(*address))
            .min()
            .unwrap_or(start);
    }
    let end = if known.contains(case.hook) {
        case.hook
    } else {
        known.end()
    };
    let span = Span::new(start, end.saturating_sub(start));
    if exists(case, span) {
        span
    } else {
        Span::default()
    }
}

fn memory(case: &Case, old_code: &[u8], patch: &Patch, writes: &[Write]) -> Vec<(Span, Vec<u8>)> {
    let context = &case.context;
    let before = [
        (case.hook, &context.hook_prologue[..]),
        (case.site, old_code),
        (case.site, &context.site_prologue),
    ];
    let neighbours = context.library.iter().flat_map(|around| &around.neighbours);
    fn layer(write: &Write) -> (u64, &[u8]) {
        (write.address, &write.bytes)
    }
    let layers = neighbours
        .chain(patch.data())
        .map(layer)
        .chain(before)
        .chain(patch.allocated().iter().chain(writes).map(layer));
    let layers = layers.map(|(address, bytes)| (Span::new(address, bytes.len() as u64), bytes));
    flatten(layers.filter(|(span, _)| exists(case, *span)))
}

/// Whether every byte of a span has an address.
fn exists(case: &Case, span: Span) -> bool {
    span.address
        .checked_add(span.len)
        .is_some_and(|end| span.len > 0 && end - 1 <= case.abi.cpu().address_max())
}

/// The bytes of the hook that a patcher may overwrite.
pub(super) fn sled(case: &Case) -> Span {
    Span::new(
        case.hook + case.context.hook_local_entry,
        case.context.hook_sled,
    )
}
