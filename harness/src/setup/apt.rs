//! An apt that has its own state, and changes nothing else.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::mirror::{self, KEYRING};
use super::{DebianSuite, Workshop, find_program, run};
use crate::error::{Context, Error, Result};

/// Keeps the machine's proxies and credentials, and drops its packages, pins, hooks and extras.
const PRIVATE_APT: &str = r#"
Dir::State::status "/dev/null";
Dir::Etc::sourceparts "-";
Dir::Etc::preferences "/dev/null";
Dir::Etc::preferencesparts "-";
Dir::Cache::pkgcache "pkgcache.bin";
Dir::Cache::srcpkgcache "srcpkgcache.bin";
APT::Default-Release "";
Acquire::Languages "none";
Acquire::Retries "3";
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear Acquire::IndexTargets::deb::DEP-11;
#clear Acquire::IndexTargets::deb::CNF;
"#;

/// What apt says when a mirror answers that it has no such suite.
const NO_SUCH_SUITE: [&str; 2] = [
    "does not have a Release file",
    "no longer has a Release file",
];

/// One index of one suite.
struct Index<'a> {
    suite: DebianSuite,
    /// `deb` or `deb-src`.
    kind: &'a str,
    architecture: Option<&'a str>,
    state: PathBuf,
}

impl Index<'_> {
    fn apt_get(&self, folder: &Path, arguments: &[&str]) -> Result<String> {
        let mut command = Command::new(find_program("apt-get", "apt")?);
        command
            .arg("-c")
            .arg(self.state.join("apt.conf"))
            .arg("-q")
            .env("LC_ALL", "C")
            .current_dir(folder);
        for (name, place) in [
            ("State", ""),
            ("Cache", "cache"),
            ("Etc::sourcelist", "sources.list"),
        ] {
            command.arg(format!(
                "-oDir::{name}={}",
                self.state.join(place).display()
            ));
        }
        if let Some(name) = self.architecture {
            command.arg(format!("-oAPT::Architecture={name}"));
            command.arg(format!("-oAPT::Architectures={name}"));
        }
        run(command.args(arguments))
    }

    fn update(&self, mirror: &str, options: &[&str]) -> Result<()> {
        let state = &self.state;
        let mut address = mirror.trim_end_matches('/').to_owned();
        // Security updates are an archive of their own, beside the main one.
        if self.suite == DebianSuite::BookwormSecurity {
            address += "-security";
        }
        let source = format!(
            "{} [signed-by={KEYRING}] {address} {} main\n",
            self.kind,
            self.suite.name()
        );
        fs::create_dir_all(state.join("lists/partial")).in_file(state)?;
        fs::create_dir_all(state.join("cache")).in_file(state)?;
        fs::write(state.join("sources.list"), source).in_file(state)?;
        fs::write(state.join("apt.conf"), PRIVATE_APT).in_file(state)?;
        self.apt_get(state, &[&["update", "--error-on=any"], options].concat())?;
        Ok(())
    }
}

impl Workshop {
    /// Runs `apt-get` in `folder`, on the binary (`deb` or `deb:ARCHITECTURE`) or source (`deb-src`) index of a suite.
    pub(super) fn apt(
        &self,
        suite: DebianSuite,
        index: &str,
        folder: &Path,
        arguments: &[&str],
    ) -> Result<String> {
        let place = format!("{}-{}", suite.name(), index.replace(':', "-"));
        let mut parts = index.split(':');
        let index = Index {
            suite,
            kind: parts.next().unwrap_or(index),
            architecture: parts.next(),
            state: self.cache.join("apt").join(place),
        };
        if !self.updated.borrow().contains(&index.state) {
            self.update(&index)?;
            self.updated.borrow_mut().push(index.state.clone());
        }
        index.apt_get(folder, arguments)
    }

    fn update(&self, index: &Index) -> Result<()> {
        let mirror = mirror::choose(self.mirror.as_deref())?;
        let Err(error) = index.update(&mirror, &[]) else {
            return index.suite.record_presence(true);
        };
        let said = error.to_string();
        let lacks_suite = NO_SUCH_SUITE.iter().any(|words| said.contains(words));
        // A mistyped mirror lacks it too, and must not make subjects drop out of a check.
        if lacks_suite && self.has_other_release(&mirror, index.suite)? {
            index.suite.record_presence(false)?;
            return Err(Error::not_ready(format!(
                "Debian {} has left the mirror; name an archive that has it with `setup --mirror`",
                index.suite.name()
            )));
        }
        Err(error)
    }

    fn has_other_release(&self, mirror: &str, missing: DebianSuite) -> Result<bool> {
        const ONLY_RELEASE_FILE: &str =
            "-oAcquire::IndexTargets::deb::Packages::DefaultEnabled=false";
        for suite in [DebianSuite::Trixie, DebianSuite::Sid, DebianSuite::Bookworm] {
            let scratch = self.scratch()?;
            let index = Index {
                suite,
                kind: "deb",
                architecture: None,
                state: scratch.path().into(),
            };
            if suite != missing && index.update(mirror, &[ONLY_RELEASE_FILE]).is_ok() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
