//! SARIF 2.1.0, as one run. A finding's file is its saved case, and its places are logical locations.

use std::collections::BTreeMap;
use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};

use super::comparison::{Located, is_in};
use super::words::one_line;
use super::{Context, Report, human};
use crate::files::digest;

const IN_PATH: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_');

/// Brackets would make links, and braces would be taken for arguments.
fn message(text: &str) -> Value {
    json!({"text": one_line(text).replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]").replace('{', "{{").replace('}', "}}")})
}

fn uri(path: &Path) -> String {
    let scheme = if path.is_absolute() { "file://" } else { "" };
    format!(
        "{scheme}{}",
        percent_encode(path.as_os_str().as_encoded_bytes(), IN_PATH)
    )
}

fn result(located @ (run, finding): Located, context: &Context) -> Value {
    let mut places = Vec::from_iter(&finding.locations);
    places.sort();
    places.dedup();
    let identity = json!([
        run.suite,
        run.subject,
        finding.key(),
        places.first().filter(|_| run.seed.is_none())
    ]);
    let mut location = json!({"logicalLocations": Vec::from_iter(places.iter().map(|place| json!({"fullyQualifiedName": place})))});
    if let Some(file) = &finding.replay {
        location["physicalLocation"] =
            json!({"artifactLocation": {"uri": uri(file)}, "region": {"startLine": 1}});
    }
    let mut result = json!({
        "ruleId": finding.rule,
        "level": if finding.fails { "error" } else { "warning" },
        "message": message(&finding.summary),
        "locations": [location],
        "occurrenceCount": finding.count.max(1),
        "partialFingerprints": {"understudy/v1": format!("{:016x}", digest(identity.to_string().as_bytes()))},
        "properties": {
            "suite": run.suite, "subject": run.subject, "version": run.version, "defect": finding.defect,
            "replay": finding.replay_command, "diagnostic": human::plain(run, finding),
        },
    });
    if !finding.fails {
        result["suppressions"] = json!([{"kind": "external", "justification": finding.reason.as_deref().unwrap_or("it is known")}]);
    }
    if let Some(baseline) = context.baseline {
        result["baselineState"] = if is_in(baseline, located) {
            "unchanged"
        } else {
            "new"
        }
        .into();
    }
    result
}

pub fn render(report: &Report, context: &Context) -> String {
    let broken = BTreeMap::from_iter(
        report
            .findings()
            .map(|(run, one)| (&one.rule, (context.rule)(&run.suite, &one.rule))),
    );
    let rules = broken.into_iter().map(|(name, rule)| match rule {
        None => json!({"id": name}),
        Some(rule) => json!({
            "id": name,
            "shortDescription": {"text": rule.summary},
            "fullDescription": {"text": rule.explanation},
            "help": {"text": format!("{} Source: {}", rule.explanation, rule.source)},
        }),
    });
    let notifications = report.runs.iter().flat_map(|run| {
        let levels = run.incomplete.iter().map(|text| ("error", text)).chain(run.warnings.iter().map(|text| ("warning", text)));
        levels.map(|(level, text)| json!({"level": level, "message": message(&format!("{} {}: {text}", run.suite, run.title()))}))
    });
    let log = json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "understudy", "version": env!("CARGO_PKG_VERSION"), "rules": Vec::from_iter(rules)}},
            "invocations": [{
                "executionSuccessful": report.runs.iter().all(|run| run.complete),
                "toolExecutionNotifications": Vec::from_iter(notifications),
            }],
            "results": Vec::from_iter(report.findings().map(|one| result(one, context))),
        }],
    });
    format!("{log:#}\n")
}
