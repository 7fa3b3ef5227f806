//! A comment for a pull request.
//!
//! Whatever comes from a subject stands in a block of HTML, inside which Markdown means nothing, and
//! in `code` or `pre`, inside which GitHub links nothing and mentions nobody.

use indicatif::HumanCount;
use maud::{Markup, html};

use super::comparison::{Comparison, Located};
use super::words::{self, one_line};
use super::{Context, Report, Run, human};

/// GitHub refuses a comment of more than 65,536 characters, and there are five sections.
const SECTION_LEN_MAX: usize = 9_000;
const NEW_LEN_MAX: usize = 26_000;
const DIAGNOSTIC_LEN_MAX: usize = 5_000;

/// A blank line would end the block.
fn block(markup: &Markup) -> String {
    markup.0.replace("\n\n", "\n&#10;").replace('`', "&#96;")
}

fn brief(text: &str) -> String {
    format!("{:.300}", one_line(text))
}

fn heading((run, finding): Located) -> Markup {
    html! { code { (brief(&run.suite)) " " (brief(&words::label(finding))) } " " code { (brief(&finding.summary)) } }
}

fn in_full(located @ (run, finding): Located) -> Markup {
    let diagnostic = format!("{:.DIAGNOSTIC_LEN_MAX$}", human::plain(run, finding));
    html! { details open[finding.fails] { summary { (heading(located)) } pre { (diagnostic) } } }
}

fn row(run: &Run) -> Markup {
    let failing = run.findings.iter().filter(|finding| finding.fails).count();
    html! { tr {
        td { code { (brief(&run.suite)) } }
        td { code { (brief(&run.title())) } }
        td align="right" { (HumanCount(run.cases)) }
        td align="right" { (failing) }
        td align="right" { (run.findings.len() - failing) }
        td { @if run.complete { "complete" } @else { "incomplete: " code { (brief(&run.incomplete.join("; "))) } } }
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

pub fn render(report: &Report, context: &Context) -> String {
    let Comparison {
        mut new,
        unchanged,
        fixed,
        unchecked,
    } = Comparison::of(report, context.baseline);
    let mut text = format!("## understudy: {}\n\n", words::verdict(report));
    text += &match context.baseline {
        Some(_) => {
            format!(
                "{} new, {} fixed and {} unchanged since the baseline.\n",
                new.len(),
                fixed.len(),
                unchanged.len()
            )
        }
        None => format!(
            "{} new and {} known, with no baseline.\n",
            new.len(),
            unchanged.len()
        ),
    };
    if !new.is_empty() {
        new.sort_by_key(|(_, finding)| !finding.fails);
        let (items, rest) = fitting(new.iter().copied().map(in_full), NEW_LEN_MAX);
        text += &format!("\n### New ({})\n\n{items}{rest}", new.len());
    }
    text += &list("Fixed", fixed.iter().map(|(one, places)| html! { (heading(*one)) @if !places.is_empty() { " at " code { (brief(&places.join(", "))) } } }));
    text += &list(
        if context.baseline.is_some() {
            "Unchanged"
        } else {
            "Known"
        },
        unchanged.into_iter().map(heading),
    );
    text += &list(
        "In the baseline, and not checked now",
        unchecked.into_iter().map(heading),
    );
    let mut runs = Vec::from_iter(&report.runs);
    runs.sort_by_key(|run| run.complete);
    let (rows, rest) = fitting(runs.into_iter().map(row), SECTION_LEN_MAX);
    let columns = html! { tr { @for name in ["suite", "subject", "cases", "failing", "known", "run"] { th { (name) } } } };
    text + &format!(
        "\n### Runs\n\n<table>\n{}\n{rows}</table>\n{rest}",
        columns.0
    )
}
