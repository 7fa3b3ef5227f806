//! The product as its users meet it: the command, the library and the real subjects.
//!
//! Subjects are fetched and built on first use. One that cannot be is a failure, never a skip.

mod address_space;
mod bad_input;
mod bpf;
#[path = "../support/bugs/mod.rs"]
mod bugs;
mod campaigns;
mod clients;
mod command;
#[path = "../support/compilers.rs"]
mod compilers;
mod conform;
mod conform_calls;
mod containers;
mod emulator;
mod engine;
mod exec;
mod explore;
mod first_use;
mod formats;
mod frames;
mod gds;
mod guard;
mod guest;
mod hidden_bugs;
mod hooks;
mod in_a_test;
#[path = "../support/kernel.rs"]
mod kernel;
mod layers;
mod layouts;
#[path = "../support/libbpf_tools.rs"]
mod libbpf_tools;
mod library;
mod limits;
mod machine;
mod manners;
mod own_builds;
#[path = "../support/packages.rs"]
mod packages;
mod planted;
#[path = "../support/qemu.rs"]
mod qemu;
mod released;
mod reports;
mod run;
mod sandbox;
mod scan;
mod shards;
#[path = "../support/shims.rs"]
mod shims;
mod slurm;
mod supplied;
#[path = "../support/trees.rs"]
mod trees;
mod twins;
mod vectors;
mod verdicts;
mod worlds;
