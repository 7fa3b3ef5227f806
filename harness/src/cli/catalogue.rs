//! `list` and `explain`.

use std::fmt::Write;

use serde_json::json;
use understudy_model::Rule;

use super::arguments::Output;
use super::{as_json, deliver};
use crate::error::{Error, Result};
use crate::files::FORMAT;
use crate::registry::{ALL, AnySubject, AnySuite};

pub fn emit(
    output: &Output,
    data: &serde_json::Value,
    human: impl FnOnce() -> String,
) -> Result<()> {
    deliver(
        output.file.as_deref(),
        &if output.format.eq_ignore_ascii_case("json") {
            as_json(data)?
        } else {
            human()
        },
    )
}

/// Each subject, and whether it is tested by default.
fn subjects(suite: &dyn AnySuite) -> Vec<(Box<dyn AnySubject>, bool)> {
    let mut all: Vec<_> = suite
        .defaults()
        .into_iter()
        .map(|subject| (subject, true))
        .chain(
            suite
                .on_request()
                .into_iter()
                .map(|subject| (subject, false)),
        )
        .collect();
    let names = suite.subject_names();
    all.sort_by_key(|(subject, _)| names.iter().position(|name| *name == subject.name()));
    all
}

fn rule_json(rule: &Rule) -> serde_json::Value {
    json!({"name": rule.name, "summary": rule.summary, "explanation": rule.explanation, "source": rule.source})
}

pub fn list(output: &Output) -> Result<()> {
    let suite_json = |suite: &&dyn AnySuite| {
        let subjects = subjects(*suite).into_iter().map(|(subject, default)| {
            json!({"name": subject.name(), "spec": subject.spec(), "ready": subject.is_ready(), "default": default})
        });
        let equipment = suite
            .equipment()
            .into_iter()
            .map(|piece| json!({"spec": piece.spec, "ready": piece.is_ready}));
        json!({
            "name": suite.name(),
            "about": suite.about(),
            "rules": suite.all_rules().into_iter().map(rule_json).collect::<Vec<_>>(),
            "subjects": subjects.collect::<Vec<_>>(),
            "equipment": equipment.collect::<Vec<_>>(),
        })
    };
    let data = json!({"format": FORMAT, "suites": ALL.iter().map(suite_json).collect::<Vec<_>>()});
    emit(output, &data, || {
        ALL.iter()
            .map(|suite| suite_text(*suite))
            .collect::<Vec<_>>()
            .join("\n")
    })
}

fn suite_text(suite: &dyn AnySuite) -> String {
    let mut text = format!("{}: {}\n  rules\n", suite.name(), suite.about());
    for rule in suite.all_rules() {
        let _ = writeln!(text, "    {:23} {}", rule.name, rule.summary);
    }
    text += "  subjects\n";
    for (subject, default) in subjects(suite) {
        let state = state(subject.is_ready(), &subject.remedy());
        let _ = writeln!(
            text,
            "    {:23} {}{state}",
            subject.spec(),
            if default { "" } else { "on request; " }
        );
    }
    text += "  your own\n";
    for (spec, meaning) in suite.own_subjects() {
        let _ = writeln!(text, "    {spec:23} {meaning}");
    }
    for pieces in suite.equipment().chunk_by(|a, b| a.purpose == b.purpose) {
        let _ = writeln!(text, "  {}", pieces[0].purpose);
        for piece in pieces {
            let _ = writeln!(
                text,
                "    {:23} {}",
                piece.spec,
                state(
                    piece.is_ready,
                    &format!("run `understudy setup {}`", piece.spec)
                )
            );
        }
    }
    text
}

fn state(is_ready: bool, remedy: &str) -> String {
    if is_ready {
        "ready".to_owned()
    } else {
        format!("not set up: {remedy}")
    }
}

pub fn explain(name: &str, output: &Output) -> Result<()> {
    let rules = || {
        ALL.iter().flat_map(|suite| {
            suite
                .all_rules()
                .into_iter()
                .map(|rule| (suite.name(), rule))
        })
    };
    let (suites, found): (Vec<&str>, Vec<&Rule>) = rules()
        .filter(|(_, rule)| rule.name.eq_ignore_ascii_case(name))
        .unzip();
    let rule = found.first().ok_or_else(|| {
        Error::new(format!(
            "unknown rule `{name}`; it is the name in brackets in a finding, and `understudy list` shows them all"
        ))
    })?;
    emit(
        output,
        &json!({"format": FORMAT, "rule": rule_json(rule), "suites": suites}),
        || {
            let paragraph = |text: &str| textwrap::fill(text, 80);
            format!(
                "{} ({}): {}\n\n{}\n\n{}\n",
                rule.name,
                suites.join(", "),
                rule.summary,
                paragraph(rule.explanation),
                paragraph(&format!("Source: {}", rule.source))
            )
        },
    )
}
