//! Green means that something was judged, red that a real system can do it, and neither depends on the host.

mod generated;
mod hangs;
mod host;
mod judged;
mod output;
mod sites;

use serde_json::Value;

use crate::sandbox::{Sandbox, items, text};

/// An `exec:` subject that gives one reply to every case.
fn always(reply: &str) -> String {
    format!("exec:while read -r line; do echo '{reply}'; done")
}

impl Sandbox {
    /// Runs a command that reports, with the options before any `--`, and returns its result.
    #[track_caller]
    fn result(&self, status: i32, command: &[&str], options: &[&str]) -> Value {
        let end = command
            .iter()
            .position(|word| *word == "--")
            .unwrap_or(command.len());
        let arguments = [
            &command[..end],
            options,
            &["--format", "json"],
            &command[end..],
        ]
        .concat();
        serde_json::from_str(&self.run(&arguments).exits(status).stdout).unwrap()
    }

    /// Makes `baseline.json` of a command that has findings.
    #[track_caller]
    fn record_baseline(&self, command: &[&str]) -> Value {
        let result = self.result(1, command, &[]);
        self.write("baseline.json", result.to_string());
        result
    }

    /// The failing findings of a command beside `baseline.json`. `report` must come to the same verdict afterwards.
    #[track_caller]
    fn new_findings(&self, command: &[&str]) -> Vec<Value> {
        let end = command
            .iter()
            .position(|word| *word == "--")
            .unwrap_or(command.len());
        let json = ["--format", "json"];
        let compare = ["--baseline", "baseline.json"];
        let direct = self.run(&[&command[..end], &json, &compare, &command[end..]].concat());
        let result: Value = serde_json::from_str(&direct.stdout).expect(&direct.stderr);
        let findings = items(&result["runs"])
            .iter()
            .flat_map(|run| items(&run["findings"]));
        let failing: Vec<Value> = findings
            .filter(|finding| finding["fails"] == true)
            .cloned()
            .collect();
        let status = i32::from(!failing.is_empty());
        direct.exits(status);

        self.write(
            "now.json",
            self.run(&[&command[..end], &json, &command[end..]].concat())
                .stdout,
        );
        self.run(&[&["report", "now.json"], &compare[..]].concat())
            .exits(status);
        failing
    }
}

fn summaries(findings: &[Value]) -> Vec<&str> {
    findings
        .iter()
        .map(|finding| text(&finding["summary"]))
        .collect()
}

fn incomplete_kinds(result: &Value) -> Vec<&str> {
    items(&result["runs"][0]["incomplete_kinds"])
        .iter()
        .map(text)
        .collect()
}
