//! The words that all formats share.

use indicatif::HumanCount;

use super::{Finding, Outcome, Remark, Report, Run};
use crate::files::is_unprintable;

/// The most places that one note names. JSON has them all.
const LOCATIONS_SHOWN: usize = 24;

/// Text from a subject or a file, with nothing left in it that a terminal would obey or a format refuse.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unprintable(character) && character != '\n' {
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

/// Indices, addresses and line numbers differ between cases and versions of one crash.
pub fn without_numbers(text: &str) -> String {
    let mut general = String::new();
    for word in text.split_inclusive(|c: char| !c.is_ascii_alphanumeric()) {
        if word.starts_with(|c: char| c.is_ascii_digit()) {
            general += "N";
            general += word.trim_start_matches(|c: char| c.is_ascii_alphanumeric());
        } else {
            general += word;
        }
    }
    general
}

/// How many cases show a finding, and where they are.
pub fn spread(finding: &Finding, run: &Run) -> Vec<String> {
    let part = |remark: &Remark| format!("{} ({})", remark.text, HumanCount(remark.count));
    if run.seed.is_some() {
        let parts: Vec<String> = finding.remarks.iter().map(part).collect();
        let mut line = format!("seen in {}", counted(finding.count, "case"));
        if !parts.is_empty() {
            line += &format!(": {}", parts.join(", "));
        }
        return vec![line];
    }

    let listed = |remark: &Remark| {
        format!(
            "affected, where {}: {}",
            part(remark),
            places(&remark.locations)
        )
    };
    let mut lines = Vec::new();
    if finding.count > 1 && run.is_of_command() {
        lines.push(format!("seen in {}", counted(finding.count, "run")));
    } else if finding.locations.len() > 1 && finding.remarks.is_empty() {
        lines.push(format!("affected: {}", places(&finding.locations)));
    } else if finding.count > 1 {
        lines.extend(finding.remarks.iter().map(listed));
    }
    for site in finding
        .sites
        .iter()
        .filter(|site| site.occurrences.len() > 1)
    {
        let occurrences: Vec<String> = site.occurrences.iter().cloned().collect();
        lines.push(format!(
            "it occurs at {} places: {}",
            occurrences.len(),
            places(&occurrences)
        ));
    }
    lines
}

/// Rounded down, so that only everything is 100%.
pub fn percent(part: u64, whole: u64) -> String {
    let permille = 1000 * u128::from(part) / u128::from(whole.max(1));
    if permille == 0 && part > 0 {
        return "under 0.1%".into();
    }
    format!("{}%", permille as f64 / 10.0)
}

/// How much of a run's cases were judged.
pub fn judged(run: &Run) -> String {
    format!(
        "{} ({})",
        HumanCount(run.judged()),
        percent(run.judged(), run.offered())
    )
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

/// Why a finding does not fail, or why it does although it is known.
pub fn excuse(finding: &Finding) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(reason) = &finding.reason {
        lines.push(format!("{}: {reason}", known_as(finding)));
    }
    if let Some(growth) = &finding.grown {
        lines.push(growth.to_string());
    }
    if finding.ignored {
        lines.push("ignored, as --ignore asks".into());
    }
    lines
}

/// `failing`, `ignored` or `known`.
pub fn status(finding: &Finding) -> &'static str {
    if finding.fails {
        "failing"
    } else if finding.ignored {
        "ignored"
    } else {
        "known"
    }
}

/// How many findings have each [`status`].
#[derive(Default)]
pub struct Totals {
    pub failing: u64,
    pub ignored: u64,
    pub known: u64,
}

impl Totals {
    pub fn of<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Self {
        let mut totals = Self::default();
        for finding in findings {
            if finding.fails {
                totals.failing += 1;
            } else if finding.ignored {
                totals.ignored += 1;
            } else {
                totals.known += 1;
            }
        }
        totals
    }
}

/// What a report comes to, in one line.
pub fn verdict(report: &Report) -> String {
    let totals = Totals::of(report.findings().map(|(_, finding)| finding));
    let mut line = match report.outcome {
        Outcome::Clean => "ok: nothing new".to_owned(),
        Outcome::Findings => format!("failed: {}", counted(totals.failing, "finding")),
        Outcome::Incomplete => "incomplete: nothing new in what ran".to_owned(),
    };
    if totals.known > 0 {
        line += &format!(", {} known", totals.known);
    }
    if totals.ignored > 0 {
        line += &format!(", {} ignored", totals.ignored);
    }
    line
}
