//! The cache. A folder in it appears whole or not at all, and one process builds at a time.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{Context, Result};
use crate::report::printable;

pub fn cache_folder() -> PathBuf {
    let chosen = std::env::var_os("UNDERSTUDY_CACHE")
        .filter(|path| !path.is_empty())
        .map(PathBuf::from);
    let folder = chosen
        .or_else(|| Some(dirs::cache_dir()?.join("understudy")))
        .unwrap_or_else(|| ".understudy-cache".into());
    std::path::absolute(&folder).unwrap_or(folder)
}

/// Whether a command is to set up what it needs, rather than be incomplete without it.
pub fn fetches_on_demand() -> bool {
    std::env::var_os("UNDERSTUDY_FETCH").is_some_and(|value| !value.is_empty() && value != "0")
}

/// The record in a finished folder.
#[derive(Serialize, Deserialize)]
pub struct Stamp {
    pub version: String,
    /// The fingerprint of a user's sources.
    pub sources: u64,
}

impl Stamp {
    const FILE: &str = "understudy-stamp.json";

    pub fn read(folder: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(folder.join(Self::FILE)).ok()?).ok()
    }
}

/// Takes the cache's lock, and says so if that means waiting.
fn lock(cache: &Path) -> io::Result<File> {
    fs::create_dir_all(cache)?;
    let file = File::create(cache.join("lock"))?;
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => {
            let cache = printable(&cache.to_string_lossy());
            let _ = writeln!(
                io::stderr(),
                "waiting for another build in the cache {cache}"
            );
            file.lock()?;
        }
        Err(TryLockError::Error(error)) => return Err(error),
    }
    Ok(file)
}

/// The right to change the cache.
pub struct Workshop {
    pub(crate) cache: PathBuf,
    pub(super) mirror: Option<String>,
    /// The package indexes that are known to be fresh.
    pub(super) updated: std::cell::RefCell<Vec<PathBuf>>,
    _lock: File,
}

impl Workshop {
    /// Waits until no other process is building. Without `mirror`, packages come from
    /// `UNDERSTUDY_MIRROR`, or else from where apt gets them.
    pub fn enter(mirror: Option<&str>) -> Result<Self> {
        let cache = cache_folder();
        let lock = lock(&cache).context(format_args!(
            "cannot use the cache {}; choose another with UNDERSTUDY_CACHE",
            cache.display()
        ))?;
        // Whatever is here was left by a build that was killed.
        let _ = fs::remove_dir_all(cache.join("scratch"));
        Ok(Self {
            cache,
            mirror: mirror.map(String::from),
            updated: Default::default(),
            _lock: lock,
        })
    }

    /// An empty folder that is removed when dropped.
    pub(crate) fn scratch(&self) -> Result<tempfile::TempDir> {
        let parent = self.cache.join("scratch");
        fs::create_dir_all(&parent)
            .and_then(|()| tempfile::tempdir_in(&parent))
            .in_file(&parent)
    }

    /// Fills a new folder, and moves it into place. `fill` returns the version.
    pub(crate) fn produce(
        &self,
        folder: &Path,
        sources: u64,
        fill: impl FnOnce(&Path) -> Result<String>,
    ) -> Result<Stamp> {
        let scratch = self.scratch()?;
        let (new, old) = (scratch.path().join("new"), scratch.path().join("old"));
        fs::create_dir(&new).in_file(&new)?;
        let stamp = Stamp {
            version: fill(&new)?,
            sources,
        };
        fs::write(
            new.join(Stamp::FILE),
            serde_json::to_vec(&stamp).in_file(&new)?,
        )
        .in_file(&new)?;
        let _ = fs::rename(folder, old);
        fs::create_dir_all(folder.parent().unwrap_or(folder))
            .and_then(|()| fs::rename(new, folder))
            .in_file(folder)?;
        Ok(stamp)
    }
}
