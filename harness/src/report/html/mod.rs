//! One self-contained page. It has no script, and its policy forbids any: the filters are CSS.

mod chart;
mod headlines;
mod pictures;

use indicatif::HumanCount;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::words::{self, one_line, printable, status};
use super::{Finding, Picture, Report, Run, human, matrix};

const STYLE: &str = include_str!("style.css");
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

type Located<'a> = (&'a Run, &'a Finding);

/// A way to narrow the findings down. Classes and ids hold only its name and a value's position.
struct Filter {
    name: &'static str,
    value_of: fn(Located) -> String,
    values: Vec<String>,
}

impl Filter {
    fn new(name: &'static str, report: &Report, value_of: fn(Located) -> String) -> Self {
        let mut values = Vec::from_iter(report.findings().map(value_of));
        values.sort();
        values.dedup();
        Self {
            name,
            value_of,
            values,
        }
    }

    fn class(&self, located: Located) -> String {
        format!(
            "{}-{}",
            self.name,
            self.values
                .binary_search(&(self.value_of)(located))
                .unwrap_or(0)
        )
    }

    fn style(&self) -> String {
        let rule = |index| {
            let own = format!("{}-{index}", self.name);
            format!(
                "body:has(#{own}:checked) :is(.finding:not(.{own}),.run:not(:has(.{own}))){{display:none}}\n"
            )
        };
        (0..self.values.len()).map(rule).collect()
    }

    fn controls(&self) -> Markup {
        html! { div.filter role="radiogroup" aria-label=(self.name) {
            span.name { (self.name) }
            div {
                label { input type="radio" name=(self.name) id={ (self.name) "-all" } checked; "all" }
                @for (index, value) in self.values.iter().enumerate() {
                    label { input type="radio" name=(self.name) id={ (self.name) "-" (index) }; (one_line(value)) }
                }
            }
        } }
    }
}

fn tile_text(totals: &words::Totals, is_complete: bool) -> String {
    let mut parts = Vec::new();
    for (count, status) in [
        (totals.failing, "failing"),
        (totals.known, "known"),
        (totals.ignored, "ignored"),
    ] {
        if count > 0 {
            parts.push(format!("{count} {status}"));
        }
    }
    if !is_complete {
        parts.push("incomplete".into());
    }
    if parts.is_empty() {
        return "clean".into();
    }
    parts.join(", ")
}

fn overview(report: &Report) -> Markup {
    let mut suites = Vec::from_iter(report.runs.iter().map(|run| &run.suite));
    suites.sort();
    suites.dedup();
    html! { table.overview { @for suite in suites { tr {
        th scope="row" { (one_line(suite)) }
        td { div.tiles { @for (index, run) in report.runs.iter().enumerate().filter(|(_, run)| run.suite == *suite) {
            @let totals = words::Totals::of(&run.findings);
            @let state = if totals.failing > 0 { "failing" } else if !run.complete { "incomplete" } else if !run.findings.is_empty() { "known" } else { "clean" };
            a.tile.(state) href={ "#run-" (index) } {
                strong { (one_line(&run.title())) }
                span.state { (tile_text(&totals, run.complete)) }
                small { (words::counted(run.cases, "case")) ", " (words::judged(run)) " judged" }
            }
        } } }
    } } } }
}

fn finding(
    report: &Report,
    located @ (run, finding): Located,
    headline: &str,
    filters: &[Filter],
) -> Markup {
    let classes = Vec::from_iter(filters.iter().map(|filter| filter.class(located))).join(" ");
    html! { details.finding.(status(finding)).(classes) open[finding.fails] {
        summary {
            span.badge { (status(finding)) }
            @if report.absences.is_some() && report.is_new(finding) { span.badge.new { "new" } }
            code.rule { (one_line(&finding.rule)) }
            span { (headline) }
        }
        @for picture in &finding.pictures { figure { (pictures::draw(picture)) } }
        ul.notes {
            @for note in finding.notes.iter().chain(&words::spread(finding, run)).chain(&words::excuse(finding)) { li { (printable(note)) } }
            @if run.seed.is_none() && finding.locations.len() > 1 { li { details {
                summary { (words::counted(finding.locations.len() as u64, "place")) }
                (one_line(&finding.locations.join(", ")))
            } } }
        }
        @if let Some(rule) = run.rule(&finding.rule) { p.explanation { (rule.explanation) } }
        @if let Some(command) = &finding.replay_command { pre.replay { (one_line(command)) } }
    } }
}

fn section(report: &Report, index: usize, headlines: &[String], filters: &[Filter]) -> Markup {
    let run = &report.runs[index];
    let mut findings: Vec<_> = run.findings.iter().zip(headlines).collect();
    findings.sort_by_key(|(finding, _)| !finding.fails);
    html! { section.run.incomplete[!run.complete] id={ "run-" (index) } {
        h3 { (one_line(&run.suite)) " " span { (one_line(&run.title())) } }
        pre.facts { (human::summary(run)) }
        @for (one, headline) in findings { (finding(report, (run, one), headline, filters)) }
    } }
}

pub fn render(report: &Report) -> String {
    let filters = [
        Filter::new("status", report, |(_, finding)| status(finding).into()),
        Filter::new("suite", report, |(run, _)| run.suite.clone()),
        Filter::new("subject", report, |(run, _)| run.subject.clone()),
        Filter::new("rule", report, |(_, finding)| finding.rule.clone()),
    ];
    let verdict = words::verdict(report);
    let fixed = report
        .absences
        .as_ref()
        .map_or(&[][..], |absences| &absences.fixed);
    let cases = report
        .runs
        .iter()
        .fold(0, |sum: u64, run| sum.saturating_add(run.cases));
    let campaigns = Vec::from_iter(report.runs.iter().filter(|run| !run.coverage.is_empty()));
    let page = html! { (DOCTYPE) html lang="en" {
        head {
            meta charset="utf-8";
            meta http-equiv="Content-Security-Policy" content=(POLICY);
            meta name="viewport" content="width=device-width, initial-scale=1";
            title { "understudy: " (verdict) }
            style { (PreEscaped(STYLE)) @for filter in &filters { (PreEscaped(filter.style())) } }
        }
        body {
            h1 { "understudy " span.(format!("{:?}", report.outcome).to_lowercase()) { (verdict) } }
            p.totals { (HumanCount(cases)) " cases in " (words::counted(report.runs.len() as u64, "run")) }
            (overview(report))
            @for (title, rows) in matrix::tables(report) {
                h2 { (one_line(&title)) }
                figure { (pictures::draw(&Picture::Table { rows })) }
            }
            @if !fixed.is_empty() {
                h2 { "Fixed since the baseline" }
                ul { @for one in fixed { li { code { (one_line(&words::label(&one.finding))) } " " (one_line(&one.finding.summary)) " " small { (words::places(&one.locations)) } } } }
            }
            @if !campaigns.is_empty() {
                h2 { "Coverage over time" }
                div.charts { @for run in campaigns { (chart::coverage(run)) } }
            }
            h2 { "Findings" }
            @if report.findings().next().is_some() { form.filters { @for filter in &filters { (filter.controls()) } } }
            @for remark in &report.information { p { (one_line(&remark.text)) ": " (HumanCount(remark.count)) " " small { (words::places(&remark.locations)) } } }
            @for (index, own) in headlines::of(report).iter().enumerate() { (section(report, index, own, &filters)) }
        }
    } };
    page.into_string() + "\n"
}
