//! What a case adds to the process in which a shim runs.

use understudy_model::cpu::Span;
use understudy_model::patch::{Case, Write};
use understudy_sim::cpu::linux::Purpose;

pub const PAGE: u64 = 4096;
/// Linux maps nothing lower.
const ADDRESS_MIN: u64 = 1 << 16;
/// How far a generated function's library reaches on each side of it, and the most that is mapped of a scanned one.
const LIBRARY_REACH: u64 = 1 << 16;
const LIBRARY_REACH_MAX: u64 = 1 << 30;
/// Stores this near to the function or the hook are taken for a part of the patch.
const MARGIN: u64 = 256;

/// The whole pages from `before` bytes below an address to `after` bytes above it, as far as there are any.
fn pages_around(case: &Case, address: u64, before: u64, after: u64) -> Span {
    let last_page = case.abi.cpu().address_max() / PAGE * PAGE;
    let first =
        (address.saturating_sub(before) / PAGE * PAGE).max(ADDRESS_MIN.min(address / PAGE * PAGE));
    let last = (address.saturating_add(after) / PAGE * PAGE).min(last_page);
    Span::new(first, last - first + PAGE)
}

/// The pages whose stores are recorded.
pub fn watched(case: &Case) -> Vec<Span> {
    let context = &case.context;
    let site_len = context.site_code.len().max(context.site_prologue.len()) as u64;
    let hook_len =
        (context.hook_prologue.len() as u64).max(context.hook_local_entry + context.hook_sled);
    Span::merged([
        pages_around(case, case.site, MARGIN, site_len + MARGIN),
        pages_around(case, case.hook, MARGIN, hook_len + MARGIN),
    ])
}

/// The code of the libraries that hold the function and the hook.
pub fn mapped(case: &Case) -> Vec<Span> {
    let [before, after] = match &case.context.library {
        Some(around) => around.extent.map(|reach| reach.min(LIBRARY_REACH_MAX)),
        None => [LIBRARY_REACH; 2],
    };
    let libraries = [
        pages_around(case, case.site, before, after),
        pages_around(case, case.hook, 0, PAGE),
    ];
    Span::merged(watched(case).into_iter().chain(libraries))
}

/// What that code holds beside zeros. Later parts lie on top.
pub fn contents(case: &Case) -> Vec<Write> {
    let context = &case.context;
    let neighbours = context.library.iter().flat_map(|around| &around.neighbours);
    let mut parts = Vec::from_iter(neighbours.cloned());
    parts.push(Write::new(case.hook, context.hook_prologue.clone()));
    parts.push(Write::new(case.site, case.site_code()));
    parts.push(Write::new(case.site, context.site_prologue.clone()));
    parts
}

/// Whether a patcher that reads on from the hook's first byte faults on this page.
pub fn is_reached_from_hook(case: &Case, page: u64) -> bool {
    mapped(case)
        .iter()
        .any(|span| span.contains(case.hook) && span.end() == page)
}

/// One of a few functions like that of a case, with its hook, in the shim's own memory.
pub fn spare(like: &Case, number: u64) -> Case {
    let own = Purpose::Patching.own_memory(like.abi.cpu());
    let mut spare = like.clone();
    spare.site = own.address + own.len / 2 + number * 16 * PAGE;
    spare.hook = spare.site + 8 * PAGE;
    spare.context.live = None;
    spare.context.library = None;
    spare
}
