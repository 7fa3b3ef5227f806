//! The text for a terminal: what ran, the failures, a table, and the next command. It holds no times, so it serves as
//! a snapshot too.

use std::collections::HashMap;

use annotate_snippets::{Level, Renderer};
use indicatif::HumanCount;

use super::diagnostic::{Shown, columns, diagnostic, note};
use super::words::{self, Totals, counted, first_of, one_line, percent, places, printable};
use super::{Finding, Measure, Reach, Report, Run, matrix};

const NAMES_PER_LINE: usize = 4;
const SHARES_SHOWN: usize = 6;
/// With more findings that do not fail, the table's counts stand for them.
const BRIEF_FINDINGS_MAX: usize = 30;

/// How findings that do not fail are shown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Brief,
    Verbose,
}

pub fn render(report: &Report, renderer: &Renderer, detail: Detail) -> String {
    let passing = report
        .findings()
        .filter(|(_, finding)| !finding.fails)
        .count();
    let mut text = String::new();
    for run in &report.runs {
        text += &summary(run);
        if detail == Detail::Brief && passing <= BRIEF_FINDINGS_MAX {
            text.extend(
                run.findings
                    .iter()
                    .filter(|finding| !finding.fails)
                    .map(brief),
            );
        }
    }
    text.push('\n');
    for remark in &report.information {
        let title = format!("{}: {}", one_line(&remark.text), HumanCount(remark.count));
        let group = Level::INFO
            .primary_title(title)
            .element(note(&places(&remark.locations)));
        text += &(renderer.render(&[group]) + "\n\n");
    }
    if detail == Detail::Verbose {
        text += &passing_in_full(report, renderer);
    }
    text += &failures(report, renderer);
    for (title, rows) in matrix::tables(report) {
        text += &format!("{}\n{}\n\n", one_line(&title), columns(&rows).join("\n"));
    }
    text += &table(report);
    text += &format!("\n{}\n", words::verdict(report));
    if let Some(line) = last_line(report, detail == Detail::Brief && passing > 0) {
        text += &(one_line(&line) + "\n");
    }
    text
}

fn brief(finding: &Finding) -> String {
    let defect = finding.defect.as_ref().map(|name| format!(" `{name}`"));
    let line = format!(
        "  {}[{}]{}: {}",
        words::status(finding),
        finding.rule,
        defect.unwrap_or_default(),
        finding.summary
    );
    one_line(&line) + "\n"
}

/// Whether the finding before it shows the same mistake, under another rule.
fn shown_after<'a>(finding: &Finding, previous: Option<&Finding>) -> Shown<'a> {
    let is_same = |previous: &Finding| {
        finding.pictures == previous.pictures && finding.notes == previous.notes
    };
    if !finding.pictures.is_empty() && previous.is_some_and(is_same) {
        Shown::Above
    } else {
        Shown::Nowhere
    }
}

fn passing_in_full(report: &Report, renderer: &Renderer) -> String {
    let mut text = String::new();
    // By subject, defect and places: the run that has shown it, and how.
    let mut shown_before = HashMap::new();
    for run in &report.runs {
        let mut previous = None;
        for finding in run.findings.iter().filter(|finding| !finding.fails) {
            let mut shown = shown_after(finding, previous);
            if finding.defect.is_some() {
                let key = (&run.subject, finding.key(), &finding.locations);
                let (first_run, pictures) =
                    *shown_before.entry(key).or_insert((run, &finding.pictures));
                if !std::ptr::eq(first_run, run) && *pictures == finding.pictures {
                    shown = Shown::For(first_run);
                }
            }
            text += &(renderer.render(&[diagnostic(run, finding, shown)]) + "\n\n");
            previous = Some(finding);
        }
    }
    text
}

fn failures(report: &Report, renderer: &Renderer) -> String {
    let mut text = String::new();
    // A mistake in a line of the user's source shows under every subject.
    let mut by_line: HashMap<String, Vec<(&Run, &Finding)>> = HashMap::new();
    for run in &report.runs {
        let mut previous = None;
        for finding in run.findings.iter().filter(|finding| finding.fails) {
            let mut shown = shown_after(finding, previous);
            if let Some(source) = &finding.source {
                let earlier = by_line.entry(source.to_string()).or_default();
                let is_alike = |(other_run, other): &&(&Run, &Finding)| {
                    other_run.title() != run.title()
                        && other.pictures == finding.pictures
                        && other.notes == finding.notes
                };
                match earlier.iter().find(is_alike) {
                    Some((other_run, _)) => shown = Shown::AlikeFor(other_run),
                    None => earlier.push((run, finding)),
                }
            }
            let group = diagnostic(run, finding, shown);
            text += &(renderer.render(&[group]) + "\n\n");
            previous = Some(finding);
        }
    }
    text
}

