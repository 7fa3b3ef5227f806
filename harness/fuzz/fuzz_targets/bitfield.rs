//! Guided search in the `bitfield` suite. `UNDERSTUDY_SUBJECT` takes what `--subject` does.
#![no_main]

use understudy::bitfield::Bitfield;

understudy_fuzz::target!(Bitfield, "reference", "aya");
