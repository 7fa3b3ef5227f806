//! Guided search in the `frames` suite. `UNDERSTUDY_SUBJECT` takes what `--subject` does.
#![no_main]

use understudy::frames::Frames;

understudy_fuzz::target!(Frames, "reference", "gator-twin");
