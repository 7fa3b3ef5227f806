use super::isa::BranchProtection;
use super::writes::flatten;
use super::{Case, Patch, Write};
use crate::cpu::{Register, Span};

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
    /// What may run between the call and the arrival at the hook.
    pub code: Vec<Span>,
    /// The hook from its start to the end of its sled, if the patcher wrote into the sled.
    pub patched_hook: Option<Span>,
}

/// One way to call the function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Where the caller branches to.
    pub address: u64,
    /// A register that the ABI obliges this caller to set. All others are arbitrary.
    pub preset: Option<(Register, u64)>,
}

impl<'a> Scene<'a> {
    /// Applies a patch.
    pub fn new(case: &'a Case, patch: &'a Patch) -> Self {
        let context = &case.context;
        let memory = memory(case, patch, patch.writes());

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
        Self {
            case,
            patch,
            memory,
            code,
            patched_hook,
        }
    }

    /// What memory holds after some of the patcher's stores.
    pub fn memory_after(&self, writes: &[Write]) -> Vec<(Span, Vec<u8>)> {
        memory(self.case, self.patch, writes)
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
            address: site + context.site_local_entry,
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

fn memory(case: &Case, patch: &Patch, writes: &[Write]) -> Vec<(Span, Vec<u8>)> {
    let context = &case.context;
    let before = [
        (case.hook, &context.hook_prologue),
        (case.site, &context.site_code),
        (case.site, &context.site_prologue),
    ];
    let layers = before.into_iter().chain(
        patch
            .allocated()
            .iter()
            .chain(writes)
            .map(|write| (write.address, &write.bytes)),
    );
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
