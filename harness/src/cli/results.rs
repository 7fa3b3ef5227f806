//! Writing a result in each format, and `report`, which reads results.

use std::path::PathBuf;

use annotate_snippets::Renderer;

use super::arguments::{Common, Format};
use super::{CLEAN, FINDINGS, INCOMPLETE, as_json, deliver};
use crate::engine::{Baseline, Settings, save_findings};
use crate::error::{Error, Result};
use crate::report::{Context, Outcome, Report, html, human, junit, markdown, sarif};
use crate::suites::ALL;

fn baseline(common: &Common) -> Result<Option<Report>> {
    common.baseline.as_deref().map(Report::read).transpose()
}

/// Makes a report, saves its cases and writes it. Returns the exit status.
pub fn report(common: &Common, make: impl FnOnce(&Settings) -> Result<Report>) -> Result<u8> {
    let (defaults, baseline) = (Settings::default(), baseline(common)?);
    let report = make(&Settings {
        jobs: common.jobs.unwrap_or(defaults.jobs),
        timeout: common.timeout.unwrap_or(defaults.timeout),
        baseline: baseline.as_ref().map(Baseline::of).unwrap_or_default(),
        show_progress: true,
        ..defaults
    })?;
    write(common, report, baseline.as_ref(), |_| true)
}

pub fn merge(files: &[PathBuf], common: &Common) -> Result<u8> {
    let reports = files.iter().map(|file| Report::read(file)).collect::<Result<_>>()?;
    let (mut report, baseline) = (Report::merge(reports).map_err(Error::new)?, baseline(common)?);
    if let Some(baseline) = &baseline {
        report = report.excused_by(baseline, Baseline::REASON);
    }
    // A result holds its cases, so one from another machine can be replayed here.
    for run in report.runs.iter_mut().filter(|run| run.spec.is_some()) {
        run.findings.iter_mut().for_each(|finding| _ = finding.replay.take_if(|file| !file.is_file()));
    }
    write(common, report, baseline.as_ref(), |finding| !finding.case.is_null())
}

fn write(
    common: &Common,
    mut report: Report,
    baseline: Option<&Report>,
    is_saved: fn(&crate::Finding) -> bool,
) -> Result<u8> {
    // The findings are worth having even if their cases cannot be saved.
    let saved = save_findings(&mut report.runs, &common.save, is_saved);
    let rule = |suite: &str, name: &str| {
        ALL.iter().find(|one| one.name() == suite)?.all_rules().into_iter().find(|rule| rule.name == name)
    };
    let context = Context { baseline, rule };
    let text = match common.format {
        Format::Human if common.output.is_some() => human::render(&report, &Renderer::plain()),
        Format::Human => human::render(&report, &Renderer::styled()),
        Format::Json => as_json(&report)?,
        Format::Junit => junit::render(&report),
        Format::Sarif => sarif::render(&report, &context),
        Format::Markdown => markdown::render(&report, &context),
        Format::Html => html::render(&report, &context),
    };
    deliver(common.output.as_deref(), &text)?;
    saved.map(|()| match report.outcome {
        Outcome::Clean => CLEAN,
        Outcome::Findings => FINDINGS,
        Outcome::Incomplete => INCOMPLETE,
    })
}
