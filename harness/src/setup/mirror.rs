//! Where Debian's packages come from, and which releases are no longer there.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{DebianSuite, cache_folder, find_program, run};
use crate::error::{Context, Error, Result};

pub const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// The mirror that is given, or else that of `UNDERSTUDY_MIRROR`, or else the one that apt uses. It fails if a tool is missing.
pub fn choose(given: Option<&str>) -> Result<String> {
    let apt_get = find_program("apt-get", "apt")?;
    if !Path::new(KEYRING).exists() {
        return Err(Error::not_ready(
            "Debian's signing keys are missing; install debian-archive-keyring",
        ));
    }
    let named = given
        .map(String::from)
        .or_else(|| std::env::var("UNDERSTUDY_MIRROR").ok());
    match named {
        Some(mirror) if !mirror.is_empty() => Ok(mirror),
        _ => configured_mirror(&apt_get),
    }
}

/// Fails unless packages could be fetched, as far as can be told without the network.
pub fn require_mirror() -> Result<()> {
    choose(None).map(drop)
}

fn configured_mirror(apt_get: &Path) -> Result<String> {
    const DEBIAN_SUITES: [&str; 8] = [
        "bullseye", "bookworm", "trixie", "forky", "sid", "stable", "testing", "unstable",
    ];
    let targets = run(Command::new(apt_get).args([
        "indextargets",
        "--no-release-info",
        "--format",
        "$(RELEASE) $(REPO_URI)",
        "Component: main",
    ]))?;
    let mirrors = targets
        .lines()
        .filter_map(|line| line.split_once(' '))
        .filter(|(release, _)| DEBIAN_SUITES.contains(release));
    // Other vendors name their suites after Debian's too.
    let best = mirrors.min_by_key(|(_, address)| !address.contains("debian"));
    best.map(|(_, address)| address.to_owned()).ok_or_else(|| {
        Error::not_ready(
            "apt knows no Debian mirror; name one with `setup --mirror` or UNDERSTUDY_MIRROR",
        )
    })
}

impl DebianSuite {
    fn departure_record(self) -> PathBuf {
        cache_folder()
            .join("apt")
            .join(format!("{}-is-gone", self.name()))
    }

    /// Whether the mirror had other releases, and not this one, when it was last asked.
    pub(crate) fn has_left_the_mirror(self) -> bool {
        self.departure_record().exists()
    }

    pub(super) fn record_presence(self, is_on_mirror: bool) -> Result<()> {
        let record = self.departure_record();
        if !is_on_mirror {
            return fs::write(&record, "").in_file(&record);
        }
        if record.exists() {
            fs::remove_file(&record).in_file(&record)?;
        }
        Ok(())
    }
}
