//! The words and pictures of a finding.

use std::ops::Range;

use understudy_model::bitfield::layout::Layout;
use understudy_model::bitfield::rules::{MISALIGNED, OVER_READ, TOO_WIDE};
use understudy_model::bitfield::{Case, Field, Load, algorithms, oracle};
use understudy_model::{ByteOrder, Violation};

use crate::engine::Description;
use crate::report::{BitRow, Line, Picture, bytes};

/// The picture shows this many bytes on each side of the field, at most.
const REACH: i64 = 8;

pub fn span(window: &Range<i64>) -> String {
    format!(
        "{} at offset {}",
        bytes(window.end.saturating_sub(window.start)),
        window.start
    )
}

fn steps(load: &Load) -> String {
    let count = |count: i64| {
        if (0..64).contains(&count) {
            count.to_string()
        } else {
            format!("{count} (which BPF takes as {})", count & 63)
        }
    };
    let extension = if load.signed { "signed" } else { "unsigned" };
    format!(
        "{}, << {}, {extension} >> {}",
        span(&oracle::window(load)),
        count(load.left_shift),
        count(load.right_shift)
    )
}

pub fn violation(
    case: &Case,
    answer: Option<&Load>,
    violation: &Violation<oracle::Cause>,
) -> Description {
    let (field, name) = (case.field(), case.location());
    let correct = oracle::correct_window(field);
    let mut notes = Vec::new();
    let (summary, complaint) = match answer {
        None => (format!("refuses to relocate `{name}`"), String::new()),
        Some(load) => {
            notes.push(format!("the program loads {}", steps(load)));
            let (verb, complaint) = complain(field, load, violation, &mut notes);
            (format!("{verb} `{name}`"), complaint)
        }
    };
    notes.push(match algorithms::reference(field) {
        Some(load) => format!("a correct load exists: {}", steps(&load)),
        None => {
            "no aligned load of up to 8 bytes inside the struct holds this field, so refusing is the only right answer"
                .into()
        }
    });
    let mut pictures = declarations(case);
    pictures.push(grid(
        field,
        answer.map(|load| (oracle::window(load), complaint)),
        correct,
    ));
    Description {
        summary,
        pictures,
        notes,
    }
}

/// The verb of the summary, and the words beside the load in the picture.
fn complain(
    field: &Field,
    load: &Load,
    violation: &Violation<oracle::Cause>,
    notes: &mut Vec<String>,
) -> (&'static str, String) {
    let window = oracle::window(load);
    if *violation.rule == TOO_WIDE {
        return (
            "uses too wide a load for",
            format!("{}, and a register holds 8", bytes(load.byte_size)),
        );
    } else if *violation.rule == MISALIGNED {
        return (
            "uses a misaligned load for",
            format!("{} is no multiple of {}", load.byte_offset, load.byte_size),
        );
    } else if *violation.rule == OVER_READ {
        let place = if window.start < 0 {
            "starts before the struct".into()
        } else {
            format!(
                "ends {} past the struct",
                bytes(window.end - field.struct_size)
            )
        };
        return ("reads outside the struct for", place);
    } else if violation.cause == oracle::Cause::OddSize {
        return (
            "misreads",
            format!("no instruction loads {}", bytes(load.byte_size)),
        );
    }
    notes.extend(oracle::misread(field, load).map(|wrong| {
        format!(
            "when the field holds {}, the program can get {}",
            wrong.stored, wrong.read
        )
    }));
    let complaint = match violation.cause {
        oracle::Cause::MissesBits => format!(
            "misses {} of the {} bits",
            oracle::bits_missed(field, load),
            field.bit_width
        ),
        oracle::Cause::WrongSign if field.signed => {
            "holds the field, but the sign is not extended".into()
        }
        oracle::Cause::WrongSign => "holds the field, but extends a sign that it lacks".into(),
        _ => "holds the field, but the shifts lose it".into(),
    };
    ("misreads", complaint)
}

pub fn declarations(case: &Case) -> Vec<Picture> {
    let listing = |layout: &Layout, label: String| {
        let source = layout.source();
        let mut lines: Vec<Line> = source.lines.into_iter().map(Line::new).collect();
        lines[source.field_line].label = Some(label);
        lines
    };
    let field = case.field();
    let order = if field.byte_order == ByteOrder::Little {
        "little"
    } else {
        "big"
    };
    let mut lines = listing(
        case.target(),
        format!(
            "at bit {} of {}, {order}-endian",
            field.bit_offset,
            bytes(field.struct_size)
        ),
    );
    if case.program() != case.target() {
        lines.extend(["", "/* The program was built against: */"].map(Line::new));
        lines.extend(listing(
            case.program(),
            format!("at bit {}", case.program_field().bit_offset),
        ));
    }
    vec![Picture::Listing { lines }]
}

/// Bits run in the order that BTF counts them, so a field is one unbroken stretch.
pub fn grid(
    field: &Field,
    load: Option<(Range<i64>, String)>,
    correct: Option<Range<i64>>,
) -> Picture {
    let held = oracle::bytes(field);
    let ranges = || {
        [
            Some(&held),
            load.as_ref().map(|(window, _)| window),
            correct.as_ref(),
        ]
        .into_iter()
        .flatten()
    };
    let first = ranges()
        .map(|range| range.start)
        .min()
        .unwrap_or(0)
        .max(held.start - REACH);
    let end = ranges()
        .map(|range| range.end)
        .max()
        .unwrap_or(0)
        .min(held.end + REACH);
    let first = if end <= 4 { first.min(0) } else { first };
    let row = |label: &str, note: String, cell: &dyn Fn(i64) -> char| BitRow {
        label: label.into(),
        cells: (first * 8..end * 8).map(cell).collect(),
        note,
    };
    let marks = |label, note, window: &Range<i64>| {
        row(label, note, &|bit| {
            if window.contains(&bit.div_euclid(8)) {
                '^'
            } else {
                ' '
            }
        })
    };

    let outside = if first < 0 || end > field.struct_size {
        "- is outside the struct"
    } else {
        ""
    };
    let mut rows = vec![row("field", outside.into(), &|bit| match bit {
        _ if oracle::bits(field).contains(&bit) => 'f',
        _ if (0..field.struct_size * 8).contains(&bit) => '.',
        _ => '-',
    })];
    rows.extend(
        load.as_ref()
            .map(|(window, complaint)| marks("load", complaint.clone(), window)),
    );
    rows.extend(
        correct
            .as_ref()
            .filter(|window| load.as_ref().is_none_or(|(loaded, _)| loaded != *window))
            .map(|window| marks("correct", String::new(), window)),
    );
    Picture::Bits {
        first_byte: first,
        rows,
    }
}
