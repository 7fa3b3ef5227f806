//! Guided search for races in the `cgroup` suite. `UNDERSTUDY_SUBJECT` takes what `--subject` does.
#![no_main]

use understudy::cgroup::Cgroups;

understudy_fuzz::target!(Cgroups, "reference", "slurm-twin");
