//! The arguments of `bitfield check` and `scan`.

use std::path::PathBuf;

use clap::Subcommand;

use super::arguments::{Common, Subjects};
use super::results::report;
use crate::bitfield::check::{Request, check};
use crate::bitfield::scan::scan;
use crate::error::Result;

#[derive(Subcommand)]
pub enum BitfieldCommand {
    /// Judge the programs of BPF objects on some kernels, as real loaders relocate them
    #[command(
        after_help = "Example: understudy bitfield check probe.bpf.o --target /boot/vmlinuz-6.1.0-50-amd64 btfhub/ubuntu --subject libbpf"
    )]
    Check {
        /// BPF objects, as `clang -target bpf -g -c` makes them
        #[arg(value_name = "OBJECT", required = true)]
        objects: Vec<PathBuf>,
        /// Kernels, each followed by any modules of its own: raw BTF, vmlinux, vmlinuz, archives, and folders of them
        #[arg(long = "target", value_name = "KERNEL", required = true, num_args = 1..)]
        targets: Vec<PathBuf>,
        /// Check only the programs that match, with * and ?; may be repeated
        #[arg(long = "program", value_name = "PATTERN")]
        programs: Vec<String>,
        /// A value that is set at load time, for all kernels or those that match; may be repeated
        #[arg(long = "set", value_name = "[KERNEL:]NAME=VALUE")]
        assignments: Vec<String>,
        /// NAME, NAME@VERSION, NAME=PATH or exec:objects:COMMAND; may be repeated [default: the newest of each loader]
        #[arg(long = "subject", value_name = "SUBJECT")]
        specs: Vec<String>,
        #[command(flatten)]
        common: Common,
    },
    /// Give every bitfield of real BTF to every loader that is ready
    #[command(
        after_help = "Example: understudy bitfield scan /sys/kernel/btf/mac80211 --base /sys/kernel/btf/vmlinux"
    )]
    Scan {
        /// Raw BTF, ELF files, kernels, modules, archives, and folders of them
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
        match self {
            Self::Check {
                objects,
                targets,
                programs,
                assignments,
                specs,
                common,
            } => {
                let request = Request {
                    objects: objects.clone(),
                    targets: targets.clone(),
                    programs: programs.clone(),
                    assignments: assignments.clone(),
                    ..Request::default()
                };
                report(common, objects.iter().chain(targets), |settings| {
                    check(request, specs, settings)
                })
            }
            Self::Scan {
                files,
                base,
                subjects,
                common,
            } => report(common, files.iter().chain(base), |settings| {
                scan(files, base.as_deref(), &subjects.specs, settings)
            }),
        }
    }
}
