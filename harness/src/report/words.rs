//! The words that all formats share.

use indicatif::HumanCount;

use super::{Finding, Outcome, Remark, Report, Run};

/// The most places that one note names. JSON has them all.
const LOCATIONS_SHOWN: usize = 24;

/// Text from a subject or a file, with nothing left in it that a terminal would obey or a format refuse.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        // XML forbids the two noncharacters, and the rest turn text round.
        let is_odd = matches!(character, '\u{fffe}' | '\u{ffff}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if (character.is_control() && character != '\n') || is_odd {
            safe.extend(character.escape_default())
        } else {
            safe.push(character)
        }
    }
    safe
}

pub fn one_line(text: &str) -> String {
    printable(text).replace('\n', "\\n")
}

/// How many cases show a finding, and where they are.
pub fn spread(finding: &Finding, run: &Run) -> Vec<String> {
    let part = |remark: &Remark| format!("{} ({})", remark.text, HumanCount(remark.count));
    match (finding.count, run.seed) {
        (1, None) => Vec::new(),
        (count, Some(_)) => vec![format!(
            "seen in {}: {}",
            counted(count, "case"),
            finding
                .remarks
                .iter()
                .map(part)
                .collect::<Vec<_>>()
                .join(", ")
        )],
        (_, None) => {
            let listed = |remark: &Remark| {
                format!(
                    "affected, where {}: {}",
                    part(remark),
                    places(&remark.locations)
                )
            };
            finding.remarks.iter().map(listed).collect()
        }
    }
}

pub fn places(locations: &[String]) -> String {
    first_of(locations, LOCATIONS_SHOWN)
}

pub fn first_of(items: &[String], count: usize) -> String {
    let shown: Vec<String> = items
        .iter()
        .take(count)
        .map(|item| one_line(item))
        .collect();
    match items.len() - shown.len() {
        0 => shown.join(", "),
        more => format!(
            "{} and {more} more, which --format json lists",
            shown.join(", ")
        ),
    }
}

pub fn counted(count: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        HumanCount(count),
        if count == 1 { "" } else { "s" }
    )
}

/// With no separator, as in source code.
pub fn bytes(count: impl Into<i128>) -> String {
    let count = count.into();
    format!("{count} byte{}", if count == 1 { "" } else { "s" })
}

/// What saved cases call this variant of an enum.
pub fn variant_name(value: &impl serde::Serialize) -> String {
    let json = serde_json::json!(value);
    json.as_str()
        .or_else(|| json.as_object()?.keys().next().map(String::as_str))
        .unwrap_or_default()
        .into()
}

pub fn known_as(finding: &Finding) -> String {
    finding
        .defect
        .as_ref()
        .map_or("known".to_owned(), |name| format!("known defect `{name}`"))
}

/// The rule, and what tells the finding from others of it.
pub fn label(finding: &Finding) -> String {
    format!(
        "{}: {}",
        finding.rule,
        finding.defect.as_ref().unwrap_or(&finding.cause)
    )
}

/// Why a finding is known.
pub fn excuse(finding: &Finding) -> Option<String> {
    finding
        .reason
        .as_ref()
        .map(|reason| format!("{}: {reason}", known_as(finding)))
}

/// What a report comes to, in one line.
pub fn verdict(report: &Report) -> String {
    let (failing, all) = (
        report.findings().filter(|(_, one)| one.fails).count() as u64,
        report.findings().count() as u64,
    );
    let tolerated = if all > failing {
        format!(", {} known", all - failing)
    } else {
        String::new()
    };
    match report.outcome {
        Outcome::Clean => format!("ok: nothing new{tolerated}"),
        Outcome::Findings => format!("failed: {}{tolerated}", counted(failing, "finding")),
        Outcome::Incomplete => format!("incomplete: nothing new in what ran{tolerated}"),
    }
}
