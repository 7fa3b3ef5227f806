//! Writing a result in each format, and `report`, which reads results.

use std::path::PathBuf;

use annotate_snippets::Renderer;

use super::arguments::{Common, Format};
use super::{CLEAN, FINDINGS, INCOMPLETE, as_json, deliver};
use crate::engine::{Baseline, Settings, save_findings};
use crate::error::{Context as _, Error, Result};
use crate::report::{Context, Outcome, Report, html, human, junit, markdown, sarif};
use crate::suites::ALL;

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
        .filter(|_| !matches!(common.format, Format::Json));
    let is_output = |input: &&PathBuf| {
        input.is_file() && input.canonicalize().is_ok_and(|input| input == output)
    };
    match inputs.into_iter().chain(baseline).find(is_output) {
        Some(input) => Err("--output would overwrite this input").in_file(input),
        None => Ok(()),
    }
}

fn baseline(common: &Common) -> Result<Option<Report>> {
    common.baseline.as_deref().map(Report::read).transpose()
}

/// Makes a report on some files, saves its cases and writes it. Returns the exit status.
pub fn report<'a>(
    common: &'a Common,
    inputs: impl IntoIterator<Item = &'a PathBuf>,
    make: impl FnOnce(&Settings) -> Result<Report>,
) -> Result<u8> {
    protect(common, inputs)?;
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
    protect(common, files)?;
    let reports = files
        .iter()
        .map(|file| Report::read(file))
        .collect::<Result<_>>()?;
    let (mut report, baseline) = (
        Report::merge(reports).map_err(Error::new)?,
        baseline(common)?,
    );
    if let Some(baseline) = &baseline {
        report = report.excused_by(baseline, Baseline::REASON);
    }
    // A result holds its cases, so one from another machine can be replayed here.
    for run in report.runs.iter_mut().filter(|run| run.spec.is_some()) {
        run.findings
            .iter_mut()
            .for_each(|finding| _ = finding.replay.take_if(|file| !file.is_file()));
    }
    write(common, report, baseline.as_ref(), |finding| {
        !finding.case.is_null()
    })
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
        ALL.iter()
            .find(|one| one.name() == suite)?
            .all_rules()
            .into_iter()
            .find(|rule| rule.name == name)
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
