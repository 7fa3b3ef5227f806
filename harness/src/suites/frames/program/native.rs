//! `--native`: the program runs on the host, and is told where to stop.

use std::ops::ControlFlow::{self, Continue};
use std::path::Path;
use std::rc::Rc;

use understudy_model::cpu::Span;
use understudy_model::frames::Arch;
use understudy_model::frames::reference::Code;
use understudy_model::frames::row::Row;
use understudy_sim::cpu::linux::{Headers, Launch, read_program};
use understudy_sim::frames::{Guide, Trace};

use super::Job;
use super::choice::Request;
use super::tables::NO_FILE;
use super::witness::Checker;
use crate::elf_symbols;
use crate::engine::interrupt;
use crate::error::{Context, Error, Result};
use crate::frames::binary::Binary;
use crate::frames::binary::exceptions::landing_pads;

/// Whether this host can run a program for a CPU by itself.
pub fn is_possible(arch: Arch) -> bool {
    cfg!(target_arch = "x86_64") && arch == Arch::X86_64
}

/// Says why a job cannot run natively.
pub fn validate(job: &Job, walker: Option<&str>) -> Result<()> {
    if let Some(name) = walker {
        return Err(Error::new(format!(
            "--native checks only the subject `cfi`, since `{name}` must be held against every caller and a native run knows only the first"
        )));
    }
    if job.sysroot.is_some() {
        return Err(Error::new(
            "--native uses the host's own libraries, and takes no --sysroot",
        ));
    }
    if job.budget.is_some() {
        return Err(Error::new(
            "--native does not count instructions, and takes no --budget",
        ));
    }
    let headers = read_program(&job.program).and_then(|data| Headers::parse(&data));
    let headers = headers.in_file(&job.program)?;
    headers.check_is_program().in_file(&job.program)?;
    let arch = headers.arch();
    if !is_possible(arch) {
        let cause =
            format!("it is for {arch}, and --native runs x86-64 programs on an x86-64 host");
        return Err(cause).in_file(&job.program);
    }
    Ok(())
}

/// The inner error says what this host does not allow.
#[cfg(target_arch = "x86_64")]
pub fn run(launch: &Launch, checker: &mut Checker) -> Result<Result<Trace, String>> {
    use understudy_sim::frames::native::{Error, trace};
    match trace(launch, checker) {
        Ok(trace) => Ok(Ok(trace)),
        Err(Error::Host(cause)) => Ok(Err(cause.to_string())),
        Err(error) => Err(error).in_file(&launch.program),
    }
}

#[cfg(not(target_arch = "x86_64"))]
pub fn run(_: &Launch, _: &mut Checker) -> Result<Result<Trace, String>> {
    Ok(Err("--native needs an x86-64 host".into()))
}

/// Where a file's symbols and tables say that code is entered, in the file's terms. The entry of a signal's restorer
/// starts a byte early, and a label may be data, unless the user has named it as a function.
fn entries(binary: &Binary, named: &[String]) -> Result<Vec<u64>> {
    let mut entries = binary.symbols.initialisers.clone();
    for symbol in binary.files()?.iter().flat_map(elf_symbols::read) {
        if !symbol.is_label || named.iter().any(|name| name == symbol.name) {
            entries.push(symbol.address);
        }
    }
    for entry in binary.dwarf.tables.iter().flat_map(|table| &table.entries) {
        if !entry.is_signal_frame() {
            entries.push(entry.span.address);
        }
        if let Ok(body) = &entry.body
            && body.exception_table != 0
        {
            let pads = landing_pads(binary, entry.span, body.exception_table);
            entries.extend(pads.into_iter().map(|(_, pad)| pad));
        }
    }
    entries.retain(|address| *address != 0);
    entries.sort_unstable();
    entries.dedup();
    Ok(entries)
}

impl Checker<'_> {
    fn add_module(&mut self, path: &Path, image: Option<Vec<u8>>, bias: u64) -> Result<Vec<u64>> {
        let mut binary = match image {
            Some(data) => Binary::new(path, data, None).in_file(path)?,
            None => Binary::open(path, None)?,
        };
        binary.is_program = path == self.job.program;
        let binary = Rc::new(binary);
        self.survey.map.insert(binary.clone(), bias)?;
        let (map, choice) = (&self.survey.map, &self.choice);
        if !self.follows_everything && !choice.has_module(path) {
            return Ok(Vec::new());
        }
        let mut entries = entries(&binary, &self.job.functions)?;
        for entry in &mut entries {
            *entry = entry.wrapping_add(bias);
        }
        if !self.follows_everything && !self.job.functions.is_empty() {
            entries.retain(|entry| choice.request(&map.function(*entry)) != Request::None);
        }
        Ok(entries)
    }
}

impl Guide for Checker<'_> {
    fn load(
        &mut self,
        path: &Path,
        image: Option<Vec<u8>>,
        bias: u64,
    ) -> ControlFlow<(), Vec<u64>> {
        self.add_module(path, image, bias)
            .map_or_else(|error| self.fail(error), Continue)
    }

    fn function(&self, address: u64) -> Span {
        self.survey.map.span_of_function(address)
    }

    fn row(&self, address: u64) -> Option<Rc<Row>> {
        self.survey.map.row(address)
    }

    fn pass_over(&mut self) {
        self.tables.ledger.tally.counts.skip(NO_FILE, 1);
    }

    fn wants_to_stop(&self) -> bool {
        interrupt::received().is_some()
    }
}
