//! Fetches and builds the real implementations, in a cache and without root.

mod adapter;
mod apt;
mod builtin;
mod debian;
mod mirror;
mod selection;
#[cfg(any(feature = "frames", feature = "patch"))]
pub mod shim;
mod tools;
mod workshop;

pub use adapter::{ADAPTER, WIRE, write_sources};
pub use builtin::{Builtin, Catalogue, Equipment, Origin, Recipe, Release};
pub use debian::DebianSuite;
pub use mirror::require_mirror;
pub use selection::{
    SHIM, Selected, defaults, is_another_suites_shim, knows, name_in, newest_of_each, on_request,
    select, select_each, subject_names, with_sysroot,
};
pub use tools::{find_file, find_program, run};
pub use workshop::{Stamp, Workshop, cache_folder, fetches_on_demand};
