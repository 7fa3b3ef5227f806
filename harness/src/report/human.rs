//! Diagnostics in the manner of a compiler. They hold no times, so they serve as snapshots too.

use std::fmt::Write;

use annotate_snippets::{AnnotationKind, Element, Group, Level, Padding, Renderer, Snippet};
use indicatif::HumanCount;

use super::words::{
    counted, excuse, first_of, known_as, one_line, places, printable, spread, verdict,
};
use super::{BitRow, Finding, Line, Measure, Moment, Node, Picture, Reach, Report, Run};

const PROSE_WIDTH: usize = 88;

const SHARES_SHOWN: usize = 6;

pub fn render(report: &Report, renderer: &Renderer) -> String {
    let mut text = String::new();
    let mut emit = |group: Group| text.extend([&renderer.render(&[group]), "\n\n"]);
    for (index, run) in report.runs.iter().enumerate() {
        for (position, finding) in run.findings.iter().enumerate() {
            let is_drawn = run.findings[..position]
                .last()
                .is_some_and(|last| is_drawn_by(finding, last));
            let twin = report.runs[..index].iter().find(|earlier| {
                earlier.subject == run.subject
                    && earlier.findings.iter().any(|other| repeats(finding, other))
            });
            emit(diagnostic(finding, run, twin, is_drawn));
        }
    }
    for remark in &report.information {
        emit(
            Level::INFO
                .primary_title(format!(
                    "{}: {}",
                    one_line(&remark.text),
                    HumanCount(remark.count)
                ))
                .element(note(&places(&remark.locations))),
        );
    }
    for run in &report.runs {
        text += &summary(run);
    }
    text + &verdict(report) + "\n"
}

/// One finding by itself.
pub fn plain(run: &Run, finding: &Finding) -> String {
    Renderer::plain().render(&[diagnostic(finding, run, None, false)])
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

fn diagnostic<'a>(
    finding: &Finding,
    run: &Run,
    shown_for: Option<&Run>,
    is_drawn: bool,
) -> Group<'a> {
    let level = if finding.fails {
        Level::ERROR
    } else {
        Level::WARNING
    };
    let mut group = Group::with_title(
        level
            .primary_title(one_line(&finding.summary))
            .id(one_line(&finding.rule)),
    );
    if let Some(earlier) = shown_for {
        group = group.element(note(&format!(
            "{}, as shown for {}",
            known_as(finding),
            earlier.title()
        )));
    } else {
        if is_drawn {
            group = group.element(note("as shown above"));
        } else {
            group = group.elements(
                finding
                    .pictures
                    .chunk_by(|a, b| lines_of(a).and(lines_of(b)).is_some())
                    .flat_map(draw),
            );
            group = group.elements(finding.notes.iter().map(|text| note(text)));
        }
        group = group.elements(spread(finding, run).iter().map(|text| note(text)));
        group = group.elements(excuse(finding).map(|text| note(&text)));
    }
    group.elements(
        finding
            .replay_command
            .iter()
            .map(|command| Level::HELP.with_name("replay").message(one_line(command))),
    )
}

fn note<'a>(text: &str) -> Element<'a> {
    let options = textwrap::Options::new(PROSE_WIDTH)
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    Level::NOTE
        .message(textwrap::fill(&printable(text), options))
        .into()
}

fn lines_of(picture: &Picture) -> Option<&[Line]> {
    if let Picture::Listing { lines } = picture {
        Some(lines)
    } else {
        None
    }
}

/// One picture, or neighbouring listings, between which the renderer would put an empty file name.
fn draw<'a>(pictures: &[Picture]) -> Vec<Element<'a>> {
    let block = |lines: Vec<String>| {
        vec![
            Level::NOTE.no_name().message(lines.join("\n")).into(),
            Padding.into(),
        ]
    };
    match &pictures[0] {
        Picture::Listing { .. } => {
            vec![listing(
                &Vec::from_iter(pictures.iter().filter_map(lines_of)).join(&Line::new("")),
            )]
        }
        Picture::Bits { first_byte, rows } => block(bits(*first_byte, rows)),
        Picture::Table { rows } => block(columns(rows)),
        Picture::Tree { nodes } => block(tree(nodes)),
        Picture::Timeline { moments } => block(timeline(moments)),
    }
}

fn tree(nodes: &[Node]) -> Vec<String> {
    let row = |Node { depth, text, note }: &Node| {
        vec![
            format!("{}{text}", "  ".repeat((*depth).into())),
            note.clone(),
        ]
    };
    columns(&Vec::from_iter(nodes.iter().map(row)))
}

fn timeline(moments: &[Moment]) -> Vec<String> {
    let row = |Moment {
                   seconds,
                   actor,
                   text,
                   result,
               }: &Moment| {
        let outcome = if result.is_empty() {
            String::new()
        } else {
            format!(" -> {result}")
        };
        vec![
            format!("{seconds:.1} s"),
            actor.clone().unwrap_or(">>>".into()),
            format!("{text}{outcome}"),
        ]
    };
    columns(&Vec::from_iter(moments.iter().map(row)))
}

