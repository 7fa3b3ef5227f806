//! What each release accepted and wrote keeps working. `tools/released_files.py` has recorded it,
//! with that release's own binary, in a folder of `fixtures/released`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;
use walkdir::WalkDir;

use crate::sandbox::{Finished, Sandbox, fixture, items, text};

/// Stands for the folder in which the files were recorded.
const PLACEHOLDER: &str = "/WORK";

/// A command that a release has run.
#[derive(Deserialize)]
struct Scenario {
    /// Of its result, and of its folder of saved cases.
    name: String,
    status: i32,
    command: String,
    /// What follows `--`.
    program: Option<String>,
    /// The command that it runs under.
    #[serde(default)]
    under: String,
}

/// A copy of one release's files.
struct Release {
    sandbox: Sandbox,
    scenarios: Vec<Scenario>,
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = WalkDir::new(folder).sort_by_file_name().into_iter();
    let paths = entries.flatten().map(walkdir::DirEntry::into_path);
    paths.filter(|path| path.is_file()).collect()
}

fn releases() -> Vec<Release> {
    let folders = fs::read_dir(fixture("released")).unwrap();
    let all = Vec::from_iter(folders.map(|folder| Release::copy(&folder.unwrap().path())));
    assert!(!all.is_empty());
    all
}

/// The same, with their programs built.
fn built_releases() -> Vec<Release> {
    let all = releases();
    for release in &all {
        release.sandbox.tool("sh", &["build.sh"]).exits(0);
    }
    all
}

impl Release {
    fn copy(folder: &Path) -> Self {
        let sandbox = Sandbox::new();
        let here = sandbox.path("").canonicalize().unwrap();
        for file in files_under(folder) {
            let name = file.strip_prefix(folder).unwrap();
            let copy = sandbox.path(name.strip_prefix("inputs").unwrap_or(name));
            fs::create_dir_all(copy.parent().unwrap()).unwrap();
            if file.extension().is_some_and(|ending| ending == "json") {
                let json = fs::read_to_string(&file).unwrap();
                fs::write(copy, json.replace(PLACEHOLDER, here.to_str().unwrap())).unwrap();
            } else {
                fs::copy(&file, copy).unwrap();
            }
        }
        let scenarios = serde_json::from_str(&sandbox.read("scenarios.json")).unwrap();
        Self { sandbox, scenarios }
    }

    fn read(&self, file: impl AsRef<Path>) -> Value {
        serde_json::from_str(&self.sandbox.read(file)).unwrap()
    }

    fn run(&self, command_line: &str) -> Finished {
        let words = shlex::split(command_line).unwrap();
        let arguments = Vec::from_iter(words.iter().map(String::as_str));
        self.sandbox.run(&arguments)
    }

    #[track_caller]
    fn json(&self, status: i32, command_line: &str) -> Value {
        let finished = self.run(command_line);
        let Finished { stdout, stderr, .. } = &finished;
        assert_eq!(finished.status, status, "{command_line}\n{stdout}{stderr}");
        serde_json::from_str(stdout).unwrap()
    }
}

impl Scenario {
    fn result(&self) -> String {
        format!("results/{}.json", self.name)
    }

    fn command_line(&self, options: &str) -> String {
        let line = format!("{} {} --format json {options}", self.under, self.command);
        match &self.program {
            Some(program) => format!("{line} -- {program}"),
            None => line,
        }
    }
}

/// Adds the places at which `new` lacks something that `old` has.
fn find_losses(old: &Value, new: Option<&Value>, place: &str, losses: &mut Vec<String>) {
    match (old, new) {
        (Value::Object(old), Some(Value::Object(new))) => {
            for (name, value) in old {
                find_losses(value, new.get(name), &format!("{place}.{name}"), losses);
            }
        }
        (Value::Array(old), Some(Value::Array(new))) if old.len() == new.len() => {
            for (index, value) in old.iter().enumerate() {
                find_losses(value, new.get(index), &format!("{place}[{index}]"), losses);
            }
        }
        _ if Some(old) == new => {}
        _ => losses.push(format!("{place} was {old}, and is {new:?}")),
    }
}

