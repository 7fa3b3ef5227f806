//! Diagnostics in the manner of a compiler. They hold no times, so they serve as snapshots too.

use std::fmt::Write;

use annotate_snippets::{AnnotationKind, Element, Group, Level, Padding, Renderer, Snippet};
use indicatif::HumanCount;

use super::{BitRow, Finding, Line, Measure, Moment, Outcome, Picture, Reach, Remark, Report, Run};

const PROSE_WIDTH: usize = 88;

/// The most places that one note names. JSON has them all.
const LOCATIONS_SHOWN: usize = 24;
const SHARES_SHOWN: usize = 6;

/// Text from a subject or a file, with nothing left in it that a terminal would obey.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() && character != '\n' {
            safe.extend(character.escape_default())
        } else {
            safe.push(character)
        }
    }
    safe
}

fn one_line(text: &str) -> String {
    printable(text).replace('\n', "\\n")
}

pub fn render(report: &Report, renderer: &Renderer) -> String {
    let mut text = String::new();
    let mut emit = |group: Group| text.extend([&renderer.render(&[group]), "\n\n"]);
    for (index, run) in report.runs.iter().enumerate() {
        for (position, finding) in run.findings.iter().enumerate() {
            let is_drawn = run.findings[..position].last().is_some_and(|last| is_drawn_by(finding, last));
            let twin = report.runs[..index].iter().find(|earlier| {
                earlier.subject == run.subject && earlier.findings.iter().any(|other| repeats(finding, other))
            });
            emit(diagnostic(finding, run, twin, is_drawn));
        }
    }
    for remark in &report.information {
        emit(
            Level::INFO
                .primary_title(format!("{}: {}", one_line(&remark.text), HumanCount(remark.count)))
                .element(note(&places(&remark.locations))),
        );
    }
    for run in &report.runs {
        text += &summary(run);
    }
    let findings = || report.runs.iter().flat_map(|run| &run.findings);
    let (failing, all) = (findings().filter(|finding| finding.fails).count() as u64, findings().count() as u64);
    let tolerated = if all > failing { format!(", {} known", all - failing) } else { String::new() };
    let _ = match report.outcome {
        Outcome::Clean => writeln!(text, "ok: nothing new{tolerated}"),
        Outcome::Findings => writeln!(text, "failed: {}{tolerated}", counted(failing, "finding")),
        Outcome::Incomplete => writeln!(text, "incomplete: nothing new in what ran{tolerated}"),
    };
    text
}

/// Whether another version of a subject has already been shown to do just this.
fn repeats(finding: &Finding, earlier: &Finding) -> bool {
    finding.defect.is_some()
        && finding.defect == earlier.defect
        && finding.pictures == earlier.pictures
        && finding.locations == earlier.locations
}

/// Whether the finding before it shows the same mistake, under another rule.
fn is_drawn_by(finding: &Finding, last: &Finding) -> bool {
    !finding.pictures.is_empty() && finding.pictures == last.pictures && finding.notes == last.notes
}

fn diagnostic<'a>(finding: &Finding, run: &Run, shown_for: Option<&Run>, is_drawn: bool) -> Group<'a> {
    let level = if finding.fails { Level::ERROR } else { Level::WARNING };
    let mut group = Group::with_title(level.primary_title(one_line(&finding.summary)).id(finding.rule.clone()));
    let defect = finding.defect.as_ref().map_or("known".to_owned(), |name| format!("known defect `{name}`"));
    if let Some(earlier) = shown_for {
        group = group
            .element(note(&format!("{defect}, as shown for {}", Run::title_of(&earlier.subject, &earlier.version))));
    } else {
        if is_drawn {
            group = group.element(note("as shown above"));
        } else {
            group = group.elements(finding.pictures.iter().flat_map(draw));
            group = group.elements(finding.notes.iter().map(|text| note(text)));
        }
        group = group.elements(spread(finding, run).iter().map(|text| note(text)));
        group = group.elements(finding.reason.iter().map(|reason| note(&format!("{defect}: {reason}"))));
    }
    group.elements(
        finding.replay_command.iter().map(|command| Level::HELP.with_name("replay").message(one_line(command))),
    )
}

/// How many cases show a finding, and where they are.
fn spread(finding: &Finding, run: &Run) -> Vec<String> {
    let part = |remark: &Remark| format!("{} ({})", remark.text, HumanCount(remark.count));
    match (finding.count, run.seed) {
        (1, None) => Vec::new(),
        (count, Some(_)) => vec![format!(
            "seen in {}: {}",
            counted(count, "case"),
            finding.remarks.iter().map(part).collect::<Vec<_>>().join(", ")
        )],
        (_, None) => {
            let listed = |remark: &Remark| format!("affected, where {}: {}", part(remark), places(&remark.locations));
            finding.remarks.iter().map(listed).collect()
        }
    }
}

fn places(locations: &[String]) -> String {
    first_of(locations, LOCATIONS_SHOWN)
}

fn first_of(items: &[String], count: usize) -> String {
    let shown: Vec<String> = items.iter().take(count).map(|item| one_line(item)).collect();
    match items.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more, which --format json lists", shown.join(", ")),
    }
}

