use std::io::{self, Cursor};

use cpio::NewcBuilder;

/// An archive with these executable files, and the folders that Linux's own file systems go in.
pub fn pack(files: &[(&str, &[u8])]) -> io::Result<Vec<u8>> {
    let folders = ["dev", "proc", "sys"]
        .map(|name| (NewcBuilder::new(name).mode(0o040755), Cursor::new(&[][..])));
    let files = files
        .iter()
        .map(|(name, bytes)| (NewcBuilder::new(name).mode(0o100755), Cursor::new(*bytes)));
    cpio::write_cpio(folders.into_iter().chain(files), Vec::new())
}
