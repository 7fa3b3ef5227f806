//! Edited copies of real sources.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use understudy::internal::run;

/// A copy in a place that stays the same, so that the cache does not grow with every run.
pub fn copy(source: &Path, name: &str) -> PathBuf {
    let tree = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let _ = fs::remove_dir_all(&tree);
    run(Command::new("cp").arg("-rp").arg(source).arg(&tree)).unwrap();
    tree
}

pub fn edit(file: &Path, old: &str, new: &str) {
    let text = fs::read_to_string(file).unwrap();
    assert!(text.contains(old), "{} has no {old:?}", file.display());
    fs::write(file, text.replace(old, new)).unwrap();
}
