//! SARIF 2.1.0, as one run. A finding's file is its line of source, or else its saved case, and its places are logical locations.
//!
//! GitHub's code scanning requires a physical location with a whole region and all three texts of a rule, and reads
//! only the fingerprint `primaryLocationLineHash`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};
use understudy_model::Rule;

use super::words::{self, one_line, printable};
use super::{Finding, Report, Run, diagnostic};
use crate::files::{digest, file_name};

const IN_PATH: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_');
/// GitHub's limit is 1,024 characters.
const DESCRIPTION_LEN_MAX: usize = 1000;

/// Brackets would make links, and braces would be taken for arguments.
fn message(text: &str) -> Value {
    let text = one_line(text)
        .replace('\\', "\\\\")
        .replace('[', "\\[")
        .replace(']', "\\]")
        .replace('{', "{{")
        .replace('}', "}}");
    json!({"text": text})
}

fn uri(path: &Path) -> String {
    let scheme = if path.is_absolute() { "file://" } else { "" };
    format!(
        "{scheme}{}",
        percent_encode(path.as_os_str().as_encoded_bytes(), IN_PATH)
    )
}

fn location(run: &Run, finding: &Finding) -> Value {
    let unsaved = || {
        PathBuf::from(format!(
            "{}-{}.json",
            file_name(&run.suite),
            file_name(&finding.rule)
        ))
    };
    let (file, line) = match &finding.source {
        Some(source) => (source.file.clone().into(), source.line.max(1)),
        None => (finding.replay.clone().unwrap_or_else(unsaved), 1),
    };
    let mut places: Vec<&String> = finding.locations.iter().collect();
    places.sort();
    places.dedup();
    let logical: Vec<Value> = places
        .iter()
        .map(|place| json!({"fullyQualifiedName": place}))
        .collect();
    json!({
        "logicalLocations": logical,
        "physicalLocation": {
            "artifactLocation": {"uri": uri(&file)},
            "region": {"startLine": line, "startColumn": 1, "endLine": line, "endColumn": 2},
        },
    })
}

fn fingerprints(run: &Run, finding: &Finding) -> Value {
    let hash = |identity: Value| format!("{:016x}", digest(identity.to_string().as_bytes()));
    let place = finding
        .locations
        .iter()
        .min()
        .filter(|_| run.seed.is_none());
    let by_place = hash(json!([run.suite, run.subject, finding.key(), place]));
    let by_site = match finding.sites.first() {
        Some(site) => hash(json!([
            run.suite,
            run.subject,
            run.script,
            finding.key(),
            site.key,
            site.objects
        ])),
        None => by_place.clone(),
    };
    json!({"understudy/v1": by_place, "primaryLocationLineHash": format!("{by_site}:1")})
}

fn result(report: &Report, run: &Run, finding: &Finding) -> Value {
    let mut result = json!({
        "ruleId": finding.rule,
        "level": if finding.fails { "error" } else { "warning" },
        "message": message(&finding.summary),
        "locations": [location(run, finding)],
        "occurrenceCount": finding.count.max(1),
        "partialFingerprints": fingerprints(run, finding),
        "properties": {
            "suite": run.suite,
            "subject": run.subject,
            "version": run.version,
            "defect": finding.defect,
            "replay": finding.replay_command,
            "diagnostic": diagnostic::plain(run, finding),
        },
    });
    if !finding.fails {
        let unexplained = format!("it is {}", words::status(finding));
        let justification = finding.reason.clone().unwrap_or(unexplained);
        result["suppressions"] = json!([{"kind": "external", "justification": justification}]);
    }
    if report.absences.is_some() {
        let state = if report.is_new(finding) {
            "new"
        } else {
            "unchanged"
        };
        result["baselineState"] = state.into();
    }
    result
}

fn rule(name: &str, rule: Option<&Rule>) -> Value {
    let summary = rule.map_or(name, |rule| rule.summary);
    let explanation = rule.map_or(name, |rule| rule.explanation);
    let help = match rule {
        Some(rule) => format!("{explanation} Source: {}", rule.source),
        None => name.to_owned(),
    };
    json!({
        "id": name,
        "shortDescription": {"text": summary},
        "fullDescription": {"text": format!("{explanation:.DESCRIPTION_LEN_MAX$}")},
        "help": {"text": help},
    })
}

fn notifications(report: &Report) -> Vec<Value> {
    let mut all = Vec::new();
    for run in &report.runs {
        for (level, texts) in [("error", &run.incomplete), ("warning", &run.warnings)] {
            for text in texts {
                let text = format!("{} {}: {text}", run.suite, run.title());
                all.push(json!({"level": level, "message": message(&text)}));
            }
        }
    }
    all
}

fn coverage(run: &Run) -> Value {
    let mut coverage = json!({"suite": run.suite, "subject": run.title(), "judged": run.judged(), "of": run.offered()});
    if let Some(matrix) = &run.matrix {
        coverage["matrix"] = json!(matrix);
    }
    coverage
}

/// JSON escapes only the first 32 control characters, and viewers show the strings as they are.
fn make_printable(value: &mut Value) {
    match value {
        Value::String(text) => *text = printable(text),
        Value::Array(items) => items.iter_mut().for_each(make_printable),
        Value::Object(fields) => fields.values_mut().for_each(make_printable),
        _ => {}
    }
}

pub fn render(report: &Report) -> String {
    let broken: BTreeMap<&str, Option<&Rule>> = report
        .findings()
        .map(|(run, finding)| (finding.rule.as_str(), run.rule(&finding.rule)))
        .collect();
    let rules: Vec<Value> = broken
        .into_iter()
        .map(|(name, found)| rule(name, found))
        .collect();
    let results: Vec<Value> = report
        .findings()
        .map(|(run, finding)| result(report, run, finding))
        .collect();
    let mut log = json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "understudy", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "invocations": [{
                "executionSuccessful": report.runs.iter().all(|run| run.complete),
                "toolExecutionNotifications": notifications(report),
            }],
            "properties": {"runs": report.runs.iter().map(coverage).collect::<Vec<_>>()},
            "results": results,
        }],
    });
    make_printable(&mut log);
    format!("{log:#}\n")
}
