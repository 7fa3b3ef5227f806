//! A comment for a pull request.
//!
//! Whatever comes from a subject stands in a block of HTML, inside which Markdown means nothing, and
//! in `code` or `pre`, inside which GitHub links nothing and mentions nobody.

use indicatif::HumanCount;
use maud::{Markup, html};

use super::words::{self, one_line};
use super::{Absence, Finding, Matrix, Report, Run, diagnostic, matrix};

/// GitHub refuses a comment of more than 65,536 characters, and there are six sections.
const SECTION_LEN_MAX: usize = 7_400;
const NEW_LEN_MAX: usize = 26_000;
const DIAGNOSTIC_LEN_MAX: usize = 5_000;

/// A blank line would end the block.
fn block(markup: &Markup) -> String {
    markup.0.replace("\n\n", "\n&#10;").replace('`', "&#96;")
}

fn brief(text: &str) -> String {
    format!("{:.300}", one_line(text))
}

fn heading(suite: &str, finding: &Finding) -> Markup {
    html! { code { (brief(suite)) " " (brief(&words::label(finding))) } " " code { (brief(&finding.summary)) } }
}

fn in_full((run, finding): (&Run, &Finding)) -> Markup {
    let diagnostic = format!("{:.DIAGNOSTIC_LEN_MAX$}", diagnostic::plain(run, finding));
    html! { details open[finding.fails] { summary { (heading(&run.suite, finding)) } pre { (diagnostic) } } }
}

fn row(run: &Run) -> Markup {
    let failing = run.findings.iter().filter(|finding| finding.fails).count();
    html! { tr {
        td { code { (brief(&run.suite)) } }
        td { code { (brief(&run.title())) } }
        td align="right" { (HumanCount(run.cases)) }
        td align="right" { (words::judged(run)) }
        td align="right" { (failing) }
        td align="right" { (run.findings.len() - failing) }
        td { @if run.complete { "complete" } @else { "incomplete: " code { (brief(&run.incomplete.join("; "))) } }
            @if !run.warnings.is_empty() { "; warning: " code { (brief(&run.warnings.join("; "))) } } }
    } }
}

/// As many items as fit, and how many do not.
fn fitting(items: impl ExactSizeIterator<Item = Markup>, len_max: usize) -> (String, String) {
    let (total, mut len) = (items.len(), 0);
    let kept = Vec::from_iter(items.map(|item| block(&item) + "\n").take_while(|item| {
        len += item.len();
        len <= len_max
    }));
    let rest = Some(total - kept.len())
        .filter(|count| *count > 0)
        .map(|count| format!("\nAnd {count} more, which the HTML report shows.\n"));
    (kept.concat(), rest.unwrap_or_default())
}

fn list(title: &str, items: impl ExactSizeIterator<Item = Markup>) -> String {
    let count = items.len();
    let (items, rest) = fitting(items.map(|item| html! { li { (item) } }), SECTION_LEN_MAX);
    if count == 0 {
        String::new()
    } else {
        format!("\n### {title} ({count})\n\n<ul>\n{items}</ul>\n{rest}")
    }
}

fn absent(
    Absence {
        suite,
        finding,
        locations,
    }: &Absence,
) -> Markup {
    html! { (heading(suite, finding)) @if !locations.is_empty() { " at " code { (brief(&locations.join(", "))) } } }
}

fn runs(report: &Report) -> String {
    let mut runs: Vec<&Run> = report.runs.iter().collect();
    runs.sort_by_key(|run| run.complete);
    let (rows, rest) = fitting(runs.into_iter().map(row), SECTION_LEN_MAX);
    let names = [
        "suite", "subject", "cases", "judged", "failing", "known", "run",
    ];
    let columns = html! { tr { @for name in names { th { (name) } } } };
    format!(
        "\n### Runs\n\n<table>\n{}\n{rows}</table>\n{rest}",
        columns.0
    )
}

fn matrices(report: &Report) -> String {
    let tables = matrix::tables(report);
    let mut text = String::new();
    for (title, rows) in &tables {
        let mut rows = Vec::from_iter(rows);
        // If not all fit, those that fail must.
        rows[1..].sort_by_key(|row| {
            row[1..]
                .iter()
                .all(|cell| cell == Matrix::OK || cell == Matrix::NOTHING)
        });
        let row = |cells: &Vec<String>| html! { tr { @for cell in cells { td { code { (brief(cell)) } } } } };
        let (rows, rest) = fitting(rows.into_iter().map(row), SECTION_LEN_MAX / tables.len());
        let caption = html! { caption { code { (brief(title)) } } };
        text += &format!("\n<table>\n{}\n{rows}</table>\n{rest}", block(&caption));
    }
    if text.is_empty() {
        return text;
    }
    format!("\n### Programs\n{text}")
}

pub fn render(report: &Report) -> String {
    let (mut new, old): (Vec<_>, Vec<_>) = report
        .findings()
        .partition(|(_, finding)| report.is_new(finding));
    let mut text = format!("## understudy: {}\n\n", words::verdict(report));
    text += &match &report.absences {
        Some(absences) => format!(
            "{} new, {} fixed and {} unchanged since the baseline.\n",
            new.len(),
            absences.fixed.len(),
            old.len()
        ),
        None => format!(
            "{} new and {} known, with no baseline.\n",
            new.len(),
            old.len()
        ),
    };
    if !new.is_empty() {
        new.sort_by_key(|(_, finding)| !finding.fails);
        let (items, rest) = fitting(new.iter().copied().map(in_full), NEW_LEN_MAX);
        text += &format!("\n### New ({})\n\n{items}{rest}", new.len());
    }
    let old = old
        .into_iter()
        .map(|(run, finding)| heading(&run.suite, finding));
    match &report.absences {
        Some(absences) => {
            text += &list("Fixed", absences.fixed.iter().map(absent));
            text += &list("Unchanged", old);
            text += &list(
                "In the baseline, and not checked now",
                absences.unchecked.iter().map(absent),
            );
        }
        None => text += &list("Known", old),
    }
    text + &matrices(report) + &runs(report)
}
