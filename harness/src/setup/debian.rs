//! Packages of any Debian suite, unpacked into the cache.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::workshop::Stamp;
use super::{Workshop, run};
use crate::error::{Context, Error, Result};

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
    /// Newer packages for it, which newer ones replace in turn.
    TrixieBackports,
    /// Debian 14, whose versions move until it is released.
    Forky,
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
            Self::TrixieBackports => "trixie-backports",
            Self::Forky => "forky",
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
            let index = index_of(names[0]);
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

    /// Unpacks the files that match the patterns, without their folders, from a suite's newest x86-64
    /// kernel of a series such as `6.1`. Returns its release.
    pub(crate) fn debian_kernel(
        &self,
        suite: DebianSuite,
        series: &str,
        patterns: &[&str],
        out: &Path,
    ) -> Result<String> {
        eprintln!("fetching Linux {series} from Debian {}", suite.name());
        let fetch = || {
            let scratch = self.scratch()?;
            let downloads = scratch.path();
            // A suite keeps a series for a while after `linux-image-amd64` has moved on.
            let query = ["download", "--print-uris", "?name(^linux-image-.*amd64$)"];
            let index = if cfg!(target_arch = "x86_64") {
                "deb"
            } else {
                "deb:amd64"
            };
            let listing = self.apt(suite, index, downloads, &query)?;
            let (image, release) = newest_kernel(&listing, series)?;
            self.apt(suite, index, downloads, &["download", image])?;
            // A recent image is empty, and depends on its parts.
            for part in dependencies_of(&downloaded(downloads, |_| true)?)? {
                if part.starts_with("linux-binary-") || part.starts_with("linux-modules-") {
                    self.apt(suite, index, downloads, &["download", &part])?;
                }
            }
            let script = r#"for package in "$0"/*.deb; do dpkg-deb --fsys-tarfile "$package"; done |
                tar -x --ignore-zeros --no-same-owner --transform 's,.*/,,' --wildcards "$@""#;
            run(Command::new("sh")
                .args(["-c", script])
                .arg(downloads)
                .args(patterns)
                .current_dir(out))?;
            Ok(release)
        };
        fetch().map_err(|error: Error| {
            Error::not_ready_because(error).about(format_args!(
                "cannot get Linux {series} from Debian {}",
                suite.name()
            ))
        })
    }

    /// The packages that a package depends on.
    pub fn debian_dependencies(&self, suite: DebianSuite, name: &str) -> Result<Vec<String>> {
        let downloads = self.scratch()?;
        self.apt(
            suite,
            &index_of(name),
            downloads.path(),
            &["download", name],
        )?;
        dependencies_of(&downloaded(downloads.path(), |_| true)?)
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
}

/// The index that has a package such as `libc6` or `libc6:arm64`.
fn index_of(package: &str) -> String {
    match package.split_once(':') {
        Some((_, architecture)) => format!("deb:{architecture}"),
        None => "deb".into(),
    }
}

fn downloaded(folder: &Path, wanted: impl Fn(&str) -> bool) -> Result<PathBuf> {
    let mut entries = fs::read_dir(folder).in_file(folder)?.flatten();
    entries
        .find(|entry| wanted(&entry.file_name().to_string_lossy()))
        .map(|entry| entry.path())
        .ok_or_else(|| Error::not_ready("apt did not download the expected file"))
}

fn dependencies_of(package: &Path) -> Result<Vec<String>> {
    let depends = run(Command::new("dpkg-deb")
        .arg("-f")
        .arg(package)
        .arg("Depends"))?;
    Ok(depends
        .split(',')
        .filter_map(|entry| entry.split_whitespace().next())
        .map(String::from)
        .collect())
}

/// The package and the release of each generic kernel in what `apt-get --print-uris` prints, oldest first.
fn generic_kernels(listing: &str) -> Vec<(&str, String)> {
    let mut kernels = Vec::new();
    for file in listing.lines().filter_map(|line| line.split(' ').nth(1)) {
        let Some((package, version)) = file.split_once('_') else {
            continue;
        };
        // The ABI is like `6.1.0-40` or `7.3.8+deb13`. Another flavour has its name after that.
        let abi = package
            .strip_prefix("linux-image-")
            .and_then(|rest| rest.strip_suffix("-amd64"));
        if abi.is_some_and(|abi| abi.ends_with(|last: char| last.is_ascii_digit())) {
            kernels.push((package, upstream_version(version)));
        }
    }
    kernels.sort_by_key(|(package, release)| (numbers_in(release), numbers_in(package)));
    kernels
}

fn numbers_in(text: &str) -> Vec<u32> {
    text.split(|next: char| !next.is_ascii_digit())
        .filter_map(|digits| digits.parse().ok())
        .collect()
}

/// The package and the release of the newest generic kernel of a series such as `6.1`.
fn newest_kernel<'a>(listing: &'a str, series: &str) -> Result<(&'a str, String)> {
    let kernels = generic_kernels(listing);
    let wanted = numbers_in(series);
    let found = kernels
        .iter()
        .rfind(|(_, release)| numbers_in(release).starts_with(&wanted));
    match (found, kernels.last()) {
        (Some(kernel), _) => Ok(kernel.clone()),
        (None, Some((_, newest))) => Err(Error::new(format!(
            "it no longer has that version; its newest is {newest}"
        ))),
        (None, None) => Err(Error::new("it has no kernel")),
    }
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
    use super::newest_kernel;

    const LISTING: &str = "\
'uri' linux-image-7.3.10+deb13-amd64_7.3.10-1~bpo13+1_amd64.deb 1 SHA256:0
'uri' linux-image-7.3.11+deb13-cloud-amd64_7.3.11-1~bpo13+1_amd64.deb 1 SHA256:0
'uri' linux-image-7.3.8+deb13-amd64_7.3.8-1~bpo13+1_amd64.deb 1 SHA256:0
'uri' linux-image-7.30.1+deb13-amd64_7.30.1-1~bpo13+1_amd64.deb 1 SHA256:0
'uri' linux-image-6.1.0-10-amd64_6.1.38-2_amd64.deb 1 SHA256:0
'uri' linux-image-6.1.0-9-amd64_6.1.27-1_amd64.deb 1 SHA256:0
'uri' linux-image-amd64_7.30.1-1~bpo13+1_amd64.deb 1 SHA256:0
";

    #[test]
    fn the_newest_generic_kernel_of_a_series_is_chosen() {
        for (series, package, release) in [
            ("7.3", "linux-image-7.3.10+deb13-amd64", "7.3.10"),
            ("6.1", "linux-image-6.1.0-10-amd64", "6.1.38"),
        ] {
            let found = newest_kernel(LISTING, series).unwrap();
            assert_eq!(found, (package, release.to_owned()));
        }
    }

    #[test]
    fn no_other_series_stands_in_for_one_that_is_gone() {
        let error = newest_kernel(LISTING, "7.2").unwrap_err();
        assert_eq!(
            error.to_string(),
            "it no longer has that version; its newest is 7.30.1"
        );
    }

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
