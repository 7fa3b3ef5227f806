use std::path::Path;

use understudy_sim::gds::kit;

use crate::error::{Context, Error};
use crate::files::write_atomically;

const MARK: &[u8] = b"understudy";

/// Writes headers into `include` and the stand-in libraries into `lib` under a folder, so that a
/// program can be compiled and linked without NVIDIA's toolkit. It replaces no file but its own.
pub fn write_sdk(folder: impl AsRef<Path>) -> Result<(), Error> {
    let (folder, headers) = (folder.as_ref(), kit::headers());
    let libraries = kit::LIBRARIES.into_iter().flat_map(|(name, short, bytes)| {
        [name]
            .into_iter()
            .chain(short)
            .map(move |name| (folder.join("lib").join(name), bytes))
    });
    let files = Vec::from_iter(
        libraries.chain(
            headers
                .iter()
                .map(|(name, text)| (folder.join("include").join(name), text.as_bytes())),
        ),
    );
    let is_foreign = |path: &Path| {
        std::fs::read(path).is_ok_and(|old| !old.windows(MARK.len()).any(|part| part == MARK))
    };
    if let Some((path, _)) = files.iter().find(|(path, _)| is_foreign(path)) {
        return Err(
            "this file is not understudy's, and would be overwritten; choose another folder",
        )
        .in_file(path);
    }
    files
        .iter()
        .try_for_each(|(path, bytes)| write_atomically(path, bytes))
}
