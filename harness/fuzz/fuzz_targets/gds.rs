//! Guided search in the `gds` suite. `UNDERSTUDY_SUBJECT` takes what `--subject` does.
#![no_main]

use understudy::gds::Gds;

understudy_fuzz::target!(Gds, "reference", "cufile-samples-twin");