fn listing<'a>(lines: &[Line]) -> Element<'a> {
    let mut source = String::new();
    let mut annotations = Vec::new();
    for line in lines {
        let text = one_line(&line.text);
        let span = source.len() + text.len() - text.trim_start().len()..source.len() + text.len();
        annotations.extend(
            line.label
                .as_ref()
                .map(|label| AnnotationKind::Primary.span(span).label(one_line(label))),
        );
        source.extend([&text, "\n"]);
    }
    source.pop();
    Snippet::source(source)
        .line_numbering(false)
        .fold(false)
        .annotations(annotations)
        .into()
}

fn bits(first_byte: i64, rows: &[BitRow]) -> Vec<String> {
    let len = rows
        .iter()
        .map(|row| row.cells.len() / 8)
        .max()
        .unwrap_or(0);
    let ruler = (first_byte..=i64::MAX)
        .take(len)
        .map(|byte| format!("{byte:<8}"))
        .collect::<Vec<_>>()
        .join(" ");
    let mut table = vec![vec!["byte".to_owned(), ruler]];
    for row in rows {
        let bytes: Vec<_> = row
            .cells
            .as_bytes()
            .chunks(8)
            .map(String::from_utf8_lossy)
            .collect();
        table.push(vec![row.label.clone(), bytes.join(" "), row.note.clone()]);
    }
    columns(&table)
}

fn columns(rows: &[Vec<String>]) -> Vec<String> {
    let width = |column: usize| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell| one_line(cell).chars().count())
            .max()
            .unwrap_or(0)
    };
    let widths = Vec::from_iter((0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(width));
    let line = |row: &Vec<String>| {
        row.iter()
            .map(|cell| one_line(cell))
            .zip(&widths)
            .map(|(cell, width)| format!("{cell}{}  ", " ".repeat(width - cell.chars().count())))
            .collect::<String>()
    };
    rows.iter()
        .map(|row| line(row).trim_end().to_owned())
        .collect()
}

/// Rounded down, so that only everything is 100%.
fn percent(part: u64, whole: u64) -> String {
    format!(
        "{}%",
        (1000 * u128::from(part) / u128::from(whole.max(1))) as f64 / 10.0
    )
}

fn measure(Measure { name, unit, shares }: &Measure) -> String {
    let (part, whole) = shares.iter().fold((0, 0), |(part, whole), share| {
        (
            share.part.saturating_add(part),
            share.whole.saturating_add(whole),
        )
    });
    let counted = shares.iter().filter(|share| share.whole > 0);
    let each = Vec::from_iter(
        counted.map(|share| format!("{} {}", share.of, percent(share.part, share.whole))),
    );
    format!(
        "  {name}: {} of {} {unit}; {}",
        percent(part, whole),
        HumanCount(whole),
        first_of(&each, SHARES_SHOWN)
    )
}

pub fn summary(run: &Run) -> String {
    let mut parts = vec![counted(run.cases, "case")];
    parts.extend(run.exhaustive.then(|| "whole enumeration".to_owned()));
    parts.extend(run.shards.as_ref().map(|shards| shards.title()));
    parts.extend(
        run.coverage
            .iter()
            .flat_map(|curve| curve.points.last())
            .map(|point| point.features)
            .max()
            .map(|count| counted(count, "feature")),
    );
    parts.extend(run.seed.map(|seed| format!("seed {seed}")));
    parts.extend((run.refused > 0).then(|| format!("{} refused", HumanCount(run.refused))));
    parts.push(counted(run.findings.len() as u64, "finding"));
    let mut lines = vec![format!(
        "{} {}: {}",
        run.suite,
        run.title(),
        parts.join(", ")
    )];
    lines.extend(
        run.skipped
            .iter()
            .map(|(reason, count)| format!("  skipped {}: {reason}", counted(*count, "case"))),
    );
    lines.extend(run.reach.iter().map(
        |Reach {
             of,
             reached,
             missed,
         }| {
            let rest = if missed.is_empty() {
                String::new()
            } else {
                format!("; not {}", places(missed))
            };
            format!(
                "  reached {} of {} {of}{rest}",
                reached.len(),
                reached.len() + missed.len()
            )
        },
    ));
    lines.extend(run.measures.iter().map(measure));
    if run.cases == 0 && run.complete {
        let is_part =
            run.shards.as_ref().is_some_and(|shards| !shards.is_whole()) && run.skipped.is_empty();
        let what = if is_part {
            "fell to this shard"
        } else {
            "was judged"
        };
        lines.push(format!(
            "  warning: no case {what}, so this says nothing about the subject"
        ));
    }
    lines.extend(
        run.warnings
            .iter()
            .map(|warning| format!("  warning: {warning}")),
    );
    lines.extend(
        run.absent_defects
            .iter()
            .filter(|_| run.shards.as_ref().is_none_or(|shards| shards.is_whole()))
            .map(|name| format!("  known, but did not appear: {name}")),
    );
    let mut text: String = lines.iter().map(|line| one_line(line) + "\n").collect();
    for reason in &run.incomplete {
        let _ = writeln!(
            text,
            "  incomplete: {}",
            printable(reason).replace('\n', "\n    ")
        );
    }
    text
}
