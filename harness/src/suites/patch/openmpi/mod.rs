//! Open MPI's `overwrite` patcher: its own sources, compiled into a shim for each CPU.

mod build;
mod defects;

use super::{Patching, shim};
use crate::engine::Subject;
use crate::setup::DebianSuite::{Bookworm, Trixie};
use crate::setup::{Builtin, Recipe, Release};

pub const BUILTIN: Builtin<Patching> = Builtin {
    name: "openmpi",
    releases: &[
        Release::Pinned("4.1.4", Bookworm),
        Release::Pinned("5.0.7", Trixie),
    ],
    recipe: Some(Recipe {
        own_build: "an Open MPI source tree, or a patcher_overwrite_module.c",
        glue: build::GLUE,
        source_extensions: &["c", "h"],
        build: build::build,
        open: |folder, _| {
            let subject = Subject {
                out_of_scope: shim::build::lacks_sled,
                ..shim::open(folder)?
            };
            Ok(defects::declare(subject))
        },
    }),
};