fn note<'a>(text: &str) -> Element<'a> {
    let options =
        textwrap::Options::new(PROSE_WIDTH).break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
    Level::NOTE.message(textwrap::fill(&printable(text), options)).into()
}

fn draw<'a>(picture: &Picture) -> Vec<Element<'a>> {
    let block = |lines: Vec<String>| vec![Level::NOTE.no_name().message(lines.join("\n")).into(), Padding.into()];
    match picture {
        Picture::Listing { lines } => vec![listing(lines)],
        Picture::Bits { first_byte, rows } => block(bits(*first_byte, rows)),
        Picture::Table { rows } => block(columns(rows)),
        Picture::Timeline { moments } => block(timeline(moments)),
    }
}

fn timeline(moments: &[Moment]) -> Vec<String> {
    let row = |Moment { seconds, actor, text, result }: &Moment| {
        let outcome = if result.is_empty() { String::new() } else { format!(" -> {result}") };
        vec![format!("{seconds:.1} s"), actor.clone().unwrap_or(">>>".into()), format!("{text}{outcome}")]
    };
    columns(&Vec::from_iter(moments.iter().map(row)))
}

fn listing<'a>(lines: &[Line]) -> Element<'a> {
    let mut source = String::new();
    let mut annotations = Vec::new();
    for line in lines {
        let text = one_line(&line.text);
        let span = source.len() + text.len() - text.trim_start().len()..source.len() + text.len();
        annotations.extend(line.label.as_ref().map(|label| AnnotationKind::Primary.span(span).label(one_line(label))));
        source.extend([&text, "\n"]);
    }
    source.pop();
    Snippet::source(source).line_numbering(false).fold(false).annotations(annotations).into()
}

fn bits(first_byte: i64, rows: &[BitRow]) -> Vec<String> {
    let len = rows.iter().map(|row| row.cells.len() / 8).max().unwrap_or(0);
    let ruler = (first_byte..).take(len).map(|byte| format!("{byte:<8}")).collect::<Vec<_>>().join(" ");
    let mut table = vec![vec!["byte".to_owned(), ruler]];
    for row in rows {
        let bytes: Vec<_> = row.cells.as_bytes().chunks(8).map(String::from_utf8_lossy).collect();
        table.push(vec![row.label.clone(), bytes.join(" "), row.note.clone()]);
    }
    columns(&table)
}

fn columns(rows: &[Vec<String>]) -> Vec<String> {
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| one_line(cell).chars().count()).max().unwrap_or(0)
    };
    let line = |row: &Vec<String>| {
        row.iter()
            .enumerate()
            .map(|(column, cell)| format!("{:1$}  ", one_line(cell), width(column)))
            .collect::<String>()
    };
    rows.iter().map(|row| line(row).trim_end().to_owned()).collect()
}

fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

/// Rounded down, so that only everything is 100%.
fn percent(part: u64, whole: u64) -> String {
    format!("{}%", (1000 * u128::from(part) / u128::from(whole.max(1))) as f64 / 10.0)
}

fn measure(Measure { name, unit, shares }: &Measure) -> String {
    let (part, whole) = shares.iter().fold((0, 0), |(part, whole), share| (part + share.part, whole + share.whole));
    let counted = shares.iter().filter(|share| share.whole > 0);
    let each = Vec::from_iter(counted.map(|share| format!("{} {}", share.of, percent(share.part, share.whole))));
    format!("  {name}: {} of {} {unit}; {}", percent(part, whole), HumanCount(whole), first_of(&each, SHARES_SHOWN))
}

fn summary(run: &Run) -> String {
    let mut parts = vec![counted(run.cases, "case")];
    parts.extend(run.exhaustive.then(|| "whole enumeration".to_owned()));
    parts.extend(run.seed.map(|seed| format!("seed {seed}")));
    parts.extend((run.refused > 0).then(|| format!("{} refused", HumanCount(run.refused))));
    parts.push(counted(run.findings.len() as u64, "finding"));
    let mut lines = vec![format!("{} {}: {}", run.suite, Run::title_of(&run.subject, &run.version), parts.join(", "))];
    lines.extend(run.skipped.iter().map(|(reason, count)| format!("  skipped {}: {reason}", counted(*count, "case"))));
    lines.extend(run.reach.iter().map(|Reach { of, reached, missed }| {
        let rest = if missed.is_empty() { String::new() } else { format!("; not {}", places(missed)) };
        format!("  reached {} of {} {of}{rest}", reached.len(), reached.len() + missed.len())
    }));
    lines.extend(run.measures.iter().map(measure));
    if run.cases == 0 && run.complete {
        lines.push("  warning: no case was judged, so this says nothing about the subject".to_owned());
    }
    lines.extend(run.warnings.iter().map(|warning| format!("  warning: {warning}")));
    lines.extend(run.absent_defects.iter().map(|name| format!("  known, but did not appear: {name}")));
    let mut text: String = lines.iter().map(|line| one_line(line) + "\n").collect();
    for reason in &run.incomplete {
        let _ = writeln!(text, "  incomplete: {}", printable(reason).replace('\n', "\n    "));
    }
    text
}
