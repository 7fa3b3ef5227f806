//! Overwriting a function's entry with a jump to a hook.
//!
//! A [`Case`] says where the function and the hook are, and a patcher answers with a [`Patch`].
//! The two make a [`Scene`], which something else executes for the [`oracle`] to judge.

mod abi;
mod case;
mod cause;
mod ending;
pub mod function;
pub mod isa;
pub mod library;
pub mod live;
pub mod openmpi_twin;
pub mod oracle;
pub mod original;
pub mod protocol;
pub mod rules;
mod scene;
pub mod stack;
mod writes;

pub use abi::{Abi, Convention, Guarded};
pub use case::{Case, Context, PATCHER_TOC, PROLOGUE_LEN_MAX};
pub use cause::{Cause, Flaw};
pub use ending::Ending;
pub use live::{Step, Task};
pub use scene::{Entry, Scene};
pub use writes::{Patch, WRITE_LEN_MAX, WRITES_MAX, Write};

/// The reference patcher: the shortest jump that keeps every rule, or `None` if none fits.
pub fn reference(case: &Case) -> Option<Patch> {
    // It keeps the code that sets up the TOC, so that the global entry runs into the patch.
    let offset = case.context.site_local_entry;
    let bytes = (case.abi.convention().reference)(case, case.site + offset)?;
    let fits = case
        .context
        .site_len
        .is_none_or(|len| offset + bytes.len() as u64 <= len);
    let write = fits.then_some(Write {
        address: case.site + offset,
        bytes,
    })?;
    let patch = match case.context.live {
        Some(task) => Patch::by_steps(live::reference(case, task, &write)),
        None => Patch::new(write.address, write.bytes),
    };
    // In a real library it also refuses a function that a thread could enter in the middle.
    let is_safe =
        case.context.library.is_none() || oracle::inspect(&Scene::new(case, &patch)).is_empty();
    is_safe.then_some(patch)
}
