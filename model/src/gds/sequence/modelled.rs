//! A process that exists only in memory, and calls the model.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::super::gpu::host::{Configuration, File, FileId, Host, Opened, Origin};
use super::super::gpu::{Function, Gpu, Hardware, Remap, Request};
use super::{Mode, Process, SCRATCH_LEN};
use crate::Fault;

const SCRATCH: u64 = 0x10_0000;
const GPU_BASE: u64 = 1 << 40;
const FILE_LEN_MAX: u64 = 16 << 20;
const EFBIG: i32 = 27;

#[derive(Default)]
struct Bytes(RefCell<Vec<u8>>);

impl File for Bytes {
    fn read_at(&self, into: &mut [u8], offset: u64) -> Result<usize, i32> {
        let bytes = self.0.borrow();
        let rest = bytes.get(offset as usize..).unwrap_or_default();
        let len = rest.len().min(into.len());
        into[..len].copy_from_slice(&rest[..len]);
        Ok(len)
    }

    fn write_at(&self, new: &[u8], offset: u64) -> Result<usize, i32> {
        let end = offset
            .checked_add(new.len() as u64)
            .filter(|end| *end <= FILE_LEN_MAX)
            .ok_or(EFBIG)? as usize;
        let bytes = &mut *self.0.borrow_mut();
        bytes.resize(end.max(bytes.len()), 0);
        bytes[offset as usize..end].copy_from_slice(new);
        Ok(new.len())
    }
}

#[derive(Default)]
struct Surroundings {
    scratch: Vec<u8>,
    /// Pinned and managed memory, by address.
    mapped: BTreeMap<u64, Vec<u8>>,
    files: BTreeMap<u8, Rc<Bytes>>,
    descriptors: BTreeMap<i32, (u8, Mode)>,
    /// A bit for each opportunity for a fault, lowest first.
    faults: u64,
}

impl Surroundings {
    fn bytes(&mut self, address: u64, len: usize) -> Option<&mut [u8]> {
        let (start, bytes) = match self.mapped.range_mut(..=address).next_back() {
            Some((start, bytes)) => (*start, bytes),
            None => (SCRATCH, &mut self.scratch),
        };
        bytes
            .get_mut(address.checked_sub(start)? as usize..)?
            .get_mut(..len)
    }
}

impl Host for Surroundings {
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        let Some(bytes) = self.bytes(address, into.len()) else {
            return false;
        };
        into.copy_from_slice(bytes);
        true
    }

    fn write(&mut self, address: u64, new: &[u8]) -> bool {
        let Some(bytes) = self.bytes(address, new.len()) else {
            return false;
        };
        bytes.copy_from_slice(new);
        true
    }

    fn identify(&self, descriptor: i32) -> Option<FileId> {
        self.descriptors
            .get(&descriptor)
            .map(|(file, _)| (0, (*file).into()))
    }

    fn open(&mut self, descriptor: i32) -> Result<Opened, String> {
        let (file, mode) = self.descriptors[&descriptor];
        let bytes = (mode != Mode::Folder)
            .then(|| self.files.entry(file).or_default().clone() as Rc<dyn File>);
        Ok(Opened {
            name: format!("file {file}"),
            path: format!("file {file}"),
            flags: mode.flags(),
            file: bytes,
        })
    }

    fn strikes(&mut self, _: Fault, _: &str, _: Option<&str>) -> bool {
        let strikes = self.faults & 1 == 1;
        self.faults >>= 1;
        strikes
    }

    fn origin(&mut self) -> Origin {
        Origin::default()
    }

    fn configuration(&mut self) -> Result<Configuration, String> {
        Ok(Configuration::new())
    }

    fn create(&mut self, _: &[u8], _: &str) -> bool {
        false
    }
}

impl Mode {
    /// For `open` on x86-64.
    fn flags(self) -> i32 {
        match self {
            Self::ReadOnly | Self::Folder => 0,
            Self::WriteOnly => 1,
            Self::ReadWrite => 2,
            Self::Append => 0o2002,
            Self::NonBlocking => 0o4002,
            Self::NoFollow => 0o40_0002,
        }
    }
}

/// The model as a [`Process`].
pub struct Modelled {
    /// What it calls.
    pub gpu: Gpu,
    /// The functions that it goes without, to be like an older cuFile.
    pub lacking: BTreeSet<&'static str>,
    surroundings: Surroundings,
}

impl Modelled {
    /// Each bit of `faults`, from the lowest, says whether one opportunity for a fault is taken.
    pub fn new(hardware: Hardware, faults: u64) -> Self {
        let surroundings = Surroundings {
            scratch: vec![0; SCRATCH_LEN],
            faults,
            ..Surroundings::default()
        };
        Self {
            gpu: Gpu::new(hardware, GPU_BASE),
            lacking: BTreeSet::new(),
            surroundings,
        }
    }
}

impl Process for Modelled {
    fn call(&mut self, function: &str, arguments: &[u64]) -> Result<(i64, i32), String> {
        let function =
            Function::named(function).ok_or_else(|| format!("the model has no {function}"))?;
        let returned = self
            .gpu
            .call(&mut self.surroundings, &Request::new(function, arguments));
        for remap in self.gpu.take_remaps() {
            match remap {
                Remap::Map(span) => self
                    .surroundings
                    .mapped
                    .insert(span.address, vec![0; span.len as usize]),
                Remap::Unmap(span) => self.surroundings.mapped.remove(&span.address),
            };
        }
        returned
            .map(|returned| (returned.value, returned.errno.unwrap_or(0)))
            .ok_or_else(|| "the call waits".into())
    }

    fn has(&self, function: &str) -> bool {
        !self.lacking.contains(function)
    }

    fn scratch(&mut self) -> (u64, &mut [u8]) {
        (SCRATCH, &mut self.surroundings.scratch)
    }

    fn create(&mut self, file: u8, bytes: &[u8]) -> Result<(), String> {
        // In place, since it may be open.
        self.surroundings
            .files
            .entry(file)
            .or_default()
            .0
            .replace(bytes.to_vec());
        Ok(())
    }

    fn contents(&mut self, file: u8) -> Result<Vec<u8>, String> {
        Ok(self
            .surroundings
            .files
            .entry(file)
            .or_default()
            .0
            .borrow()
            .clone())
    }

    fn open(&mut self, file: u8, mode: Mode) -> Result<i32, String> {
        let descriptors = &mut self.surroundings.descriptors;
        let free = (3..i32::MAX)
            .find(|number| !descriptors.contains_key(number))
            .ok_or("no descriptor is free")?;
        descriptors.insert(free, (file, mode));
        Ok(free)
    }

    fn close(&mut self, descriptor: i32) {
        self.surroundings.descriptors.remove(&descriptor);
    }
}
