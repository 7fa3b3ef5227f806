use std::path::Path;

use understudy_sim::gds::kit;

use crate::error::{Context, Error};
use crate::files::write_atomically;

const MARK: &[u8] = b"understudy";

/// Writes a stand-in SDK into a folder, so that a program can be compiled and linked without NVIDIA's toolkit.
///
/// The headers go into `include`, the libraries into `lib`, and the Python device array into `python`. It fails if that
/// would overwrite a header or a library that is not understudy's.
pub fn write_sdk(folder: impl AsRef<Path>) -> Result<(), Error> {
    let folder = folder.as_ref();
    let headers = kit::headers();
    let mut files = Vec::new();
    for (name, short, bytes) in kit::LIBRARIES {
        for name in [name].into_iter().chain(short) {
            files.push((folder.join("lib").join(name), bytes));
        }
    }
    for (name, text) in &headers {
        files.push((folder.join("include").join(name), text.as_bytes()));
    }
    let is_foreign = |path: &Path| {
        std::fs::read(path).is_ok_and(|old| !old.windows(MARK.len()).any(|part| part == MARK))
    };
    if let Some((path, _)) = files.iter().find(|(path, _)| is_foreign(path)) {
        return Err(
            "this file is not understudy's, and would be overwritten; choose another folder",
        )
        .in_file(path);
    }
    // The package's folder has this project's name, so what is in it is its own.
    for (name, text) in kit::PYTHON {
        files.push((folder.join("python").join(name), text.as_bytes()));
    }
    files
        .iter()
        .try_for_each(|(path, bytes)| write_atomically(path, bytes))
}
