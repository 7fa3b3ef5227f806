//! The arguments of `frames scan`.

use std::path::PathBuf;

use clap::Args;

use super::arguments::Common;
use super::results::report;
use crate::engine::interrupt;
use crate::error::Result;
use crate::frames::Scan;

#[derive(Args)]
pub struct ScanArguments {
    /// Libraries, programs, objects, archives, and folders of them
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Report only on the functions that match: a symbol or a demangled name, with * and ?; may be repeated
    #[arg(long = "function", value_name = "PATTERN")]
    functions: Vec<String>,
    /// The folder under which usr/lib/debug is looked for
    #[arg(long, value_name = "DIR")]
    sysroot: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
}

impl ScanArguments {
    pub fn run(&self) -> Result<u8> {
        let mut scan = Scan::new(&self.files[0]);
        for file in &self.files[1..] {
            scan = scan.file(file);
        }
        for pattern in &self.functions {
            scan = scan.function(pattern);
        }
        if let Some(sysroot) = &self.sysroot {
            scan = scan.sysroot(sysroot);
        }
        report(&self.common, &self.files, |settings| {
            interrupt::catch()?;
            scan.check(settings)
        })
    }
}
