//! `replay` and `promote`, which take saved cases.

use std::path::{Path, PathBuf};

use super::{choose, print};
use crate::engine::{SavedCase, Settings};
use crate::error::{Context, Result};
use crate::files::json_files;
use crate::registry::AnySuite;
use crate::report::{Report, printable};
use crate::setup::with_sysroot;

fn read(paths: &[PathBuf]) -> Result<Vec<(&'static dyn AnySuite, SavedCase, PathBuf)>> {
    let mut cases = Vec::new();
    for path in paths {
        let files = Some(json_files(path)?).filter(|files| !files.is_empty());
        for file in files.ok_or("the folder has no saved cases").in_file(path)? {
            let saved = SavedCase::read(&file)?;
            cases.push((choose::suite(&saved.suite).in_file(&file)?, saved, file));
        }
    }
    Ok(cases)
}

pub fn replay(
    paths: &[PathBuf],
    spec: Option<&str>,
    sysroot: Option<&Path>,
    settings: &Settings,
) -> Result<Report> {
    let spec = spec.map(|spec| with_sysroot(spec, sysroot));
    let spec = spec.as_deref();
    let mut cases = read(paths)?;
    // A folder may hold cases of suites that the subject has no part in.
    if let Some(spec) = spec.filter(|spec| cases.iter().any(|(suite, ..)| suite.claims(spec))) {
        cases.retain(|(suite, _, file)| suite.claims(spec) || paths.contains(file));
    }
    let mut runs = Vec::new();
    for (suite, saved, file) in &mut cases {
        if let Some(own) = &mut saved.spec {
            *own = with_sysroot(own, sysroot);
        }
        runs.extend(suite.replay(settings, saved, file, spec)?);
    }
    Ok(settings.policy.report(runs))
}

pub fn promote(paths: &[PathBuf], corpora: &Path) -> Result<()> {
    read(paths)?.into_iter().try_for_each(|(_, saved, _)| {
        print(&format!(
            "{}\n",
            printable(&saved.promote(corpora)?.to_string_lossy())
        ))
    })
}
