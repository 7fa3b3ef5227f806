//! Opening a result that has been written as JSON.

use std::path::Path;

use serde::Deserialize;

use super::{Outcome, Remark, Report, Run};
use crate::error::{Context, Result};
use crate::files::read_json;

#[derive(Deserialize)]
struct Stored {
    outcome: Option<Outcome>,
    runs: Vec<Run>,
    #[serde(default)]
    information: Vec<Remark>,
}

impl Report {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let Stored {
            outcome,
            mut runs,
            information,
        } = read_json(path, "a result written with --format json")?;
        if let Some(shards) = runs
            .iter()
            .flat_map(|run| &run.shards)
            .find(|shards| !shards.is_sound())
        {
            return Err(format!("its shards are not among 1 to {}", shards.of)).in_file(path);
        }
        // A result need not say which of its findings fail.
        if outcome == Some(Outcome::Findings)
            && runs
                .iter()
                .flat_map(|run| &run.findings)
                .all(|one| !one.fails)
        {
            let has_new = runs
                .iter()
                .flat_map(|run| &run.findings)
                .any(|finding| !finding.known);
            runs.iter_mut()
                .flat_map(|run| &mut run.findings)
                .for_each(|one| one.fails = !has_new || !one.known);
        }
        Ok(Self {
            information,
            ..Self::new(runs)
        })
    }
}
