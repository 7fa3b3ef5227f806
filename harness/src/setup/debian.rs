//! Packages of any Debian suite, through an apt that has its own state and changes nothing else.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::workshop::Stamp;
use super::{Workshop, find_program, run};
use crate::error::{Context, Error, Result};

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// A Debian suite.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DebianSuite {
    /// Debian 11.
    Bullseye,
    /// Debian 12.
    Bookworm,
    /// Its security updates.
    BookwormSecurity,
    /// Debian 13.
    Trixie,
    /// Debian unstable.
    Sid,
}

impl DebianSuite {
    /// Its code name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Bullseye => "bullseye",
            Self::Bookworm => "bookworm",
            Self::BookwormSecurity => "bookworm-security",
            Self::Trixie => "trixie",
            Self::Sid => "sid",
        }
    }
}

/// A package's files in the cache.
pub struct Unpacked {
    /// What would be `/`, or the top of a source tree.
    pub root: PathBuf,
    /// The upstream version.
    pub version: String,
}

impl Workshop {
    /// Unpacks binary packages into one folder. The version is that of the first. All may end in one
    /// foreign architecture, as in `libc6:arm64`.
    pub fn debian_packages(&self, suite: DebianSuite, names: &[&str]) -> Result<Unpacked> {
        self.unpack(suite, &names[0].replace(':', "-"), |downloads, out| {
            let index = names[0]
                .split_once(':')
                .map_or("deb".into(), |(_, architecture)| {
                    format!("deb:{architecture}")
                });
            self.apt(suite, &index, downloads, &[&["download"], names].concat())?;
            let names = Vec::from_iter(names.iter().filter_map(|name| name.split(':').next()));
            for name in &names {
                run(Command::new("dpkg-deb")
                    .arg("-x")
                    .arg(downloaded(downloads, |file| {
                        file.starts_with(&format!("{name}_"))
                    })?)
                    .arg(out))?;
            }
            let first = downloaded(downloads, |file| {
                file.starts_with(&format!("{}_", names[0]))
            })?;
            Ok(upstream_version(&run(Command::new("dpkg-deb")
                .arg("-f")
                .arg(first)
                .arg("Version"))?))
        })
    }

    /// Unpacks one folder of a source package's upstream archive, without Debian's patches.
    pub fn debian_source(&self, suite: DebianSuite, name: &str, folder: &str) -> Result<Unpacked> {
        self.unpack(suite, &format!("{name}-source"), |downloads, out| {
            self.apt(
                suite,
                "deb-src",
                downloads,
                &["source", "--download-only", "--only-source", name],
            )?;
            let archive = downloaded(downloads, |file| {
                file.contains(".orig.tar.") && !file.ends_with(".asc")
            })?;
            let options = [
                "--strip-components=1",
                "--no-same-owner",
                "--wildcards",
                "--no-wildcards-match-slash",
            ];
            run(Command::new("tar")
                .arg("-xf")
                .arg(&archive)
                .arg("-C")
                .arg(out)
                .args(options)
                .arg(format!("*/{folder}")))?;
            let file = archive.file_name().unwrap_or_default().to_string_lossy();
            Ok(upstream_version(
                file.split(".orig.")
                    .next()
                    .and_then(|stem| stem.split_once('_'))
                    .map_or("", |(_, version)| version),
            ))
        })
    }

    /// Unpacks the files of a suite's x86-64 kernel that match the patterns, without their folders.
    pub(crate) fn debian_kernel(
        &self,
        suite: DebianSuite,
        patterns: &[&str],
        out: &Path,
    ) -> Result<String> {
        eprintln!("fetching the kernel of Debian {}", suite.name());
        let fetch = || {
            let dependencies = self.debian_dependencies(suite, "linux-image-amd64")?;
            let name = dependencies
                .iter()
                .find(|name| name.starts_with("linux-image-"));
            let name = name.ok_or_else(|| Error::new("linux-image-amd64 depends on no kernel"))?;
            let downloads = self.scratch()?;
            self.apt(suite, "deb", downloads.path(), &["download", name])?;
            let package = downloaded(downloads.path(), |_| true)?;
            let script = r#"dpkg-deb --fsys-tarfile "$0" | tar -x --no-same-owner --transform 's,.*/,,' --wildcards "$@""#;
            run(Command::new("sh")
                .args(["-c", script])
                .arg(&package)
                .args(patterns)
                .current_dir(out))?;
            Ok(upstream_version(&run(Command::new("dpkg-deb")
                .arg("-f")
                .arg(package)
                .arg("Version"))?))
        };
        fetch().map_err(|error: Error| Error::not_ready_because(error))
    }

