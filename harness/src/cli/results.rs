//! Writing a result in each format, and `report`, which reads results.

use std::path::PathBuf;
use std::sync::Arc;

use annotate_snippets::Renderer;

use super::arguments::{Common, FormatName};
use super::{CLEAN, FINDINGS, INCOMPLETE, deliver};
use crate::engine::{Settings, host, save_findings};
use crate::error::{Context, Result};
use crate::registry::ALL;
use crate::report::human::{self, Detail};
use crate::report::{Format, Outcome, Report, StoredReport, merge_shards};
use crate::verdict::{Baseline, Policy};

/// Refuses to write the result over a file that the command reads.
fn protect<'a>(common: &'a Common, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    let Some(output) = common
        .output
        .as_ref()
        .and_then(|path| path.canonicalize().ok())
    else {
        return Ok(());
    };
    // A JSON result over its own baseline is how a baseline is updated.
    let baseline = common
        .baseline
        .as_ref()
        .filter(|_| !matches!(common.format, FormatName::Json));
    let is_output = |input: &&PathBuf| {
        input.is_file() && input.canonicalize().is_ok_and(|input| input == output)
    };
    match inputs.into_iter().chain(baseline).find(is_output) {
        Some(input) => Err("--output would overwrite this input").in_file(input),
        None => Ok(()),
    }
}

fn policy(common: &Common) -> Result<Policy> {
    let mut policy = Policy {
        ignored: common.ignore.clone(),
        ..Policy::default()
    };
    for minimum in &common.min_judged {
        policy.minimum.cases = policy.minimum.cases.max(minimum.cases);
        policy.minimum.permille = policy.minimum.permille.max(minimum.permille);
    }
    if let Some(path) = &common.baseline {
        policy.baseline = Some(Arc::new(Baseline::read(path)?));
    }
    Ok(policy)
}

fn is_built_in_rule(name: &str) -> bool {
    ALL.iter()
        .flat_map(|suite| suite.all_rules())
        .any(|rule| rule.name == name)
}

/// Makes a report on some files, saves its cases and writes it. Returns the exit status.
pub fn report<'a>(
    common: &'a Common,
    inputs: impl IntoIterator<Item = &'a PathBuf>,
    make: impl FnOnce(&Settings) -> Result<Report>,
) -> Result<u8> {
    protect(common, inputs)?;
    for ignore in &common.ignore {
        ignore.check_rule(is_built_in_rule)?;
    }
    host::require_descriptors()?;
    let defaults = Settings::default();
    let report = make(&Settings {
        jobs: common.jobs.unwrap_or(defaults.jobs),
        timeout: common.timeout.unwrap_or(defaults.timeout),
        policy: policy(common)?,
        show_progress: true,
        own_program: std::env::current_exe().ok(),
        ..defaults
    })?;
    write(common, report)
}

pub fn merge(files: &[PathBuf], common: &Common) -> Result<u8> {
    protect(common, files)?;
    let mut runs = Vec::new();
    let mut information = Vec::new();
    for file in files {
        let stored = StoredReport::read(file)?;
        if stored.runs.is_empty() {
            runs.push(Policy::no_run(&file.to_string_lossy()));
        }
        runs.extend(stored.runs);
        information.extend(stored.information);
    }
    // A result may come from a suite of somebody else's.
    let is_broken = |name: &str| {
        runs.iter()
            .flat_map(|run| &run.findings)
            .any(|finding| finding.rule == name)
    };
    for ignore in &common.ignore {
        ignore.check_rule(|name| is_built_in_rule(name) || is_broken(name))?;
    }
    let mut report = policy(common)?.report_again(merge_shards(runs)?);
    report.information = information;
    // A result holds its cases, so one from another machine can be replayed here.
    for run in report.runs.iter_mut().filter(|run| run.spec.is_some()) {
        for finding in &mut run.findings {
            finding.replay.take_if(|file| !file.is_file());
        }
    }
    write(common, report)
}

fn write(common: &Common, mut report: Report) -> Result<u8> {
    // The findings are worth having even if their cases cannot be saved.
    let saved = save_findings(&mut report.runs, &common.save, |finding| {
        !finding.case.is_null()
    });
    for run in report.runs.iter_mut().filter(|run| run.rules.is_empty()) {
        if let Some(suite) = ALL.iter().find(|suite| suite.name() == run.suite) {
            run.rules = suite.all_rules();
        }
    }
    let text = match common.format {
        FormatName::Human => {
            let renderer = if common.output.is_some() {
                Renderer::plain()
            } else {
                Renderer::styled()
            };
            human::render(
                &report,
                &renderer,
                if common.verbose {
                    Detail::Verbose
                } else {
                    Detail::Brief
                },
            )
        }
        FormatName::Json => report.render(Format::Json),
        FormatName::Junit => report.render(Format::Junit),
        FormatName::Sarif => report.render(Format::Sarif),
        FormatName::Markdown => report.render(Format::Markdown),
        FormatName::Html => report.render(Format::Html),
    };
    deliver(common.output.as_deref(), &text)?;
    saved?;
    Ok(match report.outcome {
        Outcome::Clean => CLEAN,
        Outcome::Findings => FINDINGS,
        Outcome::Incomplete => INCOMPLETE,
    })
}
