//! Guided search in the `patch` suite. `UNDERSTUDY_SUBJECT` takes what `--subject` does.
#![no_main]

use understudy::patch::Patching;

understudy_fuzz::target!(Patching, "reference");
