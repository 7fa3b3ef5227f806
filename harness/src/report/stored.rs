//! Opening a result that has been written as JSON, and supplying what older ones do not say.

use std::path::Path;

use serde::Deserialize;

use super::{Finding, IncompleteKind, Outcome, Remark, Run, script_of, without_numbers};
use crate::error::{Context, Result};
use crate::files::read_json;
use crate::word::Word;

const RESULT_LEN_MAX: u64 = 512 << 20;

#[derive(Deserialize)]
pub struct StoredReport {
    outcome: Option<Outcome>,
    pub runs: Vec<Run>,
    #[serde(default)]
    pub information: Vec<Remark>,
}

impl StoredReport {
    pub fn read(path: &Path) -> Result<Self> {
        let mut stored: Self =
            read_json(path, "a result written with --format json", RESULT_LEN_MAX)?;
        for run in &mut stored.runs {
            if let Some(shards) = run.shards.as_ref().filter(|shards| !shards.is_sound()) {
                return Err(format!("its shards are not among 1 to {}", shards.of)).in_file(path);
            }
            if run.judged.is_none() {
                migrate(run);
            }
        }
        if stored.outcome == Some(Outcome::Findings) {
            stored.mark_failures();
        }
        Ok(stored)
    }

    /// A result need not say which of its findings fail.
    fn mark_failures(&mut self) {
        let findings = || self.runs.iter().flat_map(|run| &run.findings);
        if findings().any(|finding| finding.fails) {
            return;
        }
        let has_new = findings().any(|finding| !finding.known);
        for finding in self.runs.iter_mut().flat_map(|run| &mut run.findings) {
            finding.fails = !has_new || !finding.known;
        }
    }
}

/// Release 0.1.0 kept some facts only in its words, which will never change.
fn migrate(run: &mut Run) {
    let misses_shards = run
        .incomplete
        .last()
        .is_some_and(|last| last.starts_with("missing shard"));
    if run.is_partial() && misses_shards {
        run.incomplete_kinds = vec![IncompleteKind::Unknown; run.incomplete.len() - 1];
        run.incomplete_kinds.push(IncompleteKind::MissingShards);
    }
    if run.is_of_command() {
        run.script = run.findings.first().and_then(script_in_case);
        if run
            .warnings
            .iter()
            .any(|warning| warning.starts_with("the program made no call on "))
        {
            run.judged = Some(0);
        }
    }
}

fn script_in_case(finding: &Finding) -> Option<String> {
    let command = Vec::<Word>::deserialize(finding.case.pointer("/schedule/job/command")?).ok()?;
    script_of(&command.iter().map(Word::os_string).collect::<Vec<_>>())
}

/// The cause that release 0.1.0 gave a finding. Of a process that ended, it had no status and no last words.
pub fn cause_in_release_0_1(cause: &str) -> String {
    if !cause.starts_with("ended with ") && !cause.starts_with("ended by ") {
        return cause.into();
    }
    let ending = cause.split_once("; ").map_or(cause, |(ending, _)| ending);
    without_numbers(ending)
}

impl Finding {
    /// The bytes of a leak that release 0.1.0 has found, if its summary lists them all.
    pub(crate) fn size_in_summary(&self) -> Option<u64> {
        let (_, buffers) = self.summary.split_once("memory still allocated: ")?;
        if buffers.contains(" more (") {
            return None;
        }
        let sizes = buffers
            .split('(')
            .filter_map(|rest| rest.split_once(" bytes)"));
        sizes
            .map(|(digits, _)| digits.parse::<u64>().ok())
            .try_fold(0, |sum: u64, size| sum.checked_add(size?))
    }
}