fn table(report: &Report) -> String {
    let heading = [
        "suite", "subject", "judged", "known", "ignored", "failing", "result",
    ];
    let mut rows = vec![heading.map(String::from).to_vec()];
    for run in &report.runs {
        let totals = Totals::of(&run.findings);
        rows.push(vec![
            run.suite.clone(),
            // A command or a path must not push the other columns off the screen.
            format!("{:.40}", run.title()),
            words::judged(run),
            totals.known.to_string(),
            totals.ignored.to_string(),
            totals.failing.to_string(),
            result(run),
        ]);
    }
    columns(&rows).join("\n") + "\n"
}

fn result(run: &Run) -> String {
    let mut broken: Vec<&str> = Vec::new();
    for finding in run.findings.iter().filter(|finding| finding.fails) {
        if !broken.contains(&finding.rule.as_str()) {
            broken.push(&finding.rule);
        }
    }
    match (broken.is_empty(), run.complete) {
        (true, true) => "ok".into(),
        (true, false) => "incomplete".into(),
        (false, true) => format!("FAILED: {}", broken.join(", ")),
        (false, false) => format!("FAILED: {}; incomplete", broken.join(", ")),
    }
}

/// The next command, or the first reason for being incomplete, which has its remedy.
fn last_line(report: &Report, hides_findings: bool) -> Option<String> {
    if let Some((_, finding)) = report.findings().find(|(_, finding)| finding.fails) {
        let explain = || format!("understudy explain {}", finding.rule);
        let command = finding.replay_command.clone().unwrap_or_else(explain);
        return Some(format!("next: {command}"));
    }
    if let Some(run) = report.runs.iter().find(|run| !run.complete) {
        let reason = run.incomplete.first()?.lines().next()?;
        return Some(format!("why: {} {}: {reason}", run.suite, run.title()));
    }
    if hides_findings {
        return Some("next: add --verbose to see in full the findings that do not fail".into());
    }
    None
}

fn measure(Measure { name, unit, shares }: &Measure, qualifier: &str) -> String {
    let part = shares
        .iter()
        .map(|share| share.part)
        .fold(0, u64::saturating_add);
    let whole = shares
        .iter()
        .map(|share| share.whole)
        .fold(0, u64::saturating_add);
    let each: Vec<String> = shares
        .iter()
        .filter(|share| share.whole > 0)
        .map(|share| format!("{} {}", share.of, percent(share.part, share.whole)))
        .collect();
    format!(
        "  {name}{qualifier}: {} of {} {unit}; {}",
        percent(part, whole),
        HumanCount(whole),
        first_of(&each, SHARES_SHOWN)
    )
}

fn headline(run: &Run) -> String {
    let mut parts = vec![counted(run.cases, "case")];
    if run.exhaustive {
        parts.push("whole enumeration".into());
    }
    if let Some(shards) = &run.shards {
        parts.push(shards.title());
    }
    let last_points = run.coverage.iter().filter_map(|curve| curve.points.last());
    if let Some(features) = last_points.map(|point| point.features).max() {
        parts.push(counted(features, "feature"));
    }
    if let Some(seed) = run.seed {
        parts.push(format!("seed {seed}"));
    }
    if run.refused > 0 {
        parts.push(format!("{} refused", HumanCount(run.refused)));
    }
    parts.push(counted(run.findings.len() as u64, "finding"));
    format!("{} {}: {}", run.suite, run.title(), parts.join(", "))
}

/// What a run has covered, and what it has not.
pub fn summary(run: &Run) -> String {
    let mut lines = vec![headline(run)];
    for (reason, count) in &run.skipped {
        lines.push(format!("  skipped {}: {reason}", counted(*count, "case")));
    }
    for Reach {
        of,
        reached,
        missed,
    } in &run.reach
    {
        let mut line = format!(
            "  reached {} of {} {of}",
            reached.len(),
            reached.len() + missed.len()
        );
        if !missed.is_empty() {
            line += &format!("; not {}", places(missed));
        }
        lines.push(line);
    }
    for one in &run.measures {
        // A share of what was judged must not read as a share of everything.
        let is_of_cases = one
            .shares
            .iter()
            .map(|share| share.whole)
            .fold(0, u64::saturating_add)
            == run.cases;
        let mut qualifier = String::new();
        if is_of_cases && run.cases < run.offered() / 2 {
            qualifier = format!(
                ", in the {} that was judged",
                percent(run.judged(), run.offered())
            );
        }
        lines.push(measure(one, &qualifier));
    }
    if run.offered() == 0 && run.is_partial() {
        lines.push(
            "  warning: no case fell to this shard, so this says nothing about the subject".into(),
        );
    }
    lines.extend(
        run.warnings
            .iter()
            .map(|warning| format!("  warning: {warning}")),
    );
    if !run.is_partial() {
        lines.extend(
            run.absent_defects
                .chunks(NAMES_PER_LINE)
                .map(|names| format!("  known, but did not appear: {}", names.join(", "))),
        );
    }
    let mut text: String = lines.iter().map(|line| one_line(line) + "\n").collect();
    for reason in &run.incomplete {
        text += &format!(
            "  incomplete: {}\n",
            printable(reason).replace('\n', "\n    ")
        );
    }
    text
}
