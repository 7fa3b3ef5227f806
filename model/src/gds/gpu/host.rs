//! What the GPU needs of the process that calls it.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::Fault;

/// A file's device and inode.
pub type FileId = (u64, u64);

/// The host's number for a backtrace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin(pub usize);

/// An open file. Errors are POSIX numbers.
pub trait File {
    /// Returns fewer bytes only at the end of the file.
    fn read_at(&self, into: &mut [u8], offset: u64) -> Result<usize, i32>;
    /// Returns fewer bytes only if the rest cannot be written.
    fn write_at(&self, bytes: &[u8], offset: u64) -> Result<usize, i32>;
}

/// What a descriptor stands for.
#[derive(Clone)]
pub struct Opened {
    /// Without its folder.
    pub name: String,
    /// With enough of its folder to tell it from the program's other files.
    pub path: String,
    /// As `fcntl` would give them on x86-64.
    pub flags: i32,
    /// `None` for anything but a regular file or a block device.
    pub file: Option<Rc<dyn File>>,
}

/// A value in `cufile.json`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Setting {
    Number(u64),
    Flag(bool),
    Text(String),
    Numbers(Vec<u64>),
}

/// `cufile.json`, by keys such as `properties.io_batchsize`.
pub type Configuration = BTreeMap<String, Setting>;

/// A process, and the faults that it is to meet.
pub trait Host {
    /// Returns whether all of its memory there could be read.
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool;
    /// Returns whether all of it could be written.
    fn write(&mut self, address: u64, bytes: &[u8]) -> bool;
    /// `None` for a descriptor that is closed.
    fn identify(&self, descriptor: i32) -> Option<FileId>;
    /// Opens the file of a descriptor again.
    fn open(&mut self, descriptor: i32) -> Result<Opened, String>;
    /// Says whether a fault happens at this call. `file` is the name of the one that a transfer is made on.
    fn strikes(&mut self, fault: Fault, at: &str, file: Option<&str>) -> bool;
    /// Where the calling thread is.
    fn origin(&mut self) -> Origin;
    /// Reads the process's `cufile.json`. An error says why it cannot be understood.
    fn configuration(&mut self) -> Result<Configuration, String>;
    /// Makes a file with this text, and returns whether it could.
    fn create(&mut self, path: &[u8], text: &str) -> bool;
}
