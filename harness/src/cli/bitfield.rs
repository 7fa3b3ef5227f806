//! The arguments of `bitfield scan`.

use std::path::PathBuf;

use clap::Subcommand;

use super::arguments::{Common, Subjects};
use super::results::report;
use crate::bitfield::scan::scan;
use crate::error::Result;

#[derive(Subcommand)]
pub enum BitfieldCommand {
    /// Give every bitfield of real BTF to every loader that is ready
    #[command(
        after_help = "Example: understudy bitfield scan /sys/kernel/btf/mac80211 --base /sys/kernel/btf/vmlinux"
    )]
    Scan {
        /// Raw BTF, or ELF files with a .BTF section
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
        /// The BTF that split BTF continues: the kernel's, for a module
        #[arg(long, value_name = "FILE")]
        base: Option<PathBuf>,
        #[command(flatten)]
        subjects: Subjects,
        #[command(flatten)]
        common: Common,
    },
}

impl BitfieldCommand {
    pub fn run(&self) -> Result<u8> {
        let Self::Scan {
            files,
            base,
            subjects,
            common,
        } = self;
        report(common, files.iter().chain(base), |settings| {
            scan(files, base.as_deref(), &subjects.specs, settings)
        })
    }
}
