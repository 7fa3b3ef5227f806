//! One finding, in the manner of a compiler's error.

use annotate_snippets::{AnnotationKind, Element, Group, Level, Padding, Renderer, Snippet};

use super::words::{excuse, known_as, one_line, printable, spread};
use super::{BitRow, Finding, Line, Moment, Node, Picture, Run};

const PROSE_WIDTH: usize = 88;
/// What the columns of a staggered table share, and the least that each gets.
const STAGGERED_WIDTH: usize = 96;
const STAGGER_MIN: usize = 12;

/// Where the reader has seen a finding's pictures already.
#[derive(Clone, Copy)]
pub enum Shown<'a> {
    Nowhere,
    /// In the finding before it, which is the same mistake under another rule.
    Above,
    /// For another version of the subject.
    For(&'a Run),
    /// For another subject, on the same line of source.
    AlikeFor(&'a Run),
}

/// One finding by itself.
pub fn plain(run: &Run, finding: &Finding) -> String {
    Renderer::plain().render(&[diagnostic(run, finding, Shown::Nowhere)])
}

pub fn diagnostic<'a>(run: &Run, finding: &Finding, shown: Shown) -> Group<'a> {
    let level = if finding.fails {
        Level::ERROR
    } else {
        Level::WARNING
    };
    let title = level
        .primary_title(one_line(&finding.summary))
        .id(one_line(&finding.rule));
    let mut elements = Vec::new();
    match shown {
        Shown::For(earlier) => {
            elements.push(note(&format!(
                "{}, as shown for {}",
                known_as(finding),
                earlier.title()
            )));
        }
        Shown::AlikeFor(earlier) => {
            elements.push(note(&format!("as shown for {}", earlier.title())))
        }
        Shown::Above => elements.push(note("as shown above")),
        Shown::Nowhere => {
            let are_listings =
                |a: &Picture, b: &Picture| lines_of(a).is_some() && lines_of(b).is_some();
            elements.extend(finding.pictures.chunk_by(are_listings).flat_map(draw));
            elements.extend(finding.notes.iter().map(|text| note(text)));
        }
    }
    if !matches!(shown, Shown::For(_)) {
        elements.extend(spread(finding, run).iter().map(|text| note(text)));
        elements.extend(excuse(finding).iter().map(|text| note(text)));
    }
    if let Some(command) = &finding.replay_command {
        elements.push(
            Level::HELP
                .with_name("replay")
                .message(one_line(command))
                .into(),
        );
    }
    Group::with_title(title).elements(elements)
}

pub fn note<'a>(text: &str) -> Element<'a> {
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
        Picture::Table { rows } if is_staggered(rows) => block(staggered(rows)),
        Picture::Table { rows } => block(columns(rows)),
        Picture::Tree { nodes } => block(tree(nodes)),
        Picture::Timeline { moments } => block(timeline(moments)),
    }
}

/// Whether each row after the heading has a label and one other cell, as when tasks take turns.
fn is_staggered(rows: &[Vec<String>]) -> bool {
    let has_one_cell = |row: &Vec<String>| {
        row.len() > 2 && row[1..].iter().filter(|cell| !cell.is_empty()).count() == 1
    };
    rows.len() > 1 && rows[1..].iter().all(has_one_cell)
}

/// A cell may run on into the empty ones beside it, so that many columns fit on a terminal.
fn staggered(rows: &[Vec<String>]) -> Vec<String> {
    let width = (STAGGERED_WIDTH / rows[0].len().max(1)).max(STAGGER_MIN);
    let join = |row: &Vec<String>| {
        let cells = row
            .iter()
            .skip(1)
            .map(|cell| format!("{:width$}", one_line(cell)));
        vec![row.first().cloned().unwrap_or_default(), cells.collect()]
    };
    columns(&Vec::from_iter(rows.iter().map(join)))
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
                   ..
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

pub fn columns(rows: &[Vec<String>]) -> Vec<String> {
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