    /// The packages that a package depends on.
    pub fn debian_dependencies(&self, suite: DebianSuite, name: &str) -> Result<Vec<String>> {
        let downloads = self.scratch()?;
        self.apt(suite, "deb", downloads.path(), &["download", name])?;
        let depends = run(Command::new("dpkg-deb")
            .arg("-f")
            .arg(downloaded(downloads.path(), |_| true)?)
            .arg("Depends"))?;
        Ok(depends
            .split(',')
            .filter_map(|entry| entry.split_whitespace().next())
            .map(String::from)
            .collect())
    }

    fn unpack(
        &self,
        suite: DebianSuite,
        name: &str,
        fill: impl FnOnce(&Path, &Path) -> Result<String>,
    ) -> Result<Unpacked> {
        let root = self.cache.join("debian").join(suite.name()).join(name);
        let stamp = match Stamp::read(&root) {
            Some(stamp) => stamp,
            None => {
                eprintln!("fetching {name} from Debian {}", suite.name());
                self.produce(&root, 0, |out| fill(self.scratch()?.path(), out))
                    .map_err(Error::not_ready_because)?
            }
        };
        Ok(Unpacked {
            root,
            version: stamp.version,
        })
    }

    /// Runs `apt-get` in `folder`, on the binary (`deb` or `deb:ARCHITECTURE`) or source (`deb-src`) index of a suite.
    fn apt(
        &self,
        suite: DebianSuite,
        index: &str,
        folder: &Path,
        arguments: &[&str],
    ) -> Result<()> {
        let apt_get = find_program("apt-get", "apt")?;
        let state =
            self.cache
                .join("apt")
                .join(format!("{}-{}", suite.name(), index.replace(':', "-")));
        let (index, architecture) = index
            .split_once(':')
            .map_or((index, None), |(index, name)| (index, Some(name)));
        let apt = |arguments: &[&str]| {
            let mut command = Command::new(&apt_get);
            command
                .arg("-c")
                .arg(state.join("apt.conf"))
                .arg("-q")
                .current_dir(folder);
            let places = [
                ("State", ""),
                ("Cache", "cache"),
                ("Etc::sourcelist", "sources.list"),
            ];
            command.args(
                places
                    .map(|(name, place)| format!("-oDir::{name}={}", state.join(place).display())),
            );
            command.args(architecture.iter().flat_map(|name| {
                ["Architecture", "Architectures"].map(|key| format!("-oAPT::{key}={name}"))
            }));
            run(command.args(arguments)).map(drop)
        };
        if !self.updated.borrow().contains(&state) {
            if !Path::new(KEYRING).exists() {
                return Err(Error::not_ready(
                    "Debian's signing keys are missing; install debian-archive-keyring",
                ));
            }
            let mirror = self
                .mirror
                .clone()
                .map_or_else(|| configured_mirror(&apt_get), Ok)?;
            // Security updates are an archive of their own, beside the main one.
            let archive = if suite == DebianSuite::BookwormSecurity {
                "-security"
            } else {
                ""
            };
            let mirror = format!("{}{archive}", mirror.trim_end_matches('/'));
            let source = format!(
                "{index} [signed-by={KEYRING}] {mirror} {} main\n",
                suite.name()
            );
            ["lists/partial", "cache"]
                .iter()
                .try_for_each(|part| fs::create_dir_all(state.join(part)))
                .in_file(&state)?;
            fs::write(state.join("sources.list"), source)
                .and_then(|()| fs::write(state.join("apt.conf"), PRIVATE_APT))
                .in_file(&state)?;
            apt(&["update", "--error-on=any"])?;
            self.updated.borrow_mut().push(state.clone());
        }
        apt(arguments)
    }
}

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

fn downloaded(folder: &Path, wanted: impl Fn(&str) -> bool) -> Result<PathBuf> {
    let mut entries = fs::read_dir(folder).in_file(folder)?.flatten();
    entries
        .find(|entry| wanted(&entry.file_name().to_string_lossy()))
        .map(|entry| entry.path())
        .ok_or_else(|| Error::not_ready("apt did not download the expected file"))
}

/// A Debian version without its epoch, revision and repacking suffix.
fn upstream_version(debian: &str) -> String {
    let without_epoch = debian.trim().rsplit(':').next().unwrap_or_default();
    without_epoch
        .split(['-', '+', '~'])
        .next()
        .unwrap_or_default()
        .to_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn debian_decorations_are_dropped() {
        for (debian, upstream) in [
            ("1:1.1.2-0+deb12u1\n", "1.1.2"),
            ("0.22.0+ds1-1", "0.22.0"),
            ("2:1.24~2", "1.24"),
        ] {
            assert_eq!(super::upstream_version(debian), upstream);
        }
    }
}
