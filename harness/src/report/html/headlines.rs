//! A line for each finding that no other finding of the page has.

use std::collections::{HashMap, HashSet};

use crate::report::words::one_line;
use crate::report::{Finding, Report, Run};

/// What may tell apart findings that have one summary, the most telling first.
const DISTINCTIONS: [fn(&Run, &Finding) -> String; 4] = [
    |_, finding| {
        finding
            .defect
            .clone()
            .unwrap_or_else(|| finding.cause.clone())
    },
    |_, finding| finding.rule.clone(),
    |_, finding| finding.locations.first().cloned().unwrap_or_default(),
    |run, _| format!("{} {}", run.suite, run.title()),
];

/// By run, and by finding.
pub fn of(report: &Report) -> Vec<Vec<String>> {
    let findings: Vec<(&Run, &Finding)> = report.findings().collect();
    let mut headlines: Vec<String> = findings
        .iter()
        .map(|(_, finding)| one_line(&finding.summary))
        .collect();
    for distinction in DISTINCTIONS {
        for alike in duplicates(&headlines) {
            let texts: Vec<String> = alike
                .iter()
                .map(|index| distinction(findings[*index].0, findings[*index].1))
                .collect();
            if texts.iter().all(|text| *text == texts[0]) {
                continue;
            }
            for (index, text) in alike.into_iter().zip(texts) {
                headlines[index] += &format!(" ({})", one_line(&text));
            }
        }
    }
    let mut taken = HashSet::new();
    for (index, headline) in headlines.iter_mut().enumerate() {
        while !taken.insert(headline.clone()) {
            *headline += &format!(" (finding {})", index + 1);
        }
    }
    let mut rest = headlines.into_iter();
    report
        .runs
        .iter()
        .map(|run| rest.by_ref().take(run.findings.len()).collect())
        .collect()
}

/// The positions of each text that is there more than once.
fn duplicates(texts: &[String]) -> Vec<Vec<usize>> {
    let mut positions: HashMap<&str, Vec<usize>> = HashMap::new();
    for (index, text) in texts.iter().enumerate() {
        positions.entry(text).or_default().push(index);
    }
    positions
        .into_values()
        .filter(|alike| alike.len() > 1)
        .collect()
}
