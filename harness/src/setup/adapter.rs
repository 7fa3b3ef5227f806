//! The programs that put a library behind a pipe.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Workshop, find_program, run};
use crate::engine::{Launch, Variables};
use crate::error::{Context, Error, Result};

/// The name of the program in a subject's folder of the cache.
pub const ADAPTER: &str = "adapter";

/// The header with which adapters in C read their requests.
pub const WIRE: (&str, &str) = ("wire.h", include_str!("../../adapters/wire.h"));

const MAIN: &str =
    "mod adapter;\nfn main() { let _ = adapter::serve(std::io::stdin(), std::io::stdout()); }\n";

impl Launch {
    pub fn adapter_in(folder: &Path) -> Self {
        Self::adapter_with(folder, &[])
    }

    pub fn adapter_with(folder: &Path, variables: Variables) -> Self {
        Self::Program {
            words: vec![folder.join(ADAPTER).into()],
            variables,
        }
    }
}

/// Writes files into a folder, making the folders in their names.
pub fn write_sources<'a>(
    folder: &Path,
    sources: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Result<()> {
    sources.into_iter().try_for_each(|(name, text)| {
        let file = folder.join(name);
        fs::create_dir_all(file.parent().unwrap_or(folder))
            .and_then(|()| fs::write(&file, text))
            .in_file(&file)
    })
}

impl Workshop {
    /// Has cargo fetch one version of a crate, and returns the folder of its source.
    pub fn crate_source(&self, name: &str, version: &str) -> Result<PathBuf> {
        let scratch = self.scratch()?;
        let manifest = format!(
            "[workspace]\n[package]\nname = \"fetch\"\nedition = \"2024\"\n[dependencies]\n{name} = \"={version}\"\n"
        );
        write_sources(
            scratch.path(),
            [("Cargo.toml", manifest.as_str()), ("src/lib.rs", "")],
        )?;
        let mut cargo = Command::new(find_program("cargo", "cargo")?);
        let listed = run(cargo
            .args(["metadata", "--format-version=1"])
            .current_dir(scratch.path()))
        .map_err(Error::not_ready_because)?;
        let listed: serde_json::Value =
            serde_json::from_str(&listed).context("cargo's list of packages")?;
        let package = listed["packages"]
            .as_array()
            .and_then(|packages| packages.iter().find(|package| package["name"] == name));
        let manifest = package.and_then(|package| {
            Some(
                Path::new(package["manifest_path"].as_str()?)
                    .parent()?
                    .to_owned(),
            )
        });
        manifest.ok_or_else(|| Error::not_ready(format!("cargo did not fetch {name}")))
    }

    /// Builds a module with a function `serve` against a user's crate. `more` is further lines of dependencies.
    pub(crate) fn rust_adapter(
        &self,
        module: &str,
        (name, source): (&str, &Path),
        more: &str,
        out: &Path,
    ) -> Result<()> {
        let manifest = format!(
            "[workspace]\n[package]\nname = \"{ADAPTER}\"\nedition = \"2024\"\n[[bin]]\nname = \"{ADAPTER}\"\npath = \"main.rs\"\n\
             [dependencies]\n{name}.path = {}\n{more}\n[profile.release]\nopt-level = 1\n",
            serde_json::Value::from(source.to_string_lossy())
        );
        write_sources(
            out,
            [
                ("Cargo.toml", manifest.as_str()),
                ("main.rs", MAIN),
                ("adapter.rs", module),
            ],
        )?;
        let target = self.cache.join("cargo");
        run(Command::new(find_program("cargo", "cargo")?)
            .args(["build", "--release", "--quiet", "--manifest-path"])
            .arg(out.join("Cargo.toml"))
            .arg("--target-dir")
            .arg(&target))?;
        fs::copy(target.join("release").join(ADAPTER), out.join(ADAPTER))
            .map(drop)
            .in_file(&target)
    }
}
