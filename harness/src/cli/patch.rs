//! The arguments of the `patch` commands.

use std::path::PathBuf;

use clap::Subcommand;
use understudy_model::patch::protocol::{Fetch, Protocol};

use super::arguments::{Common, Sysroot};
use super::results::report;
use crate::engine::{Settings, interleavings};
use crate::error::{Error, Result};
use crate::patch::protocols::Model;
use crate::patch::{scan, vectors};
use crate::report::Report;
use crate::verdict::Tolerance;

#[derive(Subcommand)]
pub enum PatchCommand {
    /// Execute the patches in a JSON file of vectors, and report the rules that each breaks
    #[command(after_help = "Example: understudy patch verify vectors.json")]
    Verify {
        file: PathBuf,
        #[command(flatten)]
        common: Common,
    },
    /// Find the functions of an ELF library that a subject cannot patch safely
    #[command(
        after_help = "Example: understudy patch scan /lib/x86_64-linux-gnu/libc.so.6 --symbol munmap"
    )]
    Scan {
        library: PathBuf,
        /// NAME, NAME@VERSION, NAME=PATH, shim:PATH or exec:COMMAND; may be repeated [default: openmpi]
        #[arg(long = "subject", value_name = "SUBJECT")]
        specs: Vec<String>,
        #[command(flatten)]
        sysroot: Sysroot,
        /// Scan only this function; may be repeated
        #[arg(long = "symbol", value_name = "NAME")]
        symbols: Vec<String>,
        #[command(flatten)]
        common: Common,
    },
    /// Try every interleaving of a way to patch running code
    #[command(after_help = "Example: understudy patch model breakpoint --without 4")]
    Model {
        /// plain-copy, self-loop, breakpoint, sled, stop-threads, two-patchers or two-libraries
        #[arg(value_parser = protocol)]
        protocol: Protocol,
        /// Take a CPU whose instruction cache needs flushing, as AArch64, PowerPC and RISC-V do, and not x86
        #[arg(long)]
        incoherent: bool,
        /// Leave out this step, counting from 1
        #[arg(long, value_name = "STEP")]
        without: Option<usize>,
        #[command(flatten)]
        common: Common,
    },
}

fn protocol(name: &str) -> Result<Protocol, String> {
    let found = Protocol::ALL
        .iter()
        .find(|(_, known)| known.eq_ignore_ascii_case(name.trim()));
    found.map(|(protocol, _)| *protocol).ok_or_else(|| {
        format!(
            "the protocols are {}",
            Protocol::ALL.map(|(_, name)| name).join(", ")
        )
    })
}

impl PatchCommand {
    pub fn run(&self) -> Result<u8> {
        match self {
            Self::Verify { file, common } => {
                report(common, [file], |settings| vectors::verify(file, settings))
            }
            Self::Scan {
                library,
                specs,
                sysroot,
                symbols,
                common,
            } => report(common, [library], |settings| {
                scan::scan(library, &sysroot.apply(specs), symbols, settings)
            }),
            &Self::Model {
                protocol,
                incoherent,
                without,
                ref common,
            } => {
                let fetch = if incoherent {
                    Fetch::Incoherent
                } else {
                    Fetch::Coherent
                };
                report(common, [], |settings| {
                    search(
                        Model {
                            protocol,
                            fetch,
                            without,
                        },
                        settings,
                    )
                })
            }
        }
    }
}

fn search(model: Model, settings: &Settings) -> Result<Report> {
    if !model.protocol.fetches().contains(&model.fetch) {
        return Err(Error::new(format!(
            "{} is modelled only on x86; leave out --incoherent",
            model.protocol.name()
        )));
    }
    Ok(settings.policy.report(vec![interleavings::check(
        &[model],
        settings,
        Tolerance::None,
    )?]))
}