/// Adds the place of every value, with its type. A null may become anything, but must be there.
fn find_fields(value: &Value, place: &str, fields: &mut BTreeSet<String>) {
    fields.insert(place.to_owned());
    let kind = match value {
        Value::Null => return,
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "fraction",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    fields.insert(format!("{place}: {kind}"));
    for item in value.as_array().into_iter().flatten() {
        find_fields(item, &format!("{place}[]"), fields);
    }
    // Another search may end at another case, so the test of replays checks the fields of those.
    if place.ends_with(".case") {
        return;
    }
    for (name, member) in value.as_object().into_iter().flatten() {
        // The keys of `skipped` are reasons, in words.
        let name = if place.ends_with(".skipped") {
            "*"
        } else {
            name
        };
        find_fields(member, &format!("{place}.{name}"), fields);
    }
}

#[track_caller]
fn assert_same_fields_are_written(old: &[Value], new: &[Value]) {
    let fields_of = |values: &[Value]| {
        let mut fields = BTreeSet::new();
        for value in values {
            find_fields(value, "", &mut fields);
        }
        fields
    };
    let missing = &fields_of(old) - &fields_of(new);
    assert!(missing.is_empty(), "no longer written: {missing:#?}");
}

fn findings(result: &Value) -> Vec<&Value> {
    let runs = items(&result["runs"]).iter();
    runs.flat_map(|run| items(&run["findings"])).collect()
}

#[test]
fn every_command_and_option_is_accepted() {
    for release in releases() {
        // The arguments before `--help` are parsed, and nothing runs.
        release.run("check --no-such-option --help").exits(2);
        release.run("check --seed word --help").exits(2);
        for line in release.sandbox.read("options.txt").lines() {
            let finished = release.run(&format!("{line} --help"));
            assert_eq!(finished.status, 0, "{line}\n{}", finished.stderr);
        }
    }
}

#[test]
fn every_suite_rule_and_subject_is_listed() {
    let names = |list: &Value| {
        let mut names = BTreeSet::new();
        for suite in items(&list["suites"]) {
            for entry in [&suite["rules"], &suite["subjects"]].map(items).concat() {
                names.insert(format!("{} {}", suite["name"], text(&entry["name"])));
            }
        }
        names
    };
    for release in releases() {
        let old = release.read("list.json");
        let new = release.json(0, "list --format json");
        assert_eq!(&names(&old) - &names(&new), BTreeSet::new());
        let explained = release.json(0, "explain crash --format json");
        assert_same_fields_are_written(&[old, release.read("explain.json")], &[new, explained]);
    }
}

#[test]
fn every_field_of_a_result_is_written() {
    for release in built_releases() {
        let mut old = Vec::new();
        let mut new = Vec::new();
        for scenario in &release.scenarios {
            old.push(release.read(scenario.result()));
            new.push(release.json(scenario.status, &scenario.command_line("")));
        }
        assert_same_fields_are_written(&old, &new);
    }
}

#[test]
fn every_result_opens_whole() {
    for release in releases() {
        for scenario in &release.scenarios {
            let file = scenario.result();
            let mut old = release.read(&file);
            let new = release.json(scenario.status, &format!("report {file} --format json"));
            for run in old["runs"].as_array_mut().unwrap() {
                // `report` names the shards that are missing.
                if run["shards"]["of"].as_u64() > Some(1) {
                    run["complete"] = false.into();
                    run.as_object_mut().unwrap().remove("incomplete");
                }
                // It saves a case again if its file is gone, and only some have been kept.
                for finding in run["findings"].as_array_mut().unwrap() {
                    if !release.sandbox.path(text(&finding["replay"])).exists() {
                        finding.as_object_mut().unwrap().remove("replay");
                        finding.as_object_mut().unwrap().remove("replay_command");
                    }
                }
            }
            let mut losses = Vec::new();
            find_losses(&old, Some(&new), &file, &mut losses);
            assert!(losses.is_empty(), "{losses:#?}");
        }
    }
}

#[test]
fn shards_add_up() {
    for release in releases() {
        let shards = "results/check-shard-1.json results/check-shard-2.json";
        let merged = release.json(1, &format!("report {shards} --format json"));
        let whole = release.read("results/check-bitfield.json");
        assert_eq!(items(&merged["runs"]).len(), 1);
        assert_eq!(merged["runs"][0]["complete"], true);
        assert_eq!(merged["runs"][0]["cases"], whole["runs"][0]["cases"]);
    }
}

#[test]
fn every_saved_case_replays_whole() {
    for release in built_releases() {
        for scenario in &release.scenarios {
            let files = files_under(&release.sandbox.path("saved").join(&scenario.name));
            let has_findings = !findings(&release.read(scenario.result())).is_empty();
            assert!(!files.is_empty() || !has_findings, "{}", scenario.name);
            for file in files {
                let place = file.display();
                let command_line = format!("{} replay {place} --format json", scenario.under);
                let result = release.json(has_findings.into(), &command_line);
                if has_findings {
                    assert_is_found_again(&release, &release.read(&file), &result);
                }
            }
        }
    }
}

/// The finding has the saved rule, and its case is saved again with all that it had.
#[track_caller]
fn assert_is_found_again(release: &Release, saved: &Value, result: &Value) {
    let found = findings(result)
        .into_iter()
        .find(|finding| finding["rule"] == saved["rule"])
        .unwrap_or_else(|| panic!("{saved} gives {result}"));
    let mut losses = Vec::new();
    find_losses(&saved["case"], found.get("case"), "case", &mut losses);
    assert!(losses.is_empty(), "{saved}: {losses:#?}");
    let saved_again = release.read(text(&found["replay"]));
    assert_same_fields_are_written(std::slice::from_ref(saved), &[saved_again]);
}

#[test]
fn every_baseline_excuses_what_it_lists() {
    for release in built_releases() {
        for scenario in release.scenarios.iter().filter(|one| one.status == 1) {
            let option = format!("--baseline {}", scenario.result());
            let result = release.json(0, &scenario.command_line(&option));
            assert!(!findings(&result).is_empty(), "{}", scenario.name);
        }
    }
}

#[test]
fn a_corpus_is_merged_and_minimised() {
    for release in releases() {
        let contents = |folder: &str| {
            let files = files_under(&release.sandbox.path(folder));
            Vec::from_iter(files.iter().map(|file| fs::read(file).unwrap()))
        };
        release.run("corpus merge copy corpus").exits(0);
        assert_eq!(contents("copy"), contents("corpus"));

        // A subject that looked for its inputs elsewhere would find none to keep.
        let subject = "--subject 'exec:python3 wrong.py bitfield'";
        let minimised = release.run(&format!("corpus minimise bitfield {subject} --corpus copy"));
        let said = minimised.exits(0).stdout;
        assert!(said.contains(" of 3 inputs"), "{said}");
    }
}
